import pickle

import numpy as np
import pytest

import oeuvre_fast as of
from oeuvre_fast import reference as ref

NOISE = {
    "squared": lambda rng, mean: mean * rng.normal(size=len(mean)) ** 2,
    "heavy": lambda rng, mean: mean * rng.standard_t(5, len(mean)) ** 2 * 0.6,
    "rare errors": lambda rng, mean: 100.0 * (rng.random(len(mean)) < mean / 100),
    "log loss": lambda rng, mean: mean / 0.002860 * np.logaddexp(0, -rng.normal(19.1, 6.18, len(mean))),
    "batch means": lambda rng, mean: mean + 0.1 * rng.normal(size=len(mean)),
}
STEP = np.arange(1, 200_001)
CURVES = {"root": 1 + 10 / np.sqrt(STEP + 20), "inverse": 1 + 200 / (STEP + 40), "geometric": 1 + np.exp(-STEP / 3000)}


def losses(mean, noise="squared", seed=0):
    rng = np.random.default_rng(seed)
    a = NOISE[noise](rng, mean)
    jitter = rng.normal(size=len(a)) / (STEP[: len(a)] + 20) * (0.05 if noise == "batch means" else 1)
    return a, a * (np.r_[mean[0], mean[:-1]] / mean + jitter)


def run(a, p=None, **settings):
    rule = of.EarlyStopping(**settings)
    rule.update_many(a, a if p is None else p, every=len(a))
    return rule


def regression(seed=0, rows=30_000):
    rng = np.random.default_rng(seed)
    X, weights = rng.normal(size=(rows, 10)), rng.normal(size=10)
    return X, X @ weights + rng.normal(size=rows), weights


@pytest.mark.parametrize("noise", ["squared", "heavy", "rare errors", "batch means"])
@pytest.mark.parametrize(
    "settings",
    [{"target": 1.8}, {"tolerance": 0.5, "alpha": 0.2}, {"target": 0.5, "tolerance": 0.4, "relative": True}],
    ids=str,
)
def test_equals_the_reference(noise, settings):
    a, p = losses(CURVES["inverse"][:30_000], noise)
    expected, rule = ref.early_stop(a, p, **settings), run(a, p, **settings)
    assert (rule.steps, rule.reason) == expected[:2]
    assert rule._test["bound"] == pytest.approx(expected.bound, rel=1e-9)


@pytest.mark.parametrize("noise", NOISE)
def test_seldom_stops_when_the_loss_is_just_above_the_target(noise):
    assert sum(run(*losses(np.ones(20_000), noise, s), target=0.99).stopped for s in range(200)) <= 10


@pytest.mark.parametrize("curve", CURVES)
def test_stops_soon_after_the_loss_passes_the_target(curve):
    mean = CURVES[curve][:20_000]
    steps = np.array([run(*losses(mean, seed=s), target=1.4).steps for s in range(40)])
    passed = np.argmax(mean < 1.4)
    assert np.sum(steps <= passed) <= 2 and np.median(steps) < 7 * passed


@pytest.mark.parametrize(("rate", "power"), [(0.02, 0.5), (0.01, 0)])
def test_the_model_that_is_left_is_under_the_target(rate, power):
    wrong = 0
    for seed in range(40):
        X, y, weights = regression(seed)
        learner, rule = of.OGD(learning_rate=rate, power=power), of.EarlyStopping(target=1.4)
        of.evaluate(learner, X, y, stop=rule)
        assert rule.reason == "target"
        wrong += 1 + np.sum((learner.coef_ - weights) ** 2) + learner.intercept_**2 > 1.4
    assert wrong <= 2


@pytest.mark.parametrize("curve", CURVES)
@pytest.mark.parametrize("noise", ["squared", "batch means"])
def test_levelling_off_is_seldom_early_and_not_very_late(curve, noise):
    mean = CURVES[curve]
    steps = np.array([run(*losses(mean[:50_000], noise, s), tolerance=0.1).steps for s in range(30)])
    assert np.sum(mean[steps - 1] - mean[4 * steps - 1] > 0.1) <= 3
    assert np.median(steps) < 40_000


