"""The values in annotation files: lines, numbers, boxes, flags and the fields of JSON objects."""

import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from xraybow._runtime import storage
from xraybow.core.boxes import Box
from xraybow.core.errors import InputError, reading

_HEAD_BYTES = 8192
_MINUS = "\N{MINUS SIGN}"
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f]")
_REQUIRED: Any = object()
_KINDS: dict[type, str] = {list: "a list", dict: "an object", str: "text"}


def lines(path: Path) -> Iterator[tuple[str, str]]:
    """The lines of a text file that are not blank, each after its file and number."""
    for line_number, line in enumerate(storage.read_text(path).splitlines(), 1):
        if stripped := line.strip():
            yield f"{path}, line {line_number}", stripped


def head(path: Path, size: int = _HEAD_BYTES) -> str:
    """The start of a file, by which to recognise its format. It is empty if unreadable."""
    try:
        with path.open("rb") as file:
            return file.read(size).decode("utf-8-sig", "replace")
    except OSError:
        return ""


def is_blank(path: Path) -> bool:
    """Whether a file holds nothing but white space, which marks a clean image."""
    with reading(path), path.open("rb") as file:
        start = file.read(_HEAD_BYTES)
    return len(start) < _HEAD_BYTES and not start.decode("utf-8-sig", "replace").strip()


def field(record: Any, name: str, kind: type = object, default: Any = _REQUIRED) -> Any:
    """A field of a JSON object, of this type. Null counts as absent."""
    if not isinstance(record, dict):
        raise InputError(f"expected an object with {name!r}, not {record!r:.40}")
    value = record.get(name)
    if value is None:
        if default is _REQUIRED:
            raise InputError(f"{name!r} is missing")
        return default
    if not isinstance(value, kind):
        raise InputError(f"{name!r} must be {_KINDS[kind]}, not {value!r:.40}")
    return value


def number(value: Any, meaning: str = "a coordinate") -> float:
    """Pixels and millimetres are never grouped in thousands, so a comma is a decimal comma."""
    text = value if type(value) is float else str(value).replace(",", ".").replace(_MINUS, "-")
    try:
        parsed = float(text)
    except ValueError:
        parsed = math.nan
    if not math.isfinite(parsed):
        raise InputError(f"{meaning} must be a number, not {value!r:.40}")
    return parsed


def whole_number(value: Any, meaning: str) -> int:
    """A `number` without a fraction."""
    if not (parsed := number(value, meaning)).is_integer():
        raise InputError(f"{meaning} must be a whole number, not {value!r}")
    return int(parsed)


def flag(value: Any, meaning: str) -> bool:
    """Yes or no, as annotation tools and spreadsheets write it. Nothing means no."""
    text = str(value or "").strip().lower().removesuffix(".0")
    if text not in ("1", "true", "yes", "", "0", "false", "no", "unspecified"):
        raise InputError(f"{meaning} must be true or false, not {value!r}")
    return text in ("1", "true", "yes")


def class_name(value: Any) -> str:
    """Text in its composed Unicode form, with single spaces between its words."""
    if not isinstance(value, str | int) or not (name := " ".join(str(value).split())):
        raise InputError("the class has no name")
    if _CONTROL_CHARACTER.search(name):
        raise InputError(f"the class {name!r} holds a control character")
    return unicodedata.normalize("NFC", name)


def class_key(name: str) -> str:
    """What the spellings of one class share."""
    return unicodedata.normalize("NFKC", " ".join(name.split()).casefold())


def stated_size(width: Any, height: Any) -> tuple[float, float] | None:
    """The image size that an annotation states. Tools that do not know it write 0 or nothing."""
    try:
        size = number(width), number(height)
    except InputError:
        return None
    return size if min(size) > 0 else None


def box_from_corners(values: Sequence[Any], dimensions: int = 2) -> Box:
    """x0, y0, x1 and y1 as a box."""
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
    return box_from_corners([x, y, x + width, y + height])


def box_around(coordinates: Sequence[Any]) -> Box:
    """The bounding box of points given as x, y, x, y, ..."""
    if len(coordinates) < 4 or len(coordinates) % 2:
        raise InputError("a shape needs at least two points, each of an x and a y")
    values = list(map(number, coordinates))
    xs, ys = values[::2], values[1::2]
    return box_from_corners([min(xs), min(ys), max(xs), max(ys)])
