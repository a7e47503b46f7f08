"""The best elliptical cross-section of the tunnel, once the rows along the belt are given.

An ellipse with the 2x2 matrix `A` casts a shadow of half width `k = sqrt(g' A g)` in a view, where
`g` is the gradient of the view's column at the ellipse's centre. So `k^2` is linear in `A`. The
half widths in three reference views give the matrix, and with it the half width in every other
view. With two reference views nothing more follows; with one, the ellipse is a circle.

`prefix`, `spans` and `edges` are as in `max_subarray`.
"""

from typing import NamedTuple

import numpy as np

from xraybow._runtime.jit import compiled_fastmath
from xraybow.search.max_subarray import NO_SCORE


class EllipseTables(NamedTuple):
    """How the views see an ellipse at each centre. Centres are sorted by their first view's ray."""

    projections: np.ndarray  # (centres, views): the cell boundary that each centre falls on
    ray_starts: np.ndarray  # the first centre on each ray of the first view
    view_order: np.ndarray  # the views, references first
    n_references: int
    to_matrix: np.ndarray  # (centres, 3, 3): from the references' k^2 to (xx, xy, yy)
    to_squares: np.ndarray  # (centres, views, 3): from the references' k^2 to each view's


@compiled_fastmath
def best_cross_section(
    prefix: np.ndarray,
    starts: np.ndarray,
    spans: np.ndarray,
    widths: np.ndarray,
    tables: EllipseTables,
    view_scores: np.ndarray,
    threshold: float,
    exact: bool,
    centred: np.ndarray,
    edges: np.ndarray,
) -> tuple[float, int]:
    """The best score above `threshold` and its centre or, unless `exact`, a bound on that score.

    The bound lets each view choose its own width about a shared centre. `view_scores` are the
    views' unconstrained optima. `centred` receives the best score of an interval centred on each
    position of `prefix`.
    """
    projections, n_views = tables.projections, len(widths)
    total = view_scores.sum()
    for c in range(len(centred)):
        centred[c] = NO_SCORE
    for view in range(n_views):
        first, last = spans[view, 0], spans[view, 1]
        min_half = (widths[view, 0] + 1) // 2
        max_half = min(widths[view, 1], last - first) // 2
        for k in range(min_half, max_half + 1):
            half = np.uintp(k)
            for c in range(np.uintp(first + k), np.uintp(last - k + 1)):
                centred[c] = max(centred[c], prefix[c + half] - prefix[c - half])
        total -= view_scores[view]
        view_scores[view] = NO_SCORE
        for c in range(first, last):
            view_scores[view] = max(view_scores[view], centred[c])
        total += view_scores[view]
        if view_scores[view] == NO_SCORE or total <= threshold:
            return threshold, -1

    best, best_centre = threshold, -1
    other_views = total - view_scores[0]
    half_ranges = np.empty((n_views, 2), np.intp)
    # The first pass only bounds each centre. The second fits ellipses.
    for fitting in range(1 + exact):
        if fitting and best_centre >= 0:  # the most promising centre gives a score to prune against
            best = _best_ellipse(
                prefix, starts, spans, widths, tables, best_centre, centred, best, threshold,
                half_ranges, edges,
            )  # fmt: skip
            best_centre = best_centre if best > threshold else -1
        elif fitting:
            break
        for ray in range(spans[0, 0], spans[0, 1]):
            if centred[ray] + other_views <= best:
                continue
            for centre in range(tables.ray_starts[ray], tables.ray_starts[ray + 1]):
                bound = centred[ray]
                for view in range(1, n_views):
                    bound += centred[np.uintp(starts[view] + projections[np.uintp(centre), view])]
                if bound > best and fitting:
                    bound = _best_ellipse(
                        prefix, starts, spans, widths, tables, centre, centred, bound, best,
                        half_ranges, edges,
                    )  # fmt: skip
                if bound > best:
                    best, best_centre = bound, centre
    return best, best_centre


