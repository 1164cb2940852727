"""River's labels and targets, and its models that give no probabilities or have no answer yet."""

import math
import pickle

import numpy as np
import pytest

pytest.importorskip("river")

from river import base, ensemble, imblearn, linear_model, multiclass, preprocessing, tree

import oeuvre_fast as of
from oeuvre_fast.adapters.river import TrackedClassifier, TrackedRegressor

ROWS = [(dict(enumerate(x)), sum(x) > 0) for x in np.random.default_rng(0).normal(size=(40, 2)).tolist()]
BINARY = [
    linear_model.LogisticRegression(),
    preprocessing.StandardScaler() | linear_model.PAClassifier(),
    ensemble.BaggingClassifier(linear_model.LogisticRegression(), 3, seed=0),
]


def learn(model, x, y):
    model.learn_one(x, y)


@pytest.mark.parametrize("loss", ["log_loss", "error_rate"])
@pytest.mark.parametrize("negative", [0, -1, -1.0, np.int64(-1)], ids=repr)
@pytest.mark.parametrize("model", BINARY, ids=str)
def test_the_negative_label_is_false(model, negative, loss, log, by_deepcopy):
    def score(model, x, y):
        return -math.log(model.predict_proba_one(x)[y > 0]) if loss == "log_loss" else model.predict_one(x) != (y > 0)

    tracked = TrackedClassifier(model.clone(), loss=loss, estimator=log)
    rows = [(x, 1 if y else negative) for x, y in ROWS]
    for x, y in rows:
        assert set(tracked.predict_proba_one(x)) == {False, True}
        tracked.learn_one(x, y)
    np.testing.assert_allclose(log.pairs, by_deepcopy(model.clone(), rows, learn, score))


@pytest.mark.parametrize("loss", ["log_loss", "error_rate"])
@pytest.mark.parametrize("labels", [[1, 2], ["no"], [-1, 1, 0], [0, -1]], ids=repr)
def test_labels_that_a_binary_model_cannot_tell_apart_are_refused(labels, loss):
    tracked = TrackedClassifier(linear_model.LogisticRegression(), loss=loss)
    for label in labels[:-1]:
        tracked.learn_one({"x": 1.0}, label)
    with pytest.raises(ValueError, match=f"row {len(labels) - 1}: the label is {labels[-1]!r}.* only True or False"):
        tracked.learn_one({"x": 1.0}, labels[-1])


def test_minus_one_and_zero_differ_for_a_model_of_many_classes(log):
    tracked = TrackedClassifier(tree.HoeffdingTreeClassifier(leaf_prediction="mc"), estimator=log)
    for label in 0, 0, 1, -1, -1:
        tracked.learn_one({"x": 1.0}, label)
    assert log.pairs[-1] == pytest.approx((math.log(4), -math.log(1e-15)))


@pytest.mark.parametrize("wrapped", [False, True])
def test_a_model_that_gives_only_labels_is_scored_by_its_errors(wrapped, log, by_deepcopy):
    def make():
        model = multiclass.OneVsOneClassifier(linear_model.LogisticRegression())
        return imblearn.RandomOverSampler(model, {False: 0.5, True: 0.5}, seed=0) if wrapped else model

    tracked = TrackedClassifier(make(), estimator=log)
    for row in ROWS:
        tracked.learn_one(*row)
    np.testing.assert_array_equal(log.pairs, by_deepcopy(make(), ROWS, learn, lambda m, x, y: m.predict_one(x) != y))
    saved = TrackedClassifier(make(), estimator=of.Prequential(), snapshot=True)
    for row in ROWS:
        (saved := pickle.loads(pickle.dumps(saved))).learn_one(*row)
    assert saved.estimate == log.estimate
    with pytest.raises(ValueError, match='gives no probabilities; use loss="error_rate"'):
        TrackedClassifier(make(), loss="log_loss").learn_one(*ROWS[0])


class Slow(base.Regressor):
    """Predicts the mean of all targets but the first two."""

    def __init__(self, raises):
        self.raises, self.seen = raises, []

    def learn_one(self, x, y):
        self.seen.append(y)

    def predict_one(self, x):
        later = self.seen[2:]
        return x["x"] + sum(later) / len(later) if later or self.raises else math.nan


@pytest.mark.parametrize("snapshot", [False, True])
@pytest.mark.parametrize("raises", [False, True])
def test_a_model_with_no_answer_yet_learns_but_not_from_a_bad_sample(raises, snapshot, log):
    tracked = TrackedRegressor(Slow(raises), loss="absolute", estimator=log, snapshot=snapshot)
    for y in 1.0, 2.0, 3.0, 5.0, 9.0:
        with pytest.raises((ValueError, ZeroDivisionError)):
            tracked.learn_one({"x": math.nan}, 100.0)
        tracked.learn_one({"x": 0.0}, y)
    assert log.pairs == [(1, 1), (2, 2), (3, 3), (2, 5), (5, 6)]


def test_a_loss_function_that_needs_an_answer_waits_for_one(log):
    tracked = TrackedClassifier(tree.HoeffdingTreeClassifier(), loss=lambda y, p: 1 - p[y], estimator=log)
    with pytest.warns(RuntimeWarning, match="KeyError.*left out of the estimate"):
        for _ in range(3):
            tracked.learn_one({"x": 1.0}, "a")
    assert log.pairs == [(0, 0), (0, 0)]


def test_a_dict_as_the_target_needs_a_loss_function(log):
    for tracked in TrackedRegressor(tree.ISOUPTreeRegressor()), TrackedClassifier(tree.HoeffdingTreeClassifier()):
        with pytest.raises(ValueError, match=r"row 0: the target is a dict.*loss="):
            tracked.learn_one({"x": 1.0}, {"a": 1.0})

    def loss(y, prediction):
        return sum(abs(y[name] - prediction.get(name, 0)) for name in y)

    tracked, y = TrackedRegressor(tree.ISOUPTreeRegressor(leaf_prediction="mean"), loss=loss, estimator=log), {}
    for value in 1.0, 3.0:
        y.update(a=value, b=value)
        tracked.learn_one({"x": 1.0}, y)
    assert log.pairs == [(2, 2), (4, 6)]
