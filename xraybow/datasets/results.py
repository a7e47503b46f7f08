"""Detections as a COCO results list, and bag scores as CSV."""

import csv
import io
import json
import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from xraybow import storage
from xraybow.datasets.tables import inert
from xraybow.errors import InputError, reading
from xraybow.scan import Detection, Scan


def write_detections(
    path: Path, scans: Sequence[Scan], classes: Sequence[str], detections: Sequence[Detection]
) -> None:
    """One entry per box. Images and classes are numbered from 1, in the order given."""
    first_ids = np.cumsum([1, *(len(scan.views) for scan in scans)]).tolist()
    by_name = {scan.name: (scan, first) for scan, first in zip(scans, first_ids)}
    objects: Counter[str] = Counter()
    entries = []
    for found in detections:
        scan, first_id = by_name[found.scan]
        for view, (x0, y0, x1, y1) in found.boxes.items():
            entry = {
                "image_id": first_id + view,
                "category_id": classes.index(found.label) + 1,
                "bbox": [x0, y0, x1 - x0, y1 - y0],
                "score": found.score,
                "file_name": scan.views[view].file_name,
                "category": found.label,
            }
            if len(scan.views) > 1:
                entry |= {"scan": scan.name, "view": view, "object": objects[scan.name]}
            if found.box_3d is not None:
                entry["box_3d"] = list(found.box_3d)
            entries.append(json.dumps(entry, ensure_ascii=False))
        objects[scan.name] += 1
    storage.write_text(path, "[\n" + ",\n".join(entries) + "\n]\n")


def read_detections(path: Path, scans: Sequence[Scan], classes: Sequence[str]) -> list[Detection]:
    """Match each entry by `file_name` and `category`, and refuse one that matches nothing.

    A file name may differ in its folders as long as it still names one image.
    """
    entries = storage.read_json(path)
    if not isinstance(entries, list):
        raise InputError(f"{path}: expected a JSON list of detections")
    places = defaultdict(set)
    for scan in scans:
        for number, view in enumerate(scan.views):
            for alias in (view.file_name, PurePosixPath(view.file_name).name):
                places[alias].add((scan.name, number))
    labels = {label.casefold(): label for label in classes} | {label: label for label in classes}

    found: dict[Any, Detection] = {}
    for position, entry in enumerate(entries, 1):
        with reading(f"{path}, entry {position}"):
            name, category = entry["file_name"].replace("\\", "/"), str(entry["category"])
            matches = places.get(name) or places.get(PurePosixPath(name).name, set())
            if len(matches) != 1:
                raise InputError(f"{name!r} names {len(matches) or 'none'} of the test images")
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
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(["scan", *map(inert, classes)])
    writer.writerows([inert(scan.name), *row] for scan, row in zip(scans, scores.tolist()))
    storage.write_text(path, text.getvalue())
