"""The default detector: a cascade of soft, oriented visual words."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from xraybow.boxes import Box
from xraybow.cascade.points import salient_frames
from xraybow.cascade.recipe import PRESETS, StageRecipe
from xraybow.detection.completing import complete
from xraybow.detection.linking import Tally
from xraybow.detection.viewwise import ViewwiseDetector
from xraybow.errors import choose, require_positive
from xraybow.parallel import parallel_map
from xraybow.scan import Scan, View

_ROUGH_EFFORT = 0.4  # of the cascade that finds boxes for views without any


class CascadeDetector(ViewwiseDetector):
    """Stages of soft words that vote for a class and a box.

    Parameters
    ----------
    preset : `default`, `fast`, or a `StageRecipe` for each stage.
    effort : scales the length of training.

    `ViewwiseDetector` describes the others.
    """

    def __init__(
        self,
        preset: str | Sequence[StageRecipe] = "default",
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
        weights = [sum(array.size for array in stage.words) for stage in self.chain_.stages]
        (_, *later), sheets, _ = self.chain_.vote(view)
        # The first stage scores every point, though only its best votes are kept.
        points = salient_frames(sheets, 0, self.chain_.floor)[0]
        frames = [len(points), *(len(votes.frames) for votes in later)]
        return sum(weights), 2.0 * np.dot(weights, frames)

    def _learn(self, scans: Sequence[Scan], seed: int, folder: Path | None) -> None:
        from xraybow.cascade.training import train_chain

        require_positive("effort", self.effort)
        named = self.preset
        recipes = choose("preset", named, PRESETS) if isinstance(named, str) else named

        def train(examples: Sequence[Scan], effort: float) -> None:
            views = [view for scan in examples for view in scan.views if view.objects is not None]
            self.chain_ = train_chain(
                views, self.classes_, recipes, effort, seed, self.n_jobs, folder
            )

        if any(scan.partly_annotated for scan in scans):
            train(scans, self.effort * _ROUGH_EFFORT)
            scans = parallel_map(self._completed, scans, self.n_jobs, "boxing", remote=True)
        train(scans, self.effort)

    def _search(self, view: View) -> tuple[list[Tally], tuple[int, int]]:
        found, shape = self.chain_.search(view)
        return [Tally(*each) for each in found], shape

    def _explain(self, view: View, label: int, box: Box) -> np.ndarray:
        return self.chain_.explain(view, label, box)

    def _completed(self, scan: Scan) -> Scan:
        """The scan with boxes in every view, where another view says what there is to find."""
        views = list(scan.views)
        for v, view in enumerate(views):
            if view.objects is None and scan.partly_annotated:
                tallies, shape = self._search(view)
                found = complete(scan, v, dict(zip(self.classes_, tallies)), shape)
                views[v] = replace(view, objects=found)
        return replace(scan, views=tuple(views))
