"""COCO's figures: AP over the IoU thresholds 0.5 to 0.95, and AP by the size of the object.

They follow COCO's own rule, so that they can stand beside published ones. It differs from
`matching`: a detection takes the best true box that is still free; an image's best 100 detections
of a class count; precision is read at 101 recalls; and equal scores count in the images' order.
A difficult object is a crowd region, which absorbs any number of detections that lie in it.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from xraybow.core import boxes
from xraybow.core.scan import Scan
from xraybow.evaluation import box_sets
from xraybow.evaluation.box_sets import BoxSet, Detections, Predictions
from xraybow.evaluation.ranking import interpolated_ap

IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
AREAS = {"all": (0, 1e10), "small": (0, 32**2), "medium": (32**2, 96**2), "large": (96**2, 1e10)}
_MAX_DETECTIONS, _RECALLS = 100, 101


def coco_metrics(
    scans: Sequence[Scan], detections: Detections, classes: Sequence[str]
) -> dict[str, Any]:
    """Score detections as pycocotools does.

    Parameters
    ----------
    scans : sequence of Scan
        The annotated scans. Each view is an image.
    detections : sequence
        A list of `Detection` for each scan; or one flat list, if the scans' names differ.
    classes : sequence of str
        The classes to score.

    Returns
    -------
    dict
        `map_50_95`, and `ap_50_95` for each class; `map_by_iou`, at each of the ten thresholds;
        `map_by_size` and `positives_by_size`, for `small`, `medium` and `large` boxes, which part
        at areas of 32 x 32 and 96 x 96 pixels. A figure with nothing to find is None.

    References
    ----------
    .. [1] T.-Y. Lin et al., "Microsoft COCO: common objects in context", ECCV 2014.
    """
    return score(box_sets.in_views(scans, detections, classes))


def score(box_set: BoxSet) -> dict[str, Any]:
    """`coco_metrics` of boxes that are already gathered."""
    box_set = box_set._replace(predictions=_best_of_each_image(box_set))
    predictions, truth = box_set.predictions, box_set.truth
    wanted = _in_area_ranges(truth.boxes) & ~truth.difficult[:, None]
    matched, hits, absorbed = _match(box_set, wanted)
    in_range = _in_area_ranges(predictions.boxes)

    ap = np.full((len(box_set.classes), len(AREAS), len(IOU_THRESHOLDS)), np.nan)
    for label, area in np.ndindex(ap.shape[:2]):
        if positives := wanted[truth.labels == label, area].sum():
            # Unless it matches a box, a prediction is false if its own area is in the range.
            false = (predictions.labels == label) & in_range[:, area]
            own = predictions.labels[matched] == label
            index = matched[own]
            hit = hits[own, area]
            excused = (hit | absorbed[own, area]) & false[index, None]
            false_so_far = false.cumsum()[index, None] - excused.cumsum(axis=0)
            for step in range(len(IOU_THRESHOLDS)):
                false_before = false_so_far[hit[:, step], step]
                true_before = np.arange(1, len(false_before) + 1)
                precision = true_before / (true_before + false_before)
                ap[label, area, step] = interpolated_ap(
                    true_before / positives, precision, _RECALLS
                )

    overall, sizes = ap[:, 0], list(AREAS)[1:]
    return {
        "map_50_95": _mean(overall),
        "ap_50_95": {label: _mean(row) for label, row in zip(box_set.classes, overall)},
        "map_by_iou": {f"{iou:.2f}": _mean(row) for iou, row in zip(IOU_THRESHOLDS, overall.T)},
        "map_by_size": {size: _mean(ap[:, k]) for k, size in enumerate(sizes, 1)},
        "positives_by_size": dict(zip(sizes, wanted[:, 1:].sum(axis=0).tolist())),
    }


def _best_of_each_image(box_set: BoxSet) -> Predictions:
    predictions = box_set.predictions
    keys = predictions.images * len(box_set.classes) + predictions.labels
    order = np.argsort(keys, kind="stable")
    rank = np.arange(len(keys)) - keys[order].searchsorted(keys[order])
    kept = np.sort(order[rank < _MAX_DETECTIONS])
    return Predictions(*(column[kept] for column in predictions))


def _in_area_ranges(corners: np.ndarray) -> np.ndarray:
    """`(boxes, area ranges)`."""
    area = boxes.sizes(corners).prod(axis=1)[:, None]
    least, most = np.transpose(list(AREAS.values()))
    return (least <= area) & (area <= most)


def _match(box_set: BoxSet, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The predictions near a true box; and by `(those, area ranges, thresholds)`, whether each
    takes a wanted box, and whether it takes another."""
    index, true_index, overlap = _close_pairs(box_set)
    matched, starts = np.unique(index, return_index=True)
    shape = (len(AREAS), len(IOU_THRESHOLDS))
    free = np.ones((len(wanted), *shape), bool)
    hits, absorbed = np.zeros((2, len(matched), *shape), bool)
    for row, (start, stop) in enumerate(zip(starts, [*starts[1:], len(index)])):
        near, iou = true_index[start:stop], overlap[start:stop, None, None]
        # Any wanted box beats any other.
        merit = (iou + wanted[near, :, None]) * (free[near] & (iou >= IOU_THRESHOLDS))
        areas, steps = np.nonzero(merit.any(axis=0))
        taken = near[merit.argmax(axis=0)[areas, steps]]
        free[taken, areas, steps] = box_set.truth.difficult[taken]
        hits[row, areas, steps] = wanted[taken, areas]
        absorbed[row, areas, steps] = ~wanted[taken, areas]
    return matched, hits, absorbed


def _close_pairs(box_set: BoxSet) -> tuple[np.ndarray, ...]:
    """Predictions, true boxes and their overlaps of 0.5 or more, best prediction first."""
    batches = [(np.empty(0, np.intp), np.empty(0, np.intp), np.empty(0))]
    for index, true_index in box_sets.pairs(box_set):
        found, true = box_set.predictions.boxes[index], box_set.truth.boxes[true_index]
        overlap = boxes.iou(found, true)
        crowd = box_set.truth.difficult[true_index]
        overlap[crowd] = box_sets.covered_share(found[crowd], true[crowd])
        close = overlap >= IOU_THRESHOLDS[0]
        batches.append((index[close], true_index[close], overlap[close]))
    index, true_index, overlap = map(np.concatenate, zip(*batches))
    order = np.lexsort([-true_index, index])  # of equal overlaps, COCO takes the last
    return index[order], true_index[order], overlap[order]


def _mean(values: np.ndarray) -> float | None:
    return None if np.isnan(values).all() else float(np.nanmean(values))
