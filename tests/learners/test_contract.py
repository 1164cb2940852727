"""What every learner must do. A new learner needs one line in CASES."""

import pickle
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pytest
from scipy import sparse

import oeuvre_fast as of
from oeuvre_fast import reference as ref

ROWS, WIDTH = 700, 11


class Case(NamedTuple):
    make: Any
    reference: Any  # a function of no arguments, giving a reference.Model
    targets: str = "numbers"  # or "signs", "classes" (0, 1 and 2), "none"
    sparse: bool = False
    batch: int = 1


def both(kind, reference, targets="numbers", sparse=False, extra=(), **settings):
    batch = settings.get("batch_size", 1)
    return Case(lambda: kind(**settings), lambda: reference(WIDTH, **settings, **dict(extra)), targets, sparse, batch)


def averaged(case, start=0):
    return case._replace(
        make=lambda: of.Averaged(case.make(), start=start),
        reference=lambda: ref.Averaged(case.reference(), start=start),
    )


CASES = {
    "ogd": both(of.OGD, ref.OGD),
    "ogd constant step": both(of.OGD, ref.OGD, learning_rate=0.01, power=0, fit_intercept=False),
    "ogd ball": both(of.OGD, ref.OGD, learning_rate=0.2, power=0.7, l2=0.1, radius=0.6),
    "ogd heavy l2": both(of.OGD, ref.OGD, learning_rate=0.01, power=0, l2=60.0),
    "ogd logistic": both(of.OGD, ref.OGD, "signs", loss="logistic", power=1.0),
    "ogd sparse": both(of.OGD, ref.OGD, "signs", True, loss="logistic", l2=0.01, radius=1.0),
    "softmax": both(of.OGD, ref.OGD, "classes", loss="softmax", classes=3),
    "softmax sparse": both(of.OGD, ref.OGD, "classes", True, loss="softmax", classes=11, l2=0.01, radius=1.0),
    "softmax heavy l2": both(
        of.OGD, ref.OGD, "classes", True, loss="softmax", classes=3, learning_rate=0.01, power=0, l2=60.0
    ),
    "omd euclidean": both(of.OMD, ref.OGD, radius=0.5),
    "omd signed": Case(
        lambda: of.OMD(mirror="entropic"), lambda: ref.ExponentiatedGradient(WIDTH, radius=WIDTH, signed=True)
    ),
    "omd simplex": Case(
        lambda: of.OMD(mirror="entropic", signed=False, learning_rate=2.0),
        lambda: ref.ExponentiatedGradient(WIDTH, radius=1, signed=False, learning_rate=2.0),
    ),
    "ftrl": both(of.FTRL, ref.FTRL, l1=2.0),
    "ftrl sparse": both(of.FTRL, ref.FTRL, "signs", True, loss="logistic", learning_rate=0.3, l1=1.0, l2=0.5),
    "ftrl one rate": Case(
        lambda: of.FTRL(per_coordinate=False, l1=3.0, l2=2.0),
        lambda: ref.DualAveraging(WIDTH, per_step=False, l1=3.0, l2=2.0),
    ),
    "rda": both(of.RDA, ref.DualAveraging, extra={"per_step": True}, l1=0.05, l2=0.01),
    "hedge": both(of.Hedge, ref.Hedge, "none"),
    "hedge on predictions": both(of.Hedge, ref.Hedge, loss="squared", learning_rate=0.05, power=0),
    "ftl": both(of.FTL, ref.FTL),
    "ftl no intercept": both(of.FTL, ref.FTL, ridge=0.01, fit_intercept=False),
    "mlp": both(of.MLP, ref.MLP),
    "mlp batches": both(of.MLP, ref.MLP, hidden=(9, 5), activation="tanh", batch_size=7, l2=0.01, seed=3),
    "mlp long batches": both(of.MLP, ref.MLP, batch_size=300, learning_rate=0.1),
    "mlp sparse": both(of.MLP, ref.MLP, "classes", True, loss="softmax", classes=3, hidden=(12, 8), batch_size=4),
    "standardised averaged": Case(
        lambda: of.Standardised(of.Averaged(of.OGD())),
        lambda: ref.Standardised(ref.Averaged(ref.OGD(WIDTH)), WIDTH, target=True),
    ),
    "standardised": Case(
        lambda: of.Standardised(of.OGD()), lambda: ref.Standardised(ref.OGD(WIDTH), WIDTH, target=True)
    ),
    "standardised softmax": Case(
        lambda: of.Standardised(of.OGD(loss="softmax", classes=3)),
        lambda: ref.Standardised(ref.OGD(WIDTH, loss="softmax", classes=3), WIDTH, target=False),
        "classes",
    ),
    "standardised sparse": Case(
        lambda: of.Standardised(of.FTRL(loss="logistic")),
        lambda: ref.Standardised(ref.FTRL(WIDTH, loss="logistic"), WIDTH, target=False, sparse=True),
        "signs",
        True,
    ),
}
CASES |= {
    "averaged sparse": averaged(both(of.OGD, ref.OGD, "signs", True, loss="logistic"), start=30),
    "averaged sparse ball": averaged(CASES["ogd sparse"]),
    "averaged softmax": averaged(CASES["softmax heavy l2"]),
    "averaged hedge": averaged(CASES["hedge"]),
    "averaged mlp": averaged(CASES["mlp batches"], start=5),
}


