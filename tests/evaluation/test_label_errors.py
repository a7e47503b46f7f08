from dataclasses import replace

import pytest

from xraybow.core.scan import Annotation, Detection, Scan, View
from xraybow.evaluation.label_errors import find_label_errors

CLASSES = ["gun", "knife", "wrench"]
BOX, OTHER, FAR = (10, 10, 60, 60), (100, 10, 150, 60), (200, 200, 250, 250)


def labelled_bags(rng, views=1, scale=1.0):
    """Sixty bags of two objects, with a good detector's boxes in every view."""
    scans, found = [], []
    for k in range(60):
        objects = (Annotation(CLASSES[k % 3], BOX), Annotation(CLASSES[(k + 1) % 3], OTHER))
        scans.append(Scan("a", (View("a", None, objects=objects),) * views))
        scored = [(item.label, rng.uniform(0.7, 1), item.box) for item in objects]
        scored += [(c, rng.uniform(0, 0.3), box) for c in CLASSES for box in (BOX, OTHER, FAR)]
        found.append(
            [
                Detection("a", label, scale * score, dict.fromkeys(range(views), box))
                for label, score, box in scored
            ]
        )
    return scans, found


def relabel(scans, position, *objects):
    views = tuple(replace(view, objects=objects) for view in scans[position].views)
    scans[position] = replace(scans[position], views=views)


@pytest.mark.parametrize(("views", "scale"), [(1, 1), (3, 500)])
def test_one_error_of_each_kind_leads_the_list(rng, views, scale):
    scans, found = labelled_bags(rng, views, scale)
    knife = Annotation("knife", OTHER)
    relabel(scans, 0, Annotation("wrench", BOX), knife)
    relabel(scans, 3, knife)
    relabel(scans, 6, Annotation("gun", (0, 0, 95, 95)), knife)
    relabel(scans, 9)
    suspects = find_label_errors(scans, found, CLASSES)
    assert {each.scan: each.kind for each in suspects[:4]} == {
        0: "wrong class",
        3: "missing box",
        6: "loose box",
        9: "threat in clean bag",
    }
    assert all(each.suspicion < suspects[3].suspicion / 2 for each in suspects[4:])
    swapped = next(each for each in suspects if each.scan == 0)
    assert (swapped.given.label, swapped.found.label) == ("wrench", "gun")


def test_what_was_never_claimed_is_never_suspect(rng):
    scans, found = labelled_bags(rng)
    knife = Annotation("knife", OTHER)
    scans[0] = Scan("a", (View("a", None, objects=None),))
    relabel(scans, 3, Annotation("wrench", BOX, difficult=True), knife)
    relabel(scans, 6, Annotation("gun", (0, 0, 300, 300), boxed=False), knife)
    assert all(each.suspicion < 0.2 for each in find_label_errors(scans, found, CLASSES))


@pytest.mark.parametrize("classes", [["gun"], [*CLASSES, "absent"]])
def test_any_classes_and_no_detections(rng, classes):
    scans, found = labelled_bags(rng)
    assert find_label_errors(scans, [], classes) == []
    relabel(scans, 3, Annotation("knife", OTHER))
    assert find_label_errors(scans, found, classes)[0][1:3] == ("missing box", 3)
