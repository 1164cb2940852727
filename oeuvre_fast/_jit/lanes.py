"""`Lanes`: eight float64 values that kernels work on at once.

Writing the vectors out, and not leaving them to the optimiser, fixes the order of every sum, so that a result does
not depend on where a stream was cut. They are plain LLVM vectors, which LLVM splits to fit any processor.
"""

import operator
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Protocol, TypeVar, cast, overload

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from oeuvre_fast._jit.llvm import (
    I32,
    I64,
    INTEGERS,
    VECTOR,
    WIDTH,
    Builder,
    Context,
    Emitter,
    Intrinsic,
    Kind,
    Signature,
    Value,
    Values,
    call_llvm,
    constant,
    emits,
    maths,
    shuffle,
    splat,
)
from oeuvre_fast._jit.pointers import FAR, emit_prefetch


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


# Moving lanes to and from arrays. Float32 is widened as it is read.

_NUMBERS = INTEGERS([I64(i) for i in range(WIDTH)])
_ALIGNMENT = I32(1)


class Window:
    """Builds the IR that reads or writes the eight entries of an array from `start` on.

    Only `read`, `gather` and `scatter` take an array that is not contiguous, and then only a vector of float64.
    """

    def __init__(self, context: Context, builder: Builder, kind: Kind, value: Value, start: Value) -> None:
        array = context.make_array(kind)(context, builder, value)
        self.builder, self.data, self.start, self.contiguous = builder, array.data, start, kind.layout == "C"
        self.stride = I64(8) if self.contiguous else builder.extract_value(array.strides, 0)
        self.kind = ir.VectorType(context.get_data_type(kind.dtype), WIDTH)
        self.left = builder.sub(array.nitems, start)

    @property
    def place(self) -> Value:
        if not self.contiguous:
            raise TypeError("this use of lanes needs a contiguous array")
        return self.builder.bitcast(self.builder.gep(self.data, [self.start]), self.kind.as_pointer())

    def mask(self) -> Value:
        """Which lanes lie within the array."""
        return self.builder.icmp_signed("<", _NUMBERS, splat(self.builder, self.left))

    def read_whole(self) -> Value:
        return self.builder.load(self.place, align=1)

    def write_whole(self, x: Value) -> None:
        self.builder.store(x, self.place, align=1)

    def read(self) -> Value:
        builder = self.builder
        if not self.contiguous:
            places = self._places(builder.add(splat(builder, self.start), _NUMBERS))
            return self._masked("gather", VECTOR, places, self.mask(), constant(VECTOR, 0))
        with self._if_whole() as (whole, short):
            with whole:
                first = self.read_whole(), builder.block
            with short:
                second = self._masked("load", self.kind, self.place, self.mask(), constant(self.kind, 0)), builder.block
        result = builder.phi(self.kind)
        result.add_incoming(*first)
        result.add_incoming(*second)
        return result

    def write(self, x: Value) -> None:
        with self._if_whole() as (whole, short):
            with whole:
                self.write_whole(x)
            with short:
                self._masked("store", ir.VoidType(), self.place, self.mask(), written=x)

    def gather(self, indices: "Window", fields: int = 1) -> list[Value]:
        """The entries that a window of indices names, and 0 past its end; and then the `fields` - 1 after each."""
        builder, places, found = self.builder, self._named_by(indices), []
        for field in range(fields):
            x = VECTOR(ir.Undefined)
            for i, place in enumerate(places):
                x = builder.insert_element(x, builder.load(builder.gep(place, [I64(field)])), I64(i))
            found.append(builder.select(indices.mask(), x, constant(VECTOR, 0)))
        return found

    def scatter(self, indices: "Window", *fields: Value) -> None:
        # Last lane first: the lanes past the end name the last entry again, and its own value must win.
        builder = self.builder
        for i, place in reversed(list(enumerate(self._named_by(indices)))):
            for field, x in enumerate(fields):
                builder.store(builder.extract_element(x, I64(i)), builder.gep(place, [I64(field)]))

    def _named_by(self, indices: "Window") -> list[Value]:
        """Eight addresses, from a window that is not empty. Gather instructions are slower on many processors."""
        builder, last, ways = self.builder, self.builder.sub(indices.left, I64(1)), []
        with indices._if_whole() as branches:
            for branch, is_whole in zip(branches, (True, False), strict=True):
                with branch:
                    lanes = [I64(i) for i in range(WIDTH)]
                    if not is_whole:
                        lanes = [builder.select(builder.icmp_signed("<", lane, last), lane, last) for lane in lanes]
                    named = [builder.load(builder.gep(indices.data, [builder.add(indices.start, i)])) for i in lanes]
                    ways.append((named, builder.block))
        phis = [builder.phi(ways[0][0][0].type) for _ in range(WIDTH)]
        for named, block in ways:
            for phi, index in zip(phis, named, strict=True):
                phi.add_incoming(index, block)
        step = builder.ashr(self.stride, I64(3))
        return [builder.gep(self.data, [builder.mul(builder.sext(index, I64), step)]) for index in phis]

    def _places(self, indices: Value) -> Value:
        builder = self.builder
        addresses = builder.add(
            splat(builder, builder.ptrtoint(self.data, I64)), builder.mul(indices, splat(builder, self.stride))
        )
        return builder.inttoptr(addresses, ir.VectorType(self.data.type, WIDTH))

    def _if_whole(self) -> AbstractContextManager[Values]:
        # Masked access is slow on some processors, so only the last lanes of an array take it.
        return self.builder.if_else(self.builder.icmp_signed(">=", self.left, I64(WIDTH)), likely=True)

    def _masked(self, action: str, result: ir.Type, place: Value, *rest: Value, written: Value = None) -> Value:
        values = [*([] if written is None else [written]), place, _ALIGNMENT, *rest]
        places = f"v{WIDTH}p0" if isinstance(place.type, ir.VectorType) else "p0"
        name = f"masked.{action}.v{WIDTH}{self.kind.element.intrinsic_name}.{places}"
        return call_llvm(self.builder, name, result, values)


