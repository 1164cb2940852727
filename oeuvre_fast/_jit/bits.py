"""Functions that work on a number's bits, or that write out a formula: the pieces of exp, log and random numbers."""

from collections.abc import Sequence

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from oeuvre_fast._jit.lanes import LANES, Elementwise, elementwise
from oeuvre_fast._jit.llvm import (
    I32,
    I64,
    INTEGERS,
    VECTOR,
    WIDTH,
    Builder,
    Value,
    constant,
    emits,
    maths,
    splat,
)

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
