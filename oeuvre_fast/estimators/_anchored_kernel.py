"""The method of `anchored=True`: the filters of `_blend_kernel`, which also follow two frozen snapshots of a model.

A snapshot's loss does not change as the model learns, so every sample that it has scored still counts in full. And
the gap between two models on the same sample has little noise, since the sample's own difficulty cancels. So a block
gives three measurements, its means of

    v = older - newer,    u = newer - current,    and the current loss

`reference._blended` is the same method in matrix form.
"""

import math
from typing import Annotated, NamedTuple

import numpy as np

from oeuvre_fast import _fitted as fitted
from oeuvre_fast._core.records import Record, Records
from oeuvre_fast._jit.compose import inline
from oeuvre_fast._jit.lanes import (
    WIDTH,
    Lanes,
    clip,
    fma,
    lane_numbers,
    lanes,
    largest,
    load,
    load_whole,
    maximum,
    minimum,
    store,
    total,
    totals,
    where,
)
from oeuvre_fast._jit.pointers import part, rarely, signed, unsigned
from oeuvre_fast.estimators import _joint as joint
from oeuvre_fast.estimators._blend_kernel import COLUMNS as BLEND_COLUMNS
from oeuvre_fast.estimators._blend_kernel import (
    WEIGHT,
    BlendState,
    Block,
    Dynamics,
    begin,
    believe_last_loss,
    block_length,
    close,
    dynamics,
    fresh_weight,
    load_filters,
    report,
    reweighted,
    run_block,
    seen_noise,
    set_estimate,
    start_block,
    store_filters,
)
from oeuvre_fast.estimators._default_rule import ANYTIME_FROM, FLOOR_DECAY, first_log_floor
from oeuvre_fast.estimators._design_effect import follow, steady_steps
from oeuvre_fast.estimators._joint import Joint, Vector, correct, innovation_variance, plus
from oeuvre_fast.estimators._kalman import Tuning, tunings_of
from oeuvre_fast.estimators._noise import difference
from oeuvre_fast.kernels._feed import NEWER, OLDER, SNAPSHOTS, TILE
from oeuvre_fast.kernels._maths import exp, log

# The noise in the gaps between a model's loss and its anchors', and how it goes with the noise in the loss itself.
#
# On one sample, u = newer - current and v = older - newer. Their moments change quickly, since the model starts afresh
# from each snapshot, so they have a short memory.

LONGEST_BLOCK = 128
# These were chosen on simulated streams. `reference._blended` has the same.
_MEMORY = 0.5  # of the moments, as a share of the steps since the last snapshot
_BLOCK_SHARE = 0.05  # a gap's noise is at least this share of what the block itself shows
_UNSEEN = 5.0  # where the models mostly tie, allow for this many more differences
_REGRESSION = 0.25  # the share that is used of the loss's regression on the gaps
_LEAST_NOISE = 1e-9  # a frozen model has none in its gaps
_FIRST_STEPS, _UNKNOWN_NOISE = 8.0, 1e6  # until then, there are too few gaps to tell


class Steps(Record):
    """The block's steps so far: the current loss a, and the gaps, each less what was expected of it."""

    a: Annotated[np.ndarray, float, LONGEST_BLOCK]
    u: Annotated[np.ndarray, float, LONGEST_BLOCK]
    v: Annotated[np.ndarray, float, LONGEST_BLOCK]


class Products(Record):
    """Sums or means, over such steps."""

    aa: float
    au: float
    av: float
    uu: float
    uv: float
    vv: float
    ties: float  # of 1 wherever u is 0


class GapNoise(NamedTuple):
    """A change of variables, after which the three measurements have independent noise.

    They are v, then u - u_on_v v, and then a - a_on_u u - a_on_v v. Variances are in units of b2.
    """

    seen_in_u: float  # the part of `of_u` that is no guess
    of_v: float
    of_u: float
    u_on_v: float
    rest_of_u: float
    a_on_u: float
    a_on_v: float
    rest_of_a: float


@inline
def add_up(steps: Steps, count: float, tie: float, sums: Products) -> tuple[float, float]:
    """Fill in the sums of products, and return those of u and v. A step whose u is `tie` had no gap."""
    size = signed(count)
    aa = au = av = uu = uv = vv = u_sum = v_sum = ties = lanes(0.0)
    for i in range(0, size, WIDTH):
        a, u, v = load(part(steps.a, 0, size), i), load(part(steps.u, 0, size), i), load(part(steps.v, 0, size), i)
        aa, au, av = fma(a, a, aa), fma(a, u, au), fma(a, v, av)
        uu, uv, vv = fma(u, u, uu), fma(u, v, uv), fma(v, v, vv)
        u_sum, v_sum, ties = u_sum + u, v_sum + v, ties + (u == tie) * (lane_numbers() < size - i)
    sums.aa, sums.au = totals(aa, au)
    sums.av, sums.uu = totals(av, uu)
    sums.uv, sums.vv = totals(uv, vv)
    sums.ties = total(ties)
    return totals(u_sum, v_sum)


