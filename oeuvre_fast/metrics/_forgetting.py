"""How the summaries behind a metric forget: slowly while the stream is steady, and at once if it shifts.

A loss about a summary is right only to first order. So a short memory leaves a bias that never shrinks, and a long one
gives poor losses for as long as it mixes two very different streams.
"""

from typing import Annotated, TypeAlias

import numpy as np

from oeuvre_fast._core.records import Record
from oeuvre_fast._jit.compose import inline
from oeuvre_fast._jit.lanes import WIDTH, Lanes, lanes, largest, load_whole, maximum, minimum, store_whole
from oeuvre_fast._jit.pointers import rarely

# These were chosen on simulated streams.
FEW = 64.0  # telling rows. A summary of fewer is too noisy, so it does not fade
DRIFT_PACE, USUAL_PACE = 32.0, 2.0  # over the number of rows
SHIFT = 16.0  # times the usual squared drift
WARINESS = 4.0  # the factor by which a shift raises that bar, for a while
FIRST_ROWS = 256  # that only show the usual drift

PerLane: TypeAlias = Annotated[np.ndarray, float, WIDTH]


@inline
def kept_share(faded: float, held: float) -> float:
    """What is left of a summary of so many telling rows, where a large one would have `faded` to that share."""
    return maximum(faded, minimum(1.0, FEW / held))


class Drift(Record):
    """Of eight signs that a metric reads from each row."""

    rows: float
    sums: PerLane  # of their surprises, fading
    usual: float  # the running mean of their largest square, over the number of rows


@inline
def has_shifted(s: Drift, surprise: Lanes, w: float) -> bool:
    """Take a row's signs, less their means. The usual drift is measured, since runs make it far greater."""
    s.rows += 1
    per_row, sums = 1 / (s.rows + DRIFT_PACE), load_whole(s.sums, 0)
    sums += w * surprise - DRIFT_PACE * per_row * sums
    square = largest(sums * sums) * per_row
    s.usual += USUAL_PACE * per_row * (square - s.usual)
    shifted = square > SHIFT * (s.usual + w * w * per_row) and s.rows > FIRST_ROWS  # one row alone is no shift
    if rarely(shifted):
        # Each run would look like a shift from a summary of the last run alone, so the next shift must be greater.
        sums, s.usual = lanes(0.0), square * (WARINESS / SHIFT)
    store_whole(s.sums, 0, sums)
    return shifted
