"""Rankings of whole bags for the curves of detection against false alarms."""

from collections.abc import Mapping, Sequence

import numpy as np

from xraybow.core.scan import Scan
from xraybow.evaluation.ranking import ClassThresholds, Ranking


def against_clean_bags(
    scans: Sequence[Scan], rankings: Mapping[str, Ranking]
) -> dict[str, Ranking]:
    """Each class's bags against the clean ones only: a bag with another threat is not clean."""
    clean = np.array([scan.is_clean for scan in scans], bool)
    return {label: each.among(clean | (each.positives > 0)) for label, each in rankings.items()}


def any_class(rankings: Mapping[str, Ranking], thresholds: ClassThresholds) -> Ranking | None:
    """Threat bags against the others, as all the thresholds move together. None if one is lacking.

    A bag's score is the most by which any class exceeds its threshold.
    """
    holds = np.any([each.positives for each in rankings.values()], axis=0)
    margins = np.full(len(holds), -np.inf)
    for label, ranking in rankings.items():
        if (threshold := thresholds.get(label)) is None:
            return None
        np.maximum.at(margins, ranking.scans, ranking.scores - threshold)
    judged = np.flatnonzero(margins > -np.inf)
    return Ranking.of(list(zip(margins[judged], holds[judged], judged)), holds.tolist())
