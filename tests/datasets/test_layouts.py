import json
import shutil

import cv2
import numpy as np
import pytest

import xraybow
from xraybow import InputError
from xraybow.core.scan import Annotation, Detection
from xraybow.datasets.images import read_image
from xraybow.datasets.results import read_detections, write_detections, write_scores
from xraybow.simulation import simulate_scan


@pytest.fixture
def opixray(tmp_path):
    files = {
        "train/train_knife.txt": "001\r\n002",
        "train/train_annotation/001.txt": "\ufeff001.jpg Scissor -2 4 20 30\r\n\r\n"
        "001.jpg\tscissor 1 2 3.5 4",
        "test/test_knife.txt": "003\n004\n",
        "test/test_knife-1.txt": "003",
        "test/test_knife-3.txt": "004",
        "test/test_annotation/003.txt": "003.jpg Folding_Knife 5 6 7 8\n",
        "test/test_annotation/004.txt": "",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(text.encode())
    for name in ("train/001.jpg", "train/002.JPG", "test/003.png", "test/004.TIFF"):
        split, file = name.split("/")
        (tmp_path / split / f"{split}_image").mkdir(exist_ok=True)
        cv2.imwrite(
            str(tmp_path / split / f"{split}_image" / file),
            np.full((40, 50, 3), (9, 99, 199), "u1"),
        )
    return tmp_path


def test_opixray_layout(opixray):
    data = xraybow.load_dataset(opixray)
    assert data.classes == ("Folding_Knife", "Scissor")
    expected = (Annotation("Scissor", (0, 4, 20, 30)), Annotation("Scissor", (1, 2, 3.5, 4)))
    assert data.train[0].views[0].objects == expected
    assert [scan.holds("Scissor") for scan in data] == [True, None, False, False]
    assert [set(scan.subsets) for scan in data.test] == [{"OL1"}, {"OL3"}]
    assert data.test[0].views[0].image()[0, 0].tolist() == [199, 99, 9]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        (
            "test/test_annotation/003.txt",
            "\n003.jpg Scissor 9 6 7 8",
            r"003\.txt, line 2.*inverted",
        ),
        ("test/test_annotation/003.txt", "003.jpg Scissor 9 6 7", "line 1: expected"),
        ("test/test_knife.txt", "005", "no image named '005'"),
    ],
)
def test_opixray_faults_are_named(opixray, name, text, message):
    (opixray / name).write_text(text)
    with pytest.raises(InputError, match=message):
        xraybow.load_dataset(opixray)


@pytest.mark.parametrize("suffix", [".png", ".jpg"])
@pytest.mark.parametrize("kept", [0, 0.6])
def test_a_cut_off_image_is_refused(bag, tmp_path, suffix, kept):
    content = cv2.imencode(suffix, bag["colour"])[1].tobytes()
    (tmp_path / f"x{suffix}").write_bytes(content[: int(kept * len(content))])
    with pytest.raises(InputError, match="not a readable image"):
        read_image(tmp_path / f"x{suffix}")


def test_the_real_opixray(real_data):
    data = xraybow.load_dataset(real_data / "opixray")
    assert sum(len(scan.views[0].boxes("Scissor")) for scan in data.test) == 368
    assert [sum(f"OL{n}" in scan.subsets for scan in data.test) for n in (1, 2, 3)] == [
        922,
        548,
        306,
    ]


def test_a_written_set_reads_back_as_simulated(small_set):
    data = xraybow.load_dataset(small_set)
    read, made = data.test[2], simulate_scan(2, "test", seed=1)
    assert (len(data.train), len(data.test), data.simulated) == (20, 8, True)
    assert (read.geometry, read.boxes_3d) == (made.geometry, made.boxes_3d)
    for one, other in zip(read.views, made.views):
        assert one.objects == other.objects
        assert all(np.array_equal(one.image(band), other.image(band)) for band in other.bands)


def test_a_typed_index_with_raw_images_only(small_set, tmp_path):
    for band in ("low", "high"):
        shutil.copy(small_set / f"images/test-00000_0_{band}.png", tmp_path / f"{band}.png")
    text = """{"full_scale": 16000, "scans": [{"name": "a", "split": "test", "_note": "mine",
      "views": [{"low": "low.png", "high": "high.png",
                 "objects": [{"class": "gun", "box": [1, 2, 30, 40], "difficult": true}]},
                {"low": "low.png", "high": "high.png"}]}]}"""
    (tmp_path / "dataset.json").write_text(text)
    first, second = xraybow.load_dataset(tmp_path).test[0].views
    assert (first.objects, second.objects) == ((Annotation("gun", (1, 2, 30, 40), True),), None)
    assert np.array_equal(first.image(), read_image(small_set / "images/test-00000_0.png"))
    for old, new, message in (
        ("objects", "object", "dataset.json: scan a: unknown field 'object'"),
        ("low.png", "gone.png", "gone.png: No such file"),
        ('"test"', '"later"', "scan a: unknown split"),
    ):
        (tmp_path / "dataset.json").write_text(text.replace(old, new))
        with pytest.raises(InputError, match=message):
            xraybow.load_dataset(tmp_path)


def test_detections_round_trip_and_must_match_something(small_set, tmp_path):
    data, path = xraybow.load_dataset(small_set), tmp_path / "d.json"
    linked = {0: (1, 2, 4, 6), 3: (5, 2, 9, 6)}
    found = [Detection("test-00001", "laptop", 0.5, linked, (1, 2, 3, 4, 5, 6))] * 2
    write_detections(path, data, found)
    entry = json.loads(path.read_text())[1]
    assert (entry["image_id"], entry["category_id"], entry["bbox"]) == (8, 3, [5, 2, 4, 4])
    assert read_detections(path, data) == found
    for change, message in (
        ({"file_name": "other.png"}, "none of the test images"),
        ({"category": "axe"}, "unknown class 'axe'"),
        ({"score": float("nan")}, "NaN"),
    ):
        path.write_text(json.dumps([entry, entry | change]))
        with pytest.raises(InputError, match=f"entry 2.*{message}"):
            read_detections(path, data)


def test_names_stay_text_in_a_spreadsheet(tmp_path):
    write_scores(tmp_path / "s.csv", [simulate_scan(0)], ["=1+1"], np.array([[-0.5]]))
    assert (tmp_path / "s.csv").read_text().split() == ["scan,'=1+1", "train-00000,-0.5"]
