"""The strip descriptor: material and edge directions on a lattice that turns with the frame.

The lattice is dense at its centre and sparser outwards, so one descriptor holds both the fine
detail of a thin blade and the outline of a large object. Each cell has the mean attenuation of
the three colours and, for each mix of colours, the gradient's share of eight directions, as in
DAISY (Tola, Lepetit and Fua, 2010). Attenuations add along a ray, so an edge keeps its gradient
whatever lies over it.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from xraybow._runtime.jit import compiled_fastmath, inline
from xraybow._runtime.simd import eight_bytes
from xraybow.features.packed_pyramids import PackedPyramids

_LANES = 64  # frames that are described together, one in each lane of the vector loops
_BINS = 8
_LARGEST_GRADIENT = 1.1
_TYPICAL = 64  # attenuation and gradient sums are measured in this unit

LUMA, MATERIAL = (0.5, 0.4, 0.1), (1.0, 0.0, -1.0)
"""Mixes of the three attenuations: thickness, and metal against organic matter."""


class Axis(NamedTuple):
    """`cells` cells of `samples` steps each, out to `reach` on both sides of the centre.

    The middle step is `finest` long. Lengths are in the frame's unit.
    """

    cells: int
    samples: int
    finest: float
    reach: float

    @cache  # noqa: B019 (there are only a few axes)
    def positions(self) -> np.ndarray:
        steps = self.cells * self.samples
        t, linear = np.linspace(-1, 1, steps + 1), self.finest * steps / 2
        return (linear * t + (self.reach - linear) * t**3).astype(np.float32)


class Strip(NamedTuple):
    """A lattice of cells that turns with a frame, and what is pooled on it.

    Parameters
    ----------
    along, across : Axis
        The cells in the frame's direction, and at right angles to it.
    mixes : tuple of tuple of float
        Weights of the red, green and blue attenuations. Each mix gets eight gradient bins.

    References
    ----------
    .. [1] Tola, Lepetit and Fua, "DAISY: An Efficient Dense Descriptor Applied to Wide-Baseline
       Stereo", PAMI 2010.
    """

    along: Axis
    across: Axis
    mixes: tuple[tuple[float, float, float], ...]

    @property
    def depth(self) -> int:
        """The values of each cell. Cells follow each other along the frame, then across."""
        return 3 + _BINS * len(self.mixes)

    @property
    def size(self) -> int:
        return self.along.cells * self.across.cells * self.depth

    def largest_values(self) -> np.ndarray:
        """`(depth,)` bounds that a cell's values hardly ever pass."""
        return np.array([255 / _TYPICAL] * 3 + [_LARGEST_GRADIENT] * (self.depth - 3), np.float32)

    def cell_centres(self) -> np.ndarray:
        """`(cells, 2)`, in the frame's own coordinates."""
        edges = (axis.positions()[:: axis.samples] for axis in (self.along, self.across))
        return np.dstack(np.meshgrid(*((e[1:] + e[:-1]) / 2 for e in edges))).reshape(-1, 2)

    def describe_one(self, pyramids: PackedPyramids, image: int, maps: np.ndarray) -> np.ndarray:
        """`describe`, for `(n, 2, 3)` maps into one image."""
        images, gains = np.full((1, len(maps)), image), np.ones((1, len(maps), 3), np.float32)
        return self.describe(pyramids, images, maps[None], gains)

    def describe(
        self, pyramids: PackedPyramids, images: np.ndarray, maps: np.ndarray, gains: np.ndarray
    ) -> np.ndarray:
        """Describe stacks of frames, as the columns of a `(size, n)` array.

        Parameters
        ----------
        images : `(layers, n)` indices into `pyramids`.
        maps : `(layers, n, 2, 3)` affine maps from the lattice to those images.
        gains : `(layers, n, 3)` weights by colour. The layers add up, as if one lay on another.
        """
        out = np.empty((self.size, images.shape[1]), np.float32)
        _describe(
            *pyramids,
            np.ascontiguousarray(images, np.int64),
            np.ascontiguousarray(maps.clip(-1e9, 1e9), np.float32),  # no position may overflow
            np.ascontiguousarray(gains, np.float32),
            self.along.positions(),
            self.across.positions(),
            (self.along.samples, self.across.samples, np.float32(self.across.finest)),
            np.array(self.mixes, np.float32),
            out,
        )
        return out


