"""`xraybow benchmark`."""

import re
import shutil
from argparse import Namespace
from pathlib import Path
from typing import Any

from xraybow import storage
from xraybow.benchmark import measuring, published
from xraybow.cache import digest
from xraybow.cli import folders, runs
from xraybow.datasets import tables
from xraybow.datasets.layouts import opixray
from xraybow.datasets.results import read_detections
from xraybow.detection import Detector
from xraybow.errors import InputError, choose
from xraybow.evaluation import compare, rank_detections, summarise
from xraybow.methods import NETWORKS, make_detector
from xraybow.report import page, plots, table
from xraybow.report.page import Figure, Section
from xraybow.scan import Dataset

_USUAL = ("cascade", "cascade-fast", "ess")
_RESULTS = ("benchmark.json", "benchmark.csv", "report.html")
_COSTS = {
    "parameters": ("parameters, M", 1e-6),
    "size_mb": ("size, MB", 1),
    "gflops": ("GFLOPs", 1),
    "training_s": ("training, min", 1 / 60),
    "training_mb": ("training memory, MB", 1),
    "latency_ms": ("latency, ms", 1),
    "testing_mb": ("testing memory, MB", 1),
}
_HOW = (
    "AP is in per cent, with 95% bootstrap intervals over scans. Latency is the median from a "
    "scan's decoded images to its boxes, on one thread. Memory is the peak of a whole process."
)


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
        choose("method", name, dict.fromkeys(names))
    folder = folders.output_folder(options, _RESULTS)
    data = runs.open_data(options, training=bool(untrained))
    classes = [
        choose("class", c, {c: c for c in data.classes}) for c in options.classes or data.classes
    ]

    found = {name: read_detections(path, data) for name, path in outside.items()}
    costs: dict[str, dict[str, Any]] = {name: {} for name in names}
    measured: dict[str, Detector | Path] = {**untrained, **models}
    for name, method in measured.items():
        own = folder / "methods" / re.sub(r"[^\w+-]", "_", name)
        costs[name] = _measure(name, method, data, own, options.jobs)
        found[name] = read_detections(own / "detections.json", data)
    rankings = {n: {c: rank_detections(data.test, found[n], c) for c in classes} for n in names}
    results = {name: summarise(data.test, rankings[name]) | costs[name] for name in names}
    pair = options.compare or sorted(names, key=lambda name: -(results[name]["map"] or 0))[:2]
    paired = None
    if len(pair) == 2 and results[pair[0]]["map"] is not None:
        paired = {"methods": pair, **compare(*(rankings[name] for name in pair))}
    _write(folder, options, data, results, rankings, paired)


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
    if method.startswith("cascade"):
        settings |= runs.given(effort=options.effort)
    if method.partition("+")[0] in NETWORKS:
        settings |= runs.given(
            preset=options.preset, epochs=options.epochs, backbone=options.backbone
        )
    return make_detector(method, **settings)


def _measure(
    name: str, method: Detector | Path, data: Dataset, folder: Path, jobs: int
) -> dict[str, Any]:
    """Train and test, unless `folder` holds the results for this method and these scans."""
    settings = (
        method.read_bytes() if isinstance(method, Path) else method.get_params() | {"n_jobs": 0}
    )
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
        costs |= measuring.isolated(measuring.test, path, data, folder / "detections.json", jobs)
        storage.write_json(record, costs)
    return {key: costs[key] for key in _COSTS if costs.get(key) is not None}


def _fingerprint(data: Dataset) -> str:
    views = [view for scan in data for view in scan.views]
    stamps = [
        (s.st_size, s.st_mtime_ns) for view in views for s in map(Path.stat, view.files.values())
    ]
    return digest(len(data.train), [(view.file_name, view.objects) for view in views], stamps)


def _row(name: str, result: dict[str, Any]) -> dict[str, str]:
    row = {"method": name, "mAP": table.percent(result["map"], result["intervals"]["map"])}
    row |= {c: table.percent(ap, result["intervals"]["ap"][c]) for c, ap in result["ap"].items()}
    row |= {n: table.percent(s["map"], s["intervals"]["map"]) for n, s in result["subsets"].items()}
    for key, (heading, unit) in _COSTS.items():
        if key in result:
            value = result[key] * unit
            row[heading] = f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
    return row


def _cells(rows: list[dict[str, str]], headings: list[str]) -> list[list[str]]:
    return [headings, *([row.get(heading, "") for heading in headings] for row in rows)]


def _write(
    folder: Path,
    options: Namespace,
    data: Dataset,
    results: dict[str, Any],
    rankings: plots.Rankings,
    paired: dict[str, Any] | None,
) -> None:
    rows, notes = [_row(*each) for each in results.items()], [_HOW]
    if tuple(data.classes) == opixray.CLASSES and not options.classes:
        rows, notes = rows + published.rows(), [_HOW, published.CAVEAT]
    headings = list(dict.fromkeys(heading for row in rows for heading in row))
    # Side by side, the accuracy and the costs are wider than a screen.
    of_costs = [heading for heading, _ in _COSTS.values()]
    accuracy = _cells(rows, [heading for heading in headings if heading not in of_costs])
    costs = _cells([row for row in rows if row.keys() & of_costs], ["method", *of_costs])
    if paired:
        (first, second), (low, high) = paired["methods"], paired["interval"]
        notes.append(
            f"{first} minus {second}: {100 * paired['difference']:+.1f} mAP (95% paired bootstrap "
            f"interval {100 * low:+.1f} to {100 * high:+.1f})."
        )
    folders.set_aside(folder, _RESULTS)
    content = {"data": data.name, "simulated": data.simulated, "methods": results, "paired": paired}
    storage.write_json(folder / "benchmark.json", content)
    tables.write(folder / "benchmark.csv", _cells(rows, headings))
    timed = {
        n: (r["latency_ms"], r["map"])
        for n, r in results.items()
        if "latency_ms" in r and r["map"] is not None
    }
    sections = [
        Section("Accuracy", notes, accuracy),
        Section("Costs", table=costs),
        Section(
            "Accuracy against latency",
            figures=[Figure("", [plots.trade_off(timed)])] if timed else (),
        ),
        Section("Precision and recall", figures=[Figure("", [plots.precision_recall(rankings)])]),
    ]
    title, settings = f"xraybow benchmark on {runs.title(data)}", runs.given(**vars(options))
    storage.write_text(folder / "report.html", page.render(title, sections, settings))
    print(
        f"\n{table.text(accuracy)}\n\n{table.text(costs)}\n",
        *notes,
        f"Open {folder / 'report.html'}",
        sep="\n",
    )
