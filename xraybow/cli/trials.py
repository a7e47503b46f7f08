"""Screening the bags that set nothing, to measure a model's operating point."""

from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from xraybow.cli import runs
from xraybow.cli.clean_bags import FEWEST_TEST_BAGS, Bags
from xraybow.core.scan import Detection, Scan
from xraybow.evaluation.operating_point import measure
from xraybow.report.mistakes import Explain
from xraybow.screening import hold_out
from xraybow.screening.model import ScanModel
from xraybow.screening.projected import project_threats
from xraybow.screening.thresholds import CONFIDENCE, DETECTION_RATE, bags_needed
from xraybow.screening.verdict import Verdict, resolve_thresholds

_MOST_PROJECTED = 600
_SUSPECTS_SHOWN = 5

Refit = Callable[[Sequence[Scan], int], ScanModel]
"""Trains a new model on the scans of the fold with this number."""


class Outcome(NamedTuple):
    """A test bag, the model that judged it, and how."""

    scan: Scan
    model: Any
    verdict: Verdict


class Trial(NamedTuple):
    """The outcomes of the test split in its order, those of other clean bags, and the rates."""

    tested: list[Outcome]
    clean: list[Outcome]
    operating_point: dict[str, Any]


def test(
    options: Namespace,
    bags: Bags,
    model: ScanModel,
    classes: Sequence[str],
    refit: Refit | None = None,
) -> Trial:
    """Screen the test bags, and their threats projected into the clean ones among them.

    With `--folds`, each bag is screened by a model that was `refit` without it.
    """
    outcomes: dict[int, Outcome] = {}
    projected: list[Scan] = []
    projected_verdicts: list[Verdict] = []
    for fitted, scans in _splits(options, bags, model, refit):
        for scan, verdict in zip(scans, fitted.screen(scans)):
            outcomes[id(scan)] = Outcome(scan, fitted, verdict)
        # One each: repeats of a threat would make the intervals too narrow.
        threats = [scan for scan in scans if any(map(scan.holds, classes))]
        count = min(len(threats), _MOST_PROJECTED)
        clean = [scan for scan in scans if scan.is_clean]
        made = project_threats(threats, clean, classes, count, options.seed, options.jobs)
        projected += made
        projected_verdicts += fitted.screen(made)
    tested = [outcomes.pop(id(scan)) for scan in bags.data.test]
    counted = [*tested, *outcomes.values()]
    if sum(each.scan.is_clean for each in counted) < FEWEST_TEST_BAGS:
        counted = [each for each in counted if not each.scan.is_clean]
    scans, verdicts = [each.scan for each in counted], [each.verdict for each in counted]
    point = measure(scans, verdicts, classes, (projected, projected_verdicts))
    return Trial(tested, list(outcomes.values()), point)


def summary(options: Namespace, model: ScanModel, trial: Trial) -> dict[str, Any]:
    """The `operating_point`, `thresholds` and `notes` that a report opens with."""
    notes = _threshold_notes(options, model)
    if trial.operating_point["false_alarm_rate"] is None and _promise(model):
        notes.append(
            f"No rate was measured; give {FEWEST_TEST_BAGS} or more other clean bags with "
            "--clean-test FOLDER."
        )
    if getattr(options, "folds", None):
        notes.append("The rates are those of each fold's own model and thresholds.")
    thresholds = resolve_thresholds(model)
    return {"operating_point": trial.operating_point, "thresholds": thresholds, "notes": notes}


def explainer(outcomes: Sequence[Outcome], model: Any) -> Explain:
    """Maps of evidence from the model that tested each bag, if it knows the class."""
    tested_by = {id(outcome.scan): outcome.model for outcome in outcomes}

    def explain(scan: Scan, detection: Detection) -> Any:
        for fitted in (tested_by[id(scan)], model):
            if detection.label in fitted.classes_:
                return fitted.explanations(scan, detection)
        return {}

    return explain


def threshold_metrics(model: ScanModel) -> dict[str, Any]:
    """How the thresholds were set, for `metrics.json`."""
    report, shield = model.threshold_report_, model.opaque_alarm_
    assert report is not None
    keys = ("scan", "class", "score")
    return {
        "promised_false_alarm_rate": report.false_alarm_rate,
        "confidence": report.false_alarm_rate and CONFIDENCE,
        "clean_bags": report.clean_bags,
        "threat_bags": report.threat_bags,
        "not_screened": report.not_screened,
        "opaque_alarm": shield and shield._asdict(),
        "suspects": [dict(zip(keys, suspect)) for suspect in report.suspects],
    }


def _splits(
    options: Namespace, bags: Bags, model: ScanModel, refit: Refit | None
) -> Iterator[tuple[ScanModel, list[Scan]]]:
    """Each model, and the bags that it is tested on."""
    data, clean, clean_test = bags
    if refit is None or not options.folds:
        report = model.threshold_report_
        used = np.union1d(
            model.trained_clean_, report.fingerprints if report else model.trained_clean_
        )
        yield model, [*data.test, *hold_out.unseen(clean_test, used, options.jobs)]
        return
    only_measured = {scan.group for scan in clean_test}
    everything = replace(data, test=(*data.test, *clean, *clean_test))
    for number, (train, held_out) in enumerate(runs.folds(options, everything)):
        yield refit([scan for scan in train if scan.group not in only_measured], number), held_out


def _promise(model: ScanModel) -> float | None:
    return model.threshold_report_.false_alarm_rate if model.threshold_report_ else None


def _threshold_notes(options: Namespace, model: ScanModel) -> list[str]:
    report, rate = model.threshold_report_, options.false_alarm_rate
    assert report is not None
    percent = f"{100 * rate:g}%"
    advice = (
        f"For one of {percent}, train with {hold_out.clean_bags_needed(rate):,} or more clean bags "
        f"(--clean FOLDER), or give {bags_needed(rate):,} to `xraybow tune`."
    )
    if report.clean_bags and not _promise(model):
        advice = (
            f"Too many of the {report.clean_bags:,} held-out clean bags are stopped whatever their "
            f"scores ({report.not_screened:,} are not screened); give more, from the same scanner."
        )
    if _promise(model):
        how = (
            f"The thresholds were set on {report.clean_bags:,} other clean bags, to stop at most "
            f"{percent} of clean bags with {CONFIDENCE:.0%} confidence."
        )
    elif any(model.alarms_):
        how = (
            f"The thresholds catch {DETECTION_RATE:.0%} of {report.threat_bags:,} held-out threat "
            f"bags, and promise no false-alarm rate. {advice}"
        )
    else:
        how = f"There were too few scans for thresholds or a false-alarm rate. {advice}"
    if not report.suspects:
        return [how]
    shown = report.suspects[:_SUSPECTS_SHOWN]
    listed = "; ".join(f"{name} ({label} {score:.2f})" for name, label, score in shown)
    return [how, f"Check the highest-scoring clean bags for real threats: {listed}."]
