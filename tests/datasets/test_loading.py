"""One small set, typed out in every layout."""

import random
import re

import pytest
from PIL import Image

from xraybow import InputError, load_dataset
from xraybow.datasets import inspect_dataset

# Images are 200x100. a and c train, and b tests; c is clean.
EXPECTED = {
    "a": ("train", [("Gun", (20, 10, 60, 50)), ("Knife", (100, 40, 200, 100))]),
    "b": ("test", [("Knife", (0, 20, 50, 30))]),
    "c": ("train", []),
}
_OBJECT = """<object><name>{}</name><difficult>0</difficult>
<bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox></object>"""
_CATEGORIES = '"categories": [{"id": 7, "name": "Gun"}, {"id": 3, "name": "Knife"}]'
_COCO_TRAIN = (
    '{"images": [{"id": 1, "file_name": "a.png"}, {"id": 2, "file_name": "c.png"}],\n'
    '"annotations": [{"id": 1, "image_id": 1, "category_id": 7, "bbox": [20, 10, 40, 40]},\n'
    '{"id": 2, "image_id": 1, "category_id": 3, "bbox": [100, 40, 100.0, 60], "iscrowd": 0}],\n'
    f"{_CATEGORIES}}}"
)
_COCO_TEST = (
    f'{{{_CATEGORIES}, "images": [{{"id": 1, "file_name": "b.png"}}],\n'
    '"annotations": [{"id": 1, "image_id": 1, "category_id": 3, "bbox": [-2, 20, 52, 10]}]}'
)
_YOLO_A = "0 0.2 0.3 0.2 0.4\n1 0.5 0.4 1.0 0.4 0.75 1.0\n"
LAYOUTS = {
    "hixray": {
        "train/train_name.txt": "a\nc\n",
        "train/train_annotation/a.txt": "a.png Gun 20 10 60 50\na.png Knife 100 40 200 100\n",
        "train/train_annotation/c.txt": "",
        "test/test_name.txt": "b",
        "test/test_annotation/b.txt": "b.png Knife 0 20 50.0 30",
        "images": "train/train_image/a test/test_image/b train/train_image/c",
    },
    "voc": {
        "Annotations/a.xml": '<?xml version="1.0"?>\n<annotation><filename>P1.jpg</filename>\n'
        + _OBJECT.format("Gun", 20, 10, 60, 50)
        + _OBJECT.format("Knife", 100, 40, 203.5, 100)
        + "<object></object></annotation>",
        "Annotations/b.xml": f"<annotation>{_OBJECT.format('Knife', 0, 20, 50, 30)}</annotation>",
        "Annotations/c.xml": "",
        "ImageSets/Main/trainval.txt": "a\nc\n",
        "ImageSets/Main/test.txt": "b\n",
        "images": "JPEGImages/a JPEGImages/b JPEGImages/c",
    },
    "pidray": {
        "annotations/xray_train.json": _COCO_TRAIN,
        "annotations/xray_test_hard.json": _COCO_TEST,
        "images": "train/a hard/b train/c",
    },
    "clcxray": {
        "annotations/instances_train2017.json": _COCO_TRAIN,
        "annotations/instances_val2017.json": _COCO_TEST,
        "images": "train2017/a val2017/b train2017/c",
    },
    "ldxray": {
        "train.json": _COCO_TRAIN,
        "test.json": _COCO_TEST,
        "images": "train_A/a test_A/b train_A/c train_B/a test_B/b train_B/c",
    },
    "roboflow": {
        "data.yaml": "train: ../train/images\ntest: ../test/images\nnc: 2\nnames: ['Gun', 'Knife']",
        "train/labels/a.txt": _YOLO_A,
        "train/labels/c.txt": "",
        "valid/labels/b.txt": "1 0.125 0.25 0.25 0.1",
        "images": "train/images/a valid/images/b train/images/c",
    },
    "darknet": {
        "classes.txt": "Gun\nKnife\n",
        "labels/train/a.txt": _YOLO_A,
        "labels/train/c.txt": "\n",
        "labels/test/b.txt": "1 0.125 0.25 0.25 0.1",
        "images": "images/train/a images/test/b images/train/c",
    },
    "csv": {
        "boxes.csv": "file,class,x0,y0,x1,y1,split\na.png,Gun,20,10,60,50,train\n"
        "a.png,Knife,100,40,200,100,train\nb.png,Knife,0,20,50,30,test\nc.png,,,,,,train\n",
        "images": "scans/a scans/b scans/c",
    },
    "spreadsheet": {
        "train.csv": "Our boxes;;;;;\nFile Name;Label;X;Y;Width;Height\na.png;Gun;20,0;10;40;40\n"
        ";;;;;\nscans\\a.png;Knife;100;40;100;60\nc;;;;;\n",
        "test.csv": "filename,width,height,class,xmin,ymin,xmax,ymax\n"
        "b.png,200,100,Knife,0,20,50,30",
        "images": "scans/a scans/b scans/c",
    },
    "dvxray": {
        "DvXray_Positive_Samples/a.json": '{"name": "a", "objects": [\n'
        '{"label": "Gun", "ol_bb": [20, 10, 60, 50], "sd_bb": "difficult"},\n'
        '{"label": "Knife", "ol_bb": [100, 40, 200, 100], "sd_bb": [100, 5, 200, 9]}]}',
        "DvXray_Positive_Samples/b.json": '{"name": "b", "objects": [\n'
        '{"label": "Knife", "ol_bb": [0, 20, 50, 30], "sd_bb": [0, 2, 50, 8]}]}',
        "DvXray_Negative_Samples/c.json": '{"name": "c", "objects": "None"}',
        "images": " ".join(
            f"DvXray_{kind}_Samples/{bag}_{side}"
            for kind, bag in (("Positive", "a"), ("Positive", "b"), ("Negative", "c"))
            for side in ("OL", "SD")
        ),
    },
    "labelme": {
        "train/a.json": '{"shapes": [{"label": "Gun", "points": [[60, 50], [20, 10]]},\n'
        '{"label": "Knife", "points": [[100, 40], [200, 40], [150, 100]]}]}',
        "train/c.json": "",
        "test/b.json": '{"shapes": [{"label": "Knife", "points": [[0, 20], [50, 30]]}]}',
        "images": "train/a test/b train/c",
    },
    "cvat": {
        "annotations.xml": '<annotations>\n<image name="a.png" subset="Train">\n'
        '<box label="Gun" xtl="20" ytl="10" xbr="60" ybr="50"/>\n'
        '<polygon label="Knife" points="100,40;200,40;150,100"/></image>\n'
        '<image name="b.png" subset="Test"><box label="Knife" xtl="0" ytl="20" xbr="50" ybr="30"/>'
        '</image>\n<image name="c.png" subset="Train"/></annotations>',
        "images": "images/Train/a images/Test/b images/Train/c",
    },
    "retinanet": {
        "train.csv": "scans/c.png,,,,,\nscans/a.png,20,10,60,50,Gun\na.png,100,40,200,100,Knife",
        "val.csv": "scans/b.png,0,20,50,30,Knife",
        "images": "scans/a scans/b scans/c",
    },
    "own": {
        "dataset.json": '{"scans": [{"name": "a", "split": "train", "views": [{"colour": "a.png",\n'
        '"objects": [{"class": "Gun", "box": [20, 10, 60, 50]},\n'
        '{"class": "Knife", "box": [100, 40, 200, 100]}]}]},\n'
        '{"name": "b", "split": "test", "views": [{"colour": "b.png",\n'
        '"objects": [{"class": "Knife", "box": [0, 20, 50, 30]}]}]},\n'
        '{"name": "c", "split": "train", "views": [{"colour": "c.png", "objects": []}]}]}',
        "images": "a b c",
    },
}


