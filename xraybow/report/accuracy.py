"""A run's accuracy in words and tables, read from the content of `metrics.json`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from xraybow.report import table
from xraybow.report.page import PageSection

Metrics = Mapping[str, Any]

_WEAKEST = 3


def weakest_classes(metrics: Metrics) -> list[str]:
    """A sentence on each of the classes whose bags are missed most, or else of the lowest AP."""
    rates = metrics["operating_point"]["classes"]

    def strength(label: str) -> tuple[float, float, float]:
        own = rates[label]
        return own["detection_rate"] or 0, own["recognition_rate"] or 0, metrics["ap"][label]

    ranked = sorted(metrics["ap"], key=strength)
    sentences = []
    for label in ranked[: min(_WEAKEST, max(len(ranked) - 1, 1))]:
        facts = [f"{label}: AP {table.class_ap(metrics, label)}."]
        flagged, bags = rates[label]["counts"]["detection_rate"]
        recognised, _ = rates[label]["counts"]["recognition_rate"]
        if bags:
            own = f", {recognised:,} of them for this class" * (recognised < flagged)
            facts.append(f"{flagged:,} of its {bags:,} bags are flagged{own}.")
        if "confusion" in metrics:
            facts.append(_fates(metrics["confusion"], label))
        sentences.append(" ".join(facts))
    return sentences


def coco_line(metrics: Metrics) -> str:
    """COCO's figures in one line."""
    sizes = (f"{size} {table.percent(ap)}" for size, ap in metrics["map_by_size"].items())
    return (
        f"By COCO's rule, mAP at IoU 0.5:0.95 is {table.percent(metrics['map_50_95'])} "
        f"({', '.join(sizes)})."
    )


def coco_section(metrics: Metrics) -> PageSection:
    """AP over the IoU thresholds, by class and by size."""
    sizes, positives = metrics["map_by_size"], metrics["positives_by_size"]
    rows = [["AP %", "positives", "IoU 0.5:0.95"]]
    for label, count in metrics["positives"].items():
        rows.append([label, str(count), table.percent(metrics["ap_50_95"][label])])
    total = sum(metrics["positives"].values())
    rows.append(["mean", str(total), table.percent(metrics["map_50_95"])])
    rows += ([f"mean, {s}", str(positives[s]), table.percent(ap)] for s, ap in sizes.items())
    at_50, at_75 = (table.percent(metrics["map_by_iou"][iou]) for iou in ("0.50", "0.75"))
    note = (
        f"By COCO's rule, as pycocotools computes it. mAP is {at_50} at IoU 0.5 and {at_75} at "
        "0.75. Small boxes cover up to 32 x 32 pixels, and large ones 96 x 96 or more."
    )
    return PageSection("AP at IoU 0.5:0.95, and by size", table=rows, footnotes=[note])


def confusion_section(metrics: Metrics) -> PageSection:
    """The matrix as a table, tinted by each row's shares."""
    confusion = metrics["confusion"]
    names, matrix = [*confusion["classes"], "background"], np.array(confusion["matrix"])
    rows = [[name, *(f"{count:,}" for count in row)] for name, row in zip(names, matrix)]
    rows[-1][-1] = ""
    thresholds = ", ".join(
        f"{label} {'any' if value is None else format(value, '.3g')}"
        for label, value in confusion["thresholds"].items()
    )
    fitted = all(value is not None for value in metrics["thresholds"].values())
    source = "the model's thresholds" if fitted else "each class's threshold of best F1"
    note = (
        "The background column counts missed objects, and the background row detections that "
        f"match no true box at IoU {metrics['iou']:g}. Detections count above {source}: "
        f"{thresholds}."
    )
    return PageSection(
        "Confusion matrix",
        table=[["true class \\ detected as", *names], *rows],
        shading=(matrix / matrix.sum(axis=1, keepdims=True).clip(1)).tolist(),
        footnotes=[note],
    )


def _fates(confusion: Metrics, label: str) -> str:
    """What became of a class's true boxes."""
    classes = confusion["classes"]
    *taken_for, missed = confusion["matrix"][classes.index(label)]
    counts = dict(zip(classes, taken_for))
    total, found = sum(taken_for) + missed, counts.pop(label)
    fates = [f"{found:,} found", f"{missed:,} missed"]
    if confused := sum(counts.values()):
        likeliest = max(counts, key=counts.__getitem__)
        other = likeliest if counts[likeliest] == confused else f"others, most often {likeliest}"
        fates.append(f"{confused:,} taken for {other}")
    return f"Its {total:,} boxes: {', '.join(fates)}."