class Stream:
    def __init__(self, case):
        rng = np.random.default_rng(3)
        self.case = case
        self.X = rng.normal(size=(ROWS, WIDTH)) * (rng.random((ROWS, WIDTH)) < (0.25 if case.sparse else 1))
        signal = self.X @ rng.normal(size=WIDTH) / 3 + 0.3 + 0.5 * rng.normal(size=ROWS)
        targets = {"numbers": signal, "signs": np.sign(signal), "classes": np.digitize(signal, [0, 1]), "none": None}
        self.y = targets[case.targets]
        self.weights = rng.choice([0.0, 0.5, 1.0, 2.0], ROWS)

    def rows(self, start=0, stop=ROWS):
        X = self.X[start:stop]
        return sparse.csr_array(X) if self.case.sparse else X, None if self.y is None else self.y[start:stop]

    def scores(self, learner):
        return learner.decision_function(self.rows(0, 20)[0])


@pytest.fixture(params=CASES)
def case(request):
    return CASES[request.param]


@pytest.mark.parametrize("weighted", [False, True])
def test_equals_the_reference(case, weighted):
    stream, learner, model = Stream(case), case.make(), case.reference()
    weights = stream.weights if weighted else None
    trace = of.evaluate(learner, *stream.rows(), sample_weight=weights)
    expected = ref.loss_pairs(model, stream.X, stream.y, weights=weights, batch=case.batch)
    np.testing.assert_allclose([trace.current, trace.previous], expected, rtol=1e-9, atol=1e-12)
    np.testing.assert_allclose(stream.scores(learner), [model.predict(x) for x in stream.X[:20]], 1e-9, 1e-12)


def test_its_anchors_equal_the_reference_however_the_stream_is_cut_and_pickled(case):
    stream, learner, estimator, pieces = Stream(case), case.make(), of.BlendedOeuvre(anchored=True), []
    for start, stop in pairwise([0, 1, 8, 9, 40, 301, ROWS]):
        pieces.append(of.evaluate(learner, *stream.rows(start, stop), estimator=estimator).estimate)
        learner, estimator = pickle.loads(pickle.dumps((learner, estimator)))
    whole = of.evaluate(case.make(), *stream.rows(), estimator=of.BlendedOeuvre(anchored=True))
    current, previous, *anchors = ref.anchor_losses(case.reference(), stream.X, stream.y, batch=case.batch)
    np.testing.assert_array_equal(np.concatenate(pieces), whole.estimate)
    np.testing.assert_allclose(whole.estimate, ref.blended(current, previous, anchors).estimate, 1e-6, 1e-9)


def test_cutting_reading_and_pickling_change_nothing(case):
    stream, whole = Stream(case), case.make()
    expected = of.evaluate(whole, *stream.rows())
    learner, estimator, pieces = case.make(), of.BlendedOeuvre(), []
    cuts = [0, 1, 2, 2, 9, 40, 41, 301, 690, ROWS]
    for start, stop in pairwise(cuts):
        pieces.append(of.evaluate(learner, *stream.rows(start, stop), estimator=estimator).estimate)
        stream.scores(learner)
        learner, estimator = pickle.loads(pickle.dumps((learner, estimator)))
    np.testing.assert_array_equal(np.concatenate(pieces), expected.estimate)
    np.testing.assert_array_equal(stream.scores(learner), stream.scores(whole))


@pytest.mark.parametrize(("bad", "value"), [(0, np.nan), (1, np.inf), (333, np.nan), (ROWS - 1, -1e200)])
def test_the_stream_goes_on_after_a_bad_row(case, bad, value):
    stream, learner, estimator, clean = Stream(case), case.make(), of.BlendedOeuvre(), case.make()
    stream.X[bad, 4] = value
    with pytest.raises(ValueError, match=f"row {bad}: feature 4 is") as caught:
        of.evaluate(learner, *stream.rows(), estimator=estimator)
    rest = of.evaluate(learner, *stream.rows(bad + 1), estimator=estimator)

    stream.X, stream.y = np.delete(stream.X, bad, 0), None if stream.y is None else np.delete(stream.y, bad)
    expected = of.evaluate(clean, *stream.rows())
    assert caught.value.row == bad
    np.testing.assert_array_equal(np.append(caught.value.trace.estimate, rest.estimate), expected.estimate)
    np.testing.assert_array_equal(stream.scores(learner), stream.scores(clean))


def test_coefficients_give_the_scores(case):
    stream, learner = Stream(case), case.make()
    of.evaluate(learner, *stream.rows())
    if not hasattr(learner, "coef_"):
        pytest.skip("not a linear model")
    scores = stream.X[:20] @ learner.coef_.T + learner.intercept_
    np.testing.assert_allclose(scores, stream.scores(learner), rtol=1e-9, atol=1e-12)
