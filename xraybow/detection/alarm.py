"""The score above which a bag is flagged, for a wanted false-alarm rate."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv

from xraybow.errors import InputError


class Alarm(NamedTuple):
    """`rate` of the `clean_bags` scored above `threshold`; `interval` holds the true rate
    with 95% confidence (Clopper and Pearson)."""

    threshold: float
    rate: float
    interval: tuple[float, float]
    clean_bags: int


def require_support(rate: float, clean_bags: int, label: str) -> None:
    """Refuse a rate at which fewer than three false alarms would be seen."""
    if not 0 < rate < 1:
        raise InputError(f"the false-alarm rate must lie between 0 and 1, not {rate}")
    needed = math.ceil(3 / rate - 1e-9)
    if clean_bags < needed:
        raise InputError(
            f"a false-alarm rate of {rate:g} needs {needed:,} training bags without {label!r}, "
            f"and there are {clean_bags:,}"
        )


def fit_alarm(clean_scores: np.ndarray, rate: float) -> Alarm:
    """The lowest threshold that no more than `rate` of these out-of-fold scores exceed."""
    count = len(clean_scores)
    threshold = float(np.sort(clean_scores)[count - 1 - int(rate * count + 1e-9)])
    alarms = int((clean_scores > threshold).sum())
    low = float(betaincinv(alarms, count - alarms + 1, 0.025)) if alarms else 0.0
    high = float(betaincinv(alarms + 1, count - alarms, 0.975))
    return Alarm(threshold, alarms / count, (low, high), count)
