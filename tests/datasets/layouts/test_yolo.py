import pytest

from xraybow import InputError, load_dataset

LINE, BOX = "0 0.2 0.3 0.2 0.4", (20, 10, 60, 50)


def labelled(stems):
    return {stem.replace("images", "labels") + ".txt": LINE for stem in stems.split()}


@pytest.mark.parametrize(
    "files",
    [
        {"data.yaml": "train: images/x\nval: [images/y, images/z]\ntest:"},
        {"data.yaml": "train: images/x\nval: [images/y, images/z]\ntest: test/images"},
        {"data.yaml": "path: /content/bags\ntrain: images\nvalidation: [images/y, images/z]"},
        {"data.yaml": "train: C:\\bags\\images\\x\nval: [../images/y, ./images/z/]"},
        {"data.yaml": "path: .\ntrain: one.txt\nval: two.txt"}
        | {"one.txt": "./images/x/a.png\n./images/x/b.png", "two.txt": "c.png\n/old/z/d.png"},
        {"obj.data": "train = data/one.txt\nvalid = data/two.txt"}
        | {"one.txt": "data/images/x/a.png\nb.png", "two.txt": "c.png\nd.png"},
        {"autosplit_train.txt": "a.png\nb.png", "autosplit_val.txt": "c.png\nd.png"},
        {"test.txt": "c\nd"},
        {"data.yaml": "train: images/x\nval: [images/y, images/z]"}
        | {"args.yaml": "epochs: 3\ntrain: images/y", "runs/detect/train/batch0.jpg": b""},
    ],
)
def test_the_splits_are_those_that_the_data_states(build, splits_of, files):
    stems = "images/x/a images/x/b images/y/c images/z/d"
    assert splits_of(load_dataset(build(stems, labelled(stems) | files))) == ("a b", "c d")


def test_settings_outrank_the_names_of_folders(build, splits_of):
    stems = "images/train/a images/val/b images/test/c"
    files = labelled(stems) | {"data.yaml": "train: images/train\nval: images/test"}
    data = load_dataset(build(stems, files))
    assert splits_of(data) == ("a", "c") and any("b.png: no annotation or" in n for n in data.notes)


def test_lists_outrank_the_names_of_folders(build, splits_of):
    stems = "images/train/a images/train/b"
    files = labelled(stems) | {"train.txt": "a.png", "val.txt": "b.png"}
    assert splits_of(load_dataset(build(stems, files))) == ("a", "b")


def test_validating_on_the_training_images_is_no_split(build):
    stems = " ".join(f"images/{k}" for k in range(5))
    data = load_dataset(build(stems, labelled(stems) | {"d.yaml": "train: images\nval: images"}))
    assert (len(data.train), len(data.test)) == (4, 1) and "repeats every" in data.notes[0]


def test_of_two_settings_the_user_picks_one(build, splits_of):
    stems = "images/x/a images/y/b"
    files = {"1.yaml": "train: images/x\nval: images/y", "2.yaml": "train: images/y\nval: images/x"}
    folder = build(stems, labelled(stems) | files)
    with pytest.raises(InputError, match="both describe the set"):
        load_dataset(folder)
    assert splits_of(load_dataset(folder / "2.yaml")) == ("b", "a")


@pytest.mark.parametrize(
    ("image", "files"),
    [
        ("obj_train_data/a", {"obj_train_data/a.txt": LINE, "obj.names": "gun"}),
        ("JPEGImages/a", {"labels/a.txt": LINE, "data.yaml": "names: x.names", "x.names": "gun"}),
        ("a", {"a.txt": LINE, "classes.txt": "gun"}),
        ("images/a", {"labels/a.txt": LINE, "data.yaml": "names: gun"}),
        (
            "images/a",
            {"labels/a.txt": LINE, "classes.txt": "gun", "notes.json": {"categories": []}},
        ),
    ],
)
def test_labels_and_names_are_found_where_tools_put_them(build, labels_of, image, files):
    assert labels_of(load_dataset(build(image, files), split=False)) == {"a": [("gun", BOX)]}


def test_each_folder_may_number_the_classes_anew(build, labels_of):
    files = {
        "1/a.txt": LINE,
        "1/classes.txt": "gun\nknife",
        "2/b.txt": LINE,
        "2/classes.txt": "knife",
    }
    found = labels_of(load_dataset(build("1/a 2/b", files), split=False))
    assert found == {"a": [("gun", BOX)], "b": [("knife", BOX)]}


@pytest.mark.parametrize(
    ("line", "settings"),
    [
        (f"{LINE} 0.87", ""),
        (f"{LINE} 0.87 12", ""),
        (f"{LINE} 0.1 0.2 0.9 0.9", "kpt_shape: [2, 2]"),
        (f"{LINE} 0.1 0.2 2 0 0 0", ""),
        ("0 0.1 0.1 0.3 0.1 0.3 0.5", ""),
        ("0 0.1 0.1 0.3 0.1 0.3 0.5 0.1 0.5 0.87", ""),
        ("0.0,0.2,0.3,0.2,0.4", ""),
        ("0 0,2 0,3 0,2 0,4", ""),
    ],
)
def test_what_may_follow_a_box_or_a_polygon(build, labels_of, line, settings):
    folder = build("images/a", {"labels/a.txt": line, "data.yaml": f"names: [gun]\n{settings}"})
    assert labels_of(load_dataset(folder, split=False)) == {"a": [("gun", BOX)]}


def test_an_image_without_labels_is_clean_unless_most_of_its_split_lack_them(build, labels_of):
    stems = "images/train/a images/train/b images/val/c"
    folder = build(f"{stems} images/train/bare images/test/unknown", labelled(stems))
    found = labels_of(data := load_dataset(folder))
    assert (found["bare"], found["unknown"]) == ([], None)
    assert "--unlabelled-clean" in " ".join(data.notes)
    assert labels_of(load_dataset(folder, unlabelled_clean=True))["unknown"] == []


def test_labels_in_pixels_or_without_images_stop_the_run(build):
    with pytest.raises(InputError, match="line 1: coordinates must be fractions"):
        load_dataset(build("images/a", {"labels/a.txt": "0 20 10 60 50"}))
    with pytest.raises(InputError, match=r"b\.txt: it has no image"):
        load_dataset(build("images/a", labelled("images/a images/b images/c")))
    files = labelled("images/train/a images/val/b images/val/c images/val/d")
    assert "val: these labels have no" in load_dataset(build("images/train/a", files, "2")).notes[0]
