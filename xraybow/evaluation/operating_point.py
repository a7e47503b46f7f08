"""The detection and false-alarm rates of whole bags, at a model's own thresholds."""

from collections.abc import Collection, Sequence
from typing import Any, Protocol

from xraybow.core.scan import Scan
from xraybow.evaluation.intervals import clopper_pearson


class Outcome(Protocol):
    """What is read of a verdict."""

    @property
    def status(self) -> str:
        """`clear`, `flagged` or `not screened`."""

    @property
    def alarms(self) -> Collection[str]:
        """The classes whose score is above their threshold."""


def measure(
    scans: Sequence[Scan],
    verdicts: Sequence[Outcome],
    classes: Sequence[str],
    projected: tuple[Sequence[Scan], Sequence[Outcome]] | None = None,
) -> dict[str, Any]:
    """Count how the verdicts fell on threat bags and on clean bags.

    A threat bag holds one of the classes, and is detected if it is flagged. A clean bag is
    annotated and holds nothing at all, and is a false alarm unless it is `clear`. Other bags,
    such as those with only difficult objects, count for neither.

    Parameters
    ----------
    scans : sequence of Scan
        Bags that neither trained the model nor set its thresholds.
    verdicts : sequence of Verdict
        One for each scan, in the same order.
    classes : sequence of str
        The classes that count as threats.
    projected : pair of sequences, optional
        Clean bags with a threat projected into each, and their verdicts.

    Returns
    -------
    dict
        `detection_rate` and `false_alarm_rate`, with their 95% `intervals` and their `counts`
        as [bags, of how many]. A rate with no bags to measure it is None. `not_screened` counts
        the threat and clean bags that got no verdict. `classes` has the same for each class,
        where the false alarms are those of that class, and `recognition_rate` is the share of
        its bags that raise its own alarm. `projected` is None, or all this for those bags.
    """
    judged = list(zip(scans, verdicts, strict=True))
    clean = [verdict for scan, verdict in judged if scan.is_clean]
    threats = [verdict for scan, verdict in judged if any(map(scan.holds, classes))]
    point = _rates(
        detection_rate=[verdict.status == "flagged" for verdict in threats],
        false_alarm_rate=[verdict.status != "clear" for verdict in clean],
    )
    point["not_screened"] = {
        kind: sum(verdict.status == "not screened" for verdict in bags)
        for kind, bags in (("threat", threats), ("clean", clean))
    }
    point["classes"] = {}
    for label in classes:
        holding = [verdict for scan, verdict in judged if scan.holds(label)]
        point["classes"][label] = _rates(
            detection_rate=[verdict.status == "flagged" for verdict in holding],
            recognition_rate=[label in verdict.alarms for verdict in holding],
            false_alarm_rate=[label in verdict.alarms for verdict in clean],
        )
    point["projected"] = measure(*projected, classes) if projected and projected[0] else None
    return point


def _rates(**outcomes: Sequence[bool]) -> dict[str, Any]:
    counts = {name: [sum(each), len(each)] for name, each in outcomes.items()}
    rates = {name: hits / bags if bags else None for name, (hits, bags) in counts.items()}
    intervals = {
        name: list(clopper_pearson(hits, bags)) if bags else None
        for name, (hits, bags) in counts.items()
    }
    return {**rates, "intervals": intervals, "counts": counts}
