"""Between pixels and the cells in which the search works."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from xraybow._runtime.jit import compiled
from xraybow.core.errors import InputError
from xraybow.core.geometry import Geometry
from xraybow.search import branch_and_bound
from xraybow.search.branch_and_bound import NO_NODE_LIMIT, UNLIMITED, CellLimits, GridPoints
from xraybow.search.ellipses import EllipseTables
from xraybow.search.max_subarray import NO_SCORE

MAX_CELLS = 2**27
"""The integral images take 16 bytes a cell, so this is 2 GiB."""


@dataclass(frozen=True)
class SizeLimits:
    """The sizes that a box may have. Each limit is an inclusive (least, most).

    Parameters
    ----------
    width, height : tuple of 2 floats
        In pixels.
    aspect : tuple of 2 floats
        Of width / height.
    """

    width: tuple[float, float] = (0, math.inf)
    height: tuple[float, float] = (0, math.inf)
    aspect: tuple[float, float] = (0, math.inf)

    def transposed(self) -> SizeLimits:
        """The same limits with x and y exchanged."""
        least, most = (1 / ratio if ratio else math.inf for ratio in self.aspect[::-1])
        return SizeLimits(self.height, self.width, (least, most))

    def to_belt(self, geometry: Geometry) -> SizeLimits:
        """With the height along the belt, or back, as in `Geometry.to_belt`."""
        return self if geometry.belt_axis == "rows" else self.transposed()


class Points(NamedTuple):
    """One view's weighted points.

    Parameters
    ----------
    xy : ndarray of shape (n, 2)
        Their positions, in pixels.
    weights : ndarray of shape (n,)
        What each adds to a box around it.
    shape : tuple of 2 ints
        The image's (height, width).
    """

    xy: np.ndarray
    weights: np.ndarray
    shape: tuple[int, int]


def checked_points(xy: ArrayLike, weights: ArrayLike, shape: Sequence[int]) -> Points:
    """`Points` as float64, or a message that says what is wrong with them."""
    xy, weights = np.asarray(xy, dtype=float), np.asarray(weights, dtype=float)
    xy = xy if xy.size else xy.reshape(0, 2)
    if weights.ndim != 1 or xy.shape != (len(weights), 2):
        raise InputError(f"points must be (n, 2) and weights (n,), not {xy.shape}, {weights.shape}")
    if not np.isfinite(xy.sum() + weights.sum()):
        raise InputError("the points or weights hold NaN or infinite values")
    if len(shape) < 2 or min(shape[:2]) < 1:
        raise InputError(f"shape must be a positive (height, width), not {tuple(shape)}")
    return Points(xy, weights, (shape[0], shape[1]))


class Optimum(NamedTuple):
    """Boxes in cells: one `(left, top, right, bottom)` row per view, or `None` if none exists."""

    boxes: np.ndarray | None
    score: float
    gap: float
    centre: int


class Grid:
    """The points of several views, in cells. Points outside the grid are left out.

    `positions[v]` holds each point's (column, row) in fractions of a cell.
    """

    def __init__(
        self,
        positions: Sequence[np.ndarray],
        weights: Sequence[np.ndarray],
        widths: Sequence[int],
        height: int,
    ) -> None:
        if height * sum(widths) > MAX_CELLS:
            raise InputError(
                f"{sum(widths)} x {height} cells is over the limit of {MAX_CELLS:,}; "
                "search with larger cells"
            )
        starts = np.cumsum([0, *(width + 1 for width in widths)])
        capacity = sum(map(len, weights))
        rows, columns = np.empty(capacity, np.intp), np.empty(capacity, np.intp)
        values = np.empty(capacity)
        count = 0
        for position, weight, width, start in zip(positions, weights, widths, starts):
            given = map(np.ascontiguousarray, (position, weight))
            count = _append_points(*given, (width, height, start), rows, columns, values, count)
        self.points = GridPoints(rows[:count], columns[:count], values[:count], height, starts)
        self._integral = np.empty((height + 1, 2, starts[-1]))

    def search(
        self,
        limits: CellLimits,
        threshold: float = -math.inf,
        max_nodes: int | None = None,
        truth: np.ndarray | None = None,
        ellipses: EllipseTables | None = None,
    ) -> Optimum:
        """The best boxes that score above `threshold`."""
        threshold = max(float(threshold), NO_SCORE)
        budget = NO_NODE_LIMIT if max_nodes is None else max(int(max_nodes), 1)
        score, upper_bound, top, bottom, edges, centre = branch_and_bound.search(
            self.points, limits, threshold, budget, self._integral, truth, ellipses
        )
        if bottom == top:
            gap = math.inf if upper_bound > threshold else 0.0
            return Optimum(boxes=None, score=-math.inf, gap=gap, centre=-1)
        boxes = np.empty((len(edges), 4), np.intp)
        boxes[:, ::2], boxes[:, 1::2] = edges, (top, bottom)
        inside = self.inside(boxes)
        gap = upper_bound - score
        if truth is None:  # a plain sum, free of the integral images' rounding
            score = float(self.points.weights[inside].sum())
            self._trim_rows(boxes, self.points.rows[inside], limits)
        return Optimum(boxes, score, gap, centre)

    def inside(self, boxes: np.ndarray) -> np.ndarray:
        """The indices of the points in these boxes, which share their rows."""
        return _inside(self.points, boxes)

    def suppress(self, boxes: np.ndarray) -> None:
        """Remove the positive weights in these boxes, so that the next search looks elsewhere."""
        inside = self.inside(boxes)
        self.points.weights[inside] = self.points.weights[inside].clip(max=0)

    @staticmethod
    def _trim_rows(boxes: np.ndarray, rows: np.ndarray, limits: CellLimits) -> None:
        """Empty rows score nothing. Of the boxes that tie, take the one snug around its points."""
        if len(rows) == 0:
            return
        top, bottom = boxes[0, 1], boxes[0, 3]
        first, stop = rows.min(), rows.max() + 1
        by_aspect = math.ceil(((boxes[:, 2] - boxes[:, 0]) / limits.aspects[:, 1]).max() - 1e-9)
        height = max(stop - first, limits.heights[0], by_aspect)
        top = min(max((first + stop - height) // 2, top), bottom - height)
        boxes[:, 1::2] = top, top + height


@compiled
def _append_points(
    position: np.ndarray,
    weights: np.ndarray,
    view: tuple[int, int, int],
    rows: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    count: int,
) -> int:
    """Append the points that lie on a view's grid, and return the new count."""
    width, height, start = view
    for i in range(len(weights)):
        x, y = position[i, 0], position[i, 1]
        if 0 <= x < width and 0 <= y < height:
            rows[count], columns[count] = int(y), int(x) + start
            values[count] = weights[i]
            count += 1
    return count


