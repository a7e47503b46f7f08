"""A contact sheet: a row of examples for each class, with their boxes."""

import contextlib

import numpy as np

from xraybow.core import boxes
from xraybow.core.errors import InputError
from xraybow.core.scan import Annotation, Dataset, View
from xraybow.features.drawing import as_rgb
from xraybow.report import drawing, overlays
from xraybow.report.class_labels import Label, label_of

_TILE, _GAP, _HEADING, _COLUMNS, _MOST_ROWS = 196, 4, 30, 8, 100


def contact_sheet(data: Dataset) -> np.ndarray:
    """An 8-bit RGB picture. `class_labels.legend` explains any numbers that stand for names."""
    examples: dict[str, list[tuple[View, Annotation]]] = {}
    for view in (view for scan in data for view in scan.views):
        for item in view.objects or ():
            examples.setdefault(item.label, []).append((view, item))
    names = [name for name in data.classes if name in examples][:_MOST_ROWS]
    width = _COLUMNS * (_TILE + _GAP)
    sheet = np.full((len(names), _HEADING + _TILE + _GAP, width, 3), 255, np.uint8)
    for row, name in zip(sheet, names):
        colour = drawing.class_colour(name, data.classes)
        _paste(row, drawing.caption_image(label_of(name, data.classes), colour, 18), 0, 2)
        chosen = np.unique(np.linspace(0, len(examples[name]) - 1, _COLUMNS).astype(int))
        for column, index in enumerate(chosen):
            with contextlib.suppress(InputError):  # the inspection reports it
                view, item = examples[name][index]
                tile = _tile(view, item, colour)
                _paste(row, tile, column * (_TILE + _GAP), _HEADING)
    return sheet.reshape(-1, width, 3)


def _tile(view: View, item: Annotation, colour: drawing.Colour) -> np.ndarray:
    image = as_rgb(view.image())
    window = overlays.surroundings(item.box, image.shape)
    mark = drawing.Mark(item.box, Label("", ""), colour, dashed=False)
    return drawing.render(image, [mark], window, _TILE / boxes.sizes(window).max())


def _paste(row: np.ndarray, picture: np.ndarray, x: int, y: int) -> None:
    row[y : y + picture.shape[0], x : x + picture.shape[1]] = picture
