"""OPIXray (Wei et al., 2020) and HiXray (Tao et al., 2021).

<split>/<split>_knife.txt               one image stem per line; `_name.txt` in HiXray
<split>/<split>_image/<stem>.jpg
<split>/<split>_annotation/<stem>.txt   per line: image, class, x0, y0, x1, y1
test/test_knife-<level>.txt             the stems of each occlusion level
"""

import re
from collections.abc import Iterator
from pathlib import Path

from xraybow.core.errors import InputError
from xraybow.core.scan import Annotation
from xraybow.datasets import records
from xraybow.datasets.records import Listing
from xraybow.datasets.tree import Tree, key

NAME = "OPIXray or HiXray"
CLASSES = ("Folding_Knife", "Straight_Knife", "Scissor", "Utility_Knife", "Multi-tool_Knife")
_SPLITS = ("train", "test")
_IMAGE_SUFFIX = r"\.(?:jpe?g|png|tiff?|bmp)"
_NAME_AND_CLASS = re.compile(rf"(?:.*{_IMAGE_SUFFIX}|\S+)\s+(.+)", re.IGNORECASE)


def recognises(tree: Tree) -> bool:
    return any((split, f"{split}_image") in tree.folders for split in _SPLITS)


def read(tree: Tree, listing: Listing) -> None:
    for split in _SPLITS:
        with listing.record():
            _read_split(tree, listing, split)
    found = {item.label for e in listing.entries for item in e.scan.views[0].objects or ()}
    listing.classes = [label for label in CLASSES if label in found]


def _read_split(tree: Tree, listing: Listing, split: str) -> None:
    pictures = tree.by_stem(split, f"{split}_image")
    notes = tree.by_stem(split, f"{split}_annotation", suffixes=[".txt"])
    lists = tree.by_stem(split, suffixes=[".txt"])
    levels = {
        f"OL{stem.rpartition('-')[2]}": _stems(path)
        for stem, path in lists.items()
        if stem.startswith(f"{split}_knife-")
    }
    index = lists.get(f"{split}_knife") or lists.get(f"{split}_name")
    stems = _stems(index) if index else {s: str(p) for s, p in (notes | pictures).items()}
    for stem, source in stems.items():
        with listing.record(source):
            if stem not in pictures:
                raise InputError(f"{split}_image has no image named {stem!r}")
            objects = list(_objects(notes[stem], listing)) if stem in notes else None
            subsets = (level for level, members in levels.items() if stem in members)
            listing.add([(pictures[stem], objects)], split, subsets)
    if unlisted := sorted(pictures.keys() - stems.keys()):
        listing.note(f"{index}: leaves out {len(unlisted):,} images, such as {unlisted[0]}")


def _stems(path: Path) -> dict[str, str]:
    return {re.sub(_IMAGE_SUFFIX + "$", "", key(line)): at for at, line in records.lines(path)}


def _objects(path: Path, listing: Listing) -> Iterator[Annotation]:
    for source, line in records.lines(path):
        with listing.record(source):
            names, *corners = line.rsplit(maxsplit=4)
            match = _NAME_AND_CLASS.fullmatch(names)
            if not match or len(corners) < 4:
                raise InputError("expected image name, class, x0, y0, x1, y1, separated by spaces")
            label = next((c for c in CLASSES if c.lower() == match[1].lower()), match[1])
            yield Annotation(label, records.checked_box(corners), source=source)
