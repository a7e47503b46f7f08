"""The part of an image that shows the bag, at the size at which a detector works."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from xraybow.core import boxes
from xraybow.core.errors import reading
from xraybow.core.scan import View
from xraybow.features import Picture
from xraybow.features.packed_pyramids import gaussian_pyramid

OBJECT_SIZE = 80
"""The diagonal, in the pixels of a level, of the boxes that the level suits best."""
_OCTAVES_PER_LEVEL = 2
_MOST_ZOOM = 2
_MOST_PIXELS = 16_000_000
_MARGIN = 8


class Scales(NamedTuple):
    """Images are enlarged by `zoom`, and searched at `levels` sizes, each half the last.

    `fast_resize` only approximates the mean over each new pixel's area.
    """

    zoom: float
    levels: int
    fast_resize: bool = False

    @classmethod
    def of(cls, views: Sequence[View], labels: Sequence[str]) -> Scales:
        """The scales that span the usual sizes of every class.

        One level serves a fourfold range of sizes, or classes up to twice each other's size.
        """
        by_class = (np.vstack([view.boxes(label) for view in views]) for label in labels)
        octaves = [np.log2(boxes.diagonals(each)) for each in by_class if len(each)]
        least = min(np.percentile(each, 10) for each in octaves)
        most = max(np.percentile(each, 90) for each in octaves)
        medians = np.ptp([np.median(each) for each in octaves])
        levels = max(math.ceil(most - least + 1 - _OCTAVES_PER_LEVEL), math.ceil(medians), 1)
        finest = (least + most - levels + 1) / 2
        return cls(float(min(OBJECT_SIZE / 2**finest, _MOST_ZOOM)), levels, fast_resize=True)


class Placement(NamedTuple):
    """Where a canvas lies in an image of this `shape`. Its first pixel's centre is (0, 0)."""

    origin: np.ndarray
    zoom: np.ndarray
    shape: tuple[int, int]

    def to_canvas(self, coordinates: np.ndarray) -> np.ndarray:
        """Rows of points or boxes in the user's pixels, in the canvas's."""
        pairs = coordinates.reshape(-1, 2)
        return ((pairs - self.origin) * self.zoom - 0.5).reshape(coordinates.shape)

    def to_image(self, coordinates: np.ndarray) -> np.ndarray:
        """The reverse of `to_canvas`."""
        pairs = coordinates.reshape(-1, 2)
        return ((pairs + 0.5) / self.zoom + self.origin).reshape(coordinates.shape)


def canvas(view: View, scales: Scales) -> tuple[list[np.ndarray], Placement]:
    """A Gaussian pyramid of the bag's attenuation, and where it lies in the image."""
    image = view.image()
    with reading(view.file_name):
        picture = Picture(image)
    crop = picture.foreground_box(math.ceil(_MARGIN / scales.zoom))
    extent = boxes.sizes(crop)
    size = np.rint(extent * min(scales.zoom, np.sqrt(_MOST_PIXELS / extent.prod()))).clip(2)
    attenuation = picture.resized(
        crop, (int(size[0]), int(size[1])), scales.fast_resize
    ).attenuation
    placement = Placement(np.array(crop[:2], float), size / extent, picture.shape)
    return gaussian_pyramid(attenuation, scales.levels + 2), placement
