import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from xraybow import InputError
from xraybow.encoding.k_means import lloyd
from xraybow.svm import KernelSVM
from xraybow.vocabulary import Vocabulary


@pytest.mark.parametrize("components", [None, 5])
def test_words_are_the_nearest_centres(components, rng):
    X = rng.normal(3, 1, (900, 12))
    vocabulary = Vocabulary(20, components).fit(X)
    assert np.array_equal(vocabulary.predict(X), cdist(X, vocabulary.words_).argmin(axis=1))
    assert vocabulary.transform([X[:0], X]).sum(axis=1) == pytest.approx([0, 1])


def test_more_words_than_descriptors_gives_both_numbers(rng):
    with pytest.raises(InputError, match="50 words from 49 descriptors"):
        Vocabulary(50).fit(rng.random((49, 3)))


def test_vocabulary_works_in_a_grid_search(rng):
    labels = np.arange(24) % 2
    sets = [rng.normal(label, 1, (rng.integers(30, 40), 4)) for label in labels]
    search = GridSearchCV(make_pipeline(Vocabulary(), KernelSVM()), {"vocabulary__n_words": [1, 8]})
    assert search.fit(sets, labels).best_params_ == {"vocabulary__n_words": 8}
    assert search.best_score_ > 0.9


@pytest.mark.parametrize("repeated_starts", [0, 1])
def test_k_means_equals_scikit_learns(rng, repeated_starts):
    points = rng.normal(0, 1, (600, 5)).astype(np.float32)
    starts = points[np.r_[np.zeros(repeated_starts, int), :20]]
    theirs = KMeans(len(starts), init=starts, max_iter=8, tol=0).fit(points).cluster_centers_
    assert lloyd(points, starts, 8) == pytest.approx(theirs, abs=1e-4)


def test_fewer_distinct_descriptors_than_words_still_quantise():
    X = np.repeat(np.eye(3), 4, axis=0)
    vocabulary = Vocabulary(10).fit(X)
    assert vocabulary.words_[vocabulary.predict(X)] == pytest.approx(X, abs=1e-5)
