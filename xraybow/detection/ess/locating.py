"""From one class's word weights to its detections in a scan."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from xraybow.core import boxes
from xraybow.core.errors import InputError
from xraybow.core.geometry import Geometry
from xraybow.core.scan import Detection, Scan
from xraybow.encoding import Words
from xraybow.search import (
    Points,
    SizeLimits,
    approximate_linked_boxes,
    best_linked_boxes,
    soft_argmax_boxes,
)

SEARCHES = ("exact", "approximate", "single")


@dataclass(frozen=True)
class Locator:
    """A box scores `bias` plus the `weights` of its words in `dictionary`."""

    label: str
    dictionary: int
    weights: np.ndarray
    bias: float
    limits: Sequence[SizeLimits]
    cell: int

    def points(self, words: Words) -> Points:
        """What each point of a view adds to a box around it."""
        slots = words.indices[self.dictionary].T
        return Points(words.xy, self.weights[slots].sum(axis=0), words.shape)

    def locate(
        self,
        scan: Scan,
        words: Sequence[Words],
        search: str,
        count: int,
        step_mm: float,
        view_weights: np.ndarray | None = None,
    ) -> list[Detection]:
        """Up to `count` objects. One seen in several views scores its boxes' weighted mean."""
        if len(words) > len(self.limits):
            raise InputError(
                f"scan {scan.name} has {len(words)} views, and the model knows {len(self.limits)}"
            )
        views = [self.points(each) for each in words]
        singly = search == "single" or len(views) == 1
        if view_weights is not None and not singly:
            for view, weight in zip(views, view_weights / view_weights.mean()):
                view.weights[:] *= weight
        groups = [[v] for v in range(len(views))] if singly else [list(range(len(views)))]
        detections = []
        for group in groups:
            geometry = Geometry() if singly else scan.geometry
            points, limits = [views[v] for v in group], [self.limits[v] for v in group]
            method = best_linked_boxes if singly or search == "exact" else approximate_linked_boxes
            for found in method(
                points,
                geometry,
                count,
                limits=limits,
                threshold=0,
                cell=self.cell,
                step_mm=step_mm,
            ):
                mean = soft_argmax_boxes(found, points, geometry, limits, self.cell)
                for view, box in zip(points, found.boxes):  # evidence counts for one object only
                    view.weights[boxes.inside(view.xy, box) & (view.weights > 0)] = 0
                score = mean.score / len(group) + self.bias
                linked = dict(zip(group, mean.boxes))
                detections.append(Detection(scan.name, self.label, score, linked, mean.box_3d))
        return detections
