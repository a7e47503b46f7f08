"""From a scanner's geometry to the tables that the search over `ellipses` walks."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations, product

import numpy as np

from xraybow.core.errors import InputError
from xraybow.core.geometry import Geometry, Projection
from xraybow.search.ellipses import EllipseTables

_MAX_CENTRES = 2_000_000


@dataclass(frozen=True, eq=False)
class TunnelGrid:
    """The tunnel on a square grid of `centres`, and each view cut into cells of equal angle.

    `boundaries[v]` are the image columns between view v's cells. At the middle of the tunnel
    a cell is one grid step wide.
    """

    centres: np.ndarray
    boundaries: tuple[np.ndarray, ...]
    ellipses: EllipseTables

    def cross_section(self, centre: int, half_widths: np.ndarray) -> np.ndarray:
        """The upright `(x0, y0, x1, y1)` around the ellipse with these half widths in cells."""
        references = self.ellipses.view_order[: self.ellipses.n_references]
        squares = np.zeros(3)
        squares[: len(references)] = half_widths[references] ** 2
        half_extent = np.sqrt((self.ellipses.to_matrix[centre] @ squares)[::2].clip(0))
        return np.r_[self.centres[centre] - half_extent, self.centres[centre] + half_extent]


@lru_cache(maxsize=16)
def tunnel_grid(geometry: Geometry, step: float, circular: bool = False) -> TunnelGrid:
    """The tables for a grid of `step` millimetres, and for ellipses or only circles."""
    x0, y0, x1, y1 = geometry.tunnel
    if (x1 - x0) * (y1 - y0) > _MAX_CENTRES * step**2:
        raise InputError(f"steps of {step:g} mm cut the tunnel into over {_MAX_CENTRES:,} cells")
    axes = (np.arange(a + min(step, b - a) / 2, b, step) for a, b in ((x0, x1), (y0, y1)))
    centres = np.dstack(np.meshgrid(*axes)).reshape(-1, 2)
    boundaries = tuple(_cell_boundaries(view, geometry.tunnel, step) for view in geometry.views)

    # Each view's cell coordinate at each centre, and its gradient in cells per millimetre.
    coordinates, gradients = [], []
    for view, columns in zip(geometry.views, boundaries):
        here, *shifted = (
            np.interp(view.project(centres + shift), columns, np.arange(len(columns)))
            for shift in ((0, 0), (step / 4, 0), (0, step / 4))
        )
        coordinates.append(here)
        gradients.append((np.column_stack(shifted) - here[:, None]) * 4 / step)
    projections = np.rint(np.column_stack(coordinates)).astype(np.int32)
    by_ray = np.argsort(projections[:, 0], kind="stable")
    centres, projections = centres[by_ray], projections[by_ray]
    gx, gy = np.stack(gradients, axis=1)[by_ray].transpose(2, 0, 1)
    from_matrix = np.dstack([gx * gx, 2 * gx * gy, gy * gy])

    n_references = 1 if circular else min(len(boundaries), 3)
    references = _best_conditioned_views(from_matrix.mean(axis=0), n_references)
    to_matrix = np.zeros((len(centres), 3, 3))
    if n_references == 3:
        to_matrix = np.linalg.pinv(from_matrix[:, references])
    else:
        # The widths leave the ellipse open. Take the one nearest to a circle of their mean.
        rows = from_matrix[:, references]
        identity = np.array([1.0, 0, 1])
        circle = identity[:, None] / (rows @ identity)[:, None].clip(1e-12) / n_references
        correction = np.linalg.pinv(rows) @ (np.eye(n_references) - rows @ circle)
        to_matrix[..., :n_references] = circle + correction
    order = np.array([*references, *(v for v in range(len(boundaries)) if v not in references)])
    ray_starts = np.searchsorted(projections[:, 0], np.arange(len(boundaries[0]) + 1))
    to_squares = from_matrix @ to_matrix
    tables = EllipseTables(projections, ray_starts, order, n_references, to_matrix, to_squares)
    return TunnelGrid(centres, boundaries, tables)


def _cell_boundaries(view: Projection, extent: tuple[float, ...], step: float) -> np.ndarray:
    corners = view.project(list(product(extent[::2], extent[1::2])))
    columns = np.linspace(corners.min(), corners.max(), 2048)
    middle = np.add(extent[:2], extent[2:]) / 2
    # Distance from the middle is range times the sine of the angle; undo the sine.
    cosines = view.normals(columns[1:]) @ view.normals(view.project(middle))
    arc = np.r_[0, np.abs(np.diff(view.distances(columns, middle)) / cosines).cumsum()]
    return np.interp(np.arange(0, arc[-1] + step, step), arc, columns)


def _best_conditioned_views(rows: np.ndarray, n_references: int) -> list[int]:
    """The views whose widths pin the ellipse down best."""
    if n_references == 1:
        return [0]
    choices = (list(views) for views in combinations(range(len(rows)), n_references))
    return max(choices, key=lambda views: np.linalg.det(rows[views] @ rows[views].T))
