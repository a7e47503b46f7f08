"""Orientation assignment (Lowe, "Distinctive image features from scale-invariant keypoints", 2004).

A frame's orientation is the peak of a smoothed histogram of the gradient directions around it,
each weighted by its magnitude and a Gaussian window. A parabola places the peak between bins.
"""

import numpy as np

from xraybow._runtime.jit import compiled_fastmath
from xraybow.features import patches
from xraybow.features.frames import Frames
from xraybow.features.patches import BATCH_SIZE, N_LEVELS, SamplingGrid
from xraybow.features.picture import Picture, as_picture

_N_BINS = 64  # a power of two, so that a mask wraps an index
_SMOOTHING = 0.8  # the image's blur, in frame units
_GRID = SamplingGrid(side=12, step=0.8)
_WINDOW = _GRID.gaussian_window(sigma=2.2)
_HISTOGRAM_BLUR = np.exp(-(np.arange(-9, 10, dtype=np.float32) ** 2) / (2 * 3.6**2))


def orient(image: np.ndarray | Picture, frames: Frames) -> Frames:
    """Rotate each frame to its dominant gradient direction.

    Parameters
    ----------
    image : ndarray or Picture
        Grey, RGB or RGBA, of any numeric type.
    frames : Frames
        The frames to rotate.

    Returns
    -------
    Frames
        The same ellipses, with one direction each.

    References
    ----------
    .. [1] D. Lowe, "Distinctive image features from scale-invariant keypoints", IJCV, 2004.
    """
    angles = np.empty(len(frames), np.float32)
    for level, indices, maps in as_picture(image).grey.group_by_level(frames, _SMOOTHING):
        for start in range(0, len(indices), BATCH_SIZE):
            batch = slice(start, start + BATCH_SIZE)
            directions, magnitudes = patches.gradients(level, maps[batch], _GRID.points, _GRID.side)
            angles[indices[batch]] = _dominant_angles(directions, magnitudes, _WINDOW)
    return frames.turned(angles)


@compiled_fastmath
def _dominant_angles(
    directions: np.ndarray, magnitudes: np.ndarray, window: np.ndarray
) -> np.ndarray:
    bin_width, radius = N_LEVELS // _N_BINS, len(_HISTOGRAM_BLUR) // 2
    angles = np.empty(len(directions), np.float32)
    histogram, smoothed = np.empty(_N_BINS, np.float32), np.empty(_N_BINS, np.float32)
    wrapped = np.empty(_N_BINS + 2 * radius, np.float32)
    for i in range(len(directions)):
        for b in range(_N_BINS):
            histogram[b] = smoothed[b] = 0
        for s in range(len(window)):
            own_bin = np.uintp(directions[i, s]) // np.uintp(bin_width)
            histogram[own_bin] += magnitudes[i, s] * window[s]
        for b in range(len(wrapped)):
            wrapped[b] = histogram[(b - radius) & (_N_BINS - 1)]
        for b in range(len(smoothed)):
            for k in range(len(_HISTOGRAM_BLUR)):
                smoothed[b] += _HISTOGRAM_BLUR[k] * wrapped[np.uintp(b + k)]
        best, peak = 0, smoothed[0]
        for b in range(1, _N_BINS):
            best, peak = (b, smoothed[b]) if smoothed[b] > peak else (best, peak)
        before, after = smoothed[best - 1], smoothed[(best + 1) % _N_BINS]
        offset = 0.5 * (after - before) / max(2 * peak - before - after, 1e-30)
        angles[i] = ((best + offset) * bin_width + (bin_width - 1) / 2) * 2 * np.pi / N_LEVELS
    return angles
