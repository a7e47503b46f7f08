"""What more views are worth to the default detectors, on simulated bags.

Every row is scored on the true boxes of the first view.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.cascade import trained
from benchmarks.common import header, parts, row
from benchmarks.detection_study import cells
from xraybow.core.geometry import Geometry
from xraybow.core.scan import Scan
from xraybow.evaluation import rank_classes
from xraybow.simulation import CLASSES, simulate_dataset

_SEEDS = (41, 42, 43)
_AT_RIGHT_ANGLES = (0, 3)


def one_view(scan: Scan) -> Scan:
    return scan.select_views([0])


def two_views(scan: Scan) -> Scan:
    return replace(scan.select_views(_AT_RIGHT_ANGLES), geometry=Geometry())


def two_views_one_boxed(scan: Scan) -> Scan:
    first, second = (pair := two_views(scan)).views
    return replace(pair, views=(first, replace(second, objects=None)))


def four_views(scan: Scan) -> Scan:
    return scan


def three_seeds(method: str, setups: Sequence) -> None:
    """Each setup has a model of its own, from 300 bags, and is tested on 300 others."""
    precisions = np.empty((len(setups), len(CLASSES), len(_SEEDS)))
    for column, seed in enumerate(_SEEDS):
        data = simulate_dataset(300, 300, seed)
        train, test = ([s.in_memory(["colour"]) for s in each] for each in (data.train, data.test))
        for own, setup in zip(precisions, setups):
            model = trained(f"{method}-{setup.__name__}-{seed}", [*map(setup, train)], method)
            found = model.detect_all([*map(setup, test)])
            rankings = rank_classes([*map(one_view, test)], found, CLASSES)
            own[:, column] = [100 * rankings[label].average_precision() for label in CLASSES]
    header(f"`{method}`", *CLASSES)
    for setup, own in zip(setups, precisions):
        means = (f"{ap.mean():.1f} ({', '.join(f'{each:.1f}' for each in ap)})" for ap in own)
        row([setup.__name__.replace("_", " "), *means])


def searched() -> None:
    """One cascade, with the bags and the scoring of `detection_study views`."""
    data = simulate_dataset(800, 500, seed=31)
    model = trained("cascade-four-views", data.train)
    test = [scan.in_memory(["colour"]) for scan in data.test]
    header("views searched", *CLASSES)
    for count in (1, 2, 3, 4):
        found = model.detect_all([scan.select_views(range(count)) for scan in test])
        row([count, *cells([*map(one_view, test)], found)])
    row(["4, by 3D overlap", *cells(test, found, "3d")])


if __name__ == "__main__":
    unplaced = [one_view, two_views_one_boxed, two_views]
    parts(
        {
            "cascade": partial(three_seeds, "cascade", unplaced),
            "ess": partial(three_seeds, "ess", [*unplaced, four_views]),
            "searched": searched,
        }
    )
