"""An SVM with an additive kernel, trained and stored as one lookup table per histogram bin.

With `K(x, z) = sum_b k(x_b, z_b)`, the decision function is a sum of one function of each bin:

    f(x) = sum_b h_b(x_b) + bias,  where  h_b(v) = sum_i alpha_i y_i k(v, x_ib)

(Maji, Berg and Malik, "Classification using intersection kernel support vector machines is
efficient", 2008). Here each `h_b` is piecewise linear between `KNOTS` values. Dual coordinate
ascent (Hsieh et al., "A dual coordinate descent method for large-scale linear SVM", 2008) updates
the tables directly, so training needs no Gram matrix and prediction needs no support vectors.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from xraybow._runtime.jit import compiled_fastmath, inline, shuffle_step
from xraybow._runtime.simd import LANES, add_lanes
from xraybow.kernels import linear_kernel

KNOTS = 32
# As shares of a bin's largest training value: dense near 0, where most counts are. The last
# lies beyond, and gives the slope for larger values.
_KNOT_VALUES = np.r_[np.linspace(0, 1, KNOTS - 1) ** 2, 2].astype(np.float32)
_TOLERANCE = 0.05  # of the margin
_MAX_EPOCHS = 1000


class Tables(NamedTuple):
    """A decision function: `bias`, plus each bin's `values` at knots scaled by its `largest`."""

    values: np.ndarray
    largest: np.ndarray
    bias: float

    def decide(self, X: sparse.csr_array) -> np.ndarray:
        """The decision value of each row."""
        return _evaluate(_quantise(X, self.largest), self.values.reshape(-1)) + self.bias


class AdditiveTrainer:
    """Histograms made ready once, to train on any subset of them with any labels and C."""

    def __init__(self, X: sparse.csr_array, kernel: Callable[..., np.ndarray]) -> None:
        self._largest = np.zeros(X.shape[1], np.float32)
        np.maximum.at(self._largest, X.indices, X.data)
        self._rows = _quantise(X, self._largest)
        self._knot_gram = kernel(_KNOT_VALUES[:, None]).reshape(-1)
        # The kernels are homogeneous, so one Gram matrix of knots serves every bin.
        self._bin_scales = self._largest ** np.float32(2 if kernel is linear_kernel else 1)
        # Histograms have much in common, which slows coordinate ascent. Centring the kernel
        # takes that out, and only changes the bias.
        self._mean_table, diagonal = _mean_and_diagonal(
            self._rows, self._knot_gram, self._bin_scales
        )
        self._kernel_to_mean = _evaluate(self._rows, self._mean_table)
        self._mean = float(self._kernel_to_mean.mean())
        centred = (diagonal - 2 * self._kernel_to_mean + self._mean).clip(0)
        self.variance = max(float(centred.mean()), 1e-6 * self._mean, 1e-30)
        """The mean squared distance from the centre in feature space, which scales C."""
        self._curvatures = centred + self.variance

    def train(self, rows: np.ndarray, y: np.ndarray, C: np.ndarray, alpha: np.ndarray) -> Tables:
        """Fit these rows. Each has a label of +1 or -1, a C, and an `alpha`, which is updated."""
        table = np.zeros(len(self._bin_scales) * KNOTS, np.float32)
        constant = self._mean + self.variance  # the variance stands in for a bias feature
        _coordinate_ascent(
            self._rows, self._knot_gram, self._bin_scales, self._kernel_to_mean,
            self._curvatures, constant, rows.copy(), y, alpha, C, table,
        )  # fmt: skip
        weights = (alpha * y)[rows]
        table -= np.float32(weights.sum()) * self._mean_table
        bias = weights.sum() * constant - weights @ self._kernel_to_mean[rows]
        return Tables(table.reshape(-1, KNOTS), self._largest, float(bias))

    def decide(self, tables: Tables) -> np.ndarray:
        """The decision value of every row."""
        return _evaluate(self._rows, tables.values.reshape(-1)) + tables.bias


