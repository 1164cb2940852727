"""Counter-based random numbers for kernels. Each is a pure function of a key and a position.

A run's key comes from its seed and a row's key from the run's, so a row is the same whatever else has been drawn, in
whichever thread. The hash is SplitMix64's (Steele, Lea and Flood, 2014), on eight positions at once.
"""

import math

import numpy as np

from oeuvre_fast._jit.access import load_whole, store, store_whole
from oeuvre_fast._jit.across import smallest
from oeuvre_fast._jit.bits import child, polynomial, radial_and_angular, uniform
from oeuvre_fast._jit.compose import inline
from oeuvre_fast._jit.lanes import WIDTH, Lanes, lanes, maximum, minimum, sqrt, where
from oeuvre_fast.kernels._maths import exp, log

PAIR = 2 * WIDTH  # normal numbers come this many at a time

_TERMS = 11  # of each Taylor series: enough for float64, for angles within ±pi / 2
_TINY = 1e-300  # keeps a logarithm finite

_sin_over_x = polynomial([(-1) ** n / math.factorial(2 * n + 1) for n in range(_TERMS)])
_cos = polynomial([(-1) ** n / math.factorial(2 * n) for n in range(_TERMS)])


@inline
def pick(key: int, count: int) -> int:
    """One of 0 to count - 1."""
    return min(int((child(key, 0) & (2**53 - 1)) * 2.0**-53 * count), count - 1)


@inline
def _on_circle(u: Lanes) -> tuple[Lanes, Lanes]:
    """The cosine and sine of 2 pi (u - 1/2)."""
    # The series are short for half the angle.
    x = math.pi * (u - 0.5)
    sin, cos = x * _sin_over_x(x * x), _cos(x * x)
    return (cos - sin) * (cos + sin), 2.0 * sin * cos


@inline
def normal_pair(key: int, draw: int) -> tuple[Lanes, Lanes]:
    """Two lanes of standard normal numbers, by Box and Muller's method."""
    u, v = radial_and_angular(key, draw)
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
            u, v = radial_and_angular(keys[i], draw)
            store_whole(out, (i * pairs + draw) * PAIR, u)
            store_whole(out, (i * pairs + draw) * PAIR + WIDTH, v)
    count = len(keys) * pairs * PAIR
    for k in range(0, count, PAIR):
        store_whole(out, k, -2.0 * log(load_whole(out, k)))
    for k in range(0, count, PAIR):
        radius = sqrt(load_whole(out, k))
        cos, sin = _on_circle(load_whole(out, k + WIDTH))
        store_whole(out, k, radius * cos)
        store_whole(out, k + WIDTH, radius * sin)


@inline
def student(key: int, draw: int, freedom: float) -> Lanes:
    """Lanes of Student's t, scaled to variance 1, by Bailey's (1994) polar method."""
    u, v = radial_and_angular(key, draw)
    stretch = exp(-2.0 / freedom * log(u)) - 1.0
    return sqrt((freedom - 2.0) * maximum(stretch, 0.0)) * _on_circle(v)[0]


@inline
def _try_gamma(d: Lanes, x: Lanes, u: Lanes, so_far: Lanes) -> Lanes:
    """One round of Marsaglia and Tsang's (2000) method: v, where d v is Gamma(d + 1/3), or 0 where none is found."""
    root = 1.0 + x / sqrt(9.0 * d)
    v = maximum(root * root * root, 0.0)
    accept = log(u) < 0.5 * x * x + d * (1.0 - v + log(maximum(v, _TINY)))
    return where(so_far, so_far, accept * v)


@inline
def beta(key: int, a: Lanes, b: Lanes) -> Lanes:
    """Lanes of Beta numbers, from two Gamma numbers. Each is drawn for its shape + 1, and then scaled down."""
    d, e = a + 2.0 / 3.0, b + 2.0 / 3.0
    v, w, draw = lanes(0.0), lanes(0.0), 2
    while smallest(minimum(v, w)) == 0:
        x, y = normal_pair(key, draw)
        v, w = _try_gamma(d, x, uniform(key, draw + 1), v), _try_gamma(e, y, uniform(key, draw + 2), w)
        draw += 3
    return d * v / (d * v + e * w * exp(log(uniform(key, 0)) / b - log(uniform(key, 1)) / a))
