"""OPIXray's official layout (Wei et al., 2020).

<split>/<split>_knife.txt               one image stem per line
<split>/<split>_image/<stem>.jpg
<split>/<split>_annotation/<stem>.txt   per line: image, class, x0, y0, x1, y1
test/test_knife-<level>.txt             the stems of each occlusion level
"""

from collections.abc import Collection
from pathlib import Path

from xraybow.datasets import images, records
from xraybow.errors import InputError, reading
from xraybow.scan import Annotation, Dataset, Scan, class_names

EXPECTED = "OPIXray's train/train_knife.txt and test/test_knife.txt"
_CLASSES = ("Folding_Knife", "Straight_Knife", "Scissor", "Utility_Knife", "Multi-tool_Knife")


def recognises(folder: Path) -> bool:
    return any((folder / split / f"{split}_knife.txt").is_file() for split in ("train", "test"))


def read(folder: Path) -> Dataset:
    train, test = _read_split(folder, "train"), _read_split(folder, "test")
    found = class_names(train + test)
    classes = dict.fromkeys([*(label for label in _CLASSES if label in found), *found])
    return Dataset(folder.resolve().name, tuple(classes), train, test)


def _read_split(root: Path, split: str) -> tuple[Scan, ...]:
    folder = root / split
    if not folder.is_dir():
        return ()
    pictures = _by_stem(folder / f"{split}_image", images.SUFFIXES)
    notes = _by_stem(folder / f"{split}_annotation", [".txt"])
    levels = {
        f"OL{path.stem.rpartition('-')[2]}": _stems(path)
        for path in folder.glob(f"{split}_knife-*.txt")
    }
    listing, scans = folder / f"{split}_knife.txt", []
    for stem in _stems(listing):
        if stem not in pictures:
            raise InputError(f"{listing}: {split}_image has no image named {stem!r}")
        objects = _read_objects(notes[stem]) if stem in notes else None
        view = images.file_view(pictures[stem].name, {"colour": pictures[stem]}, objects)
        subsets = frozenset(level for level, stems in levels.items() if stem in stems)
        scans.append(Scan(stem, (view,), subsets=subsets))
    return tuple(scans)


def _by_stem(folder: Path, suffixes: Collection[str]) -> dict[str, Path]:
    with reading(folder):
        return {p.stem: p for p in sorted(folder.iterdir()) if p.suffix.lower() in suffixes}


def _stems(path: Path) -> dict[str, None]:
    return dict.fromkeys(line.strip() for _, line in records.lines(path))


def _read_objects(path: Path) -> tuple[Annotation, ...]:
    objects = []
    for number, line in records.lines(path):
        with reading(f"{path}, line {number}"):
            fields = line.split()
            if len(fields) < 6:
                raise InputError("expected image name, class, x0, y0, x1, y1, separated by spaces")
            label = next((c for c in _CLASSES if c.lower() == fields[-5].lower()), fields[-5])
            objects.append(Annotation(label, records.checked_box(fields[-4:])))
    return tuple(objects)
