"""A step of weight 0 is counted, and carries no information."""

import numpy as np
import pytest

import oeuvre_fast as of
from benchmarks.reports.weights import Case, score, simulate

pytestmark = pytest.mark.filterwarnings("ignore::oeuvre_fast.DependenceWarning")
ESTIMATORS = [
    *(of.Oeuvre, of.BlendedOeuvre, of.Monitor, of.Prequential, of.SlidingWindow),
    *(of.EMA, of.FadingFactor, of.ADWIN, of.PolynomialMean),
    lambda: of.Oeuvre(stability="1/t"),
    lambda: of.Oeuvre(stability=lambda t: 1 / t),
    lambda: of.EarlyStopping(target=0.01),
]


def readings(trace):
    try:
        return np.array([trace.estimate, *trace.interval()])
    except NotImplementedError:
        return trace.estimate[None]


@pytest.mark.parametrize("make", ESTIMATORS)
def test_they_are_as_if_absent_wherever_they_come(make):
    rng = np.random.default_rng(0)
    counts = np.r_[np.zeros(300), np.ones(500), np.zeros(20_000), rng.random(2000) < 0.5, np.ones(300)].astype(bool)
    loss = np.where(counts, rng.exponential(0.3, len(counts)), 50.0)
    estimator = make()
    first = estimator.update_many(loss[:-300], loss[:-300], sample_weight=counts[:-300])
    found = np.hstack([readings(first), readings(estimator.update_many(loss[-300:], loss[-300:]))])
    expected = readings(make().update_many(loss[counts], loss[counts]))
    np.testing.assert_allclose(found[:, 300:], expected[:, np.cumsum(counts)[300:] - 1], rtol=1e-9)
    assert estimator.steps == len(counts) and np.isnan(found[0, :300]).all() and np.isinf(found[1:, :300]).all()


@pytest.mark.parametrize("make", [of.Oeuvre, of.BlendedOeuvre])
def test_the_updates_that_they_hide_are_allowed_for(make):
    bias, _, held = score(simulate(Case(weights=(0, 5)), runs=100, steps=3000), make, slice(1000, None))
    assert abs(bias) < 0.06 and held > 0.9


def test_an_alert_and_a_stop_count_them_among_the_steps():
    loss = np.random.default_rng(0).exponential(size=3000)
    weight = np.arange(6000) % 2
    plain, spaced = of.Monitor(limit=0.5), of.Monitor(limit=0.5)
    plain.update_many(loss)
    spaced.update_many(loss.repeat(2), sample_weight=weight)
    assert spaced.alerts[0].step == 2 * plain.alerts[0].step
    plain, spaced = of.EarlyStopping(target=2), of.EarlyStopping(target=2)
    plain.update_many(loss, loss)
    spaced.update_many(loss.repeat(2), loss.repeat(2), sample_weight=weight)
    assert plain.stopped and spaced.steps == 2 * plain.steps


def test_a_selection_stands_still():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(22_000, 2)), rng.normal(size=22_000)
    selection = of.select([of.OGD(), of.FTRL()], X[:2000], y[:2000])
    before = [(row.position, row.loss, row.upper) for row in selection.table()]
    selection.update_many(X[2000:], y[2000:] + 100, sample_weight=np.zeros(20_000))
    np.testing.assert_allclose([(row.position, row.loss, row.upper) for row in selection.table()], before, rtol=0.02)
