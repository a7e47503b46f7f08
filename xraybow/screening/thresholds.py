"""The score above which a bag is flagged, for a wanted false-alarm rate."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy

from xraybow.core.errors import InputError
from xraybow.core.scan import Detection, Scan
from xraybow.evaluation import bag_scores
from xraybow.evaluation.folds import stratified_folds

DEFAULT_RATE = 0.01
_HELD_OUT_SHARE, _MOST_HELD_OUT, _FEWEST_HELD_OUT = 0.1, 250, 4


class Alarm(NamedTuple):
    """`rate` of the `clean_bags` scored above `threshold`; `interval` holds the true rate
    with 95% confidence (Clopper and Pearson)."""

    threshold: float
    rate: float
    interval: tuple[float, float]
    clean_bags: int


def require_support(rate: float, clean_bags: int, label: str, folds: int = 1) -> int:
    """The clean bags that show three false alarms at this rate, if 1 in `folds` can give them."""
    if not 0 < rate < 1:
        raise InputError(f"the false-alarm rate must lie between 0 and 1, not {rate}")
    needed = math.ceil(3 / rate - 1e-9)
    if clean_bags < needed * folds:
        raise InputError(
            f"a false-alarm rate of {rate:g} needs {needed * folds:,} training bags without "
            f"{label!r}, and there are {clean_bags:,}"
        )
    return needed


def hold_out(
    scans: Sequence[Scan], classes: Sequence[str], rate: float | None, seed: int
) -> tuple[list[Scan], list[Scan]]:
    """The scans to train on, and those that fit the alarms: a tenth, or what `rate` needs."""
    wanted = min(len(scans) * _HELD_OUT_SHARE, _MOST_HELD_OUT)
    for label in classes if rate is not None else ():
        clean = sum(scan.holds(label) is False for scan in scans)
        wanted = max(wanted, require_support(rate or 0, clean, label, 3) * len(scans) / clean)
    if wanted < _FEWEST_HELD_OUT:
        return list(scans), []
    held = stratified_folds(scans, int(len(scans) / wanted), seed) == 0
    kept = [scan for scan, out in zip(scans, held) if not out]
    if not all(any(len(v.boxes(label)) for s in kept for v in s.views) for label in classes):
        return list(scans), []
    return kept, [scan for scan, out in zip(scans, held) if out]


def fit_alarms(
    scans: Sequence[Scan], found: Sequence[Detection], classes: Sequence[str], rate: float | None
) -> list[Alarm | None]:
    """Each class's alarm, from the detections in held-out scans, if some lack the class."""
    alarms = []
    for label in classes:
        clean = bag_scores([s for s in scans if s.holds(label) is False], found, label)
        alarms.append(fit_alarm(clean, rate or DEFAULT_RATE) if len(clean) else None)
    return alarms


def fit_alarm(clean_scores: np.ndarray, rate: float) -> Alarm:
    """The lowest threshold that no more than `rate` of these out-of-fold scores exceed."""
    count = len(clean_scores)
    threshold = float(np.sort(clean_scores)[count - 1 - int(rate * count + 1e-9)])
    alarms = int((clean_scores > threshold).sum())
    low = float(scipy.special.betaincinv(alarms, count - alarms + 1, 0.025)) if alarms else 0.0
    high = float(scipy.special.betaincinv(alarms + 1, count - alarms, 0.975))
    return Alarm(threshold, alarms / count, (low, high), count)
