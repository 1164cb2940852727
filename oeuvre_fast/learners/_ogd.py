"""`OGD`: online gradient descent."""

from typing import Literal, NamedTuple

import numpy as np

from oeuvre_fast._core.limits import Range
from oeuvre_fast._core.records import Records
from oeuvre_fast._core.settings import number, positive_or_none
from oeuvre_fast._jit.compose import choose, inline
from oeuvre_fast._jit.lanes import WIDTH, Lanes, fma, lanes, load, load_whole, padded, store_whole, total, totals
from oeuvre_fast._jit.pointers import rarely, signed
from oeuvre_fast._jit.rows import Row, entries, gather, is_sparse_kind, length
from oeuvre_fast.estimators._rate_rule import Stability
from oeuvre_fast.kernels._contracts import LearnerKernel, LossKernel, predict, slope
from oeuvre_fast.kernels._rows import add_row, dot, fetch_features, read_ahead, squared_norm
from oeuvre_fast.learners._base import Labels
from oeuvre_fast.learners._descent import (
    GradientLearner,
    Progress,
    ScaledWeights,
    Schedule,
    constrain,
    fold,
    is_constrained,
    next_step,
    scaled_weights,
)
from oeuvre_fast.learners._guarantees import Premises, require_no_intercept, within
from oeuvre_fast.learners._lagged import Shape
from oeuvre_fast.learners._softmax import plateau_for, softmax_descent
from oeuvre_fast.losses import LossLike, NoBoundError


class DescentState(Progress):
    bias: float
    held_score: float  # of the last row, as the one-pass path found it


@inline
def descend(k: "GradientDescent", score: float, norm: float, y: float, weight: float, loss: LossKernel) -> float:
    """w <- project((1 - step l2) w - step gradient), for a row with this score and squared norm.

    It does all but add the row to the weights' values, and returns the multiple of the row to add.
    """
    s = k.state[0]
    step, row_step = next_step(k.schedule, s, norm + k.intercept, weight)
    move = -row_step * weight * slope(loss, score, y)
    bias = fma(move, k.intercept, s.bias)
    if rarely(is_constrained(k.weights)):
        move, shrinkage = constrain(k.weights, step, move, score - s.bias, norm, bias * bias)
        bias *= shrinkage
    s.bias = bias
    return move


@inline
def score_from(k: "GradientDescent", product: float) -> float:
    """A row's score, from its product with the weights' values."""
    return fma(k.weights.state[0].scale, product, k.state[0].bias)


# The fast path: update the weights by one row and score the next row before and after, in a single pass.

Sums = tuple[Lanes, Lanes, Lanes]  # of the row times the vector, the last row, and itself


def _sweep(vector: np.ndarray, last: Row, multiple: float, row: Row) -> tuple[float, float, float]:
    """vector += multiple * last, where the vector is whole lanes.

    Return vector . row before and after, and the row's squared norm.
    """
    before = dot(vector, row)
    add_row(vector, last, multiple)
    return before, dot(vector, row), squared_norm(row)


@inline
def _sweep_lanes(vector: np.ndarray, k: int, last: Lanes, multiple: float, x: Lanes, sums: Sums) -> Sums:
    w = load_whole(vector, k)
    store_whole(vector, k, fma(multiple, last, w))
    return fma(w, x, sums[0]), fma(last, x, sums[1]), fma(x, x, sums[2])


def _sweep_dense(vector: np.ndarray, last: np.ndarray, multiple: float, row: np.ndarray) -> tuple[float, float, float]:
    # None of the sums waits for `multiple`, so the processor works on them while the last row's gradient finishes.
    sums, k = (lanes(0.0), lanes(0.0), lanes(0.0)), signed(0)
    while k + WIDTH <= len(row):
        read_ahead(row, k)
        sums = _sweep_lanes(vector, k, load_whole(last, k), multiple, load_whole(row, k), sums)
        k += WIDTH
    if k < len(row):
        read_ahead(row, k)
        sums = _sweep_lanes(vector, k, load(last, k), multiple, load(row, k), sums)
    before, overlap = totals(sums[0], sums[1])
    return before, fma(multiple, overlap, before), total(sums[2])


choose(_sweep)(lambda vector, last, multiple, row: _sweep if is_sparse_kind(row) else _sweep_dense)


