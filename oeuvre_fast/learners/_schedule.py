"""Step sizes for the gradient learners."""

from typing import Any, NamedTuple

from oeuvre_fast._core.component import number
from oeuvre_fast._jit.compose import inline
from oeuvre_fast._jit.lanes import fma, maximum, sqrt, to_the, where
from oeuvre_fast.estimators._stability import Stability
from oeuvre_fast.learners._base import Learner


class Schedule(NamedTuple):
    """rate / t**power, or if `adaptive`, rate / N / (1 + t / N)**power, with N the mean squared norm of a row.

    The adaptive form starts as large as is stable, stays there for about N steps, and only then falls. For
    standardised dense rows N is the dimension; for sparse rows it is the number of non-zeros.
    """

    rate: float
    power: float
    adaptive: bool


@inline
def step_size(schedule: Schedule, t: Any, size_sum: Any) -> Any:
    """The step at time t, where `size_sum` adds up the squared norms of rows 1 to t, the intercept's 1 included."""
    rate, power = schedule.rate, schedule.power
    if not schedule.adaptive:
        if power == 0:
            return 0.0 * t + rate
        return rate / (sqrt(t) if power == 0.5 else t if power == 1 else to_the(t, power))
    if power == 0.5:
        below = sqrt(size_sum * fma(t, t, size_sum))
    else:
        below = size_sum * to_the(1.0 + t * t / size_sum, power) if power else size_sum
    return where(size_sum > 1e-150, rate * t / below, 0.0)


@inline
def damping(schedule: Schedule, step: Any, size: Any) -> Any:
    """What an adaptive schedule keeps of a gradient, so that an unusually long or heavy row does not overshoot."""
    limit = 2 * schedule.rate
    return limit / maximum(step * size, limit) if schedule.adaptive else 0.0 * step + 1.0


class GradientLearner(Learner):
    """A learner with `learning_rate`, `power` and `fit_intercept`."""

    def __init__(self, learning_rate: float | None, power: float, fit_intercept: bool, **task: Any) -> None:
        super().__init__(**task)
        if not hasattr(self._loss._kernel, "slope"):
            raise ValueError(f"{self._loss.name} has no gradient to train on; pass it as metric= beside another loss")
        self.learning_rate = None if learning_rate is None else number("learning_rate", learning_rate)
        self.power = number("power", power, most=1)
        self.fit_intercept = bool(fit_intercept)
        rate = self._loss._step if self.learning_rate is None else self.learning_rate
        self._schedule = Schedule(rate, self.power, self.learning_rate is None)

    @property
    def stability(self) -> Stability:
        """The rate at which |current - previous| falls: that of the step size."""
        return Stability(self.power, lag=1)
