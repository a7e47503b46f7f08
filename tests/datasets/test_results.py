import json

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from xraybow import Detection, InputError, Scan, load_dataset
from xraybow.datasets import results, tables
from xraybow.datasets.results import read_detections, write_detections, write_scores


def perfect(scans):
    return [
        Detection(scan.name, item.label, 0.5, {0: item.box})
        for scan in scans
        for item in scan.views[0].objects
    ]


def as_screened(scans):
    """What `predict` has of each scan."""
    files = [scan.views[0].files["colour"] for scan in scans]
    return [(s.name, [f.name], perfect([s]), [f]) for s, f in zip(scans, files)]


def coco_ap(truth_file, listed):
    truth = COCO(truth_file)
    scorer = COCOeval(truth, truth.loadRes(listed), "bbox")
    scorer.evaluate()
    scorer.accumulate()
    scorer.summarize()
    return scorer.stats[1]


@pytest.fixture
def pidray(build, coco_json):
    """Each file numbers its images alike, and its classes otherwise."""
    names = {"train": "train", "easy": "test_easy", "hard": "test_hard"}
    files = {
        f"annotations/xray_{name}.json": coco_json(
            {f"{part}2.png": [("knife", 50 * k, 5, 40, 30)], f"{part}1.png": [("gun", 9, 9, 9, 9)]},
            [("gun", 7 + k), ("knife", 8 - 3 * k)],
            first_id=4,
        )
        for k, (part, name) in enumerate(names.items())
    }
    return build([f"{part}/{part}{k}" for part in names for k in (1, 2)], files)


def test_pycocotools_scores_each_test_file_with_its_own_ids(pidray, tmp_path):
    data = load_dataset(pidray)
    write_detections(tmp_path / "detections.json", data, perfect(data.test))
    assert read_detections(tmp_path / "detections.json", data) == perfect(data.test)
    for subset in ("easy", "hard"):
        truth = pidray / f"annotations/xray_test_{subset}.json"
        written = json.loads((tmp_path / results.BY_FILE / truth.name).read_text())
        assert coco_ap(truth, written) == pytest.approx(1)
        screened = as_screened([scan for scan in data.test if subset in scan.subsets][::-1])
        near = results.coco_ids_near([pidray / subset])
        assert coco_ap(truth, list(results.entries(screened, data.classes, {}, near))) == (
            pytest.approx(1)
        )


def test_repeated_ids_need_the_subset_in_the_files_name(pidray, tmp_path):
    data = load_dataset(pidray)
    entry = {"image_id": 4, "category_id": 2, "bbox": [0, 20, 50, 10], "score": 0.5}
    for name in ("hard-results.json", "results.json"):
        (tmp_path / name).write_text(json.dumps([entry]))
    (found,) = read_detections(tmp_path / "hard-results.json", data)
    assert (found.scan, found.label) == ("hard2", "knife")
    with pytest.raises(InputError, match="'4' names 2 of the test images"):
        read_detections(tmp_path / "results.json", data)


@pytest.mark.parametrize(
    ("entry", "label"),
    [
        ({"image_id": 7, "category_id": 0}, "knife"),
        ({"image_id": "007", "category_id": 3}, "axe"),
        ({"image_id": 7, "file_name": "007.png", "category_id": 2}, "gun"),
        ({"image_id": 7, "category_id": 2}, None),
    ],
)
def test_ultralytics_predictions_on_a_yolo_set(build, tmp_path, entry, label):
    files = {"labels/val/007.txt": "1 .5 .5 .2 .2", "data.yaml": "names: [knife, gun, axe]"}
    data, path = load_dataset(build("images/val/007", files)), tmp_path / "predictions.json"
    path.write_text(json.dumps([entry | {"bbox": [1, 2, 3, 4], "score": 0.5}]))
    assert data.class_ids == {"knife": 1, "gun": 2, "axe": 3}
    if label:
        assert read_detections(path, data) == [Detection("007", label, 0.5, {0: (1, 2, 4, 6)})]
    else:
        with pytest.raises(InputError, match="from 0 or from 1"):
            read_detections(path, data)


def test_detections_round_trip_and_must_match_something(small_set, tmp_path):
    data, path = load_dataset(small_set), tmp_path / "d.json"
    linked = {0: (1, 2, 4, 6), 3: (5, 2, 9, 6)}
    found = [Detection("test-00001", "laptop", 0.5, linked, (1, 2, 3, 4, 5, 6))] * 2
    write_detections(path, data, found)
    entry = json.loads(path.read_text())[1]
    assert (entry["image_id"], entry["category_id"], entry["bbox"]) == (8, 3, [5, 2, 4, 4])
    assert read_detections(path, data) == found
    for change, message in (
        ({"file_name": "other.png"}, "none of the test images"),
        ({"category": "axe"}, "unknown class 'axe'"),
        ({"score": float("nan")}, "must be a number"),
        ({"bbox": 3}, "must be a list"),
    ):
        path.write_text(json.dumps([entry, entry | change]))
        with pytest.raises(InputError, match=f"entry 2.*{message}"):
            read_detections(path, data)


def test_the_table_of_detections_is_scored_and_is_a_data_set(pidray, build, labels_of):
    data, out = load_dataset(pidray), build("overlays/hard1", folder="out")
    rows = results.table_rows(as_screened(data.test), {"gun": 0.4, "knife": 0.6})
    tables.write(out / "detections.csv", rows)
    assert read_detections(out / "detections.csv", data) == perfect(data.test)
    back = load_dataset(out, split=False)
    assert labels_of(back) == labels_of(data.test) and "model-labelled" in back.notes[0]
    assert [scan.views[0].files for scan in back] == [scan.views[0].files for scan in data.test]
    items = [item for scan in back for item in scan.views[0].objects]
    assert {(item.label, item.difficult) for item in items} == {("gun", False), ("knife", True)}


def test_doams_files_count_from_one(pidray, tmp_path):
    (tmp_path / "det_test_gun.txt").write_text("hard1 0.5 10 10 19 19\n")
    data = load_dataset(pidray)
    assert read_detections(tmp_path, data) == perfect(data.test[-1:])


def test_names_stay_text_in_a_spreadsheet(tmp_path):
    write_scores(tmp_path / "s.csv", [Scan("-a", ())], ["=1+1"], np.array([[-0.5]]))
    assert (tmp_path / "s.csv").read_text().split() == ["scan,'=1+1", "'-a,-0.5"]
    assert next(tables.rows(tmp_path / "s.csv", bool)).cells == ["-a", "-0.5"]
