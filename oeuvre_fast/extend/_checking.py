"""`check`: whether a user's part keeps the contract that the loop relies on."""

import contextlib
import copy
import warnings
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from oeuvre_fast import losses
from oeuvre_fast._core.component import clone
from oeuvre_fast._core.errors import DependenceWarning
from oeuvre_fast._inputs.classes import Classes, Label
from oeuvre_fast._inputs.columns import UserColumn, UserData, read_only
from oeuvre_fast._inputs.features import Features
from oeuvre_fast._jit.cache import specialise
from oeuvre_fast._jit.compose import is_built_in, with_bounds_checked
from oeuvre_fast._jit.rows import Row, SparseRow
from oeuvre_fast.estimators._base import Estimator
from oeuvre_fast.estimators._means import Prequential
from oeuvre_fast.estimators._rate_rule import as_rate
from oeuvre_fast.evaluation import evaluate
from oeuvre_fast.extend import _parts as own
from oeuvre_fast.extend._parts import OwnSettings
from oeuvre_fast.kernels._contracts import Differentiable, LearnerKernel, LossKernel, Score, Scores, slope
from oeuvre_fast.kernels._scoring import value
from oeuvre_fast.learners._base import Learner, LearnerEngine, Wrapper
from oeuvre_fast.learners._ogd import OGD
from oeuvre_fast.learners._rollback import arrays_of

# How a check reports a broken rule.


class ContractError(AssertionError):
    """A part breaks a rule that the loop relies on."""


@contextlib.contextmanager
def rule(text: str) -> Iterator[None]:
    """A block in which any error means that this rule is broken."""
    try:
        yield
    except Exception as error:
        cause = str(error) if isinstance(error, ContractError) else f"{type(error).__name__}: {error}"
        raise ContractError(f"{text}. {cause}") from error


def require(holds: bool | np.bool_, otherwise: str) -> None:
    if not holds:
        raise ContractError(otherwise)


def require_same(found: np.ndarray, expected: np.ndarray, otherwise: str) -> None:
    require(np.array_equal(found, expected), otherwise)


def check(part: object, X: UserData = None, y: UserData = None) -> None:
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


# The made-up stream that the checks try a part on.

_ROWS, _WIDTH = 20_000, 5
_CUTS = 0, 1, 2, 9, 300, 700  # where a stream is cut, into pieces both shorter and longer than a tile


