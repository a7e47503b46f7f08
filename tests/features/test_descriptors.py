"""Descriptors against plain references, and their invariances."""

import cv2
import numpy as np
import pytest
from scipy.ndimage import gaussian_filter, map_coordinates

from xraybow import InputError
from xraybow.features import DESCRIPTORS, Frames, Picture, describe, describe_many, detect
from xraybow.features.descriptors import SPIN_RADIUS
from xraybow.features.scale_space import level_sigma

SIZES = {
    "strip": 1824,
    "sift": 128,
    "gloh": 272,
    "csift": 384,
    "cgloh": 816,
    "spin": 50,
    "espin": 100,
}


@pytest.fixture
def texture(rng):
    smooth = gaussian_filter(rng.random((121, 121)), 3)
    return ((smooth - smooth.min()) / np.ptp(smooth)).astype(np.float32)


def at(image, frame, u, v):
    x, y = frame.xy[0][:, None] + frame.shape[0] @ np.array([u.ravel(), v.ravel()])
    return map_coordinates(image, [y, x], order=1, mode="nearest").reshape(u.shape)


def hat(distance):
    return (1 - abs(distance)).clip(0)


def plain_spin(image, frame):
    """Whole rings of 720 samples, each binned linearly."""
    turn, rings = np.linspace(0, 2 * np.pi, 720, endpoint=False), []
    for radius in SPIN_RADIUS * (np.arange(5) + 0.5) / 5:
        values = at(image, frame, radius * np.cos(turn), radius * np.sin(turn))
        rings.append(hat(9 * values[:, None] - np.arange(10)).mean(axis=0) / 5)
    return np.ravel(rings)


def plain_sift(blurred, frame):
    u, v = np.meshgrid(*[np.linspace(-7, 7, 57)] * 2)
    du = at(blurred, frame, u + 0.875, v) - at(blurred, frame, u - 0.875, v)
    dv = at(blurred, frame, u, v + 0.875) - at(blurred, frame, u, v - 0.875)
    weight = np.hypot(du, dv) * np.exp(-(u**2 + v**2) / 72)
    histogram = np.zeros((4, 4, 8))
    for row, column, direction in np.ndindex(4, 4, 8):
        off = (np.arctan2(dv, du) * 4 / np.pi - direction + 4) % 8 - 4
        share = hat(v / 3 + 1.5 - row) * hat(u / 3 + 1.5 - column) * hat(off)
        histogram[row, column, direction] = (weight * share).sum()
    clipped = (histogram / np.linalg.norm(histogram)).clip(max=0.2)
    return clipped.ravel() / np.linalg.norm(clipped)


def test_spin_equals_a_plain_reference(texture, rng):
    for _ in range(20):
        frame = Frames.circles(rng.uniform(0, 120, 2), 1.9, rng.uniform(0, 6))
        fast = describe(texture, frame, "spin", root=False)[0]
        assert fast == pytest.approx(plain_spin(texture, frame), abs=0.012)


def test_sift_equals_a_plain_reference(texture, rng):
    sigma = level_sigma(1)
    blurred = gaussian_filter(texture, np.sqrt(sigma**2 - 0.25), mode="nearest")
    for _ in range(10):
        stretch = np.diag([1.3, 1 / 1.3]) * sigma / 0.8
        frame = Frames(rng.uniform(30, 90, (1, 2)), stretch[None]).turned(rng.uniform(0, 6))
        fast = describe(texture, frame, "sift", root=False)[0]
        assert fast == pytest.approx(plain_sift(blurred, frame), abs=0.02)


@pytest.mark.parametrize("degrees", [17, 45, 90, 200])
def test_spin_ignores_rotation_of_the_image(texture, degrees):
    turned = cv2.warpAffine(texture, cv2.getRotationMatrix2D((60, 60), degrees, 1), (121, 121))
    frames = Frames.circles([(60, 60)] * 2, [1.5, 3])
    before, after = (describe(image, frames, "spin", root=False) for image in (texture, turned))
    assert after == pytest.approx(before, abs=0.015)


