import pytest

from xraybow import InputError, load_dataset


@pytest.mark.parametrize(
    ("images", "files"),
    [
        ("train_data/gun/a train_data/normal/b test_data/gun/c", {"README.txt": "Bags."}),
        ("gun/train/a non-threat/train/b gun/test/c runs/inspect-1/contact-sheet.jpg", {}),
        ("gun/a clean/b gun/c", {"train.txt": "gun/a.png 1\nclean/b.png 0", "val.txt": "gun/c 1"}),
    ],
)
def test_folders_name_the_classes_and_the_splits(build, labels_of, images, files):
    data = load_dataset(build(images, files))
    assert labels_of(data.train) == {"a": [("gun", None)], "b": []}
    assert labels_of(data.test) == {"c": [("gun", None)]}


def test_a_class_may_mention_a_split(build):
    data = load_dataset(build(["test tube/a", "gun/b"]), split=False)
    assert data.classes == ("gun", "test tube")


@pytest.mark.parametrize(
    ("images", "files"),
    [
        ("day1/a day2/b", {"day1/a.json": {"regions": []}}),
        ("day1/a day2/b", {"day1/via.json": {}}),
        ("day1/a day2/b", {"notes/a.txt": "Car 0.0 0 1.5 20 10 60 50"}),
        ("day1/a day2/b", {"export.json": [{"image": "/data/upload/a.png", "label": []}]}),
        ("day1/a day2/b", {"train.txt": "day1/a.png 20,10,60,50,0"}),
        ("images/a masks/a", {}),
        ("train_images/a test_images/b", {}),
    ],
)
def test_an_unknown_layout_is_not_taken_for_classes(build, images, files):
    with pytest.raises(InputError, match="not a known layout"):
        load_dataset(build(images, files))
