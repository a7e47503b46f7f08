"""Scans as a network's input."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from xraybow.core import boxes
from xraybow.core.errors import reading
from xraybow.core.scan import View
from xraybow.detection.canvas import Placement
from xraybow.detection.targets import Targets
from xraybow.features import Picture
from xraybow.features.drawing import as_rgb

_STRIDE = 32
_WINDOW = 256  # the side of a training window, where the objects' size sets the scale
_ON_OBJECT, _LEAST_VISIBLE = 0.7, 0.4
_ZOOM_SPREAD = 0.1


class Sample(NamedTuple):
    """An RGB image, its boxes, and their labels from 1."""

    image: np.ndarray
    boxes: np.ndarray
    labels: np.ndarray


class Framing(NamedTuple):
    """A `Design`'s side and shape, and the `zoom` that stands in for a missing side."""

    side: int | None
    square: bool
    zoom: float

    def frame(self, view: View) -> tuple[np.ndarray, Placement]:
        """The image as the network takes it."""
        image = view.image()
        with reading(view.file_name):
            picture = Picture(image)
        crop = (0, 0, *picture.shape[::-1]) if self.side else picture.foreground_box(margin=16)
        extent = boxes.sizes(crop)
        zoom = self.side / (extent if self.square else extent.min()) if self.side else self.zoom
        size = np.rint(extent * zoom).clip(1, 4096).astype(int)
        part = as_rgb(picture)[crop[1] : crop[3], crop[0] : crop[2]]
        small = cv2.resize(part, size, interpolation=cv2.INTER_AREA)
        placement = Placement(np.array(crop[:2], float), size / extent, picture.shape)
        return small if self.square else padded(
            small, -(-size[::-1] // _STRIDE) * _STRIDE
        ), placement

    def sample(self, view: View, classes: Sequence[str]) -> Sample:
        """`frame`, with the true boxes."""
        image, placement = self.frame(view)
        truth = Targets.of(view, classes, placement)
        return Sample(image, truth.boxes + 0.5, truth.labels + 1)

    def distort(self, sample: Sample, random: np.random.Generator) -> Sample:
        """Flipped and zoomed, and without a side, also transposed and cut to a window."""
        size = np.array(sample.image.shape[1::-1])
        window, focus = size, size / 2
        linear = np.diag(random.choice([-1, 1], 2) * np.exp(random.normal(0, _ZOOM_SPREAD)))
        if not self.side:
            window, focus = np.array([_WINDOW, _WINDOW]), random.uniform(0.2, 0.8, 2) * size
            linear = linear[:: random.choice([-1, 1])]
            if len(sample.boxes) and random.random() < _ON_OBJECT:
                focus = boxes.centres(random.choice(sample.boxes)) + random.uniform(-90, 90, 2)
        shift = window / 2 - linear @ focus
        move = np.column_stack([linear, shift + linear @ [0.5, 0.5] - 0.5])
        image = cv2.warpAffine(sample.image, move, window, borderValue=(255, 255, 255))
        moved = np.sort(sample.boxes.reshape(-1, 2, 2) @ linear.T + shift, axis=1).reshape(-1, 4)
        inside = moved.clip(0, np.tile(window, 2))
        kept = boxes.iou(inside, moved) > _LEAST_VISIBLE
        return Sample(image, inside[kept], sample.labels[kept])


def padded(image: np.ndarray, shape: Sequence[int] | np.ndarray) -> np.ndarray:
    """Grown to this (height, width) with air."""
    below, right = (int(wanted - side) for wanted, side in zip(shape, image.shape))
    return cv2.copyMakeBorder(image, 0, below, 0, right, cv2.BORDER_CONSTANT, value=(255,) * 3)
