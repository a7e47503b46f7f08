"""`xraybow classify`."""

from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from sklearn.base import clone

from xraybow._runtime.model_files import save_model
from xraybow._runtime.parallel import parallel_map
from xraybow.classification import BagClassifier
from xraybow.cli import clean_bags, folders, reporting, runs, trials
from xraybow.cli.trials import Outcome
from xraybow.core.scan import Scan, class_names, single_views
from xraybow.datasets.results import write_scores
from xraybow.evaluation import rank_bags
from xraybow.screening.thresholds import NO_SCORE


def run(options: Namespace) -> None:
    singly = options.multiview == "single"
    model = BagClassifier().set_params(
        kernel=options.kernel,
        multiview="avg" if singly else options.multiview,
        effort=runs.effort(options),
        cache=runs.cache_folder(options),
        **runs.word_settings(options) | runs.common_settings(options),
    )
    folder, bags = folders.output_folder(options, reporting.REPORT), clean_bags.open_bags(options)
    with folders.checkpoints(folder) as checkpoints:
        model.fit(bags.data.train, None, checkpoints, bags.clean)
        model.class_ids_ = runs.class_ids(model.classes_, bags.data)
        folders.set_aside(folder, reporting.REPORT + reporting.TRAINED)
        save_model(model, folder / "model.xbow")

    held = class_names(bags.data.test)
    unlearned = (label for label in runs.scored_classes(options, bags.data) if label in held)
    classes = list(dict.fromkeys([*model.classes_, *unlearned]))
    trial = trials.test(options, bags, model, classes, lambda scans, _: clone(model).fit(scans))
    outcomes = trial.tested + trial.clean
    if singly:
        outcomes = [view for outcome in outcomes for view in _by_view(outcome)]
    scans = [outcome.scan for outcome in outcomes]
    rows = parallel_map(lambda outcome: _scores(outcome, classes), outcomes, options.jobs)
    scores = np.array(rows)
    write_scores(folder / "scores.csv", scans, classes, scores)
    method = options.multiview if any(len(scan.views) > 1 for scan in scans) else "single view"
    rankings = {label: rank_bags(scans, column, label) for label, column in zip(classes, scores.T)}
    reporting.report(
        folder,
        options,
        replace(bags.data, test=tuple(scans)),
        {method: rankings},
        extra={"threshold_fit": trials.threshold_metrics(model)},
        explain=trials.explainer(outcomes, model),
        **trials.summary(options, model, trial),
    )


def _by_view(outcome: Outcome) -> list[Outcome]:
    """Each view as a scan of its own, which has no scores yet."""
    unscored = replace(outcome.verdict, scores={})
    views: list[Scan] = single_views([outcome.scan])
    return [Outcome(replace(v, name=v.views[0].file_name), outcome.model, unscored) for v in views]


def _scores(outcome: Outcome, classes: Sequence[str]) -> list[float]:
    """AP counts every test scan, also one that `predict` would refuse, and every class."""
    scan, model, verdict = outcome
    scores = verdict.scores or dict(zip(model.classes_, model.assess(scan)[0]))
    return [NO_SCORE if (score := scores.get(label)) is None else score for label in classes]
