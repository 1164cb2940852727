"""OEUVRE with nothing known: its recursion, and a Kalman gain from local noise levels.

Any gain that is fixed before a step is valid, so one gain is held for a block of steps.
"""

from typing import Annotated

import numpy as np

from oeuvre_fast._core.records import Record
from oeuvre_fast._jit.compose import inline
from oeuvre_fast._jit.lanes import (
    WIDTH,
    Lanes,
    Real,
    discounted_sums,
    first_true,
    fma,
    lagged,
    lane_numbers,
    lanes,
    load_whole,
    maximum,
    minimum,
    store_whole,
    total,
    totals,
    where,
)
from oeuvre_fast._jit.pointers import part, rarely, signed, unsigned
from oeuvre_fast.estimators._design_effect import DesignEffect, effect, follow, inflation, steady_steps
from oeuvre_fast.estimators._huge import HugeLosses, tally
from oeuvre_fast.estimators._noise import (
    UNSEEN_JUMPS,
    Noise,
    close_block,
    difference,
    loss_variance,
    open_block,
    rescale,
)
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


# The kernel of the default rule, and its fast path.
#
# With the gain held, the recursion is linear, so a long block runs in groups of eight steps at once. An unfinished
# group stays in the state, so where the stream is cut changes nothing.


class WatchedRule(Record):
    """`Oeuvre` also tests its assumption."""

    rule: DefaultRule
    runs: DesignEffect
    huge: HugeLosses


def update(
    state: WatchedRule, _: np.ndarray, current: np.ndarray, previous: np.ndarray, weight: np.ndarray, out: np.ndarray
) -> int:
    s, huge, i, current = state.rule, state.huge, signed(0), part(current, 0, steady_steps(state.runs, len(current)))
    if s.steps == 0:
        s.level = s.last_current = out[LEVEL, 0] = current[0]
        s.log_floor = out[PREDICTED, 0] = out[REALISED, 0] = out[LOG_FLOOR, 0] = np.inf
        s.steps = s.block_end = 1.0
        i += 1
    filled = signed(0)
    while i < len(current):
        if s.steps >= s.block_end:
            plan_block(s, state.runs)
        if s.block_end - s.block_start < WIDTH and not s.held:
            i = run_steps(s, current, previous, i, out)
        else:
            i = _run_groups(s, current, previous, i, out)
        if s.steps >= s.block_end:
            mean, below, above = huge.mean, huge.below, huge.above
            tally(huge, s.last_current, s.level, loss_variance(s.noise, s.steps), s.steps, True)
            if rarely(above != huge.above or below != huge.below or mean != huge.mean):
                filled = _add_huge_losses(out, filled, i - 1, mean, below, above)
            finish_block(s)
    follow(state.runs, current, previous, True)
    return _add_huge_losses(out, filled, len(current), huge.mean, huge.below, huge.above)


@inline
def _add_huge_losses(out: np.ndarray, start: int, stop: int, mean: float, below: float, above: float) -> int:
    for i in range(unsigned(start), unsigned(stop)):
        out[MORE_ABOVE, i] = above - below
    for i in range(start, stop if rarely(below > 0) else start):
        out[LEVEL, i], out[PREDICTED, i], out[REALISED, i] = (
            out[LEVEL, i] + mean,
            out[PREDICTED, i] + below,
            out[REALISED, i] + below,
        )
    return stop


@inline
def _run_groups(s: DefaultRule, current: np.ndarray, previous: np.ndarray, i: int, out: np.ndarray) -> int:
    """The same as `run_steps`."""
    stop = i + signed(minimum(len(current) - i, s.block_end - s.steps))
    while i + WIDTH <= stop and not s.held:
        a, p = load_whole(current, i), load_whole(previous, i)
        levels, v, q, surprise = _eight_steps(s, a, p)
        if surprise < WIDTH:
            break
        store_whole(out, LEVEL * TILE + i, levels)
        store_whole(out, PREDICTED * TILE + i, fma(s.inflation, v, s.unknown))
        store_whole(out, REALISED * TILE + i, s.effect * q)
        store_whole(out, LOG_FLOOR * TILE + i, fma(lane_numbers() + 1.0, s.log_decay, s.log_floor))
        _take_in(s, a, p, levels, v, q, signed(WIDTH))
        i += WIDTH
    if i < stop:
        i = _run_odd_group(s, current, previous, i, out)
    if s.steps >= s.block_end:
        s.noise.x_sum, s.noise.d2_sum = totals(load_whole(s.x_sums, 0), load_whole(s.d2_sums, 0))
        s.noise.block_jumps = total(load_whole(s.jumps, 0))
        store_whole(s.x_sums, 0, lanes(0.0))
        store_whole(s.d2_sums, 0, lanes(0.0))
        store_whole(s.jumps, 0, lanes(0.0))
    return i