STRIP = Strip(Axis(12, 4, 1.1, 52), Axis(8, 3, 1.0, 26), (LUMA, MATERIAL))
"""The `strip` of `describe`."""


@compiled_fastmath
def _describe(
    pixels: np.ndarray,
    table: np.ndarray,
    images: np.ndarray,
    maps: np.ndarray,
    gains: np.ndarray,
    xs: np.ndarray,
    ys: np.ndarray,
    steps: tuple[int, int, np.float32],
    mixes: np.ndarray,
    out: np.ndarray,
) -> None:
    (layers, count), (cell_width, cell_height, finest) = images.shape, steps
    depth, cells = 3 + _BINS * len(mixes), (len(xs) - 1) // cell_width
    lane_maps = np.zeros((layers, 11 * _LANES), np.float32)
    sources = np.zeros((layers, 2 * _LANES), np.int64)
    positions, pixel_pairs = np.empty(4 * _LANES, np.float32), np.empty(2 * _LANES, np.int64)
    colours = np.empty(3 * _LANES, np.float32)
    mixed = np.empty((2, len(xs), len(mixes), _LANES), np.float32)
    sums = np.zeros((cells, depth * _LANES), np.float32)
    for start in range(0, count, _LANES):
        lanes = min(_LANES, count - start)
        for layer in range(layers):
            for lane in range(_LANES):
                i = start + min(lane, lanes - 1)
                levels = table[images[layer, i]]
                _choose_level(
                    levels, maps[layer, i], finest, lane, lane_maps[layer], sources[layer]
                )
                for colour in range(3):
                    lane_maps[layer, (8 + colour) * _LANES + lane] = gains[layer, i, colour]
        for row in range(len(ys)):
            above, here = mixed[1 - row % 2], mixed[row % 2]
            for column in range(len(xs)):
                colours[:] = 0
                for layer in range(layers):
                    _locate(lane_maps[layer], xs[column], ys[row], positions)
                    _fetch(pixels, sources[layer], positions, pixel_pairs)
                    _interpolate(pixel_pairs, positions, lane_maps[layer, 8 * _LANES :], colours)
                for m in range(len(mixes)):
                    _mix(colours, mixes[m], here[column, m])
                if row and column:
                    cell = sums[(column - 1) // cell_width]
                    for i in range(3 * _LANES):
                        cell[i] += colours[i]
                    for m in range(len(mixes)):
                        corners = above[column - 1, m], above[column, m], here[column - 1, m]
                        _pool(*corners, here[column, m], cell[(3 + _BINS * m) * _LANES :])
            if row and row % cell_height == 0:
                first = (row // cell_height - 1) * cells * depth
                for k in range(cells * depth):
                    source = sums[k // depth, k % depth * _LANES :]
                    target = out[first + k, start:]
                    gain = np.float32(1 / (cell_width * cell_height * _TYPICAL))
                    if k % depth < 3:
                        for i in range(lanes):
                            target[i] = source[i] * gain
                    else:
                        for i in range(lanes):
                            target[i] = np.sqrt(source[i] * gain + np.float32(1e-3))
                sums[:] = 0


@inline
def _choose_level(
    levels: np.ndarray,
    affine: np.ndarray,
    finest: np.float32,
    lane: int,
    lane_maps: np.ndarray,
    sources: np.ndarray,
) -> None:
    """Move a frame to the pyramid level whose pixels are about as far apart as its samples."""
    step = finest * np.sqrt(abs(affine[0, 0] * affine[1, 1] - affine[0, 1] * affine[1, 0]))
    level = 0
    while level + 1 < len(levels) and step > 1.6 * 2**level:
        level += 1
    start, height, width = levels[level]
    for k in range(6):
        lane_maps[k * _LANES + lane] = affine[k // 3, k % 3] / (1 << level)
    # Just short of the last pixel, so that its neighbour is never read.
    lane_maps[6 * _LANES + lane] = (width - 1) * 0.999999
    lane_maps[7 * _LANES + lane] = (height - 1) * 0.999999
    sources[lane], sources[_LANES + lane] = start, 3 * width


@inline
def _locate(lane_maps: np.ndarray, u: np.float32, v: np.float32, positions: np.ndarray) -> None:
    """Each lane's pixel, as whole x, whole y and their fractions. Edges repeat outwards."""
    for i in range(_LANES):
        x = lane_maps[i] * u + lane_maps[_LANES + i] * v + lane_maps[2 * _LANES + i]
        y = (
            lane_maps[3 * _LANES + i] * u
            + lane_maps[4 * _LANES + i] * v
            + lane_maps[5 * _LANES + i]
        )
        x = min(max(x, np.float32(0)), lane_maps[6 * _LANES + i])
        y = min(max(y, np.float32(0)), lane_maps[7 * _LANES + i])
        left, top = np.floor(x), np.floor(y)
        positions[i], positions[_LANES + i] = left, top
        positions[2 * _LANES + i], positions[3 * _LANES + i] = x - left, y - top


@inline
def _fetch(
    pixels: np.ndarray, sources: np.ndarray, positions: np.ndarray, pixel_pairs: np.ndarray
) -> None:
    for i in range(_LANES):
        stride = sources[_LANES + i]
        at = sources[i] + np.int32(positions[_LANES + i]) * stride + 3 * np.int32(positions[i])
        pixel_pairs[i], pixel_pairs[_LANES + i] = (
            eight_bytes(pixels, at),
            eight_bytes(pixels, at + stride),
        )


@inline
def _lerp(pair: int, colour: int, share: np.float32) -> np.float32:
    left = np.float32(np.int32(pair >> 8 * colour & 255))
    return left + share * (np.float32(np.int32(pair >> 8 * colour + 24 & 255)) - left)


@inline
def _interpolate(
    pixel_pairs: np.ndarray, positions: np.ndarray, gains: np.ndarray, colours: np.ndarray
) -> None:
    for colour in range(3):
        target = colours[colour * _LANES :]
        for i in range(_LANES):
            top = _lerp(pixel_pairs[i], colour, positions[2 * _LANES + i])
            bottom = _lerp(pixel_pairs[_LANES + i], colour, positions[2 * _LANES + i])
            value = top + positions[3 * _LANES + i] * (bottom - top)
            target[i] = min(target[i] + gains[colour * _LANES + i] * value, np.float32(255))


@inline
def _mix(colours: np.ndarray, mix: np.ndarray, out: np.ndarray) -> None:
    red, green, blue = mix
    for i in range(len(out)):
        out[i] = red * colours[i] + green * colours[_LANES + i] + blue * colours[2 * _LANES + i]


@inline
def _pool(a: np.ndarray, b: np.ndarray, c: np.ndarray, d: np.ndarray, bins: np.ndarray) -> None:
    """Split the gradient of the square `a b / c d` between the two nearest directions."""
    zero = np.float32(0)
    for i in range(_LANES):
        falling, rising = d[i] - a[i], b[i] - c[i]
        x, y = falling + rising, falling - rising
        diagonal = np.float32(2**0.5)
        bins[i] += max(x - abs(y), zero)
        bins[_LANES + i] += diagonal * max(min(x, y), zero)
        bins[2 * _LANES + i] += max(y - abs(x), zero)
        bins[3 * _LANES + i] += diagonal * max(min(-x, y), zero)
        bins[4 * _LANES + i] += max(-x - abs(y), zero)
        bins[5 * _LANES + i] += diagonal * max(min(-x, -y), zero)
        bins[6 * _LANES + i] += max(-y - abs(x), zero)
        bins[7 * _LANES + i] += diagonal * max(min(x, -y), zero)
