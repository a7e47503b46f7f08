"""`xraybow detect`."""

import shutil
from argparse import Namespace
from typing import Any

from xraybow.cli import runs
from xraybow.datasets.results import write_detections
from xraybow.detection import SubwindowDetector
from xraybow.extraction import parse_feature
from xraybow.models import save_model
from xraybow.parallel import parallel_map
from xraybow.scan import Detection, Scan


def run(options: Namespace) -> None:
    parse_feature(options.feature)
    folder, data = runs.output_folder(options), runs.open_data(options)
    settings = runs.training_settings(options, data) | runs.given(
        search=options.search,
        step_mm=options.step_mm,
        max_detections=options.max_detections,
        false_alarm_rate=options.false_alarm_rate,
    )
    checkpoints = folder / ".checkpoints"
    model = SubwindowDetector(**settings).fit(data.train, checkpoints=checkpoints)
    runs.set_earlier_results_aside(folder)
    save_model(model, folder / "model.xbow")
    shutil.rmtree(checkpoints, ignore_errors=True)
    training = _describe_training(model)

    searches = {"single view": "single"}
    views = max(len(scan.views) for scan in data.test)
    if views > 1 and options.search != "single":
        searches[f"{views} views"] = options.search

    def detect(scan: Scan) -> list[list[Detection]]:
        words = [model.encoder_.encode(view) for view in scan.views]
        return [model.locate(scan, words, search) for search in searches.values()]

    by_search = zip(*parallel_map(detect, data.test, options.jobs, "detecting"))
    found = {name: [d for scan in each for d in scan] for name, each in zip(searches, by_search)}
    write_detections(folder / "detections.json", data.test, data.classes, [*found.values()][-1])
    if len(found) > 1:
        print("Both columns are scored on the true boxes of every view.")
    runs.report_detections(folder, options, data, model.classes_, found, {"training": training})


def _describe_training(model: SubwindowDetector) -> dict[str, Any]:
    training: dict[str, Any] = {}
    for label, learned in zip(model.classes_, model.models_):
        curves = {"objective": learned.primal_curve, "lower_bound": learned.dual_curve}
        training[label] = {"C": learned.C, **curves}
        if alarm := learned.alarm:
            training[label]["alarm"] = alarm._asdict()
            print(
                f"{label}: scores above {alarm.threshold:.3f} flag {alarm.rate:.1%} of "
                f"{alarm.clean_bags:,} held-out bags without it "
                f"(95% interval {alarm.interval[0]:.1%} to {alarm.interval[1]:.1%})"
            )
    return training