def widen(builder: Builder, x: Value) -> Value:
    return x if x.type == VECTOR else builder.fpext(x, VECTOR)


def _reader(read: Callable[[Window], Value]) -> Callable[[np.ndarray, int], Lanes]:
    def build(context: Context, builder: Builder, signature: Signature, values: Values) -> Value:
        return widen(builder, read(Window(context, builder, signature.args[0], *values)))

    return intrinsic(lambda _, array, start: (LANES(array, types.intp), build))


def _writer(write: Callable[[Window, Value], None]) -> Callable[[np.ndarray, int, Lanes], None]:
    def build(context: Context, builder: Builder, signature: Signature, values: Values) -> None:
        write(Window(context, builder, signature.args[0], *values[:2]), values[2])

    return intrinsic(lambda _, array, start, x: (types.void(array, types.intp, LANES), build))


load = _reader(Window.read)  # load(array, start): lanes past the array's end are 0
store = _writer(Window.write)  # store(array, start, x): lanes past the array's end are dropped
load_whole = _reader(Window.read_whole)  # unchecked, for arrays of whole lanes
store_whole = _writer(Window.write_whole)


# Operations across the lanes: sums, extremes, searches and shifts. Each takes the lanes in a fixed order.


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


# Functions that work on a number's bits, or that write out a formula: the pieces of exp, log and random numbers.

_FRACTION_BITS, _EXPONENT_BIAS = 52, 1023  # of a float64
_ONE_BITS = _EXPONENT_BIAS << _FRACTION_BITS
_ROOT_HALF_BITS = int(np.sqrt(0.5).view(np.int64))

# SplitMix64 (Steele, Lea and Flood, 2014): the gap between counters, then each round's shift and factor.
_STRIDE = 0x9E3779B97F4A7C15
_ROUNDS, _LAST_SHIFT = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)), 31


def polynomial(coefficients: Sequence[float]) -> Elementwise:
    """The polynomial with these coefficients, lowest first, by Estrin's scheme: its depth is logarithmic."""

    def build(builder: Builder, x: Value) -> Value:
        terms = [constant(x, c) for c in coefficients]
        while len(terms) > 1:
            pairs = [terms[i : i + 2] for i in range(0, len(terms), 2)]
            terms = [maths(builder, "fmuladd", pair[1], x, pair[0]) if pair[1:] else pair[0] for pair in pairs]
            x = builder.fmul(x, x)
        return terms[0]

    return elementwise(build)


