"""The options of `predict`."""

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
        "--threshold",
        type=shared.finite,
        metavar="SCORE",
        help="flag above this, not the model's own",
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
