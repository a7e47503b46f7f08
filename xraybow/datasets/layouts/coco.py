"""COCO, as in PIDray, CLCXray and LDXray.

A file's name or folder gives its split, and any word after `test` a subset:
`annotations/xray_test_hard.json`, `train.json`, `valid/_annotations.coco.json`.
In LDXray, `<split>_B/` holds a side view, without boxes, of each image in `<split>_A/`.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from xraybow._runtime import storage
from xraybow.core.boxes import Box
from xraybow.core.coco_ids import CocoIds, Id
from xraybow.core.errors import InputError, reading
from xraybow.core.scan import Annotation
from xraybow.datasets import names, parsing, split_lists
from xraybow.datasets.coco_lookup import (
    category_ids,
    file_name,
    identifier,
    instance_files,
    subsets_of,
)
from xraybow.datasets.layouts import indexed
from xraybow.datasets.parsing import field
from xraybow.datasets.records import Listing, Objects, Size
from xraybow.datasets.split_lists import Member
from xraybow.datasets.tree import Tree, by_stem

NAME = "COCO"
_DEPTH = 3


class _Image(NamedTuple):
    """An image as one file lists it."""

    objects: Objects
    stated_size: Size | None
    source: Path
    split: str | None


def recognises(tree: Tree) -> bool:
    return bool(_indexes(tree))


def read(tree: Tree, listing: Listing) -> None:
    listed: dict[Path, list[_Image]] = defaultdict(list)
    for path in _indexes(tree):
        for image, record in _read_index(path, tree, listing):
            listed[image].append(record)
    members = (
        Member(image, record.split, record.source)
        for image, records in listed.items()
        for record in records
        if record.split
    )
    splits = split_lists.resolve(members, listing)
    side_views = {
        folder: by_stem(tree.images(folder))
        for folder in tree.image_folders
        if folder and folder[-1].endswith("_b")
    }
    for image, records in listed.items():
        folder = tree.folder_of(image)
        split = splits.get(image) or (None if splits else tree.split_of(folder))
        # Where files disagree, the one that the image's folder belongs to is right about its boxes.
        record = max(records, key=lambda r: (r.split == tree.split_of(folder), r.split == split))
        subsets = {name for each in records for name in subsets_of(each.source)}
        views, belt_axis = [(image, record.objects)], "rows"
        side_folder = (*folder[:-1], folder[-1][:-1] + "b") if folder else ()
        with listing.scan_record(image, split):
            if side_folder in side_views and folder[-1].endswith("_a"):
                if not (side := side_views[side_folder].get(names.key(image.stem))):
                    raise InputError("its side view is missing")
                views, belt_axis = [*views, (side, None)], "columns"
            listing.add(
                views, split, stated_size=record.stated_size, subsets=subsets, belt_axis=belt_axis
            )
    indexed.add_unlisted(tree, listing)


def _indexes(tree: Tree) -> list[Path]:
    files = tree.find(".json", depth=_DEPTH)
    indexes = instance_files(files)
    folders = {path.parent for path in indexes}
    # Reading an empty or garbled sibling reports it. Passing over it would lose its split.
    broken = [
        path
        for path in files
        if path.parent in folders
        and names.split_in(path.stem)
        and not parsing.head(path).lstrip().startswith(("{", "["))
    ]
    wholes = [path for path in indexes if split_lists.is_trainval(path)]
    parts = {_split(tree, path) for path in indexes if path not in wholes}
    repeats = wholes if {"train", "val"} <= parts else []
    return [path for path in indexes + broken if path not in repeats]


def _split(tree: Tree, path: Path) -> str | None:
    return names.split_in(path.stem) or tree.split_of(tree.folder_of(path))


def _read_index(path: Path, tree: Tree, listing: Listing) -> Iterator[tuple[Path, _Image]]:
    content = storage.read_json(path)
    with reading(path):
        images = field(content, "images", list)
        annotations = field(content, "annotations", list, None)
        if annotations and "categories" not in content and "caption" in str(annotations[0]):
            return
        categories = category_ids(content)
        labels = {
            str(identifier(each, "id")): parsing.class_name(each["name"])
            for each in content.get("categories") or ()
        }
        uses = Counter(str(identifier(image, "id")) for image in images)
    listing.classes = [*listing.classes, *categories]
    objects: dict[str, list[Annotation]] = {image_id: [] for image_id in uses}
    for position, record in enumerate(annotations or (), 1):
        _add_annotation(record, position, path, labels, objects, listing)

    split, hints = _split(tree, path), _hints(tree, path)
    image_ids: dict[Path, Id] = {}
    found: dict[Path, _Image] = {}
    for record in images:
        image_id = identifier(record, "id")
        with listing.scan_record(f"{path}, image {image_id} ({record.get('file_name')})", split):
            if uses[str(image_id)] > 1:
                raise InputError("several images have this id")
            image = tree.image(file_name(record), hints)
            earlier = found[image].objects or () if image in found else ()
            own = None if annotations is None else [*earlier, *objects[str(image_id)]]
            size = parsing.stated_size(record.get("width"), record.get("height"))
            found[image] = _Image(own, size, path, split)
            image_ids.setdefault(image.absolute(), image_id)
    listing.coco_ids.append(CocoIds(path, image_ids, categories))
    yield from found.items()


def _hints(tree: Tree, path: Path) -> set[str]:
    """The folders in which a file's images may lie, if several have images of one name."""
    words = re.findall("[a-z]+[0-9]*", " ".join(tree.parts(path.with_suffix(""))))
    top_views = (f"{word}_a" for word in words)
    subsets = (f"test_{name}" for name in subsets_of(path))
    return {*tree.folder_of(path), *words, *top_views, *subsets}


def _add_annotation(
    record: Any,
    position: int,
    path: Path,
    labels: dict[str, str],
    objects: dict[str, list[Annotation]],
    listing: Listing,
) -> None:
    source = (
        f"{path}, annotation {record.get('id', position) if type(record) is dict else position}"
    )
    own = None
    with listing.box_record(source, []):
        image_id = identifier(record, "image_id")
        if (own := objects.get(str(image_id))) is None:
            raise InputError(f"no image has the id {image_id}")
    if own is not None:
        with listing.box_record(source, own):
            category_id = identifier(record, "category_id")
            if (label := labels.get(str(category_id))) is None:
                raise InputError(f"no category has the id {category_id}")
            ignored = any(parsing.flag(record.get(key), repr(key)) for key in ("iscrowd", "ignore"))
            own.append(Annotation(label, _box(record), ignored, source=source))


def _box(record: dict[str, Any]) -> Box:
    """The `bbox`, or without one the extent of the polygons."""
    polygons = record.get("segmentation")
    if not record.get("bbox") and isinstance(polygons, list) and polygons:
        parts = polygons if all(isinstance(part, list) for part in polygons) else [polygons]
        return parsing.box_around([value for part in parts for value in part])
    return parsing.box_from_size(field(record, "bbox", list))
