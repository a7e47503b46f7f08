"""Cross-validation folds that never split a bag."""

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from xraybow.errors import InputError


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
    order = np.lexsort([check_random_state(random_state).rand(len(has_positive)), has_positive])
    folds = np.empty(len(order), np.intp)
    folds[order] = np.arange(len(order)) % count
    return folds[group_of]
