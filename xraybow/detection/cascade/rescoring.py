"""Joining the voting stages' boxes and scores with the box stage's."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from xraybow.core import boxes
from xraybow.core.scan import Detection
from xraybow.detection.cascade.box_stage import BoxStage
from xraybow.detection.cascade.box_voting import MIN_SCORE
from xraybow.detection.view_fusion import ScoredBoxes
from xraybow.features.packed_pyramids import PackedPyramids

_SAME_CANDIDATE_IOU = 0.7
_CONFIDENT = 0.15
_MOST_CANDIDATES = 500
_REFINED_SHARE = 0.5  # in the mean of the refined box and the voted one
_EPSILON = 0.003  # so that neither score can veto
_DUPLICATE_IOU = 0.35
_PART_SHARE = 0.8  # a box with this much of its area in a better one of its class is a part of it
_RIVAL_IOU = 0.5  # for another class on the same object
_FAINT_IOU, _FAINT_SHARE = 0.2, 0.35  # for a box with under this share of its neighbour's score


def rescore(
    stage: BoxStage, pyramids: PackedPyramids, image: int, voted: Sequence[ScoredBoxes]
) -> list[ScoredBoxes]:
    """Each class's boxes and scores, best first. The box stage may change an object's class."""
    corners, voted_scores = best_candidates(voted, stage.config.candidates)
    refined, probabilities = stage.refine(pyramids, image, corners)
    corners, weight = corners + _REFINED_SHARE * (refined - corners), stage.config.weight
    scores = (voted_scores + _EPSILON) ** (1 - weight) * (probabilities + _EPSILON) ** weight
    scores = (scores - _EPSILON).clip(0, 1)
    scores[scores <= MIN_SCORE] = 0
    # Only suppressed boxes score under `MIN_SCORE`, and no threshold is lower.
    scores[_suppressed(corners, scores)] *= MIN_SCORE
    found = []
    for own in scores.T:
        best = np.argsort(-own, kind="stable")[: np.count_nonzero(own)]
        found.append(ScoredBoxes(corners[best], own[best]))
    return found


def under_threshold(found: Detection, threshold: float | None) -> Detection:
    """A suppressed box with as much of its score back as raises no alarm. Others stay as they are.

    Where two classes are hard to tell apart, the loser is often right, and should rank as such.
    """
    if found.score > MIN_SCORE or not threshold:
        return found
    score = found.score / MIN_SCORE
    return replace(found, score=score * threshold / (score + threshold))


def best_candidates(voted: Sequence[ScoredBoxes], count: int) -> tuple[np.ndarray, np.ndarray]:
    """The best boxes of any class, and their `(n, classes)` scores. Like boxes count as one."""
    corners = np.vstack([each.boxes for each in voted])
    scores = np.concatenate([each.scores for each in voted])
    labels = np.repeat(np.arange(len(voted)), [len(each.scores) for each in voted])
    count = min(count + int((scores > _CONFIDENT).sum()), _MOST_CANDIDATES)
    leaders, groups = nms(corners, scores, _SAME_CANDIDATE_IOU, count)
    by_class, grouped = np.zeros((len(leaders), len(voted))), groups >= 0
    np.maximum.at(by_class, (groups[grouped], labels[grouped]), scores[grouped])
    return corners[leaders], by_class


def nms(
    corners: np.ndarray, scores: np.ndarray, iou: float, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Non-maximum suppression: up to `count` leaders, and each box's number among them or -1."""
    order = np.argsort(-scores, kind="stable")[: 8 * count]
    near = boxes.iou(corners[order, None], corners[order]) > iou
    leaders, numbers = list[int](), np.full(len(order), -1)
    for rank, index in enumerate(order):
        if numbers[rank] < 0 and len(leaders) < count:
            numbers[near[rank] & (numbers < 0)] = len(leaders)
            leaders.append(index)
    groups = np.full(len(scores), -1)
    groups[order] = numbers
    return np.array(leaders, np.intp), groups


def _suppressed(corners: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Which of the `(n, classes)` scores are of a second box or a second class on one object."""
    ious, areas = boxes.iou(corners[:, None], corners), boxes.sizes(corners).prod(axis=1)
    is_part = boxes.intersection(corners[:, None], corners) > _PART_SHARE * areas[:, None]
    overlapping = (ious > _DUPLICATE_IOU) | is_part
    best_duplicate = (overlapping[..., None] * scores).max(axis=1, initial=0)
    shares = np.where(ious > _RIVAL_IOU, 1, _FAINT_SHARE * (ious > _FAINT_IOU))
    best_rival = (shares * scores.max(axis=1)).max(axis=1, initial=0)[:, None]
    return scores < np.maximum(best_duplicate, best_rival)
