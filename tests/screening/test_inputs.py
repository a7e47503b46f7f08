import json
import os
from collections import Counter

import cv2
import numpy as np
import pytest

from xraybow import Geometry, InputError
from xraybow.screening.input_spec import InputSpec
from xraybow.screening.inputs import clean_scans, scans_in


def spec(views=1, raw=False, kind="colour"):
    return InputSpec([kind], (views, views), Geometry().to_dict(), raw, None)


def make(folder, names, channels=3):
    for name in names.split():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(cv2.imencode(".png", np.ones((4, 4, channels), np.uint8))[1])
    return folder


def listed(folder, model, litter=None):
    items = scans_in([folder], model, litter)
    return {scan.name: fault or [path.name for path in paths] for scan, paths, fault in items}


def test_every_file_is_in_a_scan_or_is_counted(tmp_path):
    scans = "a.jfif b.raw c .d.png .in/e.png overlays/f.png g_low.png g_high.png h.png h.jpg"
    make(tmp_path, f"{scans} ._a.png .DS_Store Thumbs.db labels/a.txt README __MACOSX/x.png")
    make(tmp_path, "run/report.html run/overlays/a.jpg")
    (tmp_path / "gone").symlink_to("nowhere")
    (tmp_path / "circle").symlink_to(tmp_path)
    os.mkfifo(tmp_path / "pipe.png")
    litter = Counter()
    found = listed(tmp_path, spec(), litter)
    assert "a link to nothing" in found.pop("gone")
    assert "not an ordinary file" in found.pop("pipe.png")
    assert sorted(found) == sorted(scans.split())
    assert litter == {"file": 6, "folder": 2}


def test_an_unreadable_folder_is_reported_and_the_rest_go_on(tmp_path, monkeypatch):
    make(tmp_path, "a/x.png b/y.png")
    scandir = os.scandir

    def refusing(path):
        if path.name == "a":
            raise PermissionError(13, "Permission denied")
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refusing)
    found = listed(tmp_path, spec())
    assert found == {"a": f"{tmp_path / 'a'}: Permission denied", "b/y.png": ["y.png"]}


def test_names_group_views_and_energies(tmp_path):
    make(tmp_path, "a_1.png a_2.png b_OL.png b_SD.png")
    make(tmp_path, "c_1_low.png c_1_HIGH.png c_2_low.png", channels=1)
    assert listed(tmp_path, spec()) == {
        "a_1.png": ["a_1.png"],
        "a_2.png": ["a_2.png"],
        "b": ["b_OL.png", "b_SD.png"],
        "c_1_HIGH.png": ["c_1_HIGH.png", "c_1_low.png"],
        "c_2_low.png": "c_2_low.png: needs both a low and a high energy image",
    }
    assert list(listed(tmp_path, spec(2))) == ["a", "b", "c"]
    assert len(listed(tmp_path, spec(kind="grey"))) == 6


def test_images_that_the_index_omits_are_screened_too(tmp_path):
    make(tmp_path, "x.png y.png z.png more/w.png")
    good = {"colour": "x.png", "objects": [{"class": "gun", "box": [0, 0, 2, 2]}]}
    scans = [{"name": "bag", "views": [good, {"colour": "y.png"}]}, {"name": "bad", "views": []}]
    (tmp_path / "dataset.json").write_text(json.dumps({"scans": scans}))
    fault, *others = listed(tmp_path, spec()).values()
    assert "scan bad" in fault and others == [["x.png", "y.png"], ["z.png"], ["w.png"]]
    with pytest.warns(UserWarning, match="scan bad"):
        bag, clean, _ = clean_scans([tmp_path], spec())
    assert bag.holds("gun") and clean.holds("gun") is False
    (tmp_path / "dataset.json").write_text("{")
    assert len(listed(tmp_path, spec())) == 5


def test_clean_bags_need_one_whole_bag(tmp_path):
    with pytest.raises(InputError, match="no images"):
        clean_scans([tmp_path], spec(2))
    with pytest.raises(InputError, match="1 of the model's 2 views"):
        clean_scans([make(tmp_path, "a_0.png")], spec(2))
