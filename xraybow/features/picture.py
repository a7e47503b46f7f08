"""An image and what is derived from it, each part computed once, when it is first needed."""

from functools import cached_property

import cv2
import numpy as np

from xraybow import imaging
from xraybow._runtime.jit import compiled_fastmath
from xraybow.core.errors import InputError, require_positive
from xraybow.features.pyramid import Pyramid

_FULL_SCALES: tuple[int, ...] = (255, 4095, 16383, 65535)
_OVERSHOOT = 1.05  # air is noisy, and resampling rings
_AIR_TOLERANCE = 0.05
_MASK_CELL = 4
# The logarithm stops short of black, where noise would rule it.
_ATTENUATION = np.rint(255 * np.log(295 / (np.arange(256) + 40)) / np.log(295 / 40)).astype(
    np.uint8
)


def full_scale_of(image: np.ndarray) -> float:
    """The value of white: the first of 1 (floats), 255, 4095, 16383 and 65535 that holds it.

    16-bit images start from 4095. So a dark image keeps its darkness, and 12-bit data is
    not taken for a dark 16-bit image.
    """
    if image.dtype == np.uint8:
        return 255
    scales = _FULL_SCALES[1:] if image.dtype.itemsize == 2 else _FULL_SCALES
    if image.dtype.kind in "fb":
        scales = (1, *_FULL_SCALES)
    brightest = float(image.max())
    return next((scale for scale in scales if brightest <= scale * _OVERSHOOT), brightest)


