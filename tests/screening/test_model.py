"""The shared training and screening, with a detector that only looks for blue and red."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV, cross_val_score

from xraybow import InputError
from xraybow.core.scan import Annotation, Scan, View, as_scans
from xraybow.detection import SubwindowDetector
from xraybow.detection.view_fusion import ScoredBoxes
from xraybow.detection.viewwise import ViewwiseDetector
from xraybow.screening import training
from xraybow.screening.thresholds import Alarm

CHANNELS = {"blue": 2, "red": 0}


class Colours(ViewwiseDetector):
    """Scores the pixel that is most of each colour, and keeps what it was given to learn."""

    def _learn(self, scans, seed, folder):
        self.learned = list(scans)

    def _search(self, view):
        image, found = view.image() / np.float32(255), []
        for label in self.classes_:
            excess = image[..., CHANNELS[label]] - image[..., 1]
            y, x = np.argwhere(excess >= 0.7 * excess.max()).mean(axis=0) + 0.5
            box = np.array([[x - 7, y - 7, x + 7, y + 7]])
            found.append(ScoredBoxes(box, np.array([excess.max().clip(0.001)])))
        return found, image.shape[:2]


def draw(rng, label=None, strength=None):
    """A mottled grey bag on a white belt, with a disc of each colour; a threat's is strong."""
    image = np.full((96, 96, 3), 255.0)
    image[8:88, 8:88] = cv2.resize(rng.uniform(170, 250, (8, 8)), (80, 80))[..., None]
    objects = []
    for y, (name, channel) in zip((30, 66), CHANNELS.items()):
        x, disc = int(rng.integers(20, 76)), np.zeros((96, 96))
        ink = strength or rng.uniform(0.7, 0.9) if name == label else rng.uniform(0.1, 0.4)
        cv2.circle(disc, (x, y), 6, ink, -1)
        image *= 1 - disc[..., None] * (np.arange(3) != channel)
        objects += [(name, (x - 7, y - 7, x + 8, y + 8))] * (name == label)
    return image.astype(np.uint8), objects


def threat_images(seed, count):
    rng = np.random.default_rng(seed)
    return map(list, zip(*(draw(rng, [*CHANNELS][k % 2]) for k in range(count))))


def clean_images(seed, count):
    rng = np.random.default_rng(seed)
    return [draw(rng)[0] for _ in range(count)]


def named(prefix, images):
    return [replace(scan, name=f"{prefix}{k}") for k, scan in enumerate(as_scans(images))]


def trained_on(model):
    return {scan.name for scan in model.learned if not scan.subsets}


@pytest.fixture(scope="module")
def model():
    return Colours(n_jobs=1).fit(*threat_images(0, 40), clean=named("c", clean_images(1, 300)))


def stopped(model, images):
    return np.mean([verdict.status != "clear" for verdict in model.screen(images)])


def test_it_keeps_the_rate_and_flags_the_threats(model):
    assert model.threshold_report_.false_alarm_rate == 0.05
    assert 0.005 < stopped(model, clean_images(2, 400)) < 0.07
    images, objects = threat_images(3, 10)
    for verdict, ((label, box),) in zip(model.screen(images), objects):
        assert verdict.status == "flagged" and label in verdict.alarms
        best = max(verdict.detections, key=lambda each: each.score)
        assert best.score == verdict.scores[label] and best.boxes[0] == pytest.approx(box, abs=5)
    assert model.score(images, objects) > 0.9


def test_it_learns_from_projected_threats_and_never_from_held_out_bags(model):
    assert sum(name.startswith("c") for name in trained_on(model)) == 300 - 158
    assert model.threshold_report_.clean_bags == 158
    projected = [scan for scan in model.learned if "projected" in scan.subsets]
    assert 0 < sum(scan.is_clean for scan in projected) < len(projected) / 2
    parts = (scan.name.partition(" (")[0].split(" in ") for scan in projected)
    assert {name for each in parts for name in each} <= trained_on(model)


def test_copies_stay_on_one_side_and_count_once():
    images = clean_images(1, 80)
    model = Colours(n_jobs=1).fit(*threat_images(0, 10), clean=named("c", images + images))
    numbers = [int(name[1:]) for name in trained_on(model) if name.startswith("c")]
    assert model.threshold_report_.clean_bags == 45
    assert len(numbers) == 2 * len({number % 80 for number in numbers}) == 70


