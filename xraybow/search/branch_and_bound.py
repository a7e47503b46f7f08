"""Efficient subwindow search: the branch and bound behind every box that xraybow finds.

A box scores `f(B)`, the sum of the weights of the points in it. A node of the search is a set of
boxes: an interval of tops `[t0, t1]` and one of bottoms `[b0, b1]`. With `f+` and `f-` the sums of
the positive and the negative weights, every box of the node with edges `l` and `r` satisfies

    f(B) <= f+(l, t0, r, b1) + f-(l, t1, r, b0)

(Lampert, Blaschko and Hofmann, "Efficient subwindow search", 2009). `max_subarray` maximises that
bound over `l` and `r` outright, instead of branching on them (An et al., "Efficient algorithms
for subwindow search in object detection and localization", 2009). Rows run along the belt, so all
views share top and bottom, and their optima add.

Columns that can no longer be part of a winning box are dropped on the way down. From the most
promising open node the search dives to a leaf, which gives it boxes to prune against early. When
its fixed list of open nodes is full it goes on depth first, so memory is bounded.
"""

from typing import NamedTuple

import numpy as np

from xraybow._runtime.jit import compiled, compiled_fastmath, inline
from xraybow.search.ellipses import EllipseTables, best_cross_section
from xraybow.search.max_subarray import (
    NO_SCORE,
    argmax_subarray,
    loss_augmented_subarray,
    max_subarray,
    prune_columns,
)

UNLIMITED = 2**31
NO_NODE_LIMIT = 2**62
_TIE = 1e-13  # of the weights' L1 norm: rounding must not make equal boxes worth a visit
_FEW_POINTS = 12
_MAX_OPEN_NODES = 512
_MAX_DEPTH = 72  # two splits for each bit of the row count


class GridPoints(NamedTuple):
    """Weighted points on a grid of `height` rows, with the views side by side.

    View `v` has the cell boundaries `starts[v]` to `starts[v + 1] - 1`, and `columns` include that
    offset.
    """

    rows: np.ndarray
    columns: np.ndarray
    weights: np.ndarray
    height: int
    starts: np.ndarray


class CellLimits(NamedTuple):
    """Inclusive (least, most), in cells: `heights`, and per view `widths` and `aspects`."""

    heights: tuple[int, int]
    widths: np.ndarray
    aspects: np.ndarray


