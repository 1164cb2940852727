"""OEUVRE with nothing known: its recursion, and a Kalman gain from local noise levels.

Any gain that is fixed before a step is valid, so one gain is held for a block of steps. `_default_blocks` runs them.
"""

from typing import Annotated

import numpy as np

from oeuvre_fast._core.records import Record
from oeuvre_fast._jit.compose import inline
from oeuvre_fast._jit.lanes import WIDTH, Real, fma, maximum, minimum, where
from oeuvre_fast._jit.pointers import part, rarely, unsigned
from oeuvre_fast.estimators._design_effect import DesignEffect, effect, inflation
from oeuvre_fast.estimators._noise import UNSEEN_JUMPS, Noise, close_block, difference, open_block, rescale
from oeuvre_fast.kernels._feed import TILE
from oeuvre_fast.kernels._maths import log


@inline
def level_change(level: Real | float, current: Real, previous: Real, gain: float) -> Real:
    """OEUVRE's recursion,  level <- current + (1 - gain) (level - previous),  as the amount to add to the level."""
    return fma(gain, current - level, (1 - gain) * (current - previous))


# The rows of `out`, here and in the other rule.
COLUMNS = 5
LEVEL, PREDICTED, REALISED, LOG_FLOOR, MORE_ABOVE = range(COLUMNS)

MAX_GAIN = 0.99  # keeps the product of (1 - gain) above zero, which the all-steps interval needs
LONGEST_BLOCK = 256.0  # planning a block costs as much as thirty steps

# These were chosen on simulated streams. `reference.oeuvre` has the same.
ANYTIME_FROM = 100.0  # the first step of the all-steps interval
# Rare losses may be still to come, so that interval starts at a multiple of the level, which fades as t to this power.
_FIRST_FLOOR, FLOOR_DECAY = 30.0, 2.0
SURPRISE = 4.0  # a squared change of this many times V ends its block, so that the gain can answer it
_WARM_UP = 4.0  # steps of a plain mean, which give the first noise levels
_STALE = 100.0  # times Q. A V above this belongs to a loss that has since fallen by orders of magnitude
_REALISED_SHARE = 0.1  # of Q, the least that the gain takes V to be
_BLOCK_SHARE = 1 / 32  # of the stream so far, the most that a block may be
_BLOCK_GAIN = 0.5  # the most that a block's gains may add up to


class DefaultRule(Record):
    steps: float
    level: float
    predicted: float  # V: the variance of the error by the noise levels
    realised: float  # Q: the same by the changes seen
    log_floor: float  # see `_intervals.stitched`
    last_current: float
    last_change: float  # the last step's current - previous
    gain: float
    inflow: float  # what each step of this block adds to V
    log_decay: float
    inflation: float = 1.0  # of V and of Q, for rows that come in runs
    effect: float = 1.0
    unknown: float  # infinite while the data cannot support an interval, then 0
    block_start: float
    block_end: float
    noise: Noise
    # For blocks that run eight steps at a time.
    held: int  # steps of an unfinished group, which none of the fields above has taken in yet
    held_current: Annotated[np.ndarray, float, WIDTH]
    held_previous: Annotated[np.ndarray, float, WIDTH]
    x_sums: Annotated[np.ndarray, float, WIDTH]  # the block's sums for `noise`, lane by lane
    d2_sums: Annotated[np.ndarray, float, WIDTH]
    jumps: Annotated[np.ndarray, float, WIDTH]


@inline
def first_log_floor(variance: float, level: float, t: float) -> float:
    return np.log(maximum(variance, (_FIRST_FLOOR * level * (ANYTIME_FROM / t) ** 2) ** 2))


