"""Compiling functions that users write. None of this reaches the disk cache."""

import functools
from collections.abc import Callable
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np
from numba import njit, types
from numba.core.errors import NumbaError, UnsupportedBytecodeError

from oeuvre_fast._jit.compose import INLINED


def name_of(function: Any) -> str:
    return getattr(function, "__name__", type(function).__name__)


def compile_own(function: Any, *kinds: Any, **options: Any) -> tuple[Any, Any]:
    """Compile a user's function for these argument types. Return its dispatcher, and the type that it returns."""
    source = getattr(function, "py_func", function)  # it may be decorated with njit already
    if not isinstance(source, FunctionType):
        raise TypeError(f"{function!r} cannot be compiled: write a plain function, with def or lambda")
    dispatcher = njit(source, _nrt=True, **INLINED, **options)
    try:
        dispatcher.get_call_template(kinds, {})
    except (NumbaError, UnsupportedBytecodeError, TypeError) as error:
        raise TypeError(
            f"{source.__qualname__} cannot be compiled by Numba for ({', '.join(map(str, kinds))}). It may use "
            f"numbers, math, NumPy and functions decorated with numba.njit. Numba says:\n{error}"
        ) from None
    return dispatcher, dispatcher.nopython_signatures[0].return_type


def is_real(kind: Any) -> bool:
    return isinstance(kind, types.Float | types.Integer | types.Boolean)


def _number_function(function: Any, *kinds: Any) -> Any:
    compiled, result = compile_own(function, *kinds)
    if not is_real(result):
        raise TypeError(f"{name_of(function)} must return a number on every path, but it returns {result}")
    return compiled


@functools.cache
def loss_kernel(value: Callable[..., Any], slope: Callable[..., Any] | None) -> Any:
    """A loss's kernel from functions of a score and a target. Each pair of functions has a class of its own."""
    loss = _number_function(value, types.float64, types.float64)

    def central_difference(score: float, y: float) -> float:
        reach = max(1e-5, 1e-8 * max(abs(score), abs(y)))
        above, below = score + reach, score - reach
        return (np.float64(loss(above, y)) - np.float64(loss(below, y))) / (above - below)

    gradient = njit(central_difference, **INLINED)
    if slope is not None:
        gradient = _number_function(slope, types.float64, types.float64)

    class OwnLoss(NamedTuple):
        def from_user(self) -> None: ...

        def value(self, score: float, y: float) -> float:
            return np.float64(loss(score, y))

        def slope(self, score: float, y: float) -> float:
            return np.float64(gradient(score, y))

    return OwnLoss()


@functools.cache
def class_loss_kernel(value: Callable[..., Any], slope: Callable[..., Any] | None) -> Any:
    """The same for functions of every class's score, and of the true class's position."""
    kinds = types.float64[::1], types.int64
    loss = _number_function(value, *kinds)

    def central_differences(scores: np.ndarray, y: int) -> np.ndarray:
        result = np.empty(len(scores))
        for c in range(len(scores)):
            score = scores[c]
            reach = max(1e-5, 1e-8 * abs(score))
            scores[c] = score + reach
            above = np.float64(loss(scores, y))
            scores[c] = score - reach
            result[c], scores[c] = (above - np.float64(loss(scores, y))) / (2 * reach), score
        return result

    gradient, result = compile_own(slope or central_differences, *kinds)
    if not isinstance(result, types.Array) or result.ndim != 1:
        raise TypeError(f"{name_of(slope)} must return an array with a slope for each class, but it returns {result}")

    class OwnClassLoss(NamedTuple):
        def from_user(self) -> None: ...

        def takes_scores(self) -> None: ...

        def value(self, scores: Any, y: float) -> float:
            for score in scores.values:
                if not np.isfinite(score):
                    return np.nan
            return np.float64(loss(scores.values, int(y)))

        def slope(self, scores: Any, y: float) -> None:
            slopes = gradient(scores.values, int(y))
            if len(slopes) != len(scores.values):
                raise ValueError("a loss's slope must have one value for each class")
            for c in range(len(slopes)):
                scores.values[c] = slopes[c]

    return OwnClassLoss()
