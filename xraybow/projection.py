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

_SURROUND_PERCENTILE = 65
_DARKEST_COLOUR = 0.3  # a palette saturates below this, and dividing by it would invent colours
_BLEED = np.array([-2, -2, 3, 3])  # of interpolation, beyond the box
_LEVEL_PERCENTILES = (8, 14, 20, 28, 36, 45, 55, 65, 75)
_LEAST_SPAN = 0.8  # of its box, in width and in height, that an object covers
_MARGIN = 0.04  # around the mask, as a share of the box's diagonal
_VISIBLE = 0.15  # the share of the object's greatest absorption that still counts for its box


def cut_threat(image: np.ndarray, box: Box) -> np.ndarray:
    """Cut out the transmittance of the object in a box.

    The object is taken to be the darkest connected region that spans the box. What lies outside
    that region's convex hull stays behind. What surrounds the hull is taken to lie under all of
    it, and is divided out. Clutter within the hull comes along.

    Parameters
    ----------
    image : ndarray of shape (height, width) or (height, width, channels)
        A scan, in which air is bright.
    box : tuple of float
        `(x0, y0, x1, y1)` around the object.

    Returns
    -------
    ndarray of float32
        From 0 to 1, of the box's size and with the image's channels.
    """
    x0, y0, x1, y1 = np.rint(boxes.clip(box, image.shape)).astype(int)
    if x0 >= x1 or y0 >= y1:
        raise InputError(f"the box {tuple(box)} holds no pixel of the image")
    white = full_scale_of(image)
    patch = np.atleast_3d(image[y0:y1, x0:x1]).astype(np.float32) + white / 1000
    margin = np.float32(max(_MARGIN * np.hypot(x1 - x0, y1 - y0), 1))
    distances = _distances_from_object(patch.mean(axis=2))
    around = (distances > margin) & (distances <= 3 * margin)
    for edge in (np.s_[[0, -1]], np.s_[:, [0, -1]]):
        around[edge] |= distances[edge] <= 3 * margin
    surround = np.percentile(patch[around], _SURROUND_PERCENTILE, axis=0).astype(np.float32)
    if len(surround) > 1:
        surround = np.maximum(surround, np.float32(_DARKEST_COLOUR * white))
    mask = (2 - distances / margin).clip(0, 1)[..., None]
    transmittance = np.minimum(patch / surround, 1).clip(0) ** mask
    return transmittance.reshape(*patch.shape[:2], *image.shape[2:])


def project_threat(
    image: np.ndarray, threat: np.ndarray, centre: tuple[float, float], angle: float = 0.0
) -> tuple[np.ndarray, Box]:
    """Put an object into a copy of a scan.

    Parameters
    ----------
    image : ndarray of shape (height, width) or (height, width, channels)
        A scan, in which air is bright.
    threat : ndarray
        A transmittance from `cut_threat`, with the same channels.
    centre : tuple of float
        The `(x, y)` at which its middle goes.
    angle : float
        Turns it, in radians from the x axis towards the y axis.

    Returns
    -------
    image : ndarray
        The scan with the object in it.
    box : tuple of float
        `(x0, y0, x1, y1)` around the turned object.

    Examples
    --------
    >>> bag = np.full((4, 4), 200, np.uint8)
    >>> shown, box = project_threat(bag, np.full((2, 2), 0.5), centre=(1, 2))
    >>> shown[1].tolist(), box
    ([100, 100, 200, 200], (0.0, 1.0, 2.0, 3.0))
    """
    if threat.shape[2:] != image.shape[2:]:
        raise InputError(f"the threat {threat.shape} and image {image.shape} differ in channels")
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    half = np.array(threat.shape[1::-1]) / 2
    reach = np.abs(rotation) @ half
    x0, y0, x1, y1 = map(
        int, boxes.clip(np.r_[centre - reach, centre + reach] + _BLEED, image.shape)
    )
    shown, absorbed = image.copy(), 1 - threat.astype(np.float32)
    if (window := shown[y0:y1, x0:x1]).size:
        shift = np.subtract(centre, (x0, y0)) - 0.5 - rotation @ (half - 0.5)
        turned = cv2.warpAffine(absorbed, np.column_stack([rotation, shift]), window.shape[1::-1])
        darker = window * (1 - turned.reshape(window.shape))
        window[:] = darker if image.dtype.kind == "f" else np.rint(darker)
    strength = np.atleast_3d(absorbed).mean(axis=2)
    visible = cv2.findNonZero((strength >= _VISIBLE * strength.max()).view(np.uint8))
    outline = (cv2.convexHull(visible).reshape(-1, 2) + 0.5 - half) @ rotation.T + centre
    return shown, boxes.clip(
        np.r_[outline.min(axis=0) - 0.5, outline.max(axis=0) + 0.5], image.shape
    )


def _distances_from_object(brightness: np.ndarray) -> np.ndarray:
    """Of each pixel from the hull of the darkest region that spans the patch; 0 if none does."""
    for level in np.percentile(brightness, _LEVEL_PERCENTILES):
        dark = (brightness <= level).view(np.uint8)
        _, regions, statistics, _ = cv2.connectedComponentsWithStats(dark)
        sizes = statistics[1:, [cv2.CC_STAT_WIDTH, cv2.CC_STAT_HEIGHT]]
        spans = (sizes / brightness.shape[::-1]).min(axis=1)
        if spans.max(initial=0) >= _LEAST_SPAN:
            pixels = cv2.findNonZero((regions == 1 + spans.argmax()).view(np.uint8))
            outside = cv2.fillConvexPoly(np.ones(dark.shape, np.uint8), cv2.convexHull(pixels), 0)
            return cv2.distanceTransform(outside, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    return np.zeros_like(brightness)
