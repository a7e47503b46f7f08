"""The base of every model that takes scans: training, thresholds, verdicts and scoring."""

import copy
import math
from collections.abc import Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from xraybow._runtime.parallel import parallel_map
from xraybow.core.errors import InputError, require_positive
from xraybow.core.estimator import Estimator
from xraybow.core.labels import as_clean, with_labels
from xraybow.core.scan import Detection, Scan, as_scans, class_names
from xraybow.evaluation import Ranking
from xraybow.screening import hold_out, opaque, training, tuning
from xraybow.screening.input_spec import InputSpec
from xraybow.screening.projected import project_threats
from xraybow.screening.thresholds import Alarm, ThresholdReport, bags_needed, checked_rate
from xraybow.screening.tuning import ScoredBags
from xraybow.screening.verdict import (
    Thresholds,
    Verdict,
    examine,
    opaque_alarm_of,
    resolve_thresholds,
    screen_scan,
)

_PROJECTIONS_PER_HELD_THREAT, _MOST_HELD_PROJECTIONS = 6, 300  # in views


class ScanModel(Estimator):
    """A detector or a classifier, with the thresholds that turn its scores into verdicts.

    Wherever a method takes scans, it also takes plain RGB or grey images, and lists of the
    images of one bag's views.

    Attributes
    ----------
    classes_ : tuple of str
        The classes that it finds.
    alarms_ : list of Alarm or None
        For each class, the `threshold` above which a bag is flagged. None if there were too few
        scans to hold any out.
    opaque_alarm_ : OpaqueAlarm or None
        The alarm for a region that is too dense to see through.
    threshold_report_ : ThresholdReport or None
        The false-alarm rate that the thresholds keep, and the clean bags to check.
    input_spec_ : InputSpec
        What it was trained on.
    class_ids_ : dict of str to int or str
        The number of each class in detections files.
    trained_clean_ : ndarray of int
        Fingerprints of the clean bags that it was trained on, which cannot set thresholds.
    """

    score_range: ClassVar[tuple[float, float]] = (-math.inf, math.inf)
    decision_boundary: ClassVar[float] = 0.0
    least_threshold: ClassVar[float] = -math.inf
    _can_continue: ClassVar[bool] = False

    classes: Sequence[str] | None
    false_alarm_rate: float | None
    n_jobs: int
    random_state: int | None

    classes_: tuple[str, ...]
    alarms_: list[Alarm | None]
    input_spec_: InputSpec
    class_ids_: dict[str, int | str]
    opaque_alarm_: opaque.OpaqueAlarm | None = None
    threshold_report_: ThresholdReport | None = None
    trained_clean_: np.ndarray = np.empty(0, np.int64)
    _start_from: Any = None

    def fit(
        self,
        X: Any,
        y: Any = None,
        checkpoints: str | PathLike | None = None,
        clean: Any = (),
        start_from: ScanModel | None = None,
        set_thresholds: bool = True,
    ) -> Self:
        """Learn from threat scans and clean bags, and set the thresholds on some held out.

        Parameters
        ----------
        X : sequence of Scan or ndarray
            Annotated scans, or images. Those that hold nothing count as `clean`.
        y : sequence, optional
            For each image, a list of `(label, (x0, y0, x1, y1))`; or for a classifier, its label
            or labels. An empty list, None or 0 means clean. Annotated scans ignore it.
        checkpoints : str or path-like, optional
            A folder from which an interrupted fit resumes.
        clean : sequence of Scan or ndarray, or a folder
            Bags without a threat.
        start_from : ScanModel, optional
            A fitted cascade to continue from. It is not changed, and its classes are kept.
        set_thresholds : bool
            If False, every scan trains, and the model has no thresholds until `tune`.

        Returns
        -------
        self
            The fitted model.
        """
        self._check_settings()
        self.require_start(start_from)
        rate = checked_rate(self.false_alarm_rate)
        scans = with_labels(as_scans(X), y)
        if not any(scan.annotated for scan in scans):
            raise InputError("no training scan is annotated; give plain images their labels in y")
        scans += _clean_bags(clean, like=scans)
        self.classes_ = self._choose_classes(scans)
        if start_from is not None and not self.classes:
            self.classes_ = tuple(dict.fromkeys(start_from.classes_ + self.classes_))
        self.class_ids_ = {label: number for number, label in enumerate(self.classes_, 1)}
        self.alarms_ = [None] * len(self.classes_)
        self.opaque_alarm_ = self.threshold_report_ = None

        seed = int(np.random.default_rng(self.random_state).integers(2**31))
        seen = (start_from or ScanModel).trained_clean_
        scans = hold_out.grouped(scans, self.n_jobs)
        held_for = rate if set_thresholds else None
        parts = hold_out.split(scans, self.classes_, held_for, seed, seen, self.n_jobs)
        self.input_spec_ = InputSpec.of(parts.threats + parts.clean, self.n_jobs)

        folder = Path(checkpoints) if checkpoints else None
        self._start_from = start_from
        try:
            mined, suspects = training.mine_clean_bags(
                self, parts.threats, parts.clean, seed, folder
            )
            examples = training.training_scans(
                parts.threats, mined, self.classes_, seed, self.n_jobs
            )
            self._learn(examples, seed, folder)
        finally:
            del self._start_from
        self._fit_on_held_out(parts.held_threats)
        self.trained_clean_ = np.union1d(seen, hold_out.fingerprints(mined, self.n_jobs))

        if set_thresholds:
            self._fit_thresholds(parts._replace(clean=mined), suspects, rate, seed)
        return self

    def tune(self, clean: Any, threats: Any = (), false_alarm_rate: float | None = None) -> Self:
        """Set the thresholds anew, on a site's own clean bags. Nothing is trained.

        Parameters
        ----------
        clean : sequence of Scan or ndarray, or a folder
            Bags without a threat. Copies count once, and those that trained it not at all.
        threats : sequence of Scan
            Annotated scans. Their scores show which classes need most of the rate.
        false_alarm_rate : float, optional
            The share of clean bags that may be stopped. By default, the model's setting.

        Returns
        -------
        self
            The model, changed in place.

        Raises
        ------
        InputError
            If the clean bags are too few for the rate. Then nothing has changed.
        """
        self._require_fitted("input_spec_")
        rate = checked_rate(self.false_alarm_rate if false_alarm_rate is None else false_alarm_rate)
        given = hold_out.grouped(_clean_bags(clean, like=self.input_spec_), self.n_jobs)
        unseen = hold_out.unseen(given, self.trained_clean_, self.n_jobs)
        bags = hold_out.independent_clean(unseen, (), seed=0)
        if len(bags) < bags_needed(rate):
            unusable = f", apart from {len(given) - len(bags):,} copies or bags that it trained on"
            raise InputError(
                f"a false-alarm rate of {rate:g} needs {bags_needed(rate):,} clean bags, and the "
                f"model was given {len(bags):,}{unusable * (len(given) > len(bags))}"
            )
        examples = [scan for scan in as_scans(threats) if any(map(scan.holds, self.classes_))]
        examples = examples[:: len(examples) // hold_out.MOST_HELD_THREATS + 1]

        tuned = copy.copy(self)
        tuned.alarms_ = [None] * len(self.classes_)  # so that the old thresholds have no say
        tuned.input_spec_ = self.input_spec_.extended(bags + examples, self.n_jobs)
        shield, report = opaque_alarm_of(self), self.threshold_report_
        scored = ScoredBags.of(tuned, bags, shield and shield.size)
        known = report.threat_scores if report else [np.empty(0)] * len(self.classes_)
        fitted = tuning.fit_thresholds(
            tuned, rate, scored, ScoredBags.of(tuned, examples), known, shield
        )
        if fitted.report.false_alarm_rate is None:
            cause = scored.refusals[0] if scored.refusals else "one raises the opaque alarm"
            raise InputError(
                f"too many of the {len(bags):,} clean bags are stopped whatever their scores for a "
                f"false-alarm rate of {rate:g}; {len(scored.refusals):,} are not screened ({cause})"
            )
        self.alarms_, self.opaque_alarm_, self.threshold_report_ = fitted
        self.input_spec_, self.false_alarm_rate = tuned.input_spec_, rate
        return self

    def screen(
        self, X: Any, thresholds: Thresholds = None, scale: float | None = None
    ) -> list[Verdict]:
        """Give each bag the verdict that `xraybow predict` gives it.

        Parameters
        ----------
        X : sequence of Scan or ndarray
            The bags. A model of one view looks at every view of each.
        thresholds : float, dict or sequence, optional
            In place of the model's own: one for all classes, some by name, or one for each.
        scale : float, optional
            The scans' resolution relative to the training scans'.

        Returns
        -------
        list of Verdict
            One for each bag, in order. A bag that cannot be screened raises no error.
        """
        self._require_fitted("input_spec_")
        require_positive("scale", scale)
        screen = partial(
            screen_scan, self, thresholds=resolve_thresholds(self, thresholds), scale=scale
        )
        return parallel_map(screen, as_scans(X), self.n_jobs, "screening", remote=True)

    def decision_function(self, X: Any) -> np.ndarray:
        """Score whole bags. A detector's score is that of its best box of the class.

        Parameters
        ----------
        X : sequence of Scan or ndarray
            The bags. One that cannot be screened raises `InputError`.

        Returns
        -------
        ndarray of shape (bags, classes)
            In the order of `classes_`. The lowest float32 where nothing was found.
        """
        self._require_fitted("input_spec_")

        def scores(scan: Scan) -> np.ndarray:
            return examine(self, scan).scores

        rows = parallel_map(scores, as_scans(X), self.n_jobs, "scoring", remote=True)
        return np.array(rows).reshape(-1, len(self.classes_))

    def score(self, X: Any, y: Any = None) -> float:
        """Measure mean average precision: of boxes for a detector, of bags for a classifier.

        Parameters
        ----------
        X : sequence of Scan or ndarray
            Annotated scans, or images.
        y : sequence, optional
            As for `fit`.

        Returns
        -------
        float
            From 0 to 1, over the model's classes that these scans hold.
        """
        self._require_fitted("input_spec_")
        scans = with_labels(as_scans(X), y)
        precisions = [ranking.average_precision() for ranking in self._rankings(scans)]
        if np.isnan(precisions).all():
            raise InputError(f"none of these scans holds any of {', '.join(self.classes_)}")
        return float(np.nanmean(precisions))

    def assess(self, scan: Scan) -> tuple[np.ndarray, list[Detection]]:
        """A score for each class, and any boxes, of a scan that is taken as it comes."""
        raise NotImplementedError

    def require_start(self, start_from: Any) -> None:
        """Refuse a model to continue from, unless this method can."""
        if start_from is None:
            return
        if not self._can_continue or type(start_from) is not type(self):
            other = type(start_from if self._can_continue else self).__name__
            raise InputError(f"only a cascade can continue from a cascade, and this is a {other}")
        start_from._require_fitted("input_spec_")

    def _check_settings(self) -> None:
        checked_rate(self.false_alarm_rate)
        if isinstance(self.classes, str):
            raise InputError(f"classes must be a list of names, such as [{self.classes!r}]")

    def _choose_classes(self, scans: Sequence[Scan]) -> tuple[str, ...]:
        if not (classes := class_names(scans, self.classes)):
            raise InputError("no training scan holds any class")
        return classes

    def _learn(self, scans: Sequence[Scan], seed: int, folder: Path | None) -> None:
        """Learn from all of these scans, with checkpoints in `folder`."""
        raise NotImplementedError

    def _learn_roughly(self, scans: Sequence[Scan], seed: int, folder: Path | None) -> None:
        """`_learn` on a shallow copy of the model, well enough to find the hardest clean bags."""
        self._learn(scans, seed, folder)

    def _fit_on_held_out(self, scans: Sequence[Scan]) -> None:
        """Learn, before the thresholds, what the training scans would misjudge. May get none."""

    def _rankings(self, scans: Sequence[Scan]) -> list[Ranking]:
        """Each class's guesses in these annotated scans."""
        raise NotImplementedError

    def _fit_thresholds(
        self, parts: hold_out.Split, suspects: Sequence[Scan], rate: float, seed: int
    ) -> None:
        size = opaque.hiding_size(parts.threats)
        trained = ScoredBags.of(self, [*parts.clean, *suspects], size)
        threats = ScoredBags.of(self, parts.held_threats)
        # Into training bags: those that set the thresholds must have no say in the shares.
        views = min(_PROJECTIONS_PER_HELD_THREAT * len(parts.held_threats), _MOST_HELD_PROJECTIONS)
        count = views // self.input_spec_.views[1] if parts.held_clean else 0
        projected = project_threats(
            parts.held_threats, parts.clean, self.classes_, count, seed, self.n_jobs
        )
        shield = tuning.fit_opaque_alarm(self, trained, parts.threats, rate, size)
        self.alarms_, self.opaque_alarm_, self.threshold_report_ = tuning.fit_thresholds(
            self,
            rate,
            ScoredBags.of(self, parts.held_clean, size),
            threats,
            ScoredBags.of(self, projected).by_class(self.classes_),
            shield,
            [trained],
        )


def _clean_bags(given: Any, like: Sequence[Scan] | InputSpec) -> list[Scan]:
    if isinstance(given, str | PathLike):
        from xraybow.screening.inputs import clean_scans

        given = clean_scans([Path(given)], like)
    return [as_clean(scan) for scan in as_scans(() if given is None else given)]
