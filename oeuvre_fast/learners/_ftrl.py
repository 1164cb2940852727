"""`FTRL`: follow the regularised leader, by default in its per-coordinate proximal form."""

from typing import Literal, NamedTuple

import numpy as np

from oeuvre_fast._core.records import Records
from oeuvre_fast._core.settings import number, positive_or_none
from oeuvre_fast._jit.compose import choose, inline
from oeuvre_fast._jit.lanes import (
    WIDTH,
    Lanes,
    Real,
    clip,
    fma,
    lanes,
    load,
    load_whole,
    maximum,
    padded,
    sqrt,
    store_whole,
    total,
    where,
    whole_lanes,
)
from oeuvre_fast._jit.pointers import part
from oeuvre_fast._jit.rows import Row, entries, gather, gather_three, is_sparse_kind, length, scatter, scatter_three
from oeuvre_fast.kernels._contracts import LearnerKernel, LossKernel, Scores, predict, slope
from oeuvre_fast.kernels._rows import dot, entry, fetch_features, read_ahead, squared_norm
from oeuvre_fast.learners._base import Labels
from oeuvre_fast.learners._descent import GradientLearner, Progress, Schedule
from oeuvre_fast.learners._lagged import Shape
from oeuvre_fast.learners._layers import apply_layer, make_layer
from oeuvre_fast.learners._rda import DualAveraging, DualState
from oeuvre_fast.losses import BINARY, MULTICLASS, REGRESSION, LossLike

_DEFAULT_RATE = 0.7  # over the root mean squared norm of a row; it suited simulated streams
# The same for "by_loss", with beta. They suited real and simulated tables with categories.
_BY_LOSS = {REGRESSION: (0.55, 0.5), BINARY: (0.85, 0.25), MULTICLASS: (1.25, 0.25)}


class ProximalState(Progress):
    weights: float  # their sum
    bias: float
    bias_z: float
    bias_sqrt_n: float


class Rates(NamedTuple):
    """A coordinate's inverse step size is sqrt(n) * per_sqrt_n + base: in the paper, (beta + sqrt(n)) / alpha + l2."""

    per_sqrt_n: float
    base: float
    l1: float


@inline
def _update(w: Real, z: Real, sqrt_n: Real, gradient: Real, rates: Rates) -> tuple[Real, Real, Real]:
    """One coordinate's step, in the paper's notation: n is the sum of its squared gradients."""
    new_sqrt_n = sqrt(fma(sqrt_n, sqrt_n, gradient * gradient))
    sigma = (new_sqrt_n - sqrt_n) * rates.per_sqrt_n
    z = fma(-sigma, w, z + gradient)
    new_w = (clip(z, rates.l1) - z) / fma(new_sqrt_n, rates.per_sqrt_n, rates.base)  # exactly 0 while |z| <= l1
    # A feature that is zero in this row keeps its weight, as it would in a sparse row.
    return where(gradient == 0.0, w, new_w), z, new_sqrt_n


class Settings(NamedTuple):
    schedule: Schedule
    by_loss: bool
    beta: float  # NaN for the default
    l1: float
    l2: float
    intercept: float


@inline
def _next_rates(k: Settings, s: ProximalState, norm: float, weight: float) -> tuple[Rates, Rates]:
    """Count a row with this squared norm. Return the rates of the intercept, which has no penalty, and of the rest."""
    rate, beta = k.schedule.rate, k.beta
    per_sqrt_n = base = 1 / rate
    if k.by_loss:  # the weights' own unit cancels
        s.steps, s.weights = s.steps + (weight > 0), s.weights + weight
        s.squared_norms += weight * (norm + k.intercept)
        per_sqrt_n = where(s.weights, sqrt(s.squared_norms / s.weights) * base, 0.0)
        beta *= s.weights / maximum(s.steps, 1.0)
    elif k.schedule.adaptive:
        s.steps += 1
        s.squared_norms += weight * (norm + k.intercept)
        mean_norm = s.squared_norms / s.steps
        per_sqrt_n, base = sqrt(mean_norm) * (1 / _DEFAULT_RATE), mean_norm * base  # so as to start like OGD's default
    if beta >= 0:
        base = beta * per_sqrt_n
    return Rates(per_sqrt_n, base, 0.0), Rates(per_sqrt_n, base + k.l2, k.l1)


@inline
def _begin_step(
    k: "Proximal", score: float, norm: float, y: float, weight: float, loss: LossKernel
) -> tuple[float, Rates]:
    """Update the intercept. Return the weighted slope of the loss, and the features' rates."""
    s, gradient = k.state[0], weight * slope(loss, score, y)
    own, rates = _next_rates(k.settings, s, norm, weight)
    s.bias, s.bias_z, s.bias_sqrt_n = _update(s.bias, s.bias_z, s.bias_sqrt_n, gradient * k.settings.intercept, own)
    return gradient, rates


