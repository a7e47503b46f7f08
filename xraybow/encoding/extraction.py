"""From a view to its descriptors, by a feature string, at a resolution that suits the data."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from xraybow.core import boxes
from xraybow.core.errors import InputError, reading, require_known
from xraybow.core.scan import Scan, View, class_names
from xraybow.features import DESCRIPTORS, DETECTORS, Frames, Picture, describe_many, detect, orient

_CELLS_PER_OBJECT = 18  # along the median diagonal of the smallest class
_CELLS_PER_IMAGE = 100  # along the longer side, where there are no boxes
_MAX_CELLS = 250  # along the side of a square of the image's area
_DENSE_PIXELS, _SPARSE_PIXELS = 4, 8  # working pixels per cell

DescriptorFunction = Callable[[np.ndarray, Frames], np.ndarray]
"""A user's own descriptor: from an image and frames in it to `(len(frames), size)` values."""
Feature = str | DescriptorFunction | tuple[str, DescriptorFunction]


class FeatureSet(NamedTuple):
    """One set of points, enlarged by `zoom`, and their descriptors.

    Each of `channels` gets a vocabulary, and lists the descriptors that are joined in it.
    """

    detector: str
    zoom: float
    channels: tuple[tuple[str, ...], ...]

    @property
    def descriptors(self) -> list[str]:
        return [name for channel in self.channels for name in channel]


class CustomFeatureSet(NamedTuple):
    """One set of points, enlarged by `zoom`, and a user's function that describes them."""

    detector: str
    zoom: float
    function: DescriptorFunction


def parse_feature(spec: str) -> tuple[FeatureSet, ...]:
    """Read the paper's notation. Descriptors without a detector are taken on a grid.

    >>> [tuple(each) for each in parse_feature("heslap-sift+cspin, cspin")]
    [('heslap', 1.0, (('sift',), ('cspin',))), ('grid', 1.0, (('cspin',),))]
    >>> tuple(*parse_feature("grid@2-sift:cspin"))
    ('grid', 2.0, (('sift', 'cspin'),))
    """
    parsed = []
    for part in spec.lower().replace(" ", "").split(","):
        points, _, names = part.rpartition("-")
        channels = tuple(tuple(channel.split(":")) for channel in names.split("+"))
        with reading(f"feature {spec!r}"):
            feature_set = FeatureSet(*_parse_points(points), channels)
            for name in feature_set.descriptors:
                require_known("descriptor", name, DESCRIPTORS)
        parsed.append(feature_set)
    return tuple(parsed)


def feature_sets_of(feature: Feature) -> tuple[FeatureSet | CustomFeatureSet, ...]:
    """What `BagOfWords`' setting `feature` asks for."""
    if isinstance(feature, str):
        return parse_feature(feature)
    match ("grid", feature) if callable(feature) else feature:
        case (str(points), function) if callable(function):
            return (CustomFeatureSet(*_parse_points(points.lower()), function),)
    raise InputError(
        f"feature must be a string, a function or a pair (detector, function), not {feature!r}"
    )


def _parse_points(points: str) -> tuple[str, float]:
    """The detector and the zoom of a string such as `heslap@2`."""
    detector, _, number = points.partition("@")
    require_known("detector", detector or "grid", DETECTORS)
    with reading("the number after @", ValueError):
        zoom = float(number or 1)
    if not 0 < zoom <= 100:
        raise InputError("the number after @ must be above 0 and at most 100")
    return detector or "grid", zoom


def choose_spacing(scans: Sequence[Scan]) -> int:
    """The pixels between dense points, from the size of the objects or else of the images."""
    views = [view for scan in scans for view in scan.views]
    shape = views[0].image().shape[:2]
    by_class = (np.vstack([view.boxes(label) for view in views]) for label in class_names(scans))
    diagonals = [np.median(boxes.diagonals(each)) for each in by_class if len(each)]
    spacing = min(diagonals) / _CELLS_PER_OBJECT if diagonals else max(shape) / _CELLS_PER_IMAGE
    finest = np.sqrt(np.prod(shape)) / _MAX_CELLS
    return max(round(spacing), round(finest), 2)


