"""`OMD`: online mirror descent, with the Euclidean or the entropic mirror map."""

from typing import NamedTuple

import numpy as np

from oeuvre_fast._core.limits import Range
from oeuvre_fast._core.records import Records
from oeuvre_fast._core.settings import positive_or_none
from oeuvre_fast._jit.compose import inline
from oeuvre_fast._jit.lanes import (
    WIDTH,
    Lanes,
    Real,
    fma,
    lane_numbers,
    lanes,
    load,
    load_whole,
    maximum,
    padded,
    store_whole,
    total,
    where,
)
from oeuvre_fast._jit.rows import Row, entries, gather, length, scatter
from oeuvre_fast.estimators._rate_rule import Stability
from oeuvre_fast.kernels._contracts import LearnerKernel, LossKernel, predict, slope
from oeuvre_fast.kernels._maths import MOST_EXPONENT, exp
from oeuvre_fast.kernels._rows import read_ahead, squared_norm
from oeuvre_fast.learners._base import Labels
from oeuvre_fast.learners._descent import GradientLearner, Progress, Schedule, next_step
from oeuvre_fast.learners._guarantees import Premises, require_no_intercept, within
from oeuvre_fast.learners._lagged import Shape
from oeuvre_fast.learners._ogd import gradient_descent
from oeuvre_fast.losses import LossLike, NoBoundError

_LEAST_RADIUS = 10  # by default, so that a model of few features can still have large weights
_MASS_DRIFT = 16  # the factor by which the mass may change before rounding or overflow could matter


class EntropicState(Progress):
    bias: float
    shift: float  # taken from each exponent
    mass: float  # the sum that normalises the weights. A sparse row updates only its own terms
    fresh_mass: float  # what that was when it was last summed afresh


@inline
def _terms(k: "ExponentiatedGradient", theta: Real) -> tuple[Real, Real]:
    """A feature's weight before normalising, and its part of the mass."""
    shift = k.state[0].shift
    up, down = exp(theta - shift), k.signed * exp(-theta - shift)
    return up - down, up + down


@inline
def _score_from(k: "ExponentiatedGradient", products: Lanes) -> float:
    return fma(k.radius / k.state[0].mass, total(products), k.state[0].bias)


@inline
def _descend(k: "ExponentiatedGradient", score: float, norm: float, y: float, weight: float, loss: LossKernel) -> float:
    """Update the intercept, and return the multiple of the row to add to theta."""
    s = k.state[0]
    move = -next_step(k.schedule, s, norm + k.intercept, weight)[1] * weight * slope(loss, score, y)
    s.bias += move * k.intercept
    # By default the weights start out at the pace of gradient descent.
    return move * (k.width / k.radius) if k.schedule.adaptive else move


@inline
def _renormalise(k: "ExponentiatedGradient") -> bool:
    """If the mass has drifted, choose another shift and sum it afresh. Return whether it had."""
    s = k.state[0]
    if s.fresh_mass / _MASS_DRIFT < s.mass < _MASS_DRIFT * s.fresh_mass:
        return False
    s.shift, s.mass = -np.inf, 0.0
    for j in range(k.width):
        s.shift = maximum(s.shift, abs(k.theta[j]) if k.signed else k.theta[j])
    for j in range(k.width):
        s.mass += _terms(k, k.theta[j])[1]
    s.fresh_mass = s.mass
    return True


class ExponentiatedGradient(NamedTuple):
    schedule: Schedule
    radius: float
    signed: float
    intercept: float
    width: int
    state: Records[EntropicState]
    theta: np.ndarray
    scratch_terms: np.ndarray  # for the fast path

    def predict(self, row: Row) -> float:
        products = lanes(0.0)
        for k in range(0, length(row), WIDTH):
            products = fma(_terms(self, gather(self.theta, row, k))[0], entries(row, k), products)
        return _score_from(self, products)

    def learn(self, row: Row, y: float, weight: float, loss: LossKernel) -> None:
        move, change = _descend(self, predict(self, row), squared_norm(row), y, weight, loss), lanes(0.0)
        for k in range(0, length(row), WIDTH):
            old = gather(self.theta, row, k)
            new = fma(move, entries(row, k), old)
            scatter(self.theta, row, k, new)
            change += _terms(self, new)[1] - _terms(self, old)[1]
        self.state[0].mass += total(change)
        _renormalise(self)

    def weights_at(self, row: Row, k: int) -> Lanes:
        return self.radius / self.state[0].mass * _terms(self, gather(self.theta, row, k))[0]

    def intercepts(self) -> float:
        return self.state[0].bias

    def per_feature(self) -> tuple[str, ...]:
        return ("theta",)

    def coefficients(self) -> tuple[np.ndarray, float]:
        s, theta = self.state[0], self.theta[: self.width]
        terms = np.exp(theta - s["shift"]) - (np.exp(-theta - s["shift"]) if self.signed else 0)
        return self.radius * terms / s["mass"], s["bias"]


@inline
def _product_of_terms(k: ExponentiatedGradient) -> float:
    """The product of a feature's two exponentials, or 0 where the lesser could not count beside the mass."""
    shift = k.state[0].shift
    return exp(-2 * shift) if k.signed and 2 * shift < MOST_EXPONENT else 0.0