def _update_features(k: "Proximal", row: Row, gradient: float, rates: Rates) -> None:
    for j in range(0, length(row), WIDTH):
        w, z, sqrt_n = gather(k.scratch_w, row, j), gather(k.scratch_z, row, j), gather(k.scratch_sqrt_n, row, j)
        w, z, sqrt_n = _update(w, z, sqrt_n, gradient * entries(row, j), rates)
        scatter(k.scratch_w, row, j, w)
        scatter(k.scratch_z, row, j, z)
        scatter(k.scratch_sqrt_n, row, j, sqrt_n)


def _update_lines(k: "Proximal", row: Row, gradient: float, rates: Rates) -> None:
    """The same for a sparse row, which finds a feature's three numbers side by side."""
    for j in range(0, length(row), WIDTH):
        w, z, sqrt_n = gather_three(k.scratch_w, row, j)
        scatter_three(k.scratch_w, row, j, _update(w, z, sqrt_n, gradient * entries(row, j), rates))


choose(_update_features)(lambda k, row, gradient, rates: _update_lines if is_sparse_kind(row) else _update_features)


def _sweep(k: "Proximal", last: Row, gradient: float, rates: Rates, row: Row) -> tuple[float, float, float]:
    """Update the last row's features. Return the next row's product with the weights before and after, and its norm."""
    before = dot(k.scratch_w, row)
    _update_features(k, last, gradient, rates)
    return before, dot(k.scratch_w, row), squared_norm(row)


def _sweep_dense(
    k: "Proximal", last: np.ndarray, gradient: float, rates: Rates, row: np.ndarray
) -> tuple[float, float, float]:
    before = after = squares = lanes(0.0)
    for j in range(0, len(row), WIDTH):
        read_ahead(row, j)
        old, z, sqrt_n, x = (
            load_whole(k.scratch_w, j),
            load_whole(k.scratch_z, j),
            load_whole(k.scratch_sqrt_n, j),
            load(row, j),
        )
        new, z, sqrt_n = _update(old, z, sqrt_n, gradient * load(last, j), rates)
        store_whole(k.scratch_w, j, new)
        store_whole(k.scratch_z, j, z)
        store_whole(k.scratch_sqrt_n, j, sqrt_n)
        before, after, squares = fma(old, x, before), fma(new, x, after), fma(x, x, squares)
    return total(before), total(after), total(squares)


choose(_sweep)(lambda k, last, gradient, rates, row: _sweep if is_sparse_kind(row) else _sweep_dense)


class Proximal(NamedTuple):
    settings: Settings
    state: Records[ProximalState]
    table: np.ndarray
    scratch_w: np.ndarray  # these three are views of the table
    scratch_z: np.ndarray
    scratch_sqrt_n: np.ndarray

    def predict(self, row: Row) -> float:
        return dot(self.scratch_w, row) + self.state[0].bias

    def learn(self, row: Row, y: float, weight: float, loss: LossKernel) -> None:
        gradient, rates = _begin_step(self, predict(self, row), squared_norm(row), y, weight, loss)
        _update_features(self, row, gradient, rates)

    # The fast path

    def expect(self, row: Row) -> None:
        fetch_features(self.table, row)

    def learn_and_score(
        self, last: Row, score: float, norm: float, y: float, weight: float, loss: LossKernel, row: Row
    ) -> tuple[float, float, float]:
        old_bias = self.state[0].bias
        gradient, rates = _begin_step(self, score, norm, y, weight, loss)
        before, after, norm = _sweep(self, last, gradient, rates, row)
        return before + old_bias, after + self.state[0].bias, norm

    def per_feature(self) -> tuple[str, ...]:
        return ("table",)

    # For `Averaged`, and `coef_`

    def weights_at(self, row: Row, k: int) -> Lanes:
        return gather(self.scratch_w, row, k)

    def intercepts(self) -> float:
        return self.state[0].bias

    def shrinkage(self) -> tuple[float, float]:
        return 1.0, 0.0

    def coefficients(self) -> tuple[np.ndarray, float]:
        return self.scratch_w, self.state["bias"][0]


class Layer(NamedTuple):
    """What `_update` keeps, for each feature and class."""

    w: np.ndarray
    z: np.ndarray
    sqrt_n: np.ndarray

    def per_feature(self) -> tuple[str, ...]:
        return self._fields


class Biases(Layer):
    """A layer for the one feature that every row has."""

    def per_feature(self) -> tuple[str, ...]:
        return ()


@inline
def _update_layer(layer: Layer, at: int, gradients: Lanes, rates: Rates) -> None:
    w, z, sqrt_n = load_whole(layer.w, at), load_whole(layer.z, at), load_whole(layer.sqrt_n, at)
    w, z, sqrt_n = _update(w, z, sqrt_n, gradients, rates)
    store_whole(layer.w, at, w)
    store_whole(layer.z, at, z)
    store_whole(layer.sqrt_n, at, sqrt_n)


