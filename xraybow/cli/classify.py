"""`xraybow classify`."""

from argparse import Namespace
from dataclasses import replace

from xraybow.classification import BagClassifier
from xraybow.cli import runs
from xraybow.datasets.results import write_scores
from xraybow.evaluation import rank_bags
from xraybow.extraction import parse_feature
from xraybow.models import save_model
from xraybow.scan import single_views


def run(options: Namespace) -> None:
    parse_feature(options.feature)
    folder, data = runs.output_folder(options), runs.open_data(options)
    singly = options.multiview == "single"
    model = BagClassifier(
        kernel=options.kernel,
        multiview="avg" if singly else options.multiview,
        **runs.training_settings(options, data),
    ).fit(data.train)
    runs.set_earlier_results_aside(folder)
    save_model(model, folder / "model.xbow")

    scans = list(data.test)
    if singly:
        scans = [replace(scan, name=scan.views[0].file_name) for scan in single_views(scans)]
    scores = model.decision_function(scans)
    write_scores(folder / "scores.csv", scans, model.classes_, scores)
    method = options.multiview if any(len(s.views) > 1 for s in scans) else "single view"
    ranked = {c: rank_bags(scans, column, c) for c, column in zip(model.classes_, scores.T)}
    runs.report(folder, options, data, scans, {method: ranked}, {method: ranked})
