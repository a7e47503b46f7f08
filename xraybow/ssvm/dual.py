"""The quadratic program over cached constraints, by pairwise coordinate ascent on its dual.

Constraint `j` of example `i` asks for `w . d_j >= loss_j - slack_i`. In the dual,
`w = sum alpha_j d_j`, and each example's alphas are non-negative and sum to at most C. A step
moves alpha to the example's most violated constraint from its least violated one, where
"none" counts as a constraint with `d = 0` and no loss that holds the rest of C.
"""

import numpy as np
from scipy import sparse

from xraybow._runtime.jit import allocating_inline, compiled_fastmath, inline, shuffle_step

_STEPS_PER_VISIT = 3
_MAX_SWEEPS = 20_000


def solve(
    directions: sparse.csr_array,
    losses: np.ndarray,
    starts: np.ndarray,
    alpha: np.ndarray,
    C: float,
    tolerance: float,
) -> np.ndarray:
    """Improve `alpha` in place until the duality gap is within `tolerance` of the dual; return w.

    Constraints `starts[i]` to `starts[i + 1]` belong to one example.
    """
    w = directions.T @ alpha
    # Unsigned indices spare the test for negative ones in the inner loops.
    rows = (
        directions.indptr.astype(np.uint64),
        directions.indices.astype(np.uint32),
        directions.data,
    )
    _ascend(rows, losses, starts, alpha, w, float(C), float(tolerance))
    return w


@inline
def _dot(rows: tuple, j: int, vector: np.ndarray) -> float:
    pointers, indices, values = rows
    total = 0.0
    for k in range(pointers[j], pointers[j + 1]):
        total += values[k] * vector[indices[k]]
    return total


@inline
def _add(rows: tuple, j: int, gain: float, vector: np.ndarray) -> None:
    pointers, indices, values = rows
    for k in range(pointers[j], pointers[j + 1]):
        vector[indices[k]] += gain * values[k]


@allocating_inline
def _products(rows: tuple, starts: np.ndarray, size: int) -> np.ndarray:
    """Each constraint's dot product with the others of its example, and a last 0 for "none"."""
    most = 0
    for i in range(len(starts) - 1):
        most = max(most, starts[i + 1] - starts[i])
    products, dense = np.zeros((starts[-1], most + 1)), np.zeros(size)
    for i in range(len(starts) - 1):
        first = starts[i]
        for j in range(first, starts[i + 1]):
            _add(rows, j, 1.0, dense)
            for other in range(first, j + 1):
                products[j, other - first] = products[other, j - first] = _dot(rows, other, dense)
            _add(rows, j, -1.0, dense)
    return products


@compiled_fastmath
def _ascend(
    rows: tuple,
    losses: np.ndarray,
    starts: np.ndarray,
    alpha: np.ndarray,
    w: np.ndarray,
    C: float,
    tolerance: float,
) -> None:
    products = _products(rows, starts, len(w))
    violations, before = np.empty(products.shape[1]), np.empty(products.shape[1])
    order = np.arange(len(starts) - 1)
    active, state = len(order), 1
    for _ in range(_MAX_SWEEPS):
        dual = 0.0
        for j in range(len(alpha)):
            dual += alpha[j] * losses[j]
        for k in range(len(w)):
            dual -= 0.5 * w[k] * w[k]
        gap, visited, position = 0.0, active, 0
        while position < active:
            state = shuffle_step(order, position, active, state)
            i = order[position]
            first, count = starts[i], starts[i + 1] - starts[i]
            worst, owed = 0.0, 0.0
            for j in range(count):
                violations[j], before[j] = (
                    losses[first + j] - _dot(rows, first + j, w),
                    alpha[first + j],
                )
                worst = max(worst, violations[j])
                owed += alpha[first + j] * violations[j]
            if C * worst - owed <= 1e-12 * C:  # settled: leave it out until the others are
                active -= 1
                order[position], order[active] = order[active], i
                continue
            gap += C * worst - owed
            position += 1
            _rebalance(alpha[first : first + count], violations, products[first:], C)
            for j in range(count):
                if alpha[first + j] != before[j]:
                    _add(rows, first + j, alpha[first + j] - before[j], w)
        if gap <= tolerance * max(dual, 0.0):
            if visited == len(order):
                return
            active = len(order)


@inline
def _rebalance(alpha: np.ndarray, violations: np.ndarray, products: np.ndarray, C: float) -> None:
    """Pairwise steps within one example. Index `none` is the constraint that asks nothing."""
    none = len(alpha)
    violations[none] = 0.0
    for _ in range(_STEPS_PER_VISIT * none):
        spare = C
        for j in range(none):
            spare -= alpha[j]
        up, down = none, none if spare > 1e-12 * C else -1
        for j in range(none):
            if violations[j] > violations[up]:
                up = j
            if alpha[j] > 0 and (down < 0 or violations[j] < violations[down]):
                down = j
        rise = violations[up] - violations[down]
        if rise <= 1e-12:
            return
        curvature = 1e-30
        if up < none:
            curvature += products[up, up] - 2 * products[up, down]
        if down < none:
            curvature += products[down, down]
        step = min(rise / max(curvature, 1e-30), alpha[down] if down < none else spare)
        for j in range(none):
            violations[j] -= step * (products[j, up] - products[j, down])
        if up < none:
            alpha[up] += step
        if down < none:
            alpha[down] -= step
