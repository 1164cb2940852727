"""`Hedge`: exponential weights over experts."""

import math
from typing import NamedTuple

import numpy as np

from oeuvre_fast._core.limits import Range
from oeuvre_fast._core.records import Record, Records
from oeuvre_fast._core.settings import number
from oeuvre_fast._jit.lanes import (
    WIDTH,
    Lanes,
    lane_numbers,
    lanes,
    load_whole,
    minimum,
    padded,
    smallest,
    store_whole,
    total,
    where,
)
from oeuvre_fast._jit.pointers import prefetch
from oeuvre_fast._jit.rows import Row, gather
from oeuvre_fast.estimators._rate_rule import Stability
from oeuvre_fast.kernels._contracts import LearnerKernel, LossKernel
from oeuvre_fast.kernels._maths import exp
from oeuvre_fast.kernels._rows import dot
from oeuvre_fast.kernels._scoring import load_scores, value
from oeuvre_fast.learners._base import Labels, Learner
from oeuvre_fast.learners._descent import decay
from oeuvre_fast.learners._guarantees import Premises
from oeuvre_fast.learners._lagged import Shape
from oeuvre_fast.losses import LossLike, NoBoundError

_LEAST_EXPONENT = -300.0  # a weight this small is nothing, and smaller ones would make slow subnormal products


class HedgeState(Record):
    steps: float
    mass: float
    best: float  # the least regret


class ExponentialWeights(NamedTuple):
    rate: float
    power: float
    state: Records[HedgeState]
    regret: np.ndarray  # each expert's summed loss, less that of the best expert a step ago
    weights: np.ndarray  # they sum to `mass`

    def predict(self, row: Row) -> float:
        return dot(self.weights, row) / self.state[0].mass

    def learn(self, row: np.ndarray, y: float, weight: float, loss: LossKernel) -> None:
        s, least, mass = self.state[0], lanes(np.inf), lanes(0.0)
        for k in range(0, len(row), WIDTH):
            regret = load_whole(self.regret, k) - s.best + weight * value(loss, load_scores(loss, row, k), y)
            regret = where(lane_numbers() < len(row) - k, regret, np.inf)
            store_whole(self.regret, k, regret)
            least = minimum(least, regret)
        s.steps += 1
        best, rate = smallest(least), self.rate / decay(s.steps, self.power)
        for k in range(0, len(row), WIDTH):
            prefetch(row, k + 2 * len(row))  # this row is a step old, so that is the next to be scored
            exponent = rate * (best - load_whole(self.regret, k))
            weights = where(exponent > _LEAST_EXPONENT, exp(exponent), 0.0)
            store_whole(self.weights, k, weights)
            mass += weights
        s.best, s.mass = best, total(mass)

    def weights_at(self, row: Row, k: int) -> Lanes:
        return gather(self.weights, row, k) / self.state[0].mass

    def intercepts(self) -> float:
        return 0.0

    def coefficients(self) -> tuple[np.ndarray, float]:
        return self.weights / self.state["mass"][0], 0.0


class Hedge(Learner):
    """Exponential weights over experts, one to a column. `coef_` has the weights.

        w_k is proportional to exp(-eta * summed loss of expert k),    eta = learning_rate / t ** power

    With no `loss`, each row holds the experts' losses, there is no y, and Hedge's loss is their weighted mean.
    With one, each row holds their predictions (for two classes, their scores), and Hedge predicts the weighted mean.

    Args:
        learning_rate: By default sqrt(log(experts)), which suits losses from 0 to 1.
        power: By default 0.5 (the anytime rate), or 0 (a fixed rate) if `learning_rate` is given.

    The other arguments are those of `OGD`. See Freund and Schapire (1997).
    """

    def __init__(
        self,
        *,
        loss: LossLike | None = None,
        metric: LossLike | None = None,
        learning_rate: float | None = None,
        power: float | None = None,
        classes: Labels = None,
    ) -> None:
        super().__init__(
            loss="given" if loss is None else loss,
            metric=metric,
            classes=classes,
            takes_sparse=False,
            averageable=True,
            symmetric=False,
        )
        self.loss = loss
        self.learning_rate = None if learning_rate is None else number("learning_rate", learning_rate)
        self.power = number("power", (0.5 if learning_rate is None else 0.0) if power is None else power, most=1)

    @property
    def stability(self) -> Stability:
        """The rate at which |current - previous| falls: that of the learning rate."""
        return Stability(self.power, lag=1)

    def _build(self, shape: Shape) -> LearnerKernel:
        width = shape.width
        rate = math.sqrt(math.log(width)) if self.learning_rate is None else self.learning_rate
        state = HedgeState.new(mass=width)
        return ExponentialWeights(rate, self.power, state, padded(width), padded(width, 1.0))

    def _score_range(self, premises: Premises) -> Range:
        return premises.entries

    def _score_change(self, premises: Premises, scores: Range) -> tuple[float, Stability]:
        if self.learning_rate is None:
            raise NoBoundError("its default rate depends on the number of experts, so give it a learning_rate")
        loss = premises.loss(scores)
        tilt = (1 + self.power) * self.learning_rate * (loss.high - loss.low)  # between two experts' log weights
        return tilt * (scores[1] - scores[0]) / 4, self.stability
