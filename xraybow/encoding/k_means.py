"""k-means by Lloyd's algorithm (1982).

The centre `c` nearest to `x` is the one of the highest `x . c - |c|^2 / 2`, so quantising is one
matrix product. That alternates with moving each centre to the mean of its points.
"""

import numpy as np
import scipy  # its subpackages load on first use

_ITERATIONS = 8
_BLOCK = 128  # points whose scores against all centres stay in cache


def centre_scorer(centres: np.ndarray) -> np.ndarray:
    """The matrix that takes `(x, 1)` to `x . c - |c|^2 / 2` for every centre `c`."""
    return np.vstack([centres.T, -(centres**2).sum(axis=1) / 2]).astype(np.float32, order="C")


def nearest_centres(homogeneous: np.ndarray, scorer: np.ndarray) -> np.ndarray:
    """For rows `(x, 1)`."""
    nearest = np.empty(len(homogeneous), np.intp)
    for start in range(0, len(homogeneous), _BLOCK):
        block = slice(start, start + _BLOCK)
        (homogeneous[block] @ scorer).argmax(axis=1, out=nearest[block])
    return nearest


def lloyd(points: np.ndarray, centres: np.ndarray, iterations: int = _ITERATIONS) -> np.ndarray:
    """The centres after k-means. An empty cluster restarts at one of the worst-fitted points."""
    ones = np.ones(len(points), np.float32)
    homogeneous = np.column_stack([points, ones])
    for _ in range(iterations):
        labels = nearest_centres(homogeneous, centre_scorer(centres))
        empty = np.flatnonzero(np.bincount(labels, minlength=len(centres)) == 0)
        if len(empty):
            errors = ((points - centres[labels]) ** 2).sum(axis=1)
            labels[np.argpartition(-errors, len(empty) - 1)[: len(empty)]] = empty
        shape = len(centres), len(points)
        membership = scipy.sparse.csc_array((ones, labels, np.arange(len(points) + 1)), shape)
        sums, counts = np.hsplit(membership @ homogeneous, [-1])
        centres = np.where(counts > 0, sums / counts.clip(1), centres)
    return centres
