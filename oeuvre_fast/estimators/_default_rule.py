"""OEUVRE with nothing known: a Kalman gain from local noise levels, held for a block of steps.

Any weight fixed beforehand is valid. Holding it takes every division out of the inner loop, and makes the recursion
linear, so that eight steps run at once. An unfinished block stays in the state, so where the stream is cut changes
nothing.
"""

import math
from typing import Any

import numpy as np

from oeuvre_fast._core.records import state_of
from oeuvre_fast._jit.access import load_whole, store_whole
from oeuvre_fast._jit.across import discounted_sums, first_true, lagged, total, totals
from oeuvre_fast._jit.compose import inline
from oeuvre_fast._jit.lanes import WIDTH, fma, lane_numbers, lanes, minimum, where
from oeuvre_fast._jit.pointers import signed
from oeuvre_fast.estimators._dependence import Order, watch
from oeuvre_fast.estimators._noise import Noise, close_block, open_block, rescale

MAX_GAIN = 0.99  # keeps the product of (1 - gain) above zero, which the all-steps interval needs
ANYTIME_FROM = 100
LONGEST_BLOCK = 256.0  # planning a block costs as much as thirty steps

# The rows of `out`, here and in the other rules.
LEVEL, PREDICTED, REALISED, LOG_FLOOR = range(4)

STATE = state_of(
    "steps",
    "level",
    "predicted",  # V: the variance of the error by the noise levels
    "realised",  # Q: the same by the changes seen
    "log_floor",  # see intervals.stitched
    "last_current",
    "last_change",  # the last step's current - previous
    "gain",
    "inflow",  # what each step of this block adds to V
    "log_decay",
    "unknown",  # infinite while the data cannot support an interval, then 0
    "block_start",
    "block_end",
    noise=Noise.dtype,
    held=np.int64,  # steps of an unfinished group, which none of the fields above has taken in yet
    held_current=(np.float64, WIDTH),
    held_previous=(np.float64, WIDTH),
    x_sums=(np.float64, WIDTH),  # the block's sums for `noise`, lane by lane
    d2_sums=(np.float64, WIDTH),
    jumps=(np.float64, WIDTH),
)


@inline
def _plan_block(s: Any) -> None:
    t, noise = s.steps + 1, s.noise
    if t > 4 and s.last_change != 0 and 0 < 100 * s.realised < s.predicted:
        # The loss has fallen by orders of magnitude, and the levels must follow it down.
        factor = 100 * s.realised / s.predicted
        s.predicted *= factor
        rescale(noise, factor)
    b2, s2 = open_block(noise, t), noise.s2
    if s.last_change == 0 and s2 > 0:
        s2 = max(s2, 16 * b2 / (t * t))
    gain = 1 / t
    if t > 4 and b2 > 0:
        prior = max(s.predicted, 0.1 * s.realised) + s2
        gain = min(MAX_GAIN, max(gain, prior / (prior + b2)))
    keep2 = (1 - gain) * (1 - gain)
    s.gain, s.inflow, s.log_decay = gain, keep2 * s2 + gain * gain * b2, math.log(keep2)
    s.unknown = 0.0 if t > 4 and b2 > 0 else np.inf
    length = min(LONGEST_BLOCK, np.floor(t / 32))
    if length * gain > 0.5:
        length = np.floor(0.5 / gain)
    if length > WIDTH:
        length = WIDTH * np.floor(length / WIDTH)
    if t < ANYTIME_FROM:
        length = min(length, ANYTIME_FROM - t)
    # Until there is any noise, go a step at a time, so as to see its first sign at once.
    s.block_start, s.block_end = s.steps, s.steps + (max(1.0, length) if b2 > 0 else 1.0)
    if t >= ANYTIME_FROM and b2 > 0 and s.log_floor == np.inf:
        s.log_floor = math.log(max(s.predicted, s.realised, s.inflow))


@inline
def _eight_steps(s: Any, a: Any, p: Any, level: float, predicted: float, realised: float) -> Any:
    """The level, V and Q after each of eight steps, and the first step that is a surprise, or 8."""
    keep, first = 1 - s.gain, lane_numbers() == 0.0
    keep2, pull = keep * keep, fma(s.gain, a - level, keep * (a - p))
    moved = discounted_sums(pull, keep)
    change = moved - lagged(moved, 0.0)
    v = discounted_sums(fma(first, keep2 * predicted, s.inflow), keep2)
    q = discounted_sums(fma(first, keep2 * realised, change * change), keep2)
    return level + moved, v, q, first_true(change * change > 4.0 * lagged(v, predicted))


