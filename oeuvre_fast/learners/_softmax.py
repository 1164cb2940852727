"""The kernel of `OGD` for several classes: a weight for each feature and class."""

from typing import NamedTuple

import numpy as np

from oeuvre_fast._core.records import Records
from oeuvre_fast._jit.compose import inline
from oeuvre_fast._jit.lanes import WIDTH, Lanes, fma, lanes, load, load_whole, padded, store_whole, total
from oeuvre_fast._jit.pointers import part, rarely, signed
from oeuvre_fast._jit.rows import Row
from oeuvre_fast.kernels._contracts import LossKernel, Scores, predict, slope
from oeuvre_fast.kernels._rows import dot, read_ahead, squared_norm
from oeuvre_fast.learners._descent import (
    Progress,
    ScaledWeights,
    Schedule,
    constrain,
    fold,
    is_constrained,
    next_step,
    scaled_weights,
)
from oeuvre_fast.learners._lagged import Shape
from oeuvre_fast.learners._layers import add_outer, apply_layer, make_layer


@inline
def _descend(k: "SoftmaxDescent", norm: float, y: float, weight: float, loss: LossKernel) -> float:
    """W <- project((1 - step l2) W - step outer(row, slopes)), for the row whose scores are in the scratch.

    The scores become the slopes. It does all but add to the weights' values, and returns the multiple to add.
    """
    slopes, products, in_ball = k.scratch_scores, k.scratch_previous, k.weights.radius < np.inf
    if rarely(in_ball):
        for c in range(0, len(slopes), WIDTH):
            store_whole(products, c, load_whole(slopes, c) - load_whole(k.biases, c))
    slope(loss, Scores(part(slopes, 0, k.classes)), y)
    step, row_step = next_step(k.schedule, k.state[0], k.plateau * (norm + k.intercept), weight)
    move = -row_step * weight
    for c in range(0, len(slopes), WIDTH):
        store_whole(k.biases, c, fma(move * k.intercept, load_whole(slopes, c), load_whole(k.biases, c)))
    if rarely(is_constrained(k.weights)):
        inner, size = (dot(products, slopes), norm * squared_norm(slopes)) if in_ball else (0.0, 0.0)
        move, shrinkage = constrain(k.weights, step, move, inner, size, squared_norm(k.biases))
        for c in range(0, len(slopes), WIDTH):
            store_whole(k.biases, c, shrinkage * load_whole(k.biases, c))
    return move


class SoftmaxDescent(NamedTuple):
    schedule: Schedule
    plateau: float  # multiplies the rate and the norms: the step starts the same, and falls this many times later
    intercept: float
    classes: int
    state: Records[Progress]
    weights: ScaledWeights
    biases: np.ndarray
    scratch_scores: np.ndarray
    scratch_previous: np.ndarray
    scratch_biases: np.ndarray

    def predict(self, row: Row) -> Scores:
        apply_layer(self.weights.values, self.weights.state[0].scale, self.biases, row, self.scratch_scores)
        return Scores(part(self.scratch_scores, 0, self.classes))

    def learn(self, row: Row, y: float, weight: float, loss: LossKernel) -> None:
        predict(self, row)
        add_outer(self.weights.values, row, _descend(self, squared_norm(row), y, weight, loss), self.scratch_scores)
        fold(self.weights)

    def weights_at(self, row: Row, k: int) -> Lanes:
        return self.weights.state[0].scale * load_whole(self.weights.values, k)

    def intercepts(self) -> Scores:
        return Scores(self.biases)

    def shrinkage(self) -> tuple[float, float]:
        return self.weights.state[0].scale, self.weights.state[0].folds

    def coefficients(self) -> tuple[np.ndarray, np.ndarray]:
        return self.weights.array().T[: self.classes], self.biases[: self.classes]


Pair = tuple[Lanes, Lanes]  # a row's products with the weights, before and after the update


