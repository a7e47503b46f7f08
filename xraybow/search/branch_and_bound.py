"""Branch and bound along the belt: the one search behind every box that xraybow finds.

A node is an interval of tops and an interval of bottoms. Positive weights in the largest such
box and negative weights in the smallest bound every column (Lampert et al., 2009), and
`across` then solves the other axis outright instead of branching on it (An et al., 2009).
All views share the interval, so their optima add. Columns that can no longer be part of a
winning box are dropped on the way down. From the most promising open node the search dives
to a leaf, which gives it boxes to prune against early. When its fixed list of open nodes is
full it goes on depth first, so memory is bounded.
"""

from typing import NamedTuple

import numpy as np

from xraybow._runtime.jit import compiled, compiled_fastmath, inline
from xraybow.search.max_subarray import (
    NOTHING,
    Section,
    best_interval,
    best_section,
    best_with_loss,
    narrow,
    place_interval,
)

UNLIMITED = 2**31
_TIE = 1e-13  # of the weights' total size: rounding must not make equal boxes worth a visit
_FEW_POINTS = 12
_OPEN = 512
_DEEPEST = 72  # two halvings for each bit of the row count


class Cells(NamedTuple):
    """Weighted points on a grid of `height` rows. View `v` has `starts[v + 1] - starts[v] - 1`
    columns, and a point's column counts from `starts[v]`."""

    rows: np.ndarray
    columns: np.ndarray
    weights: np.ndarray
    height: int
    starts: np.ndarray


class Limits(NamedTuple):
    """Inclusive (least, most), in cells: `heights`, and per view `widths` and `aspects`."""

    heights: tuple[int, int]
    widths: np.ndarray
    aspects: np.ndarray


@compiled
def no_limits() -> Limits:
    """For one view."""
    widths, aspects = np.empty((1, 2), np.intp), np.empty((1, 2))
    widths[0, 0], widths[0, 1], aspects[0, 0], aspects[0, 1] = 1, UNLIMITED, 0, UNLIMITED
    return Limits((1, UNLIMITED), widths, aspects)


@compiled
def _sort_by_row(cells: Cells) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Where each row's points start, their places in a row of the tables, and their weights."""
    first = np.zeros(cells.height + 2, np.intp)
    for row in cells.rows:
        first[row + 2] += 1
    for row in range(2, len(first)):
        first[row] += first[row - 1]
    places, weights = np.empty(len(cells.rows), np.uint32), np.empty(len(cells.rows))
    for i, row in enumerate(cells.rows):
        at = first[row + 1]
        first[row + 1] += 1
        weights[at] = cells.weights[i]
        places[at] = cells.columns[i] + 1 + cells.starts[-1] * (cells.weights[i] < 0)
    return first, places, weights


@compiled_fastmath
def _fill_row(
    tables: np.ndarray, filled: np.ndarray, row: int, points: tuple, step: np.ndarray
) -> None:
    """Compute one row of the positive and negative integral images, from the nearest above.

    Most searches look at few rows, so the rest are never computed.
    """
    first, places, weights = points
    base = row
    while not filled[base]:
        base -= 1
    filled[row], width = True, len(step) // 2
    if first[row] - first[base] <= _FEW_POINTS:  # vector additions beat one serial running sum
        source, target = tables[base].reshape(-1), tables[row].reshape(-1)
        for x in range(len(target)):
            target[x] = source[x]
        for i in range(first[base], first[row]):
            for x in range(np.uintp(places[i]), np.uintp(width * (1 + (places[i] >= width)))):
                target[x] += weights[i]
        return
    step[:] = 0
    for i in range(first[base], first[row]):
        step[places[i]] += weights[i]
    positive = negative = 0.0
    for x in range(width):
        positive += step[x]
        negative += step[np.uintp(width + x)]
        tables[row, 0, x] = tables[base, 0, x] + positive
        tables[row, 1, x] = tables[base, 1, x] + negative


@inline
def _raise_best(stack: np.ndarray, bounds: np.ndarray, start: int, depth: int, floor: float) -> int:
    """Swap the best node from `start` on to the top. Returns 0 if even that is beaten."""
    highest = floor
    for k in range(start, depth):
        highest = max(highest, bounds[k])
    if highest == floor:
        return 0
    top = at = depth - 1
    while bounds[at] != highest:
        at -= 1
    bounds[at], bounds[top] = bounds[top], highest
    for k in range(stack.shape[1]):
        stack[at, k], stack[top, k] = stack[top, k], stack[at, k]
    return depth


