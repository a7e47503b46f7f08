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
from xraybow.detection.ess.size_limits import learn_limits
from xraybow.detection.ess.training import DEFAULT_C, ClassTrainer
from xraybow.encoding import Words
from xraybow.features.drawing import splat
from xraybow.word_based import WordBasedModel


class SubwindowDetector(Detector, WordBasedModel):
    """A structural SVM per class, with branch-and-bound search in one view or in all.

    Parameters
    ----------
    feature : str, optional
        The points and descriptors, as for `BagOfWords`. By default `strip` with learned words,
        and `sift+cspin` with those of k-means.
    n_words : int
        The size of each vocabulary.
    per_class : bool
        One k-means dictionary for each class, as in the paper, instead of one for all.
    C : float, optional
        The cost of each example's slack. By default it is chosen on held-out scans, or with
        learned words falls as the objects grow in number.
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
    learned : bool, optional
        Tune the words on the labels. By default, unless `feature` or `per_class` is given.
    effort : float
        Scales the length of that tuning.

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

    _k_means_feature = "sift+cspin"

    def __init__(
        self,
        feature: str | None = None,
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
        learned: bool | None = None,
        effort: float = 1.0,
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
        self.learned = learned
        self.effort = effort

    def _check_settings(self) -> None:
        super()._check_settings()
        require_known("search", self.search, SEARCHES)
        for name in ("step_mm", "max_detections"):
            require_positive(name, getattr(self, name))

    def _learn(self, scans: Sequence[Scan], seed: int, folder: Path | None) -> None:
        unplaced = any(len(scan.views) > 1 and not scan.geometry.views for scan in scans)
        if self.search == "approximate" and unplaced:
            raise InputError("the approximate search needs a geometry with every view's projection")
        held = self._fit_encoder(scans, seed, folder)
        self.fit_words(held, self.encode(held), folder, scans)

    def _learn_roughly(self, scans: Sequence[Scan], seed: int, folder: Path | None) -> None:
        if not self._learns_words:
            self.set_params(C=self.C or DEFAULT_C)
        super()._learn_roughly(scans, seed, folder)

    def encode(self, scans: Sequence[Scan]) -> list[list[Words]]:
        """The words of every view, which serve any search and any C."""
        return parallel_map(self._encode, scans, self.n_jobs, "features", remote=True)

    def fit_words(
        self,
        scans: Sequence[Scan],
        words: Sequence[Sequence[Words]],
        checkpoints: str | PathLike | None = None,
        all_scans: Sequence[Scan] = (),
    ) -> Self:
        """Learn only the structural SVMs, from scans that were already encoded.

        The objects' sizes and number come from `all_scans`, if these are only a part of them.
        """
        best_only = partial(Locator.locate, search=self.search, count=1, step_mm=self.step_mm)
        all_scans = all_scans or scans
        views = [view for scan in all_scans for view in scan.views]
        most = max(len(view.boxes(label)) for view in views for label in self.classes_)
        self.max_detections_ = self.max_detections or most + 2
        self.models_ = []
        for number, label in enumerate(self.classes_):
            boxed, limits = scans, learn_limits(all_scans, label, self.encoder_)
            if any(scan.partly_annotated for scan in scans):
                first = ClassTrainer(label, scans, words, self.encoder_, limits).rough_locator()
                boxed = [impute(scan, each, first) for scan, each in zip(scans, words)]
                if all_scans is scans:
                    limits = learn_limits(boxed, label, self.encoder_)
            path = Path(checkpoints, f"{number}.zip") if checkpoints else None
            trainer = ClassTrainer(label, boxed, words, self.encoder_, limits, path)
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
        return self.encoder_.n_parameters() + sum(
            model.weights.size for model in self.models_
        ), None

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
                scan,
                words,
                search,
                self.max_detections_,
                self.step_mm,
                self._weights_of_views(label, [1] * len(words)),
            )
        ]

    def locator(self, label: str) -> Locator:
        """The weights and limits of one class."""
        model = self.models_[self.classes_.index(label)]
        dictionary, cell = self.encoder_.dictionary_of(label), self.encoder_.cell_
        return Locator(label, dictionary, model.weights, model.bias, model.limits, cell)

    def _encode(self, scan: Scan) -> list[Words]:
        return [self.encoder_.encode(view) for view in scan.views]
