"""The kernels of the losses that take one score: for regression, and for two classes, where y is -1 or 1."""

from typing import NamedTuple

from oeuvre_fast._jit.lanes import Real, clip, maximum, minimum, where
from oeuvre_fast.kernels._maths import logistic_slope, softplus


class Squared(NamedTuple):
    def value(self, score: Real, y: Real) -> Real:
        return (score - y) * (score - y)

    def slope(self, score: Real, y: Real) -> Real:
        return 2.0 * (score - y)


class Absolute(NamedTuple):
    def value(self, score: Real, y: Real) -> Real:
        return abs(score - y)

    def slope(self, score: Real, y: Real) -> Real:
        return where(score > y, 1.0, where(score < y, -1.0, 0.0))


class HuberKernel(NamedTuple):
    delta: float

    def value(self, score: Real, y: Real) -> Real:
        error = abs(score - y)
        inner = minimum(error, self.delta)
        return inner * (error - 0.5 * inner)

    def slope(self, score: Real, y: Real) -> Real:
        return clip(score - y, self.delta)


class Logistic(NamedTuple):
    def value(self, score: Real, y: Real) -> Real:
        return softplus(-y * score)

    def slope(self, score: Real, y: Real) -> Real:
        return logistic_slope(score, y)


class Hinge(NamedTuple):
    def value(self, score: Real, y: Real) -> Real:
        return maximum(1.0 - y * score, 0.0)

    def slope(self, score: Real, y: Real) -> Real:
        return where(y * score <= 1.0, -y, 0.0)


class ErrorRate(NamedTuple):
    """A score of exactly 0 picks neither class, and counts as an error."""

    def value(self, score: Real, y: Real) -> Real:
        return where(y * score > 0.0, 0.0, 1.0)


class Given(NamedTuple):
    """For rows that are themselves losses: the score is the loss."""

    def value(self, score: Real, y: Real) -> Real:
        return score