def test_clean_bags_in_the_data_count_like_the_others(model):
    images, objects = threat_images(0, 40)
    same = Colours(n_jobs=1).fit(images + clean_images(1, 300), objects + [[]] * 300)
    assert same.alarms_ == model.alarms_


@pytest.mark.parametrize("count", [0, 30])
def test_too_few_clean_bags_promise_no_rate(count):
    model = Colours(n_jobs=1).fit(*threat_images(0, 40), clean=clean_images(1, count))
    assert model.threshold_report_.false_alarm_rate is None
    assert stopped(model, next(threat_images(3, 40))) > 0.9


def test_mining_keeps_the_hardest_bags_but_not_hidden_threats(monkeypatch, rng):
    monkeypatch.setattr(training, "CLEAN_BUDGET", (20, 20))
    hard, hidden = ([draw(rng, "red", ink)[0] for _ in range(3)] for ink in (0.55, 1.0))
    clean = named("c", clean_images(1, 200)) + named("hard", hard) + named("hidden", hidden)
    model = Colours(n_jobs=1).fit(*threat_images(0, 10), clean=clean, set_thresholds=False)
    names = trained_on(model)
    assert len(names) == 10 + 20 and {"hard0", "hard1", "hard2"} <= names
    assert not any(name.startswith("hidden") for name in names)


def test_hidden_threats_are_listed_and_do_not_wreck_the_thresholds(rng):
    hidden = named("hidden", [draw(rng, "red")[0] for _ in range(3)])
    model = Colours(n_jobs=1).fit(*threat_images(0, 40), clean=clean_images(1, 300) + hidden)
    first = model.threshold_report_.suspects[:3]
    assert {(name[:6], label) for name, label, _ in first} == {("hidden", "red")}
    assert stopped(model, next(threat_images(3, 20))) == 1


def test_the_bag_that_sets_a_threshold_is_listed(rng):
    model = Colours(n_jobs=1).fit(*threat_images(0, 10), clean=clean_images(2, 30))
    model.tune(clean_images(1, 44) + named("hidden", [draw(rng, "red")[0]]))
    assert model.threshold_report_.suspects[0][:2] == ("hidden0", "red")


def test_tune_changes_the_rate_and_refuses_bags_that_trained_the_model():
    clean = clean_images(1, 60)
    model = Colours(n_jobs=1).fit(*threat_images(0, 10), clean=clean)
    before = model.alarms_
    with pytest.raises(InputError, match=r"needs 45 clean bags.* given 10, apart from 60"):
        model.tune(clean + clean_images(2, 10))
    assert model.alarms_ == before
    model.tune(clean_images(2, 200), false_alarm_rate=0.3)
    assert model.threshold_report_.false_alarm_rate == 0.3
    assert 0.18 < stopped(model, clean_images(3, 200)) < 0.34


def test_a_plate_raises_the_opaque_alarm(model, rng):
    image = draw(rng, "red")[0]
    image[46:84, 10:86] = 0
    (verdict,) = model.screen([image])
    assert (verdict.status, verdict.reason) == ("flagged", "opaque")
    assert verdict.detections[-1].boxes[0] == pytest.approx((10, 46, 86, 84), abs=5)


def test_a_model_of_one_view_looks_at_every_view(model, rng):
    (verdict,) = model.screen([[draw(rng)[0], draw(rng, "red")[0]]])
    best = max(verdict.detections, key=lambda each: each.score)
    assert verdict.status == "flagged" and list(best.boxes) == [1]


def test_a_missing_view_is_never_clear():
    images, objects = threat_images(0, 10)
    model = Colours("single", n_jobs=1).fit([[i, i] for i in images], [[o, o] for o in objects])
    assert [v.status for v in model.screen([images[0], [images[0]] * 2])] == [
        "not screened",
        "flagged",
    ]
    for method in (model.predict, model.decision_function):
        with pytest.raises(InputError, match="views"):
            method(images)


