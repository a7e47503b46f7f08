"""What the training scans look like: their brightness, polarity, palette and size.

Each statistic belongs to the scanner and its software rather than to the bag. Each limit lies well
beyond the training scans, and further when they are few.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from xraybow.screening.histograms import HistogramTest

_SAMPLE_SIDE, _SHARPNESS_ROWS = 96, 32
_AIR_SHARE = 0.02  # of an image, at least, shows empty belt
_BLANK_CONTRAST, _PLAIN_CONTRAST = 15, 40  # of 255
_BAG_LEVEL = 215  # of 255, in the darkest channel, once air is white
_TOO_DARK_FOR_HUE, _LEAST_SATURATION = 50, 20  # of 255
_LEAST_COLOURED_SAMPLES = 50
_TONES, _HUES, _SHADES = 16, 24, 10
_INVERSION = np.arange(_TONES)[None, ::-1]
# Every turn of the hues by 45 degrees or more, and every reflection. BGR for RGB is one of those.
_HUE_CHANGES = np.array(
    [np.roll(np.arange(_HUES), turn) for turn in range(3, _HUES - 2)]
    + [np.roll(np.arange(_HUES)[::-1], turn) for turn in range(_HUES)]
)
_TAIL = 0.005  # the share of training scans that may lie beyond a limit, before its margin
_DIM, _SMALL, _SMALL_BAG, _LARGE, _SOFT = 0.75, 0.85, 0.95, 2.0, 0.85  # margins, as factors
_SMALL_OF_MEDIAN, _LARGE_OF_MEDIAN = 0.55, 2.5  # for a scanner whose images have one size
_SOFT_OF_MEDIAN = 1.5
_BLACK_LINES_MARGIN = 0.05


def sample(image: np.ndarray, full_scale: float) -> np.ndarray:
    """A grid of an image's pixels, as 8-bit RGB."""
    grid = cv2.resize(image, (_SAMPLE_SIDE, _SAMPLE_SIDE), interpolation=cv2.INTER_NEAREST)
    if grid.dtype != np.uint8:
        grid = cv2.convertScaleAbs(np.maximum(grid, 0), alpha=255 / full_scale)
    return grid if grid.ndim == 3 else cv2.cvtColor(grid, cv2.COLOR_GRAY2RGB)


def is_blank(image: np.ndarray, grid: np.ndarray, full_scale: float) -> bool:
    """Whether the image shows nothing but noise and stuck pixels. `grid` is its `sample`."""

    def contrast(pixels: np.ndarray, window: int) -> float:
        return max(np.ptp(channel) for channel in cv2.split(cv2.medianBlur(pixels, window)))

    if contrast(grid, 3) > _PLAIN_CONTRAST:
        return False
    # A small object can lie between the samples.
    return contrast(cv2.convertScaleAbs(image, alpha=255 / full_scale), 5) <= _BLANK_CONTRAST


class ImageStatistics(NamedTuple):
    """What `Appearance` needs to know of one image.

    Attributes
    ----------
    air : the red, green and blue of empty belt, out of 255.
    tones : the histogram of luma, between the image's own darkest and brightest.
    colours : the histogram of value, saturation and hue, or `None` with too little colour.
    shape : the image's (height, width).
    bag_size : the square root of the bag's area, in pixels.
    sharpness : the change from pixel to pixel, in per cent of the change over four pixels.
    black_lines : the share of rows, or of columns, that are black from end to end.
    attenuation : how dark each sample is, from 0 for air to 255.
    """

    air: np.ndarray
    tones: np.ndarray
    colours: np.ndarray | None
    shape: tuple[int, int]
    bag_size: float
    sharpness: float
    black_lines: float
    attenuation: np.ndarray

    @classmethod
    def of(cls, image: np.ndarray, grid: np.ndarray) -> ImageStatistics:
        """From an image and its `sample`."""
        shape = image.shape[0], image.shape[1]
        air = np.array([_bright_level(grid, channel) for channel in range(3)], np.float32)
        balanced = cv2.transform(grid, np.diag(255 / np.maximum(air, 1)))
        luma = cv2.cvtColor(grid, cv2.COLOR_RGB2GRAY)
        darkest, brightest, _, _ = cv2.minMaxLoc(luma)
        tones = cv2.calcHist([luma], [0], None, [_TONES], [darkest, brightest + 1]).ravel()
        tones *= brightest - darkest > _PLAIN_CONTRAST  # a nearly empty belt shows no polarity
        empty = cv2.countNonZero(cv2.inRange(balanced, (_BAG_LEVEL,) * 3, (255,) * 3))
        bag_size = math.sqrt(math.prod(shape) * (1 - empty / luma.size))
        black_lines = max(float(np.mean(luma.max(axis=axis) == 0)) for axis in (0, 1))
        attenuation = ~cv2.cvtColor(balanced, cv2.COLOR_RGB2GRAY)
        return cls(
            air=air,
            tones=tones / luma.size,
            colours=_colour_histogram(balanced, luma),
            shape=shape,
            bag_size=bag_size,
            sharpness=_sharpness(image),
            black_lines=black_lines,
            attenuation=attenuation,
        )

    @property
    def size(self) -> float:
        """The square root of the image's area, in pixels."""
        return math.sqrt(math.prod(self.shape))


