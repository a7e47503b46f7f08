"""The Gaussian pyramids of many images in one block of memory, for kernels that read from any."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import cv2
import numpy as np

_GROWTH = 2**25
_OVERREAD = 8  # kernels read eight bytes at a time


class PackedPyramids(NamedTuple):
    """`table[image, level]` is the start in `pixels`, the height and the width of that image,
    halved `level` times. Every pixel is three bytes."""

    pixels: np.ndarray
    table: np.ndarray

    @classmethod
    def of(cls, pyramids: Iterable[list[np.ndarray]], capacity: float = math.inf) -> PackedPyramids:
        """Copy in pyramids until they fill `capacity` bytes."""
        pixels, used, table = np.empty(0, np.uint8), 0, []
        for pyramid in pyramids:
            places, needed = [], used + sum(image.size for image in pyramid) + _OVERREAD
            if not used:  # NumPy asks for huge pages for a large array, which speeds random reads
                pixels = np.empty(needed + (_GROWTH if capacity < math.inf else 0), np.uint8)
            elif needed > len(pixels):
                pixels.resize(needed + _GROWTH, refcheck=False)
            for image in pyramid:
                places.append((used, *image.shape[:2]))
                pixels[used : used + image.size] = image.reshape(-1)
                used += image.size
            table.append(places)
            if used > capacity:
                break
        pixels[used : used + _OVERREAD] = 0
        return cls(pixels[: used + _OVERREAD], np.array(table, np.int64))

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
