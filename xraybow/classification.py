"""Does this bag hold the class? Bags of words and one kernel SVM per class (section 3)."""

from collections.abc import Callable, Sequence
from os import PathLike
from typing import Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from xraybow._runtime.parallel import parallel_map
from xraybow.core.errors import InputError, require_known
from xraybow.core.scan import Scan, as_scans, class_names, single_views
from xraybow.encoding import fit_encoder
from xraybow.evaluation.folds import assign_folds
from xraybow.kernels import KERNELS
from xraybow.screening.input_spec import InputSpec
from xraybow.screening.thresholds import DEFAULT_RATE, Alarm, fit_alarm
from xraybow.svm import KernelSVM
from xraybow.vocabulary import shares

_ALARM_FOLDS = 4
MULTIVIEW: dict[str, Callable[[np.ndarray], float]] = {
    "max": np.max,
    "avg": np.mean,
    "bag": np.mean,
}
"""How a bag's scores are joined. With `bag` there is one, from the views' summed histogram."""


class BagClassifier(BaseEstimator):
    """Scores each scan for each class, one class against the rest.

    Parameters
    ----------
    feature, n_words, spacing, cache : see `BagOfWords`.
    per_class : one dictionary for each class, as in the paper, instead of one for all.
    kernel, C : see `KernelSVM`.
    multiview : the `max` or `avg` of the views' scores, or one score of the whole `bag`.
    classes : by default, all that are annotated.
    """

    def __init__(
        self,
        feature: str = "cspin",
        n_words: int = 1000,
        per_class: bool = False,
        kernel: str = "intersection",
        C: float | None = None,
        multiview: str = "avg",
        classes: Sequence[str] | None = None,
        spacing: int | None = None,
        n_jobs: int = -1,
        random_state: int | None = 0,
        cache: str | PathLike | None = None,
    ) -> None:
        self.feature = feature
        self.n_words = n_words
        self.per_class = per_class
        self.kernel = kernel
        self.C = C
        self.multiview = multiview
        self.classes = classes
        self.spacing = spacing
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.cache = cache

    def fit(self, scans: Sequence[Scan], y: object = None) -> Self:
        """Learn from annotated scans."""
        require_known("kernel", self.kernel, KERNELS)
        require_known("multi-view rule", self.multiview, MULTIVIEW)
        self.classes_ = class_names(scans, self.classes)
        if not self.classes_:
            raise InputError("no training scan holds any class")
        for label in self.classes_:
            if not any(scan.holds(label) is False for scan in scans):
                raise InputError(f"every training scan holds {label!r}; some must be without it")
        self.encoder_ = fit_encoder(self, scans)
        self.input_spec_ = InputSpec.of(scans, self.n_jobs)
        return self.fit_counts(scans, self.count(scans))

    def count(self, scans: Sequence[Scan]) -> list[np.ndarray]:
        """Each scan's `BagOfWords.count`, which serves any kernel and multi-view rule."""
        return parallel_map(self.encoder_.count, scans, self.n_jobs, "features", remote=True)

    def fit_counts(self, scans: Sequence[Scan], counts: Sequence[np.ndarray]) -> Self:
        """Learn only the SVMs, from scans that were already counted."""

        def learn(label: str, members: np.ndarray, C: float | None) -> KernelSVM:
            histograms, bags = self._histograms([counts[i] for i in members], label)
            units = [scans[i] for i in members]
            units = units if self.multiview == "bag" else single_views(units)
            holds = np.array([unit.holds(label) for unit in units], float)
            known = ~np.isnan(holds)
            machine = KernelSVM(self.kernel, C, self.random_state)
            return machine.fit(histograms[known], holds[known] > 0, bags[known])

        def learn_with_alarm(label: str) -> tuple[KernelSVM, Alarm | None]:
            holds = np.array([scan.holds(label) for scan in scans], float)
            known = np.flatnonzero(~np.isnan(holds))
            machine = learn(label, known, self.C)
            folds = assign_folds(holds[known] > 0, _ALARM_FOLDS, self.random_state)
            if folds is None:
                return machine, None
            clean = [counts[i] for i in known[folds == 0] if not holds[i]]
            scores = self._decide(learn(label, known[folds > 0], machine.C_[0]), clean, label)
            return machine, fit_alarm(scores, DEFAULT_RATE)

        learned = parallel_map(learn_with_alarm, self.classes_, self.n_jobs, "training")
        self.machines_, self.alarms_ = map(list, zip(*learned))
        return self

    def decision_function(self, scans: Sequence[Scan | np.ndarray]) -> np.ndarray:
        """`(scans, classes)` scores, in the order of `classes_`. Above 0 means present."""
        check_is_fitted(self)
        return self.decide_counts(self.count([*map(self.input_spec_.validated, as_scans(scans))]))

    def predict(self, scans: Sequence[Scan | np.ndarray]) -> np.ndarray:
        """`(scans, classes)` booleans."""
        return self.decision_function(scans) > 0

    def decide_counts(self, counts: Sequence[np.ndarray]) -> np.ndarray:
        """`decision_function` of scans that were already counted."""
        scores = np.empty((len(counts), len(self.classes_)))
        for column, label in enumerate(self.classes_ if len(counts) else ()):
            scores[:, column] = self._decide(self.machines_[column], counts, label)
        return scores

    def _decide(self, machine: KernelSVM, counts: Sequence[np.ndarray], label: str) -> np.ndarray:
        histograms, bags = self._histograms(counts, label)
        per_bag = np.split(machine.decision_function(histograms), np.flatnonzero(np.diff(bags)) + 1)
        return np.array([MULTIVIEW[self.multiview](views) for views in per_bag])

    def _histograms(
        self, counts: Sequence[np.ndarray], label: str
    ) -> tuple[np.ndarray, np.ndarray]:
        """One row per view, or per bag, and the bag of each row."""
        parts = [each[:, self.encoder_.dictionary_of(label)] for each in counts]
        if self.multiview == "bag":
            parts = [part.sum(axis=0, keepdims=True) for part in parts]
        rows = shares(np.concatenate(parts))
        return rows.reshape(len(rows), -1), np.repeat(np.arange(len(parts)), list(map(len, parts)))
