import tracemalloc
import unicodedata

import numpy as np
import pytest
from PIL import ExifTags, Image

from xraybow import load_dataset


def size(width, height):
    return f"<size><width>{width}</width><height>{height}</height></size>"


@pytest.mark.parametrize(
    ("stated", "box", "note"),
    [
        (size(100, 50), (40, 20, 120, 80), "scaled"),
        (size(100, 200), (20, 10, 60, 40), "as they stand"),
        (size(30, 30), (20, 10, 60, 40), "as they stand"),
        (size(0, 0), (20, 10, 60, 40), None),
    ],
)
def test_boxes_follow_the_stated_size(build, voc_xml, labels_of, stated, box, note):
    folder = build("a", {"a.xml": voc_xml(("gun", 20, 10, 60, 40), start=stated)})
    data = load_dataset(folder, split=False)
    assert labels_of(data) == {"a": [("gun", box)]}
    assert note in data.notes[0] if note else not data.notes


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_boxes_drawn_on_the_stored_pixels_turn_with_the_image(build, voc_xml, orientation):
    folder = build("", {"a.xml": voc_xml(("gun", 20, 10, 60, 40), start=size(200, 100))})
    stored, exif = np.full((100, 200), 255, np.uint8), Image.Exif()
    stored[10:40, 20:60], exif[ExifTags.Base.Orientation] = 0, orientation
    Image.fromarray(stored).save(folder / "a.jpg", exif=exif, quality=95)
    view = load_dataset(folder, split=False).train[0].views[0]
    ys, xs = np.nonzero(view.image() < 128)
    assert view.objects[0].box == (xs.min(), ys.min(), xs.max() + 1, ys.max() + 1)


def test_spellings_are_one_class_and_repeats_one_box(build, voc_xml, labels_of):
    names = ["Étui", "Étui", unicodedata.normalize("NFD", "Étui"), "étui"]
    folder = build("a", {"a.xml": voc_xml(*((name, 1, 2, 30, 40) for name in names))})
    data = load_dataset(folder, split=False)
    assert data.classes == ("Étui",) and len(labels_of(data)["a"]) == 1
    assert "repeats another label, and counts once (3 in all)" in data.notes[1]


@pytest.mark.parametrize("bad", [("gun", 300, 10, 320, 50), ("gun", 9, 9, 9, 9), None])
def test_a_bag_whose_only_box_is_bad_is_not_clean(build, voc_xml, labels_of, bad):
    files = {"a.xml": voc_xml(bad) if bad else "<annotation><obj"}
    files["b.xml"] = voc_xml(("gun", 1, 2, 30, 40))
    data = load_dataset(build("a b", files), split=False, unlabelled_clean=True)
    assert labels_of(data)["a"] is None and "a.xml" in data.notes[0]


def test_images_that_differ_only_in_type_are_two_scans(build):
    data = load_dataset(build("gun/a.png gun/a.jpg clean/b"), split=False)
    assert sorted(scan.name for scan in data) == ["a.jpg", "a.png", "b"]


def test_crowded_images_take_little_memory(build):
    lines = "\n".join(f"0 {0.1 + k / 2500} 0.5 0.1 0.1" for k in range(2000))
    folder = build("images/a images/b images/c", {f"labels/{stem}.txt": lines for stem in "abc"})
    load_dataset(build("gun/a clean/b", folder="imports"), split=False)
    tracemalloc.start()
    data = load_dataset(folder, split=False)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(data.train[0].views[0].objects) == 2000 and peak < 20e6