@pytest.fixture
def build_layout(build):
    def write(layout, messy=False, folder="set"):
        files = dict(LAYOUTS[layout])
        suffix = "PNG" if messy and layout != "own" else "png"
        images = [f"{stem}.{suffix}" for stem in files.pop("images").split()]
        for name, text in list(files.items()) if messy else ():
            text = text.replace(" ", "\t") if name.endswith(".txt") else text
            text = (text + "\n").replace("\n", "\r\n\r\n").replace("Gun", "手枪 gun")
            folder_part, slash, file = name.rpartition("/")
            files[name] = "\ufeff" + text
            for litter in (".DS_Store", "Thumbs.db", f"._{file}"):
                files[folder_part + slash + litter] = b"\0\5\x16\7\xff"
        if messy:
            return build(images, files, "download/行李 scans").parent
        return build(images, files, folder)

    return write


@pytest.mark.parametrize("messy", [False, True])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_set(build_layout, labels_of, splits_of, layout, messy):
    data = load_dataset(build_layout(layout, messy), check_images=True, n_jobs=1)
    gun = "手枪 gun" if messy else "Gun"
    assert set(data.classes) == {gun, "Knife"}
    assert labels_of(data) == {
        name: [(gun if label == "Gun" else label, box) for label, box in objects]
        for name, (_, objects) in EXPECTED.items()
    }
    assert splits_of(data) == ("a c", "b") or layout == "dvxray"


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_garbled_file_is_the_users_error_and_never_a_crash(build_layout, layout):
    folder, generator = build_layout(layout), random.Random(0)
    spoilers = ["", "null", "[]", "{}", '"x"', "[[1], 2]", "-1", "1e999", "true", "\n", "\0"]
    names = [name for name in LAYOUTS[layout] if name != "images"]
    noticed = 0
    for _ in range(40):
        name = generator.choice([name for name in names if LAYOUTS[layout][name].strip()])
        text = LAYOUTS[layout][name]
        value = generator.choice(list(re.finditer(r'"[^"]*"|\[[^][]*\]|\{[^{}]*\}|[\w.]+', text)))
        spoiler = generator.choice(spoilers)
        (folder / name).write_text(text[: value.start()] + spoiler + text[value.end() :])
        try:
            problems = inspect_dataset(folder, check_images=False, split=False).problems
            noticed += any(problem.fatal or problem.left_out for problem in problems)
        except InputError:
            noticed += 1
        (folder / name).write_text(text)
    assert noticed >= 10