@compiled
def _inside(points: GridPoints, boxes: np.ndarray) -> np.ndarray:
    covered = np.zeros(points.starts[-1], np.bool_)
    for start, box in zip(points.starts, boxes):
        covered[start + box[0] : start + box[2]] = True
    top, bottom = boxes[0, 1], boxes[0, 3]
    indices, count = np.empty(len(points.rows), np.intp), 0
    for i, row in enumerate(points.rows):  # without branches, which the CPU could not predict
        indices[count] = i
        count += (top <= row) & (row < bottom) & covered[points.columns[i]]
    return indices[:count]


def cell_limits(
    limits: Sequence[SizeLimits], cell_widths: Sequence[float], cell_height: float
) -> CellLimits:
    """Each view's limits, in cells of this size. The views share a height that suits them all."""

    def in_cells(least: float, most: float, size: float) -> tuple[int, int]:
        least, most = (min(value / size, UNLIMITED) for value in (least, most))
        return max(math.ceil(least - 1e-9), 1), math.floor(most + 1e-9)

    least, most = max(each.height[0] for each in limits), min(each.height[1] for each in limits)
    widths = [in_cells(*each.width, size) for each, size in zip(limits, cell_widths)]
    aspects = [
        [min(ratio * cell_height / size, UNLIMITED) for ratio in each.aspect]
        for each, size in zip(limits, cell_widths)
    ]
    heights = in_cells(least, most, cell_height)
    return CellLimits(heights, np.array(widths, np.intp), np.array(aspects, float))
