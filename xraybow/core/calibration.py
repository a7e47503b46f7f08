"""A scanner's geometry from markers whose place in the tunnel is known.

Across the belt each view is a 1D projective camera: `column = (p . X) / (q . X)` for the
homogeneous position `X = (x, y, 1)`. The direct linear transform gives a first `p` and `q`, and
least squares on the reprojection error refines them (Hartley and Zisserman, 2004, chapter 7).
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

from xraybow.core.errors import InputError
from xraybow.core.geometry import Geometry, Projective

_UNKNOWNS = 5  # of a 2x3 matrix, up to scale
_FOLDS = 10
_TUNNEL_MARGIN = 0.25  # of the markers' extent, on each side


class Markers(NamedTuple):
    """One row per sighting: the marker's name, the view, (x, y) in mm, and (column, row)."""

    names: np.ndarray
    views: np.ndarray
    xy: np.ndarray
    pixels: np.ndarray


class Residual(NamedTuple):
    """One view's RMS error across the belt, in pixels: of the fit, and at places left out."""

    markers: int
    fitted: float
    left_out: float


def calibrate(
    markers: Markers,
    belt_axis: str = "rows",
    mm_per_line: float | None = None,
    tunnel: Sequence[float] | None = None,
) -> tuple[Geometry, list[Residual]]:
    """Fit each view a projective map, and its offset along the belt from the first view.

    Parameters
    ----------
    markers : Markers
        The sightings. Each view needs markers in seven or more places.
    belt_axis : {"rows", "columns"}
        As in `Geometry`.
    mm_per_line : float, optional
        Belt travel per image line.
    tunnel : sequence of 4 floats, optional
        `(x0, y0, x1, y1)` in millimetres. By default, the markers' extent with a margin.

    Returns
    -------
    geometry : Geometry
        The scanner.
    residuals : list of Residual
        Each view's reprojection error.
    """
    across, along = Geometry(belt_axis).to_belt(markers.pixels).T
    projections, offsets, residuals = [], [], []
    numbers = np.unique(markers.views)
    first = markers.views == numbers[0]
    for number in numbers:
        seen = markers.views == number
        xy, columns = markers.xy[seen], across[seen]
        # Repeated scans put markers in the same place; those are left out together.
        place = np.unique(xy, axis=0, return_inverse=True)[1].reshape(-1)
        if place.max() < _UNKNOWNS + 1 or np.linalg.matrix_rank(xy - xy.mean(axis=0)) < 2:
            raise InputError(
                f"view {number} needs markers in {_UNKNOWNS + 2} or more places, not on one line"
            )
        projections.append(fit_projection(xy, columns))
        errors = np.empty(len(xy))
        for fold in np.unique(place % _FOLDS):
            held_out = place % _FOLDS == fold
            projection = fit_projection(xy[~held_out], columns[~held_out])
            errors[held_out] = projection.project(xy[held_out]) - columns[held_out]
        fitted = projections[-1].project(xy) - columns
        residuals.append(Residual(len(xy), _rms(fitted), _rms(errors)))
        _, own, in_first = np.intersect1d(
            markers.names[seen], markers.names[first], return_indices=True
        )
        if not len(own):
            raise InputError(f"view {number} shares no marker with view {numbers[0]}")
        offsets.append(float(np.median(along[seen][own] - along[first][in_first])))
    if tunnel is None:
        margin = _TUNNEL_MARGIN * np.ptp(markers.xy, axis=0)
        tunnel = np.r_[markers.xy.min(axis=0) - margin, markers.xy.max(axis=0) + margin].tolist()
    geometry = Geometry(belt_axis, mm_per_line, tuple(tunnel), tuple(projections), tuple(offsets))
    return geometry, residuals


def fit_projection(xy: np.ndarray, columns: np.ndarray) -> Projective:
    """The map of the least squared error in pixels, started from the linear solution."""
    centre, scale = xy.mean(axis=0), xy.std()
    points = np.column_stack([(xy - centre) / scale, np.ones(len(xy))])
    design = np.hstack([points, -columns[:, None] * points[:, :2]])
    start = np.linalg.lstsq(design, columns)[0]

    def errors(parameters: np.ndarray) -> np.ndarray:
        return points @ parameters[:3] / (points[:, :2] @ parameters[3:] + 1) - columns

    matrix = np.append(least_squares(errors, start, x_scale="jac").x, 1).reshape(2, 3)
    matrix[:, :2] /= scale
    matrix[:, 2] -= matrix[:, :2] @ centre
    return Projective(tuple(map(tuple, matrix.tolist())))


def _rms(errors: np.ndarray) -> float:
    return float(np.sqrt(np.mean(errors**2)))