def _quantise(
    X: sparse.csr_array, largest: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows' indptr; and each value's table entry, and its fraction of the way to the next."""
    return X.indptr.astype(np.uint64), *_table_entries(X.indices, X.data, largest, _KNOT_VALUES)


@compiled_fastmath
def _table_entries(
    bins: np.ndarray, values: np.ndarray, largest: np.ndarray, knots: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    entries, fractions = np.empty(len(bins), np.uint32), np.empty(len(bins), np.float32)
    for k in range(len(bins)):
        share = values[k] / largest[bins[k]] if largest[bins[k]] else np.float32(0)
        knot = int(np.sqrt(min(share, np.float32(1))) * (KNOTS - 2))
        entries[k] = bins[k] * KNOTS + knot
        fractions[k] = (share - knots[knot]) / (knots[knot + 1] - knots[knot])
    return entries, fractions


@inline
def _look_up(rows: tuple, i: int, table: np.ndarray) -> np.float32:
    indptr, entries, fractions = rows
    total = np.float32(0)
    for k in range(indptr[i], indptr[i + 1]):
        below = table[entries[k]]
        total += below + fractions[k] * (table[np.uint64(entries[k]) + np.uint64(1)] - below)
    return total


@inline
def _add_to_tables(
    rows: tuple,
    i: int,
    weight: float,
    knot_gram: np.ndarray,
    bin_scales: np.ndarray,
    table: np.ndarray,
) -> None:
    indptr, entries, fractions = rows
    for k in range(indptr[i], indptr[i + 1]):
        entry = np.intp(entries[k])
        knot = entry & (KNOTS - 1)
        gain = np.float32(weight) * bin_scales[entries[k] // np.uint32(KNOTS)]
        above = gain * fractions[k]
        for lane in range(0, KNOTS, LANES):
            add_lanes(table, entry - knot + lane, knot_gram, knot * KNOTS + lane, gain - above)
            add_lanes(table, entry - knot + lane, knot_gram, (knot + 1) * KNOTS + lane, above)


@compiled_fastmath
def _evaluate(rows: tuple, table: np.ndarray) -> np.ndarray:
    values = np.empty(len(rows[0]) - 1)
    for i in range(len(values)):
        values[i] = _look_up(rows, i, table)
    return values


@compiled_fastmath
def _mean_and_diagonal(
    rows: tuple, knot_gram: np.ndarray, bin_scales: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    indptr, entries, fractions = rows
    table, diagonal = np.zeros(len(bin_scales) * KNOTS, np.float32), np.zeros(len(indptr) - 1)
    for i in range(len(diagonal)):
        _add_to_tables(rows, i, 1 / len(diagonal), knot_gram, bin_scales, table)
        for k in range(indptr[i], indptr[i + 1]):
            # k(v, v), interpolated in the 2x2 block of the knots around v.
            corner, f = entries[k] % KNOTS * (KNOTS + 1), fractions[k]
            value = (1 - f) * ((1 - f) * knot_gram[corner] + 2 * f * knot_gram[corner + 1])
            value += f * f * knot_gram[corner + KNOTS + 1]
            diagonal[i] += bin_scales[entries[k] // KNOTS] * value
    return table, diagonal


@compiled_fastmath
def _coordinate_ascent(
    rows: tuple,
    knot_gram: np.ndarray,
    bin_scales: np.ndarray,
    kernel_to_mean: np.ndarray,
    curvatures: np.ndarray,
    constant: float,
    order: np.ndarray,
    y: np.ndarray,
    alpha: np.ndarray,
    C: np.ndarray,
    table: np.ndarray,
) -> None:
    sum_weights = sum_to_mean = 0.0
    for i in order:
        if alpha[i]:
            _add_to_tables(rows, i, alpha[i] * y[i], knot_gram, bin_scales, table)
            sum_weights += alpha[i] * y[i]
            sum_to_mean += alpha[i] * y[i] * kernel_to_mean[i]
    n_active, last_worst = len(order), 1e30
    state = 1
    for _ in range(_MAX_EPOCHS):
        worst, n_visited, position = 0.0, n_active, 0
        while position < n_active:
            state = shuffle_step(order, position, n_active, state)
            i = order[position]
            uncentred = _look_up(rows, i, table)
            decision = uncentred + sum_weights * (constant - kernel_to_mean[i]) - sum_to_mean
            gradient = 1 - y[i] * decision
            stuck_at_zero = alpha[i] == 0 and gradient < -last_worst
            stuck_at_c = alpha[i] == C[i] and gradient > last_worst
            if stuck_at_zero or stuck_at_c:
                n_active -= 1  # shrinking: leave it out until the others have converged
                order[position], order[n_active] = order[n_active], i
                continue
            position += 1
            new = min(max(alpha[i] + gradient / curvatures[i], 0.0), C[i])
            if new != alpha[i]:
                worst = max(worst, abs(gradient))
                step = (new - alpha[i]) * y[i]
                alpha[i] = new
                _add_to_tables(rows, i, step, knot_gram, bin_scales, table)
                sum_weights += step
                sum_to_mean += step * kernel_to_mean[i]
        last_worst = worst
        if worst <= _TOLERANCE:
            if n_visited == len(order):
                return
            n_active, last_worst = len(order), 1e30
