"""The kernel of `BlendedOeuvre`: eight Kalman filters of the loss and its trend, mixed by how well each predicts.

The filters move once a block, on the block's sums. Within a block the estimate follows one scalar filter with the
mixture's settings. Levels are kept as offsets from the mixture, and variances in units of the loss variance b2.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from oeuvre_fast._core.records import state_of
from oeuvre_fast._jit.access import load_whole, store_whole
from oeuvre_fast._jit.across import largest, total
from oeuvre_fast._jit.compose import inline
from oeuvre_fast._jit.lanes import WIDTH, fma, lanes, maximum, minimum, sqrt, where
from oeuvre_fast._jit.pointers import signed
from oeuvre_fast.estimators._dependence import Order, watch
from oeuvre_fast.estimators._noise import Noise, close_block, open_block, rescale
from oeuvre_fast.kernels._maths import exp

# The filters' settings, fitted to simulated streams. `reference._blended` is the same method in matrix form.
#   trust    1 if the level follows d = current - previous, 0 if it follows the trend
#   wander   how fast the level moves, and `bend` the trend, for a given noise in d: the model's own changes
#   drift    how fast the level moves, and `swing` the trend, whatever d does: changes in the data
#   fade     the trend dies away as t**-fade
#   prior    the share of fresh weight
#   caution  the filter's variance counts in the interval by this times its weight
TRUST, WANDER, BEND, DRIFT, SWING, FADE, PRIOR, CAUTION = range(0, 8 * WIDTH, WIDTH)
FILTERS = np.array(
    [
        [1, 10, 0, 0, 0, 8, 0.04, 0.25],  # follows every update
        [0, 0.35, 3.5, 0, 0, 1.5, 0.3, 0.25],  # a model that changes fast
        [0, 2e-3, 40, 0, 0, 6, 0.025, 0.25],  # ... that improves by fits
        [0, 2e-3, 3.5, 0, 0, 1.5, 0.02, 0.25],  # ... that improves steadily
        [0, 2e-5, 2e-4, 0, 0, 1.5, 0.05, 0.25],  # ... that has nearly settled
        [0, 0, 0, 0.28, 80, 1.5, 0.075, 1],  # data that jump
        [0, 0, 0, 0, 90, 6, 0.008, 160],  # data that drift slowly, which is seen late and so must be allowed for
        [0, 0, 0, 0, 0, 50, 0.482, 0.25],  # nothing changes
    ]
).T.ravel()

MOST_CAUTION = 2.5  # times a filter's variance, however great its weight
LONGEST_BLOCK = 32
ESTIMATE, VARIANCE = range(2)  # the rows of `out`

_LEVEL, _TREND, _LL, _LT, _TT, _WEIGHT = range(0, 6 * WIDTH, WIDTH)

STATE = state_of(
    "steps",
    "block_start",
    "block_end",
    "last_current",
    "floor",  # 0, or the lowest loss if that is less
    "recent",  # b2 with a shorter memory
    "centre",  # the mixture's level at the start of the block
    "variance",
    # The filter within the block.
    "offset",
    "trust",
    "trend",
    "gain",
    "limit",  # the block ends early, so that the filters can react, if `loss_sum` passes this
    # The block's sums, with no caps.
    "loss_sum",  # of current - centre
    "d_sum",
    "d_sum_sum",  # of d_sum at each step
    "x_sum",
    "d2_sum",
    filters=(np.float64, 6 * WIDTH),
    noise=Noise.dtype,
    order=Order.dtype,
)


class Belief(NamedTuple):
    """Each filter's level and trend, and their covariance."""

    level: Any
    trend: Any
    ll: Any
    lt: Any
    tt: Any


@inline
def _column(name: int) -> Any:
    return load_whole(FILTERS, name)


@inline
def _length(steps: float) -> float:
    return max(1.0, min(LONGEST_BLOCK, np.floor((steps + 1) / 32)))


@inline
def _advance(b: Belief, steps: float, d_sum: float, inflow: Any) -> Belief:
    """Move on by some steps, over which d adds up to `d_sum`."""
    trust = _column(TRUST)
    reach = steps * (1.0 - trust)
    lt = fma(reach, b.tt, b.lt)
    level = b.level + fma(reach, b.trend, trust * d_sum)
    return Belief(level, b.trend, b.ll + fma(reach, b.lt + lt, steps * inflow), lt, b.tt)


@inline
def _see_level(b: Belief, seen: float, noise: Any) -> Belief:
    """Kalman's update for a reading of the level, whose variance is `noise`."""
    inverse = 1.0 / (b.ll + noise)
    pull, kept = (seen - b.level) * inverse, noise * inverse
    tt = maximum(b.tt - b.lt * b.lt * inverse, 0.0)
    return Belief(fma(b.ll, pull, b.level), fma(b.lt, pull, b.trend), b.ll * kept, b.lt * kept, tt)


