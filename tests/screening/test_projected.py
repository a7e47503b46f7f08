from dataclasses import replace

import numpy as np
import pytest

from xraybow import imaging
from xraybow.core.labels import as_clean, with_labels
from xraybow.core.scan import as_scans
from xraybow.screening.projected import project_threats
from xraybow.simulation import simulate_clean, simulate_dataset


def darkened(projected, original):
    """The box around the pixels that differ."""
    change = np.abs(projected.astype(int) - original).reshape(*original.shape[:2], -1).max(axis=2)
    rows, columns = np.nonzero(change > original.max() / 20)
    return np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])


@pytest.fixture
def bar():
    image = np.full((60, 80), 250, np.uint8)
    image[27:33, 20:60] = 80
    return image


@pytest.fixture
def suitcase():
    image = np.full((200, 300), 255, np.uint8)
    image[20:120, 170:280] = 180
    return image


def test_a_threat_lands_on_the_bag_at_any_angle_and_its_box_follows(bar, suitcase):
    threats = with_labels(as_scans([bar]), [[("bar", (17, 24, 63, 36))]])
    scans = project_threats(threats, [as_clean(*as_scans([suitcase]))], ["bar"], 20)
    boxes = np.vstack([scan.views[0].boxes("bar") for scan in scans])
    for scan, box in zip(scans, boxes):
        assert darkened(scan.views[0].image(), suitcase) == pytest.approx(box, abs=6)
    assert len(boxes) == 20 and (boxes > [155, 5] * 2).all() and (boxes < [295, 135] * 2).all()
    assert np.ptp(boxes[:, 2] - boxes[:, 0]) > 20


def test_with_bag_labels_the_clean_bag_goes_onto_the_threat_scan(bar):
    threats = with_labels(as_scans([bar]), ["bar"])
    clean = np.full((60, 80), 200, np.uint8)
    clean[:, :40] = 100
    (scan,) = project_threats(threats, [as_clean(*as_scans([clean]))], ["bar"], 1)
    assert scan.holds("bar") and (scan.views[0].image() == bar * (clean / 200)).all()
    (decoy,) = project_threats(threats, [as_clean(*as_scans([clean]))], ["bar"], 1, decoy_share=1)
    assert decoy.is_clean and decoy.views[0].image().min() == 50


def test_several_views_show_one_stretch_of_belt_in_raw_energies_and_colour():
    threats = [scan for scan in simulate_dataset(4, 0).train if scan.holds("handgun")]
    threats = [replace(scan, group="guns") for scan in threats]
    (bag,) = simulate_clean(1)
    scans = project_threats(threats, [bag], ["handgun"], 2)
    (scan, *_) = (each for each in scans if each.name.endswith("0)"))
    assert scan.group == "guns" and scan.subsets == {"projected"}
    boxes = np.vstack([view.boxes("handgun") for view in scan.views])
    assert np.ptp(boxes[:, 1::2], axis=0).max() < 25
    for view, original, box in zip(scan.views, bag.views, boxes):
        images = view.load(view.bands)
        assert darkened(images["high"], original.image("high")) == pytest.approx(box, abs=25)
        colour = imaging.pseudo_colour(images["low"], images["high"], view.full_scale)
        assert (images["colour"] == colour).all()
