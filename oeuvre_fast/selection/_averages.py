"""Eight moving averages of each candidate's loss, with memories from most of the stream down to 30 steps.

    average <- average + gain (the block's mean loss - average),    level = the averages' weighted mean

All candidates share the gains and the mixing weights, so the gap between any two is the same average of their paired
differences: what a sample does to both cancels. The weights follow how well each average has predicted the gaps that
matter, those close to the leader.
"""

import math

import numpy as np

from oeuvre_fast._jit.access import load_whole, store_whole
from oeuvre_fast._jit.across import smallest, total
from oeuvre_fast._jit.compose import inline
from oeuvre_fast._jit.lanes import WIDTH, Lanes, fma, lane_numbers, lanes, maximum, minimum, where, with_lane
from oeuvre_fast.estimators._design_effect import effect
from oeuvre_fast.kernels._maths import exp
from oeuvre_fast.selection._comparison_state import (
    CLOSENESS,
    GAP_SQUARES,
    GAP_VARIANCE,
    LEVEL,
    LOSS_SUM,
    PROGRESS_MEAN_SQUARE,
    PROGRESS_SQUARES,
    SPAN_GAP_SUM,
    Comparison,
    get,
    get_one,
    put,
)

# The rule was tuned on simulated streams, and docs/selection.md measures it on others. Here t is the step.
PRIOR = (2 / 3) ** np.arange(WIDTH) / (3 - 3 * (2 / 3) ** WIDTH)  # geometric, from the slowest average, with sum 1
SLOWEST_GAIN = 2.4  # over t
# An error rate ignores the size of a model's weights, so a ranking by it lasts longer, and is harder to see.
SLOWEST_GAIN_FOR_ERRORS = 1.0
FASTEST_GAIN, FASTEST_GAIN_BY_AGE = 0.035, 4.0  # the first, plus the second over t
NOISE_GAIN, NOISE_GAIN_BY_AGE = 0.005, 12.0  # the same for the variance of a gap
BLOCK_NOISE_SHARE = 0.3  # in scoring the averages, that variance is at least this share of what the block itself shows
LEARNING_RATE = 0.55  # of the mixture's exponential weights
RENEWAL = 0.35  # this share of the weight, over t, returns to the prior at each step
RENEWAL_SHRINKAGE = 2.0  # an average then moves towards the mixture by this times the share of its weight that is fresh

# Guards.
TINY = 1e-300  # keeps a divisor above zero
_LEAST_CLOSENESS = 1e-3  # of all the candidates together
_MOST_ERROR = 1e6  # of one standardised squared error
_STALE_RATIO = 100.0  # after a change of leader, a gap's variance is at most this times what the block shows


@inline
def take_block(s: Comparison, memory: np.ndarray, n: float) -> None:
    """Score the averages on a block of n steps, move them, and mix them."""
    gains, per_mass, per_mass2 = _gains(s, n), 1 / s.block_mass, 1 / s.block_mass2
    mean_variance = s.block_mass2 * per_mass * per_mass  # of the block's mean, for losses of variance 1
    kept = 1.0 - gains
    store_whole(s.variance, 0, fma(kept * kept, load_whole(s.variance, 0), gains * gains * mean_variance))
    noise_gain = _noise_gain(s, n)

    leader_sum, leader_innovations = get_one(memory, s.leader, LOSS_SUM), lanes(0.0)
    for j in range(WIDTH):
        leader_innovations = with_lane(leader_innovations, j, leader_sum * per_mass - get_one(memory, s.leader, j))
    errors, all_closeness = lanes(0.0), _LEAST_CLOSENESS
    for group in range(len(memory)):
        noise, block_noise = _track_noise(s, memory, group, noise_gain, per_mass2)
        closeness, mean = get(memory, group, CLOSENESS), get(memory, group, LOSS_SUM) * per_mass
        error_variance = effect(s.runs) * mean_variance * maximum(noise, BLOCK_NOISE_SHARE * block_noise)
        error_weight = where(noise, closeness / maximum(error_variance, TINY), 0.0)
        all_closeness += total(closeness)
        for j in range(WIDTH):
            average = get(memory, group, j)
            innovation = mean - average
            put(memory, group, j, fma(gains[j], innovation, average))
            error = innovation - leader_innovations[j]  # in predicting the gap
            errors = with_lane(errors, j, errors[j] + total(minimum(error * error * error_weight, _MOST_ERROR)))
        _add_block_to_span(memory, group, leader_sum)
    s.span_mass += s.block_mass
    s.switched = False

    # Close candidates share most of their noise, so together they count as the square root of their number.
    weight = load_whole(s.mixture, 0) * exp((smallest(errors) - errors) * (LEARNING_RATE / math.sqrt(all_closeness)))
    _mix(s, memory, weight * (1 / total(weight)), n)


