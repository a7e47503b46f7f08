"""From a scanner's geometry to the tables of cross-sections that the 3D search walks."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations, product

import numpy as np

from xraybow.core.errors import InputError
from xraybow.core.geometry import Geometry, Projection
from xraybow.search.max_subarray import Section

_MAX_CENTRES = 2_000_000


@dataclass(frozen=True, eq=False)
class Tunnel:
    """The tunnel on a square grid of `centres`, and each view cut into cells of equal angle.

    `boundaries[v]` are the image columns between view v's cells. At the middle of the tunnel
    a cell is one grid step wide.
    """

    centres: np.ndarray
    boundaries: tuple[np.ndarray, ...]
    section: Section

    def cross_section(self, centre: int, half_widths: np.ndarray) -> np.ndarray:
        """The upright `(x0, y0, x1, y1)` around the ellipse with these half widths in cells."""
        references = self.section.order[: self.section.references]
        squares = np.zeros(3)
        squares[: len(references)] = half_widths[references] ** 2
        reach = np.sqrt((self.section.to_matrix[centre] @ squares)[::2].clip(0))
        return np.r_[self.centres[centre] - reach, self.centres[centre] + reach]


@lru_cache(maxsize=16)
def tunnel(geometry: Geometry, step: float, circular: bool = False) -> Tunnel:
    """The tables for a grid of `step` millimetres, and for ellipses or only circles."""
    x0, y0, x1, y1 = geometry.tunnel
    if (x1 - x0) * (y1 - y0) > _MAX_CENTRES * step**2:
        raise InputError(f"steps of {step:g} mm cut the tunnel into over {_MAX_CENTRES:,} cells")
    axes = (np.arange(a + min(step, b - a) / 2, b, step) for a, b in ((x0, x1), (y0, y1)))
    centres = np.dstack(np.meshgrid(*axes)).reshape(-1, 2)
    boundaries = tuple(_boundaries(view, geometry.tunnel, step) for view in geometry.views)

    # Each view's cell coordinate at each centre, and its gradient in cells per millimetre.
    places, gradients = [], []
    for view, columns in zip(geometry.views, boundaries):
        here, *nudged = (
            np.interp(view.project(centres + nudge), columns, np.arange(len(columns)))
            for nudge in ((0, 0), (step / 4, 0), (0, step / 4))
        )
        places.append(here)
        gradients.append((np.column_stack(nudged) - here[:, None]) * 4 / step)
    middles = np.rint(np.column_stack(places)).astype(np.int32)
    by_ray = np.argsort(middles[:, 0], kind="stable")
    centres, middles = centres[by_ray], middles[by_ray]
    gx, gy = np.stack(gradients, axis=1)[by_ray].transpose(2, 0, 1)
    from_matrix = np.dstack([gx * gx, 2 * gx * gy, gy * gy])

    count = 1 if circular else min(len(boundaries), 3)
    references = _most_spread(from_matrix.mean(axis=0), count)
    to_matrix = np.zeros((len(centres), 3, 3))
    if count == 3:
        to_matrix = np.linalg.pinv(from_matrix[:, references])
    else:
        # The widths leave the ellipse open. Take the one nearest to a circle of their mean.
        rows = from_matrix[:, references]
        circle = np.array([1.0, 0, 1])[:, None] / (rows @ [1.0, 0, 1])[:, None].clip(1e-12) / count
        to_matrix[..., :count] = circle + np.linalg.pinv(rows) @ (np.eye(count) - rows @ circle)
    order = np.array([*references, *(v for v in range(len(boundaries)) if v not in references)])
    rays = np.searchsorted(middles[:, 0], np.arange(len(boundaries[0]) + 1))
    section = Section(middles, rays, order, count, to_matrix, from_matrix @ to_matrix)
    return Tunnel(centres, boundaries, section)


def _boundaries(view: Projection, extent: tuple[float, ...], step: float) -> np.ndarray:
    corners = view.project(list(product(extent[::2], extent[1::2])))
    columns = np.linspace(corners.min(), corners.max(), 2048)
    middle = np.add(extent[:2], extent[2:]) / 2
    # Distance from the middle is range times the sine of the angle; undo the sine.
    cosines = view.normals(columns[1:]) @ view.normals(view.project(middle))
    arc = np.r_[0, np.abs(np.diff(view.distances(columns, middle)) / cosines).cumsum()]
    return np.interp(np.arange(0, arc[-1] + step, step), arc, columns)


def _most_spread(rows: np.ndarray, count: int) -> list[int]:
    """The views whose widths pin the ellipse down best."""
    if count == 1:
        return [0]
    choices = (list(views) for views in combinations(range(len(rows)), count))
    return max(choices, key=lambda views: np.linalg.det(rows[views] @ rows[views].T))
