"""`RDA`: regularised dual averaging. Its kernel also serves `FTRL` with one rate for all features."""

from typing import NamedTuple

import numpy as np

from oeuvre_fast._core.limits import Range
from oeuvre_fast._core.records import Records
from oeuvre_fast._core.settings import number
from oeuvre_fast._jit.lanes import WIDTH, Lanes, fma, lanes, padded, total
from oeuvre_fast._jit.rows import Row, entries, gather, length
from oeuvre_fast.estimators._rate_rule import Stability
from oeuvre_fast.kernels._contracts import LearnerKernel, LossKernel, predict, slope
from oeuvre_fast.kernels._maths import soft_threshold
from oeuvre_fast.kernels._rows import add_row, squared_norm
from oeuvre_fast.learners._base import Labels
from oeuvre_fast.learners._descent import GradientLearner, Progress, Schedule, next_step
from oeuvre_fast.learners._guarantees import Premises, require_no_intercept
from oeuvre_fast.learners._lagged import Shape
from oeuvre_fast.losses import LossLike, NoBoundError


class DualState(Progress):
    """The weights are factor * soft_threshold(descent, threshold), worked out only for the row at hand."""

    factor: float
    threshold: float
    bias_descent: float
    bias: float


class DualAveraging(NamedTuple):
    schedule: Schedule
    l1: float
    l2: float
    per_step: bool  # whether the penalties are paid at every step, or once
    intercept: float
    state: Records[DualState]
    descent: np.ndarray  # minus the sum of the gradients

    def predict(self, row: Row) -> float:
        s, result = self.state[0], lanes(0.0)
        for k in range(0, length(row), WIDTH):
            result = fma(soft_threshold(gather(self.descent, row, k), s.threshold), entries(row, k), result)
        return fma(s.factor, total(result), s.bias)

    def learn(self, row: Row, y: float, weight: float, loss: LossKernel) -> None:
        s = self.state[0]
        step, row_step = next_step(self.schedule, s, squared_norm(row) + self.intercept, weight)
        move = -weight * (row_step / step if row_step < step else 1.0) * slope(loss, predict(self, row), y)
        add_row(self.descent, row, move)
        s.bias_descent += move * self.intercept
        times = s.steps if self.per_step else 1.0
        s.factor, s.threshold, s.bias = step / (1 + step * times * self.l2), times * self.l1, step * s.bias_descent

    def weights_at(self, row: Row, k: int) -> Lanes:
        return self.state[0].factor * soft_threshold(gather(self.descent, row, k), self.state[0].threshold)

    def intercepts(self) -> float:
        return self.state[0].bias

    def per_feature(self) -> tuple[str, ...]:
        return ("descent",)

    def coefficients(self) -> tuple[np.ndarray, float]:
        s = self.state[0]
        return s["factor"] * (self.descent - self.descent.clip(-s["threshold"], s["threshold"])), s["bias"]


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
        loss: LossLike = "squared",
        metric: LossLike | None = None,
        learning_rate: float | None = None,
        l1: float = 0.0,
        l2: float = 0.0,
        fit_intercept: bool = True,
        classes: Labels = None,
    ) -> None:
        super().__init__(
            learning_rate,
            0.5,
            fit_intercept,
            loss=loss,
            metric=metric,
            classes=classes,
            averageable=True,
            grows=True,
        )
        self.l1, self.l2 = number("l1", l1), number("l2", l2)

    def _build(self, shape: Shape) -> LearnerKernel:
        intercept, sums = float(self.fit_intercept), padded(shape.width)
        return DualAveraging(self._schedule, self.l1, self.l2, True, intercept, DualState.new(), sums)

    def _score_range(self, premises: Premises) -> Range:
        if not self.l2:
            raise NoBoundError("nothing bounds its weights, so give it an l2 above 0")
        require_no_intercept(self.fit_intercept)
        return premises.penalised_scores(premises.norm() * premises.norm() / self.l2)

    def _score_change(self, premises: Premises, scores: Range) -> tuple[float, Stability]:
        self._longest_step()  # its size does not matter, but it must fall as 1 / sqrt(t)
        return 2 * premises.loss(scores).slope * premises.norm() ** 2 / self.l2, Stability(1.0, lag=1)
