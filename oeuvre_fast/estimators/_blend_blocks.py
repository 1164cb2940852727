"""The blend's state, and what a finished block of steps has to tell its filters.

Here t is the step, n the length of a block, d = current - previous, and b2 and s2 are as in `_noise`.
"""

import math
from typing import Annotated, NamedTuple

import numpy as np

from oeuvre_fast._core.limits import SMALLEST_SQUARE
from oeuvre_fast._core.records import Record
from oeuvre_fast._jit.compose import inline
from oeuvre_fast._jit.lanes import WIDTH, fma, maximum, minimum
from oeuvre_fast._jit.pointers import rarely
from oeuvre_fast.estimators._design_effect import DesignEffect, inflation
from oeuvre_fast.estimators._huge import HugeLosses, tally
from oeuvre_fast.estimators._noise import ROUNDING, Noise, close_block, open_block, rescale
from oeuvre_fast.estimators._recovery import Recovery, end_block, is_wild

# These were chosen on simulated streams. `reference._blended` has the same.
LONGEST_BLOCK = 32.0
_STEPS_PER_BLOCK_STEP = 32.0  # a block is no longer than t over this
_LEAST_B2_PER_S2 = 0.5
_STRONG_RUNS = 2.0  # an inflation that a wave seldom gives
_FROZEN_AFTER = 64.0  # times the step of the last update that showed
_LOST = 400.0  # times the variance of a loss, and that which the block shows: the square of its mean's miss
_STALE_RATIO = 30.0  # b2 is cut back when it is more than this times the recent b2
_STALE_FROM_STEP = 30.0
# The recent b2 forgets at the greatest of three rates a step, up to a limit.
_FORGETTING_BY_CHANGE = 2.0  # times the block's s / b: noise goes stale as fast as the model changes
_FORGETTING_START_STEPS = 32.0  # over t, squared: it also goes stale at the very start
_FORGETTING_BY_AGE = 8.0  # over t: otherwise a calm stretch may only be the gap between two rare losses
_MOST_FORGETTING = 0.25
_COLLAPSE = 1e-16  # of b2. At the start, when nothing caps b2, so little noise shows that b2 came from a wild loss

# Guards for the arithmetic.
_LEAST_D_VARIANCE = 1e-9  # a frozen model has no noise in d, and its trend has no variance either
_LEAST_B2_SHARE = 1e-30  # of the block's squares, which keeps every ratio to b2 finite


class BlendState(Record):
    steps: float
    block_start: float
    block_end: float
    last_current: float
    floor: float  # 0, or the lowest loss if that is less
    recent: float  # b2 with a shorter memory
    last_b2: float
    last_update: float  # the step at which the model was last seen to change
    is_frozen: bool  # as of the last block
    regime: int  # that, and whether the rows came in runs; or 0
    centre: float  # the mixture's level at the start of the block
    variance: float  # for the lower bound
    more_above: float  # what the upper bound adds to that
    scarcity: float  # one over the number of independent losses that the estimate rests on
    is_lost: bool  # whether the last block was so far from the estimate, and so steady, that the filters start again
    # The one filter that runs within the block, with the mixture's settings.
    offset: float  # its level, less `centre`
    trust: float
    most_change: float  # the level follows d only this far
    trend: float
    gain: float
    limit: float  # the block ends early, so that the filters can react, if `loss_sum` passes this
    # The block's sums, with no caps.
    loss_sum: float  # of current - centre
    d_sum: float
    followed_sum: float  # of d, as far as the level follows it
    d_sum_sum: float  # of `followed_sum` at each step
    x_sum: float
    d2_sum: float
    filters: Annotated[np.ndarray, float, 6 * WIDTH]  # a `Belief`, then the weights
    noise: Noise
    runs: DesignEffect
    recovery: Recovery
    huge: HugeLosses


