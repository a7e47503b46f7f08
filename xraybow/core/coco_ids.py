"""The numbers by which a COCO file knows its images and classes."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

Id = int | str


class CocoIds(NamedTuple):
    """The ids in one COCO annotation file. Another file of the same set may number otherwise.

    Parameters
    ----------
    source : Path
        The annotation file.
    images : mapping of Path to int or str
        The id of each image, by its absolute path.
    categories : mapping of str to int or str
        The id of each class, by its name.
    """

    source: Path
    images: Mapping[Path, Id]
    categories: Mapping[str, Id]
