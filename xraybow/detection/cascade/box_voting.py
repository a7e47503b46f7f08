"""From the stages' votes to scored boxes, one class at a time.

Votes whose boxes overlap are one object, and its box is their weighted mean, as in Gidaris and
Komodakis' box voting (2015). Its score is a geometric mean over the stages of the mean of each
one's best votes. A box near a better one keeps a share of its score, as in Soft-NMS.
"""

from collections.abc import Sequence

import numpy as np

from xraybow._runtime.jit import compiled_fastmath, inline
from xraybow.detection.view_fusion import ScoredBoxes
from xraybow.encoding.voting.config import StageConfig
from xraybow.encoding.voting.stage import Votes

MIN_SCORE = 0.001
_SAME_OBJECT_IOU = 0.5
_SOFT_NMS_IOU, _SOFT_NMS_DECAY = 0.4, 0.1
_EPSILON = 0.003  # so that no one stage can veto
_VOTE_POWER = 3


def box_voting(configs: Sequence[StageConfig], votes: Sequence[Votes]) -> list[ScoredBoxes]:
    """Each class's boxes and their scores, best first, from each stage's votes."""
    stages = np.repeat(np.arange(len(votes)), [len(each.boxes) for each in votes])
    corners = np.vstack([each.boxes for each in votes]).astype(float, order="C")
    counts = np.array([config.votes for config in configs], float)
    weights = np.array([config.weight for config in configs], float)
    weights /= weights.sum()
    found = []
    for probabilities in np.vstack([each.probabilities for each in votes]).T.astype(float):
        order = np.flatnonzero(probabilities > MIN_SCORE)
        order = order[np.argsort(-probabilities[order], kind="stable")]
        columns = corners[order].T.copy()
        vote_weights = probabilities[order] ** _VOTE_POWER * (weights / counts)[stages[order]]
        leaders = np.argsort(-_support(columns, vote_weights), kind="stable")
        own = probabilities[order], vote_weights, stages[order]
        rows = _group(columns, *own, leaders, counts, weights).T
        rows = rows[np.argsort(-rows[:, 4], kind="stable")[: (rows[:, 4] > MIN_SCORE).sum()]]
        found.append(ScoredBoxes(rows[:, :4], rows[:, 4]))
    return found


@inline
def _ious(columns: np.ndarray, box: np.ndarray, out: np.ndarray) -> None:
    """Of `box` with the first `len(out)` columns of boxes."""
    x0, y0, x1, y1 = box[0], box[1], box[2], box[3]
    for j in range(len(out)):
        left, top, right, bottom = columns[0, j], columns[1, j], columns[2, j], columns[3, j]
        width = max(min(x1, right) - max(x0, left), 0.0)
        shared = width * max(min(y1, bottom) - max(y0, top), 0.0)
        out[j] = shared / ((x1 - x0) * (y1 - y0) + (right - left) * (bottom - top) - shared)


@compiled_fastmath
def _support(corners: np.ndarray, vote_weights: np.ndarray) -> np.ndarray:
    """How much weight agrees with each vote."""
    support, ious = np.empty(len(vote_weights)), np.empty(len(vote_weights))
    for i in range(len(support)):
        _ious(corners, corners[:, i], ious)
        total = 0.0
        for j in range(len(support)):
            total += ious[j] * vote_weights[j] * (ious[j] > _SAME_OBJECT_IOU)
        support[i] = total
    return support


@compiled_fastmath
def _group(
    corners: np.ndarray,
    probabilities: np.ndarray,
    vote_weights: np.ndarray,
    stages: np.ndarray,
    leaders: np.ndarray,
    counts: np.ndarray,
    weights: np.ndarray,
) -> np.ndarray:
    """Columns of box and score, from columns of votes in falling order of probability."""
    groups, found = np.zeros((5, len(leaders))), 0
    ious, used = np.empty(len(leaders)), np.zeros(len(leaders))
    for leader in leaders:
        if used[leader]:
            continue
        group, total = groups[:, found], 0.0
        sums, taken = np.zeros(len(counts)), np.zeros(len(counts))
        _ious(corners, corners[:, leader], ious)
        for i in range(len(used)):
            if ious[i] > _SAME_OBJECT_IOU and not used[i]:
                used[i] = 1
                for k in range(4):
                    group[k] += vote_weights[i] * corners[k, i]
                total += vote_weights[i]
                if taken[stages[i]] < counts[stages[i]]:
                    taken[stages[i]] += 1
                    sums[stages[i]] += probabilities[i]
        for k in range(4):
            group[k] /= total
        score = 1.0
        for stage in range(len(counts)):
            score *= (sums[stage] / counts[stage] + _EPSILON) ** weights[stage]
        score -= _EPSILON
        _ious(groups, group, ious[:found])
        for i in range(found):
            score *= _SOFT_NMS_DECAY if ious[i] > _SOFT_NMS_IOU else 1.0
        group[4] = score
        found += 1
    return groups[:, :found]
