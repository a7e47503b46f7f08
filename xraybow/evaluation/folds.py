"""Cross-validation folds that never split a bag."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from xraybow.core.errors import InputError
from xraybow.core.scan import Scan


def assign_folds(
    positive: np.ndarray, count: int, random_state: int | None, groups: ArrayLike | None = None
) -> np.ndarray | None:
    """The fold of each item. Groups stay whole, and every fold gets its share of those with and
    without a positive. Returns `None` if there are too few of either kind for that.
    """
    names = np.arange(len(positive)) if groups is None else np.asarray(groups)
    if len(names) != len(positive):
        raise InputError(f"there are {len(positive)} examples, but groups for {len(names)}")
    group_of = np.unique(names, return_inverse=True)[1]
    has_positive = np.bincount(group_of, positive) > 0
    if has_positive.sum() < count or 0 < (~has_positive).sum() < count:
        return None
    order = np.lexsort([np.random.RandomState(random_state).rand(len(has_positive)), has_positive])
    folds = np.empty(len(order), np.intp)
    folds[order] = np.arange(len(order)) % count
    return folds[group_of]


def stratified_folds(
    scans: Sequence[Scan], count: int, seed: int | None, groups: np.ndarray | None = None
) -> np.ndarray:
    """The fold of each scan. Groups stay whole, and every fold gets its share of each class."""
    names = np.arange(len(scans)) if groups is None else groups
    group_of = np.unique(names, return_inverse=True)[1]
    labels: list[set[str]] = [set() for _ in range(group_of.max(initial=-1) + 1)]
    for group, scan in zip(group_of, scans):
        labels[group] |= {item.label for view in scan.views for item in view.objects or ()}
    counts = Counter(label for each in labels for label in each)
    rarest = [
        min(((counts[label], label) for label in each), default=(np.inf, "")) for each in labels
    ]
    order = sorted(np.random.default_rng(seed).permutation(len(labels)), key=rarest.__getitem__)
    folds = np.empty(len(labels), np.intp)
    folds[order] = count - 1 - np.arange(len(labels)) % count
    return folds[group_of]
