"""Visual words: k-means centres of descriptors, and histograms of the nearest word.

Descriptors are compared in their leading principal components. The centre `c` nearest to `x` is
the one of the highest `x . c - |c|^2 / 2`, so quantising is one matrix product. Lloyd's algorithm
(1982) alternates that with moving each centre to the mean of its descriptors.
"""

from collections.abc import Sequence
from numbers import Integral
from typing import Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from xraybow.core.errors import InputError

SAMPLES_PER_WORD = 30
_ITERATIONS = 8
_BLOCK = 128  # descriptors whose scores against all words stay in cache

Descriptors = np.ndarray | Sequence[np.ndarray]


class Vocabulary(TransformerMixin, BaseEstimator):
    """A k-means vocabulary, learned from at most 30 descriptors a word.

    Parameters
    ----------
    n_words : int
        The number of words.
    n_components : int, optional
        Words are compared in this many principal components of the sample, which makes them
        several times faster to find. `None` keeps every dimension.
    random_state : int, optional
        Seeds the sample and the first centres.

    Attributes
    ----------
    words_ : ndarray of shape (n_words, size)
        The centres, as descriptors.

    References
    ----------
    .. [1] J. Sivic and A. Zisserman, "Video Google: a text retrieval approach to object matching in
           videos", ICCV, 2003.

    Examples
    --------
    >>> sets = [np.array([[0.0], [0.1]]), np.array([[0.1], [9.0]])]
    >>> np.sort(Vocabulary(2, random_state=0).fit_transform(sets)).tolist()
    [[0.0, 1.0], [0.5, 0.5]]
    """

    def __init__(
        self, n_words: int = 1000, n_components: int | None = 40, random_state: int | None = 0
    ) -> None:
        self.n_words = n_words
        self.n_components = n_components
        self.random_state = random_state

    def fit(self, X: Descriptors, y: object = None) -> Self:
        """Learn the words.

        Parameters
        ----------
        X : ndarray of shape (n, size), or a sequence of such arrays
            Descriptors.
        y : ignored
            Only for scikit-learn's pipelines.

        Returns
        -------
        Vocabulary
            This estimator, fitted.
        """
        require_count("n_words", self.n_words)
        if self.n_components is not None:
            require_count("n_components", self.n_components)
        sets = [np.atleast_2d(each) for each in ([X] if np.ndim(X[:1]) == 2 else X)]
        ends = np.cumsum([0, *map(len, sets)])
        if self.n_words > ends[-1]:
            raise InputError(
                f"cannot learn {self.n_words:,} words from {ends[-1]:,} descriptors; "
                "ask for fewer words, or give more images"
            )
        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31))
        count = min(ends[-1], SAMPLES_PER_WORD * self.n_words)
        chosen = np.sort(rng.choice(ends[-1], count, replace=False))
        per_set = np.split(chosen, chosen.searchsorted(ends[1:-1]))
        parts = [each[indices - start] for each, indices, start in zip(sets, per_set, ends)]
        sample = _checked(np.concatenate(parts))

        self.mean_ = sample.mean(axis=0)
        sample = sample - self.mean_
        _, eigenvectors = np.linalg.eigh((sample.T @ sample).astype(float))
        leading = eigenvectors[:, ::-1][:, : self.n_components]
        self.axes_ = np.ascontiguousarray(leading, np.float32)
        start_rng = np.random.RandomState(int(rng.integers(2**31)))
        starts = start_rng.choice(count, self.n_words, replace=False, p=np.full(count, 1 / count))
        projected = sample @ self.axes_
        centres = _lloyd(projected, projected[starts], _ITERATIONS)
        self.scorer_ = _scorer(centres)
        self.scorer_[-1] -= (self.mean_ @ self.axes_) @ centres.T  # so `predict` need not centre
        return self

    @property
    def words_(self) -> np.ndarray:
        """The centres, as descriptors."""
        return self.mean_ + (self.axes_ @ self.scorer_[:-1]).T

    def predict(self, X: np.ndarray) -> np.ndarray:
        """Quantise descriptors.

        Parameters
        ----------
        X : ndarray of shape (n, size)
            Descriptors.

        Returns
        -------
        ndarray of shape (n,)
            The index of the word nearest to each.
        """
        check_is_fitted(self, "scorer_")
        X = _checked(X)
        if not len(X):
            return np.empty(0, np.intp)
        if X.shape[1] != len(self.mean_):
            raise InputError(f"the words have {len(self.mean_)} values, not {X.shape[1]}")
        projected = np.ones((len(X), len(self.scorer_)), np.float32)
        np.matmul(X, self.axes_, out=projected[:, :-1])
        return _nearest(projected, self.scorer_)

    def transform(self, X: Descriptors) -> np.ndarray:
        """Compute histograms of words.

        Parameters
        ----------
        X : sequence of ndarray of shape (n, size)
            Each image's descriptors.

        Returns
        -------
        ndarray of shape (len(X), n_words), float32
            One histogram for each image, summing to 1.
        """
        counts = [np.bincount(self.predict(np.atleast_2d(s)), minlength=self.n_words) for s in X]
        return l1_normalise(np.reshape(counts, (-1, self.n_words)))


def l1_normalise(counts: np.ndarray) -> np.ndarray:
    """Counts as float32 that sum to 1 along the last axis. No counts give zeros."""
    return np.divide(counts, counts.sum(axis=-1, keepdims=True).clip(1), dtype=np.float32)


def require_count(name: str, value: object) -> None:
    """Refuse a setting that is not a whole number of at least 1."""
    if not isinstance(value, Integral) or int(value) < 1:
        raise InputError(f"{name} must be a positive whole number, not {value!r}")


def _scorer(centres: np.ndarray) -> np.ndarray:
    """The matrix that takes `(x, 1)` to `x . c - |c|^2 / 2` for every centre `c`."""
    return np.vstack([centres.T, -(centres**2).sum(axis=1) / 2]).astype(np.float32, order="C")


def _nearest(homogeneous: np.ndarray, scorer: np.ndarray) -> np.ndarray:
    nearest = np.empty(len(homogeneous), np.intp)
    for start in range(0, len(homogeneous), _BLOCK):
        block = slice(start, start + _BLOCK)
        (homogeneous[block] @ scorer).argmax(axis=1, out=nearest[block])
    return nearest


def _lloyd(points: np.ndarray, centres: np.ndarray, iterations: int) -> np.ndarray:
    """The centres after k-means. An empty cluster restarts at one of the worst-fitted points."""
    ones = np.ones(len(points), np.float32)
    homogeneous = np.column_stack([points, ones])
    for _ in range(iterations):
        labels = _nearest(homogeneous, _scorer(centres))
        empty = np.flatnonzero(np.bincount(labels, minlength=len(centres)) == 0)
        if len(empty):
            errors = ((points - centres[labels]) ** 2).sum(axis=1)
            labels[np.argpartition(-errors, len(empty) - 1)[: len(empty)]] = empty
        shape = len(centres), len(points)
        membership = sparse.csc_array((ones, labels, np.arange(len(points) + 1)), shape)
        sums, counts = np.hsplit(membership @ homogeneous, [-1])
        centres = np.where(counts > 0, sums / counts.clip(1), centres)
    return centres


def _checked(descriptors: np.ndarray) -> np.ndarray:
    descriptors = np.asarray(descriptors, np.float32)
    if descriptors.ndim != 2 or not np.isfinite(descriptors).all():
        raise InputError("descriptors must be a 2D array without NaN or infinite values")
    return descriptors
