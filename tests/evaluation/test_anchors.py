"""`anchored=True` on each path that trains a learner. tests/learners/test_contract.py has every learner."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest

import oeuvre_fast as of
from benchmarks.accuracy import update_anchored
from oeuvre_fast import reference as ref
from oeuvre_fast.cli import main
from oeuvre_fast.studies import LinearRegression, Study

ROWS, WIDTH = 3000, 6
rng = np.random.default_rng(41)
X = rng.normal(size=(ROWS, WIDTH))
Y = X @ rng.normal(size=WIDTH) / 2 + 0.5 * rng.normal(size=ROWS)


def anchored():
    return of.BlendedOeuvre(anchored=True)


def estimates(learner=None, rows=X, **options):
    return of.evaluate(learner or of.OGD(), rows, Y, estimator=anchored(), **options).estimate


def test_other_estimators_in_the_same_pass_are_as_they_were():
    estimators = {"plain": of.BlendedOeuvre(), "blend": anchored(), "oeuvre": of.Oeuvre(anchored=True)}
    traces, losses = of.evaluate(of.OGD(), X, Y, estimator=estimators), ref.anchor_losses(ref.OGD(WIDTH), X, Y)
    alone = of.evaluate(of.OGD(), X, Y, estimator=of.BlendedOeuvre())
    np.testing.assert_array_equal(traces["plain"].estimate, alone.estimate)
    np.testing.assert_array_equal(traces["blend"].estimate, estimates())
    np.testing.assert_allclose(traces["oeuvre"].estimate, ref.anchored_oeuvre(*losses[:2], losses[2:]).estimate, 1e-6)


def test_a_frame_and_float32_give_the_arrays_numbers():
    np.testing.assert_array_equal(estimates(rows=pd.DataFrame(X)), estimates())
    single = X.astype(np.float32)
    np.testing.assert_allclose(estimates(rows=single), estimates(rows=single.astype(float)), rtol=1e-9)


def test_the_anchors_are_scored_by_the_metric():
    expected = update_anchored(anchored(), *ref.anchor_losses(ref.OGD(WIDTH), X, Y, metric="absolute"))
    np.testing.assert_allclose(estimates(metric="absolute"), expected.estimate, rtol=1e-6)


def test_with_weights_it_estimates_the_weighted_loss():
    rng = np.random.default_rng(42)
    errors = []
    for _ in range(20):
        rows, weights = rng.normal(size=(ROWS, WIDTH)), rng.choice([0, 0.4, 1.6], ROWS)
        y, learner = rows[:, 0] + np.where(weights > 1, 1.0, 0.2) * rng.normal(size=ROWS), of.OGD(fit_intercept=False)
        trace = of.evaluate(learner, rows, y, estimator=anchored(), sample_weight=weights)
        errors.append(trace.estimate[-1] - 0.808 - ((learner.coef_ - np.eye(WIDTH)[0]) ** 2).sum())
    assert abs(np.mean(errors)) < 0.03 and np.std(errors) < 0.07


@pytest.mark.parametrize("bad", [8, 9, 300, 1500])
def test_a_bad_row_leaves_the_anchors_as_they_were(bad):
    learner, estimator = of.OGD(), anchored()
    with pytest.raises(ValueError, match=f"row {bad}"):
        of.evaluate(learner, np.insert(X, bad, np.nan, axis=0), np.insert(Y, bad, 0), estimator=estimator)
    np.testing.assert_array_equal(
        of.evaluate(learner, X[bad:], Y[bad:], estimator=estimator).estimate, estimates()[bad:]
    )


def test_a_metric_that_raises_leaves_the_anchors_as_they_were():
    def picky(score, y):
        if y == 123.0:
            raise ValueError("not this one")
        return (score - y) ** 2

    learner, estimator = of.OGD(metric=picky), anchored()
    with pytest.raises(ValueError, match="not this one"):
        of.evaluate(learner, np.insert(X, 900, 0, axis=0), np.insert(Y, 900, 123), estimator=estimator)
    np.testing.assert_allclose(of.evaluate(learner, X[900:], Y[900:], estimator=estimator).estimate, estimates()[900:])


def test_a_stopping_rule_ends_the_pass_and_it_can_go_on():
    learner, estimator, rule = of.OGD(), anchored(), of.EarlyStopping(target=0.5)
    steps = len(of.evaluate(learner, X, Y, estimator=estimator, stop=rule))
    assert rule.stopped and steps < ROWS
    rest = of.evaluate(learner, X[steps:], Y[steps:], estimator=estimator)
    np.testing.assert_array_equal(rest.estimate, estimates()[steps:])


@pytest.mark.parametrize("before", [of.Oeuvre, anchored])
def test_a_new_estimator_can_join_a_trained_learner(before):
    learner = of.OGD()
    of.evaluate(learner, X[:200], Y[:200], estimator=before())
    late = of.evaluate(learner, X[200:], Y[200:], estimator=anchored())
    assert late.estimate[-1] == pytest.approx(estimates()[-1], rel=0.04)


def test_single_events_give_a_tables_numbers():
    table, events = (of.OnlineModel(task="regression", estimator=anchored()) for _ in range(2))
    table.learn_many(X[:600], Y[:600])
    events.learn_many(X[:50], Y[:50])
    for i in range(50, 500):
        events.predict_one(X[i])
        events.learn_one(X[i], Y[i])
        if i == 200:
            events = pickle.loads(pickle.dumps(events))
    events.learn_many(X[500:600], Y[500:600])
    assert (events.estimate, *events.interval()) == pytest.approx((table.estimate, *table.interval()), rel=1e-8)


def test_a_study_starts_each_run_with_new_anchors():
    def errors(seeds):
        estimators = {"plain": of.Oeuvre(), "anchored": of.Oeuvre(anchored=True)}
        study = Study(
            streams=LinearRegression(),
            learners=of.OGD(),
            estimators=estimators,
            steps=2000,
            burn_in=19,  # the first anchors come at steps 8 and 16
            seeds=seeds,
            keep_runs=True,
        )
        return study.run().runs.to_pandas().pivot(index="seed", columns="estimator", values="rmse")

    together = errors(range(30))
    assert together["anchored"].mean() < 0.8 * together["plain"].mean()
    assert errors(range(29, 30)).loc[29, "anchored"] == together.loc[29, "anchored"]


def test_the_command_line_anchors_one_learner_and_refuses_the_rest(tmp_path, capsys):
    path, flags = tmp_path / "table.csv", ["--estimator", "blended:anchored=true"]
    frame = pd.DataFrame(X, columns=list("abcdef")).assign(current=Y, previous=0.0)
    frame.to_csv(path, index=False)
    assert main(["run", str(path), "--target", "current", "--json", *flags]) == 0
    model = of.OnlineModel(estimator=anchored())
    model.learn_many(frame.drop(columns="current"), Y)
    assert json.loads(capsys.readouterr().out)["estimates"]["blended"]["value"] == pytest.approx(model.estimate)
    several = ["run", str(path), "--target", "current", "--learner", "ogd", "--learner", "ftrl"]
    for command, cause in (["estimate", str(path)], "only two columns"), (several, "several candidates"):
        assert main([*command, *flags]) == 2
        assert cause in " ".join(capsys.readouterr().err.split())
