import json
import shutil

import numpy as np
import pytest

from xraybow import InputError, imaging, load_dataset
from xraybow.core.scan import Annotation
from xraybow.datasets import multiview
from xraybow.datasets.images import read_image
from xraybow.simulation import simulate_scan

INDEX = """{"full_scale": 16000, "scans": [{"name": "a", "split": "test", "_note": "mine",
  "group": "monday", "views": [{"low": "low.png", "high": "high.png",
             "objects": [{"class": "gun", "box": [1, 2, 30, 40], "difficult": true}]},
            {"low": "low.png", "high": "high.png"}]}]}"""


@pytest.fixture
def raw_set(small_set, tmp_path):
    for band in ("low", "high"):
        shutil.copy(small_set / f"images/test-00000_0_{band}.png", tmp_path / f"{band}.png")
    (tmp_path / "dataset.json").write_text(INDEX)
    return tmp_path


def test_a_written_set_reads_back_as_simulated(small_set):
    data = load_dataset(small_set)
    read, made = data.test[2], simulate_scan(2, "test", seed=1)
    assert (len(data.train), len(data.test), data.simulated) == (20, 8, True)
    assert (read.geometry, read.boxes_3d) == (made.geometry, made.boxes_3d)
    for one, other in zip(read.views, made.views):
        assert one.objects == other.objects
        assert all(np.array_equal(one.image(band), other.image(band)) for band in other.bands)


def test_a_typed_index_with_raw_images_only(small_set, raw_set):
    (scan,) = load_dataset(raw_set).test
    first, second = scan.views
    assert (first.objects, second.objects) == ((Annotation("gun", (1, 2, 30, 40), True),), None)
    assert np.array_equal(first.image(), read_image(small_set / "images/test-00000_0.png"))
    assert scan.group == "monday"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("objects", "object", "dataset.json: scan a: unknown field 'object'"),
        ("low.png", "gone.png", "gone.png: No such file"),
        ('"test"', '"later"', "scan a: unknown split"),
        ('"full_scale": 16000', '"calibraton": {}', "did you mean 'calibration'"),
        ('"full_scale": 16000', '"calibration": {"organic": [1], "steel": []}', "three positive"),
    ],
)
def test_mistakes_in_the_index_are_named(raw_set, old, new, message):
    (raw_set / "dataset.json").write_text(INDEX.replace(old, new))
    with pytest.raises(InputError, match=message):
        load_dataset(raw_set)


def test_a_calibration_reaches_the_colour_and_is_written_back(raw_set):
    usual = load_dataset(raw_set).test[0].views[0].image()
    curves = {"organic": [1.1, 1.02, 5.0], "steel": [1.6, 1.05, 1.0]}
    (raw_set / "dataset.json").write_text(json.dumps(json.loads(INDEX) | {"calibration": curves}))
    data, calibration = load_dataset(raw_set), imaging.Calibration(**curves)
    view = data.test[0].views[0]
    expected = imaging.pseudo_colour(view.image("low"), view.image("high"), 16000, calibration)
    assert np.array_equal(view.image(), expected) and not np.array_equal(expected, usual)
    multiview.write(data, raw_set / "copy", n_jobs=1)
    assert load_dataset(raw_set / "copy").test[0].views[0].calibration == calibration
