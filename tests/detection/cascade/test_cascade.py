from dataclasses import replace

import cv2
import numpy as np
import pytest

import xraybow
from xraybow import InputError
from xraybow.baselines.hog import HogDetector, _blocks, _variants
from xraybow.core import boxes
from xraybow.core.geometry import Geometry
from xraybow.core.scan import Annotation, Scan, View, as_scans
from xraybow.detection import CascadeDetector
from xraybow.detection.cascade import training
from xraybow.detection.cascade.box_coder import TERMS, BoxCoder
from xraybow.evaluation import rank_detections


def draw(rng, count, sizes=(45, 60), side=260, rows=None):
    """Grey rings and crossed bars, among plain bars and discs."""
    image, objects = np.full((side, side), 255.0), []
    kinds = (
        [*rng.choice(["ring", "cross"], count), *["bar", "disc"] * 2]
        if rows is None
        else [*rows, "bar", "disc"]
    )
    per_row = int(np.ceil(len(kinds) ** 0.5))
    for k, (kind, cell) in enumerate(zip(kinds, rng.permutation(per_row**2))):
        layer, size = np.zeros(image.shape, np.uint8), int(rng.uniform(*sizes))
        at = ((np.array(divmod(cell, per_row)) + rng.uniform(0.4, 0.6, 2)) * side / per_row).astype(
            int
        )
        if rows and k < len(rows):
            at[1] = rows[kind]
        along = np.exp(1j * rng.uniform(0, 7)) * size / 2
        if kind in ("ring", "disc"):
            cv2.circle(layer, at, size // 3, 1, size // 10 if kind == "ring" else -1)
        for arm in {"bar": [along], "cross": [along, 0.6j * along]}.get(kind, []):
            reach = np.array([arm.real, arm.imag]).astype(int)
            cv2.line(layer, at - reach, at + reach, 1, size // 8)
        image *= 1 - layer * rng.uniform(0.4, 0.7)
        if kind in ("ring", "cross"):
            x, y, width, height = cv2.boundingRect(layer)
            objects.append(Annotation(str(kind), (x, y, x + width, y + height)))
    pixels = (image + rng.normal(0, 2, image.shape)).clip(0, 255).astype(np.uint8)
    return View("drawn", lambda _: {"colour": pixels}, objects=tuple(objects))


def bags(seed, count, objects=1, **settings):
    rng = np.random.default_rng(seed)
    return [Scan(f"{seed}-{i}", (draw(rng, objects, **settings),)) for i in range(count)]


def mean_ap(model, scans, criterion="area"):
    found = model.predict(scans)
    return np.mean(
        [rank_detections(scans, found, c, criterion).average_precision() for c in model.classes_]
    )


@pytest.fixture(scope="module")
def model():
    return CascadeDetector(effort=0.15).fit(bags(0, 50))


def test_it_finds_round_and_long_objects_and_twenty_at_once(model):
    assert mean_ap(model, bags(1, 20)) > 0.9
    assert mean_ap(model, bags(2, 2, objects=20, side=450)) > 0.9


def test_it_spans_a_fourfold_range_of_sizes():
    sizes = {"sizes": (30, 150), "side": 420}
    assert (
        mean_ap(CascadeDetector("fast", 0.3).fit(bags(3, 60, **sizes)), bags(4, 20, **sizes)) > 0.8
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
def test_blank_and_tiny_images_raise_no_alarm(model, shape, value):
    assert not model.predict([np.full(shape, value, np.uint8)], min_score=0.5)


def test_another_kind_of_image_is_refused(model, bag):
    with pytest.raises(InputError, match="is colour, and the model knows grey"):
        model.predict([bag["colour"]])
    with pytest.raises(InputError, match="full scale of up to 16383"):
        model.predict(as_scans([bag["low"]]))


def test_training_resumes_and_ignores_the_number_of_workers(tmp_path, monkeypatch):
    scans = bags(6, 8)
    alone = CascadeDetector("fast", 0.02, n_jobs=1).fit(scans, checkpoints=tmp_path)
    next(tmp_path.glob("stage-2-*")).unlink()
    trained, train_stage = [], training.train_stage
    monkeypatch.setattr(
        training, "train_stage", lambda *a: trained.append(a[-1]) or train_stage(*a)
    )
    resumed = CascadeDetector("fast", 0.02, n_jobs=3).fit(scans, checkpoints=tmp_path)
    assert trained == ["stage 2 of 2"]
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
    model, test = CascadeDetector("fast", 0.2).fit(train), pairs(8, 10)
    assert mean_ap(model, test) > 0.8
    assert len(max(model.predict(test), key=lambda each: each.score).boxes) == 2


def test_the_outlines_slope_leads_to_the_true_box(rng):
    maps = np.dstack([np.linalg.qr(rng.normal(size=(9, 2, 2)))[0] * 1.5, rng.normal(size=(9, 2))])
    outline, terms = BoxCoder(maps), np.zeros((TERMS, 9))
    true = np.hstack([rng.uniform(-50, -10, (9, 2)), rng.uniform(10, 50, (9, 2))])
    for _ in range(400):
        terms -= 0.01 * outline.slope(terms, true)
    assert outline.boxes(terms) == pytest.approx(true, abs=0.5)


def test_hog_mirrors_its_descriptors_as_the_image_would_be(rng):
    window = cv2.GaussianBlur(rng.integers(0, 256, (56, 72), np.uint8), (0, 0), 2)
    flips = (window, window[:, ::-1], window[::-1], window[::-1, ::-1])
    for variant, flipped in zip(_variants(_blocks(window).reshape(-1)), flips):
        assert np.corrcoef(variant, _blocks(flipped.copy()).reshape(-1))[0, 1] > 0.9


def test_hog_finds_turned_objects():
    assert mean_ap(HogDetector(classes=["cross"]).fit(bags(9, 24)), bags(10, 12), "distance") > 0.8
