"""The paper's detector: linear weights on visual words, and the box that gathers the most."""

import math
from collections.abc import Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from xraybow.detection.alarm import require_support
from xraybow.detection.imputing import impute, partly_annotated
from xraybow.detection.locating import SEARCHES, Locator
from xraybow.detection.training import ClassTrainer
from xraybow.encoding import BagOfWords, Words, as_scans
from xraybow.errors import InputError, choose
from xraybow.parallel import parallel_map
from xraybow.scan import Detection, Scan, class_names


class SubwindowDetector(BaseEstimator):
    """A structural SVM per class, with branch-and-bound search in one view or in all.

    Parameters
    ----------
    feature, n_words, spacing : see `BagOfWords`.
    per_class : one dictionary for each class, as in the paper, instead of one for all.
    C : the cost of each example's slack. By default it is chosen on held-out scans.
    search : how several views are searched: `exact`, the paper's `approximate`, or each as a
        `single` view.
    step_mm : the resolution of the search across the tunnel, where the geometry is known.
    max_detections : for each class, in each scan or single view. By default, two more than
        any training view holds.
    false_alarm_rate : fit each class an alarm threshold that flags this share of the bags
        without it.
    classes : by default, all that are annotated.

    Attributes
    ----------
    models_ : a `ClassModel` for each of `classes_`.
    """

    def __init__(
        self,
        feature: str = "sift+cspin",
        n_words: int = 1000,
        per_class: bool = False,
        C: float | None = None,
        search: str = "exact",
        step_mm: float = 4.0,
        max_detections: int | None = None,
        false_alarm_rate: float | None = None,
        classes: Sequence[str] | None = None,
        spacing: int | None = None,
        n_jobs: int = -1,
        random_state: int | None = 0,
    ) -> None:
        self.feature = feature
        self.n_words = n_words
        self.per_class = per_class
        self.C = C
        self.search = search
        self.step_mm = step_mm
        self.max_detections = max_detections
        self.false_alarm_rate = false_alarm_rate
        self.classes = classes
        self.spacing = spacing
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(
        self, scans: Sequence[Scan], y: object = None, checkpoints: str | PathLike | None = None
    ) -> Self:
        """Learn from annotated scans. An interrupted fit resumes from the folder `checkpoints`."""
        choose("search", self.search, SEARCHES)
        if self.C is not None and not self.C > 0:
            raise InputError(f"C must be positive, not {self.C}")
        self.classes_ = class_names(scans, self.classes)
        if not self.classes_:
            raise InputError("no training scan has a box")
        unplaced = any(len(scan.views) > 1 and not scan.geometry.views for scan in scans)
        if self.search == "approximate" and unplaced:
            raise InputError("the approximate search needs a geometry with every view's projection")
        if self.false_alarm_rate is not None:
            for label in self.classes_:
                clean = sum(scan.holds(label) is False for scan in scans)
                require_support(self.false_alarm_rate, clean, label)
        own = self.classes_ if self.per_class else None
        self.encoder_ = BagOfWords(
            self.feature, self.n_words, own, self.spacing, self.n_jobs, self.random_state
        ).fit(scans)
        return self.fit_words(scans, self.encode(scans), checkpoints)

    def encode(self, scans: Sequence[Scan]) -> list[list[Words]]:
        """The words of every view, which serve any search and any C."""
        return parallel_map(self._encode, scans, self.n_jobs, "features")

    def fit_words(
        self,
        scans: Sequence[Scan],
        words: Sequence[Sequence[Words]],
        checkpoints: str | PathLike | None = None,
    ) -> Self:
        """Learn only the structural SVMs, from scans that were already encoded."""
        best_only = partial(Locator.locate, search=self.search, count=1, step_mm=self.step_mm)
        views = [view for scan in scans for view in scan.views]
        most = max(len(view.boxes(label)) for view in views for label in self.classes_)
        self.max_detections_ = self.max_detections or most + 2
        self.models_ = []
        for number, label in enumerate(self.classes_):
            boxed = scans
            if any(map(partly_annotated, scans)):
                first = ClassTrainer(label, scans, words, self.encoder_).rough_locator()
                boxed = [impute(scan, each, first) for scan, each in zip(scans, words)]
            path = Path(checkpoints, f"{number}.zip") if checkpoints else None
            trainer = ClassTrainer(label, boxed, words, self.encoder_, path)
            self.models_.append(trainer.train(self.C, self.false_alarm_rate, best_only))
        return self

    def predict(
        self, scans: Sequence[Scan | np.ndarray], min_score: float = -math.inf
    ) -> list[Detection]:
        """The detections in all of `scans`. A `min_score` lets clean bags end early."""
        check_is_fitted(self)

        def detect(scan: Scan) -> list[Detection]:
            return self.locate(scan, self._encode(scan), min_score=min_score)

        found = parallel_map(detect, as_scans(scans), self.n_jobs, "detecting")
        return [detection for each in found for detection in each]

    def locate(
        self,
        scan: Scan,
        words: Sequence[Words],
        search: str | None = None,
        min_score: float = -math.inf,
    ) -> list[Detection]:
        """The detections in one encoded scan, by this search or else the detector's own."""
        search = search or self.search
        choose("search", search, SEARCHES)
        return [
            detection
            for label in self.classes_
            for detection in self.locator(label).locate(
                scan, words, search, self.max_detections_, self.step_mm, min_score
            )
        ]

    def locator(self, label: str) -> Locator:
        """The weights and limits of one class."""
        model = self.models_[self.classes_.index(label)]
        dictionary, cell = self.encoder_.dictionary_of(label), self.encoder_.spacing_
        return Locator(label, dictionary, model.weights, model.bias, model.limits, cell)

    def _encode(self, scan: Scan) -> list[Words]:
        return [self.encoder_.encode(view) for view in scan.views]
