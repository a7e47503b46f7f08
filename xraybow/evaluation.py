"""Average precision and detection rates, for detections and for bag scores.

AP is the area under the precision envelope at every recall (PASCAL VOC from 2010). Equal
scores count together, so the order of a file never matters.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from xraybow import boxes
from xraybow.errors import choose
from xraybow.scan import Detection, Scan

BOOTSTRAP_ROUNDS = 300
ALARM_RATES = (0.001, 0.01, 0.05, 0.1, 0.2)


def _by_centre(found: np.ndarray, truth: np.ndarray) -> np.ndarray:
    distance = np.linalg.norm(boxes.centres(found) - boxes.centres(truth), axis=-1)
    return 1 - 3 * distance / boxes.sizes(truth).max(axis=-1)


CRITERIA: dict[str, tuple[Callable[[np.ndarray, np.ndarray], np.ndarray], float]] = {
    "area": (boxes.overlap, 0.5),
    "distance": (_by_centre, 1e-12),
    "3d": (boxes.overlap, 0.25),
}
"""How well a detection fits a true box, and the least fit that counts: intersection over union
in the image; a centre within a third of the true box's longer side; or overlap of 3D boxes."""


@dataclass(frozen=True)
class Ranking:
    """One class's scored guesses, best first: whether each is `correct`, and its scan's index.

    `positives` counts what there was to find in each scan.
    """

    scores: np.ndarray
    correct: np.ndarray
    scans: np.ndarray
    positives: np.ndarray

    @classmethod
    def of(cls, guesses: Sequence[tuple[float, bool, int]], positives: Sequence[int]) -> "Ranking":
        """From `(score, correct, scan)` in any order."""
        rows = np.array(guesses, float).reshape(-1, 3)
        scores, correct, scans = rows[np.argsort(-rows[:, 0], kind="stable")].T
        return cls(scores, correct > 0, scans.astype(np.intp), np.array(positives))

    def _tallies(self, weights: np.ndarray | None) -> tuple[np.ndarray, np.ndarray, float]:
        weights = np.ones(len(self.positives)) if weights is None else weights
        ends = np.flatnonzero(np.diff(self.scores, append=np.nan) != 0)
        each = weights[self.scans]
        hits, guesses = (each * self.correct).cumsum()[ends], each.cumsum()[ends]
        return hits, guesses, float(weights @ self.positives)

    def curve(self, weights: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Recall and precision at each score. `weights` counts each scan that many times."""
        hits, guesses, positives = self._tallies(weights)
        return hits / max(positives, 1), hits / guesses.clip(1)

    def average_precision(
        self, weights: np.ndarray | None = None, points: int | None = None
    ) -> float:
        """NaN if there was nothing to find.

        With `points`, the mean over that many even recalls: 11 is PASCAL VOC 2007's rule, and
        101 COCO's.

        >>> Ranking.of([(3, True, 0), (2, False, 0), (1, True, 0)], [4]).average_precision()
        0.416666...
        """
        if not (self.positives if weights is None else weights * self.positives).any():
            return np.nan
        recall, precision = self.curve(weights)
        envelope = np.maximum.accumulate(precision[::-1])[::-1]
        if points is None:
            return float(np.diff(recall, prepend=0) @ envelope)
        return float(np.append(envelope, 0)[recall.searchsorted(np.linspace(0, 1, points))].mean())

    def alarm_curve(self) -> tuple[np.ndarray, np.ndarray]:
        """For one guess per bag: the false-alarm rate and the detection rate at each score."""
        hits, guesses, positives = self._tallies(None)
        return (guesses - hits) / max((~self.correct).sum(), 1), hits / max(positives, 1)

    def detection_rates(self) -> dict[str, float]:
        """The best detection rate within each false-alarm rate that there are bags to measure."""
        false, true = self.alarm_curve()
        measurable = (rate for rate in ALARM_RATES if rate * (~self.correct).sum() >= 1)
        return {str(rate): float(true[false <= rate].max(initial=0)) for rate in measurable}


def rank_detections(
    scans: Sequence[Scan], detections: Sequence[Detection], label: str, criterion: str = "area"
) -> Ranking:
    """Match detections to true boxes.

    A detection takes the true box that it fits best, and a second one on that box is false.
    Detections on difficult or unboxed objects, and in views without annotation, are left out.
    """
    fit, least = choose("criterion", criterion, CRITERIA)
    by_scan = defaultdict(list)
    for detection in sorted(detections, key=lambda each: -each.score):
        if detection.label == label:
            by_scan[detection.scan].append(detection)
    guesses, positives = [], [0] * len(scans)
    for index, scan in enumerate(scans):
        spaces = _in_3d if criterion == "3d" else _in_views
        for found, ordinary, difficult in spaces(scan, by_scan[scan.name], label):
            positives[index] += len(ordinary)
            truth, taken = np.vstack([ordinary, difficult]), set()
            if not (found and len(truth)):
                guesses += [(score, False, index) for score, _ in found]
                continue
            fits = fit(np.array([box for _, box in found])[:, None], truth)
            for (score, _), best, quality in zip(found, fits.argmax(axis=1), fits.max(axis=1)):
                if quality < least or best in taken:
                    guesses.append((score, False, index))
                elif best < len(ordinary):
                    guesses.append((score, True, index))
                    taken.add(best)
    return Ranking.of(guesses, positives)


_Space = tuple[list[tuple[float, boxes.Box]], np.ndarray, np.ndarray]


def _in_views(scan: Scan, detections: Sequence[Detection], label: str) -> Iterator[_Space]:
    for number, view in enumerate(scan.views):
        if view.objects is not None:
            found = [
                (each.score, each.boxes[number]) for each in detections if number in each.boxes
            ]
            for region in view.unboxed(label):
                found = [
                    (score, box)
                    for score, box in found
                    if not boxes.inside(boxes.centres([box]), region)[0]
                    or (boxes.overlap(box, view.boxes(label)) >= 0.5).any()
                ]
            yield found, view.boxes(label), view.boxes(label, difficult=True)


def _in_3d(scan: Scan, detections: Sequence[Detection], label: str) -> Iterator[_Space]:
    items = [item for view in scan.views for item in view.objects or () if item.label == label]
    known = all(item.number in scan.boxes_3d for item in items)
    if known and any(view.objects is not None for view in scan.views):
        ordinary = {item.number for item in items if not item.difficult}
        difficult = {item.number for item in items} - ordinary
        truth = (
            np.reshape([box for n, box in scan.boxes_3d.items() if n in numbers], (-1, 6))
            for numbers in (ordinary, difficult)
        )
        yield [(d.score, d.box_3d) for d in detections if d.box_3d], next(truth), next(truth)


def rank_bags(scans: Sequence[Scan], scores: Sequence[float] | np.ndarray, label: str) -> Ranking:
    """Judge one score per scan by whether the scan holds the class."""
    holds = [scan.holds(label) for scan in scans]
    guesses = [(score, h, i) for i, (score, h) in enumerate(zip(scores, holds)) if h is not None]
    return Ranking.of(guesses, [bool(each) for each in holds])


def bag_scores(scans: Sequence[Scan], detections: Sequence[Detection], label: str) -> np.ndarray:
    """Each scan's best detection of the class, or the lowest float if it has none."""
    best = dict.fromkeys((scan.name for scan in scans), np.finfo(np.float32).min.item())
    for each in detections:
        if each.label == label and each.scan in best:
            best[each.scan] = max(best[each.scan], each.score)
    return np.array([best[scan.name] for scan in scans])


def summarise(scans: Sequence[Scan], rankings: Mapping[str, Ranking]) -> dict[str, Any]:
    """`map`, `ap` per class, 95% bootstrap `intervals` over scans, and the same per subset.

    A class with nothing to find has no AP, and does not count towards the mean.
    """
    summary = _summary(rankings, np.arange(len(scans)), len(scans))
    summary["subsets"] = {
        name: _summary(rankings, np.flatnonzero([name in s.subsets for s in scans]), len(scans))
        for name in sorted({name for scan in scans for name in scan.subsets})
    }
    return summary


def _summary(rankings: Mapping[str, Ranking], members: np.ndarray, count: int) -> dict[str, Any]:
    weights = np.bincount(members, minlength=count)
    present = {label: each for label, each in rankings.items() if weights @ each.positives}
    if not present:
        return {"map": None, "ap": {}, "positives": {}, "intervals": {"map": None, "ap": {}}}
    ap = {label: each.average_precision(weights) for label, each in present.items()}
    samples = _bootstrap(present, members, count)
    of_map, *of_classes = (
        np.percentile(column.compressed(), [2.5, 97.5]).tolist()
        for column in (samples.mean(axis=1), *samples.T)
    )
    return {
        "map": float(np.mean(list(ap.values()))),
        "ap": ap,
        "positives": {label: int(weights @ each.positives) for label, each in present.items()},
        "intervals": {"map": of_map, "ap": dict(zip(present, of_classes))},
    }


def compare(first: Mapping[str, Ranking], second: Mapping[str, Ranking]) -> dict[str, Any]:
    """The first method's mAP less the second's, and its 95% interval by a paired bootstrap."""
    count = len(next(iter(first.values())).positives)
    means = [np.nanmean([r.average_precision() for r in each.values()]) for each in (first, second)]
    ours, theirs = (
        _bootstrap(each, np.arange(count), count).mean(axis=1) for each in (first, second)
    )
    interval = np.percentile((ours - theirs).compressed(), [2.5, 97.5]).tolist()
    return {"difference": float(means[0] - means[1]), "interval": interval}


def _bootstrap(
    rankings: Mapping[str, Ranking], members: np.ndarray, count: int
) -> np.ma.MaskedArray:
    """Each class's AP in each draw of the members. The draws are the same every time."""
    random = np.random.default_rng(0)
    draws = (random.choice(members, len(members)) for _ in range(BOOTSTRAP_ROUNDS))
    counts = (np.bincount(draw, minlength=count) for draw in draws)
    return np.ma.masked_invalid(
        [[each.average_precision(drawn) for each in rankings.values()] for drawn in counts]
    )
