import csv
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import xraybow
from xraybow.classification import MULTIVIEW
from xraybow.cli import main
from xraybow.kernels import KERNELS

QUICK = ["--vocabulary", "shared", "--words", "40", "--spacing", "20", "--overlays", "1"]


def run(*arguments):
    return main([str(each) for each in arguments])


def metrics(folder):
    return json.loads((folder / "metrics.json").read_text())


def edited(small_set, folder, edit):
    content = json.loads((small_set / "dataset.json").read_text())
    for scan in content["scans"]:
        edit(scan)
    folder.mkdir()
    (folder / "images").symlink_to(small_set / "images")
    (folder / "dataset.json").write_text(json.dumps(content))
    return folder


@pytest.mark.parametrize(("views", "search"), [(1, "exact"), (2, "approximate"), (4, "exact")])
def test_detect_writes_what_evaluate_scores_the_same(small_set, tmp_path, capsys, views, search):
    data = ["--data", small_set, "--views", views]
    assert run("detect", *data, "--search", search, "--out", tmp_path, *QUICK) == 0
    printed = " ".join(capsys.readouterr().out.split())
    assert (f"single view {views} views" in printed) == (views > 1)
    entries = json.loads((tmp_path / "detections.json").read_text())
    assert all(("box_3d" in entry) == ("object" in entry) == (views > 1) for entry in entries)
    assert metrics(tmp_path)["criteria"]["distance"]["ap"]["laptop"] > 0.5
    assert len(list((tmp_path / "overlays").iterdir())) == 1
    again = ["--detections", tmp_path / "detections.json", "--out", tmp_path / "again"]
    assert run("evaluate", *data, *again, "--overlays", 0) == 0
    for key in ("ap", "criteria", "bags"):
        assert metrics(tmp_path / "again")[key] == metrics(tmp_path)[key]


@pytest.mark.parametrize(("rule", "kernel"), list(zip([*MULTIVIEW, "avg", "bag"], KERNELS)))
def test_classify_writes_scores_that_its_model_repeats(small_set, tmp_path, rule, kernel):
    options = ["--multiview", rule, "--kernel", kernel, "--views", 2, "--classes", "laptop"]
    assert run("classify", "--data", small_set, "--out", tmp_path, *options, *QUICK) == 0
    assert metrics(tmp_path)["ap"]["laptop"] > 0.7
    written = list(csv.reader((tmp_path / "scores.csv").read_text().splitlines()))
    test = xraybow.load_dataset(small_set).select_views([0, 1]).test
    repeated = xraybow.load_model(tmp_path / "model.xbow").decision_function(test)
    assert np.array(written[1:])[:, 1:].astype(float) == pytest.approx(repeated)


@pytest.mark.parametrize("command", [["classify"], ["detect", "--method", "ess"]])
def test_words_are_learned_by_default(small_set, tmp_path, command):
    options = ["--data", small_set, "--views", 2, "--effort", 0.03, "--overlays", 1]
    assert run(*command, *options, "--out", tmp_path) == 0
    assert xraybow.load_model(tmp_path / "model.xbow").encoder_.learned
    assert metrics(tmp_path)["ap"]["laptop"] > 0.5
    assert "evidence" in (tmp_path / "report.html").read_text()


def test_a_second_run_keeps_the_first_and_names_stay_text(small_set, tmp_path):
    def rename(scan):
        for item in (item for view in scan["views"] for item in view["objects"]):
            item["class"] = "<b>$^$" + item["class"]

    data, out = edited(small_set, tmp_path / "data", rename), tmp_path / "out"
    command = ["classify", "--data", data, "--views", 1, "--out", out, *QUICK]
    assert run(*command) == 0
    first = (out / "model.xbow").read_bytes()
    assert run(*command, "--feature", "espin", "--multiview", "single") == 0
    assert (out / "earlier/1/model.xbow").read_bytes() == first != (out / "model.xbow").read_bytes()
    assert "<b>" not in (out / "report.html").read_text()


def test_simulate_writes_a_set_but_never_over_one(tmp_path):
    assert run("simulate", "--out", tmp_path, "--train", 1, "--test", 2) == 0
    assert len(xraybow.load_dataset(tmp_path).test) == 2
    assert run("simulate", "--out", tmp_path, "--train", 1) == 1


def test_simulate_writes_clean_bags_in_fewer_views(tmp_path):
    assert (
        run("simulate", "--out", tmp_path, "--train", 4, "--test", 1, "--clean", "--views", 2) == 0
    )
    assert [(s.is_clean, len(s.views)) for s in xraybow.load_dataset(tmp_path)] == [(True, 2)] * 5


@pytest.mark.parametrize("command", ["classify", "detect"])
@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--data", "nowhere"], "nowhere: no such folder"),
        (["--data", "data/images"], "not a known layout"),
        (["--feature", "surf"], "unknown descriptor 'surf'"),
        (["--feature", "espin"], "espin needs low and high energy images"),
        (["--views", 4], "4 views were asked for"),
        (["--words", 100_000], "cannot learn 100,000 words from"),
        (["--classes", "axe"], "no training scan holds the class 'axe'"),
        (["--data", "broken"], "train-00000_0.png: not a readable image"),
    ],
)
def test_bad_input_ends_with_one_message(
    small_set, tmp_path, monkeypatch, capsys, command, options, message
):
    def keep_one_colour_view(scan):
        scan["views"] = [{key: scan["views"][0][key] for key in ("colour", "objects")}]

    monkeypatch.chdir(tmp_path)
    data = edited(small_set, tmp_path / "data", keep_one_colour_view)
    if "broken" in options:
        shutil.copytree(data, "broken", ignore=shutil.ignore_patterns("*_low.png", "*_high.png"))
        for path in Path("broken/images").glob("train-*_0.png"):
            path.write_text("not a PNG")
    assert run(command, "--data", data, *QUICK, *options) == 1
    error = capsys.readouterr().err
    assert message in error and error.count("xraybow: error") == 1
    assert not Path("runs").exists()


@pytest.mark.parametrize("script", ["classify.py", "detect_bb.py"])
def test_scripts_are_the_commands(script):
    path = Path(__file__).parents[2] / "scripts" / script
    done = subprocess.run(
        [sys.executable, path, "--data", "nowhere"], capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (1, "xraybow: error: nowhere: no such folder\n")