def test_a_slow_straight_fall_has_not_levelled_off():
    mean = 2 - STEP[:20_000] / 25_000
    a = mean + 1e-3 * np.random.default_rng(0).normal(size=len(mean))
    assert not run(a, a + 1 / 25_000, tolerance=0.02, min_steps=200).stopped


def test_a_run_of_correct_predictions_proves_only_so_much():
    assert 1000 <= run(np.zeros(9000), target=0.5).steps < 5000 < run(np.zeros(9000), target=0.001).steps < 9000


@pytest.mark.parametrize("errors", [0, 3, 30])
def test_few_errors_are_treated_as_in_the_reference(errors):
    a = np.zeros(12_000)
    a[800 : 800 + 50 * errors : 50] = 1
    assert run(a, target=0.005).steps == ref.early_stop(a, a, target=0.005).step


def test_one_wild_loss_only_delays_the_stop():
    a, p = losses(np.ones(5000))
    a[90] = 1e9
    assert run(a, p, target=1.3).steps < 2000


def test_min_steps_holds_it_back():
    assert 500 <= run(np.tile([0.1, 0.2], 999), target=1, min_steps=500).steps < 535


@pytest.mark.parametrize("scale", [1e-40, 1e40])
def test_the_units_of_the_loss_do_not_matter(scale):
    a, p = losses(CURVES["inverse"])
    for plain, scaled in [
        ({"target": 1.3}, {"target": 1.3 * scale}),
        ({"tolerance": 0.1}, {"tolerance": 0.1 * scale}),
        [{"tolerance": 0.1, "relative": True}] * 2,
    ]:
        assert run(scale * a, scale * p, **scaled).steps == run(a, p, **plain).steps < len(a)


@pytest.mark.parametrize("settings", [{"target": 1.3}, {"tolerance": 0.2}], ids=str)
def test_a_users_loop_stops_at_the_same_step(settings):
    a, p = losses(CURVES["inverse"])
    expected, rule = run(a, p, **settings), of.EarlyStopping(**settings)
    for step, pair in enumerate(zip(a.tolist(), p.tolist(), strict=True), 1):
        rule.update(*pair)
        if step % 333 == 0:
            rule = pickle.loads(pickle.dumps(rule))
        if rule.stopped:
            break
    assert (step, rule.estimate, rule.message) == (expected.steps, expected.estimate, expected.message)
    rule.update(9.0, 9.0)
    assert len(rule.update_many(a, p)) == 0 and rule.steps == step


@pytest.mark.parametrize("cut", [100, "at the stop"])
def test_the_fused_loop_ends_as_if_the_data_had(cut):
    X, y, _ = regression()
    whole = of.evaluate(of.OGD(), X, y)
    end = run(whole.current, whole.previous, target=1.3).steps
    cut = end if cut == "at the stop" else cut
    learner, plain, rule = of.OGD(), of.OGD(), of.EarlyStopping(target=1.3)
    first = of.evaluate(learner, X[:cut], y[:cut], stop=rule)
    second = of.evaluate(learner, X[cut:], y[cut:], stop=rule, estimator=first.estimator)
    of.evaluate(plain, X[:end], y[:end])
    np.testing.assert_array_equal(np.append(first.estimate, second.estimate), whole.estimate[:end])
    np.testing.assert_array_equal(learner.coef_, plain.coef_)
    assert rule.steps == end < len(X)


def test_it_says_why_it_stopped():
    a = np.tile([0.1, 0.3], 2000)
    running, low, flat = run(a, target=0.1), run(a, target=0.3, tolerance=1e-9), run(a, target=0.1, tolerance=0.02)
    assert (running.stopped, running.reason, running.message) == (False, None, "not stopped after 4,000 steps")
    assert low.reason == "target" and "under the target of 0.3" in low.message
    assert flat.reason == "plateau" and f"step {flat.steps:,}: the loss has levelled off" in flat.message


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({}, "give a target"),
        ({"target": np.inf}, "target must be"),
        ({"tolerance": 0}, "tolerance must be"),
        ({"target": 1, "relative": True}, "give that too"),
        ({"target": 1, "alpha": 1}, "alpha must be"),
        ({"target": 1, "min_steps": 5}, "min_steps must be"),
    ],
)
def test_bad_settings_are_refused(settings, cause):
    with pytest.raises(ValueError, match=cause):
        of.EarlyStopping(**settings)
