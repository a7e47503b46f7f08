"""Kernels between histograms.

The additive ones sum a function of each pair of bins, and that function is 0 where either
bin is. So only the non-empty bins of one side are visited, each against a vector of rows of
the other. Their sums are taken in float32.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from xraybow.errors import InputError
from xraybow.jit import inline, log2, vector_kernel
from xraybow.parallel import parallel_map

_INTERSECTION, _CHI_SQUARE, _JENSEN_SHANNON = range(3)
_ROWS, _BINS = 384, 128  # one tile of Y, which stays in the second-level cache
_TINY = np.float32(1e-18)


def linear_kernel(X: ArrayLike, Y: ArrayLike | None = None) -> np.ndarray:
    """`sum x y`, for each row of X and each row of Y (by default X)."""
    first, second = _pair(X, Y, signed=True)
    return first @ second.T


def rbf_kernel(X: ArrayLike, Y: ArrayLike | None = None, gamma: float = 1.0) -> np.ndarray:
    """`exp(-gamma |x - y|^2)`."""
    first, second = _pair(X, Y, signed=True)
    from sklearn.metrics import pairwise  # slow to import, and only needed here

    return pairwise.rbf_kernel(first.astype(float), second.astype(float), gamma)


def intersection_kernel(X: ArrayLike, Y: ArrayLike | None = None, n_jobs: int = -1) -> np.ndarray:
    """`sum min(x, y)`.

    >>> intersection_kernel([[1, 2, 0]], [[3, 1, 5], [0, 0, 1]]).tolist()
    [[2.0, 0.0]]
    """
    return _additive(X, Y, _INTERSECTION, n_jobs)


def chi_square_kernel(X: ArrayLike, Y: ArrayLike | None = None, n_jobs: int = -1) -> np.ndarray:
    """`sum 2 x y / (x + y)`."""
    return _additive(X, Y, _CHI_SQUARE, n_jobs)


def jensen_shannon_kernel(X: ArrayLike, Y: ArrayLike | None = None, n_jobs: int = -1) -> np.ndarray:
    """`sum x/2 log2((x + y) / x) + y/2 log2((x + y) / y)`."""
    return _additive(X, Y, _JENSEN_SHANNON, n_jobs)


KERNELS: dict[str, Callable[..., np.ndarray]] = {
    "intersection": intersection_kernel,
    "chi-square": chi_square_kernel,
    "jensen-shannon": jensen_shannon_kernel,
    "linear": linear_kernel,
    "rbf": rbf_kernel,
}


def _pair(X: ArrayLike, Y: ArrayLike | None, signed: bool) -> tuple[np.ndarray, np.ndarray]:
    first = _checked(X, signed)
    second = first if Y is None or Y is X else _checked(Y, signed)
    if first.shape[1] != second.shape[1]:
        raise InputError(f"X has {first.shape[1]} bins, but Y has {second.shape[1]}")
    return first, second


def _checked(histograms: ArrayLike, signed: bool) -> np.ndarray:
    values = histograms.toarray() if isinstance(histograms, _SPARSE) else histograms
    values = np.require(values, np.float32, ["C", "W"])
    if values.ndim != 2:
        raise InputError(f"histograms must be the rows of a 2D array, not of shape {values.shape}")
    least = values.min(initial=0)
    if not np.isfinite([least, values.max(initial=0)]).all():
        raise InputError("the histograms hold NaN or infinite values")
    if least < 0 and not signed:
        raise InputError("the histograms hold negative values")
    return values


_SPARSE = (sparse.sparray, sparse.spmatrix)


def _additive(X: ArrayLike, Y: ArrayLike | None, kind: int, n_jobs: int) -> np.ndarray:
    first, second = _pair(X, Y, signed=False)
    symmetric = first is second
    if len(second) < min(len(first), _ROWS):  # vectors run along Y, so it should be the longer
        return np.ascontiguousarray(_additive(second, first, kind, n_jobs).T)
    gram = np.zeros((len(first), len(second)), np.float32)
    # Scaled to at most 1, products of four values neither overflow nor vanish.
    largest = max(first.max(initial=0), second.max(initial=0), _TINY**2)
    scale = np.float32(2.0 ** -min(np.ceil(np.log2(largest)), 126))
    filled = _filled_bins(first, scale)

    def fill(start: int) -> None:
        stop = min(start + _ROWS, len(second))
        block = _against(
            *filled, stop if symmetric else len(first), second[start:stop], scale, kind
        )
        gram[: len(block), start:stop] = block
        if symmetric:
            gram[start:stop, :start] = block[:start].T
            square = np.triu(block[start:])
            gram[start:stop, start:stop] = square + np.triu(square, 1).T

    starts = range(0, len(second), _ROWS)[::-1]
    parallel_map(fill, starts, n_jobs if gram.size * first.shape[1] > 2e8 else 1)
    return gram


@vector_kernel
def _filled_bins(X: np.ndarray, scale: np.float32) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The non-empty bins and their values, by tile and then row, padded to fours with zeros."""
    tiles, count = -(-X.shape[1] // _BINS), 4
    flat = X.reshape(-1)
    for k in range(len(flat)):
        count += flat[k] > 0
    starts = np.zeros(tiles * len(X) + 1, np.intp)
    bins = np.empty(count + 3 * len(starts), np.uint8)
    values, at = np.empty(len(bins), np.float32), np.uintp(0)
    for tile in range(tiles):
        for i in range(len(X)):
            row = X[i, tile * _BINS : (tile + 1) * _BINS]
            for k in range(len(row)):
                bins[at], values[at] = k, row[k] * scale
                at += np.uintp(row[k] > 0)
            while at % np.uintp(4):
                bins[at], values[at] = 0, 0
                at += np.uintp(1)
            starts[tile * len(X) + i + 1] = at
    return starts, bins, values


@inline
def _two_harmonic(a: np.float32, p: np.float32, b: np.float32, q: np.float32) -> np.float32:
    """`a p / (a + p) + b q / (b + q)`, with one division."""
    first, second = a + p, b + q
    return (a * p * second + b * q * first) / (first * second)


@inline
def _entropy_gain(x: np.float32, y: np.float32) -> np.float32:
    return (x + y) * log2(x + y) - x * log2(x)


@vector_kernel
def _against(
    starts: np.ndarray,
    bins: np.ndarray,
    values: np.ndarray,
    count: int,
    Y: np.ndarray,
    scale: np.float32,
    kind: int,
) -> np.ndarray:
    """The kernel of X's first `count` rows with the few rows of Y."""
    tiles, width = -(-Y.shape[1] // _BINS), -(-len(Y) // 32) * 32
    block = np.zeros((count, width), np.float32)
    tile_of_y, entropy = np.zeros((_BINS, width), np.float32), np.zeros((_BINS, width), np.float32)
    for tile in range(tiles):
        for k in range(min(_BINS, Y.shape[1] - tile * _BINS)):
            for j in range(len(Y)):
                tile_of_y[k, j] = Y[j, np.uintp(tile * _BINS + k)] * scale
        for k in range(_BINS if kind == _JENSEN_SHANNON else 0):
            for j in range(width):
                entropy[k, j] = tile_of_y[k, j] * log2(tile_of_y[k, j])
        for i in range(count):
            entry = tile * ((len(starts) - 1) // tiles) + i
            for at in range(starts[entry], starts[entry + 1], 4):
                a, b, c, d = values[at], values[at + 1], values[at + 2], values[at + 3]
                p, q, r, s = bins[at], bins[at + 1], bins[at + 2], bins[at + 3]
                y = tile_of_y
                if kind == _INTERSECTION:
                    for j in range(width):
                        pair = min(a, y[p, j]) + min(b, y[q, j])
                        block[i, j] += pair + (min(c, y[r, j]) + min(d, y[s, j]))
                elif kind == _CHI_SQUARE:
                    a, b, c, d = max(a, _TINY), max(b, _TINY), max(c, _TINY), max(d, _TINY)
                    for j in range(width):
                        pair = _two_harmonic(a, y[p, j], b, y[q, j])
                        block[i, j] += pair + _two_harmonic(c, y[r, j], d, y[s, j])
                else:
                    for n in range(at, at + 4):
                        x, k = values[n], bins[n]
                        for j in range(width if x else 0):
                            block[i, j] += _entropy_gain(x, y[k, j]) - entropy[k, j]
    gain = np.float32(1 if kind == _INTERSECTION else 2 if kind == _CHI_SQUARE else 0.5) / scale
    flat = block.reshape(-1)
    for i in range(len(flat)):
        flat[i] *= gain
    return block[:, : len(Y)]
