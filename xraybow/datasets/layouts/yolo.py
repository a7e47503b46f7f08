"""YOLO, with boxes or polygons.

data.yaml, classes.txt or obj.names     the class names
<split>/images/<stem>.jpg               or images/<split>/, or images/ alone
<split>/labels/<stem>.txt               per line: class, then centre and size or a polygon,
                                        as shares of the image
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import yaml

from xraybow._runtime import storage
from xraybow.core.errors import InputError, reading
from xraybow.core.scan import Annotation
from xraybow.datasets import records
from xraybow.datasets.images import image_shape
from xraybow.datasets.records import Listing
from xraybow.datasets.tree import Tree, key

NAME = "YOLO"
_MOST_SHARE = 2  # beyond this the numbers are pixels, not an overhang


def recognises(tree: Tree) -> bool:
    return any(tree.files(*labels, suffixes=[".txt"]) for _, labels in _folders(tree))


def read(tree: Tree, listing: Listing) -> None:
    names = _class_names(tree)
    listing.classes = list(names.values())
    for images, labels in _folders(tree):
        notes, pictures = tree.by_stem(*labels, suffixes=[".txt"]), tree.by_stem(*images)
        for stem in sorted(notes.keys() - pictures.keys() - {"classes"}):
            with listing.record(notes[stem]):
                raise InputError("it has no image")
        for picture in tree.files(*images):
            note = notes.get(key(picture.stem))
            with listing.record():
                objects = list(_objects(note, picture, names, listing)) if note else None
                listing.add([(picture, objects)], records.split_named(images))


def _folders(tree: Tree) -> Iterator[tuple[tuple[str, ...], tuple[str, ...]]]:
    for folder in tree.folders:
        if "images" in folder:
            yield folder, tuple("labels" if part == "images" else part for part in folder)


def _class_names(tree: Tree) -> dict[int, str]:
    for path in tree.everywhere([".yaml", ".yml"], depth=0):
        text = storage.read_text(path)
        with reading(path):
            try:  # every value stays text, so that a class may be called `no` or `010`
                content = yaml.load(text, yaml.BaseLoader)
            except yaml.YAMLError as error:
                raise InputError(f"not valid YAML: {' '.join(str(error).split())}") from None
            if isinstance(content, dict) and (names := content.get("names")):
                pairs = names.items() if isinstance(names, dict) else enumerate(names)
                return {int(index): name.strip() for index, name in pairs}
    for path in tree.everywhere([".txt", ".names"], depth=2):
        if key(path.name) == "classes.txt" or key(path.suffix) == ".names":
            return dict(enumerate(line for _, line in records.lines(path)))
    return {}


def _objects(
    path: Path, picture: Path, names: dict[int, str], listing: Listing
) -> Iterator[Annotation]:
    size = np.tile(image_shape(picture)[::-1], 2)
    for source, line in records.lines(path):
        with listing.record(source):
            index, *values = map(records.number, line.split())
            if not index.is_integer() or index < 0 or (names and index not in names):
                raise InputError(f"there is no class number {index:g}")
            if len(values) < 4 or len(values) % 2:
                raise InputError("expected a class, then a centre and size or a polygon")
            points = np.reshape(values, (-1, 2))
            if np.abs(points).max() > _MOST_SHARE:
                raise InputError("coordinates must be shares of the image, from 0 to 1")
            if len(points) == 2:
                corners = np.r_[points[0] - points[1] / 2, points[0] + points[1] / 2]
            else:
                corners = np.r_[points.min(axis=0), points.max(axis=0)]
            box = records.checked_box((corners * size).round(2).tolist())
            yield Annotation(names.get(int(index), f"{index:g}"), box, source=source)