class Picture:
    """What features are taken from. Pass one to several calls, and they share its pyramids.

    Parameters
    ----------
    image : grey, RGB or RGBA, of any numeric type. By default, the pseudo-colour of
        `low` and `high`.
    low, high : raw energy images of the same size. Only `espin` needs them.
    full_scale : the value of white in `low` and `high` if they are given, otherwise in
        `image`. By default it is the level of air in energy images, and `full_scale_of`
        other images.
    """

    def __init__(
        self,
        image: np.ndarray | None = None,
        low: np.ndarray | None = None,
        high: np.ndarray | None = None,
        full_scale: float | None = None,
    ) -> None:
        require_positive("full_scale", full_scale)
        self._pair, self._pair_scale = None, full_scale
        if low is not None and high is not None:
            imaging.require_same_shape(low, high)
            self._pair = _checked(low), _checked(high)
            image = imaging.pseudo_colour(low, high, full_scale) if image is None else image
            if np.shape(image)[:2] != np.shape(low):
                sizes = f"{np.shape(image)[:2]}, {np.shape(low)}"
                raise InputError(f"colour and energy images differ in shape: {sizes}")
            full_scale = None
        elif image is None or low is not None or high is not None:
            raise InputError("a picture needs an image, or both low and high energy images")
        pixels = _checked(image)
        self._pixels = pixels
        self._gain = 1 / (full_scale or full_scale_of(np.asarray(image)))
        self.shape: tuple[int, int] = pixels.shape[:2]

    @cached_property
    def grey(self) -> Pyramid:
        pixels = self._pixels if self._pixels.ndim == 2 else _luma(self._pixels)
        return Pyramid(pixels, self._gain)

    @cached_property
    def colour(self) -> Pyramid:
        pixels = self._pixels
        if pixels.ndim == 2:
            pixels = cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB)
        return Pyramid(pixels, self._gain)

    @cached_property
    def energies(self) -> Pyramid:
        if self._pair is None:
            raise InputError("espin needs low and high energy images, and this data has none")
        airs = (self._pair_scale or imaging.air_level(band) or 1 for band in self._pair)
        return Pyramid(cv2.merge([b / np.float32(air) for b, air in zip(self._pair, airs)]), 1)

    @cached_property
    def attenuation(self) -> np.ndarray:
        """Attenuation of red, green and blue as uint8, so that overlapping things about add up."""
        pixels = self._pixels
        if pixels.dtype != np.uint8 or self._gain != 1 / 255:
            pixels = cv2.convertScaleAbs(np.maximum(pixels, 0), alpha=255 * self._gain)
        dark = cv2.LUT(pixels, _ATTENUATION)
        return dark if dark.ndim == 3 else cv2.cvtColor(dark, cv2.COLOR_GRAY2RGB)

    @cached_property
    def _coarse(self) -> np.ndarray:
        """The darkest channel on a coarse grid, as a fraction of white."""
        cells = [-(-side // _MASK_CELL) for side in self.shape]
        # Linear at a factor of four reads the middle 2x2 of each cell, which is ample.
        coarse = cv2.resize(self._pixels, cells[::-1], interpolation=cv2.INTER_LINEAR)
        if coarse.ndim == 3:
            coarse = np.minimum(np.minimum(coarse[..., 0], coarse[..., 1]), coarse[..., 2])
        return coarse * np.float32(self._gain)

    @cached_property
    def contrast(self) -> float:
        """From the darkest to the brightest part, in pixel values. Thresholds are shares of it."""
        return min(max(float(np.ptp(self._coarse)), 1e-6), 1) / self._gain

    @cached_property
    def _occupied(self) -> np.ndarray:
        """Which cells of the coarse grid show something darker than empty belt."""
        air = min(float(self._coarse.max()), 1)
        return cv2.dilate((self._coarse < air - _AIR_TOLERANCE * abs(air)).view(np.uint8), None)

    def shows_something(self, xy: np.ndarray) -> np.ndarray:
        """Which of these points are on or beside the bag rather than on empty belt."""
        cells = self._occupied.shape[::-1]
        x, y = ((xy + 0.5) * np.divide(cells, self.shape[::-1])).astype(np.intp).T
        return self._occupied[y.clip(0, cells[1] - 1), x.clip(0, cells[0] - 1)] > 0

    def foreground_box(self, margin: int = 0) -> tuple[int, int, int, int]:
        """A box around everything but empty belt, grown by `margin` pixels."""
        x, y, width, height = cv2.boundingRect(self._occupied)
        cell = np.divide(self.shape, self._occupied.shape)[::-1]
        start = np.maximum(np.floor(cell * (x, y)) - margin, 0)
        stop = np.minimum(np.ceil(cell * (x + width, y + height)) + margin, self.shape[::-1])
        return int(start[0]), int(start[1]), int(stop[0]), int(stop[1])

    def resized(self, box: tuple[int, int, int, int], size: tuple[int, int]) -> "Picture":
        """This box of the picture, shrunk to `(width, height)`."""
        x0, y0, x1, y1 = box

        def shrink(pixels: np.ndarray) -> np.ndarray:
            return cv2.resize(pixels[y0:y1, x0:x1], size, interpolation=cv2.INTER_AREA)

        small = Picture(shrink(self._pixels), full_scale=1 / self._gain)
        if self._pair is not None:
            small._pair, small._pair_scale = tuple(cv2.split(shrink(self.energies.pixels))), 1
        return small


def as_picture(image: "np.ndarray | Picture", full_scale: float | None = None) -> Picture:
    """Wrap an array; leave a picture as it is."""
    return image if isinstance(image, Picture) else Picture(image, full_scale=full_scale)


def _checked(image: np.ndarray) -> np.ndarray:
    """The image as writable, contiguous uint8 or float32, `(h, w)` or `(h, w, 3)`."""
    image = np.asarray(image)
    channels = image.shape[2] if image.ndim == 3 else 1
    if image.ndim not in (2, 3) or channels not in (1, 3, 4) or image.size == 0:
        raise InputError(f"an image must be grey, RGB or RGBA, not of shape {image.shape}")
    if image.dtype.kind not in "biuf":
        raise InputError(f"an image must hold numbers, not {image.dtype}")
    if image.ndim == 3:
        image = image[..., 0] if channels == 1 else image[..., :3]
    imaging.require_finite(image)
    return np.require(image, np.uint8 if image.dtype == np.uint8 else np.float32, ["C", "W"])


@compiled_fastmath
def _luma(rgb: np.ndarray) -> np.ndarray:
    """Grey as float32. OpenCV would round it, or need a float copy of all three channels."""
    grey = np.empty(rgb.shape[:2], np.float32)
    values, out = rgb.reshape(-1), grey.reshape(-1)
    for i in range(len(out)):
        red, green, blue = values[3 * i], values[3 * i + 1], values[3 * i + 2]
        out[i] = np.float32(0.299) * red + np.float32(0.587) * green + np.float32(0.114) * blue
    return grey
