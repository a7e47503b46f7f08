import json
import zipfile
from pathlib import Path

import numpy as np
import pytest

import xraybow
from xraybow import InputError
from xraybow._runtime import storage

RELEASED = Path(__file__).parents[1] / "fixtures/format-1"


def test_files_of_format_1_give_their_stored_results():
    scans = xraybow.load_dataset(RELEASED).test
    expected = json.loads((RELEASED / "expected.json").read_text())
    scores = xraybow.load_model(RELEASED / "classifier.xbow").decision_function(scans)
    assert scores == pytest.approx(np.array(expected["scores"]), abs=0.05)
    best = xraybow.load_model(RELEASED / "detector.xbow").predict(scans)[0]
    assert np.array(list(best.boxes.values())) == pytest.approx(np.array(expected["boxes"]), abs=4)
    best = xraybow.load_model(RELEASED / "cascade.xbow").predict(scans)[0]
    assert [best.score, *best.boxes[0], *best.box_3d] == pytest.approx(
        expected["cascade"], rel=0.02
    )


@pytest.mark.parametrize(
    "damage", [lambda b: b[: len(b) // 2], lambda b: b"", lambda b: b[:900] + b"x" * 9 + b[909:]]
)
def test_a_damaged_model_is_refused_by_name(tmp_path, damage):
    (tmp_path / "m.xbow").write_bytes(damage((RELEASED / "detector.xbow").read_bytes()))
    with pytest.raises(InputError, match=r"m\.xbow: damaged"):
        xraybow.load_model(tmp_path / "m.xbow")


def test_a_newer_model_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "m.xbow", "w") as archive:
        archive.writestr("header.json", '{"format": 99, "xraybow": "9.0"}')
    with pytest.raises(InputError, match=r"written by xraybow 9\.0; upgrade"):
        xraybow.load_model(tmp_path / "m.xbow")


def test_a_failed_write_leaves_the_old_file(tmp_path):
    storage.write_text(tmp_path / "a", "old")
    with pytest.raises(ValueError, match="pickle"):
        storage.write_archive(tmp_path / "a", {}, {"x": np.array([None])})
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
