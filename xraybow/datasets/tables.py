"""CSV as a spreadsheet saves it: any separator, titles above the header, empty rows."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from xraybow._runtime import storage
from xraybow.core.errors import InputError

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
    if found := _first_line(path, lambda cells: is_header(_headings(cells))):
        lines, start, separator = found
        return _rows(path, lines, start + 1, separator, _cells(lines[start], separator))
    return None


def rows_without_header(
    path: Path, header: Sequence[str], is_row: Callable[[list[str]], bool]
) -> Iterator[Row] | None:
    """Every row under this header, or `None` unless one of the first lines `is_row`."""
    if found := _first_line(path, is_row):
        lines, _, separator = found
        return _rows(path, lines, 0, separator, list(header))
    return None


def write(path: Path, table: Iterable[Iterable[Any]]) -> None:
    """Write rows of `inert` cells in constant memory."""
    with storage.writing_text(path) as file:
        csv.writer(file).writerows(map(inert, row) for row in table)


def inert(cell: Any) -> Any:
    """A cell whose text stays text in a spreadsheet, even if it starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell


def _first_line(
    path: Path, matches: Callable[[list[str]], bool]
) -> tuple[list[str], int, str] | None:
    """A file's lines, and the index and separator of the first whose cells match."""
    lines = io.StringIO(storage.read_text(path)).readlines()
    filled = (index for index, line in enumerate(lines) if line.strip())
    for index in islice(filled, _MAX_TITLE_LINES):
        for separator in _SEPARATORS:
            if matches(_cells(lines[index], separator)):
                return lines, index, separator
    return None


def _rows(
    path: Path, lines: list[str], start: int, separator: str, titles: list[str]
) -> Iterator[Row]:
    header = _headings(titles)
    reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True)
    first_line = start + 1  # a quoted cell may span several
    try:
        for row in reader:
            source = f"{path}, line {first_line}"
            spanned = lines[first_line - 1 : start + reader.line_num]
            if len(spanned) > 1 and "".join(spanned).count('"') % 2:
                raise InputError(f"{source}: a quotation mark is never closed")
            first_line = start + reader.line_num + 1
            cells = list(map(_plain, row))
            repeats_header = _headings(cells[:1]) == header[:1] and _headings(cells) == header
            if any(cells) and not repeats_header:
                yield Row(source, header, cells, titles)
    except csv.Error as error:
        raise InputError(f"{path}, line {first_line}: {error}") from None


def _cells(line: str, separator: str) -> list[str]:
    try:
        return list(
            map(_plain, next(csv.reader([line], delimiter=separator, skipinitialspace=True)))
        )
    except csv.Error:
        return [line]


def _plain(cell: str) -> str:
    """Undo `inert`."""
    return (cell[1:] if cell[:1] == "'" and cell[1:].startswith(_FORMULA_STARTS) else cell).strip()


def _headings(cells: list[str]) -> list[str]:
    return [re.sub(r"\W+", "_", cell.lower()).strip("_") for cell in cells]
