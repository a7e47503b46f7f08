"""The Gaussian scale space of an image (Lindeberg, 1998), sampled as in SIFT (Lowe, 2004).

Level `l` of octave `o` keeps every `2^o`th pixel, and is blurred to a total of
`BASE_SIGMA * 2^(l / 3)` of those pixels. Each level is computed when it is first needed.
"""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from xraybow.features.blurring import blur
from xraybow.features.frames import Frames

LEVELS_PER_OCTAVE = 3
BASE_SIGMA = 1.6 * 2 ** (-1 / LEVELS_PER_OCTAVE)
"""The blur of each octave's level 0, in that octave's pixels."""
_SENSOR_SIGMA = 0.5  # the blur that the input is taken to have already


class FrameGroup(NamedTuple):
    """Frames that are measured on one `image`: their indices, and `(n, 2, 3)` maps into it."""

    image: np.ndarray
    indices: np.ndarray
    maps: np.ndarray


class ScaleSpace:
    """One image, `(height, width, channels)`, at every blur. `gain` times white is 1."""

    def __init__(self, pixels: np.ndarray, gain: float) -> None:
        self.pixels = np.atleast_3d(pixels)
        self.gain = gain
        self.n_octaves = max(1, int(np.log2(min(pixels.shape[:2]))) - 2)
        self._levels: dict[tuple[int, int], np.ndarray] = {}
        self._downsampled = {0: self.pixels}

    def level(self, octave: int, level: int) -> np.ndarray:
        """Every `2 ** octave`th pixel, as float32, blurred to `level_sigma(level)` of those."""
        if (octave, level) not in self._levels:
            if level > 0:
                increment = np.sqrt(level_sigma(level) ** 2 - level_sigma(level - 1) ** 2)
                image = blur(self.level(octave, level - 1), increment)
            elif octave > 0:
                finer = self.level(octave - 1, LEVELS_PER_OCTAVE)
                image = np.ascontiguousarray(finer[::2, ::2])
            else:
                increment = np.sqrt(BASE_SIGMA**2 - _SENSOR_SIGMA**2)
                image = blur(self.pixels, increment)
            self._levels[octave, level] = image
        return self._levels[octave, level]

    def downsampled(self, octave: int) -> np.ndarray:
        """Every `2 ** octave`th pixel, blurred only against aliasing. Cheaper than `level`."""
        if octave not in self._downsampled:
            self._downsampled[octave] = np.atleast_3d(cv2.pyrDown(self.downsampled(octave - 1)))
        return self._downsampled[octave]

    def group_by_level(self, frames: Frames, smoothing: float) -> Iterator[FrameGroup]:
        """Group frames by the level that is blurred to `smoothing` times their scale."""
        sigmas = smoothing * np.maximum(frames.scale, 1e-6)
        nearest = np.rint(LEVELS_PER_OCTAVE * np.log2(sigmas / BASE_SIGMA))
        maps = frames.maps
        for index, indices in _groups(nearest, LEVELS_PER_OCTAVE * self.n_octaves):
            octave, level = divmod(index, LEVELS_PER_OCTAVE)
            image = self.level(octave, level)
            yield FrameGroup(image, indices, maps[indices] / np.float32(2**octave))

    def group_by_octave(self, frames: Frames) -> Iterator[FrameGroup]:
        """Group frames by the `downsampled` image whose pixels are about their scale apart."""
        octaves = np.floor(np.log2(np.maximum(frames.scale, 1e-6)))
        maps = frames.maps
        for octave, indices in _groups(octaves, self.n_octaves):
            image = self.downsampled(octave)
            yield FrameGroup(image, indices, maps[indices] / np.float32(2**octave))


def level_sigma(level: float) -> float:
    """The blur of a level, in the pixels of its octave."""
    return BASE_SIGMA * 2 ** (level / LEVELS_PER_OCTAVE)


def _groups(keys: np.ndarray, count: int) -> Iterator[tuple[int, np.ndarray]]:
    """Each key that occurs, once clipped to `range(count)`, and where it occurs."""
    keys = keys.clip(0, count - 1).astype(np.intp)
    for key in np.flatnonzero(np.bincount(keys)):
        yield int(key), np.flatnonzero(keys == key)
