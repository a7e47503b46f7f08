"""Branch and bound along the belt: the one search behind every box that xraybow finds.

A node is an interval of tops and an interval of bottoms. Positive weights in the largest such
box and negative weights in the smallest bound every column (Lampert et al., 2009), and
`across` then solves the other axis outright instead of branching on it (An et al., 2009).
All views share the interval, so their optima add. The search is depth first, better half
first, so it needs no queue.
"""

from typing import NamedTuple

import numpy as np

from xraybow.jit import kernel, vector_kernel
from xraybow.search.across import (
    NOTHING,
    Section,
    best_interval,
    best_section,
    best_with_loss,
    left_end,
)

UNLIMITED = 2**31
_TIE = 1e-13  # of the weights' total size: rounding must not make equal boxes worth a visit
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


@kernel
def no_limits() -> Limits:
    """For one view."""
    widths, aspects = np.empty((1, 2), np.intp), np.empty((1, 2))
    widths[0, 0], widths[0, 1], aspects[0, 0], aspects[0, 1] = 1, UNLIMITED, 0, UNLIMITED
    return Limits((1, UNLIMITED), widths, aspects)


@kernel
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


@vector_kernel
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
    step[:] = 0
    for i in range(first[base], first[row]):
        step[places[i]] += weights[i]
    width = len(step) // 2
    positive = negative = 0.0
    for x in range(width):
        positive += step[x]
        negative += step[np.uintp(width + x)]
        tables[row, 0, x] = tables[base, 0, x] + positive
        tables[row, 1, x] = tables[base, 1, x] + negative
    filled[row] = True


@vector_kernel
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
    for weight in cells.weights:
        tie += _TIE * abs(weight)
    shortest, tallest = limits.heights
    best, top, bottom, centre, best_centre = floor, 0, 0, -1, -1

    stack, bounds = np.empty((_DEEPEST, 4), np.intp), np.empty(_DEEPEST)
    stack[0, 0], stack[0, 1], stack[0, 2], stack[0, 3] = 0, cells.height, 0, cells.height
    bounds[0], depth, nodes = -NOTHING, 1, 0
    while depth and (nodes < max_nodes or bounds[depth - 1] <= best + tie):
        depth -= 1
        if bounds[depth] <= best + tie:
            continue
        parent = stack[depth, 0], stack[depth, 1], stack[depth, 2], stack[depth, 3]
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
            for row in (t0, inner_top, b0, b1):
                if not filled[row]:
                    _fill_row(tables, filled, row, points, step)
            for x in range(width):
                positive = tables[b1, 0, x] - tables[t0, 0, x]
                sums[x] = positive + (tables[b0, 1, x] - tables[inner_top, 1, x])

            bound = 0.0
            for view in range(views):
                row_sums = sums[starts[view] : starts[view + 1]]
                by_aspect = limits.aspects[view, 0] * max(b0 - t1, shortest)
                narrowest = max(limits.widths[view, 0], int(np.ceil(by_aspect - 1e-9)))
                by_aspect = limits.aspects[view, 1] * min(b1 - t0, tallest)
                widest = min(limits.widths[view, 1], int(by_aspect + 1e-9), len(row_sums) - 1)
                widths[view, 0], widths[view, 1] = narrowest, widest
                view_scores[view], edges[view, 1] = best_interval(
                    row_sums, narrowest, widest, scratch
                )
                bound += view_scores[view]
                if leaf and view_scores[view] > NOTHING:
                    edges[view, 0] = left_end(row_sums, edges[view, 1], narrowest, widest)
            if truth is not None:
                shared = max(min(b0, truth[3]) - max(t1, truth[1]), 0)
                bound += 1
                if shared and bound > best + tie:
                    bound = best_with_loss(sums, truth, shared, b1 - t0, best, edges)
            if section is not None:  # noqa: SIM102 (Numba drops this branch only if it is bare)
                if bound > max(best + tie, NOTHING / 2):
                    bound, centre = best_section(
                        sums, starts, widths, section, view_scores, best, leaf, scratch, edges
                    )

            if bound <= max(best + tie, NOTHING / 2):
                continue
            if leaf:
                best, top, bottom, best_centre = bound, t0, b0, centre
                best_edges, edges = edges, best_edges
                continue
            at = depth
            if depth > siblings and bounds[siblings] > bound:
                at, bounds[depth] = siblings, bounds[siblings]
                for k in range(4):
                    stack[depth, k] = stack[siblings, k]
            stack[at, 0], stack[at, 1], stack[at, 2], stack[at, 3] = t0, t1, b0, b1
            bounds[at] = bound
            depth += 1

    ceiling = best
    for k in range(depth):
        ceiling = max(ceiling, bounds[k])
    return best, ceiling, top, bottom, best_edges, best_centre
