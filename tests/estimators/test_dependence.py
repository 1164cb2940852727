"""DependenceWarning: raised on ordered data, once, and hardly ever on independent samples."""

import pickle
import re
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import oeuvre_fast as of
from benchmarks import known_truth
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
    a = {
        "sticky": lfilter([1], [1, -0.9], noise) ** 2,
        "runs of errors": np.repeat(1.0 * (rng.random(steps // 8) < 0.2), 8),
        "slow rise": noise**2 * np.linspace(1, 4, steps),
    }[kind]
    return a, a * (1 + 1e-4 * rng.normal(size=steps))


@pytest.mark.parametrize("kind", ["sticky", "runs of errors", "slow rise", "flattered"])
@pytest.mark.parametrize("make", ESTIMATORS)
def test_ordered_data_warn_once_at_the_reference_step(make, kind):
    a, p = ordered(kind)
    step = ref.dependence(a, p)
    for scale in 1, 1e-12, 1e12:
        assert warned_at(lambda k=scale: make().update_many(k * a, k * p)) == [step]

    def in_pieces():
        estimator = make()
        for piece in np.split(np.array([a, p]), [1, 2, 9, 130, 1001, 5003, 20_000], axis=1):
            estimator.update_many(*piece)
            estimator = pickle.loads(pickle.dumps(estimator))

    assert warned_at(in_pieces) == [step]


@pytest.mark.parametrize(("make", "advice"), [(of.Oeuvre, "read BlendedOeuvre"), (of.BlendedOeuvre, "recent loss")])
def test_the_warning_says_what_to_do_and_points_at_the_caller(make, advice):
    estimator = make()
    with pytest.warns(of.DependenceWarning, match=f"{advice}.*shuffle") as caught:
        for a, p in zip(*ordered("sticky", 5000), strict=True):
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
def test_real_files_warn_in_order_and_not_shuffled(real_data, name, separator, metric):
    table = pd.read_csv(real_data(name), sep=separator)
    X, y = pd.get_dummies(table.iloc[:, :-1]).to_numpy(float), pd.factorize(table.iloc[:, -1])[0]
    X = (X - X.mean(0)) / X.std(0)
    for rows, expected in (np.arange(len(y)), 1), (np.random.default_rng(0).permutation(len(y)), 0):
        losses = of.evaluate(of.OGD(loss="logistic", metric=metric), X[rows], y[rows], estimator=of.Prequential())
        a, p = losses.current, losses.previous
        for make in of.Oeuvre, of.BlendedOeuvre:
            assert len(warned_at(lambda make=make, a=a, p=p: make().update_many(a, p))) == expected
        with warnings.catch_warnings(action="ignore"):
            assert of.BlendedOeuvre().update_many(a, p).estimate.mean() == pytest.approx(a.mean(), rel=0.05)
