"""`check`: whether a user's part keeps the contract that the loop relies on."""

import contextlib
import copy
import warnings
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from oeuvre_fast import losses
from oeuvre_fast._core.component import clone
from oeuvre_fast._core.errors import DependenceWarning
from oeuvre_fast._inputs.columns import Column, read_only
from oeuvre_fast._inputs.features import Features
from oeuvre_fast._inputs.labels import ClassLabels
from oeuvre_fast._jit.cache import specialise
from oeuvre_fast._jit.compose import is_built_in
from oeuvre_fast._jit.own_code import with_bounds_checked
from oeuvre_fast._jit.rows import SparseRow
from oeuvre_fast.estimators._base import Estimator
from oeuvre_fast.estimators._fading import Prequential
from oeuvre_fast.estimators._stability import as_rate
from oeuvre_fast.evaluation import evaluate
from oeuvre_fast.extend import _estimator as own
from oeuvre_fast.extend._settings import OwnSettings
from oeuvre_fast.kernels._contracts import LearnerKernel, Scores, slope
from oeuvre_fast.kernels._scoring import value
from oeuvre_fast.learners._base import Learner, Wrapper
from oeuvre_fast.learners._engine import LearnerEngine
from oeuvre_fast.learners._ogd import OGD
from oeuvre_fast.learners._rollback import arrays_of

_ROWS, _WIDTH = 20_000, 5
_CUTS = 0, 1, 2, 9, 300, 700
_RATE_SLACK = 0.3  # in the exponent


class ContractError(AssertionError):
    """A part breaks a rule that the loop relies on."""


def check(part: Any, X: Any = None, y: Any = None) -> None:
    """Try a learner, loss, estimator or stream, and raise `ContractError` at the first rule that it breaks.

    Args:
        part: An object, or a plain function for a regression loss. It is left as it is.
        X: Dense rows for a learner, if it cannot take standard normal ones.
        y: Their targets; or for a loss, targets that it can take.
    """
    with warnings.catch_warnings(action="ignore", category=DependenceWarning):
        if isinstance(part, Learner):
            _check_learner(part, X, y)
        elif isinstance(part, Estimator):
            _check_estimator(part)
        elif isinstance(part, OwnSettings) and hasattr(part, "check"):  # a stream, which this package cannot import
            part.check()
        elif isinstance(part, str | losses.Loss) or (callable(part) and not isinstance(part, type)):
            _check_loss(part, y)
        else:
            raise TypeError(f"check takes a learner, loss or estimator, as an object and not a class; got {part!r}")


