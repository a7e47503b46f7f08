"""The listing that every layout's reader fills: scans, and the records that could not be read."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from xraybow.core.coco_ids import CocoIds
from xraybow.core.errors import InputError
from xraybow.core.geometry import Geometry
from xraybow.core.scan import ANYWHERE, Annotation, Scan
from xraybow.datasets.images import file_view

Size = tuple[float, float]
"""Width and height."""
Objects = Sequence[Annotation] | None
"""Those of one view: `None` if it was not annotated."""

UNREADABLE = Annotation("", ANYWHERE, boxed=False)
"""Stands for a bad record until validation, so that its image is never taken for a clean one."""
NORMALISED: Size = (1.0, 1.0)
"""The stated size of an image whose coordinates are fractions of its sides."""
_GEOMETRIES = {belt_axis: Geometry(belt_axis) for belt_axis in ("rows", "columns")}


class Problem(NamedTuple):
    """Something that is wrong with a data set, or that was assumed in reading it.

    Parameters
    ----------
    message : str
        Names the file and the cause.
    fatal : bool
        Whether it stops training.
    left_out : {"scan", "box"} or None
        What was lost to it.
    split : str or None
        The split of a scan that was left out, if it is known.
    """

    message: str
    fatal: bool = False
    left_out: Literal["scan", "box"] | None = None
    split: str | None = None


class Entry(NamedTuple):
    """A scan, its split if the data states one, and the image size that its boxes refer to."""

    scan: Scan
    split: str | None
    stated_size: Size | None = None


@dataclass
class Listing:
    """What a reader found under `root`.

    `classes` gives the order of those that the data names. With `unlabelled_clean`, the user has
    said that images without an annotation are clean.
    """

    root: Path
    unlabelled_clean: bool = False
    entries: list[Entry] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    classes: Sequence[str] = ()
    name: str | None = None
    simulated: bool = False
    coco_ids: list[CocoIds] = field(default_factory=list)

    def note(self, message: str) -> None:
        """Tell the user what was assumed or mended."""
        self.problems.append(Problem(message))

    @contextmanager
    def scan_record(self, source: object | None = None, split: str | None = None) -> Iterator[None]:
        """If the block finds bad input, note that a scan is left out, and go on after it."""
        try:
            yield
        except InputError as error:
            self.problems.append(Problem(_message(source, error), False, "scan", split))

    @contextmanager
    def box_record(self, source: object | None, objects: list[Annotation]) -> Iterator[None]:
        """If the block finds bad input, note that a box of `objects` is left out, and go on."""
        try:
            yield
        except InputError as error:
            self.problems.append(Problem(_message(source, error), False, "box"))
            objects.append(UNREADABLE)

    def add(
        self,
        views: Iterable[tuple[Path, Objects]],
        split: str | None,
        *,
        stated_size: Size | None = None,
        subsets: Iterable[str] = (),
        belt_axis: str = "rows",
        name: str | None = None,
        group: str | None = None,
    ) -> None:
        """Add a scan of these images and their objects, named after its first image by default."""
        made = tuple(
            file_view(
                self.relative(path), {"colour": path}, None if objects is None else tuple(objects)
            )
            for path, objects in views
        )
        name = name or made[0].file_name.rpartition(".")[0]
        scan = Scan(name, made, _GEOMETRIES[belt_axis], subsets=frozenset(subsets), group=group)
        self.entries.append(Entry(scan, split, stated_size))

    def relative(self, path: Path) -> str:
        """A path from the root, as text."""
        return path.as_posix().removeprefix(self.root.as_posix() + "/")


def unboxed(label: str, source: str, difficult: bool = False) -> Annotation:
    """An object that is only known to be somewhere in the image."""
    return Annotation(label, ANYWHERE, difficult, boxed=False, source=source)


def first_file(scan: Scan) -> Path:
    """The file by which a scan is named in messages and lists."""
    return next(iter(scan.views[0].files.values()))


def _message(source: object | None, error: InputError) -> str:
    return str(error) if source is None else f"{source}: {error}"
