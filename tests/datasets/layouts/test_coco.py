import pytest

from xraybow import InputError, load_dataset

GUN = ("gun", 20, 10, 40, 40)


@pytest.fixture
def files(coco_json):
    return {
        "annotations/instances_train.json": coco_json({"1.png": [GUN]}),
        "annotations/instances_val.json": coco_json({"1.png": [("knife", 1, 2, 30, 40)]}),
    }


def test_other_tasks_and_trainval_are_passed_over(build, coco_json, files, labels_of):
    captions = {"images": [{"id": 1, "file_name": "1.png"}], "annotations": [{"caption": "a bag"}]}
    files["annotations/captions_val.json"] = captions
    files["annotations/person_keypoints_val.json"] = coco_json({"1.png": []}, [("person", 1)])
    files["annotations/instances_trainval.json"] = coco_json({"1.png": [GUN]})
    data = load_dataset(build("train/1 val/1", files))
    assert data.classes == ("gun", "knife")
    assert labels_of(data.test) == {"val/1": [("knife", (1, 2, 31, 42))]}


@pytest.mark.parametrize("content", ["", '{"images": [{"id": 1, "file'])
def test_an_unreadable_index_stops_the_run(build, files, content):
    with pytest.raises(InputError, match=r"instances_val\.json: not valid JSON"):
        load_dataset(build("train/1 val/1", files | {"annotations/instances_val.json": content}))


def test_what_else_a_record_may_hold(build, coco_json):
    content = coco_json({"http://host/a.png": [GUN]})
    content["images"][0]["coco_url"] = content["images"][0].pop("file_name")
    changes = {"bbox": [], "segmentation": [[5, 6, 9, 6, 9, 20]], "ignore": 1, "image_id": 1.0}
    content["annotations"][0] |= changes
    (scan,) = load_dataset(build("a", {"dataset.json": content}), split=False)
    assert scan.views[0].boxes(difficult=True).tolist() == [[5, 6, 9, 20]]


def test_unlisted_images_are_clean_only_if_the_user_says_so(build, files, labels_of):
    folder = build("train/1 val/1 val/2", files)
    assert len(load_dataset(folder).test) == 1
    assert labels_of(load_dataset(folder, unlabelled_clean=True).test)["val/2"] == []