@inline
def _sweep_feature(weights: np.ndarray, at: int, move: Lanes, last: float, x: float, sums: Pair) -> Pair:
    old = load_whole(weights, at)
    new = fma(last, move, old)
    store_whole(weights, at, new)
    return fma(x, old, sums[0]), fma(x, new, sums[1])


@inline
def _sweep(k: SoftmaxDescent, last: np.ndarray, multiple: float, old_scale: float, row: np.ndarray) -> None:
    """Add multiple * outer(last, slopes) to the values, and leave the row's scores before and after in the scratch."""
    stride, scale = len(k.biases), k.weights.state[0].scale
    for c in range(0, stride, WIDTH):
        move, j = multiple * load_whole(k.scratch_scores, c), signed(0)
        even = odd = lanes(0.0), lanes(0.0)  # two sums, so that each addition need not wait for the last
        while j + 4 <= len(row):
            weights, old, x = part(k.weights.values, j * stride + c, 0), part(last, j, 4), part(row, j, 4)
            even = _sweep_feature(weights, signed(0), move, old[0], x[0], even)
            odd = _sweep_feature(weights, stride, move, old[1], x[1], odd)
            even = _sweep_feature(weights, 2 * stride, move, old[2], x[2], even)
            odd = _sweep_feature(weights, 3 * stride, move, old[3], x[3], odd)
            j += 4
        while j < len(row):
            even = _sweep_feature(part(k.weights.values, c, 0), j * stride, move, last[j], row[j], even)
            j += 1
        store_whole(k.scratch_previous, c, fma(old_scale, even[0] + odd[0], load_whole(k.scratch_biases, c)))
        store_whole(k.scratch_scores, c, fma(scale, even[1] + odd[1], load_whole(k.biases, c)))


class DenseSoftmaxDescent(SoftmaxDescent):
    """The fast path, for dense rows."""

    def resume(self, last: np.ndarray) -> Scores:
        for c in range(0, len(self.biases), WIDTH):
            store_whole(self.scratch_scores, c, lanes(0.0))
        _sweep(self, last, 0.0, 0.0, last)  # which rounds as it did when this row was new
        return Scores(part(self.scratch_scores, 0, self.classes))

    def learn_and_score(
        self, last: np.ndarray, score: Scores, norm: float, y: float, weight: float, loss: LossKernel, row: np.ndarray
    ) -> tuple[Scores, Scores, float]:
        old_scale, squares = self.weights.state[0].scale, lanes(0.0)
        for c in range(0, len(self.biases), WIDTH):
            store_whole(self.scratch_biases, c, load_whole(self.biases, c))
        multiple = _descend(self, norm, y, weight, loss)
        for j in range(0, len(row), WIDTH):
            read_ahead(row, j)
            squares = fma(load(row, j), load(row, j), squares)
        _sweep(self, last, multiple, old_scale, row)
        fold(self.weights)
        return Scores(part(self.scratch_previous, 0, self.classes)), score, total(squares)


def plateau_for(classes: int) -> float:
    """How many times later the step is to fall. It ends up larger by the root of this.

    The curvature for one class's weights is about 1 / classes, so more classes need a larger step. The 3 and the 10
    suited the problems of benchmarks/reports/held_out.py: with a larger step, noisy ones lose more than others gain.
    """
    return min(max(classes / 3, 1.0), 10.0) ** 2


def softmax_descent(
    shape: Shape, schedule: Schedule, l2: float, radius: float | None, intercept: bool, plateau: float
) -> SoftmaxDescent:
    width, sparse, classes = shape.width, shape.sparse, shape.classes
    assert classes
    weights, vectors = scaled_weights(make_layer(width, classes), l2, radius), [padded(classes) for _ in range(4)]
    kind = SoftmaxDescent if sparse else DenseSoftmaxDescent
    stretched = schedule._replace(rate=plateau * schedule.rate)
    return kind(stretched, plateau, float(intercept), classes, Progress.new(), weights, *vectors)
