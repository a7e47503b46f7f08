"""`xraybow classify`."""

from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from sklearn.base import clone

from xraybow._runtime.model_files import save_model
from xraybow.classification import BagClassifier
from xraybow.cli import folders, reporting, runs
from xraybow.core.scan import Scan, single_views
from xraybow.datasets.results import write_scores
from xraybow.evaluation import rank_bags


def run(options: Namespace) -> None:
    singly = options.multiview == "single"
    model = BagClassifier(
        kernel=options.kernel,
        multiview="avg" if singly else options.multiview,
        cache=runs.cache_folder(options),
        **runs.word_settings(options) | runs.common_settings(options),
    )
    folder, data = folders.output_folder(options, reporting.REPORT), runs.open_data(options)
    model.fit(data.train)
    folders.set_aside(folder, reporting.REPORT + reporting.TRAINED)
    save_model(model, folder / "model.xbow")

    scans: list[Scan] = []

    def test(fitted: BagClassifier, bags: Sequence[Scan]) -> np.ndarray:
        if singly:
            bags = [replace(scan, name=scan.views[0].file_name) for scan in single_views(bags)]
        scans.extend(bags)
        return fitted.decide_counts(fitted.count(bags))

    if options.folds:
        blank = clone(model).set_params(classes=model.classes_)
        scores = np.vstack([test(blank.fit(a), b) for a, b in runs.folds(options, data)])
    else:
        scores = test(model, data.test)
    write_scores(folder / "scores.csv", scans, model.classes_, scores)
    method = options.multiview if any(len(s.views) > 1 for s in scans) else "single view"
    ranked = {method: {c: rank_bags(scans, each, c) for c, each in zip(model.classes_, scores.T)}}
    reporting.report(folder, options, replace(data, test=tuple(scans)), ranked, ranked)
