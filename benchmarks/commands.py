"""Every command as a user types it: cold, warm, and on ten times as much."""

import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path

import cv2
import numpy as np

from benchmarks.common import command_cost, header, parts, real_data, row
from xraybow.core.geometry import Geometry
from xraybow.core.scan import Scan, View
from xraybow.datasets import multiview
from xraybow.simulation import simulate_dataset

_TRAIN, _TEST, _SEED = 60, 30, 78
_GROWTHS = ("images", "pixels", "classes")
_scratch = tempfile.TemporaryDirectory()
_ROOT = Path(_scratch.name)


@cache
def data_set(growth: str | None) -> Path:
    """Simulated single views on disk, with ten times the images, pixels or classes."""
    more, zoom, kinds = (10 if growth == each else 1 for each in _GROWTHS)
    zoom **= 0.5

    def changed(number: int, scan: Scan) -> Scan:
        view = scan.views[0]
        objects = tuple(
            replace(o, label=f"{o.label}-{number % kinds}", box=(*np.multiply(o.box, zoom),))
            for o in view.objects
        )

        def load(_bands: object) -> dict[str, np.ndarray]:
            return {"colour": cv2.resize(view.image(), None, fx=zoom, fy=zoom)}

        return Scan(scan.name, (View(view.file_name, load, objects=objects),), Geometry())

    data, folder = simulate_dataset(_TRAIN * more, _TEST * more, _SEED), _ROOT / str(growth)
    train, test = (tuple(changed(*x) for x in enumerate(s)) for s in (data.train, data.test))
    multiview.write(replace(data, classes=(), train=train, test=test), folder)
    return folder


def tenfold() -> None:
    """Later commands use the results of the first."""
    commands = {
        "`detect --effort 0.1`": "detect --data {data} --effort 0.1 --out .",
        "`detect --method ess`": "detect --data {data} --method ess",
        "`classify`": "classify --data {data}",
        "`predict`, every image": "predict {first}/model.xbow {data}/images",
        "`evaluate`": "evaluate --data {data} --detections {first}/detections.json",
        "`benchmark --model`": "benchmark --data {data} --model cascade={first}/model.xbow",
        "`inspect`": "inspect {data}",
    }
    header("command", "cold, s", "warm, s", "MB", *(f"10x {g}: time, memory" for g in _GROWTHS))
    for number, (title, command) in enumerate(commands.items()):

        def run(growth: str | None, cold: bool = False) -> tuple[float, float]:
            outs = [_ROOT / f"out-{growth}-{k}" for k in (0, number)]  # noqa: B023
            typed = command.format(data=data_set(growth), first=outs[0])  # noqa: B023
            return command_cost(typed, outs[1], cold)

        cold, larger = run(None, cold=True)[0], [run(growth) for growth in _GROWTHS]
        seconds, megabytes = run(None)
        ratios = (f"{s / seconds:.1f}x, {mb / megabytes:.1f}x" for s, mb in larger)
        row([title, cold, seconds, megabytes, *ratios])


def usual() -> None:
    """Later commands use the model of the first. `tenfold` has the cold times of training."""
    first, bag = _ROOT / "usual-0", real_data() / "clean-bags/N0000001.jpg"
    training = {
        "`detect --data sixray`": f"detect --data {real_data() / 'sixray'} --out .",
        "`detect --method ess`": "detect --method ess",
        "`classify --multiview bag`": "classify --multiview bag",
    }
    quick = {
        "`--help`": "--help",
        "`predict` on one image": f"predict {first}/model.xbow {bag}",
        "`simulate --train 20 --test 8`": "simulate --out bags --train 20 --test 8",
        "`calibrate`, nine views": f"calibrate {real_data() / 'nine-view/beads.csv'}",
    }
    header("command", "cold, s", "warm, s", "MB")
    for number, (title, command) in enumerate((training | quick).items()):
        out = _ROOT / f"usual-{number}"
        if title in quick:
            warm = min(command_cost(command, out) for _ in range(3))
            row([title, command_cost(command, out, cold=True)[0], *warm])
        else:
            row([title, "", *command_cost(command, out)])


if __name__ == "__main__":
    parts({"usual": usual, "tenfold": tenfold})
