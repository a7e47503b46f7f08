"""DvXray (Ma et al., 2024): two views, with the belt along the columns.

<id>_OL.png, <id>_SD.png    from above and from the side
<id>.json                   `objects` with `label`, `ol_bb` and `sd_bb`, or the text "None"
"""

import math
from pathlib import Path
from typing import Any

from xraybow._runtime import storage
from xraybow.core.errors import InputError
from xraybow.core.scan import Annotation
from xraybow.datasets import records
from xraybow.datasets.records import Listing
from xraybow.datasets.tree import Tree, key

NAME = "DvXray"
_SIDES = ("ol", "sd")


def recognises(tree: Tree) -> bool:
    return any(key(path.stem).endswith("_ol") for f in tree.folders for path in tree.files(*f))


def read(tree: Tree, listing: Listing) -> None:
    for folder in tree.folders:
        pictures, notes = tree.by_stem(*folder), tree.by_stem(*folder, suffixes=[".json"])
        bags = {s[:-3]: p for s, p in pictures.items() if s.endswith(("_ol", "_sd"))}
        for bag, path in ((bags | notes) if bags else {}).items():
            name = path.stem if bag in notes else path.stem[:-3]
            with listing.record():
                if any(f"{bag}_{side}" not in pictures for side in _SIDES):
                    raise InputError(f"{path}: needs both {name}_OL and {name}_SD images")
                objects = _objects(path, listing) if bag in notes else [None, None]
                views = zip((pictures[f"{bag}_{side}"] for side in _SIDES), objects)
                name = "/".join([*folder, name])
                listing.add(views, records.split_named(folder), belt_axis="columns", name=name)


def _objects(path: Path, listing: Listing) -> list[Any]:
    views: list[list[Annotation]] = [[], []]
    content, entries = storage.read_json(path), []
    with listing.record(path):
        entries = [] if content["objects"] in ("None", None) else list(content["objects"])
    for number, entry in enumerate(entries):
        source = f"{path}, object {number + 1}"
        with listing.record(source):
            found = [_box(entry[f"{side}_bb"]) for side in _SIDES]
            left, _, right, _ = found[0] or found[1] or records.ANYWHERE
            for objects, box in zip(views, found):
                region = box or (left, 0, right, math.inf)
                label = entry["label"].strip()
                objects.append(Annotation(label, region, False, number, bool(box), source))
    return views


def _box(value: Any) -> tuple[float, ...] | None:
    """The word "difficult" stands for an object that nobody could box in this view."""
    return records.checked_box(value) if value and value != "difficult" else None
