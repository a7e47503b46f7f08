"""A CSV of calibration markers, as a spreadsheet saves it."""

import csv
import math
import re
from os import PathLike
from pathlib import Path

import numpy as np

from xraybow.calibration import Markers
from xraybow.datasets import records
from xraybow.errors import InputError, reading

_COLUMNS = ("view", "x_mm", "y_mm", "column", "row")
_NAME_COLUMNS = ("scan", "bead", "marker")


def read_markers(path: str | PathLike[str]) -> Markers:
    """Read the columns view, x_mm, y_mm, column and row, and any of scan, bead and marker.

    The separator may be a comma, a semicolon or a tab, and titles may precede the header.
    """
    lines = records.lines(Path(path))
    separator, header = next(
        (
            (separator, cells)
            for _, line in lines
            for separator in ",;\t|"
            if set(_COLUMNS) <= set(cells := [_heading(c) for c in _cells(line, separator)])
        ),
        ("", []),
    )
    if not header:
        raise InputError(f"{path}: no header row with the columns {', '.join(_COLUMNS)}")
    names, rows = [], []
    for number, line in lines:
        cells = _cells(line, separator)
        if not any(cells) or [_heading(cell) for cell in cells] == header:
            continue
        with reading(f"{path}, line {number}"):
            if any(cells[len(header) :]):
                raise InputError(f"{len(cells)} values under {len(header)} headings")
            record = dict(zip(header, cells))
            rows.append([_number(record[column], column) for column in _COLUMNS])
            if not rows[-1][0].is_integer():
                raise InputError(f"view must be a whole number, not {record['view']!r}")
        names.append(repr([record.get(column) for column in _NAME_COLUMNS] + rows[-1][1:3]))
    if not rows:
        raise InputError(f"{path}: there are no markers")
    values = np.array(rows)
    return Markers(np.array(names), values[:, 0].astype(int), values[:, 1:3], values[:, 3:])


def _cells(line: str, separator: str) -> list[str]:
    row = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return [cell.strip() for cell in row]


def _heading(cell: str) -> str:
    return re.sub(r"\W+", "_", cell.lower()).strip("_")


def _number(cell: str, column: str) -> float:
    """Millimetres and pixels are never grouped in thousands, so a comma is a decimal comma."""
    try:
        value = float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise InputError(f"{column} must be a number, not {cell!r}")
    return value
