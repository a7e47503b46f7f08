"""Descriptors of frames. A new one is an entry in `DESCRIPTORS`; `patches` has the mathematics.

SIFT (Lowe, 2004) pools 8 gradient directions over a 4x4 grid of cells, 3 scales wide each.
GLOH (Mikolajczyk and Schmid, 2005) pools 16 directions over a log-polar grid of 17 cells.
SPIN (Lazebnik, Schmid and Ponce, 2005) is a histogram of 10 intensities on each of 5 rings.
Colour and energy variants concatenate one descriptor per channel.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from xraybow._runtime.jit import compiled_fastmath
from xraybow.core.errors import choose
from xraybow.features import patches
from xraybow.features.frames import Frames
from xraybow.features.packed_pyramids import PackedPyramids, gaussian_pyramid
from xraybow.features.patches import (
    BATCH_SIZE,
    Pooling,
    SamplingGrid,
    linear_weights,
    make_pooling,
)
from xraybow.features.picture import Picture, as_picture
from xraybow.features.scale_space import ScaleSpace
from xraybow.features.strips import STRIP, Strip

SPIN_RADIUS = 4.0
"""In frame units."""
_SPIN_SAMPLES_PER_RING = np.array([4, 8, 12, 16, 20])
_CELL_WIDTH = 3.0  # in frame units
_CLIP = 0.2  # of a gradient histogram's length, so that one strong edge cannot rule it
_SMOOTHING = 0.8  # the image's blur under the gradients, in frame units
_GRID = SamplingGrid(side=16, step=0.875)
_WINDOW = _GRID.gaussian_window(sigma=2 * _CELL_WIDTH)
_STRIP_UNITS = np.array([4, 4, 1])  # these make a strip as wide as SIFT, and twice as long
_STRIP_PYRAMID_LEVELS = 6


def _sift_pooling() -> Pooling:
    columns, rows = (linear_weights(axis / _CELL_WIDTH + 1.5, 4) for axis in _GRID.inner)
    weights = (rows[:, :, None] * columns[:, None]).reshape(-1, 16)
    return make_pooling(weights * _WINDOW[:, None], n_bins=8, circular=True)


def _gloh_pooling() -> Pooling:
    x, y = _GRID.inner
    ring_positions = np.interp(np.hypot(x, y), [1, 3.7, 6, 8], [0, 1, 2, 3])
    centre, inner, outer = np.hsplit(linear_weights(ring_positions, 3), 3)
    sectors = linear_weights(np.arctan2(y, x) * 4 / np.pi, 8, circular=True)
    weights = np.hstack([centre, inner * sectors, outer * sectors])
    return make_pooling(weights * _WINDOW[:, None], n_bins=16, circular=True)


def _spin_points_and_pooling() -> tuple[np.ndarray, Pooling]:
    counts = _SPIN_SAMPLES_PER_RING
    n_rings = len(counts)
    rings = np.repeat(np.arange(n_rings), counts)
    # Every other ring is staggered by half a step.
    revolutions = [(np.arange(count) + ring % 2 / 2) / count for ring, count in enumerate(counts)]
    angles = 2 * np.pi * np.concatenate(revolutions)
    radii = SPIN_RADIUS * (rings + 0.5) / n_rings
    points = radii * np.array([np.cos(angles), np.sin(angles)])
    weights = np.eye(n_rings)[rings] / (n_rings * counts)
    return points.astype(np.float32), make_pooling(weights, n_bins=10, circular=False)


_SIFT, _GLOH = _sift_pooling(), _gloh_pooling()
_SPIN_POINTS, _SPIN = _spin_points_and_pooling()


class Descriptor(NamedTuple):
    """Which attribute of a `Picture` is read, how it is pooled, and whether for gradients."""

    source: str
    pooling: Pooling | Strip
    uses_gradients: bool = True


DESCRIPTORS = {
    "sift": Descriptor("grey", _SIFT),
    "gloh": Descriptor("grey", _GLOH),
    "csift": Descriptor("colour", _SIFT),
    "cgloh": Descriptor("colour", _GLOH),
    "spin": Descriptor("grey", _SPIN, uses_gradients=False),
    "espin": Descriptor("energies", _SPIN, uses_gradients=False),
    "cspin": Descriptor("colour", _SPIN, uses_gradients=False),
    "strip": Descriptor("attenuation", STRIP),
}


def describe(
    image: np.ndarray | Picture,
    frames: Frames,
    descriptor: str = "sift",
    *,
    root: bool = True,
    full_scale: float | None = None,
) -> np.ndarray:
    """Compute a descriptor of each frame.

    Parameters
    ----------
    image : ndarray or Picture
        Grey, RGB or RGBA, of any numeric type. `espin` needs a `Picture` with energy images.
    frames : Frames
        Where to describe.
    descriptor : str
        `sift` (128 values), `gloh` (272), `csift` (384), `cgloh` (816), `spin` (50),
        `espin` (100), `cspin` (150) or `strip` (1,824).
    root : bool
        Take the square root of each L1-normalised histogram, as in RootSIFT [4]_. Without it,
        gradient histograms have unit length, and each channel of a spin image sums to 1.
        `strip` has one form only.
    full_scale : float, optional
        The value of white in `image`; see `Picture`.

    Returns
    -------
    ndarray of shape (len(frames), size), float32
        One descriptor a row.

    References
    ----------
    .. [1] D. Lowe, "Distinctive image features from scale-invariant keypoints", IJCV, 2004.
    .. [2] K. Mikolajczyk and C. Schmid, "A performance evaluation of local descriptors",
           PAMI, 2005.
    .. [3] S. Lazebnik, C. Schmid and J. Ponce, "A sparse texture representation using local
           affine regions", PAMI, 2005.
    .. [4] R. Arandjelovic and A. Zisserman, "Three things everyone should know to improve object
           retrieval", CVPR, 2012.

    Examples
    --------
    >>> white = np.full((9, 9), 255, np.uint8)
    >>> spin = describe(white, Frames.circles([(4, 4)], 1), "spin", root=False)
    >>> spin.reshape(5, 10).sum(axis=0).round(3)
    array([0., 0., 0., 0., 0., 0., 0., 0., 0., 1.], dtype=float32)
    """
    return describe_many(image, frames, [descriptor], root=root, full_scale=full_scale)[0]


def describe_many(
    image: np.ndarray | Picture,
    frames: Frames,
    descriptors: Sequence[str],
    *,
    root: bool = True,
    full_scale: float | None = None,
) -> list[np.ndarray]:
    """Compute several descriptors, which share their pyramids, samples and gradients.

    Parameters
    ----------
    image : ndarray or Picture
        As in `describe`.
    frames : Frames
        Where to describe.
    descriptors : sequence of str
        Names that `describe` takes.
    root : bool
        As in `describe`.
    full_scale : float, optional
        The value of white in `image`; see `Picture`.

    Returns
    -------
    list of ndarray of shape (len(frames), size), float32
        In the order of `descriptors`.
    """
    picture = as_picture(image, full_scale)
    described: dict[str, np.ndarray] = {}
    by_measurement: dict[tuple[str, bool], dict[str, Pooling]] = {}
    for name in descriptors:
        source, pooling, uses_gradients = choose("descriptor", name, DESCRIPTORS)
        if isinstance(pooling, Strip):
            described[name] = _strips(getattr(picture, source), frames, pooling)
        else:
            by_measurement.setdefault((source, uses_gradients), {})[name] = pooling
    for (source, uses_gradients), poolings in by_measurement.items():
        described |= _histograms(getattr(picture, source), frames, uses_gradients, poolings, root)
    return [described[name] for name in descriptors]


def _strips(image: np.ndarray, frames: Frames, strip: Strip) -> np.ndarray:
    pyramids = PackedPyramids.of([gaussian_pyramid(image, _STRIP_PYRAMID_LEVELS)])
    maps = frames.maps / _STRIP_UNITS
    described = np.empty((len(frames), strip.size), np.float32)
    for start in range(0, len(frames), BATCH_SIZE):
        batch = slice(start, start + BATCH_SIZE)
        described[batch] = strip.describe_one(pyramids, 0, maps[batch]).T
    return described


def _histograms(
    scale_space: ScaleSpace,
    frames: Frames,
    uses_gradients: bool,
    poolings: dict[str, Pooling],
    root: bool,
) -> dict[str, np.ndarray]:
    channels = scale_space.pixels.shape[2]
    described = {
        name: np.empty((len(frames), channels * pooling.n_cells * pooling.n_bins), np.float32)
        for name, pooling in poolings.items()
    }
    if uses_gradients:
        groups = scale_space.group_by_level(frames, _SMOOTHING)
    else:
        groups = scale_space.group_by_octave(frames)
    for image, indices, maps in groups:
        for start in range(0, len(indices), BATCH_SIZE):
            batch = slice(start, start + BATCH_SIZE)
            if uses_gradients:
                samples = patches.gradients(image, maps[batch], _GRID.points, _GRID.side)
            else:
                samples = patches.intensities(image, maps[batch], _SPIN_POINTS, scale_space.gain)
            for name, pooling in poolings.items():
                histograms = patches.pool(*samples, pooling)
                if uses_gradients:
                    _clip_and_normalise(histograms, np.float32(1e-4 / scale_space.gain), root)
                if root:
                    np.sqrt(histograms, out=histograms)
                described[name][indices[batch]] = histograms.reshape(-1, described[name].shape[1])
    return described


@compiled_fastmath
def _clip_and_normalise(histograms: np.ndarray, min_norm: np.float32, l1: bool) -> None:
    """Lowe's clipping, then unit L1 or L2 norm. A row under `min_norm` is noise, and becomes 0."""
    for row in histograms:
        squares = np.float32(0)
        for k in range(len(row)):
            squares += row[k] * row[k]
        norm = np.sqrt(squares)
        cap = np.float32(_CLIP) * norm if norm > min_norm else np.float32(0)
        total = squares = np.float32(1e-30)
        for k in range(len(row)):
            row[k] = min(row[k], cap)
            total += row[k]
            squares += row[k] * row[k]
        gain = np.float32(1) / (total if l1 else np.sqrt(squares))
        for k in range(len(row)):
            row[k] *= gain
