"""The base classes for users' learners and estimators, and what their kernels may call."""

import functools
import inspect
import math
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from oeuvre_fast._core.component import Component
from oeuvre_fast._core.records import Record
from oeuvre_fast._core.settings import whole_number, with_settings_open
from oeuvre_fast._inputs.columns import read_only
from oeuvre_fast._jit.compose import (
    FLOAT,
    VECTOR,
    Function,
    can_be,
    choose,
    compile_own,
    inline,
    is_number,
    is_pair_of_numbers,
    record_kind,
    result_of,
)
from oeuvre_fast._jit.mistakes import wrong_result
from oeuvre_fast._jit.rows import Row, SparseRow, length
from oeuvre_fast.estimators import _base as estimators
from oeuvre_fast.estimators import _intervals as intervals
from oeuvre_fast.estimators._engine import EstimatorEngine
from oeuvre_fast.kernels import _rows as rows
from oeuvre_fast.kernels._contracts import EstimatorKernel, LearnerKernel, Scores
from oeuvre_fast.learners import _base as learners
from oeuvre_fast.learners._lagged import Shape
from oeuvre_fast.learners._rollback import arrays_of
from oeuvre_fast.losses import LossLike

# The rules for the constructor of a user's part, which let it be copied, pickled and saved.


class OwnSettings(Component):
    """Refuses a constructor whose arguments cannot all be kept in attributes of the same names."""

    def __init_subclass__(cls) -> None:
        for parameter in list(inspect.signature(cls.__init__).parameters.values())[1:]:
            if parameter.kind not in (parameter.KEYWORD_ONLY, parameter.POSITIONAL_OR_KEYWORD):
                raise TypeError(f"{cls.__name__}.__init__ must name each argument, so it cannot have {parameter}")
        super().__init_subclass__()


def set_by_init() -> Any:
    """Stands for an attribute until the base class's constructor sets it, and says so if that was never called."""

    def missing(part: OwnSettings) -> None:
        raise TypeError(f"{type(part).__name__}.__init__ must call super().__init__")

    return functools.cached_property(missing)


def first_state(values: Mapping[str, float] | None) -> np.ndarray:
    """An array of one record, with a float64 field for each name."""
    values = values or {"unused": 0.0}  # a record needs a field
    return np.array([tuple(values.values())], np.dtype([(name, np.float64) for name in values], align=True))


# Learners


@inline
def _check_length(vector: np.ndarray, row: Row) -> None:
    count = length(row)
    if count and rows.entry(row, count - 1)[0] >= len(vector):  # a row's features are in order
        raise IndexError("the vector must have a value for each feature")


@inline
def dot(vector: np.ndarray, row: Row) -> float:
    """vector . row, for a dense or a sparse row. The vector is contiguous float64."""
    _check_length(vector, row)
    return rows.dot(vector, row)


@inline
def add_row(vector: np.ndarray, row: Row, factor: float) -> None:
    """vector += factor * row, for a dense or a sparse row. The vector is contiguous float64."""
    _check_length(vector, row)
    rows.add_row(vector, row, factor)


