"""One bag as a scanner saw it, and a set of such bags."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from xraybow.core.boxes import Box
from xraybow.core.coco_ids import CocoIds
from xraybow.core.dual_energy import Calibration
from xraybow.core.errors import InputError
from xraybow.core.geometry import Geometry

ANYWHERE = (0.0, 0.0, np.inf, np.inf)
"""The box of an object that is only known to be in the image."""
CLEAN_LABELS = ("background", "benign", "clean", "negative", "negatives", "none", "normal")
"""Labels of whole images, and names of folders, that mean no threat."""


@dataclass(frozen=True)
class Annotation:
    """An object in one view.

    Parameters
    ----------
    label : str
        Its class.
    box : tuple of float
        `(x0, y0, x1, y1)` in pixels, half-open.
    difficult : bool
        Whether it is neither an example nor background.
    number : int or None
        Shared by the views of one object.
    boxed : bool
        If not, the object only lies somewhere in `box`. It counts for the bag, but detectors
        neither learn from it nor are scored on it.
    source : str
        Where it was written, for messages.
    """

    label: str
    box: Box
    difficult: bool = False
    number: int | None = None
    boxed: bool = True
    source: str = field(default="", compare=False, repr=False)


@dataclass(frozen=True)
class View:
    """One projection of a bag. Its images load on demand.

    Parameters
    ----------
    file_name : str
        Names the view in detections files.
    load : callable
        Takes the names of bands, and returns their images by name.
    bands : tuple of str
        Which of `colour` (RGB or grey), `low` and `high` can be loaded.
    objects : tuple of Annotation, or None
        None if nobody annotated this view; empty if it was annotated as clean.
    full_scale : float or None
        The pixel value of air in `low` and `high`, if it is known.
    files : dict of str to Path
        The file of each stored band, if the view is on disk.
    calibration : Calibration or None
        How the scanner's `low` and `high` tell materials apart, if not as the default does.
    """

    file_name: str
    load: Callable[[Collection[str]], Mapping[str, np.ndarray]] = field(repr=False)
    bands: tuple[str, ...] = ("colour",)
    objects: tuple[Annotation, ...] | None = None
    full_scale: float | None = None
    files: Mapping[str, Path] = field(default_factory=dict, repr=False)
    calibration: Calibration | None = None

    def image(self, band: str = "colour") -> np.ndarray:
        """Load one band.

        Parameters
        ----------
        band : {"colour", "low", "high"}
            One of `bands`.

        Returns
        -------
        ndarray of shape (height, width) or (height, width, 3)
            Grey or RGB.
        """
        return self.load([band])[band]

    def boxes(self, label: str | None = None, difficult: bool = False) -> np.ndarray:
        """List the true boxes.

        Parameters
        ----------
        label : str, optional
            Only those of this class.
        difficult : bool
            The difficult boxes, in place of the ordinary ones.

        Returns
        -------
        ndarray of shape (n, 4)
            Rows of `(x0, y0, x1, y1)`.
        """
        items = self._objects_of(label)
        return _stack(item for item in items if item.boxed and item.difficult == difficult)

    def unboxed(self, label: str | None = None) -> np.ndarray:
        """The `(n, 4)` regions that hold an object without a box."""
        return _stack(item for item in self._objects_of(label) if not item.boxed)

    def ignored(self, label: str | None = None) -> np.ndarray:
        """The `(n, 4)` regions that are neither an example nor background."""
        return np.vstack([self.boxes(label, difficult=True), self.unboxed(label)])

    def holds(self, label: str) -> bool | None:
        """Tell whether this view shows an object of a class.

        Parameters
        ----------
        label : str
            The class.

        Returns
        -------
        bool or None
            As `Scan.holds` does.
        """
        items = list(self._objects_of(label))
        if any(not item.difficult for item in items):
            return True
        return None if items or self.objects is None else False

    def _objects_of(self, label: str | None) -> Iterator[Annotation]:
        return (item for item in self.objects or () if label in (None, item.label))


def _stack(items: Iterable[Annotation]) -> np.ndarray:
    return np.array([item.box for item in items], dtype=float).reshape(-1, 4)


@dataclass(frozen=True)
class Scan:
    """One bag, in one view or several.

    Parameters
    ----------
    name : str
        Names the bag in results.
    views : tuple of View
        In the order of the scanner's views.
    geometry : Geometry
        The scanner.
    boxes_3d : dict of int to tuple of float
        Each object's box in the tunnel, by its `Annotation.number`.
    subsets : frozenset of str
        The named parts of the data set that it is in.
    group : str or None
        Shared by the copies and series of one scan, which stay on one side of every split.
    """

    name: str
    views: tuple[View, ...]
    geometry: Geometry = field(default_factory=Geometry)
    boxes_3d: Mapping[int, Box] = field(default_factory=dict)
    subsets: frozenset[str] = frozenset()
    group: str | None = None

    @property
    def annotated(self) -> bool:
        """Whether any view is annotated."""
        return any(view.objects is not None for view in self.views)

    @property
    def partly_annotated(self) -> bool:
        """Whether some views are annotated and others are not."""
        return len({view.objects is None for view in self.views}) > 1

    @property
    def is_clean(self) -> bool:
        """Whether the bag is annotated, and holds no object of any class."""
        return self.annotated and not any(view.objects for view in self.views)

    def stamps(self) -> list[tuple[int, int]]:
        """The size and time of each of its files, which differ once one has changed."""
        paths = (path for view in self.views for path in view.files.values() if path.exists())
        return [(status.st_size, status.st_mtime_ns) for status in map(Path.stat, paths)]

    def in_memory(self, bands: Collection[str] | None = None) -> Scan:
        """The scan with these bands, or all, loaded once and kept."""

        def loaded(view: View) -> View:
            images = view.load(bands or view.bands)
            return replace(view, load=lambda _: images, files={})

        return replace(self, views=tuple(map(loaded, self.views)))

    def holds(self, label: str) -> bool | None:
        """Tell whether the bag holds an object of a class.

        Parameters
        ----------
        label : str
            The class.

        Returns
        -------
        bool or None
            None if the bag is not annotated, or if all such objects are difficult.
        """
        answers = {view.holds(label) for view in self.views if view.objects is not None}
        return True if True in answers else False if answers == {False} else None

    def select_views(self, indices: Sequence[int]) -> Scan:
        """Keep some of the views.

        Parameters
        ----------
        indices : sequence of int
            Their positions in `views`.

        Returns
        -------
        Scan
            The same bag, seen only from these views.
        """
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

    Parameters
    ----------
    name : str
        Names the set in results.
    classes : tuple of str
        All that it lists or annotates.
    train, test : tuple of Scan
        The two splits.
    simulated : bool
        Whether the scans come from the simulator.
    notes : tuple of str
        What was assumed or mended while the set was read.
    class_ids : dict of str to int or str
        The number of each class in detections files.
    coco_ids : tuple of CocoIds
        The ids of each COCO file that the set was read from.
    """

    name: str
    classes: tuple[str, ...]
    train: tuple[Scan, ...] = field(repr=False)
    test: tuple[Scan, ...] = field(repr=False)
    simulated: bool = False
    notes: tuple[str, ...] = field(default=(), repr=False)
    class_ids: Mapping[str, int | str] = field(default_factory=dict, repr=False)
    coco_ids: tuple[CocoIds, ...] = field(default=(), repr=False)

    def __iter__(self) -> Iterator[Scan]:
        return iter(self.train + self.test)

    def __len__(self) -> int:
        return len(self.train) + len(self.test)

    def select_views(self, indices: Sequence[int]) -> Dataset:
        """Keep some of each scan's views.

        Parameters
        ----------
        indices : sequence of int
            Their positions in `Scan.views`.

        Returns
        -------
        Dataset
            The same bags, seen only from these views.
        """
        return replace(
            self,
            train=tuple(scan.select_views(indices) for scan in self.train),
            test=tuple(scan.select_views(indices) for scan in self.test),
        )


