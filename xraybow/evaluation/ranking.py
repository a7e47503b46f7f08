"""Average precision and detection rates of one class's guesses.

AP is the area under the precision envelope at every recall (PASCAL VOC from 2010). Equal
scores count together, so the order of a file never matters.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

ALARM_RATES = (0.001, 0.01, 0.05, 0.1, 0.2)


@dataclass(frozen=True)
class Ranking:
    """One class's scored guesses, best first: whether each is `correct`, and its scan's index.

    `positives` counts what there was to find in each scan.
    """

    scores: np.ndarray
    correct: np.ndarray
    scans: np.ndarray
    positives: np.ndarray

    @classmethod
    def of(cls, guesses: Sequence[tuple[float, bool, int]], positives: Sequence[int]) -> "Ranking":
        """From rows of `(score, correct, scan)` in any order."""
        rows = np.array(guesses, float).reshape(-1, 3)
        scores, correct, scans = rows[np.argsort(-rows[:, 0], kind="stable")].T
        return cls(scores, correct > 0, scans.astype(np.intp), np.array(positives))

    def curve(self) -> tuple[np.ndarray, np.ndarray]:
        """Recall and precision at each score."""
        hits, guesses = self._tallies
        return hits / max(self.positives.sum(), 1), hits / guesses

    def average_precision(self, points: int | None = None) -> float:
        """NaN if there was nothing to find.

        With `points`, the mean over that many even recalls: 11 is PASCAL VOC 2007's rule, and
        101 COCO's.

        >>> Ranking.of([(3, True, 0), (2, False, 0), (1, True, 0)], [4]).average_precision()
        0.416666...
        """
        if points is None or not self.positives.any():
            return float(self.weighted_aps(np.ones((len(self.positives), 1)))[0])
        return interpolated_ap(*self.curve(), points)

    def weighted_aps(self, weights: np.ndarray) -> np.ndarray:
        """The AP for each column of `(scans, n)` weights, which count each scan that often."""
        hits, guesses = (counts @ weights for counts in self._rises)
        precision = hits.cumsum(axis=0) / guesses.cumsum(axis=0).clip(1)
        positives = self.positives @ weights
        return (hits * _envelope(precision)).sum(axis=0) / np.where(positives, positives, np.nan)

    def alarm_curve(self) -> tuple[np.ndarray, np.ndarray]:
        """For one guess per bag: the false-alarm rate and the detection rate at each score."""
        hits, guesses = self._tallies
        return (guesses - hits) / max((~self.correct).sum(), 1), self.curve()[0]

    def detection_rates(self) -> dict[str, float]:
        """The best detection rate within each false-alarm rate that there are bags to measure."""
        false, true = self.alarm_curve()
        measurable = (rate for rate in ALARM_RATES if rate * (~self.correct).sum() >= 1)
        return {str(rate): float(true[false <= rate].max(initial=0)) for rate in measurable}

    @cached_property
    def _tallies(self) -> tuple[np.ndarray, np.ndarray]:
        """The correct guesses, and all guesses, down to each distinct score."""
        last = np.flatnonzero(np.diff(self.scores, append=np.nan) != 0)
        return self.correct.cumsum()[last], last + 1

    @cached_property
    def _rises(self) -> list[sparse.csr_array]:
        """The correct guesses, and all, that each scan adds from one rise in recall to the next.

        AP depends on nothing else, and rises are far fewer than guesses.
        """
        hits, guesses = self._tallies
        ends = np.r_[0, guesses[np.diff(hits, prepend=0) > 0]]
        shape, used = (len(ends) - 1, len(self.positives)), slice(ends[-1])
        return [
            sparse.csr_array((values[used], self.scans[used], ends), shape)
            for values in (self.correct.astype(float), np.ones(len(self.scores)))
        ]


def interpolated_ap(recall: np.ndarray, precision: np.ndarray, points: int) -> float:
    """The mean of the precision envelope at this many even recalls from 0 to 1."""
    reached = recall.searchsorted(np.linspace(0, 1, points))
    return float(np.append(_envelope(precision), 0)[reached].mean())


def _envelope(precision: np.ndarray) -> np.ndarray:
    return np.maximum.accumulate(precision[::-1])[::-1]
