"""What the comparison of candidates keeps: one record, and a table with the candidates across the lanes."""

from typing import Annotated

import numpy as np

from oeuvre_fast._core.records import Record
from oeuvre_fast._jit.access import load_whole, store_whole
from oeuvre_fast._jit.compose import inline
from oeuvre_fast._jit.lanes import WIDTH, Lanes
from oeuvre_fast.estimators._design_effect import DesignEffect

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


class Comparison(Record):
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
