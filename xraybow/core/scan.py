"""One bag as a scanner saw it, and a set of such bags."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from xraybow.core.boxes import Box
from xraybow.core.errors import InputError
from xraybow.core.geometry import Geometry


@dataclass(frozen=True)
class Annotation:
    """An object in one view. Views of one object share its `number`.

    One that is not `boxed` is only known to lie somewhere in `box`. It counts for the bag, but
    detectors neither learn from it nor are scored on it. `source` says where it was written.
    """

    label: str
    box: Box
    difficult: bool = False
    number: int | None = None
    boxed: bool = True
    source: str = field(default="", compare=False, repr=False)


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
    files : the file of each stored band, if the view is on disk.
    image_id : its id in a COCO file, if it comes from one.
    """

    file_name: str
    load: Callable[[Collection[str]], Mapping[str, np.ndarray]] = field(repr=False)
    bands: tuple[str, ...] = ("colour",)
    objects: tuple[Annotation, ...] | None = None
    full_scale: float | None = None
    files: Mapping[str, Path] = field(default_factory=dict, repr=False)
    image_id: int | str | None = None

    def image(self, band: str = "colour") -> np.ndarray:
        """Load one band."""
        return self.load([band])[band]

    def boxes(self, label: str | None = None, difficult: bool = False) -> np.ndarray:
        """The `(n, 4)` ordinary, or else difficult, boxes of one class or of all."""
        return _stack(o for o in self._of(label) if o.boxed and o.difficult == difficult)

    def unboxed(self, label: str | None = None) -> np.ndarray:
        """The `(n, 4)` regions that hold an object without a box."""
        return _stack(item for item in self._of(label) if not item.boxed)

    def ignored(self, label: str | None = None) -> np.ndarray:
        """The `(n, 4)` regions that are neither an example nor background."""
        return np.vstack([self.boxes(label, difficult=True), self.unboxed(label)])

    def _of(self, label: str | None) -> Iterator[Annotation]:
        return (item for item in self.objects or () if label in (None, item.label))


def _stack(items: Iterable[Annotation]) -> np.ndarray:
    return np.array([item.box for item in items], dtype=float).reshape(-1, 4)


@dataclass(frozen=True)
class Scan:
    """One bag: its views, its objects' 3D boxes by number, and the named subsets it is in.

    Copies and series of one scan share a `group`, and stay on one side of every split.
    """

    name: str
    views: tuple[View, ...]
    geometry: Geometry = field(default_factory=Geometry)
    boxes_3d: Mapping[int, Box] = field(default_factory=dict)
    subsets: frozenset[str] = frozenset()
    group: str | None = None

    @property
    def partly_annotated(self) -> bool:
        """Whether some views are annotated and others are not."""
        return len({view.objects is None for view in self.views}) > 1

    def stamps(self) -> list[tuple[int, int]]:
        """The size and time of each of its files, which differ once one has changed."""
        paths = (path for view in self.views for path in view.files.values() if path.exists())
        return [(status.st_size, status.st_mtime_ns) for status in map(Path.stat, paths)]

    def holds(self, label: str) -> bool | None:
        """Whether the bag holds this class; `None` if unannotated or only difficult."""
        items = [o for view in self.views for o in view.objects or () if o.label == label]
        if any(not item.difficult for item in items):
            return True
        return None if items or all(view.objects is None for view in self.views) else False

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
    """Training and test scans. Iterating gives both, in that order.

    `notes` tell of what was assumed or mended while the set was read. `class_ids` are those
    of a COCO file, if it comes from one. Scans that share a number in `groups`, such as
    duplicates, belong in one fold; it is empty unless the images were checked.
    """

    name: str
    classes: tuple[str, ...]
    train: tuple[Scan, ...] = field(repr=False)
    test: tuple[Scan, ...] = field(repr=False)
    simulated: bool = False
    notes: tuple[str, ...] = field(default=(), repr=False)
    class_ids: Mapping[str, int | str] = field(default_factory=dict, repr=False)
    groups: Mapping[str, int] = field(default_factory=dict, repr=False)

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
    """The classes that some scan holds, sorted; or `wanted`, once each is known to be there."""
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


def boxed_classes(scans: Sequence[Scan], wanted: Sequence[str] | None = None) -> tuple[str, ...]:
    """`class_names`, for a detector: every class needs a box."""
    views = [view for scan in scans for view in scan.views]
    found = [c for c in class_names(scans, wanted) if any(len(v.boxes(c)) for v in views)]
    if missing := set(wanted or ()) - set(found):
        raise InputError(f"no training scan has a box of {min(missing)!r}")
    if not found:
        raise InputError("no training scan has a box; without boxes, use `xraybow classify`")
    return tuple(found)


def as_scans(items: Sequence[Scan | np.ndarray]) -> list[Scan]:
    """Scans as they are, and each plain image as a scan of one view."""

    def wrap(name: str, image: np.ndarray) -> Scan:
        return Scan(name, (View(name, lambda _: {"colour": image}),))

    return [x if isinstance(x, Scan) else wrap(f"image {i}", x) for i, x in enumerate(items)]
