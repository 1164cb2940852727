"""The method of `BlendedOeuvre`: eight Kalman filters of the loss and its trend, mixed by how well each predicts.

The filters move once a block, on the block's sums, in `take_block`. With d = current - previous, each filter's model is

    level <- level + trust d + (1 - trust) trend + noise,    trend <- decay trend - improvement + noise

Within a block the estimate follows one scalar filter with the mixture's settings, in `run_block`:

    L <- gain current + (1 - gain) (L + trust d + trend)

A frozen model's filters have no trend, so its estimate is a weighted mean of its losses. Levels are kept as offsets
from the mixture, and variances in units of the loss variance. Here t is the step, n the length of a block, and b2 and
s2 are as in `_noise`. `reference._blended` is the same method in matrix form.
"""

import math
from typing import Annotated, NamedTuple

import numpy as np

from oeuvre_fast import _fitted as fitted
from oeuvre_fast._core.limits import SMALLEST_SQUARE
from oeuvre_fast._core.records import Record, Records
from oeuvre_fast._jit.compose import inline
from oeuvre_fast._jit.lanes import (
    WIDTH,
    Lanes,
    clip,
    fma,
    lanes,
    largest,
    load_whole,
    maximum,
    minimum,
    sqrt,
    store_whole,
    total,
    totals,
    where,
)
from oeuvre_fast._jit.pointers import part, rarely, signed, unsigned
from oeuvre_fast.estimators._design_effect import DesignEffect, effect, follow, inflation, steady_steps
from oeuvre_fast.estimators._huge import HugeLosses, tally
from oeuvre_fast.estimators._kalman import Belief, Tuning, correct, mix, predict, swapped, tunings_of
from oeuvre_fast.estimators._noise import ROUNDING, Noise, close_block, difference, open_block, rescale
from oeuvre_fast.kernels._maths import exp

# Holding the blend's estimate up while the loss falls back after a wild one.
#
# A wild row throws the model off. Its loss then falls by orders of magnitude and levels out, and filters that have
# learnt that trend, and that noise, would go on to zero. So for a while the latest losses support the estimate.

# These were chosen on simulated streams. `reference._blended` has the same.
_WILD_RATIO = 1000.0  # of a wild block's squares to those of all the steps before it
_UNKNOWN_STEPS, _FIRST_RATIO = 4.0, 1e6  # at first the noise is hardly known
_START, _FALL = 32.0, 1e-12  # and a wild first loss shows only in how far the noise then falls
_LEAST_STEPS = 5000.0  # a recovery lasts this long, or as long as the stream before it
_SPAN_STEPS, _SHARE = 16.0, 0.7  # the support is this share of the least mean loss of the last three spans


class Recovery(Record):
    until: float  # the step at which it ends, or 0
    support: float  # how far above the blend's floor the estimate must be
    span_steps: float
    span_sum: float
    means: Annotated[np.ndarray, float, 3]  # of the last spans, oldest first


@inline
def is_wild(squares: float, b2: float, t: float) -> bool:
    """Of a block that ends at step t, beside the loss variance before it."""
    has_risen = 0 < (_WILD_RATIO if t > _UNKNOWN_STEPS else _FIRST_RATIO) * t * b2 < squares
    return has_risen or (t <= _START and 0 < squares < _FALL * b2)


@inline
def add_losses(s: Recovery, losses: np.ndarray) -> None:
    for loss in losses:
        s.span_steps, s.span_sum = s.span_steps + 1, s.span_sum + loss


@inline
def end_block(s: Recovery, wild: bool, t: float, floor: float) -> None:
    means = s.means
    if wild or t >= s.until:
        s.until = t + maximum(t, _LEAST_STEPS) if wild else 0.0
        s.span_steps = s.span_sum = means[0] = means[1] = means[2] = 0.0
    elif s.span_steps >= _SPAN_STEPS:
        means[0], means[1], means[2] = means[1], means[2], s.span_sum / s.span_steps - floor
        s.span_steps = s.span_sum = 0.0
    s.support = _SHARE * minimum(minimum(means[0], means[1]), means[2])


# The state, and what a finished block of steps has to tell the filters.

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


# The filters' step over a block.

