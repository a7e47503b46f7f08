import numpy as np
import pytest
from scipy import sparse
from scipy.special import xlogy
from sklearn.metrics import pairwise

from xraybow import InputError, kernels

PLAIN = {
    "intersection": np.minimum,
    "chi-square": lambda x, y: 2 * x * y / np.where(x + y > 0, x + y, 1),
    "jensen-shannon": lambda x, y: (xlogy(x + y, x + y) - xlogy(x, x) - xlogy(y, y)) / np.log(4),
    "linear": np.multiply,
}


@pytest.mark.parametrize("name", PLAIN)
@pytest.mark.parametrize("shape", [(1, 1, 1), (3, 400, 7), (390, 5, 200), (40, 33, 450), (0, 3, 4)])
@pytest.mark.parametrize("scale", [1e-12, 1, 1e12])
def test_values_equal_the_definition(name, shape, scale, rng):
    X, Y = (rng.random((n, shape[2])) * (rng.random((n, shape[2])) < 0.4) for n in shape[:2])
    X, Y = X * scale, Y * scale
    for first, second in ((X, Y), (X, None), (Y, Y)):
        expected = PLAIN[name](first[:, None], first if second is None else second).sum(axis=2)
        found = kernels.KERNELS[name](first, second)
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-6 * expected.max(initial=0))


def test_rbf_equals_scikit_learn(rng):
    X, Y = rng.normal(100, 1, (20, 9)), rng.normal(100, 1, (7, 9))
    assert kernels.rbf_kernel(X, Y, 0.1) == pytest.approx(pairwise.rbf_kernel(X, Y, 0.1), abs=1e-4)


def test_a_gram_is_symmetric_on_any_number_of_threads_and_takes_sparse_input(rng):
    X = rng.poisson(0.4, (700, 500))
    gram = kernels.chi_square_kernel(X, n_jobs=2)
    assert np.array_equal(gram, gram.T)
    assert np.array_equal(gram, kernels.chi_square_kernel(sparse.csr_array(X), n_jobs=1))


@pytest.mark.parametrize(
    ("Y", "message"), [([[1, -1]], "negative"), ([[1, np.nan]], "NaN"), ([[1]], "2 bins")]
)
def test_bad_input_is_named(Y, message):
    with pytest.raises(InputError, match=message):
        kernels.intersection_kernel([[1, 2]], Y)
