"""DvXray (Ma et al., 2024): two views, with the belt along the columns.

<id>_OL.png, <id>_SD.png    from above and from the side
<id>.json                   `objects` with `label`, `ol_bb` and `sd_bb`, or the text "None"
"""

import math
from pathlib import Path
from typing import Any

from xraybow._runtime import storage
from xraybow.core.boxes import Box
from xraybow.core.errors import InputError, reading
from xraybow.core.scan import ANYWHERE, Annotation
from xraybow.datasets import parsing
from xraybow.datasets.parsing import field
from xraybow.datasets.records import Listing, Objects
from xraybow.datasets.tree import Tree, by_stem

NAME = "DvXray"
_SIDES = ("ol", "sd")


def recognises(tree: Tree) -> bool:
    """Its images also come with labels converted to other formats, which have no such JSON."""
    for folder in tree.folders:
        if stems := by_stem(tree.files(folder, ".json")):
            images = by_stem(tree.images(folder))
            if any(f"{stem}_{side}" in images for stem in stems for side in _SIDES):
                return True
    return False


def read(tree: Tree, listing: Listing) -> None:
    for folder in tree.image_folders:
        images, annotations = by_stem(tree.images(folder)), by_stem(tree.files(folder, ".json"))
        bags = {stem[:-3]: path for stem, path in images.items() if stem.endswith(("_ol", "_sd"))}
        split = tree.split_of(folder)
        for bag, path in (bags | annotations if bags else {}).items():
            name = path.stem if bag in annotations else path.stem[:-3]
            with listing.scan_record(path, split):
                if any(f"{bag}_{side}" not in images for side in _SIDES):
                    raise InputError(f"needs both {name}_OL and {name}_SD images")
                objects = _objects(path, listing) if bag in annotations else (None, None)
                views = zip((images[f"{bag}_{side}"] for side in _SIDES), objects)
                listing.add(views, split, belt_axis="columns", name="/".join([*folder, name]))


def _objects(path: Path, listing: Listing) -> tuple[Objects, Objects]:
    top, side = list[Annotation](), list[Annotation]()
    items = []
    with listing.box_record(None, top):
        items = _items(path)
    for number, item in enumerate(items):
        source = f"{path}, object {number + 1}"
        with listing.box_record(source, top):
            label = parsing.class_name(field(item, "label"))
            boxes = [_box(item, f"{view}_bb") for view in _SIDES]
            left, _, right, _ = boxes[0] or boxes[1] or ANYWHERE
            for objects, box in zip((top, side), boxes):
                region = box or (left, 0, right, math.inf)
                objects.append(Annotation(label, region, False, number, bool(box), source))
    return top, side


def _items(path: Path) -> list[Any]:
    if parsing.is_blank(path):
        return []
    content = storage.read_json(path)
    if isinstance(content, dict) and content.get("objects", []) in ("None", None):
        return []
    with reading(path):
        return field(content, "objects", list)


def _box(item: dict[str, Any], name: str) -> Box | None:
    """The word "difficult" stands for an object that nobody could box in this view."""
    if name in item and item[name] in ("difficult", [], None):
        return None
    if len(corners := field(item, name, list)) != 4:
        raise InputError(f"{name!r} needs 4 numbers, not {corners}")
    return parsing.box_around(corners)
