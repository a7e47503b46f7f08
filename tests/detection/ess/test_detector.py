"""The detector on drawn scenes: blue discs to find, among green ones."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from sklearn.base import clone

import xraybow
from xraybow.core import boxes
from xraybow.core.geometry import Geometry
from xraybow.core.scan import Annotation, Scan, View
from xraybow.detection import SubwindowDetector
from xraybow.detection.ess import locating
from xraybow.evaluation import rank_detections
from xraybow.search import LinkedBoxes, Points, SizeLimits, soft_argmax_boxes
from xraybow.ssvm import NSlackSVM


def scenes(count, seed, belt_axis="rows"):
    """Two views each. A third are clean, and a third hold two objects."""
    rng, geometry, scans = np.random.default_rng(seed), Geometry(belt_axis), []
    for number in range(count):
        rows, views = rng.permutation([24, 64, 104]) + rng.integers(-4, 5, 3), []
        for v in range(2):
            image, objects = np.full((128, 112, 3), (235, 190, 120), np.uint8), []
            image[:4] = 255
            for k, (x, y) in enumerate(zip(rng.integers(20, 92, 3).tolist(), rows.tolist())):
                wanted = k < number % 3
                cv2.circle(image, (x, y), 13, (20, 60, 190) if wanted else (70, 160, 50), -1)
                box = tuple(geometry.to_belt([x - 14, y - 14, x + 14, y + 14]))
                objects += [Annotation("disc", box)] * wanted
            image = image if belt_axis == "rows" else image.transpose(1, 0, 2)
            views.append(
                View(f"{number}-{v}", lambda _, i=image: {"colour": i}, objects=tuple(objects))
            )
        scans.append(Scan(str(number), tuple(views), geometry))
    return scans


def detector(**settings):
    return SubwindowDetector("cspin", n_words=30, spacing=4, **settings)


@pytest.mark.parametrize("belt_axis", ["rows", "columns"])
@pytest.mark.parametrize("search", ["exact", "single"])
def test_it_finds_several_objects_and_leaves_clean_scans_alone(belt_axis, search):
    model, test = detector(search=search).fit(scenes(24, 0, belt_axis)), scenes(12, 1, belt_axis)
    found = model.predict(test)
    assert rank_detections(test, found, "disc").average_precision() > 0.95
    assert {len(each.boxes) for each in found} == {2 if search == "exact" else 1}
    confident = model.predict(test, min_score=0)
    assert confident == [each for each in found if each.score > 0]
    assert {each.scan for each in confident} == {scan.name for scan in test if scan.holds("disc")}


def test_min_score_keeps_a_detection_that_averaging_raised(monkeypatch):
    def raised(*arguments):
        mean = soft_argmax_boxes(*arguments)
        return replace(mean, score=mean.score + 100)

    model, test = detector(C=1).fit(scenes(9, 0)), scenes(3, 1)
    monkeypatch.setattr(locating, "soft_argmax_boxes", raised)
    assert model.predict(test, min_score=40) == model.predict(test) != []


def test_boxes_in_one_view_are_enough_for_both():
    train = [
        replace(s, views=(s.views[0], replace(s.views[1], objects=None))) for s in scenes(24, 0)
    ]
    test = scenes(12, 1)
    assert (
        rank_detections(test, detector().fit(train).predict(test), "disc").average_precision() > 0.9
    )


def test_a_saved_model_and_other_worker_counts_give_the_same_detections(tmp_path):
    model, test = detector(per_class=True, false_alarm_rate=0.35, n_jobs=1), scenes(6, 1)
    found = model.fit(scenes(30, 0)).predict(test)
    assert clone(model).set_params(n_jobs=3).fit(scenes(30, 0)).predict(test) == found
    xraybow.save_model(model, tmp_path / "m")
    loaded = xraybow.load_model(tmp_path / "m")
    assert loaded.predict(test) == found
    assert loaded.alarms_[0] == model.alarms_[0]
    assert loaded.threshold_report_.false_alarm_rate == 0.35


def test_an_interrupted_fit_resumes(tmp_path, monkeypatch):
    train, cut, calls, stop_at = scenes(24, 0), NSlackSVM._add_cutting_planes, [], [None]

    def counted(self, examples):
        calls.append(1)
        if len(calls) == stop_at[0]:
            raise KeyboardInterrupt
        return cut(self, examples)

    monkeypatch.setattr(NSlackSVM, "_add_cutting_planes", counted)
    whole = detector().fit(train).models_[0]
    total, stop_at[0] = len(calls), 2 * len(calls) - 1
    with pytest.raises(KeyboardInterrupt):
        detector().fit(train, checkpoints=tmp_path)
    resumed = detector().fit(train, checkpoints=tmp_path).models_[0]
    assert len(calls) - stop_at[0] < total / 2
    assert resumed.C == whole.C
    assert resumed.primal_curve[-1] == pytest.approx(whole.primal_curve[-1], rel=0.03)


def test_averaging_equals_a_plain_weighted_mean(rng):
    xy, weights = rng.random((300, 2)) * 40, rng.normal(0, 0.1, 300)
    start, limits = (16, 12, 24, 20), SizeLimits(width=(4, 12))
    near = np.mgrid[-4:5:2, -4:5:2, -4:5:2, -4:5:2].reshape(4, -1).T + start
    width, height = boxes.sizes(near).T
    allowed = near[(width >= 4) & (width <= 12) & (height > 0)]
    shares = np.exp([weights[boxes.inside(xy, box)].sum() / 0.2 for box in allowed])
    views = [Points(xy, weights, (40, 40))]
    mean = soft_argmax_boxes(LinkedBoxes((start,), 0), views, Geometry(), [limits], 2, 0.2)
    assert mean.boxes[0] == pytest.approx(shares @ allowed / shares.sum(), abs=1e-3)
    assert mean.score == pytest.approx(0.2 * np.log(shares.sum() / len(near)), abs=1e-3)
