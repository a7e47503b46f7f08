"""Tables with one column for each class, as in SIXray (Miao et al., 2019) and from Roboflow.

ImageSet/<10, 100 or 1000>/{train,test}.csv     per row: a name, then 1 or -1 for each class
<split>/_classes.csv                            the same with 1 or 0
Annotation/<stem>.xml                           PASCAL VOC boxes, for some of the images
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from xraybow.core.errors import InputError
from xraybow.core.scan import Annotation
from xraybow.datasets import names, parsing, records, split_lists, tables
from xraybow.datasets.layouts import table, voc
from xraybow.datasets.layouts.per_image import ImageAnnotation
from xraybow.datasets.records import Listing
from xraybow.datasets.split_lists import Member
from xraybow.datasets.tree import Tree

NAME = "SIXray's tables"
_SETS_FOLDERS = ("imageset", "imagesets")
_ROBOFLOW_TABLE = "_classes.csv"
_NAME_HEADINGS = ("name", *table.FILE_HEADINGS)
_NOT_CLASSES = ("", "id", "index", "unlabeled")
_FLAGS = {f"{value}{ending}": value for value in (1, 0, -1) for ending in ("", ".0", ",0")}


def recognises(tree: Tree) -> bool:
    return any(tables.rows(path, _is_header) for path in _tables(tree))


def root_of(folder: Path) -> Path | None:
    """The data set's folder, if this one is one of its subsets, such as `ImageSet/100`."""
    return folder.parent.parent if folder.parent.name.lower() in _SETS_FOLDERS else None


def read(tree: Tree, listing: Listing) -> None:
    boxes = voc.read_annotations(tree, listing)
    members: list[Member] = []
    labels: dict[Path, list[Annotation]] = {}
    for path in _chosen_tables(tree, listing):
        folder = tree.folder_of(path)
        split = names.split_in(path.stem) or tree.split_of(folder) or "train"
        rows = list(tables.rows(path, _is_header) or ())
        if not rows:
            raise InputError(f"{path}: expected a header such as name,Gun,Knife, and rows below it")
        name_column = next(heading for heading in rows[0].header if heading in _NAME_HEADINGS)
        classes = _class_columns(rows)
        signed = any(_FLAGS.get(cell) == -1 for row in rows for cell in row.cells)
        for row in rows:
            with listing.scan_record(row.source, split):
                cells = row.values()
                image = tree.image(cells[name_column], [*folder, "jpegimage", "jpegimages"])
                labels[image] = list(_labels(cells, classes, signed, row.source))
                members.append(Member(image, split, path))
    for image, split in split_lists.resolve(members, listing).items():
        drawn, stated_size, _ = boxes.get(image) or ImageAnnotation([])
        boxed = {parsing.class_key(item.label) for item in drawn}
        others = [item for item in labels[image] if parsing.class_key(item.label) not in boxed]
        listing.add([(image, drawn + others)], split, stated_size=stated_size)


def _tables(tree: Tree) -> list[Path]:
    def is_table(path: Path) -> bool:
        in_sets = any(part in _SETS_FOLDERS for part in tree.folder_of(path))
        return bool(in_sets and names.split_in(path.stem)) or path.name == _ROBOFLOW_TABLE

    return list(filter(is_table, tree.find(".csv", depth=3)))


def _chosen_tables(tree: Tree, listing: Listing) -> list[Path]:
    """SIXray's subsets are three protocols, which must not be mixed."""
    subsets = defaultdict(list)
    for path in _tables(tree):
        subsets[tree.root if path.name == _ROBOFLOW_TABLE else path.parent].append(path)
    if tree.chosen and tree.chosen in subsets:
        return subsets[tree.chosen]
    smallest, *others = sorted(subsets, key=lambda at: [*map(int, re.findall(r"\d+", at.name))])
    if others:
        listing.note(f"{smallest}: this subset is read; for another, give its folder: {others[0]}")
    return subsets[smallest]


def _is_header(headings: list[str]) -> bool:
    others = set(headings) - set(_NAME_HEADINGS)
    return 0 < len(others) < len(set(headings)) and others.isdisjoint(table.CLASS_HEADINGS)


def _class_columns(rows: list[tables.Row]) -> dict[str, str]:
    """The class of each heading that has a flag below it. Other columns are remarks."""
    header, titles = rows[0].header, rows[0].titles
    flagged = {heading for row in rows for heading, c in zip(header, row.cells) if c in _FLAGS}
    return {
        heading: parsing.class_name(title)
        for heading, title in zip(header, titles)
        if heading in flagged - {*_NAME_HEADINGS, *_NOT_CLASSES} and not names.means_clean(heading)
    }


def _labels(
    cells: dict[str, str], classes: dict[str, str], signed: bool, source: str
) -> Iterator[Annotation]:
    """Where absence is -1, 0 marks a difficult object, as in VOC's lists."""
    if not classes:
        raise InputError("no column holds 1, 0 or -1")
    for heading, label in classes.items():
        if (value := _FLAGS.get(cells[heading])) is None:
            raise InputError(f"{label} must be 1, 0 or -1, not {cells[heading]!r}")
        if value == 1 or (signed and value == 0):
            yield records.unboxed(label, source, difficult=value == 0)
