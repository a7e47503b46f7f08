import numpy as np
import pytest
from scipy.stats import binom, norm

from xraybow.screening.thresholds import (
    NO_SCORE,
    allowed_cuts,
    bags_needed,
    catch_threat_bags,
    catch_threats,
    keep_rate,
)


def threats(*means):
    return [norm.ppf(np.linspace(0.005, 0.995, 100), mean) for mean in means]


@pytest.mark.parametrize("rate", [0.3, 0.05, 0.01])
def test_the_cuts_are_the_most_that_the_binomial_allows(rate):
    for bags in (0, 1, 44, 45, 230, 1000):
        cuts = allowed_cuts(bags, rate)
        assert binom.cdf(cuts - 1, bags, rate) <= 0.1 < binom.cdf(cuts, bags, rate)
        if cuts:
            fewest = bags_needed(rate, cuts)
            assert allowed_cuts(fewest - 1, rate) < cuts == allowed_cuts(fewest, rate)


@pytest.mark.parametrize(
    ("rate", "cuts", "means"), [(0.05, 9, (4, 1.5, 2.5)), (0.01, 5, (4, 2)), (0.05, 3, (3,) * 6)]
)
def test_the_rate_holds_in_nine_draws_of_ten(rng, rate, cuts, means):
    """The last column is opacity. The true rate is known, as the columns are independent."""
    known, bags, kept = threats(*means), bags_needed(rate, cuts), []
    for _ in range(1500):
        scores = rng.normal(size=(bags, len(means) + 1))
        limits = keep_rate(scores[:, :-1], scores[:, -1], cuts, known, norm.isf(rate / 4))
        kept.append(1 - norm.cdf(np.r_[limits]).prod() <= rate)
    assert np.mean(kept) == pytest.approx(0.9, abs=0.025)


def test_the_weak_class_gets_most_of_the_rate(rng):
    scores = rng.normal(size=(1000, 2))
    limits, opacity = keep_rate(scores, np.zeros(1000), 41, threats(4, 2), 0.8)
    strong, weak = (scores > limits).sum(axis=0)
    assert weak > 2 * strong > 0 and opacity == 0.8


def test_hidden_threats_cost_only_their_own_cuts(rng):
    scores, known = rng.normal(size=(258, 3)), threats(5, 3, 3)
    scores[:3, 0] = 4.5, 5, 6
    limits, _ = keep_rate(scores, np.zeros(258), 9, known, 0.8)
    assert (known[0] > limits[0]).mean() > 0.9
    assert all((each > limit).mean() > 0.5 for each, limit in zip(known, limits))


def test_dense_bags_raise_the_opaque_threshold_and_leave_the_classes_their_cuts(rng):
    scores, opacities = rng.normal(size=(500, 1)), rng.uniform(0.7, 1, 500)
    limits, opacity = keep_rate(scores, opacities, 20, threats(3), 0.8)
    assert (opacities > opacity).sum() == 7
    assert ((scores > limits)[:, 0] | (opacities > opacity)).sum() in (18, 19)
    assert keep_rate(scores, opacities, 1, threats(3), 0.8) is None


def test_a_class_that_finds_nothing_takes_no_more_cuts(rng):
    scores = np.column_stack([np.full(500, NO_SCORE), rng.random(500)])
    limits, _ = keep_rate(scores, np.zeros(500), 20, [np.empty(0)] * 2, 0.8)
    assert (scores > limits).sum(axis=0).tolist() == [0, 18]


def test_without_clean_bags_nineteen_threats_of_twenty_are_caught():
    many, few = np.linspace(0.3, 1, 200), np.array([0.9, 0.95])
    limits = catch_threats([many, few, np.empty(0)], boundary=0.5)
    assert (many > limits[0]).sum() == 191
    assert limits[1] == limits[2] == pytest.approx(limits[0])
    assert catch_threats([few], boundary=0.5) == [0.5]
    assert catch_threats([np.empty(0)], boundary=0.5) is None


def test_a_threat_that_is_taken_for_another_class_counts_as_caught():
    holds = np.repeat(np.eye(2, dtype=bool), 100, axis=0)
    scores = holds * np.r_[np.linspace(0.3, 0.6, 100), np.linspace(0.8, 1, 100)][:, None]
    scores[50:70] = scores[50:70, ::-1]
    limits = catch_threat_bags(scores, holds, 0.5)
    assert limits.min() > 0.3
    assert (scores > limits).any(axis=1).reshape(2, 100).sum(axis=1).min() >= 95


def test_one_class_does_not_stand_in_for_another_in_the_same_bag():
    scores = np.column_stack([np.full(100, 0.9), np.linspace(0.1, 0.3, 100)])
    limits = catch_threat_bags(scores, np.ones((100, 2), bool), 0.5)
    assert (scores > limits).sum(axis=0).tolist() == [100, 96]
