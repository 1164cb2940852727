"""Bounds keep to the range of the loss, where that is known."""

import pickle

import numpy as np
import pytest
from sklearn.linear_model import SGDClassifier

import oeuvre_fast as of
from oeuvre_fast.adapters.sklearn import TrackedModel

X = np.random.default_rng(0).normal(size=(150, 3))
LABELS = X.sum(axis=1) > 0


def finite(*columns):
    values = np.concatenate([np.ravel(column) for column in columns])
    return values[np.isfinite(values)]


@pytest.mark.parametrize("make", [of.Oeuvre, of.BlendedOeuvre, of.Monitor])
def test_an_error_rate_keeps_between_0_and_1(make):
    trace = of.evaluate(of.OGD(loss="logistic", metric="error_rate"), X, LABELS, estimator=make())
    free = make().update_many(trace.current, trace.previous).interval()
    assert finite(*free).min() < 0
    np.testing.assert_array_equal(trace.interval(), np.where(np.isfinite(free), np.clip(free, 0, 1), free))


def test_a_saved_estimator_knows_the_range_until_it_is_fed_other_losses():
    trace = of.evaluate(of.OGD(), X[:20], X[:20].sum(axis=1))
    estimator = pickle.loads(pickle.dumps(trace.estimator))
    assert estimator.interval(0.999)[0] == 0
    estimator.update(-1.0, -1.0)
    assert estimator.interval(0.999)[0] < 0 == trace.interval(0.999)[0][-1]


def test_a_given_range_and_a_selection():
    loss = 2.0 + (np.arange(200) % 50 == 0)
    trace = of.Oeuvre(loss_range=(2, 3)).update_many(loss, loss)
    assert finite(*trace.interval(), *trace.interval(anytime=True)).min() == 2
    candidates = [of.OGD(loss="logistic"), of.OGD(loss="logistic", learning_rate=30)]
    table = of.select(candidates, X, LABELS, metric="error_rate").table(1 - 1e-9)
    assert [row.lower for row in table] == [0, 0]


def test_an_adapter_knows_the_range_of_its_named_loss():
    tracked = TrackedModel(SGDClassifier(random_state=0), loss="error_rate", batch_size=1)
    tracked.partial_fit(X[:30], LABELS[:30], classes=[False, True])
    assert tracked.interval(1 - 1e-9) == tracked.estimator.interval(1 - 1e-9) == (0, 1)