@compiled_fastmath
def search(
    cells: Cells,
    limits: Limits,
    floor: float,
    max_nodes: int,
    tables: np.ndarray,
    truth: np.ndarray | None,
    section: Section | None,
) -> tuple[float, float, int, int, np.ndarray, int]:
    """The best boxes that score above `floor`.

    `tables` is float64 scratch space of `(height + 1, 2, starts[-1])`. With `truth`, a box in
    the only view, the overlap loss is added to each score. With `section`, the views' boxes
    must outline one cross-section.

    Returns the score (`floor` if nothing beats it), a bound on what `max_nodes` left unexplored,
    top, bottom, each view's (left, right), and the section's centre.
    """
    starts, views, width = cells.starts, len(limits.widths), cells.starts[-1]
    points = _sort_by_row(cells)
    filled = np.zeros(cells.height + 1, np.bool_)
    tables[0], filled[0] = 0.0, True
    sums, scratch, step = np.empty(width), np.empty(width), np.empty(2 * width)
    widths, view_scores = np.empty_like(limits.widths), np.empty(views)
    edges, best_edges = np.zeros((views, 2), np.intp), np.zeros((views, 2), np.intp)
    tie = 0.0
    for i in range(len(cells.weights)):
        tie += _TIE * abs(cells.weights[i])
    shortest, tallest = limits.heights
    best, top, bottom, centre, best_centre = floor, 0, 0, -1, -1

    # A node is (first top, last top, first bottom, last bottom), then each view's span of columns.
    stack, bounds = np.empty((_OPEN + _DEEPEST, 4 + 2 * views), np.intp), np.empty(_OPEN + _DEEPEST)
    spans, inherited = np.empty_like(edges), np.empty_like(edges)
    for view in range(views):
        stack[0, 4 + 2 * view], stack[0, 5 + 2 * view] = starts[view], starts[view + 1] - 1
    stack[0, 0], stack[0, 1], stack[0, 2], stack[0, 3] = 0, cells.height, 0, cells.height
    bounds[0], depth, nodes, siblings = -NOTHING, 1, 0, 0
    while True:
        if depth == siblings and depth < _OPEN:
            depth = _raise_best(stack, bounds, 0, depth, best + tie)
        if depth == 0 or nodes >= max_nodes:
            break
        depth -= 1
        if bounds[depth] <= best + tie:
            siblings = depth
            continue
        parent = stack[depth, 0], stack[depth, 1], stack[depth, 2], stack[depth, 3]
        for k in range(2 * views):
            inherited[k // 2, k % 2] = stack[depth, 4 + k]
        siblings = depth
        for half in range(2):
            t0, t1, b0, b1 = parent
            if t1 - t0 >= b1 - b0:
                t0, t1 = ((t0 + t1) // 2 + 1, t1) if half else (t0, (t0 + t1) // 2)
            else:
                b0, b1 = ((b0 + b1) // 2 + 1, b1) if half else (b0, (b0 + b1) // 2)
            b0, b1 = max(b0, t0 + shortest), min(b1, t1 + tallest)
            t0, t1 = max(t0, b0 - tallest), min(t1, b1 - shortest)
            if t0 > t1 or b0 > b1 or shortest > tallest:
                continue
            nodes += 1
            leaf, inner_top = t0 == t1 and b0 == b1, min(t1, b0)
            rows = t0, inner_top, b0, b1
            for row in rows:
                if not filled[row]:
                    _fill_row(tables, filled, row, points, step)
            bound = 0.0
            for view in range(views):
                first, last = spans[view, 0], spans[view, 1] = (
                    inherited[view, 0],
                    inherited[view, 1],
                )
                by_aspect = limits.aspects[view, 0] * max(b0 - t1, shortest)
                narrowest = max(limits.widths[view, 0], int(np.ceil(by_aspect - 1e-9)))
                by_aspect = limits.aspects[view, 1] * min(b1 - t0, tallest)
                widest = min(limits.widths[view, 1], int(by_aspect + 1e-9), last - first)
                widths[view, 0], widths[view, 1] = narrowest, widest
                view_scores[view] = best_interval(
                    tables, rows, sums, first, last, narrowest, widest, scratch
                )
                bound += view_scores[view]
            if truth is not None:
                bound += 1
            if bound <= max(best + tie, NOTHING / 2):
                continue
            for view in range(views):
                needed = view_scores[view] - (bound - best)
                if views > 1 or nodes // 2 % 3 == 0:  # it costs two scans, and spans shrink slowly
                    narrow(sums, spans, view, needed)
                if leaf:
                    place_interval(sums, spans, widths, view, edges)
            if truth is not None:
                shared = max(min(b0, truth[3]) - max(t1, truth[1]), 0)
                if shared:
                    bound = best_with_loss(sums, spans, truth, shared, b1 - t0, best, edges)
            if section is not None:
                bound, centre = best_section(
                    sums, starts, spans, widths, section, view_scores, best, leaf, scratch, edges
                )

            if bound <= best + tie:
                continue
            if leaf:
                best, top, bottom, best_centre = bound, t0, b0, centre
                best_edges, edges = edges, best_edges
                continue
            stack[depth, 0], stack[depth, 1], stack[depth, 2], stack[depth, 3] = t0, t1, b0, b1
            for k in range(2 * views):
                stack[depth, 4 + k] = spans[k // 2, k % 2]
            bounds[depth] = bound
            depth += 1
        if depth == siblings + 2:
            _raise_best(stack, bounds, siblings, depth, NOTHING)

    for k in range(2 * views):
        best_edges[k // 2, k % 2] -= starts[k // 2]
    ceiling = best
    for k in range(depth):
        ceiling = bounds[k] if bounds[k] > ceiling + tie else ceiling
    return best, ceiling, top, bottom, best_edges, best_centre
