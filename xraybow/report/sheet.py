"""A contact sheet: a row of examples for each class, with their boxes."""

import contextlib

import cv2
import numpy as np

from xraybow.core import boxes
from xraybow.core.errors import InputError
from xraybow.core.scan import Annotation, Dataset, View
from xraybow.features.drawing import as_rgb
from xraybow.report.overlays import TRUE, draw_box

_TILE, _COLUMNS, _MOST_ROWS = 200, 8, 100
_SURROUNDINGS = 1.3


def contact_sheet(data: Dataset) -> np.ndarray:
    """RGB."""
    examples: dict[str, list[tuple[View, Annotation]]] = {}
    for view in (view for scan in data for view in scan.views):
        for item in view.objects or ():
            examples.setdefault(item.label, []).append((view, item))
    rows = [examples[label] for label in data.classes if label in examples][:_MOST_ROWS]
    sheet = np.full((len(rows), _TILE, _COLUMNS, _TILE, 3), 255, np.uint8)
    for row, members in enumerate(rows):
        chosen = np.unique(np.linspace(0, len(members) - 1, _COLUMNS).astype(int))
        for column, index in enumerate(chosen):
            with contextlib.suppress(InputError):  # the inspection reports it
                sheet[row, :, column] = _tile(*members[index])
    return sheet.reshape(-1, _COLUMNS * _TILE, 3)


def _tile(view: View, item: Annotation) -> np.ndarray:
    side = boxes.sizes(item.box).max() * _SURROUNDINGS
    zoom, start = _TILE / side, boxes.centres(item.box) - side / 2
    move = np.column_stack([zoom * np.eye(2), -zoom * start])
    tile = cv2.warpAffine(as_rgb(view.image()), move, (_TILE, _TILE), borderValue=(255, 255, 255))
    draw_box(tile, tuple((item.box - np.tile(start, 2)) * zoom), TRUE, 1, item.label, size=0.45)
    return tile
