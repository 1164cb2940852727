"""The kernels of losses that users write as plain functions."""

import functools
from typing import NamedTuple

import numpy as np

from oeuvre_fast._jit.compose import Function
from oeuvre_fast._jit.mistakes import wrong_result
from oeuvre_fast._jit.own_code import FLOAT, INTEGER, VECTOR, compile_own, is_vector, number_function
from oeuvre_fast.kernels._contracts import LossKernel, Scores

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
