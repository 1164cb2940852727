"""`Lanes`: eight float64 values that kernels work on at once.

Writing the vectors out, and not leaving them to the optimiser, fixes the order of every sum, so that a result does
not depend on where a stream was cut. They are plain LLVM vectors, which LLVM splits to fit any processor.

Arithmetic, `abs`, comparisons (which give 1.0 or 0.0 in each lane) and the element-wise functions here take lanes,
numbers, or a mix, so one formula serves both. `x[i]` reads one lane.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

WIDTH = 8
VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)
_I32, _I64 = ir.IntType(32), ir.IntType(64)


class LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


LANES = LanesType()
register_model(LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, VECTOR))


def padded(size: int, fill: float = 0.0) -> np.ndarray:
    """A vector of whole lanes, at least `size` long, that starts on a cache line."""
    length = -(-size // WIDTH) * WIDTH
    spare = np.full(length + WIDTH, fill) if fill else np.zeros(length + WIDTH)
    start = -spare.ctypes.data % 64 // 8
    return spare[start : start + length]


def splat(builder: Any, value: Any) -> Any:
    """IR for a vector with `value` in every lane."""
    kind = ir.VectorType(value.type, WIDTH)
    one = builder.insert_element(kind(ir.Undefined), value, _I32(0))
    return builder.shuffle_vector(one, one, ir.VectorType(_I32, WIDTH)([0] * WIDTH))


def constant(like: Any, value: float) -> Any:
    """IR for `value` in the type of `like`, be that a vector or not."""
    kind = getattr(like, "type", like)
    return kind([kind.element(value)] * WIDTH) if isinstance(kind, ir.VectorType) else kind(value)


def llvm(builder: Any, name: str, *values: Any) -> Any:
    """IR that calls one of LLVM's element-wise functions."""
    kind = values[0].type
    name = f"llvm.{name}.{'v8f64' if kind == VECTOR else 'f64'}"
    function = cgutils.get_or_insert_function(builder.module, ir.FunctionType(kind, [kind] * len(values)), name)
    return builder.call(function, values)


def _common_type(*kinds: Any) -> Any:
    if all(kind == LANES or isinstance(kind, types.Integer | types.Float | types.Boolean) for kind in kinds):
        return LANES if LANES in kinds else types.float64
    return None


def _lowering(build: Callable[..., Any]) -> Callable[..., Any]:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def convert(value: Any, kind: Any) -> Any:
            if kind == LANES:
                return value
            value = context.cast(builder, value, kind, types.float64)
            return splat(builder, value) if signature.return_type == LANES else value

        return build(builder, *map(convert, values, signature.args))

    return lower


def elementwise(build: Callable[..., Any]) -> Any:
    """Turn `build(builder, *ir_values)` into a function of lanes or numbers, for kernels."""
    return _define(build, build, build.__code__.co_argcount - 1, _common_type, types.Any)


def _define(name: Any, build: Callable[..., Any], arity: int, result: Callable[..., Any], *first: Any) -> Any:
    typers = {1: lambda a: result(a), 2: lambda a, b: result(a, b), 3: lambda a, b, c: result(a, b, c)}
    type_callable(name)(lambda context: typers[arity])
    for kind in first:
        lower_builtin(name, kind, *[types.Any if kind is types.Any else LanesType] * (arity - 1))(_lowering(build))
    return name


def _operator(name: Any, build: Callable[..., Any], arity: int = 2) -> None:
    _define(name, build, arity, lambda *kinds: _common_type(*kinds) if LANES in kinds else None, LanesType)
    if arity == 2:
        for pair in (LanesType, types.Number), (types.Number, LanesType):
            lower_builtin(name, *pair)(_lowering(build))


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(symbol, a, b), constant(a, 1), constant(a, 0))


for _name, _code in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    for _prefix in "", "i":
        _operator(getattr(operator, _prefix + _name), getattr(ir.IRBuilder, _code))
for _name, _code in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "=="}.items():
    _operator(getattr(operator, _name), _comparison(_code))
_operator(operator.neg, ir.IRBuilder.fneg, 1)
_operator(abs, lambda builder, x: llvm(builder, "fabs", x), 1)

