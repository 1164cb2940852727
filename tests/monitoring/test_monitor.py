import logging
import pickle
from itertools import pairwise

import numpy as np
import pytest

import oeuvre_fast as of
from oeuvre_fast import reference as ref

# Losses with the given means.
NOISE = {
    "squared": lambda rng, mean: mean * rng.normal(size=len(mean)) ** 2,
    "heavy": lambda rng, mean: mean * rng.standard_t(3, len(mean)) ** 2 / 3,
    "errors": lambda rng, mean: 5.0 * (rng.random(len(mean)) < mean / 5),
    "rare errors": lambda rng, mean: 500.0 * (rng.random(len(mean)) < mean / 500),
    "log loss": lambda rng, mean: rng.exponential(1e-4, len(mean)) + 500.0 * (rng.random(len(mean)) < mean / 500.05),
    "batch means": lambda rng, mean: mean + 0.1 * rng.normal(size=len(mean)),
    "either sign": lambda rng, mean: mean + 2 - rng.exponential(2, len(mean)),
}
LIMITS = [None, 1.3]


def losses(*pieces, noise="squared", seed=0):
    """A stream from (mean, steps) pairs."""
    return NOISE[noise](np.random.default_rng(seed), np.concatenate([np.full(n, float(mean)) for mean, n in pieces]))


def alerts(current, previous=None, **settings):
    monitor = of.Monitor(**settings)
    monitor.update_many(current, previous, every=len(current))
    return monitor.alerts


def eventful(noise="squared", seed=0):
    a = losses((4, 60), (1, 5000), (4, 400), (1, 2500), (4, 700), (0.5, 900), (30, 200), noise=noise, seed=seed)
    return a, a * (1 + 0.02 * np.random.default_rng(1).normal(size=len(a)))


@pytest.mark.parametrize("noise", NOISE)
@pytest.mark.parametrize("settings", [{}, {"limit": 1.5}, {"min_rise": 0.2, "alpha": 0.2}], ids=str)
def test_equals_the_reference(noise, settings):
    a, p = eventful(noise)
    a[[700, 1000]] = 1e4, 400
    if noise in ("rare errors", "log loss"):
        a[-200::2] = 500
    expected, found = ref.monitor(a, p, **settings), alerts(a, p, **settings)
    assert expected
    np.testing.assert_allclose(
        [(x.step, x.estimate, (x.interval[1] - x.estimate) / 3, x.threshold) for x in found], expected, rtol=1e-9
    )


@pytest.mark.parametrize("noise", NOISE)
@pytest.mark.parametrize("limit", [None, 1.0])
def test_steady_runs_seldom_alert_even_at_the_limit(noise, limit):
    assert sum(bool(alerts(losses((1, 10_000), noise=noise, seed=s), limit=limit)) for s in range(200)) <= 10


def test_a_larger_alpha_gives_more_false_alerts():
    runs = [losses((1, 100_000), seed=s) for s in range(100)]
    assert 2 < sum(bool(alerts(a, limit=1, alpha=0.5)) for a in runs) <= 50


@pytest.mark.parametrize(("rate", "power"), [(0.05, 0.5), (0.005, 0), (0.04, 0)])
def test_a_model_that_learns_seldom_alerts(rate, power):
    count = 0
    for seed in range(60):
        rng, monitor = np.random.default_rng(seed), of.Monitor()
        X = rng.normal(size=(10_000, 10))
        y = X @ rng.normal(size=10) + rng.normal(size=len(X))
        of.evaluate(of.OGD(learning_rate=rate, power=power), X, y, estimator=monitor, every=len(X))
        count += bool(monitor.alerts)
    assert count <= 3


@pytest.mark.parametrize("limit", [None, 1.05])
def test_a_rise_is_found_soon_however_late_it_comes(limit):
    def delay(at):
        steps = [[x.step for x in alerts(losses((1, at), (2, 3000), seed=s), limit=limit)] for s in range(30)]
        return np.median([next((step - at for step in run if step > at), np.inf) for run in steps])

    early, late = delay(1000), delay(100_000)
    assert early < 600 and late < 150


