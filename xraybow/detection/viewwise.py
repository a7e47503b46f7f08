"""Detectors that find objects in each view, and then link the views."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from xraybow.core.boxes import Box
from xraybow.core.errors import require_known, require_positive
from xraybow.core.scan import Detection, Scan, View
from xraybow.detection.base import Detector
from xraybow.detection.view_fusion import ScoredBoxes, link, unmatched_intervals

_SEARCHES = ("exact", "single")
_UNANNOTATED_WEIGHT = 0.5  # where no weights could be learned

_ByClass = dict[str, list[ScoredBoxes]]
"""Each class's objects in each view."""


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

    def _search_bands(
        self, view: View, along: int, bands: Sequence[tuple[str, np.ndarray]]
    ) -> Iterable[tuple[str, np.ndarray, float]]:
        """The label, box and score of what lies in these intervals on the image's axis `along`."""
        return ()

    def _explain(self, view: View, label: int, box: Box) -> np.ndarray:
        raise NotImplementedError

    def _detect(self, scan: Scan, searches: Sequence[str]) -> list[list[Detection]]:
        for search in searches:
            require_known("search", search, _SEARCHES)
        by_view, shapes = zip(*map(self._search, scan.views))
        by_class = {
            label: [each.within(shape, self.max_detections) for each, shape in zip(views, shapes)]
            for label, views in zip(self.classes_, zip(*by_view))
        }
        return [
            list(_singly(scan, by_class))
            if search == "single" or len(scan.views) == 1
            else list(self._linked(scan, by_class, shapes))
            for search in searches
        ]

    def _linked(
        self, scan: Scan, by_class: _ByClass, shapes: Sequence[tuple[int, int]]
    ) -> Iterator[Detection]:
        prior = [
            _UNANNOTATED_WEIGHT if v in self.unannotated_views_ else 1 for v in range(len(shapes))
        ]
        for label, views in self._completed(scan, by_class, shapes).items():
            weights = self._weights_of_views(label, prior)
            linked = link(views, shapes, scan.geometry, self.step_mm, weights)
            best = sorted(linked, key=lambda each: -each.score)[: self.max_detections]
            yield from (Detection(scan.name, label, *each) for each in best)

    def _completed(
        self, scan: Scan, by_class: _ByClass, shapes: Sequence[tuple[int, int]]
    ) -> _ByClass:
        """With what each view shows on a second look, where only the others found something."""
        geometry, completed = scan.geometry, {label: list(each) for label, each in by_class.items()}
        along = int(np.argmax(geometry.to_belt([0, 1])))
        for v, view in enumerate(scan.views):
            bands = [
                (label, interval + geometry.offset(v))
                for label, views in by_class.items()
                for interval in unmatched_intervals(views, geometry, v)
            ]
            for label, box, score in self._search_bands(view, along, bands):
                extended = completed[label][v].with_box(box, score)
                completed[label][v] = extended.within(shapes[v], self.max_detections)
        return completed


def _singly(scan: Scan, by_class: _ByClass) -> Iterator[Detection]:
    for label, views in by_class.items():
        for v, objects in enumerate(views):
            for box, score in zip(objects.boxes.tolist(), objects.scores.tolist()):
                yield Detection(scan.name, label, score, {v: tuple(box)})
