import numpy as np
import pytest

from benchmarks.coco import ours, theirs
from xraybow.core.scan import Annotation, Detection, Scan, View
from xraybow.evaluation import coco_metrics

CLASSES = ["gun", "knife", "absent"]


@pytest.mark.parametrize("seed", range(6))
def test_every_figure_agrees_with_pycocotools(seed):
    """With crowded and repeated boxes, crowds, equal scores, and over 100 detections in a view."""
    rng = np.random.default_rng(seed)
    scans, found = [], []
    for position in range(25):
        views, own = [], []
        for number in range(2):
            corners = rng.integers(0, 30, (rng.integers(5), 2))
            sides = rng.choice([20, 32, 40, 96, 110], (len(corners), 1))
            true = np.hstack([corners, corners + sides]).tolist()
            objects = [
                Annotation(CLASSES[rng.integers(2)], tuple(box), rng.random() < 0.15)
                for box in true + true[:1]
            ]
            views.append(View("a", None, objects=tuple(objects)))
            for item in objects * (60 if position == 0 else 2):
                label = item.label if rng.random() < 0.8 else CLASSES[rng.integers(3)]
                box = tuple((item.box + rng.integers(-5, 6, 4)).tolist())
                own.append(Detection("a", label, round(rng.random(), 1), {number: box}))
        scans.append(Scan("a", tuple(views)))
        found.append(own)
    figures = ours(scans, found, CLASSES)
    assert all(0.01 < value < 0.9 for value in figures)
    assert figures == pytest.approx(theirs(scans, found, CLASSES), abs=1e-12)


def test_a_size_or_class_with_nothing_to_find_has_no_figure():
    scans = [Scan("a", (View("a", None, objects=(Annotation("gun", (0, 0, 50, 50)),)),))]
    metrics = coco_metrics(scans, [], CLASSES)
    assert metrics["map_by_size"] == {"small": None, "medium": 0, "large": None}
    assert metrics["ap_50_95"] == {"gun": 0, "knife": None, "absent": None}
    assert coco_metrics([], [], CLASSES)["map_50_95"] is None