type_callable(operator.getitem)(
    lambda context: lambda x, i: types.float64 if x == LANES and isinstance(i, types.Integer) else None
)
lower_builtin(operator.getitem, LanesType, types.Integer)(lambda _, builder, __, args: builder.extract_element(*args))


def _fma(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return llvm(builder, "fmuladd", a, b, c)


def _where(builder: Any, condition: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_unordered("!=", condition, constant(condition, 0)), a, b)


def _maximum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", b, a), b, a)


def _minimum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", b, a), b, a)


fma = elementwise(_fma)  # a * b + c
where = elementwise(_where)  # a if condition else b
maximum = elementwise(_maximum)  # a NaN in the first argument comes through
minimum = elementwise(_minimum)
sqrt = elementwise(lambda builder, x: llvm(builder, "sqrt", x))
to_the = elementwise(lambda builder, x, y: llvm(builder, "pow", x, y))  # slow: a library call for each lane


@intrinsic
def lanes(_: Any, value: Any) -> Any:
    """`value` in every lane."""
    return LANES(types.float64), lambda context, builder, signature, values: splat(builder, values[0])


@intrinsic
def lane_numbers(_: Any) -> Any:
    """0, 1, ... 7."""
    return LANES(), lambda context, builder, signature, values: VECTOR([float(i) for i in range(WIDTH)])


@intrinsic
def with_lane(_: Any, x: Any, i: Any, value: Any) -> Any:
    """`x` with lane `i` replaced."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.insert_element(values[0], values[2], values[1])

    return LANES(LANES, types.intp, types.float64), build


def _reduction(combine: Callable[..., Any]) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        x, half = values[0], WIDTH // 2
        while half:
            order = ir.VectorType(_I32, half)
            x = combine(builder, *(builder.shuffle_vector(x, x, order(list(range(k, k + half)))) for k in (0, half)))
            half //= 2
        return builder.extract_element(x, _I32(0))

    return intrinsic(lambda _, x: (types.float64(LANES), build))


total = _reduction(ir.IRBuilder.fadd)
largest = _reduction(_maximum)
smallest = _reduction(_minimum)


@intrinsic
def totals(_: Any, a: Any, b: Any) -> Any:
    """The sum of the lanes of `a`, and that of `b`, in little more than the time of one."""
    kind = types.UniTuple(types.float64, 2)

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def add(x: Any, y: Any, *orders: list[int]) -> Any:
            return builder.fadd(*(builder.shuffle_vector(x, y, ir.VectorType(_I32, len(o))(o)) for o in orders))

        x = add(values[0], values[1], [0, 8, 2, 10, 4, 12, 6, 14], [1, 9, 3, 11, 5, 13, 7, 15])
        x = add(x, x, [0, 1, 2, 3], [4, 5, 6, 7])
        x = add(x, x, [0, 1], [2, 3])
        return context.make_tuple(builder, kind, [builder.extract_element(x, _I32(i)) for i in (0, 1)])

    return kind(LANES, LANES), build


def _slide(builder: Any, x: Any, filler: Any, places: int) -> Any:
    return builder.shuffle_vector(
        filler, x, ir.VectorType(_I32, WIDTH)(list(range(WIDTH - places, 2 * WIDTH - places)))
    )


@intrinsic
def lagged(_: Any, x: Any, before: Any) -> Any:
    """before, x[0], x[1], ... x[6]."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _slide(builder, values[0], splat(builder, values[1]), 1)

    return LANES(LANES, types.float64), build


@intrinsic
def discounted_sums(_: Any, x: Any, factor: Any) -> Any:
    """y[i] = factor * y[i - 1] + x[i], from y[0] = x[0]: eight steps of the recursion in three."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        y, power = values[0], splat(builder, values[1])
        for places in 1, 2, 4:
            y, power = _fma(builder, power, _slide(builder, y, constant(y, 0), places), y), builder.fmul(power, power)
        return y

    return LANES(LANES, types.float64), build


@intrinsic
def first_true(_: Any, condition: Any) -> Any:
    """The first lane that is not 0, or 8 if there is none."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_unordered("!=", values[0], constant(values[0], 0)), ir.IntType(WIDTH))
        return builder.zext(builder.cttz(bits, cgutils.false_bit), _I64)

    return types.int64(LANES), build
