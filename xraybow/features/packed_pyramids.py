"""Many images and their halvings in one block of memory, for kernels that read from any."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import cv2
import numpy as np

_OVERREAD = 8  # kernels read eight bytes at a time


class PackedPyramids(NamedTuple):
    """`table[image, level]` is the start in `pixels`, the height and the width of that image,
    halved `level` times. Every pixel is three bytes."""

    pixels: np.ndarray
    table: np.ndarray

    @classmethod
    def of(
        cls, pyramids: Iterable[list[np.ndarray]], capacity: float = math.inf
    ) -> "PackedPyramids":
        """Copy in pyramids until they fill `capacity` bytes."""
        pixels, table = bytearray(), []
        for pyramid in pyramids:
            places = []
            for image in pyramid:
                places.append((len(pixels), *image.shape[:2]))
                pixels += np.ascontiguousarray(image).data
            table.append(places)
            if len(pixels) > capacity:
                break
        pixels += bytes(_OVERREAD)
        return cls(np.frombuffer(pixels, np.uint8), np.array(table, np.int64))

    def image(self, index: int, level: int) -> np.ndarray:
        """One level, as `(height, width, 3)`."""
        start, height, width = self.table[index, level]
        return self.pixels[start : start + height * width * 3].reshape(height, width, 3)


def gaussian_pyramid(image: np.ndarray, levels: int) -> list[np.ndarray]:
    """The image and `levels - 1` halvings, each at least two pixels a side."""
    pyramid: list[np.ndarray] = []
    for _ in range(levels):
        image = cv2.pyrDown(image) if pyramid else image
        if min(image.shape[:2]) < 2:
            image = cv2.copyMakeBorder(image, 0, 1, 0, 1, cv2.BORDER_REPLICATE)
        pyramid.append(image)
    return pyramid
