"""The base class for users' estimators."""

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from oeuvre_fast._core.arguments import whole_number
from oeuvre_fast._core.records import state_of
from oeuvre_fast._jit.compose import choose, is_number
from oeuvre_fast._jit.own_code import FLOAT, VECTOR, compile_own, is_pair_of_numbers, name_of, record_kind
from oeuvre_fast.estimators import _base as base
from oeuvre_fast.estimators import _intervals as intervals
from oeuvre_fast.estimators._engine import EstimatorEngine
from oeuvre_fast.extend._settings import OwnSettings


class Estimator(OwnSettings, base.Estimator):
    """Subclass this and give `step`. Keep each argument of `__init__` in an attribute of the same name.

    Args:
        state: The name and first value of each number that `step` reads or keeps.
        memory: The length of an array that it may use too, which starts as zeros.
    """

    _buffer_size = 1  # so that an exception comes from the `update` that caused it

    def __init__(self, *, state: Mapping[str, float], memory: int = 0) -> None:
        record = state_of(*state or ["unused"])
        kernel, columns = _kernel(type(self).step, record)
        first = np.array([tuple(state.values()) or (0,)], record)
        self._start(EstimatorEngine(kernel, first, np.zeros(whole_number("memory", memory, least=0)), columns))

    @staticmethod
    def step(state: Any, memory: np.ndarray, current: float, previous: float) -> Any:
        """Take one pair of losses. Return the estimate, or the estimate and its variance, which gives an interval."""
        raise NotImplementedError

    def _half_width(self, columns: np.ndarray, alpha: float, anytime: bool) -> np.ndarray:
        if self._engine.columns == 1:
            return super()._half_width(columns, alpha, anytime)
        if anytime:
            raise NotImplementedError(f"{type(self).__name__} has no interval for all steps at once; Oeuvre has")
        return intervals.normal(columns[1], alpha)


def step_types(record: np.dtype) -> tuple[Any, ...]:
    return record_kind(record), VECTOR, FLOAT, FLOAT


def _pair(result: Any) -> Any:
    return result, 0.0


choose(_pair)(lambda result: _pair if is_number(result) else lambda result: result)


@functools.cache
def _kernel(step: Callable[..., Any], record: np.dtype) -> tuple[Callable[..., int], int]:
    """The kernel that `kernels._feed` asks for, and how many columns it writes."""
    if step is Estimator.step:
        raise TypeError("an estimator must define step(state, memory, current, previous), as a staticmethod")
    compiled, result = compile_own(step, *step_types(record))
    has_variance = is_pair_of_numbers(result)
    if not has_variance and not is_number(result):
        raise TypeError(f"{name_of(step)} must return the estimate, or it and its variance, but it returns {result}")

    def update(s: Any, memory: Any, current: Any, previous: Any, weight: Any, out: Any) -> int:
        for i in range(len(current)):
            estimate, variance = _pair(compiled(s, memory, current[i], previous[i]))
            out[0, i], out[1, i] = estimate, variance
            if not (math.isfinite(out[0, i]) and out[1, i] >= 0):
                raise ArithmeticError("an estimator's step must return a finite estimate, and no variance under 0")
        return len(current)

    update.from_user = True  # type: ignore[attr-defined]
    return update, 1 + has_variance
