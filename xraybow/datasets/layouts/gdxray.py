"""GDXray's Baggages (Mery et al., 2015). Its files name no classes, so all are `threat`.

B00ss/B00ss_kkkk.png
B00ss/ground_truth.txt      per line: image number, then x0, x1, y0, y1 or four vertices,
                            counted from 1
"""

from collections import defaultdict

from xraybow.core.errors import InputError
from xraybow.core.scan import Annotation
from xraybow.datasets import records
from xraybow.datasets.records import Listing
from xraybow.datasets.tree import Tree, key

NAME = "GDXray"
_LABEL = "threat"
_SERIES_TO_SPLIT_BY = 5  # a series may show one bag from many sides


def recognises(tree: Tree) -> bool:
    return any(key(path.stem) == "ground_truth" for path in tree.everywhere([".txt"], depth=2))


def read(tree: Tree, listing: Listing) -> None:
    truths = {f: tree.by_stem(*f, suffixes=[".txt"]).get("ground_truth") for f in tree.folders}
    grouped = sum(map(bool, truths.values())) >= _SERIES_TO_SPLIT_BY
    for folder, truth in truths.items():
        numbered = ((path.stem.rpartition("_")[2], path) for path in tree.files(*folder))
        pictures = {int(number): path for number, path in numbered if number.isdecimal()}
        objects = defaultdict(list)
        for source, line in records.lines(truth) if truth else ():
            with listing.record(source):
                image, *values = map(records.number, line.split())
                if round(image) not in pictures:
                    raise InputError(f"there is no image number {image:g}")
                objects[round(image)].append(_annotation(values, source))
        for number, path in pictures.items():
            view = (path, objects[number] if truth else None)
            group = "/".join(folder) if grouped else None
            listing.add([view], records.split_named(folder), group=group)


def _annotation(values: list[float], source: str) -> Annotation:
    if len(values) == 2:
        return Annotation(_LABEL, records.ANYWHERE, boxed=False, source=source)
    if len(values) == 8:
        xs, ys = values[::2], values[1::2]
        values = [min(xs), max(xs), min(ys), max(ys)]
    if len(values) != 4:
        raise InputError("expected an image number, then x0, x1, y0, y1, four vertices or a point")
    x0, x1, y0, y1 = values
    return Annotation(_LABEL, records.checked_box([x0 - 1, y0 - 1, x1, y1]), source=source)
