"""Curves, one panel per class."""

import io
from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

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


def _panels(curves: Mapping[str, Mapping[str, tuple[np.ndarray, ...]]], x: str, y: str) -> bytes:
    labels = list(next(iter(curves.values())))
    rows = max(-(-len(labels) // _COLUMNS), 1)
    figure = Figure(figsize=(3.6 * _COLUMNS, 3.4 * rows))
    figure.subplots_adjust(0.06, 0.15 / rows, 0.98, 1 - 0.1 / rows, wspace=0.25, hspace=0.4)
    for number, label in enumerate(labels):
        axes = figure.add_subplot(rows, _COLUMNS, number + 1)
        for method, each in curves.items():
            axes.plot(*each[label], label=method)
        axes.set(xlim=(0, 1), ylim=(0, 1.02), xlabel=x, ylabel=y)
        axes.set_title(label, parse_math=False)
        axes.grid(alpha=0.3)
        if number == 0:
            axes.legend()
    content = io.BytesIO()
    figure.savefig(content, format="png", dpi=90)
    return content.getvalue()
