"""The paper's detector and classifier, with learned words."""

import numpy as np
import pytest

import xraybow
from tests.shapes import bags, mean_ap
from xraybow import InputError
from xraybow.classification import BagClassifier
from xraybow.core import boxes
from xraybow.detection import SubwindowDetector
from xraybow.encoding import BagOfWords
from xraybow.search import best_box

QUICK = {"n_words": 60, "effort": 0.05}


@pytest.fixture(scope="module")
def detector():
    return SubwindowDetector(**QUICK).fit(bags(0, 60))


def test_the_detector_finds_objects_and_is_saved_whole(detector, tmp_path):
    test = bags(1, 20)
    assert detector.encoder_.learned and mean_ap(detector, test) > 0.85
    xraybow.save_model(detector, tmp_path / "m.xbow")
    assert xraybow.load_model(tmp_path / "m.xbow").predict(test) == detector.predict(test)


def test_the_search_on_voters_words_equals_exhaustive_search(detector):
    cell = 10
    for scan in bags(2, 3):
        for label in detector.classes_:
            xy, weights, shape = detector.locator(label).points(detector.encode([scan])[0][0])
            edges = np.arange(0, shape[0] + 1, cell)
            sums = np.histogram2d(*xy.T, [edges, edges], weights=weights)[0]
            spans = [slice(a, b) for b in range(len(edges)) for a in range(b)]
            rows = np.array([sums[span].sum(axis=0) for span in spans])
            best = max(rows[:, span].sum(axis=1).max() for span in spans)
            assert best_box(xy, weights, shape, cell=cell).score == pytest.approx(best, abs=1e-3)


@pytest.mark.parametrize("feature", [None, "sift"])
def test_the_classifier_responds_to_the_object(feature):
    model = BagClassifier(feature, learned=True, **QUICK).fit(bags(3, 60))
    test = bags(4, 20)
    assert model.score(test) > 0.9
    for scan in (scan for scan in test[:8] if scan.holds("ring")):
        heat = model.evidence(scan, "ring")[0]
        peak = np.argwhere(heat == heat.max())[:, ::-1]
        assert boxes.inside(peak, scan.views[0].boxes()[0] + [-8, -8, 8, 8]).all()


def test_the_labels_of_whole_images_are_enough():
    def images_and_labels(scans):
        return [s.views[0].image() for s in scans], [s.views[0].objects[0].label for s in scans]

    model = BagClassifier(n_words=60, effort=0.15).fit(*images_and_labels(bags(5, 60)))
    assert model.score(*images_and_labels(bags(6, 30))) > 0.85


def test_naming_a_feature_gives_k_means_words():
    model = BagClassifier("spin", 20).fit(bags(7, 10))
    assert not model.encoder_.learned
    assert model.encoder_.transform(bags(8, 1)).sum() == pytest.approx(1)


def test_learned_words_refuse_what_they_cannot_use():
    with pytest.raises(InputError, match="per_class is for k-means"):
        BagClassifier(per_class=True, learned=True).fit(bags(9, 4))
    with pytest.raises(InputError, match="learned words need labels"):
        BagOfWords(learned=True).fit([scan.views[0].image() for scan in bags(9, 2)])
