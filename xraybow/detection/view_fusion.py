"""Joining the objects that each view of a bag shows.

The best object that is left leads. The objects of other views that share its interval along the
belt become weights across the belt, and the multi-view search picks those that can be one solid.
The views then agree on the interval, and the solid scores their weighted root mean square.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from xraybow.core import boxes
from xraybow.core.boxes import Box
from xraybow.core.geometry import Geometry
from xraybow.search import Points, best_linked_boxes

SAME_INTERVAL_IOU = 0.55
"""The least overlap along the belt of two views of one object."""
_SAME_SPAN_IOU = 0.15  # across the belt, of an object and the solid's outline
_NMS_IOU = 0.4
_LEAST_GUIDE_SCORE, _SURE_SCORE, _MOST_GUIDES = 0.08, 0.5, 8
_CLOSE_INTERVAL_IOU = 0.75
_MIN_LEADER_SCORE = 0.02
_CELL = 4
_EMPTY_VIEW_COST = 0.02  # of a box as wide as the image, in a view without evidence


class ScoredBoxes(NamedTuple):
    """The objects of one class in one view, best first."""

    boxes: np.ndarray
    scores: np.ndarray

    def within(self, shape: tuple[int, int], count: int) -> ScoredBoxes:
        """The best `count`, clipped to an image of this (height, width)."""
        corners = self.boxes.astype(float).clip(0, shape[::-1] * 2)
        kept = np.flatnonzero((boxes.sizes(corners) > 0).all(axis=1))[:count]
        return ScoredBoxes(corners[kept], self.scores[kept].astype(float))

    def with_box(self, box: np.ndarray, score: float) -> ScoredBoxes:
        """With one more object."""
        place = np.count_nonzero(self.scores >= score)
        return ScoredBoxes(
            np.insert(self.boxes, place, box, 0), np.insert(self.scores, place, score)
        )


class FusedObject(NamedTuple):
    """An object's score, its box in each view that places it, and its 3D box."""

    score: float
    boxes: dict[int, Box]
    box_3d: Box | None


def unmatched_intervals(views: Sequence[ScoredBoxes], geometry: Geometry, view: int) -> np.ndarray:
    """The `(n, 2)` intervals along the belt where other views show an object, and this one none."""
    along = [geometry.on_belt(each.boxes, v)[:, 1::2] for v, each in enumerate(views)]
    covered = along[view][views[view].scores > _SURE_SCORE]
    others, known = [v for v in range(len(views)) if v != view], len(covered)
    intervals = np.vstack([along[v] for v in others])
    scores = np.concatenate([views[v].scores for v in others])
    for index in np.argsort(-scores, kind="stable")[: (scores > _LEAST_GUIDE_SCORE).sum()]:
        if boxes.iou(intervals[index], covered).max(initial=0) < _CLOSE_INTERVAL_IOU:
            covered = np.vstack([covered, intervals[index]])
    return covered[known:][:_MOST_GUIDES]


def link(
    views: Sequence[ScoredBoxes],
    shapes: Sequence[tuple[int, int]],
    geometry: Geometry,
    step_mm: float,
    view_weights: np.ndarray,
) -> Iterator[FusedObject]:
    """The objects of one class, from each view's own."""
    view_of = np.repeat(np.arange(len(views)), [len(view.scores) for view in views])
    scores = np.concatenate([view.scores for view in views]) * view_weights[view_of]
    corners = np.vstack([geometry.on_belt(view.boxes, v) for v, view in enumerate(views)])
    across, along = corners[:, ::2], corners[:, 1::2]
    widths = geometry.to_belt([shape[::-1] for shape in shapes])[:, 0]
    belt_slice = _BeltSlice(replace(geometry, belt_axis="rows", offsets=()), widths, step_mm)
    unused = np.ones(len(scores), bool)
    for leader in np.argsort(-scores, kind="stable")[: (scores >= _MIN_LEADER_SCORE).sum()]:
        if not unused[leader]:
            continue
        ious = boxes.iou(along[leader], along)
        others = np.flatnonzero(unused & (view_of != view_of[leader]) & (ious > SAME_INTERVAL_IOU))
        candidates = np.r_[leader, others]
        weights = np.r_[len(views), np.sqrt(scores[others]) * ious[others]]
        chosen, spans, section = belt_slice.join(view_of[candidates], across[candidates], weights)
        members = candidates[chosen]
        unused[members] = False
        start, stop = np.average(along[members], 0, scores[members] ** 2)
        placed = {}
        for view, (left, right) in sorted(spans.items()):
            box = (left, start, right, stop)
            unused &= (view_of != view) | (boxes.iou(corners, box) < _NMS_IOU)
            placed[view] = boxes.clip(geometry.in_image(box, view), shapes[view])
        support = scores[members] * ious[members]
        score = float(np.sqrt(support @ support / (view_weights @ view_weights)))
        yield FusedObject(score, placed, section and geometry.solid(section, (start, stop)))


class _BeltSlice(NamedTuple):
    """One slice across the belt, which each view sees as a line of its own width."""

    geometry: Geometry
    widths: np.ndarray
    step_mm: float

    def join(
        self, view_of: np.ndarray, spans: np.ndarray, weights: np.ndarray
    ) -> tuple[list[int], dict[int, np.ndarray], Box | None]:
        """Of these spans, the first and those of other views that make one solid with it.

        Returns their indices, the solid's span in each view that places it, and its section.
        """
        chosen, placed, section = {view_of[0]: 0}, {}, None
        if len(view_of) > 1:
            points = [
                _profile(spans[view_of == view], weights[view_of == view], width)
                for view, width in enumerate(self.widths)
            ]
            circular = len(set(view_of)) < 3
            (found,) = best_linked_boxes(
                points, self.geometry, cell=_CELL, step_mm=self.step_mm, circular=circular
            )
            outline = np.array(found.boxes)[:, ::2]
            ious = boxes.iou(spans, outline[view_of])
            for index in np.argsort(-ious * weights).tolist():
                if ious[index] > _SAME_SPAN_IOU:
                    chosen.setdefault(view_of[index], index)
            if found.box_3d and len(chosen) > 1:
                placed, section = dict(enumerate(outline)), found.box_3d[:2] + found.box_3d[3:5]
        placed |= {int(view): spans[index] for view, index in chosen.items()}
        return [*chosen.values()], placed, section


def _profile(spans: np.ndarray, weights: np.ndarray, width: float) -> Points:
    """Points across one view. A span is worth its weight, and going beyond it costs as much."""
    x = np.arange(1, max(width, 2), 2.0)
    densities = 2 * weights / (spans[:, 1] - spans[:, 0])
    inside = (x >= spans[:, :1]) & (x < spans[:, 1:])
    gain = (densities[:, None] * inside).max(axis=0, initial=0)
    values = np.where(gain > 0, gain, -densities.max(initial=2 * _EMPTY_VIEW_COST / width))
    return Points(np.column_stack([x, np.zeros_like(x)]), values, (_CELL, int(width)))
