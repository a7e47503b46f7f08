"""The options of the commands that fit a model."""

import argparse
from pathlib import Path

from xraybow.cli.options import shared


def add_commands(command: shared.AddCommand) -> None:
    classify = command("classify", "train and score a classifier of whole bags")
    shared.add_scoring(classify)
    _add_training(classify)
    _add_words(classify, "cspin")
    _add_effort(classify)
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
    shared.add_scoring(detect)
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
        type=shared.positive,
        metavar="MM",
        help="resolution of the search across the tunnel (default: 4)",
    )
    detect.add_argument(
        "--max-detections",
        type=shared.at_least(1),
        metavar="N",
        help="per class and scan",
    )
    detect.add_argument(
        "--from",
        dest="start_from",
        type=Path,
        metavar="MODEL",
        help="continue from this saved cascade, which is left as it is",
    )

    tune = command("tune", "set a saved model's thresholds on a site's own clean bags")
    tune.add_argument("model", type=Path, help="a model.xbow, which is left as it is")
    shared.add_clean_bags(tune)
    tune.add_argument(
        "--data",
        type=Path,
        metavar="PATH",
        help="a data set with threats, to share the rate among the classes and measure detection",
    )
    shared.add_unlabelled_clean(tune)
    shared.add_output(tune)
    shared.add_running(tune)
    shared.add_cluster(tune)

    benchmark = command("benchmark", "train or load several detectors, and compare them")
    shared.add_scoring(benchmark)
    shared.add_clean_bags(benchmark)
    benchmark.add_argument(
        "--methods",
        type=shared.name_list,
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
        type=shared.name_list,
        metavar="A,B",
        help="by a paired bootstrap (default: the best two)",
    )
    benchmark.add_argument("--preset", metavar="NAME", help="cpu or paper, for the networks")
    _add_budget(benchmark)


def _add_effort(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--effort",
        type=shared.positive,
        help="scales the training of learned words (default: 1; less without data)",
    )


def _add_budget(command: argparse.ArgumentParser) -> None:
    _add_effort(command)
    add = command.add_argument
    add("--epochs", type=shared.positive, help="of a network's training (default: the preset's)")
    add("--backbone", metavar="NAME", help="a timm model on Hugging Face, a folder, or none")


def _add_training(command: argparse.ArgumentParser) -> None:
    shared.add_clean_bags(command)
    add = command.add_argument
    add("--folds", type=shared.at_least(2), metavar="K", help="score all scans by cross-validation")
    add("--cache", type=Path, metavar="DIR", help="for features (default: ~/.cache/xraybow)")
    add("--no-cache", action="store_true", help="keep no features between runs")
    shared.add_cluster(command)


def _add_words(command: argparse._ActionsContainer, feature: str) -> None:
    add = command.add_argument
    add(
        "--feature",
        metavar="SPEC",
        help=f"such as heslap-sift,super-cspin (default: strip, or {feature} for k-means words)",
    )
    add("--words", type=shared.at_least(1), metavar="K", help="per vocabulary (default: 1000)")
    add(
        "--vocabulary",
        choices=["learned", "shared", "per-class"],
        help="words tuned on the labels; or from k-means, for all classes or for each as in the "
        "paper (default: learned, or shared if --feature is given)",
    )
    add("--C", type=shared.positive, help="the SVM's cost (default: chosen on held-out scans)")
    add(
        "--spacing",
        type=shared.at_least(1),
        metavar="PIXELS",
        help="between dense points (default: from the size of the objects)",
    )
