"""Bags of visual words for whole scans."""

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
from xraybow.encoding.extraction import Extractor, choose_spacing, parse_feature
from xraybow.vocabulary import SAMPLES_PER_WORD, Vocabulary, shares

_VIEWS_PER_ROUND = 48
_MOST_ROUNDS = 6
_LEAST_VIEWS_PER_SAMPLE = 48  # no one view gives more than this share of a sample


class Words(NamedTuple):
    """One view as visual words.

    `indices[d, i]` are the bins of point `xy[i]` under dictionary `d`, one per descriptor.
    Points with fewer descriptors than others are padded with the bin after the last.
    """

    xy: np.ndarray
    indices: np.ndarray
    shape: tuple[int, int]


class BagOfWords(TransformerMixin, BaseEstimator):
    """Turns scans, or plain images, into histograms of visual words.

    A dictionary holds one vocabulary per descriptor in `feature`, and their histograms are
    concatenated. Where there are boxes, half of each vocabulary's sample comes from them.

    Parameters
    ----------
    feature : such as `cspin` or `heslap-sift+cspin,super-cspin`.
    n_words : the size of each vocabulary.
    classes : learn one dictionary for each of these classes. By default, one for all.
    spacing : the pixels between dense points, which sets the working resolution.
        By default it follows from the training data.
    cache : a folder in which vocabularies and words are kept for later runs.
    """

    def __init__(
        self,
        feature: str = "cspin",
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
        """Learn the vocabularies from a bounded sample of `X`."""
        sources, scans = parse_feature(self.feature), as_scans(X)
        if not scans:
            raise InputError("there are no training scans")
        self.spacing_ = self.spacing or choose_spacing(scans)
        seed = check_random_state(self.random_state).randint(2**31)
        views = [view for scan in scans for view in scan.views]
        subjects = [[label] for label in self.classes] if self.classes else [class_names(scans)]
        extract = Extractor(sources, self.spacing_)

        def learn(sample: np.ndarray) -> Vocabulary:
            return Vocabulary(self.n_words, random_state=seed).fit(sample)

        def learn_all() -> list[list[Vocabulary]]:
            samples = (self._sample(extract, views, labels, seed) for labels in subjects)
            return [parallel_map(learn, each, self.n_jobs) for each in samples]

        if self.cache and (images := content(views)):
            marks = [view.objects for view in views]
            key = digest(images, marks, sources, self.spacing_, self.n_words, subjects, seed)
            self.dictionaries_ = cached(self.cache, key, learn_all)
        else:
            self.dictionaries_ = learn_all()
        vocabularies = (each for dictionary in self.dictionaries_ for each in dictionary)
        arrays = (a.tobytes() for each in vocabularies for a in (each.axes_, each.scorer_))
        self.digest_ = digest(sources, self.spacing_, *arrays)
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
        if self.cache and (image := content([view])):
            key = digest(image, self.digest_)
            return Words(*cached(self.cache, key, lambda: self._encode(view)))
        return self._encode(view)

    def _encode(self, view: View) -> Words:
        sources, shape = Extractor(parse_feature(self.feature), self.spacing_)(view)
        xy = np.concatenate([source.xy for source in sources])
        depth = max(len(source.descriptors) for source in sources)
        dtype = np.promote_types(np.uint16, np.min_scalar_type(self.n_bins_))
        indices = np.full((len(self.dictionaries_), len(xy), depth), self.n_bins_, dtype)
        start = channel = 0
        for source in sources:
            for slot, descriptors in enumerate(source.descriptors):
                for words, dictionary in zip(indices, self.dictionaries_):
                    nearest = dictionary[channel].predict(descriptors)
                    words[start : start + len(nearest), slot] = nearest + channel * self.n_words
                channel += 1
            start += len(source.xy)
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
        """One histogram for each scan, over all its views. Each vocabulary's part sums to 1."""
        counts = parallel_map(self.count, as_scans(X), self.n_jobs, "features", remote=True)
        return np.array([shares(each.sum(axis=0)).reshape(-1) for each in counts])

    def _sample(
        self, extract: Extractor, views: Sequence[View], labels: Collection[str], seed: int
    ) -> list[np.ndarray]:
        """Descriptors of each kind, from the boxes of `labels` and from anywhere around them."""
        wanted = SAMPLES_PER_WORD * self.n_words
        quota = -(-wanted // min(len(views), _LEAST_VIEWS_PER_SAMPLE))
        least = wanted // len(views)  # what a small data set must give from each view
        order = np.random.default_rng(seed).permutation(len(views))
        has_box = [any(len(views[i].boxes(label)) for label in labels) for i in order]
        order = order[np.argsort(np.logical_not(has_box), kind="stable")]

        def draw(index: int) -> list[np.ndarray]:
            random, drawn = np.random.default_rng([seed, index]), []
            for xy, descriptors in extract(views[index])[0]:
                on_object = np.zeros(len(xy), bool)
                for box in (box for label in labels for box in views[index].boxes(label)):
                    on_object |= boxes.inside(xy, box)
                inner, outer = (
                    random.permutation(np.flatnonzero(m)) for m in (on_object, ~on_object)
                )
                inner = inner[: max(quota // 2, quota - len(outer))]
                chosen = np.r_[inner, outer[: max(len(inner), least) if len(inner) else quota]]
                drawn += [each[chosen] for each in descriptors]
            return drawn

        parts: list[list[np.ndarray]] = []
        for start in range(0, len(order), _VIEWS_PER_ROUND):
            batch = order[start : start + _VIEWS_PER_ROUND].tolist()
            parts += parallel_map(draw, batch, self.n_jobs, "vocabulary")
            scarcest = min(sum(map(len, kind)) for kind in zip(*parts))
            if scarcest >= (wanted if start < _MOST_ROUNDS * _VIEWS_PER_ROUND else self.n_words):
                break
        return [np.concatenate(kind) for kind in zip(*parts)]


def fit_encoder(model: Any, scans: Sequence[Scan]) -> BagOfWords:
    """The words of a classifier or detector that has `BagOfWords`' settings and `per_class`."""
    settings = {name: getattr(model, name) for name in BagOfWords().get_params()}
    settings["classes"] = model.classes_ if model.per_class else None
    return BagOfWords(**settings).fit(scans)
