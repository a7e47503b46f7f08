"""Visual words of any descriptor, and histograms of the nearest word.

The words are k-means centres, compared in the descriptors' leading principal components. With
labels, gradient descent can then tune both, as `encoding.soft_words` describes.
"""

from collections.abc import Sequence
from numbers import Integral
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from xraybow.core.errors import InputError, require_positive
from xraybow.encoding.k_means import centre_scorer, lloyd, nearest_centres
from xraybow.encoding.multiple_instance import LabelledSets
from xraybow.encoding.soft_words import SoftWords
from xraybow.encoding.word_model import Batch, WordModel
from xraybow.encoding.word_training import train_words

SAMPLES_PER_WORD = 30
_EPOCHS, _EXAMPLES = 10, (100_000, 3_000_000)  # of tuning, and their least and most
_BATCH, _WEIGHT_DECAY = 512, 2e-3
_NOISE = 0.4  # added in tuning, in standard deviations of each value
_BLOCK = 512  # descriptors whose soft words stay in cache

Descriptors = np.ndarray | Sequence[np.ndarray]


class Vocabulary(TransformerMixin, BaseEstimator):
    """Words from k-means on at most 30 descriptors a word, which labels can then tune.

    Parameters
    ----------
    n_words : int
        The number of words.
    n_components : int, optional
        Words are compared in this many principal components of the sample, which makes them
        several times faster to find. `None` keeps every dimension.
    random_state : int, optional
        Seeds the sample and the first centres.
    learned : bool
        Tune the words and the components on the labels that `fit` is given.
    effort : float
        Scales the length of that tuning.

    Attributes
    ----------
    words_ : ndarray of shape (n_words, size)
        The centres, as descriptors. A learned word is only a direction from their mean.
    classes_ : ndarray of shape (n_classes,)
        With `learned`, the labels, sorted, or the numbers of their columns.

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
        self,
        n_words: int = 1000,
        n_components: int | None = 40,
        random_state: int | None = 0,
        learned: bool = False,
        effort: float = 1.0,
    ) -> None:
        self.n_words = n_words
        self.n_components = n_components
        self.random_state = random_state
        self.learned = learned
        self.effort = effort

    def fit(self, X: Descriptors, y: ArrayLike | None = None) -> Self:
        """Learn the words.

        Parameters
        ----------
        X : ndarray of shape (n, size), or a sequence of such arrays
            Descriptors.
        y : array-like of shape (len(X),) or (len(X), n_classes), optional
            With `learned`, the class of each descriptor or of each array; or for each class 1, 0,
            or NaN where it is not known. An array has a class if any of its descriptors shows it.

        Returns
        -------
        Vocabulary
            This estimator, fitted.
        """
        require_count("n_words", self.n_words)
        if self.n_components is not None:
            require_count("n_components", self.n_components)
        require_positive("effort", self.effort)
        single = np.ndim(X[:1]) == 2
        sets = [np.atleast_2d(each) for each in ([X] if single else X)]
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
        parts = [
            each[indices - start] for each, indices, start in zip(sets, per_set, ends) if len(each)
        ]
        sample = _checked(np.concatenate(parts))
        if self.learned:
            sizes = np.ones(len(X), int) if single else np.diff(ends)
            labelled = LabelledSets(sizes, self._label_columns(y, len(X)))
            descriptors = X if single else np.concatenate([each for each in sets if len(each)])
            self._tune(sample, _checked(descriptors), labelled, rng)
        else:
            self._cluster(sample, rng)
        return self

    def _cluster(self, sample: np.ndarray, rng: np.random.Generator) -> None:
        count, self.mean_ = len(sample), sample.mean(axis=0)
        sample = sample - self.mean_
        _, eigenvectors = np.linalg.eigh((sample.T @ sample).astype(float))
        leading = eigenvectors[:, ::-1][:, : self.n_components]
        self.axes_ = np.ascontiguousarray(leading, np.float32)
        start_rng = np.random.RandomState(int(rng.integers(2**31)))
        starts = start_rng.choice(count, self.n_words, replace=False, p=np.full(count, 1 / count))
        projected = sample @ self.axes_
        centres = lloyd(projected, projected[starts])
        self.scorer_ = centre_scorer(centres)
        self.scorer_[-1] -= (self.mean_ @ self.axes_) @ centres.T  # so `predict` need not centre

    def _label_columns(self, y: ArrayLike | None, count: int) -> np.ndarray:
        if y is None or np.ndim(y) not in (1, 2) or len(labels := np.asarray(y)) != count:
            raise InputError(f"a learned vocabulary needs labels in y, for each of {count:,} in X")
        self.classes_ = np.unique(labels) if labels.ndim == 1 else np.arange(labels.shape[1])
        return (labels[:, None] == self.classes_ if labels.ndim == 1 else labels).astype(float)

    def _tune(
        self,
        sample: np.ndarray,
        descriptors: np.ndarray,
        labelled: LabelledSets,
        rng: np.random.Generator,
    ) -> None:
        noise = _NOISE * sample.std(axis=0) * rng.standard_normal((8192, sample.shape[1]), "f")

        def draw(count: int, rng: np.random.Generator) -> Batch:
            chosen, loss_gradient = labelled.draw(count, rng)
            noisy = descriptors[chosen] + noise[rng.integers(len(noise), size=len(chosen))]
            return Batch(noisy.T, np.empty((0, len(chosen))), loss_gradient)

        dimensions = min(self.n_components or sample.shape[1], *sample.shape)
        start = SoftWords.initial(sample.T, dimensions, self.n_words, len(self.classes_), rng)
        examples = self.effort * np.clip(_EPOCHS * len(descriptors), *_EXAMPLES)
        steps, seed = int(examples / _BATCH) + 1, [int(rng.integers(2**31))]
        tuned = train_words(WordModel(start), draw, _BATCH, steps, _WEIGHT_DECAY, seed, n_jobs=1)
        self.soft_words_ = words = tuned.head
        # The words lie on a sphere, so the nearest is the one of the highest dot product.
        self.mean_, self.axes_ = words.mean[:, 0], words.projection.T.copy()
        self.scorer_ = np.vstack([words.words.T, -words.words @ (self.mean_ @ self.axes_)])

    @property
    def words_(self) -> np.ndarray:
        """The centres, as descriptors."""
        return self.mean_ + self.scorer_[:-1].T @ np.linalg.pinv(self.axes_)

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
        X = self._matching(X)
        projected = np.ones((len(X), len(self.scorer_)), np.float32)
        np.matmul(X, self.axes_, out=projected[:, :-1])
        return nearest_centres(projected, self.scorer_)

    @available_if(lambda self: self.learned)
    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        """Tell how likely each descriptor is to show each class. Only with `learned`.

        Parameters
        ----------
        X : ndarray of shape (n, size)
            Descriptors.

        Returns
        -------
        ndarray of shape (n, n_classes)
            Each class against the rest, so a row need not sum to 1.
        """
        X, words = self._matching(X), self.soft_words_
        blocks = np.split(X, range(_BLOCK, len(X), _BLOCK))
        return expit(
            np.hstack([words.readout @ words.encode(b.T.copy()).features for b in blocks])
        ).T

    def _matching(self, X: np.ndarray) -> np.ndarray:
        check_is_fitted(self, "scorer_")
        X, size = _checked(X), len(self.mean_)
        if len(X) and X.shape[1] != size:
            raise InputError(f"the words have {size} values, not {X.shape[1]}")
        return X.reshape(-1, size)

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


def _checked(descriptors: Descriptors) -> np.ndarray:
    descriptors = np.asarray(descriptors, np.float32)
    if descriptors.ndim != 2 or not np.isfinite(descriptors).all():
        raise InputError("descriptors must be a 2D array without NaN or infinite values")
    return descriptors
