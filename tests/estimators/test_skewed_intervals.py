"""Intervals on awkward streams: rare huge losses, a small step, and an error rate that is still falling."""

import warnings
from functools import partial

import numpy as np
import pytest

import oeuvre_fast as of
from benchmarks import known_truth
from benchmarks.accuracy import follow, interval_record
from benchmarks.reports.runs import frozen

ESTIMATORS = [of.Oeuvre, of.BlendedOeuvre, of.Monitor, partial(of.EarlyStopping, target=0.0)]
ANCHORED = [partial(of.Oeuvre, anchored=True), partial(of.BlendedOeuvre, anchored=True)]


def with_one_huge_loss(steps=3000, at=2000):
    losses = np.random.default_rng(31).exponential(size=steps)
    losses[at - 1] = 1e5
    return losses


def holds_at_the_end(make, runs):
    lower, upper = np.array([trace.estimator.interval() for trace in follow(make, runs)]).T
    return np.mean((lower <= runs.truth[:, -1]) & (runs.truth[:, -1] <= upper))


@pytest.mark.parametrize("make", ESTIMATORS[:2] + ANCHORED)
@pytest.mark.parametrize("huge", [(1 / 5000, 1e4), (1 / 1500, 1e3), (1 / 4000, 1e7)], ids=str)
def test_the_interval_allows_for_rare_huge_losses(make, huge):
    assert holds_at_the_end(make, known_truth.frozen(100, 20_000, seed=32, shape=1, huge=huge)) >= 0.88


@pytest.mark.parametrize("make", ESTIMATORS)
def test_a_huge_loss_is_set_aside_with_one_warning_and_widens_only_the_upper_bound(make):
    losses, estimator = with_one_huge_loss(), make()
    with pytest.warns(of.HugeLossWarning, match="loss of 100000 at step 2,000") as caught:
        estimator.update_many(losses, losses)
        estimator.update_many(losses[:1500], losses[:1500])
    lower, upper = estimator.interval()
    assert len(caught) == 1
    assert 0.3 < lower < estimator.estimate < 1.3
    assert upper == pytest.approx(1 + 5.66 * 1e5 / 4500, rel=0.05)  # the score bound on a count of 1


@pytest.mark.filterwarnings("ignore::oeuvre_fast.HugeLossWarning")
@pytest.mark.parametrize("make", ESTIMATORS)
@pytest.mark.parametrize("sign", [1, -1])
def test_huge_losses_that_recur_count_in_full(make, sign):
    losses = 1e6 + sign * np.tile(with_one_huge_loss(), 3)
    estimator = make().update_many(losses, losses).estimator
    lower, upper = estimator.interval()
    assert estimator.estimate == pytest.approx(losses.mean(), abs=1) and lower < losses.mean() < upper


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("make", ESTIMATORS)
@pytest.mark.parametrize(("usual", "click"), [(0.004, 5.5), (2e-5, 1)], ids=["log loss", "Brier score"])
def test_a_rare_click_is_an_ordinary_loss(make, usual, click):
    losses = np.random.default_rng(37).uniform(0.5, 1.5, 1000) * usual
    losses[600] = click
    assert make().update_many(losses, losses).estimator.estimate == pytest.approx(losses.mean(), rel=0.25)


@pytest.mark.parametrize("make", [of.Oeuvre, ANCHORED[0]])
def test_the_all_steps_interval_waits_for_rare_clicks(make):
    rng = np.random.default_rng(38)
    chances = 0.02 * rng.random((100, 5000))
    losses = -np.log(np.where(rng.random(chances.shape) < chances, chances, 1 - chances))
    truth = np.full(losses.shape, -np.mean(chances * np.log(chances) + (1 - chances) * np.log1p(-chances)))
    traces = follow(make, known_truth.Runs(losses, losses, truth, losses, losses))
    assert interval_record(traces, truth, anytime=True)[0].any(axis=1).mean() <= 0.15


