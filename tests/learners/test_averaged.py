"""Polyak averaging, where sparse rows leave most of the sums behind."""

import numpy as np
import pytest
from scipy import sparse

import oeuvre_fast as of
from oeuvre_fast import reference as ref

rng = np.random.default_rng(4)
X = rng.normal(size=(1500, 400)) * (rng.random((1500, 400)) < 0.005)
Y = np.sign(X @ rng.normal(size=400) + 0.1)


@pytest.mark.parametrize("l2", [0.0, 0.3, 5.0, 10.0])
def test_lazy_sums_survive_shrinking_and_a_bad_row(l2):
    settings = {"loss": "logistic", "learning_rate": 0.1, "power": 0, "l2": l2}
    learner, model = of.Averaged(of.OGD(**settings)), ref.Averaged(ref.OGD(400, **settings))
    for start in range(0, len(Y), 20):  # so few rows that only their own features are saved for the way back
        rows = np.vstack([X[start : start + 20], np.where(np.arange(400) == 7, np.nan, 0), X[:10]])
        with pytest.raises(ValueError, match="row 20"):
            of.evaluate(learner, sparse.csr_array(rows), np.resize(Y[start : start + 20], len(rows)))
    ref.loss_pairs(model, X, Y)
    np.testing.assert_allclose([*learner.coef_, learner.intercept_], model.mean.w, rtol=1e-8, atol=1e-14)


def test_a_sparse_row_touches_only_its_own_sums():
    learner = of.Averaged(of.OGD(loss="logistic"))
    of.evaluate(learner, sparse.csr_array(X), Y)
    before = learner._engine.model.kernel.sums.copy()
    of.evaluate(learner, sparse.csr_array(X[:3]), Y[:3])
    assert set(np.flatnonzero(learner._engine.model.kernel.sums != before)) <= set(X[[-1, 0, 1, 2]].nonzero()[1])


@pytest.mark.parametrize(
    ("inner", "model"),
    [
        (of.FTL(), ref.FTL(400)),
        (of.RDA(l1=0.01), ref.DualAveraging(400, per_step=True, l1=0.01)),
        (of.FTRL(), ref.FTRL(400)),
        (of.OMD(mirror="entropic"), ref.ExponentiatedGradient(400, radius=400, signed=True)),
    ],
)
def test_other_learners_equal_the_reference_on_sparse_rows(inner, model):
    trace = of.evaluate(of.Averaged(inner, start=2), sparse.csr_array(X[:100]), Y[:100])
    expected = ref.loss_pairs(ref.Averaged(model, start=2), X[:100], Y[:100])
    np.testing.assert_allclose([trace.current, trace.previous], expected, rtol=1e-9, atol=1e-12)


def test_says_which_way_round_to_wrap():
    with pytest.raises(ValueError, match=r"Standardised\(Averaged\(learner\)\)"):
        of.Averaged(of.Standardised(of.OGD()))
