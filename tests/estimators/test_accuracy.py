"""Oeuvre's default rule and the blend against a known true loss: error, intervals, and the guards for hard streams."""

from functools import cache

import numpy as np
import pytest
from scipy.signal import lfilter

import oeuvre_fast as of
from benchmarks import known_truth
from benchmarks.accuracy import best_baseline, follow, interval_record, score
from oeuvre_fast import reference as ref

BOTH = pytest.mark.parametrize("make", [of.Oeuvre, of.BlendedOeuvre])
BURN_IN = 50  # before which all estimators are much alike, and would hide a difference
Z = 1.959963984540
STEADY = ["regression", "low noise", "heavy tails", "constant step", "averaged weights", "frozen model", "experts"]


@cache
def case(name):
    runs = (known_truth.STEADY | known_truth.DRIFTING)[name][0](24, 6000, seed=11)
    return runs, best_baseline(runs, BURN_IN), BURN_IN


def scores(make, names):
    return np.array([score(make, *case(name)) for name in names]).T


def geometric_mean(x):
    return np.exp(np.log(x).mean())


def estimates(make, runs):
    return np.array([trace.estimate for trace in follow(make, runs)])


def test_oeuvre_is_near_the_best_baseline_and_its_interval_is_calibrated():
    whole, _, coverage, half_width = scores(of.Oeuvre, STEADY)
    assert geometric_mean(whole) <= 1.5
    assert 0.93 <= coverage.mean() <= 0.97
    assert coverage.min() >= 0.85
    assert geometric_mean(half_width) < 0.2


def test_the_blend_beats_the_best_baseline_over_a_run_and_is_near_it_late():
    whole, second_half, coverage, half_width = scores(of.BlendedOeuvre, STEADY)
    assert geometric_mean(whole) <= 0.95
    assert geometric_mean(second_half) <= 1.2
    assert whole.max() <= 1.15
    assert second_half.max() <= 1.65
    assert 0.93 <= coverage.mean() <= 0.995
    assert coverage.min() >= 0.88
    assert np.median(half_width) < 0.12 and half_width.max() < 0.35  # the widest is on a steep learning curve


def test_the_blend_follows_drift_with_an_interval_of_some_use():
    whole, second_half, coverage, half_width = scores(of.BlendedOeuvre, known_truth.DRIFTING)
    assert whole.max() <= 1.2  # at this length the wave is twice as fast as in the manual
    assert second_half.max() <= 1.45
    assert coverage.min() >= 0.88
    assert half_width.max() < 0.4


@pytest.mark.parametrize("options", [{}, {"rate": 0}, {"rate": 0.002, "power": 0}, {"averaged": True}], ids=str)
def test_the_interval_for_all_steps_is_seldom_ever_wrong(options):
    runs = known_truth.regression(400, 2000, seed=12, width=5, **options)
    traces = follow(of.Oeuvre, runs)
    assert interval_record(traces, runs.truth, anytime=True)[0].any(1).mean() <= 0.05
    last = [[np.ptp(trace.estimator.interval(anytime=anytime)) for anytime in (True, False)] for trace in traces]
    assert np.median(np.divide(*np.transpose(last))) < 4


@BOTH
@pytest.mark.parametrize("rate", [0, 0.3])
@pytest.mark.parametrize("share", [0.001, 0.01, 0.05])
def test_the_interval_holds_among_rare_errors(make, share, rate):
    runs = known_truth.rare_errors(100, 5000, seed=13, share=share, rate=rate)
    traces = follow(make, runs)
    missed, _ = interval_record(traces, runs.truth)
    last = np.array([trace.estimator.interval() for trace in traces])
    assert missed.mean() <= 0.1
    assert np.median(np.diff(last)) / 2 < 7 * np.sqrt(share / 5000)  # 2 if the error rate were known to be constant


@BOTH
def test_a_run_of_equal_losses_is_not_certainty(make):
    estimator = make()
    trace = estimator.update_many(np.full(200, 0.3), np.full(200, 0.3))
    assert (trace.estimate == 0.3).all()
    assert estimator.interval() == (-np.inf, np.inf)
    one_error = np.eye(1, 3000)[0] + 0.3
    estimator.update_many(one_error, one_error)
    lower, upper = estimator.interval()
    assert 3 / 3200 < upper - lower < 0.02