class Appearance(NamedTuple):
    """The limits within which an image is like the training images. See `ImageStatistics`.

    Size alone does not show the resolution, since crops and bags vary. So an image far below the
    `median_size` must also show a bag of `min_bag_size`, and one well above it must have
    `min_sharpness`.
    """

    min_air: np.ndarray
    tones: HistogramTest
    colours: HistogramTest | None
    min_size: float
    max_size: float
    median_size: float
    min_bag_size: float
    min_sharpness: float
    max_black_lines: float

    @classmethod
    def of(cls, images: Sequence[ImageStatistics]) -> Appearance:
        """Fit the limits to a sample of the training images."""
        sizes = [image.size for image in images]
        median = float(np.median(sizes))
        coloured = [image.colours for image in images if image.colours is not None]
        black_lines = np.quantile([image.black_lines for image in images], 1 - _TAIL)
        return cls(
            min_air=_DIM * np.array([_lowest(c) for c in zip(*(image.air for image in images))]),
            tones=HistogramTest.of(np.array([image.tones for image in images]), _INVERSION),
            colours=HistogramTest.of(np.array(coloured), _HUE_CHANGES) if coloured else None,
            min_size=min(_SMALL * _lowest(sizes), _SMALL_OF_MEDIAN * median),
            max_size=max(_LARGE * _highest(sizes), _LARGE_OF_MEDIAN * median),
            median_size=median,
            min_bag_size=_SMALL_BAG * _lowest([image.bag_size for image in images]),
            min_sharpness=_SOFT * _lowest([image.sharpness for image in images]),
            max_black_lines=float(black_lines) + _BLACK_LINES_MARGIN,
        )

    def with_wider_sizes(self, factor: float) -> Appearance:
        """The same limits, but for images that may be this much smaller or larger."""
        return self._replace(
            min_size=self.min_size / factor,
            max_size=self.max_size * factor,
            min_bag_size=self.min_bag_size / factor,
            min_sharpness=0.0,
        )

    def fault(self, image: ImageStatistics) -> str | None:
        """How the image differs from the training images, if it does."""
        _, inverted = self.tones.exceeded(image.tones, _INVERSION)
        if inverted:
            return "looks inverted: light and dark are the reverse of the training scans'"
        if image.black_lines > self.max_black_lines:
            return f"{image.black_lines:.0%} of its lines are black, as if a part were missing"
        if (image.air < self.min_air).all():
            return (
                f"is dimmer than the training scans: air is {image.air.mean() / 255:.0%} of white"
            )
        if (image.air < self.min_air).any():
            return "is in another palette than the training scans: its background is coloured"
        if self.colours is not None and image.colours is not None:
            unseen, shifted = self.colours.exceeded(image.colours, _HUE_CHANGES)
            if unseen or shifted:
                return "is in another palette than the training scans, or in BGR order"
        return self._resolution_fault(image)

    def _resolution_fault(self, image: ImageStatistics) -> str | None:
        small = image.size < _SMALL_OF_MEDIAN * self.median_size
        if image.size < self.min_size or (small and image.bag_size < self.min_bag_size):
            comparison = "far smaller"
        elif image.size > self.max_size:
            comparison = "far larger"
        elif (
            image.size > _SOFT_OF_MEDIAN * self.median_size and image.sharpness < self.min_sharpness
        ):
            comparison = "larger and far softer"
        else:
            return None
        return (
            f"at {image.shape[1]}x{image.shape[0]} it is {comparison} than the training scans; "
            "state its resolution with --scale"
        )


def _sharpness(image: np.ndarray) -> float:
    """A ramp, as enlarging makes of every edge, has 25; noise has 100."""
    rows = np.ascontiguousarray(image[:: max(len(image) // _SHARPNESS_ROWS, 1)])
    if rows.shape[1] <= 4:
        return 100.0
    near, far = (cv2.norm(rows[:, step:], rows[:, :-step], cv2.NORM_L1) for step in (1, 4))
    return 100 * near / far if far else 100.0


def _bright_level(grid: np.ndarray, channel: int) -> int:
    counts = cv2.calcHist([grid], [channel], None, [256], [0, 256]).ravel().cumsum()
    return int(counts.searchsorted((1 - _AIR_SHARE) * counts[-1]))


def _colour_histogram(balanced: np.ndarray, luma: np.ndarray) -> np.ndarray | None:
    hsv = cv2.cvtColor(balanced, cv2.COLOR_RGB2HSV)
    light_enough = cv2.compare(luma, _TOO_DARK_FOR_HUE, cv2.CMP_GE)
    ranges = [_TOO_DARK_FOR_HUE, 256, _LEAST_SATURATION, 256, 0, 180]
    counts = cv2.calcHist([hsv], [2, 1, 0], light_enough, [_SHADES, _SHADES, _HUES], ranges)
    total = counts.sum()
    return np.asarray(counts) / total if total >= _LEAST_COLOURED_SAMPLES else None


def _lowest(values: Sequence[float]) -> float:
    """A low quantile of positive values, moved down by what so few values may have missed."""
    return math.exp(_extreme(np.log(np.maximum(values, 1)), -1))


def _highest(values: Sequence[float]) -> float:
    return math.exp(_extreme(np.log(np.maximum(values, 1)), 1))


def _extreme(values: np.ndarray, direction: int) -> float:
    unseen = min(24 / len(values), 3) * values.std()
    return float(np.quantile(values, 0.5 + direction * (0.5 - _TAIL)) + direction * unseen)
