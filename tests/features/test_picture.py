import numpy as np
import pytest

from xraybow import imaging
from xraybow.features import Picture
from xraybow.features.drawing import as_rgb
from xraybow.features.picture import full_scale_of


def test_a_calibration_sets_the_colours(bag):
    other = imaging.Calibration(organic=(1.5, 1.2, 4.0))
    low, high = bag["low"], bag["high"]
    colours = as_rgb(Picture(low=low, high=high, calibration=other))
    assert np.array_equal(colours, imaging.pseudo_colour(low, high, calibration=other))
    assert abs(colours.astype(int) - as_rgb(Picture(low=low, high=high))).mean() > 1


def test_resizing_averages_the_pixels_of_the_box(rng):
    image = rng.integers(0, 256, (40, 50, 3), np.uint8)
    resized = Picture(image).resized((5, 10, 35, 31), (10, 7))
    means = image[10:31, 5:35].reshape(7, 3, 10, 3, 3).mean(axis=(1, 3))
    assert as_rgb(resized) == pytest.approx(means, abs=0.51)


@pytest.mark.parametrize("zoom", [0.004, 0.1, 0.3, 0.5, 0.6, 0.8, 1, 1.7])
def test_fast_resizing_is_close_to_the_area_average(bag, zoom):
    picture, box = Picture(bag["colour"]), (200, 100, 600, 400)
    size = round(400 * zoom), round(300 * zoom)
    exact, fast = (as_rgb(picture.resized(box, size, fast)) for fast in (False, True))
    assert abs(fast.astype(int) - exact).mean() < 1


@pytest.mark.parametrize(("white", "stuck", "dtype"), [(4095, 65535, "u2"), (1, 1.2, "f4")])
def test_a_stuck_column_does_not_darken_an_image(bag, white, stuck, dtype):
    image = (bag["colour"] / 255 * white).astype(dtype)
    image[:, 7] = stuck
    assert full_scale_of(image) == white
    assert abs(as_rgb(image).astype(int) - bag["colour"]).mean() < 1
    assert Picture(image).contrast == pytest.approx(
        Picture(bag["colour"]).contrast * white / 255, 0.01
    )


def test_a_small_bright_spot_on_black_is_not_taken_for_stuck_pixels():
    image = np.zeros((100, 100), np.float32)
    image[50:54, 50:54] = 200
    assert full_scale_of(image) == 255
