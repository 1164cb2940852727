"""Counter-based random numbers for kernels. Each is a pure function of a key and a position.

A run's key comes from its seed and a row's key from the run's, so a row is the same whatever else has been drawn, in
whichever thread. The hash is SplitMix64's (Steele, Lea and Flood, 2014), on eight positions at once.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from oeuvre_fast._jit.access import load_whole, store, store_whole
from oeuvre_fast._jit.compose import inline
from oeuvre_fast._jit.lanes import (
    LANES,
    VECTOR,
    WIDTH,
    constant,
    lanes,
    maximum,
    minimum,
    smallest,
    splat,
    sqrt,
    where,
)
from oeuvre_fast.kernels._maths import atanh_over_z, exp, polynomial

PAIR = 2 * WIDTH  # normal numbers come this many at a time

_I64 = ir.IntType(64)
_INTEGERS = ir.VectorType(_I64, WIDTH)
_STRIDE = 0x9E3779B97F4A7C15
_ONE_BITS = 0x3FF << 52
_ROOT_HALF_BITS = int(np.sqrt(0.5).view(np.int64))
_LN2 = math.log(2)

_sin_over_x = polynomial([(-1) ** n / math.factorial(2 * n + 1) for n in range(11)])
_cos = polynomial([(-1) ** n / math.factorial(2 * n) for n in range(11)])


def _counter(builder: Any, key: Any, position: Any) -> Any:
    return builder.add(key, builder.mul(builder.add(position, _I64(1)), _I64(_STRIDE)))


def _mix(builder: Any, z: Any) -> Any:
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        z = builder.mul(builder.xor(z, builder.lshr(z, constant(z, shift))), constant(z, factor))
    return builder.xor(z, builder.lshr(z, constant(z, 31)))


def _random_bits(builder: Any, key: Any, draw: Any) -> Any:
    first = splat(builder, _counter(builder, key, builder.mul(draw, _I64(WIDTH))))
    return _mix(builder, builder.add(first, _INTEGERS([lane * _STRIDE % 2**64 for lane in range(WIDTH)])))


def _fraction(builder: Any, bits: Any, skip: int, take: int) -> Any:
    """`take` bits, after the top `skip`, as the middle of one of 2**take equal parts of 0 to 1."""
    taken = builder.lshr(builder.shl(bits, constant(bits, skip)), constant(bits, 64 - take))
    one_to_two = builder.or_(builder.shl(taken, constant(bits, 52 - take)), constant(bits, _ONE_BITS))
    return builder.fsub(builder.bitcast(one_to_two, VECTOR), constant(VECTOR, 1 - 2.0 ** -(take + 1)))


@intrinsic
def child(_: Any, key: Any, position: Any) -> Any:
    """A new key, unrelated to this one and to its other children."""
    signature = types.int64(types.int64, types.int64)
    return signature, lambda context, builder, _, values: _mix(builder, _counter(builder, *values))


@intrinsic
def uniform(_: Any, key: Any, draw: Any) -> Any:
    """The `draw`-th lanes of this key's uniform numbers, which lie strictly between 0 and 1."""
    signature = LANES(types.int64, types.int64)
    return signature, lambda context, builder, _, values: _fraction(builder, _random_bits(builder, *values), 0, 52)


@intrinsic
def _radial_and_angular(_: Any, key: Any, draw: Any) -> Any:
    """Two lanes of uniform numbers from one draw. The radius has 44 of the bits, which reach 7.9 deviations."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = _random_bits(builder, *values)
        pair = _fraction(builder, bits, 0, 44), _fraction(builder, bits, 44, 20)
        return context.make_tuple(builder, signature.return_type, pair)

    return types.UniTuple(LANES, 2)(types.int64, types.int64), build


@intrinsic
def _split(_: Any, x: Any) -> Any:
    """m and k, where x = m 2**k and m lies between the roots of 1/2 and 2."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits, shift = builder.bitcast(values[0], _INTEGERS), constant(_INTEGERS, 52)
        k = builder.ashr(builder.sub(bits, constant(bits, _ROOT_HALF_BITS)), shift)
        m = builder.bitcast(builder.sub(bits, builder.shl(k, shift)), VECTOR)
        small = builder.trunc(k, ir.VectorType(ir.IntType(32), WIDTH))  # few processors convert 64-bit lanes
        return context.make_tuple(builder, signature.return_type, (m, builder.sitofp(small, VECTOR)))

    return types.UniTuple(LANES, 2)(LANES), build


