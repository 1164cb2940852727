"""Recursive least squares against the batch solution, on data that breaks the usual recursion."""

import numpy as np
import pytest
from scipy import sparse

import oeuvre_fast as of


def data(rows, width, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, width))
    return X, X @ rng.normal(size=width) + 2 + rng.normal(size=rows)


def fitted(X, y, weights=None, **settings):
    learner = of.FTL(**settings)
    of.evaluate(learner, X, y, sample_weight=weights, estimator=of.Prequential(), every=10_000)
    return learner


@pytest.mark.parametrize(("rows", "width"), [(1, 3), (300, 1), (300, 7), (300, 8), (20, 33)])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_equals_scikit_learns_ridge(rows, width, fit_intercept):
    from sklearn.linear_model import Ridge

    (X, y), weights = data(rows, width), 1.0 + np.arange(rows) % 3
    learner = fitted(sparse.csr_array(X), y, weights, ridge=0.3, fit_intercept=fit_intercept)
    ridge = Ridge(0.3, fit_intercept=fit_intercept).fit(X, y, weights)
    np.testing.assert_allclose([*learner.coef_, learner.intercept_], [*ridge.coef_, ridge.intercept_], 1e-9, 1e-12)


def test_a_long_run_with_constant_and_collinear_features_stays_exact():
    Z, y = data(2_000_000, 2)
    X = np.column_stack([Z, Z[:, 0], np.full(len(y), 1e9), np.zeros(len(y))])
    a, b, intercept = np.linalg.lstsq(np.column_stack([Z, np.ones(len(y))]), y)[0]
    learner = fitted(X, y, ridge=1e-4)
    first, second, twin, constant, zero = learner.coef_
    np.testing.assert_allclose([first + twin, second, constant, zero], [a, b, 0, 0], rtol=1e-9)
    assert first == pytest.approx(twin, rel=1e-3)  # only the ridge ties them, and it is 10**10 times the smaller
    np.testing.assert_allclose(learner.predict(X[:100]), Z[:100] @ [a, b] + intercept, atol=1e-9)


def test_features_need_no_scaling():
    Z, y = data(5000, 4)
    scales = np.array([1e-6, 1, 1e6, 1e12])
    expected = fitted(Z, y, ridge=1e-30).coef_
    np.testing.assert_allclose(fitted((Z + 1e4) * scales, y, ridge=1e-30).coef_ * scales, expected, rtol=1e-9)


def test_refuses_what_has_no_closed_form_or_would_fill_the_memory():
    with pytest.raises(ValueError, match="use OGD"):
        of.FTL(loss="logistic")
    with pytest.raises(ValueError, match="at most 4096 features"):
        fitted(sparse.csr_array((1, 100_000)), [1.0])
