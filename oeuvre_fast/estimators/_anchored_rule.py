"""The method of `anchored=True`: the filters of `_blend_rule`, which also follow two frozen snapshots of the model.

A snapshot's loss does not change as the model learns, so every sample that it has scored still counts in full. And
the gap between two models on the same sample has little noise, since the sample's own difficulty cancels. So a block
gives three measurements, its means of

    v = older - newer,    u = newer - current,    and the current loss

`reference._anchored` is the same method in matrix form.
"""

import math
from typing import Annotated, NamedTuple

import numpy as np

from oeuvre_fast._core.records import Record, Records
from oeuvre_fast._jit.access import load_whole
from oeuvre_fast._jit.across import largest, total, totals
from oeuvre_fast._jit.compose import inline
from oeuvre_fast._jit.lanes import Lanes, fma, lanes, maximum, minimum, where
from oeuvre_fast.estimators import _joint as joint
from oeuvre_fast.estimators._blend_blocks import BlendState, Block, block_length, close
from oeuvre_fast.estimators._blend_rule import (
    WEIGHT,
    Dynamics,
    dynamics,
    fresh_weight,
    load_filters,
    reweighted,
    seen_noise,
    set_estimate,
    store_filters,
)
from oeuvre_fast.estimators._gaps import (
    LONGEST_BLOCK,
    GapNoise,
    Products,
    Steps,
    add_up,
    after_snapshot,
    fold,
    gap_noise,
)
from oeuvre_fast.estimators._joint import Joint, Vector, correct, innovation_variance, plus
from oeuvre_fast.estimators._tuning import Tuning
from oeuvre_fast.kernels._maths import exp, log

# These were chosen on simulated streams. `reference._anchored` has the same.
_SHORTEST_BLOCK = 8.0
_BLOCK_GAIN, _BLOCK_LEVEL_GAIN = 2.0, 0.2  # the most that a block's gains may add up to: on u, and on the loss
_MOST_MISS = 10.0  # standard deviations. Within a block, one wild gap moves the level no more than this would
_MOST_GAP = 1e12  # times b, which keeps the arithmetic finite
_UNKNOWN_GAP = 100.0  # the variance of a gap that has not been measured


class AnchoredState(Record):
    blend: BlendState
    snapshots: float  # the number of the newer anchor
    snapshot_step: float
    log_floor: float  # see `_intervals.stitched`
    log_decay: float
    realised: float  # the variance of the error, by the estimate's own recent changes
    newer: float  # the mixture's gaps at the start of the block
    older: float
    # The one filter that runs within the block also follows the gap u.
    gap_offset: float  # its gap, less `newer`
    correction: float  # what that has added to its level
    gap_trust: float
    gap_trend: float
    gap_gain: float
    level_gain: float
    most_miss: float
    most_gap: float
    steps: Steps
    sums: Products
    moments: Products
    filters: Annotated[np.ndarray, float, joint.EXTRA_SIZE]


class GapDynamics(NamedTuple):
    """What each filter expects of the gaps, at each step. The newer one opens by minus the model's own change."""

    trust: Lanes
    trend_share: Lanes
    shared_noise: Lanes  # with the level
    newer_noise: Lanes
    older_noise: Lanes


@inline
def take_block(s: AnchoredState, tunings: Records[Tuning]) -> float:
    """As `_blend_rule.take_block`."""
    blend, steps = s.blend, s.blend.steps - s.blend.block_start
    u_sum, v_sum = add_up(s.steps, steps, -s.newer, s.sums)
    if s.sums.ties < steps:
        blend.last_update = blend.steps
    block = close(blend)
    k, age, per_n = tunings[int(block.is_frozen)], block.end - s.snapshot_step, 1 / steps
    noise = gap_noise(s.moments, s.sums, k, block, age, blend.noise.jump)
    fold(s.moments, s.sums, block, age)
    m, g = _dynamics(k, block, noise, age)
    j = joint.load(load_filters(blend.filters), s.filters)

    j = joint.decay_trend(j, m.decay, -m.improvement, m.trend_noise)
    j = correct(j, j.trend, block.d_mean - j.mean.trend, innovation_variance(j.trend.trend, m.d_noise))

    # Each mean measures the middle of the block.
    j = _predict(j, m, g, (block.steps + 1) / 2, block.to_middle)
    j, weight = _measure(s, k, block, j, noise, fma(u_sum, per_n, s.newer), fma(v_sum, per_n, s.older))
    j = _predict(j, m, g, (block.steps - 1) / 2, block.from_middle)

    length = _plan_gap(s, block, m, g, j, weight, noise)
    level = set_estimate(blend, k, block, m, joint.without_anchors(j), weight, length).level
    j = Joint(Vector(level, j.mean.trend, j.mean.newer, j.mean.older), j.level, j.trend, j.newer, j.older)
    j, weight = joint.mix(j, weight, fresh_weight(blend, k, block), load_whole(k.jump, 0), block.unit)
    store_filters(blend.filters, joint.without_anchors(j), weight)
    joint.store(s.filters, j)
    return length


@inline
def _dynamics(k: Tuning, block: Block, noise: GapNoise, age: float) -> tuple[Dynamics, GapDynamics]:
    kept, trust = 1.0 - load_whole(k.cancelled, 0), load_whole(k.trust, 0)
    m = dynamics(k, block, fma(k.s2_from_gap, noise.seen_in_u / age, block.s2), kept)
    drift = load_whole(k.gap_noise, 0) * (1 / (block.end * block.end))
    trend_share = where(load_whole(k.data_trend_noise, 0), 0.0, 1.0 - trust)
    return m, GapDynamics(
        trust, trend_share, kept * m.model_noise, fma(drift, noise.of_u, m.model_noise), drift * noise.of_v
    )


