"""The kernel that compares candidates and picks the leader.

Eight moving averages, with memories from most of the stream down to 30 steps, follow each candidate's loss. All
candidates share the gains and the mixing weights, so the gap between any two is the same average of their paired
differences: what a sample does to both cancels. The weights follow how well each average has predicted the gaps that
matter, those close to the leader. Candidates lie across the lanes, and the averages move once a block.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from oeuvre_fast._core.records import state_of
from oeuvre_fast._jit.access import load_whole, store_whole
from oeuvre_fast._jit.across import smallest, total
from oeuvre_fast._jit.compose import inline
from oeuvre_fast._jit.lanes import WIDTH, fma, lane_numbers, lanes, maximum, minimum, sqrt, where, with_lane
from oeuvre_fast._jit.pointers import part, signed
from oeuvre_fast.kernels._maths import exp

PRIOR = (2 / 3) ** np.arange(WIDTH) / (3 - 3 * (2 / 3) ** WIDTH)  # from the longest memory to the shortest
MARGIN = 0.6  # the standard errors by which a challenger must be ahead
LONGEST_BLOCK = 16

# Memory has these rows for each group of eight candidates. The first WIDTH are the averages.
(
    ALIVE,
    LEVEL,  # the averages' mixture
    NOISE,  # the variance of a paired difference from the leader
    WOBBLE,  # the mean square of the candidate's own current - previous
    NEAR,  # how much the candidate counts in scoring the averages
    LOSS_SUM,  # the block's sums: of losses, of gains (previous - current), and of the squares of gaps and gains
    GAIN_SUM,
    GAP_SQUARES,
    GAIN_SQUARES,
    SPAN_GAP,  # the same since the last look for candidates to drop, with gaps in place of losses
    SPAN_GAIN,
    SPAN_GAP_SQUARES,
    SPAN_GAIN_SQUARES,
    ROWS,
) = range(WIDTH, WIDTH + 14)

STATE = state_of(
    "slowest",  # the gain of the longest average is this over the number of steps
    "steps",
    "block_start",
    "block_end",
    "block_mass",  # the sum of the sample weights, and of their squares
    "block_mass2",
    "span_mass",
    "noise_mass",
    leader=np.int64,
    switched=np.bool_,
    share=(np.float64, WIDTH),  # each average's weight in the mixture
    mass=(np.float64, WIDTH),  # its average of the sample weights
    variance=(np.float64, WIDTH),  # its variance, for losses of variance 1
)


class Losses(NamedTuple):
    """Arrays of groups by steps by eight candidates, and each step's weight unless that is empty."""

    current: np.ndarray
    previous: np.ndarray
    weight: np.ndarray


@inline
def _get(memory: np.ndarray, group: int, row: int) -> Any:
    return load_whole(memory, (group * ROWS + row) * WIDTH)


@inline
def _put(memory: np.ndarray, group: int, row: int, x: Any) -> None:
    store_whole(memory, (group * ROWS + row) * WIDTH, x)


