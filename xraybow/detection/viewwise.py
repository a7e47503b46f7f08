"""Detectors that find objects in each view, and then link the views."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Self

import numpy as np

from xraybow.core.boxes import Box
from xraybow.core.errors import require_known
from xraybow.core.scan import Detection, Scan, View, boxed_classes
from xraybow.detection.base import Detector
from xraybow.detection.view_fusion import ScoredBoxes, link
from xraybow.screening.input_spec import InputSpec
from xraybow.screening.thresholds import fit_alarms, hold_out


class ViewwiseDetector(Detector):
    """Scores lie between 0 and 1.

    Parameters
    ----------
    search : join several views by the `exact` search, or treat each as a `single` view.
    step_mm : the resolution of the search across the tunnel, where the geometry is known.
    max_detections : for each class, in each scan or single view.
    false_alarm_rate : each class's alarm threshold flags this share of the held-out bags
        without it. By default 1%, or none of them if they are too few to tell.
    classes : by default, all that have boxes.

    Attributes
    ----------
    unannotated_views_ : the views that no training scan annotates.
    """

    def __init__(
        self,
        search: str = "exact",
        step_mm: float = 4.0,
        max_detections: int = 100,
        false_alarm_rate: float | None = None,
        classes: Sequence[str] | None = None,
        n_jobs: int = -1,
        random_state: int | None = 0,
    ) -> None:
        self.search = search
        self.step_mm = step_mm
        self.max_detections = max_detections
        self.false_alarm_rate = false_alarm_rate
        self.classes = classes
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(
        self, scans: Sequence[Scan], y: object = None, checkpoints: str | PathLike | None = None
    ) -> Self:
        require_known("search", self.search, ["exact", "single"])
        self.classes_ = boxed_classes(scans, self.classes)
        self.input_spec_ = InputSpec.of(scans, self.n_jobs)
        annotated = {v for s in scans for v, view in enumerate(s.views) if view.objects is not None}
        self.unannotated_views_ = sorted(set(range(self.input_spec_.views[1])) - annotated)
        seed = int(np.random.default_rng(self.random_state).integers(2**31))
        scans, held_out = hold_out(scans, self.classes_, self.false_alarm_rate, seed)
        self._learn(scans, seed, Path(checkpoints) if checkpoints else None)
        found = self.detect_all(held_out)
        self.alarms_ = fit_alarms(held_out, found, self.classes_, self.false_alarm_rate)
        return self

    def evidence(self, scan: Scan, detection: Detection) -> dict[int, np.ndarray]:
        label = self.classes_.index(detection.label)
        return {v: self._explain(scan.views[v], label, box) for v, box in detection.boxes.items()}

    def _learn(self, scans: Sequence[Scan], seed: int, folder: Path | None) -> None:
        raise NotImplementedError

    def _search(self, view: View) -> tuple[list[ScoredBoxes], tuple[int, int]]:
        """Each class's objects, and the view's (height, width)."""
        raise NotImplementedError

    def _explain(self, view: View, label: int, box: Box) -> np.ndarray:
        raise NotImplementedError

    def _detect(
        self, scan: Scan, searches: Sequence[str], min_score: float
    ) -> list[list[Detection]]:
        tallies, shapes = zip(*map(self._search, scan.views))
        found: list[list[Detection]] = [[] for _ in searches]
        for label, unclipped in zip(self.classes_, zip(*tallies)):
            views = [
                tally.within(shape, self.max_detections) for tally, shape in zip(unclipped, shapes)
            ]
            for search, detections in zip(searches, found):
                if search == "single" or len(views) == 1:
                    detections += (
                        Detection(scan.name, label, score, {v: tuple(box)})
                        for v, tally in enumerate(views)
                        for box, score in zip(tally.boxes.tolist(), tally.scores.tolist())
                    )
                else:
                    linked = link(
                        views, shapes, scan.geometry, self.step_mm, self.unannotated_views_
                    )
                    best = sorted(linked, key=lambda each: -each[0])[: self.max_detections]
                    detections += (Detection(scan.name, label, *each) for each in best)
        return found
