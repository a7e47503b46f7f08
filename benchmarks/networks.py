"""The networks' sizes beside the DOAM paper's Table 3, and a check that each one can learn."""

import time
from functools import partial

import numpy as np

from benchmarks.common import header, parts, real_data, row
from xraybow import load_dataset
from xraybow.baselines import inference, networks
from xraybow.baselines.detector import NetworkDetector
from xraybow.baselines.presets import Preset
from xraybow.baselines.published import COSTS
from xraybow.evaluation import rank_detections


def sizes() -> None:
    header("network", "parameters, M", "published", "G multiply-adds", "published")
    modules = (None, "se", "non-local", "da", "doam", "doam-released")
    for module, theirs in zip(modules, [*COSTS.values(), COSTS["SSD+DOAM"]]):
        body = networks.load_backbone("ssd", "vgg16", pretrained=False)
        network = networks.build("ssd", module, body, 5, []).eval()
        count = sum(each.numel() for each in network.parameters()) / 1e6
        work = inference.operations(network, np.zeros((300, 300, 3), np.uint8)) / 2e9
        row(
            [
                f"ssd+{module}" if module else "ssd",
                f"{count:.2f}",
                theirs[0],
                f"{work:.2f}",
                theirs[2],
            ]
        )


def fit(design: str, epochs: int, rate: float, backbone: str | None = None) -> None:
    """Train on 16 real images, and score those same images."""
    header("network", "backbone", "epochs", "mAP on its training images", "minutes")
    scans = load_dataset(real_data() / "opixray").train[::400][:16]
    start = time.perf_counter()
    preset = Preset(epochs, batch=4, rate=rate, decay=0, modern=True, distort=False)
    model = NetworkDetector(design, "doam", preset, backbone=backbone)
    model.fit(scans, set_thresholds=False)
    found = model.predict(scans)
    score = np.mean([rank_detections(scans, found, c).average_precision() for c in model.classes_])
    row(
        [
            f"{design}+doam",
            model.architecture_,
            epochs,
            100 * score,
            (time.perf_counter() - start) / 60,
        ]
    )


if __name__ == "__main__":
    fits = {"ssd": (30, 2e-4), "yolov3": (40, 5e-4, "none"), "fcos-light": (30, 5e-4)}
    parts({"sizes": sizes} | {name: partial(fit, name, *each) for name, each in fits.items()})
