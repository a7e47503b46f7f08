"""Descriptors of frames.

SIFT (Lowe, 2004) pools gradient directions over a 4x4 grid of cells, 3 scales wide each.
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
from xraybow.features.patches import Lattice, Layout, hats, layout
from xraybow.features.picture import Picture, as_picture
from xraybow.features.pyramid import Pyramid
from xraybow.features.strips import STRIP, Strip

CHUNK = 128
"""Frames are measured this many at a time, so that their samples stay in cache."""
SPIN_RADIUS = 4.0
"""In frame units."""
_CELL_WIDTH = 3.0
_LARGEST_SHARE = 0.2  # of a gradient histogram's length, so that one strong edge cannot rule it
_SMOOTHING = 0.8
_STRIP_UNITS, _STRIP_HALVINGS = np.array([4, 4, 1]), 6  # as wide as SIFT, and twice as long
_PATCH = Lattice(16, 0.875)


def _square_cells() -> Layout:
    columns, rows = (hats(axis / _CELL_WIDTH + 1.5, 4) for axis in _PATCH.inner)
    membership = (rows[:, :, None] * columns[:, None]).reshape(-1, 16)
    return layout(membership * _PATCH.window(2 * _CELL_WIDTH)[:, None], 8, circular=True)


def _polar_cells() -> Layout:
    x, y = _PATCH.inner
    rings = hats(np.interp(np.hypot(x, y), [1, 3.7, 6, 8], [0, 1, 2, 3]), 3)
    sectors = hats(np.arctan2(y, x) * 4 / np.pi, 8, circular=True)
    membership = np.hstack([rings[:, :1], rings[:, 1:2] * sectors, rings[:, 2:] * sectors])
    return layout(membership * _PATCH.window(2 * _CELL_WIDTH)[:, None], 16, circular=True)


def _rings() -> tuple[np.ndarray, Layout]:
    counts = np.array([4, 8, 12, 16, 20])
    ring = np.repeat(np.arange(5), counts)
    turn = np.concatenate([(np.arange(n) + k % 2 / 2) / n for k, n in enumerate(counts)])
    angle = 2 * np.pi * turn
    points = SPIN_RADIUS * (ring + 0.5) / 5 * np.array([np.cos(angle), np.sin(angle)])
    return points.astype(np.float32), layout(np.eye(5)[ring] / (5 * counts), 10, circular=False)


_SQUARE, _POLAR = _square_cells(), _polar_cells()
_RING_POINTS, _RINGS = _rings()


class Descriptor(NamedTuple):
    """Which image of a `Picture` is read, whether for gradients, and how it is pooled."""

    band: str
    of_gradients: bool
    layout: Layout | Strip


DESCRIPTORS = {
    "sift": Descriptor("grey", True, _SQUARE),
    "gloh": Descriptor("grey", True, _POLAR),
    "csift": Descriptor("colour", True, _SQUARE),
    "cgloh": Descriptor("colour", True, _POLAR),
    "spin": Descriptor("grey", False, _RINGS),
    "espin": Descriptor("energies", False, _RINGS),
    "cspin": Descriptor("colour", False, _RINGS),
    "strip": Descriptor("darkness", True, STRIP),
}


def describe(
    image: np.ndarray | Picture,
    frames: Frames,
    descriptor: str = "sift",
    *,
    root: bool = True,
    full_scale: float | None = None,
) -> np.ndarray:
    """Describe each frame.

    Parameters
    ----------
    image : grey, RGB or RGBA of any numeric type, or a `Picture` (which `espin` needs).
    descriptor : `sift` (128 values), `gloh` (272), `csift` (384), `cgloh` (816),
        `spin` (50), `espin` (100), `cspin` (150) or `strip` (1,824).
    root : take the square root of each histogram's shares, as in RootSIFT. Without it,
        gradient histograms have unit length, and each channel of a spin image sums to 1.
        `strip` has one form only.
    full_scale : the value of white in `image`; see `Picture`.

    Returns
    -------
    (len(frames), size) float32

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
    """Like `describe`, for several descriptors. They share pyramids, samples and gradients."""
    picture = as_picture(image, full_scale)
    found: dict[str, np.ndarray] = {}
    groups: dict[tuple[str, bool], dict[str, Layout]] = {}
    for name in descriptors:
        band, of_gradients, cells = choose("descriptor", name, DESCRIPTORS)
        if isinstance(cells, Strip):
            found[name] = _strips(getattr(picture, band), frames, cells)
        else:
            groups.setdefault((band, of_gradients), {})[name] = cells
    for (band, of_gradients), layouts in groups.items():
        found |= _histograms(getattr(picture, band), frames, of_gradients, layouts, root)
    return [found[name] for name in descriptors]


def _strips(image: np.ndarray, frames: Frames, strip: Strip) -> np.ndarray:
    pyramids, maps = (
        PackedPyramids.of([gaussian_pyramid(image, _STRIP_HALVINGS)]),
        frames.maps / _STRIP_UNITS,
    )
    found = np.empty((len(frames), strip.size), np.float32)
    for start in range(0, len(frames), CHUNK):
        found[start : start + CHUNK] = strip.describe_one(
            pyramids, 0, maps[start : start + CHUNK]
        ).T
    return found


def _histograms(
    pyramid: Pyramid, frames: Frames, of_gradients: bool, layouts: dict[str, Layout], root: bool
) -> dict[str, np.ndarray]:
    channels = pyramid.pixels.shape[2]
    found = {
        name: np.empty((len(frames), channels * cells.n_cells * cells.n_bins), np.float32)
        for name, cells in layouts.items()
    }
    for image, members, maps in pyramid.assign(frames, _SMOOTHING if of_gradients else None):
        for start in range(0, len(members), CHUNK):
            chunk = slice(start, start + CHUNK)
            if of_gradients:
                measured = patches.gradients(image, maps[chunk], _PATCH.points, _PATCH.side)
            else:
                measured = patches.intensities(image, maps[chunk], _RING_POINTS, pyramid.gain)
            for name, cells in layouts.items():
                histograms = patches.pool(*measured, cells)
                if of_gradients:
                    _normalise(histograms, np.float32(1e-4 / pyramid.gain), root)
                if root:
                    np.sqrt(histograms, out=histograms)
                found[name][members[chunk]] = histograms.reshape(-1, found[name].shape[1])
    return found


@compiled_fastmath
def _normalise(histograms: np.ndarray, faintest: np.float32, root: bool) -> None:
    """Lowe's clipping. A patch fainter than rounding noise becomes all zeros."""
    for row in histograms:
        squares = np.float32(0)
        for k in range(len(row)):
            squares += row[k] * row[k]
        length = np.sqrt(squares)
        cap = np.float32(_LARGEST_SHARE) * length if length > faintest else np.float32(0)
        total = squares = np.float32(1e-30)
        for k in range(len(row)):
            row[k] = min(row[k], cap)
            total += row[k]
            squares += row[k] * row[k]
        gain = np.float32(1) / (total if root else np.sqrt(squares))
        for k in range(len(row)):
            row[k] *= gain
