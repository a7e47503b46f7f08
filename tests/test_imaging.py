import numpy as np
import pytest

from xraybow import InputError, imaging
from xraybow.datasets.images import read_image


def test_attenuation_equals_the_logarithm(rng):
    image = rng.integers(0, 4500, (50, 60)).astype(np.uint16)
    expected = -np.log((image / 4096).clip(np.exp(-imaging.MAX_ATTENUATION), 1))
    assert imaging.attenuation(image, 4096) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("gain", [4096 / 16000, 4])
def test_any_full_scale_gives_the_same_colours(bag, gain):
    low, high = (
        np.rint(bag[band] * gain).clip(0, 65535).astype(np.uint16) for band in ("low", "high")
    )
    low[-3:] = high[-3:] = 65535  # filler rows, as some scanners write
    assert abs(imaging.pseudo_colour(low, high).astype(int) - bag["colour"]).mean() < 4


def test_bad_pairs_are_named(bag):
    with pytest.raises(InputError, match="differ in shape"):
        imaging.pseudo_colour(bag["low"], bag["high"][1:])
    with pytest.raises(InputError, match="NaN"):
        imaging.pseudo_colour(bag["low"] * np.nan, bag["high"])


@pytest.mark.parametrize(
    ("name", "place", "order"),
    [
        ("bag_3", (370, 260), [2, 1, 0]),
        ("bag_3", (122, 290), [0, 1, 2]),
        ("pc_board", (330, 100), [0, 1, 2]),
    ],
)
def test_real_pairs_have_white_air_orange_organics_and_blue_steel(real_data, name, place, order):
    pair = (read_image(real_data / f"dual-energy/{name}_{band}.png") for band in ("low", "high"))
    colour, (y, x) = imaging.pseudo_colour(*pair), place
    assert np.median(colour[5:30, 30:600]) >= 250
    assert np.argsort(colour[y : y + 8, x : x + 8].mean(axis=(0, 1))).tolist() == order
