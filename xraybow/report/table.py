"""Tables of average precision, and tables as text."""

import math
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

Summaries = Mapping[str, Mapping[str, Any]]
"""What `summarise` gives for each method."""
Table = list[list[str]]
"""A header, and then the rows."""


def ap_rows(summaries: Summaries, iou: float | None = None) -> Table:
    """Each class, the mean, and each subset's mean, in per cent, with a column for each method."""
    first, columns = next(iter(summaries.values())), list(summaries.values())
    measure = "AP %" if iou is None else f"AP % at IoU {iou:g}"
    table = [[f"{measure} (95% interval)", "positives", *summaries]]
    for label, count in first["positives"].items():
        table.append([label, str(count), *(class_ap(summary, label) for summary in columns)])
    means = {"mean": columns}
    for name in first["subsets"]:
        means[f"mean, {name}"] = [summary["subsets"][name] for summary in columns]
    for title, parts in means.items():
        count = sum(parts[0]["positives"].values())
        table.append([title, str(count), *map(mean_ap, parts)])
    return table


def subset_rows(summary: Mapping[str, Any]) -> Table:
    """Each class's AP in every subset, or nothing if there are no subsets."""
    subsets = summary["subsets"]
    rows = [[c, *(class_ap(subset, c) for subset in subsets.values())] for c in summary["ap"]]
    return [["AP % (95% interval)", *subsets], *rows] if subsets else []


def class_ap(summary: Mapping[str, Any], label: str) -> str:
    """One class's AP and its interval."""
    return percent(summary["ap"].get(label), summary["intervals"]["ap"].get(label))


def mean_ap(summary: Mapping[str, Any]) -> str:
    """The mAP and its interval."""
    return percent(summary["map"], summary["intervals"]["map"])


def percent(value: float | None, interval: Sequence[float] | None = None, decimals: int = 0) -> str:
    """A share in per cent. Its interval is rounded outwards, to `decimals` places.

    >>> percent(0.5, [0.41, 0.6]), percent(1, [0.997, 1]), percent(0.25), percent(None)
    ('50.0 (41-60)', '100.0 (99-100)', '25.0', 'n/a')
    """
    if value is None:
        return "n/a"
    if interval is None:
        return f"{100 * value:.1f}"
    low, high = percent_limits(interval, decimals)
    return f"{100 * value:.1f} ({low:.{decimals}f}-{high:.{decimals}f})"


def percent_limits(interval: Sequence[float], decimals: int) -> tuple[float, float]:
    """An interval in per cent, rounded outwards so that it never looks surer than it is."""
    scale = 10**decimals
    low, high = (round(100 * scale * limit, 6) for limit in interval)
    return math.floor(low) / scale, math.ceil(high) / scale


def text(table: Sequence[Sequence[str]]) -> str:
    """The rows in aligned columns."""
    widths = [max(map(_width, column)) for column in zip(*table)]
    lines = []
    for first, *others in table:
        cells = [" " * (width - _width(cell)) + cell for cell, width in zip(others, widths[1:])]
        lines.append("  ".join([first + " " * (widths[0] - _width(first)), *cells]).rstrip())
    return "\n".join(lines)


def _width(cell: str) -> int:
    """In a terminal, where East Asian letters take two columns and combining marks none."""
    letters = (letter for letter in cell if unicodedata.category(letter) != "Mn")
    return sum(1 + (unicodedata.east_asian_width(letter) in "WF") for letter in letters)
