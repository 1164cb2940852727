"""Kalman filters of a level and its trend, one in each lane, and how to mix them."""

from typing import NamedTuple

from oeuvre_fast._jit.across import total
from oeuvre_fast._jit.compose import inline
from oeuvre_fast._jit.lanes import Lanes, fma, maximum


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