class LocalFeatures(NamedTuple):
    """Points in the user's pixels, with one array of descriptors per channel."""

    xy: np.ndarray
    descriptors: list[np.ndarray]


@dataclass(frozen=True)
class Extractor:
    """Describes views. `spacing` is the distance between dense points, in the user's pixels."""

    feature_sets: tuple[FeatureSet | CustomFeatureSet, ...]
    spacing: int

    def __call__(self, view: View) -> tuple[list[LocalFeatures], tuple[int, int]]:
        """The features of each set, and the view's (height, width)."""
        image, picture = self._load(view)
        cell = self.spacing
        # Only the bag is worked on. The crop is whole cells, so grid points sit mid-cell.
        x0, y0, x1, y1 = picture.foreground_box(margin=3 * cell)
        x0, y0 = x0 // cell * cell, y0 // cell * cell
        n_cells = np.array([(x1 - x0) // cell, (y1 - y0) // cell]).clip(1)
        crop = (x0, y0, x0 + n_cells[0] * cell, y0 + n_cells[1] * cell)

        by_resolution: dict[int, Picture] = {}
        features = []
        for feature_set in self.feature_sets:
            dense = DETECTORS[feature_set.detector].dense
            pixels = _DENSE_PIXELS if dense else min(max(cell, _DENSE_PIXELS), _SPARSE_PIXELS)
            if pixels not in by_resolution:
                by_resolution[pixels] = picture.resized(crop, tuple(n_cells * pixels))
            resized = by_resolution[pixels]
            frames = _frames(resized, feature_set, spacing=pixels if dense else None)
            zoom = np.float32(cell / pixels)
            xy = (frames.xy + 0.5) * zoom + np.array([x0, y0], np.float32)
            if isinstance(feature_set, CustomFeatureSet):
                in_image = Frames(xy - 0.5, frames.shape * zoom)
                descriptors = [_describe_custom(image, in_image, feature_set.function)]
            else:
                descriptors = _describe(resized, frames, feature_set)
            features.append(LocalFeatures(xy, descriptors))
        return features, picture.shape

    def _load(self, view: View) -> tuple[np.ndarray, Picture]:
        built_in = (each for each in self.feature_sets if isinstance(each, FeatureSet))
        if not any("espin" in each.descriptors for each in built_in):
            image = view.image()
            with reading(view.file_name):
                return image, Picture(image)
        if not {"low", "high"} <= set(view.bands):
            raise InputError(f"espin needs low and high energy images; {view.file_name} has none")
        bands = view.load(["colour", "low", "high"])
        image = bands["colour"]  # loading has applied the view's calibration
        with reading(view.file_name):
            return image, Picture(image, bands["low"], bands["high"], view.full_scale)


def _frames(
    picture: Picture, feature_set: FeatureSet | CustomFeatureSet, spacing: int | None
) -> Frames:
    frames = detect(picture, feature_set.detector, oriented=False, spacing=spacing)
    frames = Frames(frames.xy, frames.shape * feature_set.zoom)
    # Upright words also say on which side of an object they lie, which helps to place a box.
    if feature_set.detector == "grid":
        return frames
    needs_orientation = isinstance(feature_set, CustomFeatureSet) or any(
        DESCRIPTORS[name].uses_gradients for name in feature_set.descriptors
    )
    return orient(picture, frames) if needs_orientation else frames


def _describe(picture: Picture, frames: Frames, feature_set: FeatureSet) -> list[np.ndarray]:
    names = feature_set.descriptors
    by_name = dict(zip(names, describe_many(picture, frames, names)))
    by_channel = ([by_name[name] for name in channel] for channel in feature_set.channels)
    return [np.hstack(parts) if len(parts) > 1 else parts[0] for parts in by_channel]


def _describe_custom(image: np.ndarray, frames: Frames, function: DescriptorFunction) -> np.ndarray:
    if not len(frames):
        return np.empty((0, 0), np.float32)
    descriptors = function(image, frames)
    if not hasattr(descriptors, "__len__") or len(descriptors) != len(frames):
        raise InputError(
            f"the descriptor function must return one row for each of {len(frames)} frames"
        )
    return np.asarray(descriptors, np.float32).reshape(len(frames), -1)
