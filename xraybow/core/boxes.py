"""Boxes are half-open `(x0, y0, x1, y1)`, or `(x0, y0, z0, x1, y1, z1)` in 3D."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

Box = tuple[float, ...]


def _corners(boxes: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    corners = np.asarray(boxes, dtype=float)
    half = corners.shape[-1] // 2
    return corners[..., :half], corners[..., half:]


def sizes(boxes: ArrayLike) -> np.ndarray:
    """The side lengths of `(..., 4)` or `(..., 6)` boxes."""
    start, stop = _corners(boxes)
    return stop - start


def diagonals(boxes: ArrayLike) -> np.ndarray:
    """The diagonals of `(n, 4)` boxes."""
    return np.hypot(*sizes(boxes).T)


def centres(boxes: ArrayLike) -> np.ndarray:
    """The centres of `(..., 4)` or `(..., 6)` boxes."""
    start, stop = _corners(boxes)
    return (start + stop) / 2


def intersection(first: ArrayLike, second: ArrayLike) -> np.ndarray:
    """The area, or the volume, that boxes share, broadcast against each other."""
    first_start, first_stop = _corners(first)
    second_start, second_stop = _corners(second)
    sides = np.minimum(first_stop, second_stop) - np.maximum(first_start, second_start)
    return np.maximum(sides, 0).prod(axis=-1)


def iou(first: ArrayLike, second: ArrayLike) -> np.ndarray:
    """Intersection over union of boxes, broadcast against each other.

    >>> iou((0, 0, 2, 2), [(1, 0, 3, 2), (2, 0, 4, 2)]).round(2).tolist()
    [0.33, 0.0]
    """
    shared = intersection(first, second)
    union = sizes(first).prod(axis=-1) + sizes(second).prod(axis=-1) - shared
    return shared / np.maximum(union, np.finfo(float).tiny)


def inside(xy: np.ndarray, box: ArrayLike) -> np.ndarray:
    """Which of the `(n, 2)` points lie in the box."""
    x0, y0, x1, y1 = np.asarray(box)
    return (xy[:, 0] >= x0) & (xy[:, 0] < x1) & (xy[:, 1] >= y0) & (xy[:, 1] < y1)


def inside_any(xy: np.ndarray, boxes: Iterable[ArrayLike]) -> np.ndarray:
    """Which of the `(n, 2)` points lie in any of the boxes."""
    found = np.zeros(len(xy), bool)
    for box in boxes:
        found |= inside(xy, box)
    return found


def clip(box: ArrayLike, shape: tuple[int, ...]) -> Box:
    """The part of the box that lies in an image of this `(height, width)`."""
    height, width = shape[:2]
    corners = np.asarray(box, dtype=float).tolist()
    limits = (float(width), float(height)) * 2
    return tuple(min(max(value, 0.0), limit) for value, limit in zip(corners, limits))
