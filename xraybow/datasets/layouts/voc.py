"""PASCAL VOC, as in SIXray. Files pair by their stems, whatever `<filename>` says.

Annotations/<stem>.xml                  or beside the image
JPEGImages/<stem>.jpg
ImageSets/Main/{train,val,test}.txt     or folders of those names; optional
"""

from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element

from defusedxml import DefusedXmlException, ElementTree

from xraybow._runtime import storage
from xraybow.core.errors import InputError, reading
from xraybow.core.scan import Annotation
from xraybow.datasets import records
from xraybow.datasets.images import SUFFIXES
from xraybow.datasets.records import Listing
from xraybow.datasets.tree import Tree

NAME = "PASCAL VOC"


def recognises(tree: Tree) -> bool:
    return bool(tree.everywhere([".xml"], depth=3))


def read(tree: Tree, listing: Listing) -> None:
    annotated: dict[Path, list[Annotation]] = {}
    for path in tree.everywhere([".xml"], depth=3):
        with listing.record():
            root = _parse(path)
            if root.tag.lower() == "annotation":
                objects = list(_objects(root, path, listing))
                with reading(path):
                    annotated[tree.image(path.stem, _hints(tree, path))] = objects

    splits: dict[Path, str] = {}
    lists = [p for p in tree.everywhere([".txt"], depth=3) if records.split_named([p.stem])]
    lists = [path for path in lists if path.parent.name.lower() == "main"] or lists
    # `trainval` repeats the others, which take precedence.
    for path in sorted(lists, key=lambda each: each.stem.lower() != "trainval"):
        with listing.record():
            _read_list(tree, listing, path, splits)
    if not lists:
        beside = {path.parent for path in annotated}
        for path in tree.everywhere(SUFFIXES):
            if path.parent in beside:
                split = records.split_named(tree.parts(path)[:-1])
                listing.add([(path, annotated.get(path))], split)
    for path, split in splits.items():
        listing.add([(path, annotated.get(path))], split)
    if lists and (unlisted := annotated.keys() - splits.keys()):
        listing.note(
            f"{lists[0].parent}: no list has {len(unlisted):,} annotated images, "
            f"such as {min(unlisted).name}"
        )


def _hints(tree: Tree, path: Path) -> list[str]:
    return [*tree.parts(path)[:-1], "jpegimages", "jpegimage"]


def _read_list(tree: Tree, listing: Listing, path: Path, splits: dict[Path, str]) -> None:
    split = records.split_named([path.stem]) or "train"
    for source, line in records.lines(path):
        with listing.record(source):
            image = tree.image(line, _hints(tree, path))
            if splits.get(image, split) != split and "test" in (split, splits[image]):
                raise InputError(f"{line!r} is listed for both training and testing")
            splits[image] = split


def _parse(path: Path) -> Element:
    text = storage.read_text(path)
    with reading(path):
        try:
            return ElementTree.fromstring(text.lstrip())
        except DefusedXmlException:
            raise InputError("XML that defines entities is refused") from None
        except ElementTree.ParseError as error:
            raise InputError(f"not valid XML: {error}") from None


def _objects(root: Element, path: Path, listing: Listing) -> Iterator[Annotation]:
    for element in root.iter():
        element.tag = element.tag.lower()
    # Some of SIXray's files hold an <object> with nothing in it.
    for number, item in enumerate(filter(len, root.findall("object")), 1):
        source = f"{path}, object {number}"
        with listing.record(source):
            label, *corners = (
                _text(item, name)
                for name in ("name", "bndbox/xmin", "bndbox/ymin", "bndbox/xmax", "bndbox/ymax")
            )
            difficult = records.flag(item.findtext("difficult"), "<difficult>")
            yield Annotation(label, records.checked_box(corners), difficult, source=source)


def _text(item: Element, name: str) -> str:
    if not (text := (item.findtext(name) or "").strip()):
        raise InputError(f"<{name}> is missing")
    return text
