import numpy as np

from xraybow.core.geometry import Geometry
from xraybow.search import LinkedBoxes, Points, SizeLimits, soft_argmax_boxes


def test_an_object_outside_one_view_keeps_its_boxes_and_score(rng):
    view = Points(rng.uniform(0, 100, (200, 2)), np.ones(200), (100, 100))
    found = LinkedBoxes(((20, 20, 60, 60), (100, 20, 100, 60)), score=30.0)
    assert soft_argmax_boxes(found, [view] * 2, Geometry(), [SizeLimits()] * 2, cell=4) == found
