"""Labels that disagree with the detections of a model that never saw them.

Each kind of error gets a likelihood ratio: how much likelier the detections are if the label is
wrong than if it is right. With a prior share of wrong labels, that puts all kinds on one scale.

- Missing box: the odds that the detection lies on an object of its class, by Platt scaling.
- Loose box: the same, less the chance that the detector misplaces its own box as badly.
- Wrong class: a multinomial logistic regression predicts each true box's class from every class's
  best score on it. So a class that is silent where it is usually sure counts against a label too.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale

from xraybow.core import boxes
from xraybow.core.scan import Annotation, Detection, Scan
from xraybow.evaluation import box_sets
from xraybow.evaluation.box_sets import BoxSet, Detections, covered_share
from xraybow.evaluation.matching import match

KINDS = ("wrong class", "missing box", "loose box", "threat in clean bag")
WRONG_CLASS, MISSING_BOX, LOOSE_BOX, THREAT_IN_CLEAN_BAG = KINDS

_SAME_OBJECT, _GOOD_FIT = 0.3, 0.5  # IoU
_MOSTLY_INSIDE = 0.6
_CANDIDATES_PER_OBJECT, _LEAST_SUSPICION = 4, 0.01
_PRIOR_ODDS, _LEAST_CLEAN_FACTOR, _MOST_CLEAN_FACTOR = 0.03, 5, 50


class Suspect(NamedTuple):
    """A label that may be wrong.

    Attributes
    ----------
    suspicion : float
        From 0 to 1. It orders the suspects, and is only roughly the chance of an error.
    kind : str
        `wrong class`, `missing box`, `loose box` or `threat in clean bag`.
    scan, view : int
        Their positions.
    given : Annotation or None
        The label, unless it is missing.
    found : Detection
        What speaks against it, with its box in this view.
    """

    suspicion: float
    kind: str
    scan: int
    view: int
    given: Annotation | None
    found: Detection


def find_label_errors(
    scans: Sequence[Scan], detections: Detections, classes: Sequence[str]
) -> list[Suspect]:
    """Rank the labels that out-of-fold detections contradict.

    Parameters
    ----------
    scans : sequence of Scan
        The annotated scans.
    detections : sequence
        A list of `Detection` for each scan, by a model that was not trained on that scan.
    classes : sequence of str
        The classes to check.

    Returns
    -------
    list of Suspect
        The most suspect first. An error that shows in several views of a bag is listed once.

    References
    ----------
    .. [1] J. Platt, "Probabilistic outputs for support vector machines and comparisons to
       regularized likelihood methods", Advances in Large Margin Classifiers, 1999.
    """
    box_set = box_sets.in_views(scans, detections, classes)
    predictions, truth = box_set.predictions, box_set.truth
    probabilities, nearest = _calibrated(box_set), _nearest_labels(box_set)
    conflicts = [
        *_wrong_classes(box_set, nearest, probabilities),
        *_loose_boxes(box_set, nearest, probabilities),
        *_missing_boxes(box_set, nearest, probabilities),
    ]
    clean_factor = _clean_factor(scans)
    suspects = []
    for kind, likelihood_ratio, index, true_index in conflicts:
        box, score, label, image = (column[index].tolist() for column in predictions)
        position, view = int(box_set.scans[image]), int(box_set.views[image])
        found = Detection(scans[position].name, classes[label], score, {view: tuple(box)})
        given = None
        if true_index is not None:
            wanted = classes[truth.labels[true_index]], tuple(truth.boxes[true_index])
            objects = scans[position].views[view].objects or ()
            given = next(item for item in objects if (item.label, tuple(item.box)) == wanted)
        elif scans[position].is_clean:
            kind, likelihood_ratio = THREAT_IN_CLEAN_BAG, likelihood_ratio * clean_factor
        odds = _PRIOR_ODDS * float(likelihood_ratio)
        if (suspicion := odds / (1 + odds)) >= _LEAST_SUSPICION:
            suspects.append(Suspect(suspicion, kind, position, view, given, found))
    return list(_once_per_bag(sorted(suspects, key=lambda each: -each.suspicion)))


class _Conflict(NamedTuple):
    """A prediction, and the true box that it speaks against, by their indices."""

    kind: str
    likelihood_ratio: float
    prediction: int
    true_box: int | None


class _NearestLabels(NamedTuple):
    """For each prediction, the true box that it is of, or -1; and their IoU."""

    true_box: np.ndarray
    overlap: np.ndarray


def _clean_factor(scans: Sequence[Scan]) -> float:
    """How much more suspect a detection is in a clean bag, where it also corrupts thresholds."""
    # The rarer clean bags are, the more of them are threat bags that lost their labels.
    clean = sum(scan.is_clean for scan in scans)
    others = sum(scan.annotated for scan in scans) - clean
    return float(np.clip(others / max(clean, 1), _LEAST_CLEAN_FACTOR, _MOST_CLEAN_FACTOR))


def _nearest_labels(box_set: BoxSet) -> _NearestLabels:
    """A box of the prediction's own class comes first, and may lie inside it or around it."""
    predictions, truth = box_set.predictions, box_set.truth
    nearest = _NearestLabels(
        np.full(len(predictions.scores), -1), np.zeros(len(predictions.scores))
    )
    merits = np.zeros(len(predictions.scores))
    for index, true_index in box_sets.pairs(box_set, same_class=False):
        found, true = predictions.boxes[index], truth.boxes[true_index]
        overlap = boxes.iou(found, true)
        own = predictions.labels[index] == truth.labels[true_index]
        merit = (overlap + own) * ((overlap >= _SAME_OBJECT) | own & _nested(found, true))
        better = merit > merits[index]
        merits[index[better]] = merit[better]
        nearest.true_box[index[better]] = true_index[better]
        nearest.overlap[index[better]] = overlap[better]
    return nearest


