"""Data sets on disk. `load_dataset` recognises the layout."""

from os import PathLike
from pathlib import Path

from xraybow.datasets import multiview, opixray
from xraybow.errors import InputError
from xraybow.scan import Dataset

_LAYOUTS = (multiview, opixray)

__all__ = ["load_dataset"]


def load_dataset(path: str | PathLike[str]) -> Dataset:
    """Read a data set's lists and annotations. Images are read when they are used."""
    folder = Path(path)
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder")
    for layout in _LAYOUTS:
        if layout.recognises(folder):
            return layout.read(folder)
    expected = "; or ".join(layout.EXPECTED for layout in _LAYOUTS)
    raise InputError(f"{folder}: not a known layout; expected {expected}")
