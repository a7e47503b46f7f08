"""What every annotation reader checks."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

from xraybow import storage
from xraybow.boxes import Box
from xraybow.errors import InputError


def lines(path: Path) -> Iterator[tuple[int, str]]:
    """The numbered lines of a text file that are not blank."""
    for number, line in enumerate(storage.read_text(path).splitlines(), 1):
        if line.strip():
            yield number, line


def checked_box(values: Sequence[str | float], dimensions: int = 2) -> Box:
    """Corner coordinates as a box. An image box that starts before the edge is clipped to it."""
    box = tuple(float(value) for value in values)
    if len(box) != 2 * dimensions or not all(map(math.isfinite, box)):
        raise InputError(f"a box needs {2 * dimensions} finite numbers, not {list(values)}")
    if dimensions == 2:
        box = tuple(max(value, 0.0) for value in box)
    if any(start >= stop for start, stop in zip(box, box[dimensions:])):
        raise InputError(f"the box {' '.join(map(str, values))} is empty or inverted")
    return box
