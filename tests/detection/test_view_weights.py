import numpy as np
import pytest

from xraybow.core.geometry import Geometry
from xraybow.core.scan import Annotation, Detection, Scan, View
from xraybow.detection.view_weights import checked_view_weights, fit_view_weights

BOX, ELSEWHERE = (10, 10, 50, 60), (10, 200, 50, 250)
VIEWS = (View("a", dict, objects=(Annotation("gun", BOX),)), View("b", dict, objects=None))
SCANS = [Scan(str(number), VIEWS, Geometry()) for number in range(10)]


def found(*by_view):
    """Each view's scores for the true object and for a false one."""
    return [
        [
            Detection(scan.name, "gun", score, {view: box})
            for view, scores in enumerate(by_view)
            for score, box in zip(scores, (BOX, ELSEWHERE))
        ]
        for scan in SCANS
    ]


def test_a_view_weighs_as_much_as_it_tells_objects_from_clutter():
    assert fit_view_weights(SCANS, found((0.9, 0.1), (0.6, 0.2)), "gun") == pytest.approx([1, 0.5])
    assert fit_view_weights(SCANS, found((0.9, 0.1), (0.2, 0.6)), "gun") == pytest.approx([1, 0.1])
    assert fit_view_weights(SCANS[:4], found((0.9, 0.1), (0.6, 0.2))[:4], "gun") is None


def test_views_that_do_worse_together_fall_back_on_the_best_one():
    singly = found((0.9, 0.1), (0.6, 0.2))
    for joined, wanted in (((0.8, 0.1), [1, 0.5]), ((0.3, 0.7), [1, 0.1])):
        weights = checked_view_weights(SCANS, singly, found(joined), "gun", [1, 0.5])
        assert np.array_equal(weights, wanted)
