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
class Found:
    """A half-open `(x0, y0, x1, y1)` and its score; `None` and `-inf` if no box qualifies.

    No box beats `score` by more than `gap`, which is 0 unless `max_nodes` ran out.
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
) -> Found:
    """The box whose points have the highest total weight. The answer is exact.

    Parameters
    ----------
    xy, weights : (n, 2) points and their (n,) weights.
    shape : the image's (height, width).
    limits : the sizes that a box may have.
    threshold : only a box that scores above this is wanted. Clean images then end early.
    cell : box edges are multiples of this many pixels, or the edge of the image.
    max_nodes : stop after about this many steps, and report the remaining `gap`.

    >>> best_box([(2, 1), (5, 3), (4, 8), (4, 6)], [1, 2, 1, -3], shape=(10, 10))
    Found(box=(2, 1, 6, 4), score=3.0, gap=0.0)
    """
    grid = _grid(xy, weights, shape, cell)
    allowed = cell_limits([limits or SizeLimits()], [cell], cell)
    return _found(grid.search(allowed, threshold, max_nodes), shape, cell)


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
) -> list[Found]:
    """Up to `k` boxes, best first. Each is the `best_box` once the positive weights in the
    earlier ones are removed, and the list ends when no positive weight is left to gain."""
    grid = _grid(xy, weights, shape, cell)
    allowed = cell_limits([limits or SizeLimits()], [cell], cell)
    found: list[Found] = []
    while len(found) < k:
        optimum = grid.search(allowed, max(threshold, 0) if found else threshold, max_nodes)
        if optimum.boxes is None:
            break
        found.append(_found(optimum, shape, cell))
        grid.spend(optimum.boxes)
    return found


def loss_augmented_box(
    xy: ArrayLike, weights: ArrayLike, shape: Sequence[int], truth: ArrayLike, *, cell: float = 1
) -> Found:
    """The box of the highest total weight plus `(1 - IoU)^2` with `truth`, rounded to cells."""
    grid = _grid(xy, weights, shape, cell)
    anything = cell_limits([SizeLimits()], [cell], cell)
    return _found(grid.search(anything, truth=snap(truth, cell)), shape, cell)


def snap(boxes: ArrayLike, cell: float) -> np.ndarray:
    """The nearest boxes of whole cells, at least one cell in size."""
    cells = np.rint(np.asarray(boxes, dtype=float) / cell).astype(np.intp)
    cells[..., 2:] = np.maximum(cells[..., 2:], cells[..., :2] + 1)
    return cells


def _grid(xy: ArrayLike, weights: ArrayLike, shape: Sequence[int], cell: float) -> Grid:
    require_positive("cell", cell)
    points = checked_points(xy, weights, shape)
    height, width = (math.ceil(side / cell) for side in points.shape)
    return Grid([points.xy if cell == 1 else points.xy / cell], [points.weights], [width], height)


def _found(optimum: Optimum, shape: Sequence[int], cell: float) -> Found:
    if optimum.boxes is None:
        return Found(None, optimum.score, optimum.gap)
    box = np.minimum(optimum.boxes[0] * cell, [shape[1], shape[0]] * 2)
    return Found(tuple(box.tolist()), optimum.score, optimum.gap)