@inline
def _quick_terms(k: ExponentiatedGradient, theta: Lanes, product: float) -> tuple[Lanes, Lanes]:
    """`_terms`, with a division in place of the lesser exponential."""
    positive = theta > (0.0 if k.signed else -np.inf)
    greater = exp(where(positive, theta, -theta) - k.state[0].shift)
    lesser = product / greater
    return where(positive, greater - lesser, lesser - greater), greater + lesser


@inline
def _score_afresh(k: ExponentiatedGradient, row: np.ndarray) -> float:
    """`predict`, which also keeps the weights that it works out."""
    products, product = lanes(0.0), _product_of_terms(k)
    for j in range(0, len(row), WIDTH):
        terms = _quick_terms(k, load_whole(k.theta, j), product)[0]
        store_whole(k.scratch_terms, j, terms)
        products = fma(terms, load(row, j), products)
    return _score_from(k, products)


class DenseExponentiatedGradient(ExponentiatedGradient):
    """The fast path, for dense rows: each weight is worked out once a step, and not five times."""

    def resume(self, last: np.ndarray) -> float:
        return _score_afresh(self, last)

    def learn_and_score(
        self, last: np.ndarray, score: float, norm: float, y: float, weight: float, loss: LossKernel, row: np.ndarray
    ) -> tuple[float, float, float]:
        before = after = mass = squares = lanes(0.0)
        for j in range(0, len(row), WIDTH):
            read_ahead(row, j)
            x = load(row, j)
            before, squares = fma(load_whole(self.scratch_terms, j), x, before), fma(x, x, squares)
        previous = _score_from(self, before)
        move, product = _descend(self, score, norm, y, weight, loss), _product_of_terms(self)
        for j in range(0, len(row), WIDTH):
            theta = fma(move, load(last, j), load_whole(self.theta, j))
            terms, masses = _quick_terms(self, theta, product)
            store_whole(self.theta, j, theta)
            store_whole(self.scratch_terms, j, terms)
            after, mass = fma(terms, load(row, j), after), mass + where(lane_numbers() < len(row) - j, masses, 0.0)
        self.state[0].mass = total(mass)
        return previous, _score_afresh(self, row) if _renormalise(self) else _score_from(self, after), total(squares)


class OMD(GradientLearner):
    """Online mirror descent on a linear model.

    The Euclidean map gives projected gradient descent, as in `OGD`. The entropic map gives exponentiated gradient:

        theta <- theta - eta gradient,    w = radius exp(theta) / sum(exp(theta))

    Args:
        mirror: "euclidean" or "entropic".
        radius: For the Euclidean map, that of the ball to project on; none by default. For the entropic map, the
            bound on the sum of |w|: by default the number of features, at least 10, or 1 if not `signed`.
        signed: Whether entropic weights may be negative, as the difference of two positive ones. If not, they are
            positive and sum to `radius`, which suits mixing forecasts.

    The other arguments are those of `OGD`. See Kivinen and Warmuth (1997).
    """

    def __init__(
        self,
        *,
        loss: LossLike = "squared",
        metric: LossLike | None = None,
        mirror: str = "euclidean",
        learning_rate: float | None = None,
        power: float = 0.5,
        radius: float | None = None,
        signed: bool = True,
        fit_intercept: bool = True,
        classes: Labels = None,
    ) -> None:
        is_descent = mirror != "entropic"
        super().__init__(
            learning_rate,
            power,
            fit_intercept,
            loss=loss,
            metric=metric,
            classes=classes,
            takes_classes=is_descent,
            averageable=True,
            symmetric=bool(signed),
            grows=is_descent,
        )
        if mirror not in ("euclidean", "entropic"):
            raise ValueError(f'mirror must be "euclidean" or "entropic"; got {mirror!r}')
        if mirror == "euclidean" and not signed:
            raise ValueError('signed=False needs mirror="entropic"')
        self.mirror, self.signed, self.radius = mirror, bool(signed), positive_or_none("radius", radius)

    def _build(self, shape: Shape) -> LearnerKernel:
        if self.mirror == "euclidean":
            return gradient_descent(shape, self._schedule, 0.0, self.radius, self.fit_intercept)
        width, mass = shape.width, shape.width * (1 + self.signed)
        radius = self.radius or float(max(_LEAST_RADIUS, width) if self.signed else 1)
        settings = self._schedule, radius, float(self.signed), float(self.fit_intercept), width
        state = EntropicState.new(mass=mass, fresh_mass=mass)
        if shape.sparse:
            return ExponentiatedGradient(*settings, state, padded(width), padded(0))
        return DenseExponentiatedGradient(*settings, state, padded(width), padded(width))

    def _score_range(self, premises: Premises) -> Range:
        if self.radius is None and self.signed:
            raise NoBoundError("its radius is what bounds its weights, so give it one")
        return within((self.radius or 1.0) * self._dual_norm(premises))

    def _score_change(self, premises: Premises, scores: Range) -> tuple[float, Stability]:
        norm, radius = self._dual_norm(premises), 1.0 if self.mirror == "euclidean" else self.radius or 1.0
        return self._longest_step() * premises.loss(scores).slope * norm * norm * radius, self.stability

    def _dual_norm(self, premises: Premises) -> float:
        """The greatest that a row can have: its score is at most this times the radius."""
        if self.mirror == "euclidean":
            return premises.norm(self.fit_intercept)
        require_no_intercept(self.fit_intercept)
        return max(map(abs, premises.entries))
