"""The boxes around a found one: the best of them, or their mean weighted by score.

Thousands of boxes score almost as well as the best, and which of them wins is mostly noise.
Their mean, each weighted by `exp(score / temperature)`, overlaps the object far more often.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from xraybow._runtime.jit import compiled
from xraybow.core import boxes
from xraybow.core.boxes import Box
from xraybow.core.geometry import Geometry
from xraybow.search.grid import Points, SizeLimits
from xraybow.search.multi import Linked

_REACH = 0.5  # how far an edge may move, as a share of the box's size
_WARMTH = 0.8  # the temperature, as a share of the chance spread
_MOST_MOVES = 5  # each way

Edges = tuple[np.ndarray, np.ndarray]
"""The starts and the stops to try along one axis."""


def around(interval: np.ndarray, cell: float, reach: float = _REACH) -> Edges:
    """Both ends of an interval, moved by whole cells."""
    start, stop = interval
    cells = int(reach * (stop - start) / cell + 1e-9)
    stride = max(math.ceil(cells / _MOST_MOVES), 1)
    moves = np.arange(-(cells // stride), cells // stride + 1) * float(stride * cell)
    return start + moves, stop + moves


def best_among(
    xy: np.ndarray, weights: np.ndarray, across: Edges, along: Edges
) -> tuple[Box, float]:
    """The best box with its edges among these, and its score."""
    scores = _scores(np.ascontiguousarray(xy), weights, *across, *along)
    t, b, left, right = np.unravel_index(scores.argmax(), scores.shape)
    box = across[0][left], along[0][t], across[1][right], along[1][b]
    return tuple(map(float, box)), float(scores.max())


def average_nearby(
    found: Linked,
    views: Sequence[Points],
    geometry: Geometry,
    limits: Sequence[SizeLimits],
    cell: float,
    temperature: float | None = None,
) -> Linked:
    """The mean of the boxes near `found` that keep to the limits and share a belt interval.

    Its score is their soft maximum, `temperature * log(mean(exp(score / temperature)))`. The
    default temperature follows the spread that chance alone gives the score of such a box.
    """
    counts = (boxes.inside(view.xy, box).sum() for view, box in zip(views, found.boxes))
    spreads = (view.weights.std() * math.sqrt(n) if n else 0 for n, view in zip(counts, views))
    own = [float(temperature or max(_WARMTH * spread, 1e-9)) for spread in spreads]
    joint = math.hypot(*own)  # the views' noise adds up where they share the belt interval
    belt = geometry.to_belt(found.boxes)
    tops, bottoms = around(belt[0, 1::2] - geometry.offset(0), cell)
    logs, ends = np.zeros((len(tops), len(bottoms))), []
    for v, (view, allowed) in enumerate(zip(views, limits)):
        allowed = allowed.to_belt(geometry)
        (lefts, rights), offset = around(belt[v, ::2], cell), geometry.offset(v)
        xy = np.ascontiguousarray(geometry.to_belt(view.xy))
        scores = _scores(xy, view.weights, lefts, rights, tops + offset, bottoms + offset)
        ranges = np.array([allowed.width, allowed.height, allowed.aspect], float)
        each, means = _soften(scores, lefts, rights, tops, bottoms, ranges, own[v])
        logs += (each - np.log(len(lefts) * len(rights))) * own[v] / joint
        ends.append(means)
    shares = np.exp(logs - logs.max())
    score = joint * (logs.max() + np.log(shares.mean()))
    shares /= shares.sum()
    top, bottom = shares.sum(axis=1) @ tops, shares.sum(axis=0) @ bottoms
    averaged = []
    for v, (view, means) in enumerate(zip(views, ends)):
        left, right = np.tensordot(means, shares)
        averaged.append(boxes.clip(geometry.in_image([left, top, right, bottom], v), view.shape))
    solid = found.box_3d and geometry.solid(found.box_3d[:2] + found.box_3d[3:5], (top, bottom))
    return replace(found, boxes=tuple(averaged), score=float(score), box_3d=solid)


@compiled
def _scores(
    xy: np.ndarray,
    weights: np.ndarray,
    lefts: np.ndarray,
    rights: np.ndarray,
    tops: np.ndarray,
    bottoms: np.ndarray,
) -> np.ndarray:
    """Every box's score, by (top, bottom, left, right). Empty and inverted boxes get -inf."""
    # A point counts towards the first edge beyond it; running sums pass it on to the rest.
    table = np.zeros((len(tops) + len(bottoms) + 2, len(lefts) + len(rights) + 2))
    x0, x1 = min(lefts[0], rights[0]), max(lefts[-1], rights[-1])
    y0, y1 = min(tops[0], bottoms[0]), max(tops[-1], bottoms[-1])
    r0, b0 = len(lefts) + 1, len(tops) + 1
    for i in range(len(weights)):
        x, y = xy[i, 0], xy[i, 1]
        if x0 <= x < x1 and y0 <= y < y1:
            for row in (_passed(tops, y), b0 + _passed(bottoms, y)):
                table[row, _passed(lefts, x)] += weights[i]
                table[row, r0 + _passed(rights, x)] += weights[i]
    for row, column in np.ndindex(table.shape):
        if column != 0 and column != r0:
            table[row, column] += table[row, column - 1]
    for row, column in np.ndindex(table.shape):
        if row != 0 and row != b0:
            table[row, column] += table[row - 1, column]
    scores = np.empty((len(tops), len(bottoms), len(lefts), len(rights)))
    for t, b, left, right in np.ndindex(scores.shape):
        inside = table[b0 + b, r0 + right] - table[b0 + b, left] - table[t, r0 + right]
        proper = lefts[left] < rights[right] and tops[t] < bottoms[b]
        scores[t, b, left, right] = inside + table[t, left] if proper else -np.inf
    return scores


@compiled
def _passed(edges: np.ndarray, position: float) -> int:
    count = 0
    for edge in edges:
        count += edge <= position
    return count


@compiled
def _soften(
    scores: np.ndarray,
    lefts: np.ndarray,
    rights: np.ndarray,
    tops: np.ndarray,
    bottoms: np.ndarray,
    ranges: np.ndarray,
    temperature: float,
) -> tuple[np.ndarray, np.ndarray]:
    """For each (top, bottom): the log of its boxes' total weight, and their mean left and right.

    The found box itself, in the middle, is always allowed.
    """
    logs, means = np.full(scores.shape[:2], -np.inf), np.zeros((2, len(tops), len(bottoms)))
    middle = len(tops) // 2, len(bottoms) // 2, len(lefts) // 2, len(rights) // 2
    for t, b in np.ndindex(logs.shape):
        height, peak, total = bottoms[b] - tops[t], -np.inf, 0.0
        for left, right in np.ndindex(len(lefts), len(rights)):
            width, allowed = rights[right] - lefts[left], True
            for k, size in enumerate((width, height, width / height)):
                allowed &= ranges[k, 0] - 1e-6 <= size <= ranges[k, 1] + 1e-6
            if not allowed and (t, b, left, right) != middle:
                scores[t, b, left, right] = -np.inf
            peak = max(peak, float(scores[t, b, left, right]))
        for left, right in np.ndindex(len(lefts), len(rights)):
            if scores[t, b, left, right] > peak - 12 * temperature:
                share = np.exp((scores[t, b, left, right] - peak) / temperature)
                total += share
                means[0, t, b] += share * lefts[left]
                means[1, t, b] += share * rights[right]
        if total:
            logs[t, b] = peak / temperature + np.log(total)
            means[0, t, b] /= total
            means[1, t, b] /= total
    return logs, means
