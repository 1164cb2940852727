"""Losses that differ only by rounding give the same estimates and intervals."""

import numpy as np
import pytest
from scipy import sparse

import oeuvre_fast as of

ESTIMATORS = {"oeuvre": of.Oeuvre, "with a rate": lambda: of.Oeuvre(stability="1/sqrt(t)"), "blend": of.BlendedOeuvre}
LEARNERS = {
    "squared": of.OGD,
    "standardised": lambda: of.Standardised(of.OGD()),
    "logistic": lambda: of.OGD(loss="logistic"),
    "hinge": lambda: of.OGD(loss="hinge"),
    "absolute": lambda: of.OGD(loss="absolute", learning_rate=0.1, power=0),
    "error rate": lambda: of.OGD(loss="logistic", metric="error_rate"),
    "least squares": of.FTL,
}

pytestmark = pytest.mark.filterwarnings("ignore::oeuvre_fast.DependenceWarning")


def losses(name, seed, form=np.asarray):
    rng = np.random.default_rng(seed)
    X = 1.0 * rng.integers(0, 3, (2000, 12)) * (rng.random((2000, 12)) < 0.3)
    trace = of.evaluate(LEARNERS[name](), form(X), 1.0 * (X[:, 0] + rng.integers(0, 2, 2000) > 0))
    return np.array([trace.current, trace.previous])


def assert_alike(first, second):
    for name, make in ESTIMATORS.items():
        one, other = make().update_many(*first), make().update_many(*second)
        np.testing.assert_allclose(
            [one.estimate, *one.interval()], [other.estimate, *other.interval()], 0, 1e-9, err_msg=name
        )


@pytest.mark.parametrize("name", LEARNERS)
def test_the_last_digits_of_the_losses_do_not_matter(name):
    for seed in range(5):
        exact = losses(name, seed)
        assert_alike(exact, exact * np.random.default_rng(seed).uniform(1 - 1e-14, 1 + 1e-14, exact.shape))


@pytest.mark.parametrize("name", ["squared", "standardised", "logistic", "least squares"])
def test_the_order_of_the_columns_does_not_matter(name):
    for seed in range(20):
        assert_alike(losses(name, seed), losses(name, seed, lambda X: X[:, ::-1]))


@pytest.mark.parametrize("name", ["squared", "logistic"])
def test_sparse_rows_give_the_estimates_of_dense_ones(name):
    for seed in range(20):
        assert_alike(losses(name, seed), losses(name, seed, sparse.csr_array))
