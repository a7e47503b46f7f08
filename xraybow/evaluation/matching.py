"""Which detections, and which scores of whole bags, are correct."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from xraybow.core import boxes
from xraybow.core.boxes import Box
from xraybow.core.errors import choose
from xraybow.core.scan import Detection, Scan
from xraybow.evaluation.ranking import Ranking


def _by_centre(found: np.ndarray, truth: np.ndarray) -> np.ndarray:
    distance = np.linalg.norm(boxes.centres(found) - boxes.centres(truth), axis=-1)
    return 1 - 3 * distance / boxes.sizes(truth).max(axis=-1)


CRITERIA: dict[str, tuple[Callable[[np.ndarray, np.ndarray], np.ndarray], float]] = {
    "area": (boxes.iou, 0.5),
    "distance": (_by_centre, 1e-12),
    "3d": (boxes.iou, 0.25),
}
"""How well a detection fits a true box, and the least fit that counts: intersection over union
in the image; a centre within a third of the true box's longer side; or overlap of 3D boxes."""


class _Space(NamedTuple):
    """One image, or one bag in 3D: its guesses as a score and a box, and its true boxes."""

    guesses: list[tuple[float, ...]]
    ordinary: list[Box]
    difficult: list[Box]


def rank_classes(
    scans: Sequence[Scan],
    detections: Iterable[Detection],
    classes: Iterable[str],
    criterion: str = "area",
) -> dict[str, Ranking]:
    """`rank_detections` for each class."""
    by_class = defaultdict(list)
    for each in detections:
        by_class[each.label].append(each)
    return {c: rank_detections(scans, by_class[c], c, criterion) for c in classes}


def rank_detections(
    scans: Sequence[Scan], detections: Sequence[Detection], label: str, criterion: str = "area"
) -> Ranking:
    """Match detections to true boxes.

    A detection takes the true box that it fits best, and a second one on that box is false.
    Detections on difficult or unboxed objects, and in views without annotation, are left out.
    """
    fit, least = choose("criterion", criterion, CRITERIA)
    spaces_of, corners = (_in_3d, 6) if criterion == "3d" else (_in_views, 4)
    by_scan = defaultdict(list)
    for each in detections:
        if each.label == label:
            by_scan[each.scan].append(each)
    values, truth, sizes = list[float](), list[Box](), list[int]()
    for index, scan in enumerate(scans):
        for guesses, ordinary, difficult in spaces_of(scan, by_scan.get(scan.name, []), label):
            sizes += index, len(guesses), len(truth), len(ordinary), len(difficult)
            values += chain.from_iterable(guesses)
            truth += ordinary + difficult
    owners, counts, starts, wanted, unwanted = np.array(sizes, np.intp).reshape(-1, 5).T
    found = np.array(values, float).reshape(-1, 1 + corners)
    order = np.argsort(-found[:, 0], kind="stable")
    found, space = found[order], np.repeat(np.arange(len(counts)), counts)[order]

    # Every guess meets the first true box of its space, then the second, and so on.
    true, among = np.array(truth, float).reshape(-1, corners), (wanted + unwanted)[space]
    best, quality = np.full(len(found), -1), np.full(len(found), -np.inf)
    left = np.arange(len(found))
    for k in range(among.max(initial=0)):
        left = left[among[left] > k]
        fits = fit(found[left, 1:], true[starts[space[left]] + k])
        better = fits > quality[left]
        best[left[better]], quality[left[better]] = k, fits[better]
    matched, on_ordinary = quality >= least, best < wanted[space]
    hits = np.flatnonzero(matched & on_ordinary)
    correct = np.zeros(len(found), bool)
    correct[hits[np.unique(starts[space[hits]] + best[hits], return_index=True)[1]]] = True
    counted = ~matched | on_ordinary
    positives = np.bincount(owners, wanted, len(scans)).astype(int)
    return Ranking(found[counted, 0], correct[counted], owners[space][counted], positives)


def _in_views(scan: Scan, detections: Sequence[Detection], label: str) -> Iterator[_Space]:
    for v, view in enumerate(scan.views):
        if view.objects is None:
            continue
        space = _Space([(d.score, *d.boxes[v]) for d in detections if v in d.boxes], [], [])
        for item in (each for each in view.objects if each.label == label):
            if item.boxed:
                (space.difficult if item.difficult else space.ordinary).append(item.box)
            else:
                space.guesses[:] = [
                    guess
                    for guess in space.guesses
                    if not boxes.inside(boxes.centres([guess[1:]]), item.box)[0]
                    or (boxes.iou(guess[1:], view.boxes(label)) >= 0.5).any()
                ]
        yield space


def _in_3d(scan: Scan, detections: Sequence[Detection], label: str) -> Iterator[_Space]:
    items = [item for view in scan.views for item in view.objects or () if item.label == label]
    known = all(item.number in scan.boxes_3d for item in items)
    if known and any(view.objects is not None for view in scan.views):
        ordinary = {item.number for item in items if not item.difficult}
        difficult = {item.number for item in items} - ordinary
        truth = (
            [box for number, box in scan.boxes_3d.items() if number in numbers]
            for numbers in (ordinary, difficult)
        )
        yield _Space([(d.score, *d.box_3d) for d in detections if d.box_3d], *truth)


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
