"""Bags of visual words (Sivic and Zisserman, 2003; Csurka et al., 2004), for whole scans.

Each local descriptor is quantised to the nearest centre of a k-means vocabulary, and an image is
the histogram of those words.
"""

from collections.abc import Collection, Sequence
from os import PathLike
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from xraybow._runtime.cache import cached, content, digest
from xraybow._runtime.parallel import parallel_map
from xraybow.core import boxes
from xraybow.core.errors import InputError
from xraybow.core.scan import Scan, View, as_scans, class_names
from xraybow.encoding.extraction import Extractor, Feature, choose_spacing, feature_sets_of
from xraybow.vocabulary import SAMPLES_PER_WORD, Vocabulary, l1_normalise, require_count

_VIEWS_PER_ROUND = 48
_MAX_ROUNDS = 6
_MIN_VIEWS_PER_SAMPLE = 48  # no one view gives more than this share of a sample


class Words(NamedTuple):
    """One view as visual words.

    `indices[d, i]` are the bins of point `xy[i]` under dictionary `d`, one per descriptor.
    Points with fewer descriptors than others are padded with the bin after the last.
    """

    xy: np.ndarray
    indices: np.ndarray
    shape: tuple[int, int]


class BagOfWords(TransformerMixin, BaseEstimator):
    """Turn scans, or plain images, into histograms of visual words.

    A dictionary holds one k-means vocabulary per descriptor in `feature`, and their histograms are
    concatenated. Where there are boxes, half of each vocabulary's sample comes from them.

    Parameters
    ----------
    feature : str, callable, or (str, callable)
        A feature string, such as `cspin` or `heslap-sift+cspin,super-cspin`. Or your own
        `function(image, frames)`, which returns `(len(frames), size)` descriptors of `Frames` in
        that image's pixels. It is given a grid, or the points of the detector that it is paired
        with, and is called from several threads. Its words are neither cached nor saved.
    n_words : int
        The size of each vocabulary.
    classes : sequence of str, optional
        Learn one dictionary for each of these classes. By default, one for all.
    spacing : int, optional
        The pixels between dense points, which sets the working resolution. By default it follows
        from the training data.
    n_jobs : int
        Threads to use; -1 is one per core.
    random_state : int, optional
        Seeds the sample and k-means.
    cache : str or path-like, optional
        A folder in which vocabularies and words are kept for later runs.

    Attributes
    ----------
    dictionaries_ : list of list of Vocabulary
        By dictionary, then descriptor.
    spacing_ : int
        The spacing in use.

    References
    ----------
    .. [1] G. Csurka et al., "Visual categorization with bags of keypoints", ECCV workshop, 2004.
    """

    def __init__(
        self,
        feature: Feature = "cspin",
        n_words: int = 1000,
        classes: Sequence[str] | None = None,
        spacing: int | None = None,
        n_jobs: int = -1,
        random_state: int | None = 0,
        cache: str | PathLike | None = None,
    ) -> None:
        self.feature = feature
        self.n_words = n_words
        self.classes = classes
        self.spacing = spacing
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.cache = cache

    def fit(self, X: Sequence[Scan | np.ndarray], y: object = None) -> Self:
        """Learn the vocabularies from a bounded sample of the descriptors.

        Parameters
        ----------
        X : sequence of Scan or ndarray
            Scans, or grey or RGB images.
        y : ignored
            Only for scikit-learn's pipelines.

        Returns
        -------
        BagOfWords
            This estimator, fitted.
        """
        self._check_settings()
        feature_sets, scans = feature_sets_of(self.feature), as_scans(X)
        if not scans:
            raise InputError("there are no training scans")
        self.spacing_ = self.spacing or choose_spacing(scans)
        seed = check_random_state(self.random_state).randint(2**31)
        views = [view for scan in scans for view in scan.views]
        label_sets = [[label] for label in self.classes] if self.classes else [class_names(scans)]
        extract = Extractor(feature_sets, self.spacing_)

        def learn(sample: np.ndarray) -> Vocabulary:
            return Vocabulary(self.n_words, random_state=seed).fit(sample)

        def learn_all() -> list[list[Vocabulary]]:
            samples = (self._sample(extract, views, labels, seed) for labels in label_sets)
            return [parallel_map(learn, each, self.n_jobs) for each in samples]

        if self.cache and (images := self._cacheable_content(views)):
            annotations = [view.objects for view in views]
            key = digest(
                images, annotations, feature_sets, self.spacing_, self.n_words, label_sets, seed
            )
            self.dictionaries_ = cached(self.cache, key, learn_all)
        else:
            self.dictionaries_ = learn_all()
        vocabularies = (each for dictionary in self.dictionaries_ for each in dictionary)
        arrays = (array.tobytes() for each in vocabularies for array in (each.axes_, each.scorer_))
        self.digest_ = digest(feature_sets, self.spacing_, *arrays)
        return self

    @property
    def n_bins_(self) -> int:
        """The length of one dictionary's histogram."""
        return len(self.dictionaries_[0]) * self.n_words

    def dictionary_of(self, label: str) -> int:
        """The index of the dictionary that serves this class."""
        return list(self.classes).index(label) if self.classes else 0

    def encode(self, view: View) -> Words:
        """The words of one view, under every dictionary."""
        check_is_fitted(self, "dictionaries_")
        if self.cache and (image := self._cacheable_content([view])):
            key = digest(image, self.digest_)
            return Words(*cached(self.cache, key, lambda: self._encode(view)))
        return self._encode(view)

    def _check_settings(self) -> None:
        feature_sets_of(self.feature)
        require_count("n_words", self.n_words)
        if self.spacing is not None:
            require_count("spacing", self.spacing)
        if isinstance(self.classes, str):
            raise InputError(f"classes must be a list of names, such as [{self.classes!r}]")

    def _cacheable_content(self, views: Sequence[View]) -> str | None:
        """A user's function can change between runs unseen, so its results are never cached."""
        return content(views) if isinstance(self.feature, str) else None

    def _encode(self, view: View) -> Words:
        features, shape = Extractor(feature_sets_of(self.feature), self.spacing_)(view)
        xy = np.concatenate([each.xy for each in features])
        n_slots = max(len(each.descriptors) for each in features)
        dtype = np.promote_types(np.uint16, np.min_scalar_type(self.n_bins_))
        indices = np.full((len(self.dictionaries_), len(xy), n_slots), self.n_bins_, dtype)
        start = channel = 0
        for each in features:
            points = slice(start, start + len(each.xy))
            for slot, descriptors in enumerate(each.descriptors):
                for words, dictionary in zip(indices, self.dictionaries_):
                    nearest = dictionary[channel].predict(descriptors)
                    words[points, slot] = nearest + channel * self.n_words
                channel += 1
            start = points.stop
        return Words(xy, indices, shape)

    def count(self, scan: Scan) -> np.ndarray:
        """Word counts as `(views, dictionaries, descriptors, n_words)`."""
        counts = [
            np.bincount(words.reshape(-1), minlength=self.n_bins_ + 1)[:-1]
            for view in scan.views
            for words in self.encode(view).indices
        ]
        shape = (len(scan.views), len(self.dictionaries_), -1, self.n_words)
        return np.array(counts, np.int32).reshape(shape)

    def transform(self, X: Sequence[Scan | np.ndarray]) -> np.ndarray:
        """Compute one histogram for each scan, over all its views.

        Parameters
        ----------
        X : sequence of Scan or ndarray
            Scans, or grey or RGB images.

        Returns
        -------
        ndarray of shape (n, n_vocabularies * n_words), float32
            Each vocabulary's part sums to 1, or to 0 for a blank image.
        """
        self._check_settings()
        counts = parallel_map(self.count, as_scans(X), self.n_jobs, "features", remote=True)
        return np.array([l1_normalise(each.sum(axis=0)).reshape(-1) for each in counts])

    def _sample(
        self, extract: Extractor, views: Sequence[View], labels: Collection[str], seed: int
    ) -> list[np.ndarray]:
        """Descriptors of each kind, from the boxes of `labels` and from anywhere around them."""
        wanted = SAMPLES_PER_WORD * self.n_words
        quota = -(-wanted // min(len(views), _MIN_VIEWS_PER_SAMPLE))
        min_quota = wanted // len(views)  # what a small data set must give from each view
        order = np.random.default_rng(seed).permutation(len(views))
        lacks_box = [not any(len(views[i].boxes(label)) for label in labels) for i in order]
        order = order[np.argsort(lacks_box, kind="stable")]

        def draw(index: int) -> list[np.ndarray]:
            rng = np.random.default_rng([seed, index])
            true_boxes = [box for label in labels for box in views[index].boxes(label)]
            features, _ = extract(views[index])
            drawn = []
            for xy, descriptors in features:
                on_object = np.zeros(len(xy), bool)
                for box in true_boxes:
                    on_object |= boxes.inside(xy, box)
                foreground = rng.permutation(np.flatnonzero(on_object))
                background = rng.permutation(np.flatnonzero(~on_object))
                foreground = foreground[: max(quota // 2, quota - len(background))]
                n_background = max(len(foreground), min_quota) if len(foreground) else quota
                chosen = np.r_[foreground, background[:n_background]]
                drawn += [each[chosen] for each in descriptors]
            return drawn

        parts: list[list[np.ndarray]] = []
        for start in range(0, len(order), _VIEWS_PER_ROUND):
            batch = order[start : start + _VIEWS_PER_ROUND].tolist()
            parts += parallel_map(draw, batch, self.n_jobs, "vocabulary")
            fewest = min(sum(map(len, kind)) for kind in zip(*parts))
            enough = wanted if start < _MAX_ROUNDS * _VIEWS_PER_ROUND else self.n_words
            if fewest >= enough:
                break
        # A blank view does not know the size of a user's descriptor.
        return [
            np.concatenate([part for part in kind if len(part)] or kind) for kind in zip(*parts)
        ]


def fit_encoder(model: Any, scans: Sequence[Scan]) -> BagOfWords:
    """The words of a classifier or detector that has `BagOfWords`' settings and `per_class`."""
    settings = {name: getattr(model, name) for name in BagOfWords().get_params()}
    settings["classes"] = model.classes_ if model.per_class else None
    return BagOfWords(**settings).fit(scans)
