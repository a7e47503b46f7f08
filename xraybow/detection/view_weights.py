"""How far to trust each view for a class, from scans that the detector never trained on.

A view's weight is how much higher it scores the true objects than its worst false detection in
the same bag. That is Fisher's discriminant for independent views of one variance. An object is
known by its interval along the belt, so a view needs no boxes of its own to be judged.
"""

from collections.abc import Sequence

import numpy as np

from xraybow.core import boxes
from xraybow.core.scan import Detection, Scan
from xraybow.detection.view_fusion import SAME_INTERVAL_IOU
from xraybow.evaluation import rank_detections

_LEAST_WEIGHT = 0.1  # no view is ever ignored
_FEWEST_OBJECTS = 5

ByScan = Sequence[Sequence[Detection]]


def fit_view_weights(scans: Sequence[Scan], singly: ByScan, label: str) -> list[float] | None:
    """A weight up to 1 for each view, from its own detections; None if the objects are too few."""
    lowest = min((d.score for found in singly for d in found if d.label == label), default=0)
    gaps = []
    for view in range(max(len(scan.views) for scan in scans)):
        true: list[float] = []
        false = []
        for scan, found in zip(scans, singly):
            if view < len(scan.views):
                own = [each for each in found if each.label == label and view in each.boxes]
                scores = np.array([each.score for each in own]).reshape(-1, 1)
                seen = _intervals(scan, view, [each.boxes[view] for each in own])
                same = boxes.iou(seen[:, None], _true_intervals(scan, label)) > SAME_INTERVAL_IOU
                true += np.where(same, scores, lowest).max(axis=0, initial=lowest).tolist()
                false.append(scores[~same.any(axis=1)].max(initial=lowest))
        if len(true) < _FEWEST_OBJECTS:
            return None
        gaps.append(np.mean(true) - np.mean(false))
    return (np.array(gaps) / max(gaps)).clip(_LEAST_WEIGHT).tolist() if max(gaps) > 0 else None


def checked_view_weights(
    scans: Sequence[Scan], singly: ByScan, joined: ByScan, label: str, weights: list[float]
) -> list[float]:
    """The `weights` that gave `joined`, or else those of the best annotated view alone.

    That view wins if its own AP is higher by more than one object's share, which is chance.
    """
    annotated = [v for v in range(len(weights)) if _in_view(scans, singly, v, label)[1]]
    best = max(annotated, key=weights.__getitem__)
    (alone, objects), (together, _) = (
        _in_view(scans, each, best, label) for each in (singly, joined)
    )
    if together + 1 / objects >= alone:
        return weights
    return [1.0 if view == best else _LEAST_WEIGHT for view in range(len(weights))]


def _in_view(scans: Sequence[Scan], found: ByScan, view: int, label: str) -> tuple[float, int]:
    """The AP on one view's true boxes, and their number."""
    views, detections = [], []
    for scan, own in zip(scans, found):
        if view < len(scan.views):
            views.append(scan.select_views([view]))
            seen = (each for each in own if view in each.boxes)
            detections.append(
                [Detection(d.scan, d.label, d.score, {0: d.boxes[view]}) for d in seen]
            )
    ranking = rank_detections(views, detections, label)
    return ranking.average_precision(), int(ranking.positives.sum())


def _true_intervals(scan: Scan, label: str) -> np.ndarray:
    """From the view that has the most boxes."""
    by_view = (_intervals(scan, v, view.boxes(label)) for v, view in enumerate(scan.views))
    return max(by_view, key=len)


def _intervals(scan: Scan, view: int, corners: Sequence | np.ndarray) -> np.ndarray:
    return scan.geometry.on_belt(np.reshape(corners, (-1, 4)), view)[:, 1::2]
