"""What stands in for a missing number: the mean of its column's earlier values.

Before any value there is no mean, and 0 could be so far from the values to come that it would spoil their scaling. So a
column that starts with a gap is `shifted`: measured from its first value, which 0 then stands for.

A wild value is kept out of the mean, and gives up its place as the first, once three others show their range.
"""

from typing import Annotated

import numpy as np

from oeuvre_fast._core.records import Record
from oeuvre_fast._jit.compose import inline
from oeuvre_fast._jit.lanes import maximum, minimum

MEAN_OF = 1_000  # values, at most
# A wild value lies this many times the range of the others beyond them: the first over their count, or the second.
_EARLY_RANGES, _WILD_RANGES = 1200.0, 10.0
_TAMED_RANGES = 1 / 16  # and what replaces it lies this far, so that a run of them is followed


class EarlyMean(Record):
    first: float
    total: float  # of the values less the first, so that a large offset costs no precision
    count: int
    shifted: bool
    extremes: Annotated[np.ndarray, float, 2, 2] = -1e200  # type: ignore[assignment]
    # Those are the two greatest values, and the two greatest of their negatives. A state must be finite.


class Filling(Record):
    """A value's feature is (value - origin) * gain."""

    origin: float
    gain: float
    gap: float  # the feature of a gap


@inline
def set_filling(filling: Filling, mean: EarlyMean) -> None:
    filling.origin, filling.gain = mean.first if mean.shifted else 0.0, 1.0 if mean.count or not mean.shifted else 0.0
    filling.gap = mean.total / max(mean.count, 1) + (mean.first - filling.origin)


@inline
def has_to_learn(mean: EarlyMean, is_there: bool) -> bool:
    """Whether a value, or a gap, would change it."""
    return mean.count < MEAN_OF if is_there else not (mean.count or mean.shifted)


@inline
def take_in(mean: EarlyMean, value: float) -> None:
    """Call this only if it `has_to_learn`."""
    if value != value:
        mean.shifted = True
        return
    if not mean.count:
        mean.first = value
    mean.total, mean.count, extremes = mean.total + (value - mean.first), mean.count + 1, mean.extremes
    for side in range(2):
        outward = value * (1 - 2 * side)
        extremes[side, 1] = maximum(extremes[side, 1], minimum(extremes[side, 0], outward))
        extremes[side, 0] = maximum(extremes[side, 0], outward)
    ranges = maximum(_EARLY_RANGES / mean.count, _WILD_RANGES)
    for side in range(2):
        wild, edge, other_edge, sign = extremes[side, 0], extremes[side, 1], extremes[1 - side, 0], 1 - 2 * side
        if edge + extremes[1 - side, 1] > 0 and wild - edge > ranges * (edge + other_edge):
            extremes[side, 0] = tamed = edge + _TAMED_RANGES * (edge + other_edge)
            centre = mean.first + (mean.total + sign * (tamed - wild)) / mean.count
            # A huge value has rounded the others out of the total.
            centre = sign * minimum(maximum(sign * centre, -other_edge), edge)
            mean.first = sign * edge if mean.first == sign * wild else mean.first
            mean.total = (centre - mean.first) * mean.count
