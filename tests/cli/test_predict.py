import csv
import errno
import itertools
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from argparse import Namespace
from pathlib import Path
from unittest.mock import Mock

import cv2
import numpy as np
import pytest

import xraybow
from xraybow._runtime import cache
from xraybow._runtime.parallel import parallel_map
from xraybow.baselines import measuring
from xraybow.cli import folders, main
from xraybow.cli.predict_outputs import Outputs
from xraybow.datasets.images import read_image
from xraybow.encoding import BagOfWords
from xraybow.encoding.extraction import Extractor
from xraybow.screening import journal


def run(*arguments):
    return main([str(each) for each in arguments])


def rows(folder, name="scans.csv"):
    return list(csv.DictReader((folder / name).read_text().splitlines()))


def train(small_set, out, views):
    options = ["--preset", "fast", "--effort", 0.05, "--views", views, "--overlays", 2]
    assert run("detect", "--data", small_set, "--out", out, *options) == 0
    return out / "model.xbow"


@pytest.fixture(scope="module")
def one_view(small_set, tmp_path_factory):
    return train(small_set, tmp_path_factory.mktemp("one"), 1)


@pytest.fixture(scope="module")
def four_views(small_set, tmp_path_factory):
    return train(small_set, tmp_path_factory.mktemp("four"), 4)


def copies(small_set, folder, pattern, times=1):
    folder.mkdir(exist_ok=True)
    for path in small_set.glob(f"images/{pattern}"):
        for k in range(times):
            shutil.copy(path, folder / (f"{k}-" * (times > 1) + path.name))
    return folder


def test_predict_repeats_detect_from_colour_or_raw_files(small_set, four_views, tmp_path):
    def boxes(path):
        return [
            (e["scan"], e["view"], e["bbox"], e.get("box_3d")) for e in json.loads(path.read_text())
        ]

    expected = boxes(four_views.with_name("detections.json"))
    assert any(solid for *_, solid in expected)
    for name, pattern in (("colour", "test-*_?.png"), ("raw", "test-*_?_*.png")):
        folder = copies(small_set, tmp_path / name, pattern)
        assert run("predict", four_views, folder, "--out", tmp_path / "out", "--overlays") == 0
        assert boxes(tmp_path / "out/detections.json") == expected
    assert len(rows(tmp_path / "out", "detections.csv")) == len(expected)
    assert len(list(tmp_path.glob("out/overlays/*.jpg"))) == 8
    assert len(rows(tmp_path / "out/earlier/1")) == 8
    assert run("predict", four_views, small_set, "--out", tmp_path / "set") == 0
    assert len(rows(tmp_path / "set")) == 28


def test_what_cannot_be_screened_is_never_clear(small_set, one_view, four_views, tmp_path, capsys):
    folder = copies(small_set, tmp_path / "in", "test-0000[01]_0.png")
    colour = read_image(folder / "test-00000_0.png")
    cv2.imwrite(folder / "grey.png", cv2.cvtColor(colour[..., 0], cv2.COLOR_GRAY2BGR))
    cv2.imwrite(folder / "deep.png", colour.astype("u2") * 16)
    (folder / "=1+1.jpg").write_text("not an image")
    shutil.copy(small_set / "images/test-00000_0_low.png", folder / "half_low.png")
    assert run("predict", one_view, folder, "--out", tmp_path / "out", "--threshold", 0.3) == 1
    reasons = {
        r["scan"]: r["reason"] for r in rows(tmp_path / "out") if r["status"] == "not screened"
    }
    expected = {
        "'=1+1.jpg": "not a readable image",
        "deep.png": "full scale of up to 4095",
        "grey.png": "is grey, and the model knows colour",
        "half_low.png": "needs both a low and a high",
    }
    assert reasons.keys() == expected.keys()
    assert all(text in reasons[name] for name, text in expected.items())
    assert capsys.readouterr().err.count("not screened") == 4
    for row in rows(tmp_path / "out")[-2:]:
        over = [c for c in ("bottle", "handgun", "laptop") if float(row[c] or 0) > 0.3]
        assert (row["status"], row["reason"]) == ("flagged" if over else "clear", ", ".join(over))
    three = copies(small_set, tmp_path / "three", "test-00000_[013].png")
    assert run("predict", four_views, three, "--out", tmp_path / "out") == 1
    assert "has 3 of the model's 4 views" in rows(tmp_path / "out")[0]["reason"]


