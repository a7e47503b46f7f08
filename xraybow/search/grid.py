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
from xraybow.search.max_subarray import NOTHING, Section

MAX_CELLS = 2**27
"""The tables take 16 bytes a cell, so this is 2 GiB."""


@dataclass(frozen=True)
class SizeLimits:
    """The inclusive (least, most) width and height of a box in pixels, and of width / height."""

    width: tuple[float, float] = (0, math.inf)
    height: tuple[float, float] = (0, math.inf)
    aspect: tuple[float, float] = (0, math.inf)

    def transposed(self) -> "SizeLimits":
        """The same limits with x and y exchanged."""
        least, most = (1 / ratio if ratio else math.inf for ratio in self.aspect[::-1])
        return SizeLimits(self.height, self.width, (least, most))

    def to_belt(self, geometry: Geometry) -> "SizeLimits":
        """With the height along the belt, or back, as in `Geometry.to_belt`."""
        return self if geometry.belt_axis == "rows" else self.transposed()


class Points(NamedTuple):
    """One view's `(n, 2)` points, their `(n,)` weights, and the image's (height, width)."""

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

    `places[v]` holds each point's (column, row) in fractions of a cell.
    """

    def __init__(
        self,
        places: Sequence[np.ndarray],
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
        room = sum(map(len, weights))
        rows, columns, values = np.empty(room, np.intp), np.empty(room, np.intp), np.empty(room)
        count = 0
        for place, weight, width, start in zip(places, weights, widths, starts):
            given = map(np.ascontiguousarray, (place, weight))
            count = _place(*given, (width, height, start), rows, columns, values, count)
        self.cells = branch_and_bound.Cells(
            rows[:count], columns[:count], values[:count], height, starts
        )
        self._tables = np.empty((height + 1, 2, starts[-1]))

    def search(
        self,
        limits: branch_and_bound.Limits,
        threshold: float = -math.inf,
        max_nodes: int | None = None,
        truth: np.ndarray | None = None,
        section: Section | None = None,
    ) -> Optimum:
        """The best boxes that score above `threshold`."""
        floor = max(float(threshold), NOTHING)
        budget = 2**62 if max_nodes is None else max(int(max_nodes), 1)
        score, ceiling, top, bottom, edges, centre = branch_and_bound.search(
            self.cells, limits, floor, budget, self._tables, truth, section
        )
        if bottom == top:
            return Optimum(None, -math.inf, math.inf if ceiling > floor else 0.0, -1)
        boxes = np.empty((len(edges), 4), np.intp)
        boxes[:, ::2], boxes[:, 1::2] = edges, (top, bottom)
        inside = self.inside(boxes)
        if truth is None:  # a plain sum, free of the tables' rounding
            ceiling, score = ceiling - score, float(self.cells.weights[inside].sum())
            ceiling += score
            self._trim_rows(boxes, self.cells.rows[inside], limits)
        return Optimum(boxes, score, ceiling - score, centre)

    def inside(self, boxes: np.ndarray) -> np.ndarray:
        """The indices of the points in these boxes, which share their rows."""
        return _inside(self.cells, boxes)

    def spend(self, boxes: np.ndarray) -> None:
        """Remove the positive weights in these boxes, so that the next search looks elsewhere."""
        inside = self.inside(boxes)
        self.cells.weights[inside] = self.cells.weights[inside].clip(max=0)

    @staticmethod
    def _trim_rows(boxes: np.ndarray, rows: np.ndarray, limits: branch_and_bound.Limits) -> None:
        """Empty rows score nothing. Of the boxes that tie, take the one snug around its points."""
        if len(rows) == 0:
            return
        top, bottom, first, past = boxes[0, 1], boxes[0, 3], rows.min(), rows.max() + 1
        by_aspect = math.ceil(((boxes[:, 2] - boxes[:, 0]) / limits.aspects[:, 1]).max() - 1e-9)
        height = max(past - first, limits.heights[0], by_aspect)
        top = min(max((first + past - height) // 2, top), bottom - height)
        boxes[:, 1::2] = top, top + height


@compiled
def _place(
    place: np.ndarray,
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
        x, y = place[i, 0], place[i, 1]
        if 0 <= x < width and 0 <= y < height:
            rows[count], columns[count], values[count] = int(y), int(x) + start, weights[i]
            count += 1
    return count


@compiled
def _inside(cells: branch_and_bound.Cells, boxes: np.ndarray) -> np.ndarray:
    covered = np.zeros(cells.starts[-1], np.bool_)
    for start, box in zip(cells.starts, boxes):
        covered[start + box[0] : start + box[2]] = True
    found, count, top, bottom = np.empty(len(cells.rows), np.intp), 0, boxes[0, 1], boxes[0, 3]
    for i, row in enumerate(cells.rows):  # without branches, which the points would not predict
        found[count] = i
        count += (top <= row) & (row < bottom) & covered[cells.columns[i]]
    return found[:count]


def cell_limits(
    limits: Sequence[SizeLimits], cell_widths: Sequence[float], cell_height: float
) -> branch_and_bound.Limits:
    """Each view's limits, in cells of this size. The views share a height that suits them all."""

    def whole(least: float, most: float, size: float) -> tuple[int, int]:
        least, most = (min(value / size, branch_and_bound.UNLIMITED) for value in (least, most))
        return max(math.ceil(least - 1e-9), 1), math.floor(most + 1e-9)

    least, most = max(each.height[0] for each in limits), min(each.height[1] for each in limits)
    widths = [whole(*each.width, size) for each, size in zip(limits, cell_widths)]
    aspects = [
        [min(ratio * cell_height / size, branch_and_bound.UNLIMITED) for ratio in each.aspect]
        for each, size in zip(limits, cell_widths)
    ]
    heights = whole(least, most, cell_height)
    return branch_and_bound.Limits(heights, np.array(widths, np.intp), np.array(aspects, float))
