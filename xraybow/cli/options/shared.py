"""Options and value types that several commands take."""

import argparse
import math
from collections.abc import Callable
from pathlib import Path

AddCommand = Callable[[str, str], argparse.ArgumentParser]
"""Makes a subcommand from its name and its summary."""


def add_jobs(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--jobs",
        type=job_count,
        default=-1,
        metavar="N",
        help="threads (default: -1, one per core)",
    )


def add_running(command: argparse.ArgumentParser) -> None:
    add_jobs(command)
    command.add_argument("--seed", type=seed, default=0, metavar="N", help="default: 0")


def add_views(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--views", type=at_least(1), metavar="N", help="use only the first N views"
    )


def add_output(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--out", type=Path, metavar="DIR", help="for the results (default: a new one in runs/)"
    )


def add_cluster(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--scheduler", metavar="ADDRESS", help="work on the scans with this Dask cluster"
    )


def add_unlabelled_clean(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--unlabelled-clean",
        action="store_true",
        help="images of the data set that have no annotation are clean bags",
    )


def add_clean_bags(command: argparse.ArgumentParser) -> None:
    for name, meaning in (
        ("--clean", "bags without a threat, which need no annotations"),
        ("--clean-test", "clean bags that only measure the rate (default: a fifth of the others)"),
    ):
        command.add_argument(
            name, type=Path, action="append", metavar="FOLDER", help=f"{meaning}; repeatable"
        )
    command.add_argument(
        "--false-alarm-rate",
        type=rate,
        default=0.05,
        metavar="RATE",
        help="the share of clean bags that may be stopped for any reason (default: %(default)s)",
    )


def add_scoring(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("--data", type=Path, metavar="PATH", help="a data set (default: simulated bags)")
    add_unlabelled_clean(command)
    add_output(command)
    add_views(command)
    add("--classes", type=name_list, metavar="A,B", help="default: all")
    add(
        "--overlays",
        type=at_least(0),
        default=8,
        metavar="N",
        help="test scans, misses and false alarms to draw (default: %(default)s)",
    )
    add_running(command)


def at_least(least: int) -> Callable[[str], int]:
    def integer(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"must be at least {least}")
        return int(text)

    return integer


def job_count(text: str) -> int:
    return -1 if text == "-1" else at_least(1)(text)


def seed(text: str) -> int:
    return at_least(0)(text) % 2**32


def positive(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError("must be a positive number")
    return float(text)


def rate(text: str) -> float:
    if not 0 < float(text) < 1:
        raise argparse.ArgumentTypeError("must lie between 0 and 1, as 0.05 does for 5%")
    return float(text)


def finite(text: str) -> float:
    if not math.isfinite(float(text)):
        raise argparse.ArgumentTypeError("must be a number")
    return float(text)


def name_list(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]
