"""The cascade's speed against SSD300, and its accuracy in other conditions."""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import cv2
import numpy as np

from benchmarks.common import header, parts, real_data, row, timed
from benchmarks.detection_study import cells
from xraybow import load_dataset, load_model, save_model
from xraybow._runtime.parallel import single_threaded_libraries
from xraybow.baselines import measuring
from xraybow.baselines.measuring import decoded
from xraybow.core import boxes
from xraybow.core.geometry import Geometry
from xraybow.core.scan import Dataset, Detection, Scan, View
from xraybow.datasets.results import read_detections
from xraybow.detection import CascadeDetector
from xraybow.detection.cascade.config import CLASSIFY, PRESETS, PROPOSE, VERIFY
from xraybow.evaluation import rank_classes, summarise
from xraybow.report.table import percent
from xraybow.simulation import CLASSES, simulate_dataset

_MODELS = Path("runs/benchmark-models")
_VALIDATION = 1200


@cache
def opixray() -> Dataset:
    return load_dataset(real_data() / "opixray")


def trained(name: str, scans: Sequence[Scan], **settings: object) -> CascadeDetector:
    """Models are kept in `_MODELS`. Delete it after changing the cascade."""
    path = _MODELS / f"{name}.xbow"
    if not path.exists():
        save_model(CascadeDetector(**settings).fit(scans), path)
    return load_model(path)


def scores(found: Sequence[Detection], scans: Sequence[Scan]) -> list[str]:
    classes = opixray().classes
    summary = summarise(scans, rank_classes(scans, found, classes))
    return [
        percent(summary["map"], summary["intervals"]["map"]),
        *(100 * summary["ap"][c] for c in classes),
    ]


def costs() -> None:
    """Trains both presets afresh, for `speed` too."""
    header("on OPIXray", "mAP", "training, min", "its GB", "model, MB", "parameters, M", "GFLOPs")
    for preset in PRESETS:
        path, found = _MODELS / f"{preset}.xbow", _MODELS / "detections.json"
        cost = measuring.isolated(measuring.train, CascadeDetector(preset), opixray(), path)
        cost |= measuring.isolated(measuring.test, path, opixray(), found, -1)
        shutil.rmtree(_MODELS / ".checkpoints")
        training = cost["training_s"] / 60, cost["training_mb"] / 1000
        size = cost["size_mb"], cost["parameters"] / 1e6, cost["gflops"]
        mean = scores(read_detections(found, opixray()), opixray().test)[0]
        row([f"`{preset}`", mean, *training, *size])


def speed() -> None:
    """From decoded images to boxes, one image at a time."""
    import torch
    from torchvision.models.detection import ssd300_vgg16

    from xraybow.baselines import networks

    # No score passes the threshold, so the networks are spared their non-maximum suppression.
    ssd = ssd300_vgg16(weights_backbone=None, num_classes=6, score_thresh=1.0)
    with_doam = networks.build("ssd", "doam", networks.load_backbone("ssd", "vgg16", False), 3, [])
    with_doam.score_thresh = 1.0
    scans, bags = [decoded(scan) for scan in opixray().test[::60]], simulate_dataset(200, 20, 31)
    cases = {
        f"`{name}`": (trained(name, opixray().train, preset=name), scans, "SSD300", ssd)
        for name in PRESETS
    }
    cases["`default`, 4 simulated views to 3D boxes"] = (
        trained("200-bags", bags.train),
        [decoded(scan) for scan in bags.test],
        "SSD300+DOAM on one view",
        with_doam,
    )

    def mean_ms(work: Callable[[Scan], object], items: Sequence[Scan]) -> float:
        work(items[0])
        return timed(lambda: [work(item) for item in items], 3)[0] / len(items)

    def network_ms(network: torch.nn.Module, items: Sequence[Scan], threads: int) -> float:
        torch.set_num_threads(threads)
        network.eval().to(memory_format=torch.channels_last)
        with torch.inference_mode():
            return mean_ms(lambda scan: network([tensor(scan.views[0])]), items[:5])

    def tensor(view: View) -> torch.Tensor:
        return torch.from_numpy(cv2.resize(view.image(), (300, 300))).permute(2, 0, 1) / 255

    header("preset", "ms", "rival", "its ms, one thread", "ratio", "its ms, two threads", "ratio")
    for name, (model, items, rival, network) in cases.items():
        with single_threaded_libraries():
            ours = mean_ms(model.detect, items)
        one, two = (network_ms(network, items, threads) for threads in (1, 2))
        row([name, ours, rival, one, f"{one / ours:.1f}x", two, f"{two / ours:.1f}x"])


def grey() -> None:
    def greyed(view: View) -> View:
        return replace(
            view, load=lambda _: {"colour": cv2.cvtColor(view.image(), cv2.COLOR_RGB2GRAY)}
        )

    data = opixray()
    train, test = (
        [replace(s, views=(greyed(s.views[0]),)) for s in split]
        for split in (data.train, data.test)
    )
    header("images", "mAP", *data.classes)
    row(["grey", *scores(trained("grey", train).predict(test), test)])


