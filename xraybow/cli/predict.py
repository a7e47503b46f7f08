"""`xraybow predict`."""

import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

from xraybow._runtime import storage
from xraybow._runtime.cache import digest
from xraybow._runtime.model_files import load_model
from xraybow.cli import folders
from xraybow.core.errors import InputError
from xraybow.datasets import results, tables
from xraybow.screening.inputs import scans_in
from xraybow.screening.journal import Journal, Result

_OUTPUTS = ("scans.csv", "detections.json", "detections.csv", "overlays")
_FLAGGED, _CLEAR, _UNJUDGED, _FAILED = "flagged", "clear", "no threshold", "not screened"
_FAULTS_SHOWN = 20


def run(options: Namespace) -> int:
    model = load_model(options.model)
    if not hasattr(model, "input_spec_"):
        raise InputError(f"{options.model}: holds a {type(model).__name__}, which takes no scans")
    thresholds = _thresholds(model, options.threshold)
    folder = folders.output_folder(options, _OUTPUTS)
    items = scans_in(options.inputs, model.input_spec_, skip=folder.resolve())
    if (first := next(items, None)) is None:
        raise InputError(f"{', '.join(map(str, options.inputs))}: there are no images")
    inputs = [path.resolve() for path in options.inputs]
    drawn = options.overlays and thresholds
    job = digest(options.model.read_bytes(), inputs, options.min_score, drawn)
    path = folder / f"journal-{job[:12]}.sqlite"
    latest = max(folder.glob("journal-*"), key=lambda each: each.stat().st_mtime_ns, default=None)
    with Journal(path) as journal:
        if not (latest and latest.name.startswith(path.name)):
            folders.set_aside(folder, _OUTPUTS)
        faults, least = 0, dict(zip(model.classes_, thresholds))
        for scan, result in journal.run(
            model, chain([first], items), options.min_score, options.jobs
        ):
            faults += bool(result.fault)
            if result.fault and faults <= _FAULTS_SHOWN:
                print(f"xraybow: {_FAILED}: {result.fault}", file=sys.stderr)
            elif options.overlays and not result.fault:
                from xraybow.report.overlays import write_overlay

                shown = [d for d in result.detections if d.score > (least[d.label] or 0)]
                write_overlay(folder / "overlays", scan, shown)

        counts: Counter[str] = Counter()
        tables.write(folder / "scans.csv", _scan_rows(journal, model.classes_, thresholds, counts))
        if hasattr(model, "detect"):
            storage.write_json_list(folder / "detections.json", _entries(journal, model.classes_))
            tables.write(
                folder / "detections.csv", results.as_rows(_entries(journal, model.classes_))
            )
    summary = ", ".join(f"{count:,} {status}" for status, count in sorted(counts.items()))
    print(f"{counts.total():,} in all: {summary}. Results are in {folder}")
    if counts[_UNJUDGED]:
        print("The model had too few scans to fit every threshold; give one with --threshold.")
    return int(bool(faults))


def _thresholds(model: Any, given: float | None) -> list[float | None]:
    if given is not None:
        return [given] * len(model.classes_)
    return [alarm and alarm.threshold for alarm in model.alarms_]


def _scan_rows(
    journal: Journal,
    classes: Sequence[str],
    thresholds: Sequence[float | None],
    counts: Counter[str],
) -> Iterator[list[Any]]:
    yield ["scan", "status", "reason", *classes]
    for result in journal.results():
        status, reason = _verdict(result, classes, thresholds)
        counts[status] += 1
        yield [result.name, status, reason, *(result.scores or [None] * len(classes))]


def _verdict(
    result: Result, classes: Sequence[str], thresholds: Sequence[float | None]
) -> tuple[str, str]:
    if result.fault:
        return _FAILED, result.fault
    scored = [row for row in zip(classes, result.scores, thresholds) if row[1] is not None]
    if over := [c for c, score, least in scored if least is not None and (score or 0) > least]:
        return _FLAGGED, ", ".join(over)
    unjudged = [label for label, _, least in scored if least is None]
    return _UNJUDGED if unjudged else _CLEAR, ", ".join(unjudged)


def _entries(journal: Journal, classes: Sequence[str]) -> Iterator[dict[str, Any]]:
    return results.entries(((r.name, r.files, r.detections) for r in journal.results()), classes)
