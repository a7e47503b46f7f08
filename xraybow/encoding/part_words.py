"""Part words: one vocabulary that every position of a grid of cells shares.

Each window of 3x3 cells is compared with every word, and each block of 2x2 windows keeps its
best match above the word's threshold:

    response[block] = max(0, max over the block's windows of words @ (window - mean) + bias)

This is the soft-threshold coding of Coates and Ng (2011), with max pooling. The responses are
another grid, of half the size, so a second vocabulary can describe pairs of parts.

Grids are `(n, rows, columns, depth)`. The comparison runs on bytes. Only the best window of a
block has a gradient, so learning costs less than matching does.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from xraybow._runtime.byte_simd import (
    BYTE_GROUP,
    BYTE_LANES,
    LARGEST_BYTE,
    add_products,
    store_sums,
    zero_sums,
)
from xraybow._runtime.jit import compiled_fastmath, inline
from xraybow._runtime.simd import WIDE, aligned_zeros, load, repeated, store

WINDOW = 3
_WINDOW_CELLS = WINDOW * WINDOW


class ByteGrids(NamedTuple):
    """Grids with a border of one empty cell. A grid's values are its bytes times its scale."""

    cells: np.ndarray
    scales: np.ndarray

    @classmethod
    def of(cls, grids: np.ndarray) -> ByteGrids:
        """Quantise non-negative float32 grids, each up to its own largest value."""
        return cls(*_quantise(grids))


class Matches(NamedTuple):
    """The pooled `responses`, and which of its block's four windows gave each."""

    responses: np.ndarray
    winners: np.ndarray


