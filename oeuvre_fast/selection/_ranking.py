"""`Ranking`, and its kernel, which compares candidates.

It keeps eight moving averages of each candidate's loss, with memories from most of the stream down to 30 steps.

    average <- average + gain (the block's mean loss - average),    level = the averages' weighted mean

All candidates share the gains and the mixing weights, so the gap between any two is the same average of their paired
differences: what a sample does to both cancels. The weights follow how well each average has predicted the gaps that
matter, those close to the leader.
"""

import functools
import math
from statistics import NormalDist
from typing import Annotated, NamedTuple

import numpy as np

from oeuvre_fast._core.component import State
from oeuvre_fast._core.limits import SMALLEST_SQUARE
from oeuvre_fast._core.records import Record, restore_array
from oeuvre_fast._jit.cache import specialise
from oeuvre_fast._jit.compose import Function, inline
from oeuvre_fast._jit.lanes import (
    WIDTH,
    Lanes,
    first_true,
    fma,
    lane_numbers,
    lanes,
    largest,
    load_whole,
    maximum,
    minimum,
    padded,
    smallest,
    sqrt,
    store_whole,
    total,
    where,
    with_lane,
)
from oeuvre_fast._jit.pointers import part, signed, unsigned
from oeuvre_fast.estimators import _intervals as intervals
from oeuvre_fast.estimators._design_effect import DesignEffect, effect, follow, steady_steps
from oeuvre_fast.kernels._maths import exp

# What the comparison of candidates keeps: one record, and a table with the candidates across the lanes.

# Memory has these rows for each group of eight candidates. The first WIDTH are the moving averages, slowest first.
# A gap is a candidate's loss less the leader's, and its progress is its own previous - current.
FASTEST = WIDTH - 1
(
    ALIVE,
    LEVEL,  # the averages' mixture
    GAP_VARIANCE,  # at one step
    PROGRESS_MEAN_SQUARE,
    CLOSENESS,  # to the leader, which is how much the candidate counts in scoring the averages
    LOSS_SUM,  # the block's sums
    PROGRESS_SUM,
    GAP_SQUARES,
    PROGRESS_SQUARES,
    SPAN_GAP_SUM,  # the same since the last look for candidates to drop, with gaps in place of losses
    SPAN_PROGRESS_SUM,
    SPAN_GAP_SQUARES,
    SPAN_PROGRESS_SQUARES,
    ROWS,
) = range(WIDTH, WIDTH + 14)


class RankingState(Record):
    slowest_gain: float  # the gain of the longest average is this over the number of steps
    steps: float
    block_start: float
    block_end: float = 1.0
    block_mass: float  # the sum of the sample weights, and of their squares
    block_mass2: float
    span_mass: float
    noise_mass: float  # the moving average of their squares
    leader: int
    rival: int  # the candidate that is closest to the leader
    runs: DesignEffect  # of the gap between those two, which stands for every gap
    switched: bool  # whether the leader changed after the last block
    mixture: Annotated[np.ndarray, float, WIDTH]  # each average's weight in the mixture
    mass: Annotated[np.ndarray, float, WIDTH]  # its average of the sample weights
    variance: Annotated[np.ndarray, float, WIDTH]  # its variance, for losses of variance 1


@inline
def get(memory: np.ndarray, group: int, row: int) -> Lanes:
    return load_whole(memory, (group * ROWS + row) * WIDTH)


@inline
def put(memory: np.ndarray, group: int, row: int, x: Lanes) -> None:
    store_whole(memory, (group * ROWS + row) * WIDTH, x)


