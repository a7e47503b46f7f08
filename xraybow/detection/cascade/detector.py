"""The default detector: a cascade of soft, oriented visual words."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from xraybow._runtime.parallel import parallel_map
from xraybow.core.boxes import Box
from xraybow.core.errors import choose, require_positive
from xraybow.core.scan import Scan, View
from xraybow.detection.cascade.config import PRESETS, StageConfig
from xraybow.detection.cascade.keypoints import salient_frames
from xraybow.detection.pseudo_labels import complete
from xraybow.detection.view_fusion import ScoredBoxes
from xraybow.detection.viewwise import ViewwiseDetector

_ROUGH_EFFORT = 0.4  # of the cascade that finds boxes for views without any


class CascadeDetector(ViewwiseDetector):
    """Stages of soft words that vote for a class and a box.

    Parameters
    ----------
    preset : `default`, `fast`, or a `StageConfig` for each stage.
    effort : scales the length of training.

    `ViewwiseDetector` describes the others.
    """

    def __init__(
        self,
        preset: str | Sequence[StageConfig] = "default",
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
        weights = [sum(array.size for array in stage.words) for stage in self.cascade_.stages]
        (_, *later), pyramids, _ = self.cascade_.vote(view)
        # The first stage scores every point, though only its best votes are kept.
        points = salient_frames(pyramids, 0, self.cascade_.floor)[0]
        frames = [len(points), *(len(votes.frames) for votes in later)]
        return sum(weights), 2.0 * np.dot(weights, frames)

    def _learn(self, scans: Sequence[Scan], seed: int, folder: Path | None) -> None:
        from xraybow.detection.cascade.training import train_chain

        require_positive("effort", self.effort)
        named = self.preset
        recipes = choose("preset", named, PRESETS) if isinstance(named, str) else named

        def train(examples: Sequence[Scan], effort: float) -> None:
            views = [view for scan in examples for view in scan.views if view.objects is not None]
            self.cascade_ = train_chain(
                views, self.classes_, recipes, effort, seed, self.n_jobs, folder
            )

        if any(scan.partly_annotated for scan in scans):
            train(scans, self.effort * _ROUGH_EFFORT)
            scans = parallel_map(self._completed, scans, self.n_jobs, "boxing", remote=True)
        train(scans, self.effort)

    def _search(self, view: View) -> tuple[list[ScoredBoxes], tuple[int, int]]:
        found, shape = self.cascade_.search(view)
        return [ScoredBoxes(*each) for each in found], shape

    def _explain(self, view: View, label: int, box: Box) -> np.ndarray:
        return self.cascade_.explain(view, label, box)

    def _completed(self, scan: Scan) -> Scan:
        """The scan with boxes in every view, where another view says what there is to find."""
        views = list(scan.views)
        for v, view in enumerate(views):
            if view.objects is None and scan.partly_annotated:
                tallies, shape = self._search(view)
                found = complete(scan, v, dict(zip(self.classes_, tallies)), shape)
                views[v] = replace(view, objects=found)
        return replace(scan, views=tuple(views))
