import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.preprocessing import PolynomialFeatures

from tinygrad_edu.data import gaussian_basis, polynomial_basis


@pytest.mark.parametrize(("m", "degree"), [(1, 9), (2, 1), (3, 4), (5, 3)])
def test_polynomials_equal_scikit_learns(m, degree):
    X = np.random.default_rng(0).normal(size=(7, m))
    expected = PolynomialFeatures(degree, include_bias=False).fit_transform(X)
    assert_allclose(polynomial_basis(X, degree), expected)


@pytest.mark.parametrize("offset", [0, 1e9])
def test_gaussians_follow_the_formula_however_far_from_the_origin(offset):
    X, centers = np.random.default_rng(0).normal(offset, size=(2, 6, 3))
    expected = [[np.exp(-np.sum((x - mu) ** 2) / (2 * 0.7**2)) for mu in centers] for x in X]
    assert_allclose(gaussian_basis(X, centers, width=0.7), expected)


def test_float32_stays():
    x = np.ones(3, np.float32)
    assert polynomial_basis(x, 2).dtype == gaussian_basis(x, [0, 1]).dtype == np.float32


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: polynomial_basis(np.ones((2, 100)), 20), "limit"),
        (lambda: polynomial_basis([-1e100], 4), "overflows"),
        (lambda: gaussian_basis([[1, 2]], [[1, 2, 3]]), "centers has 3 features"),
        (lambda: gaussian_basis([1], [1], width=0), "width"),
    ],
)
def test_bad_requests_are_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
