"""Joining the objects that each view of a bag shows.

The strongest object that is left leads. The objects of other views that share its stretch of
the belt become weights across the belt, and the multi-view search picks those that can be one
solid. The views then agree on the stretch, and the solid scores their root mean square.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from xraybow import boxes
from xraybow.boxes import Box
from xraybow.geometry import Geometry
from xraybow.scan import Annotation, Scan
from xraybow.search import Points, best_linked_boxes

_SAME_STRETCH, _SAME_PLACE = 0.55, 0.15  # least overlaps along and across the belt
_SAME_OBJECT = 0.4
_UNPROVEN_TRUST = 0.5
_LEAST_LEADER = 0.02
_LEAST_COMPLETION = 0.03
_CELL = 4
_EMPTY = 0.02  # what a view without evidence charges for a box as wide as the image

Solid = tuple[float, dict[int, Box], Box | None]
"""A score, a box for each view that places the object, and its 3D box."""


class Tally(NamedTuple):
    """The objects of one class in one view, best first."""

    boxes: np.ndarray
    scores: np.ndarray

    def within(self, shape: tuple[int, int], count: int) -> "Tally":
        """The best `count`, clipped to an image of this (height, width)."""
        corners = self.boxes.astype(float).clip(0, shape[::-1] * 2)
        kept = np.flatnonzero((boxes.sizes(corners) > 0).all(axis=1))[:count]
        return Tally(corners[kept], self.scores[kept].astype(float))


def link(
    views: Sequence[Tally],
    shapes: Sequence[tuple[int, int]],
    geometry: Geometry,
    step_mm: float,
    unproven: Collection[int] = (),
) -> Iterator[Solid]:
    """The objects of one class, from each view's own. The `unproven` views have less say."""
    trust = np.array([_UNPROVEN_TRUST if v in unproven else 1 for v in range(len(views))])
    owners = np.repeat(np.arange(len(views)), [len(view.scores) for view in views])
    scores = np.concatenate([view.scores for view in views]) * trust[owners]
    corners = np.vstack([_on_belt(view.boxes, geometry, v) for v, view in enumerate(views)])
    across, along, free = corners[:, ::2], corners[:, 1::2], np.ones(len(scores), bool)
    widths = geometry.to_belt([shape[::-1] for shape in shapes])[:, 0]
    section = replace(geometry, belt_axis="rows", offsets=())

    def search(
        members: np.ndarray, weights: np.ndarray, circular: bool
    ) -> tuple[np.ndarray, Box | None]:
        points = [
            _profile(across[members[own]], weights[own], width)
            for own, width in zip(owners[members] == np.arange(len(views))[:, None], widths)
        ]
        (found,) = best_linked_boxes(
            points, section, cell=_CELL, step_mm=step_mm, circular=circular
        )
        return np.array(found.boxes)[:, ::2], found.box_3d

    for leader in np.argsort(-scores, kind="stable"):
        if scores[leader] < _LEAST_LEADER:
            break
        if not free[leader]:
            continue
        agreement = boxes.overlap(along[leader], along)
        rivals = np.flatnonzero(free & (owners != owners[leader]) & (agreement > _SAME_STRETCH))
        members, spans, solid = np.array([leader]), {}, None
        if len(rivals):
            weights = np.r_[len(views), np.sqrt(scores[rivals]) * agreement[rivals]]
            found, solid = search(np.r_[leader, rivals], weights, len(set(owners[rivals])) < 2)
            fits = boxes.overlap(across[rivals], found[owners[rivals]])
            order = np.argsort(-fits * weights[1:])
            rivals = rivals[order][fits[order] > _SAME_PLACE]
            members = np.r_[leader, rivals[np.unique(owners[rivals], return_index=True)[1]]]
            if len(members) == 1:
                solid = None
            elif solid:
                spans = dict(enumerate(found))
        free[members] = False
        spans |= dict(zip(owners[members].tolist(), across[members]))
        start, stop = np.average(along[members], 0, scores[members] ** 2)
        for v, (left, right) in spans.items():
            free &= (owners != v) | (
                boxes.overlap(corners, (left, start, right, stop)) < _SAME_OBJECT
            )
        placed = {
            v: boxes.clip(_in_image([left, start, right, stop], geometry, v), shapes[v])
            for v, (left, right) in sorted(spans.items())
        }
        if solid:
            z0, z1 = (float(z) * (geometry.mm_per_line or 1) for z in (start, stop))
            solid = (*solid[:2], z0, *solid[3:5], z1)
        support = scores[members] * agreement[members]
        yield float(np.sqrt(support @ support / (trust @ trust))), placed, solid


def complete(
    scan: Scan, view: int, found: Mapping[str, Tally], shape: tuple[int, int]
) -> tuple[Annotation, ...]:
    """Model-labelled boxes for a view that nobody annotated, from the objects of the others.

    Where nothing was found on an object's stretch of the belt, it stays without a box.
    """
    source = max(range(len(scan.views)), key=lambda v: len(scan.views[v].objects or ()))
    geometry, objects = scan.geometry, []
    for item in (each for each in scan.views[source].objects or () if each.label in found):
        _, start, _, stop = _on_belt(np.array(item.box), geometry, source)
        corners, scores = found[item.label]
        corners = _on_belt(corners, geometry, view)
        agreement = boxes.overlap((start, stop), corners[:, 1::2])
        fits = scores * agreement * (agreement > _SAME_STRETCH)
        boxed = item.boxed and bool(fits.max(initial=0) > _LEAST_COMPLETION)
        left, right = corners[fits.argmax(), ::2] if boxed else (0, np.inf)
        box = boxes.clip(_in_image([left, start, right, stop], geometry, view), shape)
        if boxes.sizes(box).all():
            objects.append(replace(item, box=box, boxed=boxed))
    return tuple(objects)


def _on_belt(corners: np.ndarray, geometry: Geometry, view: int) -> np.ndarray:
    return geometry.to_belt(corners) - geometry.offset(view) * np.array([0, 1, 0, 1])


def _in_image(box: Sequence[float], geometry: Geometry, view: int) -> np.ndarray:
    return geometry.to_belt(box + geometry.offset(view) * np.array([0, 1, 0, 1]))


def _profile(spans: np.ndarray, weights: np.ndarray, width: float) -> Points:
    """Points across one view. A span is worth its weight, and going beyond it costs as much."""
    x = np.arange(1, max(width, 2), 2.0)
    densities = 2 * weights / (spans[:, 1] - spans[:, 0])
    inside = (x >= spans[:, :1]) & (x < spans[:, 1:])
    gain = (densities[:, None] * inside).max(axis=0, initial=0)
    values = np.where(gain > 0, gain, -densities.max(initial=2 * _EMPTY / width))
    return Points(np.column_stack([x, 0 * x]), values, (_CELL, int(width)))
