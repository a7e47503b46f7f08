"""A kernel SVM for histograms that chooses its own C."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import average_precision_score
from sklearn.svm import SVC
from sklearn.utils import Tags
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, check_non_negative, validate_data

from xraybow.core.errors import InputError, require_known, require_positive
from xraybow.evaluation.folds import assign_folds
from xraybow.kernels import KERNELS, rbf_kernel
from xraybow.svm.additive import AdditiveTrainer, Tables

MAX_RBF_SAMPLES = 30_000
"""The RBF kernel needs a Gram matrix, which is 7 GB at this size."""
_C_GRID = (0.03, 0.3, 3.0)  # over the data's variance in feature space
_N_FOLDS = 3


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

    variance = 0.5

    def __init__(self, X: sparse.csr_array, _kernel: Callable[..., np.ndarray]) -> None:
        if X.shape[0] > MAX_RBF_SAMPLES:
            raise InputError(
                f"the rbf kernel takes up to {MAX_RBF_SAMPLES:,} histograms, not {X.shape[0]:,}; "
                "the other kernels have no limit"
            )
        self._X = X.toarray()
        self._gamma = 1 / max(2 * float(self._X.var(axis=0).sum()), 1e-30)
        self._gram = rbf_kernel(self._X, gamma=self._gamma)

    def train(
        self, rows: np.ndarray, targets: np.ndarray, C: np.ndarray, _: np.ndarray
    ) -> Expansion:
        gram = self._gram[np.ix_(rows, rows)]
        svc = SVC(C=1, kernel="precomputed").fit(gram, targets[rows], sample_weight=C[rows])
        support, bias = self._X[rows[svc.support_]], float(svc.intercept_[0])
        return Expansion(support, svc.dual_coef_[0], self._gamma, bias)

    def decide(self, function: Expansion) -> np.ndarray:
        return function.decide(self._X)


class KernelSVM(ClassifierMixin, BaseEstimator):
    """An SVM on histograms, dense or sparse. Several classes are each taken against the rest.

    Parameters
    ----------
    kernel : {"intersection", "chi-square", "jensen-shannon", "linear", "rbf"}
        All but `rbf` train without a Gram matrix, and predict in time independent of the
        training set [1]_ [2]_.
    C : float, optional
        The cost of a margin violation. By default, the one of the best average precision in
        cross-validation that keeps each of `fit`'s `groups` whole.
    random_state : int, optional
        Seeds those folds.
    class_weight : dict or "balanced", optional
        Multiplies C for the examples of each class, as in scikit-learn. `balanced` gives every
        class the same total weight.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    C_ : list of float
        The C of each decision function.

    References
    ----------
    .. [1] S. Maji, A. Berg and J. Malik, "Classification using intersection kernel support vector
           machines is efficient", CVPR, 2008.
    .. [2] C.-J. Hsieh et al., "A dual coordinate descent method for large-scale linear SVM",
           ICML, 2008.
    """

    def __init__(
        self,
        kernel: str = "intersection",
        C: float | None = None,
        random_state: int | None = 0,
        class_weight: Mapping[Any, float] | str | None = None,
    ) -> None:
        self.kernel = kernel
        self.C = C
        self.random_state = random_state
        self.class_weight = class_weight

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Learn from histograms and their labels.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n, n_bins)
            Histograms, which must be non-negative for every kernel but `rbf`.
        y : array-like of shape (n,)
            Their labels.
        groups : array-like of shape (n,), optional
            The bag of each. One bag's histograms stay in one fold while C is chosen.

        Returns
        -------
        KernelSVM
            This estimator, fitted.
        """
        self._check_settings()
        X, y = validate_data(self, X, y, accept_sparse="csr", dtype=np.float32)
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise InputError("an SVM needs examples of two classes, but all are of one class")
        weights = self._sample_weights(y)
        make_trainer = _RbfTrainer if self.kernel == "rbf" else AdditiveTrainer
        trainer = make_trainer(self._as_csr(X), KERNELS[self.kernel])
        all_rows = np.arange(len(labels))
        positives = [1] if len(self.classes_) == 2 else range(len(self.classes_))
        self.functions_: list[Tables | Expansion] = []
        self.C_ = []
        for label in positives:
            targets = np.where(labels == label, 1.0, -1.0)
            C = self.C or self._choose_c(trainer, targets, weights, groups)
            self.functions_.append(
                trainer.train(all_rows, targets, C * weights, np.zeros(len(labels)))
            )
            self.C_.append(C)
        return self

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Score histograms.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n, n_bins)
            Histograms, which must be non-negative for every kernel but `rbf`.

        Returns
        -------
        ndarray of shape (n,) or (n, n_classes)
            With two classes, the second one's scores. Above 0 speaks for a class.
        """
        check_is_fitted(self)
        self._check_settings()
        X = validate_data(self, X, accept_sparse="csr", dtype=np.float32, reset=False)
        rows = self._as_csr(X)
        scores = np.column_stack([function.decide(rows) for function in self.functions_])
        return scores[:, 0] if len(self.functions_) == 1 else scores

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Classify histograms.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n, n_bins)
            Histograms, which must be non-negative for every kernel but `rbf`.

        Returns
        -------
        ndarray of shape (n,)
            The label of the highest score.
        """
        scores = self.decision_function(X)
        best = (scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(axis=1)
        return self.classes_[best]

    def _check_settings(self) -> None:
        require_known("kernel", self.kernel, KERNELS)
        require_positive("C", self.C)
        if isinstance(self.class_weight, Mapping):
            for label, weight in self.class_weight.items():
                require_positive(f"the class_weight of {label!r}", weight)
        elif self.class_weight not in (None, "balanced"):
            raise InputError(
                f"class_weight must be a dict or 'balanced', not {self.class_weight!r}"
            )

    def _sample_weights(self, y: ArrayLike) -> np.ndarray:
        if isinstance(self.class_weight, Mapping):
            labels = self.classes_.tolist()
            for label in self.class_weight.keys() - set(labels):
                raise InputError(f"class_weight names {label!r}, but the classes are {labels}")
        return compute_sample_weight(self.class_weight, y)

    def _as_csr(self, X: ArrayLike) -> sparse.csr_array:
        if self.kernel != "rbf":
            check_non_negative(X, f"KernelSVM with the {self.kernel} kernel")
        return sparse.csr_array(X)

    def _choose_c(
        self,
        trainer: AdditiveTrainer | _RbfTrainer,
        targets: np.ndarray,
        weights: np.ndarray,
        groups: ArrayLike | None,
    ) -> float:
        candidates = np.array(_C_GRID) / trainer.variance
        folds = assign_folds(targets > 0, _N_FOLDS, self.random_state, groups)
        if folds is None:
            return float(candidates[-1])
        precisions = np.zeros(len(candidates))
        for fold in range(_N_FOLDS):
            held_out, alpha = folds == fold, np.zeros(len(targets))
            for k, C in enumerate(candidates):
                function = trainer.train(np.flatnonzero(~held_out), targets, C * weights, alpha)
                scores = trainer.decide(function)[held_out]  # type: ignore[arg-type]
                precisions[k] += average_precision_score(targets[held_out], scores)
        # Of equals take the largest: a small C can rank well and still put all on one side.
        return float(candidates[::-1][precisions[::-1].argmax()])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.positive_only = self.kernel != "rbf"
        return tags
