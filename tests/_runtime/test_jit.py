"""With `NUMBA_DISABLE_JIT=1`, compiled functions run as plain Python and give the same results."""

import os
import subprocess
import sys

import numpy as np
import pytest

from xraybow import features, imaging, kernels, search, simulation
from xraybow.detection.ess.problem import Example, LocalisationProblem
from xraybow.encoding.part_words import ByteGrids, PartWords
from xraybow.ssvm import NSlackSVM
from xraybow.svm import KernelSVM


def results():
    """Small calls that reach every intrinsic."""
    rng = np.random.default_rng(0)
    image = rng.integers(0, 256, (8, 8, 3), np.uint8).repeat(4, axis=0).repeat(4, axis=1)
    for detector in ("harris", "hessian-affine", "super"):
        yield features.detect(image, detector, max_points=3).maps
    frames = features.Frames.circles([(15, 16)], 2, 0.3)
    yield from features.describe_many(image, frames, ["sift", "cspin"])
    grids = ByteGrids.of(rng.random((1, 2, 2, 4), np.float32))
    yield PartWords.initial(grids, 32, rng).match(grids).responses
    low = rng.uniform(0.1, 0.5, (6, 6))
    yield imaging.material_map(low, low**0.6, full_scale=1)

    histograms = rng.poisson(1, (6, 9)) / 9
    for name in ("intersection", "chi-square", "jensen-shannon"):
        yield kernels.KERNELS[name](histograms[:2])
    yield KernelSVM(C=1).fit(histograms, [0, 1] * 3).decision_function(histograms)

    xy, weights = rng.uniform(0, 30, (60, 2)), rng.normal(0, 1, 60)
    yield search.best_box(xy, weights, (30, 30), limits=search.SizeLimits(width=(3, 20))).box
    views = [(xy * 20, weights, (600, 700))] * 4
    yield search.best_linked_boxes(views, simulation.scanner(), cell=200, step_mm=100)[0].boxes
    words = rng.integers(0, 4, (60, 1), np.uint16)
    example = Example(xy, words, np.array([6.0, 6, 18, 24]), np.empty((0, 4)))
    yield NSlackSVM(LocalisationProblem([example], cell=6, n_bins=4)).fit(C=1, tolerance=1e-6)


def test_plain_python_gives_the_compiled_results(tmp_path):
    path = tmp_path / "results.npz"
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    subprocess.run([sys.executable, __file__, path], env=environment, check=True)
    for plain, compiled in zip(np.load(path).values(), results(), strict=True):
        assert np.size(compiled) > 0
        assert plain == pytest.approx(np.array(compiled), abs=2e-3)


if __name__ == "__main__":
    assert not hasattr(features.patches.pool, "py_func")
    np.savez(sys.argv[1], *results())
