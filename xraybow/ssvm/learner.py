"""The n-slack, margin-rescaled structural SVM (Tsochantaridis et al., 2004).

It minimises `|w|^2 / 2 + C sum_i max_y [loss(i, y) + w . (psi(i, y) - psi(i, truth_i))]` by
cutting planes: find each example's most violated output, cache it as a constraint, and solve
the quadratic program over the cache. That program's dual is a lower bound on the objective,
so the learner knows how far from the optimum it stops.
"""

from collections.abc import Callable, Mapping
from typing import Protocol

import numpy as np
from scipy import sparse

from xraybow._runtime.parallel import parallel_map, progress
from xraybow.ssvm import dual

_FIRST_BATCH = 32
_REVISITED = 0.4
_FINER = 10  # the cache is solved to this fraction of the gap
_CHUNKS = 16  # per batch, whatever the number of workers
_PATIENCE = 3  # solutions that a constraint may sit out before it leaves the cache
_MAX_PASSES = 1000


class Problem(Protocol):
    """Training examples, addressed by index. An output is a row of integers."""

    truth: np.ndarray
    """The true output of each example."""

    def joint_feature(self, examples: np.ndarray, outputs: np.ndarray) -> sparse.csr_array:
        """psi for each example and output."""

    def loss(self, examples: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        """The cost of each output; 0 for the truth."""

    def loss_augmented_inference(
        self, examples: np.ndarray, w: np.ndarray, floors: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each example's output of the highest `loss + w . psi`, and that value.

        Where it is no higher than the example's floor, any output may come with the floor.
        """


class NSlackSVM:
    """A learner that keeps its constraints, so that another C or subset starts warm.

    Attributes
    ----------
    w : the weights.
    primal_curve, dual_curve : the objective and its lower bound at each pass of the last `fit`.
    """

    def __init__(self, problem: Problem, n_jobs: int = -1) -> None:
        self._problem, self._n_jobs = problem, n_jobs
        self._true_features = problem.joint_feature(np.arange(len(problem.truth)), problem.truth)
        self.w = np.zeros(self._true_features.shape[1])
        self.primal_curve: list[float] = []
        self.dual_curve: list[float] = []
        # The cache, sorted by owner.
        self._owners, self._outputs = np.empty(0, np.intp), problem.truth[:0]
        self._directions = self._true_features[:0]
        self._losses, self._alpha, self._idle = np.empty(0), np.empty(0), np.empty(0, np.intp)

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
        self._keep(np.flatnonzero(np.isin(self._owners, examples)))
        spent = np.bincount(self._owners, self._alpha)[self._owners]
        self._alpha *= C / np.maximum(spent, C)
        if len(self._owners):
            self._solve(C, 0.1)
        else:
            self._warm_up(C, examples)
        self.primal_curve, self.dual_curve = [], []
        with progress(title) as bar:
            for _ in range(_MAX_PASSES):
                lower = float(self._alpha @ self._losses - self.w @ self.w / 2)
                slacks, surprises = self._cut(examples)
                upper = float(self.w @ self.w / 2 + C * slacks.sum())
                self.primal_curve.append(upper)
                self.dual_curve.append(lower)
                gap = (upper - lower) / upper if upper > 0 else 0.0
                bar.set_postfix_str(f"gap {gap:.1%}", refresh=False)
                bar.update()
                if gap <= tolerance:
                    return self.w
                # Solving the cache finely is wasted while most constraints are still missing.
                self._solve(C, max(gap, tolerance) / _FINER)
                # Most of the gap lies in a minority of the examples, which get a second turn.
                worst = np.argsort(-surprises, kind="stable")[: int(len(examples) * _REVISITED) + 1]
                self._cut(examples[np.sort(worst)])
                self._solve(C, max(gap / 2, tolerance) / _FINER)
                if after_pass is not None:
                    after_pass()
        raise RuntimeError(f"the duality gap is still {gap:.2%} after {_MAX_PASSES} passes")

    def state(self) -> dict[str, np.ndarray]:
        """What `restore` needs to carry on. It is small: features are computed again."""
        return {"owners": self._owners, "outputs": self._outputs, "alpha": self._alpha}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        """Take up the cache of an earlier learner on the same problem."""
        self._keep(np.empty(0, np.intp))
        self._add(state["owners"], state["outputs"], state["alpha"])

    def _warm_up(self, C: float, examples: np.ndarray) -> None:
        """A first pass in doubling batches, so that most examples meet a sensible w."""
        self.w = np.zeros_like(self.w)
        shuffled = np.random.default_rng(0).permutation(examples)
        size = _FIRST_BATCH
        while size < len(examples):
            self._cut(np.sort(shuffled[:size]))
            self._solve(C, 0.3)
            size *= 2

    def _cut(self, examples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Cache each example's most violated constraint if it is new.

        Returns the slacks, and how much of each the cache did not know.
        """
        slacks = np.zeros(len(self._problem.truth))
        np.maximum.at(slacks, self._owners, self._losses - self._directions @ self.w)
        true_scores = self._true_features @ self.w
        floors = true_scores + slacks

        def infer(chunk: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            return self._problem.loss_augmented_inference(chunk, self.w, floors[chunk])

        chunks = np.array_split(examples, min(_CHUNKS, len(examples)))
        outputs, values = map(np.concatenate, zip(*parallel_map(infer, chunks, self._n_jobs)))
        new = values > floors[examples] + 1e-9
        self._add(examples[new], outputs[new], np.zeros(new.sum()))
        surprises = (values - floors[examples]).clip(0)
        return slacks[examples] + surprises, surprises

    def _add(self, owners: np.ndarray, outputs: np.ndarray, alpha: np.ndarray) -> None:
        directions = self._true_features[owners] - self._problem.joint_feature(owners, outputs)
        self._directions = sparse.vstack([self._directions, directions], format="csr")
        self._losses = np.r_[self._losses, self._problem.loss(owners, outputs)]
        self._owners, self._outputs = np.r_[self._owners, owners], np.r_[self._outputs, outputs]
        self._alpha, self._idle = np.r_[self._alpha, alpha], np.r_[self._idle, 0 * owners]
        order = np.argsort(self._owners, kind="stable")
        self._keep(order[self._idle[order] < _PATIENCE])

    def _keep(self, rows: np.ndarray) -> None:
        self._owners, self._outputs = self._owners[rows], self._outputs[rows]
        self._directions, self._losses = self._directions[rows], self._losses[rows]
        self._alpha, self._idle = self._alpha[rows], self._idle[rows]

    def _solve(self, C: float, tolerance: float) -> None:
        starts = np.r_[np.flatnonzero(np.diff(self._owners, prepend=-1)), len(self._owners)]
        self.w = dual.solve(self._directions, self._losses, starts, self._alpha, C, tolerance)
        self._idle = np.where(self._alpha > 0, 0, self._idle + 1)
