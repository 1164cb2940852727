"""The base class for users' estimators."""

import functools
import math
from collections.abc import Mapping
from typing import TypeAlias

import numpy as np

from oeuvre_fast._core.arguments import whole_number
from oeuvre_fast._core.records import Record
from oeuvre_fast._jit.compose import Function, choose, is_number
from oeuvre_fast._jit.mistakes import wrong_result
from oeuvre_fast._jit.own_code import FLOAT, VECTOR, compile_own, is_pair_of_numbers, record_kind
from oeuvre_fast.estimators import _base as base
from oeuvre_fast.estimators import _intervals as intervals
from oeuvre_fast.estimators._engine import EstimatorEngine
from oeuvre_fast.extend._settings import OwnSettings, set_by_init
from oeuvre_fast.extend._state import first_state
from oeuvre_fast.kernels._contracts import EstimatorKernel

StepResult: TypeAlias = float | tuple[float, float]  # the estimate, or it and its variance


class Estimator(OwnSettings, base.Estimator):
    """Subclass this and give `step`. Keep each argument of `__init__` in an attribute of the same name.

    Args:
        state: The name and first value of each number that `step` reads or keeps.
        memory: The length of an array that it may use too, which starts as zeros.
    """

    _buffer_size = 0  # so that an exception comes from the `update` that caused it
    _engine, _fed = set_by_init(), set_by_init()

    def __init__(self, *, state: Mapping[str, float], memory: int = 0) -> None:
        first = first_state(state)
        kernel, columns = _kernel(type(self).step, first.dtype)
        self._start(EstimatorEngine(kernel, first, np.zeros(whole_number("memory", memory, least=0)), columns))

    @staticmethod
    def step(state: np.record, memory: np.ndarray, current: float, previous: float) -> StepResult:
        """Take one pair of losses. Return the estimate, or the estimate and its variance, which gives an interval."""
        raise NotImplementedError

    def _margins(self, columns: np.ndarray, alpha: float, anytime: bool) -> intervals.Margins:
        if self._engine.columns == 1:
            return super()._margins(columns, alpha, anytime)
        if anytime:
            raise NotImplementedError(f"{type(self).__name__} has no interval for all steps at once; Oeuvre has")
        return intervals.skewed(columns[1], 0.0, alpha)


def _pair(result: float) -> tuple[float, float]:
    """The estimate and its variance. In a kernel, a result that is already a pair passes through."""
    return result, 0.0


choose(_pair)(lambda result: _pair if is_number(result) else lambda result: result)


@functools.cache
def _kernel(step: Function, record: np.dtype) -> tuple[EstimatorKernel, int]:
    """The kernel that takes these steps, and how many columns it writes."""
    if step is Estimator.step:
        raise TypeError("an estimator must define step(state, memory, current, previous), as a staticmethod")
    compiled, result = compile_own(step, state=record_kind(record), memory=VECTOR, current=FLOAT, previous=FLOAT)
    has_variance = is_pair_of_numbers(result)
    if not has_variance and not is_number(result):
        raise wrong_result(step, "the estimate, or it and its variance", result)

    def update(
        state: Record,
        memory: np.ndarray,
        current: np.ndarray,
        previous: np.ndarray,
        weight: np.ndarray,
        out: np.ndarray,
    ) -> int:
        for i in range(len(current)):
            estimate, variance = _pair(compiled(state, memory, current[i], previous[i]))
            out[0, i], out[1, i] = estimate, variance
            if not (math.isfinite(out[0, i]) and out[1, i] >= 0):
                raise ArithmeticError("an estimator's step must return a finite estimate, and no variance under 0")
        return len(current)

    update.from_user = True  # type: ignore[attr-defined]
    return update, 1 + has_variance
