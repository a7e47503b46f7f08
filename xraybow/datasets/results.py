"""Writing results: detections as a COCO results list or a table, and bag scores as a table."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from xraybow._runtime import storage
from xraybow.core.coco_ids import CocoIds, Id
from xraybow.core.scan import Dataset, Detection, Scan
from xraybow.datasets import tables
from xraybow.datasets.coco_lookup import coco_ids_near
from xraybow.datasets.detection_files import read_detections
from xraybow.datasets.parsing import class_key
from xraybow.evaluation.box_sets import Detections, by_scan

__all__ = [
    "ScanDetections",
    "coco_ids_near",
    "entries",
    "read_detections",
    "table_rows",
    "write_detections",
    "write_scores",
]

BY_FILE = "detections-by-file"
"""The folder of one results list for each COCO file, where several share the test split."""


class ScanDetections(NamedTuple):
    """A scan's detections, with the name of each view and, if it is on disk, its first file."""

    name: str
    file_names: Sequence[str]
    detections: Sequence[Detection]
    paths: Sequence[str | os.PathLike[str]] = ()


def entries(
    scans: Iterable[tuple[Any, ...]],
    classes: Sequence[str],
    class_ids: Mapping[str, Id] | None = None,
    coco_ids: Sequence[CocoIds] = (),
) -> Iterator[dict[str, Any]]:
    """One entry of a COCO results list for each box.

    Parameters
    ----------
    scans : iterable of ScanDetections
        Or plain tuples of those fields. Scans without detections count too.
    classes : sequence of str
        Numbered from 1, unless `class_ids` has them.
    class_ids : mapping of str to int or str, optional
        The ids of the data set's classes.
    coco_ids : sequence of CocoIds, optional
        An image takes its id and its classes' from the first of these that lists it. The others
        are numbered in order, after the greatest id in those files.

    Yields
    ------
    dict
        COCO's fields, with `file_name` and `category`. For several views, also `scan`, `view`,
        `object` and any `box_3d`.
    """
    usual_ids = {label: number for number, label in enumerate(classes, 1)} | dict(class_ids or {})
    files = [(ids, _with_other_classes(ids.categories, classes)) for ids in coco_ids]
    last_id = _greatest(number for ids in coco_ids for number in ids.images.values())
    for scan in scans:
        name, file_names, detections, paths = ScanDetections(*scan)
        numbering: list[tuple[Id, Mapping[str, Id]]] = []
        for view in range(len(file_names)):
            path = Path(paths[view]).absolute() if files and paths else None
            own = ((ids.images[path], cats) for ids, cats in files if path and path in ids.images)
            if (known := next(own, None)) is None:
                last_id += 1
            numbering.append(known or (last_id, files[0][1] if files else usual_ids))
        for number, found in enumerate(detections):
            for view, (x0, y0, x1, y1) in found.boxes.items():
                image_id, category_ids = numbering[view]
                entry = {
                    "image_id": image_id,
                    "category_id": category_ids[found.label],
                    "bbox": [x0, y0, x1 - x0, y1 - y0],
                    "score": found.score,
                    "file_name": file_names[view],
                    "category": found.label,
                }
                if len(file_names) > 1:
                    entry |= {"scan": name, "view": view, "object": number}
                if found.box_3d is not None:
                    entry["box_3d"] = list(found.box_3d)
                yield entry


def table_rows(
    scans: Iterable[tuple[Any, ...]], thresholds: Mapping[str, float | None]
) -> Iterator[list[Any]]:
    """A header, and a row for each box of these `ScanDetections`.

    A box is `confident` unless its class has a threshold that it does not exceed.
    """
    yield [
        "file_name", "class", "score", "x0", "y0", "x1", "y1", "scan", "view", "object",
        "confident", "path",
    ]  # fmt: skip
    for scan in scans:
        name, file_names, detections, paths = ScanDetections(*scan)
        for number, found in enumerate(detections):
            threshold = thresholds.get(found.label)
            confident = "yes" if threshold is None or found.score > threshold else "no"
            for view, box in found.boxes.items():
                corners = (round(at, 1) for at in box)
                links = (name, view, number) if len(file_names) > 1 else (None,) * 3
                path = os.path.abspath(paths[view]) if paths else None
                yield [
                    file_names[view],
                    found.label,
                    found.score,
                    *corners,
                    *links,
                    confident,
                    path,
                ]


def write_detections(path: Path, data: Dataset, detections: Detections) -> None:
    """Write a COCO results list for the test split. A COCO data set keeps its own ids.

    Parameters
    ----------
    path : pathlib.Path
        The file. Where several COCO files share the test split, their ids may clash, so the
        folder `detections-by-file` beside it gets a list for each.
    data : Dataset
        The set whose test scans were searched.
    detections : sequence
        A list of `Detection` for each test scan, or one flat list.
    """
    scans = [
        ScanDetections(
            scan.name,
            [view.file_name for view in scan.views],
            found,
            [file for view in scan.views for file in list(view.files.values())[:1]],
        )
        for scan, found in zip(data.test, by_scan(data.test, detections))
    ]

    def listed_in(ids: CocoIds) -> list[ScanDetections]:
        return [s for s in scans if s.paths and Path(s.paths[0]).absolute() in ids.images]

    labels = (found.label for scan in scans for found in scan.detections)
    classes = list(dict.fromkeys([*data.classes, *labels]))
    class_ids = _with_other_classes(data.class_ids, classes)
    files = [ids for ids in data.coco_ids if listed_in(ids)]
    storage.write_json_list(path, entries(scans, classes, class_ids, files))
    names_differ = len({ids.source.name for ids in files}) == len(files)
    for ids in files if len(files) > 1 else ():
        name = ids.source.name if names_differ else f"{ids.source.parent.name}-{ids.source.name}"
        own = entries(listed_in(ids), classes, class_ids, [ids])
        on_listed_views = (entry for entry in own if entry.get("view", 0) == 0)
        storage.write_json_list(path.parent / BY_FILE / name, on_listed_views)


def write_scores(
    path: Path, scans: Sequence[Scan], classes: Sequence[str], scores: np.ndarray
) -> None:
    """Write one row per scan, and one column of scores per class."""
    rows = ([scan.name, *row] for scan, row in zip(scans, scores.tolist()))
    tables.write(path, [["scan", *classes], *rows])


def _with_other_classes(ids: Mapping[str, Id], classes: Sequence[str]) -> dict[str, Id]:
    """An id for each class: its own, in whatever spelling, or else one that no other has."""
    known = {class_key(label): number for label, number in ids.items()}
    unused = count(_greatest(ids.values()) + 1)
    return {
        label: known[class_key(label)] if class_key(label) in known else next(unused)
        for label in classes
    }


def _greatest(ids: Iterable[Id]) -> int:
    return max((number for number in ids if isinstance(number, int)), default=0)
