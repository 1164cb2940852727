"""Kalman filters, one in each lane, of a model's loss, its trend, and the losses of its two anchors.

They are those of `_kalman` with two more states. Each anchor's loss is kept as a gap, which is small and is measured
with little noise.
"""

from typing import NamedTuple

import numpy as np

from oeuvre_fast._jit.compose import inline
from oeuvre_fast._jit.lanes import WIDTH, Lanes, fma, lanes, load_whole, maximum, store_whole, total
from oeuvre_fast.estimators._kalman import Belief

EXTRA_SIZE = 9 * WIDTH  # values that a `Joint` has beyond a `Belief`
_LEAST_KEPT = 1e-12  # of a variance, by one measurement; rounding would otherwise leave any sign


class Vector(NamedTuple):
    level: Lanes
    trend: Lanes
    newer: Lanes  # the newer anchor's loss, less the level
    older: Lanes  # the older anchor's loss, less the newer's


class Joint(NamedTuple):
    """The mean, and the rows of the covariance."""

    mean: Vector
    level: Vector
    trend: Vector
    newer: Vector
    older: Vector


@inline
def plus(x: Vector, factor: Lanes | float, y: Vector) -> Vector:
    return Vector(
        fma(factor, y.level, x.level),
        fma(factor, y.trend, x.trend),
        fma(factor, y.newer, x.newer),
        fma(factor, y.older, x.older),
    )


@inline
def _times(x: Vector, factor: Lanes | float) -> Vector:
    return Vector(factor * x.level, factor * x.trend, factor * x.newer, factor * x.older)


@inline
def _moved(x: Vector, to_level: Lanes, to_gap: Lanes) -> Vector:
    return Vector(fma(to_level, x.trend, x.level), x.trend, fma(-to_gap, x.trend, x.newer), x.older)


@inline
def predict(j: Joint, trend_steps: Lanes, model_trend_steps: Lanes, control: Lanes, model_control: Lanes) -> Joint:
    """The level moves by the trend and the control. The gap to the newer anchor opens by the model's part of each."""
    mean, trend = _moved(j.mean, trend_steps, model_trend_steps), _moved(j.trend, trend_steps, model_trend_steps)
    return Joint(
        Vector(mean.level + control, mean.trend, mean.newer - model_control, mean.older),
        plus(_moved(j.level, trend_steps, model_trend_steps), trend_steps, trend),
        trend,
        plus(_moved(j.newer, trend_steps, model_trend_steps), -model_trend_steps, trend),
        _moved(j.older, trend_steps, model_trend_steps),
    )


@inline
def with_noise(j: Joint, level: Lanes, shared: Lanes, newer: Lanes, older: Lanes) -> Joint:
    """Add process noise. `shared` is minus the covariance of the level's with the newer gap's."""
    return Joint(
        j.mean,
        Vector(j.level.level + level, j.level.trend, j.level.newer - shared, j.level.older),
        j.trend,
        Vector(j.newer.level - shared, j.newer.trend, j.newer.newer + newer, j.newer.older),
        Vector(j.older.level, j.older.trend, j.older.newer, j.older.older + older),
    )


@inline
def _with_trend(x: Vector, trend: Lanes) -> Vector:
    return Vector(x.level, trend, x.newer, x.older)


@inline
def decay_trend(j: Joint, decay: Lanes, change: Lanes, noise: Lanes) -> Joint:
    """trend <- decay trend + change + noise"""
    return Joint(
        _with_trend(j.mean, fma(decay, j.mean.trend, change)),
        _with_trend(j.level, decay * j.level.trend),
        _with_trend(_times(j.trend, decay), fma(decay * decay, j.trend.trend, noise)),
        _with_trend(j.newer, decay * j.newer.trend),
        _with_trend(j.older, decay * j.older.trend),
    )


@inline
def innovation_variance(own: Lanes, noise: Lanes | float) -> Lanes:
    return maximum(own, 0.0) * (1 + _LEAST_KEPT) + noise


