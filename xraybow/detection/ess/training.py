"""Training one class: its examples, its C, and checkpoints on the way."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from xraybow._runtime import storage
from xraybow._runtime.parallel import parallel_map
from xraybow.core.scan import Detection, Scan
from xraybow.detection.ess.locating import Locator
from xraybow.detection.ess.problem import Example, LocalisationProblem
from xraybow.encoding import BagOfWords, Words
from xraybow.evaluation import rank_detections
from xraybow.evaluation.folds import assign_folds, group_numbers
from xraybow.search import SizeLimits
from xraybow.ssvm import NSlackSVM

_C_STEPS = (0.3, 1.0, 3.0, 10.0)
DEFAULT_C = 1.0
"""For k-means words, unless held-out scans speak for another."""
_LEARNED_WORDS_COST = 40  # C times the square root of the number of objects
_FOLDS, _ENOUGH_OBJECTS = 4, 200  # folds are held out in turn until they have this many
_LEAST_GAIN = 0.01  # in AP, for another C
_TOLERANCE = 0.02
_ROUGH_TOLERANCE = 0.1  # enough to compare values of C

Locate = Callable[[Locator, Scan, Sequence[Words]], list[Detection]]


@dataclass(frozen=True)
class ClassModel:
    """What was learned for one class, and the objective and its lower bound at each pass."""

    weights: np.ndarray
    bias: float
    limits: list[SizeLimits]
    C: float
    primal_curve: list[float]
    dual_curve: list[float]


class ClassTrainer:
    """Trains one class on scans whose `words` are known.

    With a `checkpoint` path, the learner's constraints are saved after every pass, and a later
    trainer of the same problem carries on from them.
    """

    def __init__(
        self,
        label: str,
        scans: Sequence[Scan],
        words: Sequence[Sequence[Words]],
        encoder: BagOfWords,
        limits: list[SizeLimits],
        checkpoint: Path | None = None,
    ) -> None:
        self._label, self._scans, self._words = label, scans, words
        self._dictionary, self._cell = encoder.dictionary_of(label), encoder.cell_
        self._n_jobs, self._checkpoint = encoder.n_jobs, checkpoint
        self._limits = limits
        owners, examples = zip(*self._examples())
        self._owners = np.array(owners)
        self._problem = LocalisationProblem(examples, self._cell, encoder.n_bins_)
        self._learner = NSlackSVM(self._problem, self._n_jobs)
        holds = np.array([bool(scan.holds(label)) for scan in scans])
        self._folds = assign_folds(holds, _FOLDS, encoder.random_state, group_numbers(scans))
        self._objects = max(sum(example.truth is not None for example in examples), 1)
        # The few weights of learned words need no search for C.
        self._fixed_c = _LEARNED_WORDS_COST / self._objects**0.5 if encoder.learned else None
        self._held_out_ap: dict[str, float] = {}
        if checkpoint is not None:
            self._fingerprint = f"{self._problem.fingerprint()} {encoder.random_state}"
            self._resume(checkpoint)

    def train(self, C: float | None, locate: Locate) -> ClassModel:
        """Learn the weights. Without a `C`, choose one that suits the search `locate`."""
        C = C or self._fixed_c or self._choose_c(locate)
        final = self._fit(C, np.ones(len(self._scans), bool), _TOLERANCE)
        curves = self._learner.primal_curve, self._learner.dual_curve
        return ClassModel(final.weights, final.bias, self._limits, C, *curves)

    def rough_locator(self) -> Locator:
        """A quick model from all the scans."""
        return self._fit(
            self._fixed_c or DEFAULT_C, np.ones(len(self._scans), bool), _ROUGH_TOLERANCE
        )

    def _examples(self) -> Iterator[tuple[int, Example]]:
        for index, (scan, words) in enumerate(zip(self._scans, self._words)):
            for view, (xy, indices, _) in zip(scan.views, words):
                if view.objects is None or len(view.unboxed(self._label)):
                    continue
                true, bins = view.boxes(self._label), indices[self._dictionary]
                known = np.vstack([true, view.ignored(self._label)])
                for k, box in enumerate(true):
                    yield index, Example(xy, bins, box, np.delete(known, k, axis=0))
                if not len(true):
                    yield index, Example(xy, bins, None, known)

    def _fit(self, C: float, included: np.ndarray, tolerance: float) -> Locator:
        examples = np.flatnonzero(included[self._owners])
        title = f"training {self._label}, C = {C:g}"
        w = self._learner.fit(C, examples, tolerance, self._save, title)
        weights, bias = self._problem.word_weights(w)
        return Locator(self._label, self._dictionary, weights, bias, self._limits, self._cell)

    def _choose_c(self, locate: Locate) -> float:
        """From the default, raise C while held-out AP clearly gains; or else lower it likewise."""
        if self._folds is None:
            return DEFAULT_C
        best, start = DEFAULT_C, _C_STEPS.index(DEFAULT_C)
        for steps in (_C_STEPS[start + 1 :], _C_STEPS[:start][::-1]):
            for C in steps:
                if self._validate(best, locate) + _LEAST_GAIN > self._validate(C, locate):
                    break
                best = C
            if best != DEFAULT_C:
                break
        return best

    def _validate(self, C: float, locate: Locate) -> float:
        """The mean AP of the held-out folds. On one small fold, chance would choose C."""
        if str(C) not in self._held_out_ap:
            precisions = []
            for fold in range(min(math.ceil(_FOLDS * _ENOUGH_OBJECTS / self._objects), _FOLDS)):
                held_out = np.flatnonzero(self._folds == fold).tolist()
                locator = self._fit(C, np.array(self._folds != fold), _ROUGH_TOLERANCE)
                found = self._search(held_out, locator, locate)
                ranking = rank_detections([self._scans[i] for i in held_out], found, self._label)
                precisions.append(ranking.average_precision())
            self._held_out_ap[str(C)] = float(np.nan_to_num(precisions).mean())
            self._save()
        return self._held_out_ap[str(C)]

    def _search(
        self, members: list[int], locator: Locator, locate: Locate
    ) -> list[list[Detection]]:
        return parallel_map(
            lambda i: locate(locator, self._scans[i], self._words[i]), members, self._n_jobs
        )

    def _save(self) -> None:
        if self._checkpoint is not None:
            header = {"problem": self._fingerprint, "held_out_ap": self._held_out_ap}
            storage.write_archive(self._checkpoint, header, self._learner.state())

    def _resume(self, checkpoint: Path) -> None:
        if checkpoint.exists():
            header, state = storage.read_archive(checkpoint)
            if header["problem"] == self._fingerprint:
                self._held_out_ap = header["held_out_ap"]
                self._learner.restore(state)
