"""GDXray's Baggages (Mery et al., 2015). Its files name no classes, so all are `threat`.

B00ss/B00ss_kkkk.png
B00ss/ground_truth.txt      per line: image number, then x0, x1, y0, y1 or four vertices,
                            counted from 1
"""

from collections import defaultdict
from pathlib import Path

from xraybow.core.errors import InputError
from xraybow.core.scan import Annotation
from xraybow.datasets import parsing, records
from xraybow.datasets.records import Listing
from xraybow.datasets.tree import Folder, Tree, by_stem

NAME = "GDXray"
_LABEL = "threat"
_SERIES_TO_SPLIT_BY = 5  # a series may show one bag from many sides


def recognises(tree: Tree) -> bool:
    return any(_ground_truth(tree, folder) for folder in tree.image_folders)


def read(tree: Tree, listing: Listing) -> None:
    truths = {folder: _ground_truth(tree, folder) for folder in tree.image_folders}
    grouped = sum(map(bool, truths.values())) >= _SERIES_TO_SPLIT_BY
    for folder, truth in truths.items():
        numbered = ((path.stem.rpartition("_")[2], path) for path in tree.images(folder))
        images = {int(number): path for number, path in numbered if number.isdecimal()}
        objects: dict[int, list[Annotation]] = defaultdict(list)
        for source, line in parsing.lines(truth) if truth else ():
            first, *cells = line.split()
            own = None
            with listing.box_record(source, []):
                if (number := round(parsing.number(first, "an image's number"))) not in images:
                    raise InputError(f"there is no image number {number}")
                own = objects[number]
            if own is not None:
                with listing.box_record(source, own):
                    own.append(_annotation(list(map(parsing.number, cells)), source))
        for number, path in images.items():
            view = (path, objects[number] if truth else None)
            listing.add([view], tree.split_of(folder), group="/".join(folder) if grouped else None)


def _ground_truth(tree: Tree, folder: Folder) -> Path | None:
    return by_stem(tree.files(folder, "ground_truth.txt")).get("ground_truth")


def _annotation(values: list[float], source: str) -> Annotation:
    if len(values) == 2:
        return records.unboxed(_LABEL, source)
    if len(values) == 8:
        xs, ys = values[::2], values[1::2]
        values = [min(xs), max(xs), min(ys), max(ys)]
    if len(values) != 4:
        raise InputError("expected an image number, then x0, x1, y0, y1, four vertices or a point")
    x0, x1, y0, y1 = values
    return Annotation(_LABEL, parsing.box_from_corners([x0 - 1, y0 - 1, x1, y1]), source=source)
