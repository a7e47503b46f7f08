import numpy as np
import pytest

from xraybow.encoding.soft_words import AdamW, SoftWords


def test_gradients_equal_finite_differences(rng):
    data, target = rng.normal(size=(12, 40)).astype("f"), rng.normal(size=(3, 40)).astype("f")
    model = SoftWords.start(data, 5, 8, 3, [0])
    model.readout[:] = rng.normal(0, 0.02, model.readout.shape)
    gradients = model.gradients(data.copy(), lambda outputs: outputs - target)
    for array, gradient, factor in zip(model, gradients, (1, 8, 1)):
        step, losses = 1e-3 * rng.normal(size=array.shape).astype("f"), []
        for sign in (1, -1):
            array += sign * step
            losses.append(((model.outputs(data.copy()) - target).astype(float) ** 2).sum() / 2)
            array -= sign * step
        assert factor * (gradient * step).sum() == pytest.approx(-np.diff(losses)[0] / 2, rel=0.03)


def test_descent_learns_what_no_linear_model_can(rng):
    data = rng.normal(size=(6, 3000)).astype("f")
    signs = np.sign(data[:1] * data[1:2])
    model = SoftWords.start(data, 4, 30, 1, [0])
    descent = AdamW(model, 400, 0)
    for _ in range(400):
        batch = rng.integers(2000, size=64)
        descent.step(model.gradients(data[:, batch], lambda out, b=batch: out - signs[:, b]))
    assert (np.sign(model.outputs(data[:, 2000:].copy())) == signs[:, 2000:]).mean() > 0.9
