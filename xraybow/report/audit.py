"""Suspect labels as rows of a table, and as a page of crops."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from xraybow._runtime.parallel import parallel_map
from xraybow.core.scan import Scan
from xraybow.evaluation.label_errors import KINDS, WRONG_CLASS, Suspect
from xraybow.features.drawing import as_rgb
from xraybow.report import class_labels, drawing, overlays
from xraybow.report.page import Illustration, PageSection
from xraybow.report.table import Table

_CORNERS = ("x0", "y0", "x1", "y1")
_LEGEND = (
    "The label in doubt is dashed in yellow, and other labels in white. The solid box was found by "
    "a model that never saw the scan. Models err too, so look before you change a label."
)


def rows(scans: Sequence[Scan], suspects: Sequence[Suspect]) -> Iterator[list[Any]]:
    """A header, and a row for each suspect."""
    yield [
        *("file_name", "kind", "suspicion", "class", "suggested_class", "score"),
        *_CORNERS,
        *(f"suggested_{corner}" for corner in _CORNERS),
        "source",
    ]
    for suspicion, kind, position, view, given, found in suspects:
        yield [
            scans[position].views[view].file_name,
            kind,
            round(suspicion, 3),
            given and given.label,
            found.label,
            round(found.score, 3),
            *(np.round(given.box, 1).tolist() if given else [None] * len(_CORNERS)),
            *np.round(found.boxes[view], 1).tolist(),
            given and given.source,
        ]


def counts(suspects: Sequence[Suspect], shown: int) -> Table:
    """How many there are of each kind, among the first `shown` and in all."""
    first, every = (Counter(each.kind for each in part) for part in (suspects[:shown], suspects))
    header = ["kind", f"in the first {min(shown, len(suspects)):,}", "in all"]
    return [header, *([kind, f"{first[kind]:,}", f"{every[kind]:,}"] for kind in KINDS)]


def describe(suspect: Suspect) -> str:
    """The kind of error, and the classes."""
    given, found = suspect.given, suspect.found.label
    if given and suspect.kind == WRONG_CLASS:
        return f"{suspect.kind}: {given.label} looks like {found}"
    return f"{suspect.kind}: {found}"


def crops(
    scans: Sequence[Scan], suspects: Sequence[Suspect], classes: Sequence[str], n_jobs: int
) -> PageSection:
    """A close-up of each suspect, numbered as the rows are."""
    draw = partial(_close_up, scans, classes)
    figures = []
    for number, (suspect, picture) in enumerate(
        zip(suspects, parallel_map(draw, suspects, n_jobs)), 1
    ):
        file_name = scans[suspect.scan].views[suspect.view].file_name
        detail = f"in {file_name}, suspicion {suspect.suspicion:.2f}"
        figures.append(Illustration(f"{number}. {describe(suspect)}", [picture], detail))
    legend = [_LEGEND, class_labels.legend(classes)] * bool(figures)
    return PageSection("The most suspect labels", legend, figures=figures)


def _close_up(scans: Sequence[Scan], classes: Sequence[str], suspect: Suspect) -> np.ndarray:
    view, given, found = scans[suspect.scan].views[suspect.view], suspect.given, suspect.found
    marks = [drawing.found_mark(found.boxes[suspect.view], found.label, found.score, classes)]
    if given:
        marks.insert(0, drawing.true_mark(given.box, given.label, classes, highlighted=True))
    corners = np.array([mark.box for mark in marks])
    around_both = (*corners[:, :2].min(axis=0), *corners[:, 2:].max(axis=0))
    others = (item for item in view.objects or () if item is not given and item.boxed)
    marks += (drawing.true_mark(item.box, item.label, classes) for item in others)
    return overlays.close_up(as_rgb(view.image()), marks, around_both)
