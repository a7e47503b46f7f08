"""The search across the belt, once the interval along it is given.

Each view is then a row of running sums `S`, and a box from cell `l` to cell `r` scores
`S[r] - S[l]`. The views' rows lie end to end in one array, divided by `starts`. Only the
inclusive `spans` of that array are up to date, and `edges` are positions in it too.
"""

from typing import NamedTuple

import numpy as np

from xraybow._runtime.jit import compiled_fastmath, inline
from xraybow._runtime.simd import DOUBLES, final, load, repeated, running_max, running_min, store

NOTHING = -1e300
"""The score of a box that does not exist. It is finite, so that loops may vectorise."""


class Section(NamedTuple):
    """Every elliptical cross-section of the tunnel, as the views see it.

    An ellipse's squared half width is linear in its 2x2 matrix. So the half widths `k` in
    three reference views give the matrix, and with it the half width in every other view.
    With two reference views nothing more follows; with one, the ellipse is a circle.
    """

    middles: np.ndarray  # (centres, views): the cell boundary that each centre falls on
    rays: np.ndarray  # centres are sorted by their first view's boundary; where each run starts
    order: np.ndarray  # the views, references first
    references: int
    to_matrix: np.ndarray  # (centres, 3, 3): from the references' k^2 to (xx, xy, yy)
    to_squares: np.ndarray  # (centres, views, 3): from the references' k^2 to each view's


@inline
def _fill_sums(
    tables: np.ndarray, rows: tuple[int, int, int, int], sums: np.ndarray, first: int, last: int
) -> None:
    """Positive weights between the outer rows and negative ones between the inner, left of x."""
    outer_top, inner_top, inner_bottom, outer_bottom = rows
    width = tables.shape[2]
    a, b = 2 * outer_top * width, 2 * outer_bottom * width
    c, d = (2 * inner_top + 1) * width, (2 * inner_bottom + 1) * width
    for block in range(first, last + 1 if last - first >= DOUBLES else 0, DOUBLES):
        x = min(block, last + 1 - DOUBLES)  # the last block overlaps its neighbour
        positive = load(tables, b + x) - load(tables, a + x)
        store(sums, x, positive + (load(tables, d + x) - load(tables, c + x)))
    for x in range(first, last + 1 if last - first < DOUBLES else 0):
        positive = tables[outer_bottom, 0, x] - tables[outer_top, 0, x]
        sums[x] = positive + (tables[inner_bottom, 1, x] - tables[inner_top, 1, x])


@inline
def best_interval(
    tables: np.ndarray,
    rows: tuple[int, int, int, int],
    sums: np.ndarray,
    first: int,
    last: int,
    narrowest: int,
    widest: int,
    scratch: np.ndarray,
) -> float:
    """Fill a span of `sums`, and return the best score of an interval of an allowed width.

    This is Kadane's scan, with van Herk's blocks for the running minimum of a sliding window.
    """
    past, window = last - narrowest + 1, widest - narrowest + 1
    best, lag = NOTHING, np.uintp(narrowest)
    if window < 1:
        return best
    _fill_sums(tables, rows, sums, first, last)
    lows, bests, whole = repeated(-NOTHING), repeated(NOTHING), first + window // DOUBLES * DOUBLES
    for x in range(first, whole, DOUBLES):
        own = running_min(load(sums, x))
        bests = max(bests, load(sums, x + narrowest) - min(own, lows))
        lows = min(lows, repeated(final(own)))
    low, best = final(lows), final(running_max(bests))
    for x in range(np.uintp(whole), np.uintp(first + window)):
        low = min(low, sums[x])
        best = max(best, sums[x + lag] - low)
    for block in range(first + window, past, window):
        low = -NOTHING
        for j in range(window - 1, -1, -1):
            scratch[np.uintp(j)] = low
            low = min(low, sums[np.uintp(block - window + j)])
        low = -NOTHING
        for j in range(min(window, past - block)):
            left = np.uintp(block + j)
            low = min(low, sums[left])
            best = max(best, sums[left + lag] - min(low, scratch[j]))
    return best


