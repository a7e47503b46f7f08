"""True and found boxes, and the evidence for them, drawn on a scan's views."""

import re
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path

import cv2
import numpy as np

from xraybow._runtime import storage
from xraybow.core.boxes import Box
from xraybow.core.scan import Detection, Scan
from xraybow.datasets.images import encode_image
from xraybow.features.drawing import as_rgb

TRUE, FOUND = (0, 150, 0), (225, 0, 40)
EVIDENCE_LEGEND = "In the close-ups, red speaks for the class and blue against it."
_FOR, _AGAINST = (230, 0, 0), (0, 90, 255)
_LONGEST_NAME = 60


def overlay(scan: Scan, detections: Sequence[Detection]) -> np.ndarray:
    """All views side by side: true boxes thin and green, detections thick and red."""
    panels = []
    for number, view in enumerate(scan.views):
        panel = as_rgb(view.image())
        for item in view.objects or ():
            draw_box(panel, item.box, TRUE, 2, item.label, below=True)
        for found in detections:
            if number in found.boxes:
                draw_box(panel, found.boxes[number], FOUND, 3, f"{found.label} {found.score:.2f}")
        panels.append(panel)
    return _side_by_side(panels)


def evidence_overlay(
    scan: Scan, detection: Detection, maps: Mapping[int, np.ndarray]
) -> np.ndarray:
    """The surroundings of each box in grey: red speaks for the class, and blue against it."""
    strongest, panels = max(np.abs(each).max() for each in maps.values()) or 1, []
    for number, heat in maps.items():
        x0, y0, x1, y1 = detection.boxes[number]
        reach = 0.7 * max(x1 - x0, y1 - y0) + 2
        middles = ((y0 + y1) / 2, (x0 + x1) / 2)
        window = tuple(slice(max(int(at - reach), 0), int(at + reach)) for at in middles)
        grey = as_rgb(scan.views[number].image())[window].mean(axis=2, keepdims=True)
        share = heat[window][..., None] / strongest
        tinted = grey + 0.8 * np.abs(share) * (np.where(share > 0, _FOR, _AGAINST) - grey)
        size = (max(round(300 * grey.shape[1] / len(grey)), 1), 300)
        panels.append(cv2.resize(tinted.astype(np.uint8), size))
    return _side_by_side(panels)


def write_overlay(folder: Path, scan: Scan, detections: Sequence[Detection]) -> np.ndarray:
    """Write `overlay` as a JPEG named after the scan, and return it."""
    name = re.sub(r"[^\w-]", "_", scan.name)[-_LONGEST_NAME:]
    if name != scan.name:  # so that different scans keep different names
        name += f"-{zlib.crc32(ascii(scan.name).encode()):08x}"
    image = overlay(scan, detections)
    storage.write_bytes(folder / f"{name}.jpg", encode_image(image, ".jpg"))
    return image


def draw_box(
    panel: np.ndarray,
    box: Box,
    colour: tuple[int, int, int],
    thickness: int,
    caption: str,
    below: bool = False,
    size: float = 0.7,
) -> None:
    """In place, with a caption above or below it."""
    x0, y0, x1, y1 = np.clip(box, -1e6, 1e6).round().astype(int).tolist()
    cv2.rectangle(panel, (x0, y0), (x1 - 1, y1 - 1), colour, thickness)
    at = (x0, y1 + 20 if below else max(y0 - 8, 18))
    font = cv2.FONT_HERSHEY_SIMPLEX
    cv2.putText(panel, caption, at, font, size, colour, min(thickness, 2), cv2.LINE_AA)


def _side_by_side(panels: Sequence[np.ndarray]) -> np.ndarray:
    height = max(map(len, panels))
    return np.hstack(
        [np.pad(p, [(0, height - len(p)), (0, 4), (0, 0)], constant_values=200) for p in panels]
    )
