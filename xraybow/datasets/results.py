"""Detections as a COCO results list or a table, and bag scores as a table."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from xraybow._runtime import storage
from xraybow.core.errors import InputError, reading
from xraybow.core.scan import Dataset, Detection, Scan
from xraybow.datasets import records, tables

_DOAM_PREFIX = "det_test_"


def entries(
    scans: Iterable[tuple[str, Sequence[str], Sequence[Detection]]], classes: Sequence[str]
) -> Iterator[dict[str, Any]]:
    """One entry per box, from each scan's name, file names and detections.

    Images and classes are numbered from 1, in the order given.
    """
    first_id = 1
    for name, files, detections in scans:
        for number, found in enumerate(detections):
            for view, (x0, y0, x1, y1) in found.boxes.items():
                entry = {
                    "image_id": first_id + view,
                    "category_id": classes.index(found.label) + 1,
                    "bbox": [x0, y0, x1 - x0, y1 - y0],
                    "score": found.score,
                    "file_name": files[view],
                    "category": found.label,
                }
                if len(files) > 1:
                    entry |= {"scan": name, "view": view, "object": number}
                if found.box_3d is not None:
                    entry["box_3d"] = list(found.box_3d)
                yield entry
        first_id += len(files)


def as_rows(listed: Iterable[dict[str, Any]]) -> Iterator[list[Any]]:
    """A header, and a row for each of `entries`."""
    yield ["file_name", "class", "score", "x0", "y0", "x1", "y1", "scan", "view", "object"]
    for entry in listed:
        x, y, width, height = entry["bbox"]
        corners = (round(value, 1) for value in (x, y, x + width, y + height))
        links = map(entry.get, ("scan", "view", "object"))
        yield [entry["file_name"], entry["category"], entry["score"], *corners, *links]


def write_detections(path: Path, data: Dataset, detections: Sequence[Detection]) -> None:
    """Write a COCO results list for the test split. A COCO data set keeps its own ids."""
    by_scan = defaultdict(list)
    for found in detections:
        by_scan[found.scan].append(found)
    named = ((s.name, [view.file_name for view in s.views], by_scan[s.name]) for s in data.test)
    ids = {view.file_name: view.image_id for scan in data.test for view in scan.views}

    def with_own_ids(entry: dict[str, Any]) -> dict[str, Any]:
        category = data.class_ids.get(entry["category"])
        return entry | {"image_id": ids[entry["file_name"]], "category_id": category}

    listed = entries(named, data.classes)
    storage.write_json_list(path, map(with_own_ids, listed) if data.class_ids else listed)


def read_detections(path: Path, data: Dataset) -> list[Detection]:
    """Match each entry by `file_name` and `category`, and refuse one that matches nothing.

    A file name may differ in its folders, or lack its type, as long as it still names one image.
    For a COCO data set, `image_id` and `category_id` will do instead.
    """
    classes, places = data.classes, defaultdict(set)
    by_id = {class_id: label for label, class_id in data.class_ids.items()}
    for scan in data.test:
        for number, view in enumerate(scan.views):
            places[f"image id {view.image_id}"].add((scan.name, number))
            for alias in (view.file_name, (name := PurePosixPath(view.file_name)).name, name.stem):
                places[alias].add((scan.name, number))
    labels = {label.casefold(): label for label in classes} | {label: label for label in classes}

    found: dict[Any, Detection] = {}
    for position, (source, entry) in enumerate(_read_entries(path), 1):
        with reading(source):
            if by_id and "file_name" not in entry:
                category = by_id.get(entry["category_id"], f"id {entry['category_id']}")
                entry |= {"file_name": f"image id {entry['image_id']}", "category": category}
            file, category = entry["file_name"].replace("\\", "/"), str(entry["category"])
            matches = places.get(file) or places.get(PurePosixPath(file).name, set())
            if len(matches) != 1:
                raise InputError(f"{file!r} names {len(matches) or 'none'} of the test images")
            label = labels.get(category) or labels.get(category.casefold())
            if label is None:
                raise InputError(
                    f"unknown class {category!r}; the classes are {', '.join(classes)}"
                )
            ((scan_name, view_number),) = matches
            score, box, solid = _numbers(entry)
            # Entries are one object only if they agree in everything but the view.
            key = (scan_name, label, score, entry.get("object", -position))
            if key in found and view_number not in found[key].boxes:
                found[key] = replace(found[key], boxes={**found[key].boxes, view_number: box})
            else:
                own = Detection(scan_name, label, score, {view_number: box}, solid)
                found[position if key in found else key] = own
    return list(found.values())


def _read_entries(path: Path) -> Iterator[tuple[str, Any]]:
    """Of a COCO results list, or of the files that the DOAM authors' code writes."""
    if not path.is_dir() and not path.name.startswith(_DOAM_PREFIX):
        listed = storage.read_json(path)
        if not isinstance(listed, list):
            raise InputError(f"{path}: expected a JSON list of detections")
        yield from ((f"{path}, entry {n}", entry) for n, entry in enumerate(listed, 1))
        return
    files = sorted(path.glob(f"{_DOAM_PREFIX}*.txt")) if path.is_dir() else [path]
    if not files:
        raise InputError(f"{path}: holds no {_DOAM_PREFIX}<Class>.txt")
    for file in files:
        for source, line in records.lines(file):
            with reading(source):
                name, *values = line.rsplit(maxsplit=5)
                if len(values) < 5:
                    raise InputError("expected an image name, a score, x0, y0, x1 and y1")
                score, x0, y0, x1, y1 = map(records.number, values)
            box = [x0 - 1, y0 - 1, x1 - x0, y1 - y0]  # that code counts from 1
            label = file.stem.removeprefix(_DOAM_PREFIX)
            yield source, {"file_name": name, "category": label, "score": score, "bbox": box}


def _numbers(entry: Any) -> tuple[float, tuple[float, ...], tuple[float, ...] | None]:
    score, box = float(entry["score"]), [float(value) for value in entry["bbox"]]
    solid = tuple(map(float, entry.get("box_3d") or ()))
    if len(box) != 4 or min(box[2:]) < 0 or len(solid) not in (0, 6):
        raise InputError("'bbox' must be x, y, width, height, and 'box_3d' six numbers")
    if not all(map(math.isfinite, [score, *box, *solid])):
        raise InputError("it holds NaN or an infinite number")
    x, y, width, height = box
    return score, (x, y, x + width, y + height), solid or None


def write_scores(
    path: Path, scans: Sequence[Scan], classes: Sequence[str], scores: np.ndarray
) -> None:
    """One row per scan, and one column of scores per class."""
    rows = ([scan.name, *row] for scan, row in zip(scans, scores.tolist()))
    tables.write(path, [["scan", *classes], *rows])