@pytest.mark.parametrize("limit", LIMITS)
@pytest.mark.parametrize("noise", ["squared", "errors", "batch means"])
def test_one_alert_for_each_episode(limit, noise):
    monitor, seen = of.Monitor(limit=limit), []
    for k, piece in enumerate([(1, 3000), (2.5, 30_000), (1, 3000), (2, 1000), (4, 1000), (1, 3000)]):
        monitor.update_many(losses(piece, noise=noise, seed=k))
        seen.append((len(monitor.alerts), monitor.alerting))
    assert seen == [(0, False), (1, True), (1, False), (2, True), (2, True), (2, False)]


def test_a_loss_that_falls_but_stays_above_the_limit_is_one_episode():
    assert len(alerts(losses((1, 1000), (5, 1000), (1.7, 30_000)), limit=1.3)) == 1


def test_a_slow_rise_is_found_once():
    mean = np.r_[np.ones(3000), np.linspace(1, 3, 50_000)]
    (alert,) = alerts(NOISE["squared"](np.random.default_rng(0), mean))
    assert 1 < mean[alert.step] < 1.25


def test_the_best_loss_is_what_counts_not_the_usual_one():
    (alert,) = alerts(losses((1000, 100), (2, 30_000), (1, 2000), (2, 1000)))
    assert 32_100 < alert.step < 32_500 and alert.threshold == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("limit", LIMITS)
def test_an_alerts_interval_holds_the_new_loss(limit):
    found = [alerts(losses((1, 8000), (2, 5000), seed=s), limit=limit)[-1] for s in range(100)]
    assert sum(x.interval[0] < 2 < x.interval[1] for x in found) >= 90
    assert all(x.interval[0] >= x.threshold for x in found)
    assert np.median([x.interval[1] - x.interval[0] for x in found]) < 3


@pytest.mark.parametrize("limit", LIMITS)
def test_one_wild_loss_neither_alerts_nor_blinds(limit):
    a = losses((1, 3000), (2, 1000))
    a[2000] = 1e9
    (alert,) = alerts(a, limit=limit)
    assert 3000 < alert.step < 3400


def test_the_first_error_after_a_perfect_run_is_no_alert_but_many_are():
    a = np.zeros(20_000)
    a[[9000, 15_000]] = a[19_000::20] = 1
    (alert,) = alerts(a)
    assert 19_000 < alert.step < 19_300


@pytest.mark.parametrize("limit", [0, -2])
def test_limits_need_not_be_positive(limit):
    (alert,) = alerts(losses((limit - 0.2, 2000), (limit + 1, 1000), noise="either sign"), limit=limit)
    assert alert.step > 2000 and alert.threshold == limit


