"""The box of the highest total weight in one image."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from xraybow.core.boxes import Box
from xraybow.core.errors import require_positive
from xraybow.search.grid import Grid, Optimum, SizeLimits, cell_limits, checked_points


@dataclass(frozen=True)
class ScoredBox:
    """The result of a search in one view.

    Parameters
    ----------
    box : tuple of 4 numbers, or None
        The half-open `(x0, y0, x1, y1)`, or `None` if no box qualifies.
    score : float
        Its total weight, or `-inf`.
    gap : float
        No box beats `score` by more than this. It is 0 unless `max_nodes` ran out.
    """

    box: Box | None
    score: float
    gap: float = 0.0


def best_box(
    xy: ArrayLike,
    weights: ArrayLike,
    shape: Sequence[int],
    *,
    limits: SizeLimits | None = None,
    threshold: float = -math.inf,
    cell: float = 1,
    max_nodes: int | None = None,
) -> ScoredBox:
    """Find the box whose points have the highest total weight. The answer is exact.

    Parameters
    ----------
    xy : array-like of shape (n, 2)
        The points, in pixels.
    weights : array-like of shape (n,)
        What each point adds to a box around it.
    shape : tuple of 2 ints
        The image's (height, width).
    limits : SizeLimits, optional
        The sizes that a box may have.
    threshold : float
        Only a box that scores above this is wanted. Clean images then end early.
    cell : float
        Box edges are multiples of this many pixels, or the edge of the image.
    max_nodes : int, optional
        Stop after about this many nodes of the search, and report the remaining `gap`.

    Returns
    -------
    ScoredBox
        The box and its score.

    References
    ----------
    .. [1] C. Lampert, M. Blaschko and T. Hofmann, "Efficient subwindow search: a branch and bound
           framework for object localization", PAMI, 2009.
    .. [2] S. An, P. Peursum, W. Liu and S. Venkatesh, "Efficient algorithms for subwindow search
           in object detection and localization", CVPR, 2009.

    Examples
    --------
    >>> best_box([(2, 1), (5, 3), (4, 8), (4, 6)], [1, 2, 1, -3], shape=(10, 10))
    ScoredBox(box=(2, 1, 6, 4), score=3.0, gap=0.0)
    """
    grid = _grid(xy, weights, shape, cell)
    allowed = cell_limits([limits or SizeLimits()], [cell], cell)
    return _in_pixels(grid.search(allowed, threshold, max_nodes), shape, cell)


def best_boxes(
    xy: ArrayLike,
    weights: ArrayLike,
    shape: Sequence[int],
    k: int,
    *,
    limits: SizeLimits | None = None,
    threshold: float = -math.inf,
    cell: float = 1,
    max_nodes: int | None = None,
) -> list[ScoredBox]:
    """Find several boxes, each the `best_box` without the positive weights in the earlier ones.

    Parameters
    ----------
    xy : array-like of shape (n, 2)
        The points, in pixels.
    weights : array-like of shape (n,)
        What each point adds to a box around it.
    shape : tuple of 2 ints
        The image's (height, width).
    k : int
        The most boxes to find.
    limits : SizeLimits, optional
        The sizes that a box may have.
    threshold : float
        Only a box that scores above this is wanted. Clean images then end early.
    cell : float
        Box edges are multiples of this many pixels, or the edge of the image.
    max_nodes : int, optional
        Stop after about this many nodes of the search, and report the remaining `gap`.

    Returns
    -------
    list of ScoredBox
        Best first. The list ends early when no positive weight is left to gain.
    """
    grid = _grid(xy, weights, shape, cell)
    allowed = cell_limits([limits or SizeLimits()], [cell], cell)
    found: list[ScoredBox] = []
    while len(found) < k:
        optimum = grid.search(allowed, max(threshold, 0) if found else threshold, max_nodes)
        if optimum.boxes is None:
            break
        found.append(_in_pixels(optimum, shape, cell))
        grid.suppress(optimum.boxes)
    return found


def loss_augmented_box(
    xy: ArrayLike, weights: ArrayLike, shape: Sequence[int], truth: ArrayLike, *, cell: float = 1
) -> ScoredBox:
    """Find the box of the highest total weight plus `(1 - IoU)^2` with a true box.

    Parameters
    ----------
    xy : array-like of shape (n, 2)
        The points, in pixels.
    weights : array-like of shape (n,)
        What each point adds to a box around it.
    shape : tuple of 2 ints
        The image's (height, width).
    truth : array-like of shape (4,)
        The true `(x0, y0, x1, y1)`. It is rounded to whole cells.
    cell : float
        Box edges are multiples of this many pixels, or the edge of the image.

    Returns
    -------
    ScoredBox
        The box, and its weight plus its loss.

    References
    ----------
    .. [1] M. Blaschko and C. Lampert, "Learning to localize objects with structured output
           regression", ECCV, 2008.
    """
    grid = _grid(xy, weights, shape, cell)
    anything = cell_limits([SizeLimits()], [cell], cell)
    return _in_pixels(grid.search(anything, truth=snap_to_cells(truth, cell)), shape, cell)


def snap_to_cells(boxes: ArrayLike, cell: float) -> np.ndarray:
    """The nearest boxes of whole cells, at least one cell in size."""
    cells = np.rint(np.asarray(boxes, dtype=float) / cell).astype(np.intp)
    cells[..., 2:] = np.maximum(cells[..., 2:], cells[..., :2] + 1)
    return cells


def _grid(xy: ArrayLike, weights: ArrayLike, shape: Sequence[int], cell: float) -> Grid:
    require_positive("cell", cell)
    points = checked_points(xy, weights, shape)
    height, width = (math.ceil(side / cell) for side in points.shape)
    return Grid([points.xy if cell == 1 else points.xy / cell], [points.weights], [width], height)


def _in_pixels(optimum: Optimum, shape: Sequence[int], cell: float) -> ScoredBox:
    if optimum.boxes is None:
        return ScoredBox(None, optimum.score, optimum.gap)
    box = np.minimum(optimum.boxes[0] * cell, [shape[1], shape[0]] * 2)
    return ScoredBox(tuple(box.tolist()), optimum.score, optimum.gap)
