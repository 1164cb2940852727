"""What the gradient learners share: step sizes, and weights that shrink all at once at no cost to a sparse row."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from oeuvre_fast._core.records import Record, Records
from oeuvre_fast._core.settings import number
from oeuvre_fast._jit.compose import inline
from oeuvre_fast._jit.lanes import fma, maximum, minimum, sqrt, to_the, where
from oeuvre_fast._jit.pointers import part, rarely
from oeuvre_fast.estimators._rate_rule import Stability
from oeuvre_fast.kernels._contracts import Differentiable
from oeuvre_fast.learners._base import Labels, Learner
from oeuvre_fast.losses import LossLike, NoBoundError

FOLD = 200  # once the scale is under 2**-FOLD, that factor moves into the array
_FOLDED = 2.0**-FOLD
_LEAST_DECAY = 1e-30  # a step so long that it would wipe the weights out leaves a scale that can be divided by

_LEAST_NORMS = 1e-150  # rows so short count as none at all, since the square of this sum would underflow


class Scale(Record):
    scale: float = 1.0
    squared_norm: float  # of the weights; kept only if there is a radius
    folds: float


class ScaledWeights(NamedTuple):
    """The weights are state.scale * values, with an L2 penalty, and within a ball."""

    l2: float
    radius: float
    state: Records[Scale]
    values: np.ndarray

    def per_feature(self) -> tuple[str, ...]:
        return ("values",)

    def undo(self, saved: Mapping[str, np.ndarray]) -> None:
        """Folds change every value, and not only those that were saved."""
        if folds := int(self.state["folds"][0] - saved["state"]["folds"][0]):
            with np.errstate(over="ignore"):
                np.ldexp(self.values, folds * FOLD, out=self.values)

    def array(self) -> np.ndarray:
        return self.state["scale"][0] * self.values


def scaled_weights(values: np.ndarray, l2: float, radius: float | None) -> ScaledWeights:
    return ScaledWeights(l2, radius or np.inf, Scale.new(), values)


@inline
def is_constrained(weights: ScaledWeights) -> bool:
    """If not, the scale stays 1."""
    return weights.l2 > 0 or weights.radius < np.inf


@inline
def constrain(
    weights: ScaledWeights, step: float, move: float, inner: float, squared_norm: float, biases: float
) -> tuple[float, float]:
    """Do the scale's part of  w <- project((1 - step l2) w + move v),  leaving the caller to add to the values.

    `inner` is w . v, `squared_norm` is that of v, and `biases` that of the new intercepts, which share the ball.
    Return the multiple of v to add to the values, and the factor by which the projection shrinks the intercepts.
    """
    s, decay = weights.state[0], maximum(1 - step * weights.l2, _LEAST_DECAY)
    s.scale *= decay
    multiple, shrinkage = move * (1 / s.scale), 1.0
    if weights.radius < np.inf:
        s.squared_norm = maximum(0.0, decay * decay * s.squared_norm + move * (2 * decay * inner + move * squared_norm))
        if s.squared_norm + biases > weights.radius * weights.radius:
            shrinkage = weights.radius / sqrt(s.squared_norm + biases)
            s.scale, s.squared_norm = s.scale * shrinkage, s.squared_norm * shrinkage * shrinkage
    return multiple, shrinkage


@inline
def fold(weights: ScaledWeights) -> None:
    """Keep the scale from underflowing. Call this once the values are up to date."""
    s, values = weights.state[0], part(weights.values, 0, weights.values.size)
    while rarely(s.scale < _FOLDED) and s.scale > 0:
        for j in range(len(values)):
            values[j] *= _FOLDED
        s.scale /= _FOLDED
        s.folds += 1


class Schedule(NamedTuple):
    """rate / t**power, or if `adaptive`, rate / N / (1 + t / N)**power, with N the mean squared norm of a row.

    The adaptive form starts as large as is stable, stays there for about N steps, and only then falls. For
    standardised dense rows N is the dimension; for sparse rows it is the number of non-zeros.
    """

    rate: float
    power: float
    adaptive: bool


class Progress(Record):
    """What a schedule needs to know of the rows so far. A gradient learner's state extends it."""

    steps: float
    squared_norms: float  # their weighted sum, with 1 for the intercept in each


@inline
def decay(t: float, power: float) -> float:
    """t**power, without a call of the C library for the usual powers."""
    if rarely(power != 0.5):
        return 1.0 if power == 0 else t if power == 1 else to_the(t, power)
    return sqrt(t)


@inline
def _adaptive_step(schedule: Schedule, t: float, squared_norms: float) -> float:
    rate, power = schedule.rate, schedule.power
    if rarely(power != 0.5):
        below = squared_norms * to_the(1.0 + t * t / squared_norms, power) if power else squared_norms
    else:
        below = sqrt(squared_norms * fma(t, t, squared_norms))
    return where(squared_norms > _LEAST_NORMS, rate * t / below, 0.0)


@inline
def next_step(schedule: Schedule, progress: Progress, squared_norm: float, weight: float) -> tuple[float, float]:
    """Count a row, whose squared norm takes in the intercept. Return the step size, and the step to take for this row.

    An adaptive schedule shortens the step for an unusually long or heavy row, so that it does not overshoot.
    """
    progress.steps = t = progress.steps + 1
    if not schedule.adaptive:
        step = schedule.rate / decay(t, schedule.power)
        return step, step
    progress.squared_norms = squared_norms = progress.squared_norms + weight * squared_norm
    step = _adaptive_step(schedule, t, squared_norms)
    return step, minimum(step, 2 * schedule.rate / (weight * squared_norm))


class GradientLearner(Learner):
    """A learner with `learning_rate`, `power` and `fit_intercept`."""

    learning_rate: float | str | None  # a subclass may take the name of a rule

    def __init__(
        self,
        learning_rate: float | None,
        power: float,
        fit_intercept: bool,
        *,
        loss: LossLike,
        metric: LossLike | None,
        classes: Labels,
        **abilities: Any,
    ) -> None:
        super().__init__(loss=loss, metric=metric, classes=classes, **abilities)
        objective = self.traits.loss
        if not isinstance(objective.kernel, Differentiable):
            raise ValueError(f"{objective.name} has no gradient to train on; pass it as metric= beside another loss")
        self.learning_rate = None if learning_rate is None else number("learning_rate", learning_rate)
        self.power = number("power", power, most=1)
        self.fit_intercept = bool(fit_intercept)
        rate = objective.step if self.learning_rate is None else self.learning_rate
        self._schedule = Schedule(rate, self.power, self.learning_rate is None)

    @property
    def stability(self) -> Stability:
        """The rate at which |current - previous| falls: that of the step size."""
        return Stability(self.power, lag=1)

    def _longest_step(self) -> float:
        """No step is longer than this over t**power. The adaptive form keeps to that if N is at least 1."""
        if self._schedule.adaptive and not self.fit_intercept:
            raise NoBoundError("with no intercept, short rows make the default steps long, so give it a learning_rate")
        return self._schedule.rate
