import numpy as np
import pytest

from xraybow.core import boxes
from xraybow.core.scan import Annotation, Dataset, Detection, Scan, View
from xraybow.report import class_labels, drawing, overlays, table
from xraybow.report.sheet import contact_sheet

# Names that need shaping, names in a script that few machines have a font for, and long names.
LOOKALIKES = [("مسدس", "سكين"), ("手枪", "小刀"), ("нож", "лук"), ("x" * 60 + "a", "x" * 60 + "b")]


def bag(label, image=None, box=(20, 30, 60, 70)):
    image = np.full((100, 120, 3), 230, np.uint8) if image is None else image
    return Scan("a", (View("a", lambda _: {"colour": image}, objects=(Annotation(label, box),)),))


@pytest.mark.parametrize("classes", LOOKALIKES)
def test_classes_in_any_script_are_told_apart(classes):
    first, second = (overlays.overlay(bag(name), [], classes) for name in classes)
    assert not np.array_equal(first, second)
    sheet = contact_sheet(Dataset("bags", classes, tuple(map(bag, classes)), ()))
    letters = (sheet > 200).all(axis=2)
    assert not np.array_equal(*np.split(letters, 2))
    for name in classes:
        shown = class_labels.label_of(name, classes).text
        assert shown == name or f"{shown} is {name}" in class_labels.legend(classes)


def test_only_a_name_that_no_font_has_is_numbered():
    assert class_labels.legend(["Schlüssel", "нож"]) == ""
    assert class_labels.legend(["gun", "سكين"]) == "In the pictures, #2 is سكين."


def test_captions_neither_overlap_nor_leave_the_panel(rng):
    for _ in range(20):
        starts = rng.choice([0, 5, 280, 560], (15, 2))
        outlines, sizes = np.hstack([starts, starts + 40]), rng.integers(18, (120, 22), (15, 2))
        places = np.array(drawing.place_captions(outlines, sizes, (600, 600)))
        assert places.min() >= 0 and places.max() <= 600
        assert (places[:, 2:] - places[:, :2] == sizes).all()
        assert np.count_nonzero(boxes.iou(places[:, None], places)) == len(places)


@pytest.mark.parametrize("colour", [(0, 150, 0), (0, 0, 0), (255, 255, 255), (0, 0, 255)])
def test_a_true_box_shows_on_any_background(colour):
    image = np.full((100, 120, 3), colour, np.uint8)
    bottom_edge = overlays.overlay(bag("gun", image), [])[66:78, 20:60]
    assert np.ptp(bottom_edge.mean(axis=2)) == 255


@pytest.mark.parametrize("box", [(0, 0, 1, 1), (-1e12, -5, 1e12, 9), (500, 500, 600, 600)])
def test_odd_boxes_and_tiny_images_are_drawn(box):
    image = np.zeros((2, 3), np.uint16)
    scan = bag("gun", image, (0, 0, 3, 2))
    picture = overlays.overlay(scan, [Detection("a", "gun", 1, {0: box})])
    assert picture.shape[1] > 20  # room for a whole caption
    assert overlays.close_up(picture, [], box).size


def test_columns_line_up_with_wide_letters():
    assert table.text([["手枪", "1"], ["knife", "22"]]) == "手枪    1\nknife  22"


def test_an_interval_is_never_rounded_to_a_point():
    assert table.percent(1, [0.9996, 1]) == "100.0 (99-100)"
    assert table.percent(0, [0, 0.0004], decimals=1) == "0.0 (0.0-0.1)"
