"""`xraybow audit`."""

from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from sklearn.base import clone

from xraybow._runtime import storage
from xraybow._runtime.parallel import parallel_map
from xraybow.cli import clean_bags, folders, runs
from xraybow.cli.options.scoring import AUDIT_EFFORT
from xraybow.core.scan import Dataset, Detection, boxed_classes
from xraybow.datasets import tables
from xraybow.datasets.results import read_detections, write_detections
from xraybow.detection import Detector
from xraybow.evaluation import rank_classes, summarise
from xraybow.evaluation.box_sets import by_scan
from xraybow.evaluation.label_errors import find_label_errors
from xraybow.methods import make_detector
from xraybow.report import audit, class_labels, page, table
from xraybow.report.page import PageSection

_TABLE, _PAGE, _DETECTIONS = "audit.csv", "audit.html", "detections.json"
_ROWS_PRINTED = 10


def run(options: Namespace) -> None:
    if options.effort is None and options.method.startswith("cascade"):
        options.effort = AUDIT_EFFORT
    settings = runs.common_settings(options) | runs.given(effort=options.effort)
    detector = make_detector(options.method, **settings)
    folder = folders.output_folder(options, [_TABLE, _PAGE])
    data = runs.open_data(options, training=not options.detections)
    classes = boxed_classes(data.test, options.classes)
    clean, _ = clean_bags.read_folders(options, data.test)
    data, clean, _ = clean_bags.separated(options, clean_bags.Bags(data, clean, ()), needed=0)
    everything = replace(data, test=data.test + clean)
    scans = everything.test

    if options.detections:
        found = by_scan(scans, read_detections(options.detections, data))
        folders.set_aside(folder, [_TABLE, _PAGE])
    else:
        with folders.checkpoints(folder) as checkpoints:
            found = _out_of_fold(options, detector, everything, checkpoints)
            folders.set_aside(folder, [_TABLE, _PAGE, _DETECTIONS, "detections-by-file"])
            write_detections(folder / _DETECTIONS, data, found[: len(data.test)])

    suspects = find_label_errors(scans, found, classes)
    tables.write(folder / _TABLE, audit.rows(scans, suspects))
    summary = summarise(scans, rank_classes(scans, found, classes))
    notes = [
        f"{_TABLE} has {len(suspects):,} rows, the most suspect first. Work down them until they "
        "stop being errors.",
        f"The detections have an mAP of {table.mean_ap(summary)} against these labels.",
    ]
    if unsearched := sum(not own and not scan.is_clean for scan, own in zip(scans, found)):
        notes.append(f"Scans with no detection at all, which are not checked: {unsearched:,}.")
    sections = [
        PageSection("Summary", notes, audit.counts(suspects, options.crops)),
        audit.crops(scans, suspects[: options.crops], classes, options.jobs),
    ]
    title, given = f"xraybow audit on {runs.title(data)}", runs.given(**vars(options))
    storage.write_text(folder / _PAGE, page.render(title, sections, given))

    print()
    for each in suspects[:_ROWS_PRINTED]:
        file_name = scans[each.scan].views[each.view].file_name
        print(f"{each.suspicion:.2f}  {file_name}: {audit.describe(each)}")
    print(*filter(None, [*notes, class_labels.legend(classes)]), sep="\n")
    print(f"Results are in {folder}; open {folder / _PAGE}")


def _out_of_fold(
    options: Namespace, detector: Detector, data: Dataset, checkpoints: Path
) -> Sequence[Sequence[Detection]]:
    """Each scan's detections, by a model that was trained without its fold."""
    found: dict[int, list[Detection]] = {}
    for number, (train, held_out) in enumerate(runs.folds(options, data)):
        fitted = clone(detector).fit(
            train, checkpoints=checkpoints / str(number), set_thresholds=False
        )
        assessed = parallel_map(fitted.assess, held_out, options.jobs, "detecting", remote=True)
        found |= {id(scan): detections for scan, (_, detections) in zip(held_out, assessed)}
    return [found[id(scan)] for scan in data.test]
