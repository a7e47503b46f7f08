"""Every call of the Python API, at a usual size and at ten times that.

The inputs are real bags and fresh seeds.
"""

import gc
import tempfile
import tracemalloc
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import coco, layouts
from benchmarks.common import header, parts, real_data, row, timed
from xraybow import imaging, load_dataset, load_model, make_detector, save_model
from xraybow._runtime.parallel import single_threaded_libraries
from xraybow.classification import BagClassifier
from xraybow.core.calibration import Markers, calibrate
from xraybow.core.scan import Annotation, Dataset, Detection, Scan, View, as_scans
from xraybow.datasets.images import read_image
from xraybow.datasets.results import read_detections, write_detections
from xraybow.evaluation import rank_classes, summarise
from xraybow.features import DESCRIPTORS, DETECTORS, Frames, Picture, describe, detect
from xraybow.kernels import KERNELS
from xraybow.projection import project_threat
from xraybow.report import plots
from xraybow.search import Points, best_box, best_linked_boxes
from xraybow.simulation import scanner, simulate_dataset
from xraybow.svm import KernelSVM
from xraybow.vocabulary import Vocabulary

_SEED = 77
_scratch = tempfile.TemporaryDirectory()

Case = tuple[str, str, Callable[[int], Callable[[], Any]]]
"""A call, the size that grows, and what prepares the call at 1 or 10 times that size."""


def grown(image: np.ndarray, factor: int) -> np.ndarray:
    """Ten bags side by side, so that there is ten times as much to find."""
    return image if factor == 1 else np.tile(image, (2, 5, 1)[: image.ndim])


@cache
def bag(factor: int = 1) -> np.ndarray:
    return grown(read_image(sorted((real_data() / "clean-bags").glob("*.jpg"))[19]), factor)


def energies(factor: int) -> list[np.ndarray]:
    paths = (real_data() / f"dual-energy/bag_3_{band}.png" for band in ("low", "high"))
    return [grown(read_image(path), factor) for path in paths]


def _pixels(image: np.ndarray) -> str:
    return f"{image.shape[1]}x{image.shape[0]} pixels"


def features() -> Iterator[Case]:
    for name in [*DETECTORS][:8]:
        yield f"`detect`, {name}", _pixels(bag()), lambda k, n=name: partial(detect, bag(k), n)

    def described(name: str, factor: int) -> Callable[[], Any]:
        random, (low, high) = np.random.default_rng(_SEED), energies(1)
        given = (None, low, high) if name == "espin" else (bag(),)
        xy = random.random((3000 * factor, 2)) * given[-1].shape[1::-1]
        frames = Frames.circles(xy, 2 ** random.uniform(1, 3, len(xy)), random.random(len(xy)) * 7)
        return lambda: describe(Picture(*given), frames, name)

    for name in DESCRIPTORS:
        yield f"`describe`, {name}", "3,000 points", partial(described, name)
    size = _pixels(energies(1)[0])
    for call in (imaging.material_map, imaging.pseudo_colour):
        yield f"`{call.__name__}`", size, lambda k, call=call: partial(call, *energies(k))
    threat = np.full((90, 160, 3), 0.5, np.float32)
    yield (
        "`project_threat`",
        _pixels(bag()),
        lambda k: partial(project_threat, bag(k), threat, (400, 300), 0.5),
    )


def histograms(count: int) -> tuple[np.ndarray, np.ndarray]:
    random, labels = np.random.default_rng(_SEED), np.arange(count) % 2
    rates = random.gamma(1, 0.4, 1000) * random.gamma(40, 1 / 40, (2, 1000))
    return random.poisson(rates[labels]).astype(np.float32) / 400, labels


