"""True and found boxes, and the evidence for them, drawn on a scan's views."""

import re
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from xraybow._runtime import storage
from xraybow.core import boxes
from xraybow.core.boxes import Box
from xraybow.core.scan import Detection, Scan
from xraybow.datasets.images import encode_image
from xraybow.features.drawing import as_rgb
from xraybow.report import drawing
from xraybow.report.drawing import Mark

LEGEND = "Detections are solid, in their class's colour, with their score."
EVIDENCE_LEGEND = "In the maps of evidence, red speaks for the class and blue against it."
_FOR, _AGAINST = (230, 0, 0), (0, 90, 255)
_LONGEST_NAME = 60
_ON_PAGE, _CLOSE_UP = (520, 340), (340, 340)  # the most width and height
_SURROUNDINGS = 1.6


def overlay(scan: Scan, detections: Sequence[Detection], classes: Sequence[str] = ()) -> np.ndarray:
    """Draw a scan's true boxes and these detections.

    Parameters
    ----------
    scan : Scan
        The bag.
    detections : sequence of Detection
        Those to draw.
    classes : sequence of str, optional
        Gives each class its colour, and its number if no installed font can write its name.
        By default, the classes in the picture, sorted.

    Returns
    -------
    ndarray of uint8, shape (height, width, 3)
        The views side by side, at their own size.
    """
    images = [as_rgb(view.image()) for view in scan.views]
    height, width = max(map(len, images)), sum(image.shape[1] for image in images)
    # Captions must survive the whole picture being shrunk to fit a screen.
    text_size = round(max(height / 45, min(width / 90, height / 20), 13))
    labels = {item.label for view in scan.views for item in view.objects or ()}
    classes = classes or sorted(labels | {each.label for each in detections})
    panels = [
        drawing.render(image, marks(scan, k, detections, classes), _all_of(image), 1, text_size)
        for k, image in enumerate(images)
    ]
    return _side_by_side(panels)


def write_overlay(
    folder: Path, scan: Scan, detections: Sequence[Detection], classes: Sequence[str] = ()
) -> None:
    """Write `overlay` as a JPEG named after the scan."""
    name = re.sub(r"[^\w-]", "_", scan.name)[-_LONGEST_NAME:]
    if name != scan.name:  # so that different scans keep different names
        name += f"-{zlib.crc32(ascii(scan.name).encode()):08x}"
    image = overlay(scan, detections, classes)
    storage.write_bytes(folder / f"{name}.jpg", encode_image(image, ".jpg"))


def marks(
    scan: Scan, view: int, detections: Sequence[Detection], classes: Sequence[str]
) -> list[Mark]:
    """A view's detections, best first, and then its true boxes."""
    found = [
        drawing.found_mark(each.boxes[view], each.label, each.score, classes)
        for each in sorted(detections, key=lambda each: -each.score)
        if view in each.boxes
    ]
    objects = scan.views[view].objects or ()
    return found + [drawing.true_mark(item.box, item.label, classes) for item in objects]


def thumbnail(image: np.ndarray, shown: Sequence[Mark]) -> np.ndarray:
    """A whole 8-bit RGB view, at the size at which a page shows it."""
    return _fitted(image, shown, _all_of(image), _ON_PAGE)


def close_up(image: np.ndarray, shown: Sequence[Mark], box: Box) -> np.ndarray:
    """The surroundings of a box in an 8-bit RGB view."""
    return _fitted(image, shown, surroundings(box, image.shape), _CLOSE_UP)


def evidence_overlay(
    scan: Scan, detection: Detection, maps: Mapping[int, np.ndarray]
) -> np.ndarray:
    """Each box's surroundings, or else its view, in grey: red for the class, and blue against."""
    strongest = max(np.abs(each).max() for each in maps.values()) or 1
    panels = []
    for view, evidence in maps.items():
        box = detection.boxes.get(view)
        x0, y0, x1, y1 = map(int, surroundings(box, evidence.shape) if box else _all_of(evidence))
        grey = as_rgb(scan.views[view].image())[y0:y1, x0:x1].mean(axis=2, keepdims=True)
        share = evidence[y0:y1, x0:x1, None] / strongest
        tinted = grey + 0.8 * np.abs(share) * (np.where(share > 0, _FOR, _AGAINST) - grey)
        panels.append(
            _fitted(tinted.astype(np.uint8), [], _all_of(tinted), _CLOSE_UP if box else _ON_PAGE)
        )
    return _side_by_side(panels)


def surroundings(box: Box, shape: Sequence[int]) -> tuple[int, ...]:
    """A square around a box, moved and cut to lie in an image of this `(height, width)`."""
    limits = np.array(shape[1::-1])
    sides = np.minimum(max(_SURROUNDINGS * boxes.sizes(box).max(), 64), limits).astype(int)
    start = (boxes.centres(box) - sides / 2).clip(0, limits - sides).astype(int)
    return (*start.tolist(), *(start + sides).tolist())


def _fitted(
    image: np.ndarray, shown: Sequence[Mark], window: Box, size: tuple[int, int]
) -> np.ndarray:
    return drawing.render(image, shown, window, (size / boxes.sizes(window)).min())


def _all_of(image: np.ndarray) -> Box:
    return 0, 0, image.shape[1], image.shape[0]


def _side_by_side(panels: Sequence[np.ndarray]) -> np.ndarray:
    if len(panels) == 1:
        return panels[0]
    height = max(map(len, panels))
    return np.hstack(
        [np.pad(p, [(0, height - len(p)), (0, 4), (0, 0)], constant_values=200) for p in panels]
    )
