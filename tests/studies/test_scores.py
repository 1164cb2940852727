"""A run's score, the ratio's standard error, the slope of the error, and tables that hold rows out."""

import numpy as np
import pytest

import oeuvre_fast as of
from benchmarks.accuracy import best_baseline, score
from benchmarks.known_truth import Runs
from oeuvre_fast import reference
from oeuvre_fast.studies import LinearRegression, Study, Table, Tuned

ESTIMATORS = {"ours": of.Oeuvre(), "blend": of.BlendedOeuvre(), "window": Tuned(of.SlidingWindow, size=[20, 60, 200])}


def run(**changes):
    usual = {"streams": LinearRegression(), "learners": of.OGD(), "estimators": ESTIMATORS, "seeds": 60, "steps": 3000}
    return Study(**usual | changes).run()


@pytest.mark.parametrize("drift", [{}, {"drift": "sudden", "drift_at": 0.71}, {"drift": "recurring"}], ids=str)
def test_the_score_does_not_depend_on_the_steps_that_are_scored(drift):
    exact = run(streams=LinearRegression(**drift), seeds=250, every=1)
    for scoring, within in ({}, 0.02), ({"every": 7}, 0.01), ({"every": 2000}, 0.05), ({"log_points": 9}, 0.05):
        found = run(streams=LinearRegression(**drift), seeds=250, **scoring)
        for name in "rmse", "rmse_ratio", "coverage":
            np.testing.assert_allclose(found.summary[name].to_numpy(), exact.summary[name].to_numpy(), 0.015)
            np.testing.assert_allclose(found.second_half[name].to_numpy(), exact.second_half[name].to_numpy(), within)


def test_the_manuals_figures_have_a_studys_score_and_baselines():
    stream, kinds = (
        LinearRegression(features=3),
        (of.SlidingWindow, of.EMA, of.FadingFactor, of.PolynomialMean, of.ADWIN),
    )
    study = {"streams": stream, "estimators": [of.BlendedOeuvre(), *map(Tuned, kinds)], "steps": 400, "every": 1}
    truth = [run(**study, seeds=range(seed, seed + 1)).over_time["true_loss"].to_numpy()[:400] for seed in range(4)]
    pairs = [reference.loss_pairs(reference.OGD(3), *stream.sample(400, seed=seed)) for seed in range(4)]
    runs, results = Runs(*np.swapaxes(pairs, 0, 1), np.array(truth)), run(**study, seeds=4)
    ratios = [table["rmse_ratio"][0].as_py() for table in (results.summary, results.second_half)]
    assert score(of.BlendedOeuvre, runs, best_baseline(runs))[:2] == pytest.approx(ratios, rel=1e-9)


@pytest.mark.parametrize("seeds", [100, 900])  # the second is more than the runs that are kept
def test_the_standard_errors_of_ratio_and_slope_are_their_spread_over_studies(seeds):
    estimators = {"ours": of.Oeuvre(), "window": Tuned(of.SlidingWindow, size=[50])}
    found = [
        run(estimators=estimators, seeds=range(first, first + seeds), steps=200, every=50)
        for first in range(0, 60 * seeds, seeds)
    ]
    for period in "summary", "second_half":
        ours, window = zip(*(getattr(results, period).to_pylist() for results in found), strict=True)
        error = np.sqrt(np.mean([row["rmse_ratio_se"] ** 2 for row in ours]))
        assert error == pytest.approx(np.std([row["rmse_ratio"] for row in ours]), rel=0.25)
        assert {(row["rmse_ratio"], row["rmse_ratio_se"]) for row in window} == {(1, 0)}
    slopes, errors = (
        np.array([one.summary[name][0].as_py() for one in found]) for name in ("error_slope", "error_slope_se")
    )
    assert np.sqrt(np.mean(errors**2)) == pytest.approx(slopes.std(), rel=0.25)


def test_pairs_can_take_the_second_half_and_the_best_baseline():
    estimators = ESTIMATORS | {"mean": Tuned(of.PolynomialMean, power=[0.5, 3]), "EMA": Tuned(of.EMA, alpha=[0.5])}
    results, late = (run(estimators=estimators, keep_runs=True, burn_in=burn_in, every=30) for burn_in in (0, 1500))
    (row,) = results.paired("blend", second_half=True).to_pylist()
    assert row["b"] == "mean, tuned with hindsight"
    assert row == pytest.approx(late.paired("blend", "mean").to_pylist()[0])
    with pytest.raises(ValueError, match="no estimator is Tuned"):
        results.select(estimator=["ours", "blend"]).paired("ours")


def test_the_error_falls_as_the_theory_says():
    learners = {"falling": of.OGD(), "constant": of.OGD(power=0, learning_rate=0.01), "mean": of.Averaged(of.OGD())}
    streams = {"steady": LinearRegression(), "drifting": LinearRegression(drift="sudden")}
    rows = run(streams=streams, learners=learners, seeds=200, steps=8000).summary.to_pylist()
    assert [row["theory_slope"] for row in rows] == [-0.25, None, None, 0, None, None, -0.5, *[None] * 11]
    for row in rows[:9:3]:
        assert row["error_slope"] == pytest.approx(row["theory_slope"], abs=0.07)


def numbered(rows, **settings):
    """A table whose first feature tells each row."""
    X, y = np.c_[np.arange(rows) / rows, np.ones(rows)], np.random.default_rng(0).normal(size=rows)
    return Table(X, y, **settings), X, y


def rows_of(table, steps, seed):
    return np.round(table.sample(steps, seed=seed)[0][:, 0] * len(table.X)).astype(int)


def test_each_run_holds_out_its_own_rows_and_deals_the_others_once_in_a_pass():
    table = numbered(50, hold_out=0.2)[0]
    passes = np.array([rows_of(table, 80, seed).reshape(2, 40) for seed in range(500)])
    assert all(len(set(first)) == 40 and set(first) == set(second) for first, second in passes)
    np.testing.assert_allclose(np.bincount(passes[:, 0].ravel()) / 500, 0.8, atol=0.07)
    assert np.bincount(passes[:, 0, 0], minlength=50).min() > 0
    repeats = np.diff(rows_of(numbered(5000, hold_out=0.2, correlation=0.7)[0], 4000, 0)) == 0
    assert repeats.mean() == pytest.approx(0.7, abs=0.03)


@pytest.mark.parametrize("drift", [None, "sudden"])
def test_the_true_loss_is_the_mean_over_the_rows_that_are_held_out(drift):
    (table, X, y), model, truth = numbered(41, hold_out=0.25, drift=drift), reference.OGD(2), []
    drawn = rows_of(table, 200, 3)
    held = np.setdiff1d(range(41), drawn)
    assert len(held) == 10 and (not drift or drawn[:100].max() < 20 <= drawn[100:].min())
    for step, i in enumerate(drawn):
        now = held[(held >= 20) == (step >= 100)] if drift else held
        truth.append(np.mean([(model.predict(X[k]) - y[k]) ** 2 for k in now]))
        model.learn(X[i], y[i])
    found = run(streams=table, estimators=of.Prequential(), seeds=range(2, 4)[::-1], steps=200, every=1, keep_runs=True)
    assert found.runs["true_loss"][0].as_py() == pytest.approx(np.mean(truth), rel=1e-9)


@pytest.mark.parametrize("share", [-0.1, 0.001, 0.999, 1, 20])
def test_a_share_that_leaves_a_side_empty_is_refused(share):
    with pytest.raises(ValueError, match="hold_out"):
        numbered(50, hold_out=share)
