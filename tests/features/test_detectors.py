"""Detectors and samplers on shapes whose answer is known, and on awkward images."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from xraybow.features import Frames, Picture, describe_many, detect, draw_frames, orient
from xraybow.features.samplers import grid, superpixels
from xraybow.features.slic import slic_centres

NAMES = ["harris", "harris-laplace", "harris-affine", "hessian-laplace", "hessian-affine"]
NAMES += ["super", "hedge", "grid"]
DESCRIPTORS = ["sift", "gloh", "csift", "cgloh", "spin", "cspin"]


def blob(centre, covariance, side=160):
    offset = np.dstack(np.meshgrid(np.arange(side), np.arange(side))) - centre
    return 1 - 0.8 * np.exp(-0.5 * ((offset @ np.linalg.inv(covariance)) * offset).sum(axis=2))


def square():
    image = np.full((120, 140), 255, np.uint8)
    image[30:90, 40:100] = 60
    return image


@pytest.mark.parametrize("sigma", [2, 3.1, 4.5, 7, 11])
def test_a_blob_gives_its_centre_and_scale(sigma):
    frames = detect(blob((80.3, 70.6), np.eye(2) * sigma**2), "hessian-laplace", max_points=1)
    assert frames.xy[0] == pytest.approx((80.3, 70.6), abs=0.05 * sigma)
    assert frames.scale[0] == pytest.approx(sigma, rel=0.1)


def test_harris_finds_the_corners_of_a_square():
    found = detect(square(), "harris").xy
    corners = [(39.5, 29.5), (99.5, 29.5), (39.5, 89.5), (99.5, 89.5)]
    assert len(found) == 4
    assert KDTree(found).query(corners)[0].max() < 3


@pytest.mark.parametrize("angle", [0, 0.5, 2])
def test_affine_adaptation_follows_an_elongated_blob(angle):
    axis = np.array([np.cos(angle), np.sin(angle)])
    image = blob((80, 80), 16 * np.eye(2) + 48 * np.outer(axis, axis))
    directions, lengths, _ = np.linalg.svd(detect(image, "hessian-affine", max_points=1).shape[0])
    assert abs(directions[:, 0] @ axis) > 0.995
    assert lengths[0] / lengths[1] == pytest.approx(2, rel=0.2)


@pytest.mark.parametrize("angle", np.linspace(-3, 3, 9))
def test_orientation_follows_a_ramp(angle):
    y, x = np.mgrid[:60, :60] - 30
    ramp = 0.5 + (x * np.cos(angle) + y * np.sin(angle)) / 100
    assert orient(ramp, Frames.circles([(30, 30)], 2)).angle[0] == pytest.approx(angle, abs=0.055)


def test_slic_equals_a_plain_k_means_over_neighbouring_clusters(rng):
    planes = rng.normal(0, 2, (3, 20, 35)).astype(np.float32)
    y, x = np.indices((20, 35)).reshape(2, -1)
    pixels, labels = np.column_stack([*planes.reshape(3, -1), x, y]), y // 5 * 7 + x // 5
    rows, columns = np.divmod(np.arange(28), 7)
    far = (abs(y[:, None] // 5 - rows) > 1) | (abs(x[:, None] // 5 - columns) > 1)
    for _ in range(11):
        centres = np.array([pixels[labels == k].mean(axis=0) for k in range(28)])
        labels = np.where(far, np.inf, cdist(pixels, centres)).argmin(axis=1)
    assert slic_centres(planes, 5) == pytest.approx(centres[:, 3:], abs=1e-3)


def test_superpixels_move_to_the_middles_of_a_mosaics_tiles(rng):
    cuts = [np.r_[0, np.arange(1, 6) * 24 + rng.integers(-8, 9, 5), 144] for _ in range(2)]
    rows, columns = (np.repeat(np.arange(6), np.diff(each)) for each in cuts)
    colours = (np.indices((6, 6)).transpose(1, 2, 0) % 3 * 110).astype(np.uint8)
    picture = Picture(np.dstack([colours, colours[..., 0] // 2])[rows][:, columns])
    middles = np.dstack(np.meshgrid(*[(each[1:] + each[:-1] - 1) / 2 for each in cuts[::-1]]))
    errors = [
        KDTree(sampler(picture, 24)[0].xy).query(middles)[0].mean()
        for sampler in (superpixels, grid)
    ]
    assert errors[0] < 0.6 * errors[1]


def test_hedge_spreads_along_edges_and_takes_corners():
    found = detect(square(), "hedge", spacing=10).xy
    assert abs(abs(found - (69.5, 59.5)).max(axis=1) - 30).max() < 2
    assert KDTree(found).query(found, 2)[0][:, 1].min() >= 7
    assert KDTree(found).query([(40, 30), (99, 30), (40, 89), (99, 89)])[0].max() < 3
    assert len(found) >= 12


@pytest.mark.parametrize("name", NAMES)
def test_nothing_is_spent_on_empty_belt(name, rng):
    image = np.pad(square(), 60, mode="edge") - rng.integers(0, 4, (240, 260), np.uint8)
    found = detect(image, name).xy
    assert len(found)
    assert abs(found - (129.5, 119.5)).max() < 40
    for level in (0, 128, 255):
        assert len(detect(np.full((50, 60, 3), level, np.uint8), name)) == 0


@pytest.mark.parametrize("shape", [(1, 1), (1, 50), (50, 1), (2, 3), (5, 5), (14, 14), (9, 400)])
def test_tiny_images_never_crash(shape, rng):
    for image in (rng.random(shape), rng.integers(0, 256, (*shape, 3), np.uint8)):
        for name in NAMES:
            frames = detect(image, name)
            assert all(len(d) == len(frames) for d in describe_many(image, frames, DESCRIPTORS))
        assert np.isfinite(describe_many(image, Frames.circles([(0, 0)], 9), DESCRIPTORS)[0]).all()


def test_a_long_strip_has_features_all_along(bag):
    strip = np.tile(bag["colour"][200:400, 200:600], (1, 50, 1))
    picture = Picture(strip)
    assert picture.shape == (200, 20_000)
    for name in NAMES:
        frames = detect(picture, name, oriented=False)
        assert np.ptp(frames.xy[:, 0]) > 19_000
        assert describe_many(picture, frames[::200], ["sift", "cspin"])[0].any()


@pytest.mark.parametrize("name", NAMES)
def test_other_forms_of_an_image_give_the_same_frames(bag, name):
    image = np.ascontiguousarray(bag["colour"][150:350, 200:500])
    frozen = image.copy()
    frozen.flags.writeable = False
    expected = detect(image, name)
    for form in (frozen, np.asfortranarray(image), cv2.cvtColor(image, cv2.COLOR_RGB2RGBA)):
        assert np.array_equal(detect(form, name).shape, expected.shape)
    for form in (image / 255, image * np.uint16(257)):
        assert (KDTree(detect(form, name).xy).query(expected.xy)[0] < 1).mean() > 0.9
    assert len(detect(image[..., 1], name)) > 10


@pytest.mark.parametrize("name", NAMES)
def test_a_faint_or_dark_image_is_not_taken_for_a_blank_one(bag, name):
    assert len(detect(1 - (1 - bag["colour"] / 255) / 10, name)) > 10
    assert len(detect(bag["colour"].astype(np.uint16), name)) > 10


def test_threads_get_the_same_answers(bag):
    shared = Picture(bag["colour"])

    def work(name):
        return describe_many(shared, detect(shared, name, max_points=300), ["sift", "cspin"])

    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(work, NAMES * 2))
    shared = Picture(bag["colour"])
    for name, found in zip(NAMES * 2, together):
        assert all(map(np.array_equal, found, work(name)))


def test_keypoints_round_trip_and_frames_draw(bag):
    frames = detect(bag["colour"], "heslap", max_points=50)
    back = Frames.from_keypoints(frames.to_keypoints())
    assert back.xy == pytest.approx(frames.xy)
    assert back.shape == pytest.approx(frames.shape, abs=1e-3)
    assert len(Frames.from_keypoints([])) == 0
    drawn = draw_frames(np.full((41, 41), 255, np.uint8), Frames.circles([(20, 20)], 5))
    assert drawn[5, 20, 1] < 100 and drawn[20, 28, 1] < 100 and drawn[20, 12, 1] == 255


def test_importing_the_package_loads_nothing_heavy():
    code = "import sys, xraybow; assert not {'numba', 'numpy', 'cv2'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
