"""Kalman filters of a level and its trend, one in each lane, how to mix them, and the `Tuning` of a mixture.

In a tuning, whose values are in `_fitted`, t is the step, n the length of a block and d = current - previous. Variances
are in units of the loss variance b2: s2 is that of d, and a gap's noise is that of the difference between two models'
losses on one sample.
"""

from typing import Annotated, NamedTuple, TypeAlias

import numpy as np

from oeuvre_fast._core.records import Record, Records
from oeuvre_fast._fitted import Table
from oeuvre_fast._jit.compose import inline
from oeuvre_fast._jit.lanes import WIDTH, Lanes, fma, maximum, total

PerFilter: TypeAlias = Annotated[np.ndarray, float, WIDTH]


class Belief(NamedTuple):
    """Each filter's mean (level, trend), and its covariance [[ll, lt], [lt, tt]]."""

    level: Lanes
    trend: Lanes
    ll: Lanes
    lt: Lanes
    tt: Lanes


@inline
def predict(b: Belief, trend_steps: Lanes, control: Lanes, steps: float, process_noise: Lanes) -> Belief:
    """level <- level + trend_steps trend + control, and its variance grows by the process noise at each step."""
    lt = fma(trend_steps, b.tt, b.lt)
    level = b.level + fma(trend_steps, b.trend, control)
    return Belief(level, b.trend, b.ll + fma(trend_steps, b.lt + lt, steps * process_noise), lt, b.tt)


@inline
def correct(b: Belief, measured: float, noise: Lanes | float) -> Belief:
    """Take in a measurement of the level, whose variance is `noise`.

    mean <- mean + K (measured - level),    K = (ll, lt) / (ll + noise)
    """
    precision = 1.0 / (b.ll + noise)
    scaled_innovation, kept = (measured - b.level) * precision, noise * precision
    level, trend = fma(b.ll, scaled_innovation, b.level), fma(b.lt, scaled_innovation, b.trend)
    return Belief(level, trend, b.ll * kept, b.lt * kept, maximum(b.tt - b.lt * b.lt * precision, 0.0))


@inline
def swapped(b: Belief) -> Belief:
    """Exchange level and trend, so that `correct` can take in a measurement of the trend."""
    return Belief(b.trend, b.level, b.tt, b.lt, b.ll)


@inline
def mix(b: Belief, weight: Lanes, fresh: Lanes, jump: Lanes, unit: float) -> tuple[Belief, Lanes]:
    """The mixing step of an interacting multiple model filter. Return the new beliefs and weights.

    Each filter gets some fresh weight, which comes with the mixture's belief and `jump` more variance in the level.
    The levels must be offsets from the mixture's, and `unit` turns their squares into the covariance's units.
    """
    trend = b.trend - total(weight * b.trend)
    ll, lt, tt = b.level * unit * b.level, b.level * unit * trend, trend * unit * trend
    new_weight = fma(1.0 - total(fresh), weight, fresh)
    share = fresh / new_weight
    kept = 1.0 - share
    return Belief(
        kept * b.level,
        b.trend - share * trend,
        fma(kept, fma(share, ll, b.ll), share * (jump + total(weight * (b.ll + ll)))),
        fma(kept, fma(share, lt, b.lt), share * total(weight * (b.lt + lt))),
        fma(kept, fma(share, tt, b.tt), share * total(weight * (b.tt + tt))),
    ), new_weight


class Tuning(Record):
    trust: PerFilter  # the share of d by which the level moves; the trend stands in for the rest
    cancelled: PerFilter  # the share of the model's gain over its anchors that only makes up for a drift in the data
    most_change: float  # standard errors of the estimate. A rare, large d says little, so the level moves by no more
    # Process noise, for each step.
    model_level_noise: PerFilter  # times s2: the model's own changes
    model_trend_noise: PerFilter  # times s2 / t**2
    fast_level_noise: PerFilter  # over sqrt(t): changes in the data, whatever d does
    slow_level_noise: PerFilter  # over t**2, which gives a memory that is a share of the stream
    data_trend_noise: PerFilter  # over t**3. If it is not 0, the trend is the data's, and d does not measure it
    gap_noise: PerFilter  # times a gap's noise, over t**2: the data change in a way that one model minds more
    trend_decay: PerFilter  # the trend dies away as t to minus this power
    improvement: PerFilter  # learning lowers the loss, so the trend's changes lean down by this many deviations
    snapshot_noise: PerFilter  # times the gap's noise squared: how far an anchor's loss is from the smooth level
    # The weights.
    prior: PerFilter  # the filter's first weight, and its share of fresh weight
    jump: PerFilter  # fresh weight comes with this much more variance, as if the loss had just jumped
    renewal: float  # this times n / t of the weight returns to the prior after each block
    tempering: float  # losses are skewed, so an innovation counts this much of what it would if they were Gaussian
    gap_tempering: float
    gap_evidence: PerFilter  # how far the filter is judged by its own forecast of the gaps, and not by the mixture's
    block_noise_share: float  # in that likelihood, a loss's variance is at least this share of what the block shows
    # The gaps' noise.
    gap_growth: float  # times n s2 is added at first, as the model moves away from the anchor
    s2_from_gap: float  # times the gap's noise for each step of its age is added to s2, as a rare d may go unseen
    # The interval.
    inflation: PerFilter  # of the filter's own variance
    spread: float  # a filter's distance from the estimate counts, on its own side, by this times its weight, up to 1
    lag: PerFilter  # and by this in any case: a drift shows in a quicker filter long before that one gains any weight
    last_update: float  # times s2, for what the last update did


def tunings_of(learning: Table, frozen: Table) -> Records[Tuning]:
    """A mixture's constants, by whether the model is frozen."""
    tunings = Tuning.many(2)
    tunings[:1], tunings[1:] = Tuning.new(**learning.columns()), Tuning.new(**frozen.columns())
    tunings["prior"] /= tunings["prior"].sum(axis=1, keepdims=True)
    return tunings
