"""`xraybow detect`."""

import itertools
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sklearn.base import clone

from xraybow._runtime.model_files import save_model
from xraybow._runtime.parallel import parallel_map
from xraybow.cli import clean_bags, folders, reporting, runs, trials
from xraybow.cli.models import open_model
from xraybow.cli.trials import Outcome
from xraybow.core.scan import Detection, Scan
from xraybow.datasets.results import write_detections
from xraybow.detection import Detector
from xraybow.methods import make_detector
from xraybow.screening.model import ScanModel
from xraybow.screening.verdict import NOT_SCREENED

_RESULTS = reporting.REPORT + reporting.TRAINED


def run(options: Namespace) -> None:
    start = options.start_from and open_model(options.start_from)
    model = _detector(options, start)
    model.require_start(start)
    folder, bags = _output_folder(options), clean_bags.open_bags(options)
    data = bags.data
    with folders.checkpoints(folder) as checkpoints:
        model.fit(data.train, None, checkpoints / "all", bags.clean, start)
        model.class_ids_ = runs.class_ids(model.classes_, data)
        folders.set_aside(folder, _RESULTS)
        save_model(model, folder / "model.xbow")

        def refit(scans: Sequence[Scan], fold: int) -> Detector:
            return clone(model).fit(scans, checkpoints=checkpoints / str(fold), start_from=start)

        classes = runs.scored_classes(options, data)
        trial = trials.test(options, bags, model, classes, refit)

    def detections(search: str, outcomes: Sequence[Outcome]) -> list[list[Detection]]:
        def find(outcome: Outcome) -> list[Detection]:
            scan, fitted, verdict = outcome
            # AP counts every test scan, also one that `predict` would refuse.
            reusable = search == fitted.search and verdict.status != NOT_SCREENED
            found = verdict.detections if reusable else fitted.detect(scan, [search])[0]
            return [each for each in found if each.label in classes]

        return parallel_map(find, outcomes, options.jobs, "detecting")

    views = max(len(scan.views) for scan in data.test)
    own = detections(model.search, trial.tested)
    found = {"single view": own}
    if views > 1 and model.search != "single":
        found = {"single view": detections("single", trial.tested), f"{views} views": own}
        print("Both columns are scored on the true boxes of every view.")
    write_detections(folder / "detections.json", data, [*itertools.chain.from_iterable(own)])
    extra = {"threshold_fit": trials.threshold_metrics(model), "training": _training_curves(model)}
    reporting.report_detections(
        folder,
        options,
        data,
        classes,
        found,
        extra,
        trials.explainer(trial.tested + trial.clean, model),
        clean=([each.scan for each in trial.clean], detections(model.search, trial.clean)),
        **trials.summary(options, model, trial),
    )


def _detector(options: Namespace, start: ScanModel | None) -> Detector:
    settings = runs.word_settings(options)
    wants_words = settings or options.search == "approximate"
    inherited = None if options.method or wants_words else getattr(start, "preset", None)
    options.method = options.method or ("ess" if wants_words else "cascade")
    settings |= runs.common_settings(options) | runs.given(
        preset=options.preset,
        effort=options.effort,
        epochs=options.epochs,
        backbone=options.backbone,
        search=options.search,
        step_mm=options.step_mm,
        max_detections=options.max_detections,
    )
    if options.method == "ess":
        settings["cache"] = runs.cache_folder(options)
    model = make_detector(options.method, **settings)
    if "effort" in model.get_params():
        model.set_params(effort=runs.effort(options))
    if inherited and type(start) is type(model) and not options.preset:
        model.set_params(preset=inherited)
    return model


def _output_folder(options: Namespace) -> Path:
    """A new folder within `--out`, if the results would take the place of `--from`."""
    if options.out and options.start_from:
        outputs = [(options.out / name).resolve() for name in _RESULTS]
        if any(map(options.start_from.resolve().is_relative_to, outputs)):
            numbered = (options.out / f"continued-{n}" for n in itertools.count(1))
            options.out = next(path for path in numbered if not (path / "model.xbow").exists())
            print(f"{options.start_from} stays as it is, so the results go to {options.out}")
    return folders.output_folder(options, reporting.REPORT)


def _training_curves(model: Detector) -> dict[str, Any]:
    return {
        label: {"C": each.C, "objective": each.primal_curve, "lower_bound": each.dual_curve}
        for label, each in zip(model.classes_, getattr(model, "models_", ()))
    }
