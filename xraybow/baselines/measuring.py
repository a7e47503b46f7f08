"""Training and testing one method, each in a process of its own so that its memory is its own."""

import multiprocessing
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from typing import Any

from xraybow._runtime.model_files import load_model, save_model
from xraybow._runtime.parallel import progress_bars, single_threaded_libraries
from xraybow.core.errors import InputError
from xraybow.core.scan import Dataset, Scan
from xraybow.datasets.results import write_detections
from xraybow.detection import Detector

_TIMED_SCANS = 20


def isolated(work: Callable[..., dict[str, Any]], *arguments: Any) -> dict[str, Any]:
    """Call `work` in a new process."""
    # A spawned process would count this one's size towards its peak.
    context = multiprocessing.get_context("spawn" if sys.platform == "win32" else "forkserver")
    with ProcessPoolExecutor(1, context) as pool:
        try:
            return pool.submit(work, *arguments).result()
        except BrokenProcessPool as error:
            raise InputError(
                "the method's process was killed, perhaps for lack of memory"
            ) from error


def train(model: Detector, data: Dataset, path: Path) -> dict[str, Any]:
    """Fit and save the model. The time of a resumed fit is not known."""
    checkpoints = path.with_name(".checkpoints")
    resumed, start = checkpoints.exists(), time.perf_counter()
    with progress_bars():
        model.fit(data.train, checkpoints=checkpoints)
    seconds = time.perf_counter() - start
    save_model(model, path)
    return {"training_s": None if resumed else seconds, "training_mb": _peak_megabytes()}


def test(path: Path, data: Dataset, detections: Path, n_jobs: int) -> dict[str, Any]:
    """Write the saved model's detections, and time it from decoded images on one thread."""
    model = load_model(path)
    if not isinstance(model, Detector):
        raise InputError(f"{path}: holds a {type(model).__name__}, not a detector")
    with progress_bars():
        found = model.set_params(n_jobs=n_jobs).detect_all(data.test)
    write_detections(detections, data, [d for d in found if d.label in data.classes])
    megabytes, times = _peak_megabytes(), []
    sample = data.test[:: max(len(data.test) // _TIMED_SCANS, 1)]
    with single_threaded_libraries():
        for scan in map(Scan.in_memory, sample):
            start = time.perf_counter()
            model.detect(scan)
            times.append(time.perf_counter() - start)
    parameters, operations = zip(*(model.cost(scan.views[0]) for scan in sample[:5]))
    return {
        "parameters": parameters[0],
        "size_mb": path.stat().st_size / 1e6,
        "gflops": operations[0] and statistics.mean(each or 0 for each in operations) / 1e9,
        "latency_ms": 1000 * statistics.median(times),
        "testing_mb": megabytes,
    }


def _peak_megabytes() -> float | None:
    if sys.platform == "win32":
        return None
    import resource

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak * (1 if sys.platform == "darwin" else 1024) / 1e6
