"""A test set's detections and true boxes as flat arrays, and the pairs that overlap."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple, cast

import numpy as np

from xraybow.core import boxes
from xraybow.core.errors import InputError
from xraybow.core.scan import Annotation, Detection, Scan

Detections = Sequence[Detection] | Sequence[Sequence[Detection]]
"""One list for each scan, in the scans' order; or one flat list, if the scans' names differ."""


class Predictions(NamedTuple):
    """Detected boxes, best first. `images` numbers the annotated views, or the bags in 3D."""

    boxes: np.ndarray
    scores: np.ndarray
    labels: np.ndarray
    images: np.ndarray


class GroundTruth(NamedTuple):
    """True boxes, by image, then by class, with the difficult ones of each class last."""

    boxes: np.ndarray
    difficult: np.ndarray
    labels: np.ndarray
    images: np.ndarray


class BoxSet(NamedTuple):
    """What is scored. `scans` and `views` give each image's position; labels index `classes`."""

    predictions: Predictions
    truth: GroundTruth
    scans: np.ndarray
    views: np.ndarray
    scan_count: int
    classes: tuple[str, ...]


def by_scan(scans: Sequence[Scan], detections: Detections) -> Sequence[Sequence[Detection]]:
    """Each scan's own detections.

    Parameters
    ----------
    scans : sequence of Scan
        The scans that were searched.
    detections : sequence
        A list of `Detection` for each scan, or one flat list. A flat list knows its scans only
        by name, so it is refused if two scans share one.

    Returns
    -------
    sequence of sequence of Detection
        In the order of `scans`.
    """
    if len(detections) and not isinstance(detections[0], Detection):
        if len(detections) != len(scans):
            raise InputError(f"there are {len(scans)} scans, but detections for {len(detections)}")
        return cast(Sequence[Sequence[Detection]], detections)
    named: dict[str, list[Detection]] = {scan.name: [] for scan in scans}
    if len(detections) and len(named) < len(scans):
        ((name, count),) = Counter(scan.name for scan in scans).most_common(1)
        raise InputError(
            f"{count} scans are named {name!r}; give one list of detections for each scan"
        )
    for detection in cast(Sequence[Detection], detections):
        if detection.scan in named:
            named[detection.scan].append(detection)
    return [named[scan.name] for scan in scans]


def in_views(scans: Sequence[Scan], detections: Detections, classes: Sequence[str]) -> BoxSet:
    """The boxes of every annotated view, less the detections of objects that have no box."""
    builder = _Builder(classes, corners=4)
    for position, (scan, found) in enumerate(zip(scans, by_scan(scans, detections))):
        for number, view in enumerate(scan.views):
            if view.objects is None:
                continue
            seen = [each for each in found if number in each.boxes]
            for region in (item for item in view.objects if not item.boxed):
                boxed = view.boxes(region.label)
                seen = [each for each in seen if not _is_of(region, each, number, boxed)]
            truth = [item for item in view.objects if item.boxed]
            builder.add(position, number, seen, [each.boxes[number] for each in seen], truth)
    return builder.finish(len(scans))


def in_3d(scans: Sequence[Scan], detections: Detections, classes: Sequence[str]) -> BoxSet:
    """The 3D boxes of every annotated bag, for the classes whose objects all have one."""
    builder = _Builder(classes, corners=6)
    for position, (scan, found) in enumerate(zip(scans, by_scan(scans, detections))):
        if all(view.objects is None for view in scan.views):
            continue
        items = [item for view in scan.views for item in view.objects or ()]
        unplaced = {item.label for item in items if item.number not in scan.boxes_3d}
        labels = {item.number: item.label for item in items if item.label not in unplaced}
        ordinary = {item.number for item in items if not item.difficult}
        truth = [
            Annotation(labels[number], box, difficult=number not in ordinary)
            for number, box in scan.boxes_3d.items()
            if number in labels
        ]
        solid = [each for each in found if each.box_3d and each.label not in unplaced]
        builder.add(position, 0, solid, [each.box_3d or () for each in solid], truth)
    return builder.finish(len(scans))


