"""What is estimated from weighted rows and from late labels, against exact truth."""

import numpy as np
import pytest

import oeuvre_fast as of
from benchmarks.reports.weights import RATE, TARGETS, Case, score, simulate
from oeuvre_fast.adapters import Tracked

pytestmark = pytest.mark.filterwarnings("ignore::oeuvre_fast.DependenceWarning")
ESTIMATORS = [of.Oeuvre, of.BlendedOeuvre]
BASELINES = [of.Prequential, of.SlidingWindow, of.EMA, of.FadingFactor, of.ADWIN]
SETTLED = slice(1000, None)


@pytest.fixture(scope="module")
def weighted():
    return simulate(Case(weights=(1, 4)), runs=60, steps=3000)


@pytest.mark.parametrize("make", ESTIMATORS)
def test_the_estimate_is_of_the_weighted_loss(weighted, make):
    bias, _, held = score(weighted, make, SETTLED)
    assert abs(bias) < 0.04 and held > 0.9
    assert score(weighted._replace(weight=np.ones_like(weighted.weight)), make, SETTLED)[0] < -0.2


def test_evaluate_weights_both_the_gradient_and_the_estimate(weighted):
    X, y, weight, current, previous, _ = (column[0] for column in weighted)
    trace = of.evaluate(of.OGD(learning_rate=RATE, fit_intercept=False), X, y, sample_weight=weight)
    np.testing.assert_allclose([trace.current, trace.previous], [current, previous], rtol=1e-6, atol=1e-12)
    np.testing.assert_allclose(
        trace.estimate, of.BlendedOeuvre().update_many(current, previous, sample_weight=weight).estimate
    )


@pytest.mark.parametrize("make", ESTIMATORS + BASELINES)
def test_only_the_ratios_of_weights_matter_and_a_weight_of_zero_hides_a_row(weighted, make):
    a, p, weight = weighted.current[0].copy(), weighted.previous[0].copy(), weighted.weight[0].copy()
    weight[500] = 0
    expected = make().update_many(a, p, sample_weight=weight).estimate
    a[500] = p[500] = 1e30
    np.testing.assert_allclose(make().update_many(a, p, sample_weight=1024 * weight).estimate, expected, rtol=1e-9)
    one_by_one = make()
    for i in range(600):
        one_by_one.update(a[i], p[i], weight=weight[i])
    assert one_by_one.estimate == expected[599]


@pytest.mark.parametrize("make", [lambda: of.Standardised(of.OGD()), of.FTRL])
def test_a_row_of_weight_zero_moves_neither_the_scaler_nor_the_step_size(make):
    rng, results = np.random.default_rng(0), []
    X, weight = rng.normal(size=(1000, 3)), np.ones(1000)
    y, weight[[0, 500]] = X[:, 0] + rng.normal(size=1000), 0
    for placeholder in 0, -99_999:
        X[500] = y[500] = placeholder
        learner = make()
        results.append([of.evaluate(learner, X, y, sample_weight=weight).estimate[-1], *learner.coef_])
    np.testing.assert_allclose(*results, rtol=1e-9)


def test_a_monitor_judges_the_weighted_loss():
    rng, alerts = np.random.default_rng(0), np.zeros(2)
    for _ in range(40):
        heavy = rng.random(20_000) < 0.2
        losses = rng.exponential(np.where(heavy, 3.0, 1.0))  # 1.4 on average, and 2 with the weights
        for k, limit in enumerate([1.7, 2.0]):
            monitor = of.Monitor(limit=limit)
            monitor.update_many(losses, sample_weight=np.where(heavy, 4, 1), every=20_000)
            alerts[k] += bool(monitor.alerts)
    assert alerts[0] >= 36 and alerts[1] <= 4


def test_select_ranks_by_the_weighted_loss(weighted):
    def frozen(target):
        trained, learner = (of.OGD(learning_rate=rate, power=0, fit_intercept=False) for rate in (0.5, 0))
        of.evaluate(trained, np.eye(6, 5), [*target, 0])
        learner._set_state(trained._get_state())
        return learner

    X, y, weight = weighted.X[0], weighted.y[0], weighted.weight[0] ** 2
    assert of.select(map(frozen, TARGETS), X, y).best_index == 0
    best, other = of.select(map(frozen, TARGETS), X, y, sample_weight=weight).table()
    assert best.position == 1 and other.gap_lower < 0.45 * (0.8 - 0.2) < other.gap_upper


@pytest.mark.parametrize("make", ESTIMATORS)
def test_late_labels_scored_on_arrival_give_the_current_loss(make):
    for delays in (200, 200), (0, 200):
        runs = simulate(Case(delays=delays), runs=60, steps=3000)
        bias, _, held = score(runs, make, SETTLED)
        assert abs(bias) < 0.04 and held > 0.9
    # Until the late group's labels come at their full rate, the estimate is mostly of the other group.
    assert score(simulate(Case(delays=(0, 3000)), runs=20, steps=1000), make, slice(500, None))[0] < -0.2


@pytest.mark.parametrize("make", ESTIMATORS)
def test_losses_from_the_time_of_prediction_give_the_loss_of_that_time(make):
    runs, span = simulate(Case(stale=2000), runs=60, steps=2500), slice(2100, None)
    then = score(runs, make, span, truth=np.roll(runs.truth, 2000, axis=1))[0]
    assert abs(then) < score(runs, make, span)[0] / 2


def test_an_adapter_scores_a_late_label_when_it_comes():
    X, y, _, current, previous, _ = (column[0] for column in simulate(Case(delays=(50, 50)), runs=1, steps=300))
    w, steps = np.zeros(5), iter(range(1, 301))

    def learn(x, target):
        w[:] -= 2 * RATE / next(steps) ** 0.5 * (w @ x - target) * x

    tracked = Tracked(learn, lambda x, target: (w @ x - target) ** 2)
    for sample in zip(X, y, strict=True):
        tracked.update(*sample)
    assert tracked.estimate == pytest.approx(of.BlendedOeuvre().update_many(current, previous).estimate[-1])
