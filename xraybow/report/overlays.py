"""True and found boxes, drawn on a scan's views."""

from collections.abc import Sequence

import cv2
import numpy as np

from xraybow.boxes import Box
from xraybow.features.drawing import as_rgb
from xraybow.scan import Detection, Scan

_TRUE, _FOUND = (0, 150, 0), (225, 0, 40)


def overlay(scan: Scan, detections: Sequence[Detection]) -> np.ndarray:
    """All views side by side: true boxes thin and green, detections thick and red."""
    panels = []
    for number, view in enumerate(scan.views):
        panel = as_rgb(view.image())
        for item in view.objects or ():
            _draw(panel, item.box, _TRUE, 2, item.label, below=True)
        for found in detections:
            if number in found.boxes:
                _draw(panel, found.boxes[number], _FOUND, 3, f"{found.label} {found.score:.2f}")
        panels.append(panel)
    height = max(map(len, panels))
    padded = [
        np.pad(p, [(0, height - len(p)), (0, 4), (0, 0)], constant_values=200) for p in panels
    ]
    return np.hstack(padded)


def _draw(
    panel: np.ndarray,
    box: Box,
    colour: tuple[int, int, int],
    thickness: int,
    caption: str,
    below: bool = False,
) -> None:
    x0, y0, x1, y1 = np.clip(box, -1e6, 1e6).round().astype(int).tolist()
    cv2.rectangle(panel, (x0, y0), (x1 - 1, y1 - 1), colour, thickness)
    at = (x0, y1 + 20 if below else max(y0 - 8, 18))
    cv2.putText(panel, caption, at, cv2.FONT_HERSHEY_SIMPLEX, 0.7, colour, 2, cv2.LINE_AA)
