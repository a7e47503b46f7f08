"""Several methods side by side: their accuracy, their costs and their evidence."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from xraybow.core.scan import Detection, Scan
from xraybow.detection import Detector
from xraybow.report import class_labels, operating_point, overlays, plots, table
from xraybow.report.page import Illustration, PageSection

COSTS = {
    "parameters": ("parameters, M", 1e-6),
    "size_mb": ("size, MB", 1),
    "gflops": ("GFLOPs", 1),
    "training_s": ("training, min", 1 / 60),
    "training_mb": ("training memory, MB", 1),
    "latency_ms": ("latency, ms", 1),
    "testing_mb": ("testing memory, MB", 1),
}
HOW = (
    "Rates and AP are in per cent, with 95% intervals. Rates are of whole bags, at each model's "
    "own thresholds. Latency is the median from a scan's decoded images to its boxes, on one "
    "thread. Memory is the peak of a whole process."
)
_LEADING = ("method", "bags detected", "false alarms", "detected, projected")

Row = dict[str, str]


def row(name: str, result: dict[str, Any]) -> Row:
    """One method's figures, by heading."""
    cells = {"method": name}
    if point := result.get("operating_point"):
        cells["bags detected"] = operating_point.rate(point, "detection_rate")
        cells["false alarms"] = operating_point.rate(point, "false_alarm_rate")
        if point["projected"]:
            cells["detected, projected"] = operating_point.rate(
                point["projected"], "detection_rate"
            )
    cells["mAP"] = table.mean_ap(result)
    if "map_50_95" in result:
        cells["mAP 0.5:0.95"] = table.percent(result["map_50_95"])
    cells |= {label: table.class_ap(result, label) for label in result["ap"]}
    cells |= {name: table.mean_ap(subset) for name, subset in result["subsets"].items()}
    for key, (heading, unit) in COSTS.items():
        if key in result:
            value = result[key] * unit
            cells[heading] = f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
    return cells


def whole(rows: Sequence[Row]) -> list[list[str]]:
    """A header and the rows, with every column that any row has."""
    headings = dict.fromkeys(heading for each in rows for heading in each)
    return _cells(rows, sorted(headings, key=lambda heading: heading not in _LEADING))


def tables(rows: Sequence[Row]) -> tuple[list[list[str]], list[list[str]]]:
    """The accuracy and the costs. Side by side they are wider than a screen."""
    of_costs = [heading for heading, _ in COSTS.values()]
    accuracy = _cells(rows, [heading for heading in whole(rows)[0] if heading not in of_costs])
    return accuracy, _cells([r for r in rows if r.keys() & of_costs], ["method", *of_costs])


def difference(paired: Mapping[str, Any]) -> str:
    """A paired comparison as a sentence."""
    (first, second), (low, high) = paired["methods"], paired["interval"]
    return (
        f"{first} minus {second}: {100 * paired['difference']:+.1f} mAP (95% paired bootstrap "
        f"interval {100 * low:+.1f} to {100 * high:+.1f})."
    )


def curves(rankings: plots.Rankings) -> PageSection:
    """Every method's precision against its recall."""
    legend = class_labels.legend(list(next(iter(rankings.values()))))
    figures = [Illustration("", [plots.precision_recall(rankings)])]
    return PageSection("Precision and recall", figures=figures, footnotes=[legend])


def trade_off(results: Mapping[str, Mapping[str, Any]]) -> PageSection:
    """Of the methods that were timed."""
    timed = {
        name: (result["latency_ms"], result["map"])
        for name, result in results.items()
        if "latency_ms" in result and result["map"] is not None
    }
    figures = [Illustration("", [plots.trade_off(timed)])] if timed else []
    return PageSection("Accuracy against latency", figures=figures)


def evidence(models: Mapping[str, Detector], scans: Sequence[Scan], count: int) -> PageSection:
    """Every model's maps for an even selection of the true objects."""
    objects = [
        (scan, Detection(scan.name, item.label, 0, {0: item.box}))
        for scan in scans
        for item in scan.views[0].objects or ()
        if item.boxed and any(item.label in model.classes_ for model in models.values())
    ]
    figures = []
    for k in np.linspace(0, len(objects) - 1, min(count, len(objects))).astype(int):
        scan, subject = objects[k]
        pictures = {
            f"{name}: {kind}": overlays.evidence_overlay(scan, subject, maps)
            for name, model in models.items()
            if subject.label in model.classes_
            for kind, maps in model.explanations(scan, subject).items()
        }
        caption = f"{scan.name}, {subject.label}. {'; '.join(pictures)}"
        figures.append(Illustration(caption, [*pictures.values()]))
    return PageSection("Evidence", [overlays.EVIDENCE_LEGEND] * bool(figures), figures=figures)


def _cells(rows: Sequence[Row], headings: list[str]) -> list[list[str]]:
    return [headings, *([each.get(heading, "") for heading in headings] for each in rows)]
