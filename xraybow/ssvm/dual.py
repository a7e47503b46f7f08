"""The structural SVM's quadratic program, by pairwise coordinate ascent (SMO) on its dual.

With `d_j = psi(truth) - psi(y_j)`, constraint `j` of example `i` is `w . d_j >= loss_j - slack_i`.
The dual is

    maximise  sum_j alpha_j loss_j - |w|^2 / 2,  where  w = sum_j alpha_j d_j

and each example's alphas are non-negative and sum to at most C. A step moves alpha to the
example's most violated constraint from its least violated one (Platt, 1998). The true output
counts as a constraint with `d = 0` and no loss, which holds the rest of C.
"""

import numpy as np
from scipy import sparse

from xraybow._runtime.jit import allocating_inline, compiled_fastmath, inline, shuffle_step

_STEPS_PER_VISIT = 3
_MAX_SWEEPS = 20_000


def solve(
    delta_psi: sparse.csr_array,
    losses: np.ndarray,
    starts: np.ndarray,
    alpha: np.ndarray,
    C: float,
    tolerance: float,
) -> np.ndarray:
    """Improve `alpha` in place until the duality gap is within `tolerance` of the dual; return w.

    Constraints `starts[i]` to `starts[i + 1]` belong to one example.
    """
    w = delta_psi.T @ alpha
    # Unsigned indices spare the test for negative ones in the inner loops.
    rows = (
        delta_psi.indptr.astype(np.uint64),
        delta_psi.indices.astype(np.uint32),
        delta_psi.data,
    )
    _coordinate_ascent(rows, losses, starts, alpha, w, float(C), float(tolerance))
    return w


@inline
def _dot(rows: tuple, j: int, vector: np.ndarray) -> float:
    indptr, indices, values = rows
    total = 0.0
    for k in range(indptr[j], indptr[j + 1]):
        total += values[k] * vector[indices[k]]
    return total


@inline
def _axpy(rows: tuple, j: int, scale: float, vector: np.ndarray) -> None:
    indptr, indices, values = rows
    for k in range(indptr[j], indptr[j + 1]):
        vector[indices[k]] += scale * values[k]


@allocating_inline
def _gram_blocks(rows: tuple, starts: np.ndarray, size: int) -> np.ndarray:
    """Each constraint's dot product with the others of its example, and a last 0 for the truth."""
    max_constraints = 0
    for i in range(len(starts) - 1):
        max_constraints = max(max_constraints, starts[i + 1] - starts[i])
    gram, dense = np.zeros((starts[-1], max_constraints + 1)), np.zeros(size)
    for i in range(len(starts) - 1):
        first = starts[i]
        for j in range(first, starts[i + 1]):
            _axpy(rows, j, 1.0, dense)
            for other in range(first, j + 1):
                gram[j, other - first] = gram[other, j - first] = _dot(rows, other, dense)
            _axpy(rows, j, -1.0, dense)
    return gram


@compiled_fastmath
def _coordinate_ascent(
    rows: tuple,
    losses: np.ndarray,
    starts: np.ndarray,
    alpha: np.ndarray,
    w: np.ndarray,
    C: float,
    tolerance: float,
) -> None:
    gram = _gram_blocks(rows, starts, len(w))
    violations, old_alpha = np.empty(gram.shape[1]), np.empty(gram.shape[1])
    order = np.arange(len(starts) - 1)
    n_active, state = len(order), 1
    for _ in range(_MAX_SWEEPS):
        dual = 0.0
        for j in range(len(alpha)):
            dual += alpha[j] * losses[j]
        for k in range(len(w)):
            dual -= 0.5 * w[k] * w[k]
        gap, n_visited, position = 0.0, n_active, 0
        while position < n_active:
            state = shuffle_step(order, position, n_active, state)
            i = order[position]
            first, count = starts[i], starts[i + 1] - starts[i]
            worst, weighted_violation = 0.0, 0.0
            for j in range(count):
                violations[j] = losses[first + j] - _dot(rows, first + j, w)
                old_alpha[j] = alpha[first + j]
                worst = max(worst, violations[j])
                weighted_violation += alpha[first + j] * violations[j]
            own_gap = C * worst - weighted_violation
            if own_gap <= 1e-12 * C:  # shrinking: leave it out until the others have converged
                n_active -= 1
                order[position], order[n_active] = order[n_active], i
                continue
            gap += own_gap
            position += 1
            _smo_steps(alpha[first : first + count], violations, gram[first:], C)
            for j in range(count):
                if alpha[first + j] != old_alpha[j]:
                    _axpy(rows, first + j, alpha[first + j] - old_alpha[j], w)
        if gap <= tolerance * max(dual, 0.0):
            if n_visited == len(order):
                return
            n_active = len(order)


@inline
def _smo_steps(alpha: np.ndarray, violations: np.ndarray, gram: np.ndarray, C: float) -> None:
    """Pairwise steps within one example. Index `truth` is the true output's constraint."""
    truth = len(alpha)
    violations[truth] = 0.0
    for _ in range(_STEPS_PER_VISIT * truth):
        truth_alpha = C
        for j in range(truth):
            truth_alpha -= alpha[j]
        up = truth
        down = truth if truth_alpha > 1e-12 * C else -1
        for j in range(truth):
            if violations[j] > violations[up]:
                up = j
            if alpha[j] > 0 and (down < 0 or violations[j] < violations[down]):
                down = j
        gradient = violations[up] - violations[down]
        if gradient <= 1e-12:
            return
        curvature = 1e-30
        if up < truth:
            curvature += gram[up, up] - 2 * gram[up, down]
        if down < truth:
            curvature += gram[down, down]
        step = min(gradient / max(curvature, 1e-30), alpha[down] if down < truth else truth_alpha)
        for j in range(truth):
            violations[j] -= step * (gram[j, up] - gram[j, down])
        if up < truth:
            alpha[up] += step
        if down < truth:
            alpha[down] -= step
