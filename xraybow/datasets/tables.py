"""CSV as a spreadsheet saves it: any separator, titles above the header, empty rows."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from xraybow._runtime import storage
from xraybow.core.errors import InputError
from xraybow.datasets import parsing

_SEPARATORS = ",;\t|"
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_MAX_TITLE_LINES = 100


class Row(NamedTuple):
    """One line of a table, and its file and number. `titles` are the headings as written."""

    source: str
    header: list[str]
    cells: list[str]
    titles: list[str]

    def values(self) -> dict[str, str]:
        """The cells by heading. Headings are in lower case, with `_` between words."""
        if any(self.cells[len(self.header) :]):
            raise InputError(f"{len(self.cells)} values under {len(self.header)} headings")
        return dict.fromkeys(self.header, "") | dict(zip(self.header, self.cells))


def rows(path: Path, is_header: Callable[[list[str]], bool]) -> Iterator[Row] | None:
    """The rows below the first line that `is_header`, or `None` if there is no such line."""
    lines = parsing.lines(path)
    for _, line in islice(lines, _MAX_TITLE_LINES):
        for separator in _SEPARATORS:
            titles = _cells(line, separator)
            if is_header(_headings(titles)):
                return _rows(lines, separator, titles)
    return None


def rows_without_header(
    path: Path, header: Sequence[str], is_row: Callable[[list[str]], bool]
) -> Iterator[Row] | None:
    """Every row under this header, or `None` unless the file's first line `is_row`."""
    lines = parsing.lines(path)
    for source, line in islice(lines, 1):
        for separator in _SEPARATORS:
            if is_row(_cells(line, separator)):
                return _rows(chain([(source, line)], lines), separator, list(header))
    return None


def write(path: Path, table: Iterable[Iterable[Any]]) -> None:
    """Write rows of `inert` cells in constant memory."""
    with storage.writing_text(path) as file:
        csv.writer(file).writerows(map(inert, row) for row in table)


def inert(cell: Any) -> Any:
    """A cell whose text stays text in a spreadsheet, even if it starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell


def _rows(lines: Iterable[tuple[str, str]], separator: str, titles: list[str]) -> Iterator[Row]:
    header = _headings(titles)
    for source, line in lines:
        cells = _cells(line, separator)
        repeats_header = _headings(cells[:1]) == header[:1] and _headings(cells) == header
        if any(cells) and not repeats_header:
            yield Row(source, header, cells, titles)


def _cells(line: str, separator: str) -> list[str]:
    try:
        row = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return [line]
    escaped = (cell[:1] == "'" and cell[1:].startswith(_FORMULA_STARTS) for cell in row)
    return [cell[skip:].strip() for cell, skip in zip(row, map(int, escaped))]


def _headings(cells: list[str]) -> list[str]:
    return [re.sub(r"\W+", "_", cell.lower()).strip("_") for cell in cells]
