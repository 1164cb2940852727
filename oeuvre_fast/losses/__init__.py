"""Losses and metrics: from what a user passes as `loss=` or `metric=` to a kernel, with all that is known of it."""

import math
from typing import NamedTuple, TypeAlias

import numpy as np

from oeuvre_fast._core.component import Component
from oeuvre_fast._core.limits import UNBOUNDED, Range
from oeuvre_fast._core.settings import number, positive_or_none
from oeuvre_fast._jit.compose import Function, name_of
from oeuvre_fast.kernels._contracts import LossKernel
from oeuvre_fast.losses._kernels import (
    Absolute,
    ClassErrorRate,
    ErrorRate,
    Given,
    Hinge,
    HuberKernel,
    Logistic,
    Softmax,
    Squared,
    class_loss_kernel,
    loss_kernel,
)

REGRESSION, BINARY, MULTICLASS, NO_TARGET = "regression", "binary", "multiclass", "no target"


class Objective(NamedTuple):
    """A loss or a metric, ready for use."""

    name: str
    task: str
    kernel: LossKernel
    step: float  # scales the default step size: about half the inverse of the loss's curvature
    function: Function | None = None  # the user's own, if it is theirs

    @property
    def range(self) -> Range:
        """That of its values, as far as is known."""
        return UNBOUNDED if self.function or self.task == NO_TARGET else range_of(self.name)

    @property
    def gives_probabilities(self) -> bool:
        """Whether the scores of a model that is trained on it are log-odds."""
        return self.name in ("logistic", "softmax") and not self.function


def range_of(name: str) -> Range:
    """That of a built-in loss."""
    return 0.0, 1.0 if name == "error_rate" else math.inf


# A name's first line gives its own task. Where the loss has no curvature, the step is what suited simulated streams.
_NAMED = [
    Objective("squared", REGRESSION, Squared(), 0.25),
    Objective("absolute", REGRESSION, Absolute(), 0.4),
    _HUBER := Objective("huber", REGRESSION, HuberKernel(1.0), 0.5),
    Objective("logistic", BINARY, Logistic(), 1.5),
    Objective("hinge", BINARY, Hinge(), 0.7),
    Objective("softmax", MULTICLASS, Softmax(), 1.5),
    Objective("error_rate", BINARY, ErrorRate(), 0.0),
    Objective("error_rate", MULTICLASS, ClassErrorRate(), 0.0),
    Objective("given", NO_TARGET, Given(), 0.0),
]
# The names that the same losses have as metrics.
OTHER_NAMES = {"log_loss": ("logistic", "softmax"), "mse": ("squared",), "mae": ("absolute",)}
_USUAL_STEPS = {REGRESSION: 0.25, BINARY: 0.7, MULTICLASS: 0.7}  # for a user's loss


class Loss(Component):
    """A loss that has settings."""

    name: str
    task: str
    _objective: Objective


LossLike: TypeAlias = str | Loss | Function


class Huber(Loss):
    """r**2 / 2 for an error r up to `delta`, and linear beyond. The name "huber" means `Huber(1.0)`."""

    name, task = _HUBER.name, _HUBER.task

    def __init__(self, delta: float = 1.0) -> None:
        self.delta = number("delta", delta, above=0)
        self._objective = Objective(self.name, self.task, HuberKernel(self.delta), _HUBER.step)


class FunctionLoss(Loss):
    """A loss or metric from your own functions, which Numba compiles.

    Args:
        value: The loss, as a function of a score and a target.
        slope: Its derivative in the score. By default it is found by central differences.
        task: "regression"; "binary", where the target is -1 or 1; or "multiclass", where the score is an array with
            one for each class, the target is the true class's position, and `slope` returns an array.
        step: Scales the learners' default step sizes. About half the inverse of the loss's curvature suits.
    """

    def __init__(
        self, value: Function, *, slope: Function | None = None, task: str = REGRESSION, step: float | None = None
    ) -> None:
        if task not in _USUAL_STEPS:
            raise ValueError(f"task must be one of {list(_USUAL_STEPS)}; got {task!r}")
        self.value, self.slope, self.task, self.step = value, slope, task, positive_or_none("step", step)
        self.name = name_of(value)
        kernel = (class_loss_kernel if task == MULTICLASS else loss_kernel)(value, slope)
        self._objective = Objective(self.name, task, kernel, self.step or _USUAL_STEPS[task], value)


def as_loss(loss: LossLike, task: str | None = None) -> Objective:
    """The loss that an argument stands for. One that serves several tasks takes this one if it can."""
    if callable(loss) and not isinstance(loss, type):
        loss = FunctionLoss(loss, task=task or REGRESSION)
    if isinstance(loss, Loss):
        return loss._objective
    if named := [one for one in _NAMED if isinstance(loss, str) and one.name in OTHER_NAMES.get(loss, [loss])]:
        return next((one for one in named if one.task == task), named[0])
    names = ", ".join(dict.fromkeys(one.name for one in _NAMED if one.task != NO_TARGET))
    raise ValueError(f"unknown loss {loss!r}; choose from {names}, or give a function of a score and a target")


def as_metric(metric: LossLike | None, loss: Objective) -> Objective:
    """What a learner that trains on `loss` is scored by."""
    result = loss if metric is None else as_loss(metric, loss.task)
    if result.task != loss.task:
        raise ValueError(f"the metric {result.name} ({result.task}) does not fit the loss {loss.name} ({loss.task})")
    return result


# How large and how steep each built-in loss can be, given a bound on the score.


class NoBoundError(ValueError):
    """Says what a guarantee lacks."""


class LossBounds(NamedTuple):
    low: float
    high: float
    slope: float  # the greatest size of its derivative in the score; infinite if it jumps


def loss_bounds(loss: Objective, scores: Range, target_bound: float, classes: int) -> LossBounds:
    """Over these scores, and targets up to this size. With a score for each class, `scores` bounds their norm."""
    reach = max(map(abs, scores))
    error = reach + target_bound
    match loss.kernel:
        case Squared():
            return LossBounds(0.0, error * error, 2 * error)
        case Absolute():
            return LossBounds(0.0, error, 1.0)
        case HuberKernel(delta):
            slope = min(delta, error)
            return LossBounds(0.0, slope * (error - slope / 2), slope)
        case Hinge():
            return LossBounds(max(0.0, 1 - reach), 1 + reach, 1.0)
        case Logistic():
            return _log_loss(reach, rivals=1, stretch=1.0)
        case Softmax():
            return _log_loss(reach, rivals=classes - 1, stretch=math.sqrt(2))
        case ErrorRate() | ClassErrorRate():
            return LossBounds(0.0, 1.0, math.inf)
        case Given():
            return LossBounds(*scores, 1.0)
    raise NoBoundError(f"the range and the slope of your own loss {loss.name} are not known")


def _log_loss(reach: float, rivals: int, stretch: float) -> LossBounds:
    """log(1 + the sum of e**lead over the rival classes), where no lead is beyond ±stretch * reach."""
    low, high = (float(np.logaddexp(0, math.log(rivals) + sign * stretch * reach)) for sign in (-1, 1))
    return LossBounds(low, high, -stretch * math.expm1(-high))  # the true class's probability is at least e**-high
