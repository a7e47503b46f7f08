"""An image and what is derived from it, each part computed once, when it is first needed."""

from functools import cached_property

import cv2
import numpy as np

from xraybow import imaging
from xraybow._runtime.jit import compiled_fastmath
from xraybow.core.errors import InputError, require_positive
from xraybow.features.scale_space import ScaleSpace

_FULL_SCALES: tuple[int, ...] = (255, 4095, 16383, 65535)
_OVERSHOOT = 1.05  # air is noisy, and resampling rings
_MAX_STUCK_SHARE = 0.01
_AIR_TOLERANCE = 0.05
_MASK_CELL = 4
# The logarithm stops short of black, where noise would rule it.
_BLACK_OFFSET = 40
_WHITE = 255 + _BLACK_OFFSET
_ATTENUATION_TABLE = np.rint(
    255 * np.log(_WHITE / (np.arange(256) + _BLACK_OFFSET)) / np.log(_WHITE / _BLACK_OFFSET)
).astype(np.uint8)
_MAX_LINEAR_REDUCTION = 1.5  # beyond this, linear interpolation alone aliases


def full_scale_of(image: np.ndarray) -> float:
    """The value of white: the first of 1 (floats), 255, 4095, 16383 and 65535 that holds it.

    16-bit images start from 4095. So a dark image keeps its darkness, and 12-bit data is
    not taken for a dark 16-bit image. A few stuck pixels above a scale do not rule it out.
    """
    if image.dtype == np.uint8:
        return 255
    scales = _FULL_SCALES[1:] if image.dtype.itemsize == 2 else _FULL_SCALES
    if image.dtype.kind in "fb":
        scales = (1, *_FULL_SCALES)
    brightest = float(image.max())
    for scale in scales:
        if brightest <= scale * _OVERSHOOT or _only_stuck_pixels_exceed(image, scale):
            return scale
    return brightest


def _only_stuck_pixels_exceed(image: np.ndarray, scale: float) -> bool:
    """Whether few pixels lie above this scale, and many are bright in it, as air would be."""
    few = _MAX_STUCK_SHARE * image.size
    above = np.count_nonzero(image > scale * _OVERSHOOT)
    return bool(above <= few and np.count_nonzero(image > scale / 2) - above > few)


