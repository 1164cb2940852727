"""Operations across the lanes: sums, extremes, searches and shifts. Each takes the lanes in a fixed order."""

from collections.abc import Callable

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from oeuvre_fast._jit.lanes import LANES, Lanes, emit_is_true, emit_maximum, emit_minimum
from oeuvre_fast._jit.llvm import (
    I32,
    I64,
    VECTOR,
    WIDTH,
    Builder,
    Context,
    Intrinsic,
    Kind,
    Signature,
    Value,
    Values,
    constant,
    emits,
    maths,
    shuffle,
    splat,
)
from oeuvre_fast._jit.pointers import FAR, emit_prefetch


def _reduction(combine: Callable[[Builder, Value, Value], Value]) -> Callable[[Lanes], float]:
    @emits(types.float64(LANES))
    def reduce(builder: Builder, x: Value) -> Value:
        half = WIDTH // 2
        while half:
            x = combine(builder, *(shuffle(builder, x, x, range(k, k + half)) for k in (0, half)))
            half //= 2
        return builder.extract_element(x, I32(0))

    return reduce


total = _reduction(Builder.fadd)
largest = _reduction(emit_maximum)
smallest = _reduction(emit_minimum)


@emits(types.UniTuple(types.float64, 2)(LANES, LANES))
def totals(builder: Builder, a: Value, b: Value) -> Value:
    """The sum of the lanes of `a`, and that of `b`, in little more than the time of one. It rounds unlike `total`."""

    def add(x: Value, y: Value, *orders: list[int]) -> Value:
        return builder.fadd(*(shuffle(builder, x, y, order) for order in orders))

    x = add(a, b, [0, 8, 2, 10, 4, 12, 6, 14], [1, 9, 3, 11, 5, 13, 7, 15])
    x = add(x, x, [0, 1, 2, 3], [4, 5, 6, 7])
    x = add(x, x, [0, 1], [2, 3])
    return cgutils.pack_array(builder, [builder.extract_element(x, I32(i)) for i in (0, 1)])


def _slide(builder: Builder, x: Value, filler: Value, places: int) -> Value:
    return shuffle(builder, filler, x, range(WIDTH - places, 2 * WIDTH - places))


@emits(LANES(LANES, types.float64))
def lagged(builder: Builder, x: Value, before: Value) -> Value:
    """before, x[0], x[1], ... x[6]."""
    return _slide(builder, x, splat(builder, before), 1)


@emits(LANES(LANES, types.float64))
def discounted_sums(builder: Builder, x: Value, factor: Value) -> Value:
    """y[i] = factor * y[i - 1] + x[i], from y[0] = x[0]: eight steps of the recursion in three."""
    y, power = x, splat(builder, factor)
    for places in 1, 2, 4:
        y = maths(builder, "fmuladd", power, _slide(builder, y, constant(y, 0), places), y)
        power = builder.fmul(power, power)
    return y


@emits(types.int64(LANES))
def first_true(builder: Builder, condition: Value) -> Value:
    """The first lane that is not 0, or 8 if there is none."""
    bits = builder.bitcast(emit_is_true(builder, condition), ir.IntType(WIDTH))
    return builder.zext(builder.cttz(bits, cgutils.false_bit), I64)


@intrinsic
def transpose(_: object, columns: Kind, first: Kind, ahead: Kind, target: Kind, stride: Kind) -> Intrinsic:
    """Write eight rows of eight columns to `target`, with each row `stride` values after the last.

    `columns` holds the address of each column's float64 values, which are read from position `first`. A processor
    follows only a few columns by itself, so each is also prefetched, `ahead` values further on.
    """

    def build(context: Context, builder: Builder, signature: Signature, values: Values) -> None:
        addresses, out = (context.make_array(signature.args[i])(context, builder, values[i]).data for i in (0, 3))
        offset = builder.mul(values[1], I64(8))
        places = [builder.add(builder.load(builder.gep(addresses, [I64(j)])), offset) for j in range(WIDTH)]
        for place in places:
            emit_prefetch(
                builder, builder.inttoptr(builder.add(place, builder.mul(values[2], I64(8))), cgutils.voidptr_t), FAR
            )
        x = [builder.load(builder.inttoptr(place, VECTOR.as_pointer()), align=1) for place in places]
        for gap in 1, 2, 4:  # swap the corners of ever larger squares
            order = [WIDTH + lane - gap if lane & gap else lane for lane in range(WIDTH)]
            for j in (j for j in range(WIDTH) if not j & gap):
                pair = x[j], x[j + gap]
                x[j], x[j + gap] = shuffle(builder, *pair, order), shuffle(builder, *pair, [k + gap for k in order])
        for i, row in enumerate(x):
            place = builder.gep(out, [builder.mul(values[4], I64(i))])
            builder.store(row, builder.bitcast(place, VECTOR.as_pointer()), align=1)

    return types.void(columns, types.intp, types.intp, target, types.intp), build
