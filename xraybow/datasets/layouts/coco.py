"""COCO, as in PIDray, CLCXray and LDXray.

A file's name or folder gives its split, and any word after `test` a subset:
`annotations/xray_test_hard.json`, `train.json`, `valid/_annotations.coco.json`.
In LDXray, `<split>_B/` holds a side view, without boxes, of each image in `<split>_A/`.
"""

import re
from pathlib import Path
from typing import Any

from xraybow._runtime import storage
from xraybow.core.errors import InputError, reading
from xraybow.core.scan import Annotation
from xraybow.datasets import records
from xraybow.datasets.records import Listing
from xraybow.datasets.tree import Tree, key

NAME = "COCO"
_START = re.compile(r'\s*\{.*"(images|annotations|categories|licenses)"\s*:\s*\[', re.DOTALL)


def recognises(tree: Tree) -> bool:
    return bool(_indexes(tree))


def read(tree: Tree, listing: Listing) -> None:
    found: dict[tuple[Path, str | None], tuple[list[Annotation] | None, set[str]]] = {}
    for path in _indexes(tree):
        words = re.findall("[a-z]+[0-9]*", " ".join(tree.parts(path.with_suffix(""))))
        split = records.split_named(words[::-1])
        subsets = set(re.findall("test[-_]([a-z0-9]+)$", key(path.stem)))
        hints = [*words, *(f"{word}_a" for word in words), *(f"test_{name}" for name in subsets)]
        with listing.record():
            content = storage.read_json(path)
            with reading(path):
                images = _read_index(content, path, tree, hints, listing)
            for image, objects in images.items():  # a subset's file may repeat the whole's images
                found.setdefault((image, split), (objects, set()))[1].update(subsets)

    sides = {f: tree.by_stem(*f) for f in tree.folders if f and f[-1].endswith("_b")}
    for (image, split), (objects, subsets) in found.items():
        *above, folder, _ = ("", *tree.parts(image))
        side = sides.get((*above[1:], folder[:-1] + "b")) if folder.endswith("_a") else None
        with listing.record(image):
            if side is None:
                listing.add([(image, objects)], split, subsets)
            elif key(image.stem) in side:
                views = [(image, objects), (side[key(image.stem)], None)]
                listing.add(views, split, subsets, belt_axis="columns")
            else:
                raise InputError("its side view is missing")


def _indexes(tree: Tree) -> list[Path]:
    def starts_as_coco(path: Path) -> bool:
        with reading(path), path.open(encoding="utf-8-sig", errors="replace") as file:
            return bool(_START.match(file.read(8192)))

    return list(filter(starts_as_coco, tree.everywhere([".json"], depth=2)))


def _read_index(
    content: Any, path: Path, tree: Tree, hints: list[str], listing: Listing
) -> dict[Path, list[Annotation] | None]:
    labels = {str(each["id"]): str(each["name"]).strip() for each in content["categories"]}
    listing.classes = [*listing.classes, *labels.values()]
    listing.class_ids |= {labels[str(each["id"])]: each["id"] for each in content["categories"]}
    objects: dict[str, list[Annotation]] = {str(each["id"]): [] for each in content["images"]}
    if len(objects) < len(content["images"]):
        raise InputError("several images have the same id")
    for position, entry in enumerate(content.get("annotations", ()), 1):
        source = f"{path}, annotation {entry.get('id', position)}"
        with listing.record(source):
            image, category = str(entry["image_id"]), str(entry["category_id"])
            if image not in objects:
                raise InputError(f"no image has the id {image}")
            if category not in labels:
                raise InputError(f"no category has the id {category}")
            box = records.box_from_size(entry["bbox"])
            crowd = records.flag(entry.get("iscrowd"), "'iscrowd'")
            objects[image].append(Annotation(labels[category], box, crowd, source=source))
    images: dict[Path, Any] = {}
    for entry in content["images"]:
        with listing.record(f"{path}, image {entry['id']}"):
            image_path, own = tree.image(entry["file_name"], hints), objects[str(entry["id"])]
            listing.image_ids[image_path] = entry["id"]
            images[image_path] = images.get(image_path, []) + own
    return images if "annotations" in content else dict.fromkeys(images)