def _trial_stream(task: str, classes: list[Label] | None) -> tuple[np.ndarray, np.ndarray | None]:
    """X and y for this task: a linear target with noise, cut into equally common classes if need be."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(_ROWS, _WIDTH))
    y = X @ rng.normal(size=_WIDTH) / _WIDTH**0.5 + rng.normal(size=_ROWS) / 2
    if task == losses.NO_TARGET:
        return rng.random(X.shape), None
    if task == losses.REGRESSION:
        return X, y
    labels = np.array(classes or range(2 if task == losses.BINARY else 3), object)
    return X, labels[y.argsort().argsort() * len(labels) // _ROWS]


# The rules that a loss must keep.

_TRIALS = 200
_NUDGE = 1e-6  # of a score, for a central difference
_RELATIVE_ERROR, _ABSOLUTE_ERROR = 1e-3, 1e-6  # that are allowed between that and the slope


def _value_and_slope(loss: LossKernel, score: Score, y: float) -> tuple[float, Score]:
    return value(loss, score, y), slope(loss, score, y)


def _check_loss(given: losses.LossLike, y: UserData) -> None:
    with rule("A loss must compile"):
        loss = losses.as_loss(given)
    rng, several = np.random.default_rng(0), loss.task == losses.MULTICLASS
    usual = {losses.BINARY: [-1, 1], losses.MULTICLASS: range(3)}.get(loss.task, rng.normal(size=_TRIALS))
    targets = rng.choice(np.array(usual if y is None else y, float), _TRIALS)
    width = int(targets.max()) + 2 if several else 1
    if not isinstance(loss.kernel, Differentiable):
        return
    call = specialise(_value_and_slope, loss.kernel, Scores(np.zeros(width)) if several else 0.0, 0.0)

    def at(scores: np.ndarray, target: float) -> tuple[float, np.ndarray]:
        scores = scores.copy()
        found, gradient = call(loss.kernel, Scores(scores) if several else float(scores[0]), target)
        return found, scores if several else np.array([gradient])

    for scores, target in zip(rng.normal(size=(_TRIALS, width)), targets.tolist(), strict=True):
        place = f"at the score {scores.squeeze().round(3)} and the target {target:.3g}"
        with rule("A loss must be finite for any score"):
            found, gradient = at(scores, target)
            require(np.isfinite(found), f"It is {found} {place}")
        with rule("A loss's slope must be its derivative in the score"):
            nudges = _NUDGE * np.eye(width)
            differences = np.array([at(scores + h, target)[0] - at(scores - h, target)[0] for h in nudges])
            expected = differences / (2 * _NUDGE)
            close = np.allclose(gradient, expected, rtol=_RELATIVE_ERROR, atol=_ABSOLUTE_ERROR * (1 + abs(found)))
            require(close, f"It is {gradient.squeeze().round(4)}, not {expected.squeeze().round(4)}, {place}")


# The rules that a learner must keep.

_ROWS_WITH_BOUNDS_CHECKED = 300  # each is a call from Python
_FEWEST_STEPS_FOR_RATE = 3000
_EARLY_TO_LATE = 20  # the late steps, which are the last two thirds, are compared with steps this many times earlier
_RATE_SLACK = 0.3  # in the exponent


def _check_learner(given: Learner, X: UserData, y: UserData) -> None:
    with rule("A learner must be rebuilt from the arguments of its __init__"):
        learner = clone(given)
        engine = learner._engine
        if X is None:
            X, y = _trial_stream(engine.traits.loss.task, given.classes)
    X, y = np.ascontiguousarray(X, np.float64), None if y is None else np.asarray(y)

    def run(learner: Learner, rows: UserData, start: int, stop: int) -> np.ndarray:
        trace = evaluate(learner, rows[start:stop], None if y is None else y[start:stop], estimator=Prequential())
        return np.array([trace.current, trace.previous])

    def new() -> Learner:
        fresh = clone(given)
        if engine.classes and engine.shape_for(0).classes:  # as if the first call had held every class
            fresh._engine.classes = Classes.declared(engine.classes.labels)
        return fresh

    with rule("A learner must build a kernel"):
        model = engine.begin(Features(X), None if y is None else UserColumn("y", y))
    _check_kernel(engine.build(model.shape), engine, X, y)
    with rule("A learner must get through the stream"):
        whole = run(learner, X, 0, len(X))
    end = min(len(X), _CUTS[-1])
    with rule("A learner must give the same numbers for the same rows"):
        expected = run(new(), X, 0, end)
        require_same(expected, whole[:, : expected.shape[1]], "Seed whatever is random, and keep the seed in an array")
    with rule("Cutting the stream, predicting and copying must change nothing"):
        resumed, pieces = new(), []
        for start, stop in pairwise(min(end, cut) for cut in _CUTS):
            pieces.append(run(resumed, X, start, stop))
            resumed.decision_function(X[:3])
            resumed = copy.deepcopy(resumed)
        require_same(np.hstack(pieces), expected, "Keep all that is learnt in arrays whose names are not scratch...")
    if engine.traits.takes_sparse and not isinstance(given, Wrapper):
        with rule("A learner that takes sparse rows must give the same losses for them"):
            from scipy.sparse import csr_array

            thinned = X[:end] * (np.random.default_rng(0).random(X[:end].shape) < 0.5)
            sparse, dense = run(new(), csr_array(thinned), 0, end), run(new(), thinned, 0, end)
            require(np.allclose(sparse, dense, rtol=1e-6), "They differ from those of the same rows made dense")
    if hasattr(model.kernel, "coefficients"):
        with rule("A kernel's coefficients must give its scores"):
            scores = X[:end] @ learner.coef_.T + learner.intercept_
            require(np.allclose(scores, learner.decision_function(X[:end])), "X @ coef_ + intercept_ differs")
    _check_rate(learner, abs(whole[0] - whole[1]))


def _check_kernel(kernel: LearnerKernel, engine: LearnerEngine, X: np.ndarray, y: np.ndarray | None) -> None:
    """Call the kernel's own methods with every index checked, before the loop calls them with none."""
    loss, classes = engine.traits.loss.kernel, engine.shape_for(0).classes
    if is_built_in(type(kernel)):
        return
    targets = np.zeros(len(X)) if y is None else y if engine.classes is None else engine.encode(y, 0)[0]
    dense = [read_only(x) for x in X[:_ROWS_WITH_BOUNDS_CHECKED]]
    formats: list[Sequence[Row]] = [dense]
    if engine.traits.takes_sparse:
        formats.append([SparseRow(np.arange(len(x), dtype=np.int32)[1:], x[1:]) for x in dense])
    for rows in formats:
        with rule("A kernel's methods must compile, and must not change the row"):
            predict = with_bounds_checked(type(kernel).predict, self=kernel, row=rows[0])
            learn = with_bounds_checked(type(kernel).learn, self=kernel, row=rows[0], y=0.0, weight=1.0, loss=loss)
        for row, target in zip(rows, targets, strict=False):
            before = [array.tobytes() for array in arrays_of(kernel).values()]
            with rule("predict must give a score, and change nothing"):
                score = predict(kernel, row)
                shape = np.shape(score.values if isinstance(score, Scores) else score)
                require(score is not None and shape == ((classes,) if classes else ()), f"It gave {score!r}")
                after = [array.tobytes() for array in arrays_of(kernel).values()]
                require(after == before, "It changed an array whose name is not scratch...")
            with rule("learn must take any row"):
                learn(kernel, row, float(target), 1.0, loss)


