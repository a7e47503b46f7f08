import numpy as np
import pytest

from xraybow.core import boxes
from xraybow.core.geometry import Geometry
from xraybow.detection.view_fusion import ScoredBoxes, link
from xraybow.simulation import simulate_scan


def tally(*rows):
    rows = np.array(rows, float).reshape(-1, 5)
    return ScoredBoxes(rows[:, :4], rows[:, 4])


def test_the_geometry_rejects_a_decoy_and_fills_in_a_hidden_view():
    scan = next(s for s in map(simulate_scan, range(20)) if len(s.views[0].boxes("handgun")) == 1)
    true = [view.boxes("handgun")[0] for view in scan.views]
    decoy = true[1] + np.array([1, 0, 1, 0]) * (250 if true[1][0] < 300 else -250)
    views = [
        tally([*true[0], 0.9]),
        tally([*decoy, 0.8], [*true[1], 0.4]),
        tally(),
        tally([*true[3], 0.7]),
    ]
    (score, placed, solid), *rest = link(views, [(2000, 832)] * 4, scan.geometry, 4, np.ones(4))
    assert all(boxes.iou(placed[v], true[v]) > 0.99 for v in (0, 1, 3))
    assert boxes.iou(placed[2], true[2]) > 0.5
    assert boxes.iou(solid, list(scan.boxes_3d.values())).max() > 0.4
    assert [list(each[1]) for each in rest] == [[1]] and rest[0][0] < score


def test_without_projections_views_link_along_the_belt():
    views = [
        tally([100, 10, 160, 40, 0.8], [300, 10, 360, 40, 0.8]),
        tally([105, 200, 165, 260, 0.8]),
    ]
    both, alone = link(views, [(300, 400)] * 2, Geometry("columns", offsets=(0, 5)), 4, np.ones(2))
    assert both == (pytest.approx(0.8), {0: (100, 10, 160, 40), 1: (105, 200, 165, 260)}, None)
    assert alone == (pytest.approx(0.8 / 2**0.5), {0: (300, 10, 360, 40)}, None)
