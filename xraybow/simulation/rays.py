"""Exact path lengths of a fan beam through solids, one image row per slice of the belt."""

import numpy as np

from xraybow._runtime.jit import allocating_inline, compiled, inline
from xraybow.core.geometry import FanBeam
from xraybow.simulation.solids import QUADRICS, Solids

_CORNERS = np.array([(x, y, z) for x in (-1, 1) for y in (-1, 1) for z in (-1, 1)], float)
_LANES = 8  # columns are cast in whole vectors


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
    per_row = np.empty(3, np.float32)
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
                local[axis, column - left] = mx * x + my * y + mz * z + nearest * direction
                local[3 + axis, column - left] = direction
                local[6 + axis, column - left] = 1 / direction
                curvature += quadrics[i, axis] * direction**2
            local[9, column - left] = 1 / curvature
        for axis in range(3):
            per_row[axis] = to_unit[i, axis, 2] * mm_per_row
        _add_chords(local, per_row, quadrics[i], mu[i], total, left, top, right, bottom)


@inline
def _slab(origin: np.float32, inverse: np.float32) -> tuple[np.float32, np.float32]:
    middle = -origin * inverse
    return middle - abs(inverse), middle + abs(inverse)


@allocating_inline
def _add_chords(
    local: np.ndarray,
    per_row: np.ndarray,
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
        sx, sy, sz = step * per_row[0], step * per_row[1], step * per_row[2]
        for c in range(len(chords)):
            x, y, z = local[0, c] + sx, local[1, c] + sy, local[2, c] + sz
            dx, dy, dz = local[3, c], local[4, c], local[5, c]
            enter_x, leave_x = _slab(x, local[6, c])
            enter_y, leave_y = _slab(y, local[7, c])
            enter_z, leave_z = _slab(z, local[8, c])
            slope = (qx * x + np.float32(0.5) * lx) * dx + qy * y * dy + qz * z * dz
            middle = -slope * local[9, c]
            x, y, z = x + middle * dx, y + middle * dy, z + middle * dz
            depth = np.float32(1) - ((qx * x + lx) * x + qy * y * y + qz * z * z)
            half = np.sqrt(max(depth, np.float32(0)) * local[9, c])
            enter = max(enter_x, enter_y, enter_z, middle - half)
            leave = min(leave_x, leave_y, leave_z, middle + half)
            chords[c] = max(leave - enter, np.float32(0))
        soft, hard = total[0, row, left:right], total[1, row, left:right]
        for c in range(len(chords)):
            soft[c] += soft_mu * chords[c]
            hard[c] += hard_mu * chords[c]