@inline
def narrow(sums: np.ndarray, spans: np.ndarray, view: int, needed: float) -> None:
    """Shrink a view's span to the intervals, of any width, that score at least `needed`."""
    first, last = spans[view, 0], spans[view, 1]
    low, high, start, stop = sums[first], NOTHING, first, last
    for right in range(first + 1, last + 1):
        if sums[np.uintp(right)] - low >= needed:
            stop = right
        low = min(low, sums[np.uintp(right)])
    for left in range(stop - 1, first - 1, -1):
        high = max(high, sums[np.uintp(left + 1)])
        if high - sums[np.uintp(left)] >= needed:
            start = left
    spans[view, 0], spans[view, 1] = start, stop


@compiled_fastmath
def place_interval(
    sums: np.ndarray, spans: np.ndarray, widths: np.ndarray, view: int, edges: np.ndarray
) -> None:
    """Write where a view's best interval lies; of equals, the first and narrowest."""
    first, last, narrowest, widest = (
        spans[view, 0],
        spans[view, 1],
        widths[view, 0],
        widths[view, 1],
    )
    best, left = NOTHING, first
    for right in range(first + narrowest, last + 1):
        # Only the newest left end can beat the last best, unless that one is now too far.
        for other in range(
            right - widest if right - left > widest else right - narrowest, right - narrowest + 1
        ):
            if right - left > widest or sums[other] <= sums[left]:
                left = other
        if sums[right] - sums[left] > best:
            best, edges[view, 0], edges[view, 1] = sums[right] - sums[left], left, right


@inline
def overlap_loss(shared: float, area: float, true_area: float) -> float:
    """The square of one minus the intersection over union."""
    return (1 - shared / (area + true_area - shared)) ** 2


@compiled_fastmath
def best_with_loss(
    sums: np.ndarray,
    spans: np.ndarray,
    truth: np.ndarray,
    shared_rows: int,
    rows: int,
    floor: float,
    edges: np.ndarray,
) -> float:
    """The best score plus loss above `floor`, for a box of `rows` that shares some with `truth`."""
    true_left, true_right = truth[0], truth[2]
    true_area = (true_right - true_left) * (truth[3] - truth[1])
    best, low = floor, -NOTHING
    for right in range(spans[0, 0] + 1, spans[0, 1] + 1):
        low = min(low, sums[right - 1])
        if sums[right] - low + 1 <= best:
            continue
        for left in range(spans[0, 0], right):
            score = sums[right] - sums[left]
            if score + 1 > best:
                shared = shared_rows * max(min(right, true_right) - max(left, true_left), 0)
                score += overlap_loss(shared, rows * (right - left), true_area)
                if score > best:
                    best, edges[0, 0], edges[0, 1] = score, left, right
    return best


