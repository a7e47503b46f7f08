"""`--clean`, `tune` and `--from`, on small drawn bags that hold a blue disc or not."""

import csv
import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest

import xraybow
from xraybow.cli import main
from xraybow.detection import CascadeDetector

QUICK = [
    "--feature",
    "cspin",
    "--words",
    20,
    "--spacing",
    4,
    "--C",
    1,
    "--overlays",
    1,
    "--no-cache",
]
RELEASED = Path(__file__).parents[1] / "fixtures/format-1"


def run(*arguments):
    return main([str(each) for each in arguments])


def metrics(folder):
    return json.loads((folder / "metrics.json").read_text())


def write_bags(folder, seed, count, label=None):
    """Returns rows of a table of boxes."""
    rng, rows = np.random.default_rng(seed), []
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(count):
        image = np.full((96, 96, 3), 255.0)
        image[6:90, 6:90] = cv2.resize(rng.uniform(170, 250, (8, 8)), (84, 84))[..., None]
        x, y = rng.integers(22, 74, 2).tolist()
        cv2.circle(image, (x, y), 11, (190, 60, 20) if label else (50, 160, 70), -1)
        name = f"{seed}-{number}.png"
        cv2.imwrite(folder / name, image.astype(np.uint8))
        rows.append([name, label, x - 12, y - 12, x + 12, y + 12])
    return rows


def write_set(folder, test_labels=("disc",)):
    rows = [[*row, "train"] for row in write_bags(folder, 0, 20, "disc")]
    for seed, label in enumerate(test_labels, 1):
        rows += ([*row, "test"] for row in write_bags(folder, seed, 6, label))
    with (folder / "boxes.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["file", "class", "x0", "y0", "x1", "y1", "split"], *rows])
    return folder


@pytest.fixture(scope="module")
def bags(tmp_path_factory):
    folder = tmp_path_factory.mktemp("drawn")
    write_set(folder / "threats")
    write_bags(folder / "clean", 10, 100)
    write_bags(folder / "site", 11, 70)
    return folder


@pytest.fixture(scope="module")
def trained(bags):
    options = ["--data", bags / "threats", "--clean", bags / "clean", "--out", bags / "out"]
    assert run("detect", *options, *QUICK) == 0
    return bags / "out"


def test_the_rate_is_measured_on_clean_bags_that_set_nothing(trained):
    point, fit = metrics(trained)["operating_point"], metrics(trained)["threshold_fit"]
    model = xraybow.load_model(trained / "model.xbow")
    assert point["counts"]["false_alarm_rate"][1] == 20
    assert (fit["promised_false_alarm_rate"], fit["clean_bags"]) == (0.05, 45)
    assert len(model.trained_clean_) == 100 - 20 - 45
    assert point["detection_rate"] == 1 and point["false_alarm_rate"] < 0.2
    assert -10 < metrics(trained)["thresholds"]["disc"] < 10
    assert point["projected"]["counts"]["detection_rate"][1] == 6


def test_typing_the_default_rate_changes_nothing(bags, trained, tmp_path):
    options = ["--data", bags / "threats", "--clean", bags / "clean", "--false-alarm-rate", 0.05]
    assert run("detect", *options, *QUICK, "--out", tmp_path) == 0
    for key in ("operating_point", "thresholds"):
        assert metrics(tmp_path)[key] == metrics(trained)[key]


def test_without_clean_bags_no_rate_is_claimed_and_no_class_is_left_out(tmp_path, capsys):
    data, out = write_set(tmp_path / "data", ("disc", "new")), tmp_path / "out"
    (out / ".checkpoints").mkdir(parents=True)
    (out / ".checkpoints/mine").touch()
    assert run("detect", "--data", data, "--out", out, *QUICK) == 0
    assert metrics(out)["operating_point"]["false_alarm_rate"] is None
    assert "train with 68 or more clean bags (--clean FOLDER)" in capsys.readouterr().out
    assert metrics(out)["ap"]["new"] == 0 and metrics(out)["map"] <= 0.5
    assert (out / ".checkpoints/mine").exists()


def test_clean_test_bags_never_train(bags, tmp_path, capsys):
    both = ["--clean", bags / "clean", "--clean", bags / "site", "--clean-test", bags / "site"]
    assert run("classify", "--data", bags / "threats", *both, "--out", tmp_path, *QUICK) == 0
    assert "70 of the clean bags are copies of test scans" in capsys.readouterr().out
    assert metrics(tmp_path)["operating_point"]["counts"]["false_alarm_rate"][1] == 70


def test_one_unreadable_clean_bag_does_not_stop_the_training(bags, tmp_path):
    folder = shutil.copytree(bags / "site", tmp_path / "site")
    (folder / "cut.png").write_bytes((folder / "11-0.png").read_bytes()[:500])
    options = ["--data", bags / "threats", "--clean", folder, "--out", tmp_path / "out"]
    assert run("classify", *options, *QUICK) == 0
    assert len(xraybow.load_model(tmp_path / "out/model.xbow").trained_clean_) == 70 - 45


def test_folds_judge_every_clean_bag_once(bags, tmp_path):
    options = ["--data", bags / "threats", "--clean", bags / "site", "--folds", 2]
    assert run("classify", *options, "--out", tmp_path, *QUICK) == 0
    counts = metrics(tmp_path)["operating_point"]["counts"]
    assert (counts["detection_rate"][1], counts["false_alarm_rate"][1]) == (26, 70)


def test_unlabelled_images_are_clean_only_if_the_option_says_so(bags, tmp_path):
    data = write_set(tmp_path / "data")
    shutil.copytree(bags / "clean", data, dirs_exist_ok=True)
    command = ["classify", "--data", data, "--out", tmp_path / "out", *QUICK]
    assert run(*command) == 1
    assert run(*command, "--unlabelled-clean") == 0
    assert metrics(tmp_path / "out")["threshold_fit"]["promised_false_alarm_rate"] == 0.05


def test_tune_writes_a_model_that_predict_and_screen_agree_on(bags, tmp_path):
    trained = tmp_path / "trained"
    options = ["--data", bags / "threats", "--clean", bags / "clean", "--out", trained]
    assert run("classify", *options, *QUICK) == 0
    before = (trained / "model.xbow").read_bytes()
    options = ["--clean", bags / "site", "--data", bags / "threats", "--false-alarm-rate", 0.4]
    assert run("tune", trained / "model.xbow", *options, "--out", tmp_path) == 0
    assert (trained / "model.xbow").read_bytes() == before
    assert metrics(tmp_path)["thresholds"]["disc"] < metrics(trained)["thresholds"]["disc"]
    assert metrics(tmp_path)["operating_point"]["detection_rate"] == 1
    assert run("predict", tmp_path / "model.xbow", bags / "site", "--out", tmp_path / "p") == 0
    rows = list(csv.DictReader((tmp_path / "p/scans.csv").read_text().splitlines()))
    images = [cv2.imread(bags / "site" / row["scan"])[..., ::-1] for row in rows]
    statuses = [each.status for each in xraybow.load_model(tmp_path / "model.xbow").screen(images)]
    assert statuses == [row["status"] for row in rows] and set(statuses) == {"flagged", "clear"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "give them with --clean"),
        (["--clean", "site", "--false-alarm-rate", 0.01], "needs 230 clean bags"),
        (["--clean", "nowhere"], "nowhere: No such"),
    ],
)
def test_tune_says_what_it_lacks(bags, trained, tmp_path, monkeypatch, capsys, options, message):
    monkeypatch.chdir(bags)
    assert run("tune", trained / "model.xbow", *options, "--out", tmp_path) == 1
    assert message in capsys.readouterr().err and not (tmp_path / "model.xbow").exists()


