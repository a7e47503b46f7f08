"""Fitting frames to the image: their direction, and their affine shape."""

import numpy as np

from xraybow._runtime.jit import compiled_fastmath
from xraybow.features import patches
from xraybow.features.descriptors import CHUNK
from xraybow.features.frames import Frames
from xraybow.features.patches import LEVELS, Lattice, differences, sample
from xraybow.features.picture import Picture, as_picture

_DIRECTIONS = 64
_DIRECTION_PATCH = Lattice(12, 0.8)
_DIRECTION_WINDOW = _DIRECTION_PATCH.window(2.2)
_DIRECTION_BLUR = np.exp(-(np.arange(-9, 10, dtype=np.float32) ** 2) / (2 * 3.6**2))
_SHAPE_PATCH = Lattice(16, 0.55)
_SHAPE_WINDOW = _SHAPE_PATCH.window(2.1)
_SHAPE_SMOOTHING = 0.6
_MAX_ROUNDS = 10
_ROUND_ENOUGH = 0.9  # ratio of the second-moment matrix's eigenvalues
_MAX_ELONGATION = 6.0


def orient(image: np.ndarray | Picture, frames: Frames) -> Frames:
    """Turn each frame to its dominant gradient direction (Lowe, 2004)."""
    angles = np.empty(len(frames), np.float32)
    patch = _DIRECTION_PATCH
    for level, members, maps in as_picture(image).grey.assign(frames, 0.8):
        for start in range(0, len(members), CHUNK):
            chunk = slice(start, start + CHUNK)
            measured = patches.gradients(level, maps[chunk], patch.points, patch.side)
            angles[members[chunk]] = _peaks(*measured, _DIRECTION_WINDOW)
    return frames.turned(angles)


def adapt_affine(image: np.ndarray | Picture, frames: Frames) -> Frames:
    """Stretch each frame until the gradients in it are isotropic, keeping its area.

    This is the second-moment iteration of Mikolajczyk and Schmid (2004). Frames that grow
    longer than 6 to 1 lie on an edge, where the iteration has no end, and are dropped.
    """
    stretches = np.empty((len(frames), 2, 2), np.float32)
    kept = np.empty(len(frames), bool)
    patch = _SHAPE_PATCH
    for level, members, maps in as_picture(image).grey.assign(frames, _SHAPE_SMOOTHING):
        found = _stretch(level, maps, patch.points, patch.side, _SHAPE_WINDOW)
        stretches[members], kept[members] = found
    return Frames(frames.xy[kept], frames.shape[kept] @ stretches[kept])


@compiled_fastmath
def _peaks(levels: np.ndarray, strengths: np.ndarray, window: np.ndarray) -> np.ndarray:
    n, width, reach = _DIRECTIONS, LEVELS // _DIRECTIONS, len(_DIRECTION_BLUR) // 2
    angles = np.empty(len(levels), np.float32)
    histogram, smooth = np.empty(n, np.float32), np.empty(n, np.float32)
    wrapped = np.empty(n + 2 * reach, np.float32)
    for i in range(len(levels)):
        for b in range(n):
            histogram[b] = smooth[b] = 0
        for s in range(len(window)):
            histogram[np.uintp(levels[i, s]) // np.uintp(width)] += strengths[i, s] * window[s]
        for b in range(len(wrapped)):
            wrapped[b] = histogram[(b - reach) & (n - 1)]
        for b in range(len(smooth)):
            for k in range(len(_DIRECTION_BLUR)):
                smooth[b] += _DIRECTION_BLUR[k] * wrapped[np.uintp(b + k)]
        best, peak = 0, smooth[0]
        for b in range(1, n):
            best, peak = (b, smooth[b]) if smooth[b] > peak else (best, peak)
        before, after = smooth[best - 1], smooth[(best + 1) % n]
        shift = 0.5 * (after - before) / max(2 * peak - before - after, 1e-30)
        angles[i] = ((best + shift) * width + (width - 1) / 2) * 2 * np.pi / LEVELS
    return angles


@compiled_fastmath
def _stretch(
    image: np.ndarray, frames: np.ndarray, points: np.ndarray, side: int, window: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    stretches = np.empty((len(frames), 2, 2), np.float32)
    kept = np.ones(len(frames), np.bool_)
    corners, fractions = np.empty(points.shape[1], np.uint32), np.empty_like(points)
    values, frame = np.empty((1, points.shape[1]), np.float32), np.empty((2, 3), np.float32)
    dx, dy = np.empty_like(window), np.empty_like(window)
    for i in range(len(frames)):
        a, b, c, d = 1.0, 0.0, 0.0, 1.0
        for _ in range(_MAX_ROUNDS):
            for row in range(2):
                frame[row, 0] = frames[i, row, 0] * a + frames[i, row, 1] * c
                frame[row, 1] = frames[i, row, 0] * b + frames[i, row, 1] * d
                frame[row, 2] = frames[i, row, 2]
            sample(image, frame, points, corners, fractions, values)
            differences(values[0], side + 2, dx, dy)
            xx = xy = yy = np.float32(0)
            for s in range(len(window)):
                xx += window[s] * dx[s] * dx[s]
                xy += window[s] * dx[s] * dy[s]
                yy += window[s] * dy[s] * dy[s]
            trace = np.float64(xx) + yy
            root = np.sqrt(max(np.float64(xx) * yy - np.float64(xy) * xy, 1e-6 * trace**2))
            if 2 * root >= trace * 2 * _ROUND_ENOUGH**0.5 / (1 + _ROUND_ENOUGH):
                break
            # The inverse square root of the second-moment matrix, at determinant 1.
            norm = np.sqrt(root * (trace + 2 * root))
            p, q, r = (yy + root) / norm, -xy / norm, (xx + root) / norm
            a, b, c, d = a * p + b * q, a * q + b * r, c * p + d * q, c * q + d * r
            if a * a + b * b + c * c + d * d > _MAX_ELONGATION + 1 / _MAX_ELONGATION:
                kept[i] = False
                break
        stretches[i, 0, 0], stretches[i, 0, 1], stretches[i, 1, 0], stretches[i, 1, 1] = a, b, c, d
    return stretches, kept
