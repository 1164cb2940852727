"""Users' own learners, losses and estimators. Each new one costs a compile, so a few are shared."""

import math
import pickle
from typing import NamedTuple

import numba
import numpy as np
import pytest
from scipy import sparse

import oeuvre_fast as of
from oeuvre_fast import extend
from oeuvre_fast import reference as ref

rng = np.random.default_rng(1)
X = rng.normal(size=(1003, 4))
Y = X @ [1, -1, 0.5, 0] + 3 + rng.normal(size=len(X)) / 2
POISON = 1234.5


class Descent(NamedTuple):
    rate: float
    power: float
    steps: np.ndarray
    weights: np.ndarray

    def predict(self, row):
        return extend.dot(self.weights, row)

    def learn(self, row, y, weight, loss):
        if y == POISON:
            raise KeyError(f"cannot learn at step {int(self.steps[0])}")
        self.steps[:] = self.steps + 1  # allocates
        step = self.rate / self.steps[0] ** self.power
        extend.add_row(self.weights, row, -step * weight * extend.slope(loss, extend.predict(self, row), y))

    def coefficients(self):
        return self.weights, 0.0


class Mine(extend.Learner):
    takes_sparse = True
    stability = "1/sqrt(t)"

    def __init__(self, rate=0.05, power=0.5, loss="squared"):
        super().__init__(loss=loss)
        self.rate, self.power = rate, power

    def build(self, width):
        return Descent(self.rate, self.power, np.zeros(1), np.zeros(width))


class Mean(extend.Estimator):
    def __init__(self, most=1e9):
        super().__init__(state={"most": most, "count": 0}, memory=1)
        self.most = most

    @staticmethod
    def step(state, memory, current, previous):
        state.count += 1
        memory[0] += current
        if current > state.most:
            raise OverflowError("too much")
        return memory[0] / state.count, 1 / state.count


def relative_error(score, y):
    if y == 0:
        raise ZeroDivisionError("no relative error at 0")
    return abs(score / y - 1)


def test_a_learner_equals_the_built_in_one_dense_or_sparse():
    expected = ref.loss_pairs(ref.OGD(4, learning_rate=0.05, fit_intercept=False), X, Y)
    for rows in X, sparse.csr_array(X):
        learner = Mine()
        first = of.evaluate(learner, rows[:300], Y[:300])
        rest = of.evaluate(pickle.loads(pickle.dumps(learner)), rows[300:], Y[300:])
        np.testing.assert_allclose(np.append(first.previous, rest.previous), expected[1], rtol=1e-9)


@pytest.mark.parametrize("start", [0, 5])
def test_its_average_equals_the_reference_through_a_bad_row_and_a_copy(start):
    model = ref.Averaged(ref.OGD(4, learning_rate=0.05, fit_intercept=False), start=start)
    expected, learner = ref.loss_pairs(model, X, Y), of.Averaged(Mine(), start=start)
    with pytest.raises(ValueError, match="row 300") as caught:
        of.evaluate(learner, sparse.csr_array(np.insert(X, 300, np.nan, axis=0)), np.insert(Y, 300, 0))
    learner = pickle.loads(pickle.dumps(learner))
    rest = of.evaluate(learner, sparse.csr_array(X[300:]), Y[300:])
    np.testing.assert_allclose(np.append(caught.value.trace.previous, rest.previous), expected[1], rtol=1e-9)
    np.testing.assert_allclose(learner.coef_, model.mean.w[:4], rtol=1e-9)


class Frequencies(NamedTuple):
    """Scores each class by the log of its count so far, less the number of steps, which softmax ignores."""

    steps: np.ndarray
    logs: np.ndarray
    scratch: np.ndarray

    def predict(self, row):
        self.scratch[:] = self.logs[0] - self.steps[0]
        return extend.Scores(self.scratch)

    def learn(self, row, y, weight, loss):
        self.steps[0] += 1
        self.logs[0, int(y)] = math.log(math.exp(self.logs[0, int(y)]) + 1)


def test_a_kernel_of_several_classes_has_its_floats_averaged_and_its_integers_kept():
    class Counter(extend.Learner):
        takes_classes = True

        def build(self, width):
            return Frequencies(np.zeros(1, np.int32), np.zeros((2, self.class_count), order="F"), np.zeros(3))

    y, learner = np.digitize(Y, [2, 4]), of.Averaged(Counter(loss="softmax"))
    of.evaluate(learner, X, y)
    logs = np.log(1 + np.cumsum(np.eye(3)[y], axis=0))
    np.testing.assert_allclose(learner.decision_function(X[:1])[0] + len(y), logs.mean(axis=0))
    assert not hasattr(learner, "coef_")


