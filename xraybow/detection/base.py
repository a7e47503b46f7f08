"""What every detector offers."""

import math
from collections.abc import Sequence
from functools import partial
from os import PathLike
from typing import Self

import numpy as np

from xraybow._runtime.parallel import parallel_map
from xraybow.core.estimator import Estimator
from xraybow.core.scan import Detection, Scan, View, as_scans
from xraybow.evaluation import bag_scores
from xraybow.screening.input_spec import InputSpec
from xraybow.screening.thresholds import Alarm


class Detector(Estimator):
    """Learns from annotated scans, and returns `Detection`s.

    Attributes
    ----------
    classes_ : the classes that it finds.
    alarms_ : for each class, the threshold that was fitted on held-out scans, if there is one.
    input_spec_ : what it was trained on.
    """

    search = "single"
    n_jobs: int
    classes_: tuple[str, ...]
    alarms_: list[Alarm | None]
    input_spec_: InputSpec

    def fit(
        self, scans: Sequence[Scan], y: object = None, checkpoints: str | PathLike | None = None
    ) -> Self:
        """Learn from annotated scans. An interrupted fit resumes from the folder `checkpoints`."""
        raise NotImplementedError

    def evidence(self, scan: Scan, detection: Detection) -> dict[int, np.ndarray]:
        """For each view with a box, a map of the image: above 0 where it speaks for the class."""
        raise NotImplementedError

    def explanations(self, scan: Scan, detection: Detection) -> dict[str, dict[int, np.ndarray]]:
        """`evidence`, and any other maps like it, by name."""
        return {"evidence": self.evidence(scan, detection)}

    def cost(self, view: View) -> tuple[int, float | None]:
        """Its parameters, and the operations of its matrix products on this view, if they rule."""
        raise NotImplementedError

    def _detect(
        self, scan: Scan, searches: Sequence[str], min_score: float
    ) -> list[list[Detection]]:
        raise NotImplementedError

    def detect(
        self, scan: Scan, searches: Sequence[str] = (), min_score: float = -math.inf
    ) -> list[list[Detection]]:
        """One scan's detections by each of `searches`, or else by the detector's own.

        The searches share the work on the images.
        """
        self._require_fitted("classes_")
        found = self._detect(scan, searches or [self.search], min_score)
        return [[detection for detection in each if detection.score > min_score] for each in found]

    def predict(
        self, scans: Sequence[Scan | np.ndarray], min_score: float = -math.inf
    ) -> list[Detection]:
        """The detections that score above `min_score`, in all these scans or plain images.

        An image of a kind that the detector was not trained on raises `InputError`.
        """
        self._require_fitted("input_spec_")
        return self.detect_all([*map(self.input_spec_.validated, as_scans(scans))], min_score)

    def detect_all(self, scans: Sequence[Scan], min_score: float = -math.inf) -> list[Detection]:
        """`predict` for scans of the training data's own set, which are taken as they come."""
        detect = partial(self.detect, min_score=min_score)
        found = parallel_map(detect, scans, self.n_jobs, "detecting", remote=True)
        return [detection for (each,) in found for detection in each]

    def decision_function(self, scans: Sequence[Scan | np.ndarray]) -> np.ndarray:
        """`(scans, classes)` scores of whole bags: each one's best detection of each class."""
        bags = as_scans(scans)
        found = self.predict(bags)
        return np.column_stack([bag_scores(bags, found, label) for label in self.classes_])
