"""The confusion matrix of a detector, with a row and a column for the background."""

from collections.abc import Mapping

import numpy as np

from xraybow.core import boxes
from xraybow.evaluation import box_sets
from xraybow.evaluation.matching import Matches
from xraybow.evaluation.ranking import ClassThresholds, Ranking


def score_thresholds(
    rankings: Mapping[str, Ranking], given: ClassThresholds | None = None
) -> dict[str, float | None]:
    """For each class, the score above which a detection counts: the given one, or that of best F1.

    A class with no correct detection takes the others' median, and None means that all count.
    """
    chosen = {label: (given or {}).get(label) for label in rankings}
    chosen |= {c: rankings[c].best_f1_threshold() for c in rankings if chosen[c] is None}
    known = [value for value in chosen.values() if value is not None]
    usual = float(np.median(known)) if known else None
    return {label: usual if value is None else value for label, value in chosen.items()}


def confident(box_set: box_sets.BoxSet, thresholds: ClassThresholds) -> np.ndarray:
    """Which predictions score above their class's threshold."""
    least = np.array([thresholds[label] for label in box_set.classes], float)
    return ~(box_set.predictions.scores <= least[box_set.predictions.labels])  # None is NaN


def confusion_matrix(matches: Matches, thresholds: ClassThresholds, iou: float = 0.5) -> np.ndarray:
    """Count what each true box was taken for.

    Correct detections keep their boxes. The others, best first, each take the free true box of
    another class that they overlap most, if by `iou` or more.

    Parameters
    ----------
    matches : Matches
        The detections, matched within each class.
    thresholds : mapping of str to float or None
        Only detections that score above their class's count.
    iou : float
        The overlap that `matches` was made with.

    Returns
    -------
    ndarray of int, shape (n_classes + 1, n_classes + 1)
        True classes by detected classes. The last column counts the missed objects, and the last
        row the detections that took no true box.
    """
    predictions, truth = matches.box_set.predictions, matches.box_set.truth
    counted = confident(matches.box_set, thresholds) & ~matches.ignored
    taken_by = np.where(counted, matches.true_index, -1)
    free = ~truth.difficult
    free[taken_by[taken_by >= 0]] = False

    unmatched = counted & (taken_by < 0)
    candidates: list[tuple[int, float, int]] = []
    for index, true_index in box_sets.pairs(matches.box_set, same_class=False, among=unmatched):
        overlap = boxes.iou(predictions.boxes[index], truth.boxes[true_index])
        differ = predictions.labels[index] != truth.labels[true_index]
        close = (overlap >= iou) & free[true_index] & differ
        candidates += zip(index[close], -overlap[close], true_index[close])
    for prediction, _, true_box in sorted(candidates):
        if taken_by[prediction] < 0 and free[true_box]:
            taken_by[prediction], free[true_box] = true_box, False

    background = len(matches.box_set.classes)
    matrix = np.zeros((background + 1, background + 1), int)
    true_labels = np.append(truth.labels, background)[taken_by[counted]]
    np.add.at(matrix, (true_labels, predictions.labels[counted]), 1)
    np.add.at(matrix, (truth.labels[free], background), 1)
    return matrix