@inline
def fold(means: Products, sums: Products, block: Block, age: float) -> None:
    """Take a block's sums into the moving means. `age` is the steps since the last snapshot."""
    memory = block.steps + fma(_MEMORY, age, 1.0)
    keep, share = 1 - block.steps / memory, 1 / (memory * block.discount)
    means.aa, means.au = fma(keep, means.aa, share * sums.aa), fma(keep, means.au, share * sums.au)
    means.av, means.uu = fma(keep, means.av, share * sums.av), fma(keep, means.uu, share * sums.uu)
    means.uv, means.vv = fma(keep, means.uv, share * sums.uv), fma(keep, means.vv, share * sums.vv)
    means.ties = fma(keep, means.ties, share * sums.ties)


@inline
def after_snapshot(means: Products) -> None:
    """u becomes v, and starts again from 0."""
    means.av, means.vv = means.au, means.uu
    means.au = means.uu = means.uv = 0.0


@inline
def gap_noise(means: Products, sums: Products, k: Tuning, block: Block, age: float, jump: float) -> GapNoise:
    """Call this before `fold`. Losses are skewed, so weights that followed a block's own noise would be biased.

    `jump` is half the mean square of the difference between two losses that do not tie.
    """
    unit, n = block.last_unit, block.steps
    unseen = _UNSEEN * means.ties * jump * unit / (age + 1)
    unseen += _LEAST_NOISE if block.end > _FIRST_STEPS and unit > 0 else _UNKNOWN_NOISE
    own, growth = _BLOCK_SHARE * unit / (n * block.discount), k.gap_growth * n * n / age
    of_v = maximum(fma(means.vv, unit, unseen), own * sums.vv)
    of_u = maximum(fma(means.uu, unit, fma(growth, block.s2, unseen)), own * sums.uu)
    uv, au, av = _REGRESSION * unit * means.uv, _REGRESSION * unit * means.au, _REGRESSION * unit * means.av
    u_on_v = uv / of_v
    rest_of_u, au = of_u - u_on_v * uv, au - u_on_v * av
    a_on_u, a_on_v = au / rest_of_u, av / of_v
    explained = (a_on_u * au + a_on_v * av) / maximum(means.aa * unit, _LEAST_NOISE)
    seen = maximum(means.uu * unit, own * sums.uu)
    return GapNoise(seen, of_v, of_u, u_on_v, rest_of_u, a_on_u, a_on_v - a_on_u * u_on_v, 1 - explained)


# The state, and the filters' step over a block.

# These were chosen on simulated streams. `reference._blended` has the same.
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


# The kernels of `anchored=True`. They cut blocks as the blend does and at each snapshot, and gather the gaps.
#
# Within a block, the blend's one filter is corrected by a second, which follows the gap u = newer - current:
#
#     miss = u - gap,    gap <- gap + gap_gain miss,    L <- L - level_gain miss

LOG_FLOOR, REALISED, COLUMNS = range(BLEND_COLUMNS, BLEND_COLUMNS + 3)  # more rows of `out`, for the all-steps interval
_MOVED = COLUMNS
_BLEND = tunings_of(fitted.ANCHORED_BLEND, fitted.FROZEN)
_OEUVRE = tunings_of(fitted.ANCHORED_OEUVRE, fitted.ANCHORED_OEUVRE)


def update_blend(
    s: AnchoredState, anchors: np.ndarray, current: np.ndarray, previous: np.ndarray, _: np.ndarray, out: np.ndarray
) -> int:
    return update(s, _BLEND, anchors, current, previous, out)


def update_oeuvre(
    s: AnchoredState, anchors: np.ndarray, current: np.ndarray, previous: np.ndarray, _: np.ndarray, out: np.ndarray
) -> int:
    return update(s, _OEUVRE, anchors, current, previous, out)


