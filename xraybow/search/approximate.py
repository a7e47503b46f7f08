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
from xraybow.search.multi import LinkedBoxes, best_linked_boxes
from xraybow.search.refinement import Edges, best_candidate, candidate_edges

CLOSE_DEGREES = 40
REFINEMENT_RANGE = 0.1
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
) -> list[LinkedBoxes]:
    """Find objects in all views by searching the close views first, as the paper does.

    Parameters
    ----------
    views : sequence of Points
        Each view's `(xy, weights, shape)`.
    geometry : Geometry
        The scanner, with every view's projection.
    k : int
        The most objects to find; see `best_boxes` for how they follow each other.
    limits : sequence of SizeLimits, optional
        Each view's sizes. With projections, widths are those at the tunnel's middle.
    threshold : float
        Only objects that score above this are wanted.
    cell : float
        The resolution in pixels along the belt and, without projections, across it.
    step_mm : float
        With projections, the resolution of the cross-section's centre and outline.

    Returns
    -------
    list of LinkedBoxes
        Up to `k` objects, best first.

    References
    ----------
    .. [1] M. Bastan, W. Byeon and T. Breuel, "Object recognition in multi-view dual energy X-ray
           images", BMVC, 2013, section 4.1.
    """
    if len(geometry.views) != len(views):
        raise InputError("the paper's multi-view search needs every view's projection")
    views = [checked_points(*view) for view in views]
    limits = limits or [SizeLimits()] * len(views)
    close = close_views(geometry)
    coarse = best_linked_boxes(
        [views[v] for v in close],
        geometry.select_views(close),
        k,
        limits=[limits[v] for v in close],
        cell=cell,
        step_mm=step_mm,
        circular=True,
    )
    found = [_refine_and_extend(each, close, views, geometry, limits, cell) for each in coarse]
    return sorted((each for each in found if each.score > threshold), key=lambda each: -each.score)


def _refine_and_extend(
    coarse: LinkedBoxes,
    close: Sequence[int],
    views: Sequence[Points],
    geometry: Geometry,
    limits: Sequence[SizeLimits],
    cell: float,
) -> LinkedBoxes:
    """Refine the close views' boxes, and find the others'."""
    belt = geometry.on_belt(coarse.boxes[0], close[0])[1::2]
    found = []
    for number, view in enumerate(views):
        if number in close:
            box = coarse.boxes[close.index(number)]
            across = candidate_edges(geometry.to_belt(box)[::2], cell, REFINEMENT_RANGE)
        else:
            across = _edges_about_centre(coarse, number, view, geometry, limits[number], cell)
        along = candidate_edges(belt + geometry.offset(number), cell, REFINEMENT_RANGE)
        box, score = best_candidate(geometry.to_belt(view.xy), view.weights, across, along)
        found.append((boxes.clip(geometry.to_belt(box), view.shape), score))
    linked, scores = zip(*found)
    return LinkedBoxes(linked, sum(scores), coarse.box_3d)


def _edges_about_centre(
    coarse: LinkedBoxes,
    number: int,
    view: Points,
    geometry: Geometry,
    limits: SizeLimits,
    cell: float,
) -> Edges:
    """The left and right edges to try in a remaining view."""
    side = geometry.to_belt(view.shape[::-1])[0]
    if coarse.box_3d is None:  # a single close view gives no depth
        edges = np.arange(math.ceil(side / cell) + 1.0) * cell
        return edges[:-1], edges[1:]
    least, most = limits.to_belt(geometry).width
    middle = geometry.views[number].project(boxes.centres(coarse.box_3d)[:2])
    min_width = max(least, cell)
    max_width = max(min(most, side), min_width)
    half_widths = np.arange(min_width / 2, max_width / 2 + cell / 2, cell)
    return middle - half_widths[::-1], middle + half_widths
