"""The options of `predict`."""

import argparse
import math
from pathlib import Path

from xraybow.cli.options import shared


def add_commands(command: shared.AddCommand) -> None:
    predict = command("predict", "screen images, folders or multi-view sets with a saved model")
    predict.add_argument("model", type=Path, help="a model.xbow")
    predict.add_argument("inputs", type=Path, nargs="+", metavar="IMAGE_OR_FOLDER")
    shared.add_output(predict)
    predict.add_argument("--overlays", action="store_true", help="draw the alarms on each scan")
    predict.add_argument(
        "--labels",
        choices=["yolo", "voc", "coco"],
        help="write the confident boxes as a data set, to correct in an annotation tool",
    )
    predict.add_argument(
        "--tdr", action="store_true", help="write a DICOS Threat Detection Report for each bag"
    )
    predict.add_argument(
        "--watch", action="store_true", help="keep screening the folders' new files until stopped"
    )
    predict.add_argument(
        "--patience",
        type=shared.positive,
        default=10.0,
        metavar="SECONDS",
        help="how long --watch waits for the rest of a file or a bag (default: %(default)g)",
    )
    predict.add_argument(
        "--threshold",
        type=thresholds,
        action="extend",
        metavar="SCORE",
        help="flag above this, not the model's own: one for all classes, one for each as "
        "0.4,0.6, or some by name as gun=0.4,knife=0.6",
    )
    predict.add_argument(
        "--scale",
        type=shared.positive,
        metavar="S",
        help="the scans' resolution over the training scans': 0.5 if things are half as long",
    )
    predict.add_argument(
        "--min-score",
        type=shared.finite,
        default=-math.inf,
        metavar="SCORE",
        help="list no box below",
    )
    shared.add_jobs(predict)
    shared.add_cluster(predict)


def thresholds(text: str) -> list[tuple[str | None, float]]:
    """Each score, with the name of its class if that is given."""
    parts = [part.rpartition("=") for part in text.split(",")]
    try:
        return [(label.strip() or None, shared.finite(score)) for label, _, score in parts]
    except ValueError:
        raise argparse.ArgumentTypeError("must be like 0.4, or gun=0.4,knife=0.6") from None
