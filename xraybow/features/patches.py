"""Sampling an image in a frame's own coordinates, and pooling the samples into histograms.

Every descriptor is the same two steps: measure a level (a
gradient's direction, or an intensity) and a strength at each sample, then add the level's
soft bins to the cells that the sample belongs to.
"""

from typing import NamedTuple

import numpy as np

from xraybow._runtime.jit import compiled_fastmath, inline
from xraybow._runtime.simd import LANES, add_lanes

LEVELS = 256
"""Directions and intensities are quantised this finely, then spread over bins by a table."""
_GROUP = 8


class Layout(NamedTuple):
    """Sample `s` adds `weights[s, k] * bins[level]` to cell `cells[s, k]`."""

    cells: np.ndarray
    weights: np.ndarray
    bins: np.ndarray
    n_cells: int
    n_bins: int


def layout(membership: np.ndarray, n_bins: int, circular: bool) -> Layout:
    """Pool by `membership`, a `(samples, cells)` weight, into linearly interpolated bins."""
    most = np.count_nonzero(membership, axis=1).max()
    cells = np.argsort(-membership, axis=1, kind="stable")[:, :most]
    position = np.arange(LEVELS) * (n_bins / LEVELS if circular else (n_bins - 1) / (LEVELS - 1))
    bins = np.zeros((LEVELS, -(-n_bins // LANES) * LANES), np.float32)
    bins[:, :n_bins] = hats(position, n_bins, circular)
    weights = np.take_along_axis(membership, cells, axis=1).astype(np.float32, order="C")
    return Layout(cells.astype(np.uint8, order="C"), weights, bins, membership.shape[1], n_bins)


def hats(position: np.ndarray, count: int, circular: bool = False) -> np.ndarray:
    """Each position's linear share of the bins centred on 0 .. count - 1."""
    distance = np.abs(position[:, None] - np.arange(count))
    if circular:
        distance = np.minimum(distance % count, -distance % count)
    return (1 - distance).clip(0)


class Lattice:
    """A square of `side` samples a side, `step` frame units apart, to take gradients on.

    `points` has a border of one more sample. `inner` are the points that get a gradient.
    """

    def __init__(self, side: int, step: float) -> None:
        ticks = (np.arange(side + 2) - (side + 1) / 2) * step
        grid = np.array(np.meshgrid(ticks, ticks), np.float32)
        self.side = side
        self.points = grid.reshape(2, -1)
        self.inner = grid[:, 1:-1, 1:-1].reshape(2, -1)

    def window(self, sigma: float) -> np.ndarray:
        """A Gaussian weight for each of `inner`."""
        return np.exp(-(self.inner**2).sum(axis=0) / np.float32(2 * sigma**2))


@inline
def sample(
    image: np.ndarray,
    frame: np.ndarray,
    points: np.ndarray,
    corners: np.ndarray,
    fractions: np.ndarray,
    values: np.ndarray,
) -> None:
    """Bilinear `values[channel, s]` at `frame @ (*points[:, s], 1)`. Edges repeat.

    `corners` (n,) uint32 and `fractions` (2, n) float32 are scratch space.
    """
    height, width, channels = image.shape
    zero, last_x, last_y = np.float32(0), np.float32(width - 1), np.float32(height - 1)
    left_most, top_most = np.int32(max(width - 2, 0)), np.int32(max(height - 2, 0))
    a, b, cx = frame[0, 0], frame[0, 1], frame[0, 2]
    c, d, cy = frame[1, 0], frame[1, 1], frame[1, 2]
    for s in range(len(corners)):
        x = min(max(a * points[0, s] + b * points[1, s] + cx, zero), last_x)
        y = min(max(c * points[0, s] + d * points[1, s] + cy, zero), last_y)
        column, row = min(np.int32(x), left_most), min(np.int32(y), top_most)
        fractions[0, s], fractions[1, s] = x - np.float32(column), y - np.float32(row)
        corners[s] = (row * np.int32(width) + column) * np.int32(channels)
    pixels = image.reshape(-1)
    right, down = np.uintp(channels * (width > 1)), np.uintp(channels * width * (height > 1))
    for channel in range(channels):
        for s in range(len(corners)):
            at = np.uintp(corners[s]) + np.uintp(channel)
            fx = fractions[0, s]
            upper, lower = np.float32(pixels[at]), np.float32(pixels[at + down])
            upper += fx * (np.float32(pixels[at + right]) - upper)
            lower += fx * (np.float32(pixels[at + down + right]) - lower)
            values[channel, s] = upper + fractions[1, s] * (lower - upper)


@inline
def _direction_level(dx: np.float32, dy: np.float32) -> np.int32:
    """`atan2` in `LEVELS` to the turn, by a polynomial that is good to 0.1 degree."""
    f = np.float32
    ratio = min(abs(dx), abs(dy)) / max(abs(dx), abs(dy), f(1e-30))
    angle = ratio * (f(np.pi / 4) + (f(1) - ratio) * (f(0.2447) + f(0.0663) * ratio))
    angle = f(np.pi / 2) - angle if abs(dy) > abs(dx) else angle
    angle = f(np.pi) - angle if dx < 0 else angle
    angle = f(2 * np.pi) - angle if dy < 0 else angle
    return np.int32(angle * f(LEVELS / (2 * np.pi)) + f(0.5)) & np.int32(LEVELS - 1)


@compiled_fastmath
def gradients(
    image: np.ndarray, frames: np.ndarray, points: np.ndarray, side: int
) -> tuple[np.ndarray, np.ndarray]:
    """Gradient direction and magnitude on a `Lattice`: two `(n * channels, side * side)`."""
    channels, stride = image.shape[2], side + 2
    levels = np.empty((len(frames) * channels, side * side), np.int32)
    strengths = np.empty(levels.shape, np.float32)
    corners, fractions = np.empty(points.shape[1], np.uint32), np.empty_like(points)
    values = np.empty((channels, points.shape[1]), np.float32)
    dx, dy = np.empty(side * side, np.float32), np.empty(side * side, np.float32)
    for i in range(len(frames)):
        sample(image, frames[i], points, corners, fractions, values)
        for channel in range(channels):
            differences(values[channel], stride, dx, dy)
            row = i * channels + channel
            for s in range(len(dx)):
                levels[row, s] = _direction_level(dx[s], dy[s])
                strengths[row, s] = np.sqrt(dx[s] * dx[s] + dy[s] * dy[s])
    return levels, strengths


@inline
def differences(patch: np.ndarray, stride: int, dx: np.ndarray, dy: np.ndarray) -> None:
    """Central differences inside a flat, square patch of this side."""
    one, width, side = np.uintp(1), np.uintp(stride), np.uintp(stride - 2)
    for row in range(side):
        for column in range(side):
            at = (row + one) * width + column + one
            dx[row * side + column] = patch[at + one] - patch[at - one]
            dy[row * side + column] = patch[at + width] - patch[at - width]


@compiled_fastmath
def intensities(
    image: np.ndarray, frames: np.ndarray, points: np.ndarray, gain: float
) -> tuple[np.ndarray, np.ndarray]:
    """Absolute intensity at `points`, at unit strength: two `(n * channels, samples)`."""
    channels, samples = image.shape[2], points.shape[1]
    levels = np.empty((len(frames) * channels, samples), np.int32)
    corners, fractions = np.empty(samples, np.uint32), np.empty_like(points)
    values = np.empty((channels, samples), np.float32)
    scale, top = np.float32(gain * (LEVELS - 1)), np.float32(LEVELS - 1)
    for i in range(len(frames)):
        sample(image, frames[i], points, corners, fractions, values)
        for channel in range(channels):
            for s in range(samples):
                level = min(max(values[channel, s] * scale + np.float32(0.5), np.float32(0)), top)
                levels[i * channels + channel, s] = np.int32(level)
    return levels, np.ones(levels.shape, np.float32)


@compiled_fastmath
def pool(levels: np.ndarray, strengths: np.ndarray, layout: Layout) -> np.ndarray:
    """The `(n, cells * bins)` histograms of these measurements."""
    cells, weights, bins, n_cells, n_bins = layout
    stride, table = bins.shape[1], bins.reshape(-1)
    histograms = np.empty((len(levels), n_cells * n_bins), np.float32)
    # A group of frames is pooled side by side, so that no addition waits for the one before.
    soft_bins = np.empty(_GROUP * LANES, np.float32)
    sums = np.empty(n_cells * _GROUP * LANES, np.float32)
    for first in range(0, len(levels), _GROUP):
        group = min(_GROUP, len(levels) - first)
        for lane in range(0, stride, LANES):
            sums[:] = 0
            for s in range(len(cells)):
                if cells.shape[1] == 1:  # no other cell would reuse the soft bins
                    at = np.intp(cells[s, 0]) * (_GROUP * LANES)
                    for j in range(group):
                        i = np.uintp(first + j)
                        gain = strengths[i, s] * weights[s, 0]
                        add_lanes(sums, at + j * LANES, table, levels[i, s] * stride + lane, gain)
                    continue
                for j in range(_GROUP * LANES):
                    soft_bins[j] = 0
                for j in range(group):
                    i = np.uintp(first + j)
                    start = levels[i, s] * stride + lane
                    add_lanes(soft_bins, j * LANES, table, start, strengths[i, s])
                for k in range(cells.shape[1]):
                    weight, at = weights[s, k], np.intp(cells[s, k]) * (_GROUP * LANES)
                    if weight == 0:
                        break
                    for j in range(0, _GROUP * LANES, LANES):
                        add_lanes(sums, at + j, soft_bins, j, weight)
            for j in range(group):
                for cell in range(n_cells):
                    to, of = np.uintp(cell * n_bins + lane), np.uintp((cell * _GROUP + j) * LANES)
                    for b in range(np.uintp(min(LANES, n_bins - lane))):
                        histograms[np.uintp(first + j), to + b] = sums[of + b]
    return histograms
