"""Every option. This imports nothing heavy, so that `--help` is quick."""

import argparse
import math
from collections.abc import Callable
from pathlib import Path

from xraybow import __version__


def parser() -> argparse.ArgumentParser:
    root = argparse.ArgumentParser(
        prog="xraybow", description="Find threats in baggage X-ray scans."
    )
    root.add_argument("--version", action="version", version=f"xraybow {__version__}")
    commands = root.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary)

    classify = command("classify", "train and score a classifier of whole bags")
    _add_scoring(classify)
    _add_training(classify, "cspin")
    classify.add_argument(
        "--multiview",
        choices=["max", "avg", "bag", "single"],
        default="avg",
        help="join the views' scores by max or avg, score the bag's summed histogram, or judge "
        "each view singly (default: %(default)s)",
    )
    classify.add_argument(
        "--kernel",
        choices=["intersection", "chi-square", "jensen-shannon", "linear", "rbf"],
        default="intersection",
        help="default: %(default)s",
    )

    detect = command("detect", "train and score a detector that draws boxes")
    _add_scoring(detect)
    _add_training(detect, "sift+cspin")
    detect.add_argument(
        "--method",
        choices=["ess"],
        default="ess",
        help="ess: a structural SVM with efficient subwindow search",
    )
    detect.add_argument(
        "--search",
        choices=["exact", "approximate", "single"],
        default="exact",
        help="search all views at once, by the paper's approximation, or each singly "
        "(default: %(default)s)",
    )
    detect.add_argument(
        "--step-mm",
        type=_positive,
        metavar="MM",
        help="resolution of the search across the tunnel (default: 4)",
    )
    detect.add_argument(
        "--max-detections",
        type=_at_least(1),
        metavar="N",
        help="per class and scan (default: two more than any training view holds)",
    )
    detect.add_argument(
        "--false-alarm-rate",
        type=float,
        metavar="RATE",
        help="fit and store the threshold that flags this share of clean bags, such as 0.05",
    )

    evaluate = command("evaluate", "score a detections file against a data set's test split")
    _add_scoring(evaluate)
    evaluate.add_argument(
        "--detections", type=Path, required=True, metavar="FILE", help="a COCO results list"
    )

    simulate = command("simulate", "write a set of simulated four-view bags")
    simulate.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new folder")
    simulate.add_argument("--train", type=_at_least(0), metavar="N", help="bags (default: 150)")
    simulate.add_argument("--test", type=_at_least(0), metavar="N", help="bags (default: 80)")
    _add_running(simulate)

    calibrate = command("calibrate", "fit a scanner's geometry to markers seen in every view")
    calibrate.add_argument("markers", type=Path, help="CSV with view, x_mm, y_mm, column, row")
    calibrate.add_argument(
        "--out",
        type=Path,
        default=Path("geometry.json"),
        metavar="FILE",
        help="default: %(default)s",
    )
    calibrate.add_argument(
        "--belt-axis",
        choices=["rows", "columns"],
        default="rows",
        help="the image coordinate that runs along the belt (default: %(default)s)",
    )
    calibrate.add_argument(
        "--mm-per-line", type=_positive, metavar="MM", help="belt travel per image line, if known"
    )
    calibrate.add_argument(
        "--tunnel",
        type=float,
        nargs=4,
        metavar=("X0", "Y0", "X1", "Y1"),
        help="where objects can lie, in mm (default: the markers' extent, half as large again)",
    )
    return root


def _add_running(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--jobs", type=_jobs, default=-1, metavar="N", help="threads (default: -1, one per core)"
    )
    command.add_argument("--seed", type=_seed, default=0, metavar="N", help="default: 0")


def _add_scoring(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("--data", type=Path, metavar="PATH", help="a data set (default: simulated bags)")
    add("--out", type=Path, metavar="DIR", help="for the results (default: a new one in runs/)")
    add("--views", type=_at_least(1), metavar="N", help="use only the first N views")
    add("--classes", type=_names, metavar="A,B", help="default: all")
    add(
        "--overlays",
        type=_at_least(0),
        default=8,
        metavar="N",
        help="test scans to draw (default: %(default)s)",
    )
    _add_running(command)


def _add_training(command: argparse.ArgumentParser, feature: str) -> None:
    add = command.add_argument
    add(
        "--feature",
        default=feature,
        metavar="SPEC",
        help="such as heslap-sift+cspin,super-cspin (default: %(default)s)",
    )
    add("--words", type=_at_least(1), metavar="K", help="per vocabulary (default: 1000)")
    add(
        "--vocabulary",
        choices=["shared", "per-class"],
        default="shared",
        help="one for all classes, or one each as in the paper (default: %(default)s)",
    )
    add("--C", type=_positive, help="the SVM's cost (default: chosen on held-out scans)")
    add(
        "--spacing",
        type=_at_least(1),
        metavar="PIXELS",
        help="between dense points (default: from the size of the objects)",
    )


def _at_least(least: int) -> Callable[[str], int]:
    def integer(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"must be at least {least}")
        return int(text)

    return integer


def _jobs(text: str) -> int:
    return -1 if text == "-1" else _at_least(1)(text)


def _seed(text: str) -> int:
    return _at_least(0)(text) % 2**32


def _positive(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError("must be a positive number")
    return float(text)


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]
