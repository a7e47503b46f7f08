"""PASCAL VOC, as labelImg and CVAT write it. Files pair by their stems, or else by `<filename>`.

Annotations/<stem>.xml                  or beside the image
JPEGImages/<stem>.jpg
ImageSets/Main/{train,val,test}.txt     or lists by class, or folders of those names; optional
"""

import re
from pathlib import Path

from xraybow.core.boxes import Box
from xraybow.core.errors import InputError
from xraybow.core.scan import Annotation
from xraybow.datasets import parsing
from xraybow.datasets.layouts import per_image, xml_files
from xraybow.datasets.layouts.per_image import ImageAnnotation
from xraybow.datasets.layouts.xml_files import Element
from xraybow.datasets.records import Listing
from xraybow.datasets.tree import Tree

NAME = "PASCAL VOC"
CORNERS = ("xmin", "ymin", "xmax", "ymax")
_ROOT_TAG = re.compile(r"<annotation\b", re.IGNORECASE)


def recognises(tree: Tree) -> bool:
    return any(_is_annotation(tree, path) for path in tree.find(".xml"))


def read(tree: Tree, listing: Listing) -> None:
    per_image.add_scans(tree, listing, read_annotations(tree, listing))


def read_annotations(tree: Tree, listing: Listing) -> dict[Path, ImageAnnotation]:
    """The annotation of each image that has an XML file."""
    paths = (path for path in tree.find(".xml") if _is_annotation(tree, path))
    return per_image.read_files(tree, listing, paths, _parse)


def _is_annotation(tree: Tree, path: Path) -> bool:
    return tree.has_image(path.stem) or bool(_ROOT_TAG.search(parsing.head(path)))


def _parse(path: Path, listing: Listing) -> ImageAnnotation:
    root = xml_files.parse(path)
    if root.tag != "annotation":
        raise InputError(f"{path}: not PASCAL VOC, whose root is <annotation>, but <{root.tag}>")
    objects: list[Annotation] = []
    # Some of SIXray's files hold an <object> with nothing in it.
    for number, item in enumerate(filter(len, root.findall("object")), 1):
        source = f"{path}, object {number}"
        with listing.box_record(source, objects):
            if not parsing.flag(item.findtext("deleted"), "<deleted>"):
                label = parsing.class_name(_text(item, "name"))
                difficult = parsing.flag(item.findtext("difficult"), "<difficult>")
                objects.append(Annotation(label, _box(item), difficult, source=source))
    size = parsing.stated_size(root.findtext("size/width"), root.findtext("size/height"))
    return ImageAnnotation(objects, size, root.findtext("filename"))


def _box(item: Element) -> Box:
    """The `<bndbox>`, or the extent of the polygon that MIT's LabelMe writes in its place."""
    if item.find("bndbox") is None and (points := item.findall("polygon/pt")):
        return parsing.box_around([_text(point, axis) for point in points for axis in "xy"])
    return parsing.box_from_corners([_text(item, f"bndbox/{corner}") for corner in CORNERS])


def _text(item: Element, name: str) -> str:
    if not (text := (item.findtext(name) or "").strip()):
        raise InputError(f"<{name}> is missing")
    return text
