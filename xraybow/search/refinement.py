"""Refining a box among the candidates near it: by their argmax, or by their soft argmax.

Thousands of boxes score almost as well as the best, and which of them wins is mostly noise. Their
mean under the Gibbs distribution `p(box) ~ exp(score / temperature)` overlaps the object far more
often.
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
from xraybow.search.multi import LinkedBoxes

_MAX_SHIFT = 0.5  # how far an edge may move, as a share of the box's size
_TEMPERATURE_PER_NOISE = 0.8  # the temperature, over the score's standard deviation by chance
_MAX_STEPS = 5  # each way

Edges = tuple[np.ndarray, np.ndarray]
"""The starts and the stops to try along one axis."""


def candidate_edges(interval: np.ndarray, cell: float, max_shift: float = _MAX_SHIFT) -> Edges:
    """Both ends of an interval, moved by whole cells."""
    start, stop = interval
    cells = int(max_shift * (stop - start) / cell + 1e-9)
    stride = max(math.ceil(cells / _MAX_STEPS), 1)
    shifts = np.arange(-(cells // stride), cells // stride + 1) * float(stride * cell)
    return start + shifts, stop + shifts


def best_candidate(
    xy: np.ndarray, weights: np.ndarray, across: Edges, along: Edges
) -> tuple[Box, float]:
    """The best box with its edges among these, and its score."""
    scores = _candidate_scores(np.ascontiguousarray(xy), weights, *across, *along)
    t, b, left, right = np.unravel_index(scores.argmax(), scores.shape)
    box = across[0][left], along[0][t], across[1][right], along[1][b]
    return tuple(map(float, box)), float(scores.max())


def soft_argmax_boxes(
    found: LinkedBoxes,
    views: Sequence[Points],
    geometry: Geometry,
    limits: Sequence[SizeLimits],
    cell: float,
    temperature: float | None = None,
) -> LinkedBoxes:
    """The mean of the boxes near `found` that keep to the limits and share a belt interval.

    Its score is their soft maximum, `temperature * log(mean(exp(score / temperature)))`. The
    default temperature follows the deviation that chance alone gives such a score.
    """
    temperatures = [
        float(temperature or _noise_temperature(view, box)) for view, box in zip(views, found.boxes)
    ]
    joint_temperature = math.hypot(*temperatures)  # the views' noise adds up along the belt
    on_belt = geometry.to_belt(found.boxes)
    tops, bottoms = candidate_edges(on_belt[0, 1::2] - geometry.offset(0), cell)

    # Given top and bottom the views are independent, so each sums out its left and right.
    log_weights = np.zeros((len(tops), len(bottoms)))
    mean_edges = []
    for v, (view, view_limits) in enumerate(zip(views, limits)):
        lefts, rights = candidate_edges(on_belt[v, ::2], cell)
        offset = geometry.offset(v)
        xy = np.ascontiguousarray(geometry.to_belt(view.xy))
        scores = _candidate_scores(xy, view.weights, lefts, rights, tops + offset, bottoms + offset)
        allowed = view_limits.to_belt(geometry)
        ranges = np.array([allowed.width, allowed.height, allowed.aspect], float)
        log_sums, means = _marginalise_columns(
            scores, lefts, rights, tops, bottoms, ranges, temperatures[v]
        )
        log_means = log_sums - np.log(len(lefts) * len(rights))
        log_weights += log_means * temperatures[v] / joint_temperature
        mean_edges.append(means)

    if np.isneginf(log_weights).all():  # a box lies outside its image, and has no neighbours
        return found
    probabilities = np.exp(log_weights - log_weights.max())
    score = joint_temperature * (log_weights.max() + np.log(probabilities.mean()))
    probabilities /= probabilities.sum()
    top, bottom = probabilities.sum(axis=1) @ tops, probabilities.sum(axis=0) @ bottoms
    averaged = []
    for v, (view, means) in enumerate(zip(views, mean_edges)):
        left, right = np.tensordot(means, probabilities)
        averaged.append(boxes.clip(geometry.in_image([left, top, right, bottom], v), view.shape))
    box_3d = None
    if found.box_3d:
        x0, y0, _, x1, y1, _ = found.box_3d
        box_3d = geometry.solid((x0, y0, x1, y1), (top, bottom))
    return replace(found, boxes=tuple(averaged), score=float(score), box_3d=box_3d)


def _noise_temperature(view: Points, box: Box) -> float:
    count = boxes.inside(view.xy, box).sum()
    deviation = view.weights.std() * math.sqrt(count) if count else 0
    return max(_TEMPERATURE_PER_NOISE * deviation, 1e-9)


@compiled
def _candidate_scores(
    xy: np.ndarray,
    weights: np.ndarray,
    lefts: np.ndarray,
    rights: np.ndarray,
    tops: np.ndarray,
    bottoms: np.ndarray,
) -> np.ndarray:
    """Every box's score, by (top, bottom, left, right). Empty and inverted boxes get -inf."""
    # A point counts towards the first edge beyond it; prefix sums pass it on to the rest.
    integral = np.zeros((len(tops) + len(bottoms) + 2, len(lefts) + len(rights) + 2))
    x0, x1 = min(lefts[0], rights[0]), max(lefts[-1], rights[-1])
    y0, y1 = min(tops[0], bottoms[0]), max(tops[-1], bottoms[-1])
    first_right, first_bottom = len(lefts) + 1, len(tops) + 1
    for i in range(len(weights)):
        x, y = xy[i, 0], xy[i, 1]
        if x0 <= x < x1 and y0 <= y < y1:
            for row in (_count_edges_up_to(tops, y), first_bottom + _count_edges_up_to(bottoms, y)):
                integral[row, _count_edges_up_to(lefts, x)] += weights[i]
                integral[row, first_right + _count_edges_up_to(rights, x)] += weights[i]
    for row, column in np.ndindex(integral.shape):
        if column != 0 and column != first_right:
            integral[row, column] += integral[row, column - 1]
    for row, column in np.ndindex(integral.shape):
        if row != 0 and row != first_bottom:
            integral[row, column] += integral[row - 1, column]
    scores = np.empty((len(tops), len(bottoms), len(lefts), len(rights)))
    for t, b, left, right in np.ndindex(scores.shape):
        row, column = first_bottom + b, first_right + right
        total = (
            integral[row, column] - integral[row, left] - integral[t, column] + integral[t, left]
        )
        is_valid = lefts[left] < rights[right] and tops[t] < bottoms[b]
        scores[t, b, left, right] = total if is_valid else -np.inf
    return scores


