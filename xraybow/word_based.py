"""What the paper's classifier and detector share: their words, and who learns from which scans."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import ClassVar

import numpy as np

from xraybow.core.errors import InputError, require_positive
from xraybow.core.scan import Scan
from xraybow.encoding.bag_of_words import VOTING_FEATURE, BagOfWords
from xraybow.evaluation.folds import stratified_folds
from xraybow.screening.model import ScanModel
from xraybow.screening.training import ROUGH_EFFORT

_FOLDS, _ENOUGH_SCANS = 5, 1000  # the SVMs take a fifth of the scans, or about this many
_FEWEST_OF_A_CLASS = 4


class WordBasedModel(ScanModel):
    """SVMs on the words of `encoder_`. The settings are those of its subclasses."""

    _k_means_feature: ClassVar[str]

    feature: str | None
    n_words: int
    per_class: bool
    learned: bool | None
    effort: float
    C: float | None
    spacing: int | None
    cache: str | PathLike | None

    encoder_: BagOfWords

    def _check_settings(self) -> None:
        super()._check_settings()
        for name in ("n_words", "C", "spacing", "effort"):
            require_positive(name, getattr(self, name))
        if self.learned and self.per_class:
            raise InputError("per_class is for k-means words; learned words serve all the classes")

    @property
    def _learns_words(self) -> bool:
        return not (self.feature or self.per_class) if self.learned is None else self.learned

    def _learn_roughly(self, scans: Sequence[Scan], seed: int, folder: Path | None) -> None:
        self.set_params(effort=self.effort * ROUGH_EFFORT)._learn(scans, seed, folder)

    def _fit_encoder(self, scans: Sequence[Scan], seed: int, folder: Path | None) -> Sequence[Scan]:
        """Learn the words, and return the scans that the SVMs should learn from.

        Learned words are too sure of their own training scans, so the SVMs get others.
        """
        learned = self._learns_words
        self.encoder_ = BagOfWords(
            self.feature or (VOTING_FEATURE if learned else self._k_means_feature),
            self.n_words,
            self.classes_ if learned or self.per_class else None,
            self.spacing,
            self.n_jobs,
            self.random_state,
            self.cache,
            learned,
            self.effort,
        )
        for_words, for_svms = _split(scans, self.classes_, seed) if learned else (scans, scans)
        self.encoder_.fit(for_words, checkpoints=folder)
        return for_svms


def _split(
    scans: Sequence[Scan], classes: Sequence[str], seed: int
) -> tuple[Sequence[Scan], Sequence[Scan]]:
    """Most of the scans and the rest; or all of them twice, if a class is too rare to split."""
    folds = stratified_folds(scans, max(_FOLDS, len(scans) // _ENOUGH_SCANS), seed)
    most, rest = (
        [scan for scan, fold in zip(scans, folds) if (fold == 0) == held] for held in (False, True)
    )
    for part in (most, rest):
        holds = np.array([list(map(scan.holds, classes)) for scan in part], float)
        if not part or (holds == 1).sum(axis=0).min() < _FEWEST_OF_A_CLASS:
            return scans, scans
    return most, rest
