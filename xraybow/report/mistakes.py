"""What a method got most wrong: which objects and detections to show, and what to say of each."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from xraybow.core import boxes
from xraybow.core.scan import Detection, Scan
from xraybow.evaluation import Ranking
from xraybow.evaluation.confusion import confident
from xraybow.evaluation.matching import Matches, match
from xraybow.evaluation.ranking import ClassThresholds
from xraybow.features.drawing import as_rgb
from xraybow.report import drawing, overlays
from xraybow.report.drawing import Mark
from xraybow.report.page import Illustration

Explain = Callable[[Scan, Detection], Mapping[str, Mapping[int, np.ndarray]]]
"""A detector's maps of evidence, by their name and then by view."""

_NEAR = 0.2  # the IoU from which a detection is taken to be of a true box


class Mistake(NamedTuple):
    """`marks` are drawn on each view that it lists. `subject` is what to explain, and its box."""

    scan: Scan
    summary: str
    marks: Mapping[int, Sequence[Mark]]
    subject: Detection | None = None

    def illustration(self, explain: Explain | None = None) -> Illustration:
        """The views, a close-up of the subject, and the evidence for it."""
        pictures, detail = [], f"in {self.scan.name}"
        for view, marks in self.marks.items():
            image = as_rgb(self.scan.views[view].image())
            pictures.append(overlays.thumbnail(image, marks))
            if self.subject and self.subject.boxes:
                pictures.append(overlays.close_up(image, marks, self.subject.boxes[view]))
            if len(self.marks) < len(self.scan.views):
                detail += f", view {view + 1} of {len(self.scan.views)}"
        if explain and self.subject and (maps := explain(self.scan, self.subject)):
            pictures += (
                overlays.evidence_overlay(self.scan, self.subject, each) for each in maps.values()
            )
            detail += f". Maps: {'; '.join(maps)}" * (len(maps) > 1)
        return Illustration(self.summary, pictures, detail)


def missed_objects(
    scans: Sequence[Scan], matches: Matches, thresholds: ClassThresholds, count: int
) -> list[Mistake]:
    """Objects with no correct detection above the threshold: the lowest scores, class by class."""
    box_set, found = matches.box_set, matches.true_index >= 0
    predictions, truth, classes = box_set.predictions, box_set.truth, box_set.classes
    is_confident = confident(box_set, thresholds)
    missed = ~truth.difficult
    missed[matches.true_index[found & is_confident]] = False
    # An object that raises no alarm is a worse miss than one that is poorly boxed.
    nearly = match(box_set, "area", _NEAR).true_index
    best_nearby = np.full(len(truth.boxes), -np.inf)
    best_nearby[nearly[nearly >= 0]] = predictions.scores[nearly >= 0]
    order = np.argsort(best_nearby, kind="stable")
    by_class = [order[(missed & (truth.labels == k))[order]] for k in range(len(classes))]
    by_class.sort(key=len, reverse=True)

    def describe(index: int) -> Mistake:
        box, name = tuple(truth.boxes[index]), classes[truth.labels[index]]
        in_image = np.flatnonzero(predictions.images == truth.images[index])
        near = in_image[boxes.iou(predictions.boxes[in_image], box) >= _NEAR]
        correct = in_image[matches.true_index[in_image] == index]
        unexplained = near[~found[near] & is_confident[near]]
        shown = [*unexplained[:1], *correct]
        if len(unexplained):
            rival = unexplained[0]
            if (other := classes[predictions.labels[rival]]) != name:
                outcome = f"was taken for {other}"
            else:
                overlap = boxes.iou(predictions.boxes[rival], box)
                outcome = f"has a box with an IoU of only {overlap:.2f}"
        elif shown:
            score = predictions.scores[correct[0]]
            outcome = f"scores {score:.2f}, under the threshold of {thresholds[name]:.2f}"
        else:
            outcome = "has no correct box at any score"
        marks = [drawing.true_mark(box, name, classes, highlighted=True)]
        marks += (_found_mark(matches, each) for each in shown)
        scan, view = _place(scans, matches, truth.images[index])
        subject = Detection(scan.name, name, 0, {view: box})
        return Mistake(scan, f"{name} {outcome}", {view: marks}, subject)

    scan_of = box_set.scans[truth.images]
    return [describe(int(index)) for index in _in_turns(by_class, scan_of.__getitem__, count)]


