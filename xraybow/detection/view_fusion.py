"""Joining the objects that each view of a bag shows.

The strongest object that is left leads. The objects of other views that share its stretch of
the belt become weights across the belt, and the multi-view search picks those that can be one
solid. The views then agree on the stretch, and the solid scores their root mean square.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from xraybow.core import boxes
from xraybow.core.boxes import Box
from xraybow.core.geometry import Geometry
from xraybow.search import Points, best_linked_boxes

SAME_INTERVAL_IOU, _SAME_PLACE = 0.55, 0.15  # least overlaps along and across the belt
_SAME_OBJECT = 0.4
_UNANNOTATED_WEIGHT = 0.5
_LEAST_LEADER = 0.02
_CELL = 4
_EMPTY = 0.02  # what a view without evidence charges for a box as wide as the image

Solid = tuple[float, dict[int, Box], Box | None]
"""A score, a box for each view that places the object, and its 3D box."""


class ScoredBoxes(NamedTuple):
    """The objects of one class in one view, best first."""

    boxes: np.ndarray
    scores: np.ndarray

    def within(self, shape: tuple[int, int], count: int) -> "ScoredBoxes":
        """The best `count`, clipped to an image of this (height, width)."""
        corners = self.boxes.astype(float).clip(0, shape[::-1] * 2)
        kept = np.flatnonzero((boxes.sizes(corners) > 0).all(axis=1))[:count]
        return ScoredBoxes(corners[kept], self.scores[kept].astype(float))


def link(
    views: Sequence[ScoredBoxes],
    shapes: Sequence[tuple[int, int]],
    geometry: Geometry,
    step_mm: float,
    unannotated_views: Collection[int] = (),
) -> Iterator[Solid]:
    """The objects of one class, from each view's own. Unannotated views weigh less."""
    trust = np.array(
        [_UNANNOTATED_WEIGHT if v in unannotated_views else 1 for v in range(len(views))]
    )
    owners = np.repeat(np.arange(len(views)), [len(view.scores) for view in views])
    scores = np.concatenate([view.scores for view in views]) * trust[owners]
    corners = np.vstack([geometry.on_belt(view.boxes, v) for v, view in enumerate(views)])
    across, along, free = corners[:, ::2], corners[:, 1::2], np.ones(len(scores), bool)
    widths = geometry.to_belt([shape[::-1] for shape in shapes])[:, 0]
    tunnel = _Tunnel(replace(geometry, belt_axis="rows", offsets=()), widths, step_mm)
    for leader in np.argsort(-scores, kind="stable")[: (scores >= _LEAST_LEADER).sum()]:
        if not free[leader]:
            continue
        agreement = boxes.iou(along[leader], along)
        rivals = np.flatnonzero(free & (owners != owners[leader]) & (agreement > SAME_INTERVAL_IOU))
        met = np.r_[leader, rivals]
        weights = np.r_[len(views), np.sqrt(scores[rivals]) * agreement[rivals]]
        chosen, spans, section = tunnel.join(owners[met], across[met], weights)
        members = met[chosen]
        free[members] = False
        start, stop = np.average(along[members], 0, scores[members] ** 2)
        placed = {}
        for v, (left, right) in sorted(spans.items()):
            box = (left, start, right, stop)
            free &= (owners != v) | (boxes.iou(corners, box) < _SAME_OBJECT)
            placed[v] = boxes.clip(geometry.in_image(box, v), shapes[v])
        support = scores[members] * agreement[members]
        solid = section and geometry.solid(section, (start, stop))
        yield float(np.sqrt(support @ support / (trust @ trust))), placed, solid


class _Tunnel(NamedTuple):
    """One slice of the belt, which each view sees as a line of its own width."""

    geometry: Geometry
    widths: np.ndarray
    step_mm: float

    def join(
        self, owners: np.ndarray, spans: np.ndarray, weights: np.ndarray
    ) -> tuple[list[int], dict[int, np.ndarray], Box | None]:
        """Of these spans, the first and those of other views that make one solid with it.

        Returns their indices, the solid's span in each view that places it, and its section.
        """
        chosen, placed, section = {owners[0]: 0}, {}, None
        if len(owners) > 1:
            points = [
                _profile(spans[owners == v], weights[owners == v], width)
                for v, width in enumerate(self.widths)
            ]
            circular = len(set(owners)) < 3
            (found,) = best_linked_boxes(
                points, self.geometry, cell=_CELL, step_mm=self.step_mm, circular=circular
            )
            outline = np.array(found.boxes)[:, ::2]
            fits = boxes.iou(spans, outline[owners])
            for k in np.argsort(-fits * weights).tolist():
                if fits[k] > _SAME_PLACE:
                    chosen.setdefault(owners[k], k)
            if found.box_3d and len(chosen) > 1:
                placed, section = dict(enumerate(outline)), found.box_3d[:2] + found.box_3d[3:5]
        return [*chosen.values()], placed | {int(v): spans[k] for v, k in chosen.items()}, section


def _profile(spans: np.ndarray, weights: np.ndarray, width: float) -> Points:
    """Points across one view. A span is worth its weight, and going beyond it costs as much."""
    x = np.arange(1, max(width, 2), 2.0)
    densities = 2 * weights / (spans[:, 1] - spans[:, 0])
    inside = (x >= spans[:, :1]) & (x < spans[:, 1:])
    gain = (densities[:, None] * inside).max(axis=0, initial=0)
    values = np.where(gain > 0, gain, -densities.max(initial=2 * _EMPTY / width))
    return Points(np.column_stack([x, 0 * x]), values, (_CELL, int(width)))
