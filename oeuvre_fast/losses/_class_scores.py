"""The kernels of the losses that take a score for each of several classes. y is the true class's position."""

import math
from typing import NamedTuple

import numpy as np

from oeuvre_fast._jit.access import load, store
from oeuvre_fast._jit.across import largest, total
from oeuvre_fast._jit.compose import inline
from oeuvre_fast._jit.lanes import WIDTH, Lanes, Real, lane_numbers, lanes, maximum, where
from oeuvre_fast._jit.pointers import rarely, signed, unsigned
from oeuvre_fast.kernels._contracts import Scores
from oeuvre_fast.kernels._maths import exp, log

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
