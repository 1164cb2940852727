"""`OGD`: online gradient descent."""

from typing import Any, NamedTuple

import numpy as np

from oeuvre_fast._core.component import number, positive_or_none, state_of
from oeuvre_fast._jit.access import load, load_whole, store_whole
from oeuvre_fast._jit.compose import inline
from oeuvre_fast._jit.lanes import WIDTH, fma, lane_numbers, lanes, padded, sqrt, total
from oeuvre_fast._jit.pointers import boolean, part, signed
from oeuvre_fast.kernels._feed import LARGEST, TILE
from oeuvre_fast.kernels._loop import Samples, Tile, is_sound, predict, slope, weight_at
from oeuvre_fast.kernels._rows import add_row, dot, fetch_ahead, gather, length, row_at, squared_norm
from oeuvre_fast.kernels._sweep import sweep
from oeuvre_fast.learners._scale import fold, unfold
from oeuvre_fast.learners._schedule import GradientLearner, Schedule, damping, step_size
from oeuvre_fast.learners._softmax import softmax_descent

_GROUP_VALUES = 1024  # rows are planned and then learnt in groups that stay in the first-level cache

# The weights are scale * vector, so that L2 and the projection cost a sparse row nothing.
_STATE = state_of("steps", "size_sum", "scale", "bias", "norm2", "folds", "held_score")


@inline
def _rates(k: Any, t: Any, size_sum: Any, size: Any, weight: Any) -> tuple[Any, Any]:
    """The step size, and the multiple of the loss's slope to move by, for one row or for lanes of rows."""
    step = step_size(k.schedule, t, size_sum)
    return step, -step * weight * damping(k.schedule, step, weight * (size + k.intercept))


@inline
def _constrain(k: Any, old_bias: float, bias: float, move: float, score: float, step: float, size: float) -> Any:
    """Apply L2 and the projection to a move along a row. Return the bias, and the multiple of the row to add."""
    s, decay = k.state[0], max(1 - step * k.l2, 1e-30)
    s.scale *= decay
    multiple = move * (1 / s.scale)
    if k.radius < np.inf:
        s.norm2 = max(0.0, decay * decay * s.norm2 + move * (2 * decay * (score - old_bias) + move * size))
        whole = s.norm2 + bias * bias
        if whole > k.radius * k.radius:
            pull = k.radius / sqrt(whole)
            s.scale, bias, s.norm2 = s.scale * pull, bias * pull, s.norm2 * pull * pull
    return bias, multiple


@inline
def _fold(k: Any) -> None:
    s = k.state[0]
    s.scale = fold(k.vector, s.scale, s)


@inline
def _plan(k: Any, samples: Samples, first: int, count: int) -> None:
    """Work out the rates of `count` rows from `first` on, which do not depend on the weights."""
    s, sizes, sums = k.state[0], k.scratch_sizes, k.scratch_steps
    if k.schedule.adaptive or k.radius < np.inf:
        size_sum = s.size_sum
        for n in range(count):
            size = squared_norm(row_at(samples.rows, first + n))
            size_sum += weight_at(samples, first + n) * (size + k.intercept)
            sizes[np.uint64(n)], sums[np.uint64(n)] = size, size_sum
        s.size_sum = size_sum
    for n in range(0, count, WIDTH):
        weight = load(samples.weight, first + n) if len(samples.weight) else lanes(1.0)
        t = lane_numbers() + (s.steps + n + 1)
        step, rate = _rates(k, t, load_whole(sums, n), load_whole(sizes, n), weight)
        store_whole(k.scratch_steps, n, step)
        store_whole(k.scratch_rates, n, rate)
    s.steps += count


@inline
def _run(k: Any, samples: Samples, first: int, loss: Any, current: Any, previous: Any, constrained: bool) -> Any:
    """For each planned row, learn it and score the next. Return lanes that add up the scored rows' squares."""
    s, y, squares = k.state[0], part(samples.y, first, len(current)), lanes(0.0)
    score, bias, last = s.held_score, s.bias, row_at(samples.rows, first)
    for n in range(np.uint64(len(current))):
        row, old_bias = row_at(samples.rows, first + signed(n) + 1), bias
        fetch_ahead(k.vector, row_at(samples.rows, min(first + signed(n) + 2, len(samples.y) - 1)))
        move = k.scratch_rates[n] * slope(loss, score, y[n])
        bias = fma(move, k.intercept, bias)
        old_scale = scale = 1.0
        if constrained:
            old_scale = s.scale
            bias, move = _constrain(k, old_bias, bias, move, score, k.scratch_steps[n], k.scratch_sizes[n])
            scale = s.scale
        before, after, squares = sweep(k.vector, last, move, row, squares)
        previous[n], score, last = fma(old_scale, before, old_bias), fma(scale, after, bias), row
        current[n] = score
        if constrained:
            _fold(k)
    s.held_score, s.bias = score, bias
    return squares


class GradientDescent(NamedTuple):
    schedule: Schedule
    l2: float
    radius: float
    intercept: float  # the intercept's feature: 1 or 0
    state: np.ndarray
    vector: np.ndarray
    scratch_sizes: np.ndarray
    scratch_steps: np.ndarray
    scratch_rates: np.ndarray

    def predict(self, row: Any) -> float:
        s = self.state[0]
        return fma(s.scale, dot(self.vector, row), s.bias)

    def learn(self, row: Any, y: float, weight: float, loss: Any) -> None:
        s, score, size = self.state[0], predict(self, row), squared_norm(row)
        s.steps += 1
        s.size_sum += weight * (size + self.intercept)
        step, rate = _rates(self, s.steps, s.size_sum, size, weight)
        move = rate * slope(loss, score, y)
        s.bias, move = _constrain(self, s.bias, fma(move, self.intercept, s.bias), move, score, step, size)
        add_row(self.vector, row, move)
        _fold(self)

    def score_tile(self, samples: Samples, first: int, size: int, loss: Any, metric: Any, tile: Tile) -> None:
        """The same as predict, learn and predict again, in one pass over each row."""
        squares, done = lanes(0.0), 0
        if first == 0:  # the stream's first row, with nothing to learn before it
            tile.current[0] = tile.previous[0] = self.state[0].held_score
            squares, done = lanes(np.inf), 1
        group = max(1, _GROUP_VALUES // max(1, length(row_at(samples.rows, first))))
        while done < size:
            count, learnt = min(group, size - done), first + done - 1
            current, previous = part(tile.current, done, count), part(tile.previous, done, count)
            _plan(self, samples, learnt, count)
            # Two calls, so that the plain case is compiled free of the other's bookkeeping.
            if self.l2 or self.radius < np.inf:
                squares += _run(self, samples, learnt, loss, current, previous, boolean(True))
            else:
                squares += _run(self, samples, learnt, loss, current, previous, boolean(False))
            done += count
        if not total(squares) <= LARGEST**2:
            for n in range(size):
                if not is_sound(row_at(samples.rows, first + n)):
                    tile.current[n] = np.nan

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
    return GradientDescent(
        learner._schedule,
        l2,
        radius,
        float(learner.fit_intercept),
        state,
        padded(width),
        *(padded(TILE) for _ in range(3)),
    )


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
