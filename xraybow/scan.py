"""One bag as a scanner saw it, and a set of such bags."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from xraybow.boxes import Box
from xraybow.errors import InputError
from xraybow.geometry import Geometry


@dataclass(frozen=True)
class Annotation:
    """An object in one view. Views of one object share its `number`."""

    label: str
    box: Box
    difficult: bool = False
    number: int | None = None


@dataclass(frozen=True)
class View:
    """One projection of a bag.

    Attributes
    ----------
    file_name : names the view in detections files.
    load : returns the images of the requested bands, by name.
    bands : which of `colour` (RGB or grey), `low` and `high` can be loaded.
    objects : `None` if nobody annotated this view; empty if it was annotated as clean.
    full_scale : the pixel value of air in `low` and `high`, if it is known.
    """

    file_name: str
    load: Callable[[Collection[str]], Mapping[str, np.ndarray]] = field(repr=False)
    bands: tuple[str, ...] = ("colour",)
    objects: tuple[Annotation, ...] | None = None
    full_scale: float | None = None

    def image(self, band: str = "colour") -> np.ndarray:
        """Load one band."""
        return self.load([band])[band]

    def boxes(self, label: str | None = None, difficult: bool = False) -> np.ndarray:
        """The `(n, 4)` ordinary, or else difficult, boxes of one class or of all."""
        found = [
            item.box
            for item in self.objects or ()
            if label in (None, item.label) and item.difficult == difficult
        ]
        return np.array(found, dtype=float).reshape(-1, 4)


@dataclass(frozen=True)
class Scan:
    """One bag: its views, its objects' 3D boxes by number, and the named subsets it is in."""

    name: str
    views: tuple[View, ...]
    geometry: Geometry = field(default_factory=Geometry)
    boxes_3d: Mapping[int, Box] = field(default_factory=dict)
    subsets: frozenset[str] = frozenset()

    def holds(self, label: str) -> bool | None:
        """Whether the bag holds this class; `None` if unannotated or only difficult."""
        if any(len(view.boxes(label)) for view in self.views):
            return True
        unannotated = all(view.objects is None for view in self.views)
        if unannotated or any(len(view.boxes(label, difficult=True)) for view in self.views):
            return None
        return False

    def select_views(self, indices: Sequence[int]) -> "Scan":
        """The same bag, seen only from these views."""
        if max(indices) >= len(self.views):
            raise InputError(
                f"{max(indices) + 1} views were asked for, but scan {self.name} "
                f"has only {len(self.views)}"
            )
        views = tuple(self.views[i] for i in indices)
        return replace(self, views=views, geometry=self.geometry.select_views(indices))


@dataclass(frozen=True)
class Dataset:
    """Training and test scans. Iterating gives both, in that order."""

    name: str
    classes: tuple[str, ...]
    train: tuple[Scan, ...] = field(repr=False)
    test: tuple[Scan, ...] = field(repr=False)
    simulated: bool = False

    def __iter__(self) -> Iterator[Scan]:
        return iter(self.train + self.test)

    def __len__(self) -> int:
        return len(self.train) + len(self.test)

    def select_views(self, indices: Sequence[int]) -> "Dataset":
        """The same bags, seen only from these views."""
        return replace(
            self,
            train=tuple(scan.select_views(indices) for scan in self.train),
            test=tuple(scan.select_views(indices) for scan in self.test),
        )


@dataclass(frozen=True)
class Detection:
    """One object that a detector found: its box in one or more views, by the view's index."""

    scan: str
    label: str
    score: float
    boxes: Mapping[int, Box]
    box_3d: Box | None = None


def class_names(scans: Sequence[Scan], wanted: Sequence[str] | None = None) -> tuple[str, ...]:
    """The classes that have a box, sorted; or `wanted`, once each is known to have one."""
    views = (view for scan in scans for view in scan.views)
    found = {item.label for view in views for item in view.objects or () if not item.difficult}
    for label in wanted or ():
        if label not in found:
            known = ", ".join(sorted(found)) or "none"
            raise InputError(f"no training scan holds the class {label!r}; the classes are {known}")
    return tuple(dict.fromkeys(wanted or sorted(found)))


def single_views(scans: Sequence[Scan]) -> list[Scan]:
    """Every view as a scan of its own."""
    return [scan.select_views([v]) for scan in scans for v in range(len(scan.views))]
