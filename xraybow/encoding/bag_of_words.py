"""Bags of visual words (Sivic and Zisserman, 2003; Csurka et al., 2004), for whole scans.

Each local descriptor is quantised to the nearest centre of a k-means vocabulary, and an image is
the histogram of those words. A learned vocabulary gives the words of `learned_words` instead.
"""

from collections.abc import Callable, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from xraybow._runtime.cache import cached, content, digest, fingerprint
from xraybow._runtime.parallel import parallel_map
from xraybow.core.errors import InputError, require_positive
from xraybow.core.labels import with_labels
from xraybow.core.scan import Scan, View, as_scans, class_names
from xraybow.encoding.descriptor_samples import k_means_samples, labelled_samples
from xraybow.encoding.extraction import (
    Extractor,
    Feature,
    LocalFeatures,
    choose_spacing,
    feature_sets_of,
)
from xraybow.encoding.learned_words import LEVELS, VOTE_PLACES, Words, level_words, vote_words
from xraybow.encoding.voting.keypoints import SPACING
from xraybow.encoding.voting.model import VotingModel
from xraybow.encoding.voting.training import TrainingOptions
from xraybow.vocabulary import Vocabulary, l1_normalise, require_count

VOTING_FEATURE = "strip"
"""With learned words, this feature is taken at the cascade's keypoints, and votes for boxes."""
_VOTING_MEMORY = 5 * 2**29  # for the training images
_MOST_LEARNED_WORDS = 10_000
_ENOUGH_BOXES = 20  # of a class, or else half of its objects, to learn from the boxes


