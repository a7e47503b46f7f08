"""Does this bag hold the class? Bags of words and one kernel SVM per class (section 3)."""

from collections.abc import Callable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np

from xraybow._runtime.parallel import parallel_map
from xraybow.core.errors import InputError, require_known
from xraybow.core.scan import Detection, Scan, as_scans, single_views
from xraybow.evaluation import Ranking, rank_bags
from xraybow.evaluation.folds import group_numbers
from xraybow.features.drawing import splat
from xraybow.kernels import KERNELS
from xraybow.svm import KernelSVM
from xraybow.word_based import WordBasedModel

MULTIVIEW: dict[str, Callable[[np.ndarray], float]] = {
    "max": np.max,
    "avg": np.mean,
    "bag": np.mean,
}
"""How a bag's scores are joined. With `bag` there is one, from the views' summed histogram."""


class BagClassifier(WordBasedModel):
    """Scores each scan for each class, one class against the rest.

    Parameters
    ----------
    feature : str, optional
        The points and descriptors, as for `BagOfWords`. By default `strip` with learned words,
        and `cspin` with those of k-means.
    n_words : int
        The size of each vocabulary.
    per_class : bool
        One k-means dictionary for each class, as in the paper, instead of one for all.
    kernel : str
        As for `KernelSVM`.
    C : float, optional
        The cost of a margin violation. By default it is chosen by cross-validation, or with
        learned words is 1 over the number of examples.
    multiview : {"max", "avg", "bag"}
        The greatest or the mean of the views' scores, or one score of their summed histogram.
    classes : sequence of str, optional
        By default, all that are annotated.
    spacing : int, optional
        The pixels between dense points. By default it follows from the training data.
    n_jobs : int
        Threads; -1 is one per core.
    random_state : int or None
        Seeds the training.
    cache : str or path-like, optional
        A folder in which vocabularies and words are kept for later runs.
    false_alarm_rate : float, optional
        The share of clean bags that may be stopped for any reason. By default 0.05.
    learned : bool, optional
        Tune the words on the labels. By default, unless `feature` or `per_class` is given.
    effort : float
        Scales the length of that tuning.

    References
    ----------
    .. [1] M. Baştan, W. Byeon and T. Breuel, "Object recognition in multi-view dual energy
       X-ray images", 2013.
    """

    _k_means_feature = "cspin"

    def __init__(
        self,
        feature: str | None = None,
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
        false_alarm_rate: float | None = None,
        learned: bool | None = None,
        effort: float = 1.0,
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
        self.false_alarm_rate = false_alarm_rate
        self.learned = learned
        self.effort = effort

    def predict(self, X: Any) -> np.ndarray:
        """Tell which classes each bag holds, by the SVMs' own boundary. `screen` uses thresholds.

        Parameters
        ----------
        X : sequence of Scan or ndarray
            The bags.

        Returns
        -------
        ndarray of bool, of shape (bags, classes)
            Whether `decision_function` is above 0.
        """
        return self.decision_function(X) > 0

    def evidence(self, scan: Scan | np.ndarray, label: str) -> dict[int, np.ndarray]:
        """Show which parts of the images speak for a class.

        Parameters
        ----------
        scan : Scan or ndarray
            The bag.
        label : str
            One of `classes_`.

        Returns
        -------
        dict of int to ndarray of shape (height, width)
            For each view, a map that is above 0 where it speaks for the class. The points of
            each word share what the view's score would lose without that word.
        """
        require_known("class", label, self.classes_)
        encoder, machine = self.encoder_, self.machines_[self.classes_.index(label)]
        dictionary, maps = encoder.dictionary_of(label), {}
        for number, view in enumerate(as_scans([scan])[0].views):
            words = encoder.encode(view)
            counts = encoder.count_words(words)[dictionary]
            histogram, present = encoder.histograms(counts).reshape(-1), np.flatnonzero(counts)
            # The first row is the whole histogram, and each other lacks one word.
            rows = np.tile(histogram, (len(present) + 1, 1))
            rows[np.arange(1, len(rows)), present] = 0
            scores, shares = machine.decision_function(rows), np.zeros(encoder.n_bins_ + 1)
            shares[present] = (scores[0] - scores[1:]) / counts.reshape(-1)[present]
            weights = shares[words.indices[dictionary]].sum(axis=1)
            maps[number] = splat(words.xy, weights, words.shape, (0, 0, *words.shape[::-1]))
        return maps

    def explanations(self, scan: Scan, detection: Detection) -> dict[str, dict[int, np.ndarray]]:
        """`evidence` for the detection's class, as a detector gives it."""
        return {"evidence": self.evidence(scan, detection.label)}

    def assess(self, scan: Scan) -> tuple[np.ndarray, list[Detection]]:
        """A score for each class, and no boxes."""
        return self.decide_counts([self.encoder_.count(scan)])[0], []

    def count(self, scans: Sequence[Scan]) -> list[np.ndarray]:
        """Each scan's `BagOfWords.count`, which serves any kernel and multi-view rule."""
        return parallel_map(self.encoder_.count, scans, self.n_jobs, "features", remote=True)

    def fit_counts(self, scans: Sequence[Scan], counts: Sequence[np.ndarray]) -> Self:
        """Learn only the SVMs, from scans that were already counted."""
        groups = group_numbers(scans)
        units = scans if self.multiview == "bag" else single_views(scans)

        def learn(label: str) -> KernelSVM:
            histograms, bags = self._histograms(counts, label)
            holds = np.array([unit.holds(label) for unit in units], float)
            known = ~np.isnan(holds)
            machine = KernelSVM(self.kernel, self.C, self.random_state)
            if self.encoder_.learned:
                # Their few bins all rise with the class, so a low C suits, and needs no search.
                machine.set_params(C=self.C or 1 / known.sum(), class_weight="balanced")
            return machine.fit(histograms[known], holds[known] > 0, groups[bags[known]])

        self.machines_ = parallel_map(learn, self.classes_, self.n_jobs, "training")
        return self

    def decide_counts(self, counts: Sequence[np.ndarray]) -> np.ndarray:
        """`decision_function` of scans that were already counted."""
        scores = np.empty((len(counts), len(self.classes_)))
        for column, label in enumerate(self.classes_ if len(counts) else ()):
            scores[:, column] = self._decide(self.machines_[column], counts, label)
        return scores

    def _check_settings(self) -> None:
        super()._check_settings()
        require_known("kernel", self.kernel, KERNELS)
        require_known("multi-view rule", self.multiview, MULTIVIEW)

    def _learn(self, scans: Sequence[Scan], seed: int, folder: Path | None) -> None:
        for label in self.classes_:
            if not any(scan.holds(label) is False for scan in scans):
                raise InputError(f"every training scan holds {label!r}; some must be without it")
        held = self._fit_encoder(scans, seed, folder)
        if not all(any(scan.holds(label) is False for scan in held) for label in self.classes_):
            held = scans
        self.fit_counts(held, self.count(held))

    def _rankings(self, scans: Sequence[Scan]) -> list[Ranking]:
        scores = self.decide_counts(self.count(scans))
        return [rank_bags(scans, column, label) for label, column in zip(self.classes_, scores.T)]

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
        rows = self.encoder_.histograms(np.concatenate(parts))
        return rows.reshape(len(rows), -1), np.repeat(np.arange(len(parts)), list(map(len, parts)))
