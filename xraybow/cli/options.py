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
    _add_training(classify)
    _add_words(classify, "cspin")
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
    _add_training(detect)
    detect.add_argument(
        "--method",
        metavar="NAME",
        help="cascade (the default); ess, the paper's structural SVM; hog; or a network (ssd, "
        "yolov3, fcos, fcos-light) with or without a module, as in fcos+doam",
    )
    detect.add_argument(
        "--preset",
        metavar="NAME",
        help="default or fast for the cascade; cpu or paper for networks",
    )
    _add_budget(detect)
    _add_words(detect.add_argument_group("for ess, which these select"), "sift+cspin")
    detect.add_argument(
        "--search",
        choices=["exact", "approximate", "single"],
        help="search all views at once, by the paper's approximation (ess), or each singly "
        "(default: exact)",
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
        help="per class and scan",
    )
    detect.add_argument(
        "--false-alarm-rate",
        type=float,
        metavar="RATE",
        help="the share of clean bags that each class's alarm threshold flags (default: 0.01)",
    )

    predict = command("predict", "screen images, folders or multi-view sets with a saved model")
    predict.add_argument("model", type=Path, help="a model.xbow")
    predict.add_argument("inputs", type=Path, nargs="+", metavar="IMAGE_OR_FOLDER")
    _add_output(predict)
    predict.add_argument("--overlays", action="store_true", help="draw the alarms on each scan")
    predict.add_argument(
        "--threshold", type=_finite, metavar="SCORE", help="flag above this, not the model's own"
    )
    predict.add_argument(
        "--min-score", type=_finite, default=-math.inf, metavar="SCORE", help="list no box below"
    )
    _add_jobs(predict)
    _add_cluster(predict)

    inspect = command("inspect", "count a data set's scans and boxes, and list its problems")
    inspect.add_argument("data", type=Path, metavar="PATH")
    inspect.add_argument("--json", action="store_true", help="print JSON instead of a table")
    _add_output(inspect)
    _add_running(inspect)

    benchmark = command("benchmark", "train or load several detectors, and compare them")
    _add_scoring(benchmark)
    benchmark.add_argument(
        "--methods",
        type=_names,
        metavar="A,B",
        help="to train, named as for detect (default: cascade,cascade-fast,ess, unless models or "
        "detections are given)",
    )
    for name, meaning in (
        ("--model", "a saved model"),
        ("--detections", "a COCO results list, or a folder of det_test_<Class>.txt"),
    ):
        benchmark.add_argument(
            name, action="append", default=[], metavar="[NAME=]PATH", help=f"{meaning}; repeatable"
        )
    benchmark.add_argument(
        "--compare",
        type=_names,
        metavar="A,B",
        help="by a paired bootstrap (default: the best two)",
    )
    benchmark.add_argument("--preset", metavar="NAME", help="cpu or paper, for the networks")
    _add_budget(benchmark)

    evaluate = command("evaluate", "score a detections file against a data set's test split")
    _add_scoring(evaluate)
    evaluate.add_argument(
        "--detections",
        type=Path,
        required=True,
        metavar="FILE",
        help="a COCO results list, or a folder of det_test_<Class>.txt",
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


def _add_jobs(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--jobs", type=_jobs, default=-1, metavar="N", help="threads (default: -1, one per core)"
    )


def _add_running(command: argparse.ArgumentParser) -> None:
    _add_jobs(command)
    command.add_argument("--seed", type=_seed, default=0, metavar="N", help="default: 0")


def _add_output(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--out", type=Path, metavar="DIR", help="for the results (default: a new one in runs/)"
    )


def _add_cluster(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--scheduler", metavar="ADDRESS", help="work on the scans with this Dask cluster"
    )


def _add_budget(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("--effort", type=_positive, help="scales the cascade's training (default: 1)")
    add("--epochs", type=_positive, help="of a network's training (default: the preset's)")
    add("--backbone", metavar="NAME", help="a timm model on Hugging Face, a folder, or none")


def _add_scoring(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("--data", type=Path, metavar="PATH", help="a data set (default: simulated bags)")
    _add_output(command)
    add("--views", type=_at_least(1), metavar="N", help="use only the first N views")
    add("--classes", type=_names, metavar="A,B", help="default: all")
    add(
        "--overlays",
        type=_at_least(0),
        default=8,
        metavar="N",
        help="test scans, misses and false alarms to draw (default: %(default)s)",
    )
    _add_running(command)


def _add_training(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("--folds", type=_at_least(2), metavar="K", help="score all scans by cross-validation")
    add("--cache", type=Path, metavar="DIR", help="for features (default: ~/.cache/xraybow)")
    add("--no-cache", action="store_true", help="keep no features between runs")
    _add_cluster(command)


def _add_words(command: argparse._ActionsContainer, feature: str) -> None:
    add = command.add_argument
    add("--feature", metavar="SPEC", help=f"such as heslap-sift,super-cspin (default: {feature})")
    add("--words", type=_at_least(1), metavar="K", help="per vocabulary (default: 1000)")
    add(
        "--vocabulary",
        choices=["shared", "per-class"],
        help="one for all classes, or one each as in the paper (default: shared)",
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


def _finite(text: str) -> float:
    if not math.isfinite(float(text)):
        raise argparse.ArgumentTypeError("must be a number")
    return float(text)


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]
