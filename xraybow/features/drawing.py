"""Frames and weighted points, drawn on their image."""

import cv2
import numpy as np

from xraybow.features.blurring import blur
from xraybow.features.frames import Frames
from xraybow.features.picture import Picture, as_picture

_FRACTION_BITS = 4


def as_rgb(image: np.ndarray | Picture) -> np.ndarray:
    """An 8-bit RGB copy to draw on."""
    source = as_picture(image).colour
    return cv2.convertScaleAbs(source.pixels, alpha=255 * source.gain)


def draw_frames(
    image: np.ndarray | Picture,
    frames: Frames,
    colour: tuple[int, int, int] = (220, 0, 90),
    radius: float = 3.0,
) -> np.ndarray:
    """Draw each frame's ellipse and direction.

    Parameters
    ----------
    image : ndarray or Picture
        Grey, RGB or RGBA, of any numeric type. It is left unchanged.
    frames : Frames
        What to draw.
    colour : tuple of 3 ints
        The lines' RGB.
    radius : float
        The ellipses' size, in units of the frame's scale.

    Returns
    -------
    ndarray of shape (height, width, 3), uint8
        An RGB copy with the drawing.
    """
    canvas = as_rgb(image)
    angles = np.linspace(0, 2 * np.pi, 33)
    outline = np.hstack([[[0], [0]], radius * np.array([np.cos(angles), np.sin(angles)])])
    paths = frames.xy[:, None] + (frames.shape @ outline).transpose(0, 2, 1)
    fixed_point = np.rint(paths * 2**_FRACTION_BITS).astype(np.int32, order="C")
    cv2.polylines(canvas, list(fixed_point), False, colour, 1, cv2.LINE_AA, _FRACTION_BITS)
    return canvas


def splat(
    xy: np.ndarray, weights: np.ndarray, shape: tuple[int, int], box: tuple[float, ...]
) -> np.ndarray:
    """Weighted points as a float32 map of this shape, blurred to suit the size of `box`."""
    cell = max(np.hypot(box[2] - box[0], box[3] - box[1]) / 60, 1)
    bins = np.ceil(np.divide(shape, cell)).astype(int)
    sums, _ = np.histogramdd(xy[:, ::-1], bins, [(0, side) for side in shape], weights=weights)
    return cv2.resize(blur(sums, sigma=2), shape[::-1])
