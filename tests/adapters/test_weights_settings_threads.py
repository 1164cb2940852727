"""What holds for every adapter that trains its model."""

import copy
import pickle
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

pytest.importorskip("river")
pytest.importorskip("sklearn")

from river import base as river
from sklearn import base as sklearn
from sklearn.linear_model import SGDRegressor

import oeuvre_fast as of
from oeuvre_fast.adapters import Tracked
from oeuvre_fast.adapters.river import TrackedRegressor
from oeuvre_fast.adapters.sklearn import OnlineRegressor, TrackedModel

X = np.random.default_rng(0).normal(size=(30, 2))
Y = X.sum(1)


class Total:
    """Predicts the sum of its targets. It takes no weights, and loses an update if two threads overlap."""

    total = 0.0

    def learn(self, y):
        total = self.total
        time.sleep(1e-5)
        self.total = total + y

    def score(self, y):
        return (self.total - y) ** 2


class RiverTotal(Total, river.Regressor):
    def learn_one(self, x, y):
        self.learn(y)

    def predict_one(self, x):
        return self.total


class ScikitTotal(Total, sklearn.RegressorMixin, sklearn.BaseEstimator):
    def partial_fit(self, X, y):
        self.learn(y.sum())

    def predict(self, X):
        return np.full(len(X), self.total)


def make(kind, estimator=None):
    """The adapter, and its model."""
    if kind == "functions":
        model = Total()
        return Tracked(model.learn, model.score, estimator=estimator), model
    wrap, model = (TrackedRegressor, RiverTotal()) if "river" in kind else (TrackedModel, ScikitTotal())
    return wrap(model, estimator=estimator, snapshot="snapshot" in kind), model


def feed(adapter, y, weight=None):
    if isinstance(adapter, Tracked):
        adapter.update(y, weight=weight)
    elif isinstance(adapter, TrackedRegressor):
        adapter.learn_one({}, y, w=weight)
    else:
        adapter.partial_fit([[0.0]], [y], sample_weight=None if weight is None else [weight])


every_kind = pytest.mark.parametrize("kind", ["functions", "river", "river snapshot", "sklearn", "sklearn snapshot"])


@every_kind
def test_a_row_of_weight_zero_is_a_step_and_nothing_more(kind, log):
    adapter, model = make(kind, log)
    for y, weight in (50.0, 0), (1.0, 1), (1e200, 0), (70.0, 0), (4.0, 2), (9.0, 0):
        feed(adapter, y, weight)
    adapter.flush()
    assert log.steps == 6 and log.weights == [0, 1, 0, 0, 2, 0]
    assert [log.pairs[1], log.pairs[4]] == [(1, 1), (9, 16)] and model.total == 5


@pytest.mark.parametrize("loss", ["squared", lambda model, X, y: np.mean((model.predict(X) - y) ** 2)])
def test_rows_of_weight_zero_in_a_batch_reach_neither_the_loss_nor_a_model_without_weights(loss, log):
    pd = pytest.importorskip("pandas")
    tracked = TrackedModel(ScikitTotal(), loss=loss, estimator=log, batch_size=2)
    tracked.partial_fit(pd.DataFrame(X[:4]), [1, np.inf, 70, 4], sample_weight=[1, 0, 0, 1]).flush()
    assert log.pairs == [(1, 1), (9, 16)] and tracked.model.total == 5


def test_a_model_that_takes_weights_is_trained_as_if_bare():
    weight, plain = np.r_[np.arange(10) % 2, np.zeros(10), np.ones(10)], SGDRegressor(random_state=0)
    tracked = TrackedModel(sklearn.clone(plain), batch_size=10)
    tracked.partial_fit(X, Y, sample_weight=weight).flush()
    for rows in slice(10), slice(20, 30):
        plain.partial_fit(X[rows], Y[rows], sample_weight=weight[rows])
    assert tracked.estimator.steps == 3 and tracked.model.coef_.tolist() == plain.coef_.tolist()


@every_kind
def test_a_setting_applies_or_is_refused(kind, log):
    adapter, _ = make(kind)
    feed(adapter, 1.0)
    for one in adapter, copy.copy(adapter), copy.deepcopy(adapter), pickle.loads(pickle.dumps(adapter)):
        for name in ["model", "snapshot"] + (["learn", "score"] if kind == "functions" else ["loss"]):
            with pytest.raises(AttributeError, match=f"{name} cannot be changed"):
                setattr(one, name, None)
    with pytest.raises(TypeError, match="estimator must be"):
        adapter.estimator = "blend"
    adapter.estimator = log
    feed(adapter, 4.0)
    assert log.pairs == [(9, 16)]


@every_kind
def test_a_copy_has_its_own_parts_and_a_pickle_keeps_those_beside_it(kind):
    adapter, model = make(kind, estimator := of.Prequential())
    feed(adapter, 1.0)
    feed(copy.copy(adapter), 2.0)
    loaded, *beside = pickle.loads(pickle.dumps([adapter, estimator, model]))
    feed(loaded, 4.0)
    loaded.flush()
    assert (estimator.steps, beside[0].steps, beside[1].total) == (1, 2, 5)


def test_a_new_batch_size_is_checked_and_applies():
    tracked = TrackedModel(SGDRegressor())
    with pytest.raises(ValueError, match="batch_size"):
        tracked.batch_size = -1
    tracked.batch_size = 10
    assert tracked.partial_fit(X, Y).estimator.steps == 3


def test_rivers_mutate_and_clone():
    tracked, _ = make("river snapshot")
    feed(tracked, 2.0)
    with pytest.raises(AttributeError, match="cannot be mutated"):
        tracked.mutate({"loss": "absolute"})
    with pytest.raises(ValueError, match="start afresh"):
        tracked.clone({"loss": "absolute"}, include_attributes=True)
    whole, fresh = tracked.clone(include_attributes=True), tracked.clone({"loss": "absolute"})
    feed(fresh, 3.0)
    assert (whole.predict_one({}), whole.estimate, fresh.estimate) == (2, 4, 3)


@pytest.mark.parametrize("change", [{"learner__learning_rate": 0.5}, {"learner": of.RDA()}, {"estimator": of.EMA()}])
def test_scikit_learns_set_params_needs_a_new_fit(change):
    model = OnlineRegressor(of.OGD(), shuffle=False).fit(X, Y)
    model.set_params(learner=of.OGD()).partial_fit(X, Y)
    with pytest.raises(ValueError, match=r"was changed from .* start afresh"):
        model.set_params(**change).partial_fit(X, Y)
    assert model.estimator_.steps == 60
    fresh = sklearn.clone(model).fit(X, Y).partial_fit(X, Y)
    assert model.fit(X, Y).partial_fit(X, Y).estimator_.estimate == fresh.estimator_.estimate


@every_kind
def test_a_second_thread_waits(kind, log):
    adapter, model = make(kind, log)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda _: feed(adapter, 1.0), range(100)))
    adapter.flush()
    assert model.total == 100 and [current for current, _ in log.pairs] == [(i - 1) ** 2 for i in range(100)]


def test_two_threads_share_one_of_our_learners():
    model = OnlineRegressor(of.OGD())
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda _: model.partial_fit(X, Y), range(20)))
    assert model.estimator_.estimate == of.evaluate(of.OGD(), np.tile(X, (20, 1)), np.tile(Y, 20)).estimate[-1]
