"""OPIXray (Wei et al., 2020) and HiXray (Tao et al., 2021).

<split>/<split>_knife.txt               one image stem per line; `_name.txt` in HiXray
<split>/<split>_image/<stem>.jpg
<split>/<split>_annotation/<stem>.txt   per line: image, class, x0, y0, x1, y1
test/test_knife-<level>.txt             the stems of each occlusion level
"""

import re
from pathlib import Path

from xraybow.core.errors import InputError
from xraybow.core.scan import Annotation
from xraybow.datasets import parsing
from xraybow.datasets.names import key
from xraybow.datasets.records import Listing
from xraybow.datasets.tree import Tree, by_stem

NAME = "OPIXray or HiXray"
CLASSES = ("Folding_Knife", "Straight_Knife", "Scissor", "Utility_Knife", "Multi-tool_Knife")
_SPELLINGS = {label.lower(): label for label in CLASSES}
_SPLITS = ("train", "val", "test")
_IMAGE_SUFFIX = r"\.(?:jpe?g|png|tiff?|bmp|webp)"
_ENDING = re.compile(_IMAGE_SUFFIX + "$")
_NAME_AND_CLASS = re.compile(rf"(?:.*{_IMAGE_SUFFIX}|\S+)\s+(.+)", re.IGNORECASE)


def recognises(tree: Tree) -> bool:
    return any((split, f"{split}_image") in tree.folders for split in _SPLITS)


def read(tree: Tree, listing: Listing) -> None:
    for split in _SPLITS:
        _read_split(tree, listing, split)
    found = {item.label for entry in listing.entries for item in entry.scan.views[0].objects or ()}
    listing.classes = [label for label in CLASSES if label in found]


def _read_split(tree: Tree, listing: Listing, split: str) -> None:
    images = by_stem(tree.images((split, f"{split}_image")))
    annotations = by_stem(tree.files((split, f"{split}_annotation"), ".txt"))
    lists = by_stem(tree.files((split,), ".txt"))
    levels = {
        f"OL{stem.rpartition('-')[2]}": _stems(path)
        for stem, path in lists.items()
        if stem.startswith(f"{split}_knife-")
    }
    index = lists.get(f"{split}_knife") or lists.get(f"{split}_name")
    sources = _stems(index) if index else annotations | images
    for stem, source in sources.items():
        with listing.scan_record(source, split):
            if stem not in images:
                raise InputError(f"{split}_image has no image named {stem!r}")
            objects = _objects(annotations[stem], listing) if stem in annotations else None
            subsets = (level for level, members in levels.items() if stem in members)
            listing.add([(images[stem], objects)], split, subsets=subsets)


def _stems(path: Path) -> dict[str, str]:
    """The stems in a list, each with its file and line."""
    return {_ENDING.sub("", key(line)): source for source, line in parsing.lines(path)}


def _objects(path: Path, listing: Listing) -> list[Annotation]:
    objects: list[Annotation] = []
    with listing.box_record(None, objects):
        for source, line in parsing.lines(path):
            with listing.box_record(source, objects):
                start, *corners = line.rsplit(maxsplit=4)
                match = _NAME_AND_CLASS.fullmatch(start)
                if not match or len(corners) < 4:
                    raise InputError("expected image, class, x0, y0, x1, y1, separated by spaces")
                label = _SPELLINGS.get(match[1].lower()) or parsing.class_name(match[1])
                objects.append(Annotation(label, parsing.box_from_corners(corners), source=source))
    return objects
