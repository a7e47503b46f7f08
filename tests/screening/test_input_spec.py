from dataclasses import replace

import cv2
import numpy as np
import pytest

import xraybow
from xraybow import InputError, Scan, View, imaging
from xraybow._runtime.cache import content
from xraybow.core.scan import as_scans
from xraybow.features.picture import full_scale_of
from xraybow.screening import opaque
from xraybow.screening.input_spec import InputSpec
from xraybow.simulation import simulate_scan

FULL_SCALE = 16000


def raw_scan(like, pairs):
    views = []
    for view, (low, high) in zip(like.views, pairs):
        images = {"low": low, "high": high, "colour": imaging.pseudo_colour(low, high, FULL_SCALE)}
        views.append(replace(view, load=lambda _, images=images: images))
    return replace(like, views=tuple(views))


def pairs_of(scan):
    return [(view.image("low"), view.image("high")) for view in scan.views]


@pytest.fixture(scope="module")
def bags(small_set):
    """Training and test bags in memory, seen from two views of one width."""
    data = xraybow.load_dataset(small_set).select_views([0, 2])
    return [[raw_scan(scan, pairs_of(scan)) for scan in split] for split in (data.train, data.test)]


@pytest.fixture(scope="module")
def images(bags):
    return [[scan.views[0].image() for scan in split] for split in bags]


@pytest.fixture(scope="module")
def colour_spec(images):
    return InputSpec.of(as_scans(images[0]))


@pytest.fixture(scope="module")
def raw_spec(bags):
    return InputSpec.of(bags[0])


def checked(spec, image, scale=None):
    return spec.validated(as_scans([image])[0], scale).views[0].image()


def without_statistics(spec):
    return spec._replace(appearance=None, alignment=None, energies=None)


def grey(image):
    return cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)


def quartered(image):
    return cv2.resize(image, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda image: ~image, "looks inverted"),
        (lambda image: image // 3, "dimmer"),
        (lambda image: image[..., ::-1], "BGR"),
        (lambda image: cv2.applyColorMap(grey(image), cv2.COLORMAP_JET), "palette|inverted"),
        (quartered, "far smaller.*--scale"),
        (lambda image: np.tile(image, (3, 3, 1)), "far larger"),
        (lambda image: np.full_like(image, 255), "blank"),
        (lambda image: np.zeros_like(image), "blank"),
        (lambda image: image[:1, :1], "blank"),
        (lambda image: np.vstack([image[:-120], 0 * image[:120]]), "lines are black"),
        (grey, "is grey"),
        (lambda image: image * np.uint16(16), "full scale of up to 4095"),
        (lambda image: np.where(image > 9, image, np.nan) * np.nan, "NaN"),
        (lambda image: image[..., :2], "must be grey, RGB or RGBA"),
    ],
)
def test_an_unlike_image_is_refused_with_the_cause(colour_spec, images, spoil, cause):
    for image in images[1]:
        with pytest.raises(InputError, match=cause):
            checked(colour_spec, spoil(image))


def test_like_images_pass_unchanged_however_few_trained_the_model(colour_spec, images):
    for spec in (colour_spec, InputSpec.of(as_scans(images[0][:2]))):
        for image in images[1]:
            assert np.array_equal(checked(spec, image), image)
            assert np.allclose(checked(spec, image / 255), image / 255)