@compiled_fastmath
def best_section(
    sums: np.ndarray,
    starts: np.ndarray,
    spans: np.ndarray,
    widths: np.ndarray,
    section: Section,
    view_scores: np.ndarray,
    floor: float,
    exact: bool,
    centred: np.ndarray,
    edges: np.ndarray,
) -> tuple[float, int]:
    """The best cross-section above `floor` and its centre or, unless `exact`, a bound on it.

    The bound lets each view choose its own width about a shared centre. `view_scores` are the
    views' unconstrained optima, and `centred` is scratch space like `sums`.
    """
    middles, views = section.middles, len(widths)
    total = view_scores.sum()
    for c in range(len(centred)):
        centred[c] = NOTHING
    for view in range(views):
        first, last = spans[view, 0], spans[view, 1]
        for k in range((widths[view, 0] + 1) // 2, min(widths[view, 1], last - first) // 2 + 1):
            half = np.uintp(k)
            for c in range(np.uintp(first + k), np.uintp(last - k + 1)):
                centred[c] = max(centred[c], sums[c + half] - sums[c - half])
        total -= view_scores[view]
        view_scores[view] = NOTHING
        for c in range(first, last):
            view_scores[view] = max(view_scores[view], centred[c])
        total += view_scores[view]
        if view_scores[view] == NOTHING or total <= floor:
            return floor, -1

    best, chosen, others = floor, -1, total - view_scores[0]
    reaches = np.empty((views, 2), np.intp)
    for fitting in range(1 + exact):
        if fitting and chosen >= 0:  # the most promising centre gives a score to prune against
            best = _best_ellipse(
                sums, starts, spans, widths, section, chosen, centred, best, floor, reaches, edges
            )
            chosen = chosen if best > floor else -1
        elif fitting:
            break
        for ray in range(spans[0, 0], spans[0, 1]):
            if centred[ray] + others <= best:
                continue
            for centre in range(section.rays[ray], section.rays[ray + 1]):
                bound = centred[ray]
                for view in range(1, views):
                    bound += centred[np.uintp(starts[view] + middles[np.uintp(centre), view])]
                if bound > best and fitting:
                    bound = _best_ellipse(
                        sums,
                        starts,
                        spans,
                        widths,
                        section,
                        centre,
                        centred,
                        bound,
                        best,
                        reaches,
                        edges,
                    )
                if bound > best:
                    best, chosen = bound, centre
    return best, chosen


@compiled_fastmath
def _best_ellipse(
    sums: np.ndarray,
    starts: np.ndarray,
    spans: np.ndarray,
    widths: np.ndarray,
    section: Section,
    centre: int,
    centred: np.ndarray,
    bound: float,
    best: float,
    reaches: np.ndarray,
    edges: np.ndarray,
) -> float:
    """Try the references' half widths in turn, while what each gives up leaves a chance."""
    middles, order, references = section.middles[centre], section.order, section.references

    def regret(rank: int, k: int) -> float:
        at = starts[order[rank]] + middles[order[rank]]
        return centred[at] - (sums[at + k] - sums[at - k])

    def mix(row: np.ndarray, a: int, b: int, c: int) -> float:
        return np.float64(row[0]) * a * a + np.float64(row[1]) * b * b + np.float64(row[2]) * c * c

    # Each view's half widths, from least to past the most, that alone leave a chance.
    for rank, view in enumerate(order):
        at = starts[view] + middles[view]
        least = (widths[view, 0] + 1) // 2
        past = min(widths[view, 1] // 2, at - spans[view, 0], spans[view, 1] - at) + 1
        while least < past and bound - regret(rank, least) <= best:
            least += 1
        while least < past and bound - regret(rank, past - 1) <= best:
            past -= 1
        reaches[rank, 0], reaches[rank, 1] = least, past
    second = (reaches[1, 0], reaches[1, 1]) if references > 1 else (0, 1)
    matrix, squares = section.to_matrix[centre], section.to_squares[centre]
    for a in range(reaches[0, 0], reaches[0, 1]):
        after_first = bound - regret(0, a)
        for b in range(second[0], second[1] if after_first > best else 0):
            after_second = after_first - (regret(1, b) if references > 1 else 0.0)
            if after_second <= best:
                continue
            least, past = (reaches[2, 0], reaches[2, 1]) if references > 2 else (0, 1)
            # The other views' squared half widths are linear in c^2, so each confines c.
            for rank in range(3, len(order) if references > 2 else 0):
                rest, slope = mix(squares[order[rank]], a, b, 0), squares[order[rank], 2]
                if abs(slope) > 1e-6 and least < past:
                    one = ((reaches[rank, 0] - 0.5) ** 2 - rest) / slope
                    other = ((reaches[rank, 1] - 0.5) ** 2 - rest) / slope
                    least = max(least, int(np.sqrt(max(min(one, other), 0.0))))
                    past = min(past, int(np.sqrt(max(one, other, 0.0))) + 2)
            for c in range(least, past):
                score = after_second - (regret(2, c) if references > 2 else 0.0)
                if score <= best:
                    continue
                xx, xy = mix(matrix[0], a, b, c), mix(matrix[1], a, b, c)
                if references > 2 and xx * mix(matrix[2], a, b, c) < xy * xy:
                    continue
                for rank in range(references, len(order)):
                    k = int(np.sqrt(max(mix(squares[order[rank]], a, b, c), 0.0)) + 0.5)
                    allowed = reaches[rank, 0] <= k < reaches[rank, 1]
                    score = score - regret(rank, k) if allowed else NOTHING
                    if score <= best:
                        break
                if score > best:
                    best = score
                    for view in range(len(order)):
                        k = int(np.sqrt(max(mix(squares[view], a, b, c), 0.0)) + 0.5)
                        at = starts[view] + middles[view]
                        edges[view, 0], edges[view, 1] = at - k, at + k
    return best