class ProximalLayer(NamedTuple):
    """For several classes."""

    settings: Settings
    classes: int
    state: Records[ProximalState]
    features: Layer
    biases: Biases
    scratch: np.ndarray

    def predict(self, row: Row) -> Scores:
        apply_layer(self.features.w, 1.0, self.biases.w, row, self.scratch)
        return Scores(part(self.scratch, 0, self.classes))

    def learn(self, row: Row, y: float, weight: float, loss: LossKernel) -> None:
        slope(loss, predict(self, row), y)
        own, rates = _next_rates(self.settings, self.state[0], squared_norm(row), weight)
        for c in range(0, len(self.scratch), WIDTH):
            slopes = weight * load_whole(self.scratch, c)
            _update_layer(self.biases, c, self.settings.intercept * slopes, own)
            for i in range(length(row)):
                feature, x = entry(row, i)
                _update_layer(self.features, feature * len(self.scratch) + c, x * slopes, rates)

    def expect(self, row: Row) -> None:
        fetch_features(self.features.w, row)

    def weights_at(self, row: Row, k: int) -> Lanes:
        return load_whole(self.features.w, k)

    def intercepts(self) -> Scores:
        return Scores(self.biases.w)

    def shrinkage(self) -> tuple[float, float]:
        return 1.0, 0.0

    def coefficients(self) -> tuple[np.ndarray, np.ndarray]:
        return self.features.w.T[: self.classes], self.biases.w[: self.classes]


class FTRL(GradientLearner):
    """Follow the regularised leader on a linear model.

    By default it is FTRL-Proximal, where each feature has its own step size, which suits sparse rows:

        eta_j = learning_rate / (beta + sqrt(sum of squared gradients of feature j))

    Args:
        learning_rate: The paper's alpha. By default it suits the rows' norms. "by_loss" suits the loss too, and has a
            small `beta`, so that a category is learnt from its first few rows.
        beta: 1 if `learning_rate` is a number; otherwise it suits the loss and the rows' norms.
        l1: The L1 penalty on the summed loss. It makes weights exactly zero. The intercept has no penalty.
        l2: The penalty l2 / 2 times the squared norm, on the summed loss.
        per_coordinate: If false, all features share the step learning_rate / sqrt(t), and the regulariser is
            centred on zero. It then takes only one score, and so not softmax.

    The other arguments are those of `OGD`. See McMahan and others (2013).
    """

    def __init__(
        self,
        *,
        loss: LossLike = "squared",
        metric: LossLike | None = None,
        learning_rate: float | Literal["by_loss"] | None = None,
        beta: float | None = None,
        l1: float = 0.0,
        l2: float = 0.0,
        per_coordinate: bool = True,
        fit_intercept: bool = True,
        classes: Labels = None,
    ) -> None:
        by_loss = isinstance(learning_rate, str)
        if by_loss and (learning_rate != "by_loss" or not per_coordinate):
            raise ValueError(
                f'learning_rate must be above 0, None or, with per_coordinate, "by_loss"; got {learning_rate!r}'
            )
        rate = None if isinstance(learning_rate, str) else positive_or_none("learning_rate", learning_rate)
        super().__init__(
            rate,
            0.5,
            fit_intercept,
            loss=loss,
            metric=metric,
            classes=classes,
            takes_classes=bool(per_coordinate),
            averageable=True,
            grows=True,
        )
        self.learning_rate = learning_rate if by_loss else rate
        if beta is not None and not per_coordinate:
            raise ValueError("beta is for per_coordinate=True only")
        self.beta = None if beta is None else number("beta", beta)
        self.l1, self.l2, self.per_coordinate = number("l1", l1), number("l2", l2), bool(per_coordinate)

    def _build(self, shape: Shape) -> LearnerKernel:
        intercept, width = float(self.fit_intercept), shape.width
        if not self.per_coordinate:
            return DualAveraging(self._schedule, self.l1, self.l2, False, intercept, DualState.new(), padded(width))
        schedule, beta = self._schedule, np.nan if self.learning_rate is None else 1.0
        if by_loss := self.learning_rate == "by_loss":
            rate, beta = _BY_LOSS[self.traits.loss.task]
            schedule = schedule._replace(rate=rate)
        settings = Settings(schedule, by_loss, beta if self.beta is None else self.beta, self.l1, self.l2, intercept)
        if classes := shape.classes:
            features = Layer(*(make_layer(width, classes) for _ in Layer._fields))
            biases = Biases(*(padded(classes) for _ in Layer._fields))
            return ProximalLayer(settings, classes, ProximalState.new(), features, biases, padded(classes))
        # A sparse row finds all three of a feature's numbers in one cache line; a dense row reads each in a run.
        table = padded(4 * width).reshape(-1, 4) if shape.sparse else padded(3 * whole_lanes(width)).reshape(3, -1)
        views = (table.T if shape.sparse else table)[:3]
        return Proximal(settings, ProximalState.new(), table, *views)
