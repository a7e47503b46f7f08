"""Cross-validation folds that never split a bag, or a group of copies."""

import warnings
from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from xraybow.core.errors import InputError
from xraybow.core.scan import Scan

_MOST_WEIGHED_GROUPS = 5000  # StratifiedGroupKFold loops in Python over groups and folds


def group_numbers(scans: Sequence[Scan]) -> np.ndarray:
    """A number for each scan, which it shares with the others of its `group`."""
    numbers: dict[str | int, int] = {}
    keys = (position if scan.group is None else scan.group for position, scan in enumerate(scans))
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.intp)


def assign_folds(
    positive: np.ndarray, count: int, random_state: int | None, groups: ArrayLike | None = None
) -> np.ndarray | None:
    """The fold of each item, or `None` if some fold would lack groups with or without a positive.

    Groups stay whole.
    """
    names = np.arange(len(positive)) if groups is None else np.asarray(groups)
    if len(names) != len(positive):
        raise InputError(f"there are {len(positive)} examples, but groups for {len(names)}")
    group_of = np.unique(names, return_inverse=True)[1]
    has_positive = np.bincount(group_of, positive) > 0
    if has_positive.sum() < count or 0 < (~has_positive).sum() < count:
        return None
    return _split(has_positive.astype(int), group_of, count, random_state)


def stratified_folds(
    scans: Sequence[Scan], count: int, seed: int | None, groups: np.ndarray | None = None
) -> np.ndarray:
    """The fold of each scan. Groups stay whole, and every fold gets its share of each class.

    `groups` are by default the scans' own. With fewer groups than folds, the first folds get
    one each.
    """
    names = group_numbers(scans) if groups is None else groups
    group_of = np.unique(names, return_inverse=True)[1]
    labels: list[set[str]] = [set() for _ in range(group_of.max(initial=-1) + 1)]
    for group, scan in zip(group_of, scans):
        labels[group] |= {item.label for view in scan.views for item in view.objects or ()}
    frequency = Counter(label for each in labels for label in each)
    rarest = [min(sorted(each), key=frequency.__getitem__, default="") for each in labels]
    return _split(np.unique(rarest, return_inverse=True)[1], group_of, count, seed)


def _split(strata: np.ndarray, group_of: np.ndarray, count: int, seed: int | None) -> np.ndarray:
    """The fold of each item, from the stratum of each group."""
    from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

    order = np.random.default_rng(seed).permutation(len(strata))
    if np.bincount(strata, minlength=1).max() < count:  # too few for scikit-learn's splitters
        return (np.lexsort([order, strata]).argsort() % count)[group_of]
    folds = np.empty(len(strata), np.intp)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")
        if np.ptp(np.bincount(group_of)) and len(strata) <= _MOST_WEIGHED_GROUPS:
            # Its own shuffle loses the stratification before scikit-learn 1.8.
            splits = StratifiedGroupKFold(count).split(group_of, strata[group_of], order[group_of])
            members = [group_of[items] for _, items in splits]
        else:
            members = [
                order[each] for _, each in StratifiedKFold(count).split(order, strata[order])
            ]
    for fold, groups in enumerate(members):
        folds[groups] = fold
    return folds[group_of]
