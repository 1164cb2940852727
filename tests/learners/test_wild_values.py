"""One wild value must not set the scale, or take the estimate to 0."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

import oeuvre_fast as of
from oeuvre_fast import reference as ref

pytestmark = pytest.mark.filterwarnings("ignore::oeuvre_fast.DependenceWarning")
FORMATS = {"dense": np.asarray, "sparse": csr_array}


def table(rows=8000, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 3))
    return X, X.sum(axis=1) + 0.3 * rng.normal(size=rows)


def train(X, y, learner=None, **options):
    learner = learner or of.Standardised(of.OGD())
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        trace = of.evaluate(learner, X, y, estimator=of.BlendedOeuvre(), **options)
    return learner, trace, [w.message for w in caught if w.category is of.WildValueWarning]


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("row", [0, 1, 9, 15, 16, 40, 5000])
@pytest.mark.parametrize("value", [99_999, -999, 1e30])
@pytest.mark.parametrize("feature", [1, None])
def test_a_wild_value_is_named_and_does_no_lasting_harm(form, row, value, feature):
    X, y = table()
    (y if feature is None else X[:, feature])[row] = value
    learner, trace, (warning,) = train(FORMATS[form](X), y)
    assert (warning.row, warning.feature, warning.value) == (row, feature, value)
    np.testing.assert_allclose(learner.coef_, 1, atol=0.05)
    assert trace.current[-1000:].mean() == pytest.approx(0.09, rel=0.15)


def test_each_of_several_is_named_by_its_column():
    X, y = table()
    X[[1000, 3000], 0] = 99_999
    *_, found = train(pd.DataFrame(X, columns=list("abc")), y)
    assert [str(warning)[:31] for warning in found] == [f"row {row}: feature 'a' is 99999," for row in (1000, 3000)]


@pytest.mark.parametrize("form", FORMATS)
def test_a_real_change_of_scale_is_followed(form):
    X, y = table(20_000)
    X[2000:, 0] *= 1000
    y[2000:] *= 1000
    learner, *_ = train(FORMATS[form](X), y)
    np.testing.assert_allclose(learner.coef_, [1, 1000, 1000], rtol=0.05)


def test_rare_and_skewed_columns_are_taken_as_they_are():
    rng = np.random.default_rng(1)
    rare, skewed = rng.random((5000, 20)) < 0.002, rng.lognormal(size=(5000, 20))
    X = np.hstack([rare, skewed, rare * skewed, np.arange(5000.0)[:, None]])
    learner, _, found = train(X, rng.normal(size=5000))
    scaler = learner._model().caught_up(learner._build).scaler
    assert not found
    np.testing.assert_allclose(scaler.factors[:61] * X.std(axis=0), 1, rtol=1e-9)


@pytest.mark.parametrize("form", FORMATS)
def test_the_kernels_tame_as_the_reference_does_however_the_stream_is_cut(form):
    X, y = table(1300)
    X[3, 0], X[200, 1], y[7], y[1100] = 1e5, -1e4, 1e4, 1e6
    X[1200:, 2] *= 1e3
    expected = ref.loss_pairs(ref.Standardised(ref.OGD(3), 3, target=True, sparse=form == "sparse"), X, y)
    whole, trace, _ = train(FORMATS[form](X), y)
    np.testing.assert_allclose([trace.current, trace.previous], expected, rtol=1e-5, atol=1e-9)
    cut, rows = of.Standardised(of.OGD()), []
    for start in range(0, 1300, 67):
        rows += [start + w.row for w in train(FORMATS[form](X[start : start + 67]), y[start : start + 67], cut)[2]]
    assert sorted(rows) == [3, 7, 200, 1100, 1200] and (cut.coef_ == whole.coef_).all()


@pytest.mark.parametrize("make", [of.OGD, lambda: of.Standardised(of.OGD())])
@pytest.mark.parametrize("row, slip", [(30, 1000), (500, 100), (500, 1e5), (2000, 1e4)])
def test_a_mistyped_target_does_not_take_the_blend_to_zero(make, row, slip):
    for seed in range(5):
        X, y = table(4000, seed)
        y[row] += slip
        _, trace, _ = train(X, y, make())
        assert trace.estimate[100:].min() > 0.09 / 5


def test_the_blend_recovers_as_the_reference_does():
    X, y = table(1500)
    y[500] += 1000
    _, trace, _ = train(X, y, of.OGD())
    np.testing.assert_allclose(trace.estimate, ref.blended(trace.current, trace.previous).estimate, rtol=1e-5)
