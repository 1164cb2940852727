"""`OGD`: online gradient descent."""

from typing import Any, NamedTuple

import numpy as np

from oeuvre_fast.component import number, positive_or_none, state_of
from oeuvre_fast.kernels.compose import inline
from oeuvre_fast.kernels.feed import LARGEST
from oeuvre_fast.kernels.lanes import fma, padded, sqrt
from oeuvre_fast.kernels.loop import Samples, Tile, slope, weight_at
from oeuvre_fast.kernels.rows import add_row, dot, gather, row_at, squared_norm
from oeuvre_fast.kernels.sweep import sweep
from oeuvre_fast.learners.scale import fold, unfold
from oeuvre_fast.learners.schedule import GradientLearner, Schedule, damping, step_size
from oeuvre_fast.learners.softmax import softmax_descent

# The weights are scale * vector, so that L2 and the projection cost a sparse row nothing.
_STATE = state_of("steps", "size_sum", "scale", "bias", "norm2", "folds", "held_score", "held_size")


@inline
def _descend(k: Any, model: Any, score: float, size: float, y: float, weight: float, loss: Any) -> tuple[Any, float]:
    """One update, given the row's score and squared norm: the new scalars, and the multiple of the row to add."""
    steps, size_sum, scale, bias, norm2 = model
    steps, size_sum = steps + 1, size_sum + weight * (size + k.intercept)
    step = step_size(k.schedule, steps, size_sum)
    move = -step * weight * damping(k.schedule, step, weight * (size + k.intercept)) * slope(loss, score, y)
    new_bias = fma(move, k.intercept, bias)
    if k.l2 == 0 and k.radius == np.inf:
        return (steps, size_sum, scale, new_bias, norm2), move

    decay = max(1 - step * k.l2, 1e-30)
    scale *= decay
    multiple = move * (1 / scale)
    if k.radius < np.inf:
        norm2 = max(0.0, decay * decay * norm2 + move * (2 * decay * (score - bias) + move * size))
        whole = norm2 + new_bias * new_bias
        if whole > k.radius * k.radius:
            pull = k.radius / sqrt(whole)
            scale, new_bias, norm2 = scale * pull, new_bias * pull, norm2 * pull * pull
    return (steps, size_sum, scale, new_bias, norm2), multiple


@inline
def _fold(k: Any, model: Any) -> Any:
    steps, size_sum, scale, bias, norm2 = model
    return steps, size_sum, fold(k.vector, scale, k.state[0]), bias, norm2


class GradientDescent(NamedTuple):
    schedule: Schedule
    l2: float
    radius: float
    intercept: float  # the intercept's feature: 1 or 0
    state: np.ndarray
    vector: np.ndarray

    def predict(self, row: Any) -> float:
        s = self.state[0]
        return fma(s.scale, dot(self.vector, row), s.bias)

    def learn(self, row: Any, y: float, weight: float, loss: Any) -> None:
        s = self.state[0]
        model = s.steps, s.size_sum, s.scale, s.bias, s.norm2
        score = fma(s.scale, dot(self.vector, row), s.bias)
        model, multiple = _descend(self, model, score, squared_norm(row), y, weight, loss)
        add_row(self.vector, row, multiple)
        s.steps, s.size_sum, s.scale, s.bias, s.norm2 = _fold(self, model)

    def score_tile(self, samples: Samples, first: int, size: int, loss: Any, metric: Any, tile: Tile) -> None:
        """The same as predict, learn and predict again, in one pass over each row."""
        s = self.state[0]
        model, score, row_size = (s.steps, s.size_sum, s.scale, s.bias, s.norm2), s.held_score, s.held_size
        for n in range(size):
            i, old, multiple = first + n, model, 0.0
            last = max(i - 1, 0)
            if i > 0:
                y = samples.y[np.uint64(last)]
                model, multiple = _descend(self, old, score, row_size, y, weight_at(samples, last), loss)
            before, after, row_size = sweep(self.vector, row_at(samples.rows, last), multiple, row_at(samples.rows, i))
            score = fma(model[2], after, model[3])
            tile.current[np.uint64(n)] = score
            tile.previous[np.uint64(n)] = fma(old[2], before, old[3]) if row_size <= LARGEST**2 else np.nan
            model = _fold(self, model)
        s.steps, s.size_sum, s.scale, s.bias, s.norm2 = model
        s.held_score, s.held_size = score, row_size

    def weights_at(self, row: Any, k: int) -> Any:
        return self.state[0].scale * gather(self.vector, row, k)

    def intercepts(self) -> float:
        return self.state[0].bias

    def shrinkage(self) -> tuple[float, float]:
        return self.state[0].scale, self.state[0].folds

    def per_feature(self) -> tuple[str, ...]:
        return ("vector",)

    def undo(self, saved: dict[str, np.ndarray]) -> None:
        unfold(self.vector, self.state, saved["state"])

    def coefficients(self) -> tuple[np.ndarray, float]:
        return self.state["scale"][0] * self.vector, self.state["bias"][0]


def gradient_descent(learner: Any, width: int, l2: float = 0.0) -> Any:
    if learner._score_shape:
        return softmax_descent(learner, width, l2)
    state = np.zeros(1, _STATE)
    state["scale"] = 1.0
    radius = learner.radius or np.inf
    return GradientDescent(learner._schedule, l2, radius, float(learner.fit_intercept), state, padded(width))


class OGD(GradientLearner):
    """Online gradient descent on a linear model.

        w <- (1 - eta l2) w - eta gradient,    eta = learning_rate / t ** power

    Args:
        loss: "squared", "absolute", "huber", "logistic", "hinge", "softmax", or a loss object.
        metric: What the learner is scored by, if not its loss: for example "error_rate".
        learning_rate: By default it suits the loss and the rows' norms, at any dimension.
        power: 0.5 by default; 0 gives a constant step.
        l2: The penalty l2 / 2 times the squared norm of the weights. The intercept has none.
        radius: After each step, weights and intercept together are projected on a ball of this radius.
        fit_intercept: Whether the model has an intercept.
        classes: The labels, as [negative, positive], if they are not 0/1, ±1, booleans or two strings.
            For softmax, all the labels or their count; by default those in the first call's y.

    Example:
        >>> from oeuvre_fast import evaluate
        >>> learner = OGD(learning_rate=0.25, power=0, fit_intercept=False)
        >>> evaluate(learner, [[1.0], [1.0]], [2.0, 2.0]).current
        array([4., 1.])
        >>> learner.coef_
        array([1.5])

    See Zinkevich (2003).
    """

    _takes_scores = True

    def __init__(
        self,
        *,
        loss: Any = "squared",
        metric: Any = None,
        learning_rate: float | None = None,
        power: float = 0.5,
        l2: float = 0.0,
        radius: float | None = None,
        fit_intercept: bool = True,
        classes: Any = None,
    ) -> None:
        super().__init__(learning_rate, power, fit_intercept, loss=loss, metric=metric, classes=classes)
        self.l2 = number("l2", l2)
        self.radius = positive_or_none("radius", radius)

    def _build(self, width: int) -> Any:
        return gradient_descent(self, width, self.l2)