@inline
def _mix(s: Comparison, memory: np.ndarray, weight: Lanes, n: float) -> None:
    """Set the levels. Each average gets some fresh weight, which comes with the level: so it forgets a bad start."""
    fresh = load_whole(PRIOR, 0) * (RENEWAL * n / s.steps)
    renewed = fma(1.0 - total(fresh), weight, fresh)
    shrinkage = minimum(RENEWAL_SHRINKAGE * fresh / renewed, 1.0)
    for group in range(len(memory)):
        level = lanes(0.0)
        for j in range(WIDTH):
            level = fma(weight[j], get(memory, group, j), level)
        put(memory, group, LEVEL, level)
        for j in range(WIDTH):
            put(memory, group, j, fma(shrinkage[j], level - get(memory, group, j), get(memory, group, j)))
    store_whole(s.mixture, 0, renewed)


@inline
def _gains(s: Comparison, n: float) -> Lanes:
    """How far each average moves towards the block's mean. The gains for one step are spaced geometrically."""
    slowest, fastest = math.log(s.slowest_gain / s.steps), math.log(FASTEST_GAIN + FASTEST_GAIN_BY_AGE / s.steps)
    forgotten = 1.0 - exp(-n * exp(fma(lane_numbers(), (fastest - slowest) / (WIDTH - 1), slowest)))
    added = forgotten * (s.block_mass / n)
    mass = fma(1.0 - forgotten, load_whole(s.mass, 0), added)
    store_whole(s.mass, 0, mass)
    return added / maximum(mass, TINY)


@inline
def _noise_gain(s: Comparison, n: float) -> float:
    """How far the noise levels move towards the block's own."""
    forgotten = 1 - math.exp(-n * (NOISE_GAIN_BY_AGE / s.steps + NOISE_GAIN))
    s.noise_mass += forgotten * (s.block_mass2 / n - s.noise_mass)
    return forgotten * s.block_mass2 / n / s.noise_mass


@inline
def _track_noise(s: Comparison, memory: np.ndarray, group: int, gain: float, per_mass2: float) -> tuple[Lanes, Lanes]:
    """Move a group's noise levels. Return the variance of each gap, and what the block alone shows of it."""
    noise, block_noise = get(memory, group, GAP_VARIANCE), get(memory, group, GAP_SQUARES) * per_mass2
    if s.switched:  # the last leader may have blown up, and its noise is no guide
        noise = where(block_noise, minimum(noise, _STALE_RATIO * block_noise), noise)
    noise += gain * (block_noise - noise)
    put(memory, group, GAP_VARIANCE, noise)
    square, block_square = get(memory, group, PROGRESS_MEAN_SQUARE), get(memory, group, PROGRESS_SQUARES) * per_mass2
    put(memory, group, PROGRESS_MEAN_SQUARE, square + gain * (block_square - square))
    return noise, block_noise


@inline
def _add_block_to_span(memory: np.ndarray, group: int, leader_sum: float) -> None:
    """Add the block's sums to the span's, and empty them."""
    put(memory, group, LOSS_SUM, get(memory, group, LOSS_SUM) - leader_sum)
    for k in range(SPAN_GAP_SUM - LOSS_SUM):
        put(memory, group, SPAN_GAP_SUM + k, get(memory, group, SPAN_GAP_SUM + k) + get(memory, group, LOSS_SUM + k))
        put(memory, group, LOSS_SUM + k, lanes(0.0))
