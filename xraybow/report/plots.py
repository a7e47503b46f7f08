"""Curves with one panel per class, the confusion matrix, and accuracy against latency."""

import io
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, PercentFormatter

from xraybow._runtime import storage
from xraybow.evaluation import Ranking
from xraybow.evaluation.ranking import ClassThresholds
from xraybow.report.class_labels import Label, default_font, label_of

Rankings = Mapping[str, Mapping[str, Ranking]]
"""By method, then by class. The last method is the run's own."""

_COLUMNS, _MOST_PANELS, _MOST_WITH_COUNTS = 4, 100, 25
_PANEL_INCHES = (3.2, 3.1)


class Plot(NamedTuple):
    """The content of its two files."""

    png: bytes
    svg: bytes

    def write(self, folder: Path, name: str) -> None:
        """As `name.png` and `name.svg`."""
        for suffix, content in self._asdict().items():
            storage.write_bytes(folder / f"{name}.{suffix}", content)


def precision_recall(rankings: Rankings, thresholds: ClassThresholds | None = None) -> Plot:
    """Precision against recall, with a dot at each of the last method's thresholds."""
    own = list(rankings.values())[-1]
    figure, panels = _panels([label_of(name, list(own)) for name in own], "recall", "precision")
    for axes, name in zip(panels, own):
        for method, each in rankings.items():
            axes.plot(*_corners(*each[name].curve()), **_style(method, rankings))
        _mark_threshold(axes, own[name], own[name].curve(), (thresholds or {}).get(name))
    return _finish(figure, legend=True)


def alarm_rates(
    rankings: Rankings,
    negatives: str,
    thresholds: ClassThresholds | None = None,
    point: Mapping[str, Any] | None = None,
    overall: Ranking | None = None,
) -> Plot:
    """The share of threat bags that are flagged, against the share of `negatives`.

    The dots are the rates of the operating `point` with their intervals, or else lie where the
    thresholds cut the curves. `overall`, whose threshold is 0, gets a first panel for all classes.
    """
    own_method, own = list(rankings.items())[-1]
    titles = [Label("all classes", default_font())] * (overall is not None)
    titles += [label_of(name, list(own)) for name in own]
    figure, panels = _panels(titles, f"{negatives} flagged", "threat bags flagged")
    for axes in panels:  # low rates are those that matter
        axes.set_xscale("function", functions=(lambda x: np.sqrt(np.abs(x)), np.square))
        axes.set_xticks([0, 0.01, 0.05, 0.2, 0.5, 1], ["0", "1", "5", "20", "50", "100%"])
    if overall is not None and point is not None:
        axes = panels.pop(0)
        axes.plot(*_roc(overall), **_style(own_method, rankings))
        if not _mark_rates(axes, point, "detection_rate"):
            _mark_threshold(axes, overall, overall.roc_curve(), 0)
    for axes, name in zip(panels, own):
        for method, each in rankings.items():
            axes.plot(*_roc(each[name]), **_style(method, rankings))
        measured = point and point["classes"].get(name)
        if not (measured and _mark_rates(axes, measured, "recognition_rate")):
            _mark_threshold(axes, own[name], own[name].roc_curve(), (thresholds or {}).get(name))
    return _finish(figure, legend=True)


def confusion_matrix(matrix: np.ndarray, classes: Sequence[str]) -> Plot:
    """True classes by detected classes, with the background last. Colour is the row's share."""
    labels = [*(label_of(name, classes) for name in classes), Label("background", default_font())]
    margin = 0.7 + 0.09 * max(len(label.text) for label in labels)
    side = margin + min(0.6 * len(labels) + 1, 14)
    figure = Figure(figsize=(side, side))
    figure.subplots_adjust(margin / side, margin / side, 0.98, 0.98)
    axes = figure.add_subplot(xlabel="detected as", ylabel="true class")
    shares = matrix / matrix.sum(axis=1, keepdims=True).clip(1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, interpolation="none")
    if len(labels) <= _MOST_PANELS:
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_ticks(range(len(labels)), [_plain(label.text) for label in labels])
            for tick, label in zip(axis.get_ticklabels(), labels):
                tick.set_fontproperties(Path(label.font))
    axes.tick_params("x", labelrotation=90)
    for row, column in np.argwhere(matrix) if len(labels) <= _MOST_WITH_COUNTS else ():
        colour = "white" if shares[row, column] > 0.6 else "black"
        axes.text(column, row, matrix[row, column], ha="center", va="center", color=colour)
    return _finish(figure)


