"""`xraybow tune`."""

from argparse import Namespace

from xraybow._runtime import storage
from xraybow._runtime.model_files import save_model
from xraybow.cli import clean_bags, folders, runs, trials
from xraybow.cli.models import open_model
from xraybow.core.errors import InputError
from xraybow.core.scan import Dataset
from xraybow.report import operating_point
from xraybow.screening.thresholds import bags_needed

_RESULTS = ("model.xbow", "metrics.json")


def run(options: Namespace) -> None:
    if not (options.clean or options.data):
        raise InputError("tune needs the site's clean bags; give them with --clean FOLDER")
    model = open_model(options.model).set_params(n_jobs=options.jobs)
    folder = folders.output_folder(options, _RESULTS)
    data = Dataset("", model.classes_, (), ())
    if options.data:
        data = runs.load_data(options, training=False)
        data = data.select_views(range(model.input_spec_.views[1]))
    bags = clean_bags.Bags(data, *clean_bags.read_folders(options, model.input_spec_))
    bags = clean_bags.separated(options, bags, bags_needed(options.false_alarm_rate))

    clean = [*bags.clean, *(scan for scan in bags.data.train if scan.is_clean)]
    model.tune(clean, bags.data.train, options.false_alarm_rate)
    folders.set_aside(folder, _RESULTS)
    save_model(model, folder / "model.xbow")

    opening = trials.summary(options, model, trials.test(options, bags, model, model.classes_))
    point, thresholds = opening["operating_point"], opening["thresholds"]
    metrics = {"operating_point": point, "thresholds": thresholds}
    metrics["threshold_fit"] = trials.threshold_metrics(model)
    storage.write_json(folder / "metrics.json", metrics)
    print(f"\n{operating_point.text(point, thresholds, opening['notes'])}\n")
    print(f"The tuned model is {folder / 'model.xbow'}")
