"""What every reader of annotations shares: lines, numbers, boxes, and the listing it fills."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from xraybow._runtime import storage
from xraybow.core.boxes import Box
from xraybow.core.errors import InputError, reading
from xraybow.core.geometry import Geometry
from xraybow.core.scan import Annotation, Scan
from xraybow.datasets.images import file_view

ANYWHERE = (0.0, 0.0, math.inf, math.inf)
"""The region of an object that has no box."""
_SPLITS = {
    "train": "train", "training": "train", "trainval": "train",
    "val": "val", "valid": "val", "validation": "val",
    "test": "test", "testing": "test",
}  # fmt: skip


class Problem(NamedTuple):
    """A `fatal` problem would lose or corrupt a label. The message names the file."""

    message: str
    fatal: bool


class Entry(NamedTuple):
    """`split` is `train`, `val`, `test` or unknown. Scans of one `group` are never parted."""

    scan: Scan
    split: str | None
    group: str | None = None


@dataclass
class Listing:
    """What a reader found under `root`. `classes` gives the order of those it names."""

    root: Path
    entries: list[Entry] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    classes: Sequence[str] = ()
    name: str | None = None
    simulated: bool = False
    class_ids: dict[str, Any] = field(default_factory=dict)
    image_ids: dict[Path, Any] = field(default_factory=dict)

    @contextmanager
    def record(self, source: object | None = None) -> Iterator[None]:
        """Note a fault in the block as a fatal problem, and go on after it."""
        try:
            with reading(source):
                yield
        except InputError as error:
            self.problems.append(Problem(str(error), True))

    def note(self, message: str) -> None:
        """A problem that does not stop training."""
        self.problems.append(Problem(message, False))

    def add(
        self,
        views: Iterable[tuple[Path, Sequence[Annotation] | None]],
        split: str | None,
        subsets: Iterable[str] = (),
        belt_axis: str = "rows",
        name: str | None = None,
        group: str | None = None,
    ) -> None:
        """A scan of these images and their objects, named after its first image by default."""
        made = tuple(
            file_view(self._relative(path), {"colour": path}, None if o is None else tuple(o))
            for path, o in views
        )
        made = tuple(replace(v, image_id=self.image_ids.get(v.files["colour"])) for v in made)
        name = name or made[0].file_name.rpartition(".")[0]
        scan = Scan(name, made, Geometry(belt_axis), subsets=frozenset(subsets))
        self.entries.append(Entry(scan, split, group))

    def _relative(self, path: Path) -> str:
        return path.as_posix().removeprefix(self.root.as_posix() + "/")


def split_named(words: Iterable[str]) -> str | None:
    """The split that one of these words names, such as `valid` or `train2017`."""
    found = (_SPLITS.get(word.strip().lower().rstrip("0123456789")) for word in words)
    return next(filter(None, found), None)


def checked_split(word: str | None) -> str | None:
    """The split of this name, if there is a name."""
    if word and not split_named([word]):
        raise InputError(f"unknown split {word!r}; choose from train, val, test")
    return split_named([word or ""])


def lines(path: Path) -> Iterator[tuple[str, str]]:
    """The lines of a text file that are not blank, each after its file and number."""
    for number, line in enumerate(storage.read_text(path).splitlines(), 1):
        if line.strip():
            yield f"{path}, line {number}", line.strip()


def number(value: Any, meaning: str = "a coordinate") -> float:
    """Pixels and millimetres are never grouped in thousands, so a comma is a decimal comma."""
    try:
        parsed = float(str(value).replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        parsed = math.nan
    if not math.isfinite(parsed):
        raise InputError(f"{meaning} must be a number, not {value!r}")
    return parsed


def checked_box(values: Sequence[Any], dimensions: int = 2) -> Box:
    """Corner coordinates as a box."""
    box = tuple(map(number, values))
    if len(box) != 2 * dimensions:
        raise InputError(f"a box needs {2 * dimensions} numbers, not {list(values)}")
    if any(start >= stop for start, stop in zip(box, box[dimensions:])):
        raise InputError(f"the box {' '.join(f'{v:g}' for v in box)} is empty or inverted")
    return box


def box_from_size(values: Sequence[Any]) -> Box:
    """x, y, width and height as a box."""
    if len(values) != 4:
        raise InputError(f"a box needs x, y, width and height, not {list(values)}")
    x, y, width, height = map(number, values)
    return checked_box([x, y, x + width, y + height])


def flag(value: Any, meaning: str) -> bool:
    """Yes or no, as annotation tools and spreadsheets write it. Nothing means no."""
    text = str(value or "").strip().lower()
    if text not in ("1", "true", "yes", "", "0", "false", "no"):
        raise InputError(f"{meaning} must be true or false, not {value!r}")
    return text in ("1", "true", "yes")
