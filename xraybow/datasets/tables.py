"""CSV as a spreadsheet saves it: any separator, titles above the header, empty rows."""

import csv
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from xraybow.datasets import records
from xraybow.errors import InputError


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


def inert(text: str) -> str:
    """Text for a cell. Spreadsheets run one that starts like a formula."""
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text


def _cells(line: str, separator: str) -> list[str]:
    try:
        row = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return [line]
    return [cell.strip() for cell in row]


def _headings(cells: list[str]) -> list[str]:
    return [re.sub(r"\W+", "_", cell.lower()).strip("_") for cell in cells]
