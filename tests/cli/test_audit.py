import csv
import json
import shutil

import pytest

from xraybow import load_dataset
from xraybow.cli import main
from xraybow.core.scan import Detection
from xraybow.detection import CascadeDetector


def audit(*arguments):
    return main(["audit", *map(str, arguments), "--views", "1", "--crops", "3"])


def rows(folder):
    with (folder / "audit.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def planted(small_set, tmp_path):
    """One laptop is called a handgun, and a folder of "clean" bags holds another."""
    content = json.loads((small_set / "dataset.json").read_text())
    for scan in content["scans"]:
        scan["views"] = [{key: scan["views"][0][key] for key in ("colour", "objects")}]
        scan.pop("boxes_3d", None)
    (renamed, item), *_, (hidden, _) = [
        (scan, item)
        for scan in content["scans"]
        for item in scan["views"][0]["objects"]
        if item["class"] == "laptop"
    ]
    item["class"] = "handgun"
    content["scans"].remove(hidden)
    (tmp_path / "data").mkdir()
    (tmp_path / "data/images").symlink_to(small_set / "images")
    (tmp_path / "data/dataset.json").write_text(json.dumps(content))
    (tmp_path / "clean").mkdir()
    shutil.copy(small_set / hidden["views"][0]["colour"], tmp_path / "clean")
    return renamed["views"][0]["colour"], hidden["views"][0]["colour"].removeprefix("images/")


def test_out_of_fold_detections_put_planted_errors_first(small_set, planted, tmp_path, monkeypatch):
    views = [scan.views[0] for scan in load_dataset(small_set)]
    truth = {view.file_name.removeprefix("images/"): view.objects for view in views}

    def fit(self, scans, **_):
        self.seen_ = {scan.name for scan in scans}
        return self

    def assess(self, scan):
        assert scan.name not in self.seen_
        objects = truth[scan.views[0].file_name.removeprefix("images/")]
        return None, [Detection(scan.name, item.label, 0.9, {0: item.box}) for item in objects]

    monkeypatch.setattr(CascadeDetector, "fit", fit)
    monkeypatch.setattr(CascadeDetector, "assess", assess)
    renamed, hidden = planted
    data, out = ["--data", tmp_path / "data"], tmp_path / "out"
    assert audit(*data, "--clean", tmp_path / "clean", "--out", out) == 0
    first = {(row["file_name"], row["kind"]) for row in rows(out)[:2]}
    assert first == {(renamed, "wrong class"), (hidden, "threat in clean bag")}
    page = (out / "audit.html").read_text()
    assert "handgun looks like laptop" in page and page.count("<img") == 2

    assert audit(*data, "--detections", out / "detections.json", "--out", out) == 0
    assert [row["file_name"] for row in rows(out)] == [renamed]
    assert (out / "detections.json").exists() and (out / "earlier/1/audit.csv").exists()


def test_a_real_detector_finds_the_threat_in_the_clean_folder(planted, tmp_path):
    options = ["--effort", 0.05, "--classes", "laptop", "--clean", tmp_path / "clean"]
    assert audit("--data", tmp_path / "data", "--out", tmp_path / "out", *options) == 0
    assert planted[1] in [row["file_name"] for row in rows(tmp_path / "out")[:3]]
    assert {path.name for path in (tmp_path / "out").iterdir() if path.name[0] != "."} == {
        "audit.csv",
        "audit.html",
        "detections.json",
    }
