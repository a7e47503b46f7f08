import numpy as np
import pytest
from scipy import ndimage

from xraybow.features import Frames, describe
from xraybow.features.packed_pyramids import PackedPyramids, gaussian_pyramid
from xraybow.features.strips import LUMA, MATERIAL, Axis, Strip

SMALL = Strip(Axis(3, 2, 1.0, 9), Axis(2, 3, 0.8, 5), (LUMA, MATERIAL))


def plain_strip(strip, layers):
    """One frame, from (image, map, gain) layers."""
    u, v = np.meshgrid(strip.along.positions(), strip.across.positions())
    colours = 0
    for image, affine, gain in layers:
        x, y = np.tensordot(affine, [u, v, 1 + 0 * u], 1)
        planes = image.astype(float).transpose(2, 0, 1)
        sampled = [ndimage.map_coordinates(p, [y, x], order=1, mode="nearest") for p in planes]
        colours = np.minimum(colours + gain * np.dstack(sampled), 255)
    values = [colours[1:, 1:]]
    for mix in strip.mixes:
        plane = colours @ mix
        dx = np.diff(plane[1:] + plane[:-1], axis=1)
        dy = np.diff(plane[:, 1:] + plane[:, :-1], axis=0)
        # The gradient is a sum of the two nearest of eight unit vectors.
        away = np.abs(np.angle((dx + 1j * dy)[..., None] * np.exp(-1j * np.arange(8) * np.pi / 4)))
        shares = np.sin((np.pi / 4 - away).clip(0)) / np.sin(np.pi / 4)
        values.append(np.hypot(dx, dy)[..., None] * shares)
    shape = (strip.across.cells, strip.across.samples, strip.along.cells, strip.along.samples, -1)
    cells = np.dstack(values).reshape(shape).mean(axis=(1, 3)) / 64
    cells[..., 3:] = np.sqrt(cells[..., 3:] + 1e-3)
    return cells.reshape(-1)


@pytest.mark.parametrize("count", [0, 1, 70])
def test_strips_equal_the_plain_version_with_layers_and_beyond_the_edges(rng, count):
    images = [rng.integers(0, 256, (h, w, 3), np.uint8) for h, w in ((30, 41), (2, 2), (25, 20))]
    pyramids = PackedPyramids.of(gaussian_pyramid(image, 1) for image in images)
    which, gains = rng.integers(3, size=(2, count)), rng.uniform(0, 1, (2, count, 3))
    maps = np.dstack([rng.normal(size=(2 * count, 2, 2)), rng.uniform(-5, 45, (2 * count, 2))])
    maps = maps.reshape(2, count, 2, 3)
    described = SMALL.describe(pyramids, which, maps, gains)
    assert described.shape == (SMALL.size, count)
    for i, column in enumerate(described.T):
        layers = [(images[which[k, i]], maps[k, i], gains[k, i]) for k in range(2)]
        assert column == pytest.approx(plain_strip(SMALL, layers), abs=0.002)


@pytest.mark.parametrize("scale", [4, 12])
def test_a_strip_turns_with_its_frame(bag, scale):
    image = bag["colour"][100:485, 200:585]
    upright = describe(image, Frames.circles([(192, 192)], scale, 0.3), "strip")
    turned = describe(
        np.rot90(image, -1), Frames.circles([(192, 192)], scale, 0.3 + np.pi / 2), "strip"
    )
    assert upright.std() > 0.1
    assert turned == pytest.approx(upright, abs=0.01)