class Block(NamedTuple):
    """Variances are in units of b2, but for the first two."""

    b2: float
    worth: float  # b2, inflated for runs: what a row's noise is worth in a long mean
    unit: float  # 1 / worth; or 0 if every loss has been the same, when no filter is better than another
    plain_unit: float  # 1 / b2, for the squares of single steps
    last_unit: float
    steps: float
    end: float
    is_frozen: bool
    has_runs: bool  # strong ones
    s2: float
    squares: float  # what the block itself shows of a loss's variance
    mean: float  # of the losses, less `centre`
    discount: float  # above 1 for a block so wild that it would move even the mean of the whole run
    noise: float  # of the mean, as a measurement
    d_weight: float  # 0 on ordered data, where the last update flatters the model: d says how far, but not which way
    d_mean: float
    to_middle: float  # how far d moves the level by the middle of the block
    from_middle: float
    d_noise: float


@inline
def close(s: BlendState) -> Block:
    """Bring the noise levels and the guards up to date with the block that has just ended."""
    n, t = s.steps - s.block_start, s.steps
    wild = is_wild(s.x_sum + s.d2_sum, s.noise.b2, t)
    if rarely(wild or s.recovery.until > 0):
        end_block(s.recovery, wild, t, s.floor)
    tally(s.huge, s.last_current, s.centre, s.last_b2, t, False)
    b2, inflated = _update_noise(s, n), inflation(s.runs)
    plain_unit = 1 / b2 if b2 > SMALLEST_SQUARE else 0.0
    last_unit, s.last_b2 = 1 / s.last_b2 if s.last_b2 > SMALLEST_SQUARE else plain_unit, b2
    if s.d2_sum > ROUNDING * ROUNDING * fma(s.centre, s.centre, b2):
        s.last_update = t

    per_t, per_n, squares, unit = 1 / t, 1 / n, (s.x_sum + s.d2_sum) * plain_unit, plain_unit / inflated
    s2, discount = s.noise.s2 * plain_unit, maximum(1.0, squares * per_t)
    d_weight = 0.0 if s.runs.drift_step or inflated > 1 else 1.0
    d_share, mean = d_weight / discount, s.loss_sum * per_n
    s.is_lost = mean * unit * mean > _LOST * maximum(1.0, squares * per_n)
    return Block(
        b2,
        b2 * inflated,
        unit,
        plain_unit,
        last_unit,
        n,
        t,
        t > _FROZEN_AFTER * s.last_update,
        inflated > _STRONG_RUNS,
        s2,
        squares * per_n,
        mean,
        discount,
        discount * per_n,
        d_weight,
        d_share * s.d_sum * per_n,
        d_share * s.d_sum_sum * per_n,
        d_share * (s.followed_sum - s.d_sum_sum * per_n),
        (maximum(s2, s.d2_sum * plain_unit * per_t) + _LEAST_D_VARIANCE) * per_n,
    )


@inline
def _update_noise(s: BlendState, n: float) -> float:
    """Fold the block into the noise levels, open the next, and return the b2 to use."""
    noise, t = s.noise, s.steps + 1
    if rarely(t <= _FORGETTING_START_STEPS + 1) and 0 < s.x_sum < _COLLAPSE * noise.b2:
        s.recent = s.x_sum / n
        rescale(noise, s.recent / noise.b2)
    close_block(noise, n)
    if s.x_sum > 0:
        by_change = _FORGETTING_BY_CHANGE * math.sqrt(s.d2_sum / s.x_sum)
        start = _FORGETTING_START_STEPS / t
        rate = minimum(_MOST_FORGETTING, maximum(maximum(by_change, start * start), _FORGETTING_BY_AGE / t))
        s.recent = fma(math.exp(-n * rate), s.recent - s.x_sum / n, s.x_sum / n)
        if t > _STALE_FROM_STEP and _STALE_RATIO * s.recent < noise.b2:
            rescale(noise, _STALE_RATIO * s.recent / noise.b2)
    least = _LEAST_B2_SHARE * (s.x_sum + s.d2_sum + s.loss_sum * s.loss_sum)
    return maximum(maximum(open_block(noise, t), _LEAST_B2_PER_S2 * noise.s2), least)


@inline
def block_length(steps: float, longest: float) -> float:
    return maximum(1.0, minimum(longest, np.floor((steps + 1) / _STEPS_PER_BLOCK_STEP)))
