"""From a view to its descriptors, by a feature string, at a resolution that suits the data."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from xraybow.core import boxes
from xraybow.core.errors import InputError, reading, require_known
from xraybow.core.scan import Scan, View, class_names
from xraybow.features import DESCRIPTORS, DETECTORS, Frames, Picture, describe_many, detect, orient

_CELLS_PER_OBJECT = 18  # along the median diagonal of the smallest class
_CELLS_PER_IMAGE = 100  # along the longer side, where there are no boxes
_MOST_CELLS = 250  # along the side of a square of the image's area
_DENSE_PIXELS, _SPARSE_PIXELS = 4, 8  # working pixels per cell


class Source(NamedTuple):
    """One set of points, enlarged by `zoom`, and their descriptors.

    Each of `channels` gets a vocabulary, and lists the descriptors that are joined in it.
    """

    detector: str
    zoom: float
    channels: tuple[tuple[str, ...], ...]

    @property
    def descriptors(self) -> list[str]:
        return [name for channel in self.channels for name in channel]


def parse_feature(spec: str) -> tuple[Source, ...]:
    """Read the paper's notation. Descriptors without a detector are taken on a grid.

    >>> [tuple(source) for source in parse_feature("heslap-sift+cspin, cspin")]
    [('heslap', 1.0, (('sift',), ('cspin',))), ('grid', 1.0, (('cspin',),))]
    >>> tuple(*parse_feature("grid@2-sift:cspin"))
    ('grid', 2.0, (('sift', 'cspin'),))
    """
    sources = []
    for part in spec.lower().replace(" ", "").split(","):
        points, _, names = part.rpartition("-")
        detector, _, zoom = points.partition("@")
        with reading(f"feature {spec!r}", ValueError):
            channels = tuple(tuple(channel.split(":")) for channel in names.split("+"))
            source = Source(detector or "grid", float(zoom or 1), channels)
            require_known("detector", source.detector, DETECTORS)
            for name in source.descriptors:
                require_known("descriptor", name, DESCRIPTORS)
            if not 0 < source.zoom <= 100:
                raise InputError("the number after @ must be above 0 and at most 100")
        sources.append(source)
    return tuple(sources)


def choose_spacing(scans: Sequence[Scan]) -> int:
    """The pixels between dense points, from the size of the objects or else of the images."""
    views = [view for scan in scans for view in scan.views]
    shape = views[0].image().shape[:2]
    by_class = (np.vstack([view.boxes(label) for view in views]) for label in class_names(scans))
    diagonals = [np.median(boxes.diagonals(each)) for each in by_class if len(each)]
    spacing = min(diagonals) / _CELLS_PER_OBJECT if diagonals else max(shape) / _CELLS_PER_IMAGE
    return max(round(spacing), round(np.sqrt(np.prod(shape)) / _MOST_CELLS), 2)


class Described(NamedTuple):
    """Points in the user's pixels, with one array of descriptors per channel."""

    xy: np.ndarray
    descriptors: list[np.ndarray]


@dataclass(frozen=True)
class Extractor:
    """Describes views. `spacing` is the distance between dense points, in the user's pixels."""

    sources: tuple[Source, ...]
    spacing: int

    def __call__(self, view: View) -> tuple[list[Described], tuple[int, int]]:
        """The points of each source, and the view's (height, width)."""
        picture = self._load(view)
        cell = self.spacing
        # Only the bag is worked on. The crop is whole cells, so grid points sit mid-cell.
        x0, y0, x1, y1 = picture.foreground_box(margin=3 * cell)
        x0, y0 = x0 // cell * cell, y0 // cell * cell
        cells = np.array([(x1 - x0) // cell, (y1 - y0) // cell]).clip(1)
        crop = (x0, y0, x0 + cells[0] * cell, y0 + cells[1] * cell)

        working: dict[int, Picture] = {}
        found = []
        for source in self.sources:
            dense = DETECTORS[source.detector].dense
            pixels = _DENSE_PIXELS if dense else min(max(cell, _DENSE_PIXELS), _SPARSE_PIXELS)
            if pixels not in working:
                working[pixels] = picture.resized(crop, tuple(cells * pixels))
            xy, channels = _describe(working[pixels], source, pixels if dense else None)
            xy = (xy + 0.5) * np.float32(cell / pixels) + np.array([x0, y0], np.float32)
            found.append(Described(xy, channels))
        return found, picture.shape

    def _load(self, view: View) -> Picture:
        bands = ["colour"]
        if any("espin" in source.descriptors for source in self.sources):
            if not {"low", "high"} <= set(view.bands):
                raise InputError(
                    f"espin needs low and high energy images; {view.file_name} has none"
                )
            bands += ["low", "high"]
        images = view.load(bands)
        with reading(view.file_name):
            if len(bands) == 1:
                return Picture(images["colour"])
            return Picture(images["colour"], images["low"], images["high"], view.full_scale)


def _describe(picture: Picture, source: Source, spacing: int | None) -> Described:
    frames = detect(picture, source.detector, oriented=False, spacing=spacing)
    frames = Frames(frames.xy, frames.shape * source.zoom)
    # Upright words also say on which side of an object they lie, which helps to place a box.
    directional = any(DESCRIPTORS[name].uses_gradients for name in source.descriptors)
    if directional and source.detector != "grid":
        frames = orient(picture, frames)
    described = dict(zip(source.descriptors, describe_many(picture, frames, source.descriptors)))
    parts = ([described[name] for name in channel] for channel in source.channels)
    return Described(frames.xy, [np.hstack(p) if len(p) > 1 else p[0] for p in parts])
