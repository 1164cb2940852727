"""The kernel that compares candidates: it gathers each block's sums for `_averages`, and then picks the leader."""

from typing import NamedTuple

import numpy as np

from oeuvre_fast._core.limits import SMALLEST_SQUARE
from oeuvre_fast._jit.access import load_whole
from oeuvre_fast._jit.across import first_true, largest, smallest, total
from oeuvre_fast._jit.compose import inline
from oeuvre_fast._jit.lanes import WIDTH, fma, maximum, minimum, sqrt, where
from oeuvre_fast._jit.pointers import part, signed, unsigned
from oeuvre_fast.estimators._design_effect import effect, follow, steady_steps
from oeuvre_fast.selection._averages import TINY, take_block
from oeuvre_fast.selection._comparison_state import (
    ALIVE,
    CLOSENESS,
    FASTEST,
    GAP_SQUARES,
    GAP_VARIANCE,
    LEVEL,
    LOSS_SUM,
    PROGRESS_SQUARES,
    PROGRESS_SUM,
    Comparison,
    get,
    get_one,
    put,
)

MARGIN = 0.6  # the standard errors by which a challenger must be ahead, which keeps noise from changing the leader
LONGEST_BLOCK = 16
STEPS_PER_BLOCK_STEP = 32  # a block is no longer than the stream so far over this


class Losses(NamedTuple):
    """Arrays of groups by steps by eight candidates, and each step's weight unless that is empty."""

    current: np.ndarray
    previous: np.ndarray
    weight: np.ndarray


@inline
def _choose_leader(s: Comparison, memory: np.ndarray) -> None:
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
    s: Comparison, memory: np.ndarray, losses: Losses, start: int, stop: int, served: np.ndarray, leaders: np.ndarray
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
