"""The scans that a method got most wrong."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from xraybow.core.scan import Detection, Scan
from xraybow.evaluation import Ranking


class Mistake(NamedTuple):
    """`subject` is the false detection, or the missed object as a detection, if it has a box."""

    scan: Scan
    caption: str
    subject: Detection | None
    shown: list[Detection]


def false_alarms(
    scans: Sequence[Scan], rankings: Mapping[str, Ranking], found: Sequence[Detection], count: int
) -> list[Mistake]:
    """The false guesses with the highest scores, one to a scan."""
    wrong = sorted(
        (score, index, label)
        for label, each in rankings.items()
        for score, index in zip(each.scores[~each.correct][:500], each.scans[~each.correct])
    )
    worst: dict[int, tuple[float, str]] = {}
    for score, index, label in reversed(wrong):
        worst.setdefault(index, (score, label))
    mistakes = []
    for index, (score, label) in list(worst.items())[:count]:
        scan = scans[index]
        same = [d for d in found if (d.scan, d.label, d.score) == (scan.name, label, score)][:1]
        caption = f"{scan.name}: {label} with a score of {score:.2f}"
        mistakes.append(Mistake(scan, caption, same[0] if same else None, same))
    return mistakes


def misses(
    scans: Sequence[Scan], rankings: Mapping[str, Ranking], found: Sequence[Detection], count: int
) -> list[Mistake]:
    """The scans with an object that was never found, and then those found with least belief."""
    weakest = []
    for label, each in rankings.items():
        lowest, hit = np.full(len(scans), np.inf), each.scans[each.correct]
        np.minimum.at(lowest, hit, each.scores[each.correct])
        hits = np.bincount(hit, minlength=len(scans))
        lowest[hits < each.positives] = -np.inf
        weakest += [(lowest[i], hits[i], i, label) for i in np.flatnonzero(each.positives).tolist()]
    mistakes = []
    for score, _, index, label in sorted(weakest)[:count]:
        scan = scans[index]
        true = {v: tuple(b[0]) for v, w in enumerate(scan.views) if len(b := w.boxes(label))}
        outcome = f"scores only {score:.2f}" if np.isfinite(score) else "has no correct box"
        subject = Detection(scan.name, label, 0, true) if true else None
        shown = best_few(scan, found)
        mistakes.append(Mistake(scan, f"{scan.name}: {label} {outcome}", subject, shown))
    return mistakes


def best_few(scan: Scan, found: Sequence[Detection]) -> list[Detection]:
    """The scan's best detections, as many as there is to find: scores have no common threshold."""
    own = sorted((d for d in found if d.scan == scan.name), key=lambda d: -d.score)
    wanted = max(sum(len(view.objects or ()) for view in scan.views), 1)
    before = np.cumsum([0, *(len(each.boxes) for each in own)])
    return [each for each, drawn in zip(own, before) if drawn < wanted]
