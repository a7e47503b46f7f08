"""Setting a model's thresholds on bags that it never trained on."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from xraybow._runtime.parallel import parallel_map, parallel_stream
from xraybow.core.errors import InputError
from xraybow.core.scan import Scan
from xraybow.screening import thresholds
from xraybow.screening.hold_out import fingerprints
from xraybow.screening.opaque import DEFAULT_ALARM, LEAST_OPACITY, OpaqueAlarm, densest_region
from xraybow.screening.thresholds import NO_SCORE, Alarm, ThresholdReport
from xraybow.screening.verdict import examine

if TYPE_CHECKING:
    from xraybow.screening.model import ScanModel

_SUSPECTS = 10
_MOST_OPACITIES = 250
_USUAL_OPAQUE_SHARE = 0.1  # of the rate; it takes more only to stay low enough for a steel plate


class ScoredBags(NamedTuple):
    """The scans that a model screened, their scores and opacities, and why it refused others."""

    scans: list[Scan]
    scores: np.ndarray
    opacities: np.ndarray
    refusals: list[str]

    @classmethod
    def of(
        cls, model: ScanModel, scans: Sequence[Scan], opaque_size: float | None = None
    ) -> ScoredBags:
        """Screen the scans as `screen` does, in constant memory for each."""

        def measure(scan: Scan) -> list[float] | str:
            try:
                scores, _, densest = examine(model, scan, opaque_size)
            except InputError as error:
                return str(error)
            return [*scores.tolist(), densest.score if densest else 0.0]

        results = list(parallel_stream(measure, scans, model.n_jobs, "thresholds", remote=True))
        refusals = [each for each in results if isinstance(each, str)]
        screened = [scan for scan, each in zip(scans, results) if not isinstance(each, str)]
        rows = np.array([each for each in results if not isinstance(each, str)], float)
        rows = rows.reshape(-1, len(model.classes_) + 1)
        return cls(screened, rows[:, :-1], rows[:, -1], refusals)

    def holds(self, classes: Sequence[str]) -> np.ndarray:
        """`(scans, classes)`: which bag holds which class."""
        rows = [[bool(scan.holds(label)) for label in classes] for scan in self.scans]
        return np.array(rows, bool).reshape(-1, len(classes))

    def by_class(self, classes: Sequence[str]) -> list[np.ndarray]:
        """For each class, its scores in the bags that hold it."""
        return [scores[rows] for scores, rows in zip(self.scores.T, self.holds(classes).T)]


class Tuning(NamedTuple):
    """A model's `alarms_`, `opaque_alarm_` and `threshold_report_`."""

    alarms: list[Alarm | None]
    opaque_alarm: OpaqueAlarm | None
    report: ThresholdReport


def fit_opaque_alarm(
    model: ScanModel, clean: ScoredBags, threats: Sequence[Scan], rate: float, size: float
) -> OpaqueAlarm:
    """An alarm for regions denser than those of nearly all these training bags.

    The threat scans count only where the clean bags are too few to show what is usual.
    """

    def opacity(scan: Scan) -> float:
        try:
            return densest_region(model.input_spec_.validated(scan), size)[0]
        except InputError:
            return 0.0

    by_group = {scan.group: each for scan, each in zip(clean.scans, clean.opacities.tolist())}
    opacities = list(by_group.values())
    if len(opacities) * rate < 1:
        sample = threats[:: len(threats) // _MOST_OPACITIES + 1]
        opacities += parallel_map(opacity, sample, model.n_jobs)
    shares = np.array([_USUAL_OPAQUE_SHARE, thresholds.OPAQUE_SHARE])
    usual, lowest = np.quantile(opacities, 1 - shares * rate).tolist()
    highest = max(lowest, DEFAULT_ALARM.threshold)
    return OpaqueAlarm(min(max(usual, LEAST_OPACITY), highest), size)


def fit_thresholds(
    model: ScanModel,
    rate: float,
    clean: ScoredBags,
    threats: ScoredBags,
    other_threat_scores: Sequence[np.ndarray],
    opaque_alarm: OpaqueAlarm | None,
    other_clean: Sequence[ScoredBags] = (),
) -> Tuning:
    """Keep the rate on the `clean` bags, or if they are too few, catch 95% of the `threats`.

    `other_threat_scores` help to share the rate among the classes, and `other_clean` bags are
    only searched for suspects.
    """
    real = threats.by_class(model.classes_)
    threat_scores = [np.sort(np.r_[a, b]) for a, b in zip(real, other_threat_scores)]
    bags = len(clean.scans) + len(clean.refusals)
    cuts = thresholds.allowed_cuts(bags, rate) - len(clean.refusals)
    least_opacity = opaque_alarm.threshold if opaque_alarm else np.inf
    kept = thresholds.keep_rate(clean.scores, clean.opacities, cuts, threat_scores, least_opacity)
    limits: np.ndarray | None
    if kept is None:
        holds = threats.holds(model.classes_)
        limits = thresholds.catch_threat_bags(threats.scores, holds, model.decision_boundary)
    else:
        limits = kept[0]
        opaque_alarm = opaque_alarm._replace(threshold=kept[1]) if opaque_alarm else None
    alarms: list[Alarm | None] = [None] * len(model.classes_)
    if limits is not None:
        # Where any detection at all may raise an alarm, give a threshold that can be read.
        seen = np.concatenate([*threat_scores, clean.scores.ravel()])
        lowest = max(
            seen[seen > NO_SCORE].min(initial=0) - 1, model.score_range[0], model.least_threshold
        )
        alarms = [Alarm(limit) for limit in limits.clip(lowest).tolist()]
    report = ThresholdReport(
        false_alarm_rate=None if kept is None else rate,
        clean_bags=bags,
        threat_bags=len(threats.scans),
        not_screened=len(clean.refusals),
        suspects=_suspects([clean, *other_clean], model.classes_, limits),
        threat_scores=threat_scores,
        fingerprints=fingerprints(clean.scans, model.n_jobs),
    )
    return Tuning(alarms, opaque_alarm, report)


def _suspects(
    clean: Sequence[ScoredBags], classes: Sequence[str], limits: np.ndarray | None
) -> list[tuple[str, str, float]]:
    """The highest-scoring of the clean bags that are flagged, or that set a threshold."""
    if limits is None:
        return []
    scans = [scan for bags in clean for scan in bags.scans]
    scores = np.vstack([bags.scores for bags in clean])
    scores = np.where(scores >= limits, scores, NO_SCORE)
    best = scores.max(axis=1)
    return [
        (scans[bag].name, classes[scores[bag].argmax()], float(best[bag]))
        for bag in np.argsort(-best, kind="stable")[:_SUSPECTS]
        if best[bag] > NO_SCORE
    ]