class Picture:
    """An image with its scale spaces. Calls that are given one picture share them.

    Parameters
    ----------
    image : ndarray of shape (height, width) or (height, width, channels), optional
        Grey, RGB or RGBA, of any numeric type. By default, the pseudo-colour of `low` and `high`.
    low, high : ndarray of shape (height, width), optional
        Raw energy images. Only `espin` needs them.
    full_scale : float, optional
        The value of white in `low` and `high` if they are given, otherwise in `image`. By default
        it is the level of air in energy images, and `full_scale_of` other images.
    calibration : imaging.Calibration, optional
        The machine's material curves, for the pseudo-colour that stands in for a missing `image`.

    Attributes
    ----------
    shape : tuple of 2 ints
        The image's (height, width).
    """

    def __init__(
        self,
        image: np.ndarray | None = None,
        low: np.ndarray | None = None,
        high: np.ndarray | None = None,
        full_scale: float | None = None,
        calibration: imaging.Calibration | None = None,
    ) -> None:
        require_positive("full_scale", full_scale)
        self._energy_images: tuple[np.ndarray, ...] | None = None
        self._energy_scale = full_scale
        if low is not None and high is not None:
            imaging.require_same_shape(low, high)
            self._energy_images = _checked(low), _checked(high)
            if image is None:
                image = imaging.pseudo_colour(low, high, full_scale, calibration)
            if np.shape(image)[:2] != np.shape(low):
                sizes = f"{np.shape(image)[:2]}, {np.shape(low)}"
                raise InputError(f"colour and energy images differ in shape: {sizes}")
            full_scale = None
        elif image is None or low is not None or high is not None:
            raise InputError("a picture needs an image, or both low and high energy images")
        self._pixels = _checked(image)
        if full_scale is None:
            full_scale = full_scale_of(np.asarray(image))
            if self._pixels.dtype != np.uint8 and self._pixels.max() > full_scale * _OVERSHOOT:
                self._pixels = np.minimum(self._pixels, np.float32(full_scale))  # stuck pixels
        self._gain = 1 / full_scale
        self.shape: tuple[int, int] = self._pixels.shape[:2]

    @cached_property
    def grey(self) -> ScaleSpace:
        """The scale space of the luma."""
        pixels = self._pixels if self._pixels.ndim == 2 else _luma(self._pixels)
        return ScaleSpace(pixels, self._gain)

    @cached_property
    def colour(self) -> ScaleSpace:
        """The scale space of red, green and blue."""
        pixels = self._pixels
        if pixels.ndim == 2:
            pixels = cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB)
        return ScaleSpace(pixels, self._gain)

    @cached_property
    def energies(self) -> ScaleSpace:
        """The scale space of the low and high transmittance."""
        if self._energy_images is None:
            raise InputError("espin needs low and high energy images, and this data has none")
        transmittances = []
        for band in self._energy_images:
            air = self._energy_scale or imaging.air_level(band) or 1
            transmittances.append(band / np.float32(air))
        return ScaleSpace(cv2.merge(transmittances), gain=1)

    @cached_property
    def attenuation(self) -> np.ndarray:
        """Attenuation of red, green and blue as uint8, so that overlapping things about add up."""
        pixels = self._pixels
        if pixels.dtype != np.uint8 or self._gain != 1 / 255:
            pixels = cv2.convertScaleAbs(np.maximum(pixels, 0), alpha=255 * self._gain)
        mapped = cv2.LUT(pixels, _ATTENUATION_TABLE)
        return mapped if mapped.ndim == 3 else cv2.cvtColor(mapped, cv2.COLOR_GRAY2RGB)

    @cached_property
    def _thumbnail(self) -> np.ndarray:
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
        return min(max(float(np.ptp(self._thumbnail)), 1e-6), 1) / self._gain

    @cached_property
    def _foreground_mask(self) -> np.ndarray:
        """Which cells of the coarse grid show something darker than empty belt."""
        air = min(float(self._thumbnail.max()), 1)
        darker = self._thumbnail < air - _AIR_TOLERANCE * abs(air)
        return cv2.dilate(darker.view(np.uint8), None)

    def is_foreground(self, xy: np.ndarray) -> np.ndarray:
        """Which of these points are on or beside the bag rather than on empty belt."""
        cells = self._foreground_mask.shape[::-1]
        x, y = ((xy + 0.5) * np.divide(cells, self.shape[::-1])).astype(np.intp).T
        return self._foreground_mask[y.clip(0, cells[1] - 1), x.clip(0, cells[0] - 1)] > 0

    def foreground_box(self, margin: int = 0) -> tuple[int, int, int, int]:
        """A box around everything but empty belt, grown by `margin` pixels."""
        x, y, width, height = cv2.boundingRect(self._foreground_mask)
        cell = np.divide(self.shape, self._foreground_mask.shape)[::-1]
        start = np.maximum(np.floor(cell * (x, y)) - margin, 0)
        stop = np.minimum(np.ceil(cell * (x + width, y + height)) + margin, self.shape[::-1])
        return int(start[0]), int(start[1]), int(stop[0]), int(stop[1])

    def resized(
        self, box: tuple[int, int, int, int], size: tuple[int, int], fast: bool = False
    ) -> Picture:
        """Crop to `box` and resize to `(width, height)`, by averaging over each pixel's area.

        `fast` approximates that average in about a third of the time.
        """
        x0, y0, x1, y1 = box
        resize = _fast_area_resize if fast else _area_resize
        resized = Picture(resize(self._pixels[y0:y1, x0:x1], size), full_scale=1 / self._gain)
        if self._energy_images is not None:
            resized._energy_images = cv2.split(resize(self.energies.pixels[y0:y1, x0:x1], size))
            resized._energy_scale = 1
        return resized


def as_picture(image: np.ndarray | Picture, full_scale: float | None = None) -> Picture:
    """Wrap an array; leave a picture as it is."""
    return image if isinstance(image, Picture) else Picture(image, full_scale=full_scale)


def _area_resize(pixels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)


def _fast_area_resize(pixels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Interpolate to a power of two times `size`, then halve: OpenCV vectorises both steps."""
    width, height = size
    reduction = min(pixels.shape[1] / width, pixels.shape[0] / height)
    if reduction <= 1:
        return _area_resize(pixels, size)
    octaves = max(int(np.log2(reduction)), int(reduction > _MAX_LINEAR_REDUCTION))
    pixels = cv2.resize(pixels, (width << octaves, height << octaves))
    for octave in reversed(range(octaves)):
        pixels = _area_resize(pixels, (width << octave, height << octave))
    return pixels


def grey_or_rgb(image: np.ndarray) -> np.ndarray:
    """The image as `(h, w)` or `(h, w, 3)`. Refuses other shapes, and all but finite numbers."""
    image = np.asarray(image)
    channels = image.shape[2] if image.ndim == 3 else 1
    if image.ndim not in (2, 3) or channels not in (1, 3, 4) or image.size == 0:
        raise InputError(f"an image must be grey, RGB or RGBA, not of shape {image.shape}")
    if image.dtype.kind not in "biuf":
        raise InputError(f"an image must hold numbers, not {image.dtype}")
    if image.ndim == 3:
        image = image[..., 0] if channels == 1 else image[..., :3]
    imaging.require_finite(image)
    return image


def _checked(image: np.ndarray) -> np.ndarray:
    """The image as writable, contiguous uint8 or float32, `(h, w)` or `(h, w, 3)`."""
    image = grey_or_rgb(image)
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
