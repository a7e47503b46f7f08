"""Kernels between histograms, as Gram matrices.

An additive kernel is `K(x, y) = sum_b k(x_b, y_b)` (Vedaldi and Zisserman, "Efficient additive
kernels via explicit feature maps", 2012), and each `k` here is 0 where either bin is. So only the
non-zero bins of one side are visited, each against a vector of rows of the other. The sums are
taken in float32.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from xraybow._runtime.jit import compiled_fastmath, inline
from xraybow._runtime.parallel import parallel_map
from xraybow._runtime.simd import WIDE, aligned_zeros, load, log2, minimum, repeated, store
from xraybow.core.errors import InputError

_INTERSECTION, _CHI_SQUARE, _JENSEN_SHANNON = range(3)
_ROWS_PER_TASK = 6 * WIDE  # of Y
_BINS_PER_TILE = 96  # with `WIDE` rows, a tile of Y that stays in the first-level cache
_TINY = np.float32(1e-18)
_SPARSE = (sparse.sparray, sparse.spmatrix)


def linear_kernel(X: ArrayLike, Y: ArrayLike | None = None) -> np.ndarray:
    """Compute the linear kernel, `sum x y`.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n, n_bins)
        Vectors, one a row.
    Y : array-like or sparse matrix of shape (m, n_bins), optional
        Others to compare them with. By default, X.

    Returns
    -------
    ndarray of shape (n, m), float32
        The Gram matrix.
    """
    first, second = _pair(X, Y, signed=True)
    return first @ second.T


def rbf_kernel(X: ArrayLike, Y: ArrayLike | None = None, gamma: float = 1.0) -> np.ndarray:
    """Compute the Gaussian kernel, `exp(-gamma |x - y|^2)`.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n, n_bins)
        Vectors, one a row.
    Y : array-like or sparse matrix of shape (m, n_bins), optional
        Others to compare them with. By default, X.
    gamma : float
        The inverse of the squared bandwidth.

    Returns
    -------
    ndarray of shape (n, m)
        The Gram matrix.
    """
    first, second = _pair(X, Y, signed=True)
    from sklearn.metrics import pairwise  # slow to import, and only needed here

    return pairwise.rbf_kernel(first.astype(float), second.astype(float), gamma)


def intersection_kernel(X: ArrayLike, Y: ArrayLike | None = None, n_jobs: int = -1) -> np.ndarray:
    """Compute the histogram intersection kernel, `sum min(x, y)`.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n, n_bins)
        Non-negative histograms, one a row.
    Y : array-like or sparse matrix of shape (m, n_bins), optional
        Others to compare them with. By default, X.
    n_jobs : int
        Threads to use; -1 is one per core.

    Returns
    -------
    ndarray of shape (n, m), float32
        The Gram matrix.

    References
    ----------
    .. [1] M. Swain and D. Ballard, "Color indexing", IJCV, 1991.

    Examples
    --------
    >>> intersection_kernel([[1, 2, 0]], [[3, 1, 5], [0, 0, 1]]).tolist()
    [[2.0, 0.0]]
    """
    return _additive(X, Y, _INTERSECTION, n_jobs)


def chi_square_kernel(X: ArrayLike, Y: ArrayLike | None = None, n_jobs: int = -1) -> np.ndarray:
    """Compute the additive chi-square kernel, `sum 2 x y / (x + y)`.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n, n_bins)
        Non-negative histograms, one a row.
    Y : array-like or sparse matrix of shape (m, n_bins), optional
        Others to compare them with. By default, X.
    n_jobs : int
        Threads to use; -1 is one per core.

    Returns
    -------
    ndarray of shape (n, m), float32
        The Gram matrix.

    References
    ----------
    .. [1] A. Vedaldi and A. Zisserman, "Efficient additive kernels via explicit feature maps",
           PAMI, 2012.
    """
    return _additive(X, Y, _CHI_SQUARE, n_jobs)


def jensen_shannon_kernel(X: ArrayLike, Y: ArrayLike | None = None, n_jobs: int = -1) -> np.ndarray:
    """Compute the Jensen-Shannon kernel, `sum x/2 log2((x + y) / x) + y/2 log2((x + y) / y)`.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n, n_bins)
        Non-negative histograms, one a row.
    Y : array-like or sparse matrix of shape (m, n_bins), optional
        Others to compare them with. By default, X.
    n_jobs : int
        Threads to use; -1 is one per core.

    Returns
    -------
    ndarray of shape (n, m), float32
        The Gram matrix.

    References
    ----------
    .. [1] A. Vedaldi and A. Zisserman, "Efficient additive kernels via explicit feature maps",
           PAMI, 2012.
    """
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


def _additive(X: ArrayLike, Y: ArrayLike | None, kind: int, n_jobs: int) -> np.ndarray:
    first, second = _pair(X, Y, signed=False)
    symmetric = first is second
    # Vectors run along Y, so it should be the longer.
    if len(second) < min(len(first), _ROWS_PER_TASK):
        return np.ascontiguousarray(_additive(second, first, kind, n_jobs).T)
    gram = np.zeros((len(first), len(second)), np.float32)
    # Scaled to at most 1, products of four values neither overflow nor vanish.
    largest = max(first.max(initial=0), second.max(initial=0), _TINY**2)
    scale = np.float32(2.0 ** -min(np.ceil(np.log2(largest)), 126))
    nonzeros = _nonzero_bins(first, scale)

    def fill(start: int) -> None:
        stop = min(start + _ROWS_PER_TASK, len(second))
        n_rows = stop if symmetric else len(first)
        block = _gram_block(*nonzeros, n_rows, second[start:stop], scale, kind)
        gram[: len(block), start:stop] = block
        if symmetric:
            gram[start:stop, :start] = block[:start].T
            square = np.triu(block[start:])
            gram[start:stop, start:stop] = square + np.triu(square, 1).T

    starts = range(0, len(second), _ROWS_PER_TASK)[::-1]
    parallel_map(fill, starts, n_jobs if gram.size * first.shape[1] > 2e8 else 1)
    return gram


@compiled_fastmath
def _nonzero_bins(X: np.ndarray, scale: np.float32) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The non-empty bins and their values, by tile and then row, padded to pairs with zeros."""
    tiles, count = -(-X.shape[1] // _BINS_PER_TILE), 4
    flat = X.reshape(-1)
    for k in range(len(flat)):
        count += flat[k] > 0
    starts = np.zeros(tiles * len(X) + 1, np.intp)
    bins = np.empty(count + len(starts), np.uint8)
    values, size = np.empty(len(bins), np.float32), np.uintp(0)
    for tile in range(tiles):
        for i in range(len(X)):
            row = X[i, tile * _BINS_PER_TILE : (tile + 1) * _BINS_PER_TILE]
            for k in range(len(row)):
                bins[size], values[size] = k, row[k] * scale
                size += np.uintp(row[k] > 0)
            if size % np.uintp(2):
                bins[size], values[size] = 0, 0
                size += np.uintp(1)
            starts[tile * len(X) + i + 1] = size
    return starts, bins, values


@inline
def _two_half_harmonic_means(a: Any, p: Any, b: Any, q: Any) -> Any:
    """`a p / (a + p) + b q / (b + q)`, with one division."""
    first, second = a + p, b + q
    return (a * p * second + b * q * first) / (first * second)


@compiled_fastmath
def _gram_block(
    starts: np.ndarray,
    bins: np.ndarray,
    values: np.ndarray,
    count: int,
    Y: np.ndarray,
    scale: np.float32,
    kind: int,
) -> np.ndarray:
    """The kernel of X's first `count` rows with the few rows of Y."""
    tiles = -(-Y.shape[1] // _BINS_PER_TILE)
    rows_of_x = (len(starts) - 1) // max(tiles, 1)
    block = np.empty((count, len(Y)), np.float32)
    y = aligned_zeros(_BINS_PER_TILE * WIDE)  # one tile of Y, transposed
    y_log_y = aligned_zeros(_BINS_PER_TILE * WIDE)
    sums = aligned_zeros(count * WIDE)
    gain = np.float32(1 if kind == _INTERSECTION else 2 if kind == _CHI_SQUARE else 0.5) / scale
    for first in range(0, len(Y), WIDE):
        lanes = min(WIDE, len(Y) - first)
        for tile in range(tiles):
            for j in range(lanes):
                row = Y[first + j, tile * _BINS_PER_TILE : (tile + 1) * _BINS_PER_TILE]
                for k in range(len(row)):
                    y[np.uintp(k * WIDE + j)] = row[k] * scale
            tile_starts = starts[tile * rows_of_x :][: count + 1]
            if kind == _JENSEN_SHANNON:
                _add_jensen_shannon(tile_starts, bins, values, y, y_log_y, sums)
            else:
                _add_min_or_harmonic(tile_starts, bins, values, y, kind, sums)
        for i in range(count):
            for j in range(lanes):
                block[i, np.uintp(first + j)] = gain * sums[np.uintp(i * WIDE + j)]
            store(sums, i * WIDE, repeated(np.float32(0)))
    return block


@inline
def _add_min_or_harmonic(
    starts: np.ndarray,
    bins: np.ndarray,
    values: np.ndarray,
    y: np.ndarray,
    kind: int,
    sums: np.ndarray,
) -> None:
    """The least of each pair of values, or half their harmonic mean."""
    for i in range(len(starts) - 1):
        total = load(sums, i * WIDE)
        for k in range(np.uintp(starts[i]), np.uintp(starts[i + 1]), np.uintp(2)):
            after = k + np.uintp(1)
            p, q = load(y, np.intp(bins[k]) * WIDE), load(y, np.intp(bins[after]) * WIDE)
            if kind == _INTERSECTION:
                a, b = repeated(values[k]), repeated(values[after])
                total = total + (minimum(a, p) + minimum(b, q))
            else:
                a, b = repeated(max(values[k], _TINY)), repeated(max(values[after], _TINY))
                total = total + _two_half_harmonic_means(a, p, b, q)
        store(sums, i * WIDE, total)


@inline
def _add_jensen_shannon(
    starts: np.ndarray,
    bins: np.ndarray,
    values: np.ndarray,
    y: np.ndarray,
    y_log_y: np.ndarray,
    sums: np.ndarray,
) -> None:
    for j in range(len(y)):
        y_log_y[j] = _xlogx(y[j])
    for i in range(len(starts) - 1):
        for k in range(starts[i], starts[i + 1], 2):
            a, b = values[k], values[k + 1]
            target = np.uintp(i * WIDE)
            p, q = np.uintp(int(bins[k]) * WIDE), np.uintp(int(bins[k + 1]) * WIDE)
            x_log_x = _xlogx(a) + _xlogx(b)
            for j in range(np.uintp(WIDE)):
                of_sums = _xlogx(a + y[p + j]) + _xlogx(b + y[q + j])
                sums[target + j] += of_sums - (y_log_y[p + j] + y_log_y[q + j]) - x_log_x


@inline
def _xlogx(value: np.float32) -> np.float32:
    return value * log2(value)
