"""From the stages' votes to scored boxes, one class at a time."""

from collections.abc import Sequence

import numpy as np

from xraybow._runtime.jit import compiled_fastmath, inline
from xraybow.detection.cascade.config import StageConfig
from xraybow.detection.cascade.stage import Votes

_SAME_BOX = 0.5  # votes whose boxes overlap by this much are for one object
_RIVAL_BOX, _SOFT_NMS_DECAY = 0.4, 0.1  # a box this near to a better one keeps a share of its score
_FAINTEST = 0.001
_EPSILON = 0.003  # so that no one stage can veto
_EMPHASIS = 3


def tally(
    recipes: Sequence[StageConfig], cast: Sequence[Votes]
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each class's boxes and their scores, best first."""
    stages = np.repeat(np.arange(len(cast)), [len(votes.boxes) for votes in cast])
    corners = np.vstack([votes.boxes for votes in cast]).astype(float, order="C")
    counts, weights = np.array([(r.votes, r.weight) for r in recipes], float).T.copy()
    weights /= weights.sum()
    found = []
    for probabilities in np.vstack([votes.probabilities for votes in cast]).T.astype(float):
        order = np.flatnonzero(probabilities > _FAINTEST)
        order = order[np.argsort(-probabilities[order], kind="stable")]
        rows = _group(
            corners[order].T.copy(), probabilities[order], stages[order], counts, weights
        ).T
        rows = rows[np.argsort(-rows[:, 4], kind="stable")[: (rows[:, 4] > _FAINTEST).sum()]]
        found.append((rows[:, :4], rows[:, 4]))
    return found


@inline
def _overlaps(columns: np.ndarray, box: np.ndarray, out: np.ndarray) -> None:
    """Of `box` with the first `len(out)` columns of boxes."""
    x0, y0, x1, y1 = box[0], box[1], box[2], box[3]
    for j in range(len(out)):
        left, top, right, bottom = columns[0, j], columns[1, j], columns[2, j], columns[3, j]
        width = max(min(x1, right) - max(x0, left), 0.0)
        shared = width * max(min(y1, bottom) - max(y0, top), 0.0)
        out[j] = shared / ((x1 - x0) * (y1 - y0) + (right - left) * (bottom - top) - shared)


@compiled_fastmath
def _group(
    corners: np.ndarray,
    probabilities: np.ndarray,
    stages: np.ndarray,
    counts: np.ndarray,
    weights: np.ndarray,
) -> np.ndarray:
    """Columns of box and score, from columns of votes in falling order.

    The vote with the most support from those around it leads.
    """
    say = probabilities**_EMPHASIS * (weights / counts)[stages]
    support, shared = np.empty(len(say)), np.empty(len(say))
    for i in range(len(say)):
        _overlaps(corners, corners[:, i], shared)
        total = 0.0
        for j in range(len(say)):
            total += shared[j] * say[j] * (shared[j] > _SAME_BOX)
        support[i] = total
    groups, found, free = np.zeros((5, len(say))), 0, np.ones(len(say), np.bool_)
    for leader in np.argsort(-support):
        if not free[leader]:
            continue
        group, sums, taken, total = groups[:, found], 0 * counts, 0 * counts, 0.0
        _overlaps(corners, corners[:, leader], shared)
        for i in range(len(free)):
            if shared[i] > _SAME_BOX and free[i]:
                free[i] = False
                for k in range(4):
                    group[k] += say[i] * corners[k, i]
                total += say[i]
                if taken[stages[i]] < counts[stages[i]]:
                    taken[stages[i]] += 1
                    sums[stages[i]] += probabilities[i]
        group[:4] /= total
        _overlaps(groups, group, shared[:found])
        rivals = np.sum(shared[:found] > _RIVAL_BOX)
        group[4] = (
            np.prod((sums / counts + _EPSILON) ** weights) - _EPSILON
        ) * _SOFT_NMS_DECAY**rivals
        found += 1
    return groups[:, :found]