_STEPS_WITHOUT_INTERVAL = 4.0
_EARLY_END_DEVIATIONS = 5.0  # a block ends once its innovations sum to this many standard deviations of a full one's
_RUN_NOISE, _MOST_RUN_EVIDENCE = 2.0, 4.0  # the second is a squared z-score, from as many rows as are worth one
_MOST_SKEW = 0.5  # the standard error counts as no more than this share of the loss
_UNINFORMATIVE = 1e100  # the variance of a measurement that a filter ignores

_LEVEL, _TREND, LL, _LT, _TT, WEIGHT = range(0, 6 * WIDTH, WIDTH)  # where each lies in `filters`


class Dynamics(NamedTuple):
    """What each filter expects of a block."""

    trust: Lanes  # the share of d by which the level moves at each step
    trend_share: Lanes  # and of the trend
    model_noise: Lanes  # in the model's own change, at each step
    level_noise: Lanes  # in the level, with the data's
    decay: Lanes  # of the trend, over the block
    improvement: Lanes
    trend_noise: Lanes
    d_noise: Lanes  # of the mean of d, as a measurement of the trend


@inline
def take_block(s: BlendState, tunings: Records[Tuning]) -> float:
    """Run each filter over the block that has just ended, weight it by its likelihood, and mix the filters.

    Return the length of the next block.
    """
    block = close(s)
    k = tunings[int(block.is_frozen)]
    m, b = dynamics(k, block, block.s2, 1.0), load_filters(s.filters)

    trend, tt = fma(b.trend, m.decay, -m.improvement), fma(b.tt, m.decay * m.decay, m.trend_noise)
    b = Belief(b.level, trend, b.ll, b.lt * m.decay, tt)
    b = swapped(correct(swapped(b), block.d_mean, m.d_noise))

    # The mean loss measures the level in the middle of the block.
    before, after = (block.steps + 1) / 2, (block.steps - 1) / 2
    b = predict(b, before * m.trend_share, m.trust * block.to_middle, before, m.level_noise)
    weight = reweighted(s, k, block, block.mean - b.level, b.ll + seen_noise(k, block), 0.0)
    b = correct(b, block.mean, block.noise)
    b = predict(b, after * m.trend_share, m.trust * block.from_middle, after, m.level_noise)

    length = block_length(block.end, LONGEST_BLOCK)
    b = set_estimate(s, k, block, m, b, weight, length)
    b, weight = mix(b, weight, fresh_weight(s, k, block), load_whole(k.jump, 0), block.unit)
    store_filters(s.filters, b, weight)
    return length


@inline
def dynamics(k: Tuning, block: Block, s2: float, kept: Lanes | float) -> Dynamics:
    """`kept` is the share of the model's own change that shows in the level."""
    n, per_t = block.steps, 1 / block.end
    trust, of_data = load_whole(k.trust, 0), load_whole(k.data_trend_noise, 0)
    model_noise = fma(trust, trust, load_whole(k.model_level_noise, 0)) * s2
    level_noise = fma(load_whole(k.slow_level_noise, 0), per_t * per_t, kept * kept * model_noise)
    trend_noise = fma(load_whole(k.model_trend_noise, 0), s2, of_data * per_t) * per_t
    return Dynamics(
        kept * trust,
        where(of_data, 1.0, kept * (1.0 - trust)),
        model_noise,
        fma(load_whole(k.fast_level_noise, 0), math.sqrt(per_t), level_noise),
        1.0 / fma(load_whole(k.trend_decay, 0), n * per_t, 1.0),
        load_whole(k.improvement, 0) * (n * per_t) * sqrt(trend_noise * block.b2),
        trend_noise * (n * per_t),
        where(of_data, _UNINFORMATIVE, block.d_noise),
    )


@inline
def reweighted(
    s: BlendState, k: Tuning, block: Block, innovation: Lanes, variance: Lanes, other_evidence: Lanes | float
) -> Lanes:
    """Bayes's rule, with the tempered Gaussian likelihood of the level's innovation."""
    precision = 1.0 / variance
    exponent = fma(innovation * block.unit * innovation * precision, -0.5 * k.tempering, other_evidence)
    weight = load_whole(s.filters, WEIGHT) * sqrt(precision) * exp(exponent - largest(exponent))
    return weight * (1 / total(weight))


