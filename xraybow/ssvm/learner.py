"""The n-slack, margin-rescaled structural SVM.

After Tsochantaridis et al., "Support vector machine learning for interdependent and structured
output spaces" (2004). It minimises

    |w|^2 / 2 + C sum_i max_y [loss(i, y) + w . (psi(i, y) - psi(i, truth_i))]

by cutting planes: find each example's most violated output, cache it as a constraint, and solve
the quadratic program over the cache. That program's dual is a lower bound on the objective, so
the learner knows how far from the optimum it stops.
"""

from collections.abc import Callable, Mapping
from typing import Protocol

import numpy as np
from scipy import sparse

from xraybow._runtime.parallel import parallel_map, progress
from xraybow.ssvm import dual

_FIRST_BATCH = 32
_REVISITED_SHARE = 0.4
_QP_TOLERANCE_RATIO = 10  # the cache is solved to the duality gap over this
_N_CHUNKS = 16  # per batch, whatever the number of workers
_INACTIVE_WINDOW = 3  # QP solutions that a constraint may be inactive in before it leaves the cache
_MAX_PASSES = 1000


class StructuredProblem(Protocol):
    """Training examples, addressed by index. An output is a row of integers."""

    truth: np.ndarray
    """The true output of each example."""

    def joint_feature(self, examples: np.ndarray, outputs: np.ndarray) -> sparse.csr_array:
        """psi for each example and output."""

    def loss(self, examples: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        """The cost of each output; 0 for the truth."""

    def loss_augmented_inference(
        self, examples: np.ndarray, w: np.ndarray, thresholds: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each example's output of the highest `loss + w . psi`, and that value.

        Where it is no higher than the example's threshold, any output may come with that.
        """


class NSlackSVM:
    """A learner that keeps its constraints, so that another C or subset starts warm.

    Attributes
    ----------
    w : ndarray
        The weights.
    primal_curve, dual_curve : list of float
        The objective and its lower bound at each pass of the last `fit`.
    """

    def __init__(self, problem: StructuredProblem, n_jobs: int = -1) -> None:
        self._problem, self._n_jobs = problem, n_jobs
        self._true_features = problem.joint_feature(np.arange(len(problem.truth)), problem.truth)
        self.w = np.zeros(self._true_features.shape[1])
        self.primal_curve: list[float] = []
        self.dual_curve: list[float] = []
        # The cache, sorted by owner: the example that each constraint belongs to.
        self._owners, self._outputs = np.empty(0, np.intp), problem.truth[:0]
        self._delta_psi = self._true_features[:0]
        self._losses, self._alpha = np.empty(0), np.empty(0)
        self._inactive_for = np.empty(0, np.intp)

    def fit(
        self,
        C: float,
        examples: np.ndarray | None = None,
        tolerance: float = 0.02,
        after_pass: Callable[[], None] | None = None,
        title: str | None = None,
    ) -> np.ndarray:
        """Train on these examples (default: all), to within `tolerance` of the optimum."""
        examples = np.arange(len(self._problem.truth)) if examples is None else examples
        self._keep_constraints(np.flatnonzero(np.isin(self._owners, examples)))
        alpha_sums = np.bincount(self._owners, self._alpha)[self._owners]
        self._alpha *= C / np.maximum(alpha_sums, C)
        if len(self._owners):
            self._solve_qp(C, tolerance=0.1)
        else:
            self._warm_up(C, examples)
        self.primal_curve, self.dual_curve = [], []
        with progress(title) as bar:
            for _ in range(_MAX_PASSES):
                dual_objective = float(self._alpha @ self._losses - self.w @ self.w / 2)
                slacks, new_violations = self._add_cutting_planes(examples)
                primal_objective = float(self.w @ self.w / 2 + C * slacks.sum())
                self.primal_curve.append(primal_objective)
                self.dual_curve.append(dual_objective)
                gap = (
                    (primal_objective - dual_objective) / primal_objective
                    if primal_objective > 0
                    else 0.0
                )
                bar.set_postfix_str(f"gap {gap:.1%}", refresh=False)
                bar.update()
                if gap <= tolerance:
                    return self.w
                # Solving the cache finely is wasted while most constraints are still missing.
                self._solve_qp(C, max(gap, tolerance) / _QP_TOLERANCE_RATIO)
                # Most of the gap lies in a minority of the examples, which get a second turn.
                n_revisited = int(len(examples) * _REVISITED_SHARE) + 1
                worst = np.argsort(-new_violations, kind="stable")[:n_revisited]
                self._add_cutting_planes(examples[np.sort(worst)])
                self._solve_qp(C, max(gap / 2, tolerance) / _QP_TOLERANCE_RATIO)
                if after_pass is not None:
                    after_pass()
        raise RuntimeError(f"the duality gap is still {gap:.2%} after {_MAX_PASSES} passes")

    def state(self) -> dict[str, np.ndarray]:
        """What `restore` needs to carry on. It is small: features are computed again."""
        return {"owners": self._owners, "outputs": self._outputs, "alpha": self._alpha}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        """Take up the cache of an earlier learner on the same problem."""
        self._keep_constraints(np.empty(0, np.intp))
        self._add_constraints(state["owners"], state["outputs"], state["alpha"])

    def _warm_up(self, C: float, examples: np.ndarray) -> None:
        """A first pass in doubling batches, so that most examples meet a sensible w."""
        self.w = np.zeros_like(self.w)
        shuffled = np.random.default_rng(0).permutation(examples)
        size = _FIRST_BATCH
        while size < len(examples):
            self._add_cutting_planes(np.sort(shuffled[:size]))
            self._solve_qp(C, tolerance=0.3)
            size *= 2

    def _add_cutting_planes(self, examples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Cache each example's most violated constraint if it is new.

        Returns the slacks, and how much of each the cache did not know.
        """
        slacks = np.zeros(len(self._problem.truth))
        np.maximum.at(slacks, self._owners, self._losses - self._delta_psi @ self.w)
        true_scores = self._true_features @ self.w
        thresholds = true_scores + slacks

        def infer(chunk: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            return self._problem.loss_augmented_inference(chunk, self.w, thresholds[chunk])

        chunks = np.array_split(examples, min(_N_CHUNKS, len(examples)))
        results = parallel_map(infer, chunks, self._n_jobs)
        outputs, values = map(np.concatenate, zip(*results))
        new = values > thresholds[examples] + 1e-9
        self._add_constraints(examples[new], outputs[new], np.zeros(new.sum()))
        new_violations = (values - thresholds[examples]).clip(0)
        return slacks[examples] + new_violations, new_violations

    def _add_constraints(self, owners: np.ndarray, outputs: np.ndarray, alpha: np.ndarray) -> None:
        delta_psi = self._true_features[owners] - self._problem.joint_feature(owners, outputs)
        self._delta_psi = sparse.vstack([self._delta_psi, delta_psi], format="csr")
        self._losses = np.r_[self._losses, self._problem.loss(owners, outputs)]
        self._owners = np.r_[self._owners, owners]
        self._outputs = np.r_[self._outputs, outputs]
        self._alpha = np.r_[self._alpha, alpha]
        self._inactive_for = np.r_[self._inactive_for, np.zeros_like(owners)]
        order = np.argsort(self._owners, kind="stable")
        self._keep_constraints(order[self._inactive_for[order] < _INACTIVE_WINDOW])

    def _keep_constraints(self, rows: np.ndarray) -> None:
        self._owners, self._outputs = self._owners[rows], self._outputs[rows]
        self._delta_psi, self._losses = self._delta_psi[rows], self._losses[rows]
        self._alpha, self._inactive_for = self._alpha[rows], self._inactive_for[rows]

    def _solve_qp(self, C: float, tolerance: float) -> None:
        starts = np.r_[np.flatnonzero(np.diff(self._owners, prepend=-1)), len(self._owners)]
        self.w = dual.solve(self._delta_psi, self._losses, starts, self._alpha, C, tolerance)
        self._inactive_for = np.where(self._alpha > 0, 0, self._inactive_for + 1)
