import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.metrics import normalized_mutual_info_score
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


def test_learned_words_find_a_class_that_k_means_words_miss(rng):
    """The class lies along an axis of little variance."""
    labels = rng.integers(2, size=3000)
    X = rng.normal(0, 1, (3000, 12))
    X[:, 0] = 0.2 * labels + rng.normal(0, 0.02, 3000)
    learned = Vocabulary(8, learned=True).fit(X[:2000], labels[:2000])
    assert (learned.predict_proba(X[2000:]).argmax(axis=1) == labels[2000:]).mean() > 0.97
    plain = Vocabulary(8).fit(X[:2000])
    shared = [normalized_mutual_info_score(labels, each.predict(X)) for each in (learned, plain)]
    assert shared[0] > 0.1 > 0.02 > shared[1]
    assert not hasattr(plain, "predict_proba")


def test_the_labels_of_whole_sets_single_out_the_descriptors_that_matter(rng):
    labels = np.arange(80) % 2
    sets = rng.normal(0, 1, (80, 20, 5))
    sets[labels == 1, 0, 2] += 6
    vocabulary = Vocabulary(16, learned=True).fit(list(sets[:60]), labels[:60, None])
    assert np.mean([vocabulary.predict_proba(each).argmax() == 0 for each in sets[61::2]]) >= 0.8


@pytest.mark.parametrize("labels", [None, [0, 1]])
def test_learned_words_need_a_label_for_each(rng, labels):
    with pytest.raises(InputError, match="needs labels in y, for each of 30"):
        Vocabulary(3, learned=True).fit(rng.random((30, 3)), labels)
