"""What `classify`, `detect` and `evaluate` share: the data, the output folder, the report."""

import itertools
import re
from argparse import Namespace
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from xraybow import __version__, storage
from xraybow.datasets import load_dataset
from xraybow.datasets.images import encode_image
from xraybow.errors import InputError
from xraybow.evaluation import bag_scores, rank_bags, rank_detections, summarise
from xraybow.parallel import parallel_map
from xraybow.report import overlays, page, plots, table
from xraybow.scan import Dataset, Detection, Scan

_REPORT = ("metrics.json", "report.html", "precision-recall.png", "alarm-rates.png", "overlays")
_TRAINED = ("model.xbow", "detections.json", "scores.csv")


def given(**settings: Any) -> dict[str, Any]:
    """The settings that the user gave, so that the library's defaults fill in the rest."""
    return {name: value for name, value in settings.items() if value is not None}


def training_settings(options: Namespace, data: Dataset) -> dict[str, Any]:
    """The estimator parameters that `classify` and `detect` have in common."""
    if not data.train:
        raise InputError(f"{options.data}: there are no training scans")
    return given(
        feature=options.feature,
        n_words=options.words,
        per_class=options.vocabulary == "per-class",
        C=options.C,
        classes=options.classes,
        spacing=options.spacing,
        n_jobs=options.jobs,
        random_state=options.seed,
    )


def open_data(options: Namespace) -> Dataset:
    """The data set of `--data`, with the views of `--views`."""
    if options.data is None:
        from xraybow.simulation import simulate_dataset

        data = simulate_dataset(seed=options.seed)
    else:
        data = load_dataset(options.data)
    if not data.test:
        raise InputError(f"{options.data}: there are no test scans")
    data = data.select_views(range(options.views)) if options.views else data
    views = max(len(scan.views) for scan in data)
    print(
        f"{_title(data)}: {len(data.train):,} training and {len(data.test):,} test scans, "
        f"{views} view{'s' * (views > 1)}",
        flush=True,
    )
    return data


def output_folder(options: Namespace) -> Path:
    """`--out`, or else the first folder in runs/ that holds no finished run."""
    numbered = (Path("runs", f"{options.command}-{n}") for n in itertools.count(1))
    folder = options.out or next(path for path in numbered if not any(_results(path, _REPORT)))
    if next(path for path in (folder, *folder.parents) if path.exists()).is_file():
        raise InputError(f"{folder}: a file is in the way of this folder")
    return folder


def set_earlier_results_aside(folder: Path, trained: bool = True) -> None:
    """Move what this run would overwrite into a numbered folder under `earlier`."""
    earlier = list(_results(folder, _REPORT + _TRAINED * trained))
    if earlier:
        numbered = (folder / "earlier" / str(n) for n in itertools.count(1))
        shelf = next(path for path in numbered if not path.exists())
        shelf.mkdir(parents=True)
        for path in earlier:
            path.rename(shelf / path.name)
        print(f"Moved the earlier results to {shelf}")


def _results(folder: Path, names: Iterable[str]) -> Iterator[Path]:
    return (folder / name for name in names if (folder / name).exists())


def report_detections(
    folder: Path,
    options: Namespace,
    data: Dataset,
    classes: Sequence[str],
    found: Mapping[str, Sequence[Detection]],
    extra: Mapping[str, Any] | None = None,
) -> None:
    """Score each method's detections on the same true boxes. The last method is the run's own."""
    scans, own = data.test, list(found.values())[-1]

    def ranked(detections: Sequence[Detection], criterion: str) -> dict[str, Any]:
        return {c: rank_detections(scans, detections, c, criterion) for c in classes}

    criteria = ["distance"] + ["3d"] * any(each.box_3d for each in own)
    others = {"criteria": {name: summarise(scans, ranked(own, name)) for name in criteria}}
    rankings = {method: ranked(each, "area") for method, each in found.items()}
    by_bag = {
        method: {c: rank_bags(scans, bag_scores(scans, each, c), c) for c in classes}
        for method, each in found.items()
    }
    report(folder, options, data, scans, rankings, by_bag, own, {**others, **(extra or {})})


def report(
    folder: Path,
    options: Namespace,
    data: Dataset,
    scans: Sequence[Scan],
    rankings: plots.Rankings,
    by_bag: plots.Rankings,
    detections: Sequence[Detection] = (),
    extra: Mapping[str, Any] | None = None,
) -> None:
    """Print the table, and write the metrics, plots, overlays and page of the last method."""
    summaries = {method: summarise(scans, each) for method, each in rankings.items()}
    *others, own = summaries
    settings = {name: str(value) for name, value in given(**vars(options)).items()}
    settings["xraybow"] = __version__
    metrics = summaries[own] | {"method": own, "data": data.name, "simulated": data.simulated}
    metrics["compared"] = {method: summaries[method] for method in others}
    metrics["bags"] = {
        label: {"detection_rate_at_false_alarm_rate": each.detection_rates()}
        for label, each in by_bag[own].items()
    }
    storage.write_json(folder / "metrics.json", {**metrics, **(extra or {}), "settings": settings})
    rows = table.rows(summaries)
    print(f"\n{table.text(rows)}\n")

    curves = {"Precision and recall": plots.precision_recall(rankings)}
    curves["Detection and false alarms"] = plots.alarm_rates(by_bag)
    for name, content in zip(("precision-recall.png", "alarm-rates.png"), curves.values()):
        (folder / name).write_bytes(content)
    drawn = _write_overlays(folder / "overlays", options, scans, detections)
    title = f"xraybow {options.command} on {_title(data)}"
    storage.write_text(folder / "report.html", page.render(title, rows, curves, drawn, settings))
    print(f"Results are in {folder}; open {folder / 'report.html'}")


def _write_overlays(
    folder: Path, options: Namespace, scans: Sequence[Scan], detections: Sequence[Detection]
) -> dict[str, bytes]:
    count = min(options.overlays, len(scans)) if detections else 0
    chosen = [scans[i] for i in np.linspace(0, len(scans) - 1, count).astype(int)]

    def draw(scan: Scan) -> bytes:
        found = sorted((d for d in detections if d.scan == scan.name), key=lambda d: -d.score)
        # Scores of other detectors have no natural threshold: show as many as there is to find.
        wanted = max(sum(len(view.objects or ()) for view in scan.views), 1)
        before = np.cumsum([0, *(len(each.boxes) for each in found)])
        shown = [each for each, boxes in zip(found, before) if boxes < wanted]
        return encode_image(overlays.overlay(scan, shown), ".jpg")

    images = dict(zip((scan.name for scan in chosen), parallel_map(draw, chosen, options.jobs)))
    for name, content in images.items():
        folder.mkdir(exist_ok=True)
        (folder / (re.sub(r"[^\w-]", "_", name) + ".jpg")).write_bytes(content)
    return images


def _title(data: Dataset) -> str:
    unsaid = data.simulated and "simulated" not in data.name
    return data.name + " (simulated)" * unsaid
