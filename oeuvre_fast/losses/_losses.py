"""Losses and metrics. Each kernel has `value(score, y)` and, if one can train on it, `slope(score, y)`.

For two classes, y is -1 or 1. The formulas have no branches, so they serve lanes and numbers alike.
For several, y is the class's position, the score is `Scores`, and `slope` overwrites the scores with their slopes;
such a kernel is marked by having `takes_scores`.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from oeuvre_fast._core.component import Component, number, positive_or_none
from oeuvre_fast._jit.access import load, store
from oeuvre_fast._jit.compose import inline
from oeuvre_fast._jit.lanes import WIDTH, lane_numbers, lanes, largest, maximum, minimum, total, where
from oeuvre_fast._jit.own_code import class_loss_kernel, loss_kernel, name_of
from oeuvre_fast.kernels._maths import exp, logistic_slope, softplus

REGRESSION, BINARY, MULTICLASS, NO_TARGET = "regression", "binary", "multiclass", "no target"


class Loss(Component):
    """A loss's kernel, with what a learner must know about it.

    `_step` scales the default step size. It is about half the inverse of the loss's curvature.
    """

    name: str
    task: str
    _kernel: Any
    _step: float
    _is_users = False


class NamedLoss(Loss):
    def __init__(self, name: str, task: str | None = None) -> None:
        self.name, self.task = name, task if task in _NAMED[name] else next(iter(_NAMED[name]))
        self._kernel, self._step = _NAMED[name][self.task]


class Squared(NamedTuple):
    def value(self, score: Any, y: Any) -> Any:
        return (score - y) * (score - y)

    def slope(self, score: Any, y: Any) -> Any:
        return 2.0 * (score - y)


class Absolute(NamedTuple):
    def value(self, score: Any, y: Any) -> Any:
        return abs(score - y)

    def slope(self, score: Any, y: Any) -> Any:
        return where(score > y, 1.0, where(score < y, -1.0, 0.0))


class HuberKernel(NamedTuple):
    delta: float

    def value(self, score: Any, y: Any) -> Any:
        size = abs(score - y)
        inner = minimum(size, self.delta)
        return inner * (size - 0.5 * inner)

    def slope(self, score: Any, y: Any) -> Any:
        return minimum(maximum(score - y, -self.delta), self.delta)


class Logistic(NamedTuple):
    def value(self, score: Any, y: Any) -> Any:
        return softplus(-y * score)

    def slope(self, score: Any, y: Any) -> Any:
        return logistic_slope(score, y)


class Hinge(NamedTuple):
    def value(self, score: Any, y: Any) -> Any:
        return maximum(1.0 - y * score, 0.0)

    def slope(self, score: Any, y: Any) -> Any:
        return where(y * score <= 1.0, -y, 0.0)


class ErrorRate(NamedTuple):
    """A score of exactly 0 picks neither class, and counts as an error."""

    def value(self, score: Any, y: Any) -> Any:
        return where(y * score > 0.0, 0.0, 1.0)


@inline
def _own_and_rival(scores: Any, y: float) -> tuple[float, float]:
    """The score of class y, which is NaN unless all are finite, and the highest of the others."""
    own, rival = lanes(0.0), lanes(-math.inf)
    for k in range(0, len(scores), WIDTH):
        x, classes = load(scores, k), lane_numbers() + k
        own += x * (classes == y)
        rival = maximum(rival, where((classes < len(scores)) - (classes == y), x, -math.inf))
    score = total(own)
    return score + (score - score), largest(rival)


@inline
def _odds(scores: Any, k: int, top: float) -> Any:
    return where(lane_numbers() + k < len(scores), exp(load(scores, k) - top), 0.0)


class Softmax(NamedTuple):
    def takes_scores(self) -> None: ...

    def value(self, scores: Any, y: float) -> float:
        own, rival = _own_and_rival(scores.values, y)
        top, mass = maximum(own, rival), lanes(0.0)
        for k in range(0, len(scores.values), WIDTH):
            mass += _odds(scores.values, k, top)
        return math.log(total(mass)) + (top - own)

    def slope(self, scores: Any, y: float) -> None:
        own, rival = _own_and_rival(scores.values, y)
        top, mass = maximum(own, rival), lanes(0.0)
        for k in range(0, len(scores.values), WIDTH):
            odds = _odds(scores.values, k, top)
            store(scores.values, k, odds)
            mass += odds
        share = 1 / total(mass)
        for k in range(0, len(scores.values), WIDTH):
            store(scores.values, k, share * load(scores.values, k) - (lane_numbers() + k == y))


class ClassErrorRate(NamedTuple):
    """A tie for the highest score picks no class, and counts as an error."""

    def takes_scores(self) -> None: ...

    def value(self, scores: Any, y: float) -> float:
        own, rival = _own_and_rival(scores.values, y)
        return where(own > rival, 0.0, 1.0) + (own - own)


class Given(NamedTuple):
    """For rows that are themselves losses: the score is the loss."""

    def value(self, score: Any, y: Any) -> Any:
        return score


class Huber(Loss):
    """r**2 / 2 for an error r up to `delta`, and linear beyond. The name "huber" means `Huber(1.0)`."""

    name, task, _step = "huber", REGRESSION, 0.5

    def __init__(self, delta: float = 1.0) -> None:
        self.delta = number("delta", delta, above=0)
        self._kernel = HuberKernel(self.delta)


class FunctionLoss(Loss):
    """A loss or metric from your own functions, which Numba compiles.

    Args:
        value: The loss, as a function of a score and a target.
        slope: Its derivative in the score. By default it is found by central differences.
        task: "regression"; "binary", where the target is -1 or 1; or "multiclass", where the score is an array with
            one for each class, the target is the true class's position, and `slope` returns an array.
        step: Scales the learners' default step sizes. About half the inverse of the loss's curvature suits.
    """

    _is_users = True

    def __init__(
        self,
        value: Callable[..., Any],
        *,
        slope: Callable[..., Any] | None = None,
        task: str = REGRESSION,
        step: float | None = None,
    ) -> None:
        if task not in _USUAL_STEPS:
            raise ValueError(f"task must be one of {list(_USUAL_STEPS)}; got {task!r}")
        self.value, self.slope, self.task, self.step = value, slope, task, positive_or_none("step", step)
        self.name, self._step = name_of(value), self.step or _USUAL_STEPS[task]
        self._kernel = (class_loss_kernel if task == MULTICLASS else loss_kernel)(value, slope)


_USUAL_STEPS = {REGRESSION: 0.25, BINARY: 0.7, MULTICLASS: 0.7}

# For each name, the kernel and the step for each task that it serves. The first task is the name's own.
_NAMED: dict[str, dict[str, tuple[Any, float]]] = {
    "squared": {REGRESSION: (Squared(), 0.25)},
    "absolute": {REGRESSION: (Absolute(), 0.4)},
    "huber": {REGRESSION: (HuberKernel(1.0), Huber._step)},
    "logistic": {BINARY: (Logistic(), 1.5)},
    "hinge": {BINARY: (Hinge(), 0.7)},
    "softmax": {MULTICLASS: (Softmax(), 1.5)},
    "error_rate": {BINARY: (ErrorRate(), 0.0), MULTICLASS: (ClassErrorRate(), 0.0)},
    "given": {NO_TARGET: (Given(), 0.0)},
}


def as_loss(loss: Any, task: str | None = None) -> Loss:
    """The loss that an argument stands for. One that serves several tasks takes this one if it can."""
    if isinstance(loss, Loss):
        return loss
    if isinstance(loss, str) and loss in _NAMED:
        return NamedLoss(loss, task)
    if callable(loss) and not isinstance(loss, type):
        return FunctionLoss(loss, task=task or REGRESSION)
    names = ", ".join(name for name, tasks in _NAMED.items() if NO_TARGET not in tasks)
    raise ValueError(f"unknown loss {loss!r}; choose from {names}, or give a function of a score and a target")


def as_metric(metric: Any, loss: Loss) -> Loss:
    """What a learner that trains on `loss` is scored by."""
    result = loss if metric is None else as_loss(metric, loss.task)
    if result.task != loss.task:
        raise ValueError(f"the metric {result.name} ({result.task}) does not fit the loss {loss.name} ({loss.task})")
    return result