class Summing(Descent):
    def coefficients(self):
        return self.weights / self.steps[0], 0.0


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (lambda width: Summing(0.1, 0.5, np.ones(1), np.zeros(width)), "keep the weights themselves"),
        (lambda width: Summing(0.1, 0.5, np.ones(1, int), np.zeros(width)), "keep the weights themselves"),
        (lambda width: Descent(0.1, 0.5, np.zeros(1, np.float32), np.zeros(width)), "Descent.steps to be"),
    ],
)
def test_arrays_whose_mean_is_not_the_mean_model_are_refused(kernel, message):
    with pytest.raises(TypeError, match=message):
        of.evaluate(of.Averaged(built_by(kernel)), X, Y)


def test_a_function_trains_by_its_numerical_slope():
    learner = of.OGD(loss=lambda score, y: (score - y) ** 2)
    np.testing.assert_allclose(of.evaluate(learner, X, Y).current, ref.loss_pairs(ref.OGD(4), X, Y)[0], atol=1e-6)


def test_a_function_of_several_scores_trains_like_softmax():
    def cross_entropy(scores, y):
        return math.log(np.exp(scores).sum()) - scores[y]

    y = np.digitize(Y, [2, 4])
    found = of.evaluate(of.OGD(loss=cross_entropy, classes=3, learning_rate=0.1), X, y).current
    expected = ref.loss_pairs(ref.OGD(4, loss="softmax", classes=3, learning_rate=0.1), X, y)[0]
    np.testing.assert_allclose(found, expected, atol=1e-7)


def test_a_metric_sees_only_real_rows_and_its_exception_names_the_row():
    y, learner, estimator = Y.copy(), of.OGD(metric=relative_error), of.SlidingWindow(50)
    y[700] = 0
    with pytest.raises(ZeroDivisionError, match=r"(?s)no relative error.*at row 700"):
        of.evaluate(learner, X, y, estimator=estimator)
    assert learner.steps == estimator.steps == 700
    of.evaluate(learner, X[701:], y[701:], estimator=estimator)
    expected = ref.loss_pairs(ref.OGD(4), np.delete(X, 700, 0), np.delete(y, 700), metric=relative_error)[0]
    assert estimator.estimate == pytest.approx(expected[-50:].mean(), rel=1e-9)


def test_a_bad_row_is_found_before_a_later_exception():
    rows, y = X.copy(), Y.copy()
    rows[10, 2], y[20] = np.nan, 0
    with pytest.raises(ValueError, match="row 10: feature 2"):
        of.evaluate(of.OGD(metric=relative_error), rows, y)


def test_a_learners_exception_comes_through():
    y, learner, estimator = Y.copy(), Mine(), of.Prequential()
    y[600] = POISON
    with pytest.raises(KeyError, match="cannot learn at step 600"):
        of.evaluate(learner, X, y, estimator=estimator)
    assert learner.steps == estimator.steps == 601


def test_an_estimator_gives_estimates_and_intervals():
    traces = of.evaluate(Mine(), X, Y, estimator={"mine": Mean(), "built in": of.Prequential()})
    np.testing.assert_allclose(traces["mine"].estimate, traces["built in"].estimate)
    estimator = pickle.loads(pickle.dumps(traces["mine"].estimator))
    assert np.ptp(estimator.interval()) == pytest.approx(2 * 1.959964 / len(X) ** 0.5)


def test_an_estimators_exception_leaves_everything_at_one_row():
    y, learner, estimators = Y.copy(), Mine(), {"first": of.Prequential(), "second": Mean(most=1e4)}
    y[500] = 1e3
    with pytest.raises(OverflowError, match=r"(?s)too much.*at row 500"):
        of.evaluate(learner, X, y, estimator=estimators)
    with pytest.raises(OverflowError):
        estimators["second"].update(1e5, 1e5)
    assert learner.steps == estimators["first"].steps == estimators["second"].steps == 500
    assert estimators["second"]._engine.memory[0] / 500 == pytest.approx(estimators["first"].estimate)


def constant_learner(level):
    class Descent(NamedTuple):
        weights: np.ndarray

        def predict(self, row):
            return level

        def learn(self, row, y, weight, loss):
            pass

    class Mine(extend.Learner):
        def build(self, width):
            return Descent(np.zeros(1))

    return Mine()


def constant_estimator(level):
    class Mean(extend.Estimator):
        def __init__(self):
            super().__init__(state={})

        step = staticmethod(lambda state, memory, current, previous: level)

    return Mean()