@dataclass(frozen=True)
class Detection:
    """One object that a detector found.

    Parameters
    ----------
    scan : str
        The name of the scan.
    label : str
        The class.
    score : float
        The higher, the surer.
    boxes : dict of int to tuple of float
        Its `(x0, y0, x1, y1)` in each view that shows it, by the view's index.
    box_3d : tuple of float, or None
        `(x0, y0, z0, x1, y1, z1)` in the tunnel, where the geometry is known.
    """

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


def boxed_classes(scans: Sequence[Scan], wanted: Sequence[str] | None = None) -> tuple[str, ...]:
    """`class_names`, for a detector: every class needs a box."""
    views = [view for scan in scans for view in scan.views]
    named = class_names(scans, wanted)
    found = [label for label in named if any(len(view.boxes(label)) for view in views)]
    if missing := set(wanted or ()) - set(found):
        raise InputError(f"no training scan has a box of {min(missing)!r}")
    if not found:
        raise InputError("no training scan has a box; without boxes, use `xraybow classify`")
    return tuple(found)


def single_views(scans: Sequence[Scan]) -> list[Scan]:
    """Every view as a scan of its own."""
    return [scan.select_views([v]) for scan in scans for v in range(len(scan.views))]


def as_scans(items: Any) -> list[Scan]:
    """Scans from any mix of scans, images, and lists of one bag's images.

    One scan or one image on its own counts as a list of one.
    """
    if isinstance(items, Scan | str | Path) or _is_image(items):
        items = [items]
    return [_as_scan(f"image {number}", item) for number, item in enumerate(items)]


def _is_image(item: Any) -> bool:
    """An array of three axes is a stack of grey images, unless the last can be channels."""
    if not isinstance(item, np.ndarray) or item.dtype == object:
        return False
    return item.ndim == 2 or (item.ndim == 3 and item.shape[2] <= 4)


def _as_scan(name: str, item: Any) -> Scan:
    if isinstance(item, Scan):
        return item
    if isinstance(item, list | tuple) and item and all(map(_is_image, item)):
        views = (_array_view(f"{name}, view {v}", image) for v, image in enumerate(item))
        return Scan(name, tuple(views))
    image = np.asarray(item) if hasattr(item, "__array_interface__") else None
    if image is None:
        raise InputError(f"{name}: must be a Scan or an array of pixels, not {type(item).__name__}")
    return Scan(name, (_array_view(name, image),))


def _array_view(name: str, image: np.ndarray) -> View:
    return View(name, lambda _: {"colour": image})
