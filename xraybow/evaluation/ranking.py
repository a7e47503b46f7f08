"""Average precision and detection rates of one class's predictions.

AP is the area under the precision envelope at every recall (PASCAL VOC from 2010). Equal
scores count together, so the order of a file never matters.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

FALSE_ALARM_RATES = (0.001, 0.01, 0.05, 0.1, 0.2)

ClassThresholds = Mapping[str, float | None]
"""For each class, the score above which a prediction counts, if there is one."""


@dataclass(frozen=True)
class Ranking:
    """One class's predictions, best first. A prediction is a detection, or a bag's score.

    Parameters
    ----------
    scores : ndarray of shape (n_predictions,)
        In descending order.
    correct : ndarray of bool, shape (n_predictions,)
        Whether each is a true positive.
    scans : ndarray of int, shape (n_predictions,)
        The position of each one's scan.
    positives : ndarray of int, shape (n_scans,)
        How much there was to find in each scan.
    """

    scores: np.ndarray
    correct: np.ndarray
    scans: np.ndarray
    positives: np.ndarray

    @classmethod
    def of(cls, rows: Sequence[tuple[float, bool, int]], positives: Sequence[int]) -> Ranking:
        """From rows of `(score, correct, scan)` in any order."""
        table = np.array(rows, float).reshape(-1, 3)
        scores, correct, scans = table[np.argsort(-table[:, 0], kind="stable")].T
        return cls(scores, correct > 0, scans.astype(np.intp), np.array(positives, np.intp))

    def among(self, kept: np.ndarray) -> Ranking:
        """The ranking within the scans of this `(n_scans,)` mask."""
        own = kept[self.scans]
        return Ranking(self.scores[own], self.correct[own], self.scans[own], self.positives * kept)

    def thresholds(self) -> np.ndarray:
        """The distinct scores, descending: one for each point of the curves."""
        return self.scores[self._cumulative_counts[1] - 1]

    def curve(self) -> tuple[np.ndarray, np.ndarray]:
        """Recall and precision at each distinct score."""
        true_positives, predicted = self._cumulative_counts
        return true_positives / max(self.positives.sum(), 1), true_positives / predicted

    def average_precision(self, points: int | None = None) -> float:
        """The area under the precision envelope.

        Parameters
        ----------
        points : int, optional
            Take the mean over this many even recalls instead: 11 is PASCAL VOC 2007's rule.

        Returns
        -------
        float
            From 0 to 1, or NaN if there was nothing to find.

        Examples
        --------
        >>> Ranking.of([(3, True, 0), (2, False, 0), (1, True, 0)], [4]).average_precision()
        0.416666...
        """
        if points is None or not self.positives.any():
            return float(self.weighted_aps(np.ones((len(self.positives), 1)))[0])
        return interpolated_ap(*self.curve(), points)

    def weighted_aps(self, weights: np.ndarray) -> np.ndarray:
        """The AP for each column of `(n_scans, n)` weights, which count each scan that often."""
        true_positives, predicted = (counts @ weights for counts in self._recall_steps)
        precision = true_positives.cumsum(axis=0) / predicted.cumsum(axis=0).clip(1e-300)
        area = (true_positives * _envelope(precision)).sum(axis=0)
        positives = self.positives @ weights
        return area / np.where(positives, positives, np.nan)

    def roc_curve(self) -> tuple[np.ndarray, np.ndarray]:
        """For one score per bag: the false-alarm and detection rates at each distinct score."""
        true_positives, predicted = self._cumulative_counts
        return (predicted - true_positives) / max((~self.correct).sum(), 1), self.curve()[0]

    def detection_rates(self) -> dict[str, float]:
        """The best detection rate within each false-alarm rate that there are bags to measure."""
        false_alarms, detected = self.roc_curve()
        measurable = (rate for rate in FALSE_ALARM_RATES if rate * (~self.correct).sum() >= 1)
        return {
            str(rate): float(detected[false_alarms <= rate].max(initial=0)) for rate in measurable
        }

    def best_f1_threshold(self) -> float | None:
        """The scores above this have the best F1. None if no prediction is correct."""
        if not self.correct.any():
            return None
        true_positives, predicted = self._cumulative_counts
        best = np.argmax(true_positives / (predicted + self.positives.sum()))
        return float(np.nextafter(self.thresholds()[best], -np.inf))

    @cached_property
    def _cumulative_counts(self) -> tuple[np.ndarray, np.ndarray]:
        """The true positives, and all predictions, down to each distinct score."""
        last = np.flatnonzero(np.diff(self.scores, append=np.nan) != 0)
        return self.correct.cumsum()[last], last + 1

    @cached_property
    def _recall_steps(self) -> list[sparse.csr_array]:
        """The true positives, and all predictions, that each scan adds at each rise in recall."""
        # AP depends on nothing else, and rises are far fewer than predictions.
        true_positives, predicted = self._cumulative_counts
        ends = np.r_[0, predicted[np.diff(true_positives, prepend=0) > 0]]
        shape, used = (len(ends) - 1, len(self.positives)), slice(ends[-1])
        steps = [
            sparse.csr_array((values[used], self.scans[used], ends), shape, copy=True)
            for values in (self.correct.astype(float), np.ones(len(self.scores)))
        ]
        for counts in steps:
            counts.eliminate_zeros()
            counts.sum_duplicates()
        return steps


def interpolated_ap(recall: np.ndarray, precision: np.ndarray, points: int) -> float:
    """The mean of the precision envelope at this many even recalls from 0 to 1."""
    reached = recall.searchsorted(np.linspace(0, 1, points))
    return float(np.append(_envelope(precision), 0)[reached].mean())


def _envelope(precision: np.ndarray) -> np.ndarray:
    return np.maximum.accumulate(precision[::-1])[::-1]
