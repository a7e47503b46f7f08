"""Threat image projection: putting an object from one scan into another bag.

What a ray lets through is the product of what each thing on it lets through. So the object's
transmittance multiplies the bag's image, where a paste would hide what lies beneath. That is
exact for one X-ray energy, close for raw low and high images, and rough for pseudo-colour.
"""

import cv2
import numpy as np

from xraybow.core import boxes
from xraybow.core.boxes import Box
from xraybow.core.errors import InputError
from xraybow.features.picture import full_scale_of

_SURROUND_PERCENTILE = 75
_BLEED = np.array([-2, -2, 3, 3])  # of interpolation, beyond the box


def cut_threat(image: np.ndarray, box: Box) -> np.ndarray:
    """The transmittance, from 0 to 1, of what lies in the box.

    Whatever covers most of the box's outline is taken to lie under all of it, and is divided
    out. Other things in the box come along, so the best source is an object on its own.
    """
    x0, y0, x1, y1 = np.rint(boxes.clip(box, image.shape)).astype(int)
    if x0 >= x1 or y0 >= y1:
        raise InputError(f"the box {tuple(box)} holds no pixel of the image")
    patch = image[y0:y1, x0:x1].astype(np.float32)
    outline = np.concatenate([patch[0], patch[-1], patch[:, 0], patch[:, -1]])
    surround = np.percentile(outline, _SURROUND_PERCENTILE, axis=0).astype(np.float32)
    least = np.float32(full_scale_of(image) / 1000)
    return np.minimum((patch + least) / (surround + least), 1)


def project_threat(
    image: np.ndarray, threat: np.ndarray, centre: tuple[float, float], angle: float = 0.0
) -> tuple[np.ndarray, Box]:
    """A copy of `image` with the transmittance `threat` in it, and the box around that.

    `angle` turns it, in radians from the x axis towards the y axis.

    >>> bag = np.full((4, 4), 200, np.uint8)
    >>> shown, box = project_threat(bag, np.full((2, 2), 0.5), centre=(1, 2))
    >>> shown[1].tolist(), box
    ([100, 100, 200, 200], (0.0, 1.0, 2.0, 3.0))
    """
    if threat.shape[2:] != image.shape[2:]:
        raise InputError(f"the threat {threat.shape} and image {image.shape} differ in channels")
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    half = np.array(threat.shape[1::-1]) / 2
    reach = np.abs(turn) @ half
    around = np.r_[centre - reach, centre + reach]
    x0, y0, x1, y1 = map(int, boxes.clip(around + _BLEED, image.shape))
    shown = image.copy()
    if (window := shown[y0:y1, x0:x1]).size:
        move = np.column_stack([turn, np.subtract(centre, (x0, y0)) - 0.5 - turn @ (half - 0.5)])
        stopped = cv2.warpAffine(1 - threat.astype(np.float32), move, window.shape[1::-1])
        darker = window * (1 - stopped.reshape(window.shape))
        window[:] = darker if image.dtype.kind == "f" else np.rint(darker)
    return shown, boxes.clip(around, image.shape)