@contextlib.contextmanager
def _rule(text: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        cause = str(error) if isinstance(error, ContractError) else f"{type(error).__name__}: {error}"
        raise ContractError(f"{text}. {cause}") from error


def _require(holds: Any, otherwise: str) -> None:
    if not holds:
        raise ContractError(otherwise)


def _require_same(found: Any, expected: Any, otherwise: str) -> None:
    _require(np.array_equal(found, expected), otherwise)


def _made_up(task: str, classes: list[Any] | None) -> tuple[np.ndarray, Any]:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(_ROWS, _WIDTH))
    y = X @ rng.normal(size=_WIDTH) / _WIDTH**0.5 + rng.normal(size=_ROWS) / 2
    if task == losses.NO_TARGET:
        return rng.random(X.shape), None
    if task == losses.REGRESSION:
        return X, y
    labels = np.array(classes or range(2 if task == losses.BINARY else 3), object)
    return X, labels[y.argsort().argsort() * len(labels) // _ROWS]


def _check_learner(part: Learner, X: Any, y: Any) -> None:
    with _rule("A learner must be rebuilt from the arguments of its __init__"):
        learner, (X, y) = clone(part), _made_up(part._engine.loss.task, part.classes) if X is None else (X, y)
    engine = learner._engine
    X, y = np.ascontiguousarray(X, np.float64), None if y is None else np.asarray(y)

    def run(learner: Learner, rows: Any, start: int, stop: int) -> np.ndarray:
        trace = evaluate(learner, rows[start:stop], None if y is None else y[start:stop], estimator=Prequential())
        return np.array([trace.current, trace.previous])

    def new() -> Learner:
        fresh = clone(part)
        if isinstance(labels := engine.labels, ClassLabels):  # as if the first call had held every class
            fresh._engine.labels = ClassLabels(labels.known)
        return fresh

    with _rule("A learner must build a kernel"):
        model = learner._begin(Features(X), None if y is None else Column("y", y))
    _check_kernel(learner._build(model.shape), engine, X, y)
    with _rule("A learner must get through the stream"):
        whole = run(learner, X, 0, len(X))
    end = min(len(X), _CUTS[-1])
    with _rule("A learner must give the same numbers for the same rows"):
        expected = run(new(), X, 0, end)
        _require_same(expected, whole[:, : expected.shape[1]], "Seed whatever is random, and keep the seed in an array")
    with _rule("Cutting the stream, predicting and copying must change nothing"):
        resumed, pieces = new(), []
        for start, stop in pairwise(min(end, cut) for cut in _CUTS):
            pieces.append(run(resumed, X, start, stop))
            resumed.decision_function(X[:3])
            resumed = copy.deepcopy(resumed)
        _require_same(np.hstack(pieces), expected, "Keep all that is learnt in arrays whose names are not scratch...")
    if engine.traits.takes_sparse and not isinstance(part, Wrapper):
        with _rule("A learner that takes sparse rows must give the same losses for them"):
            from scipy.sparse import csr_array

            thinned = X[:end] * (np.random.default_rng(0).random(X[:end].shape) < 0.5)
            sparse, dense = run(new(), csr_array(thinned), 0, end), run(new(), thinned, 0, end)
            _require(np.allclose(sparse, dense, rtol=1e-6), "They differ from those of the same rows made dense")
    if hasattr(model.kernel, "coefficients"):
        with _rule("A kernel's coefficients must give its scores"):
            scores = X[:end] @ learner.coef_.T + learner.intercept_
            _require(np.allclose(scores, learner.decision_function(X[:end])), "X @ coef_ + intercept_ differs")
    _check_rate(learner, abs(whole[0] - whole[1]))


def _check_kernel(kernel: LearnerKernel, engine: LearnerEngine, X: np.ndarray, y: Any) -> None:
    """Call the kernel's own methods with every index checked, before the loop calls them with none."""
    loss, classes = engine.loss.kernel, engine.shape_for(0).classes
    if is_built_in(type(kernel)):
        return
    targets = np.zeros(len(X)) if y is None else y if engine.labels is None else engine.labels.encode(y, 0)[0]
    formats: list[list[Any]] = [[read_only(x) for x in X[:300]]]
    if engine.traits.takes_sparse:
        formats.append([SparseRow(np.arange(len(x), dtype=np.int32)[1:], x[1:]) for x in formats[0]])
    for rows in formats:
        with _rule("A kernel's methods must compile, and must not change the row"):
            predict = with_bounds_checked(type(kernel).predict, kernel, rows[0])
            learn = with_bounds_checked(type(kernel).learn, kernel, rows[0], 0.0, 1.0, loss)
        for row, target in zip(rows, targets, strict=False):
            before = [array.tobytes() for array in arrays_of(kernel).values()]
            with _rule("predict must give a score, and change nothing"):
                score = predict(kernel, row)
                shape = np.shape(score.values if isinstance(score, Scores) else score)
                _require(score is not None and shape == ((classes,) if classes else ()), f"It gave {score!r}")
                after = [array.tobytes() for array in arrays_of(kernel).values()]
                _require(after == before, "It changed an array whose name is not scratch...")
            with _rule("learn must take any row"):
                learn(kernel, row, float(target), 1.0, loss)


def _check_rate(learner: Learner, changes: np.ndarray) -> None:
    with _rule("A learner must learn, and its stability must fall as fast as it says"):
        _require(changes.any(), "The current and the previous model always had the same loss")
        try:
            rate = as_rate(learner.stability)
        except NotImplementedError:
            return
        if len(changes) >= 3000:
            early, late = np.arange(len(changes) // 60, len(changes) // 20), np.arange(len(changes) // 3, len(changes))
            first, last = (np.mean([changes[t] / rate(int(t) + 1) for t in steps]) for steps in (early, late))
            rise = f"|current - previous|, over the rate, rose from {first:.3g} to {last:.3g}"
            _require(last <= first * 20**_RATE_SLACK, rise)


def _check_estimator(part: Estimator) -> None:
    trace = evaluate(OGD(), *_made_up(losses.REGRESSION, None), estimator=Prequential())
    current, previous = trace.current, trace.previous
    with _rule("An estimator must be rebuilt from the arguments of its __init__"):
        whole, cut, probe = clone(part), clone(part), clone(part)
    with _rule("An estimator must take any losses, and stay within its memory"):
        if isinstance(probe, own.Estimator):
            state, memory, _ = probe._engine.arrays().values()
            step = with_bounds_checked(type(probe).step, state[0], memory, 0.0, 0.0)
            for pair in zip(current.tolist(), previous.tolist(), strict=True):
                step(state[0], memory, *pair)
        expected = whole.update_many(current, previous).estimate
    with _rule("Cutting the stream and copying must change nothing"):
        for start, stop in pairwise(_CUTS):
            found = cut.update_many(current[start:stop], previous[start:stop]).estimate
            _require_same(found, expected[start:stop], "Keep all that is learnt in the state or the memory")
            cut = copy.deepcopy(cut)
    with _rule("An estimator must find a loss that never changes"):
        level = clone(part).update_many(np.full(_ROWS, 0.25), np.full(_ROWS, 0.25)).estimate[-1]
        _require(abs(level - 0.25) < 0.01, f"After {_ROWS:,} losses of 0.25, its estimate was {level:.3g}")


def _value_and_slope(loss: Any, score: Any, y: float) -> Any:
    return value(loss, score, y), slope(loss, score, y)


def _check_loss(part: Any, y: Any) -> None:
    with _rule("A loss must compile"):
        loss = losses.as_loss(part)
    rng, several = np.random.default_rng(0), loss.task == losses.MULTICLASS
    usual = {losses.BINARY: [-1, 1], losses.MULTICLASS: range(3)}.get(loss.task, rng.normal(size=200))
    targets = rng.choice(np.array(usual if y is None else y, float), 200)
    size = int(targets.max()) + 2 if several else 1
    if not hasattr(loss.kernel, "slope"):
        return
    call = specialise(_value_and_slope, loss.kernel, Scores(np.zeros(size)) if several else 0.0, 0.0)

    def at(scores: np.ndarray, target: float) -> tuple[float, np.ndarray]:
        scores = scores.copy()
        found, gradient = call(loss.kernel, Scores(scores) if several else float(scores[0]), target)
        return found, scores if several else np.array([gradient])

    for scores, target in zip(rng.normal(size=(200, size)), targets.tolist(), strict=True):
        place = f"at the score {scores.squeeze().round(3)} and the target {target:.3g}"
        with _rule("A loss must be finite for any score"):
            found, gradient = at(scores, target)
            _require(np.isfinite(found), f"It is {found} {place}")
        with _rule("A loss's slope must be its derivative in the score"):
            nudges = 1e-6 * np.eye(size)
            expected = np.array([at(scores + h, target)[0] - at(scores - h, target)[0] for h in nudges]) / 2e-6
            close = np.allclose(gradient, expected, rtol=1e-3, atol=1e-6 * (1 + abs(found)))
            _require(close, f"It is {gradient.squeeze().round(4)}, not {expected.squeeze().round(4)}, {place}")
