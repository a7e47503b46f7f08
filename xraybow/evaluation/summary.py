"""Mean average precision, with bootstrap intervals over scans."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from xraybow.core.scan import Scan
from xraybow.evaluation.ranking import Ranking

_BATCHES, _DRAWS = 10, 30  # of the bootstrap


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
    ap = {label: float(each.weighted_aps(weights[:, None])[0]) for label, each in present.items()}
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
    random, batches = np.random.default_rng(0), []
    for _ in range(_BATCHES):
        draws = (random.choice(members, len(members)) for _ in range(_DRAWS))
        weights = np.column_stack([np.bincount(draw, minlength=count) for draw in draws])
        batches.append([each.weighted_aps(weights) for each in rankings.values()])
    return np.ma.masked_invalid(np.hstack(batches).T)
