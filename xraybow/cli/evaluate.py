"""`xraybow evaluate`."""

from argparse import Namespace

from xraybow.cli import runs
from xraybow.datasets.results import read_detections
from xraybow.errors import choose


def run(options: Namespace) -> None:
    folder, data = runs.output_folder(options), runs.open_data(options)
    for label in options.classes or ():
        choose("class", label, dict.fromkeys(data.classes))
    found = {"detections": read_detections(options.detections, data.test, data.classes)}
    runs.set_earlier_results_aside(folder, trained=False)
    runs.report_detections(folder, options, data, options.classes or data.classes, found)
