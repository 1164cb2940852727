"""The kernel of `BlendedOeuvre`: it cuts the stream into blocks, and gathers each one's sums for `_blend_rule`.

Within a block the estimate follows one scalar filter with the mixture's settings:

    L <- gain current + (1 - gain) (L + trust d + trend)
"""

import numpy as np

from oeuvre_fast import _fitted as fitted
from oeuvre_fast._core.limits import SMALLEST_SQUARE
from oeuvre_fast._core.records import Records
from oeuvre_fast._jit.access import load_whole
from oeuvre_fast._jit.compose import inline
from oeuvre_fast._jit.lanes import clip, fma, lanes, maximum, minimum
from oeuvre_fast._jit.pointers import part, rarely, signed, unsigned
from oeuvre_fast.estimators._blend_blocks import BlendState
from oeuvre_fast.estimators._blend_rule import store_filters, take_block
from oeuvre_fast.estimators._design_effect import follow, steady_steps
from oeuvre_fast.estimators._kalman import Belief
from oeuvre_fast.estimators._noise import difference, open_block
from oeuvre_fast.estimators._recovery import add_losses
from oeuvre_fast.estimators._tuning import Tuning, tunings_of

COLUMNS = 3
ESTIMATE, VARIANCE, MORE_ABOVE = range(COLUMNS)  # the rows of `out`
_FIRST_STEPS = 32
_TUNINGS = tunings_of(fitted.BLEND, fitted.FROZEN)


@inline
def update(
    s: BlendState, _: np.ndarray, current: np.ndarray, previous: np.ndarray, weight: np.ndarray, out: np.ndarray
) -> int:
    """Other kernels may call this on a nested state. It takes only the `steady_steps`. It starts from all zeros."""
    return update_with(s, _TUNINGS, current, previous, out)


@inline
def update_with(
    s: BlendState, tunings: Records[Tuning], current: np.ndarray, previous: np.ndarray, out: np.ndarray
) -> int:
    i, current = signed(0), part(current, 0, steady_steps(s.runs, len(current)))
    if s.steps == 0:
        begin(s, tunings, current[0], out)
        i += 1
    while i < len(current):
        i = run_block(s, current, previous, i, out)
        if s.steps == s.block_end:
            length = take_block(s, tunings)
            if rarely(s.is_lost):
                believe_last_loss(s, tunings)
                length = 1.0
            start_block(s, length)
            report(s, out, i - 1)
    follow(s.runs, current, previous, True)
    return len(current)


@inline
def begin(s: BlendState, tunings: Records[Tuning], loss: float, out: np.ndarray) -> None:
    s.steps, s.last_current, s.floor = 1.0, loss, minimum(s.floor, loss)
    believe_last_loss(s, tunings)
    open_block(s.noise, 2.0)
    start_block(s, 1.0)
    report(s, out, signed(0))


@inline
def believe_last_loss(s: BlendState, tunings: Records[Tuning]) -> None:
    """Every filter starts there, with the variance of one loss. The next loss then counts for half."""
    s.centre, s.gain, s.trust, s.trend, s.limit, s.more_above = s.last_current, 0.5, 1.0, 0.0, 0.0, 0.0
    s.variance, s.most_change = s.last_b2 if s.last_b2 > SMALLEST_SQUARE else np.inf, np.inf
    k, zero, s.scarcity = tunings[int(s.is_frozen)], lanes(0.0), 1.0
    store_filters(s.filters, Belief(zero, zero, lanes(1.0), zero, zero), load_whole(k.prior, 0))


@inline
def report(s: BlendState, out: np.ndarray, i: int) -> None:
    """Give the mixture's belief as the result of step i, which has ended a block."""
    out[ESTIMATE, i] = maximum(s.centre + s.huge.mean, s.floor + s.recovery.support)
    out[VARIANCE, i], out[MORE_ABOVE, i] = s.variance, s.more_above


@inline
def start_block(s: BlendState, length: float) -> None:
    s.offset = s.loss_sum = s.d_sum = s.followed_sum = s.d_sum_sum = s.x_sum = s.d2_sum = 0.0
    s.block_start, s.block_end = s.steps, s.steps + length


@inline
def run_block(s: BlendState, current: np.ndarray, previous: np.ndarray, start: int, out: np.ndarray) -> int:
    """Run from `start` to the end of the block or of the losses, and return the index reached."""
    # The loop works on copies of the state's fields, which can stay in registers.
    noise, centre, variance, offset, last, floor = s.noise, s.centre, s.variance, s.offset, s.last_current, s.floor
    gain, keep, x_cap, d2_cap = s.gain, 1 - s.gain, noise.x_cap, noise.d2_cap
    trust, trend = keep * s.trust, keep * s.trend
    loss_sum, d_sum, d_sum_sum, x_sum, d2_sum = s.loss_sum, s.d_sum, s.d_sum_sum, s.x_sum, s.d2_sum
    x_capped, d2_capped, jumps = noise.x_sum, noise.d2_sum, noise.block_jumps
    followed_sum, most_change = s.followed_sum, s.most_change
    i, stop = unsigned(start), unsigned(min(len(current), start + int(s.block_end - s.steps)))
    limit, support, more_above, shown = s.limit, s.recovery.support, s.more_above, centre + s.huge.mean
    is_exacting = limit == 0 or s.steps < _FIRST_STEPS  # until the noise is known, rounding could pass for it
    while i < stop and not abs(loss_sum) > limit:
        a, p = current[i], previous[i]
        centred, d, gap = a - centre, a - p, difference(p, last)
        if rarely(is_exacting):
            centred, d = difference(a, centre), difference(a, p)
        x = 0.5 * gap * gap
        last, floor, loss_sum, d_sum = a, minimum(floor, a), loss_sum + centred, d_sum + d
        followed = clip(d, most_change)
        followed_sum += followed
        d_sum_sum, x_sum, d2_sum = d_sum_sum + followed_sum, x_sum + x, d2_sum + d * d
        x_capped, d2_capped, jumps = x_capped + minimum(x, x_cap), d2_capped + minimum(d * d, d2_cap), jumps + (x > 0)

        offset = fma(keep, offset, fma(gain, centred, fma(trust, followed, trend)))
        out[ESTIMATE, i] = maximum(shown + offset, floor + support)
        out[VARIANCE, i], out[MORE_ABOVE, i] = variance, more_above
        i += unsigned(1)
    s.offset, s.last_current, s.floor, s.followed_sum = offset, last, floor, followed_sum
    s.loss_sum, s.d_sum, s.d_sum_sum, s.x_sum, s.d2_sum = loss_sum, d_sum, d_sum_sum, x_sum, d2_sum
    noise.x_sum, noise.d2_sum, noise.block_jumps = x_capped, d2_capped, jumps
    s.steps += signed(i) - start
    if abs(loss_sum) > limit:
        s.block_end = s.steps
    if rarely(s.recovery.until > 0):
        add_losses(s.recovery, part(current, start, signed(i) - start))
    return signed(i)
