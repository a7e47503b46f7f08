"""A CSV of calibration markers."""

from os import PathLike
from pathlib import Path

import numpy as np

from xraybow.core.calibration import Markers
from xraybow.core.errors import InputError, reading
from xraybow.datasets import records, tables

_COLUMNS = ("view", "x_mm", "y_mm", "column", "row")
_NAME_COLUMNS = ("scan", "bead", "marker")


def read_markers(path: str | PathLike[str]) -> Markers:
    """Read the columns view, x_mm, y_mm, column and row, and any of scan, bead and marker."""
    table = tables.rows(Path(path), set(_COLUMNS).issubset)
    if table is None:
        raise InputError(f"{path}: no header row with the columns {', '.join(_COLUMNS)}")
    names, rows = [], []
    for row in table:
        with reading(row.source):
            record = row.values()
            rows.append([records.number(record[column], column) for column in _COLUMNS])
            if not rows[-1][0].is_integer():
                raise InputError(f"view must be a whole number, not {record['view']!r}")
        names.append(repr([record.get(column) for column in _NAME_COLUMNS] + rows[-1][1:3]))
    if not rows:
        raise InputError(f"{path}: there are no markers")
    values = np.array(rows)
    return Markers(np.array(names), values[:, 0].astype(int), values[:, 1:3], values[:, 3:])
