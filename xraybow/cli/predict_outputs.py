"""The files that `xraybow predict` writes."""

import csv
import sys
import tempfile
from argparse import Namespace
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from xraybow._runtime import storage
from xraybow.cli import folders
from xraybow.core.errors import InputError, reading
from xraybow.core.scan import Detection, Scan
from xraybow.datasets import results, tables
from xraybow.datasets.images import file_view
from xraybow.screening.journal import Journal, Result, Screened, Screener
from xraybow.screening.listing import is_output
from xraybow.screening.verdict import NOT_SCREENED, OPAQUE, Verdict

TABLES = ("scans.csv", "detections.json", "detections.csv")
_FOLDERS = ("overlays", "labels", "tdr")


class Outputs:
    """The results in a folder. What they would overwrite is moved to `earlier`."""

    def __init__(self, folder: Path, options: Namespace, screener: Screener) -> None:
        self._folder, self._options, self._screener = folder, options, screener
        self._classes = tuple(screener.model.classes_)
        self._shelf = folders.Shelf(folder)
        for name in _FOLDERS:
            path = folder / name
            if (
                getattr(options, name)
                and path.exists()
                and not is_output(path)
                and _holds_any(path)
            ):
                raise InputError(f"{path}: xraybow did not make it; choose another --out")

    def start(self, journal: Path) -> None:
        """Set aside the results of any other model, inputs or settings than this journal's."""
        if not journal.exists():
            journals = [path.name for path in self._folder.glob("journal-*.sqlite*")]
            ours = [name for name in _FOLDERS if is_output(self._folder / name)]
            self._set_aside([*TABLES, *journals, *ours])

    def write_bag(self, new: Screened) -> None:
        """The overlay and the threat report of one bag."""
        verdict = new.result.verdict
        alarms = self.alarms(verdict)
        if self._options.overlays and verdict.status != NOT_SCREENED:
            from xraybow.report.overlays import write_overlay

            draw = partial(
                write_overlay, scan=new.item.scan, detections=alarms, classes=self._classes
            )
            with suppress(InputError):  # the scan was taken away just after its verdict
                self._write_into("overlays", draw, new.replaces)
        if self._options.tdr:
            from xraybow.screening.threat_reports import write_report

            report = partial(
                write_report,
                verdict=verdict,
                alarms=alarms,
                paths=new.result.paths,
                seconds=new.seconds,
            )
            self._write_into("tdr", report, new.replaces)

    def alarms(self, verdict: Verdict) -> list[Detection]:
        """The boxes that stop the bag."""
        return list(filter(self._screener.is_alarm, verdict.detections))

    def write_scans(self, journal: Journal) -> Counter[str]:
        """Write scans.csv, and count each status."""
        counts: Counter[str] = Counter()

        def counted() -> Iterator[Result]:
            for result in journal.results():
                counts[result.verdict.status] += 1
                yield result

        tables.write(self._folder / "scans.csv", self._scan_rows(counted()))
        return counts

    def append_scan(self, verdict: Verdict) -> None:
        """Add a row to scans.csv."""
        path = self._folder / "scans.csv"
        with (
            reading(path),
            path.open("a", encoding="utf-8", errors="backslashreplace", newline="") as file,
        ):
            csv.writer(file).writerow(map(tables.inert, self._scan_row(verdict)))

    def finish(self, journal: Journal) -> Counter[str]:
        """Write the tables and the labels, and count each status."""
        self._keep_outdated(journal)
        counts = self.write_scans(journal)
        model = self._screener.model
        if hasattr(model, "detect"):
            near = results.coco_ids_near(self._options.inputs)
            boxes = self._detections(journal, opaque=False)
            class_ids = getattr(model, "class_ids_", None)  # models of 0.2 have none
            entries = results.entries(boxes, self._classes, class_ids, near)
            storage.write_json_list(self._folder / "detections.json", entries)
        rows = results.table_rows(self._detections(journal, opaque=True), self._screener.thresholds)
        tables.write(self._folder / "detections.csv", rows)
        journal.mark_published()
        if self._options.labels:
            from xraybow.datasets.labels import write_labels

            self._set_aside(["labels"])  # people may have corrected them
            labelled = self._labelled(journal)
            write_labels(self._folder / "labels", self._options.labels, labelled, self._classes)
        return counts

    def _keep_outdated(self, journal: Journal) -> None:
        if any(True for _ in journal.outdated(published=True)):
            self._set_aside(TABLES)
        if any(True for _ in journal.outdated(published=False)):  # those of a killed run
            rows = self._scan_rows(journal.outdated(published=False))
            tables.write(self._shelf.place("scans.csv"), rows)

    def _set_aside(self, names: Iterable[str]) -> None:
        if shelf := self._shelf.put(list(names)):
            stream = sys.stderr if self._options.watch else sys.stdout
            print(f"Moved the earlier results to {shelf}", file=stream)

    def _write_into(self, name: str, write: Callable[[Path], None], replaces: bool) -> None:
        target = folders.made(self._folder / name)
        if not replaces:
            write(target)
            return
        with tempfile.TemporaryDirectory(prefix=".", dir=target) as staging:
            write(Path(staging))
            for path in Path(staging).iterdir():
                self._shelf.put([Path(name, path.name)])
                path.rename(target / path.name)

    def _scan_rows(self, listed: Iterable[Result]) -> Iterator[list[Any]]:
        yield ["scan", "status", "reason", *self._classes]
        yield from (self._scan_row(result.verdict) for result in listed)

    def _scan_row(self, verdict: Verdict) -> list[Any]:
        scores = map(verdict.scores.get, self._classes)
        return [verdict.name, verdict.status, verdict.reason, *scores]

    def _detections(self, journal: Journal, opaque: bool) -> Iterator[results.ScanDetections]:
        """An opaque region is no class of the data set, so COCO's tools would not know it."""
        for result in journal.results():
            verdict = result.verdict
            listed = [
                found
                for found in verdict.detections
                if (opaque if found.label == OPAQUE else found.score >= self._options.min_score)
            ]
            yield results.ScanDetections(verdict.name, verdict.files, listed, result.paths)

    def _labelled(self, journal: Journal) -> Iterator[tuple[Scan, list[Detection]]]:
        spec = self._screener.model.input_spec_
        for result in journal.results(latest=True):
            verdict = result.verdict
            if verdict.status == NOT_SCREENED or not all(map(Path.exists, result.paths)):
                continue
            views = tuple(
                file_view(
                    name,
                    {b: Path(p) for b, p in bands.items()},
                    None,
                    spec.full_scale,
                    spec.calibration,
                )
                for name, bands in zip(verdict.files, result.files)
            )
            yield Scan(verdict.name, views), [d for d in self.alarms(verdict) if d.label != OPAQUE]


def _holds_any(path: Path) -> bool:
    return not path.is_dir() or any(path.iterdir())
