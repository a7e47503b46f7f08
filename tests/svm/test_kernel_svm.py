import numpy as np
import pytest
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from xraybow import InputError
from xraybow.evaluation.folds import assign_folds
from xraybow.kernels import KERNELS
from xraybow.svm import KernelSVM


def histograms(rng, count, classes=2):
    rates = np.random.default_rng(1).gamma(2, 1, 60) * np.random.default_rng(2).gamma(
        16, 1 / 16, (classes, 60)
    )
    labels = np.arange(count) % classes
    counts = rng.poisson(rates[labels])
    return counts / counts.sum(axis=1, keepdims=True), labels


@pytest.mark.parametrize("name", ["intersection", "chi-square", "jensen-shannon", "linear"])
def test_tables_agree_with_libsvm_on_the_exact_gram(name, rng):
    (X, y), (unseen, _) = histograms(rng, 300), histograms(rng, 200)
    C = 100 if name == "linear" else 3
    exact = SVC(C=C, kernel="precomputed").fit(KERNELS[name](X), y)
    expected = exact.decision_function(KERNELS[name](unseen, X))
    found = KernelSVM(name, C).fit(X, y).decision_function(unseen)
    assert np.std(found - expected) < 0.06 * np.std(expected)
    assert abs(np.mean(found - expected)) < 0.05


@pytest.mark.parametrize("name", KERNELS)
def test_every_kernel_learns_three_classes_with_its_own_c(name, rng):
    model = KernelSVM(name).fit(*histograms(rng, 240, 3))
    assert model.score(*histograms(rng, 300, 3)) > 0.7


def test_an_additive_model_does_not_grow_with_its_training_set(rng):
    small, large = (KernelSVM(C=1).fit(*histograms(rng, n)).functions_[0] for n in (20, 2000))
    assert small.values.shape == large.values.shape


def test_folds_keep_bags_whole_and_balanced(rng):
    groups = rng.permutation(np.repeat(np.arange(30), 4))
    folds = assign_folds(groups < 6, 3, 0, groups)
    assert all(len(set(folds[groups == bag])) == 1 for bag in range(30))
    assert np.bincount(folds[groups < 6]).tolist() == [8, 8, 8]
    assert assign_folds(groups < 2, 3, 0, groups) is None


@pytest.mark.parametrize("name", ["intersection", "rbf"])
@pytest.mark.parametrize("class_weight", ["balanced", {1: 6.0}])
def test_class_weights_agree_with_libsvm(name, class_weight, rng):
    (X, y), (unseen, _) = histograms(rng, 400), histograms(rng, 200)
    kept = (y == 0) | (np.arange(400) < 60)
    X, y = X[kept], y[kept]
    model = KernelSVM(name, C=1, class_weight=class_weight).fit(X, y)
    settings = {"gamma": model.functions_[0].gamma} if name == "rbf" else {}
    exact = SVC(C=1, kernel="precomputed", class_weight=class_weight)
    exact.fit(KERNELS[name](X, **settings), y)
    expected = exact.decision_function(KERNELS[name](unseen, X, **settings))
    assert model.decision_function(unseen) == pytest.approx(expected, abs=0.12)
    unweighted = KernelSVM(name, C=1).fit(X, y)
    assert abs(unweighted.decision_function(unseen) - expected).max() > 0.2


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ({"kernel": "intersecton"}, "unknown kernel"),
        ({"C": 0}, "C must be positive"),
        ({"class_weight": "balance"}, "a dict or 'balanced'"),
        ({"class_weight": {1: -1}}, "must be positive"),
    ],
)
def test_a_bad_setting_is_refused_before_and_after_fitting(rng, setting, cause):
    X, y = histograms(rng, 20)
    model = KernelSVM().fit(X, y).set_params(**setting)
    for call in (lambda: model.predict(X), lambda: model.fit(X, y)):
        with pytest.raises(InputError, match=cause):
            call()


def test_a_weight_for_an_unknown_class_is_refused(rng):
    with pytest.raises(InputError, match="names 'gun'"):
        KernelSVM(class_weight={"gun": 2}).fit(*histograms(rng, 20))


def inapplicable_checks(estimator):
    negative = {"check_class_weight_classifiers": "its data is negative, whatever the tags say"}
    return {} if estimator.kernel == "rbf" else negative


@parametrize_with_checks(
    [KernelSVM(), KernelSVM("rbf")], expected_failed_checks=inapplicable_checks
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)
