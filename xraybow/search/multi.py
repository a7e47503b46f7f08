"""One object's boxes in all the views of a bag, found together."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from xraybow.core import boxes
from xraybow.core.boxes import Box
from xraybow.core.errors import InputError
from xraybow.core.geometry import Geometry
from xraybow.search.grid import Grid, Points, SizeLimits, cell_limits, checked_points
from xraybow.search.sections import tunnel


@dataclass(frozen=True)
class Linked:
    """One object: a box per view, and the sum of their scores.

    `box_3d` is `(x0, y0, z0, x1, y1, z1)` in millimetres, with z in image lines if the belt's
    speed is unknown. It is `None` without the views' projections. `gap` is as in `Found`.
    """

    boxes: tuple[Box, ...]
    score: float
    box_3d: Box | None = None
    gap: float = 0.0


def best_linked_boxes(
    views: Sequence[Points],
    geometry: Geometry | None = None,
    k: int = 1,
    *,
    limits: Sequence[SizeLimits] | None = None,
    threshold: float = -math.inf,
    cell: float = 4,
    step_mm: float = 4,
    circular: bool = False,
    max_nodes: int | None = None,
) -> list[Linked]:
    """Up to `k` objects, best first, each exact; see `best_boxes` for how they follow.

    The boxes share their interval along the belt. If `geometry` holds the views' projections,
    they also outline one elliptical cross-section.

    Parameters
    ----------
    views : each view's `(xy, weights, shape)`.
    limits : each view's sizes. With projections, widths are those at the tunnel's middle.
    cell : the resolution in pixels along the belt and, without projections, across it.
    step_mm : with projections, the resolution of the cross-section's centre and outline.
    circular : allow only round cross-sections, so that the views share one width.
    """
    geometry = geometry or Geometry()
    views = [checked_points(*view) for view in views]
    limits = limits or [SizeLimits()] * len(views)
    for name, given in (("geometry", geometry.views or geometry.offsets), ("limits", limits)):
        if given and len(given) != len(views):
            raise InputError(f"there are {len(views)} views, but {name} for {len(given)}")
    if not (views and cell > 0 and step_mm > 0):
        raise InputError("the search needs at least one view, and a positive cell and step_mm")
    limits = [each.to_belt(geometry) for each in limits]
    offsets = np.array([geometry.offset(v) for v in range(len(views))])
    across, lines = geometry.to_belt([view.shape[::-1] for view in views]).T
    space = tunnel(geometry, step_mm, circular) if len(geometry.views) > 1 else None
    if space is None:
        boundaries = tuple(np.arange(math.ceil(side / cell) + 1) * cell for side in across)
    else:
        boundaries = space.boundaries

    # Lines are counted from where the first view starts.
    shifts = offsets - offsets[0]
    places = []
    for view, columns, shift in zip(views, boundaries, shifts):
        x, y = geometry.to_belt(view.xy).T
        column = np.searchsorted(columns, x, side="right") - 1
        places.append(np.column_stack([column, (y - shift) / cell]))
    height = math.ceil((lines - shifts).max() / cell)
    grid = Grid(places, [view.weights for view in views], [len(c) - 1 for c in boundaries], height)
    allowed = cell_limits(limits, [np.median(np.diff(c)) for c in boundaries], cell)

    found: list[Linked] = []
    while len(found) < k:
        floor = max(threshold, 0) if found else threshold
        optimum = grid.search(allowed, floor, max_nodes, section=space.section if space else None)
        if optimum.boxes is None:
            break
        grid.spend(optimum.boxes)
        interval = optimum.boxes[0, 1::2] * cell
        linked = []
        for view, columns, shift, cells in zip(views, boundaries, shifts, optimum.boxes):
            (left, right), (top, bottom) = columns[cells[::2]], interval + shift
            linked.append(boxes.clip(geometry.to_belt([left, top, right, bottom]), view.shape))
        solid = None
        if space is not None:
            section = space.cross_section(optimum.centre, boxes.sizes(optimum.boxes)[:, 0] / 2)
            solid = geometry.solid(section, interval - offsets[0])
        found.append(Linked(tuple(linked), optimum.score, solid, optimum.gap))
    return found