def _calibrated(box_set: BoxSet) -> np.ndarray:
    """The probability that each prediction lies on an object of its class. 0 for the weakest."""
    predictions, truth = box_set.predictions, box_set.truth
    matches = match(box_set, "area", _SAME_OBJECT)
    probabilities = np.zeros(len(predictions.scores))
    for label in range(len(box_set.classes)):
        most = _CANDIDATES_PER_OBJECT * np.count_nonzero(truth.labels == label)
        best = np.flatnonzero((predictions.labels == label) & ~matches.ignored)[:most]
        if (correct := matches.true_index[best] >= 0).any():
            probabilities[best] = _platt_scaling(predictions.scores[best], correct)
    return probabilities


def _platt_scaling(scores: np.ndarray, correct: np.ndarray) -> np.ndarray:
    """Platt's soft targets keep a class with few examples from being sure."""
    hits, misses = correct.sum(), (~correct).sum()
    targets = np.where(correct, (hits + 1) / (hits + 2), 1 / (misses + 2))
    standard = ((scores - scores.mean()) / (scores.std() or 1))[:, None]
    model = LogisticRegression().fit(
        np.tile(standard, (2, 1)), np.repeat([1, 0], len(scores)), np.r_[targets, 1 - targets]
    )
    return model.predict_proba(standard)[:, 1]