@inline
def _predict(j: Joint, m: Dynamics, g: GapDynamics, steps: float, d_sum: float) -> Joint:
    j = joint.predict(j, steps * m.trend_share, steps * g.trend_share, m.trust * d_sum, g.trust * d_sum)
    return joint.with_noise(
        j, steps * m.level_noise, steps * g.shared_noise, steps * g.newer_noise, steps * g.older_noise
    )


@inline
def _measure(
    s: AnchoredState, k: Tuning, block: Block, j: Joint, noise: GapNoise, u: float, v: float
) -> tuple[Joint, Lanes]:
    """Take in the block's three means, one after another. Return the beliefs, and the filters' new weights."""
    miss_v, variance_v = v - j.mean.older, innovation_variance(j.older.older, noise.of_v * block.noise)
    j = correct(j, j.older, miss_v, variance_v)

    covariance = plus(j.newer, -noise.u_on_v, j.older)
    miss_u = (u - j.mean.newer) - noise.u_on_v * (v - j.mean.older)
    own = covariance.newer - noise.u_on_v * covariance.older
    variance_u = innovation_variance(own, noise.rest_of_u * block.noise)
    j = correct(j, covariance, miss_u, variance_u)

    covariance = plus(plus(j.level, -noise.a_on_u, j.newer), -noise.a_on_v, j.older)
    miss = (block.mean - j.mean.level) - noise.a_on_u * (u - j.mean.newer) - noise.a_on_v * (v - j.mean.older)
    own = covariance.level - noise.a_on_u * covariance.newer - noise.a_on_v * covariance.older

    squares = miss_v * block.unit * miss_v / variance_v + miss_u * block.unit * miss_u / variance_u
    evidence = (squares + log(variance_v * variance_u)) * (-0.5 * k.gap_tempering)
    best = largest(evidence)
    of_mixture = best + log(total(load_whole(s.blend.filters, WEIGHT) * exp(evidence - best)))
    evidence = load_whole(k.gap_evidence, 0) * (evidence - of_mixture)
    seen = innovation_variance(own, noise.rest_of_a * seen_noise(k, block))
    weight = reweighted(s.blend, k, block, miss, seen, evidence)
    return correct(j, covariance, miss, innovation_variance(own, noise.rest_of_a * block.noise)), weight


@inline
def _plan_gap(
    s: AnchoredState, block: Block, m: Dynamics, g: GapDynamics, j: Joint, weight: Lanes, noise: GapNoise
) -> float:
    """Set the next block's filter for the gap u, and return that block's length."""
    s.newer, s.older = totals(weight * j.mean.newer, weight * j.mean.older)
    variance, shared = totals(weight * maximum(j.newer.newer, 0.0), weight * j.level.newer)
    inflow, shared_inflow = totals(weight * m.model_noise, weight * g.shared_noise)
    trust, s.gap_trend = totals(weight * g.trust, weight * g.trend_share * j.mean.trend)
    s.gap_trust = block.d_weight * trust
    steady_gain = math.sqrt(inflow / minimum(noise.of_u, 1.0))
    by_gains = minimum(_BLOCK_GAIN / steady_gain, _BLOCK_LEVEL_GAIN / total(weight * maximum(j.level.level, 0.0)))
    longest = maximum(_SHORTEST_BLOCK, np.floor(minimum(LONGEST_BLOCK, by_gains)))
    length = block_length(block.end, longest)

    prior = variance + inflow * length / 4
    precision = 1 / (noise.of_u + prior * (1 + length / 4))
    s.gap_gain, s.level_gain = (
        prior * precision,
        maximum(0.0, minimum(prior, shared_inflow * length / 4 - shared)) * precision,
    )
    s.most_miss, s.most_gap = _MOST_MISS * math.sqrt(block.b2 * (1 + noise.of_u)), _MOST_GAP * math.sqrt(block.b2)
    return length


@inline
def take_snapshot(s: AnchoredState, k: Tuning, count: float) -> None:
    """Call this between blocks, when the anchors have changed."""
    blend = s.blend
    j, gap = joint.load(load_filters(blend.filters), s.filters), s.moments.uu / maximum(blend.last_b2, 1e-300)
    j = joint.snapshot(j, load_whole(k.snapshot_noise, 0) * (minimum(gap, 1.0) ** 2))
    after_snapshot(s.moments)
    s.newer, s.older, s.gap_gain, s.level_gain = 0.0, s.newer, 0.0, 0.0
    joint.store(s.filters, j)
    if count != s.snapshots + 1:  # these are not the anchors that it was following
        forget_gaps(s)
    s.snapshots, s.snapshot_step = count, blend.steps


@inline
def forget_gaps(s: AnchoredState) -> None:
    zero, unknown = lanes(0.0), lanes(_UNKNOWN_GAP)
    nothing = Vector(zero, zero, zero, zero)
    joint.store(
        s.filters, joint.with_noise(Joint(nothing, nothing, nothing, nothing, nothing), zero, zero, unknown, unknown)
    )
    means, s.snapshot_step = s.moments, s.blend.steps
    means.aa = means.au = means.av = means.uu = means.uv = means.vv = means.ties = 0.0
    s.newer = s.older = s.gap_trust = s.gap_trend = s.gap_gain = s.level_gain = s.most_miss = 0.0


def check_saved(s: AnchoredState) -> None:
    """Refuse a saved state whose unfinished block would send the kernel out of bounds."""
    start, steps, end = (s["blend"][name] for name in ("block_start", "steps", "block_end"))
    if steps and not (start <= steps < end <= start + LONGEST_BLOCK and start % 1 == steps % 1 == end % 1 == 0):
        raise ValueError("the saved state is damaged: its unfinished block is impossible")