@inline
def _swapped(b: Belief) -> Belief:
    return Belief(b.trend, b.level, b.tt, b.lt, b.ll)


@inline
def _mix(b: Belief, weight: Any, fresh: Any, unit: float) -> tuple[Belief, Any]:
    """Give each filter some fresh weight, which comes with the mixture's belief. Levels are about the mixture's."""
    trend = b.trend - total(weight * b.trend)
    ll, lt, tt = b.level * unit * b.level, b.level * unit * trend, trend * unit * trend
    weight_after = fma(1.0 - total(fresh), weight, fresh)
    share = fresh / weight_after
    kept = 1.0 - share
    return Belief(
        kept * b.level,
        b.trend - share * trend,
        fma(kept, fma(share, ll, b.ll), share * total(weight * (b.ll + ll))),
        fma(kept, fma(share, lt, b.lt), share * total(weight * (b.lt + lt))),
        fma(kept, fma(share, tt, b.tt), share * total(weight * (b.tt + tt))),
    ), weight_after


@inline
def _levels(s: Any, n: float) -> tuple[float, float]:
    """Fold the block into the noise levels, open the next, and return b2 and s2."""
    noise, t = s.noise, s.steps + 1
    close_block(noise, n)
    if s.x_sum > 0:
        # Noise goes stale as fast as the model changes, and at the very start. Otherwise a calm stretch may only be
        # the gap between two rare losses.
        pace = min(0.25, max(2 * math.sqrt(s.d2_sum / s.x_sum), (32 / t) ** 2, 8 / t))
        s.recent = fma(math.exp(-n * pace), s.recent - s.x_sum / n, s.x_sum / n)
        if t > 30 and 30 * s.recent < noise.b2:
            rescale(noise, 30 * s.recent / noise.b2)
    least = 1e-30 * (s.x_sum + s.d2_sum + s.loss_sum * s.loss_sum)  # keeps every ratio to b2 finite
    return max(open_block(noise, t), 0.5 * noise.s2, least), noise.s2


@inline
def _close_block(s: Any) -> None:
    n, t, f = s.steps - s.block_start, s.steps, s.filters
    b2, s2 = _levels(s, n)
    known = b2 > 1e-290  # if not, every loss has been the same, and no filter is better than another
    unit, per_t, per_n = 1 / b2 if known else 0.0, 1 / t, 1 / n
    ratio, own, mean = s2 * unit, (s.x_sum + s.d2_sum) * unit, s.loss_sum * per_n
    # A block so wild that it would move even the mean of the whole run counts for less.
    wild = max(1.0, own * per_t)
    # On ordered data the last update flatters the model, so d says how much it changes but not which way.
    belief_in_d = 0.0 if 0 < abs(s.order.found) <= t else 1.0
    d_sum, d_centre = belief_in_d * s.d_sum / wild, belief_in_d * s.d_sum_sum * per_n / wild

    inflow = fma(_column(WANDER), ratio, _column(DRIFT) * math.sqrt(per_t))
    bending = fma(_column(BEND), ratio, _column(SWING) * per_t) * (n * per_t * per_t)
    kept = 1.0 / fma(_column(FADE), n * per_t, 1.0)
    b = Belief(
        load_whole(f, _LEVEL),
        load_whole(f, _TREND) * kept,
        load_whole(f, _LL),
        load_whole(f, _LT) * kept,
        fma(load_whole(f, _TT), kept * kept, bending),
    )
    # The mean of d is a reading of the trend, unless that is the data's. The mean loss is one of the level mid-block.
    d_noise = (max(ratio, s.d2_sum * unit * per_t) + 1e-9) * per_n
    b = _swapped(_see_level(_swapped(b), d_sum * per_n, where(_column(SWING), 1e100, d_noise)))
    b = _advance(b, (n + 1) / 2, d_centre, inflow)
    # Losses are skewed, so a miss counts half as much as it would in a Gaussian likelihood.
    precision = 1.0 / (b.ll + max(1.0, 0.1 * own * per_n) * per_n)
    score = (mean - b.level) * unit * (mean - b.level) * precision * -0.25
    b = _see_level(b, mean, wild * per_n)
    b = _advance(b, (n - 1) / 2, d_sum - d_centre, inflow)

    weight = load_whole(f, _WEIGHT) * sqrt(precision) * exp(score - largest(score))
    weight *= 1 / total(weight)
    shift = total(weight * b.level)
    b = Belief(b.level - shift, b.trend, b.ll, b.lt, b.tt)
    prior = total(weight * (b.ll + inflow))
    s.centre += shift
    s.trust = belief_in_d * total(weight * _column(TRUST))
    s.trend = total(weight * (1.0 - _column(TRUST)) * b.trend)
    s.gain = prior / (1 + prior * (_length(t) + 1) / 2)
    s.limit = 5 * math.sqrt(b2 * LONGEST_BLOCK * (1 + LONGEST_BLOCK * prior))
    counted = minimum(_column(CAUTION) * weight, MOST_CAUTION)
    variance = total(fma(counted * b2, b.ll, weight * b.level * b.level)) + s2 / 12
    s.variance = variance if known and s.noise.jumps and t > 4 else np.inf

    b, weight = _mix(b, weight, _column(PRIOR) * (0.5 * n * per_t), unit)
    _keep(f, b, weight)