@compiled
def _sort_by_row(points: GridPoints) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A counting sort: where each row starts, the points' offsets in an integral row, and weights.

    An integral row is the positive weights' columns, then the negative ones'.
    """
    row_starts = np.zeros(points.height + 2, np.intp)
    for row in points.rows:
        row_starts[row + 2] += 1
    for row in range(2, len(row_starts)):
        row_starts[row] += row_starts[row - 1]
    offsets, weights = np.empty(len(points.rows), np.uint32), np.empty(len(points.rows))
    for i, row in enumerate(points.rows):
        target = row_starts[row + 1]
        row_starts[row + 1] += 1
        weights[target] = points.weights[i]
        offsets[target] = points.columns[i] + 1 + points.starts[-1] * (points.weights[i] < 0)
    return row_starts, offsets, weights


@compiled_fastmath
def _fill_integral_row(
    integral: np.ndarray, filled: np.ndarray, row: int, by_row: tuple, increments: np.ndarray
) -> None:
    """Compute one row of the positive and negative integral images, from the nearest above.

    Most searches look at few rows, so the rest are never computed.
    """
    row_starts, offsets, weights = by_row
    base = row
    while not filled[base]:
        base -= 1
    filled[row] = True
    width = len(increments) // 2
    if row_starts[row] - row_starts[base] <= _FEW_POINTS:  # vector additions beat a prefix sum
        source, target = integral[base].reshape(-1), integral[row].reshape(-1)
        for x in range(len(target)):
            target[x] = source[x]
        for i in range(row_starts[base], row_starts[row]):
            stop = width * (1 + (offsets[i] >= width))
            for x in range(np.uintp(offsets[i]), np.uintp(stop)):
                target[x] += weights[i]
        return
    increments[:] = 0
    for i in range(row_starts[base], row_starts[row]):
        increments[offsets[i]] += weights[i]
    positive = negative = 0.0
    for x in range(width):
        positive += increments[x]
        negative += increments[np.uintp(width + x)]
        integral[row, 0, x] = integral[base, 0, x] + positive
        integral[row, 1, x] = integral[base, 1, x] + negative


@inline
def _move_best_to_top(
    stack: np.ndarray, bounds: np.ndarray, start: int, size: int, threshold: float
) -> int:
    """Swap the best node from `start` on to the top. Returns `size`, or 0 if it is beaten."""
    highest = threshold
    for k in range(start, size):
        highest = max(highest, bounds[k])
    if highest == threshold:
        return 0
    top = best = size - 1
    while bounds[best] != highest:
        best -= 1
    bounds[best], bounds[top] = bounds[top], highest
    for k in range(stack.shape[1]):
        stack[best, k], stack[top, k] = stack[top, k], stack[best, k]
    return size


@compiled_fastmath
def search(
    points: GridPoints,
    limits: CellLimits,
    threshold: float,
    max_nodes: int,
    integral: np.ndarray,
    truth: np.ndarray | None,
    ellipses: EllipseTables | None,
) -> tuple[float, float, int, int, np.ndarray, int]:
    """The best boxes that score above `threshold`.

    `integral` is float64 scratch space of `(height + 1, 2, starts[-1])`. With `truth`, a box in
    the only view, the overlap loss is added to each score. With `ellipses`, the views' boxes
    must outline one cross-section.

    Returns the score (`threshold` if nothing beats it), an upper bound on what `max_nodes` left
    unexplored, top, bottom, each view's (left, right), and the cross-section's centre.
    """
    starts, n_views, width = points.starts, len(limits.widths), points.starts[-1]
    min_height, max_height = limits.heights
    by_row = _sort_by_row(points)
    filled = np.zeros(points.height + 1, np.bool_)
    integral[0], filled[0] = 0.0, True
    prefix, scratch, increments = np.empty(width), np.empty(width), np.empty(2 * width)
    widths, view_scores = np.empty_like(limits.widths), np.empty(n_views)
    edges, best_edges = np.zeros((n_views, 2), np.intp), np.zeros((n_views, 2), np.intp)
    tie = 0.0
    for i in range(len(points.weights)):
        tie += _TIE * abs(points.weights[i])
    best = threshold
    best_top, best_bottom = 0, 0
    centre, best_centre = -1, -1

    # A node is (t0, t1, b0, b1), then each view's span of columns.
    stack = np.empty((_MAX_OPEN_NODES + _MAX_DEPTH, 4 + 2 * n_views), np.intp)
    bounds = np.empty(len(stack))
    spans, parent_spans = np.empty_like(edges), np.empty_like(edges)
    for view in range(n_views):
        stack[0, 4 + 2 * view], stack[0, 5 + 2 * view] = starts[view], starts[view + 1] - 1
    stack[0, 0], stack[0, 1], stack[0, 2], stack[0, 3] = 0, points.height, 0, points.height
    bounds[0] = -NO_SCORE
    size, n_nodes = 1, 0
    first_child = 0  # where the last node's children start; at the top if it had none
    while True:
        if size == first_child and size < _MAX_OPEN_NODES:  # the dive has ended
            size = _move_best_to_top(stack, bounds, 0, size, best + tie)
        if size == 0 or n_nodes >= max_nodes:
            break
        size -= 1
        first_child = size
        if bounds[size] <= best + tie:
            continue
        parent = stack[size, 0], stack[size, 1], stack[size, 2], stack[size, 3]
        for k in range(2 * n_views):
            parent_spans[k // 2, k % 2] = stack[size, 4 + k]
        for half in range(2):
            # Branch: halve the longer interval, and keep to the allowed heights.
            t0, t1, b0, b1 = parent
            if t1 - t0 >= b1 - b0:
                middle = (t0 + t1) // 2
                t0, t1 = (middle + 1, t1) if half else (t0, middle)
            else:
                middle = (b0 + b1) // 2
                b0, b1 = (middle + 1, b1) if half else (b0, middle)
            b0, b1 = max(b0, t0 + min_height), min(b1, t1 + max_height)
            t0, t1 = max(t0, b0 - max_height), min(t1, b1 - min_height)
            if t0 > t1 or b0 > b1 or min_height > max_height:
                continue
            n_nodes += 1
            is_leaf = t0 == t1 and b0 == b1

            # Bound: the sum of each view's best interval of columns.
            rows = t0, min(t1, b0), b0, b1
            for row in rows:
                if not filled[row]:
                    _fill_integral_row(integral, filled, row, by_row, increments)
            bound = 0.0
            for view in range(n_views):
                first, last = parent_spans[view, 0], parent_spans[view, 1]
                spans[view, 0], spans[view, 1] = first, last
                by_aspect = limits.aspects[view, 0] * max(b0 - t1, min_height)
                min_width = max(limits.widths[view, 0], int(np.ceil(by_aspect - 1e-9)))
                by_aspect = limits.aspects[view, 1] * min(b1 - t0, max_height)
                max_width = min(limits.widths[view, 1], int(by_aspect + 1e-9), last - first)
                widths[view, 0], widths[view, 1] = min_width, max_width
                view_scores[view] = max_subarray(
                    integral, rows, prefix, first, last, min_width, max_width, scratch
                )
                bound += view_scores[view]
            if truth is not None:
                bound += 1  # the largest loss
            if bound <= max(best + tie, NO_SCORE / 2):
                continue
            for view in range(n_views):
                needed = view_scores[view] - (bound - best)
                if n_views > 1 or n_nodes // 2 % 3 == 0:  # it costs two scans; spans shrink slowly
                    prune_columns(prefix, spans, view, needed)
                if is_leaf:
                    argmax_subarray(prefix, spans, widths, view, edges)

            # The tighter bounds cost more, so only nodes that are still alive get them.
            if truth is not None:
                shared_rows = max(min(b0, truth[3]) - max(t1, truth[1]), 0)
                if shared_rows:
                    bound = loss_augmented_subarray(
                        prefix, spans, truth, shared_rows, b1 - t0, best, edges
                    )
            if ellipses is not None:
                bound, centre = best_cross_section(
                    prefix, starts, spans, widths, ellipses, view_scores, best, is_leaf, scratch,
                    edges,
                )  # fmt: skip
            if bound <= best + tie:
                continue

            if is_leaf:  # its bound is its score
                best, best_centre = bound, centre
                best_top, best_bottom = t0, b0
                best_edges, edges = edges, best_edges
                continue
            stack[size, 0], stack[size, 1], stack[size, 2], stack[size, 3] = t0, t1, b0, b1
            for k in range(2 * n_views):
                stack[size, 4 + k] = spans[k // 2, k % 2]
            bounds[size] = bound
            size += 1
        if size == first_child + 2:
            _move_best_to_top(stack, bounds, first_child, size, NO_SCORE)

    for k in range(2 * n_views):
        best_edges[k // 2, k % 2] -= starts[k // 2]
    upper_bound = best
    for k in range(size):
        upper_bound = bounds[k] if bounds[k] > upper_bound + tie else upper_bound
    return best, upper_bound, best_top, best_bottom, best_edges, best_centre
