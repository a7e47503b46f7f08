"""The shield alarm: a region too dense to see through, and large enough to hide a threat."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from xraybow.core.boxes import Box
from xraybow.core.scan import Scan
from xraybow.features.picture import full_scale_of


class OpaqueAlarm(NamedTuple):
    """Stops a bag whose `densest_region` of this `size` is more opaque than `threshold`."""

    threshold: float
    size: float


def hiding_size(scans: Sequence[Scan]) -> float:
    """The side, in pixels, of a square that could hide the smallest class of these scans."""
    return 32.0


def densest_region(scan: Scan, size: float) -> tuple[float, int, Box]:
    """The opacity (0 to 1), the view and the box of the scan's densest region of this size."""
    found = []
    for number, view in enumerate(scan.views):
        image = view.image()
        light = cv2.blur(np.atleast_3d(image).mean(axis=2), (round(size), round(size)))
        least, _, (x, y), _ = cv2.minMaxLoc(light)
        box = (x - size / 2, y - size / 2, x + size / 2, y + size / 2)
        found.append((1 - least / full_scale_of(image), number, box))
    return max(found)
