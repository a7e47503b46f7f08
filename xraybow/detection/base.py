"""What every detector offers."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from types import MappingProxyType
from typing import Any

import numpy as np

from xraybow._runtime.parallel import parallel_map
from xraybow.core.scan import Detection, Scan, View, as_scans, boxed_classes
from xraybow.detection.view_weights import checked_view_weights, fit_view_weights
from xraybow.evaluation import Ranking, rank_classes
from xraybow.screening.model import ScanModel
from xraybow.screening.thresholds import NO_SCORE
from xraybow.screening.verdict import examine


class Detector(ScanModel):
    """A model that draws a box around each object. A bag scores as its best box of the class.

    Attributes
    ----------
    view_weights_ : dict of str to list of float
        For each class, how far each view is trusted. A class lacks them if there is one view, or
        too few of its objects were held out.
    """

    search = "single"
    view_weights_: Mapping[str, list[float]] = MappingProxyType({})

    def predict(self, X: Any, min_score: float = -math.inf) -> list[Detection]:
        """Find the objects in scans or plain images.

        Parameters
        ----------
        X : sequence of Scan or ndarray
            The bags. One that cannot be screened raises `InputError`.
        min_score : float
            Only detections that score above this are kept.

        Returns
        -------
        list of Detection
            Of all the bags, in their order. `screen` gives them bag by bag.
        """
        self._require_fitted("input_spec_")

        def find(scan: Scan) -> list[Detection]:
            return [each for each in examine(self, scan).detections if each.score > min_score]

        found = parallel_map(find, as_scans(X), self.n_jobs, "detecting", remote=True)
        return [detection for each in found for detection in each]

    def evidence(self, scan: Scan | np.ndarray, detection: Detection) -> dict[int, np.ndarray]:
        """Show which parts of the images speak for a detection.

        Parameters
        ----------
        scan : Scan or ndarray
            The bag.
        detection : Detection
            One of this model's in that bag.

        Returns
        -------
        dict of int to ndarray of shape (height, width)
            For each view with a box, a map that is above 0 where the image speaks for the class.
        """
        return self._evidence(as_scans([scan])[0], detection)

    def explanations(self, scan: Scan, detection: Detection) -> dict[str, dict[int, np.ndarray]]:
        """`evidence`, and any other maps like it, by name."""
        return {"evidence": self.evidence(scan, detection)}

    def cost(self, view: View) -> tuple[int, float | None]:
        """Its parameters, and the operations of its matrix products on this view, if they rule."""
        raise NotImplementedError

    def detect(
        self, scan: Scan, searches: Sequence[str] = (), min_score: float = -math.inf
    ) -> list[list[Detection]]:
        """One scan's detections by each of `searches`, or else by the detector's own.

        The scan is taken as it comes, and the searches share the work on its images.
        """
        self._require_fitted("classes_")
        found = self._detect(scan, searches or [self.search])
        return [[detection for detection in each if detection.score > min_score] for each in found]

    def detect_all(self, scans: Sequence[Scan], min_score: float = -math.inf) -> list[Detection]:
        """`predict` for scans of the training data's own set, which are taken as they come."""
        detect = partial(self.detect, min_score=min_score)
        found = parallel_map(detect, scans, self.n_jobs, "detecting", remote=True)
        return [detection for (each,) in found for detection in each]

    def assess(self, scan: Scan) -> tuple[np.ndarray, list[Detection]]:
        """The best score of each class, and every box."""
        (found,) = self._detect(scan, [self.search])
        scores = ([each.score for each in found if each.label == label] for label in self.classes_)
        return np.array([np.max(each, initial=NO_SCORE) for each in scores]), found

    def _choose_classes(self, scans: Sequence[Scan]) -> tuple[str, ...]:
        return boxed_classes(scans, self.classes)

    def _fit_on_held_out(self, scans: Sequence[Scan]) -> None:
        scans, self.view_weights_ = [scan for scan in scans if len(scan.views) > 1], {}
        if not scans:
            return

        def detections(search: str) -> list[list[Detection]]:
            detect = partial(self.detect, searches=[search])
            found = parallel_map(detect, scans, self.n_jobs, "weighing views", remote=True)
            return [each for (each,) in found]

        singly = detections("single")
        fitted = {label: fit_view_weights(scans, singly, label) for label in self.classes_}
        self.view_weights_ = {label: weights for label, weights in fitted.items() if weights}
        if self.view_weights_:
            joined = detections("exact" if self.search == "single" else self.search)
            self.view_weights_ = {
                label: checked_view_weights(scans, singly, joined, label, weights)
                for label, weights in self.view_weights_.items()
            }

    def _weights_of_views(self, label: str, prior: Sequence[float]) -> np.ndarray:
        """One for each of a scan's views: those that were learned, or else the `prior`."""
        learned = self.view_weights_.get(label, [])[: len(prior)]
        return np.array([*learned, *prior[len(learned) :]], float)

    def _rankings(self, scans: Sequence[Scan]) -> list[Ranking]:
        found = parallel_map(self.detect, scans, self.n_jobs, "detecting", remote=True)
        return list(rank_classes(scans, [each for (each,) in found], self.classes_).values())

    def _detect(self, scan: Scan, searches: Sequence[str]) -> list[list[Detection]]:
        raise NotImplementedError

    def _evidence(self, scan: Scan, detection: Detection) -> dict[int, np.ndarray]:
        raise NotImplementedError
