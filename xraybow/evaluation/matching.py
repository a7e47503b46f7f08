"""Which detections, and which scores of whole bags, are correct, by PASCAL VOC's rule."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from xraybow.core import boxes
from xraybow.core.errors import choose
from xraybow.core.scan import Scan
from xraybow.evaluation import box_sets
from xraybow.evaluation.box_sets import BoxSet, Detections
from xraybow.evaluation.ranking import Ranking

NO_DETECTION = np.finfo(np.float32).min.item()
"""The score of a bag with no detection of a class."""


class Criterion(NamedTuple):
    """A detection is correct if its `similarity` to a true box reaches `threshold`."""

    gather: Callable[[Sequence[Scan], Detections, Sequence[str]], BoxSet]
    similarity: Callable[[np.ndarray, np.ndarray], np.ndarray]
    threshold: float


def _centre_closeness(found: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Above 0 where the centres lie within a third of the true box's longer side."""
    distance = np.linalg.norm(boxes.centres(found) - boxes.centres(truth), axis=-1)
    return 1 - 3 * distance / boxes.sizes(truth).max(axis=-1)


CRITERIA = {
    "area": Criterion(box_sets.in_views, boxes.iou, 0.5),
    "distance": Criterion(box_sets.in_views, _centre_closeness, 1e-12),
    "3d": Criterion(box_sets.in_3d, boxes.iou, 0.25),
}


class Matches(NamedTuple):
    """Each prediction's true box, or -1; and whether it is `ignored` for a difficult one."""

    box_set: BoxSet
    true_index: np.ndarray
    ignored: np.ndarray

    def rankings(self) -> dict[str, Ranking]:
        """Each class's ranking."""
        predictions, truth = self.box_set.predictions, self.box_set.truth
        rankings = {}
        for number, label in enumerate(self.box_set.classes):
            counted = (predictions.labels == number) & ~self.ignored
            wanted = truth.images[(truth.labels == number) & ~truth.difficult]
            rankings[label] = Ranking(
                scores=predictions.scores[counted],
                correct=self.true_index[counted] >= 0,
                scans=self.box_set.scans[predictions.images[counted]],
                positives=np.bincount(
                    self.box_set.scans[wanted], minlength=self.box_set.scan_count
                ),
            )
        return rankings


def match(box_set: BoxSet, criterion: str = "area", threshold: float | None = None) -> Matches:
    """Give each prediction the true box that it fits best. A second one on that box is false."""
    predictions, truth, rule = box_set.predictions, box_set.truth, CRITERIA[criterion]
    best = np.full(len(predictions.scores), -1)
    best_similarity = np.full(len(best), -np.inf)
    for index, true_index in box_sets.pairs(box_set):
        similarity = rule.similarity(predictions.boxes[index], truth.boxes[true_index])
        better = similarity > best_similarity[index]
        best[index[better]] = true_index[better]
        best_similarity[index[better]] = similarity[better]
    close = np.flatnonzero(best_similarity >= (threshold or rule.threshold))
    ignored = np.zeros(len(best), bool)
    ignored[close] = truth.difficult[best[close]]
    close = close[~ignored[close]]
    found, first = np.unique(best[close], return_index=True)
    matched = np.full(len(best), -1)
    matched[close[first]] = found
    return Matches(box_set, matched, ignored)


def rank_classes(
    scans: Sequence[Scan],
    detections: Detections,
    classes: Iterable[str],
    criterion: str = "area",
    threshold: float | None = None,
) -> dict[str, Ranking]:
    """Match detections to true boxes, class by class.

    A detection takes the true box that it fits best, and a second one on that box is false.
    Detections on difficult or unboxed objects, and in views without annotation, are left out.

    Parameters
    ----------
    scans : sequence of Scan
        The annotated scans.
    detections : sequence
        A list of `Detection` for each scan; or one flat list, if the scans' names differ.
    classes : iterable of str
        The classes to score.
    criterion : {"area", "distance", "3d"}
        IoU in the image; a centre within a third of the true box's longer side; or IoU in 3D.
    threshold : float, optional
        The least IoU that counts. By default 0.5, or 0.25 in 3D.

    Returns
    -------
    dict of str to Ranking
        For each class.

    References
    ----------
    .. [1] M. Everingham et al., "The PASCAL Visual Object Classes (VOC) challenge", IJCV 88, 2010.
    """
    box_set = choose("criterion", criterion, CRITERIA).gather(scans, detections, list(classes))
    return match(box_set, criterion, threshold).rankings()


def rank_detections(
    scans: Sequence[Scan], detections: Detections, label: str, criterion: str = "area"
) -> Ranking:
    """`rank_classes` for one class.

    Parameters
    ----------
    scans, detections : sequence
        As for `rank_classes`.
    label : str
        The class.
    criterion : {"area", "distance", "3d"}
        As for `rank_classes`.

    Returns
    -------
    Ranking
        Its detections, best first.
    """
    return rank_classes(scans, detections, [label], criterion)[label]


def rank_bags(scans: Sequence[Scan], scores: Sequence[float] | np.ndarray, label: str) -> Ranking:
    """Judge one score per scan by whether the scan holds the class.

    Parameters
    ----------
    scans : sequence of Scan
        Those that are not annotated, or hold only difficult objects of the class, are left out.
    scores : array-like of shape (n_scans,)
        In the order of `scans`.
    label : str
        The class.

    Returns
    -------
    Ranking
        The bags, best first.
    """
    holds = [scan.holds(label) for scan in scans]
    rows = [
        (score, held, position)
        for position, (score, held) in enumerate(zip(scores, holds))
        if held is not None
    ]
    return Ranking.of(rows, [bool(held) for held in holds])


def bag_scores(scans: Sequence[Scan], detections: Detections, label: str) -> np.ndarray:
    """The score of each scan's best detection of a class.

    Parameters
    ----------
    scans, detections : sequence
        As for `rank_classes`.
    label : str
        The class.

    Returns
    -------
    ndarray of shape (n_scans,)
        The lowest float32 for a scan with no such detection.
    """
    return np.array(
        [
            max([each.score for each in found if each.label == label], default=NO_DETECTION)
            for found in box_sets.by_scan(scans, detections)
        ]
    )