@inline
def correct(j: Joint, covariance: Vector, innovation: Lanes, variance: Lanes) -> Joint:
    """Take in a measurement, given its covariance with each state, and its innovation with that one's variance."""
    gain = _times(covariance, 1.0 / variance)
    return Joint(
        plus(j.mean, innovation, gain),
        plus(j.level, -gain.level, covariance),
        plus(j.trend, -gain.trend, covariance),
        plus(j.newer, -gain.newer, covariance),
        plus(j.older, -gain.older, covariance),
    )


@inline
def _shifted(x: Vector) -> Vector:
    return Vector(x.level, x.trend, lanes(0.0), x.newer)


@inline
def snapshot(j: Joint, noise: Lanes) -> Joint:
    """The newer anchor becomes the older. The model becomes the newer, whose loss is the level but for some noise."""
    zero, apart = lanes(0.0), Vector(lanes(0.0), lanes(0.0), lanes(1.0), lanes(-1.0))
    newer = Vector(zero, zero, noise, -noise)
    return Joint(_shifted(j.mean), _shifted(j.level), _shifted(j.trend), newer, plus(_shifted(j.newer), -noise, apart))


@inline
def _pooled(weight: Lanes, x: Vector) -> Vector:
    return Vector(
        lanes(total(weight * x.level)),
        lanes(total(weight * x.trend)),
        lanes(total(weight * x.newer)),
        lanes(total(weight * x.older)),
    )


@inline
def _mixed_row(row: Vector, own_apart: Lanes, apart: Vector, weight: Lanes, share: Lanes) -> Vector:
    pooled = _pooled(weight, plus(row, own_apart, apart))
    return plus(_times(plus(row, share * own_apart, apart), 1.0 - share), share, pooled)


@inline
def mix(j: Joint, weight: Lanes, fresh: Lanes, jump: Lanes, unit: float) -> tuple[Joint, Lanes]:
    """As `_kalman.mix`."""
    new_weight = fma(1.0 - total(fresh), weight, fresh)
    share, apart = fresh / new_weight, plus(j.mean, -1.0, _pooled(weight, j.mean))
    scaled, level = _times(apart, unit), _mixed_row(j.level, apart.level * unit, apart, weight, share)
    return Joint(
        plus(j.mean, -share, apart),
        Vector(fma(share, jump, level.level), level.trend, level.newer, level.older),
        _mixed_row(j.trend, scaled.trend, apart, weight, share),
        _mixed_row(j.newer, scaled.newer, apart, weight, share),
        _mixed_row(j.older, scaled.older, apart, weight, share),
    ), new_weight


@inline
def without_anchors(j: Joint) -> Belief:
    return Belief(j.mean.level, j.mean.trend, maximum(j.level.level, 0.0), j.level.trend, maximum(j.trend.trend, 0.0))


@inline
def load(b: Belief, extra: np.ndarray) -> Joint:
    newer, older = _vector_at(extra, 0), _vector_at(extra, 4 * WIDTH)
    return Joint(
        Vector(b.level, b.trend, load_whole(extra, 3 * WIDTH), load_whole(extra, 8 * WIDTH)),
        Vector(b.ll, b.lt, newer.level, older.level),
        Vector(b.lt, b.tt, newer.trend, older.trend),
        Vector(newer.level, newer.trend, newer.newer, older.newer),
        older,
    )


@inline
def store(extra: np.ndarray, j: Joint) -> None:
    """Keep all that `without_anchors` leaves out. The one entry that would stand twice gives way to a mean."""
    _store_vector(extra, 0, Vector(j.newer.level, j.newer.trend, maximum(j.newer.newer, 0.0), j.mean.newer))
    _store_vector(extra, 4 * WIDTH, Vector(j.older.level, j.older.trend, j.older.newer, maximum(j.older.older, 0.0)))
    store_whole(extra, 8 * WIDTH, j.mean.older)


@inline
def _vector_at(array: np.ndarray, i: int) -> Vector:
    return Vector(
        load_whole(array, i),
        load_whole(array, i + WIDTH),
        load_whole(array, i + 2 * WIDTH),
        load_whole(array, i + 3 * WIDTH),
    )


@inline
def _store_vector(array: np.ndarray, i: int, x: Vector) -> None:
    store_whole(array, i, x.level)
    store_whole(array, i + WIDTH, x.trend)
    store_whole(array, i + 2 * WIDTH, x.newer)
    store_whole(array, i + 3 * WIDTH, x.older)
