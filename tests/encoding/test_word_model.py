import os
import platform
import subprocess
import sys

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from xraybow.encoding.part_words import ByteGrids, PartWords
from xraybow.encoding.word_model import Batch, GridLayout, WordModel
from xraybow.encoding.word_training import train_words

LAYOUT = GridLayout(4, 8, np.ones(7))


def slow_match(level, grids):
    """The pooled responses, in float64."""
    padded = np.pad(grids, [(0, 0), (1, 1), (1, 1), (0, 0)]).astype(float)
    windows = sliding_window_view(padded, (3, 3), axis=(1, 2)).transpose(0, 1, 2, 4, 5, 3)
    scores = (windows.reshape(*grids.shape[:3], -1) - level.mean) @ level.words.T + level.bias
    count, rows, columns, _ = scores.shape
    return scores.reshape(count, rows // 2, 2, columns // 2, 2, -1).max(axis=(2, 4)).clip(0)


def level_and_grids(rng, depth, n_words):
    """Whole numbers that bytes hold exactly, so that the twins differ by no rounding."""
    grids = rng.integers(128, size=(3, 4, 6, depth)).astype("f")
    words = rng.integers(-127, 128, (n_words, 9 * depth)).astype("f")
    grids[:, 0, 0, 0] = words[:, 0] = 127
    bias, mean = rng.normal(0, 2e4, n_words).astype("f"), np.full(9 * depth, 60, "f")
    return PartWords(words, bias, mean), grids


def central_difference(loss, array, step):
    array += step
    above = loss()
    array -= 2 * step
    below = loss()
    array += step
    return (above - below) / 2


@pytest.mark.parametrize(("depth", "n_words"), [(4, 32), (20, 64), (64, 96)])
def test_part_words_equal_their_slow_twin(rng, depth, n_words):
    level, grids = level_and_grids(rng, depth, n_words)
    found = level.match(ByteGrids.of(grids)).responses
    assert found == pytest.approx(slow_match(level, grids), abs=0.5)
    assert 0.2 < (found > 0).mean() < 0.95


@pytest.mark.parametrize(("depth", "n_words"), [(4, 32), (64, 64)])
def test_part_word_gradients_equal_finite_differences(rng, depth, n_words):
    level, grids = level_and_grids(rng, depth, n_words)
    as_bytes, chosen = ByteGrids.of(grids), np.array([0, 2])
    matches = level.match(as_bytes)
    weights = rng.normal(size=matches.responses[chosen].shape).astype("f")
    gradients = level.gradients(as_bytes, matches, weights, chosen)
    gradients.append(level.grad_grids(matches, weights, chosen))
    exact = PartWords(level.words.astype(float), level.bias.astype(float), level.mean)
    values = grids[chosen].astype(float)
    for array, gradient in zip((exact.words, exact.bias, values), gradients):
        step = 1e-6 * rng.normal(size=array.shape)
        change = central_difference(
            lambda: (slow_match(exact, values) * weights).sum(), array, step
        )
        assert (gradient * step).sum() == pytest.approx(change, rel=1e-3)


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="names x86 processors")
@pytest.mark.parametrize("features", ["", "+avx,+avx2"])
def test_processors_without_vnni_give_the_same_sums(features, tmp_path):
    code = """
import numba, numpy as np
from xraybow._runtime.byte_simd import add_products, store_sums, zero_sums

@numba.njit
def twice(values, weights, out):
    once = add_products(zero_sums(), values, 0, weights, 0)
    store_sums(out, 0, add_products(once, values, 4, weights, 128))

values = np.array([127, 127, 0, 3, 90, 1, 127, 127], np.uint8)
weights, out = np.random.default_rng(0).integers(-127, 128, 256, np.int8), np.zeros(32, np.int32)
weights[:2] = -127
twice(values, weights, out)
wanted = np.einsum("ik,ijk", values.reshape(2, 4), weights.reshape(2, 32, 4), dtype=int)
assert (out == wanted).all()
"""
    cpu = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": features}
    subprocess.run([sys.executable, "-c", code], env=os.environ | cpu, cwd=tmp_path, check=True)


@pytest.mark.parametrize("part_words", [(), (32, 32)])
def test_the_whole_models_gradients_equal_finite_differences(rng, part_words):
    descriptors = rng.integers(128, size=(4 * 8 * 7, 40)).astype("f") / 127
    context, wanted = rng.normal(size=(1, 40)), rng.normal(size=(3, 40)).astype("f")
    batch = Batch(descriptors.copy(), context, lambda outputs: outputs - wanted)
    model = WordModel.initial(batch, LAYOUT, part_words, 5, 8, 3, rng)
    model.head.readout[:] = rng.normal(0, 0.02, model.head.readout.shape)

    def loss():
        features = descriptors.astype(float)
        if part_words:
            grids = np.pad(features.T.reshape(40, 4, 8, 7), [(0, 0)] * 3 + [(0, 1)]) * 127 / 16
            grids = slow_match(model.parts[1], slow_match(model.parts[0], grids))
            features = np.vstack([grids.reshape(40, -1).T, 4 * context])
        return ((model.head.readout @ model.head.encode(features).features - wanted) ** 2).sum() / 2

    for array, gradient in zip(model.parameters(), model.gradients(batch), strict=True):
        # Bytes flip a few winners. The levels are checked exactly above, and here their order.
        step = 1e-3 * gradient / np.linalg.norm(gradient)
        change = central_difference(loss, array, step)
        assert (gradient * step).sum() == pytest.approx(change, rel=0.2 if part_words else 0.02)


@pytest.mark.parametrize("part_words", [(), (32,)])
def test_training_learns_what_no_linear_model_can(rng, part_words):
    def sample(count, rng):
        signs = rng.choice([-1, 1], (2, count))
        halves = np.repeat(signs, 112, axis=0) * 0.2 + rng.uniform(0.3, 0.7, (224, count))
        return Batch(halves.astype("f"), np.zeros((1, count)), lambda out: out - signs.prod(0, "f"))

    model = WordModel.initial(sample(200, rng), LAYOUT, part_words, 4, 30, 1, rng)
    model = train_words(model, sample, 32, 300, 0, [0], n_jobs=1)
    descriptors, context, errors = sample(200, rng)
    assert np.abs(errors(model.outputs(descriptors, context))).max() < 1
