"""Average precision of several methods, side by side."""

from collections.abc import Mapping
from typing import Any

Summaries = Mapping[str, Mapping[str, Any]]


def rows(summaries: Summaries) -> list[list[str]]:
    """A header, then each class, the mean, and each subset's mean, in per cent."""
    first, columns = next(iter(summaries.values())), summaries.values()
    table = [["AP % (95% interval)", "positives", *summaries]]
    for label, count in first["positives"].items():
        cells = (percent(s["ap"].get(label), s["intervals"]["ap"].get(label)) for s in columns)
        table.append([label, str(count), *cells])
    means = {"mean": columns} | {
        f"mean, {name}": [s["subsets"][name] for s in columns] for name in first["subsets"]
    }
    for title, parts in means.items():
        count = sum(next(iter(parts))["positives"].values())
        table.append(
            [title, str(count), *(percent(s["map"], s["intervals"]["map"]) for s in parts)]
        )
    return table


def percent(value: float | None, interval: list[float] | None) -> str:
    """
    >>> percent(0.5, [0.41, 0.6])
    '50.0 (41-60)'
    """
    if value is None or interval is None:
        return "n/a"
    return f"{100 * value:.1f} ({100 * interval[0]:.0f}-{100 * interval[1]:.0f})"


def text(table: list[list[str]]) -> str:
    """The rows in aligned columns."""
    widths = [max(map(len, column)) for column in zip(*table)]
    return "\n".join(
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in table
    )


def subset_rows(summary: Mapping[str, Any]) -> list[list[str]]:
    """A header and each class's AP in every subset, or nothing if there are no subsets."""
    subsets = summary["subsets"]
    table = [["AP % (95% interval)", *subsets]]
    for label in summary["ap"]:
        cells = (
            percent(s["ap"].get(label), s["intervals"]["ap"].get(label)) for s in subsets.values()
        )
        table.append([label, *cells])
    return table if subsets else []