def test_what_only_some_layouts_hold(build_layout):
    assert load_dataset(build_layout("pidray", folder="1")).test[0].subsets == {"hard"}
    scan = load_dataset(build_layout("ldxray", folder="2")).test[0]
    assert (scan.views[1].file_name, scan.views[1].objects) == ("test_B/b.png", None)
    assert scan.geometry.belt_axis == "columns"
    bags = load_dataset(build_layout("dvxray", folder="3"), split=False)
    side = next(scan for scan in bags if scan.name == "a").views[1]
    assert side.unboxed("Gun").tolist() == [[20, 0, 60, 100]]
    assert side.boxes().tolist() == [[100, 5, 200, 9]]


def test_a_drawn_split_follows_the_seed_and_keeps_copies_together(build, splits_of):
    folder = build([f"{label}/{label}{k}" for label in ("gun", "clean") for k in range(10)])
    for k in range(10):
        Image.open(folder / f"gun/gun{k}.png").save(folder / f"gun/copy{k}.jpg", quality=85)
    sets = [load_dataset(folder, seed, n_jobs=1) for seed in (0, 0, 1)]
    first, again, other = (splits_of(data)[1] for data in sets)
    assert first == again != other and "no test split" in sets[0].notes[0]
    assert re.findall(r"copy(\d)", first) == re.findall(r"gun(\d)", first) != []
    assert "clean" in first


def test_a_given_split_that_parts_copies_is_noted(build):
    stems = ["train/images/a_jpg.rf.01", "train/images/b_jpg.rf.02", "valid/images/a_jpg.rf.03"]
    files = {stem.replace("images", "labels") + ".txt": "0 .5 .5 .2 .2" for stem in stems}
    data = load_dataset(build(stems, files))
    assert data.test[0].group == data.train[0].group and data.train[1].group is None
    assert re.search(r"rf\.03\.png: a duplicate of the training image .*rf\.01", data.notes[-1])


def test_the_real_sets(real_data):
    data = load_dataset(real_data / "opixray")
    assert sum(len(scan.views[0].boxes("Scissor")) for scan in data.test) == 368
    levels = [sum(f"OL{n}" in scan.subsets for scan in data.test) for n in (1, 2, 3)]
    assert levels == [922, 548, 306]
    data = load_dataset(real_data / "sixray")
    assert (len(data.train), len(data.test), data.classes) == (318, 106, ("Gun", "Knife", "Wrench"))
    data = load_dataset(real_data / "contest")
    assert (len(data.test), sum(len(scan.views[0].objects) for scan in data)) == (238, 3532)
