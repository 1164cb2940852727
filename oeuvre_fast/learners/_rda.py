"""`RDA`: regularised dual averaging. Its kernel also serves `FTRL` with one rate for all features."""

from typing import Any, NamedTuple

import numpy as np

from oeuvre_fast._core.component import number, state_of
from oeuvre_fast._jit.lanes import WIDTH, fma, lanes, padded, total
from oeuvre_fast.kernels._loop import predict, slope
from oeuvre_fast.kernels._maths import shrink
from oeuvre_fast.kernels._rows import add_row, entries, gather, length, squared_norm
from oeuvre_fast.learners._schedule import GradientLearner, Schedule, damping, step_size

# The weights are factor * shrink(descent, threshold), worked out only for the features of the row at hand.
_STATE = state_of("steps", "size_sum", "factor", "threshold", "bias_descent", "bias")


class DualAveraging(NamedTuple):
    schedule: Schedule
    l1: float
    l2: float
    per_step: bool  # whether the penalties are paid at every step, or once
    intercept: float
    state: np.ndarray
    descent: np.ndarray  # minus the sum of the gradients

    def predict(self, row: Any) -> float:
        s, result = self.state[0], lanes(0.0)
        for k in range(0, length(row), WIDTH):
            result = fma(shrink(gather(self.descent, row, k), s.threshold), entries(row, k), result)
        return fma(s.factor, total(result), s.bias)

    def learn(self, row: Any, y: float, weight: float, loss: Any) -> None:
        s, size = self.state[0], weight * (squared_norm(row) + self.intercept)
        s.steps += 1
        s.size_sum += size
        step = step_size(self.schedule, s.steps, s.size_sum)
        move = -weight * damping(self.schedule, step, size) * slope(loss, predict(self, row), y)
        add_row(self.descent, row, move)
        s.bias_descent += move * self.intercept
        times = s.steps if self.per_step else 1.0
        s.factor, s.threshold, s.bias = step / (1 + step * times * self.l2), times * self.l1, step * s.bias_descent

    def weights_at(self, row: Any, k: int) -> Any:
        return self.state[0].factor * shrink(gather(self.descent, row, k), self.state[0].threshold)

    def intercepts(self) -> float:
        return self.state[0].bias

    def per_feature(self) -> tuple[str, ...]:
        return ("descent",)

    def coefficients(self) -> tuple[np.ndarray, float]:
        s = self.state[0]
        return s["factor"] * (self.descent - self.descent.clip(-s["threshold"], s["threshold"])), s["bias"]


def dual_averaging(learner: Any, width: int, per_step: bool) -> DualAveraging:
    settings = learner._schedule, learner.l1, learner.l2, per_step, float(learner.fit_intercept)
    return DualAveraging(*settings, np.zeros(1, _STATE), padded(width))


class RDA(GradientLearner):
    """Regularised dual averaging on a linear model. With `l1`, weights are exactly zero however long the stream.

        w = argmin  mean(gradients) . w + l1 |w| + l2 / 2 |w|**2 + |w|**2 / (2 learning_rate sqrt(t))

    Args:
        l1: A weight is zero while its mean gradient is within ±l1. The intercept has no penalty.
        l2: The squared-norm penalty.

    The other arguments are those of `OGD`. See Xiao (2010).
    """

    def __init__(
        self,
        *,
        loss: Any = "squared",
        metric: Any = None,
        learning_rate: float | None = None,
        l1: float = 0.0,
        l2: float = 0.0,
        fit_intercept: bool = True,
        classes: Any = None,
    ) -> None:
        super().__init__(learning_rate, 0.5, fit_intercept, loss=loss, metric=metric, classes=classes)
        self.l1, self.l2 = number("l1", l1), number("l2", l2)

    def _build(self, width: int) -> Any:
        return dual_averaging(self, width, per_step=True)
