"""Branch-free exponentials and logarithms for lanes or numbers. The C library's are calls, and do not vectorise."""

import math

import numpy as np

from oeuvre_fast._jit.compose import choose, inline, is_lanes
from oeuvre_fast._jit.lanes import Real, clip, exponent, fma, low_bits, mantissa, maximum, polynomial, two_to_the, where
from oeuvre_fast._jit.pointers import part

_ROUNDER = 1.5 * 2.0**52  # adding this rounds to an integer, and leaves it in the low bits
_LN2, _LOG2_E = math.log(2), 1 / math.log(2)
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10  # the first has bits to spare, so k times it is exact
_ROOT_TWO_LESS_ONE = 0.41421356
MOST_EXPONENT = 700.0  # e to this power, and to minus it, is still a normal float

_exp_near_zero = polynomial([1 / math.factorial(n) for n in range(13)])
_atanh_over_z = polynomial([1 / n for n in range(1, 21, 2)])


@inline
def exp(x: Real) -> Real:
    """e**x to 1e-15, with x kept within ±700."""
    x = clip(x, MOST_EXPONENT)
    rounded = fma(x, _LOG2_E, _ROUNDER)
    k = rounded - _ROUNDER
    return _exp_near_zero(fma(k, -_LN2_LOW, fma(k, -_LN2_HIGH, x))) * two_to_the(rounded)


@inline
def log(x: Real) -> Real:
    """The logarithm of a positive, normal number, to 1e-15."""
    m = mantissa(x)
    z = (m - 1.0) / (m + 1.0)
    return 2.0 * z * _atanh_over_z(z * z) + _LN2 * exponent(x)


@inline
def softplus(x: Real) -> Real:
    """log(1 + e**x), to 1e-15."""
    u = exp(-abs(x))
    # log(1 + u) = 2 atanh(z) about 1 or about 2, whichever is nearer, which keeps the series short.
    upper = u > _ROOT_TWO_LESS_ONE
    z = where(upper, u - 1.0, u) / (u + where(upper, 3.0, 2.0))
    return maximum(x, 0.0) + fma(z + z, _atanh_over_z(z * z), where(upper, _LN2_HIGH + _LN2_LOW, 0.0))


def logistic_slope(score: Real, y: Real) -> Real:
    """-y / (1 + e**(y score)), for y = ±1."""
    return -y / (1.0 + exp(y * score))


def _taylor_table() -> np.ndarray:
    """Eight Taylor coefficients of f = 1 / (1 + e**x) about each node, by the rule f' = f**2 - f."""
    terms = [1 / (1 + np.exp(np.arange(-_REACH * _NODES, _REACH * _NODES + 1) / _NODES))]
    for n in range(7):
        terms.append((sum(terms[i] * terms[n - i] for i in range(n + 1)) - terms[n]) / (n + 1))
    return np.array([term / _NODES**n for n, term in enumerate(terms)]).T.ravel()


_REACH, _NODES = 16, 16  # the table covers ±_REACH, with this many nodes to each unit
_TAYLOR = _taylor_table()


def _logistic_slope_by_table(score: float, y: float) -> float:
    # A learner's next row waits for this number, and a table gives it in half the time of exp and a division.
    if not abs(score) < _REACH:
        return -y / (1.0 + exp(y * score))
    scale = np.copysign(_NODES, y)
    rounded = fma(score, scale, _ROUNDER + _REACH * _NODES)
    r = fma(score, scale, (_ROUNDER + _REACH * _NODES) - rounded)
    c, r2 = part(_TAYLOR, 8 * low_bits(rounded), 8), r * r
    low, high = fma(fma(c[3], r, c[2]), r2, fma(c[1], r, c[0])), fma(fma(c[7], r, c[6]), r2, fma(c[5], r, c[4]))
    return -y * fma(high, r2 * r2, low)


choose(logistic_slope)(lambda score, y: logistic_slope if is_lanes(score) or is_lanes(y) else _logistic_slope_by_table)


@inline
def soft_threshold(x: Real, amount: float) -> Real:
    """Move x towards 0 by `amount`, and no further."""
    return x - clip(x, amount)
