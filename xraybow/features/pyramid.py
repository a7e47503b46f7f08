"""An image at every blur, each level computed when it is first needed."""

from collections.abc import Iterator

import cv2
import numpy as np

from xraybow.features.blurring import blur
from xraybow.features.frames import Frames

LEVELS_PER_OCTAVE = 3
BASE_SIGMA = 1.6 * 2 ** (-1 / LEVELS_PER_OCTAVE)
"""The blur of each octave's level 0, in that octave's pixels."""
_SENSOR_SIGMA = 0.5


class Pyramid:
    """One image, `(h, w, channels)`, at every blur. `gain` times a pixel is 1 for white."""

    def __init__(self, pixels: np.ndarray, gain: float) -> None:
        self.pixels = pixels.reshape(*pixels.shape[:2], -1)
        self.gain = gain
        self.octaves = max(1, int(np.log2(min(pixels.shape[:2]))) - 2)
        self._levels: dict[tuple[int, int], np.ndarray] = {}
        self._halvings = {0: self.pixels}

    def level(self, octave: int, level: int) -> np.ndarray:
        """Every `2 ** octave`th pixel, as float32, blurred to `level_sigma(level)` of those."""
        if (octave, level) not in self._levels:
            if level > 0:
                extra = np.sqrt(level_sigma(level) ** 2 - level_sigma(level - 1) ** 2)
                image = blur(self.level(octave, level - 1), extra)
            elif octave > 0:
                finer = self.level(octave - 1, LEVELS_PER_OCTAVE)
                image = np.ascontiguousarray(finer[::2, ::2])
            else:
                extra = np.sqrt(BASE_SIGMA**2 - _SENSOR_SIGMA**2)
                image = blur(self.pixels, extra)
            self._levels[octave, level] = image
        return self._levels[octave, level]

    def halving(self, octave: int) -> np.ndarray:
        """Every `2 ** octave`th pixel, blurred only enough to subsample. Cheaper than `level`."""
        if octave not in self._halvings:
            half = cv2.pyrDown(self.halving(octave - 1))
            self._halvings[octave] = half.reshape(*half.shape[:2], -1)
        return self._halvings[octave]

    def assign(
        self, frames: Frames, smoothing: float | None
    ) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Group frames by the image that is blurred to `smoothing` times their scale.

        With `None`, by the halving whose pixels are about that scale apart. Yields the image,
        the frames' indices, and the frames in its pixels as `(n, 2, 3)` affine maps.
        """
        scales = np.maximum(frames.scale, 1e-6)
        per_octave = 1 if smoothing is None else LEVELS_PER_OCTAVE
        if smoothing is None:
            ranks = np.floor(np.log2(scales))
        else:
            ranks = np.rint(per_octave * np.log2(smoothing * scales / BASE_SIGMA))
        ranks = ranks.clip(0, per_octave * self.octaves - 1).astype(np.intp)
        maps = frames.maps
        for rank in np.flatnonzero(np.bincount(ranks)):
            octave, level = divmod(int(rank), per_octave)
            image = self.halving(octave) if smoothing is None else self.level(octave, level)
            members = np.flatnonzero(ranks == rank)
            yield image, members, maps[members] / np.float32(2**octave)


def level_sigma(level: float) -> float:
    """The blur of a level, in the pixels of its octave."""
    return BASE_SIGMA * 2 ** (level / LEVELS_PER_OCTAVE)