@inline
def _eight_steps(s: DefaultRule, a: Lanes, p: Lanes) -> tuple[Lanes, Lanes, Lanes, int]:
    """The level, V and Q after each of eight steps, and the first step that is a surprise, or 8."""
    keep, first = 1 - s.gain, lane_numbers() == 0.0
    decay, moved = keep * keep, discounted_sums(level_change(s.level, a, p, s.gain), keep)
    change = moved - lagged(moved, 0.0)
    v = discounted_sums(fma(first, decay * s.predicted, s.inflow), decay)
    q = discounted_sums(fma(first, decay * s.realised, change * change), decay)
    return s.level + moved, v, q, first_true(change * change > SURPRISE * lagged(v, s.predicted))


@inline
def _take_in(s: DefaultRule, a: Lanes, p: Lanes, levels: Lanes, v: Lanes, q: Lanes, count: int) -> None:
    """Bring the state up to date with the first `count` steps of a group."""
    taken, j = lane_numbers() < count, count - 1
    gap, d = difference(p, lagged(a, s.last_current)), difference(a, p)
    x = where(taken, minimum(0.5 * gap * gap, s.noise.x_cap), 0.0)
    d2 = where(taken, minimum(d * d, s.noise.d2_cap), 0.0)
    store_whole(s.x_sums, 0, load_whole(s.x_sums, 0) + x)
    store_whole(s.d2_sums, 0, load_whole(s.d2_sums, 0) + d2)
    store_whole(s.jumps, 0, load_whole(s.jumps, 0) + (x > 0.0))
    s.level, s.predicted, s.realised, s.last_current, s.last_change = levels[j], v[j], q[j], a[j], d[j]
    s.log_floor = fma(count, s.log_decay, s.log_floor)
    s.steps += count


@inline
def _run_odd_group(s: DefaultRule, current: np.ndarray, previous: np.ndarray, i: int, out: np.ndarray) -> int:
    """Run a group that holds a surprise or is cut. One left unfinished waits, and runs again with more steps."""
    held, size = s.held, signed(minimum(WIDTH, s.block_end - s.steps))
    count = signed(minimum(size, held + len(current) - i))
    for j in range(held, count):
        s.held_current[unsigned(j)], s.held_previous[unsigned(j)] = (
            current[unsigned(i + j - held)],
            previous[unsigned(i + j - held)],
        )
    a, p = load_whole(s.held_current, 0), load_whole(s.held_previous, 0)
    levels, v, q, surprise = _eight_steps(s, a, p)
    if surprise < count:
        count = size = surprise + 1
        s.block_end = s.steps + count
    for j in range(held, count):
        results = part(out, i + j - held, 0)
        results[LEVEL * TILE], results[PREDICTED * TILE] = levels[j], fma(s.inflation, v[j], s.unknown)
        results[REALISED * TILE], results[LOG_FLOOR * TILE] = s.effect * q[j], fma(j + 1, s.log_decay, s.log_floor)
    s.held = count if count < size else 0
    if not s.held:
        _take_in(s, a, p, levels, v, q, count)
    return i + count - held


def check_saved(s: DefaultRule) -> None:
    """Refuse a saved state whose unfinished group would send the kernel out of bounds."""
    left = s["block_end"] - s["steps"]
    if not (0 <= left <= LONGEST_BLOCK and left % 1 == 0 and 0 <= s["held"] < max(1, min(WIDTH, left))):
        raise ValueError("the saved state is damaged: its unfinished block is impossible")
