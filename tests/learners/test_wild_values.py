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


def test_rare_and_skewed_columns_keep_their_scale():
    rng = np.random.default_rng(1)
    rare, skewed = rng.random((5000, 20)) < 0.002, rng.lognormal(size=(5000, 20))
    X = np.hstack([rare, np.arange(5000.0)[:, None], skewed, rare * skewed])
    learner, _, found = train(X, rng.normal(size=5000))
    ratios = learner._model().caught_up().scaler.factors[:61] * X.std(axis=0)
    assert not found
    np.testing.assert_allclose(ratios[:21], 1, rtol=0.06)  # a rare value may have come since the last refresh
    assert np.median(ratios[21:]) == pytest.approx(1, rel=0.01)


@pytest.mark.parametrize("skew", [1.2, 2, 2.5])
def test_skewed_counts_give_no_warning(skew):
    rng = np.random.default_rng(2)
    X = np.floor(rng.lognormal(rng.integers(0, 4, 60), skew, (5000, 60)))
    assert not train(X, X[:, 0] + rng.normal(size=5000))[2]


@pytest.mark.parametrize("share", [0.01, 0.1])
@pytest.mark.parametrize(
    ("codes", "mean", "spread"),
    [([-999], 0, 1), ([-999], 500, 60), ([9999], 40, 12), ([-9999, -999], 5, 2), ([-1], 50, 0.5)],
)
def test_a_code_that_keeps_coming_does_not_flatten_its_column(codes, mean, spread, share):
    (X, y), rng = table(20_000), np.random.default_rng(3)
    X[:, 0], coded = mean + spread * X[:, 0], rng.random(20_000) < (share if codes != [-1] else share / 2)
    X[coded, 0] = rng.choice(codes, coded.sum())
    _, trace, found = train(X, y)
    assert trace.current[~coded][-5000:].mean() == pytest.approx(0.09, rel=0.1)
    assert 1 <= len(found) <= 3 and {warning.value for warning in found} <= set(codes)


def test_a_second_mode_is_taken_in_and_learnt():
    (X, _), rng = table(20_000), np.random.default_rng(4)
    X[:, 0] += (rng.random(20_000) < 0.03) * rng.normal(100, 10, 20_000)
    _, trace, _ = train(X, X.sum(axis=1) + 0.3 * rng.normal(size=20_000))
    assert trace.current[-2000:].mean() < 0.12  # with those values as gaps it would be 300


@pytest.mark.parametrize("make", [of.OGD, lambda: of.Averaged(of.OGD())])
def test_a_refresh_is_no_wild_step(make):
    """The previous model keeps its scale, so the changes in loss still add up to the change in the true loss."""
    held = 0
    for seed in range(30):
        (X, y), learner = table(20_000, seed), of.Standardised(make())
        with warnings.catch_warnings(action="error", category=of.HugeLossWarning):
            trace = of.evaluate(learner, X, y)
        low, high = trace.estimator.interval()
        held += low < 0.09 + np.sum((learner.coef_ - 1) ** 2) + learner.intercept_**2 < high
        assert np.abs(trace.current - trace.previous)[-5000:].max() < 0.09 / 2
    assert held >= 26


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


def test_with_no_clip_a_wild_feature_is_kept_out_of_the_scale_and_the_model_stays_linear():
    X, y = table(600)
    X[400, 1] = 60.0
    learner, trace, _ = train(X, y, of.Standardised(of.OGD(), clip=None))
    current, _ = ref.loss_pairs(ref.Standardised(ref.OGD(3), 3, target=True, clip=np.inf), X, y)
    assert trace.current == pytest.approx(current, rel=1e-6, abs=1e-9)
    far = np.array([[1e4, -999.0, 0.5]])
    assert learner.predict(far) == pytest.approx(far @ learner.coef_ + learner.intercept_)