def test_results_may_go_above_the_input_or_inside_it(small_set, one_view, tmp_path):
    folder = copies(small_set, tmp_path / "in", "test-0000[01]_0.png")
    copies(small_set, folder / "overlays", "test-00002_0.png")  # the user's own
    for _ in range(2):
        assert run("predict", one_view, folder, "--out", folder) == 0
        assert len(rows(folder)) == 3
    shutil.rmtree(folder / "overlays")
    for out in (tmp_path, folder / "out", folder / "out", folder, folder):
        assert run("predict", one_view, folder, "--out", out, "--overlays") == 0
        assert len(rows(out)) == 2


def test_a_killed_run_resumes_without_loss_or_repeats(small_set, one_view, tmp_path, monkeypatch):
    folder = copies(small_set, tmp_path / "in", "test-*_0.png", times=20)
    command = ["predict", one_view, folder, "--jobs", 1, "--out"]
    child = subprocess.Popen([sys.executable, "-m", "xraybow", *map(str, command), tmp_path / "a"])
    while not any(log.stat().st_size > 300_000 for log in tmp_path.glob("a/journal-*-wal")):
        assert child.poll() is None
        time.sleep(0.002)
    child.kill()
    child.wait()
    screened, screen = [], journal.screen_scan
    monkeypatch.setattr(journal, "screen_scan", lambda *a: screened.append(a[1]) or screen(*a))
    assert run(*command, tmp_path / "a") == 0
    assert 0 < len(screened) < 160
    assert run(*command, tmp_path / "b") == 0
    for name in ("scans.csv", "detections.json"):
        assert (tmp_path / "a" / name).read_text() == (tmp_path / "b" / name).read_text()

    screened.clear()
    shutil.copy(folder / "0-test-00001_0.png", folder / "0-test-00000_0.png")
    (folder / "1-test-00000_0.png").unlink()
    assert run(*command, tmp_path / "a") == 0
    assert [scan.name for scan in screened] == ["0-test-00000_0.png"]
    assert len(rows(tmp_path / "a")) == 159
    assert rows(tmp_path / "a/earlier/1") == rows(tmp_path / "b")


def test_earlier_verdicts_are_kept_and_never_stale(small_set, one_view, tmp_path):
    folder, out = tmp_path / "in", tmp_path / "out"
    folder.mkdir()
    image, path = read_image(small_set / "images/test-00000_0.png"), folder / "bag.bmp"
    command = ["predict", one_view, folder, "--out", out, "--overlays"]
    cv2.imwrite(path, image[..., ::-1])
    assert run(*command) == run(*command) == 0
    first, overlay = rows(out), next(out.glob("overlays/*.jpg")).read_bytes()
    assert not (out / "earlier").exists()

    before = path.stat()
    image[200:300, 300:400] = 0
    cv2.imwrite(path, image[..., ::-1])
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert run(*command) == 0
    second = rows(out)
    assert second[0]["status"] == "flagged" and "opaque" in second[0]["reason"]
    assert "opaque" in [row["class"] for row in rows(out, "detections.csv")]
    assert rows(out / "earlier/1") == first
    assert next(out.glob("earlier/1/overlays/*.jpg")).read_bytes() == overlay

    assert (
        run(*command, "--threshold", "laptop=0.999,bottle=0.999", "--threshold", "handgun=0") == 0
    )
    assert rows(out)[0]["reason"] == "handgun, opaque" and rows(out / "earlier/2") == second


def test_the_verdicts_of_a_killed_run_outlive_their_files(
    small_set, one_view, tmp_path, monkeypatch
):
    folder = copies(small_set, tmp_path / "in", "test-0000[01]_0.png")
    with monkeypatch.context() as patch:
        patch.setattr(Outputs, "finish", Mock(side_effect=KeyboardInterrupt))
        assert run("predict", one_view, folder, "--out", tmp_path / "out") == 130
    (folder / "test-00000_0.png").unlink()
    assert run("predict", one_view, folder, "--out", tmp_path / "out") == 0
    assert [row["scan"] for row in rows(tmp_path / "out/earlier/1")] == ["test-00000_0.png"]