@inline
def get_one(memory: np.ndarray, candidate: int, row: int) -> float:
    return memory[candidate // WIDTH, row, candidate % WIDTH]


# The averages' step over a block.

# The rule was tuned on simulated streams, and docs/accuracy.md measures it on others. Here t is the step.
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
def take_block(s: RankingState, memory: np.ndarray, n: float) -> None:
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
def _mix(s: RankingState, memory: np.ndarray, weight: Lanes, n: float) -> None:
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
def _gains(s: RankingState, n: float) -> Lanes:
    """How far each average moves towards the block's mean. The gains for one step are spaced geometrically."""
    slowest, fastest = math.log(s.slowest_gain / s.steps), math.log(FASTEST_GAIN + FASTEST_GAIN_BY_AGE / s.steps)
    forgotten = 1.0 - exp(-n * exp(fma(lane_numbers(), (fastest - slowest) / (WIDTH - 1), slowest)))
    added = forgotten * (s.block_mass / n)
    mass = fma(1.0 - forgotten, load_whole(s.mass, 0), added)
    store_whole(s.mass, 0, mass)
    return added / maximum(mass, TINY)


@inline
def _noise_gain(s: RankingState, n: float) -> float:
    """How far the noise levels move towards the block's own."""
    forgotten = 1 - math.exp(-n * (NOISE_GAIN_BY_AGE / s.steps + NOISE_GAIN))
    s.noise_mass += forgotten * (s.block_mass2 / n - s.noise_mass)
    return forgotten * s.block_mass2 / n / s.noise_mass


@inline
def _track_noise(s: RankingState, memory: np.ndarray, group: int, gain: float, per_mass2: float) -> tuple[Lanes, Lanes]:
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


# The kernel: it gathers each block's sums for the averages, and then picks the leader.

MARGIN = 0.6  # the standard errors by which a challenger must be ahead, which keeps noise from changing the leader
LONGEST_BLOCK = 16
STEPS_PER_BLOCK_STEP = 32  # a block is no longer than the stream so far over this


class Losses(NamedTuple):
    """Arrays of groups by steps by eight candidates, and each step's weight unless that is empty."""

    current: np.ndarray
    previous: np.ndarray
    weight: np.ndarray


@inline
def _choose_leader(s: RankingState, memory: np.ndarray) -> None:
    """The leader becomes the candidate with the least level + MARGIN (the standard error of its gap)."""
    level_variance = effect(s.runs) * total(load_whole(s.mixture, 0) * load_whole(s.variance, 0))  # for variance 1
    leader_level, leader_alive = get_one(memory, s.leader, LEVEL), get_one(memory, s.leader, ALIVE)
    best, lowest, closest = s.leader, leader_level if leader_alive else np.inf, 0.0
    for group in range(len(memory)):
        alive, level = get(memory, group, ALIVE), get(memory, group, LEVEL)
        gap, variance = level - leader_level, level_variance * get(memory, group, GAP_VARIANCE)
        noise_share = variance / maximum(fma(gap, gap, variance), TINY)
        put(memory, group, CLOSENESS, alive * noise_share * noise_share)
        closeness = get(memory, group, CLOSENESS)
        if largest(closeness) > closest:
            closest = largest(closeness)
            s.rival = group * WIDTH + first_true(closeness == closest)
        bound = where(alive, fma(MARGIN * leader_alive, sqrt(variance), level), np.inf)
        if smallest(bound) < lowest:
            lowest = smallest(bound)
            best = group * WIDTH + first_true(bound == lowest)
    if best != s.leader:
        memory[s.leader // WIDTH, GAP_VARIANCE, s.leader % WIDTH] = get_one(memory, best, GAP_VARIANCE)
        memory[best // WIDTH, GAP_VARIANCE, best % WIDTH] = memory[best // WIDTH, CLOSENESS, best % WIDTH] = 0.0
        s.leader, s.rival, s.switched = best, s.leader, True


def compare(
    s: RankingState, memory: np.ndarray, losses: Losses, start: int, stop: int, served: np.ndarray, leaders: np.ndarray
) -> None:
    """Take these steps. Write the leader after each, and in `served` the loss pair of the leader before it.

    Two more rows of `served` are room for the rival's gaps.
    """
    current, previous = part(losses.current, 0, losses.current.size), part(losses.previous, 0, losses.previous.size)
    if not get_one(memory, s.leader, ALIVE):
        _choose_leader(s, memory)
    while start < stop:
        end = start + steady_steps(s.runs, min(stop - start, signed(s.block_end - s.steps)))
        first = _first_loss(losses.current, s.leader)
        rival = _first_loss(losses.current, s.rival) if get_one(memory, s.rival, ALIVE) else first
        for i in range(start, end):
            served[0, i], served[1, i], leaders[i] = current[first + i * WIDTH], previous[first + i * WIDTH], s.leader
            w = losses.weight[i] if len(losses.weight) else 1.0
            s.block_mass, s.block_mass2 = s.block_mass + w, s.block_mass2 + w * w
            served[2, i] = w * (current[rival + i * WIDTH] - served[0, i])
            served[3, i] = w * (previous[rival + i * WIDTH] - served[1, i])
        follow(s.runs, served[2, start:end], served[3, start:end], True)
        leader_losses, leader_average = part(served, 0, served.shape[1]), get_one(memory, s.leader, FASTEST)
        for group in range(len(memory)):
            _add_up(memory, group, losses, start, end, leader_losses, leader_average)
        s.steps += end - start
        if s.steps == s.block_end:
            if s.block_mass2 > SMALLEST_SQUARE:
                take_block(s, memory, s.steps - s.block_start)
                _choose_leader(s, memory)
                s.block_mass = s.block_mass2 = 0.0
            leaders[end - 1] = s.leader
            length = maximum(1.0, minimum(LONGEST_BLOCK, np.floor(s.steps / STEPS_PER_BLOCK_STEP)))
            s.block_start, s.block_end = s.steps, s.steps + length
        start = end


@inline
def _first_loss(column: np.ndarray, candidate: int) -> int:
    """Where the candidate's first loss lies in the flat array. The rest follow WIDTH apart."""
    return candidate // WIDTH * column.shape[1] * WIDTH + candidate % WIDTH


@inline
def _add_up(
    memory: np.ndarray,
    group: int,
    losses: Losses,
    start: int,
    stop: int,
    leader_losses: np.ndarray,
    leader_average: float,
) -> None:
    """Add these steps to a group's sums for the block. Gaps are squared about their fastest average."""
    alive, expected_gap = get(memory, group, ALIVE), get(memory, group, FASTEST) - leader_average
    loss_sum, progress_sum = get(memory, group, LOSS_SUM), get(memory, group, PROGRESS_SUM)
    gap_squares, progress_squares = get(memory, group, GAP_SQUARES), get(memory, group, PROGRESS_SQUARES)
    first = _first_loss(losses.current, group * WIDTH)
    for i in range(start, stop):
        w, leader_loss = losses.weight[unsigned(i)] if len(losses.weight) else 1.0, leader_losses[unsigned(i)]
        a, p = load_whole(losses.current, first + i * WIDTH), load_whole(losses.previous, first + i * WIDTH)
        a, progress = where(alive, a, leader_loss), w * where(alive, p - a, 0.0)
        gap = w * (a - leader_loss - expected_gap)
        loss_sum, progress_sum = fma(w, a, loss_sum), progress_sum + progress
        gap_squares, progress_squares = fma(gap, gap, gap_squares), fma(progress, progress, progress_squares)
    put(memory, group, LOSS_SUM, loss_sum)
    put(memory, group, PROGRESS_SUM, progress_sum)
    put(memory, group, GAP_SQUARES, gap_squares)
    put(memory, group, PROGRESS_SQUARES, progress_squares)


# What is read from the kernel's state: gaps to the leader, and whom to drop.

# The averages lag behind a moving gap. These allowances for that were set by simulation.
_INFLATION = 1.5  # of the mixture's own variance
_DISAGREEMENT_WEIGHT = 2  # of the squared distance from the mixture, for each average and for the reported gap
_CLIP_ERRORS = 1.5  # the reported gap is within this many standard errors of each shorter average
_PROGRESS_DIVISOR = 12  # the mean squares of both candidates' progress, over this, are added to the variance
_FEWEST_STEPS = 30  # behind an interval

# Heuristics that spare a candidate which is worse. They can only make a drop less likely.
_HORIZON = 10  # its progress would close its gap in this many times the steps so far
_BENEFIT_OF_DOUBT = 2  # the standard errors added to the progress of one that moves less than the leader
_BEHIND_ALPHA = 0.05  # its current gap is not above zero at this level


def make_losses(candidates: int, steps: int) -> tuple[np.ndarray, np.ndarray]:
    """Room for the two columns of `Losses`."""
    shape = -(-candidates // WIDTH), steps, WIDTH
    current, previous = (padded(shape[0] * steps * WIDTH).reshape(shape) for _ in range(2))
    return current, previous


@functools.cache
def _kernel() -> Function:
    losses = Losses(*make_losses(16, 2), np.empty(0))
    state, served, leaders = RankingState.new()[0], np.empty((2, 2)), np.empty(2, np.int64)
    return specialise(compare, state, losses.current, losses, 0, 0, served, leaders, unroll=True)


class Ranking:
    def __init__(self, count: int, error_rates: bool) -> None:
        self._count = count
        slowest_gain = SLOWEST_GAIN_FOR_ERRORS if error_rates else SLOWEST_GAIN
        self._state = RankingState.new(slowest_gain=slowest_gain, mixture=PRIOR)
        self._memory = make_losses(count, ROWS)[0]
        self._memory[:, ALIVE].flat[:count] = 1
        self._last_look = np.zeros((2, count))  # each gap, and its standard error
        self._was_worse = np.zeros(count, bool)  # at the last look

    @property
    def steps(self) -> int:
        return int(self._state["steps"][0])

    @property
    def leader(self) -> int:
        return int(self._state["leader"][0])

    @property
    def alive(self) -> list[int]:
        return np.flatnonzero(self._row(ALIVE)).tolist()

    @property
    def design_effect(self) -> float:
        return max(1.0, float(self._state["runs"]["effect"][0]))

    def remove(self, candidate: int) -> None:
        self._memory[candidate // WIDTH, ALIVE, candidate % WIDTH] = 0

    def take(self, losses: Losses, start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        """Compare on these steps. Return the served model's two loss columns, and the leader after each step."""
        served, leaders = np.empty((4, max(stop, 2))), np.empty(stop, np.int64)
        _kernel()(self._state[0], self._memory, losses, start, stop, served, leaders)
        return served[:2, start:stop], leaders[start:]

    def gaps(self) -> tuple[np.ndarray, np.ndarray]:
        """How much higher each candidate's current loss is than the leader's, and the variance of that."""
        s, leader = self._state[0], self.leader
        noise, progress_square = self.design_effect * self._row(GAP_VARIANCE), self._row(PROGRESS_MEAN_SQUARE)
        gap = mixed = self._row(LEVEL) - self._row(LEVEL)[leader]
        mixed_variance = s["mixture"] @ s["variance"]
        variance = _INFLATION * mixed_variance * noise
        # The mixture suits the close candidates. A gap that moves faster shows in the shorter averages.
        for j in range(WIDTH):
            own, half = self._row(j) - self._row(j)[leader], _CLIP_ERRORS * np.sqrt(s["variance"][j] * noise)
            variance += _DISAGREEMENT_WEIGHT * s["mixture"][j] * (own - mixed) ** 2
            if s["variance"][j] > mixed_variance:
                gap = np.clip(gap, own - half, own + half)
        last_update = (progress_square + progress_square[leader]) / _PROGRESS_DIVISOR
        variance += _DISAGREEMENT_WEIGHT * (gap - mixed) ** 2 + last_update
        variance[(noise == 0) | (self.steps < _FEWEST_STEPS)] = np.inf
        variance[leader] = 0
        return gap, variance

    def look(self, alpha: float) -> list[int]:
        """End a span of steps, and return those to drop. `alpha` is the chance of error that this look may spend."""
        gap, gap_error, progress, progress_error = self._end_span()
        worse = gap > -NormalDist().inv_cdf(max(alpha / self._count, TINY)) * gap_error
        # Small steps lose early and win late, so being worse is not enough.
        closing = self._last_look[0] - gap > np.hypot(self._last_look[1], gap_error)
        # One that moves less than the leader gets the benefit of the doubt; any other must show its progress.
        hoped, shown = progress + _BENEFIT_OF_DOUBT * progress_error, progress * (progress > progress_error)
        learning = _HORIZON * self.steps * np.where(progress_error < progress_error[self.leader], hoped, shown) > gap
        # A restless learner, such as a young network, can be behind on average while its progress is lost in noise.
        now, variance = self.gaps()
        behind_now = now > intervals.normal(variance, _BEHIND_ALPHA)
        dropped = worse & self._was_worse & behind_now & ~closing & ~learning
        self._last_look[:], self._was_worse[:] = (gap, gap_error), worse
        return [k for k in self.alive if dropped[k] and k != self.leader]

    def _end_span(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Each candidate's mean gap over the span and its standard error, then the same for its progress."""
        mass = self._state["span_mass"][0] or np.inf
        gap, progress, gap_squares, progress_squares = map(self._row, range(SPAN_GAP_SUM, ROWS))
        self._memory[:, SPAN_GAP_SUM:] = self._state["span_mass"][:] = 0
        runs = self._state[0]["runs"]
        gap_error = np.sqrt((max(1.0, runs["bound"]) + runs["doubt"]) * gap_squares)
        return gap / mass, gap_error / mass, progress / mass, progress_squares**0.5 / mass

    def _row(self, row: int) -> np.ndarray:
        return self._memory[:, row].flatten()[: self._count]

    def get_state(self) -> State:
        return {
            "state": self._state,
            "memory": self._memory,
            "last_look": self._last_look,
            "was_worse": self._was_worse,
        }

    def set_state(self, state: State) -> None:
        for name, array in self.get_state().items():
            restore_array(name, array, state[name])
        s = self._state[0]
        in_block = s["steps"] >= 0 and s["block_end"] - s["steps"] in range(1, LONGEST_BLOCK + 1)
        unused = self._memory[:, ALIVE].flatten()[self._count :]
        if not (in_block and self.leader in self.alive and s["rival"] in range(self._count)) or unused.any():
            raise ValueError("the saved state is damaged: its leader or its block does not fit the candidates")
