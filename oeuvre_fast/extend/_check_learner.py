"""The rules that a learner must keep."""

import copy
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from oeuvre_fast._core.component import clone
from oeuvre_fast._inputs.classes import Classes
from oeuvre_fast._inputs.columns import Column, UserData, read_only
from oeuvre_fast._inputs.features import Features
from oeuvre_fast._jit.compose import is_built_in
from oeuvre_fast._jit.own_code import with_bounds_checked
from oeuvre_fast._jit.rows import Row, SparseRow
from oeuvre_fast.estimators._means import Prequential
from oeuvre_fast.estimators._rate_rule import as_rate
from oeuvre_fast.evaluation import evaluate
from oeuvre_fast.extend._rules import require, require_same, rule
from oeuvre_fast.extend._trial_data import CUTS, trial_stream
from oeuvre_fast.kernels._contracts import LearnerKernel, Scores
from oeuvre_fast.learners._base import Learner, LearnerEngine, Wrapper
from oeuvre_fast.learners._rollback import arrays_of

_ROWS_WITH_BOUNDS_CHECKED = 300  # each is a call from Python
_FEWEST_STEPS_FOR_RATE = 3000
_EARLY_TO_LATE = 20  # the late steps, which are the last two thirds, are compared with steps this many times earlier
_RATE_SLACK = 0.3  # in the exponent


def check_learner(given: Learner, X: UserData, y: UserData) -> None:
    with rule("A learner must be rebuilt from the arguments of its __init__"):
        learner = clone(given)
        engine = learner._engine
        if X is None:
            X, y = trial_stream(engine.loss.task, given.classes)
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
        model = learner._begin(Features(X), None if y is None else Column("y", y))
    _check_kernel(learner._build(model.shape), engine, X, y)
    with rule("A learner must get through the stream"):
        whole = run(learner, X, 0, len(X))
    end = min(len(X), CUTS[-1])
    with rule("A learner must give the same numbers for the same rows"):
        expected = run(new(), X, 0, end)
        require_same(expected, whole[:, : expected.shape[1]], "Seed whatever is random, and keep the seed in an array")
    with rule("Cutting the stream, predicting and copying must change nothing"):
        resumed, pieces = new(), []
        for start, stop in pairwise(min(end, cut) for cut in CUTS):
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
    loss, classes = engine.loss.kernel, engine.shape_for(0).classes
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
