"""Sampling an image in a frame's own coordinates, and pooling the samples into histograms.

SIFT, GLOH and SPIN are the same two steps. At each sample `s`, measure a quantised level `q_s` (a
gradient's direction, or an intensity) and a magnitude `m_s`. Then pool them:

    histogram[cell, bin] = sum_s m_s * spatial_weight[s, cell] * bin_weight[q_s, bin]

Indices are unsigned in the inner loops, which spares Numba's test for negative ones.
"""

from typing import NamedTuple

import numpy as np

from xraybow._runtime.jit import compiled_fastmath, inline
from xraybow._runtime.simd import LANES, add_lanes

N_LEVELS = 256
"""Directions and intensities are quantised this finely, then spread over bins by a table."""
BATCH_SIZE = 128
"""Frames are measured this many at a time, so that their samples stay in cache."""
_INTERLEAVED = 8  # frames that are pooled side by side, so that no addition waits for the last


class Pooling(NamedTuple):
    """Sample `s` adds `cell_weights[s, k] * bin_weights[level]` to the cell `cells[s, k]`."""

    cells: np.ndarray
    cell_weights: np.ndarray
    bin_weights: np.ndarray
    n_cells: int
    n_bins: int


def make_pooling(spatial_weights: np.ndarray, n_bins: int, circular: bool) -> Pooling:
    """Pool by these `(samples, cells)` weights, into linearly interpolated bins."""
    cells_per_sample = np.count_nonzero(spatial_weights, axis=1).max()
    cells = np.argsort(-spatial_weights, axis=1, kind="stable")[:, :cells_per_sample]
    cell_weights = np.take_along_axis(spatial_weights, cells, axis=1)
    bins_per_level = n_bins / N_LEVELS if circular else (n_bins - 1) / (N_LEVELS - 1)
    padded_bins = -(-n_bins // LANES) * LANES
    bin_weights = np.zeros((N_LEVELS, padded_bins), np.float32)
    bin_weights[:, :n_bins] = linear_weights(np.arange(N_LEVELS) * bins_per_level, n_bins, circular)
    return Pooling(
        cells.astype(np.uint8, order="C"),
        cell_weights.astype(np.float32, order="C"),
        bin_weights,
        n_cells=spatial_weights.shape[1],
        n_bins=n_bins,
    )


def linear_weights(positions: np.ndarray, n_bins: int, circular: bool = False) -> np.ndarray:
    """Each position's interpolation weights for the bins centred on `0 .. n_bins - 1`."""
    distance = np.abs(positions[:, None] - np.arange(n_bins))
    if circular:
        distance = np.minimum(distance % n_bins, -distance % n_bins)
    return (1 - distance).clip(0)


class SamplingGrid:
    """A square of `side` samples a side, `step` frame units apart, to take gradients on.

    `points`, `(2, n)`, has a border of one more sample. `inner` are those that get a gradient.
    """

    def __init__(self, side: int, step: float) -> None:
        ticks = (np.arange(side + 2) - (side + 1) / 2) * step
        grid = np.array(np.meshgrid(ticks, ticks), np.float32)
        self.side = side
        self.points = grid.reshape(2, -1)
        self.inner = grid[:, 1:-1, 1:-1].reshape(2, -1)

    def gaussian_window(self, sigma: float) -> np.ndarray:
        """A weight for each of `inner`."""
        return np.exp(-(self.inner**2).sum(axis=0) / np.float32(2 * sigma**2))


@inline
def sample_bilinear(
    image: np.ndarray,
    warp: np.ndarray,
    points: np.ndarray,
    offsets: np.ndarray,
    fractions: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write `out[channel, s]`, the image at `warp @ (*points[:, s], 1)`. Edges repeat.

    `offsets`, `(n,)` uint32, and `fractions`, `(2, n)` float32, are scratch space. Positions are
    computed in a loop of their own, which vectorises.
    """
    height, width, channels = image.shape
    zero, last_x, last_y = np.float32(0), np.float32(width - 1), np.float32(height - 1)
    last_column, last_row = np.int32(max(width - 2, 0)), np.int32(max(height - 2, 0))
    a, b, centre_x = warp[0, 0], warp[0, 1], warp[0, 2]
    c, d, centre_y = warp[1, 0], warp[1, 1], warp[1, 2]
    for s in range(len(offsets)):
        x = min(max(a * points[0, s] + b * points[1, s] + centre_x, zero), last_x)
        y = min(max(c * points[0, s] + d * points[1, s] + centre_y, zero), last_y)
        column, row = min(np.int32(x), last_column), min(np.int32(y), last_row)
        fractions[0, s], fractions[1, s] = x - np.float32(column), y - np.float32(row)
        offsets[s] = (row * np.int32(width) + column) * np.int32(channels)
    pixels = image.reshape(-1)
    right = np.uintp(channels * (width > 1))
    down = np.uintp(channels * width * (height > 1))
    for channel in range(channels):
        for s in range(len(offsets)):
            top_left = np.uintp(offsets[s]) + np.uintp(channel)
            fraction_x = fractions[0, s]
            upper, lower = np.float32(pixels[top_left]), np.float32(pixels[top_left + down])
            upper += fraction_x * (np.float32(pixels[top_left + right]) - upper)
            lower += fraction_x * (np.float32(pixels[top_left + down + right]) - lower)
            out[channel, s] = upper + fractions[1, s] * (lower - upper)


@inline
def _quantised_atan2(dx: np.float32, dy: np.float32) -> np.int32:
    """The direction in `N_LEVELS` steps, by a polynomial that is good to 0.1 degree."""
    f32 = np.float32
    ratio = min(abs(dx), abs(dy)) / max(abs(dx), abs(dy), f32(1e-30))
    angle = ratio * (f32(np.pi / 4) + (f32(1) - ratio) * (f32(0.2447) + f32(0.0663) * ratio))
    angle = f32(np.pi / 2) - angle if abs(dy) > abs(dx) else angle
    angle = f32(np.pi) - angle if dx < 0 else angle
    angle = f32(2 * np.pi) - angle if dy < 0 else angle
    return np.int32(angle * f32(N_LEVELS / (2 * np.pi)) + f32(0.5)) & np.int32(N_LEVELS - 1)


@compiled_fastmath
def gradients(
    image: np.ndarray, maps: np.ndarray, points: np.ndarray, side: int
) -> tuple[np.ndarray, np.ndarray]:
    """Quantised directions and magnitudes on a `SamplingGrid`: two `(n * channels, side ** 2)`."""
    channels = image.shape[2]
    directions = np.empty((len(maps) * channels, side * side), np.int32)
    magnitudes = np.empty(directions.shape, np.float32)
    offsets, fractions = np.empty(points.shape[1], np.uint32), np.empty_like(points)
    patch = np.empty((channels, points.shape[1]), np.float32)
    dx, dy = np.empty(side * side, np.float32), np.empty(side * side, np.float32)
    for i in range(len(maps)):
        sample_bilinear(image, maps[i], points, offsets, fractions, patch)
        for channel in range(channels):
            central_differences(patch[channel], side + 2, dx, dy)
            row = i * channels + channel
            for s in range(len(dx)):
                directions[row, s] = _quantised_atan2(dx[s], dy[s])
                magnitudes[row, s] = np.sqrt(dx[s] * dx[s] + dy[s] * dy[s])
    return directions, magnitudes


@inline
def central_differences(patch: np.ndarray, stride: int, dx: np.ndarray, dy: np.ndarray) -> None:
    """Fill `dx` and `dy` for the interior of a flat, square patch of `stride` samples a side."""
    one, width, side = np.uintp(1), np.uintp(stride), np.uintp(stride - 2)
    for row in range(side):
        for column in range(side):
            centre = (row + one) * width + column + one
            dx[row * side + column] = patch[centre + one] - patch[centre - one]
            dy[row * side + column] = patch[centre + width] - patch[centre - width]


@compiled_fastmath
def intensities(
    image: np.ndarray, maps: np.ndarray, points: np.ndarray, gain: float
) -> tuple[np.ndarray, np.ndarray]:
    """Quantised intensities at `points`, and magnitudes of 1: two `(n * channels, samples)`."""
    channels, n_samples = image.shape[2], points.shape[1]
    levels = np.empty((len(maps) * channels, n_samples), np.int32)
    offsets, fractions = np.empty(n_samples, np.uint32), np.empty_like(points)
    patch = np.empty((channels, n_samples), np.float32)
    scale, white = np.float32(gain * (N_LEVELS - 1)), np.float32(N_LEVELS - 1)
    for i in range(len(maps)):
        sample_bilinear(image, maps[i], points, offsets, fractions, patch)
        for channel in range(channels):
            for s in range(n_samples):
                level = patch[channel, s] * scale + np.float32(0.5)
                levels[i * channels + channel, s] = np.int32(min(max(level, np.float32(0)), white))
    return levels, np.ones(levels.shape, np.float32)


@compiled_fastmath
def pool(levels: np.ndarray, magnitudes: np.ndarray, pooling: Pooling) -> np.ndarray:
    """The `(n, cells * bins)` histograms of these measurements, `LANES` bins at a time."""
    cells, cell_weights, bin_weights, n_cells, n_bins = pooling
    table_stride, table = bin_weights.shape[1], bin_weights.reshape(-1)
    histograms = np.empty((len(levels), n_cells * n_bins), np.float32)
    votes = np.empty(_INTERLEAVED * LANES, np.float32)  # one sample's, by (frame, bin)
    sums = np.empty(n_cells * _INTERLEAVED * LANES, np.float32)  # by (cell, frame, bin)
    for first in range(0, len(levels), _INTERLEAVED):
        n_frames = min(_INTERLEAVED, len(levels) - first)
        for first_bin in range(0, table_stride, LANES):
            sums[:] = 0
            for s in range(len(cells)):
                if cells.shape[1] == 1:  # no other cell would reuse the votes
                    cell_start = np.intp(cells[s, 0]) * (_INTERLEAVED * LANES)
                    for j in range(n_frames):
                        i = np.uintp(first + j)
                        weight = magnitudes[i, s] * cell_weights[s, 0]
                        entry = levels[i, s] * table_stride + first_bin
                        add_lanes(sums, cell_start + j * LANES, table, entry, weight)
                    continue
                for j in range(_INTERLEAVED * LANES):
                    votes[j] = 0
                for j in range(n_frames):
                    i = np.uintp(first + j)
                    entry = levels[i, s] * table_stride + first_bin
                    add_lanes(votes, j * LANES, table, entry, magnitudes[i, s])
                for k in range(cells.shape[1]):
                    weight = cell_weights[s, k]
                    cell_start = np.intp(cells[s, k]) * (_INTERLEAVED * LANES)
                    if weight == 0:
                        break
                    for j in range(0, _INTERLEAVED * LANES, LANES):
                        add_lanes(sums, cell_start + j, votes, j, weight)
            for j in range(n_frames):
                for cell in range(n_cells):
                    target = np.uintp(cell * n_bins + first_bin)
                    source = np.uintp((cell * _INTERLEAVED + j) * LANES)
                    for b in range(np.uintp(min(LANES, n_bins - first_bin))):
                        histograms[np.uintp(first + j), target + b] = sums[source + b]
    return histograms