def test_parts_of_one_name_and_shape_stay_apart_and_off_the_disk(monkeypatch):
    of.evaluate(of.OGD(), X, Y, estimator=of.Prequential())  # the loop's own helpers may be cached
    saved = []
    monkeypatch.setattr(numba.core.caching.Cache, "save_overload", lambda *args: saved.append(args))
    for k in 2.0, 3.0:
        trace = of.evaluate(
            constant_learner(k), X, Y, metric=lambda score, y, k=k: k * score, estimator=constant_estimator(-k)
        )
        assert (trace.current[-1], trace.estimate[-1]) == (k * k, -k)
    assert not saved


def test_registered_parts_are_saved(tmp_path):
    of.register("mine", Mine)
    of.register("relative error", relative_error)
    learner = Mine(rate=0.1)
    of.evaluate(learner, X, Y)
    of.save([learner, extend.Loss(relative_error, step=0.1)], tmp_path / "parts")
    loaded, loss = of.load(tmp_path / "parts")
    assert (loaded.rate, loaded.steps, loss.value, loss.step) == (0.1, len(X), relative_error, 0.1)


def test_a_two_class_function_must_know_the_positive_label():
    for learner, metric in (of.OGD(loss="hinge", metric=relative_error), None), (of.OGD(loss="hinge"), relative_error):
        with pytest.raises(ValueError, match=r"classes=\[negative, positive\]"):
            of.evaluate(learner, X[:2], ["yes", "no"], metric=metric)


@pytest.mark.parametrize(
    ("function", "message"),
    [(lambda a, b: pickle.dumps(a), "cannot be compiled"), (lambda a, b: None, "return a number"), (max, "def or")],
)
def test_a_function_that_will_not_do_is_refused_at_once(function, message):
    with pytest.raises(TypeError, match=message):
        of.OGD(loss=function)


SHARED = np.zeros(4)


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (lambda: Descent(0.1, 0.5, np.zeros(1), SHARED), "a new array for weights"),
        (lambda: Descent(0.1, 0.5, [0.0], np.zeros(4)), "only numbers, arrays"),
        (lambda: np.zeros(4), "must return a NamedTuple"),
    ],
)
def test_a_kernel_that_cannot_be_rolled_back_is_refused(kernel, message):
    class Faulty(Mine):
        def build(self, width):
            return kernel()

    with pytest.raises(TypeError, match=message):
        of.evaluate(Faulty(), X, Y)


def test_sound_parts_pass_the_check():
    logistic = extend.Loss(lambda s, y: math.log1p(math.exp(-y * s)), task="binary")
    for part in Mine(), Mean(), relative_error, logistic, of.OGD(), of.Oeuvre(), "softmax":
        extend.check(part)


class Counting(NamedTuple):
    count: np.ndarray

    def predict(self, row):
        self.count[0] += 1
        return self.count[0]

    def learn(self, row, y, weight, loss):
        pass


class Overrunning(Counting):
    def predict(self, row):
        return self.count[len(row)]


def built_by(make):
    return type("Faulty", (Mine,), {"build": lambda self, width: make(width), "takes_sparse": False})()


class Forgetful(Mine):
    def __init__(self, size=3):
        super().__init__()


class Doubling(Mean):
    step = staticmethod(lambda state, memory, current, previous: 2 * current)


class Spilling(Mean):
    step = staticmethod(lambda state, memory, current, previous: memory[1])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (Forgetful, "keep its argument in self.size"),
        (lambda: built_by(lambda width: Counting(np.zeros(1))), "predict must .* change nothing"),
        (lambda: built_by(lambda width: Overrunning(np.zeros(1))), "IndexError"),
        (lambda: built_by(lambda width: Descent(0.1, 0.5, np.zeros(1), np.zeros(1))), "a value for each feature"),
        (lambda: built_by(lambda width: Descent(0.1, 0.5, np.zeros(1), rng.random(width))), "same numbers"),
        (lambda: Mine(power=0.0), "as fast as it says"),
        (lambda: Mine(rate=0.0), "always had the same loss"),
        (Doubling, "its estimate was 0.5"),
        (Spilling, "IndexError"),
        (lambda: extend.Loss(lambda s, y: (s - y) ** 2, slope=lambda s, y: s - y), "must be its derivative"),
        (lambda: lambda s, y: math.log(s), "finite for any score"),
    ],
)
def test_the_check_finds_each_fault(make, message):
    with pytest.raises(extend.ContractError, match=message):
        extend.check(make())
