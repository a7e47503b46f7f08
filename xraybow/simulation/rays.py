"""Exact path lengths of a fan beam through solids, one image row per slice of the belt.

Each ray is moved into a solid's own coordinates, where the solid is the cube [-1, 1]^3 cut by a
quadric. The slab method (Kay and Kajiya, 1986) gives the ray's interval in the cube, and a
quadratic gives its interval in the quadric. The length of their intersection, times the solid's
attenuation coefficient, adds to the pixel.
"""

import numpy as np

from xraybow._runtime.jit import allocating_inline, compiled, inline
from xraybow.core.geometry import FanBeam
from xraybow.simulation.solids import QUADRICS, Solids

_CORNERS = np.array([(x, y, z) for x in (-1, 1) for y in (-1, 1) for z in (-1, 1)], float)
_LANES = 8  # columns are cast in whole vectors
# The rows of `local`, which holds each column's ray in a solid's coordinates.
_ORIGIN, _DIRECTION, _INVERSE_DIRECTION, _INVERSE_CURVATURE = 0, 3, 6, 9


def cast(solids: Solids, view: FanBeam, rows: int, mm_per_row: float) -> np.ndarray:
    """Soft and hard attenuation along every ray, as `(2, rows, view.width)` float32."""
    corners = solids.centres[:, None] + _CORNERS @ solids.axes
    columns, lines = view.project(corners[..., :2]), corners[..., 2] / mm_per_row
    windows = np.column_stack(
        [columns.min(axis=1), lines.min(axis=1), columns.max(axis=1) + 1, lines.max(axis=1) + 1]
    )
    windows = windows.clip(0, [view.width, rows] * 2).astype(np.intp)
    rays = view.elements(np.arange(view.width) + 0.5) - view.source
    rays /= np.linalg.norm(rays, axis=1, keepdims=True)
    # Half axes are orthogonal, so scaling them inverts the map from the unit cube.
    to_unit = solids.axes / (solids.axes**2).sum(axis=2, keepdims=True)
    sources = [*view.source, mm_per_row / 2] - solids.centres
    total = np.zeros((2, rows, view.width), np.float32)
    quadrics, mu = QUADRICS[solids.shapes].astype(np.float32), solids.mu.astype(np.float32)
    _cast(rays, sources, to_unit, quadrics, mu, windows, mm_per_row, total)
    return total


@compiled
def _cast(
    rays: np.ndarray,
    sources: np.ndarray,
    to_unit: np.ndarray,
    quadrics: np.ndarray,
    mu: np.ndarray,
    windows: np.ndarray,
    mm_per_row: float,
    total: np.ndarray,
) -> None:
    local = np.empty((10, len(rays)), np.float32)
    row_step = np.empty(3, np.float32)
    for i in range(len(sources)):
        left, top, right, bottom = windows[i]
        right = min(right + (left - right) % _LANES, len(rays))
        x, y, z = sources[i]
        z += top * mm_per_row
        for column in range(left, right):
            dx, dy = rays[column]
            # Rays start beside the solid: from the source, float32 would lose thin parts.
            nearest = -(x * dx + y * dy)
            curvature = 1e-12
            for axis in range(3):
                mx, my, mz = to_unit[i, axis]
                direction = mx * dx + my * dy + 1e-12
                origin = mx * x + my * y + mz * z + nearest * direction
                local[_ORIGIN + axis, column - left] = origin
                local[_DIRECTION + axis, column - left] = direction
                local[_INVERSE_DIRECTION + axis, column - left] = 1 / direction
                curvature += quadrics[i, axis] * direction**2
            local[_INVERSE_CURVATURE, column - left] = 1 / curvature
        for axis in range(3):
            row_step[axis] = to_unit[i, axis, 2] * mm_per_row
        _add_chords(local, row_step, quadrics[i], mu[i], total, left, top, right, bottom)


@inline
def _slab_interval(origin: np.float32, inverse: np.float32) -> tuple[np.float32, np.float32]:
    middle = -origin * inverse
    return middle - abs(inverse), middle + abs(inverse)


@allocating_inline
def _add_chords(
    local: np.ndarray,
    row_step: np.ndarray,
    quadric: np.ndarray,
    mu: np.ndarray,
    total: np.ndarray,
    left: int,
    top: int,
    right: int,
    bottom: int,
) -> None:
    qx, qy, qz, lx = quadric
    soft_mu, hard_mu = mu
    chords = np.empty(right - left, np.float32)
    for row in range(top, bottom):
        step = np.float32(row - top)
        sx, sy, sz = step * row_step[0], step * row_step[1], step * row_step[2]
        for c in range(len(chords)):
            x, y, z = local[_ORIGIN, c] + sx, local[_ORIGIN + 1, c] + sy, local[_ORIGIN + 2, c] + sz
            dx, dy, dz = local[_DIRECTION, c], local[_DIRECTION + 1, c], local[_DIRECTION + 2, c]
            enter_x, leave_x = _slab_interval(x, local[_INVERSE_DIRECTION, c])
            enter_y, leave_y = _slab_interval(y, local[_INVERSE_DIRECTION + 1, c])
            enter_z, leave_z = _slab_interval(z, local[_INVERSE_DIRECTION + 2, c])
            linear_term = (qx * x + np.float32(0.5) * lx) * dx + qy * y * dy + qz * z * dz
            middle = -linear_term * local[_INVERSE_CURVATURE, c]
            x, y, z = x + middle * dx, y + middle * dy, z + middle * dz
            depth = np.float32(1) - ((qx * x + lx) * x + qy * y * y + qz * z * z)
            half_chord = np.sqrt(max(depth, np.float32(0)) * local[_INVERSE_CURVATURE, c])
            enter = max(enter_x, enter_y, enter_z, middle - half_chord)
            leave = min(leave_x, leave_y, leave_z, middle + half_chord)
            chords[c] = max(leave - enter, np.float32(0))
        soft, hard = total[0, row, left:right], total[1, row, left:right]
        for c in range(len(chords)):
            soft[c] += soft_mu * chords[c]
            hard[c] += hard_mu * chords[c]