@dataclass(frozen=True)
class PartWords:
    """`words` is `(n_words, 9 * depth)`, and `mean` is the mean window.

    `n_words` is a multiple of `BYTE_LANES`, and `depth` of `BYTE_GROUP`.
    """

    words: np.ndarray
    bias: np.ndarray
    mean: np.ndarray

    @classmethod
    def initial(cls, sample: ByteGrids, n_words: int, rng: np.random.Generator) -> PartWords:
        """Random words, scaled to the spread of a sample of grids."""
        cells = sample.cells[:, 1:-1, 1:-1] * sample.scales[:, None, None, None]
        mean = np.tile(cells.mean(axis=(0, 1, 2)), _WINDOW_CELLS)
        spread = np.sqrt(_WINDOW_CELLS * cells.var(axis=(0, 1, 2)).sum()) + np.float32(1e-6)
        words = rng.standard_normal((n_words, len(mean)), np.float32) / spread
        return cls(words, np.zeros(n_words, np.float32), mean)

    def match(self, grids: ByteGrids) -> Matches:
        """Grids of an even number of rows and columns give responses of half as many."""
        return Matches(*_match(*grids, *self._quantised))

    def gradients(
        self, grids: ByteGrids, matches: Matches, grad_responses: np.ndarray, chosen: np.ndarray
    ) -> list[np.ndarray]:
        """Of a loss, for `words` and `bias`. `grad_responses` is given for the `chosen` grids."""
        grad_words, grad_bias = _grad_words(*grids, *matches, grad_responses, chosen)
        return [grad_words - np.outer(grad_bias, self.mean), grad_bias]

    def grad_grids(
        self, matches: Matches, grad_responses: np.ndarray, chosen: np.ndarray
    ) -> np.ndarray:
        """The gradient for the `chosen` grids themselves, without their border."""
        return _grad_grids(self.words, *matches, grad_responses, chosen)

    @cached_property
    def _quantised(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return _quantise_words(self.words, self.bias, self.mean)


@compiled_fastmath
def _quantise(grids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    count, rows, columns, depth = grids.shape
    cells = np.zeros((count, rows + 2, columns + 2, depth), np.uint8)
    scales = np.empty(count, np.float32)
    for i in range(count):
        values, target = grids[i].reshape(-1), cells[i].reshape(-1)
        # Non-negative floats sort as their bits do, and an integer maximum vectorises.
        bits, largest = values.view(np.int32), np.int32(0)
        for k in range(len(bits)):
            largest = max(largest, bits[k])
        scales[i] = np.int32(largest).view(np.float32) / LARGEST_BYTE + 1e-12
        for row in range(rows):
            start = ((row + 1) * (columns + 2) + 1) * depth
            source = values[row * columns * depth : (row + 1) * columns * depth]
            _round_to_bytes(source, np.float32(1) / scales[i], target[start:])
    return cells, scales


@inline
def _round_to_bytes(values: np.ndarray, gain: np.float32, target: np.ndarray) -> None:
    for k in range(len(values)):
        target[k] = np.int32(values[k] * gain + np.float32(0.5))


@compiled_fastmath
def _quantise_words(
    words: np.ndarray, bias: np.ndarray, mean: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """int8 in the order that `_match` reads, each word's scale, and its bias less its mean."""
    n_words, size = words.shape
    packed = np.empty(words.size, np.int8)
    scales, offsets = np.empty(n_words, np.float32), np.empty(n_words, np.float32)
    for word in range(n_words):
        largest, at_mean = np.float32(1e-12), np.float32(0)
        for k in range(size):
            largest = max(largest, abs(words[word, k]))
        gain = np.float32(LARGEST_BYTE) / largest
        first = word // BYTE_LANES * BYTE_LANES * size + word % BYTE_LANES * BYTE_GROUP
        for k in range(size):
            rounded = np.rint(words[word, k] * gain)
            packed[first + k // BYTE_GROUP * BYTE_GROUP * BYTE_LANES + k % BYTE_GROUP] = rounded
            at_mean += rounded * mean[k]
        scales[word], offsets[word] = 1 / gain, bias[word] - at_mean / gain
    return packed, scales, offsets


@compiled_fastmath
def _match(
    cells: np.ndarray,
    scales: np.ndarray,
    words: np.ndarray,
    word_scales: np.ndarray,
    offsets: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    count, rows, columns, depth = cells.shape
    n_words, row_size = len(offsets), columns * depth
    responses = np.empty((count, rows // 2 - 1, columns // 2 - 1, n_words), np.float32)
    winners = np.empty(responses.shape, np.uint8)
    sums = np.empty(4 * n_words, np.int32)
    for i in range(count):
        for y in range(responses.shape[1]):
            for x in range(responses.shape[2]):
                corner = (i * rows + 2 * y) * row_size + 2 * x * depth
                _match_block(cells, corner, depth, row_size, words, sums)
                _pool(sums, scales[i], word_scales, offsets, responses[i, y, x], winners[i, y, x])
    return responses, winners


@inline
def _match_block(
    cells: np.ndarray, corner: int, depth: int, row_size: int, words: np.ndarray, sums: np.ndarray
) -> None:
    """The products of every word with each of a block's four windows."""
    n_words, start = len(sums) // 4, 0
    for first in range(0, n_words, BYTE_LANES):
        top_left = top_right = bottom_left = bottom_right = zero_sums()
        for row in range(WINDOW):
            at = corner + row * row_size
            for _ in range(WINDOW * depth // BYTE_GROUP):
                top_left = add_products(top_left, cells, at, words, start)
                top_right = add_products(top_right, cells, at + depth, words, start)
                bottom_left = add_products(bottom_left, cells, at + row_size, words, start)
                bottom_right = add_products(
                    bottom_right, cells, at + row_size + depth, words, start
                )
                at += BYTE_GROUP
                start += BYTE_GROUP * BYTE_LANES
        store_sums(sums, first, top_left)
        store_sums(sums, n_words + first, top_right)
        store_sums(sums, 2 * n_words + first, bottom_left)
        store_sums(sums, 3 * n_words + first, bottom_right)


@inline
def _pool(
    sums: np.ndarray,
    scale: np.float32,
    word_scales: np.ndarray,
    offsets: np.ndarray,
    responses: np.ndarray,
    winners: np.ndarray,
) -> None:
    n_words = len(offsets)
    second, third, fourth = sums[n_words:], sums[2 * n_words :], sums[3 * n_words :]
    for k in range(n_words):
        # The two low bits carry the window's number through the maximum.
        top = max(np.int32(4 * sums[k]), np.int32(4 * second[k] + 1))
        best = max(top, max(np.int32(4 * third[k] + 2), np.int32(4 * fourth[k] + 3)))
        response = np.float32(np.int32(best >> 2)) * scale * word_scales[k] + offsets[k]
        responses[k], winners[k] = max(response, np.float32(0)), best & 3


@inline
def _list_active(
    responses: np.ndarray,
    winners: np.ndarray,
    grad_responses: np.ndarray,
    word: int,
    depth: int,
    corners: np.ndarray,
    gradients: np.ndarray,
) -> int:
    """Where in its grid each window starts that passed this word's threshold, and its gradient."""
    rows, columns, _ = responses.shape
    row_size, count = (2 * columns + 2) * depth, 0
    for y in range(rows):
        for x in range(columns):
            winner = np.intp(winners[y, x, word])
            corners[count] = (2 * y + (winner >> 1)) * row_size + (2 * x + (winner & 1)) * depth
            gradients[count] = grad_responses[y, x, word]
            count += responses[y, x, word] > 0
    return count


@compiled_fastmath
def _grad_words(
    cells: np.ndarray,
    scales: np.ndarray,
    responses: np.ndarray,
    winners: np.ndarray,
    grad_responses: np.ndarray,
    chosen: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    _, rows, columns, n_words = responses.shape
    depth = cells.shape[3]
    row_size, window_row = cells.shape[2] * depth, WINDOW * depth
    padded_row = -(-window_row // WIDE) * WIDE
    totals, grid = aligned_zeros(n_words * WINDOW * padded_row), aligned_zeros(cells[0].size + WIDE)
    corners, gradients = np.empty(rows * columns, np.intp), np.empty(rows * columns, np.float32)
    grad_bias = np.zeros(n_words, np.float32)
    for position, i in enumerate(chosen):
        source, scale = cells[i].reshape(-1), scales[i]
        for k in range(len(source)):
            grid[k] = np.float32(source[k]) * scale
        own = responses[i], winners[i], grad_responses[position]
        for word in range(n_words):
            count = _list_active(*own, word, depth, corners, gradients)
            for k in range(count):
                grad_bias[word] += gradients[k]
            for lane in range(0, padded_row if count else 0, WIDE):
                at = word * WINDOW * padded_row + lane
                top, middle = load(totals, at), load(totals, at + padded_row)
                bottom = load(totals, at + 2 * padded_row)
                for k in range(count):
                    gain, start = repeated(gradients[k]), corners[k] + lane
                    top = top + gain * load(grid, start)
                    middle = middle + gain * load(grid, start + row_size)
                    bottom = bottom + gain * load(grid, start + 2 * row_size)
                store(totals, at, top)
                store(totals, at + padded_row, middle)
                store(totals, at + 2 * padded_row, bottom)
    grad_words = np.empty((n_words, WINDOW * window_row), np.float32)
    flat = grad_words.reshape(-1)
    for row in range(n_words * WINDOW):
        for k in range(window_row):
            flat[row * window_row + k] = totals[row * padded_row + k]
    return grad_words, grad_bias


@compiled_fastmath
def _grad_grids(
    words: np.ndarray,
    responses: np.ndarray,
    winners: np.ndarray,
    grad_responses: np.ndarray,
    chosen: np.ndarray,
) -> np.ndarray:
    _, rows, columns, n_words = responses.shape
    window_row = words.shape[1] // WINDOW
    depth = window_row // WINDOW
    row_size, padded_row = (2 * columns + 2) * depth, -(-window_row // WIDE) * WIDE
    padded, flat = aligned_zeros(n_words * WINDOW * padded_row), words.reshape(-1)
    for row in range(n_words * WINDOW):
        for k in range(window_row):
            padded[row * padded_row + k] = flat[row * window_row + k]
    grid = aligned_zeros((2 * rows + 2) * row_size + WIDE)
    corners, gradients = np.empty(rows * columns, np.intp), np.empty(rows * columns, np.float32)
    found = np.empty((len(chosen), 2 * rows, 2 * columns * depth), np.float32)
    for position, i in enumerate(chosen):
        grid[:] = 0
        own = responses[i], winners[i], grad_responses[position]
        for word in range(n_words):
            count = _list_active(*own, word, depth, corners, gradients)
            for lane in range(0, padded_row if count else 0, WIDE):
                at = word * WINDOW * padded_row + lane
                top, middle = load(padded, at), load(padded, at + padded_row)
                bottom = load(padded, at + 2 * padded_row)
                for k in range(count):
                    gain, start = repeated(gradients[k]), corners[k] + lane
                    store(grid, start, load(grid, start) + gain * top)
                    start += row_size
                    store(grid, start, load(grid, start) + gain * middle)
                    start += row_size
                    store(grid, start, load(grid, start) + gain * bottom)
        for row in range(2 * rows):
            source, target = grid[(row + 1) * row_size + depth :], found[position, row]
            for k in range(len(target)):
                target[k] = source[k]
    return found.reshape(len(chosen), 2 * rows, 2 * columns, depth)
