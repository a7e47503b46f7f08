"""The best interval of columns, once the rows are given: the maximum subarray problem.

With `S` the prefix sums of a view's columns, the interval from `l` to `r` scores `S[r] - S[l]`.
The best `l` for each `r` is a running minimum of `S` (Kadane's algorithm; Bentley, 1984). Limits
on the width make that the minimum of a sliding window (van Herk, 1992).

The views' sums lie end to end in one array, `prefix`. Only each view's inclusive `spans` of it are
up to date, and `edges` are positions in it too.
"""

import numpy as np

from xraybow._runtime.jit import compiled_fastmath, inline
from xraybow._runtime.simd import (
    DOUBLES,
    last_lane,
    load,
    maximum,
    minimum,
    repeated,
    running_max,
    running_min,
    store,
)

NO_SCORE = -1e300
"""The score of a box that does not exist. It is finite, so that loops may vectorise."""


@inline
def _fill_prefix_sums(
    integral: np.ndarray, rows: tuple[int, int, int, int], prefix: np.ndarray, first: int, last: int
) -> None:
    """Positive weights between the outer rows and negative ones between the inner, left of x."""
    outer_top, inner_top, inner_bottom, outer_bottom = rows
    width = integral.shape[2]
    # Where those four rows start in the flat array.
    positive_top, positive_bottom = 2 * outer_top * width, 2 * outer_bottom * width
    negative_top, negative_bottom = (2 * inner_top + 1) * width, (2 * inner_bottom + 1) * width
    for block in range(first, last + 1 if last - first >= DOUBLES else 0, DOUBLES):
        x = min(block, last + 1 - DOUBLES)  # the last block overlaps its neighbour
        positives = load(integral, positive_bottom + x) - load(integral, positive_top + x)
        negatives = load(integral, negative_bottom + x) - load(integral, negative_top + x)
        store(prefix, x, positives + negatives)
    for x in range(first, last + 1 if last - first < DOUBLES else 0):  # too short for a vector
        positive = integral[outer_bottom, 0, x] - integral[outer_top, 0, x]
        negative = integral[inner_bottom, 1, x] - integral[inner_top, 1, x]
        prefix[x] = positive + negative


@inline
def max_subarray(
    integral: np.ndarray,
    rows: tuple[int, int, int, int],
    prefix: np.ndarray,
    first: int,
    last: int,
    min_width: int,
    max_width: int,
    suffix_minima: np.ndarray,
) -> float:
    """Fill a span of `prefix`, and return the best score of an interval of an allowed width."""
    window = max_width - min_width + 1
    if window < 1:
        return NO_SCORE
    _fill_prefix_sums(integral, rows, prefix, first, last)
    lag = np.uintp(min_width)

    # In the first window no left end is too far away: a plain running minimum, in vectors.
    lows, bests = repeated(-NO_SCORE), repeated(NO_SCORE)
    vector_stop = first + window // DOUBLES * DOUBLES
    for x in range(first, vector_stop, DOUBLES):
        minima = running_min(load(prefix, x))
        bests = maximum(bests, load(prefix, x + min_width) - minimum(minima, lows))
        lows = minimum(lows, repeated(last_lane(minima)))
    low, best = last_lane(lows), last_lane(running_max(bests))
    for x in range(np.uintp(vector_stop), np.uintp(first + window)):
        low = min(low, prefix[x])
        best = max(best, prefix[x + lag] - low)

    # Each later window is a suffix of the last block and a prefix of this one.
    left_stop = last - min_width + 1
    for block in range(first + window, left_stop, window):
        low = -NO_SCORE
        for j in range(window - 1, -1, -1):
            suffix_minima[np.uintp(j)] = low
            low = min(low, prefix[np.uintp(block - window + j)])
        low = -NO_SCORE
        for j in range(min(window, left_stop - block)):
            left = np.uintp(block + j)
            low = min(low, prefix[left])
            best = max(best, prefix[left + lag] - min(low, suffix_minima[j]))
    return best


@inline
def prune_columns(prefix: np.ndarray, spans: np.ndarray, view: int, needed: float) -> None:
    """Shrink a view's span to the intervals, of any width, that score at least `needed`."""
    first, last = spans[view, 0], spans[view, 1]
    low, new_last = prefix[first], last
    for right in range(first + 1, last + 1):
        if prefix[np.uintp(right)] - low >= needed:
            new_last = right
        low = min(low, prefix[np.uintp(right)])
    high, new_first = NO_SCORE, first
    for left in range(new_last - 1, first - 1, -1):
        high = max(high, prefix[np.uintp(left + 1)])
        if high - prefix[np.uintp(left)] >= needed:
            new_first = left
    spans[view, 0], spans[view, 1] = new_first, new_last


@compiled_fastmath
def argmax_subarray(
    prefix: np.ndarray, spans: np.ndarray, widths: np.ndarray, view: int, edges: np.ndarray
) -> None:
    """Write where a view's best interval lies; of equals, the first and narrowest."""
    first, last = spans[view, 0], spans[view, 1]
    min_width, max_width = widths[view, 0], widths[view, 1]
    best, left = NO_SCORE, first
    for right in range(first + min_width, last + 1):
        # Only the newest left end can beat the last best, unless that one is now too far.
        newest = right - min_width
        oldest = right - max_width if right - left > max_width else newest
        for candidate in range(oldest, newest + 1):
            if right - left > max_width or prefix[candidate] <= prefix[left]:
                left = candidate
        if prefix[right] - prefix[left] > best:
            best = prefix[right] - prefix[left]
            edges[view, 0], edges[view, 1] = left, right


@inline
def overlap_loss(intersection: float, area: float, true_area: float) -> float:
    """`(1 - IoU)^2`."""
    return (1 - intersection / (area + true_area - intersection)) ** 2


@compiled_fastmath
def loss_augmented_subarray(
    prefix: np.ndarray,
    spans: np.ndarray,
    truth: np.ndarray,
    shared_rows: int,
    height: int,
    threshold: float,
    edges: np.ndarray,
) -> float:
    """The best score plus loss above `threshold`, for a box that shares some rows with `truth`."""
    true_left, true_right = truth[0], truth[2]
    true_area = (true_right - true_left) * (truth[3] - truth[1])
    best, low = threshold, -NO_SCORE
    for right in range(spans[0, 0] + 1, spans[0, 1] + 1):
        low = min(low, prefix[right - 1])
        if prefix[right] - low + 1 <= best:  # the loss is at most 1
            continue
        for left in range(spans[0, 0], right):
            score = prefix[right] - prefix[left]
            if score + 1 > best:
                shared_columns = max(min(right, true_right) - max(left, true_left), 0)
                area = height * (right - left)
                score += overlap_loss(shared_rows * shared_columns, area, true_area)
                if score > best:
                    best = score
                    edges[0, 0], edges[0, 1] = left, right
    return best
