"""The cascade's accuracy and costs on real scans."""

import shutil
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks.common import header, parts, real_data, row
from xraybow import load_dataset, load_model, make_detector, save_model
from xraybow.baselines import measuring
from xraybow.core import boxes
from xraybow.core.scan import Dataset, Detection, Scan
from xraybow.datasets.results import read_detections
from xraybow.detection import CascadeDetector, Detector
from xraybow.evaluation import coco_metrics, rank_classes, summarise
from xraybow.report.table import percent

_MODELS = Path("runs/benchmark-models")
_RUNS = (("opixray", "default"), ("opixray", "fast"), ("sixray", "default"), ("contest", "default"))
_FEWEST_TEST_BOXES = 10  # with fewer, a class's AP is noise
_DRAWS = 3


@cache
def dataset(name: str) -> Dataset:
    return load_dataset(real_data() / name)


def trained(
    name: str, scans: Sequence[Scan], method: str = "cascade", start_from=None, **settings
) -> Detector:
    """Models are kept in `_MODELS`. Delete it after changing a detector."""
    path = _MODELS / f"{name}.xbow"
    if not path.exists():
        save_model(make_detector(method, **settings).fit(scans, start_from=start_from), path)
    return load_model(path)


def scores(found: Sequence[Detection], data: Dataset) -> list:
    """mAP at IoU 0.5 with its interval, and at 0.5:0.95, over the classes with enough boxes."""
    views = [view for scan in data.test for view in scan.views]
    counts = {label: sum(len(view.boxes(label)) for view in views) for label in data.classes}
    classes = [label for label, count in counts.items() if count >= _FEWEST_TEST_BOXES]
    summary = summarise(data.test, rank_classes(data.test, found, classes))
    strict = coco_metrics(data.test, found, classes)["map_50_95"]
    return [percent(summary["map"], summary["intervals"]["map"]), 100 * strict]


def second_boxes(model: CascadeDetector, found: Sequence[Detection], data: Dataset) -> float:
    """The per cent of the objects found at the thresholds that carry more than one box."""
    thresholds = {label: alarm.threshold for label, alarm in zip(model.classes_, model.alarms_)}
    alarms = {scan.name: [] for scan in data.test}
    for each in found:
        if each.score > thresholds[each.label]:
            alarms[each.scan].append(each.boxes[0])
    counts = []
    for scan in data.test:
        if alarms[scan.name] and len(true := scan.views[0].boxes()):
            ious = boxes.iou(np.array(alarms[scan.name])[:, None], true)
            on_object = np.bincount(ious.argmax(axis=1), ious.max(axis=1) > 0.3, len(true))
            counts += on_object[ious.max(axis=0) >= 0.5].tolist()
    return 100 * float(np.mean(np.array(counts) > 1))


def real() -> None:
    """Trains afresh, also for `benchmarks.yolo` and `continued`."""
    costs = ("training, min", "its GB", "model, MB", "G operations")
    header("data", "preset", "mAP", "at 0.5:0.95", "second boxes, %", *costs)
    for name, preset in _RUNS:
        data, path = dataset(name), _MODELS / f"{name}-{preset}.xbow"
        cost = measuring.isolated(measuring.train, CascadeDetector(preset), data, path)
        cost |= measuring.isolated(measuring.test, path, data, path.with_suffix(".json"), -1)
        shutil.rmtree(_MODELS / ".checkpoints")
        found = read_detections(path.with_suffix(".json"), data)
        accuracy = *scores(found, data), second_boxes(load_model(path), found, data)
        training = cost["training_s"] / 60, cost["training_mb"] / 1000
        row([name, f"`{preset}`", *accuracy, *training, cost["size_mb"], cost["gflops"]])


def few_examples(count: int, draw: int) -> list[Scan]:
    """Of OPIXray. Some of them are held out for the thresholds, as always."""
    data = dataset("opixray")
    shuffled = [data.train[i] for i in np.random.default_rng(draw).permutation(len(data.train))]
    by_class = ([scan for scan in shuffled if scan.holds(label)] for label in data.classes)
    return list({scan.name: scan for scans in by_class for scan in scans[:count]}.values())


def examples() -> None:
    test = dataset("opixray").test
    header("examples a class", *(f"draw {draw + 1}" for draw in range(_DRAWS)), "mean mAP")
    for count in (50, 200):
        models = (trained(f"{count}-{n}", few_examples(count, n)) for n in range(_DRAWS))
        maps = [100 * model.score(test) for model in models]
        row([count, *maps, np.mean(maps)])


def continued() -> None:
    """From a model of another scanner and other classes; and with one more class."""
    opixray, sixray = dataset("opixray"), dataset("sixray")
    source = trained("contest-default", dataset("contest").train)
    header("task", "without", "with `--from`")
    for draw in range(_DRAWS):
        scans = few_examples(50, draw)
        fresh = trained(f"50-{draw}", scans)
        resumed = trained(f"50-{draw}-from", scans, start_from=source, classes=opixray.classes)
        maps = (100 * model.score(opixray.test) for model in (fresh, resumed))
        row([f"OPIXray from 50 a class, draw {draw + 1}", *maps])
    old = list(sixray.classes[:-1])
    before = trained("sixray-two", sixray.train, classes=old)
    after = trained("sixray-added", sixray.train, start_from=before)
    rankings = (rank_classes(sixray.test, m.detect_all(sixray.test), old) for m in (before, after))
    means = (100 * summarise(sixray.test, each)["map"] for each in rankings)
    row([f"SIXray's {' and '.join(old)}, on adding {sixray.classes[-1]}", *means])


if __name__ == "__main__":
    studies = (real, examples, continued)
    parts({each.__name__: each for each in studies})