def test_min_rise_lets_a_small_rise_pass():
    a = losses((1, 2000), (1.2, 2000), (3, 100), noise="batch means")
    assert [x.step // 1000 for x in alerts(a)] == [2]
    assert [x.step // 1000 for x in alerts(a, min_rise=0.3)] == [4]


def test_warmup_ignores_the_first_steps():
    a = losses((9, 300), (1, 8000), (3, 300))
    assert alerts(a, limit=1.5)[0].step < 300
    assert [alert.step > 8300 for alert in alerts(a, limit=1.5, warmup=300)] == [True]


@pytest.mark.parametrize("scale", [1e-40, 1e40])
@pytest.mark.parametrize("limit", LIMITS)
def test_the_units_of_the_loss_do_not_matter(scale, limit):
    a, p = eventful()
    scaled = alerts(scale * a, scale * p, limit=limit and limit * scale)
    expected = [(x.step, pytest.approx(x.estimate)) for x in alerts(a, p, limit=limit)]
    assert [(x.step, x.estimate / scale) for x in scaled] == expected != []


@pytest.mark.parametrize("limit", LIMITS)
def test_cutting_and_pickling_change_no_alert(limit):
    a, p = eventful()
    monitor = of.Monitor(limit=limit)
    for k, (start, stop) in enumerate(pairwise([0, 1, 31, 33, 1250, 1400, 1401, 1900, 3170, 3300, len(a)])):
        if k % 2:
            monitor.update_many(a[start:stop], p[start:stop])
        else:
            for i in range(start, stop):
                monitor.update(a[i], p[i])
        monitor = pickle.loads(pickle.dumps(monitor))
    assert monitor.alerts == alerts(a, p, limit=limit) and len(monitor.alerts) >= 3


def test_the_closest_possible_episodes_are_all_kept():
    a = np.tile(np.r_[np.zeros(64), np.ones(8)], 500)
    monitor = of.Monitor(limit=0)
    for piece in np.split(a, 500):
        monitor.update_many(piece)
    assert alerts(a, limit=0) == monitor.alerts and len(monitor.alerts) > 400


def test_the_fused_loop_gives_the_same_alerts():
    rng, heard = np.random.default_rng(0), []
    X = rng.normal(size=(6000, 3))
    y = np.where(np.arange(6000) < 4000, 1, -1) * X.sum(axis=1) + rng.normal(size=6000)
    trace = of.evaluate(of.OGD(), X, y, estimator=of.Monitor(callback=heard.append))
    assert heard == trace.estimator.alerts == alerts(trace.current, trace.previous)
    assert [x.step // 100 for x in heard] == [40]


def test_sample_weights_make_it_watch_the_weighted_loss():
    heavy = np.random.default_rng(1).random(8000) < 0.2
    a = losses((1, 8000)) * np.where(heavy & (np.arange(8000) >= 4000), 3, 1)
    monitor = of.Monitor(limit=1.7)
    monitor.update_many(a, sample_weight=np.where(heavy, 16, 1))
    assert [x.step > 4000 for x in monitor.alerts] == [True] and not alerts(a, limit=1.7)


def test_update_tells_the_callback_and_the_log_at_once(caplog):
    heard = []
    monitor = of.Monitor(limit=1.3, callback=lambda alert: heard.append((alert, monitor.steps)))
    for loss in losses((1, 500), (4, 300)).tolist():
        monitor.update(loss, loss)
    (alert,), (record,) = monitor.alerts, caplog.records
    assert heard == [(alert, alert.step)]
    assert (record.name, record.levelno, record.alert) == ("oeuvre_fast.monitor", logging.WARNING, alert)
    assert record.getMessage().startswith(f"step {alert.step}: the loss is above 1.3, at about")


def test_a_callback_that_raises_loses_no_alert():
    a, p = eventful()
    heard = []

    def callback(alert):
        heard.append(alert)
        if len(heard) == 1:
            raise OSError("the pager is down")

    monitor = of.Monitor(callback=callback)
    with pytest.raises(OSError, match="pager"):
        monitor.update_many(a, p)
    monitor.update(1.0)
    assert heard == monitor.alerts == alerts(a, p) and monitor.steps == len(a) + 1


def test_alerts_before_a_bad_loss_are_delivered():
    heard = []
    with pytest.raises(ValueError, match="row 800: current is NaN"):
        of.Monitor(callback=heard.append).update_many(np.r_[losses((1, 500), (4, 300)), np.nan])
    assert len(heard) == 1


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"limit": np.nan}, "limit must be"),
        ({"alpha": 0}, "alpha must be"),
        ({"alpha": 0.95}, "alpha must be"),
        ({"min_rise": -1}, "min_rise must be"),
        ({"warmup": 0.5}, "warmup must be"),
        ({"limit": 1, "min_rise": 0.1}, "one or the other"),
        ({"callback": "me"}, "callback must be"),
    ],
)
@pytest.mark.parametrize("kind", [of.Monitor, of.KeyedMonitor])
def test_bad_settings_are_refused(kind, settings, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        kind(**settings)


def test_a_damaged_state_is_refused():
    state = of.Monitor()._get_state()
    state["state"]["test"]["used"] = 17
    with pytest.raises(ValueError, match="damaged"):
        of.Monitor()._set_state(state)
