"""What every model learns from: threat scans, the hardest clean bags, and the two projected."""

import copy
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from xraybow._runtime.parallel import parallel_stream
from xraybow.core.errors import InputError
from xraybow.core.scan import Scan
from xraybow.screening.projected import project_threats

if TYPE_CHECKING:
    from xraybow.screening.model import ScanModel

CLEAN_BUDGET = (500, 4000)
"""Training takes as many clean bags as there are threat scans, within these bounds."""
ROUGH_EFFORT = 0.3
"""Of learned words that only find hard clean bags, or boxes for other views."""
_PROJECTED_PER_THREAT, _PROJECTED_PER_BAG, _MOST_PROJECTED_VIEWS = 3, 6, 1500
_DECOY_SHARE = 0.2
_MOST_SUSPECT_SHARE = 0.02
_SCORED_THREATS = 100


def training_scans(
    threats: Sequence[Scan], clean: Sequence[Scan], classes: Sequence[str], seed: int, n_jobs: int
) -> list[Scan]:
    """The threat scans and the clean bags, then the threats projected into the bags.

    So neither a heavy bag nor the look of one folder's images is a sign of innocence.
    """
    views = min(
        _PROJECTED_PER_THREAT * len(threats), _PROJECTED_PER_BAG * len(clean), _MOST_PROJECTED_VIEWS
    )
    count = views // max(len(scan.views) for scan in threats)
    projected = project_threats(threats, clean, classes, count, seed, n_jobs, _DECOY_SHARE)
    return [*threats, *clean, *projected]


def mine_clean_bags(
    model: ScanModel,
    threats: Sequence[Scan],
    clean: Sequence[Scan],
    seed: int,
    checkpoints: Path | None,
) -> tuple[list[Scan], list[Scan]]:
    """The clean bags to train on, and those left out because they look like threat bags.

    Of more than the budget, a random half of it trains a rough model. That scores the others,
    one at a time, and the hardest fill the other half.
    """
    budget = int(np.clip(len(threats), *CLEAN_BUDGET))
    if len(clean) <= budget:
        return list(clean), []
    random = np.random.default_rng(seed)
    shuffled = [clean[i] for i in random.permutation(len(clean))]
    drawn, others = shuffled[: budget // 2], shuffled[budget // 2 :]
    rough = copy.copy(model)
    scans = training_scans(threats, drawn, model.classes_, seed, model.n_jobs)
    rough._learn_roughly(scans, seed, checkpoints and checkpoints / "rough")

    scores = _scores(rough, others)
    # Mining would single out the real threats that lie unlabelled among the clean bags.
    sample = [threats[i] for i in random.permutation(len(threats))[:_SCORED_THREATS]]
    excess = (scores - _typical_scores(rough, sample)).max(axis=1)
    suspects = np.argsort(-excess, kind="stable")[: int(_MOST_SUSPECT_SHARE * len(others)) + 1]
    suspects = suspects[excess[suspects] > 0]
    # By rank, so that the classes take turns whatever the scale of their scores.
    ranks = np.argsort(-scores, axis=0, kind="stable").argsort(axis=0).min(axis=1)
    usable = np.setdiff1d(np.flatnonzero(np.isfinite(scores).all(axis=1)), suspects)
    hardest = usable[np.argsort(ranks[usable], kind="stable")][: budget - len(drawn)]
    return drawn + [others[i] for i in hardest], [others[i] for i in suspects]


def _typical_scores(model: ScanModel, threats: Sequence[Scan]) -> np.ndarray:
    """For each class, the median score of the bags that hold it."""
    scores, medians = _scores(model, threats), []
    for column, label in enumerate(model.classes_):
        own = scores[[bool(scan.holds(label)) for scan in threats], column]
        medians.append(np.median(own) if np.isfinite(own).any() else np.inf)
    return np.array(medians)


def _scores(model: ScanModel, scans: Sequence[Scan]) -> np.ndarray:
    """`(scans, classes)`, with minus infinity for a scan that cannot be read."""

    def score(scan: Scan) -> np.ndarray:
        try:
            return model.assess(scan)[0]
        except InputError:
            return np.full(len(model.classes_), -np.inf)

    rows = parallel_stream(score, scans, model.n_jobs, "mining clean bags", remote=True)
    return np.fromiter(rows, np.dtype((float, (len(model.classes_),))), len(scans))
