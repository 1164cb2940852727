"""The one-pass kernels for dense rows, on streams that reach their shortcuts and the limits of those shortcuts."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pytest

import oeuvre_fast as of
from oeuvre_fast import reference as ref

ROWS, LATE = 1700, 1400  # by then a scale is held for over 20 rows


def plain(X, rng):
    return X + np.arange(X.shape[1])


def outliers(X, rng):
    """From just under the clip of 8 to far beyond it, alone and in neighbouring rows."""
    rows = [3, 600, 1100, 1101, 1200, 1279, 1280, 1535, 1536, 1650, ROWS - 1]
    X[rows, rng.integers(X.shape[1], size=len(rows))] = [50, -30, 7.5, 9, -12, 40, -300, 8.5, 1e4, -1e6, 20]
    return X


def idle_columns(X, rng):
    """Constant, zero, rare, constant until late, constant from early on, and one-hot."""
    X[:, 0], X[:, 1], X[:, 2] = 3.25, 0, rng.random(ROWS) < 0.003
    X[:LATE, 3], X[20:, 4] = -1, 0
    X[:, -4:] = np.eye(4)[rng.choice(4, ROWS, p=[0.9, 0.08, 0.018, 0.002])]
    return X


def wild_scales(X, rng):
    return (X + 2) * np.geomspace(1e-100, 1e40, X.shape[1])


def late_shift(X, rng):
    X[LATE:] = X[LATE:] * np.geomspace(1e-3, 1e3, X.shape[1]) + 5
    return X


def as_drawn(X, rng):
    return X


def mostly_zero(X, rng):
    return X * (rng.random(X.shape) < 0.2)


class Case(NamedTuple):
    make: Callable
    reference: Callable
    width: int
    features: Callable
    settings: dict

    def stream(self, weighted):
        rng = np.random.default_rng(11)
        X = rng.normal(size=(ROWS, self.width))
        y = X @ rng.normal(size=self.width) / np.sqrt(self.width) + 0.3 + 0.5 * rng.normal(size=ROWS)
        if classes := self.settings.get("classes"):
            y = y.argsort().argsort() * classes // ROWS
        elif self.settings.get("loss") == "logistic":
            y = np.sign(y)
        weights = rng.choice([0.0, 0.5, 1.0, 2.0], ROWS, p=[0.1, 0.3, 0.3, 0.3])
        weights[:2] = weights[1500:1520] = 0
        return self.features(X, rng), y, weights if weighted else None


def standardised(width, features, **settings):
    return Case(
        lambda: of.Standardised(of.OGD(**settings)),
        lambda: ref.Standardised(ref.OGD(width, **settings), width, target="loss" not in settings),
        width,
        features,
        settings,
    )


def standardised_average(width, features):
    """An inner learner that has no fast path takes the plain way."""
    return standardised(width, features)._replace(
        make=lambda: of.Standardised(of.Averaged(of.OGD())),
        reference=lambda: ref.Standardised(ref.Averaged(ref.OGD(width)), width, target=True),
    )


def ftrl(width, features, **settings):
    return Case(lambda: of.FTRL(**settings), lambda: ref.FTRL(width, **settings), width, features, settings)


def entropic(width, features, **settings):
    settings = {"radius": 3.0, "signed": True} | settings
    return Case(
        lambda: of.OMD(mirror="entropic", **settings),
        lambda: ref.ExponentiatedGradient(width, **settings),
        width,
        features,
        settings,
    )


def softmax(width, features, classes, **settings):
    settings |= {"loss": "softmax", "classes": classes}
    return Case(lambda: of.OGD(**settings), lambda: ref.OGD(width, **settings), width, features, settings)


CASES = {
    "scaled, one feature": standardised(1, plain),
    "scaled, one vector": standardised(8, plain),
    "scaled, outliers": standardised(13, outliers),
    "scaled, outliers, logistic": standardised(16, outliers, loss="logistic"),
    "scaled, idle columns": standardised(17, idle_columns),
    "scaled, idle columns, logistic, l2": standardised(24, idle_columns, loss="logistic", l2=0.01),
    "scaled, wild scales": standardised(15, wild_scales),
    "scaled, late shift": standardised(9, late_shift),
    "scaled, ball": standardised(32, late_shift, l2=0.05, radius=0.4),
    "scaled, ball, logistic": standardised(7, outliers, loss="logistic", radius=0.5, fit_intercept=False),
    "scaled, heavy l2": standardised(11, plain, learning_rate=0.01, power=0, l2=60.0),
    "scaled average, outliers": standardised_average(13, outliers),
    "scaled average, idle columns": standardised_average(16, idle_columns),
    "ftrl": ftrl(32, as_drawn),
    "ftrl, penalties": ftrl(13, mostly_zero, learning_rate=0.2, l1=8.0, l2=0.5),
    "ftrl, idle columns, no beta": ftrl(16, idle_columns, learning_rate=0.1, beta=0.0, fit_intercept=False),
    "ftrl by loss": ftrl(13, mostly_zero, loss="logistic")._replace(
        make=lambda: of.FTRL(loss="logistic", learning_rate="by_loss"),
        reference=lambda: ref.FTRL(13, loss="logistic", learning_rate=0.85, beta=0.25, relative=True),
    ),
    "ftrl, classes": ftrl(6, mostly_zero, loss="softmax", classes=11, l1=0.5, l2=0.1),
    "scaled ftrl, outliers": standardised(13, outliers)._replace(
        make=lambda: of.Standardised(of.FTRL()), reference=lambda: ref.Standardised(ref.FTRL(13), 13, target=True)
    ),
    "scaled softmax, outliers": standardised(13, outliers, loss="softmax", classes=5),
    "entropic": entropic(32, as_drawn),
    "entropic, part of a vector": entropic(3, mostly_zero),
    "entropic, simplex": entropic(9, as_drawn, signed=False, radius=1.0, learning_rate=0.5),
    # A small radius keeps the gradients' signs, so the exponents grow far past the range of exp.
    "entropic, large steps": entropic(13, as_drawn, radius=0.02, learning_rate=3.0, power=0, fit_intercept=False),
    "entropic, large steps, simplex": entropic(
        16, as_drawn, signed=False, radius=0.02, learning_rate=3.0, power=0, fit_intercept=False
    ),
    "softmax": softmax(32, as_drawn, 5),
    "softmax, one vector of classes": softmax(3, as_drawn, 8),
    "softmax, ball": softmax(13, mostly_zero, 9, l2=0.01, radius=1.0),
    "softmax, heavy l2": softmax(6, as_drawn, 19, learning_rate=0.01, power=0, l2=60.0),
}


WEIGHTED = [
    "scaled, outliers",
    "scaled, idle columns, logistic, l2",
    "scaled, ball",
    "scaled average, outliers",
    "ftrl, penalties",
    "ftrl by loss",
    "ftrl, classes",
    "entropic, large steps",
    "softmax, ball",
]
STREAMS = [(name, False) for name in CASES] + [(name, True) for name in WEIGHTED]


@pytest.mark.parametrize(("name", "weighted"), STREAMS)
def test_equals_the_reference(name, weighted):
    case = CASES[name]
    (X, y, weights), learner, model = case.stream(weighted), case.make(), case.reference()
    trace = of.evaluate(learner, X, y, sample_weight=weights, estimator=of.Prequential())
    expected = ref.loss_pairs(model, X, y, weights=weights)
    np.testing.assert_allclose([trace.current, trace.previous], expected, rtol=1e-9, atol=1e-11)
    np.testing.assert_allclose(learner.decision_function(X[-20:]), [model.predict(x) for x in X[-20:]], 1e-9, 1e-11)


CUTS = {
    "single rows": [*range(20), *range(990, 1300)],
    "16 rows": range(0, ROWS, 16),
    "uneven": [0, 1, 2, 2, 9, 264, 520, 777, 999, 1000, 1001, 1101, 1280, 1510, 1537, ROWS - 1],
}


@pytest.mark.filterwarnings("ignore::oeuvre_fast.DependenceWarning")
@pytest.mark.parametrize("cuts", CUTS)
@pytest.mark.parametrize(("name", "weighted"), STREAMS)
def test_cutting_and_saving_change_no_bit(name, cuts, weighted, tmp_path):
    case = CASES[name]
    (X, y, weights), whole = case.stream(weighted), case.make()
    expected = of.evaluate(whole, X, y, sample_weight=weights)
    learner, estimator, traces = case.make(), of.BlendedOeuvre(), []
    for start, stop in pairwise([*CUTS[cuts], ROWS]):
        part = weights[start:stop] if weighted else None
        traces.append(of.evaluate(learner, X[start:stop], y[start:stop], sample_weight=part, estimator=estimator))
        if stop in (1101, 1280):
            learner.decision_function(X[:1])
            of.save((learner, estimator), tmp_path / "saved")
            learner, estimator = of.load(tmp_path / "saved")
    for column in "current", "previous", "estimate":
        np.testing.assert_array_equal(np.concatenate([getattr(t, column) for t in traces]), getattr(expected, column))
    np.testing.assert_array_equal(learner.coef_, whole.coef_)
    np.testing.assert_array_equal(learner.intercept_, whole.intercept_)


@pytest.mark.parametrize("classes", [3, 11])
def test_softmax_takes_scores_beyond_the_range_of_exp(classes):
    case = softmax(6, as_drawn, classes)
    (X, y, _), learner, model = case.stream(False), case.make(), case.reference()
    X[LATE::20] *= 1e4
    trace = of.evaluate(learner, X, y, estimator=of.Prequential())
    np.testing.assert_allclose([trace.current, trace.previous], ref.loss_pairs(model, X, y), rtol=1e-9, atol=1e-11)
    assert trace.current.max() > 1000


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e200])
def test_a_late_bad_row_leaves_no_mark_on_the_scaler(value):
    case = CASES["scaled, outliers"]
    (X, y, _), learner, clean = case.stream(False), case.make(), case.make()
    expected = of.evaluate(clean, np.delete(X, LATE, 0), np.delete(y, LATE), estimator=of.Prequential())
    X[LATE, -1] = value
    with pytest.raises(ValueError, match=f"row {LATE}: feature 12 "):
        of.evaluate(learner, X, y, estimator=of.Prequential())
    rest = of.evaluate(learner, X[LATE + 1 :], y[LATE + 1 :], estimator=of.Prequential())
    np.testing.assert_array_equal([rest.current, rest.previous], [expected.current[LATE:], expected.previous[LATE:]])
    np.testing.assert_array_equal(learner.coef_, clean.coef_)
