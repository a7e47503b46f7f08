"""`xraybow benchmark`."""

import re
import shutil
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from xraybow._runtime import storage
from xraybow._runtime.cache import digest
from xraybow._runtime.model_files import load_model
from xraybow.baselines import measuring, published
from xraybow.cli import clean_bags, folders, runs, trials
from xraybow.cli.clean_bags import Bags
from xraybow.core.errors import InputError, require_known
from xraybow.core.scan import Dataset
from xraybow.datasets import tables
from xraybow.datasets.layouts import opixray
from xraybow.datasets.results import read_detections
from xraybow.detection import Detector
from xraybow.evaluation import coco_metrics, compare, rank_classes, summarise
from xraybow.methods import NETWORKS, make_detector
from xraybow.report import comparison, page, plots, table
from xraybow.report.page import PageSection

_USUAL = ("cascade", "cascade-fast", "ess")
_RESULTS = ("benchmark.json", "benchmark.csv", "report.html")


def run(options: Namespace) -> None:
    models, outside = _named(options.model), _named(options.detections)
    methods = options.methods or (() if models or outside else _USUAL)
    untrained = {method: _detector(method, options) for method in methods}
    names = [*untrained, *models, *outside]
    if len(set(names)) < len(options.model) + len(options.detections) + len(untrained):
        raise InputError("two methods have one name; name each with NAME=PATH")
    if options.compare and len(options.compare) != 2:
        raise InputError("--compare takes two methods")
    for name in options.compare or ():
        require_known("method", name, names)
    folder = folders.output_folder(options, _RESULTS)
    bags = clean_bags.open_bags(options, training=bool(untrained))
    data = bags.data
    classes = runs.scored_classes(options, data)

    found = {name: read_detections(path, data) for name, path in outside.items()}
    costs: dict[str, dict[str, Any]] = {name: {} for name in names}
    measured: dict[str, Detector | Path] = {**untrained, **models}
    for name, method in measured.items():
        own = folder / "methods" / re.sub(r"[^\w+-]", "_", name)
        costs[name] = _measure(name, method, bags, classes, own, options)
        found[name] = read_detections(own / "detections.json", data)
        models.setdefault(name, own / "model.xbow")
    rankings = {n: rank_classes(data.test, found[n], classes) for n in names}
    results = {
        name: summarise(data.test, rankings[name])
        | coco_metrics(data.test, found[name], classes)
        | costs[name]
        for name in names
    }
    pair = options.compare or sorted(names, key=lambda name: -(results[name]["map"] or 0))[:2]
    paired = None
    if len(pair) == 2 and results[pair[0]]["map"] is not None:
        paired = {"methods": pair, **compare(*(rankings[name] for name in pair))}
    loaded = {name: load_model(path) for name, path in models.items()}
    _write(folder, options, data, results, rankings, paired, loaded)


def _named(arguments: list[str]) -> dict[str, Path]:
    named = {}
    for text in arguments:
        name, _, path = (text, "", text) if Path(text).exists() else text.partition("=")
        if not Path(path or text).exists():
            raise InputError(f"{path or text}: no such file or folder")
        named[name] = Path(path)
    return named


def _detector(method: str, options: Namespace) -> Detector:
    settings = runs.common_settings(options)
    if method.startswith(("cascade", "ess")):
        settings |= runs.given(effort=options.effort)
    if method.partition("+")[0] in NETWORKS:
        settings |= runs.given(
            preset=options.preset, epochs=options.epochs, backbone=options.backbone
        )
    return make_detector(method, **settings)


def _measure(
    name: str,
    method: Detector | Path,
    bags: Bags,
    classes: Sequence[str],
    folder: Path,
    options: Namespace,
) -> dict[str, Any]:
    """Train and test, unless `folder` holds the results for this method and these scans."""
    settings = (
        method.read_bytes() if isinstance(method, Path) else method.get_params() | {"n_jobs": 0}
    )
    data = replace(bags.data, train=(*bags.data.train, *bags.clean))
    job, record = digest(settings, _fingerprint(data)), folder / "costs.json"
    costs = storage.read_json(record) if record.exists() else {}
    if costs.get("job") != job:
        folders.set_aside(folder, ("model.xbow", "detections.json", "costs.json"))
        costs = {"job": job}
    path = method if isinstance(method, Path) else folder / "model.xbow"
    if not path.exists():
        print(f"Training {name}", flush=True)
        costs |= measuring.isolated(measuring.train, method, data, path)
        storage.write_json(record, costs)
        shutil.rmtree(folder / ".checkpoints", ignore_errors=True)
    if "latency_ms" not in costs or not (folder / "detections.json").exists():
        print(f"Testing {name}", flush=True)
        costs |= measuring.isolated(
            measuring.test, path, data, folder / "detections.json", options.jobs
        )
        storage.write_json(record, costs)
    trial = digest(
        classes, options.seed, _fingerprint(replace(data, train=(), test=bags.clean_test))
    )
    if costs.get("trial") != trial:
        model = load_model(path).set_params(n_jobs=options.jobs)
        point = trials.test(options, bags, model, classes).operating_point
        costs |= {"trial": trial, "operating_point": point}
        storage.write_json(record, costs)
    kept = (*comparison.COSTS, "operating_point")
    return {key: costs[key] for key in kept if costs.get(key) is not None}


def _fingerprint(data: Dataset) -> str:
    views = [view for scan in data for view in scan.views]
    stamps = [stamp for scan in data for stamp in scan.stamps()]
    return digest(len(data.train), [(view.file_name, view.objects) for view in views], stamps)


def _write(
    folder: Path,
    options: Namespace,
    data: Dataset,
    results: dict[str, Any],
    rankings: plots.Rankings,
    paired: dict[str, Any] | None,
    models: dict[str, Detector],
) -> None:
    rows, notes = [comparison.row(*each) for each in results.items()], [comparison.HOW]
    if tuple(data.classes) == opixray.CLASSES and not options.classes:
        rows, notes = rows + published.rows(), [*notes, published.CAVEAT]
    notes += [comparison.difference(paired)] if paired else []
    accuracy, costs = comparison.tables(rows)
    folders.set_aside(folder, _RESULTS)
    content = {"data": data.name, "simulated": data.simulated, "methods": results, "paired": paired}
    storage.write_json(folder / "benchmark.json", content)
    tables.write(folder / "benchmark.csv", comparison.whole(rows))
    sections = [
        PageSection("Accuracy", notes, accuracy),
        PageSection("Costs", table=costs),
        comparison.trade_off(results),
        comparison.curves(rankings),
        comparison.evidence(models, data.test, options.overlays),
    ]
    title, settings = f"xraybow benchmark on {runs.title(data)}", runs.given(**vars(options))
    storage.write_text(folder / "report.html", page.render(title, sections, settings))
    print("", table.text(accuracy), "", table.text(costs), "", *notes, sep="\n")
    print(f"Open {folder / 'report.html'}")
