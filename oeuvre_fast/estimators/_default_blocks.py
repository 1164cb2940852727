"""The kernel of the default rule, and its fast path.

With the gain held, the recursion is linear, so a long block runs in groups of eight steps at once. An unfinished group
stays in the state, so where the stream is cut changes nothing.
"""

import numpy as np

from oeuvre_fast._core.records import Record
from oeuvre_fast._jit.access import load_whole, store_whole
from oeuvre_fast._jit.across import discounted_sums, first_true, lagged, total, totals
from oeuvre_fast._jit.compose import inline
from oeuvre_fast._jit.lanes import WIDTH, Lanes, fma, lane_numbers, lanes, minimum, where
from oeuvre_fast._jit.pointers import part, rarely, signed, unsigned
from oeuvre_fast.estimators._default_rule import (
    LEVEL,
    LOG_FLOOR,
    LONGEST_BLOCK,
    MORE_ABOVE,
    PREDICTED,
    REALISED,
    SURPRISE,
    DefaultRule,
    finish_block,
    level_change,
    plan_block,
    run_steps,
)
from oeuvre_fast.estimators._design_effect import DesignEffect, follow, steady_steps
from oeuvre_fast.estimators._huge import HugeLosses, tally
from oeuvre_fast.estimators._noise import difference, loss_variance
from oeuvre_fast.kernels._feed import TILE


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
