"""The table, metrics and page that end `classify`, `detect` and `evaluate`."""

from argparse import Namespace
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from xraybow import __version__
from xraybow._runtime import storage
from xraybow._runtime.parallel import parallel_map
from xraybow.cli import runs
from xraybow.core.scan import Dataset, Detection, Scan
from xraybow.evaluation import Ranking, bag_scores, rank_bags, rank_classes, summarise
from xraybow.report import mistakes, overlays, page, plots, table
from xraybow.report.page import Figure, Section

REPORT = ("metrics.json", "report.html", "precision-recall.png", "alarm-rates.png", "overlays")
TRAINED = ("model.xbow", "detections.json", "scores.csv")
_LEGEND = "True boxes are thin and green, and detections thick and red."

Explain = Callable[[Scan, Detection], Mapping[str, Mapping[int, np.ndarray]]]


def report_detections(
    folder: Path,
    options: Namespace,
    data: Dataset,
    classes: Sequence[str],
    found: Mapping[str, Sequence[Detection]],
    extra: Mapping[str, Any] | None = None,
    explain: Explain | None = None,
    operating_point: Mapping[str, Any] | None = None,
    thresholds: Mapping[str, float | None] | None = None,
) -> None:
    """Score each method's detections on the same true boxes. The last method is the run's own."""
    scans, own = data.test, list(found.values())[-1]

    criteria = ["distance"] + ["3d"] * any(each.box_3d for each in own)
    others = {by: summarise(scans, rank_classes(scans, own, classes, by)) for by in criteria}
    rankings = {method: rank_classes(scans, each, classes) for method, each in found.items()}
    by_bag = {
        method: {c: rank_bags(scans, bag_scores(scans, each, c), c) for c in classes}
        for method, each in found.items()
    }
    extra = {"criteria": others, **(extra or {})}
    report(
        folder, options, data, rankings, by_bag, own, extra, explain, operating_point, thresholds
    )


def report(
    folder: Path,
    options: Namespace,
    data: Dataset,
    rankings: plots.Rankings,
    by_bag: plots.Rankings,
    detections: Sequence[Detection] = (),
    extra: Mapping[str, Any] | None = None,
    explain: Explain | None = None,
    operating_point: Mapping[str, Any] | None = None,
    thresholds: Mapping[str, float | None] | None = None,
) -> None:
    """Print the table, and write the metrics, plots, overlays and page of the last method."""
    summaries = {method: summarise(data.test, each) for method, each in rankings.items()}
    *others, own = summaries
    settings = {name: str(value) for name, value in runs.given(**vars(options)).items()}
    metrics = {"operating_point": operating_point, "thresholds": thresholds} | summaries[own]
    metrics |= {"method": own, "data": data.name, "simulated": data.simulated}
    metrics["compared"] = {method: summaries[method] for method in others}
    metrics["bags"] = {
        label: {"detection_rate_at_false_alarm_rate": each.detection_rates()}
        for label, each in by_bag[own].items()
    }
    metrics |= {**(extra or {}), "settings": settings | {"xraybow": __version__}}
    storage.write_json(folder / "metrics.json", metrics)
    rows = table.rows(summaries)
    print(f"\n{table.text(rows)}\n", flush=True)

    precision, alarms = plots.precision_recall(rankings), plots.alarm_rates(by_bag)
    storage.write_bytes(folder / "precision-recall.png", precision)
    storage.write_bytes(folder / "alarm-rates.png", alarms)
    sections = [
        Section("Average precision", table=rows),
        Section("By subset", table=table.subset_rows(summaries[own])),
        Section("Precision and recall", figures=[Figure("", [precision])]),
        Section("Detection and false alarms", figures=[Figure("", [alarms])]),
        *_mistakes(options, data.test, rankings[own], detections, explain),
        _examples(folder / "overlays", options, data.test, detections),
        Section("Notes on the data", data.notes[:100]),
    ]
    title = f"xraybow {options.command} on {runs.title(data)}"
    storage.write_text(folder / "report.html", page.render(title, sections, settings))
    print(f"Results are in {folder}; open {folder / 'report.html'}")


def _mistakes(
    options: Namespace,
    scans: Sequence[Scan],
    rankings: Mapping[str, Ranking],
    detections: Sequence[Detection],
    explain: Explain | None,
) -> list[Section]:
    def draw(mistake: mistakes.Mistake) -> Figure:
        scan, caption, subject, shown = mistake
        pictures = [overlays.overlay(scan, shown)]
        if explain and subject:
            kinds = explain(scan, subject)
            pictures += (overlays.evidence_overlay(scan, subject, maps) for maps in kinds.values())
            caption += f". Close-ups: {'; '.join(kinds)}"
        return Figure(caption, pictures)

    sections = []
    for title, choose in (("misses", mistakes.misses), ("false alarms", mistakes.false_alarms)):
        if worst := choose(scans, rankings, detections, options.overlays):
            legend = f"{_LEGEND} {overlays.EVIDENCE_LEGEND * bool(explain)}"
            figures = parallel_map(draw, worst, options.jobs)
            sections.append(Section(f"The worst {title}", [legend], figures=figures))
    return sections


def _examples(
    folder: Path, options: Namespace, scans: Sequence[Scan], detections: Sequence[Detection]
) -> Section:
    def draw(scan: Scan) -> Figure:
        shown = mistakes.best_few(scan, detections)
        return Figure(scan.name, [overlays.write_overlay(folder, scan, shown)])

    count = min(options.overlays, len(scans)) if detections else 0
    chosen = [scans[i] for i in np.linspace(0, len(scans) - 1, count).astype(int)]
    figures = parallel_map(draw, chosen, options.jobs)
    return Section("An even selection of test scans", figures=figures)
