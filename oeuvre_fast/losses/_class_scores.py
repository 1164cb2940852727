"""The kernels of the losses that take a score for each of several classes. y is the true class's position."""

import math
from typing import NamedTuple

import numpy as np

from oeuvre_fast._jit.access import load, store
from oeuvre_fast._jit.across import largest, total
from oeuvre_fast._jit.compose import inline
from oeuvre_fast._jit.lanes import WIDTH, Lanes, lane_numbers, lanes, maximum, where
from oeuvre_fast.kernels._contracts import Scores
from oeuvre_fast.kernels._maths import exp


@inline
def _own_and_rival(scores: np.ndarray, y: float) -> tuple[float, float]:
    """The score of class y, which is NaN unless all are finite, and the highest of the others."""
    own, rival = lanes(0.0), lanes(-math.inf)
    for k in range(0, len(scores), WIDTH):
        x, classes = load(scores, k), lane_numbers() + k
        own += x * (classes == y)
        rival = maximum(rival, where((classes < len(scores)) - (classes == y), x, -math.inf))
    score = total(own)
    return score + (score - score), largest(rival)


@inline
def _odds(scores: np.ndarray, k: int, top: float) -> Lanes:
    return where(lane_numbers() + k < len(scores), exp(load(scores, k) - top), 0.0)


class Softmax(NamedTuple):
    def takes_scores(self) -> None: ...

    def value(self, scores: Scores, y: float) -> float:
        own, rival = _own_and_rival(scores.values, y)
        top, mass = maximum(own, rival), lanes(0.0)
        for k in range(0, len(scores.values), WIDTH):
            mass += _odds(scores.values, k, top)
        return math.log(total(mass)) + (top - own)

    def slope(self, scores: Scores, y: float) -> None:
        own, rival = _own_and_rival(scores.values, y)
        top, mass = maximum(own, rival), lanes(0.0)
        for k in range(0, len(scores.values), WIDTH):
            odds = _odds(scores.values, k, top)
            store(scores.values, k, odds)
            mass += odds
        share = 1 / total(mass)
        for k in range(0, len(scores.values), WIDTH):
            store(scores.values, k, share * load(scores.values, k) - (lane_numbers() + k == y))


class ClassErrorRate(NamedTuple):
    """A tie for the highest score picks no class, and counts as an error."""

    def takes_scores(self) -> None: ...

    def value(self, scores: Scores, y: float) -> float:
        own, rival = _own_and_rival(scores.values, y)
        return where(own > rival, 0.0, 1.0) + (own - own)
