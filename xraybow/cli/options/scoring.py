"""The options of the commands that judge detections and labels."""

import argparse
from pathlib import Path

from xraybow.cli.options import shared


def add_commands(command: shared.AddCommand) -> None:
    evaluate = command("evaluate", "score a detections file against a data set's test split")
    shared.add_scoring(evaluate)
    evaluate.add_argument(
        "--detections",
        type=Path,
        required=True,
        metavar="FILE",
        help="a COCO results list, or a folder of det_test_<Class>.txt",
    )
    evaluate.add_argument(
        "--iou",
        type=overlap,
        default=0.5,
        help="the overlap with a true box that makes a detection correct (default: %(default)s)",
    )


def overlap(text: str) -> float:
    if not 0 < float(text) <= 1:
        raise argparse.ArgumentTypeError("must be above 0 and at most 1, such as 0.75")
    return float(text)