class GradientDescent(NamedTuple):
    schedule: Schedule
    intercept: float  # the intercept's feature: 1 or 0
    state: Records[DescentState]
    weights: ScaledWeights

    def predict(self, row: Row) -> float:
        return score_from(self, dot(self.weights.values, row))

    def learn(self, row: Row, y: float, weight: float, loss: LossKernel) -> None:
        add_row(self.weights.values, row, descend(self, predict(self, row), squared_norm(row), y, weight, loss))
        fold(self.weights)

    # The fast path

    def expect(self, row: Row) -> None:
        fetch_features(self.weights.values, row)

    def resume(self, last: Row) -> float:
        return self.state[0].held_score

    def hold(self, score: float) -> None:
        self.state[0].held_score = score

    def learn_and_score(
        self, last: Row, score: float, norm: float, y: float, weight: float, loss: LossKernel, row: Row
    ) -> tuple[float, float, float]:
        s, scaling = self.state[0], self.weights.state[0]
        old_scale, old_bias = scaling.scale, s.bias
        multiple = descend(self, score, norm, y, weight, loss)
        scale, bias = scaling.scale, s.bias
        before, after, norm = _sweep(self.weights.values, last, multiple, row)
        s.held_score = score = fma(scale, after, bias)
        fold(self.weights)
        return fma(old_scale, before, old_bias), score, norm

    def predict_with(self, other: "GradientDescent", row: Row) -> tuple[float, float]:
        own = others = lanes(0.0)
        for k in range(0, length(row), WIDTH):
            x = entries(row, k)
            own = fma(gather(self.weights.values, row, k), x, own)
            others = fma(gather(other.weights.values, row, k), x, others)
        product, other_product = totals(own, others)
        return score_from(self, product), score_from(other, other_product)

    # For `Averaged`, and `coef_`

    def weights_at(self, row: Row, k: int) -> Lanes:
        return self.weights.state[0].scale * gather(self.weights.values, row, k)

    def intercepts(self) -> float:
        return self.state[0].bias

    def shrinkage(self) -> tuple[float, float]:
        return self.weights.state[0].scale, self.weights.state[0].folds

    def coefficients(self) -> tuple[np.ndarray, float]:
        return self.weights.array(), self.state["bias"][0]


def gradient_descent(
    shape: Shape, schedule: Schedule, l2: float, radius: float | None, intercept: bool, by_classes: bool = False
) -> LearnerKernel:
    if shape.classes:
        plateau = plateau_for(shape.classes) if by_classes else 1.0
        return softmax_descent(shape, schedule, l2, radius, intercept, plateau)
    return GradientDescent(
        schedule, float(intercept), DescentState.new(), scaled_weights(padded(shape.width), l2, radius)
    )


class OGD(GradientLearner):
    """Online gradient descent on a linear model.

        w <- (1 - eta l2) w - eta gradient,    eta = learning_rate / t ** power

    The default step starts in proportion to 1 / N, where N is the rows' mean squared norm, and begins to fall after
    about N steps. An unusually long row gets a smaller one. The work for a sparse row grows with its non-zeros.

    Args:
        loss: "squared", "absolute", "huber", "logistic", "hinge", "softmax", or a loss object.
        metric: What the learner is scored by, if not its loss: for example "error_rate".
        learning_rate: By default it suits the loss and the rows' norms, at any dimension. "by_classes" is the same,
            but that with over three classes the step stays large for longer.
        power: 0.5 by default; 0 gives a constant step.
        l2: The penalty l2 / 2 times the squared norm of the weights. The intercept has none.
        radius: After each step, weights and intercept together are projected on a ball of this radius.
        fit_intercept: Whether the model has an intercept.
        classes: The labels, as [negative, positive], if they are not 0/1, ±1, booleans or two strings.
            For softmax, all the labels or their count; by default those in the first call's y.

    Examples:
        >>> from oeuvre_fast import evaluate
        >>> learner = OGD(learning_rate=0.25, power=0, fit_intercept=False)
        >>> evaluate(learner, [[1.0], [1.0]], [2.0, 2.0]).current
        array([4., 1.])
        >>> learner.coef_
        array([1.5])

    See Zinkevich (2003).
    """

    def __init__(
        self,
        *,
        loss: LossLike = "squared",
        metric: LossLike | None = None,
        learning_rate: float | Literal["by_classes"] | None = None,
        power: float = 0.5,
        l2: float = 0.0,
        radius: float | None = None,
        fit_intercept: bool = True,
        classes: Labels = None,
    ) -> None:
        if isinstance(learning_rate, str) and learning_rate != "by_classes":
            raise ValueError(f'learning_rate must be a finite number, None or "by_classes"; got {learning_rate!r}')
        rate = None if isinstance(learning_rate, str) else learning_rate
        super().__init__(
            rate,
            power,
            fit_intercept,
            loss=loss,
            metric=metric,
            classes=classes,
            takes_classes=True,
            averageable=True,
            grows=True,
        )
        if isinstance(learning_rate, str):
            self.learning_rate = learning_rate
        self.l2 = number("l2", l2)
        self.radius = positive_or_none("radius", radius)

    def _build(self, shape: Shape) -> LearnerKernel:
        by_classes = self.learning_rate == "by_classes"
        return gradient_descent(shape, self._schedule, self.l2, self.radius, self.fit_intercept, by_classes)

    def _score_range(self, premises: Premises) -> Range:
        norm = premises.norm(self.fit_intercept)
        if self.radius:
            return within(self.radius * norm)
        if not self.l2:
            raise NoBoundError("nothing bounds its weights, so give it a radius")
        require_no_intercept(self.fit_intercept, remedy="a radius, or ")
        return premises.penalised_scores(norm * norm * max(1 / self.l2, self._longest_step()))

    def _score_change(self, premises: Premises, scores: Range) -> tuple[float, Stability]:
        step, norm = self._longest_step(), premises.norm(self.fit_intercept)
        if self.learning_rate == "by_classes":
            step *= plateau_for(premises.classes) ** self.power
        return step * (premises.loss(scores).slope * norm * norm + self.l2 * scores[1]), self.stability