class BagOfWords(TransformerMixin, BaseEstimator):
    """Turn scans, or plain images, into histograms of visual words.

    A dictionary holds one k-means vocabulary per descriptor in `feature`, and their histograms are
    concatenated. Where there are boxes, half of each vocabulary's sample comes from them.

    With `learned`, the words are tuned on the boxes, or else on the labels of whole images. Each
    class then has a dictionary, whose bins count the points that pass each level of probability.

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
        Learn one dictionary for each of these classes. By default, k-means learns one for all.
    spacing : int, optional
        The pixels between dense points, which sets the working resolution. By default it follows
        from the training data.
    n_jobs : int
        Threads to use; -1 is one per core.
    random_state : int, optional
        Seeds the sample and k-means.
    cache : str or path-like, optional
        A folder in which vocabularies and words are kept for later runs.
    learned : bool
        Tune the words on the labels. The most accurate feature is then `strip`.
    effort : float
        Scales the length of that tuning.

    Attributes
    ----------
    dictionaries_ : list of list of Vocabulary
        By dictionary, then descriptor. Learned vocabularies serve all the classes.
    classes_ : tuple of str
        With `learned`, the class of each dictionary.
    spacing_ : int
        The spacing in use.

    References
    ----------
    .. [1] G. Csurka et al., "Visual categorization with bags of keypoints", ECCV workshop, 2004.
    """

    voter_: VotingModel | None = None

    def __init__(
        self,
        feature: Feature = "cspin",
        n_words: int = 1000,
        classes: Sequence[str] | None = None,
        spacing: int | None = None,
        n_jobs: int = -1,
        random_state: int | None = 0,
        cache: str | PathLike | None = None,
        learned: bool = False,
        effort: float = 1.0,
    ) -> None:
        self.feature = feature
        self.n_words = n_words
        self.classes = classes
        self.spacing = spacing
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.cache = cache
        self.learned = learned
        self.effort = effort

    def fit(
        self, X: Sequence[Scan | np.ndarray], y: Any = None, checkpoints: Path | None = None
    ) -> Self:
        """Learn the vocabularies from a bounded sample of the descriptors.

        Parameters
        ----------
        X : sequence of Scan or ndarray
            Scans, or grey or RGB images.
        y : sequence, optional
            With `learned`, each plain image's list of `(label, box)`, or its label or labels.
            An empty list, None or 0 means that it holds nothing.
        checkpoints : Path, optional
            A folder from which an interrupted fit of `strip` resumes.

        Returns
        -------
        BagOfWords
            This estimator, fitted.
        """
        self._check_settings()
        scans = with_labels(as_scans(X), y if self.learned else None)
        if not scans:
            raise InputError("there are no training scans")
        seed = check_random_state(self.random_state).randint(2**31)
        views = [view for scan in scans for view in scan.views]
        self.spacing_ = self.spacing or choose_spacing(scans)
        learn: Callable[[], tuple[list[list[Vocabulary]], VotingModel | None]]
        if self.learned:
            self.classes_ = class_names(scans, self.classes)
            if not self.classes_:
                raise InputError("learned words need labels, and no training scan holds any class")
            views = [view for view in views if view.objects is not None]
            learn = partial(self._tune, views, seed, checkpoints)
        else:
            learn = partial(self._cluster, views, class_names(scans), seed)
        settings = self.get_params() | {"n_jobs": None, "cache": None, "random_state": seed}
        if self.cache and (images := self._cacheable_content(views)):
            key = digest(images, [view.objects for view in views], settings, self.spacing_)
            self.dictionaries_, self.voter_ = cached(self.cache, key, learn)
        else:
            self.dictionaries_, self.voter_ = learn()
        if self.voter_:
            self.spacing_ = max(round(SPACING / self.voter_.scales.zoom), 2)
        self.digest_ = digest(
            feature_sets_of(self.feature),
            self.spacing_,
            fingerprint([self.dictionaries_, self.voter_]),
        )
        return self

    def _cluster(
        self, views: Sequence[View], labels: Sequence[str], seed: int
    ) -> tuple[list[list[Vocabulary]], None]:
        def learn(sample: np.ndarray) -> Vocabulary:
            return Vocabulary(self.n_words, random_state=seed).fit(sample)

        dictionaries = []
        for own in [[label] for label in self.classes] if self.classes else [labels]:
            samples = k_means_samples(
                self._extractor(), views, own, self.n_words, seed, self.n_jobs
            )
            dictionaries.append(parallel_map(learn, samples, self.n_jobs))
        return dictionaries, None

    def _tune(
        self, views: Sequence[View], seed: int, checkpoints: Path | None
    ) -> tuple[list[list[Vocabulary]], VotingModel | None]:
        classes = self.classes_
        from_boxes = all(_has_enough_boxes(views, label) for label in classes)
        if isinstance(self.feature, str) and self.feature.strip().lower() == VOTING_FEATURE:
            spacing = self.spacing or (None if from_boxes else self.spacing_)
            options = TrainingOptions(self.effort, _VOTING_MEMORY, seed, self.n_jobs, checkpoints)
            return [], VotingModel.fit(views, classes, self.n_words, spacing, from_boxes, options)

        def learn(sample: tuple[Any, np.ndarray]) -> Vocabulary:
            vocabulary = Vocabulary(
                self.n_words, random_state=seed, learned=True, effort=self.effort
            )
            return vocabulary.fit(*sample)

        samples = labelled_samples(self._extractor(), views, classes, from_boxes, seed, self.n_jobs)
        return [parallel_map(learn, samples, self.n_jobs, "tuning words")], None

    @property
    def n_bins_(self) -> int:
        """The length of one dictionary's histogram."""
        groups = VOTE_PLACES if self.voter_ else len(self.dictionaries_[0])
        return groups * self._bins_per_descriptor

    @property
    def cell_(self) -> int:
        """The pixels to which the words place a box. Votes are finer than their keypoints."""
        return self.spacing_ // 2 if self.voter_ else self.spacing_

    @property
    def _bins_per_descriptor(self) -> int:
        return len(LEVELS) if self.learned else self.n_words

    def dictionary_of(self, label: str) -> int:
        """The index of the dictionary that serves this class."""
        classes = self.classes_ if self.learned else self.classes
        return list(classes).index(label) if classes else 0

    def n_parameters(self) -> int:
        """How many numbers were learned."""
        if self.voter_:
            return sum(a.size for stage in self.voter_.stages for a in stage.words.parameters())
        return sum(
            each.axes_.size + each.scorer_.size for own in self.dictionaries_ for each in own
        )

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
        require_positive("effort", self.effort)
        if self.learned and self.n_words > _MOST_LEARNED_WORDS:
            raise InputError(
                f"cannot learn {self.n_words:,} words from labels, only {_MOST_LEARNED_WORDS:,}"
            )
        if self.spacing is not None:
            require_count("spacing", self.spacing)
        if isinstance(self.classes, str):
            raise InputError(f"classes must be a list of names, such as [{self.classes!r}]")

    def _cacheable_content(self, views: Sequence[View]) -> str | None:
        """A user's function can change between runs unseen, so its results are never cached."""
        return content(views) if isinstance(self.feature, str) else None

    def _extractor(self) -> Extractor:
        return Extractor(feature_sets_of(self.feature), self.spacing_)

    def _encode(self, view: View) -> Words:
        if self.voter_:
            return vote_words(*self.voter_.vote(view), self.cell_)
        features, shape = self._extractor()(view)
        return (self._level_words if self.learned else self._nearest_words)(features, shape)

    def _level_words(self, features: list[LocalFeatures], shape: tuple[int, int]) -> Words:
        xy, kinds = zip(*((each.xy, kind) for each in features for kind in each.descriptors))
        probabilities = [own.predict_proba(kind) for own, kind in zip(self.dictionaries_[0], kinds)]
        groups = np.repeat(np.arange(len(xy)), list(map(len, xy)))
        return level_words(np.vstack(xy), np.vstack(probabilities), groups, len(xy), shape)

    def _nearest_words(self, features: list[LocalFeatures], shape: tuple[int, int]) -> Words:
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
        """Word counts as `(views, dictionaries, descriptors, bins)`."""
        return np.array([self.count_words(self.encode(view)) for view in scan.views])

    def count_words(self, words: Words) -> np.ndarray:
        """`count`, of one view. A voter counts once, at its own point."""
        counts = [np.bincount(own.reshape(-1), minlength=self.n_bins_ + 1) for own in words.indices]
        by_group = np.array(counts, np.int32)[:, :-1].reshape(
            len(counts), -1, self._bins_per_descriptor
        )
        return by_group[:, :1] if self.voter_ else by_group

    def histograms(self, counts: np.ndarray) -> np.ndarray:
        """Shares of the points; or of learned words, logarithms, which no large bag dilutes."""
        return np.log1p(counts, dtype=np.float32) if self.learned else l1_normalise(counts)

    def transform(self, X: Sequence[Scan | np.ndarray]) -> np.ndarray:
        """Compute one histogram for each scan, over all its views.

        Parameters
        ----------
        X : sequence of Scan or ndarray
            Scans, or grey or RGB images.

        Returns
        -------
        ndarray of shape (n, n_bins), float32
            Each vocabulary's `n_words` bins sum to 1, or to 0 for a blank image. With `learned`,
            each class and descriptor has `log(1 + count)` for each of nine levels.
        """
        self._check_settings()
        counts = parallel_map(self.count, as_scans(X), self.n_jobs, "features", remote=True)
        return np.array([self.histograms(each.sum(axis=0)).reshape(-1) for each in counts])


def _has_enough_boxes(views: Sequence[View], label: str) -> bool:
    boxed = sum(len(view.boxes(label)) for view in views)
    return boxed >= min(sum(len(view.unboxed(label)) for view in views), _ENOUGH_BOXES)
