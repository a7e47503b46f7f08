import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.special import log_expit, logsumexp

from xraybow.encoding.multiple_instance import LabelledSets

SIZES = np.array([4, 0, 2, 3])
HOLDS = np.array([[1, 0], [1, 1], [0, np.nan], [0, 1]])
SET_OF = np.repeat(np.arange(4), SIZES)


def test_the_gradient_equals_finite_differences(rng):
    examples, loss_gradient = LabelledSets(SIZES, HOLDS).draw(40, rng)
    holds = HOLDS[SET_OF[examples[::4]]].T

    def loss(flat):
        pooled = logsumexp(flat.reshape(2, -1, 4), axis=2) - np.log(4)
        return -np.nansum(holds * log_expit(pooled) + (1 - holds) * log_expit(-pooled))

    log_odds = rng.normal(0, 2, (2, 40))
    wanted = approx_fprime(log_odds.reshape(-1), loss)
    assert loss_gradient(log_odds).reshape(-1) == pytest.approx(wanted, abs=1e-5)


def test_each_draw_stays_in_one_set_and_follows_the_weights(rng):
    weights = np.array([0, 3, 0, 1, 1, 1, 1, 1, 1])
    examples = LabelledSets(SIZES, HOLDS, weights).draw(8000, rng)[0]
    assert not np.ptp(SET_OF[examples].reshape(-1, 4), axis=1).any()
    counts = np.bincount(examples)
    assert counts[0] == counts[2] == 0
    assert counts[1] / counts[3] == pytest.approx(3, rel=0.2)