def test_a_single_view_model_gives_one_verdict_for_a_bag(small_set, one_view, tmp_path):
    assert run("predict", one_view, small_set, "--out", tmp_path, "--min-score", 0.5) == 0
    assert [row["scan"] for row in rows(tmp_path)] == [
        s.name for s in xraybow.load_dataset(small_set)
    ]


def test_boxes_are_in_the_files_pixels_at_any_scale(small_set, one_view, tmp_path):
    image = cv2.imread(small_set / "images/test-00000_0.png")
    image[200:300, 300:400] = 0
    cv2.imwrite(tmp_path / "a.png", cv2.resize(image, None, fx=0.25, fy=0.25))
    command = ["predict", one_view, tmp_path / "a.png", "--out", tmp_path / "out"]
    assert run(*command) == 1 and "--scale" in rows(tmp_path / "out")[0]["reason"]
    assert run(*command, "--scale", 0.25) == 0
    plate = rows(tmp_path / "out", "detections.csv")[-1]
    assert [float(plate[at]) for at in ("x0", "y0", "x1", "y1")] == pytest.approx(
        [75, 50, 100, 75], abs=5
    )


@pytest.mark.parametrize("layout", ["yolo", "voc", "coco"])
def test_labels_hold_the_confident_boxes_and_read_back(small_set, one_view, tmp_path, layout):
    folder = copies(small_set, tmp_path / "in", "test-0000[0-3]_0.png")
    command = ["predict", one_view, folder, "--out", folder, "--labels", layout]
    for _ in range(2):
        assert run(*command, "--threshold", 0.1, "--min-score", 0.1) == 0
    assert len(rows(folder)) == 4
    corners = ("x0", "y0", "x1", "y1")
    listed = sorted(
        (r["class"], *(float(r[at]) for at in corners)) for r in rows(folder, "detections.csv")
    )
    scans = list(xraybow.load_dataset(folder / "labels"))
    read = sorted((o.label, *o.box) for scan in scans for o in scan.views[0].objects)
    assert len(scans) == 4 and len(read) == len(listed) > 0
    assert sorted(box[1] for box in read) == pytest.approx(sorted(box[1] for box in listed), abs=1)


def test_every_bag_gets_a_threat_report(small_set, one_view, tmp_path):
    pydicom = pytest.importorskip("pydicom", reason="the dicos extra is not installed")
    folder = copies(small_set, tmp_path / "in", "test-00000_0.png")
    (folder / "cut.dcs").write_bytes(bytes(128) + b"DICM")
    for threshold, decision in ((0.999, "CLEAR"), (0.001, "ALARM")):
        assert (
            run("predict", one_view, folder, "--out", folder, "--tdr", "--threshold", threshold)
            == 1
        )
        decisions = {
            path.name: pydicom.dcmread(path).AlarmDecision for path in folder.glob("tdr/*.dcs")
        }
        assert decisions == {"cut.dcs": "ALARM", "test-00000_0.png.dcs": decision}


def test_watching_prints_each_bag_and_resumes_after_a_kill(small_set, one_view, tmp_path):
    folder = copies(small_set, tmp_path / "in", "test-0000[0-2]_0.png")
    command = [
        sys.executable,
        "-m",
        "xraybow",
        "predict",
        one_view,
        folder,
        "--watch",
        "--out",
        folder,
    ]

    def scans_until(child, last):
        lines = (json.loads(line)["scan"] for line in child.stdout)
        return [*itertools.takewhile(lambda name: name != last, lines), last]

    with subprocess.Popen(command, stdout=subprocess.PIPE) as child:
        try:
            assert len(scans_until(child, "test-00002_0.png")) == 3
            assert len(rows(folder)) == 3
        finally:
            child.kill()
    (folder / "test-00000_0.png").rename(folder / "z.png")
    with subprocess.Popen(command, stdout=subprocess.PIPE) as child:
        try:
            assert scans_until(child, "z.png") in (["z.png"], ["test-00002_0.png", "z.png"])
        finally:
            child.terminate()
    assert child.returncode == 0 and len(rows(folder)) == 4
    assert json.loads((folder / "detections.json").read_text())