def _check_rate(learner: Learner, changes: np.ndarray) -> None:
    with rule("A learner must learn, and its stability must fall as fast as it says"):
        require(changes.any(), "The current and the previous model always had the same loss")
        try:
            rate = as_rate(learner.stability)
        except NotImplementedError:
            return
        if (count := len(changes)) >= _FEWEST_STEPS_FOR_RATE:
            early = np.arange(count // (3 * _EARLY_TO_LATE), count // _EARLY_TO_LATE)
            late = np.arange(count // 3, count)
            first, last = (np.mean([changes[t] / rate(int(t) + 1) for t in steps]) for steps in (early, late))
            rise = f"|current - previous|, over the rate, rose from {first:.3g} to {last:.3g}"
            require(last <= first * _EARLY_TO_LATE**_RATE_SLACK, rise)


# The rules that an estimator must keep.

_STEADY_LOSS, _MOST_ERROR = 0.25, 0.01


def _check_estimator(given: Estimator) -> None:
    trace = evaluate(OGD(), *_trial_stream(losses.REGRESSION, None), estimator=Prequential())
    current, previous = trace.current, trace.previous
    with rule("An estimator must be rebuilt from the arguments of its __init__"):
        whole, cut, probe = clone(given), clone(given), clone(given)
    with rule("An estimator must take any losses, and stay within its memory"):
        if isinstance(probe, own.Estimator):
            engine = probe._engine
            state, memory = engine.state, engine.memory
            step = with_bounds_checked(type(probe).step, state=state[0], memory=memory, current=0.0, previous=0.0)
            for pair in zip(current.tolist(), previous.tolist(), strict=True):
                step(state[0], memory, *pair)
        expected = whole.update_many(current, previous).estimate
    with rule("Cutting the stream and copying must change nothing"):
        for start, stop in pairwise(_CUTS):
            found = cut.update_many(current[start:stop], previous[start:stop]).estimate
            require_same(found, expected[start:stop], "Keep all that is learnt in the state or the memory")
            cut = copy.deepcopy(cut)
    with rule("An estimator must find a loss that never changes"):
        steady = np.full(_ROWS, _STEADY_LOSS)
        level = clone(given).update_many(steady, steady).estimate[-1]
        cause = f"After {_ROWS:,} losses of {_STEADY_LOSS}, its estimate was {level:.3g}"
        require(abs(level - _STEADY_LOSS) < _MOST_ERROR, cause)
