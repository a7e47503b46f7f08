"""An SVM with an additive kernel, trained and stored as one table per histogram bin.

Its decision function is a sum of one function of each bin (Maji, Berg and Malik, 2008). Here
those functions are piecewise linear between `KNOTS` values. Dual coordinate ascent (Hsieh et
al., 2008) updates the tables directly, so training needs no Gram matrix and prediction needs
no support vectors.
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
    """A decision function: `bias`, plus each bin's `values` at the knots, up to `largest`."""

    values: np.ndarray
    largest: np.ndarray
    bias: float

    def decide(self, X: sparse.csr_array) -> np.ndarray:
        """The decision value of each row."""
        return _evaluate(_locate(X, self.largest), self.values.reshape(-1)) + self.bias


class AdditiveTrainer:
    """Histograms made ready once, to train on any subset of them with any labels and C."""

    def __init__(self, X: sparse.csr_array, kernel: Callable[..., np.ndarray]) -> None:
        self._largest = np.zeros(X.shape[1], np.float32)
        np.maximum.at(self._largest, X.indices, X.data)
        self._rows = _locate(X, self._largest)
        self._gram = kernel(_KNOT_VALUES[:, None]).reshape(-1)
        # The kernels are homogeneous, so one Gram matrix of knots serves every bin.
        self._gains = self._largest ** np.float32(2 if kernel is linear_kernel else 1)
        # Histograms have much in common, which slows coordinate ascent. Centring the kernel
        # takes that out, and only changes the bias.
        self._mean_table, diagonal = _mean_and_diagonal(self._rows, self._gram, self._gains)
        self._to_mean = _evaluate(self._rows, self._mean_table)
        self._mean = float(self._to_mean.mean())
        centred = (diagonal - 2 * self._to_mean + self._mean).clip(0)
        self.spread = max(float(centred.mean()), 1e-6 * self._mean, 1e-30)
        """The mean squared distance from the centre in feature space, which scales C."""
        self._curvatures = centred + self.spread

    def train(self, rows: np.ndarray, signs: np.ndarray, C: float, alpha: np.ndarray) -> Tables:
        """Fit these rows, with labels of +1 and -1. `alpha` is the start, and is updated."""
        table = np.zeros(len(self._gains) * KNOTS, np.float32)
        constant = self._mean + self.spread  # the spread stands in for a bias feature
        _ascend(
            self._rows, self._gram, self._gains, self._to_mean, self._curvatures, constant,
            rows.copy(), signs, alpha, float(C), table,
        )  # fmt: skip
        weights = (alpha * signs)[rows]
        table -= np.float32(weights.sum()) * self._mean_table
        bias = weights.sum() * constant - weights @ self._to_mean[rows]
        return Tables(table.reshape(-1, KNOTS), self._largest, float(bias))

    def decide(self, tables: Tables) -> np.ndarray:
        """The decision value of every row."""
        return _evaluate(self._rows, tables.values.reshape(-1)) + tables.bias


def _locate(X: sparse.csr_array, largest: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Row starts; and for each value its place in the tables and its way to the next knot."""
    return X.indptr.astype(np.uint64), *_places(X.indices, X.data, largest, _KNOT_VALUES)


@compiled_fastmath
def _places(
    bins: np.ndarray, values: np.ndarray, largest: np.ndarray, knots: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    places, fractions = np.empty(len(bins), np.uint32), np.empty(len(bins), np.float32)
    for k in range(len(bins)):
        share = values[k] / largest[bins[k]] if largest[bins[k]] else np.float32(0)
        knot = int(np.sqrt(min(share, np.float32(1))) * (KNOTS - 2))
        places[k] = bins[k] * KNOTS + knot
        fractions[k] = (share - knots[knot]) / (knots[knot + 1] - knots[knot])
    return places, fractions


@inline
def _read(rows: tuple, i: int, table: np.ndarray) -> np.float32:
    starts, places, fractions = rows
    total = np.float32(0)
    for k in range(starts[i], starts[i + 1]):
        below = table[places[k]]
        total += below + fractions[k] * (table[np.uint64(places[k]) + np.uint64(1)] - below)
    return total


@inline
def _write(
    rows: tuple, i: int, weight: float, gram: np.ndarray, gains: np.ndarray, table: np.ndarray
) -> None:
    starts, places, fractions = rows
    for k in range(starts[i], starts[i + 1]):
        place = np.intp(places[k])
        knot = place & (KNOTS - 1)
        gain = np.float32(weight) * gains[places[k] // np.uint32(KNOTS)]
        above = gain * fractions[k]
        for lane in range(0, KNOTS, LANES):
            add_lanes(table, place - knot + lane, gram, knot * KNOTS + lane, gain - above)
            add_lanes(table, place - knot + lane, gram, (knot + 1) * KNOTS + lane, above)


@compiled_fastmath
def _evaluate(rows: tuple, table: np.ndarray) -> np.ndarray:
    values = np.empty(len(rows[0]) - 1)
    for i in range(len(values)):
        values[i] = _read(rows, i, table)
    return values


@compiled_fastmath
def _mean_and_diagonal(
    rows: tuple, gram: np.ndarray, gains: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    starts, places, fractions = rows
    table, diagonal = np.zeros(len(gains) * KNOTS, np.float32), np.zeros(len(starts) - 1)
    for i in range(len(diagonal)):
        _write(rows, i, 1 / len(diagonal), gram, gains, table)
        for k in range(starts[i], starts[i + 1]):
            at, f = places[k] % KNOTS * (KNOTS + 1), fractions[k]
            near = (1 - f) * ((1 - f) * gram[at] + 2 * f * gram[at + 1])
            diagonal[i] += gains[places[k] // KNOTS] * (near + f * f * gram[at + KNOTS + 1])
    return table, diagonal


@compiled_fastmath
def _ascend(
    rows: tuple,
    gram: np.ndarray,
    gains: np.ndarray,
    to_mean: np.ndarray,
    curvatures: np.ndarray,
    constant: float,
    order: np.ndarray,
    signs: np.ndarray,
    alpha: np.ndarray,
    C: float,
    table: np.ndarray,
) -> None:
    total = total_to_mean = 0.0
    for i in order:
        if alpha[i]:
            _write(rows, i, alpha[i] * signs[i], gram, gains, table)
            total += alpha[i] * signs[i]
            total_to_mean += alpha[i] * signs[i] * to_mean[i]
    active, state, previous = len(order), 1, 1e30
    for _ in range(_MAX_EPOCHS):
        worst, visited, position = 0.0, active, 0
        while position < active:
            state = shuffle_step(order, position, active, state)
            i = order[position]
            value = _read(rows, i, table) + total * (constant - to_mean[i]) - total_to_mean
            shortfall = 1 - signs[i] * value
            if (alpha[i] == 0 and shortfall < -previous) or (
                alpha[i] == C and shortfall > previous
            ):
                active -= 1  # firmly at a bound: leave it out until the others have settled
                order[position], order[active] = order[active], i
                continue
            position += 1
            new = min(max(alpha[i] + shortfall / curvatures[i], 0.0), C)
            if new != alpha[i]:
                worst = max(worst, abs(shortfall))
                step, alpha[i] = (new - alpha[i]) * signs[i], new
                _write(rows, i, step, gram, gains, table)
                total += step
                total_to_mean += step * to_mean[i]
        previous = worst
        if worst <= _TOLERANCE:
            if visited == len(order):
                return
            active, previous = len(order), 1e30
