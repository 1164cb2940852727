"""The method of `BlendedOeuvre`: eight Kalman filters of the loss and its trend, mixed by how well each predicts.

The filters move once a block, on the block's sums, which `_blend_loop` gathers. With d = current - previous, each
filter's model is

    level <- level + (d or trend) + noise,    trend <- decay trend + noise

Levels are kept as offsets from the mixture, and variances in units of the loss variance b2. `reference._blended` is
the same method in matrix form.
"""

import math
from typing import Annotated

import numpy as np

from oeuvre_fast._core.limits import SMALLEST_SQUARE
from oeuvre_fast._core.records import Record
from oeuvre_fast._jit.access import load_whole, store_whole
from oeuvre_fast._jit.across import largest, total
from oeuvre_fast._jit.compose import inline
from oeuvre_fast._jit.lanes import WIDTH, Lanes, fma, maximum, minimum, sqrt, where
from oeuvre_fast._jit.pointers import rarely
from oeuvre_fast.estimators import _blend_constants as fitted
from oeuvre_fast.estimators._dependence import Order
from oeuvre_fast.estimators._kalman import Belief, correct, mix, predict, swapped
from oeuvre_fast.estimators._noise import Noise, close_block, open_block, rescale
from oeuvre_fast.estimators._recovery import Recovery, end_block, is_wild
from oeuvre_fast.kernels._maths import exp

# Guards for the arithmetic.
_UNINFORMATIVE = 1e100  # the variance of a measurement that a filter ignores
_LEAST_D_VARIANCE = 1e-9  # a frozen model has no noise in d, and its trend has no variance either
_LEAST_B2_SHARE = 1e-30  # of the block's squares, which keeps every ratio to b2 finite

_LEVEL, _TREND, _LL, _LT, _TT, _WEIGHT = range(0, 6 * WIDTH, WIDTH)  # where each lies in `filters`


class BlendState(Record):
    steps: float
    block_start: float
    block_end: float
    last_current: float
    floor: float  # 0, or the lowest loss if that is less
    recent: float  # b2 with a shorter memory
    centre: float  # the mixture's level at the start of the block
    variance: float  # of the estimate
    # The one filter that runs within the block, with the mixture's settings.
    offset: float  # its level, less `centre`
    trust: float
    trend: float
    gain: float
    limit: float  # the block ends early, so that the filters can react, if `loss_sum` passes this
    # The block's sums, with no caps.
    loss_sum: float  # of current - centre
    d_sum: float
    d_sum_sum: float  # of d_sum at each step
    x_sum: float
    d2_sum: float
    filters: Annotated[np.ndarray, float, 6 * WIDTH]  # a `Belief`, then the weights
    noise: Noise
    order: Order
    recovery: Recovery


@inline
def take_block(s: BlendState) -> None:
    """Run each filter over the block that has just ended, weight it by its likelihood, and mix the filters."""
    n, t = s.steps - s.block_start, s.steps
    wild = is_wild(s.x_sum + s.d2_sum, s.noise.b2, t)
    if rarely(wild or s.recovery.until > 0):
        end_block(s.recovery, wild, t, s.floor)
    b2 = _update_noise(s, n)
    unit = 1 / b2 if b2 > SMALLEST_SQUARE else 0.0  # if every loss has been the same, no filter is better than another
    # On ordered data the last update flatters the model, so d says how much it changes but not which way.
    d_weight = 0.0 if 0 < abs(s.order.found) <= t else 1.0

    b, weight, level_noise = _run_filters(s, n, t, unit, d_weight)
    b = _set_estimate(s, t, b, weight, level_noise, b2, d_weight)
    b, weight = mix(b, weight, load_whole(fitted.PRIOR, 0) * (fitted.RENEWAL * n * (1 / t)), unit)
    store_filters(s.filters, b, weight)