def pairs(
    box_set: BoxSet, same_class: bool = True, among: np.ndarray | None = None
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Indices of predictions and of true boxes that share an image, and by default a class.

    Every prediction meets its first true box in the first batch, its second in the next, and so
    on. No batch is longer than the predictions, so crowded images need no more memory. `among`
    is a mask of the predictions to pair.
    """
    predictions, truth = box_set.predictions, box_set.truth
    keys, true_keys = (
        each.images * len(box_set.classes) + each.labels * same_class
        for each in (predictions, truth)
    )
    true_index, stops = true_keys.searchsorted(keys), true_keys.searchsorted(keys, "right")
    index = np.arange(len(keys))
    if among is not None:
        stops[~among] = 0
    while (left := true_index < stops).any():
        index, true_index, stops = index[left], true_index[left], stops[left]
        yield index, true_index
        true_index = true_index + 1


def covered_share(inner: np.ndarray, outer: np.ndarray) -> np.ndarray:
    """The share of each `inner` box's area that lies in `outer`, broadcast against each other."""
    start = np.maximum(inner[..., :2], outer[..., :2])
    stop = np.minimum(inner[..., 2:], outer[..., 2:])
    area = boxes.sizes(inner).prod(axis=-1)
    return (stop - start).clip(0).prod(axis=-1) / np.maximum(area, np.finfo(float).tiny)


def _is_of(region: Annotation, found: Detection, view: int, boxed: np.ndarray) -> bool:
    """Whether a detection may be of the object that lies somewhere in this region."""
    box = found.boxes[view]
    return bool(
        found.label == region.label
        and boxes.inside(boxes.centres([box]), region.box)[0]
        and not (boxes.iou(box, boxed) >= 0.5).any()
    )


class _Builder:
    """Gathers a `BoxSet`, image by image."""

    def __init__(self, classes: Sequence[str], corners: int) -> None:
        self.numbers = {label: number for number, label in enumerate(classes)}
        self.corners = corners
        self.places: list[tuple[int, int]] = []
        self.counts: list[int] = []
        self.found: list[Detection] = []
        self.found_boxes: list[boxes.Box] = []
        self.truth: list[tuple[float, ...]] = []

    def add(
        self,
        scan: int,
        view: int,
        found: Sequence[Detection],
        found_boxes: Sequence[boxes.Box],
        truth: Sequence[Annotation],
    ) -> None:
        self.truth += (
            (len(self.places), self.numbers[item.label], item.difficult, *item.box)
            for item in truth
            if item.label in self.numbers
        )
        self.places.append((scan, view))
        self.counts.append(len(found))
        self.found += found
        self.found_boxes += found_boxes

    def finish(self, scan_count: int) -> BoxSet:
        scores = np.array([each.score for each in self.found], float)
        labels = np.array([self.numbers.get(each.label, -1) for each in self.found], np.intp)
        found = np.fromiter(chain.from_iterable(self.found_boxes), float).reshape(-1, self.corners)
        images = np.repeat(np.arange(len(self.counts)), self.counts)
        order = np.argsort(-scores, kind="stable")
        order = order[labels[order] >= 0]
        predictions = Predictions(found[order], scores[order], labels[order], images[order])

        rows = np.array(self.truth, float).reshape(-1, 3 + self.corners)
        rows = rows[np.lexsort(rows[:, 2::-1].T)]
        images, labels, difficult = rows[:, :3].T.astype(np.intp)
        truth = GroundTruth(rows[:, 3:], difficult > 0, labels, images)
        scans, views = np.array(self.places, np.intp).reshape(-1, 2).T
        return BoxSet(predictions, truth, scans, views, scan_count, tuple(self.numbers))