def test_trouble_gives_one_line_and_loses_nothing(
    small_set, one_view, tmp_path, capsys, monkeypatch
):
    folder, out = copies(small_set, tmp_path / "in", "test-0000[01]_0.png"), tmp_path / "out"

    def message(*options):
        capsys.readouterr()
        assert run("predict", one_view, folder, "--out", out, *options) == 1
        (line,) = capsys.readouterr().err.splitlines()
        return line

    assert "out of range" in message("--threshold", 50) and not out.exists()
    assert "a file is in the way" in message("--out", one_view / "below")
    (out / "labels").mkdir(parents=True)
    (out / "labels/mine.txt").touch()
    assert "did not make it" in message("--labels", "yolo", "--threshold", 0.5)
    assert run("predict", one_view, folder, "--out", out) == 0
    before = rows(out)
    with folders.claims():
        folders.output_folder(Namespace(out=out), ())
        assert "another run" in message()
    with monkeypatch.context() as patch:
        patch.setattr(csv, "writer", Mock(side_effect=OSError(errno.ENOSPC, "No space left")))
        assert message().endswith("scans.csv: No space left")
    (path,) = out.glob("journal-*")
    content = path.read_bytes()
    for damaged in (content.replace(b'"status": "', b'"status":"c'), content[:5000], b"x" * 5000):
        path.write_bytes(damaged)
        assert "damaged" in message()
    assert rows(out) == before and (out / "labels/mine.txt").exists()


@pytest.mark.parametrize("name", ["cascade", "classifier"])
def test_a_model_of_the_last_release_screens(tmp_path, name):
    stored = Path(__file__).parents[1] / "fixtures/format-1"
    assert run("predict", stored / f"{name}.xbow", stored, "--out", tmp_path) == 0
    assert [row["scan"] for row in rows(tmp_path)] == ["test-00001"]


def test_a_cluster_gives_the_local_results_though_a_worker_dies(small_set, one_view, tmp_path):
    distributed = pytest.importorskip("distributed", reason="the dask extra is not installed")
    folder = copies(small_set, tmp_path / "in", "test-*_0.png", times=12)
    classify = [
        "classify",
        "--data",
        small_set,
        "--views",
        1,
        "--feature",
        "cspin",
        "--words",
        30,
        "--no-cache",
    ]
    assert run("predict", one_view, folder, "--out", tmp_path / "local") == 0
    assert run(*classify, "--out", tmp_path / "local") == 0
    settings = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=2, silence_logs=50, **settings) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        pids, killed = client.run(os.getpid), []

        def kill_one_midway():
            deadline = time.monotonic() + 120
            while not killed and time.monotonic() < deadline:
                for address, done in client.run(
                    lambda dask_worker: dask_worker.state.executed_count
                ).items():
                    if done > 8 and not killed:
                        killed.append(address)
                        os.kill(pids[address], signal.SIGKILL)
                time.sleep(0.01)

        killer = threading.Thread(target=kill_one_midway)
        killer.start()
        remote = ["--out", tmp_path / "remote", "--scheduler", cluster.scheduler_address]
        assert run("predict", one_view, folder, *remote) == 0
        assert killed
        killer.join()
        assert run(*classify, *remote) == 0
    for name in ("scans.csv", "scores.csv"):
        assert rows(tmp_path / "remote", name) == rows(tmp_path / "local", name)


def test_the_cache_skips_extraction_and_is_never_stale(small_set, tmp_path, monkeypatch):
    shutil.copytree(small_set, tmp_path / "set")
    scans = xraybow.load_dataset(tmp_path / "set").select_views([0]).train[:4]
    extracted, extract = [], Extractor.__call__
    monkeypatch.setattr(Extractor, "__call__", lambda s, v: extracted.append(v) or extract(s, v))

    def histograms(**settings):
        extracted.clear()
        return BagOfWords(**{"n_words": 20, "cache": tmp_path / "c"} | settings).fit_transform(
            scans
        )

    first = histograms()
    assert (histograms() == first).all() and not extracted
    assert (histograms(random_state=1) == histograms(random_state=1, cache=None)).all()
    for path in (tmp_path / "c").glob("*/*"):
        path.write_bytes(path.read_bytes()[:-30])
    assert (histograms() == first).all() and extracted
    shutil.copy(small_set / "images/test-00000_0.png", scans[0].views[0].files["colour"])
    assert (histograms() == histograms(cache=None)).all()