@pytest.mark.parametrize("name", ["cascade", "classifier", "detector"])
def test_a_released_model_screens_and_can_be_tuned(name):
    model = xraybow.load_model(RELEASED / f"{name}.xbow")
    (verdict,) = model.screen(xraybow.load_dataset(RELEASED).test)
    assert verdict.scores.keys() == set(model.classes_)
    clean = [scan.select_views([0, 1]) for scan in xraybow.simulation.simulate_clean(6)]
    model.tune(clean, false_alarm_rate=0.5)
    assert all(model.alarms_) and model.threshold_report_.clean_bags == 6
    assert sum(each.status != "clear" for each in model.screen(clean)) <= 1


def test_from_leaves_its_model_alone_even_in_the_output_folder(
    bags, trained, tmp_path, monkeypatch
):
    command = ["detect", "--data", bags / "threats", "--out", tmp_path, "--effort", 0.05]
    assert run(*command, "--from", trained / "model.xbow") == 1
    assert run(*command, "--preset", "fast", "--overlays", 0) == 0
    before, starts, learn = (tmp_path / "model.xbow").read_bytes(), [], CascadeDetector._learn
    monkeypatch.setattr(CascadeDetector, "_can_continue", True)
    monkeypatch.setattr(
        CascadeDetector, "_learn", lambda m, *a: starts.append(m._start_from) or learn(m, *a)
    )
    assert run(*command, "--from", tmp_path / "model.xbow", "--overlays", 0) == 0
    assert (tmp_path / "model.xbow").read_bytes() == before and starts[0].classes_ == ("disc",)
    assert xraybow.load_model(tmp_path / "continued-1/model.xbow").preset == "fast"
