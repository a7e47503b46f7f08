"""A CSV of calibration markers."""

from os import PathLike
from pathlib import Path

import numpy as np

from xraybow.core.calibration import Markers
from xraybow.core.errors import InputError, reading
from xraybow.datasets import parsing, tables

_COLUMNS = ("view", "x_mm", "y_mm", "column", "row")
_NAME_COLUMNS = ("scan", "bead", "marker")


def read_markers(path: str | PathLike[str]) -> Markers:
    """Read the markers from which `calibrate` fits a scanner's geometry.

    Parameters
    ----------
    path : str or path-like
        A CSV with the columns view, x_mm, y_mm, column and row. Any of scan, bead and marker
        tell markers at one position apart.

    Returns
    -------
    Markers
        One for each row.
    """
    table = tables.rows(Path(path), set(_COLUMNS).issubset)
    if table is None:
        raise InputError(f"{path}: no header row with the columns {', '.join(_COLUMNS)}")
    names, views, positions, pixels = [], [], [], []
    for row in table:
        with reading(row.source):
            cells = row.values()
            views.append(parsing.whole_number(cells["view"], "view"))
            x, y, column, line = (parsing.number(cells[name], name) for name in _COLUMNS[1:])
        positions.append((x, y))
        pixels.append((column, line))
        names.append(repr([*map(cells.get, _NAME_COLUMNS), x, y]))
    if not names:
        raise InputError(f"{path}: there are no markers")
    return Markers(np.array(names), np.array(views), np.array(positions), np.array(pixels))