def _bits_of(builder: Builder, x: Value) -> Value:
    return builder.bitcast(x, INTEGERS if x.type == VECTOR else I64)


@elementwise
def two_to_the(builder: Builder, rounded: Value) -> Value:
    """2**k, from a float whose low bits hold the integer k."""
    bits = _bits_of(builder, rounded)
    exponent = builder.add(bits, constant(bits, _EXPONENT_BIAS))
    return builder.bitcast(builder.shl(exponent, constant(bits, _FRACTION_BITS)), rounded.type)


def _exponent(builder: Builder, bits: Value) -> Value:
    return builder.ashr(builder.sub(bits, constant(bits, _ROOT_HALF_BITS)), constant(bits, _FRACTION_BITS))


@elementwise
def exponent(builder: Builder, x: Value) -> Value:
    """k, where a positive, normal x is m 2**k and m lies between the roots of 1/2 and 2."""
    narrow = ir.VectorType(I32, WIDTH) if x.type == VECTOR else I32  # few processors convert 64-bit lanes
    return builder.sitofp(builder.trunc(_exponent(builder, _bits_of(builder, x)), narrow), x.type)


@elementwise
def mantissa(builder: Builder, x: Value) -> Value:
    """m, in the same."""
    bits = _bits_of(builder, x)
    power = builder.shl(_exponent(builder, bits), constant(bits, _FRACTION_BITS))
    return builder.bitcast(builder.sub(bits, power), x.type)


@emits(types.int64(types.float64))
def low_bits(builder: Builder, x: Value) -> Value:
    """The lowest 16 bits of a float."""
    return builder.and_(_bits_of(builder, x), I64(0xFFFF))


def _counter(builder: Builder, key: Value, position: Value) -> Value:
    return builder.add(key, builder.mul(builder.add(position, I64(1)), I64(_STRIDE)))


def _mix(builder: Builder, z: Value) -> Value:
    for shift, factor in _ROUNDS:
        z = builder.mul(builder.xor(z, builder.lshr(z, constant(z, shift))), constant(z, factor))
    return builder.xor(z, builder.lshr(z, constant(z, _LAST_SHIFT)))


def _random_bits(builder: Builder, key: Value, draw: Value) -> Value:
    first = splat(builder, _counter(builder, key, builder.mul(draw, I64(WIDTH))))
    return _mix(builder, builder.add(first, INTEGERS([lane * _STRIDE % 2**64 for lane in range(WIDTH)])))


def _fraction(builder: Builder, bits: Value, skip: int, take: int) -> Value:
    """`take` bits, after the top `skip`, as the middle of one of 2**take equal parts of 0 to 1."""
    taken = builder.lshr(builder.shl(bits, constant(bits, skip)), constant(bits, 64 - take))
    one_to_two = builder.or_(builder.shl(taken, constant(bits, _FRACTION_BITS - take)), constant(bits, _ONE_BITS))
    return builder.fsub(builder.bitcast(one_to_two, VECTOR), constant(VECTOR, 1 - 2.0 ** -(take + 1)))


@emits(types.int64(types.int64, types.int64))
def child(builder: Builder, key: Value, position: Value) -> Value:
    """A new random key, unrelated to this one and to its other children."""
    return _mix(builder, _counter(builder, key, position))


@emits(LANES(types.int64, types.int64))
def uniform(builder: Builder, key: Value, draw: Value) -> Value:
    """The `draw`-th lanes of this key's uniform numbers, which lie strictly between 0 and 1."""
    return _fraction(builder, _random_bits(builder, key, draw), 0, _FRACTION_BITS)


@emits(types.UniTuple(LANES, 2)(types.int64, types.int64))
def radial_and_angular(builder: Builder, key: Value, draw: Value) -> Value:
    """Two lanes of uniform numbers from one draw. The radius has 44 of the bits, which reach 7.9 deviations."""
    bits = _random_bits(builder, key, draw)
    return cgutils.pack_array(builder, [_fraction(builder, bits, 0, 44), _fraction(builder, bits, 44, 20)])
