"""Detectors that find objects in each view, and then link the views."""

from collections.abc import Sequence

import numpy as np

from xraybow.core.boxes import Box
from xraybow.core.errors import require_known, require_positive
from xraybow.core.scan import Detection, Scan, View
from xraybow.detection.base import Detector
from xraybow.detection.view_fusion import ScoredBoxes, link

_SEARCHES = ("exact", "single")


class ViewwiseDetector(Detector):
    """A detector that searches each view on its own. Scores lie between 0 and 1.

    Parameters
    ----------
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
    unannotated_views_ : list of int
        The views in which no threat scan is annotated.
    """

    score_range = (0.0, 1.0)
    decision_boundary = 0.5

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

    def _check_settings(self) -> None:
        super()._check_settings()
        require_known("search", self.search, _SEARCHES)
        require_positive("step_mm", self.step_mm)
        require_positive("max_detections", self.max_detections)

    def _choose_classes(self, scans: Sequence[Scan]) -> tuple[str, ...]:
        views = [each for scan in scans if not scan.is_clean for each in enumerate(scan.views)]
        annotated = {number for number, view in views if view.objects is not None}
        self.unannotated_views_ = sorted({number for number, _ in views} - annotated)
        return super()._choose_classes(scans)

    def _evidence(self, scan: Scan, detection: Detection) -> dict[int, np.ndarray]:
        label = self.classes_.index(detection.label)
        return {v: self._explain(scan.views[v], label, box) for v, box in detection.boxes.items()}

    def _search(self, view: View) -> tuple[list[ScoredBoxes], tuple[int, int]]:
        """Each class's objects, and the view's (height, width)."""
        raise NotImplementedError

    def _explain(self, view: View, label: int, box: Box) -> np.ndarray:
        raise NotImplementedError

    def _detect(self, scan: Scan, searches: Sequence[str]) -> list[list[Detection]]:
        for search in searches:
            require_known("search", search, _SEARCHES)
        by_view, shapes = zip(*map(self._search, scan.views))
        found: list[list[Detection]] = [[] for _ in searches]
        for label, unclipped in zip(self.classes_, zip(*by_view)):
            views = [
                objects.within(shape, self.max_detections)
                for objects, shape in zip(unclipped, shapes)
            ]
            for search, detections in zip(searches, found):
                if search == "single" or len(views) == 1:
                    detections += (
                        Detection(scan.name, label, score, {v: tuple(box)})
                        for v, objects in enumerate(views)
                        for box, score in zip(objects.boxes.tolist(), objects.scores.tolist())
                    )
                else:
                    linked = link(
                        views, shapes, scan.geometry, self.step_mm, self.unannotated_views_
                    )
                    best = sorted(linked, key=lambda each: -each[0])[: self.max_detections]
                    detections += (Detection(scan.name, label, *each) for each in best)
        return found
