"""`xraybow detect`."""

import shutil
from argparse import Namespace
from collections.abc import Sequence
from functools import partial
from typing import Any

from sklearn.base import clone

from xraybow._runtime.model_files import save_model
from xraybow._runtime.parallel import parallel_map
from xraybow.cli import folders, reporting, runs
from xraybow.core.scan import Detection, Scan
from xraybow.datasets.results import write_detections
from xraybow.detection import Detector
from xraybow.methods import make_detector


def run(options: Namespace) -> None:
    model = _detector(options)
    folder, data = folders.output_folder(options, reporting.REPORT), runs.open_data(options)
    checkpoints = folder / ".checkpoints"
    model.fit(data.train, checkpoints=checkpoints / "all")
    folders.set_aside(folder, reporting.REPORT + reporting.TRAINED)
    save_model(model, folder / "model.xbow")
    training = _describe_training(model)

    searches = {"single view": "single"}
    views = max(len(scan.views) for scan in data.test)
    if views > 1 and model.search != "single":
        searches[f"{views} views"] = model.search
    found: dict[str, list[Detection]] = {name: [] for name in searches}
    tested_by: dict[str, Detector] = {}

    def test(fitted: Detector, scans: Sequence[Scan]) -> None:
        detect = partial(fitted.detect, searches=list(searches.values()))
        for each in parallel_map(detect, scans, options.jobs, "detecting", remote=True):
            for name, detections in zip(searches, each):
                found[name] += detections
        tested_by.update((scan.name, fitted) for scan in scans)

    if options.folds:
        for number, (train, held_out) in enumerate(runs.folds(options, data)):
            test(clone(model).fit(train, checkpoints=checkpoints / str(number)), held_out)
    else:
        test(model, data.test)
    write_detections(folder / "detections.json", data, [*found.values()][-1])
    if len(found) > 1:
        print("Both columns are scored on the true boxes of every view.")

    def explain(scan: Scan, detection: Detection) -> Any:
        fitted = tested_by[scan.name]
        knowing = fitted if detection.label in fitted.classes_ else model
        return knowing.explanations(scan, detection)

    extra = {"training": training}
    reporting.report_detections(folder, options, data, model.classes_, found, extra, explain)
    shutil.rmtree(checkpoints, ignore_errors=True)


def _detector(options: Namespace) -> Detector:
    settings = runs.word_settings(options)
    wants_words = settings or options.search == "approximate"
    options.method = options.method or ("ess" if wants_words else "cascade")
    settings |= runs.common_settings(options) | runs.given(
        preset=options.preset,
        effort=options.effort,
        epochs=options.epochs,
        backbone=options.backbone,
        search=options.search,
        step_mm=options.step_mm,
        max_detections=options.max_detections,
        false_alarm_rate=options.false_alarm_rate,
    )
    if options.method == "ess":
        settings["cache"] = runs.cache_folder(options)
    return make_detector(options.method, **settings)


def _describe_training(model: Detector) -> dict[str, Any]:
    training: dict[str, Any] = {label: {} for label in model.classes_}
    for label, learned in zip(model.classes_, getattr(model, "models_", ())):
        curves = {"objective": learned.primal_curve, "lower_bound": learned.dual_curve}
        training[label] = {"C": learned.C, **curves}
    return training
