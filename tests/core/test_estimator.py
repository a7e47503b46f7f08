import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV

from xraybow import make_detector
from xraybow.core.estimator import Estimator


class Constant(Estimator):
    def __init__(self, value=0):
        self.value = value

    def fit(self, X, y=None):
        return self

    def score(self, X, y=None):
        return -abs(self.value - 2)


def test_scikit_learn_can_tune_it():
    search = GridSearchCV(Constant(), {"value": [1, 2, 3]}, cv=2).fit([0, 0, 0, 0])
    assert repr(search.best_estimator_) == "Constant(value=2)"


@pytest.mark.parametrize("method", ["cascade-fast", "ess", "hog"])
def test_detectors_clone_and_refuse_misuse(method):
    model = make_detector(method, step_mm=2)
    assert clone(model).get_params() == model.get_params()
    with pytest.raises(ValueError, match="unknown setting 'steps'"):
        model.set_params(steps=1)
    with pytest.raises(NotFittedError):
        model.predict([])
