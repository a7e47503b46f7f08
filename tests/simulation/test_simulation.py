import itertools
from random import Random

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from xraybow import imaging
from xraybow.core import boxes
from xraybow.simulation import (
    CLASSES,
    bags,
    handguns,
    physics,
    rays,
    scanner,
    simulate_clean,
    simulate_dataset,
)
from xraybow.simulation.packing import pack
from xraybow.simulation.solids import BOX, QUADRICS, Assembly


def through(material, millimetres):
    soft, hard = (np.float32(mu * millimetres) for mu in physics.coefficients(material))
    return np.full((64, 64), soft), np.full((64, 64), hard)


@pytest.mark.parametrize("shape", range(len(QUADRICS)))
def test_path_lengths_equal_marching_along_each_ray(shape, rng):
    sketch, beam = Assembly(), scanner().views[shape % 4]
    sketch.add(shape, "water", (0, 0, 0), (120, 70, 40))
    solid = sketch.solids().moved(Rotation.random(random_state=shape).as_matrix(), (30, 150, 80))
    fast = rays.cast(solid, beam, 160, 1.0)[1] / solid.mu[0, 1]
    hit = np.argwhere(fast > 0)
    window = rng.integers(hit.min(axis=0) - 4, hit.max(axis=0) + 4, (60, 2))
    for row, column in window:
        end = beam.elements(column + 0.5)
        path = np.column_stack([np.linspace(beam.source, end, 20_000), np.full(20_000, row + 0.5)])
        unit = (path - solid.centres[0]) @ np.linalg.inv(solid.axes[0])
        quadric = unit**2 @ QUADRICS[shape, :3] + unit[:, 0] * QUADRICS[shape, 3]
        share = ((abs(unit) <= 1).all(axis=1) & (quadric <= 1)).mean()
        assert fast[row, column] == pytest.approx(
            share * np.linalg.norm(end - beam.source), abs=0.2
        )


@pytest.mark.parametrize(
    ("material", "millimetres"), [("water", 60), ("glass", 8), ("steel", 2), ("copper", 3)]
)
def test_the_response_table_equals_the_sum_over_the_spectrum(material, millimetres):
    exact = physics.layer_spectra() @ np.exp(-physics.table()[material] * millimetres)
    fast = [layer[0, 0] for layer in physics.transmission(*through(material, millimetres))]
    assert np.log(fast) == pytest.approx(np.log(exact), rel=0.015)


def test_noise_grows_with_the_root_of_the_signal():
    (air, _), (dim, other) = (physics.expose(*through("water", mm), 1) for mm in (0, 100))
    assert dim.std() / air.std() == pytest.approx((dim.mean() / air.mean()) ** 0.5, rel=0.1)
    assert abs(np.corrcoef(dim.ravel(), other.ravel())[0, 1]) < 0.06


@pytest.mark.parametrize(
    ("material", "depths", "value", "order"),
    [
        ("water", (15, 50, 120), 0, [2, 1, 0]),
        ("aluminium", (8, 15, 30), 0.35, [2, 0, 1]),
        ("steel", (1, 3, 6), 1, [0, 1, 2]),
    ],
)
def test_materials_keep_their_colour_at_any_thickness(material, depths, value, order):
    for depth in depths:
        pair = *physics.expose(*through(material, depth), 0), physics.FULL_SCALE
        assert imaging.material_map(*pair).mean() == pytest.approx(value, abs=0.15)
        assert np.argsort(imaging.pseudo_colour(*pair).mean(axis=(0, 1))).tolist() == order


def test_the_scanner_sees_its_whole_tunnel():
    corners = list(itertools.product(scanner().tunnel[::2], scanner().tunnel[1::2]))
    assert [view.width for view in scanner().views] == [768, 832, 768, 704]
    for view in scanner().views:
        assert 0 < view.project(corners).min() < view.project(corners).max() < view.width


def test_boxes_are_the_outlines_of_the_objects_shadows():
    rng = Random(0)
    threats = [bags._make_threat(label, rng, "train") for label in CLASSES]
    bag = pack(rng, threats, scanner().tunnel)
    for item, beam in itertools.product(bag.threats, scanner().views):
        y, x = np.nonzero(rays.cast(item, beam, round(bag.length_mm), 1.0)[1] > 1e-4)
        points = item.surface()
        box = bags._bounds(np.column_stack([beam.project(points[:, :2]), points[:, 2]]))
        assert boxes.iou(box, (x.min(), y.min(), x.max() + 1, y.max() + 1)) > 0.92


def test_packed_things_do_not_intersect():
    brick = Assembly()
    brick.add(BOX, "water", (0, 0, 0), (130, 90, 60))
    for seed in range(5):
        placed = pack(Random(seed), [brick] * 4, scanner().tunnel).threats
        core = np.random.default_rng(0).uniform(-0.8, 0.8, (300, 3))
        for a, b in itertools.permutations(placed, 2):
            unit = (a.centres + core @ a.axes[0] - b.centres) @ np.linalg.inv(b.axes[0])
            assert not (abs(unit) < 1).all(axis=1).any()


def test_the_default_set_is_large_enough_and_tests_on_other_guns():
    data = simulate_dataset()
    assert len(data.train) >= 120
    assert all(sum(scan.holds(label) for scan in data.test) >= 25 for label in CLASSES)
    train, test = (
        {handguns.handgun(Random(0), d).solids().centres.tobytes() for d in bags.gun_designs(split)}
        for split in ("train", "test")
    )
    assert len(train) == len(test) == 24
    assert not train & test


def test_a_bag_follows_from_its_seed_and_index():
    sets = (simulate_dataset(n, 0, seed) for n, seed in ((2, 5), (4, 5), (2, 6)))
    first, same, other = (data.train[1].views[0].image("low") for data in sets)
    assert np.array_equal(first, same)
    assert not np.array_equal(first, other)


def test_clean_bags_are_annotated_as_clean_and_all_differ():
    scans = simulate_clean(2) + simulate_clean(1, "test") + simulate_clean(1, seed=1)
    assert all(scan.holds(label) is False for scan in scans for label in CLASSES)
    assert len({scan.views[0].image("low").tobytes() for scan in scans}) == 4
    assert simulate_clean(1)[0].views[0].image("low").min() < physics.FULL_SCALE / 4
