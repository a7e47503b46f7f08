"""LabelMe's JSON, as in STCray (Velayudhan et al., 2025) and from AnyLabeling.

<stem>.json     beside the image or in a folder of its own. Each of its `shapes` has a `label`
                and `points`, whose bounding box is read.
"""

import math
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from xraybow._runtime import storage
from xraybow.core.errors import InputError, reading
from xraybow.core.scan import Annotation
from xraybow.datasets import names, parsing, records
from xraybow.datasets.layouts import per_image
from xraybow.datasets.layouts.per_image import ImageAnnotation
from xraybow.datasets.parsing import field
from xraybow.datasets.records import Listing
from xraybow.datasets.tree import Tree

NAME = "LabelMe"
_KEYS = re.compile(r'"(?:shapes|imageData)"\s*:')
_NOT_CLASSES = ("__ignore__", "_background_")


def recognises(tree: Tree) -> bool:
    return any(_KEYS.search(parsing.head(path)) for path in tree.find(".json"))


def read(tree: Tree, listing: Listing) -> None:
    paths = (
        path
        for path in tree.find(".json")
        if tree.has_image(path.stem) or _KEYS.search(parsing.head(path))
    )
    per_image.add_scans(tree, listing, per_image.read_files(tree, listing, paths, _parse))


def _parse(path: Path, listing: Listing) -> ImageAnnotation:
    content = storage.read_json(path)
    with reading(path):
        shapes, flags = field(content, "shapes", list), field(content, "flags", dict, {})
        image_name = field(content, "imagePath", str, None)
        # Flags classify an image. Beside shapes, they tend to be remarks.
        tags = [] if shapes else [parsing.class_name(tag) for tag in flags if flags[tag] is True]
    objects = [records.unboxed(tag, str(path)) for tag in tags if not names.means_clean(tag)]
    instances: dict[tuple[str, str], int] = {}
    for number, shape in enumerate(shapes, 1):
        source = f"{path}, shape {number}"
        with listing.box_record(source, objects):
            item = _annotation(shape, source)
            if item.label in _NOT_CLASSES:
                continue
            position = len(objects)
            if (group := shape.get("group_id")) is not None:  # the parts of an occluded object
                position = instances.setdefault((item.label, str(group)), position)
            if position < len(objects):
                objects[position] = _joined(objects[position], item)
            else:
                objects.append(item)
    size = parsing.stated_size(content.get("imageWidth"), content.get("imageHeight"))
    return ImageAnnotation(objects, size, image_name)


def _annotation(shape: Any, source: str) -> Annotation:
    label, points = parsing.class_name(field(shape, "label")), field(shape, "points", list)
    marked = shape.get("difficult") or field(shape, "flags", dict, {}).get("difficult")
    difficult = parsing.flag(marked, "'difficult'")
    if not all(isinstance(point, list) and len(point) == 2 for point in points):
        raise InputError("each of 'points' must be an x and a y")
    coordinates = [parsing.number(value) for point in points for value in point]
    if shape.get("shape_type") in ("point", "points"):
        return records.unboxed(label, source, difficult)
    if shape.get("shape_type") == "circle" and len(points) == 2:
        x, y, rim_x, rim_y = coordinates
        radius = math.hypot(rim_x - x, rim_y - y)
        coordinates = [x - radius, y - radius, x + radius, y + radius]
    return Annotation(label, parsing.box_around(coordinates), difficult, source=source)


def _joined(first: Annotation, second: Annotation) -> Annotation:
    if first.boxed and second.boxed:
        return replace(first, box=parsing.box_around([*first.box, *second.box]))
    return first if first.boxed else second