@inline
def seen_noise(k: Tuning, block: Block) -> float:
    """Of the block's mean, as the weights take it."""
    noise = maximum(1.0, k.block_noise_share * block.squares)
    if block.has_runs:  # they may be longer than has shown, and one can be far out. It takes several to show a change
        noise = maximum(maximum(noise, _RUN_NOISE), block.mean * block.plain_unit * block.mean / _MOST_RUN_EVIDENCE)
    return noise / block.steps


@inline
def fresh_weight(s: BlendState, k: Tuning, block: Block) -> Lanes:
    """The filters all start again from the mixture if they have other constants, or were weighed by another noise."""
    regime = 1 + block.is_frozen + 2 * block.has_runs
    is_new, s.regime, s.is_frozen = regime != s.regime, regime, block.is_frozen
    return load_whole(k.prior, 0) * (1.0 if is_new else k.renewal * block.steps * (1 / block.end))


@inline
def set_estimate(
    s: BlendState, k: Tuning, block: Block, m: Dynamics, b: Belief, weight: Lanes, length: float
) -> Belief:
    """Take the estimate and the next block's filter from the mixture. Return the beliefs, centred on it."""
    shift, prior_variance = totals(weight * b.level, weight * (b.ll + m.level_noise))
    level = b.level - shift
    s.centre += shift
    _set_interval(s, k, block, level, b.ll, weight)

    trust, s.trend = totals(weight * m.trust, weight * m.trend_share * b.trend)
    s.trust = block.d_weight * trust
    s.gain = prior_variance / (1 + prior_variance * (length + 1) / 2)
    sum_variance = block.worth * LONGEST_BLOCK * (1 + LONGEST_BLOCK * prior_variance)
    s.limit = _EARLY_END_DEVIATIONS * math.sqrt(sum_variance)
    return Belief(level, b.trend, b.ll, b.lt, b.tt)


@inline
def _set_interval(s: BlendState, k: Tuning, block: Block, level: Lanes, variance: Lanes, weight: Lanes) -> None:
    """Each side has the filters' own variances, and the distances of the filters that lie on that side."""
    mixed = total(weight * variance * load_whole(k.inflation, 0))
    own, s.scarcity = fma(mixed, block.worth, k.last_update * s.noise.s2), mixed * effect(s.runs)
    apart = minimum(k.spread * weight, 1.0) * level * level
    below, above = totals(where(level < 0.0, apart, 0.0), where(level < 0.0, 0.0, apart))

    error, lag, height = math.sqrt(own), total(load_whole(k.lag, 0) * level), s.centre - s.floor
    reach = abs(lag) * (abs(lag) + 2 * error)  # so that the standard error on its side grows by the lag
    below, above = (below, above + reach) if lag > 0 else (below + reach, above)
    # A lower loss would be less noisy, and a higher one more, as with a count.
    skew = minimum(_MOST_SKEW, error / height) if height > 0 else _MOST_SKEW
    below = (own + below) / (1 + skew) + s.huge.below
    above = (own + above) * (1 + skew) + s.huge.above
    has_interval = block.b2 > SMALLEST_SQUARE and s.noise.jumps != 0 and block.end > _STEPS_WITHOUT_INTERVAL
    s.variance, s.more_above = (below, above - below) if has_interval else (np.inf, 0.0)
    s.most_change = k.most_change * math.sqrt(own) if has_interval else np.inf


@inline
def load_filters(filters: np.ndarray) -> Belief:
    return Belief(
        load_whole(filters, _LEVEL),
        load_whole(filters, _TREND),
        load_whole(filters, LL),
        load_whole(filters, _LT),
        load_whole(filters, _TT),
    )


@inline
def store_filters(filters: np.ndarray, b: Belief, weight: Lanes) -> None:
    store_whole(filters, _LEVEL, b.level)
    store_whole(filters, _TREND, b.trend)
    store_whole(filters, LL, b.ll)
    store_whole(filters, _LT, b.lt)
    store_whole(filters, _TT, b.tt)
    store_whole(filters, WEIGHT, weight)


# The kernel. It cuts the stream into blocks, and gathers each one's sums.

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