class Learner(OwnSettings, learners.Learner):
    """Subclass this and give `build`. Keep each argument of `__init__` in an attribute of the same name.

    Attributes:
        takes_sparse: Set it if the kernel reads rows only through `dot`, `add_row`, `length` and `entry`. If not,
            every row comes as a NumPy array.
        takes_classes: Set it if the kernel's `predict` returns `Scores` when `class_count` is not None.
        stability: Set it to "1/t", "1/sqrt(t)", "constant" or a function of t, if the rate is known.
    """

    takes_sparse = False
    takes_classes = False
    traits, _engine, _trainer = set_by_init(), set_by_init(), set_by_init()

    def __init__(
        self, *, loss: LossLike = "squared", metric: LossLike | None = None, classes: learners.Labels = None
    ) -> None:
        takes = {"takes_sparse": bool(self.takes_sparse), "takes_classes": bool(self.takes_classes)}
        super().__init__(
            loss=loss, metric=metric, classes=classes, **takes, averageable=True, symmetric=False, is_users=True
        )
        self._is_vetted, self._class_count = False, self._engine.shape_for(0).classes

    def build(self, width: int) -> LearnerKernel:
        """Return a kernel that has learnt nothing, for rows of `width` features.

        A kernel is a NamedTuple of numbers and new arrays, with `predict(self, row)`, which returns the row's score,
        and `learn(self, row, y, weight, loss)`, which changes the arrays in place.
        """
        raise NotImplementedError(f"{type(self).__name__} must define build(self, width)")

    @property
    def class_count(self) -> int | None:
        """For `build`: the number of scores that a loss for several classes needs, or None under any other loss."""
        return self._class_count

    @with_settings_open
    def _build(self, shape: Shape) -> LearnerKernel:
        width, self._class_count = shape.width, shape.classes
        kernel = self.build(width)
        if not self._is_vetted:
            _vet(f"{type(self).__name__}.build", kernel, self.build(width))
            _vet_scores(kernel, shape)
            self._is_vetted = True
        return kernel


def _vet(source: str, kernel: LearnerKernel, twin: LearnerKernel) -> None:
    """Refuse a kernel that could not be copied or rolled back, which would give wrong numbers and no error."""
    if not all(hasattr(kernel, name) for name in ("_fields", "predict", "learn")):
        raise TypeError(f"{source} must return a NamedTuple with the methods predict and learn; got {kernel!r}")
    if type(twin) is not type(kernel):
        raise TypeError(f"{source} makes a new class at each call; define {type(kernel).__name__} outside it")
    _vet_field(source, kernel)
    others = arrays_of(twin)
    for path, array in arrays_of(kernel).items():
        if np.may_share_memory(array, others[path]):
            raise TypeError(f"{source} must make a new array for {path} at each call; copy it, or make it read-only")


def _vet_scores(kernel: LearnerKernel, shape: Shape) -> None:
    """The loop would take a score of the wrong kind for a mistake of its own, or for a loss."""
    predict, values = type(kernel).predict, read_only(np.empty(0))
    row = SparseRow(read_only(np.empty(0, np.int32)), values) if shape.sparse else values
    if not can_be(result := result_of(predict, self=kernel, row=row), Scores if shape.classes else None):
        wanted = "extend.Scores(array) under a loss for several classes" if shape.classes else "a number"
        raise wrong_result(predict, wanted, result)


def _vet_field(source: str, field: object) -> None:
    if isinstance(field, tuple):
        for member in field:
            _vet_field(source, member)
    elif not isinstance(field, np.ndarray | np.number | np.bool_ | int | float | None):
        raise TypeError(f"the kernel from {source} may hold only numbers, arrays and tuples of them; got {field!r}")


# Estimators

StepResult: TypeAlias = float | tuple[float, float]  # the estimate, or it and its variance


class Estimator(OwnSettings, estimators.Estimator):
    """Subclass this and give `step`. Keep each argument of `__init__` in an attribute of the same name.

    Args:
        state: The name and first value of each number that `step` reads or keeps.
        memory: The length of an array that it may use too, which starts as zeros.
    """

    _buffer_size = 0  # so that an exception comes from the `update` that caused it
    traits, _engine, _fed = set_by_init(), set_by_init(), set_by_init()

    def __init__(self, *, state: Mapping[str, float], memory: int = 0) -> None:
        first = first_state(state)
        kernel, columns = _kernel(type(self).step, first.dtype)
        self._start(EstimatorEngine(kernel, first, np.zeros(whole_number("memory", memory, least=0)), columns))

    @staticmethod
    def step(state: np.record, memory: np.ndarray, current: float, previous: float) -> StepResult:
        """Take one pair of losses. Return the estimate, or the estimate and its variance, which gives an interval."""
        raise NotImplementedError

    def _margins(self, columns: np.ndarray, alpha: float, anytime: bool) -> intervals.Margins:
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