@inline
def _run_filters(s: BlendState, n: float, t: float, unit: float, d_weight: float) -> tuple[Belief, Lanes, Lanes]:
    """Each filter's belief after the block's n steps, its posterior weight, and the process noise of its level."""
    per_t, per_n, s2 = 1 / t, 1 / n, s.noise.s2 * unit
    mean, squares = s.loss_sum * per_n, (s.x_sum + s.d2_sum) * unit
    # A block so wild that it would move even the mean of the whole run counts for less.
    discount = maximum(1.0, squares * per_t)
    d_sum, d_to_middle = d_weight * s.d_sum / discount, d_weight * s.d_sum_sum * per_n / discount

    trust, data_trend_noise = load_whole(fitted.TRUST, 0), load_whole(fitted.DATA_TREND_NOISE, 0)
    data_level_noise = load_whole(fitted.DATA_LEVEL_NOISE, 0) * math.sqrt(per_t)
    level_noise = fma(load_whole(fitted.MODEL_LEVEL_NOISE, 0), s2, data_level_noise)
    trend_noise = fma(load_whole(fitted.MODEL_TREND_NOISE, 0), s2, data_trend_noise * per_t) * (n * per_t * per_t)

    # The trend decays. The mean of d then measures it, unless it is the data's trend.
    f, decay = s.filters, 1.0 / fma(load_whole(fitted.TREND_DECAY, 0), n * per_t, 1.0)
    b = Belief(
        load_whole(f, _LEVEL),
        load_whole(f, _TREND) * decay,
        load_whole(f, _LL),
        load_whole(f, _LT) * decay,
        fma(load_whole(f, _TT), decay * decay, trend_noise),
    )
    d_noise = (maximum(s2, s.d2_sum * unit * per_t) + _LEAST_D_VARIANCE) * per_n
    b = swapped(correct(swapped(b), d_sum * per_n, where(data_trend_noise, _UNINFORMATIVE, d_noise)))

    # The mean loss measures the level in the middle of the block.
    before, after = (n + 1) / 2, (n - 1) / 2
    b = predict(b, before * (1.0 - trust), trust * d_to_middle, before, level_noise)
    innovation = mean - b.level
    precision = 1.0 / (b.ll + maximum(1.0, fitted.BLOCK_NOISE_SHARE * squares * per_n) * per_n)
    b = correct(b, mean, discount * per_n)
    b = predict(b, after * (1.0 - trust), trust * (d_sum - d_to_middle), after, level_noise)

    # Bayes's rule, with the tempered Gaussian likelihood of the innovation.
    exponent = innovation * unit * innovation * precision * (-0.5 * fitted.TEMPERING)
    weight = load_whole(f, _WEIGHT) * sqrt(precision) * exp(exponent - largest(exponent))
    return b, weight * (1 / total(weight)), level_noise


@inline
def _set_estimate(
    s: BlendState, t: float, b: Belief, weight: Lanes, level_noise: Lanes, b2: float, d_weight: float
) -> Belief:
    """Take the estimate and the next block's filter from the mixture. Return the beliefs, centred on it."""
    shift = total(weight * b.level)
    level = b.level - shift
    s.centre += shift

    inflation = minimum(load_whole(fitted.INFLATION, 0) * weight, fitted.MOST_INFLATION)
    variance = total(fma(inflation * b2, b.ll, weight * level * level)) + s.noise.s2 / fitted.S2_DIVISOR
    has_interval = b2 > SMALLEST_SQUARE and s.noise.jumps != 0 and t > fitted.STEPS_WITHOUT_INTERVAL
    s.variance = variance if has_interval else np.inf

    trust, prior_variance = load_whole(fitted.TRUST, 0), total(weight * (b.ll + level_noise))
    s.trust = d_weight * total(weight * trust)
    s.trend = total(weight * (1.0 - trust) * b.trend)
    s.gain = prior_variance / (1 + prior_variance * (block_length(t) + 1) / 2)
    sum_variance = b2 * fitted.LONGEST_BLOCK * (1 + fitted.LONGEST_BLOCK * prior_variance)
    s.limit = fitted.EARLY_END_DEVIATIONS * math.sqrt(sum_variance)
    return Belief(level, b.trend, b.ll, b.lt, b.tt)


@inline
def _update_noise(s: BlendState, n: float) -> float:
    """Fold the block into the noise levels, open the next, and return the b2 to use."""
    noise, t = s.noise, s.steps + 1
    close_block(noise, n)
    if s.x_sum > 0:
        by_change = fitted.FORGETTING_BY_CHANGE * math.sqrt(s.d2_sum / s.x_sum)
        start = fitted.FORGETTING_START_STEPS / t
        rate = minimum(fitted.MOST_FORGETTING, maximum(maximum(by_change, start * start), fitted.FORGETTING_BY_AGE / t))
        s.recent = fma(math.exp(-n * rate), s.recent - s.x_sum / n, s.x_sum / n)
        if t > fitted.STALE_FROM_STEP and fitted.STALE_RATIO * s.recent < noise.b2:
            rescale(noise, fitted.STALE_RATIO * s.recent / noise.b2)
    least = _LEAST_B2_SHARE * (s.x_sum + s.d2_sum + s.loss_sum * s.loss_sum)
    return maximum(maximum(open_block(noise, t), fitted.LEAST_B2_PER_S2 * noise.s2), least)


@inline
def block_length(steps: float) -> float:
    return maximum(1.0, minimum(fitted.LONGEST_BLOCK, np.floor((steps + 1) / fitted.STEPS_PER_BLOCK_STEP)))


@inline
def store_filters(filters: np.ndarray, b: Belief, weight: Lanes) -> None:
    store_whole(filters, _LEVEL, b.level)
    store_whole(filters, _TREND, b.trend)
    store_whole(filters, _LL, b.ll)
    store_whole(filters, _LT, b.lt)
    store_whole(filters, _TT, b.tt)
    store_whole(filters, _WEIGHT, weight)
