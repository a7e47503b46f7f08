import cv2
import numpy as np
import pytest

from xraybow.projection import cut_threat, project_threat


def test_attenuations_add_and_the_old_surroundings_stay_behind(rng):
    knife = np.zeros((20, 40))
    knife[8:12, 5:35] = 1.3
    source = np.rint(16000 * np.exp(-0.4 - knife)).astype(np.uint16)
    bag = rng.uniform(0, 1, (60, 70))
    image = np.rint(16000 * np.exp(-bag)).astype(np.uint16)
    shown, box = project_threat(image, cut_threat(source, (0, 0, 40, 20)), (30, 25), np.pi / 2)
    bag[5:45, 20:40] += knife.T
    assert box == pytest.approx((28, 10, 32, 40))
    assert -np.log(shown / 16000) == pytest.approx(bag, abs=0.01)


def test_clutter_in_a_corner_of_the_box_stays_behind_and_the_turned_box_is_tight():
    source = np.full((80, 80), 240, np.uint8)
    cv2.line(source, (4, 4), (75, 75), 60, 5)
    cv2.circle(source, (65, 14), 8, 30, -1)
    threat = cut_threat(source, (0, 0, 80, 80))
    assert threat[14, 65] == 1
    assert threat[40, 40] == pytest.approx(0.25, abs=0.01)
    _, box = project_threat(np.full((200, 200), 240, np.uint8), threat, (100, 100), -np.pi / 4)
    assert box == pytest.approx((47, 97, 153, 103), abs=2)


def test_a_transposed_image_gives_the_transposed_threat(rng):
    image = cv2.line(rng.integers(200, 256, (30, 50), np.uint8), (2, 2), (47, 27), 60, 3)
    upright = cut_threat(image, (0, 0, 50, 30))
    assert pytest.approx(upright, abs=0.1) == cut_threat(image.T, (0, 0, 30, 50)).T
