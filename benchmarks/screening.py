"""Verdicts on real bags: `python -m benchmarks.screening [--command classify] [OPTIONS]`.

For each seed it runs `xraybow detect`, or `classify`, on `screening/`, then screens the clean test
bags with each test threat projected into several of them.
"""

import argparse
import contextlib
import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import xraybow
from benchmarks.common import header, real_data, row
from xraybow import cli
from xraybow.evaluation.operating_point import measure
from xraybow.screening.inputs import clean_scans
from xraybow.screening.projected import project_threats

PROJECTIONS = 6  # of each test threat


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--command", choices=["detect", "classify"], default="detect")
    parser.add_argument("--seeds", default="0,1,2")
    parser.add_argument("--out", type=Path, help="keep each seed's results in a folder here")
    options, passed_on = parser.parse_known_args()
    root = real_data() / "screening"
    data = xraybow.load_dataset(root / "threats")
    clean = clean_scans([root / "clean-test"], data.test)
    projected = project_threats(data.test, clean, data.classes, PROJECTIONS * len(data.test))
    folders = {"--data": "threats", "--clean": "clean-train", "--clean-test": "clean-test"}
    command = [options.command, *(f"{option}={root / name}" for option, name in folders.items())]

    titles = (f"projected {label} flagged, %" for label in data.classes)
    header("seed", "clean bags stopped, %", "threat bags flagged, %", *titles, "mAP", "minutes")
    rows = []
    for seed in options.seeds.split(","):
        with tempfile.TemporaryDirectory() as scratch, contextlib.redirect_stdout(sys.stderr):
            out, start = (options.out or Path(scratch)) / seed, time.perf_counter()
            if cli.main([*command, f"--seed={seed}", f"--out={out}", *passed_on]):
                sys.exit(1)
            minutes = (time.perf_counter() - start) / 60
            metrics = json.loads((out / "metrics.json").read_text())
            verdicts = xraybow.load_model(out / "model.xbow").screen(projected)
        point, by_class = metrics["operating_point"], measure(projected, verdicts, data.classes)
        shares = [point["false_alarm_rate"], point["detection_rate"]]
        shares += (by_class["classes"][label]["detection_rate"] for label in data.classes)
        rows.append([*(100 * share for share in (*shares, metrics["map"])), minutes])
        row([seed, *rows[-1]])
    row(["mean", *np.mean(rows, axis=0)])


if __name__ == "__main__":
    main()
