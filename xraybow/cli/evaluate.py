"""`xraybow evaluate`."""

from argparse import Namespace

from xraybow.cli import folders, reporting, runs
from xraybow.datasets.results import read_detections


def run(options: Namespace) -> None:
    folder = folders.output_folder(options, reporting.REPORT)
    data = runs.open_data(options, training=False)
    classes = runs.scored_classes(options, data)
    found = {"detections": read_detections(options.detections, data)}
    folders.set_aside(folder, reporting.REPORT)
    reporting.report_detections(folder, options, data, classes, found)