@inline
def _of(memory: np.ndarray, candidate: int, row: int) -> float:
    return memory[candidate // WIDTH, row, candidate % WIDTH]


@inline
def _losses_of(column: np.ndarray, candidate: int) -> Any:
    """Where the candidate's first loss lies in the flat array. The rest follow WIDTH apart."""
    return candidate // WIDTH * column.shape[1] * WIDTH + candidate % WIDTH


@inline
def _add_up(memory: np.ndarray, group: int, losses: Losses, start: int, stop: int, lead: Any, fastest: float) -> None:
    alive, centre = _get(memory, group, ALIVE), _get(memory, group, WIDTH - 1) - fastest
    loss_sum, gain_sum = _get(memory, group, LOSS_SUM), _get(memory, group, GAIN_SUM)
    gap_squares, gain_squares = _get(memory, group, GAP_SQUARES), _get(memory, group, GAIN_SQUARES)
    first = _losses_of(losses.current, group * WIDTH)
    for i in range(start, stop):
        w, ahead = losses.weight[np.uint64(i)] if len(losses.weight) else 1.0, lead[np.uint64(i)]
        a, p = load_whole(losses.current, first + i * WIDTH), load_whole(losses.previous, first + i * WIDTH)
        a, gain = where(alive, a, ahead), w * where(alive, p - a, 0.0)
        gap = w * (a - ahead - centre)
        loss_sum, gain_sum = fma(w, a, loss_sum), gain_sum + gain
        gap_squares, gain_squares = fma(gap, gap, gap_squares), fma(gain, gain, gain_squares)
    _put(memory, group, LOSS_SUM, loss_sum)
    _put(memory, group, GAIN_SUM, gain_sum)
    _put(memory, group, GAP_SQUARES, gap_squares)
    _put(memory, group, GAIN_SQUARES, gain_squares)


@inline
def _gains(s: Any, n: float) -> Any:
    """How far each average moves towards the block's mean."""
    slowest, fastest = math.log(s.slowest / s.steps), math.log(0.035 + 4 / s.steps)
    fading = 1.0 - exp(-n * exp(fma(lane_numbers(), (fastest - slowest) / (WIDTH - 1), slowest)))
    inflow = fading * (s.block_mass / n)
    mass = fma(1.0 - fading, load_whole(s.mass, 0), inflow)
    store_whole(s.mass, 0, mass)
    return inflow / maximum(mass, 1e-300)


@inline
def _take_block(s: Any, memory: np.ndarray, n: float) -> None:
    """Score the averages on the block, and move them."""
    gains, per_mass, per_mass2 = _gains(s, n), 1 / s.block_mass, 1 / s.block_mass2
    spread = s.block_mass2 * per_mass * per_mass  # of the block's mean; 1 / n without weights
    store_whole(s.variance, 0, fma((1.0 - gains) * (1.0 - gains), load_whole(s.variance, 0), gains * gains * spread))
    fading = 1 - math.exp(-n * (12 / s.steps + 0.005))
    s.noise_mass += fading * (s.block_mass2 / n - s.noise_mass)
    pace = fading * s.block_mass2 / n / s.noise_mass

    lead_sum, lead_miss = _of(memory, s.leader, LOSS_SUM), lanes(0.0)
    for j in range(WIDTH):
        lead_miss = with_lane(lead_miss, j, lead_sum * per_mass - _of(memory, s.leader, j))
    errors, crowd = lanes(0.0), 1e-3
    for group in range(len(memory)):
        seen, noise = _get(memory, group, GAP_SQUARES) * per_mass2, _get(memory, group, NOISE)
        if s.switched:  # the last leader may have blown up, and its noise is no guide
            noise = where(seen, minimum(noise, 100.0 * seen), noise)
        noise += pace * (seen - noise)
        wobble = _get(memory, group, WOBBLE)
        _put(memory, group, NOISE, noise)
        _put(memory, group, WOBBLE, wobble + pace * (_get(memory, group, GAIN_SQUARES) * per_mass2 - wobble))

        near, mean = _get(memory, group, NEAR), _get(memory, group, LOSS_SUM) * per_mass
        unit = where(noise, near / maximum(spread * maximum(noise, 0.3 * seen), 1e-300), 0.0)
        crowd += total(near)
        for j in range(WIDTH):
            level = _get(memory, group, j)
            miss = mean - level - lead_miss[j]
            errors = with_lane(errors, j, errors[j] + total(minimum(miss * miss * unit, 1e6)))
            _put(memory, group, j, fma(gains[j], mean - level, level))

        _put(memory, group, LOSS_SUM, _get(memory, group, LOSS_SUM) - lead_sum)
        for k in range(SPAN_GAP - LOSS_SUM):
            _put(memory, group, SPAN_GAP + k, _get(memory, group, SPAN_GAP + k) + _get(memory, group, LOSS_SUM + k))
            _put(memory, group, LOSS_SUM + k, lanes(0.0))
    s.span_mass += s.block_mass
    s.switched = False

    # Close candidates share most of their noise, so together they count as the square root of their number.
    share = load_whole(s.share, 0) * exp((smallest(errors) - errors) * (0.55 / math.sqrt(crowd)))
    share *= 1 / total(share)
    # Each average gets some fresh weight, which comes with the mixture's level: so a long memory forgets a bad start.
    fresh = load_whole(PRIOR, 0) * (0.35 * n / s.steps)
    renewed = fma(1.0 - total(fresh), share, fresh)
    pull = minimum(2.0 * fresh / renewed, 1.0)
    for group in range(len(memory)):
        level = lanes(0.0)
        for j in range(WIDTH):
            level = fma(share[j], _get(memory, group, j), level)
        _put(memory, group, LEVEL, level)
        for j in range(WIDTH):
            _put(memory, group, j, fma(pull[j], level - _get(memory, group, j), _get(memory, group, j)))
    store_whole(s.share, 0, renewed)


@inline
def _choose(s: Any, memory: np.ndarray) -> None:
    variance = total(load_whole(s.share, 0) * load_whole(s.variance, 0))
    level, in_office = _of(memory, s.leader, LEVEL), _of(memory, s.leader, ALIVE)
    best, lowest = s.leader, level if in_office else np.inf
    for group in range(len(memory)):
        alive, own = _get(memory, group, ALIVE), _get(memory, group, LEVEL)
        doubt, gap = variance * _get(memory, group, NOISE), own - level
        closeness = doubt / maximum(fma(gap, gap, doubt), 1e-300)
        _put(memory, group, NEAR, alive * closeness * closeness)
        bound = where(alive, fma(MARGIN * in_office, sqrt(doubt), own), np.inf)
        if smallest(bound) < lowest:
            lowest = smallest(bound)
            best = group * WIDTH + int(smallest(where(bound == lowest, lane_numbers(), WIDTH)))
    if best != s.leader:
        memory[s.leader // WIDTH, NOISE, s.leader % WIDTH] = _of(memory, best, NOISE)
        memory[best // WIDTH, NOISE, best % WIDTH] = memory[best // WIDTH, NEAR, best % WIDTH] = 0.0
        s.leader, s.switched = best, True


def compare(
    s: Any, memory: np.ndarray, losses: Losses, start: int, stop: int, served: np.ndarray, leaders: np.ndarray
) -> None:
    """Take these steps. Write the leader after each, and in `served` the loss pair of the leader before it."""
    current, previous = part(losses.current, 0, losses.current.size), part(losses.previous, 0, losses.previous.size)
    if not _of(memory, s.leader, ALIVE):
        _choose(s, memory)
    while start < stop:
        end, first = min(stop, start + signed(s.block_end - s.steps)), _losses_of(losses.current, s.leader)
        for i in range(start, end):
            served[0, i], served[1, i], leaders[i] = current[first + i * WIDTH], previous[first + i * WIDTH], s.leader
            w = losses.weight[i] if len(losses.weight) else 1.0
            s.block_mass, s.block_mass2 = s.block_mass + w, s.block_mass2 + w * w
        lead, fastest = part(served, 0, served.shape[1]), _of(memory, s.leader, WIDTH - 1)
        for group in range(len(memory)):
            _add_up(memory, group, losses, start, end, lead, fastest)
        s.steps += end - start
        if s.steps == s.block_end:
            if s.block_mass2 > 1e-290:
                _take_block(s, memory, s.steps - s.block_start)
                _choose(s, memory)
                s.block_mass = s.block_mass2 = 0.0
            leaders[end - 1] = s.leader
            s.block_start, s.block_end = s.steps, s.steps + max(1.0, min(LONGEST_BLOCK, np.floor(s.steps / 32)))
        start = end
