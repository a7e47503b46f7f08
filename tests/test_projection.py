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
    assert box == pytest.approx((20, 5, 40, 45))
    assert -np.log(shown / 16000) == pytest.approx(bag, abs=0.01)
