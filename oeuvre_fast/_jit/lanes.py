"""`Lanes`: eight float64 values that kernels work on at once.

Writing the vectors out, and not leaving them to the optimiser, fixes the order of every sum, so that a result does
not depend on where a stream was cut. They are plain LLVM vectors, which LLVM splits to fit any processor.
"""

import operator
from collections.abc import Callable
from typing import Protocol, TypeVar, cast, overload

import numpy as np
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable

from oeuvre_fast._jit.llvm import (
    VECTOR,
    Builder,
    Context,
    Emitter,
    Kind,
    Signature,
    Value,
    Values,
    constant,
    emits,
    maths,
    splat,
)
from oeuvre_fast._jit.llvm import WIDTH as WIDTH


class Lanes(Protocol):
    """What a kernel can do with lanes. A comparison gives 1.0 or 0.0 in each lane, and `x[i]` reads one lane."""

    def __add__(self, other: "Lanes | float") -> "Lanes": ...
    def __sub__(self, other: "Lanes | float") -> "Lanes": ...
    def __mul__(self, other: "Lanes | float") -> "Lanes": ...
    def __truediv__(self, other: "Lanes | float") -> "Lanes": ...
    def __radd__(self, other: float) -> "Lanes": ...
    def __rsub__(self, other: float) -> "Lanes": ...
    def __rmul__(self, other: float) -> "Lanes": ...
    def __rtruediv__(self, other: float) -> "Lanes": ...
    def __lt__(self, other: "Lanes | float") -> "Lanes": ...
    def __le__(self, other: "Lanes | float") -> "Lanes": ...
    def __gt__(self, other: "Lanes | float") -> "Lanes": ...
    def __ge__(self, other: "Lanes | float") -> "Lanes": ...
    def __neg__(self) -> "Lanes": ...
    def __abs__(self) -> "Lanes": ...
    def __getitem__(self, lane: int) -> float: ...


Real = TypeVar("Real", float, Lanes)  # for a formula that serves one number and lanes alike


class Elementwise(Protocol):
    """A function of numbers, of lanes, or of a mix."""

    @overload
    def __call__(self, *values: float) -> float: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, *values: Lanes | float) -> Lanes: ...


class LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


LANES = LanesType()
register_model(LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, VECTOR))


def whole_lanes(size: int) -> int:
    """`size`, rounded up to a multiple of the width."""
    return -(-size // WIDTH) * WIDTH


def padded(size: int, fill: float = 0.0) -> np.ndarray:
    """A vector of whole lanes, at least `size` long, that starts on a cache line."""
    length = whole_lanes(size)
    spare = np.full(length + WIDTH, fill) if fill else np.zeros(length + WIDTH)
    start = -spare.ctypes.data % 64 // 8
    return spare[start : start + length]


def _common_type(*kinds: Kind) -> Kind | None:
    if all(kind == LANES or isinstance(kind, types.Integer | types.Float | types.Boolean) for kind in kinds):
        return LANES if LANES in kinds else types.float64
    return None


def _lowering(build: Callable[..., Value]) -> Emitter:
    def lower(context: Context, builder: Builder, signature: Signature, values: Values) -> Value:
        def convert(value: Value, kind: Kind) -> Value:
            if kind == LANES:
                return value
            value = context.cast(builder, value, kind, types.float64)
            return splat(builder, value) if signature.return_type == LANES else value

        return build(builder, *map(convert, values, signature.args))

    return lower


def elementwise(build: Callable[..., Value]) -> Elementwise:
    """Turn `build(builder, *ir_values)` into a function of lanes or numbers, for kernels."""
    _define(build, build, build.__code__.co_argcount - 1, _common_type, types.Any)
    return cast(Elementwise, build)


def _define(name: object, build: Callable[..., Value], arity: int, result: Callable[..., Kind], first: Kind) -> None:
    typers = {1: lambda a: result(a), 2: lambda a, b: result(a, b), 3: lambda a, b, c: result(a, b, c)}
    type_callable(name)(lambda context: typers[arity])
    lower_builtin(name, *[first] * arity)(_lowering(build))


def _operator(name: object, build: Callable[..., Value], arity: int = 2) -> None:
    _define(name, build, arity, lambda *kinds: _common_type(*kinds) if LANES in kinds else None, LanesType)
    if arity == 2:
        for pair in (LanesType, types.Number), (types.Number, LanesType):
            lower_builtin(name, *pair)(_lowering(build))


def _comparison(symbol: str) -> Callable[..., Value]:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(symbol, a, b), constant(a, 1), constant(a, 0))


for _name, _code in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    for _prefix in "", "i":
        _operator(getattr(operator, _prefix + _name), getattr(Builder, _code))
for _name, _code in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "=="}.items():
    _operator(getattr(operator, _name), _comparison(_code))
_operator(operator.neg, Builder.fneg, 1)
_operator(abs, lambda builder, x: maths(builder, "fabs", x), 1)

type_callable(operator.getitem)(
    lambda context: lambda x, i: types.float64 if x == LANES and isinstance(i, types.Integer) else None
)
lower_builtin(operator.getitem, LanesType, types.Integer)(lambda _, builder, __, args: builder.extract_element(*args))


def emit_maximum(builder: Builder, a: Value, b: Value) -> Value:
    return builder.select(builder.fcmp_ordered(">", b, a), b, a)


def emit_minimum(builder: Builder, a: Value, b: Value) -> Value:
    return builder.select(builder.fcmp_ordered("<", b, a), b, a)


def emit_is_true(builder: Builder, condition: Value) -> Value:
    return builder.fcmp_unordered("!=", condition, constant(condition, 0))


fma = elementwise(lambda builder, a, b, c: maths(builder, "fmuladd", a, b, c))  # a * b + c
where = elementwise(lambda builder, condition, a, b: builder.select(emit_is_true(builder, condition), a, b))
maximum = elementwise(emit_maximum)  # a NaN in the first argument comes through
minimum = elementwise(emit_minimum)
clip = elementwise(lambda builder, x, most: emit_minimum(builder, emit_maximum(builder, x, builder.fneg(most)), most))
sqrt = elementwise(lambda builder, x: maths(builder, "sqrt", x))
to_the = elementwise(lambda builder, x, y: maths(builder, "pow", x, y))  # slow: a library call for each lane


@emits(LANES(types.float64))
def lanes(builder: Builder, value: Value) -> Value:
    """`value` in every lane."""
    return splat(builder, value)


@emits(LANES())
def lane_numbers(builder: Builder) -> Value:
    """0, 1, ... 7."""
    return VECTOR([float(i) for i in range(WIDTH)])


@emits(LANES(LANES, types.intp, types.float64))
def with_lane(builder: Builder, x: Value, i: Value, value: Value) -> Value:
    """`x` with lane `i` replaced."""
    return builder.insert_element(x, value, i)
