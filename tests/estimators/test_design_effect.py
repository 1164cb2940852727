"""The design effect, and the warning for the order that `Oeuvre` cannot allow for."""

import pickle
import re
import warnings

import numpy as np
import pandas as pd
import pytest

import oeuvre_fast as of
from benchmarks import known_truth
from benchmarks.reports import runs
from oeuvre_fast import reference as ref

ESTIMATORS = [of.Oeuvre, of.BlendedOeuvre, lambda: of.Oeuvre(stability="1/sqrt(t)")]


def warned_at(action):
    """The step that each DependenceWarning names."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        action()
    return [int(re.search(r"step (\d+)", str(w.message))[1]) for w in caught if w.category is of.DependenceWarning]


def ordered(kind, steps=30_000):
    rng = np.random.default_rng(3)
    noise = rng.normal(size=steps)
    if kind == "flattered":  # each update seems to help, and the loss never falls
        return noise**2, noise**2 + 0.05 * (0.4 + rng.normal(size=steps))
    a = noise**2 * np.linspace(1, 4, steps) if kind == "slow rise" else runs.losses(kind, rng, steps)
    return a, a * (1 + 1e-4 * rng.normal(size=steps))


@pytest.mark.filterwarnings("ignore::oeuvre_fast.DependenceWarning")
@pytest.mark.parametrize("kind", ["independent", "autoregressive, 0.95", "sessions of 10, 10 at once", "slow rise"])
def test_the_readings_are_the_references_however_the_rows_are_cut(kind):
    a, p = ordered(kind, 70_000)
    expected, cuts = ref.design_effects(a, p), [1, 2, 9, 130, 400, 1001, 4096, 5003, 20_000, 70_000]
    for make, scale in zip(ESTIMATORS, [1, 1e-12, 1e12], strict=True):
        estimator = make()
        for stop in cuts:
            estimator.update_many(scale * a[estimator.steps : stop], scale * p[estimator.steps : stop])
            estimator = pickle.loads(pickle.dumps(estimator))
            found = [max(1, estimator._runs[name][0]) for name in ("effect", "inflation", "bound")]
            assert found == pytest.approx([column[stop] for column in expected[:3]], rel=1e-7)
            assert estimator.design_effect == found[0]


@pytest.mark.parametrize("size", [4, 50])
def test_a_row_that_is_repeated_counts_once(size):
    found = []
    for losses in np.random.default_rng(4).exponential(size=(9, 60_000 // size)).repeat(size, axis=1):
        found.append(of.BlendedOeuvre().update_many(losses, losses, every=60_000).estimator.design_effect)
    assert size < np.median(found) < 1.4 * size


@pytest.mark.parametrize("name", ["regression", "constant step", "1% errors", "noise step"])
def test_learning_and_a_change_are_seldom_taken_for_runs(name):
    simulated = (known_truth.STEADY | known_truth.DRIFTING)[name][0](40, 6000)
    effects = [ref.design_effects(*pair).effect[-1] for pair in zip(*simulated[:2], strict=True)]
    assert np.mean(np.array(effects) > 2) <= 0.1


@pytest.mark.parametrize(
    "name", ["sessions of 4", "sessions of 30", "sessions of 10, 10 at once", "autoregressive, 0.8"]
)
def test_estimates_and_verdicts_hold_on_runs(name):
    true, found, error, holds, *false = runs.steady(name, 100, 20_000)
    assert 0.6 < found / true < 1.6 and error < 2 and holds >= 0.9 and max(false) <= 0.1


@pytest.mark.parametrize("make", [of.Oeuvre, ESTIMATORS[2]])
def test_oeuvres_interval_allows_for_runs_with_no_warning(make):
    rng, held, warned = np.random.default_rng(5), [], []
    for _ in range(100):
        a, estimator = runs.losses("autoregressive, 0.8", rng, 10_000), make()
        warned += warned_at(lambda a=a, estimator=estimator: estimator.update_many(a, a, every=len(a)))
        lower, upper = estimator.interval()
        held.append(lower < 1 < upper)
    assert np.mean(held) >= 0.88 and len(warned) <= 2


def test_a_guarantee_does_not_stretch_to_runs():
    a = runs.losses("sessions of 30", np.random.default_rng(6), 5000).clip(0, 5)
    sure = lambda: of.Oeuvre(stability="1/t", stability_constant=1, loss_range=(0, 5))  # noqa: E731
    with pytest.warns(of.DependenceWarning):
        in_runs = np.ptp(sure().update_many(a, a).estimator.interval())
    shuffled = np.random.default_rng(6).permutation(a)
    assert in_runs == pytest.approx(np.ptp(sure().update_many(shuffled, shuffled).estimator.interval()))


def test_the_default_of_evaluate_holds_for_a_model_that_learns_from_sessions():
    rng, held = np.random.default_rng(7), []
    for _ in range(60):
        learner = of.OGD(fit_intercept=False)
        rows = 0.55 * rng.normal(size=(2000, 6)).repeat(5, axis=0) + 0.835 * rng.normal(size=(10_000, 6))
        lower, upper = of.evaluate(learner, rows[:, 1:], rows.sum(axis=1), every=10_000).estimator.interval()
        held.append(lower < 1 + ((learner.coef_ - 1) ** 2).sum() < upper)
    assert np.mean(held) >= 0.88


@pytest.mark.parametrize("kind", ["slow rise", "flattered"])
def test_oeuvre_alone_warns_of_drift_once_and_at_the_references_step(kind):
    a, p = ordered(kind)
    for make, expected in zip(ESTIMATORS, [1, 0, 1], strict=True):
        assert warned_at(lambda make=make: make().update_many(a, p)) == [ref.design_effects(a, p).drift_step] * expected


def test_the_warning_says_what_to_do_and_points_at_the_caller():
    estimator = of.Oeuvre()
    with pytest.warns(of.DependenceWarning, match="Read BlendedOeuvre.*shuffle") as caught:
        for a, p in zip(*ordered("flattered", 10_000), strict=True):
            estimator.update(a, p)
    assert [w.filename for w in caught] == [__file__]


def test_independent_samples_hardly_ever_warn():
    rng = np.random.default_rng(0)
    learners = [
        known_truth.regression(100, 4000),
        known_truth.regression(100, 4000, rate=0.02, power=0, noise=0),
        known_truth.regression(100, 4000, rate=0.055, power=0),
        known_truth.regression(100, 4000, tails=2.5),
        known_truth.rare_errors(100, 4000, share=0.002),
    ]
    pairs = [pair for runs in learners for pair in zip(runs.current, runs.previous, strict=True)]
    alarms = [warned_at(lambda pair=pair: of.Oeuvre().update_many(*pair)) for pair in pairs]
    assert sum(map(len, alarms)) <= 2
    for draw in rng.standard_exponential, rng.standard_cauchy, lambda n: 1.0 * (rng.random(n) < 1e-3):
        a = draw(3_000_000)
        assert not warned_at(lambda a=a: of.Oeuvre().update_many(a, a, every=10**6))


@pytest.mark.parametrize("metric", [None, "error_rate"])
@pytest.mark.parametrize(("name", "separator"), [("elec.csv.gz", ","), ("bank-full.csv.gz", ";")])
def test_real_files_have_runs_in_order_and_not_shuffled(real_data, name, separator, metric):
    table = pd.read_csv(real_data(name), sep=separator)
    X, y = pd.get_dummies(table.iloc[:, :-1]).to_numpy(float), pd.factorize(table.iloc[:, -1])[0]
    X = (X - X.mean(0)) / X.std(0)
    for rows, expected in (np.arange(len(y)), 1), (np.random.default_rng(0).permutation(len(y)), 0):
        losses = of.evaluate(of.OGD(loss="logistic", metric=metric), X[rows], y[rows], estimator=of.Prequential())
        a, p = losses.current, losses.previous
        blend = of.BlendedOeuvre().update_many(a, p)
        assert (blend.estimator.design_effect > 1) == expected
        assert blend.estimate.mean() == pytest.approx(a.mean(), rel=0.05)
        assert len(warned_at(lambda a=a, p=p: of.Oeuvre().update_many(a, p))) <= expected


def test_each_key_reads_its_own_design_effect():
    rng = np.random.default_rng(0)
    streams = {"runs": np.repeat(rng.random(2000), 10), "independent": rng.random(20_000)}
    keyed = of.KeyedMonitor()
    assert keyed.design_effect.shape == (0,)
    for key, losses in streams.items():
        keyed.update_many([key] * len(losses), losses, losses)
    alone = [of.Monitor().update_many(losses, losses).estimator.design_effect for losses in streams.values()]
    assert keyed.design_effect.tolist() == alone and alone[0] > 5 and alone[1] == 1
