"""A kernel SVM for histograms that chooses its own C."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import average_precision_score
from sklearn.svm import SVC
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, check_non_negative, validate_data

from xraybow.core.errors import InputError, choose, require_positive
from xraybow.evaluation.folds import assign_folds
from xraybow.kernels import KERNELS, rbf_kernel
from xraybow.svm.additive import AdditiveTrainer, Tables

MAX_RBF_SAMPLES = 30_000
"""The RBF kernel needs a Gram matrix, which is 7 GB at this size."""
_C_STEPS = (0.03, 0.3, 3.0)  # over the data's spread in feature space
_FOLDS = 3


class Expansion(NamedTuple):
    """An RBF decision function: a weighted sum over support vectors, plus `bias`."""

    support: np.ndarray
    weights: np.ndarray
    gamma: float
    bias: float

    def decide(self, X: sparse.csr_array) -> np.ndarray:
        """The decision value of each row."""
        return rbf_kernel(X, self.support, self.gamma) @ self.weights + self.bias


class _RbfTrainer:
    """The interface of `AdditiveTrainer`, over libsvm."""

    spread = 0.5

    def __init__(self, X: sparse.csr_array, _kernel: Callable[..., np.ndarray]) -> None:
        if X.shape[0] > MAX_RBF_SAMPLES:
            raise InputError(
                f"the rbf kernel takes up to {MAX_RBF_SAMPLES:,} histograms, not {X.shape[0]:,}; "
                "the other kernels have no limit"
            )
        self._X = X.toarray()
        self._gamma = 1 / max(2 * float(self._X.var(axis=0).sum()), 1e-30)
        self._gram = rbf_kernel(self._X, gamma=self._gamma)

    def train(self, rows: np.ndarray, signs: np.ndarray, C: float, _: np.ndarray) -> Expansion:
        machine = SVC(C=C, kernel="precomputed").fit(self._gram[np.ix_(rows, rows)], signs[rows])
        support, bias = self._X[rows[machine.support_]], float(machine.intercept_[0])
        return Expansion(support, machine.dual_coef_[0], self._gamma, bias)

    def decide(self, function: Expansion) -> np.ndarray:
        return function.decide(self._X)


class KernelSVM(ClassifierMixin, BaseEstimator):
    """An SVM on histograms, dense or sparse. Several classes are each taken against the rest.

    Parameters
    ----------
    kernel : `intersection`, `chi-square`, `jensen-shannon`, `linear` or `rbf`. All but `rbf`
        train without a Gram matrix, and predict in time independent of the training set.
    C : the cost of a margin violation. By default, the one of the best average precision in
        cross-validation that keeps each of `fit`'s `groups` whole.

    Attributes
    ----------
    C_ : the C of each decision function.
    """

    def __init__(
        self, kernel: str = "intersection", C: float | None = None, random_state: int | None = 0
    ) -> None:
        self.kernel = kernel
        self.C = C
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Learn from histograms and their labels. `groups` names the bag of each."""
        kernel = choose("kernel", self.kernel, KERNELS)
        require_positive("C", self.C)
        X, y = validate_data(self, X, y, accept_sparse="csr", dtype=np.float32)
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise InputError("an SVM needs examples of two classes, but all are of one class")
        trainer = (_RbfTrainer if self.kernel == "rbf" else AdditiveTrainer)(self._rows(X), kernel)
        everything = np.arange(len(labels))
        self.functions_: list[Tables | Expansion] = []
        self.C_ = []
        for label in range(len(self.classes_) == 2, len(self.classes_)):
            signs = np.where(labels == label, 1.0, -1.0)
            self.C_.append(self.C or self._choose_c(trainer, signs, groups))
            self.functions_.append(trainer.train(everything, signs, self.C_[-1], 0 * signs))
        return self

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """`(n,)` scores of the second class if there are two, otherwise `(n, classes)`."""
        check_is_fitted(self)
        rows = self._rows(
            validate_data(self, X, accept_sparse="csr", dtype=np.float32, reset=False)
        )
        scores = np.column_stack([function.decide(rows) for function in self.functions_])
        return scores[:, 0] if len(self.functions_) == 1 else scores

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The most likely class of each histogram."""
        scores = self.decision_function(X)
        best = (scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(axis=1)
        return self.classes_[best]

    def _rows(self, X: ArrayLike) -> sparse.csr_array:
        if self.kernel != "rbf":
            check_non_negative(X, f"KernelSVM with the {self.kernel} kernel")
        return sparse.csr_array(X)

    def _choose_c(
        self, trainer: AdditiveTrainer | _RbfTrainer, signs: np.ndarray, groups: ArrayLike | None
    ) -> float:
        candidates = np.array(_C_STEPS) / trainer.spread
        folds = assign_folds(signs > 0, _FOLDS, self.random_state, groups)
        if folds is None:
            return float(candidates[-1])
        quality = np.zeros(len(candidates))
        for fold in range(_FOLDS):
            held_out, alpha = folds == fold, 0 * signs
            for k, C in enumerate(candidates):
                function = trainer.train(np.flatnonzero(~held_out), signs, C, alpha)
                scores = trainer.decide(function)[held_out]  # type: ignore[arg-type]
                quality[k] += average_precision_score(signs[held_out], scores)
        # Of equals take the largest: a small C can rank well and still put all on one side.
        return float(candidates[::-1][quality[::-1].argmax()])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.positive_only = self.kernel != "rbf"
        return tags