def test_what_is_usual_comes_from_the_training_scans(images):
    train, test = ([~grey(image) // 2 for image in split] for split in images)
    spec = InputSpec.of(as_scans(train))
    for image in test:
        assert checked(spec, image) is not None
        with pytest.raises(InputError, match="inverted"):
            checked(spec, image.max() - image)


def test_a_small_thing_on_an_empty_belt_is_not_blank(colour_spec, images):
    belt = np.full_like(images[1][0], 255)
    belt[201:205, 301:305] = (20, 60, 160)
    assert checked(colour_spec, belt) is not None


def test_an_enlarged_scan_is_told_from_a_large_bag_by_its_softness(images, rng):
    sharp = [cv2.subtract(x, rng.integers(0, 6, x.shape, np.uint8)) for x in images[0]]
    spec = InputSpec.of(as_scans(sharp))
    assert checked(spec, np.tile(sharp[0], (2, 2, 1))) is not None
    with pytest.raises(InputError, match="far softer"):
        checked(spec, cv2.resize(sharp[0], None, fx=2, fy=2))


def test_a_stated_scale_restores_the_resolution(colour_spec, images):
    image = images[1][0]
    assert np.allclose(checked(colour_spec, quartered(image), 0.25).shape, image.shape, atol=2)
    with pytest.raises(InputError, match="far smaller"):
        checked(colour_spec, quartered(image), 4)
    with pytest.raises(InputError, match="exceeds the limit"):
        checked(colour_spec, image, 0.001)


@pytest.mark.parametrize(
    ("gain", "stuck", "white"), [(np.uint16(16), 65535, 4095), (1 / 255, 1.2, 1)]
)
def test_a_stuck_pixel_does_not_set_the_full_scale(images, gain, stuck, white):
    spec = InputSpec.of(as_scans([grey(image) * gain for image in images[0]]))
    image = grey(images[1][0]) * gain
    image[0, 0] = stuck
    result = checked(spec, image)
    assert result.max() == white == full_scale_of(result)
    assert np.allclose(result[1:], image[1:])


def late(band):
    return np.vstack([np.resize(band[:8], band[:150].shape), band[:-150]])


SPOILED_VIEWS = {
    "is blank": lambda a, b: [a, [np.resize(band[:8], band.shape) for band in b]],
    "lines later": lambda a, b: [a, [late(band) for band in b]],
    "swapped": lambda a, b: [a[::-1], b[::-1]],
    "another depth": lambda *views: [[band // 16 for band in view] for view in views],
    "do not show the same bag": lambda a, b: [a, (b[0], np.full_like(b[1], FULL_SCALE))],
    "has 1 of the model's 2 views": lambda a, b: [a],
}


@pytest.mark.parametrize("cause", SPOILED_VIEWS)
def test_views_that_do_not_belong_together_need_no_statistics(raw_spec, bags, cause):
    for scan in bags[1]:
        spoiled = raw_scan(scan, SPOILED_VIEWS[cause](*pairs_of(scan)))
        for spec in (raw_spec, without_statistics(raw_spec)):
            assert len(spec.validated(scan).views) == 2
            with pytest.raises(InputError, match=cause):
                spec.validated(spoiled)


def test_views_in_the_wrong_order_are_refused(raw_spec, bags):
    for scan in bags[1]:
        with pytest.raises(InputError, match="another order"):
            raw_spec.validated(replace(scan, views=scan.views[::-1]))


def test_clean_bags_give_an_old_model_its_statistics_and_change_no_others(colour_spec, images):
    old, image = without_statistics(colour_spec), images[1][0]
    assert checked(old, ~image) is not None
    with pytest.raises(InputError, match="inverted"):
        checked(old.extended(as_scans(images[0])), ~image)
    for spec, spoil, cause in ((colour_spec, np.invert, "inverted"), (old, grey, "is grey")):
        with pytest.raises(InputError, match=cause):
            checked(spec.extended(as_scans([*map(spoil, images[0])])), spoil(image))


def test_each_image_is_decoded_once_and_energies_only_on_demand(colour_spec, bags):
    source, asked = bags[1][0].views[0], []

    def load(bands):
        asked.extend(bands)
        return {band: source.image(band) for band in bands}

    (view,) = colour_spec.validated(Scan("a", (View("a", load, source.bands),))).views
    view.image()
    assert asked == ["colour"]
    for _ in range(2):
        view.load(source.bands)
    assert asked == ["colour", "low", "high"]


@pytest.mark.parametrize("colour", [(0, 0, 0), (10, 20, 90)])
@pytest.mark.parametrize("box", [(300, 200, 420, 310), (300, 200, 348, 350)])
def test_a_plate_is_the_densest_region(images, colour, box):
    x0, y0, x1, y1 = box
    for image in images[1]:
        assert opaque.densest_region(as_scans([image])[0], 64)[0] < opaque.LEAST_OPACITY
        plated = image.copy()
        plated[y0:y1, x0:x1] = colour
        scan = Scan("a", tuple(each.views[0] for each in as_scans([image, plated])))
        opacity, view, found = opaque.densest_region(scan, 64)
        assert opacity > opaque.DEFAULT_ALARM.threshold and view == 1
        assert np.abs(np.subtract(found, box)).max() <= 16


def test_a_dense_speck_hides_nothing(images):
    image = images[1][0].copy()
    image[200:230, 300:330] = 0
    assert opaque.densest_region(as_scans([image])[0], 64)[0] < opaque.LEAST_OPACITY


def test_only_unchanged_images_keep_their_place_in_the_feature_cache():
    scan = simulate_scan(0).select_views([0])
    spec = InputSpec.layout_of([scan])
    assert content(spec.validated(scan).views) == content(scan.views) is not None
    assert content(spec.validated(scan, scale=0.9).views) is None