def learning() -> Iterator[Case]:
    for name, kernel in KERNELS.items():
        yield (
            f"{name} kernel, against 1,000",
            "1,000 histograms",
            lambda k, kernel=kernel: partial(kernel, histograms(1000 * k)[0], histograms(1000)[0]),
        )
    for name in ("intersection", "rbf"):
        yield (
            f"`KernelSVM.fit`, {name}",
            "500 histograms",
            lambda k, name=name: partial(KernelSVM(name).fit, *histograms(500 * k)),
        )
    vectors = describe(bag(), detect(bag(), "grid", spacing=2), "cspin")
    words = Vocabulary().fit(vectors)
    yield "`Vocabulary.fit`", "300 words", lambda k: partial(Vocabulary(300 * k).fit, vectors)
    yield (
        "`Vocabulary.predict`",
        "5,000 points",
        lambda k: partial(words.predict, vectors[: 5000 * k]),
    )


def search() -> Iterator[Case]:
    def points(count: int, shape: tuple[int, int], seed: int = 0) -> Points:
        random = np.random.default_rng([_SEED, seed])
        xy, weights = random.random((count, 2)), random.normal(-0.3, 1, count)
        weights[(abs(xy - 0.5) < 0.08).all(axis=1)] += 1
        return Points(xy * shape[::-1], weights, shape)

    def linked(factor: int) -> Callable[[], Any]:
        views = [points(3000 * factor, (600, beam.width), v) for v, beam in enumerate(beams)]
        return partial(best_linked_boxes, views, scanner())

    def fitted(factor: int) -> Callable[[], Any]:
        xy = np.random.default_rng(_SEED).uniform(*np.reshape(scanner().tunnel, (2, 2)), (30, 2))
        xy = np.tile(xy, (factor, 1))
        names, views = np.tile(np.arange(len(xy)), 4), np.repeat(np.arange(4), len(xy))
        pixels = np.column_stack([np.hstack([beam.project(xy) for beam in beams]), names])
        return partial(calibrate, Markers(names, views, np.tile(xy, (4, 1)), pixels))

    beams = scanner().views
    yield "`best_box`", "5,000 points", lambda k: partial(best_box, *points(5000 * k, (800, 1000)))
    yield (
        "`best_box`",
        "1000x800 pixels",
        lambda k: partial(best_box, *points(5000, (800, 1000) if k == 1 else (2530, 3162))),
    )
    yield "`best_linked_boxes`, 4 views", "3,000 points a view", linked
    yield "`calibrate`, 4 views", "30 markers", fitted


def readers() -> Iterator[Case]:
    def read(layout: str, factor: int) -> Callable[[], Any]:
        return partial(load_dataset, layouts.write(layout, 500 * factor, Path(_scratch.name)))

    for layout in layouts.LAYOUTS:
        yield f"`load_dataset`, {layout}", "500 bags", partial(read, layout)

    def simulate(count: int) -> None:
        for scan in simulate_dataset(count, 0, _SEED).train:
            for view in scan.views:
                view.load(view.bands)

    yield "`simulate_dataset`, rendered", "5 bags", lambda k: partial(simulate, 5 * k)


def prediction() -> Iterator[Case]:
    data = simulate_dataset(60, 1, _SEED).select_views([0])
    image = data.test[0].views[0].image()
    for name, model in {
        "cascade": make_detector("cascade", effort=0.25),
        "ess": make_detector("ess", effort=0.25),
        "ess, k-means": make_detector("ess", learned=False),
        "hog": make_detector("hog", classes=["handgun"]),
        "classifier": BagClassifier(effort=0.25),
        "classifier, k-means": BagClassifier(learned=False),
    }.items():
        predict = model.fit(data.train, set_thresholds=False).predict
        title = f"`predict`, {name}"
        # `predict` would refuse an image ten times the size of those that it trained on.
        yield (
            title,
            _pixels(image),
            lambda k, m=model: partial(m.assess, *as_scans([grown(image, k)])),
        )
        yield title, "4 images", lambda k, f=predict: partial(f, [image] * 4 * k)
        if name == "cascade":
            save_model(model, path := Path(_scratch.name, "model.xbow"))
            yield (
                "`load_model`, cascade",
                "1 model",
                lambda k: partial(_repeat, k, load_model, path),
            )