def examples() -> None:
    """Some of the examples are held out for the alarms, as always."""
    data = opixray()
    shuffled = [data.train[i] for i in np.random.default_rng(0).permutation(len(data.train))]
    header("examples a class", "mAP", *data.classes)
    for count in (50, 200, 1000):
        chosen = {
            s.name: s for c in data.classes for s in [s for s in shuffled if s.holds(c)][:count]
        }
        model = trained(f"{count}-examples", list(chosen.values()))
        row([count, *scores(model.predict(data.test), data.test)])


def validation_split() -> tuple[list[Scan], list[Scan]]:
    shuffled = [
        opixray().train[i] for i in np.random.default_rng(0).permutation(len(opixray().train))
    ]
    return shuffled[_VALIDATION:], shuffled[:_VALIDATION]


def ablation() -> None:
    """On a validation part of the training split, at a quarter of the effort."""
    train, held_out = validation_split()
    usual = (PROPOSE, CLASSIFY, VERIFY)
    variants = {
        "all": usual,
        "no projection onto other bags": [recipe._replace(clutter=0) for recipe in usual],
    }
    header("variant", "mAP", *opixray().classes)
    models = {
        name: trained(name, train, preset=each, effort=0.25) for name, each in variants.items()
    }
    for name, model in models.items():
        row([name, *scores(model.predict(held_out), held_out)])
    model, whole = models["all"], models["all"].cascade_
    first, second, third = whole.stages
    silent = [
        stage._replace(recipe=stage.recipe._replace(weight=1e-9)) for stage in (first, second)
    ]
    lone = [stage._replace(recipe=stage.recipe._replace(votes=1)) for stage in whole.stages]
    for name, stages in {
        "stage 1": [first],
        "stages 1 and 2": [first, second],
        "only stage 3 scores": [*silent, third],
        "only the best vote counts": lone,
    }.items():
        model.cascade_ = whole._replace(stages=stages)
        row([name, *scores(model.predict(held_out), held_out)])
    model.cascade_ = whole
    errors(model, held_out)


def errors(model: CascadeDetector, scans: Sequence[Scan], sure: float = 0.15) -> None:
    counts = dict.fromkeys(["found", "loose box", "wrong class", "missed", "false alarms"], 0)
    for scan in scans:
        found = sorted(model.predict([scan], sure), key=lambda each: -each.score)
        for item in scan.views[0].objects:
            near = next((d for d in found if boxes.iou(d.boxes[0], item.box) > 0.15), None)
            if near is None or near.label != item.label:
                counts["wrong class" if near else "missed"] += 1
            else:
                counts["found" if boxes.iou(near.boxes[0], item.box) >= 0.5 else "loose box"] += 1
        counts["false alarms"] += sum(
            boxes.iou(d.boxes[0], scan.views[0].boxes()).max(initial=0) <= 0.15 for d in found
        )
    header(*counts)
    row(map(int, counts.values()))


@cache
def simulated() -> Dataset:
    return simulate_dataset(800, 500, seed=31)


def views() -> None:
    """The bags and the scoring of `detection_study views`."""
    data = simulated()
    first, test = data.select_views([0]), [decoded(scan, ["colour"]) for scan in data.test]
    header(
        "trained on",
        "views searched",
        *(f"{c}, {by}" for by in ("area", "distance") for c in CLASSES),
    )
    for known, counts in ((1, [1]), (4, [1, 2, 3, 4])):
        model = trained(f"{known}-views", data.select_views(range(known)).train)
        for count in counts:
            found = model.predict([scan.select_views(range(count)) for scan in test])
            row([known, count, *cells(first.test, found), *cells(first.test, found, "distance")])
    header("3D overlap", *CLASSES)
    row(["4 views", *cells(data.test, found, "3d")])


def two_views() -> None:
    """The bags and the scoring of `detection_study two-views`."""
    data = simulate_dataset(300, 300, seed=41).select_views([0, 3])
    both, test = (
        [replace(decoded(s, ["colour"]), geometry=Geometry()) for s in each]
        for each in (data.train, data.test)
    )
    one = [replace(s, views=(s.views[0], replace(s.views[1], objects=None))) for s in both]
    first, alone = ([scan.select_views([0]) for scan in each] for each in (test, both))
    header("training boxes", "views searched", *CLASSES)
    row(["first view", 1, *cells(first, trained("first-alone", alone).predict(first))])
    for name, train in (("first view", one), ("both views", both)):
        row([name, 2, *cells(first, trained(name, train).predict(test))])


if __name__ == "__main__":
    studies = (costs, speed, grey, examples, ablation, views, two_views)
    parts({each.__name__.replace("_", "-"): each for each in studies})
