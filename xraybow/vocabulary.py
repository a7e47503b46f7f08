"""Visual words: k-means centres of descriptors, and histograms of the nearest word."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.cluster import KMeans
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from xraybow._runtime.parallel import without_openmp
from xraybow.core.errors import InputError

SAMPLES_PER_WORD = 30
_ROUNDS = 8
_BLOCK = 128  # descriptors whose scores against all words stay in cache

Descriptors = np.ndarray | Sequence[np.ndarray]


class Vocabulary(TransformerMixin, BaseEstimator):
    """A k-means vocabulary, learned from at most `SAMPLES_PER_WORD` descriptors a word.

    Parameters
    ----------
    n_words : the number of words.
    n_components : words are compared in this many principal components of the sample,
        which makes them several times faster to find. `None` keeps every dimension.

    Attributes
    ----------
    words_ : (n_words, size) the centres, as descriptors.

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
        """Learn from `(n, size)` descriptors, or from a list of such arrays."""
        sets = [np.atleast_2d(each) for each in ([X] if np.ndim(X[:1]) == 2 else X)]
        ends = np.cumsum([0, *map(len, sets)])
        if not 1 <= self.n_words <= ends[-1]:
            raise InputError(
                f"cannot learn {self.n_words:,} words from {ends[-1]:,} descriptors; "
                "ask for fewer words, or give more images"
            )
        random = np.random.default_rng(check_random_state(self.random_state).randint(2**31))
        count = min(ends[-1], SAMPLES_PER_WORD * self.n_words)
        chosen = np.sort(random.choice(ends[-1], count, replace=False))
        parts = np.split(chosen, chosen.searchsorted(ends[1:-1]))
        sample = _checked(np.concatenate([s[p - at] for s, p, at in zip(sets, parts, ends)]))

        self.mean_ = sample.mean(axis=0)
        sample = sample - self.mean_
        axes = np.linalg.eigh((sample.T @ sample).astype(float))[1][:, ::-1]
        self.axes_ = np.ascontiguousarray(axes[:, : self.n_components], np.float32)
        seed = int(random.integers(2**31))
        means = KMeans(self.n_words, init="random", n_init=1, max_iter=_ROUNDS, random_state=seed)
        with without_openmp():
            centres = means.fit(sample @ self.axes_).cluster_centers_
        # The nearest word has the highest x.c - |c|^2 / 2; the last row holds the constants.
        constants = -(self.mean_ @ self.axes_) @ centres.T - (centres**2).sum(axis=1) / 2
        self.scorer_ = np.vstack([centres.T, constants]).astype(np.float32, order="C")
        return self

    @property
    def words_(self) -> np.ndarray:
        return self.mean_ + (self.axes_ @ self.scorer_[:-1]).T

    def predict(self, X: np.ndarray) -> np.ndarray:
        """The index of the word nearest to each descriptor."""
        check_is_fitted(self, "scorer_")
        X = _checked(X)
        if X.shape[1] != len(self.mean_):
            raise InputError(f"the words have {len(self.mean_)} values, not {X.shape[1]}")
        projected = np.ones((len(X), len(self.scorer_)), np.float32)
        np.matmul(X, self.axes_, out=projected[:, :-1])
        nearest = np.empty(len(X), np.intp)
        for start in range(0, len(X), _BLOCK):
            block = slice(start, start + _BLOCK)
            (projected[block] @ self.scorer_).argmax(axis=1, out=nearest[block])
        return nearest

    def transform(self, X: Descriptors) -> np.ndarray:
        """One histogram, summing to 1, for each array of descriptors in `X`."""
        counts = [np.bincount(self.predict(np.atleast_2d(s)), minlength=self.n_words) for s in X]
        return shares(np.reshape(counts, (-1, self.n_words)))


def shares(counts: np.ndarray) -> np.ndarray:
    """Counts as float32 shares of their last axis. No counts give zeros."""
    return np.divide(counts, counts.sum(axis=-1, keepdims=True).clip(1), dtype=np.float32)


def _checked(descriptors: np.ndarray) -> np.ndarray:
    descriptors = np.asarray(descriptors, np.float32)
    if descriptors.ndim != 2 or not np.isfinite(descriptors).all():
        raise InputError("descriptors must be a 2D array without NaN or infinite values")
    return descriptors
