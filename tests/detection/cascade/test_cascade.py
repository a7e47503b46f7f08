from dataclasses import replace

import cv2
import numpy as np
import pytest

import xraybow
from tests.shapes import bags, draw, mean_ap
from xraybow import InputError
from xraybow.baselines.hog import HogDetector, _blocks, _with_mirrors
from xraybow.core import boxes
from xraybow.core.geometry import Geometry
from xraybow.core.scan import Detection, Scan, as_scans
from xraybow.detection import CascadeDetector
from xraybow.detection.cascade.box_stage import BoxFrames
from xraybow.detection.cascade.box_voting import MIN_SCORE
from xraybow.detection.cascade.rescoring import under_threshold
from xraybow.encoding.voting import training
from xraybow.encoding.voting.box_coder import BOX_TERMS, BoxCoder, long_axes
from xraybow.features import Frames


@pytest.fixture(scope="module")
def model():
    return CascadeDetector(effort=0.06).fit(bags(0, 50))


def test_it_finds_round_and_long_objects_and_twenty_at_once(model):
    assert mean_ap(model, bags(1, 20)) > 0.9
    assert mean_ap(model, bags(2, 2, objects=20, side=450)) > 0.9


def test_it_spans_a_fourfold_range_of_sizes():
    sizes = {"sizes": (30, 150), "side": 420}
    assert (
        mean_ap(CascadeDetector("fast", 0.08).fit(bags(3, 60, **sizes)), bags(4, 20, **sizes)) > 0.8
    )


def test_scores_alarms_and_evidence(model, tmp_path):
    scans = bags(5, 12)
    holds = np.array([[scan.holds(c) for c in model.classes_] for scan in scans])
    scores = model.decision_function(scans)
    assert scores[holds].min() > scores[~holds].max()
    assert all(0 < alarm.threshold < 1 for alarm in model.alarms_)
    best = max(model.predict(scans[:1]), key=lambda each: each.score)
    heat = model.evidence(scans[0], best)[0]
    assert boxes.inside(
        np.argwhere(heat == heat.max())[:, ::-1], np.add(best.boxes[0], [-4, -4, 4, 4])
    ).all()
    xraybow.save_model(model, tmp_path / "m.xbow")
    assert xraybow.load_model(tmp_path / "m.xbow").predict(scans) == model.predict(scans)


@pytest.mark.parametrize("shape", [(1, 1), (3, 900), (300, 300)])
@pytest.mark.parametrize("value", [0, 255])
def test_the_search_finds_nothing_in_blank_and_tiny_images(model, shape, value):
    (scan,) = as_scans([np.full(shape, value, np.uint8)])
    assert model.detect(scan, min_score=0.5) == [[]]


def test_another_kind_of_image_is_refused(model, bag):
    with pytest.raises(InputError, match="is colour, and the model knows grey"):
        model.predict([bag["colour"]])
    with pytest.raises(InputError, match="full scale of up to 16383"):
        model.predict(as_scans([bag["low"]]))


def test_training_resumes_and_ignores_the_number_of_workers(tmp_path, monkeypatch):
    scans = bags(6, 8)
    alone = CascadeDetector("fast", 0.02, n_jobs=1).fit(scans, checkpoints=tmp_path)
    next(tmp_path.glob("stage-2-*")).unlink()
    trained, train_words = [], training.train_words
    monkeypatch.setattr(
        training, "train_words", lambda *a, **k: trained.append(k["title"]) or train_words(*a, **k)
    )
    resumed = CascadeDetector("fast", 0.02, n_jobs=3).fit(scans, checkpoints=tmp_path)
    assert trained == ["stage 2 of 3"]
    assert resumed.predict(scans) == alone.predict(scans)


def test_boxes_in_one_view_train_both():
    def pairs(seed, count):
        rng = np.random.default_rng(seed)
        places = ({str(rng.choice(["ring", "cross"])): rng.integers(40, 220)} for _ in range(count))
        return [
            Scan(str(i), (draw(rng, 1, rows=rows), draw(rng, 1, rows=rows)), Geometry())
            for i, rows in enumerate(places)
        ]

    train = [
        replace(s, views=(s.views[0], replace(s.views[1], objects=None))) for s in pairs(7, 36)
    ]
    model, test = CascadeDetector("fast", 0.05).fit(train), pairs(8, 10)
    assert mean_ap(model, test) > 0.8
    assert len(max(model.predict(test), key=lambda each: each.score).boxes) == 2


def test_the_box_coders_gradient_leads_to_the_true_box(rng):
    maps = np.dstack([np.linalg.qr(rng.normal(size=(9, 2, 2)))[0] * 1.5, rng.normal(size=(9, 2))])
    coder, terms = BoxCoder(maps), np.zeros((BOX_TERMS, 9))
    true = np.hstack([rng.uniform(-50, -10, (9, 2)), rng.uniform(10, 50, (9, 2))])
    for _ in range(400):
        terms -= 0.01 * coder.loss_gradient(terms, true)
    assert coder.decode(terms) == pytest.approx(true, abs=0.5)