def test_results_go_by_position_and_a_bare_array_is_one_image(model, rng):
    images = [draw(rng, "red")[0], draw(rng)[0]]
    twins = [replace(scan, name="same") for scan in as_scans(images)]
    scores = model.decision_function(twins)
    assert scores[0, 1] > 0.45 > scores[1, 1]
    assert (model.decision_function(np.array(images)) == scores).all()
    assert (model.decision_function(images[0]) == scores[:1]).all()
    with pytest.raises(InputError, match="must be a Scan or an array of pixels, not str"):
        model.screen("bag.png")


def test_each_image_is_decoded_once(model, rng):
    image, loads = draw(rng)[0], []
    model.screen(Scan("a", (View("a", lambda bands: loads.append(bands) or {"colour": image}),)))
    assert len(loads) == 1


def test_boxes_come_back_in_the_pixels_of_a_scaled_scan(model, rng):
    image, ((_, box),) = draw(rng, "red")
    (verdict,) = model.screen(cv2.resize(image, None, fx=2, fy=2), scale=2)
    best = max(verdict.detections, key=lambda each: each.score)
    assert best.boxes[0] == pytest.approx(np.multiply(box, 2), abs=10)


@pytest.mark.parametrize(
    "given", [50, 1, -1, np.nan, {"red": np.inf}, {"axe": 0.5}, [0.5] * 3, "0"]
)
def test_a_threshold_that_means_nothing_is_refused(model, given):
    with pytest.raises(InputError):
        model.screen([], given)


def test_thresholds_by_class_and_models_without_them(model, rng, monkeypatch):
    images = [draw(rng, "red")[0], draw(rng, "blue")[0]]
    for given in ({"red": 0.99, "blue": 0.45}, [0.45, 0.99]):
        assert [verdict.status for verdict in model.screen(images, given)] == ["clear", "flagged"]
    for alarms in ([], [None, None]):
        monkeypatch.setattr(model, "alarms_", alarms)
        assert {verdict.status for verdict in model.screen(images)} == {"no threshold"}
    monkeypatch.setattr(model, "alarms_", [Alarm(np.nan)] * 2)
    with pytest.raises(InputError, match="the threshold for blue is nan"):
        model.screen(images)


@pytest.mark.parametrize(
    ("objects", "message"),
    [
        (None, "no training scan is annotated"),
        ([[]], "2 images, but labels for 1"),
        ([[("red", (9, 9, 5, 5))], []], "is not \\(x0, y0, x1, y1\\)"),
        ([[(1, 2, 30, 40)], []], "neither a label nor"),
        (["red", None], "no training scan has a box"),
    ],
)
def test_bad_labels_are_named(objects, message):
    with pytest.raises(InputError, match=message):
        Colours().fit(clean_images(0, 2), objects)


def test_a_threat_bag_is_not_taken_as_clean(model):
    view = replace(
        as_scans(clean_images(0, 1))[0].views[0], objects=(Annotation("red", (1, 1, 9, 9)),)
    )
    with pytest.raises(InputError, match="a: was given as a clean bag, but holds 'red'"):
        model.tune([Scan("a", (view,))])


def test_only_a_method_that_can_continue_is_given_the_earlier_model(model, monkeypatch):
    images, objects = (each[1::2] for each in threat_images(5, 12))
    with pytest.raises(InputError, match="only a cascade can continue"):
        Colours().fit(images, objects, start_from=model)
    given = []
    monkeypatch.setattr(Colours, "_can_continue", True)
    monkeypatch.setattr(Colours, "_learn", lambda self, *_: given.append(self._start_from))
    continued = Colours().fit(images, objects, start_from=model)
    assert given == [model] and continued._start_from is None
    assert continued.classes_ == ("blue", "red") and all(continued.alarms_)


def test_scikit_learn_tunes_and_scores_a_real_detector():
    images, objects = threat_images(0, 16)
    detector = SubwindowDetector("cspin", 20, C=1, spacing=3, n_jobs=1)
    search = GridSearchCV(detector, {"n_words": [1, 20]}, cv=2, error_score="raise", refit=False)
    assert search.fit(images, objects).best_params_ == {"n_words": 20}
    assert cross_val_score(Colours(), images, objects, cv=2).min() > 0.9
