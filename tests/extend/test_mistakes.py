"""A mistake in a user's code gives a short error that names the function, the cause and the line."""

import pickle
import traceback
from typing import NamedTuple

import numba
import numpy as np
import pytest

import oeuvre_fast as of
from oeuvre_fast import extend, studies

X = np.random.default_rng(0).normal(size=(50, 3))
Y = X.sum(axis=1)
LIST, DICT, GENERATOR = [1.0], {"a": 1.0}, np.random.RandomState(0)


def helper(x):
    return x


@numba.njit
def faulty_helper(x):
    return x.size_of


def message_of(action, kind=TypeError):
    with pytest.raises(kind) as caught:
        action()
    shown = "".join(traceback.format_exception(caught.value))
    assert "numba/core" not in shown.replace("\\", "/")
    assert len(str(caught.value).splitlines()) <= 3
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)  # as from a Dask worker
    return str(caught.value)


def function(name, arguments, body, folder):
    """From a file of its own, with the body from line 2."""
    (path := folder / "mine.py").write_text(f"def {name}({arguments}):\n    {body}\n")
    exec(compile(path.read_text(), str(path), "exec"), space := dict(globals()))
    return space[name]


class Sound(NamedTuple):
    rate: float
    weights: np.ndarray

    def predict(self, row):
        return extend.dot(self.weights, row)

    def learn(self, row, y, weight, loss):
        pass


def learner_with(loss="squared", **methods):
    kernel = type("Kernel", (Sound,), methods)
    members = {"build": lambda self, width: kernel(0.1, np.zeros(width)), "takes_classes": True}
    return type("Mine", (extend.Learner,), members)(loss=loss)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("self.wieghts[0] = y", "no field 'wieghts'; did you mean 'weights'?"),
        ("self.weights -= self.rate * row", "write self.weights[:] = ..."),
        ("row[0] = 1.0", "writes to a read-only array"),
        ("self.weights[0] = self.predict(row)", "write extend.predict(self, row)"),
        ("self.weights[0] = loss.slope(0.0, y)", "write extend.slope(loss, score, y)"),
        ("self.weights[0] = loss(0.0, y)", "Numba failed at this line"),
        ("self.weights[0] = extend.slope(0.0, y)", "cannot call slope(float64, float64)"),
        ("self.weights[0] = helper(y)", "calls helper, a plain Python function"),
        ("self.weights.append(y)", "1-D float64 array has no field 'append'"),
    ],
)
def test_in_a_learners_update(body, cause, tmp_path):
    learner = learner_with(learn=function("learn", "self, row, y, weight, loss", body, tmp_path))
    first, place, line = message_of(lambda: of.evaluate(learner, X, Y)).splitlines()
    assert first.startswith("learn cannot be compiled: ") and cause in first
    assert (place, line.strip()) == (f'  File "{tmp_path / "mine.py"}", line 2', body)


@pytest.mark.parametrize(
    ("arguments", "body", "cause"),
    [
        ("self", "return 1.0", "predict must take (self, row), but it takes (self)"),
        ("self, row", "extend.dot(self.weights, row)", "predict must return a number, but it returns nothing"),
        ("self, row", "return self.weights * row", "but it returns 1-D float64 array"),
        ("self, row", "return self.weights @ row", "cannot mix float64 and float32; use extend.dot"),
        ("self, row", "return faulty_helper(1.0)", "return x.size_of"),
    ],
)
def test_in_a_learners_prediction(arguments, body, cause, tmp_path):
    learner = learner_with(predict=function("predict", arguments, body, tmp_path))
    assert cause in message_of(lambda: of.evaluate(learner, X.astype(np.float32), Y))


def test_one_score_will_not_do_for_several_classes():
    message = message_of(lambda: of.evaluate(learner_with(loss="softmax"), X, Y > 0))
    assert message.startswith("Sound.predict must return extend.Scores(array)")


def run_study(stream=None, learner=None):
    stream, learner = stream or studies.LinearRegression(), learner or of.OGD()
    studies.Study(streams=stream, learners=learner, estimators=of.Oeuvre(), seeds=2, steps=100).run()


