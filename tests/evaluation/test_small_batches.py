"""Small batches of arrays take a short way to the kernel, which must change nothing."""

import gc
import pickle
import weakref

import numpy as np
import pytest

import oeuvre_fast as of
from oeuvre_fast.learners._lagged import LaggedModel

RNG = np.random.default_rng(0)
X = RNG.normal(size=(800, 5))
Y = X @ [1, -1, 0.5, 0, 2] + RNG.normal(size=800)
CASES = {
    "regression": (lambda: of.Standardised(of.OGD()), X, Y),
    "float32": (of.OGD, X.astype(np.float32), Y.astype(np.float32)),
    "booleans": (lambda: of.OGD(loss="logistic"), X, Y > 0),
    "the positive label the lower": (lambda: of.OGD(loss="logistic", classes=[7, 3]), X, np.where(Y > 0, 3, 7)),
    "several classes": (
        lambda: of.OGD(loss="softmax", classes=[5, -2, 9]),
        X,
        np.array([5, -2, 9])[X[:, :3].argmax(1)],
    ),
}


@pytest.fixture
def short_ways(monkeypatch):
    """Whether each batch that tried the short way was taken by it."""
    taken, advance = [], LaggedModel.advance_by
    monkeypatch.setattr(LaggedModel, "advance_by", lambda *given: taken.append(advance(*given)) or taken[-1])
    return taken


def in_batches(learner, X, y, size=16, **more):
    return [of.evaluate(learner, X[i : i + size], y[i : i + size], **more) for i in range(0, len(y), size)]


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("size", [1, 16, 256])
def test_they_give_the_numbers_of_one_call(case, size, short_ways):
    make, X, y = CASES[case]
    whole, cut, estimators = make(), make(), {"blend": of.BlendedOeuvre(), "window": of.SlidingWindow(50)}
    expected = of.evaluate(whole, X, y, estimator={"blend": of.BlendedOeuvre(), "window": of.SlidingWindow(50)})
    traces = in_batches(cut, X, y, size, estimator=estimators)
    assert sum(short_ways) >= len(traces) - 3
    for name, trace in expected.items():
        for column in "step", "current", "previous", "estimate":
            assert np.array_equal(
                np.concatenate([getattr(one[name], column) for one in traces]), getattr(trace, column)
            )
    assert (
        np.array_equal(cut.coef_, whole.coef_)
        and estimators["blend"].interval() == expected["blend"].estimator.interval()
    )


def test_weights_predictions_and_copies_may_come_between_them():
    weight = np.ones(800)
    weight[400:416] = 2
    runs = []
    for convert in np.asarray, np.ndarray.tolist:  # a list goes the long way
        learner, estimator = of.OGD(), of.Oeuvre()
        for i in range(0, 800, 16):
            rows = slice(i, i + 16)
            of.evaluate(
                learner,
                X[rows],
                convert(Y[rows]),
                estimator=estimator,
                sample_weight=weight[rows] if i == 400 else None,
            )
            runs.append((estimator.estimate, *learner.predict(X[:1])))
            if i == 608:
                learner, estimator = pickle.loads(pickle.dumps((learner, estimator)))
    assert runs[:50] == runs[50:]


def spoilt(values, value):
    values = values.astype(np.float64)
    values[101] = value
    return values


@pytest.mark.parametrize(
    ("settings", "X", "y", "limits", "message"),
    [
        ({}, spoilt(X, np.nan), Y, None, "feature 0 is NaN"),
        ({"loss": "logistic", "metric": "error_rate"}, spoilt(X, np.inf), Y > 0, None, "feature 0 is infinite"),
        ({}, X, spoilt(Y, np.nan), None, "y is NaN"),
        ({"loss": "logistic"}, X, spoilt(Y > 0, 2), None, "the label 2.0 is not among"),
        ({}, X, spoilt(Y, 1000), (0, 500), "outside loss_range"),
    ],
)
def test_a_bad_row_is_named_and_those_before_it_are_kept(settings, X, y, limits, message, short_ways):
    learner, estimator, before = of.OGD(**settings), of.Oeuvre(loss_range=limits), of.OGD(**settings)
    with pytest.raises(ValueError, match=f"row 5: .*{message}") as caught:
        in_batches(learner, X, y, estimator=estimator)
    assert short_ways == [True] * 5 + [False] and len(caught.value.trace) == 5
    assert estimator.estimate == of.evaluate(before, X[:101], y[:101], estimator=of.Oeuvre()).estimate[-1]
    assert np.array_equal(learner.coef_, before.coef_)


@pytest.mark.parametrize(("row", "named"), [(405, 5), (415, -1)])
def test_a_wild_value_is_named_by_its_row(row, named):
    wild = X.copy()
    wild[row, 2] = 1e9
    with pytest.warns(of.WildValueWarning) as caught:
        in_batches(of.Standardised(of.OGD()), wild, Y, estimator=of.Prequential())
    assert [(one.message.row, one.message.feature, one.message.value) for one in caught] == [(named, 2, 1e9)]


def test_a_learner_is_freed_as_soon_as_it_is_dropped():
    gc.disable()
    try:
        in_batches(learner := of.OGD(), X, Y, estimator=of.Oeuvre())
        weights = weakref.ref(learner._engine.model)
        del learner
        assert weights() is None
    finally:
        gc.enable()
