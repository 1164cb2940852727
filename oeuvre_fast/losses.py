"""Losses and metrics. Each kernel has `value(score, y)` and, if one can train on it, `slope(score, y)`.

For two classes, y is -1 or 1. The formulas have no branches, so they serve lanes and numbers alike.
"""

from typing import Any, NamedTuple

from oeuvre_fast.component import Component, number
from oeuvre_fast.kernels.lanes import maximum, minimum, where
from oeuvre_fast.kernels.maths import exp, softplus

REGRESSION, BINARY, MULTICLASS, NO_TARGET = "regression", "binary", "multiclass", "no target"


class Loss(Component):
    """A loss's kernel, with what a learner must know about it.

    `_step` scales the default step size. It is about half the inverse of the loss's curvature.
    """

    name: str
    task: str
    _kernel: Any
    _step: float


class _Named(Loss):
    def __init__(self, name: str) -> None:
        self.name = name
        self._kernel, self.task, self._step = _NAMED[name]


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
        return -y / (1.0 + exp(y * score))


class Hinge(NamedTuple):
    def value(self, score: Any, y: Any) -> Any:
        return maximum(1.0 - y * score, 0.0)

    def slope(self, score: Any, y: Any) -> Any:
        return where(y * score <= 1.0, -y, 0.0)


class ErrorRate(NamedTuple):
    """A score of exactly 0 picks neither class, and counts as an error."""

    def value(self, score: Any, y: Any) -> Any:
        return where(y * score > 0.0, 0.0, 1.0)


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


_NAMED: dict[str, tuple[Any, str, float]] = {
    "squared": (Squared(), REGRESSION, 0.25),
    "absolute": (Absolute(), REGRESSION, 0.4),
    "huber": (HuberKernel(1.0), REGRESSION, Huber._step),
    "logistic": (Logistic(), BINARY, 1.5),
    "hinge": (Hinge(), BINARY, 0.7),
    "error_rate": (ErrorRate(), BINARY, 0.0),
    "given": (Given(), NO_TARGET, 0.0),
}


def as_loss(loss: Any) -> Loss:
    if isinstance(loss, Loss):
        return loss
    if isinstance(loss, str) and loss in _NAMED:
        return _Named(loss)
    names = ", ".join(name for name, (_, task, _) in _NAMED.items() if task != NO_TARGET)
    raise ValueError(f"unknown loss {loss!r}; choose from {names}")


def as_metric(metric: Any, loss: Loss) -> Loss:
    """What a learner that trains on `loss` is scored by."""
    result = loss if metric is None else as_loss(metric)
    if result.task != loss.task:
        raise ValueError(f"the metric {result.name} ({result.task}) does not fit the loss {loss.name} ({loss.task})")
    return result
