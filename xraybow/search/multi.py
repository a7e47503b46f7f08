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
from xraybow.search.tunnel_grid import tunnel_grid


@dataclass(frozen=True)
class LinkedBoxes:
    """One object, found in all the views of a bag.

    Parameters
    ----------
    boxes : tuple of boxes
        One half-open `(x0, y0, x1, y1)` per view.
    score : float
        The sum of their scores.
    box_3d : tuple of 6 floats, or None
        `(x0, y0, z0, x1, y1, z1)` in millimetres, with z in image lines if the belt's speed is
        unknown. It is `None` without the views' projections.
    gap : float
        As in `ScoredBox`.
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
) -> list[LinkedBoxes]:
    """Find the objects of the highest total weight over all views. The answer is exact.

    An object's boxes share their interval along the belt. If `geometry` holds the views'
    projections, they also outline one elliptical cross-section.

    Parameters
    ----------
    views : sequence of Points
        Each view's `(xy, weights, shape)`.
    geometry : Geometry, optional
        The scanner. By default, image rows follow each other along the belt.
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
    circular : bool
        Allow only round cross-sections, so that the views share one width.
    max_nodes : int, optional
        Stop after about this many nodes of the search, and report the remaining `gap`.

    Returns
    -------
    list of LinkedBoxes
        Up to `k` objects, best first.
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
    tunnel = tunnel_grid(geometry, step_mm, circular) if len(geometry.views) > 1 else None
    if tunnel is None:
        boundaries = tuple(np.arange(math.ceil(side / cell) + 1) * cell for side in across)
    else:
        boundaries = tunnel.boundaries

    # Lines are counted from where the first view starts.
    shifts = offsets - offsets[0]
    positions = []
    for view, columns, shift in zip(views, boundaries, shifts):
        x, y = geometry.to_belt(view.xy).T
        column = np.searchsorted(columns, x, side="right") - 1
        positions.append(np.column_stack([column, (y - shift) / cell]))
    height = math.ceil((lines - shifts).max() / cell)
    widths = [len(columns) - 1 for columns in boundaries]
    grid = Grid(positions, [view.weights for view in views], widths, height)
    cell_widths = [np.median(np.diff(columns)) for columns in boundaries]
    allowed = cell_limits(limits, cell_widths, cell)
    ellipses = tunnel.ellipses if tunnel else None

    found: list[LinkedBoxes] = []
    while len(found) < k:
        min_score = max(threshold, 0) if found else threshold
        optimum = grid.search(allowed, min_score, max_nodes, ellipses=ellipses)
        if optimum.boxes is None:
            break
        grid.suppress(optimum.boxes)
        interval = optimum.boxes[0, 1::2] * cell
        linked = []
        for view, columns, shift, cells in zip(views, boundaries, shifts, optimum.boxes):
            left, right = columns[cells[::2]]
            top, bottom = interval + shift
            linked.append(boxes.clip(geometry.to_belt([left, top, right, bottom]), view.shape))
        box_3d = None
        if tunnel is not None:
            section = tunnel.cross_section(optimum.centre, boxes.sizes(optimum.boxes)[:, 0] / 2)
            box_3d = geometry.solid(section, interval - offsets[0])
        found.append(LinkedBoxes(tuple(linked), optimum.score, box_3d, optimum.gap))
    return found