def false_detections(
    scans: Sequence[Scan], matches: Matches, thresholds: ClassThresholds, count: int
) -> list[Mistake]:
    """The false detections above the threshold: the highest scores, class by class."""
    box_set = matches.box_set
    predictions, truth, classes = box_set.predictions, box_set.truth, box_set.classes
    false = confident(box_set, thresholds) & (matches.true_index < 0) & ~matches.ignored
    by_class = [np.flatnonzero(false & (predictions.labels == k)) for k in range(len(classes))]
    by_class.sort(key=len, reverse=True)

    def describe(index: int) -> Mistake:
        box, name = tuple(predictions.boxes[index]), classes[predictions.labels[index]]
        scan, view = _place(scans, matches, predictions.images[index])
        in_image = np.flatnonzero(truth.images == predictions.images[index])
        overlaps = boxes.iou(truth.boxes[in_image], box)
        if overlaps.max(initial=0) >= _NEAR:
            other = classes[truth.labels[in_image[overlaps.argmax()]]]
            where = f"on a true {other}" if other != name else "as a poor or second box"
            where += f" (IoU {overlaps.max():.2f})"
        else:
            where = "in a clean bag" if scan.is_clean else "where nothing is labelled"
        marks = [_found_mark(matches, index), *overlays.marks(scan, view, [], classes)]
        subject = Detection(scan.name, name, predictions.scores[index], {view: box})
        return Mistake(scan, f"{name} scores {subject.score:.2f} {where}", {view: marks}, subject)

    scan_of = box_set.scans[predictions.images]
    return [describe(int(index)) for index in _in_turns(by_class, scan_of.__getitem__, count)]


def misjudged_bags(
    scans: Sequence[Scan],
    rankings: Mapping[str, Ranking],
    thresholds: ClassThresholds,
    holding: bool,
    count: int,
) -> list[Mistake]:
    """Class by class: the bags `holding` it that score least, or those without that score most."""
    by_class = []
    for name, ranking in rankings.items():
        wrong = ranking.correct == holding
        if (threshold := thresholds.get(name)) is not None:
            wrong &= (ranking.scores > threshold) != holding
        by_class.append(np.flatnonzero(wrong)[:: -1 if holding else 1])
    return _bags_in_turns(scans, rankings, by_class, count)


def surest_bags(
    scans: Sequence[Scan], rankings: Mapping[str, Ranking], count: int
) -> list[Mistake]:
    """Class by class, the bags that hold it and score most: no mistake, but shown as one is."""
    by_class = [np.flatnonzero(ranking.correct) for ranking in rankings.values()]
    return _bags_in_turns(scans, rankings, by_class, count)


def _bags_in_turns(
    scans: Sequence[Scan], rankings: Mapping[str, Ranking], ranks: Sequence[np.ndarray], count: int
) -> list[Mistake]:
    """The bags at these `ranks` of each class."""
    classes = list(rankings)
    queues = [[(name, rank) for rank in own] for name, own in zip(classes, ranks)]
    shown = []
    for name, rank in _in_turns(queues, lambda row: rankings[row[0]].scans[row[1]], count):
        ranking = rankings[name]
        scan, score = scans[ranking.scans[rank]], ranking.scores[rank]
        marks = {
            number: [
                drawing.true_mark(item.box, item.label, classes, item.label == name)
                for item in view.objects or ()
                if item.boxed and item.label in classes
            ]
            for number, view in enumerate(scan.views)
        }
        holding = "with" if ranking.correct[rank] else "without"
        summary = f"A bag {holding} {name} scores {score:.2f} for it"
        shown.append(Mistake(scan, summary, marks, Detection(scan.name, name, score, {})))
    return shown


def _in_turns[T](queues: Sequence[Iterable[T]], scan_of: Callable[[T], int], count: int) -> list[T]:
    """The first of each queue, then the second of each, and so on, with no scan twice."""
    chosen: dict[int, T] = {}
    for item in (item for turn in zip_longest(*queues) for item in turn if item is not None):
        if len(chosen) >= count:
            break
        chosen.setdefault(scan_of(item), item)
    return list(chosen.values())


def _place(scans: Sequence[Scan], matches: Matches, image: int) -> tuple[Scan, int]:
    return scans[matches.box_set.scans[image]], int(matches.box_set.views[image])


def _found_mark(matches: Matches, index: int) -> Mark:
    box, score, label, _ = (column[index] for column in matches.box_set.predictions)
    classes = matches.box_set.classes
    return drawing.found_mark(tuple(box), classes[label], score, classes)