@inline
def log(x: Any) -> Any:
    """Of lanes of positive, normal numbers."""
    m, k = _split(x)
    z = (m - 1.0) / (m + 1.0)
    return 2.0 * z * atanh_over_z(z * z) + _LN2 * k


@inline
def pick(key: int, count: int) -> int:
    """One of 0 to count - 1."""
    return min(int((child(key, 0) & (2**53 - 1)) * 2.0**-53 * count), count - 1)


@inline
def _on_circle(u: Any) -> Any:
    # The series are short for half the angle.
    x = math.pi * (u - 0.5)
    sin, cos = x * _sin_over_x(x * x), _cos(x * x)
    return (cos - sin) * (cos + sin), 2.0 * sin * cos


@inline
def normal_pair(key: int, draw: int) -> Any:
    """Two lanes of standard normal numbers, by Box and Muller's method."""
    u, v = _radial_and_angular(key, draw)
    radius = sqrt(-2.0 * log(u))
    cos, sin = _on_circle(v)
    return radius * cos, radius * sin


@inline
def scaled_normal(key: int, scale: float, out: np.ndarray) -> None:
    for k in range(0, len(out), WIDTH):
        store(out, k, scale * normal_pair(key, k // WIDTH)[0])


@inline
def fill_normal(keys: np.ndarray, pairs: int, out: np.ndarray) -> None:
    """For each key in turn, its first `pairs` of `normal_pair`.

    That function is one long chain of steps. In short loops the processor overlaps many such chains.
    """
    for i in range(len(keys)):
        for draw in range(pairs):
            u, v = _radial_and_angular(keys[i], draw)
            store_whole(out, (i * pairs + draw) * PAIR, u)
            store_whole(out, (i * pairs + draw) * PAIR + WIDTH, v)
    size = len(keys) * pairs * PAIR
    for k in range(0, size, PAIR):
        store_whole(out, k, -2.0 * log(load_whole(out, k)))
    for k in range(0, size, PAIR):
        radius = sqrt(load_whole(out, k))
        cos, sin = _on_circle(load_whole(out, k + WIDTH))
        store_whole(out, k, radius * cos)
        store_whole(out, k + WIDTH, radius * sin)


@inline
def student(key: int, draw: int, freedom: float) -> Any:
    """Lanes of Student's t, scaled to variance 1, by Bailey's (1994) polar method."""
    u, v = _radial_and_angular(key, draw)
    stretch = exp(-2.0 / freedom * log(u)) - 1.0
    return sqrt((freedom - 2.0) * maximum(stretch, 0.0)) * _on_circle(v)[0]


@inline
def _try_gamma(d: Any, x: Any, u: Any, so_far: Any) -> Any:
    """One round of Marsaglia and Tsang's (2000) method: v, where d v is Gamma(d + 1/3), or 0 where none is found."""
    root = 1.0 + x / sqrt(9.0 * d)
    v = maximum(root * root * root, 0.0)
    accept = log(u) < 0.5 * x * x + d * (1.0 - v + log(maximum(v, 1e-300)))
    return where(so_far, so_far, accept * v)


@inline
def beta(key: int, a: Any, b: Any) -> Any:
    """Lanes of Beta numbers, from two Gamma numbers. Each is drawn for its shape + 1, and then scaled down."""
    d, e = a + 2.0 / 3.0, b + 2.0 / 3.0
    v, w, draw = lanes(0.0), lanes(0.0), 2
    while smallest(minimum(v, w)) == 0:
        x, y = normal_pair(key, draw)
        v, w = _try_gamma(d, x, uniform(key, draw + 1), v), _try_gamma(e, y, uniform(key, draw + 2), w)
        draw += 3
    return d * v / (d * v + e * w * exp(log(uniform(key, 0)) / b - log(uniform(key, 1)) / a))
