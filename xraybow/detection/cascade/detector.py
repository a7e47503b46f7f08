"""The default detector: a cascade of soft, oriented visual words."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from xraybow._runtime.parallel import parallel_map
from xraybow.core import boxes
from xraybow.core.boxes import Box
from xraybow.core.errors import InputError, choose, require_positive
from xraybow.core.scan import Detection, Scan, View
from xraybow.detection.cascade.box_voting import MIN_SCORE
from xraybow.detection.cascade.config import PRESETS, BoxStageConfig, StageConfig
from xraybow.detection.cascade.rescoring import under_threshold
from xraybow.detection.pseudo_labels import ViewSearch, pseudo_label
from xraybow.detection.view_fusion import SAME_INTERVAL_IOU, ScoredBoxes
from xraybow.detection.viewwise import ViewwiseDetector
from xraybow.screening.training import ROUGH_EFFORT

_MEMORY = 7 * 2**29  # for the training images
_LEAST_PSEUDO_LABEL_SCORE = 0.03
_LEAST_BOXES_TO_RELEARN = 20


class CascadeDetector(ViewwiseDetector):
    """Stages of learned words that vote for a class and a box, and a stage that refines the box.

    Parameters
    ----------
    preset : {"default", "fast"} or sequence of StageConfig
        The stages. A sequence may end in a `BoxStageConfig`.
    effort : float
        Scales the length of training.
    search : {"exact", "single"}
        Join several views by the exact search, or treat each as a single view.
    step_mm : float
        The resolution of the search across the tunnel, where the geometry is known.
    max_detections : int
        For each class, in each scan or single view.
    false_alarm_rate : float, optional
        The share of clean bags that may be stopped for any reason. By default 0.05.
    classes : sequence of str, optional
        By default, all that have boxes.
    n_jobs : int
        Threads; -1 is one per core.
    random_state : int or None
        Seeds the training.

    Attributes
    ----------
    cascades_ : list of tuple
        Each `CascadeModel`, with the classes of its outputs. There is one, unless the model
        continues from another and had too few boxes to learn some of that one's classes again.
        The first that has a class finds it.
    """

    least_threshold = MIN_SCORE
    _can_continue = True

    def __init__(
        self,
        preset: str | Sequence[StageConfig | BoxStageConfig] = "default",
        effort: float = 1.0,
        search: str = "exact",
        step_mm: float = 4.0,
        max_detections: int = 100,
        false_alarm_rate: float | None = None,
        classes: Sequence[str] | None = None,
        n_jobs: int = -1,
        random_state: int | None = 0,
    ) -> None:
        super().__init__(
            search, step_mm, max_detections, false_alarm_rate, classes, n_jobs, random_state
        )
        self.preset = preset
        self.effort = effort

    def cost(self, view: View) -> tuple[int, float]:
        parameters, multiply_adds = np.sum([each.cost(view) for each, _ in self.cascades_], axis=0)
        return int(parameters), 2.0 * float(multiply_adds)

    def _check_settings(self) -> None:
        super()._check_settings()
        require_positive("effort", self.effort)
        kinds = [type(config) for config in self._configs()]
        if kinds[:1] != [StageConfig] or set(kinds[:-1]) - {StageConfig}:
            raise InputError("a preset is one or more StageConfigs, and at most one box stage last")

    def _configs(self) -> Sequence[StageConfig | BoxStageConfig]:
        return (
            choose("preset", self.preset, PRESETS) if isinstance(self.preset, str) else self.preset
        )

    def _learn(self, scans: Sequence[Scan], seed: int, folder: Path | None) -> None:
        if any(scan.partly_annotated for scan in scans):
            self._learn_roughly(scans, seed, folder)
            scans = parallel_map(
                self._pseudo_labelled, scans, self.n_jobs, "labelling", remote=True
            )
        self._train(scans, self.effort, seed, folder)

    def _learn_roughly(self, scans: Sequence[Scan], seed: int, folder: Path | None) -> None:
        self._train(scans, self.effort * ROUGH_EFFORT, seed, folder)

    def _train(self, scans: Sequence[Scan], effort: float, seed: int, folder: Path | None) -> None:
        from xraybow.detection.cascade.training import train_cascade
        from xraybow.detection.cascade.warm_start import WarmStart
        from xraybow.encoding.voting.training import TrainingOptions

        views = [view for scan in scans for view in scan.views if view.objects is not None]
        counts = {label: sum(len(view.boxes(label)) for view in views) for label in self.classes_}
        earlier = self._start_from.cascades_ if self._start_from else []
        known = {label for _, labels in earlier for label in labels}
        # Training on a few boxes of a known class, or none, would forget it.
        least = min(_LEAST_BOXES_TO_RELEARN, max(counts.values()))
        kept = {label for label in known & set(counts) if counts[label] < max(least, 1)}
        learned = tuple(label for label in self.classes_ if label not in kept)
        configs, start = self._configs(), None
        if earlier:
            start = WarmStart(earlier[0][0], earlier[0][1], learned)
            configs = start.configs(configs)
        options = TrainingOptions(effort, _MEMORY, seed, self.n_jobs, folder, start and start.words)
        self.cascades_ = [(train_cascade(views, learned, configs, options), learned)]
        for cascade, labels in earlier:
            if kept.intersection(labels):
                self.cascades_.append((cascade, labels))
                kept -= set(labels)

    def _detect(self, scan: Scan, searches: Sequence[str]) -> list[list[Detection]]:
        thresholds = {label: a.threshold for label, a in zip(self.classes_, self.alarms_) if a}
        return [
            [under_threshold(each, thresholds.get(each.label)) for each in found]
            for found in super()._detect(scan, searches)
        ]

    def _search(self, view: View) -> tuple[list[ScoredBoxes], tuple[int, int]]:
        by_class: dict[str, ScoredBoxes] = {}
        for cascade, labels in self.cascades_:
            found, shape = cascade.search(view)
            by_class = dict(zip(labels, found)) | by_class
        return [by_class[label] for label in self.classes_], shape

    def _search_bands(
        self, view: View, along: int, bands: Sequence[tuple[str, np.ndarray]]
    ) -> Iterator[tuple[str, np.ndarray, float]]:
        for cascade, labels in self.cascades_:
            own = [(labels.index(label), interval) for label, interval in bands if label in labels]
            bands = [band for band in bands if band[0] not in labels]
            if own and cascade.box_stage:
                for (number, _), found in zip(own, cascade.search_bands(view, along, own)):
                    yield labels[number], *found

    def _explain(self, view: View, label: int, box: Box) -> np.ndarray:
        name = self.classes_[label]
        cascade, labels = next(each for each in self.cascades_ if name in each[1])
        return cascade.explain(view, labels.index(name), box)

    def _pseudo_labelled(self, scan: Scan) -> Scan:
        return pseudo_label(scan, self.classes_, partial(self._view_search, scan))

    def _view_search(self, scan: Scan, view: int) -> ViewSearch:
        found, shape = self._search(scan.views[view])

        def best_span(label: str, start: float, stop: float) -> tuple[float, float] | None:
            corners, scores = found[self.classes_.index(label)]
            corners = scan.geometry.on_belt(corners, view)
            agreement = boxes.iou((start, stop), corners[:, 1::2])
            fits = scores * agreement * (agreement > SAME_INTERVAL_IOU)
            if fits.max(initial=0) <= _LEAST_PSEUDO_LABEL_SCORE:
                return None
            left, _, right, _ = corners[fits.argmax()]
            return left, right

        return ViewSearch(shape, best_span)
