"""Mean average precision, with 95% intervals.

The intervals come from Rubin's Bayesian bootstrap, which gives each scan a random weight.
Resampling alone cannot show a failure that the test set happens to lack: it is sure of 100% after
four easy objects. So each draw has one more scan of each class, which is missed for the lower limit
and found for the upper. Where AP is just the share of objects found, this is Clopper and Pearson's
exact interval.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from xraybow.core.scan import Scan
from xraybow.evaluation.ranking import Ranking

_BATCHES, _DRAWS_PER_BATCH = 10, 40


class _Draws(NamedTuple):
    """`(classes, draws)` APs, with the added scan missed and with it found."""

    low: np.ndarray
    high: np.ndarray


def summarise(scans: Sequence[Scan], rankings: Mapping[str, Ranking]) -> dict[str, Any]:
    """Average precision for each class and in the mean, in all scans and in each subset.

    Parameters
    ----------
    scans : sequence of Scan
        The scans that were ranked.
    rankings : mapping of str to Ranking
        For each class. One with nothing to find has no AP, and does not count towards the mean.

    Returns
    -------
    dict
        `map`; `ap` and `positives` for each class; the 95% `intervals` of `map` and `ap`; and
        `subsets`, with the same for each subset's name.

    References
    ----------
    .. [1] D. B. Rubin, "The Bayesian bootstrap", Annals of Statistics 9(1), 1981.
    """
    summary = _summary(rankings, np.ones(len(scans), bool))
    summary["subsets"] = {
        name: _summary(rankings, np.array([name in scan.subsets for scan in scans]))
        for name in sorted({name for scan in scans for name in scan.subsets})
    }
    return summary


def compare(first: Mapping[str, Ranking], second: Mapping[str, Ranking]) -> dict[str, Any]:
    """The difference in mAP between two methods on the same scans, by a paired bootstrap.

    Parameters
    ----------
    first, second : mapping of str to Ranking
        Each method's ranking of each class. Some class must have something to find.

    Returns
    -------
    dict
        The first's mAP less the second's as `difference`, and its 95% `interval`.
    """
    classes = [label for label, ranking in first.items() if ranking.positives.any()]
    members = np.ones(len(first[classes[0]].positives), bool)
    ours, theirs = (_bootstrap([each[c] for c in classes], members) for each in (first, second))
    difference = float(
        np.mean([first[c].average_precision() - second[c].average_precision() for c in classes])
    )
    low, high = (ours.low - theirs.high).mean(axis=0), (ours.high - theirs.low).mean(axis=0)
    return {"difference": difference, "interval": _interval(difference, low, high)}


def _summary(rankings: Mapping[str, Ranking], members: np.ndarray) -> dict[str, Any]:
    present = {label: each for label, each in rankings.items() if each.positives[members].any()}
    if not present:
        return {"map": None, "ap": {}, "positives": {}, "intervals": {"map": None, "ap": {}}}
    ap = {label: float(each.weighted_aps(members[:, None])[0]) for label, each in present.items()}
    mean_ap = float(np.mean(list(ap.values())))
    low, high = _bootstrap(list(present.values()), members)
    return {
        "map": mean_ap,
        "ap": ap,
        "positives": {label: int(each.positives[members].sum()) for label, each in present.items()},
        "intervals": {
            "map": _interval(mean_ap, low.mean(axis=0), high.mean(axis=0)),
            "ap": {label: _interval(ap[label], low[k], high[k]) for k, label in enumerate(ap)},
        },
    }


def _bootstrap(rankings: Sequence[Ranking], members: np.ndarray) -> _Draws:
    """The draws are the same every time, which pairs those of two methods."""
    random = np.random.default_rng(0)
    positives = np.array([each.positives for each in rankings]) * members
    per_scan = positives.sum(axis=1) / np.count_nonzero(positives, axis=1)
    low, high = [], []
    for _ in range(_BATCHES):
        weights = np.zeros((len(members), _DRAWS_PER_BATCH))
        weights[members] = random.standard_exponential((members.sum(), _DRAWS_PER_BATCH))
        aps = np.array([each.weighted_aps(weights) for each in rankings])
        added = per_scan[:, None] * random.standard_exponential(aps.shape)
        added_share = added / (added + positives @ weights)
        low.append(aps * (1 - added_share))
        high.append(aps + (1 - aps) * added_share)
    return _Draws(np.hstack(low), np.hstack(high))


def _interval(estimate: float, low: np.ndarray, high: np.ndarray) -> list[float]:
    limits = float(np.percentile(low, 2.5)), float(np.percentile(high, 97.5))
    return [min(limits[0], estimate), max(limits[1], estimate)]