@inline
def _keep(filters: np.ndarray, b: Belief, weight: Any) -> None:
    store_whole(filters, _LEVEL, b.level)
    store_whole(filters, _TREND, b.trend)
    store_whole(filters, _LL, b.ll)
    store_whole(filters, _LT, b.lt)
    store_whole(filters, _TT, b.tt)
    store_whole(filters, _WEIGHT, weight)


@inline
def _start_block(s: Any) -> None:
    s.offset = s.loss_sum = s.d_sum = s.d_sum_sum = s.x_sum = s.d2_sum = 0.0
    s.block_start = s.steps
    s.block_end = s.steps + _length(s.steps)


@inline
def _run_block(s: Any, current: np.ndarray, previous: np.ndarray, start: int, out: np.ndarray) -> int:
    """Run from `start` to the end of the block or of the losses, and return the index reached."""
    noise, centre, variance, offset, last, floor = s.noise, s.centre, s.variance, s.offset, s.last_current, s.floor
    gain, keep, x_cap, d2_cap = s.gain, 1 - s.gain, noise.x_cap, noise.d2_cap
    trust, trend = keep * s.trust, keep * s.trend
    loss_sum, d_sum, d_sum_sum, x_sum, d2_sum = s.loss_sum, s.d_sum, s.d_sum_sum, s.x_sum, s.d2_sum
    x_capped, d2_capped, jumps = noise.x_sum, noise.d2_sum, noise.block_jumps
    i, stop = np.uint64(start), np.uint64(min(len(current), start + int(s.block_end - s.steps)))
    limit = s.limit
    while i < stop and abs(loss_sum) <= limit:
        a, p = current[i], previous[i]
        gap, d, x = a - centre, a - p, 0.5 * (p - last) * (p - last)
        last, floor, loss_sum, d_sum = a, minimum(floor, a), loss_sum + gap, d_sum + d
        d_sum_sum, x_sum, d2_sum = d_sum_sum + d_sum, x_sum + x, d2_sum + d * d
        x_capped, d2_capped, jumps = x_capped + minimum(x, x_cap), d2_capped + minimum(d * d, d2_cap), jumps + (x > 0)
        offset = fma(keep, offset, fma(gain, gap, fma(trust, d, trend)))
        out[ESTIMATE, i], out[VARIANCE, i] = maximum(centre + offset, floor), variance
        i += np.uint64(1)
    s.offset, s.last_current, s.floor = offset, last, floor
    s.loss_sum, s.d_sum, s.d_sum_sum, s.x_sum, s.d2_sum = loss_sum, d_sum, d_sum_sum, x_sum, d2_sum
    noise.x_sum, noise.d2_sum, noise.block_jumps = x_capped, d2_capped, jumps
    s.steps += signed(i) - start
    if abs(loss_sum) > limit:
        s.block_end = s.steps
    return signed(i)


@inline
def update(s: Any, _: Any, current: np.ndarray, previous: np.ndarray, weight: np.ndarray, out: np.ndarray) -> int:
    """Other kernels may call this on a nested STATE. All zeros is the starting state."""
    watch(s.order, current, previous)
    i = signed(0)
    if s.steps == 0:
        s.centre = s.last_current = out[ESTIMATE, 0] = current[0]
        s.variance = out[VARIANCE, 0] = np.inf
        s.steps, s.floor, s.gain, s.trust = 1.0, min(0.0, current[0]), 0.5, 1.0
        _keep(s.filters, Belief(lanes(0.0), lanes(0.0), lanes(1.0), lanes(0.0), lanes(0.0)), _column(PRIOR))
        open_block(s.noise, 2.0)
        _start_block(s)
        i += 1
    while i < len(current):
        i = _run_block(s, current, previous, i, out)
        if s.steps == s.block_end:
            _close_block(s)
            _start_block(s)
            out[ESTIMATE, i - 1], out[VARIANCE, i - 1] = max(s.centre, s.floor), s.variance
    return len(current)