def _wrong_classes(
    box_set: BoxSet, nearest: _NearestLabels, probabilities: np.ndarray
) -> Iterator[_Conflict]:
    """Another class is more probable for a true box than its own, and was detected on it."""
    predictions, truth = box_set.predictions, box_set.truth
    known = np.unique(truth.labels)
    if len(known) < 2:
        return
    none = len(predictions.scores)
    best = np.full((len(truth.boxes), len(box_set.classes)), none)  # predictions are best first
    index = np.flatnonzero(nearest.overlap >= _SAME_OBJECT)
    np.minimum.at(best, (nearest.true_box[index], predictions.labels[index]), index)
    best = best[:, known]

    # Ranks, because a method's scores may have any scale.
    ranks = np.log(best + 1 + len(truth.boxes) / 4)
    features = scale(np.hstack([ranks, np.append(probabilities, 0)[best]]))
    model = LogisticRegression(max_iter=1000).fit(features, truth.labels)
    posteriors = model.predict_proba(features)
    for true_index in np.flatnonzero(~truth.difficult).tolist():
        given = known.searchsorted(truth.labels[true_index])
        rival = np.argmax(posteriors[true_index] * (best[true_index] < none))
        if rival != given and best[true_index, rival] < none:
            # A wrong label could have named any of the other classes.
            ratio = posteriors[true_index, rival] / posteriors[true_index, given] / (len(known) - 1)
            # In a crowded bag, a detection that fits badly is often of a neighbour.
            fit = min(nearest.overlap[best[true_index, rival]] / _GOOD_FIT, 1)
            yield _Conflict(WRONG_CLASS, ratio * fit**2, best[true_index, rival], true_index)


def _loose_boxes(
    box_set: BoxSet, nearest: _NearestLabels, probabilities: np.ndarray
) -> Iterator[_Conflict]:
    """A label's best detection fits it badly, and beats any that fits it well."""
    predictions, truth = box_set.predictions, box_set.truth
    index = np.flatnonzero((nearest.true_box >= 0) & (probabilities > 0))
    index = index[predictions.labels[index] == truth.labels[nearest.true_box[index]]]
    fitting = index[nearest.overlap[index] >= _GOOD_FIT]
    support = np.zeros(len(truth.boxes))
    np.maximum.at(support, nearest.true_box[fitting], probabilities[fitting])
    best = index[np.unique(nearest.true_box[index], return_index=True)[1]]
    for label in range(len(box_set.classes)):
        own = best[predictions.labels[best] == label]
        own = own[np.argsort(nearest.overlap[own], kind="stable")]
        shares_as_bad = probabilities[own].cumsum() / probabilities[own].sum()
        for each, share_as_bad in zip(own, shares_as_bad):
            true_index = nearest.true_box[each]
            margin = probabilities[each] - support[true_index]
            if margin > 0 and not truth.difficult[true_index]:
                ratio = margin / (1 - margin + margin * share_as_bad)
                yield _Conflict(LOOSE_BOX, ratio * (1 - nearest.overlap[each]), each, true_index)


def _missing_boxes(
    box_set: BoxSet, nearest: _NearestLabels, probabilities: np.ndarray
) -> Iterator[_Conflict]:
    """The most probable prediction of each unlabelled spot."""
    predictions = box_set.predictions
    index = np.flatnonzero((nearest.true_box < 0) & (probabilities >= _LEAST_SUSPICION))
    listed: dict[int, list[int]] = {}
    for each in index[np.argsort(-probabilities[index], kind="stable")]:
        others = listed.setdefault(predictions.images[each], [])
        if not _nested(predictions.boxes[each], predictions.boxes[others]).any():
            others.append(each)
            yield _Conflict(
                MISSING_BOX, probabilities[each] / (1 - probabilities[each]), each, None
            )


def _nested(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Whether either box lies mostly inside the other."""
    return np.maximum(covered_share(first, second), covered_share(second, first)) >= _MOSTLY_INSIDE


def _once_per_bag(suspects: Sequence[Suspect]) -> Iterator[Suspect]:
    """A clean bag's best detection, and each other error in the view that shows it best."""
    first: dict[tuple, Suspect] = {}
    for each in suspects:
        if each.kind == THREAT_IN_CLEAN_BAG:
            is_new = first.setdefault((each.scan,), each) is each
        else:
            error = each.scan, each.kind, each.found.label, each.given and each.given.label
            is_new = first.setdefault(error, each).view == each.view
        if is_new:
            yield each
