"""Resizing scans to a network's input, and augmenting them for training."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from xraybow.core import boxes
from xraybow.core.errors import reading
from xraybow.core.scan import View
from xraybow.encoding.voting.canvas import Placement
from xraybow.encoding.voting.targets import Targets
from xraybow.features import Picture
from xraybow.features.drawing import as_rgb

_SIZE_DIVISOR = 32  # the coarsest stride of a backbone
_MAX_SIDE = 4096
_BAG_MARGIN = 16
_CROP_SIZE = 256  # of a training crop, where the objects' size sets the scale
_OBJECT_CROP_SHARE, _CROP_JITTER = 0.7, 90
_MIN_VISIBILITY = 0.4
_LOG_ZOOM_STD = 0.1
_WHITE = (255, 255, 255)


class Sample(NamedTuple):
    """An RGB image, its boxes, and their labels from 1."""

    image: np.ndarray
    boxes: np.ndarray
    labels: np.ndarray


class InputTransform(NamedTuple):
    """A `Design`'s input side and shape, and the `zoom` that stands in for a missing side."""

    side: int | None
    square: bool
    zoom: float

    def resize(self, view: View) -> tuple[np.ndarray, Placement]:
        """The image as the network takes it, and where that lies in the view."""
        image = view.image()
        with reading(view.file_name):
            picture = Picture(image)
        if self.side:
            crop = (0, 0, *picture.shape[::-1])
            extent = boxes.sizes(crop)
            zoom = self.side / (extent if self.square else extent.min())
        else:
            crop = picture.foreground_box(_BAG_MARGIN)
            extent, zoom = boxes.sizes(crop), self.zoom
        size = np.rint(extent * zoom).clip(1, _MAX_SIDE).astype(int)
        resized = as_rgb(picture.resized(crop, (size[0], size[1])))
        if not self.square:
            resized = padded(resized, -(-size[::-1] // _SIZE_DIVISOR) * _SIZE_DIVISOR)
        return resized, Placement(np.array(crop[:2], float), size / extent, picture.shape)

    def sample(self, view: View, classes: Sequence[str]) -> Sample:
        """`resize`, with the true boxes."""
        image, placement = self.resize(view)
        truth = Targets.of(view, classes, placement)
        return Sample(image, truth.boxes + 0.5, truth.labels + 1)

    def augment(self, sample: Sample, rng: np.random.Generator) -> Sample:
        """Flipped and zoomed at random; without a side, also transposed and cropped."""
        size = np.array(sample.image.shape[1::-1])
        crop_size, centre = size, size / 2
        linear = np.diag(rng.choice([-1, 1], 2) * np.exp(rng.normal(0, _LOG_ZOOM_STD)))
        if not self.side:
            crop_size, centre = np.array([_CROP_SIZE] * 2), rng.uniform(0.2, 0.8, 2) * size
            linear = linear[:: rng.choice([-1, 1])]
            if len(sample.boxes) and rng.random() < _OBJECT_CROP_SHARE:
                centre = boxes.centres(rng.choice(sample.boxes))
                centre += rng.uniform(-_CROP_JITTER, _CROP_JITTER, 2)
        shift = crop_size / 2 - linear @ centre
        warp = np.column_stack([linear, shift + linear @ [0.5, 0.5] - 0.5])  # of pixel centres
        image = cv2.warpAffine(sample.image, warp, crop_size, borderValue=_WHITE)
        corners = sample.boxes.reshape(-1, 2, 2) @ linear.T + shift
        warped = np.sort(corners, axis=1).reshape(-1, 4)
        clipped = warped.clip(0, np.tile(crop_size, 2))
        kept = boxes.iou(clipped, warped) > _MIN_VISIBILITY
        return Sample(image, clipped[kept], sample.labels[kept])


def padded(image: np.ndarray, shape: Sequence[int] | np.ndarray) -> np.ndarray:
    """Grown to this (height, width) with air."""
    below, right = (int(wanted - side) for wanted, side in zip(shape, image.shape))
    return cv2.copyMakeBorder(image, 0, below, 0, right, cv2.BORDER_CONSTANT, value=_WHITE)
