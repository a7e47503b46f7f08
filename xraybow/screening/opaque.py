"""The shield alarm: a region too dense to see through, and large enough to hide a threat.

Such a region is dark throughout, and shows nothing of what lies behind it. So a window's opacity
is 1, less its brightest luma, less the range of its luma, all as shares of white. Harmless
dense things are mostly small and compact, so the smaller a window, the darker it must be.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from xraybow.core import boxes
from xraybow.core.boxes import Box
from xraybow.core.scan import Scan
from xraybow.features.picture import full_scale_of

LEAST_OPACITY = 0.8
"""Things can be seen through a region below this, however light the other bags are."""
_CELLS = 6  # samples along the side of a square of the given size
# Each window's sides in samples, and how much darker it must be, out of 255.
_PENALTIES = {(9, 9): 0, (4, 11): 0, (6, 6): 13, (4, 9): 13, (3, 12): 13, (3, 7): 26}
_WINDOWS = _PENALTIES | {shape[::-1]: penalty for shape, penalty in _PENALTIES.items()}
_SMALLEST_SIZE, _USUAL_SIZE = 24.0, 40.0
_SMALL_PERCENTILE = 5
_REGION_TOLERANCE = 8  # of 255


class OpaqueAlarm(NamedTuple):
    """Stops a bag whose `densest_region` of this `size` is more opaque than `threshold`."""

    threshold: float
    size: float


DEFAULT_ALARM = OpaqueAlarm(0.84, 64.0)
"""For a model of pseudo-colour scans that has fitted none. Its resolution is not known, so the size
is one that ordinary bags seldom reach even at a millimetre to the pixel."""


def hiding_size(scans: Sequence[Scan]) -> float:
    """The side, in pixels, of a square with the area of a small object of the smallest class."""
    views = [view for scan in scans for view in scan.views]
    labels = {item.label for view in views for item in view.objects or ()}
    by_class = (np.vstack([view.boxes(label) for view in views]) for label in labels)
    areas = [boxes.sizes(each).prod(axis=1) for each in by_class if len(each)]
    if not areas:
        return _USUAL_SIZE
    smallest = min(np.percentile(each, _SMALL_PERCENTILE) for each in areas)
    return max(math.sqrt(smallest), _SMALLEST_SIZE)


def densest_region(scan: Scan, size: float) -> tuple[float, int, Box]:
    """The most opaque region of any view that could hide an object of this `hiding_size`.

    Returns its opacity, from 0 to 1, the index of its view, and its box.
    """
    regions = [_densest(view.image(), size) for view in scan.views]
    number = max(range(len(regions)), key=lambda v: regions[v][0])
    opacity, box = regions[number]
    return opacity, number, box


def _densest(image: np.ndarray, size: float) -> tuple[float, Box]:
    luma = _coarse_luma(image, size / _CELLS)
    candidates = []
    for shape, penalty in _WINDOWS.items():
        window = np.ones(shape, np.uint8)
        highs = cv2.dilate(luma, window, borderValue=255)
        light, _, centre, _ = cv2.minMaxLoc(cv2.add(highs, highs - cv2.erode(luma, window)))
        candidates.append((min(light + penalty, 255), centre, shape, highs))
    light, centre, (rows, columns), highs = min(candidates, key=lambda each: each[0])
    # The region is all the windows that adjoin the best one and are about as dark.
    as_dark = highs <= min(int(highs[centre[::-1]]) + _REGION_TOLERANCE, 255)
    *_, (x, y, width, height) = cv2.floodFill(as_dark.view(np.uint8), None, centre, 2)
    corner = np.array([x - columns // 2, y - rows // 2])
    extent = np.array([width + columns - 1, height + rows - 1])
    cell = np.divide(image.shape[:2], luma.shape)[::-1]
    box = np.concatenate([corner * cell, (corner + extent) * cell]).round(1)
    return 1 - light / 255, boxes.clip(tuple(box.tolist()), image.shape[:2])


def _coarse_luma(image: np.ndarray, cell: float) -> np.ndarray:
    """8-bit luma, sampled every `cell` pixels."""
    gain = 255 / full_scale_of(image)
    pixels = image if image.dtype in (np.uint8, np.uint16) else image.astype(np.float32)
    cells = [max(round(side / max(cell, 1)), 1) for side in image.shape[1::-1]]
    coarse = cv2.resize(pixels, cells, interpolation=cv2.INTER_LINEAR)
    if coarse.ndim == 3:
        coarse = cv2.cvtColor(coarse, cv2.COLOR_RGB2GRAY)
    return cv2.convertScaleAbs(coarse, alpha=gain)
