"""Curves, one panel per class."""

import io
import warnings
from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from xraybow.evaluation import Ranking

Rankings = Mapping[str, Mapping[str, Ranking]]
"""By method, then by class."""
_COLUMNS = 3


def precision_recall(rankings: Rankings) -> bytes:
    """A PNG of precision against recall."""
    curves = {m: {c: r.curve() for c, r in each.items()} for m, each in rankings.items()}
    return _panels(curves, "recall", "precision")


def alarm_rates(rankings: Rankings) -> bytes:
    """A PNG of the share of threat bags flagged against the share of other bags flagged."""
    curves = {m: {c: r.alarm_curve() for c, r in each.items()} for m, each in rankings.items()}
    return _panels(curves, "false-alarm rate per bag", "detection rate per bag")


def trade_off(methods: Mapping[str, tuple[float, float]]) -> bytes:
    """A PNG of each method's mAP against its latency in milliseconds."""
    figure = Figure(figsize=(7, 4.2), layout="constrained")
    axes = figure.add_subplot(xscale="log", xlabel="latency on one thread, ms", ylabel="mAP, %")
    for name, (latency, score) in methods.items():
        axes.plot(latency, 100 * score, "o")
        axes.annotate(
            name, (latency, 100 * score), (6, 4), textcoords="offset points", parse_math=False
        )
    latencies = [latency for latency, _ in methods.values()]
    axes.set(xlim=(min(latencies) / 2, max(latencies) * 3), ymargin=0.2)
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter("")
    axes.grid(alpha=0.3, which="both")
    return _png(figure)


def _panels(curves: Mapping[str, Mapping[str, tuple[np.ndarray, ...]]], x: str, y: str) -> bytes:
    labels = list(next(iter(curves.values())))
    rows = max(-(-len(labels) // _COLUMNS), 1)
    figure = Figure(figsize=(3.6 * _COLUMNS, 3.4 * rows))
    figure.subplots_adjust(0.06, 0.15 / rows, 0.98, 1 - 0.1 / rows, wspace=0.25, hspace=0.4)
    for number, label in enumerate(labels):
        axes = figure.add_subplot(rows, _COLUMNS, number + 1)
        for method, each in curves.items():
            axes.plot(*each[label], label=method.replace("$", r"\$"))
        axes.set(xlim=(0, 1), ylim=(0, 1.02), xlabel=x, ylabel=y)
        axes.set_title(label, parse_math=False)
        axes.grid(alpha=0.3)
        if number == 0:
            axes.legend()
    return _png(figure)


def _png(figure: Figure) -> bytes:
    content = io.BytesIO()
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # letters the font lacks
        figure.savefig(content, format="png", dpi=90)
    return content.getvalue()
