"""The cascade's speed against YOLO11n, under OpenVINO and ONNX Runtime.

Both sides start from a decoded image, on one thread. YOLO11n has untrained weights, which take
the same time, and is spared its non-maximum suppression.
"""

import contextlib
import os
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import cv2
import numpy as np

from benchmarks.cascade import dataset, trained
from benchmarks.common import header, parts, real_data, row, timed
from xraybow._runtime.parallel import single_threaded_libraries
from xraybow.core.scan import as_scans
from xraybow.datasets.images import read_image
from xraybow.detection.cascade.config import PRESETS

_WIDTH, _HEIGHT = 640, 512
_ROUNDS = 5


def rivals(folder: Path) -> dict[str, Callable[[np.ndarray], object]]:
    """Each runtime at its default precision, which for OpenVINO is bfloat16 where it can be."""
    os.environ |= {"YOLO_OFFLINE": "1", "YOLO_CONFIG_DIR": str(folder)}
    import onnxruntime
    import openvino
    import torch
    from ultralytics.nn.tasks import DetectionModel

    network = DetectionModel("yolo11n.yaml", nc=5, verbose=False).eval().fuse(verbose=False)
    network.model[-1].export, network.model[-1].format = True, "onnx"
    path = str(folder / "yolo11n.onnx")
    example = torch.zeros(1, 3, _HEIGHT, _WIDTH)
    torch.onnx.export(network, (example,), path, input_names=["images"], dynamo=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    settings = {"INFERENCE_NUM_THREADS": 1, "PERFORMANCE_HINT": "LATENCY"}
    request = openvino.Core().compile_model(path, "CPU", settings).create_infer_request()

    def tensor(image: np.ndarray) -> np.ndarray:
        return cv2.dnn.blobFromImage(image, 1 / 255, (_WIDTH, _HEIGHT))

    return {
        "OpenVINO": lambda image: request.infer([tensor(image)], share_inputs=True),
        "ONNX Runtime": lambda image: session.run(None, {"images": tensor(image)}),
    }


def mean_times(methods: Sequence[tuple[Callable, Sequence]]) -> np.ndarray:
    """In ms an image. The methods take turns, so that a noisy host treats them alike."""

    def once(work: Callable, items: Sequence) -> float:
        return timed(lambda: [work(item) for item in items], 1)[0] / len(items)

    return np.min([[once(*method) for method in methods] for _ in range(_ROUNDS)], axis=0)


def speed() -> None:
    opixray, contest = (dataset(name).test for name in ("opixray", "contest"))
    bags = [read_image(path) for path in sorted((real_data() / "clean-bags").glob("*.jpg"))]
    cases = [
        *(("OPIXray", "opixray", preset, opixray[::40]) for preset in PRESETS),
        ("the contest set", "contest", "default", contest[::6]),
        ("heavy clean bags, 1000x1200", "sixray", "default", as_scans(bags)),
    ]
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(sys.stderr):
        others = rivals(Path(folder))
    header("images", "preset", "ms", *(f"YOLO11n, {name}, ms" for name in others), "ratio")
    for title, name, preset, scans in cases:
        model = trained(f"{name}-{preset}", dataset(name).train, preset=preset)
        images = [scan.views[0].image() for scan in scans]
        methods = [(model.detect, as_scans(images)), *((work, images) for work in others.values())]
        with single_threaded_libraries():
            ours, *theirs = mean_times(methods).tolist()
        row([title, f"`{preset}`", ours, *theirs, f"{min(theirs) / ours:.1f}x"])


if __name__ == "__main__":
    parts({"speed": speed})