def test_the_long_axis_is_found_from_upright_boxes_alone(rng):
    angles = rng.uniform(0, np.pi, 200)
    maps = Frames.circles(np.zeros((200, 2)), 1.0, angles).maps
    # A bar that lies at 0.5 radians in every frame.
    half = 40 * np.abs(np.column_stack([np.cos(angles + 0.5), np.sin(angles + 0.5)])) + 4
    coder, terms = BoxCoder(maps), np.zeros((BOX_TERMS, 200))
    for _ in range(300):
        terms -= 0.03 * coder.loss_gradient(terms, np.hstack([-half, half])).mean(1, keepdims=True)
    assert np.sin(long_axes(maps, terms) - angles - 0.5) == pytest.approx(0, abs=0.1)


def test_box_deltas_decode_to_their_boxes_under_every_symmetry(rng):
    first, second = (rng.uniform(0, 15, (8, 4)) + np.array([0, 0, 60, 40]) for _ in range(2))
    frames = BoxFrames(first, np.arange(8))
    assert frames.decode(frames.encode(second)) == pytest.approx(second)


def test_one_object_gets_one_box_and_one_class(model):
    scans = bags(11, 20)
    assert [len(model.predict([scan], min_score=0.3)) for scan in scans] == [1] * 20


def test_suppressed_boxes_keep_their_order_under_the_threshold():
    def lifted(score):
        return under_threshold(Detection("bag", "ring", score, {}), 0.2).score

    weak, strong, sure = (lifted(score * MIN_SCORE) for score in (0.002, 0.3, 1))
    assert weak == pytest.approx(0.002, rel=0.02) and weak < strong < sure < 0.2
    assert lifted(0.5) == 0.5


def test_a_second_look_finds_an_object_from_its_stretch_of_the_belt(model):
    ((cascade, labels),) = model.cascades_
    for scan in bags(16, 6):
        (view,) = scan.views
        (item,) = view.objects
        band = labels.index(item.label), np.array(item.box[1::2], float)
        ((box, score),) = cascade.search_bands(view, 1, [band])
        assert boxes.iou(box, item.box) > 0.5 and score > 0.2


def test_labels_that_lie_to_one_side_are_followed():
    def shifted(scan):
        (view,) = scan.views
        moved = tuple(replace(o, box=tuple(np.add(o.box, [5, 0, 5, 0]))) for o in view.objects)
        return replace(scan, views=(replace(view, objects=moved),))

    model = CascadeDetector("fast", 0.04).fit([*map(shifted, bags(12, 40))], set_thresholds=False)
    errors = [
        max(model.predict([scan]), key=lambda each: each.score).boxes[0] - scan.views[0].boxes()[0]
        for scan in bags(13, 15)
    ]
    x0, y0, x1, y1 = np.median(errors, axis=0)
    assert [(x0 + x1) / 2, (y0 + y1) / 2] == pytest.approx([5, 0], abs=1.5)


def test_continuing_learns_faster_and_keeps_the_classes_that_the_new_scans_lack(model):
    def renamed(scan):
        (view,) = scan.views
        objects = tuple(replace(item, label="hoop") for item in view.objects)
        return replace(scan, views=(replace(view, objects=objects),))

    rings = [renamed(scan) for scan in bags(14, 40) if scan.holds("ring")]
    test, before = bags(15, 12), model.predict(bags(15, 12))
    continued = CascadeDetector(effort=0.002).fit(rings, start_from=model, set_thresholds=False)
    fresh = CascadeDetector(effort=0.002).fit(rings, set_thresholds=False)
    assert continued.classes_ == ("cross", "ring", "hoop")
    continued.alarms_[:2] = model.alarms_  # which rank the suppressed boxes
    assert [d for d in continued.predict(test) if d.label != "hoop"] == before
    assert model.predict(test) == before
    hoops = [renamed(scan) for scan in test if scan.holds("ring")]
    scores = [each.decision_function(hoops)[:, -1].mean() for each in (continued, fresh)]
    assert scores[0] > scores[1] + 0.1


def test_hog_mirrors_its_descriptors_as_the_image_would_be(rng):
    window = cv2.GaussianBlur(rng.integers(0, 256, (56, 72), np.uint8), (0, 0), 2)
    flips = (window, window[:, ::-1], window[::-1], window[::-1, ::-1])
    for variant, flipped in zip(_with_mirrors(_blocks(window).reshape(-1)), flips):
        assert np.corrcoef(variant, _blocks(flipped.copy()).reshape(-1))[0, 1] > 0.9


def test_hog_finds_turned_objects():
    assert mean_ap(HogDetector(classes=["cross"]).fit(bags(9, 24)), bags(10, 12), "distance") > 0.8
