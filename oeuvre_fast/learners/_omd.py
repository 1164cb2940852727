"""`OMD`: online mirror descent, with the Euclidean or the entropic mirror map."""

from typing import Any, NamedTuple

import numpy as np

from oeuvre_fast._core.component import positive_or_none, state_of
from oeuvre_fast._jit.compose import inline
from oeuvre_fast._jit.lanes import WIDTH, fma, lanes, padded, total
from oeuvre_fast.kernels._loop import predict, slope
from oeuvre_fast.kernels._maths import exp
from oeuvre_fast.kernels._rows import entries, gather, length, scatter, squared_norm
from oeuvre_fast.learners._ogd import gradient_descent
from oeuvre_fast.learners._schedule import GradientLearner, Schedule, damping, step_size

# `mass` is the sum that normalises the weights, with each exponent less `shift`. A row updates only its own terms.
_STATE = state_of("steps", "size_sum", "bias", "shift", "mass", "fresh_mass")


@inline
def _terms(k: Any, theta: Any) -> tuple[Any, Any]:
    """A feature's weight before normalising, and its part of the mass."""
    shift = k.state[0].shift
    up, down = exp(theta - shift), k.signed * exp(-theta - shift)
    return up - down, up + down


@inline
def _sum_afresh(k: Any) -> None:
    s = k.state[0]
    s.shift, s.mass = -np.inf, 0.0
    for j in range(k.width):
        s.shift = max(s.shift, abs(k.theta[j]) if k.signed else k.theta[j])
    for j in range(k.width):
        s.mass += _terms(k, k.theta[j])[1]
    s.fresh_mass = s.mass


class ExponentiatedGradient(NamedTuple):
    schedule: Schedule
    radius: float
    signed: float
    intercept: float
    width: int
    state: np.ndarray
    theta: np.ndarray

    def predict(self, row: Any) -> float:
        result = lanes(0.0)
        for k in range(0, length(row), WIDTH):
            result = fma(_terms(self, gather(self.theta, row, k))[0], entries(row, k), result)
        return self.radius * total(result) / self.state[0].mass + self.state[0].bias

    def learn(self, row: Any, y: float, weight: float, loss: Any) -> None:
        s, size = self.state[0], weight * (squared_norm(row) + self.intercept)
        s.steps += 1
        s.size_sum += size
        step = step_size(self.schedule, s.steps, s.size_sum)
        move = -step * weight * damping(self.schedule, step, size) * slope(loss, predict(self, row), y)
        s.bias += move * self.intercept
        if self.schedule.adaptive:
            move *= self.width / self.radius  # so that the weights start out at the pace of gradient descent
        change = lanes(0.0)
        for k in range(0, length(row), WIDTH):
            old = gather(self.theta, row, k)
            new = fma(move, entries(row, k), old)
            scatter(self.theta, row, k, new)
            change += _terms(self, new)[1] - _terms(self, old)[1]
        s.mass += total(change)
        # Before rounding or overflow can matter, start the sum again.
        if not s.fresh_mass / 16 < s.mass < 16 * s.fresh_mass:
            _sum_afresh(self)

    def weights_at(self, row: Any, k: int) -> Any:
        return self.radius / self.state[0].mass * _terms(self, gather(self.theta, row, k))[0]

    def intercepts(self) -> float:
        return self.state[0].bias

    def per_feature(self) -> tuple[str, ...]:
        return ("theta",)

    def coefficients(self) -> tuple[np.ndarray, float]:
        s, theta = self.state[0], self.theta[: self.width]
        terms = np.exp(theta - s["shift"]) - (np.exp(-theta - s["shift"]) if self.signed else 0)
        return self.radius * terms / s["mass"], s["bias"]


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
        loss: Any = "squared",
        metric: Any = None,
        mirror: str = "euclidean",
        learning_rate: float | None = None,
        power: float = 0.5,
        radius: float | None = None,
        signed: bool = True,
        fit_intercept: bool = True,
        classes: Any = None,
    ) -> None:
        self._symmetric, self._takes_scores = bool(signed), mirror != "entropic"
        super().__init__(learning_rate, power, fit_intercept, loss=loss, metric=metric, classes=classes)
        if mirror not in ("euclidean", "entropic"):
            raise ValueError(f'mirror must be "euclidean" or "entropic"; got {mirror!r}')
        if mirror == "euclidean" and not signed:
            raise ValueError('signed=False needs mirror="entropic"')
        self.mirror, self.signed, self.radius = mirror, bool(signed), positive_or_none("radius", radius)

    def _build(self, width: int) -> Any:
        if self.mirror == "euclidean":
            return gradient_descent(self, width)
        state = np.zeros(1, _STATE)
        state["mass"] = state["fresh_mass"] = width * (1 + self.signed)
        radius = self.radius or float(max(10, width) if self.signed else 1)
        flags = float(self.signed), float(self.fit_intercept)
        return ExponentiatedGradient(self._schedule, radius, *flags, width, state, padded(width))