def _repeat(count: int, call: Callable[..., Any], *arguments: Any) -> list[Any]:
    return [call(*arguments) for _ in range(count)]


def random_detections(scans: int, classes: int) -> tuple[Dataset, list[Detection]]:
    """Each scan has two objects, and ten detections for each class."""
    random, labels = np.random.default_rng(_SEED), tuple(f"c{k}" for k in range(classes))
    test, found = [], []
    for n in range(scans):
        corners = (random.uniform(0, 500, (2, 1, 2)) + np.array([[0], [80]])).reshape(2, 4)
        objects = tuple(Annotation(random.choice(labels), tuple(box)) for box in corners)
        test.append(Scan(str(n), (View(f"{n}.png", dict, objects=objects),)))
        for label in labels:
            near = corners[random.integers(2, size=10)] + random.normal(0, 10, (10, 4))
            found += (Detection(str(n), label, random.random(), {0: (*b,)}) for b in near.tolist())
    return Dataset("guesses", labels, (), tuple(test)), found


def scoring() -> Iterator[Case]:
    def rank(data: Dataset, found: list[Detection]) -> dict[str, Any]:
        return rank_classes(data.test, found, data.classes)

    def matched(*sizes: int) -> Callable[[], Any]:
        return partial(rank, *random_detections(*sizes))

    def summarised(*sizes: int) -> Callable[[], Any]:
        data, found = random_detections(*sizes)
        return partial(summarise, data.test, rank(data, found))

    def plotted(*sizes: int) -> Callable[[], Any]:
        return partial(plots.precision_recall, {"method": rank(*random_detections(*sizes))})

    def stored(reading: bool, factor: int) -> Callable[[], Any]:
        (data, found), path = (
            random_detections(100 * factor, 5),
            Path(_scratch.name, "detections.json"),
        )
        write = partial(write_detections, path, data, found)
        write()
        return partial(read_detections, path, data) if reading else write

    calls = {"`rank_classes`": matched, "`summarise`": summarised, "plots": plotted}
    for title, prepare in calls.items():
        yield title, "500 scans", lambda k, prepare=prepare: prepare(500 * k, 5)
        yield title, "5 classes", lambda k, prepare=prepare: prepare(500, 5 * k)
    yield "`write_detections`", "5,000 boxes", partial(stored, False)
    yield "`read_detections`", "5,000 boxes", partial(stored, True)


def scoring_peer() -> None:
    """From detections in memory to COCO's AP by IoU threshold and object size."""
    header("detections", "ms", "pycocotools, ms", "ratio")
    for scans in (200, 2000):
        data, found = random_detections(scans, 5)
        given = data.test, found, data.classes
        ours = timed(partial(coco.ours, *given))[0]
        theirs = timed(partial(coco.theirs, *given))[0]
        row([len(found), ours, theirs, f"{theirs / ours:.1f}x"])


def _cost(call: Callable[[], Any]) -> tuple[float, float]:
    """Milliseconds, and the most megabytes of arrays and objects that the call holds."""
    gc.freeze()  # or only the longer call would pay for a walk over every other live object
    # The first run also pays for memory that the process has never touched.
    milliseconds = min(timed(call, 5, 0.3)[0] for _ in range(3))
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return milliseconds, peak / 1e6


def table(cases: Callable[[], Iterator[Case]]) -> None:
    header("call", "usual size", "ms", "MB", "time at 10x", "memory at 10x")
    for title, size, prepare in cases():
        with single_threaded_libraries():
            (call := prepare(1))()
            usual, large = _cost(call), _cost(prepare(10))
        row([title, size, *usual, *(f"{more / less:.1f}x" for less, more in zip(usual, large))])


if __name__ == "__main__":
    groups = (features, learning, search, readers, prediction, scoring)
    parts({group.__name__: partial(table, group) for group in groups} | {"coco": scoring_peer})
