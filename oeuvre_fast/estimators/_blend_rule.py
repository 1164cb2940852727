"""The method of `BlendedOeuvre`: eight Kalman filters of the loss and its trend, mixed by how well each predicts.

The filters move once a block, on the block's sums, which `_blend_loop` gathers. With d = current - previous, each
filter's model is

    level <- level + trust d + (1 - trust) trend + noise,    trend <- decay trend - improvement + noise

A frozen model's filters have no trend, so its estimate is a weighted mean of its losses. Levels are kept as offsets
from the mixture, and variances in units of the loss variance. `reference._blended` is the same method in matrix form.
"""

import math
from typing import NamedTuple

import numpy as np

from oeuvre_fast._core.limits import SMALLEST_SQUARE
from oeuvre_fast._core.records import Records
from oeuvre_fast._jit.access import load_whole, store_whole
from oeuvre_fast._jit.across import largest, total, totals
from oeuvre_fast._jit.compose import inline
from oeuvre_fast._jit.lanes import WIDTH, Lanes, fma, maximum, minimum, sqrt, where
from oeuvre_fast.estimators._blend_blocks import LONGEST_BLOCK, BlendState, Block, block_length, close
from oeuvre_fast.estimators._design_effect import effect
from oeuvre_fast.estimators._kalman import Belief, correct, mix, predict, swapped
from oeuvre_fast.estimators._tuning import Tuning
from oeuvre_fast.kernels._maths import exp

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
