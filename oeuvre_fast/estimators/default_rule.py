"""OEUVRE with nothing known: a Kalman gain from local noise levels, held for a block of steps.

Any weight fixed beforehand is valid, and holding it takes every division out of the inner loop. An unfinished block
stays in the state, so where the stream is cut changes nothing.
"""

import math
from typing import Any

import numpy as np

from oeuvre_fast.component import state_of
from oeuvre_fast.estimators.dependence import ORDER, watch
from oeuvre_fast.estimators.noise import NOISE, close_block, open_block, rescale
from oeuvre_fast.kernels.compose import inline
from oeuvre_fast.kernels.lanes import fma, minimum
from oeuvre_fast.kernels.pointers import signed

MAX_GAIN = 0.99  # keeps the product of (1 - gain) above zero, which the all-steps interval needs
ANYTIME_FROM = 100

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
    noise=NOISE,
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
    length = min(32.0, np.floor(t / 32))
    if length * gain > 0.5:
        length = np.floor(0.5 / gain)
    if t < ANYTIME_FROM:
        length = min(length, ANYTIME_FROM - t)
    # Until there is any noise, go a step at a time, so as to see its first sign at once.
    s.block_start, s.block_end = s.steps, s.steps + (max(1.0, length) if b2 > 0 else 1.0)
    if t >= ANYTIME_FROM and b2 > 0 and s.log_floor == np.inf:
        s.log_floor = math.log(max(s.predicted, s.realised, s.inflow))


@inline
def _run_block(s: Any, current: np.ndarray, previous: np.ndarray, start: int, out: np.ndarray) -> int:
    """Run from `start` to the end of the block or of the losses, and return the index reached."""
    noise = s.noise
    level, predicted, realised, log_floor, last = s.level, s.predicted, s.realised, s.log_floor, s.last_current
    gain, inflow, log_decay, unknown = s.gain, s.inflow, s.log_decay, s.unknown
    x_sum, d2_sum, jumps, x_cap, d2_cap = noise.x_sum, noise.d2_sum, noise.block_jumps, noise.x_cap, noise.d2_cap
    keep = 1 - gain
    keep2 = keep * keep
    i, stop = np.uint64(start), np.uint64(min(len(current), start + int(s.block_end - s.steps)))
    d, surprised = 0.0, False
    while i < stop and not surprised:
        a, p = current[i], previous[i]
        d = a - p
        x = minimum(0.5 * (p - last) * (p - last), x_cap)
        x_sum, d2_sum, jumps, last = x_sum + x, d2_sum + minimum(d * d, d2_cap), jumps + (x > 0), a

        moved = fma(gain, a - level, fma(keep, d, level))
        change2 = (moved - level) * (moved - level)
        surprised = change2 > 4 * predicted
        level, predicted, realised = moved, fma(keep2, predicted, inflow), fma(keep2, realised, change2)
        log_floor += log_decay
        out[LEVEL, i], out[PREDICTED, i], out[REALISED, i] = level, predicted + unknown, realised
        out[LOG_FLOOR, i] = log_floor
        i += np.uint64(1)

    s.level, s.predicted, s.realised, s.log_floor, s.last_current = level, predicted, realised, log_floor, last
    noise.x_sum, noise.d2_sum, noise.block_jumps = x_sum, d2_sum, jumps
    s.last_change = d
    s.steps += signed(i) - start
    if surprised:
        s.block_end = s.steps
    return signed(i)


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
        i = _run_block(s, current, previous, i, out)
        if s.steps >= s.block_end:
            close_block(s.noise, s.steps - s.block_start)
            if s.steps == 4:
                s.predicted = s.noise.b2 / 4 + s.noise.s2
    return len(current)


# `Oeuvre` also tests its assumption. Kernels that expect the data to change nest the rule without the test.
WATCHED_STATE = state_of(rule=STATE, order=ORDER)


def update_watched(s: Any, _: Any, current: np.ndarray, previous: np.ndarray, weight: Any, out: np.ndarray) -> int:
    watch(s.order, current, previous)
    return update(s.rule, _, current, previous, weight, out)
