"""Section 4 of Bastan et al. (2013) on simulated bags: features, and the number of views."""

import time
from collections.abc import Sequence
from functools import partial

import numpy as np

from benchmarks.classification_study import channels
from benchmarks.common import header, parts, row
from xraybow._runtime.parallel import parallel_map
from xraybow.core.scan import Dataset, Detection, Scan
from xraybow.detection import SubwindowDetector
from xraybow.encoding import BagOfWords, Words
from xraybow.evaluation import rank_classes, summarise
from xraybow.methods import make_detector
from xraybow.report.table import percent
from xraybow.simulation import CLASSES, simulate_dataset

PAPERS_FEATURE = "sift+cspin"
_ALL_FIVE = "heslap-sift+cspin,harlap-sift+cspin,super-cspin"
_FEATURES = ["heslap-sift", "heslap-sift,harlap-sift", "heslap-sift+cspin", _ALL_FIVE]

Encoded = Sequence[Sequence[Words]]


def encoded(model: SubwindowDetector, data: Dataset) -> tuple[Encoded, Encoded]:
    model.classes_, model.encoder_ = CLASSES, BagOfWords(model.feature).fit(data.train)
    return model.encode(data.train), model.encode(data.test)


def detect(
    model: SubwindowDetector, scans: Sequence[Scan], words: Encoded, search: str
) -> list[Detection]:
    found = parallel_map(lambda pair: model.locate(*pair, search), list(zip(scans, words)))
    return [detection for each in found for detection in each]


def cells(scans: Sequence[Scan], found: Sequence[Detection], criterion: str = "area") -> list[str]:
    summary = summarise(scans, rank_classes(scans, found, CLASSES, criterion))
    return [percent(summary["ap"][c], summary["intervals"]["ap"][c]) for c in CLASSES]


def views() -> None:
    """Each row trains on and searches its first N views, and is scored on the first view."""
    data, model = simulate_dataset(800, 500, seed=31), SubwindowDetector(PAPERS_FEATURE)
    train, test = encoded(model, data)
    first = data.select_views([0]).test

    def score(count: int, search: str, title: str) -> list[Detection]:
        scans = data.select_views(range(count)).test
        found = detect(model, scans, [each[:count] for each in test], search)
        row([title, *cells(first, found), *cells(first, found, "distance")])
        return found

    header("views", *(f"{c}, {by}" for by in ("area", "distance") for c in CLASSES))
    for count in (1, 2, 3, 4):
        start = time.perf_counter()
        model.fit_words(data.select_views(range(count)).train, [each[:count] for each in train])
        seconds = time.perf_counter() - start
        found = {"exact": score(count, "exact", str(count))}
    found["approximate"] = score(4, "approximate", "4, the paper's approximation")
    score(1, "single", "1, trained on all 4")
    header("3D overlap, 4 views", *CLASSES)
    for search, each in found.items():
        row([search, *cells(data.test, each, "3d")])
    print(f"\nTraining on four views, with C chosen: {seconds / len(CLASSES):.0f} s a class")


def features() -> None:
    """Scored on the true boxes of all views."""
    data, model = simulate_dataset(400, 250, seed=51), SubwindowDetector(_ALL_FIVE)
    splits = encoded(model, data)
    header("feature", "words", *(f"{c}, {n}" for n in ("single view", "4 views") for c in CLASSES))
    for feature in _FEATURES:
        kept = np.array([pair in channels(feature) for pair in channels(_ALL_FIVE)] + [False])

        def only(view: Words, kept: np.ndarray = kept) -> Words:
            wanted = kept[view.indices[0] // model.n_words]
            indices = np.where(wanted, view.indices, model.encoder_.n_bins_)
            used = wanted.any(axis=1)
            return Words(view.xy[used], indices[:, used], view.shape)

        train, test = ([[only(view) for view in scan] for scan in each] for each in splits)
        model.fit_words(data.train, train)
        found = (detect(model, data.test, test, search) for search in ("single", "exact"))
        results = [cell for each in found for cell in cells(data.test, each)]
        row([f"`{feature}`", int(kept.sum()) * model.n_words, *results])


def hog() -> None:
    """The paper's Figure 5, on handguns, scored on the true boxes of all views."""
    data = simulate_dataset(300, 120, seed=61)
    header(
        "method", *(f"{n}, {by}" for n in ("single view", "4 views") for by in ("area", "distance"))
    )
    for method, settings in (("hog", {}), ("ess", {"feature": PAPERS_FEATURE})):
        model = make_detector(method, classes=["handgun"], **settings)
        model.fit(data.train, set_thresholds=False)
        by_scan = parallel_map(partial(model.detect, searches=["single", "exact"]), data.test)
        found = ([d for scan in each for d in scan] for each in zip(*by_scan))
        gun = CLASSES.index("handgun")
        row(
            [
                method,
                *(cells(data.test, each, by)[gun] for each in found for by in ("area", "distance")),
            ]
        )


if __name__ == "__main__":
    parts({"views": views, "features": features, "hog": hog})
