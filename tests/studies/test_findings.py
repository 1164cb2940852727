"""All-steps intervals, breaches and monitors, against each run replayed outside the study."""

import warnings

import numpy as np
import pytest

import oeuvre_fast as of
from oeuvre_fast import reference
from oeuvre_fast.studies import Classification, LinearRegression, Study, Sweep


def losses(stream, steps, seed):
    return reference.loss_pairs(reference.OGD(stream.features), *stream.sample(steps, seed=seed))


def true_losses(steps, seed):
    """Of OGD on LinearRegression(features=2), before each step is learnt."""
    weights = np.append(np.linalg.lstsq(*LinearRegression(features=2, noise=0).sample(9, seed=seed))[0], 0)
    model, truth = reference.OGD(2), []
    for x, y in zip(*LinearRegression(features=2).sample(steps, seed=seed), strict=True):
        truth.append(np.sum((model.w - weights) ** 2) + 0.25)
        model.learn(x, y)
    return np.array(truth)


@pytest.mark.parametrize(("records", "burn_in"), [(1 << 18, 0), (130, 0), (130, 60)])  # 130 cuts a run into stages
def test_an_all_steps_interval_is_checked_at_every_step(monkeypatch, records, burn_in):
    monkeypatch.setattr("oeuvre_fast.studies._plan._BLOCK_RECORDS", records)
    stream, steps, seeds = LinearRegression(features=2), 250, 32
    narrow = {"stability": "1/t", "stability_constant": 1, "loss_std": 0.8}  # so that it is often wrong
    estimators = [of.Oeuvre(**narrow), of.BlendedOeuvre()]
    settings = {"streams": stream, "learners": of.OGD(), "estimators": estimators, "seeds": seeds, "steps": steps}
    settings |= {"every": 100, "burn_in": burn_in, "level": 0.1, "keep_runs": True}
    results = Study(**settings, anytime=True).run()

    wrong, widths = [], []
    for seed in range(seeds):
        lower, upper = of.Oeuvre(**narrow).update_many(*losses(stream, steps, seed)).interval(0.1, anytime=True)
        truth = true_losses(steps, seed)
        wrong.append((truth < lower) | (truth > upper))
        widths.append(upper[-1] - lower[-1])
    ever = np.array(wrong)[:, burn_in:].any(axis=1)
    assert np.array(wrong)[:, 99::100].any(axis=1).sum() < ever.sum() < seeds  # the scored steps would not show it
    assert results.runs["anytime_miss"].to_pylist() == [*ever, *[None] * seeds]
    ours, blend = results.summary.to_pylist()
    assert ours["anytime_miss"] == ever.mean() and blend["anytime_miss"] is None
    assert ours["anytime_miss_se"] == pytest.approx(ever.std(ddof=1) / np.sqrt(seeds))
    assert ours["anytime_width"] == pytest.approx(np.mean(widths))
    assert f"{ever.mean():.1%}" in str(results)
    plain = Study(**settings).run()
    assert plain.over_time == results.over_time and "anytime_miss" not in plain.summary.column_names


def test_stages_change_no_number_for_mini_batches_and_alerts(monkeypatch):
    study = Study(
        streams=Classification(classes=3, population=20, drift="sudden", separation=9),
        learners=of.MLP(loss="softmax", batch_size=7),
        estimators=[of.Oeuvre(), of.Monitor()],
        **{"seeds": 3, "steps": 1500, "every": 7, "anytime": True},
    )
    whole = study.run()
    monkeypatch.setattr("oeuvre_fast.studies._plan._BLOCK_RECORDS", 10)
    assert study.run() == whole and whole.summary["detected"][1].as_py() > 0


def test_runs_that_break_a_stated_bound_are_counted():
    stream, bound = LinearRegression(features=2), {"stability": "1/sqrt(t)", "loss_range": (0, 1000)}
    estimators = [Sweep(of.Oeuvre, stability_constant=[4, 1e6], **bound), of.Oeuvre()]
    study = Study(streams=stream, learners=of.OGD(), estimators=estimators, seeds=40, steps=99, keep_runs=True)
    with warnings.catch_warnings(action="error"):
        results = study.run()
    pairs = (losses(stream, 99, seed) for seed in range(40))
    broken = [(abs(current - previous) > 4 / np.sqrt(np.arange(1, 100))).any() for current, previous in pairs]
    assert 3 < sum(broken) < 37
    assert results.summary["breached"].to_pylist() == [sum(broken), 0, None]
    assert results.runs["breached"].to_pylist()[:40] == broken


@pytest.mark.parametrize(
    ("drift", "change"),
    [({"drift": "sudden", "drift_size": 0.3}, 3001), ({"drift": "gradual", "drift_at": 0.6}, 3601), ({}, np.inf)],
)
def test_a_monitors_false_alarms_and_delay_are_those_of_its_alerts(drift, change):
    stream, settings, seeds = LinearRegression(features=2, **drift), {"limit": 0.22, "alpha": 0.5, "warmup": 3}, 40
    monitor = of.Monitor(**settings, callback=pytest.fail)
    study = Study(streams=stream, learners=of.OGD(), estimators=monitor, seeds=seeds, steps=6000, keep_runs=True)
    results, firsts = study.run(), []
    for seed in range(seeds):
        of.evaluate(of.OGD(), *stream.sample(6000, seed=seed), estimator=(alone := of.Monitor(**settings)))
        firsts.append(alone.alerts[0].step if alone.alerts else np.inf)
    firsts = np.array(firsts)
    clean = firsts[firsts >= change]
    assert 0 < len(clean) < seeds
    assert results.runs["false_alarm"].to_pylist() == (firsts < change).tolist()
    (row,) = results.summary.to_pylist()
    assert row["false_alarm"] == np.mean(firsts < change)
    if drift:
        delays = clean[clean < np.inf] - change + 1
        assert 0 < row["detected"] == len(delays) / len(clean) < 1
        assert results.runs["delay"].drop_null().to_pylist() == delays.tolist()
        assert row["delay"] == pytest.approx(delays.mean())
    else:
        assert row["detected"] is row["delay"] is None


def test_a_users_stream_can_say_when_it_changes():
    from tests.studies.test_own_stream import Line

    class Changing(Line):
        first_change = 1

    streams, monitor = {"steady": Line(), "changing": Changing()}, of.Monitor(limit=0.5)
    summary = Study(streams=streams, learners=of.OGD(), estimators=monitor, seeds=3, steps=2000).run().summary
    assert summary["false_alarm"].to_pylist() == [1, 0] and summary["detected"].to_pylist() == [None, 1]