@inline
def plan_block(s: DefaultRule, runs: DesignEffect) -> None:
    """Choose the next block's gain and length."""
    t, noise, s.inflation, s.effect = s.steps + 1, s.noise, inflation(runs), effect(runs)
    if rarely(_STALE * s.realised < s.predicted) and s.realised > 0 and t > _WARM_UP and s.last_change != 0:
        factor = _STALE * s.realised / s.predicted
        s.predicted *= factor
        rescale(noise, factor)
    b2, s2 = open_block(noise, t), noise.s2
    if rarely(s.last_change == 0) and s2 > 0:  # a model that moves by fits may be about to
        s2 = maximum(s2, UNSEEN_JUMPS * b2 / (t * t))

    gain, ready = 1 / t, t > _WARM_UP and b2 > 0
    if ready:
        prior = maximum(s.predicted, _REALISED_SHARE * s.realised * (s.effect / s.inflation)) + s2
        gain = minimum(MAX_GAIN, maximum(gain, prior / (prior + b2)))
    decay = (1 - gain) * (1 - gain)
    s.gain, s.inflow, s.unknown = gain, decay * s2 + gain * gain * b2, 0.0 if ready else np.inf
    s.log_decay = (log(decay) if s2 else -2 / t) - FLOOR_DECAY / t  # a frozen model's gain is 1 / t but for rare losses

    length = minimum(minimum(LONGEST_BLOCK, np.floor(t * _BLOCK_SHARE)), np.floor(_BLOCK_GAIN / gain))
    if length > WIDTH:
        length = WIDTH * np.floor(length / WIDTH)
    if rarely(s.log_floor == np.inf):
        if t < ANYTIME_FROM:
            length = minimum(length, ANYTIME_FROM - t)
        elif b2 > 0:
            s.log_floor = first_log_floor(maximum(maximum(s.predicted, s.realised), s.inflow), s.level, t)
    # Until there is any noise, go a step at a time, so as to see its first sign at once.
    s.block_start, s.block_end = s.steps, s.steps + (maximum(1.0, length) if b2 > 0 else 1.0)


@inline
def run_steps(s: DefaultRule, current: np.ndarray, previous: np.ndarray, i: int, out: np.ndarray) -> int:
    """Run the block a step at a time from step i, as far as the losses go, and return the step reached."""
    noise, gain, inflow, unknown, log_decay = s.noise, s.gain, s.inflow, s.unknown, s.log_decay
    level, predicted, realised, log_floor, last = s.level, s.predicted, s.realised, s.log_floor, s.last_current
    x_cap, d2_cap, x_sum, d2_sum, jumps = noise.x_cap, noise.d2_cap, noise.x_sum, noise.d2_sum, noise.block_jumps
    decay, steps, end, d = (1 - gain) * (1 - gain), s.steps, s.block_end, 0.0
    while steps < end and i < len(current):
        a, p, results = current[unsigned(i)], previous[unsigned(i)], part(out, i, 0)
        change = level_change(level, a, p, gain)
        steps, i = steps + 1, i + 1
        if rarely(change * change > SURPRISE * predicted):
            s.block_end = end = steps
        level, predicted, realised = (
            level + change,
            fma(decay, predicted, inflow),
            fma(decay, realised, change * change),
        )
        log_floor += log_decay
        results[LEVEL * TILE], results[PREDICTED * TILE] = level, fma(s.inflation, predicted, unknown)
        results[REALISED * TILE], results[LOG_FLOOR * TILE] = s.effect * realised, log_floor

        gap, d, last = difference(p, last), difference(a, p), a
        x = minimum(0.5 * gap * gap, x_cap)
        x_sum, d2_sum, jumps = x_sum + x, d2_sum + minimum(d * d, d2_cap), jumps + where(x > 0, 1.0, 0.0)
    s.steps, s.level, s.predicted, s.realised, s.log_floor = steps, level, predicted, realised, log_floor
    s.last_current, s.last_change, noise.x_sum, noise.d2_sum, noise.block_jumps = last, d, x_sum, d2_sum, jumps
    return i


@inline
def finish_block(s: DefaultRule) -> None:
    close_block(s.noise, s.steps - s.block_start)
    if rarely(s.steps == _WARM_UP):
        s.predicted = s.noise.b2 / _WARM_UP + s.noise.s2
