"""Thresholds that keep a false-alarm rate, from order statistics of clean bags.

Of n clean bags, cut off the one that scores highest by some rule, then the highest of the rest
by the same rule or another, and so on, k times. A new clean bag falls in the part that was cut
off with a probability that is Beta(k, n + 1 - k), whatever the scores' distribution. Each rule
may depend on the bags cut so far and on independent data, but not on the bags that are left.
So classes can share the k cuts by their need, and the bound holds for the whole bag.

References: Tukey, "Non-parametric estimation II. Statistically equivalent blocks and tolerance
regions", 1947; Fraser, "Sequentially determined statistically equivalent blocks", 1951.
"""

import bisect
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy  # its subpackages load on first use, which screening never makes

from xraybow.core.errors import InputError

DEFAULT_RATE = 0.05
CONFIDENCE = 0.9
DETECTION_RATE = 0.95
"""The share of held-out threat bags that thresholds catch, where clean bags are too few."""
NO_SCORE = float(np.finfo(np.float32).min)
"""The score of a class of which nothing was found."""
OPAQUE_SHARE = 0.4
"""The most of the false-alarm rate that the opaque alarm may take."""


class Alarm(NamedTuple):
    """A bag is flagged if it scores above `threshold` for the class."""

    threshold: float


class ThresholdReport(NamedTuple):
    """How a model's thresholds were set.

    Attributes
    ----------
    false_alarm_rate : float or None
        The share of clean bags that are stopped is at most this, with 90% confidence. None if
        the thresholds were set on threat bags.
    clean_bags, threat_bags : int
        The held-out bags that there were.
    not_screened : int
        The clean bags among them that the model refused, which count as stopped.
    suspects : list of tuple
        The name, class and score of the highest-scoring clean bags, which may hide a threat.
    threat_scores : list of ndarray
        For each class, the sorted scores of held-out and projected threats.
    fingerprints : ndarray of int
        Of the held-out clean bags, which therefore cannot measure the rate.
    """

    false_alarm_rate: float | None
    clean_bags: int
    threat_bags: int
    not_screened: int
    suspects: list[tuple[str, str, float]]
    threat_scores: list[np.ndarray]
    fingerprints: np.ndarray


def checked_rate(rate: float | None) -> float:
    """The rate, or by default 5%."""
    if rate is None:
        return DEFAULT_RATE
    if not isinstance(rate, float | np.floating) or not 0 < rate < 1:
        raise InputError(
            f"the false-alarm rate must lie between 0 and 1, as 0.05 does for 5%, not {rate!r}"
        )
    return float(rate)


def allowed_cuts(bags: int, rate: float) -> int:
    """The most cuts among this many clean bags that keep the rate, with 90% confidence.

    >>> allowed_cuts(44, 0.05), allowed_cuts(45, 0.05), allowed_cuts(1000, 0.05)
    (0, 1, 41)
    """
    return bisect.bisect(range(bags), False, key=lambda fewer: not _holds(fewer + 1, bags, rate))


def bags_needed(rate: float, cuts: int = 1) -> int:
    """The fewest clean bags that allow this many cuts.

    >>> bags_needed(0.05), bags_needed(0.01)
    (45, 230)
    """
    counts = range(cuts, math.ceil(4 * cuts / rate))
    return cuts + bisect.bisect(counts, False, key=lambda bags: _holds(cuts, bags, rate))


def _holds(cuts: int, bags: int, rate: float) -> bool:
    return bool(scipy.special.betainc(cuts, bags + 1 - cuts, rate) >= CONFIDENCE)