@pytest.mark.parametrize("name", ["sift", "gloh", "csift", "cgloh"])
def test_gradient_descriptors_turn_with_their_frame(texture, name):
    upright = describe(texture, Frames.circles([(60, 60)], 2.5), name)
    same = describe(np.rot90(texture, -1), Frames.circles([(60, 60)], 2.5, np.pi / 2), name)
    other = describe(np.rot90(texture, -1), Frames.circles([(60, 60)], 2.5), name)
    assert np.linalg.norm(same - upright) < 0.05 * np.linalg.norm(other - upright)


def test_spin_keeps_intensity_and_sift_does_not(texture):
    frames = Frames.circles([(60, 60)], 2)
    assert describe(texture / 2, frames) == pytest.approx(describe(texture, frames), abs=0.01)
    assert (
        abs(describe(texture / 2, frames, "spin") - describe(texture, frames, "spin")).max() > 0.2
    )


@pytest.mark.parametrize("dim", [1, 0.2])
@pytest.mark.parametrize("name", ["sift", "spin", "cspin"])
def test_copies_at_any_depth_match(bag, name, dim):
    image = (bag["colour"] * dim).astype(np.uint8)
    frames = detect(bag["colour"], max_points=100)
    expected = describe(image, frames, name, root=False)
    copies = [
        image / 255,
        image.astype(np.float32),
        np.rint(image * (4095 / 255)).astype(np.uint16),
    ]
    for copy in copies:
        assert describe(copy, frames, name, root=False) == pytest.approx(expected, abs=0.012)
    stated = describe(image * np.uint16(31), frames, name, root=False, full_scale=255 * 31)
    assert stated == pytest.approx(expected, abs=0.012)


def test_sizes_and_shared_work(bag):
    picture = Picture(bag["colour"], bag["low"], bag["high"])
    frames = detect(picture, "harris-affine", max_points=150)
    for name, shared in zip(DESCRIPTORS, describe_many(picture, frames, list(DESCRIPTORS))):
        assert shared.shape == (len(frames), SIZES.get(name, 150))
        assert shared.dtype == np.float32
        assert np.array_equal(shared[5:9], describe(picture, frames[5:9], name))


def test_colour_and_energy_descriptors_concatenate_channels(bag):
    frames = detect(bag["colour"], "grid", spacing=40)
    for joined, single in (("cspin", "spin"), ("csift", "sift")):
        parts = [describe(bag["colour"][..., c], frames, single, root=False) for c in range(3)]
        whole = describe(bag["colour"], frames, joined, root=False)
        assert whole == pytest.approx(np.hstack(parts), abs=0.01)
    raw = Picture(low=bag["low"], high=bag["high"], full_scale=16000)
    parts = [
        describe(bag[b], frames, "spin", root=False, full_scale=16000) for b in ("low", "high")
    ]
    assert describe(raw, frames, "espin", root=False) == pytest.approx(np.hstack(parts), abs=0.002)


def test_frames_far_outside_or_degenerate_are_safe(texture):
    frames = Frames.circles([(-1e9, 5), (1e9, 1e9), (5, 5), (5, 5)], [2, 2, 0, 1e6])
    assert all(
        np.isfinite(each).all()
        for each in describe_many(texture, frames, ["sift", "spin", "strip"])
    )


def test_bad_input_is_named(texture):
    frames = Frames.circles([(5, 5)], 2)
    with pytest.raises(InputError, match="NaN"):
        describe(texture * np.nan, frames)
    with pytest.raises(InputError, match="needs low and high"):
        describe(texture, frames, "espin")
    with pytest.raises(InputError, match="low and high images differ in shape"):
        Picture(low=texture, high=texture[1:])
    with pytest.raises(InputError, match="unknown descriptor 'surf'"):
        describe(texture, frames, "surf")
