"""The options of the commands that judge detections and labels."""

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
