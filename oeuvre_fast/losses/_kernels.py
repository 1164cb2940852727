"""The kernels of the losses."""

import functools
import math
from typing import NamedTuple

import numpy as np

from oeuvre_fast._jit.compose import FLOAT, INTEGER, VECTOR, Function, compile_own, inline, is_vector, number_function
from oeuvre_fast._jit.lanes import (
    WIDTH,
    Lanes,
    Real,
    clip,
    lane_numbers,
    lanes,
    largest,
    load,
    maximum,
    minimum,
    store,
    total,
    where,
)
from oeuvre_fast._jit.mistakes import wrong_result
from oeuvre_fast._jit.pointers import rarely, signed, unsigned
from oeuvre_fast.kernels._contracts import LossKernel, Scores
from oeuvre_fast.kernels._maths import exp, log, logistic_slope, softplus

# The kernels of the losses that take one score: for regression, and for two classes, where y is -1 or 1.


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


# The kernels of the losses that take a score for each of several classes. y is the true class's position.

_NO_CLASS = -1.0
_MOST_MASS = 1e300  # a sum of odds under this has no term that `exp` has cut short


@inline
def _highest(scores: np.ndarray, but: float) -> float:
    """The highest score, but for that of one class."""
    highest = lanes(-math.inf)
    for k in range(0, len(scores), WIDTH):
        classes = lane_numbers() + k
        highest = maximum(highest, where((classes < len(scores)) - (classes == but), load(scores, k), -math.inf))
    return largest(highest)


@inline
def _odds(scores: np.ndarray, k: int, base: float) -> Lanes:
    """e**(score - base), which is NaN for any score that is not finite."""
    x = load(scores, k)
    return where(lane_numbers() < len(scores) - k, exp(x - base) + (x - x), 0.0)


@inline
def _mass(scores: np.ndarray, base: float) -> float:
    odds = lanes(0.0)
    for k in range(0, len(scores), WIDTH):
        odds += _odds(scores, k, base)
    return total(odds)


@inline
def _keep(loss: "Softmax", scores: Scores, y: float) -> float:
    """e**loss, which needs no search for the highest score. Where that would overflow, minus the loss."""
    own = scores.values[unsigned(int(y))]
    mass = _mass(scores.values, own)
    if rarely(mass > _MOST_MASS):
        top = _highest(scores.values, _NO_CLASS)
        return own - top - math.log(_mass(scores.values, top))
    return mass


@inline
def _finish(loss: "Softmax", kept: Real) -> Real:
    return where(kept > 0.0, log(kept), -kept)


class Softmax(NamedTuple):
    """log(sum of exp(scores)) - scores[y]"""

    def takes_scores(self) -> None: ...

    def value(self, scores: Scores, y: float) -> float:
        return _finish(self, _keep(self, scores, y))

    def keep(self, scores: Scores, y: float) -> float:
        return _keep(self, scores, y)

    def finish(self, kept: Lanes) -> Lanes:
        return _finish(self, kept)

    def slope(self, scores: Scores, y: float) -> None:
        values = scores.values
        if len(values) <= WIDTH:  # the usual case, which needs no pass through memory
            odds = _odds(values, signed(0), values[unsigned(int(y))])
            mass = total(odds)
            if mass <= _MOST_MASS:
                store(values, 0, odds * (1 / mass) - (lane_numbers() == y))
                return
        top, masses = _highest(values, _NO_CLASS), lanes(0.0)
        for k in range(0, len(values), WIDTH):
            odds = _odds(values, k, top)
            store(values, k, odds)
            masses += odds
        share = 1 / total(masses)
        for k in range(0, len(values), WIDTH):
            store(values, k, share * load(values, k) - (lane_numbers() + k == y))


class ClassErrorRate(NamedTuple):
    """A tie for the highest score picks no class, and counts as an error."""

    def takes_scores(self) -> None: ...

    def value(self, scores: Scores, y: float) -> float:
        finite = lanes(0.0)  # or else NaN
        for k in range(0, len(scores.values), WIDTH):
            finite += 0.0 * load(scores.values, k)
        return where(scores.values[unsigned(int(y))] > _highest(scores.values, y), 0.0, 1.0) + total(finite)


# The kernels of losses that users write as plain functions.

# Half the gap of a central difference: near the cube root of the rounding error, and never lost beside a large score.
_LEAST_REACH, _RELATIVE_REACH = 1e-5, 1e-8


@functools.cache
def loss_kernel(value: Function, slope: Function | None) -> LossKernel:
    """A loss's kernel from functions of a score and a target. Each pair of functions has a class of its own."""
    loss = number_function(value, score=FLOAT, y=FLOAT)

    def central_difference(score: float, y: float) -> float:
        reach = max(_LEAST_REACH, _RELATIVE_REACH * max(abs(score), abs(y)))
        above, below = score + reach, score - reach
        return (np.float64(loss(above, y)) - np.float64(loss(below, y))) / (above - below)

    gradient = number_function(slope or central_difference, score=FLOAT, y=FLOAT)

    class OwnLoss(NamedTuple):
        def from_user(self) -> None: ...

        def value(self, score: float, y: float) -> float:
            return np.float64(loss(score, y))

        def slope(self, score: float, y: float) -> float:
            return np.float64(gradient(score, y))

    return OwnLoss()


@functools.cache
def class_loss_kernel(value: Function, slope: Function | None) -> LossKernel:
    """The same for functions of every class's score, and of the true class's position."""
    loss = number_function(value, scores=VECTOR, y=INTEGER)

    def central_differences(scores: np.ndarray, y: int) -> np.ndarray:
        result = np.empty(len(scores))
        for c in range(len(scores)):
            score = scores[c]
            reach = max(_LEAST_REACH, _RELATIVE_REACH * abs(score))
            scores[c] = score + reach
            above = np.float64(loss(scores, y))
            scores[c] = score - reach
            result[c], scores[c] = (above - np.float64(loss(scores, y))) / (2 * reach), score
        return result

    gradient, result = compile_own(slope or central_differences, scores=VECTOR, y=INTEGER)
    if not is_vector(result):
        raise wrong_result(slope, "an array with a slope for each class", result)

    class OwnClassLoss(NamedTuple):
        def from_user(self) -> None: ...

        def takes_scores(self) -> None: ...

        def value(self, scores: Scores, y: float) -> float:
            for score in scores.values:
                if not np.isfinite(score):
                    return np.nan
            return np.float64(loss(scores.values, int(y)))

        def slope(self, scores: Scores, y: float) -> None:
            slopes = gradient(scores.values, int(y))
            if len(slopes) != len(scores.values):
                raise ValueError("a loss's slope must have one value for each class")
            for c in range(len(slopes)):
                scores.values[c] = slopes[c]

    return OwnClassLoss()