@pytest.mark.parametrize("make", [of.BlendedOeuvre, ANCHORED[1]])
def test_a_frozen_models_estimate_stays_among_its_losses(make):
    rng = np.random.default_rng(39)
    losses = np.hstack([0.01 + rng.exponential(size=(20, 400)) * np.linspace(2, 0.2, 400), np.full((20, 200), 0.01)])
    for a, trace in zip(losses, follow(make, known_truth.Runs(losses, losses, None, losses, losses)), strict=True):
        weighted = of.BlendedOeuvre().update_many(a, a, sample_weight=rng.lognormal(0, 3, len(a)))
        for estimate in trace.estimate, weighted.estimate:
            assert (np.minimum.accumulate(a) <= estimate + 1e-12).all()
            assert (estimate - 1e-12 <= np.maximum.accumulate(a)).all()


@pytest.mark.parametrize("shape", [1, None])
def test_a_frozen_models_interval_is_narrow_when_steady_and_holds_in_a_slow_drift(shape):
    holds, width = frozen(0, shape, 100, 20_000)
    assert holds > 0.95 and width < 1.55
    assert min(frozen(rise, shape, 100, 20_000)[0] for rise in (0.1, 0.3, -0.5)) > 0.83


@pytest.mark.filterwarnings("ignore::oeuvre_fast.HugeLossWarning")
@pytest.mark.parametrize("make", ESTIMATORS[:2])
def test_a_huge_loss_that_never_comes_back_is_forgotten(make):
    losses = with_one_huge_loss(5000, at=200)
    upper = make().update_many(losses, losses).interval()[1]
    assert upper[3000] > 100 and upper[3600] < 1.3


@pytest.mark.parametrize("make", ESTIMATORS[:2])
@pytest.mark.parametrize("later", [1, 1e7], ids=["forgotten", "followed by another"])
def test_the_warning_names_the_loss_that_was_set_aside_however_long_the_call(make, later):
    losses = with_one_huge_loss(5000, at=200)
    losses[-5] = later
    with pytest.warns(of.HugeLossWarning, match="loss of 100000 at step 200 "):
        make().update_many(losses, losses)


@pytest.mark.parametrize("make", ESTIMATORS[:2])
@pytest.mark.parametrize("factor", [1, 1e3, 1e6])
def test_neither_plain_losses_nor_a_lasting_rise_is_called_huge(make, factor):
    with warnings.catch_warnings(action="ignore"):
        warnings.simplefilter("error", of.HugeLossWarning)
        for losses in known_truth.frozen(30, 4000, seed=33, rise=factor - 1).current:
            estimator = make()
            estimator.update_many(losses, losses)
            assert estimator.interval()[1] < 0.4 * factor * 1.8


@pytest.mark.parametrize("make", [of.BlendedOeuvre, *ANCHORED])
@pytest.mark.parametrize("at", [0, 1, 3, 20])
@pytest.mark.parametrize("size", [1e12, 1e30])
def test_a_wild_loss_among_the_first_is_cleared(make, at, size):
    runs = known_truth.frozen(10, 3000, seed=36)
    runs.current[:, at] = size
    assert max(abs(trace.estimate[-1] - 0.4) for trace in follow(make, runs)) < 0.12


def test_a_scorecard_allows_for_a_huge_error_and_says_so():
    errors, card = with_one_huge_loss(), of.Scorecard(["mae"])
    with pytest.warns(of.HugeLossWarning, match="step 2,000"):
        card.update_many(errors, np.zeros(len(errors)))
    assert card["mae"].estimate < 1.3 < errors.mean() < card["mae"].interval()[1]


@pytest.mark.parametrize("make", [of.BlendedOeuvre, ANCHORED[1]])
@pytest.mark.parametrize("after", [4000, 10_000])
def test_the_blends_interval_allows_for_a_small_late_step(make, after):
    steps = 40_000 + after
    assert holds_at_the_end(make, known_truth.frozen(60, steps, seed=34, rise=0.11, at=40_000 / steps)) >= 0.78


@pytest.mark.parametrize("make", [of.BlendedOeuvre, *ANCHORED])
def test_the_interval_holds_for_a_small_error_rate_that_is_still_falling(make):
    from sklearn.datasets import load_digits

    X, digit = load_digits(return_X_y=True)
    runs = known_truth.on_table(40, 5000, (X - X.mean(0)) / 8, digit == 3, seed=35, errors=True)
    assert interval_record(follow(make, runs), runs.truth)[0].mean() <= 0.12
