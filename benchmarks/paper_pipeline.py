"""The paper's detector and classifier on OPIXray, with k-means words and with learned ones."""

import csv
import json
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.common import command_cost, header, parts, real_data, row
from xraybow import load_dataset
from xraybow.report.table import percent

_RESULTS = Path("runs/paper-pipeline").absolute()


def measure(name: str, command: str, data: Path | None = None) -> None:
    out = _RESULTS / name
    typed = f"{command} --data {data or real_data() / 'opixray'} --out ."
    seconds, megabytes = command_cost(typed, out)
    metrics = json.loads((out / "metrics.json").read_text())
    overall = percent(metrics["map"], metrics["intervals"]["map"])
    by_class = (100 * ap for ap in metrics["ap"].values())
    header("command", "mAP", *metrics["ap"], "minutes", "GB")
    row([f"`{command}`", overall, *by_class, seconds / 60, megabytes / 1000])


def bag_labels() -> None:
    """The same images and splits, as tables of the classes in each bag."""
    data = load_dataset(real_data() / "opixray")
    with tempfile.TemporaryDirectory() as folder:
        for split, scans in (("train", data.train), ("test", data.test)):
            Path(folder, split).mkdir()
            with open(Path(folder, split, "_classes.csv"), "w", newline="") as table:
                write = csv.writer(table).writerow
                write(["filename", *data.classes])
                for scan in scans:
                    image = scan.views[0].files["colour"]
                    Path(folder, split, image.name).symlink_to(image.absolute())
                    write([image.name, *(int(bool(scan.holds(c))) for c in data.classes)])
        measure("bag-labels", "classify", Path(folder))


if __name__ == "__main__":
    commands = {
        "ess": "detect --method ess",
        "ess-k-means": "detect --feature sift+cspin",
        "classify": "classify",
        "classify-k-means": "classify --feature cspin",
    }
    studies = {name: partial(measure, name, command) for name, command in commands.items()}
    parts(studies | {"bag-labels": bag_labels})
