"""CVAT for images 1.1.

annotations.xml     an <image> for each file, with its `subset`, its shapes and its tags
images/<name>
"""

import math
import re
from pathlib import Path

from xraybow.core.boxes import Box
from xraybow.core.errors import InputError
from xraybow.core.scan import Annotation
from xraybow.datasets import names, parsing, records
from xraybow.datasets.layouts import xml_files
from xraybow.datasets.layouts.xml_files import Element
from xraybow.datasets.records import Listing
from xraybow.datasets.tree import Tree

NAME = "CVAT's XML"
_ROOT_TAG = re.compile(r"<annotations\b")


def recognises(tree: Tree) -> bool:
    return bool(_indexes(tree))


def read(tree: Tree, listing: Listing) -> None:
    for path in _indexes(tree):
        root, folder = xml_files.parse(path), tree.folder_of(path)
        if root.find("track") is not None:
            raise InputError(f"{path}: holds the tracks of a video; export it as CVAT for images")
        declared = (name.text or "" for name in root.iterfind("meta//label/name"))
        classes = [name for name in declared if name.strip() and not names.means_clean(name)]
        listing.classes = [*listing.classes, *map(parsing.class_name, classes)]
        stated_by_name = names.split_in(path.stem) or tree.split_of(folder)
        for element in root.iterfind("image"):
            subset = element.get("subset") or root.findtext("meta/*/subset") or ""
            split = names.split_in(subset) or stated_by_name
            source = f"{path}, image {element.get('id', element.get('name'))}"
            with listing.scan_record(source, split):
                hints = [*folder, names.key(subset), names.key(path.stem)]
                image = tree.image(element.get("name", ""), hints)
                listing.add(
                    [(image, _objects(element, source, listing))],
                    split or tree.split_of(tree.folder_of(image)),
                    stated_size=parsing.stated_size(element.get("width"), element.get("height")),
                )


def _indexes(tree: Tree) -> list[Path]:
    unpaired = (path for path in tree.find(".xml", depth=2) if not tree.has_image(path.stem))
    return [path for path in unpaired if _ROOT_TAG.search(parsing.head(path))]


def _objects(image: Element, where: str, listing: Listing) -> list[Annotation]:
    objects: list[Annotation] = []
    for number, shape in enumerate(image, 1):
        source = f"{where}, shape {number}"
        with listing.box_record(source, objects):
            label = parsing.class_name(shape.get("label"))
            difficult = parsing.flag(shape.findtext("attribute[@name='difficult']"), "'difficult'")
            if shape.tag not in ("tag", "points"):
                objects.append(Annotation(label, _box(shape), difficult, source=source))
            elif not names.means_clean(label):
                objects.append(records.unboxed(label, source, difficult))
    boxed = {item.label for item in objects if item.boxed}
    return [item for item in objects if item.boxed or item.label not in boxed]


def _box(shape: Element) -> Box:
    """The bounding box of a shape. Boxes and ellipses may be rotated about their centres."""

    def numbers(*attributes: str) -> list[float]:
        return [parsing.number(shape.get(name), repr(name)) for name in attributes]

    if shape.tag in ("polygon", "polyline"):
        return parsing.box_around(re.split("[,;]", shape.get("points", "")))
    if shape.tag == "mask":
        return parsing.box_from_size(numbers("left", "top", "width", "height"))
    angle = math.radians(parsing.number(shape.get("rotation", 0), "'rotation'"))
    cos, sin = abs(math.cos(angle)), abs(math.sin(angle))
    if shape.tag == "box":
        x0, y0, x1, y1 = box = parsing.box_from_corners(numbers("xtl", "ytl", "xbr", "ybr"))
        if not angle:
            return box
        x, y, rx, ry = (x0 + x1) / 2, (y0 + y1) / 2, (x1 - x0) / 2, (y1 - y0) / 2
        reach_x, reach_y = rx * cos + ry * sin, rx * sin + ry * cos
    elif shape.tag == "ellipse":
        x, y, rx, ry = numbers("cx", "cy", "rx", "ry")
        reach_x, reach_y = math.hypot(rx * cos, ry * sin), math.hypot(rx * sin, ry * cos)
    else:
        raise InputError(f"a <{shape.tag}> has no box")
    corners = (x - reach_x, y - reach_y, x + reach_x, y + reach_y)
    return parsing.box_from_corners([round(at, 2) for at in corners])
