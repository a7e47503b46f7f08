"""The paper's detector: linear weights on visual words, and the box that gathers the most."""

from collections.abc import Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Self

import numpy as np

from xraybow._runtime.parallel import parallel_map
from xraybow.core import boxes
from xraybow.core.errors import InputError, require_known, require_positive
from xraybow.core.scan import Detection, Scan, View
from xraybow.detection.base import Detector
from xraybow.detection.ess.imputing import impute
from xraybow.detection.ess.locating import SEARCHES, Locator
from xraybow.detection.ess.training import DEFAULT_C, ClassTrainer
from xraybow.encoding import Words, fit_encoder
from xraybow.features.drawing import splat


class SubwindowDetector(Detector):
    """A structural SVM per class, with branch-and-bound search in one view or in all.

    Parameters
    ----------
    feature : str
        The points and descriptors, as for `BagOfWords`.
    n_words : int
        The size of each vocabulary.
    per_class : bool
        One dictionary for each class, as in the paper, instead of one for all.
    C : float, optional
        The cost of each example's slack. By default it is chosen on held-out scans.
    search : {"exact", "approximate", "single"}
        How several views are searched: exactly, by the paper's approximation, or each singly.
    step_mm : float
        The resolution of the search across the tunnel, where the geometry is known.
    max_detections : int, optional
        For each class, in each scan or single view. By default, two more than any training
        view holds.
    false_alarm_rate : float, optional
        The share of clean bags that may be stopped for any reason. By default 0.05.
    classes : sequence of str, optional
        By default, all that have boxes.
    spacing : int, optional
        The pixels between dense points. By default it follows from the training data.
    n_jobs : int
        Threads; -1 is one per core.
    random_state : int or None
        Seeds the training.
    cache : str or path-like, optional
        A folder in which vocabularies and words are kept for later runs.

    Attributes
    ----------
    models_ : list of ClassModel
        One for each of `classes_`.

    References
    ----------
    .. [1] M. Baştan, W. Byeon and T. Breuel, "Object recognition in multi-view dual energy
       X-ray images", 2013.
    .. [2] M. Blaschko and C. Lampert, "Learning to localize objects with structured output
       regression", ECCV 2008.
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
        cache: str | PathLike | None = None,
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
        self.cache = cache

    def _check_settings(self) -> None:
        super()._check_settings()
        require_known("search", self.search, SEARCHES)
        for name in ("n_words", "C", "step_mm", "max_detections", "spacing"):
            require_positive(name, getattr(self, name))

    def _learn(self, scans: Sequence[Scan], seed: int, folder: Path | None) -> None:
        unplaced = any(len(scan.views) > 1 and not scan.geometry.views for scan in scans)
        if self.search == "approximate" and unplaced:
            raise InputError("the approximate search needs a geometry with every view's projection")
        self.encoder_ = fit_encoder(self, scans)
        self.fit_words(scans, self.encode(scans), folder)

    def _learn_roughly(self, scans: Sequence[Scan], seed: int, folder: Path | None) -> None:
        self.set_params(C=self.C or DEFAULT_C)._learn(scans, seed, folder)

    def encode(self, scans: Sequence[Scan]) -> list[list[Words]]:
        """The words of every view, which serve any search and any C."""
        return parallel_map(self._encode, scans, self.n_jobs, "features", remote=True)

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
            if any(scan.partly_annotated for scan in scans):
                first = ClassTrainer(label, scans, words, self.encoder_).rough_locator()
                boxed = [impute(scan, each, first) for scan, each in zip(scans, words)]
            path = Path(checkpoints, f"{number}.zip") if checkpoints else None
            trainer = ClassTrainer(label, boxed, words, self.encoder_, path)
            self.models_.append(trainer.train(self.C, best_only))
        return self

    def _evidence(self, scan: Scan, detection: Detection) -> dict[int, np.ndarray]:
        maps = {}
        for v, box in detection.boxes.items():
            xy, weights, shape = self.locator(detection.label).points(
                self.encoder_.encode(scan.views[v])
            )
            maps[v] = splat(xy, weights * boxes.inside(xy, box), shape, box)
        return maps

    def cost(self, view: View) -> tuple[int, None]:
        vocabularies = (each for own in self.encoder_.dictionaries_ for each in own)
        words = sum(each.axes_.size + each.scorer_.size for each in vocabularies)
        return words + sum(model.weights.size for model in self.models_), None

    def _detect(self, scan: Scan, searches: Sequence[str]) -> list[list[Detection]]:
        words = self._encode(scan)
        return [self.locate(scan, words, search) for search in searches]

    def locate(
        self, scan: Scan, words: Sequence[Words], search: str | None = None
    ) -> list[Detection]:
        """The detections in one encoded scan, by this search or else the detector's own."""
        search = search or self.search
        require_known("search", search, SEARCHES)
        return [
            detection
            for label in self.classes_
            for detection in self.locator(label).locate(
                scan, words, search, self.max_detections_, self.step_mm
            )
        ]

    def locator(self, label: str) -> Locator:
        """The weights and limits of one class."""
        model = self.models_[self.classes_.index(label)]
        dictionary, cell = self.encoder_.dictionary_of(label), self.encoder_.spacing_
        return Locator(label, dictionary, model.weights, model.bias, model.limits, cell)

    def _encode(self, scan: Scan) -> list[Words]:
        return [self.encoder_.encode(view) for view in scan.views]