@pytest.mark.parametrize(("make", "typical", "worst"), [(of.Oeuvre, 0.15, 0.8), (of.BlendedOeuvre, 0.1, 0.25)])
@pytest.mark.parametrize("rows", [(0, 1), (0,), (1,)], ids=["both", "current", "previous"])
@pytest.mark.parametrize("name", ["regression", "frozen model"])
@pytest.mark.parametrize("at", [500, 5000])
def test_one_wild_loss_is_soon_forgotten(make, typical, worst, rows, name, at):
    columns = np.array(case(name)[0])
    columns[rows, :, at] += 1e6 * columns[2, :, at]
    runs = known_truth.Runs(*columns)
    off = abs(estimates(make, runs) / runs.truth - 1)[:, at + 400]
    assert np.median(off) < typical
    assert off.max() < worst


@BOTH
def test_a_loss_that_falls_by_many_orders_is_followed_down(make):
    runs = known_truth.regression(20, 1000, width=5, rate=0.01, power=0, noise=0)
    traces, truth = follow(make, runs), runs.truth[:, -1]
    lower, upper = np.array([trace.estimator.interval() for trace in traces]).T
    assert truth.max() < 1e-15
    assert np.median((upper - lower) / truth) < 100
    assert np.median(abs([trace.estimate[-1] for trace in traces] / truth - 1)) < 2


@pytest.mark.parametrize("factor", [3, 1e6])
def test_the_blend_does_not_take_a_lasting_rise_for_an_outlier(factor):
    runs = known_truth.Runs(*np.array(case("frozen model")[0]) * np.where(np.arange(6000) < 5000, 1, factor))
    assert np.median(abs(estimates(of.BlendedOeuvre, runs) / runs.truth - 1)[:, 5150]) < 0.2


@pytest.mark.filterwarnings("ignore::oeuvre_fast.DependenceWarning")
def test_the_blend_is_not_flattered_by_ordered_data():
    y = lfilter([1], [1, -0.9], np.random.default_rng(14).normal(size=20_000))
    losses = of.evaluate(of.OGD(learning_rate=0.01, power=0), np.zeros((len(y), 1)), y, estimator=of.Oeuvre())
    a, p = losses.current, losses.previous
    blend, expected = of.BlendedOeuvre().update_many(a, p), ref.blended(a, p)
    assert losses.estimate.mean() < 0.8 * a.mean()
    assert blend.estimate.mean() == pytest.approx(a.mean(), rel=0.05)
    np.testing.assert_allclose(blend.estimate, expected.estimate, rtol=1e-9)
    np.testing.assert_allclose(blend.interval()[1], expected.estimate + Z * expected.variance_above**0.5, 1e-9)
    np.testing.assert_allclose(blend.interval()[0], expected.estimate - Z * expected.variance**0.5, 1e-9, 1e-12)


def test_the_blend_goes_below_zero_only_if_the_losses_do():
    runs = known_truth.rare_errors(50, 2000, share=0.001)
    assert estimates(of.BlendedOeuvre, runs).min() == 0
    runs = case("regression")[0]
    np.testing.assert_allclose(
        of.BlendedOeuvre().update_many(runs.current[0] - 5, runs.previous[0] - 5).estimate[100:],
        of.BlendedOeuvre().update_many(runs.current[0], runs.previous[0]).estimate[100:] - 5,
    )


def test_the_blend_has_no_interval_for_all_steps():
    with pytest.raises(NotImplementedError, match="Oeuvre has"):
        of.BlendedOeuvre().interval(anytime=True)


@BOTH
def test_abrupt_changes_of_any_size_leave_the_results_finite(make):
    rng = np.random.default_rng(15)
    for _ in range(300):
        pieces = []
        for size in (10 ** rng.uniform(0, 3, 4)).astype(int):
            a = [np.ones(size), rng.normal(size=size), rng.random(size) < 0.01, 0.5 ** np.arange(size)][rng.integers(4)]
            p = [a, 0 * a, np.roll(a, 1)][rng.integers(3)]
            pieces.append(np.array([a, p]) * 10 ** rng.choice([0, rng.uniform(-320, 98)]))
        a, p = np.hstack(pieces)
        (trace,) = follow(make, known_truth.Runs([a], [p], None))
        assert np.isfinite(trace.estimate).all()
        assert not np.isnan(trace.interval()).any()
