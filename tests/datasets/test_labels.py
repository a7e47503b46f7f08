import numpy as np
import pytest
from pycocotools.coco import COCO

from xraybow import Detection, InputError, Scan, load_dataset
from xraybow.datasets.images import file_view
from xraybow.datasets.labels import write_labels

CLASSES = ("no", "刀 & <knife>")
NAMES = ["day 1/a.b.jpg", "day 2/a.b.jpg", "day_1/a.b.png", "classes.png", "side.tiff", "clear.png"]


@pytest.fixture
def labelled(build, rng):
    """A bag of two views and four of one, of which the last has no detection."""
    folder = build(NAMES, folder="inbox")
    views = [file_view(name, {"colour": folder / name}, None) for name in NAMES]
    scans = [Scan("bag", tuple(views[:2])), *(Scan(v.file_name, (v,)) for v in views[2:])]

    def detection(scan, label):
        corners = rng.uniform((0, 0, 100, 50), (99, 49, 200, 100), (len(scan.views), 4)).tolist()
        return Detection(scan.name, label, 0.9, dict(enumerate(map(tuple, corners))))

    found = [[detection(scan, label) for label in CLASSES] for scan in scans[:-1]]
    return list(zip(scans, [*found, []]))


@pytest.mark.parametrize("format", ["yolo", "voc", "coco"])
def test_labels_read_back_within_a_pixel(labelled, tmp_path, format):
    assert write_labels(tmp_path / "labels", format, iter(labelled), CLASSES) == len(NAMES)
    data = load_dataset(tmp_path / "labels", split=False)
    assert data.classes == CLASSES and len(data) == len(NAMES)
    (note,) = data.notes
    assert "model-labelled" in note
    by_pixels = {scan.views[0].image().tobytes(): scan for scan in data}
    for scan, detections in labelled:
        for number, view in enumerate(scan.views):
            read = by_pixels[view.image().tobytes()]
            assert read.group == scan.name
            assert [item.label for item in read.views[0].objects] == [d.label for d in detections]
            expected = np.reshape([each.boxes[number] for each in detections], (-1, 4))
            assert np.allclose(read.views[0].boxes(), expected, atol=0.5)


def test_pycocotools_loads_the_coco_file(labelled, tmp_path):
    write_labels(tmp_path / "labels", "coco", labelled, CLASSES)
    coco = COCO(tmp_path / "labels/annotations/instances_default.json")
    assert (len(coco.imgs), len(coco.anns), coco.cats[2]["name"]) == (6, 10, CLASSES[1])
    assert np.allclose(coco.anns[1]["bbox"][:2], labelled[0][1][0].boxes[0][:2], atol=0.01)


def test_nothing_is_overwritten_and_a_failure_leaves_nothing(labelled, tmp_path):
    with pytest.raises(InputError, match="already exists"):
        write_labels(tmp_path / "inbox", "yolo", labelled, CLASSES)
    (tmp_path / "inbox/side.tiff").unlink()
    with pytest.raises(InputError, match=r"side\.tiff"):
        write_labels(tmp_path / "labels", "yolo", labelled, CLASSES)
    assert [path.name for path in tmp_path.iterdir()] == ["inbox"]