@inline
def _take_in(s: Any, a: Any, p: Any, levels: Any, v: Any, q: Any, count: int) -> None:
    """Bring the state up to date with the first `count` steps of a group."""
    taken, gap, j = lane_numbers() < count, p - lagged(a, s.last_current), count - 1
    x = where(taken, minimum(0.5 * gap * gap, s.noise.x_cap), 0.0)
    d2 = where(taken, minimum((a - p) * (a - p), s.noise.d2_cap), 0.0)
    store_whole(s.x_sums, 0, load_whole(s.x_sums, 0) + x)
    store_whole(s.d2_sums, 0, load_whole(s.d2_sums, 0) + d2)
    store_whole(s.jumps, 0, load_whole(s.jumps, 0) + (x > 0.0))
    s.level, s.predicted, s.realised, s.last_current, s.last_change = levels[j], v[j], q[j], a[j], (a - p)[j]
    s.log_floor = fma(count, s.log_decay, s.log_floor)
    s.steps += count


@inline
def _run_whole_groups(s: Any, current: np.ndarray, previous: np.ndarray, i: int, out: np.ndarray) -> int:
    """Run groups of eight from step i while they fit the block and hold no surprise, and return the step reached."""
    stop, width = min(len(current), i + int(s.block_end - s.steps)), out.shape[1]
    while i + WIDTH <= stop:
        a, p = load_whole(current, i), load_whole(previous, i)
        levels, v, q, surprise = _eight_steps(s, a, p, s.level, s.predicted, s.realised)
        if surprise < WIDTH:
            break
        store_whole(out, LEVEL * width + i, levels)
        store_whole(out, PREDICTED * width + i, v + s.unknown)
        store_whole(out, REALISED * width + i, q)
        store_whole(out, LOG_FLOOR * width + i, fma(lane_numbers() + 1.0, s.log_decay, s.log_floor))
        _take_in(s, a, p, levels, v, q, signed(WIDTH))
        i += WIDTH
    return i


@inline
def _run_one_group(s: Any, current: np.ndarray, previous: np.ndarray, i: int, out: np.ndarray) -> int:
    """Run any other group. One that the losses leave unfinished waits in the state, and runs again when more come."""
    held, size = s.held, min(WIDTH, int(s.block_end - s.steps))
    count = min(size, held + len(current) - i)
    for j in range(held, count):
        s.held_current[j], s.held_previous[j] = current[i + j - held], previous[i + j - held]
    a, p = load_whole(s.held_current, 0), load_whole(s.held_previous, 0)
    levels, v, q, surprise = _eight_steps(s, a, p, s.level, s.predicted, s.realised)
    if surprise < count:
        count = size = surprise + 1
        s.block_end = s.steps + count
    for j in range(held, count):
        k = np.uint64(i + j - held)
        out[LEVEL, k], out[PREDICTED, k], out[REALISED, k] = levels[j], v[j] + s.unknown, q[j]
        out[LOG_FLOOR, k] = fma(j + 1, s.log_decay, s.log_floor)
    s.held = count if count < size else 0
    if not s.held:
        _take_in(s, a, p, levels, v, q, count)
    return i + count - held


@inline
def _finish_block(s: Any) -> None:
    s.noise.x_sum, s.noise.d2_sum = totals(load_whole(s.x_sums, 0), load_whole(s.d2_sums, 0))
    s.noise.block_jumps = total(load_whole(s.jumps, 0))
    for sums in s.x_sums, s.d2_sums, s.jumps:
        store_whole(sums, 0, lanes(0.0))
    close_block(s.noise, s.steps - s.block_start)
    if s.steps == 4:
        s.predicted = s.noise.b2 / 4 + s.noise.s2


@inline
def update(s: Any, _: Any, current: np.ndarray, previous: np.ndarray, weight: np.ndarray, out: np.ndarray) -> int:
    """Other kernels may call this on a nested STATE. All zeros is the starting state."""
    i = signed(0)
    if s.steps == 0:
        s.level = s.last_current = out[LEVEL, 0] = current[0]
        s.log_floor = out[PREDICTED, 0] = out[REALISED, 0] = out[LOG_FLOOR, 0] = np.inf
        s.steps = s.block_end = 1.0
        i += 1
    while i < len(current):
        if s.steps >= s.block_end:
            _plan_block(s)
        if not s.held:
            i = _run_whole_groups(s, current, previous, i, out)
        if i < len(current) and s.steps < s.block_end:
            i = _run_one_group(s, current, previous, i, out)
        if s.steps >= s.block_end:
            _finish_block(s)
    return len(current)


def check_saved(s: Any) -> None:
    """Refuse a saved STATE whose unfinished group would send the kernel out of bounds."""
    left = s["block_end"] - s["steps"]
    if not (0 <= left <= LONGEST_BLOCK and left % 1 == 0 and 0 <= s["held"] < max(1, min(WIDTH, left))):
        raise ValueError("the saved state is damaged: its unfinished block is impossible")


# `Oeuvre` also tests its assumption. Kernels that expect the data to change nest the rule without the test.
WATCHED_STATE = state_of(rule=STATE, order=Order.dtype)


def update_watched(s: Any, _: Any, current: np.ndarray, previous: np.ndarray, weight: Any, out: np.ndarray) -> int:
    watch(s.order, current, previous)
    return update(s.rule, _, current, previous, weight, out)