def test_the_cache_is_bounded_and_can_be_shared(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 16 * 3000)
    monkeypatch.setattr(cache, "_PRUNE_EVERY", 1)

    def use(key):
        return cache.cached(tmp_path, str(key), lambda: f"{key:1000}")

    keys = list(range(150)) * 3
    assert parallel_map(use, keys, 4) == [f"{key:1000}" for key in keys]
    for key in range(150, 300):
        use(key)
    assert sum(path.stat().st_size for path in tmp_path.glob("*/*")) <= 16 * 3000


def test_folds_score_every_scan_once(small_set, tmp_path):
    common = ["--data", small_set, "--views", 1, "--folds", 2, "--out", tmp_path, "--overlays", 1]
    assert run("classify", *common, "--feature", "cspin", "--words", 30) == 0
    assert len({row["scan"] for row in rows(tmp_path, "scores.csv")}) == 28
    assert run("detect", *common, "--preset", "fast", "--effort", 0.01) == 0
    positives = json.loads((tmp_path / "metrics.json").read_text())["positives"]
    scans = xraybow.load_dataset(small_set)
    assert positives["laptop"] == sum(bool(scan.holds("laptop")) for scan in scans)


def test_benchmark_trains_loads_compares_and_resumes(small_set, one_view, tmp_path, capsys):
    doam = tmp_path / "doam"
    doam.mkdir()
    lines = (
        f"{scan.views[0].file_name[7:-4]} 0.9 {' '.join(map(str, box + 1))}\n"
        for scan in xraybow.load_dataset(small_set).test
        for box in scan.views[0].boxes("laptop")
    )
    (doam / "det_test_laptop.txt").write_text("".join(lines))
    command = ["benchmark", "--data", small_set, "--views", 1, "--out", tmp_path / "out"]
    command += ["--methods", "cascade-fast", "--effort", 0.01, "--model", f"saved={one_view}"]
    command += ["--detections", f"<b>={doam}", "--compare", "<b>,saved"]
    assert run(*command) == 0
    first = json.loads((tmp_path / "out/benchmark.json").read_text())
    methods, own = first["methods"], json.loads(one_view.with_name("metrics.json").read_text())
    assert methods["<b>"]["ap"] == {"bottle": 0, "handgun": 0, "laptop": 1}
    assert methods["saved"]["ap"] == own["ap"] and methods["cascade-fast"]["training_s"] > 0
    assert first["paired"]["difference"] == pytest.approx(1 / 3 - own["map"])
    report = (tmp_path / "out/report.html").read_text()
    assert "<b>" not in report and "saved: evidence; cascade-fast: evidence" in report
    assert "Training" in capsys.readouterr().out
    assert run(*command) == 0
    assert "Training" not in capsys.readouterr().out
    assert json.loads((tmp_path / "out/benchmark.json").read_text()) == first


def test_a_methods_memory_leaves_out_the_callers():
    held = np.ones(2**27)
    assert measuring.isolated(measuring._peak_megabytes) < held.nbytes / 2e6


def test_screening_with_a_cascade_does_not_wait_for_scikit_learn(small_set, one_view, tmp_path):
    command = ["predict", one_view, small_set / "images/test-00000_0.png", "--out", tmp_path]
    timed = [sys.executable, "-X", "importtime", "-m", "xraybow", *command]
    imported = subprocess.run(timed, capture_output=True, text=True, check=True).stderr
    assert "xraybow.detection.cascade" in imported and "sklearn" not in imported


def test_without_torch_a_network_gives_the_install_command(small_set, tmp_path):
    (tmp_path / "torch.py").write_text("raise ModuleNotFoundError(name='torch')")
    command = ["-m", "xraybow", "detect", "--method", "fcos+doam", "--data", small_set]
    done = subprocess.run([sys.executable, *command], cwd=tmp_path, capture_output=True, text=True)
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1 and 'pip install ".[baselines]"' in line
