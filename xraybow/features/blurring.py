"""The Gaussian blur, one row at a time, so that no image-sized intermediate leaves the cache.

It equals OpenCV's with repeated edges, in less time; `benchmarks.features` compares them.
"""

from functools import lru_cache

import numpy as np

from xraybow._runtime.jit import allocating_inline, compiled_fastmath, inline
from xraybow._runtime.simd import WIDE, load, repeated, store


def blur(image: np.ndarray, sigma: float) -> np.ndarray:
    """Of `(h, w)` or `(h, w, channels)` pixels, as float32. It is cut off at three sigma."""
    rows = np.ascontiguousarray(image, np.float32).reshape(len(image), -1)
    blurred = np.empty_like(rows)
    _blur(rows, rows.shape[1] // image.shape[1], pair_weights(sigma), blurred)
    return blurred.reshape(image.shape)


@lru_cache
def pair_weights(sigma: float) -> np.ndarray:
    """The weight of the two samples at each distance."""
    weights = np.exp(-((np.arange(round(3 * sigma) + 1) / sigma) ** 2) / 2)
    weights[0] /= 2  # the centre counts as a pair
    return (weights / (2 * weights.sum())).astype(np.float32)


@inline
def _weigh(
    source: np.ndarray,
    starts: np.ndarray,
    weights: np.ndarray,
    out: np.ndarray,
    at: int,
    count: int,
) -> None:
    """Fill `count` values of `out`. The runs of `source` from `starts[k]` share `weights[k]`."""
    for block in range(0, count if count >= WIDE else 0, WIDE):
        x, total = (
            min(block, count - WIDE),
            repeated(np.float32(0)),
        )  # the last block overlaps its neighbour
        for k in range(len(weights)):
            pair = load(source, starts[k, 0] + x) + load(source, starts[k, 1] + x)
            total = total + repeated(weights[k]) * pair
        store(out, at + x, total)
    for x in range(count if count < WIDE else 0):
        out[at + x] = 0
        for k in range(len(weights)):
            out[at + x] += weights[k] * (source[starts[k, 0] + x] + source[starts[k, 1] + x])


@allocating_inline
def blur_rows(
    rows: np.ndarray, first: int, height: int, channels: int, weights: np.ndarray, out: np.ndarray
) -> None:
    """The blur's rows from `first` on. `rows` may be a ring of only those within their reach."""
    width, margin = rows.shape[1], len(weights) * channels
    source, target = rows.reshape(-1), out.reshape(-1)
    padded = np.empty(width + 2 * margin, np.float32)
    down, along = np.empty((len(weights), 2), np.intp), np.empty((len(weights), 2), np.intp)
    for y in range(first, first + len(out)):
        for k in range(len(weights)):
            down[k, 0] = max(y - k, 0) % len(rows) * width
            down[k, 1] = min(y + k, height - 1) % len(rows) * width
            along[k, 0], along[k, 1] = margin - k * channels, margin + k * channels
        _weigh(source, down, weights, padded, margin, width)
        for channel in range(channels):
            left, right = padded[margin + channel], padded[margin + width - channels + channel]
            for x in range(channel, margin, channels):
                padded[x], padded[margin + width + x] = left, right
        _weigh(padded, along, weights, target, (y - first) * width, width)


@compiled_fastmath
def _blur(rows: np.ndarray, channels: int, weights: np.ndarray, blurred: np.ndarray) -> None:
    blur_rows(rows, 0, len(rows), channels, weights, blurred)
