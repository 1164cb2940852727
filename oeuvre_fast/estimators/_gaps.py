"""The noise in the gaps between a model's loss and its anchors', and how it goes with the noise in the loss itself.

On one sample, u = newer - current and v = older - newer. Their moments change quickly, since the model starts afresh
from each snapshot, so they have a short memory. `reference._anchored` is the same in matrix form.
"""

from typing import Annotated, NamedTuple

import numpy as np

from oeuvre_fast._core.records import Record
from oeuvre_fast._jit.access import load
from oeuvre_fast._jit.across import total, totals
from oeuvre_fast._jit.compose import inline
from oeuvre_fast._jit.lanes import WIDTH, fma, lane_numbers, lanes, maximum
from oeuvre_fast._jit.pointers import part, signed
from oeuvre_fast.estimators._blend_blocks import Block
from oeuvre_fast.estimators._tuning import Tuning

LONGEST_BLOCK = 128
# These were chosen on simulated streams. `reference._anchored` has the same.
_MEMORY = 0.5  # of the moments, as a share of the steps since the last snapshot
_BLOCK_SHARE = 0.05  # a gap's noise is at least this share of what the block itself shows
_UNSEEN = 5.0  # where the models mostly tie, allow for this many more differences
_REGRESSION = 0.25  # the share that is used of the loss's regression on the gaps
_LEAST_NOISE = 1e-9  # a frozen model has none in its gaps
_FIRST_STEPS, _UNKNOWN_NOISE = 8.0, 1e6  # until then, there are too few gaps to tell


class Steps(Record):
    """The block's steps so far: the current loss a, and the gaps, each less what was expected of it."""

    a: Annotated[np.ndarray, float, LONGEST_BLOCK]
    u: Annotated[np.ndarray, float, LONGEST_BLOCK]
    v: Annotated[np.ndarray, float, LONGEST_BLOCK]


class Products(Record):
    """Sums or means, over such steps."""

    aa: float
    au: float
    av: float
    uu: float
    uv: float
    vv: float
    ties: float  # of 1 wherever u is 0


class GapNoise(NamedTuple):
    """A change of variables, after which the three measurements have independent noise.

    They are v, then u - u_on_v v, and then a - a_on_u u - a_on_v v. Variances are in units of b2.
    """

    seen_in_u: float  # the part of `of_u` that is no guess
    of_v: float
    of_u: float
    u_on_v: float
    rest_of_u: float
    a_on_u: float
    a_on_v: float
    rest_of_a: float


@inline
def add_up(steps: Steps, count: float, tie: float, sums: Products) -> tuple[float, float]:
    """Fill in the sums of products, and return those of u and v. A step whose u is `tie` had no gap."""
    size = signed(count)
    aa = au = av = uu = uv = vv = u_sum = v_sum = ties = lanes(0.0)
    for i in range(0, size, WIDTH):
        a, u, v = load(part(steps.a, 0, size), i), load(part(steps.u, 0, size), i), load(part(steps.v, 0, size), i)
        aa, au, av = fma(a, a, aa), fma(a, u, au), fma(a, v, av)
        uu, uv, vv = fma(u, u, uu), fma(u, v, uv), fma(v, v, vv)
        u_sum, v_sum, ties = u_sum + u, v_sum + v, ties + (u == tie) * (lane_numbers() < size - i)
    sums.aa, sums.au = totals(aa, au)
    sums.av, sums.uu = totals(av, uu)
    sums.uv, sums.vv = totals(uv, vv)
    sums.ties = total(ties)
    return totals(u_sum, v_sum)


@inline
def fold(means: Products, sums: Products, block: Block, age: float) -> None:
    """Take a block's sums into the moving means. `age` is the steps since the last snapshot."""
    memory = block.steps + fma(_MEMORY, age, 1.0)
    keep, share = 1 - block.steps / memory, 1 / (memory * block.discount)
    means.aa, means.au = fma(keep, means.aa, share * sums.aa), fma(keep, means.au, share * sums.au)
    means.av, means.uu = fma(keep, means.av, share * sums.av), fma(keep, means.uu, share * sums.uu)
    means.uv, means.vv = fma(keep, means.uv, share * sums.uv), fma(keep, means.vv, share * sums.vv)
    means.ties = fma(keep, means.ties, share * sums.ties)


@inline
def after_snapshot(means: Products) -> None:
    """u becomes v, and starts again from 0."""
    means.av, means.vv = means.au, means.uu
    means.au = means.uu = means.uv = 0.0


@inline
def gap_noise(means: Products, sums: Products, k: Tuning, block: Block, age: float, jump: float) -> GapNoise:
    """Call this before `fold`. Losses are skewed, so weights that followed a block's own noise would be biased.

    `jump` is half the mean square of the difference between two losses that do not tie.
    """
    unit, n = block.last_unit, block.steps
    unseen = _UNSEEN * means.ties * jump * unit / (age + 1)
    unseen += _LEAST_NOISE if block.end > _FIRST_STEPS and unit > 0 else _UNKNOWN_NOISE
    own, growth = _BLOCK_SHARE * unit / (n * block.discount), k.gap_growth * n * n / age
    of_v = maximum(fma(means.vv, unit, unseen), own * sums.vv)
    of_u = maximum(fma(means.uu, unit, fma(growth, block.s2, unseen)), own * sums.uu)
    uv, au, av = _REGRESSION * unit * means.uv, _REGRESSION * unit * means.au, _REGRESSION * unit * means.av
    u_on_v = uv / of_v
    rest_of_u, au = of_u - u_on_v * uv, au - u_on_v * av
    a_on_u, a_on_v = au / rest_of_u, av / of_v
    explained = (a_on_u * au + a_on_v * av) / maximum(means.aa * unit, _LEAST_NOISE)
    seen = maximum(means.uu * unit, own * sums.uu)
    return GapNoise(seen, of_v, of_u, u_on_v, rest_of_u, a_on_u, a_on_v - a_on_u * u_on_v, 1 - explained)
