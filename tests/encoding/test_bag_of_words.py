import cv2
import numpy as np
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import xraybow
from xraybow import InputError
from xraybow.core.scan import Annotation, Scan, View
from xraybow.datasets.images import encode_image, file_view
from xraybow.encoding import BagOfWords
from xraybow.encoding.extraction import choose_spacing
from xraybow.screening.projected import project_threats
from xraybow.simulation import CLASSES, simulate_clean, simulate_dataset
from xraybow.svm import KernelSVM


def spots(rng, label):
    image = np.full((64, 64, 3), (240, 200, 130), np.uint8)
    for _ in range(5):
        cv2.circle(image, rng.integers(8, 56, 2), 5, [(20, 60, 200), (60, 170, 40)][label], -1)
    return image


def test_the_encoder_works_in_a_grid_search(rng):
    labels = np.arange(18) % 2
    images = [spots(rng, label) for label in labels]
    pipeline = make_pipeline(BagOfWords(n_words=12, spacing=4), KernelSVM())
    search = GridSearchCV(pipeline, {"bagofwords__feature": ["sift", "cspin"]}, cv=3)
    assert search.fit(images, labels).cv_results_["mean_test_score"][1] == 1


def test_histograms_concatenate_and_ignore_the_number_of_workers(rng, tmp_path):
    images = [spots(rng, k % 2) for k in range(8)]
    encoder = BagOfWords("heslap-sift+cspin,super-sift:cspin", n_words=6, spacing=4, n_jobs=1)
    histograms = encoder.fit_transform(images)
    assert histograms.reshape(8, 3, 6).sum(axis=2) == pytest.approx(1)
    assert np.array_equal(histograms, clone(encoder).set_params(n_jobs=3).fit_transform(images))
    xraybow.save_model(encoder, tmp_path / "m")
    assert np.array_equal(histograms, xraybow.load_model(tmp_path / "m").transform(images))
    assert not encoder.transform([np.full((40, 40, 3), 255, np.uint8)]).any()


def test_the_working_resolution_follows_the_objects():
    def spacing(side):
        blank = np.zeros((500, 500), np.uint8)
        objects = (Annotation("small", (0, 0, side, side)), Annotation("large", (0, 0, 490, 490)))
        return choose_spacing(
            [Scan("a", (View("a", lambda _: {"colour": blank}, objects=objects),))]
        )

    assert spacing(300) == pytest.approx(3 * spacing(100), abs=2)


def centre_colours(image, frames):
    x, y = np.rint(frames.xy).astype(int).T
    return image[y, x]


@pytest.mark.parametrize("feature", [centre_colours, ("heslap", centre_colours)])
def test_a_users_descriptor_function_works_in_a_pipeline(rng, feature):
    labels = np.arange(16) % 2
    images = [spots(rng, label) for label in labels]
    blank = np.full((64, 64, 3), 255, np.uint8)
    pipeline = clone(make_pipeline(BagOfWords(feature, n_words=3, spacing=6), KernelSVM()))
    pipeline.fit([*images[:10], blank], [*labels[:10], 0])
    assert pipeline.score(images[10:], labels[10:]) == 1
    assert not pipeline[0].transform([blank]).any()


def test_a_users_function_gets_frames_in_the_pixels_of_the_image():
    y, x = np.mgrid[:200, :300]
    image = 1 - 0.8 * np.exp(-((x - 210) ** 2 + (y - 120) ** 2) / (2 * 9**2))
    feature = ("heslap", lambda _, frames: np.column_stack([frames.xy, frames.scale]))
    (word,) = BagOfWords(feature, n_words=1, spacing=16).fit([image]).dictionaries_[0][0].words_
    assert word == pytest.approx([210, 120, 9], abs=0.8)


def test_simulated_and_projected_scans_are_cached_by_what_they_show(tmp_path):
    def scans(seed):
        threats = simulate_dataset(3, 0, seed).select_views([0]).train
        clean = [scan.select_views([0]) for scan in simulate_clean(1)]
        return [*threats, *project_threats(threats, clean, CLASSES, 2, seed)]

    encoder = BagOfWords(n_words=8, spacing=24, cache=tmp_path).fit(scans(0))
    cached = [encoder.transform(scans(seed)) for seed in (0, 1, 0)]
    assert len(list(tmp_path.glob("*/*"))) == 1 + len(cached[0]) + len(cached[1])
    encoder.set_params(cache=None)
    assert np.array_equal(cached[1], encoder.transform(scans(1)))
    assert np.array_equal(cached[2], encoder.transform(scans(0)))


def test_a_users_function_is_never_cached(rng, tmp_path):
    path = tmp_path / "a.png"
    path.write_bytes(encode_image(spots(rng, 0), ".png"))
    scans = [Scan("a", (file_view("a", {"colour": path}, None),))]
    for feature, cached in ((centre_colours, False), ("cspin", True)):
        BagOfWords(feature, n_words=2, spacing=4, cache=tmp_path / "cache").fit_transform(scans)
        assert (tmp_path / "cache").exists() == cached


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ({"feature": "sfit"}, "unknown descriptor 'sfit'"),
        ({"feature": "grid@x-sift"}, "the number after @"),
        ({"feature": ("hesslap", centre_colours)}, "unknown detector 'hesslap'"),
        ({"feature": ["sift", "cspin"]}, "a string, a function or a pair"),
        ({"feature": lambda image, frames: np.ones((3, 2))}, "one row for each"),
        ({"n_words": 2.5}, "n_words must be a positive whole number"),
        ({"spacing": -4}, "spacing must be"),
        ({"classes": "gun"}, "a list of names"),
    ],
)
def test_a_bad_setting_is_refused_before_and_after_fitting(rng, setting, cause):
    images = [spots(rng, 0)]
    encoder = BagOfWords(n_words=2, spacing=4).fit(images).set_params(**setting)
    for call in (encoder.transform, encoder.fit):
        with pytest.raises(InputError, match=cause):
            call(images)
