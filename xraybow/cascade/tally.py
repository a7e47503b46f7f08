"""From the stages' votes to scored boxes, one class at a time."""

from collections.abc import Sequence

import numpy as np

from xraybow.cascade.recipe import StageRecipe
from xraybow.cascade.stage import Votes
from xraybow.jit import kernel

_SAME_BOX = 0.5  # votes whose boxes overlap by this much are for one object
_RIVAL_BOX, _RIVAL_SHARE = 0.4, 0.1  # a box this near to a better one keeps a share of its score
_FAINTEST = 0.001
_DOUBT = 0.003  # so that no one stage can veto
_EMPHASIS = 3


def tally(
    recipes: Sequence[StageRecipe], cast: Sequence[Votes]
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each class's boxes and their scores, best first."""
    stages = np.repeat(np.arange(len(cast)), [len(votes.boxes) for votes in cast])
    corners = np.vstack([votes.boxes for votes in cast]).astype(float, order="C")
    counts, weights = np.array([(r.votes, r.weight) for r in recipes], float).T.copy()
    weights /= weights.sum()
    found = []
    for chances in np.vstack([votes.chances for votes in cast]).T.astype(float):
        order = np.flatnonzero(chances > _FAINTEST)
        order = order[np.argsort(-chances[order], kind="stable")]
        rows = _group(corners[order], chances[order], stages[order], counts, weights)
        rows = rows[np.argsort(-rows[:, 4], kind="stable")[: (rows[:, 4] > _FAINTEST).sum()]]
        found.append((rows[:, :4], rows[:, 4]))
    return found


@kernel
def _overlap(a: np.ndarray, b: np.ndarray) -> float:
    width = max(min(a[2], b[2]) - max(a[0], b[0]), 0)
    shared = width * max(min(a[3], b[3]) - max(a[1], b[1]), 0)
    return shared / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared)


@kernel
def _group(
    corners: np.ndarray,
    chances: np.ndarray,
    stages: np.ndarray,
    counts: np.ndarray,
    weights: np.ndarray,
) -> np.ndarray:
    """Rows of box and score, from votes in falling order. The best-supported vote leads."""
    say = chances**_EMPHASIS * (weights / counts)[stages]
    support = say.copy()
    for i in range(len(say)):
        for j in range(i):
            shared = _overlap(corners[i], corners[j])
            if shared > _SAME_BOX:
                support[i] += shared * say[j]
                support[j] += shared * say[i]
    rows, found, free = np.zeros((len(say), 5)), 0, np.ones(len(say), np.bool_)
    for leader in np.argsort(-support):
        if not free[leader]:
            continue
        row, sums, taken, total = rows[found], 0 * counts, 0 * counts, 0.0
        for i in np.flatnonzero(free):
            if _overlap(corners[leader], corners[i]) > _SAME_BOX:
                free[i] = False
                row[:4] += say[i] * corners[i]
                total += say[i]
                if taken[stages[i]] < counts[stages[i]]:
                    taken[stages[i]] += 1
                    sums[stages[i]] += chances[i]
        row[:4] /= total
        row[4] = np.prod((sums / counts + _DOUBT) ** weights) - _DOUBT
        for earlier in rows[:found]:
            if _overlap(earlier, row) > _RIVAL_BOX:
                row[4] *= _RIVAL_SHARE
        found += 1
    return rows[:found]
