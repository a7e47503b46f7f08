"""The operating point in words and as a table, for the terminal and the page."""

from collections.abc import Mapping, Sequence
from typing import Any

from xraybow.evaluation.ranking import ClassThresholds
from xraybow.report import table
from xraybow.report.page import PageSection, Statistic

Point = Mapping[str, Any]
"""What `evaluation.operating_point.measure` gives."""

_TITLE = "Operating point"
_HOW = (
    "Whole bags, at the model's own thresholds, in per cent with exact 95% intervals. A threat bag "
    "is detected if it is flagged for any reason; “own alarm” counts only that class's."
)
_PROJECTED = (
    "Projected figures are of test threats that were projected into clean test bags: "
    "synthetic images, not scans."
)
NO_THRESHOLDS = PageSection(
    _TITLE, ["Detections alone have no thresholds, so there is none to measure."]
)


def text(point: Point, thresholds: ClassThresholds | None = None, notes: Sequence[str] = ()) -> str:
    """The headline rates, the table and the notes, for the terminal."""
    lines = [f"{_TITLE}: whole bags, at the model's thresholds"]
    lines += (f"  {each.name}: {each.value} ({each.detail})" for each in _headlines(point))
    lines += ["", table.text(_rows(point, thresholds)), *_remarks(point), *notes]
    return "\n".join(lines)


def section(
    point: Point, thresholds: ClassThresholds | None = None, notes: Sequence[str] = ()
) -> PageSection:
    """The same for the top of a page."""
    remarks = [_HOW, *[_PROJECTED] * bool(point["projected"]), *_remarks(point), *notes]
    return PageSection(
        _TITLE, statistics=_headlines(point), table=_rows(point, thresholds), footnotes=remarks
    )


def rate(point: Point, name: str) -> str:
    """One rate in per cent, with its interval."""
    return table.percent(point[name], point["intervals"][name], int(name == "false_alarm_rate"))


def _headlines(point: Point) -> list[Statistic]:
    headlines = [
        _headline("detection rate", point, "detection_rate", "threat"),
        _headline("false-alarm rate", point, "false_alarm_rate", "clean"),
    ]
    if projected := point["projected"]:
        name = "projected detection rate"
        headlines.append(_headline(name, projected, "detection_rate", "projected threat"))
    return headlines


def _headline(title: str, point: Point, name: str, kind: str) -> Statistic:
    if point[name] is None:
        return Statistic(title, "not measured", f"too few {kind} test bags")
    count, bags = point["counts"][name]
    low, high = table.percent_limits(point["intervals"][name], decimals=1)
    detail = f"{count:,} of {bags:,} {kind} bags; 95% interval {low:.1f}% to {high:.1f}%"
    return Statistic(title, f"{point[name]:.1%}", detail)


def _rows(point: Point, thresholds: ClassThresholds | None) -> table.Table:
    def row(title: str, threshold: float | None, own: Point, projected: Point | None) -> list[str]:
        cells = [title, "" if threshold is None else f"{threshold:.3g}"]
        cells += "{:,}/{:,}".format(*own["counts"]["detection_rate"]), rate(own, "detection_rate")
        cells.append(rate(own, "recognition_rate") if "recognition_rate" in own else "")
        cells.append(rate(own, "false_alarm_rate"))
        return cells + ([rate(projected, "detection_rate")] if projected else [])

    projected = point["projected"]
    header = ["% (95% interval)", "threshold", "bags", "detected", "own alarm", "false alarms"]
    rows = [header + ["projected"] * bool(projected)]
    for label, own in point["classes"].items():
        threshold = (thresholds or {}).get(label)
        rows.append(row(label, threshold, own, projected and projected["classes"][label]))
    return [*rows, row("all", None, point, projected)]


def _remarks(point: Point) -> list[str]:
    counted_as = {"threat": "not detected", "clean": "false alarms"}
    return [
        f"{kind.capitalize()} bags that were not screened count as {counted_as[kind]}: {count:,}."
        for kind, count in point["not_screened"].items()
        if count
    ]
