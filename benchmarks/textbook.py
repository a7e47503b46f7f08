"""The baselines: efficient subwindow search as Lampert et al. (2009) describe it, in Numba.

A best-first search over intervals of the parameters. A set of boxes is bounded by the positive
weights in its largest box plus the negative weights in its smallest.
"""

import heapq
from collections.abc import Sequence

import numpy as np

from xraybow._runtime.jit import compiled
from xraybow.core import boxes
from xraybow.core.geometry import Geometry
from xraybow.search import Points, SizeLimits
from xraybow.search.approximate import REFINEMENT_RANGE, close_views
from xraybow.search.grid import cell_limits
from xraybow.search.tunnel_grid import tunnel_grid

MAX_STEPS = 12_000_000


@compiled
def integral_images(
    x: np.ndarray, y: np.ndarray, w: np.ndarray, height: int, width: int
) -> np.ndarray:
    tables = np.zeros((height + 1, width + 1, 2))
    for i in range(len(w)):
        if 0 <= x[i] < width and 0 <= y[i] < height:
            tables[int(y[i]) + 1, int(x[i]) + 1, int(w[i] < 0)] += w[i]
    for row in range(1, height + 1):
        positive = negative = 0.0
        for column in range(1, width + 1):
            positive += tables[row, column, 0]
            negative += tables[row, column, 1]
            tables[row, column, 0] = tables[row - 1, column, 0] + positive
            tables[row, column, 1] = tables[row - 1, column, 1] + negative
    return tables


@compiled
def _sum(tables: np.ndarray, sign: int, left: int, top: int, right: int, bottom: int) -> float:
    left, right = max(left, 0), min(right, tables.shape[1] - 1)
    top, bottom = max(top, 0), min(bottom, tables.shape[0] - 1)
    if left >= right or top >= bottom:
        return 0.0
    upper = tables[top, right, sign] - tables[top, left, sign]
    return tables[bottom, right, sign] - tables[bottom, left, sign] - upper


@compiled
def _split_widest(states: np.ndarray, parent: int, free: int) -> tuple[np.ndarray, bool]:
    """Split the parent's widest interval into rows `parent` and `free`, unless it is one point."""
    if free == len(states):
        states = np.concatenate((states, states))
    widest = 0
    for k in range(0, states.shape[1], 2):
        if states[parent, k + 1] - states[parent, k] > (
            states[parent, widest + 1] - states[parent, widest]
        ):
            widest = k
    low, high = states[parent, widest], states[parent, widest + 1]
    if low < high:
        for k in range(states.shape[1]):
            states[free, k] = states[parent, k]
        states[parent, widest + 1], states[free, widest] = (low + high) // 2, (low + high) // 2 + 1
    return states, low < high


@compiled
def search_2d(tables: np.ndarray, ranges: np.ndarray) -> float:
    """The best score with (left, top, right, bottom) each in its inclusive range.

    NaN if it has not ended after `MAX_STEPS`.
    """
    states = np.empty((1024, 8), np.int16)
    states[0], heap, free = ranges, [(-np.inf, 0)], 1
    while free < MAX_STEPS:
        # Of equal bounds the newest goes first, or ties would be searched breadth first.
        bound, parent = heapq.heappop(heap)
        states, split = _split_widest(states, -parent, free)
        if not split:
            return -bound
        for child in (-parent, free):
            l0, l1, t0, t1, r0, r1, b0, b1 = states[child]
            if l0 < r1 and t0 < b1:
                best = _sum(tables, 0, l0, t0, r1, b1) + _sum(tables, 1, l1, t1, r0, b0)
                heapq.heappush(heap, (-best, -child))
        free += 1
    return np.nan


def best_score(xy: np.ndarray, weights: np.ndarray, shape: tuple[int, int]) -> float:
    height, width = shape
    tables = integral_images(xy[:, 0], xy[:, 1], weights, height, width)
    return search_2d(tables, np.array([0, width, 0, height] * 2))


@compiled
def _search_5d(
    tables: tuple, middles: np.ndarray, zooms: np.ndarray, ranges: np.ndarray
) -> np.ndarray:
    """The best (cx, cy, cz, half width, h). `middles` and `zooms` are by (cy, cx, view)."""
    states = np.empty((1024, 10), np.int16)
    states[0], heap, free = ranges, [(-np.inf, 0)], 1
    while True:
        _, parent = heapq.heappop(heap)
        states, split = _split_widest(states, -parent, free)
        if not split:
            return states[-parent, ::2].astype(np.intp)
        for child in (-parent, free):
            x0, x1, y0, y1, z0, z1, k0, k1, h0, h1 = states[child]
            best = 0.0
            for v in range(len(tables)):
                at = middles[y0, x0, v], middles[y0, x1, v], middles[y1, x0, v], middles[y1, x1, v]
                zoom = zooms[y0, x0, v], zooms[y0, x1, v], zooms[y1, x0, v], zooms[y1, x1, v]
                least, most = int(k0 * min(zoom) + 0.5), int(k1 * max(zoom) + 0.5)
                first, last = min(at), max(at)
                outer = first - most, z0 - h1 // 2, last + most, z1 + (h1 + 1) // 2
                inner = last - least, z1 - h0 // 2, first + least, z0 + (h0 + 1) // 2
                best += _sum(tables[v], 0, *outer) + _sum(tables[v], 1, *inner)
            heapq.heappush(heap, (-best, -child))
        free += 1


class PaperSearch:
    """Section 4.1 of Bastan et al. (2013), on the cells that xraybow's 3D search uses."""

    def __init__(self, geometry: Geometry, step_mm: float, cell: float) -> None:
        self._tunnel, self._cell = tunnel_grid(geometry, step_mm, circular=True), cell
        self._close = close_views(geometry)
        x, y = self._tunnel.centres.T
        order, shape = np.lexsort([x, y]), (len(set(y)), len(set(x)), -1)
        self._middles = self._tunnel.ellipses.projections[order].reshape(shape)
        self._zooms = np.sqrt(self._tunnel.ellipses.to_squares[order, :, 0]).reshape(shape)

    def __call__(self, views: Sequence[Points], limits: Sequence[SizeLimits]) -> float:
        edges, height = self._tunnel.boundaries, int(np.ceil(views[0].shape[0] / self._cell))
        tables = [
            integral_images(
                e.searchsorted(xy[:, 0]) - 1, xy[:, 1] / self._cell, w, height, len(e) - 1
            )
            for (xy, w, _), e in zip(views, edges)
        ]
        heights, widths, _ = cell_limits(limits, [np.median(np.diff(e)) for e in edges], self._cell)
        rows, columns, _ = self._middles.shape
        ranges = np.array([0, columns - 1, 0, rows - 1, 0, height, *widths[0] // 2, *heights])
        close = tuple(tables[v] for v in self._close)
        x, y, z, k, h = _search_5d(close, self._middles, self._zooms, ranges)
        total = 0.0
        for v, table in enumerate(tables):
            middle, half = self._middles[y, x, v], round(k * self._zooms[y, x, v])
            box = np.array([middle - half, z - h // 2, middle + half, z + (h + 1) // 2])
            slack = np.tile(boxes.sizes(box) * REFINEMENT_RANGE, 2).astype(int)
            ranges = np.column_stack([box - slack, box + slack])
            if v not in self._close:
                ranges[0], ranges[2] = middle - widths[v, ::-1] // 2, middle + widths[v] // 2
            total += search_2d(table, ranges.reshape(-1))
        return total
