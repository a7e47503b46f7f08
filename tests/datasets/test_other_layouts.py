"""One small set, typed out in every layout."""

import json
import struct
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image

import xraybow
from xraybow import InputError
from xraybow.cli import main
from xraybow.datasets import inspect_dataset
from xraybow.datasets.images import read_image
from xraybow.datasets.results import read_detections, write_detections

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
        "Annotations/c.xml": "<annotation></annotation>",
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


def picture(seed):
    blotches = np.random.default_rng(seed).integers(0, 256, (5, 10, 3), np.uint8)
    return cv2.resize(blotches, (200, 100), interpolation=cv2.INTER_CUBIC)


def build(folder, files, messy=False):
    folder = folder / ("行李 scans" if messy else "set")
    foreground_box = {
        f"{stem}.{'PNG' if messy and 'dataset.json' not in files else 'png'}": cv2.imencode(
            ".png", picture(k)
        )[1].tobytes()
        for k, stem in enumerate(files["images"].split())
    }
    for name, text in files.items():
        if name != "images" and messy:
            text = text.replace(" ", "\t") if name.endswith(".txt") else text
            text = "\ufeff" + (text + "\n").replace("\n", "\r\n\r\n").replace("Gun", "手枪 gun")
        foreground_box |= {} if name == "images" else {name: text.encode()}
    for name, content in foreground_box.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        for litter in (".DS_Store", "Thumbs.db", f"._{path.name}") if messy else ():
            path.with_name(litter).write_bytes(b"\0\5\x16\7\xff")
    return folder


def first_views(data):
    return {
        scan.name: (split, [(o.label, o.box) for o in scan.views[0].objects])
        for split, scans in (("train", data.train), ("test", data.test))
        for scan in scans
    }


@pytest.mark.parametrize("messy", [False, True])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_set(tmp_path, layout, messy):
    data = xraybow.load_dataset(build(tmp_path, LAYOUTS[layout], messy), check_images=True)
    gun = "手枪 gun" if messy else "Gun"
    assert set(data.classes) == {gun, "Knife"}
    found = first_views(data)
    assert found.keys() == EXPECTED.keys()
    for name, (split, objects) in EXPECTED.items():
        assert found[name][1] == [(gun if c == "Gun" else c, box) for c, box in objects]
        assert found[name][0] == split or layout == "dvxray"


def test_what_only_some_layouts_hold(tmp_path):
    assert xraybow.load_dataset(build(tmp_path / "1", LAYOUTS["pidray"])).test[0].subsets == {
        "hard"
    }
    scan = xraybow.load_dataset(build(tmp_path / "2", LAYOUTS["ldxray"])).test[0]
    assert (scan.views[1].file_name, scan.views[1].objects) == ("test_B/b.png", None)
    assert scan.geometry.belt_axis == "columns"
    scan = next(
        s for s in xraybow.load_dataset(build(tmp_path / "3", LAYOUTS["dvxray"])) if s.name == "a"
    )
    assert scan.views[1].unboxed("Gun").tolist() == [[20, 0, 60, 100]]
    assert scan.views[1].boxes().tolist() == [[100, 5, 200, 9]]


def test_a_coco_set_keeps_its_ids_in_results(tmp_path):
    data, path = xraybow.load_dataset(build(tmp_path, LAYOUTS["pidray"])), tmp_path / "d.json"
    plain = {"image_id": 1, "category_id": 3, "bbox": [0, 20, 50, 10], "score": 0.5}
    path.write_text(json.dumps([plain]))
    found = read_detections(path, data)
    assert [(each.scan, each.label) for each in found] == [("b", "Knife")]
    write_detections(path, data, found)
    assert json.loads(path.read_text())[0].items() >= plain.items()


def test_a_csv_without_boxes_labels_bags_but_half_a_box_is_refused(tmp_path):
    files = {"labels.csv": "file,class,split\na.png,Gun,train\nb.png,,test", "images": "a b"}
    data = xraybow.load_dataset(build(tmp_path, files))
    assert [scan.holds("Gun") for scan in data] == [True, False]
    with pytest.raises(InputError, match="line 2: a box needs four columns"):
        xraybow.load_dataset(
            build(tmp_path, files | {"labels.csv": "file,class,x0,y0,x1\na,G,1,1,9"})
        )


def test_gdxray_lists_both_xs_first_and_counts_from_one(tmp_path):
    truth = "   1.0000000e+00   2.1e+01   6.0e+01   1.1e+01   5.0e+01\n2 1 21 50 21 50 30 1 30\n"
    files = {"Baggages/B0046/ground_truth.txt": truth}
    files["images"] = " ".join(f"Baggages/B0046/B0046_000{k}" for k in (1, 2, 3))
    found = first_views(xraybow.load_dataset(build(tmp_path, files)))
    expected = [[("threat", (20, 10, 60, 50))], [("threat", (0, 20, 50, 30))], []]
    assert [found[name][1] for name in sorted(found)] == expected