@pytest.mark.parametrize(
    ("route", "kind"),
    [
        (lambda learner: of.OnlineModel(learner).learn_many(X, Y), TypeError),
        (lambda learner: of.OnlineModel(learner).learn_one(X[0], Y[0]), TypeError),
        (lambda learner: of.evaluate(of.Averaged(learner), X, Y), TypeError),
        (lambda learner: run_study(learner=learner), TypeError),
        (extend.check, extend.ContractError),
    ],
    ids=["table", "event", "averaged", "study", "check"],
)
def test_by_every_route(route, kind):
    def learn(self, row, y):
        pass

    message = message_of(lambda: route(learner_with(learn=learn)), kind)
    assert "learn must take (self, row, y, weight, loss), but it takes (self, row, y)" in message


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("return LIST[0]", "uses LIST, a Python list; make that a tuple"),
        ("return DICT['a']", "uses DICT, a Python dict; make that a tuple"),
        ("return GENERATOR.size", "Numba cannot take GENERATOR, of type RandomState"),
        ("return scor - y", "name 'scor' is not defined"),
        ("return score[0]", "it indexes a number"),
        ("return np.zeros(score)[0]", "cannot call zeros(float64)"),
        ("return np.random.default_rng().normal()", "does not support numpy.random.default_rng"),
        ("return sum([])", "it makes an empty list"),
        ("import math; return math.exp(y)", "it has an import"),
        ("a = 0.0\n    if y: a = np.ones(2)\n    return a + a", "the variable a has two types"),
        ("if score > y: return score - y", "must return a number on every path, but it returns nothing on some path"),
    ],
)
def test_in_a_loss(body, cause, tmp_path):
    message = message_of(lambda: of.OGD(loss=function("cost", "score, y", body, tmp_path)))
    assert message.startswith("cost ") and cause in message


@pytest.mark.parametrize(
    ("first", "body", "cause"),
    [
        ("self, state", "return current", "but it takes (self, state, memory, current, previous); make it a static"),
        ("state", "state.cuont += 1; return current", "no field 'cuont'; did you mean 'count'?"),
        ("state", "return state.cuont", "no field 'cuont'; did you mean 'count'?"),
        ("state", "state.sum = current; return current", "the state has no field 'sum'; name it in state="),
        ("state", "state.count += 1", "must return the estimate, or it and its variance, but it returns nothing"),
    ],
)
def test_in_an_estimator(first, body, cause, tmp_path):
    kind = type(
        "Mine", (extend.Estimator,), {"step": function("step", f"{first}, memory, current, previous", body, tmp_path)}
    )
    message = message_of(lambda: kind(state={"count": 0}))
    assert message.startswith("step ") and cause in message


class Flat(studies.Stream):
    def __init__(self):
        super().__init__(probes=[[0.0, 0.0]])

    @staticmethod
    def draw(state, memory, step, x):
        x += step > 20
        return 0.0

    @staticmethod
    def true_loss(state, memory, step, scores):
        return scores[0] ** 2


@pytest.mark.parametrize(
    ("name", "last", "body", "kind", "cause"),
    [
        ("draw", "x", "x = np.random.randn(len(x)); return x[0]", TypeError, "write x[:] = ..."),
        ("draw", "x", "return x", TypeError, "must return a number or nothing, having filled x"),
        ("true_loss", "scores", "return scores[1]", IndexError, "and of scores 1, one for each probe"),
    ],
)
def test_in_a_stream(name, last, body, kind, cause, tmp_path):
    stream = type("Mine", (Flat,), {name: function(name, f"state, memory, step, {last}", body, tmp_path)})
    message = message_of(lambda: run_study(stream=stream()), kind)
    assert message.startswith(name) and cause in message


def test_a_stream_may_add_to_its_row_in_place_and_begin_with_zeros():
    assert Flat().sample(21)[0].sum() == 2


@pytest.mark.parametrize(
    ("base", "use"),
    [
        (extend.Learner, lambda part: of.evaluate(part, X, Y)),
        (extend.Estimator, lambda part: of.evaluate(of.OGD(), X, Y, estimator=part)),
        (extend.Estimator, lambda part: part.estimate),
        (studies.Stream, run_study),
    ],
)
def test_in_a_constructor(base, use):
    part = type("Mine", (base,), {"__init__": lambda self: None})()
    assert message_of(lambda: use(part)) == "Mine.__init__ must call super().__init__"
