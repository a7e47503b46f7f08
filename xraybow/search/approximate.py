"""The multi-view search of Bastan, Byeon and Breuel (2013, section 4.1).

Views that look from nearly the same side see nearly the same width. So the search is first
over (cx, cy, cz, w, h) in those close views; their boxes are then refined, and each remaining
view is searched around the centre for its own width.
"""

import math
from collections.abc import Sequence

import numpy as np

from xraybow.core import boxes
from xraybow.core.errors import InputError
from xraybow.core.geometry import Geometry
from xraybow.search.grid import Points, SizeLimits, checked_points
from xraybow.search.multi import Linked, best_linked_boxes
from xraybow.search.refinement import Edges, around, best_among

CLOSE_DEGREES = 40
LEEWAY = 0.1
"""How far refinement may move each edge, as a share of the box's size."""


def close_views(geometry: Geometry) -> list[int]:
    """The views whose rays cross the tunnel within `CLOSE_DEGREES` of the first view's."""
    middle = boxes.centres(geometry.tunnel)
    normals = np.array([view.normals(view.project(middle)) for view in geometry.views])
    return np.flatnonzero(abs(normals @ normals[0]) >= np.cos(np.radians(CLOSE_DEGREES))).tolist()


def approximate_linked_boxes(
    views: Sequence[Points],
    geometry: Geometry,
    k: int = 1,
    *,
    limits: Sequence[SizeLimits] | None = None,
    threshold: float = -math.inf,
    cell: float = 4,
    step_mm: float = 4,
) -> list[Linked]:
    """Up to `k` objects by the paper's approximation. Arguments are as in `best_linked_boxes`."""
    if len(geometry.views) != len(views):
        raise InputError("the paper's multi-view search needs every view's projection")
    views = [checked_points(*view) for view in views]
    limits = limits or [SizeLimits()] * len(views)
    close = close_views(geometry)
    rough = best_linked_boxes(
        [views[v] for v in close],
        geometry.select_views(close),
        k,
        limits=[limits[v] for v in close],
        cell=cell,
        step_mm=step_mm,
        circular=True,
    )
    found = [_complete(each, close, views, geometry, limits, cell) for each in rough]
    return sorted((each for each in found if each.score > threshold), key=lambda each: -each.score)


def _complete(
    rough: Linked,
    close: Sequence[int],
    views: Sequence[Points],
    geometry: Geometry,
    limits: Sequence[SizeLimits],
    cell: float,
) -> Linked:
    """Refine the close views' boxes, and find the others'."""
    belt = geometry.on_belt(rough.boxes[0], close[0])[1::2]
    found = []
    for number, view in enumerate(views):
        if number in close:
            box = rough.boxes[close.index(number)]
            across = around(geometry.to_belt(box)[::2], cell, LEEWAY)
        else:
            across = _either_side(rough, number, view, geometry, limits[number], cell)
        along = around(belt + geometry.offset(number), cell, LEEWAY)
        box, score = best_among(geometry.to_belt(view.xy), view.weights, across, along)
        found.append((boxes.clip(geometry.to_belt(box), view.shape), score))
    linked, scores = zip(*found)
    return Linked(linked, sum(scores), rough.box_3d)


def _either_side(
    rough: Linked, number: int, view: Points, geometry: Geometry, limits: SizeLimits, cell: float
) -> Edges:
    """The left and right edges to try in a remaining view."""
    side = geometry.to_belt(view.shape[::-1])[0]
    if rough.box_3d is None:  # a single close view gives no depth
        edges = np.arange(math.ceil(side / cell) + 1.0) * cell
        return edges[:-1], edges[1:]
    least, most = limits.to_belt(geometry).width
    middle = geometry.views[number].project(boxes.centres(rough.box_3d)[:2])
    reach = np.arange(max(least, cell) / 2, max(min(most, side), least, cell) / 2 + cell / 2, cell)
    return middle - reach[::-1], middle + reach
