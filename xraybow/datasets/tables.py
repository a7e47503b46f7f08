"""CSV as a spreadsheet saves it: any separator, titles above the header, empty rows."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from xraybow._runtime import storage
from xraybow.core.errors import InputError
from xraybow.datasets import records

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


class Row(NamedTuple):
    """One line of a table, and its file and number."""

    source: str
    header: list[str]
    cells: list[str]

    def values(self) -> dict[str, str]:
        """The cells by heading. Headings are in lower case, with `_` between words."""
        if any(self.cells[len(self.header) :]):
            raise InputError(f"{len(self.cells)} values under {len(self.header)} headings")
        return dict.fromkeys(self.header, "") | dict(zip(self.header, self.cells))


def rows(path: Path, is_header: Callable[[list[str]], bool]) -> Iterator[Row] | None:
    """The rows below the first line that `is_header`, or `None` if there is no such line."""
    lines = records.lines(path)
    for _, line in lines:
        for separator in ",;\t|":
            header = _headings(_cells(line, separator))
            if is_header(header):
                below = (Row(at, header, _cells(text, separator)) for at, text in lines)
                return (r for r in below if any(r.cells) and _headings(r.cells) != header)
    return None


def write(path: Path, table: Iterable[Iterable[Any]]) -> None:
    """Write rows in constant memory. Text stays text, even if it starts like a formula."""

    def inert(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell

    with storage.writing_text(path) as file:
        csv.writer(file).writerows(map(inert, row) for row in table)


def _cells(line: str, separator: str) -> list[str]:
    try:
        row = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return [line]
    return [cell.strip() for cell in row]


def _headings(cells: list[str]) -> list[str]:
    return [re.sub(r"\W+", "_", cell.lower()).strip("_") for cell in cells]
