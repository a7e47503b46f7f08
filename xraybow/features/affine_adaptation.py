"""Affine shape adaptation (Baumberg, 2000; Mikolajczyk and Schmid, 2004).

Let `M` be the second-moment matrix of the gradients in the patch that a frame's shape `U` maps
to a circle. The iteration `U <- U M^(-1/2)`, with `M` scaled to determinant 1, ends when `M` is
nearly isotropic. Position and scale stay as they were detected.
"""

import numpy as np

from xraybow._runtime.jit import compiled_fastmath
from xraybow.features.frames import Frames
from xraybow.features.patches import SamplingGrid, central_differences, sample_bilinear
from xraybow.features.picture import Picture, as_picture

_GRID = SamplingGrid(side=16, step=0.55)
_WINDOW = _GRID.gaussian_window(sigma=2.1)
_SMOOTHING = 0.6  # the image's blur, in frame units
_MAX_ITERATIONS = 10
_ISOTROPY = 0.9  # the ratio of M's eigenvalues that counts as converged
_MAX_ELONGATION = 6.0


def adapt_affine(image: np.ndarray | Picture, frames: Frames) -> Frames:
    """Stretch each frame until the gradients in it are isotropic, keeping its area.

    Parameters
    ----------
    image : ndarray or Picture
        Grey, RGB or RGBA, of any numeric type.
    frames : Frames
        The starting shapes, usually circles.

    Returns
    -------
    Frames
        The ellipses. Those that grow longer than 6 to 1 lie on an edge, where the iteration has
        no end, and are left out.

    References
    ----------
    .. [1] K. Mikolajczyk and C. Schmid, "Scale and affine invariant interest point detectors",
           IJCV, 2004.
    """
    shapes = np.empty((len(frames), 2, 2), np.float32)
    kept = np.empty(len(frames), bool)
    for level, indices, maps in as_picture(image).grey.group_by_level(frames, _SMOOTHING):
        shapes[indices], kept[indices] = _adapt(level, maps, _GRID.points, _GRID.side, _WINDOW)
    return Frames(frames.xy[kept], frames.shape[kept] @ shapes[kept])


@compiled_fastmath
def _adapt(
    image: np.ndarray, maps: np.ndarray, points: np.ndarray, side: int, window: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each frame's `U` in its own coordinates, and whether it stayed short enough."""
    shapes = np.empty((len(maps), 2, 2), np.float32)
    kept = np.ones(len(maps), np.bool_)
    offsets, fractions = np.empty(points.shape[1], np.uint32), np.empty_like(points)
    patch = np.empty((1, points.shape[1]), np.float32)
    warp = np.empty((2, 3), np.float32)
    dx, dy = np.empty_like(window), np.empty_like(window)
    for i in range(len(maps)):
        a, b, c, d = 1.0, 0.0, 0.0, 1.0  # U = [[a, b], [c, d]]
        for _ in range(_MAX_ITERATIONS):
            for row in range(2):
                warp[row, 0] = maps[i, row, 0] * a + maps[i, row, 1] * c
                warp[row, 1] = maps[i, row, 0] * b + maps[i, row, 1] * d
                warp[row, 2] = maps[i, row, 2]
            sample_bilinear(image, warp, points, offsets, fractions, patch)
            central_differences(patch[0], side + 2, dx, dy)
            xx = xy = yy = np.float32(0)
            for s in range(len(window)):
                xx += window[s] * dx[s] * dx[s]
                xy += window[s] * dx[s] * dy[s]
                yy += window[s] * dy[s] * dy[s]
            trace = np.float64(xx) + yy
            determinant = np.float64(xx) * yy - np.float64(xy) * xy
            root = np.sqrt(max(determinant, 1e-6 * trace**2))
            # The eigenvalues' geometric mean against their arithmetic mean gives their ratio.
            if 2 * root >= trace * 2 * _ISOTROPY**0.5 / (1 + _ISOTROPY):
                break
            # M^(-1/2) at determinant 1 is [[p, q], [q, r]].
            norm = np.sqrt(root * (trace + 2 * root))
            p, q, r = (yy + root) / norm, -xy / norm, (xx + root) / norm
            a, b = a * p + b * q, a * q + b * r
            c, d = c * p + d * q, c * q + d * r
            if a * a + b * b + c * c + d * d > _MAX_ELONGATION + 1 / _MAX_ELONGATION:
                kept[i] = False
                break
        shapes[i, 0, 0], shapes[i, 0, 1] = a, b
        shapes[i, 1, 0], shapes[i, 1, 1] = c, d
    return shapes, kept
