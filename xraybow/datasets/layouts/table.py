"""A CSV with one box to a row; docs/data.md lists the headings."""

from collections.abc import Collection
from pathlib import Path

from xraybow.core.errors import InputError
from xraybow.core.scan import Annotation
from xraybow.datasets import records, tables
from xraybow.datasets.records import Listing
from xraybow.datasets.tree import Tree, key

NAME = "a CSV of boxes"
_FILE = ("file", "file_name", "filename", "image", "image_name", "image_path", "path", "image_id")
_CLASS = ("class", "class_name", "label", "category", "name")
_CORNERS = (
    ("x0", "y0", "x1", "y1"),
    ("x1", "y1", "x2", "y2"),
    ("xmin", "ymin", "xmax", "ymax"),
    ("x_min", "y_min", "x_max", "y_max"),
    ("left", "top", "right", "bottom"),
)
_SIZES = (("x", "y", "w", "h"), ("x", "y", "width", "height"), ("left", "top", "width", "height"))


def recognises(tree: Tree) -> bool:
    return any(tables.rows(path, _is_header) for path in _tables(tree))


def read(tree: Tree, listing: Listing) -> None:
    bags: dict[tuple[str | None, str], dict[Path, list[Annotation]]] = {}
    order: dict[Path, tuple[int, str]] = {}
    for path in _tables(tree):
        words = key(path.stem).replace("-", "_").split("_") + list(tree.parts(path)[:-1])
        for row in tables.rows(path, _is_header) or ():
            with listing.record(row.source):
                cells = row.values()
                split = records.checked_split(cells.get("split")) or records.split_named(words)
                image = tree.image(_cell(cells, _FILE), [*words, split or ""])
                split = split or records.split_named(tree.parts(image)[:-1])
                name = _cell(cells, ("scan", "bag")) or "/".join(
                    image.with_suffix("").relative_to(tree.root).parts
                )
                objects = bags.setdefault((split, name), {}).setdefault(image, [])
                view = cells.get("view", image.name)
                order[image] = (len(view) if view.isdecimal() else 0, view)
                objects += _objects(cells, row.source)
    for (split, name), views in bags.items():
        listing.add(sorted(views.items(), key=lambda view: order[view[0]]), split, name=name)
    beside = {path.parent for path in order}
    others = [p for f in tree.folders for p in tree.files(*f) if p.parent in beside]
    if unlisted := sorted(set(others) - order.keys()):
        listing.note(
            f"{len(unlisted):,} images, such as {unlisted[0]}, have no row and are left out; "
            "a row with no class and no box marks an image as clean"
        )


def _tables(tree: Tree) -> list[Path]:
    return tree.everywhere([".csv", ".tsv"], depth=1)


def _is_header(headings: list[str]) -> bool:
    labelled = set(headings) & set(_CLASS) or _box_columns(headings)
    return bool(set(headings) & set(_FILE) and labelled) and "score" not in headings


def _box_columns(headings: Collection[str]) -> tuple[str, ...]:
    return next((names for names in _CORNERS + _SIZES if set(names) <= set(headings)), ())


def _cell(cells: dict[str, str], names: tuple[str, ...]) -> str:
    return next((cells[name] for name in names if name in cells), "")


def _objects(cells: dict[str, str], source: str) -> list[Annotation]:
    label, columns = _cell(cells, _CLASS), _box_columns(cells)
    if not columns and any(names[k] in cells for names in _CORNERS + _SIZES for k in (0, 1)):
        raise InputError("a box needs four columns, such as x0, y0, x1, y1 or x, y, width, height")
    values = [cells[name] for name in columns]
    difficult = records.flag(cells.get("difficult"), "'difficult'")
    if not any(values):
        return [Annotation(label, records.ANYWHERE, difficult, None, False, source)] * bool(label)
    if not label:
        raise InputError("the box has no class")
    box = records.box_from_size(values) if columns in _SIZES else records.checked_box(values)
    return [Annotation(label, box, difficult, source=source)]