def trade_off(methods: Mapping[str, tuple[float, float]]) -> Plot:
    """Each method's mAP against its latency in milliseconds."""
    figure = Figure(figsize=(7, 4.2), layout="constrained")
    axes = figure.add_subplot(xscale="log", xlabel="latency on one thread, ms", ylabel="mAP, %")
    for name, (latency, score) in methods.items():
        axes.plot(latency, 100 * score, "o")
        axes.annotate(_plain(name), (latency, 100 * score), (6, 4), textcoords="offset points")
    latencies = [latency for latency, _ in methods.values()]
    axes.set(xlim=(min(latencies) / 2, max(latencies) * 3), ymargin=0.2)
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter("")
    axes.grid(alpha=0.3, which="both")
    return _finish(figure)


def _panels(titles: Sequence[Label], x_label: str, y_label: str) -> tuple[Figure, list[Axes]]:
    titles = titles[:_MOST_PANELS]
    rows = max(-(-len(titles) // _COLUMNS), 1)
    columns = max(-(-len(titles) // rows), 1)
    figure = Figure(figsize=np.multiply(_PANEL_INCHES, (columns, rows)).tolist())
    panels = []
    for number, title in enumerate(titles):
        row, column = divmod(number, columns)
        # Fixed places: a layout engine would take longer than the drawing.
        place = ((column + 0.23) / columns, 1 - (row + 0.83) / rows, 0.7 / columns, 0.72 / rows)
        axes = figure.add_axes(place, xlim=(0, 1), ylim=(0, 1.02), xlabel=x_label, ylabel=y_label)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_ticks([0, 0.25, 0.5, 0.75, 1])
            axis.set_major_formatter(PercentFormatter(1, decimals=0))
        axes.xaxis.set_label_coords(0.5, -0.13)
        axes.yaxis.set_label_coords(-0.23, 0.5)
        axes.set_title(_plain(title.text), y=1, fontproperties=Path(title.font), fontsize=12)
        axes.grid(alpha=0.3)
        panels.append(axes)
    return figure, panels


def _style(method: str, rankings: Rankings) -> dict[str, Any]:
    """The last method has the first colour, whichever others are drawn with it."""
    return {"label": _plain(method), "color": f"C{list(rankings)[::-1].index(method)}"}


def _roc(ranking: Ranking) -> tuple[np.ndarray, np.ndarray]:
    false_alarms, detected = ranking.roc_curve()
    return np.r_[0, false_alarms], np.r_[0, detected]


def _corners(recall: np.ndarray, precision: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The curve from a recall of 0, without the many points on its vertical stretches."""
    kept = (np.diff(recall, prepend=-1) > 0) | (np.diff(recall, append=2) > 0)
    return np.r_[recall[:1] * 0, recall[kept]], np.r_[precision[:1], precision[kept]]


def _mark_threshold(
    axes: Axes, ranking: Ranking, curve: tuple[np.ndarray, np.ndarray], threshold: float | None
) -> None:
    if threshold is not None and (above := np.count_nonzero(ranking.thresholds() > threshold)):
        _mark(axes, curve[0][above - 1], curve[1][above - 1])


def _mark_rates(axes: Axes, point: Mapping[str, Any], name: str) -> bool:
    """Draw a measured point with its intervals, and say whether there was one."""
    x, y = point["false_alarm_rate"], point[name]
    if x is None or y is None:
        return False
    axes.plot(point["intervals"]["false_alarm_rate"], [y, y], "k", linewidth=0.8)
    axes.plot([x, x], point["intervals"][name], "k", linewidth=0.8)
    _mark(axes, x, y)
    return True


def _mark(axes: Axes, x: float, y: float) -> None:
    axes.plot(x, y, "ko", label="operating point", clip_on=False, zorder=3)


def _plain(text: str) -> str:
    """Matplotlib reads text between dollar signs as mathematics."""
    return text.replace("$", r"\$")


def _finish(figure: Figure, legend: bool = False) -> Plot:
    if legend and figure.axes:
        drawn = {line.get_label(): line for axes in figure.axes for line in axes.lines}
        named = {str(label): line for label, line in drawn.items() if str(label)[:6] != "_child"}
        figure.axes[0].legend(named.values(), named, loc="best", fontsize=9)
    png, svg = io.BytesIO(), io.BytesIO()
    with (
        warnings.catch_warnings(action="ignore", category=UserWarning),  # letters the font lacks
        matplotlib.rc_context({"svg.hashsalt": "xraybow"}),  # the same file every time
    ):
        figure.savefig(png, format="png", dpi=100)
        figure.savefig(svg, format="svg", metadata={"Date": None})
    return Plot(png.getvalue(), svg.getvalue())
