"""Boxes and their captions, drawn so that they show on any background."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from xraybow.core import boxes
from xraybow.core.boxes import Box
from xraybow.evaluation.box_sets import covered_share
from xraybow.report.class_labels import Label, label_of

Colour = tuple[int, int, int]

WHITE, BLACK, YELLOW = (255, 255, 255), (0, 0, 0), (255, 225, 0)
_CLASS_COLOURS = (
    (215, 0, 40),
    (110, 30, 220),
    (200, 0, 170),
    (0, 95, 215),
    (140, 70, 0),
    (0, 115, 110),
    (215, 80, 0),
    (70, 70, 70),
)
_MOST_CAPTIONS = 60


class Mark(NamedTuple):
    """A box to draw, in the pixels of the user's image."""

    box: Box
    caption: Label
    colour: Colour
    dashed: bool


def true_mark(box: Box, name: str, classes: Sequence[str], highlighted: bool = False) -> Mark:
    """An annotation: dashed in black and white, or in black and yellow."""
    return Mark(box, label_of(name, classes), YELLOW if highlighted else WHITE, dashed=True)


def found_mark(box: Box, name: str, score: float, classes: Sequence[str]) -> Mark:
    """A detection: solid, in its class's colour."""
    label = label_of(name, classes)
    caption = label._replace(text=f"{label.text} {score:.2f}")
    return Mark(box, caption, class_colour(name, classes), dashed=False)


def class_colour(name: str, classes: Sequence[str]) -> Colour:
    """The colours repeat after eight classes."""
    return _CLASS_COLOURS[classes.index(name) % len(_CLASS_COLOURS) if name in classes else 0]


def render(
    image: np.ndarray, marks: Sequence[Mark], window: Box, zoom: float, text_size: int = 14
) -> np.ndarray:
    """A part of an 8-bit RGB image, enlarged by `zoom`, with the marks drawn on it.

    Earlier marks lie on top, and get the best places for their captions.
    """
    x0, y0, x1, y1 = (round(edge) for edge in window)
    size = np.maximum(np.rint(np.multiply((x1 - x0, y1 - y0), zoom)), 1).astype(int)
    method = cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC
    panel = cv2.resize(image[y0:y1, x0:x1], size.tolist(), interpolation=method)

    corners = (np.reshape([mark.box for mark in marks], (-1, 4)) - (x0, y0, x0, y0)) * zoom
    visible = (corners[:, 2:] > 0).all(axis=1) & (corners[:, :2] < size).all(axis=1)
    marks = [mark for mark, seen in zip(marks, visible) if seen]
    corners = corners[visible].clip(0, np.tile(size, 2)).round().astype(int)
    thickness = max(round(text_size / 7), 1)
    for mark, box in zip(marks[::-1], corners[::-1]):
        _draw_outline(panel, box, mark, thickness)

    captions = [
        caption_image(mark.caption, mark.colour, text_size)
        for mark in marks[:_MOST_CAPTIONS]
        if mark.caption.text
    ]
    if not captions:
        return panel
    sizes = np.array([caption.shape[1::-1] for caption in captions])
    lacking = (sizes.max(axis=0) - size).clip(0)
    panel = np.pad(panel, [(0, lacking[1]), (0, lacking[0]), (0, 0)], constant_values=255)
    outlines = corners[[bool(mark.caption.text) for mark in marks]][:_MOST_CAPTIONS]
    places = place_captions(outlines, sizes, panel.shape[1::-1])
    for box, place in zip(outlines, places):
        if place is not None:
            _draw_leader(panel, box, place)
    for caption, place in zip(captions, places):
        if place is not None:
            panel[place[1] : place[3], place[0] : place[2]] = caption
    return panel


def caption_image(label: Label, colour: Colour, text_size: int) -> np.ndarray:
    """The text on a plate of this colour, as 8-bit RGB."""
    font, margin = _font(label.font, text_size), text_size // 4
    width, height = round(font.getlength(label.text)) + 2 * margin + 2, text_size + 2 * margin
    is_light = sum(colour) > 450
    plate = Image.new("RGB", (width, height), colour)
    pen = ImageDraw.Draw(plate)
    pen.rectangle((0, 0, width - 1, height - 1), outline=BLACK if is_light else WHITE)
    pen.text((width / 2, height / 2), label.text, BLACK if is_light else WHITE, font, anchor="mm")
    return np.asarray(plate)


def place_captions(
    outlines: np.ndarray, sizes: np.ndarray, panel_size: Sequence[int]
) -> list[np.ndarray | None]:
    """For each box, a place for its caption that is inside the panel and clear of earlier ones.

    It is the nearest that hides little of any box, or None if there is no room.
    """
    places: list[np.ndarray | None] = []
    taken = np.empty((0, 4), int)
    for (x0, y0, x1, y1), (width, height) in zip(outlines, sizes):
        steps = height * np.arange(8)
        xs = [x0, x1 - width, x1, x0 - width, x1 + width, x0 - 2 * width]
        ys = np.r_[y0 - height - steps, y1 + steps, y0, y1 - height]
        starts = np.stack(np.meshgrid(xs, ys), axis=-1).reshape(-1, 2)
        starts = starts.clip(0, np.subtract(panel_size, (width, height)))
        candidates = np.hstack([starts, np.add(starts, (width, height))])
        gaps = np.maximum(candidates[:, :2] - (x1, y1), (x0, y0) - candidates[:, 2:])
        distance = np.hypot(*gaps.clip(0).T) / height
        only_at_a_corner = (gaps >= 0).all(axis=1)
        hidden = covered_share(outlines, candidates[:, None]).sum(axis=1)
        cost = distance + 0.5 * only_at_a_corner + 8 * hidden
        cost[covered_share(taken, candidates[:, None]).any(axis=1)] = np.inf
        if np.isfinite(cost.min()):
            taken = np.vstack([taken, candidates[cost.argmin()]])
        places.append(taken[-1] if np.isfinite(cost.min()) else None)
    return places


@lru_cache(32)
def _font(path: str, size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(path, size)


def _draw_outline(panel: np.ndarray, box: np.ndarray, mark: Mark, thickness: int) -> None:
    # Just outside the box, where it hides nothing of a small object.
    outside = box + thickness * np.array([-1, -1, 1, 1])
    x0, y0, x1, y1 = outside.clip(1, np.tile(panel.shape[1::-1], 2) - 2).tolist()
    cv2.rectangle(panel, (x0, y0), (x1, y1), BLACK if mark.dashed else WHITE, thickness + 1)
    if not mark.dashed:
        cv2.rectangle(panel, (x0, y0), (x1, y1), mark.colour, thickness)
        return
    dash, period = 3 * thickness, 6 * thickness
    dashes = [[(x, y), (min(x + dash, x1), y)] for x in range(x0, x1, period) for y in (y0, y1)]
    dashes += [[(x, y), (x, min(y + dash, y1))] for y in range(y0, y1, period) for x in (x0, x1)]
    cv2.polylines(panel, list(np.array(dashes, np.int32)), False, mark.colour, thickness)


def _draw_leader(panel: np.ndarray, box: np.ndarray, place: np.ndarray) -> None:
    """A line from a box to its caption, if the two do not touch."""
    on_box = boxes.centres(place).astype(int).clip(box[:2], box[2:])
    on_caption = on_box.clip(place[:2], place[2:])
    if (on_box != on_caption).any():
        for colour, thickness in ((WHITE, 3), (BLACK, 1)):
            cv2.line(panel, on_box.tolist(), on_caption.tolist(), colour, thickness, cv2.LINE_AA)