@compiled
def _count_edges_up_to(edges: np.ndarray, position: float) -> int:
    count = 0
    for edge in edges:
        count += edge <= position
    return count


@compiled
def _marginalise_columns(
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
    log_weights = np.full(scores.shape[:2], -np.inf)
    means = np.zeros((2, len(tops), len(bottoms)))
    middle = len(tops) // 2, len(bottoms) // 2, len(lefts) // 2, len(rights) // 2
    for t, b in np.ndindex(log_weights.shape):
        height = bottoms[b] - tops[t]
        peak, total = -np.inf, 0.0
        for left, right in np.ndindex(len(lefts), len(rights)):
            width, allowed = rights[right] - lefts[left], True
            for k, size in enumerate((width, height, width / height)):
                allowed &= ranges[k, 0] - 1e-6 <= size <= ranges[k, 1] + 1e-6
            if not allowed and (t, b, left, right) != middle:
                scores[t, b, left, right] = -np.inf
            peak = max(peak, float(scores[t, b, left, right]))
        for left, right in np.ndindex(len(lefts), len(rights)):
            if scores[t, b, left, right] > peak - 12 * temperature:
                weight = np.exp((scores[t, b, left, right] - peak) / temperature)
                total += weight
                means[0, t, b] += weight * lefts[left]
                means[1, t, b] += weight * rights[right]
        if total:
            log_weights[t, b] = peak / temperature + np.log(total)
            means[0, t, b] /= total
            means[1, t, b] /= total
    return log_weights, means
