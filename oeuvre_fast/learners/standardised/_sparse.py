"""`SparseScaler`: z = x / the root mean square of the feature's non-zeros, which keeps a row sparse.

There is no room to keep a range for each feature, so a wild value is replaced by one that adds a sixteenth to the sum
of squares. A lone one then does no harm, while a run of them is followed within some tens of rows.
"""

import math
from typing import NamedTuple

import numpy as np

from oeuvre_fast._core.limits import SMALLEST_SQUARE
from oeuvre_fast._core.records import Record, Records
from oeuvre_fast._jit.access import store_whole
from oeuvre_fast._jit.across import first_true
from oeuvre_fast._jit.compose import outline
from oeuvre_fast._jit.lanes import WIDTH, clip, fma, maximum, padded, sqrt, where, with_lane
from oeuvre_fast._jit.pointers import rarely
from oeuvre_fast._jit.rows import Row, entries, gather, length, scatter
from oeuvre_fast.kernels._rows import entry
from oeuvre_fast.learners.standardised._wild import FIRST_ROWS, WildLog, note

# A wild value's square is more than each of these.
_LEAST_GROWTH = 4.0  # times the sum of squares
_LEAST_SQUARED_SCORE = 40.0**2  # times their mean
_TAMED_GROWTH = 1 / 16

# A feature's early values are not kept, so a wild one among them shows only in those that follow.
_DWARFED = 1e-4  # the most that their squares are, as a share of the sum
_DWARFED_RUN = 8
_DOUBTS = 32  # features that can be in doubt at once


class Doubt(Record):
    """A run of a feature's values that are dwarfed by its scale."""

    feature: int
    count: float  # of the feature's values, at the latest of the run
    length: float
    squares: float


class SparseScaler(NamedTuple):
    """Its scales are not held: a row renews those of its own features."""

    clip: float
    counts: np.ndarray
    squares: np.ndarray
    factors: np.ndarray
    doubts: Records[Doubt]

    def scale(self, row: Row, out: np.ndarray) -> bool:
        for j in range(0, length(row), WIDTH):
            store_whole(out, j, clip(entries(row, j) * gather(self.factors, row, j), self.clip))
        return False

    def refresh(self, row: Row, count: float, log: WildLog) -> None:
        for j in range(0, length(row), WIDTH):
            x, squares = entries(row, j), gather(self.squares, row, j)
            counts = gather(self.counts, row, j) + (1.0 - (x == 0.0))
            huge = (counts > FIRST_ROWS) * (x * x > _LEAST_GROWTH * squares)
            tiny = (counts <= FIRST_ROWS + _DWARFED_RUN) * (x * x < _DWARFED * squares) * (x * x > 0.0)
            if rarely(first_true(huge + tiny) < WIDTH):
                for k in range(WIDTH):
                    if huge[k] or tiny[k]:
                        value, others = _screen(self.doubts, log, entry(row, j + k)[0], x[k], squares[k], counts[k])
                        x, squares = with_lane(x, k, value), with_lane(squares, k, others)
            squares = fma(x, x, squares)
            scatter(self.counts, row, j, counts)
            scatter(self.squares, row, j, squares)
            scatter(self.factors, row, j, where(squares > SMALLEST_SQUARE, sqrt(counts / squares), 0.0))

    def per_feature(self) -> tuple[str, ...]:
        return "counts", "squares", "factors"


def sparse_scaler(width: int, clip: float) -> SparseScaler:
    return SparseScaler(clip, padded(width), padded(width), padded(width), Doubt.many(_DOUBTS))


@outline
def _screen(
    doubts: Records[Doubt], log: WildLog, feature: int, x: float, squares: float, count: float
) -> tuple[float, float]:
    """Judge a feature's `count`-th value that is not 0. Return the value to take in, and the sum to add it to."""
    growth = maximum(_LEAST_GROWTH, _LEAST_SQUARED_SCORE / (count - 1))
    if count > FIRST_ROWS and squares > SMALLEST_SQUARE and x * x > growth * squares:
        note(log, feature, x, count)
        return math.sqrt(_TAMED_GROWTH * squares), squares
    if count <= FIRST_ROWS + _DWARFED_RUN and x * x < _DWARFED * squares:
        doubt = doubts[feature % _DOUBTS]
        if doubt.feature != feature or doubt.count != count - 1:
            doubt.feature, doubt.length, doubt.squares = feature, 0.0, 0.0
        doubt.count, doubt.length, doubt.squares = count, doubt.length + 1, doubt.squares + x * x
        if doubt.length == _DWARFED_RUN:
            note(log, feature, math.sqrt(squares), count)
            return x, doubt.squares / _DWARFED_RUN * (count - 1)
    return x, squares