@compiled_fastmath
def _best_ellipse(
    prefix: np.ndarray,
    starts: np.ndarray,
    spans: np.ndarray,
    widths: np.ndarray,
    tables: EllipseTables,
    centre: int,
    centred: np.ndarray,
    bound: float,
    best: float,
    half_ranges: np.ndarray,
    edges: np.ndarray,
) -> float:
    """Try the references' half widths `a`, `b` and `c`, while their regrets leave a chance."""
    projections, order = tables.projections[centre], tables.view_order
    n_references = tables.n_references

    def regret(rank: int, k: int) -> float:
        """What a view loses with this half width, against its best one at this centre."""
        middle = starts[order[rank]] + projections[order[rank]]
        return centred[middle] - (prefix[middle + k] - prefix[middle - k])

    def dot_squares(row: np.ndarray, a: int, b: int, c: int) -> float:
        return np.float64(row[0]) * a * a + np.float64(row[1]) * b * b + np.float64(row[2]) * c * c

    # Each view's half-open range of half widths that alone leave a chance.
    for rank, view in enumerate(order):
        middle = starts[view] + projections[view]
        start = (widths[view, 0] + 1) // 2
        stop = min(widths[view, 1] // 2, middle - spans[view, 0], spans[view, 1] - middle) + 1
        while start < stop and bound - regret(rank, start) <= best:
            start += 1
        while start < stop and bound - regret(rank, stop - 1) <= best:
            stop -= 1
        half_ranges[rank, 0], half_ranges[rank, 1] = start, stop
    b_start, b_stop = (half_ranges[1, 0], half_ranges[1, 1]) if n_references > 1 else (0, 1)
    to_matrix, to_squares = tables.to_matrix[centre], tables.to_squares[centre]
    for a in range(half_ranges[0, 0], half_ranges[0, 1]):
        after_a = bound - regret(0, a)
        for b in range(b_start, b_stop if after_a > best else 0):
            after_b = after_a - (regret(1, b) if n_references > 1 else 0.0)
            if after_b <= best:
                continue
            start, stop = (half_ranges[2, 0], half_ranges[2, 1]) if n_references > 2 else (0, 1)
            # The other views' squared half widths are linear in c^2, so each confines c.
            for rank in range(3, len(order) if n_references > 2 else 0):
                intercept = dot_squares(to_squares[order[rank]], a, b, 0)
                slope = to_squares[order[rank], 2]
                if abs(slope) > 1e-6 and start < stop:
                    at_start = ((half_ranges[rank, 0] - 0.5) ** 2 - intercept) / slope
                    at_stop = ((half_ranges[rank, 1] - 0.5) ** 2 - intercept) / slope
                    start = max(start, int(np.sqrt(max(min(at_start, at_stop), 0.0))))
                    stop = min(stop, int(np.sqrt(max(at_start, at_stop, 0.0))) + 2)
            for c in range(start, stop):
                score = after_b - (regret(2, c) if n_references > 2 else 0.0)
                if score <= best:
                    continue
                xx, xy = dot_squares(to_matrix[0], a, b, c), dot_squares(to_matrix[1], a, b, c)
                if n_references > 2 and xx * dot_squares(to_matrix[2], a, b, c) < xy * xy:
                    continue  # no ellipse has these three widths
                for rank in range(n_references, len(order)):
                    k = int(np.sqrt(max(dot_squares(to_squares[order[rank]], a, b, c), 0.0)) + 0.5)
                    allowed = half_ranges[rank, 0] <= k < half_ranges[rank, 1]
                    score = score - regret(rank, k) if allowed else NO_SCORE
                    if score <= best:
                        break
                if score > best:
                    best = score
                    for view in range(len(order)):
                        k = int(np.sqrt(max(dot_squares(to_squares[view], a, b, c), 0.0)) + 0.5)
                        middle = starts[view] + projections[view]
                        edges[view, 0], edges[view, 1] = middle - k, middle + k
    return best