@inline
def update(
    s: AnchoredState,
    tunings: Records[Tuning],
    anchors: np.ndarray,
    current: np.ndarray,
    previous: np.ndarray,
    out: np.ndarray,
) -> int:
    """All these steps have the same two anchors. All zeros is the starting state."""
    b, i, current = s.blend, signed(0), part(current, 0, steady_steps(s.blend.runs, len(current)))
    if b.steps == 0:
        begin(b, tunings, current[0], out)
        forget_gaps(s)
        s.snapshots, s.log_floor, out[LOG_FLOOR, 0], out[REALISED, 0] = anchors[SNAPSHOTS], np.inf, np.inf, 0.0
        i += 1
    is_new = anchors[SNAPSHOTS] != s.snapshots
    while i < len(current):
        if not is_new:
            start, i = i, run_block(b, current, previous, i, out)
            size, results = i - start, part(out, start, 0)
            _keep_gaps(s, part(anchors, start, 0), part(current, start, size), part(previous, start, size), results)
            _follow_gap(s, size, results)
        if b.steps == b.block_end or (is_new and b.steps > b.block_start):  # one call, as it is long to compile
            _next_block(s, tunings)
            if not is_new:
                report(b, out, i - 1)
                out[REALISED, i - 1] = s.realised
        if rarely(is_new):
            take_snapshot(s, tunings[int(b.is_frozen)], anchors[SNAPSHOTS])
            is_new = False
    follow(b.runs, current, previous, True)
    return len(current)


@inline
def _next_block(s: AnchoredState, tunings: Records[Tuning]) -> None:
    b, centre = s.blend, s.blend.centre
    length = take_block(s, tunings)
    # A loss that changes by hundreds of orders of magnitude can overflow the gaps' variances.
    results = b.centre + b.trend + b.gain + s.newer + s.older + s.gap_trend + s.gap_gain
    if rarely(b.is_lost or math.isnan(b.variance) or not math.isfinite(results)):
        believe_last_loss(b, tunings)
        forget_gaps(s)
        length = 1.0
    log_decay = (b.steps - b.block_start) * s.log_decay
    s.log_floor, s.realised = s.log_floor + log_decay, s.realised * math.exp(log_decay) + (b.centre - centre) ** 2
    if rarely(s.log_floor == np.inf) and b.steps >= ANYTIME_FROM:
        s.log_floor = first_log_floor(b.variance, b.centre, b.steps)
    # The error is forgotten at two paces, and to count its epochs by the quicker is the cautious choice.
    s.log_decay = -2 * (1 / b.steps if b.is_frozen else maximum(b.gain, s.level_gain)) - FLOOR_DECAY / b.steps
    s.gap_offset = s.correction = 0.0
    start_block(b, length)


@inline
def _within(gap: Lanes, most: float) -> Lanes:
    """An anchor's loss is not checked, so even NaN must become a number."""
    return minimum(most, maximum(-most, gap))


@inline
def _keep_gaps(
    s: AnchoredState, anchors: np.ndarray, current: np.ndarray, previous: np.ndarray, out: np.ndarray
) -> None:
    """Add the latest steps to the block's, and leave how far the model moved at each in a spare row of `out`."""
    b, size = s.blend, len(current)
    first = signed(b.steps - b.block_start) - size
    for i in range(0, size, WIDTH):
        a, newer, older = load(current, i), load(part(anchors, NEWER, size), i), load(part(anchors, OLDER, size), i)
        store(part(s.steps.a, first, size), i, a - b.centre)
        store(part(s.steps.u, first, size), i, -_within(difference(a, newer), s.most_gap) - s.newer)
        store(part(s.steps.v, first, size), i, _within(older - newer, s.most_gap) - s.older)
        moved = fma(s.gap_trust, clip(a - load(previous, i), b.most_change), s.gap_trend)
        store(part(out, _MOVED * TILE, size), i, moved)
        store(part(out, LOG_FLOOR * TILE, size), i, lanes(s.log_floor))


@inline
def _follow_gap(s: AnchoredState, size: int, out: np.ndarray) -> None:
    """Correct the estimates of the latest steps."""
    b, moves = s.blend, part(out, _MOVED * TILE, size)
    gaps, least = part(s.steps.u, signed(b.steps - b.block_start) - size, size), b.floor + b.recovery.support
    gap, correction, gap_gain, level_gain, most = s.gap_offset, s.correction, s.gap_gain, s.level_gain, s.most_miss
    realised, centre, before = part(out, REALISED * TILE, size), b.centre + b.huge.mean, s.realised
    for i in range(unsigned(size)):
        before_move = gaps[i] + moves[i]
        correction = fma(-level_gain, clip(before_move - gap, most), correction)
        gap = fma(1 - gap_gain, gap, fma(gap_gain, before_move, -moves[i]))
        out[i] = estimate = maximum(out[i] + correction, least)
        realised[i] = fma(estimate - centre, estimate - centre, before)
    s.gap_offset, s.correction = gap, correction