def keep_rate(
    scores: np.ndarray,
    opacities: np.ndarray,
    cuts: int,
    threat_scores: Sequence[np.ndarray],
    least_opacity: float,
) -> tuple[np.ndarray, float] | None:
    """Thresholds for each class and for opacity, which together make this many cuts.

    Parameters
    ----------
    scores : ndarray of shape (bags, classes)
        Of clean bags that the model never trained on.
    opacities : ndarray of shape (bags,)
        Of their densest regions.
    cuts : int
        See `allowed_cuts`.
    threat_scores : sequence of ndarray
        For each class, sorted scores of threats in other bags. They may be empty.
    least_opacity : float
        The opacity threshold, fitted on other bags. It rises if it would take too many cuts.

    Returns
    -------
    tuple of ndarray and float, or None
        None if no cut is left for the classes.
    """
    densest = np.argsort(-opacities, kind="stable")
    most = max(int(cuts * OPAQUE_SHARE), 1)
    opaque = min(int((opacities > least_opacity).sum()), most)
    if opaque >= cuts:
        return None
    opacity = float(opacities[densest[most - 1]]) if opaque == most else least_opacity
    return _share_cuts(scores[densest[opaque:]], cuts - opaque, threat_scores), opacity


def _share_cuts(scores: np.ndarray, cuts: int, threat_scores: Sequence[np.ndarray]) -> np.ndarray:
    """Half of the cuts serve all classes. Each other goes to the class that should gain most."""
    classes = scores.shape[1]
    thresholds, taken = np.full(classes, np.inf), np.zeros(classes)
    left = np.ones(len(scores), bool)
    # A cut by the best score of any class lowers every threshold, so that none rests on the one
    # highest clean bag. If the classes cannot have a cut each, they share them all.
    shared = math.ceil(cuts / 2) if cuts > classes else cuts
    for cut in range(cuts):
        if cut < shared:
            lowered = np.arange(classes)
        else:
            # Misses fall about as a power of the cuts, so the next cut saves about this many.
            gains = _miss_rates(threat_scores, thresholds) / (taken + 1)
            lowered = np.argmax(gains * (thresholds > NO_SCORE), keepdims=True)
        candidates = np.where(left[:, None], scores[:, lowered], -np.inf)
        bag, column = np.unravel_index(candidates.argmax(), candidates.shape)
        thresholds[lowered], left[bag] = candidates[bag, column], False
        taken[lowered[column]] += 1
    return thresholds


def _miss_rates(threat_scores: Sequence[np.ndarray], thresholds: np.ndarray) -> np.ndarray:
    """Smoothed, so that a class with no known threats misses half."""
    missed = [each.searchsorted(at, "right") for each, at in zip(threat_scores, thresholds)]
    return (np.array(missed) + 0.5) / (np.array([len(each) for each in threat_scores]) + 1)


def catch_threat_bags(scores: np.ndarray, holds: np.ndarray, boundary: float) -> np.ndarray | None:
    """Thresholds that flag 95% of each class's bags. Both arrays are `(bags, classes)`.

    A knife that is taken for another kind of knife still stops its bag. Demanding its own class
    would drive that threshold down among the scores of clean bags. In a bag of several classes
    each must be found itself, or one would stand in for the other.
    """
    alone = holds & (holds.sum(axis=1, keepdims=True) == 1)
    stopping = np.where(alone, scores.max(axis=1, keepdims=True), scores)
    limits = catch_threats([own[rows] for own, rows in zip(stopping.T, holds.T)], boundary)
    if limits is None:
        return None
    lowered = limits.copy()
    bags, labels = np.nonzero(alone & (stopping > limits))
    np.minimum.at(lowered, scores[bags].argmax(axis=1), limits[labels])
    return lowered


def catch_threats(threat_scores: Sequence[np.ndarray], boundary: float) -> np.ndarray | None:
    """For each class, a threshold just under 95% of its held-out threat bags' scores.

    The lowest of a few scores is too high for that. A class with so few also stays under the
    threshold of all classes together, and under the model's decision `boundary`.
    """
    pooled = np.concatenate(threat_scores)
    if not len(pooled):
        return None

    def rank(scores: np.ndarray) -> int:
        return int((1 - DETECTION_RATE) * (len(scores) + 1) + 1e-9)

    def under(scores: np.ndarray) -> float:
        caught = np.sort(scores)[max(rank(scores) - 1, 0)] if len(scores) else np.inf
        return max(float(caught) - 1e-4, NO_SCORE)  # a margin for rounding on other machines

    cautious = min(under(pooled), boundary)
    return np.array([min(under(s), np.inf if rank(s) else cautious) for s in threat_scores])
