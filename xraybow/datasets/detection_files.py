"""Reading detections for scoring: COCO results lists, `predict`'s table, and DOAM's files."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from xraybow._runtime import storage
from xraybow.core.boxes import Box
from xraybow.core.coco_ids import CocoIds, Id
from xraybow.core.errors import InputError, reading
from xraybow.core.scan import Dataset, Detection
from xraybow.datasets import names, parsing, tables
from xraybow.datasets.coco_lookup import identifier, subsets_of
from xraybow.datasets.parsing import field

_DOAM_PREFIX = "det_test_"
_TABLE_COLUMNS = {"file_name", "class", "score", "x0", "y0", "x1", "y1"}

Entry = dict[str, Any]


class _Place(NamedTuple):
    """One view of a test scan."""

    scan: str
    view: int


def read_detections(path: Path, data: Dataset) -> list[Detection]:
    """Read the detections of a data set's test split, and refuse an entry that matches nothing.

    An entry names its image by `file_name`, which may differ in its folders or lack its type,
    or by `image_id`; and its class by `category` or `category_id`. Ids are those of the COCO
    file that lists the image. In other layouts they are read as Ultralytics writes them.

    Parameters
    ----------
    path : pathlib.Path
        A COCO results list, `predict`'s `detections.csv`, or one or a folder of the
        `det_test_<Class>.txt` files that DOAM's code writes.
    data : Dataset
        The set that was searched.

    Returns
    -------
    list of Detection
        With the views of one object joined.
    """
    listed = list(_read_entries(Path(path)))
    index = _TestIndex(data, Path(path), [entry for _, entry in listed])
    found: dict[Any, Detection] = {}
    for position, (source, entry) in enumerate(listed):
        with reading(source):
            place = index.place(entry)
            label = index.label(entry, place)
            score, box, box_3d = _numbers(entry)
        # Entries are one object only if they agree in everything but the view.
        key = (place.scan, label, score, str(entry.get("object", f"entry {position}")))
        if key in found and place.view not in found[key].boxes:
            found[key] = replace(found[key], boxes={**found[key].boxes, place.view: box})
        else:
            own = Detection(place.scan, label, score, {place.view: box}, box_3d)
            found[position if key in found else key] = own
    return list(found.values())


class _TestIndex:
    """The test views and the classes, by every name and id that an entry may give them."""

    def __init__(self, data: Dataset, results: Path, entries: Sequence[Entry]) -> None:
        self._classes = data.classes
        self._labels = {parsing.class_key(label): label for label in data.classes}
        self._by_name: dict[str, set[_Place]] = defaultdict(set)
        self._by_id: dict[str, set[_Place]] = defaultdict(set)
        self._categories: dict[_Place, dict[str, str]] = {}
        self._first_id = _first_category_id(entries, len(data.classes))
        by_path: dict[Path, _Place] = {}
        for scan in data.test:
            for number, view in enumerate(scan.views):
                place = _Place(scan.name, number)
                by_path |= {path.absolute(): place for path in view.files.values()}
                for name in _endings(view.file_name):
                    self._by_name[name].add(place)
                    self._by_name[name.rpartition(".")[0]].add(place)
                if (stem := Path(view.file_name).stem).isdecimal() and not data.coco_ids:
                    self._by_id[str(int(stem))].add(place)  # as Ultralytics numbers images
        files = [ids for ids in data.coco_ids if not by_path.keys().isdisjoint(ids.images)]
        for ids in reversed(files):
            categories = {str(number): label for label, number in ids.categories.items()}
            self._categories |= {by_path[p]: categories for p in ids.images if p in by_path}
        for ids in _meant_by(results, files):
            for path, image_id in ids.images.items():
                if path in by_path:
                    self._by_id[str(image_id)].add(by_path[path])

    def place(self, entry: Entry) -> _Place:
        if entry.get("file_name") is not None:
            name, advice = field(entry, "file_name", str), ""
            matches = next(filter(None, map(self._by_name.get, _endings(name))), set())
        elif entry.get("image_id") is not None:
            name = str(identifier(entry, "image_id"))
            matches = self._by_id.get(name) or self._by_name.get(names.key(name), set())
            advice = "; give each entry a 'file_name', or name the results after one test file"
        else:
            raise InputError("it needs a 'file_name' or an 'image_id'")
        if len(matches) != 1:
            count = len(matches) or "none"
            raise InputError(f"{name!r} names {count} of the test images{advice * bool(matches)}")
        return next(iter(matches))

    def label(self, entry: Entry, place: _Place) -> str:
        if entry.get("category") is not None:
            name = str(entry["category"])
            label = self._labels.get(parsing.class_key(name))
        else:
            number = identifier(entry, "category_id")
            name, label = f"id {number}", self._label_by_id(number, place)
        if label is None:
            raise InputError(f"unknown class {name!r}; the classes are {', '.join(self._classes)}")
        return label

    def _label_by_id(self, number: Id, place: _Place) -> str | None:
        if (categories := self._categories.get(place._replace(view=0))) is not None:
            return categories.get(str(number))
        if self._first_id is None:
            raise InputError("'category_id' may count from 0 or from 1; give each a 'category'")
        index = parsing.whole_number(number, "'category_id'") - self._first_id
        return self._classes[index] if 0 <= index < len(self._classes) else None


def _endings(file_name: str) -> list[str]:
    """A path, and then the same with ever fewer folders."""
    parts = names.key(file_name).split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _first_category_id(entries: Sequence[Entry], class_count: int) -> int | None:
    """Ultralytics counted classes from 0, and from 1 by the time that it wrote `file_name`."""
    used = {str(entry.get("category_id")) for entry in entries}
    if "0" in used:
        return 0
    return 1 if str(class_count) in used or any("file_name" in e for e in entries) else None


def _meant_by(results: Path, files: list[CocoIds]) -> list[CocoIds]:
    """The test files whose subset or name is in that of the results; or else all."""
    stem = names.key(results.stem)
    words = set(re.findall("[a-z0-9]+", stem))
    by_subset = [ids for ids in files if words & set(subsets_of(ids.source))]
    return by_subset or [ids for ids in files if names.key(ids.source.stem) in stem] or files


def _read_entries(path: Path) -> Iterator[tuple[str, Entry]]:
    """Each entry in the form of COCO's, after its file and position."""
    if path.is_dir() or path.name.startswith(_DOAM_PREFIX):
        yield from _doam_entries(path)
    elif path.suffix.lower() in (".csv", ".tsv"):
        yield from _table_entries(path)
    else:
        listed = storage.read_json(path)
        if not isinstance(listed, list) or not all(isinstance(entry, dict) for entry in listed):
            raise InputError(f"{path}: expected a JSON list of detections")
        yield from ((f"{path}, entry {n}", entry) for n, entry in enumerate(listed, 1))


