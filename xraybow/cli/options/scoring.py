"""The options of the commands that judge detections and labels."""

import argparse
from pathlib import Path

from xraybow.cli.options import shared

AUDIT_EFFORT = 0.4  # clear errors need no finely trained detector


def add_commands(command: shared.AddCommand) -> None:
    evaluate = command("evaluate", "score a detections file against a data set's test split")
    shared.add_scoring(evaluate)
    evaluate.add_argument(
        "--detections",
        type=Path,
        required=True,
        metavar="FILE",
        help="a COCO results list, predict's detections.csv, or a folder of det_test_<Class>.txt",
    )
    evaluate.add_argument(
        "--iou",
        type=overlap,
        default=0.5,
        help="the overlap with a true box that makes a detection correct (default: %(default)s)",
    )

    audit = command("audit", "find bad labels, from the detections of models that never saw them")
    add = audit.add_argument
    add("--data", type=Path, metavar="PATH", help="a data set (default: simulated bags)")
    shared.add_unlabelled_clean(audit)
    shared.add_output(audit)
    shared.add_views(audit)
    add("--classes", type=shared.name_list, metavar="A,B", help="default: all")
    add("--folds", type=shared.at_least(2), default=2, metavar="K", help="default: %(default)s")
    add("--method", default="cascade", metavar="NAME", help="as for detect (default: %(default)s)")
    add(
        "--effort",
        type=shared.positive,
        help=f"scales the cascade's training (default: {AUDIT_EFFORT})",
    )
    add(
        "--crops",
        type=shared.at_least(0),
        default=100,
        metavar="N",
        help="suspects to show on the page (default: %(default)s)",
    )
    trained_or_given = audit.add_mutually_exclusive_group()
    trained_or_given.add_argument(
        "--clean",
        type=Path,
        action="append",
        metavar="FOLDER",
        help="bags that are believed to hold no threat, to check too; repeatable",
    )
    trained_or_given.add_argument(
        "--detections",
        type=Path,
        metavar="FILE",
        help="train nothing, and use those of an earlier audit or of detect --folds",
    )
    audit.set_defaults(clean_test=None)
    shared.add_running(audit)
    shared.add_cluster(audit)


def overlap(text: str) -> float:
    if not 0 < float(text) <= 1:
        raise argparse.ArgumentTypeError("must be above 0 and at most 1, such as 0.75")
    return float(text)