def test_class_folders_split_by_seed_and_keep_duplicates_together(tmp_path):
    names = [f"{label}/{k}" for label in ("Gun", "clean") for k in range(10)]
    folder = build(tmp_path, {"images": " ".join(names)})
    for k in range(10):
        Image.open(folder / f"Gun/{k}.png").save(folder / f"Gun/copy-{k}.jpg", quality=85)
    splits = [xraybow.load_dataset(folder, seed) for seed in (0, 0, 1)]
    first, again, other = ([scan.name for scan in data.test] for data in splits)
    assert first == again != other and "no test split" in splits[0].notes[0]
    assert [scan.holds("Gun") for scan in splits[0].test] == [True] * 4 + [False] * 2
    assert [name.replace("copy-", "") for name in first[2:4]] == first[:2]
    with pytest.raises(InputError, match="no training scan has a box"):
        xraybow.make_detector("cascade").fit(splits[0].train)


def test_inspect_lists_every_problem_at_once(tmp_path, capsys):
    rows = [
        "a.png,Gun,20,10,60,50,train", "a.png,gun,20,10,260,50,train",
        "a.png,Gun,60,10,20,50,train",
        "a.png,Gun,300,10,320,50,train", "gone.png,Gun,1,1,2,2,train", "b.png,Gun,1,x,2,2,train",
        "c.png,,,,,,train", "copy.jpg,,,,,,test",
    ]  # fmt: skip
    text = "\n".join(["file,class,x0,y0,x1,y1,split", *rows])
    folder = build(tmp_path, {"boxes.csv": text, "images": "a b c"})
    Image.open(folder / "a.png").resize((300, 150)).save(folder / "copy.jpg", quality=80)
    (folder / "c.png").write_bytes((folder / "c.png").read_bytes()[:500])
    expected = {
        "line 3: 'gun' differs only in case": False,
        "line 3: the box overhangs": False,
        "line 4: the box 60 10 20 50 is empty or inverted": True,
        "line 5: the box lies outside": True,
        "line 6: there is no image named 'gone.png'": True,
        "line 7: a coordinate must be a number": True,
        "c.png: not a readable image": True,
        "copy.jpg: a duplicate of the training image": False,
    }
    problems = inspect_dataset(folder).problems
    assert len(problems) == len(expected)
    assert all(any(t in p.message and p.fatal == f for p in problems) for t, f in expected.items())
    assert main(["inspect", str(folder), "--json", "--out", str(tmp_path / "out")]) == 1
    assert json.loads(capsys.readouterr().out)["splits"]["train"]["boxes"] == {"Gun": 2}
    assert read_image(tmp_path / "out/contact-sheet.jpg").shape == (200, 1600, 3)
    assert main(["detect", "--data", str(folder)]) == 1
    assert "line 4" in capsys.readouterr().err


@pytest.mark.parametrize("suffix", [".png", ".tif", ".bmp"])
def test_every_kind_of_pixel_reads_as_what_it_shows(tmp_path, suffix):
    image, path = Image.fromarray(picture(0)), tmp_path / f"x{suffix}"
    for mode in ("RGB", "L", "P", "RGBA"):
        image.convert(mode).save(path)
        shown = image.convert(mode).convert("L" if mode == "L" else "RGB")
        assert np.array_equal(read_image(path), shown)
    if suffix != ".bmp":
        deep = picture(0).astype(np.uint16) * 200
        for stored in (deep, deep[..., 0]):
            cv2.imwrite(path, stored[..., ::-1] if stored.ndim == 3 else stored)
            assert np.array_equal(read_image(path), stored)
        Image.fromarray(np.array([[[0, 0, 0, 0], [9, 9, 9, 255]]], np.uint8)).save(path)
        assert read_image(path)[0, :, 0].tolist() == [255, 9]


@pytest.mark.parametrize("side", [9_000, 60_000])
def test_a_huge_image_is_refused_from_its_header(tmp_path, side):
    content = bytearray(cv2.imencode(".png", picture(0))[1])
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    (tmp_path / "x.png").write_bytes(content)
    with pytest.raises(InputError, match=r"x\.png: larger than the limit of 64,000,000 pixels"):
        read_image(tmp_path / "x.png")


def test_xml_entities_are_refused(tmp_path):
    entities = "".join(f'<!ENTITY e{k + 1} "{f"&e{k};" * 10}">' for k in range(9))
    text = f'<!DOCTYPE a [<!ENTITY e0 "ha">{entities}]><annotation>&e9;</annotation>'
    with pytest.raises(InputError, match=r"a\.xml: XML that defines entities is refused"):
        xraybow.load_dataset(build(tmp_path, LAYOUTS["voc"] | {"Annotations/a.xml": text}))


def test_the_real_sixray(real_data):
    data = xraybow.load_dataset(real_data / "sixray")
    assert (len(data.train), len(data.test), data.classes) == (318, 106, ("Gun", "Knife", "Wrench"))