def _table_entries(path: Path) -> Iterator[tuple[str, Entry]]:
    if (rows := tables.rows(path, _TABLE_COLUMNS.issubset)) is None:
        raise InputError(f"{path}: no header row with {', '.join(sorted(_TABLE_COLUMNS))}")
    for row in rows:
        with reading(row.source):
            cells = row.values()
            x0, y0, x1, y1 = (parsing.number(cells[name]) for name in ("x0", "y0", "x1", "y1"))
        entry: Entry = {name: cell for name, cell in cells.items() if cell}
        yield row.source, entry | {"category": cells["class"], "bbox": [x0, y0, x1 - x0, y1 - y0]}


def _doam_entries(path: Path) -> Iterator[tuple[str, Entry]]:
    files = sorted(path.glob(f"{_DOAM_PREFIX}*.txt")) if path.is_dir() else [path]
    if not files:
        raise InputError(f"{path}: holds no {_DOAM_PREFIX}<Class>.txt")
    for file in files:
        label = file.stem.removeprefix(_DOAM_PREFIX)
        for source, line in parsing.lines(file):
            with reading(source):
                name, *values = line.rsplit(maxsplit=5)
                if len(values) < 5:
                    raise InputError("expected an image name, a score, x0, y0, x1 and y1")
                score, x0, y0, x1, y1 = map(parsing.number, values)
            box = [x0 - 1, y0 - 1, x1 - x0, y1 - y0]  # that code counts from 1
            yield source, {"file_name": name, "category": label, "score": score, "bbox": box}


def _numbers(entry: Entry) -> tuple[float, Box, Box | None]:
    """The score, the box and the 3D box."""
    score = parsing.number(field(entry, "score"), "'score'")
    bbox = [parsing.number(value) for value in field(entry, "bbox", list)]
    box_3d = tuple(map(parsing.number, field(entry, "box_3d", list, ())))
    if len(bbox) != 4 or min(bbox[2:]) < 0 or len(box_3d) not in (0, 6):
        raise InputError("'bbox' must be x, y, width, height, and 'box_3d' six numbers")
    x, y, width, height = bbox
    return score, (x, y, x + width, y + height), box_3d or None
