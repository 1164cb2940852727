"""Keeping a wild value, such as 99999 for "unknown", out of a scale that it would set for the rest of the stream.

A wild value is replaced by one that adds a sixteenth to the sum of squares. So a lone one does no harm, while a run of
them, which is a real change of scale, is followed within some tens of rows. Every other value is taken as it is.
"""

import math
from typing import Annotated

import numpy as np

from oeuvre_fast._core.limits import SMALLEST_SQUARE
from oeuvre_fast._core.records import Record, Records
from oeuvre_fast._jit.compose import inline, outline
from oeuvre_fast._jit.lanes import Real, fma, maximum, minimum
from oeuvre_fast._jit.pointers import signed

FIRST_ROWS = 16  # are too few to judge by as they come, so they are judged together at the last of them
MOST_FIRST_WILD = 5  # of them can be wild together
TARGET = -1  # stands for the target, where a feature is named

# A wild value's squared deviation is more than each of these.
LEAST_GROWTH = 4.0  # times the sum of squares
LEAST_SQUARED_SCORE = 40.0**2  # times the variance
PEAK_RATIO = 10.0**2  # times the peak
# If the peak is most of the sum of squares, as in a column that is nearly always 0, the scale is hardly known.
THIN_SHARE, THIN_GROWTH = 0.6, 1e5
NOTABLE = 1 / 8  # a value that adds less than this share to the sum of squares needs no look, and is no peak
TAMED_GROWTH = 1 / 16

# A sparse feature's early values are not kept, so a wild one among them shows only in those that follow.
DWARFED = 1e-4  # the most that their squares are, as a share of the sum
DWARFED_RUN = 8
DOUBTS = 32  # features that can be in doubt at once

_LOGGED, QUIET_ROWS = 10, 100


class Guard(Record):
    """What is kept of a dense feature, or of the target, so as to judge its values."""

    peak: float  # the greatest squared deviation of a notable value
    first: Annotated[np.ndarray, float, FIRST_ROWS]


class Doubt(Record):
    """A run of a sparse feature's values that are dwarfed by its scale."""

    feature: int
    count: float  # of the feature's values, at the latest of the run
    length: float
    squares: float


class WildLog(Record):
    """The stream's first wild values. One that follows soon after another in its column is not listed."""

    size: int
    told: int  # how many of them the user has been warned of
    features: Annotated[np.ndarray, int, _LOGGED]
    values: Annotated[np.ndarray, float, _LOGGED]
    counts: Annotated[np.ndarray, float, _LOGGED]  # of the column's values, at the latest of those that follow


@inline
def welford(mean: Real, squares: Real, x: Real, share: float) -> tuple[Real, Real]:
    """Add x to a mean and to the sum of squared deviations from it. `share` is 1 over the new count."""
    gap = x - mean
    mean = fma(gap, share, mean)
    return mean, fma(gap, x - mean, squares)


@inline
def is_wild(deviation: float, squares: float, peak: float, count: float) -> bool:
    """Beside `count` other values, with this sum of squares and this greatest squared deviation."""
    growth = THIN_GROWTH if peak > THIN_SHARE * squares else maximum(LEAST_GROWTH, LEAST_SQUARED_SCORE / count)
    return squares > SMALLEST_SQUARE and deviation * deviation > maximum(growth * squares, PEAK_RATIO * peak)


@inline
def _tamed(deviation: float, squares: float) -> float:
    return math.copysign(math.sqrt(TAMED_GROWTH * squares), deviation)


@outline
def screen(
    guard: Guard, log: WildLog, feature: int, x: float, mean: float, squares: float, count: float
) -> tuple[float, float, float]:
    """Judge the `count`-th value. Return the value to take in, and the mean and the sum of squares to add it to."""
    if 1 <= count <= FIRST_ROWS:
        guard.first[signed(count) - 1] = x
    if count < FIRST_ROWS:
        return x, mean, squares
    suspect, centre, others = (
        (x, mean, squares) if count > FIRST_ROWS else _single_out(guard, fma(x - mean, 1 / count, mean))
    )
    if is_wild(suspect - centre, others, guard.peak, count - 1):
        _note(log, feature, suspect, count)
        return centre + _tamed(suspect - centre, others), centre, others
    if count == FIRST_ROWS:
        start, stop = _without_wild_group(guard.first)
        if stop - start < FIRST_ROWS:
            centre, others, guard.peak = _spread(guard.first, start, stop)
            others *= (FIRST_ROWS - 1) / (stop - start)
            _note(log, feature, suspect, count)
            return centre + _tamed(suspect - centre, others), centre, others
    square = (suspect - centre) * (suspect - centre)
    if square * (1 - 1 / count) > NOTABLE * others:
        guard.peak = maximum(guard.peak, square)
    return x, mean, squares


@inline
def _single_out(guard: Guard, mean: float) -> tuple[float, float, float]:
    """The first value that is furthest from their mean, and the others' mean and sum of squares. It sets their peak."""
    first, furthest, total = guard.first, 0, 0.0
    for i in range(FIRST_ROWS):
        furthest = i if abs(first[i] - mean) > abs(first[furthest] - mean) else furthest
    origin, squares = first[(furthest + 1) % FIRST_ROWS], 0.0  # so that equal values have exactly no spread
    for i in range(FIRST_ROWS):
        total += first[i] - origin if i != furthest else 0.0
    mean = origin + total / (FIRST_ROWS - 1)
    for i in range(FIRST_ROWS):
        square = (first[i] - mean) * (first[i] - mean) if i != furthest else 0.0
        squares, guard.peak = squares + square, maximum(guard.peak, square)
    return first[furthest], mean, squares


@inline
def _without_wild_group(first: np.ndarray) -> tuple[int, int]:
    """Sort the first values, and return the stretch of them that is left without any that hide each other."""
    for i in range(1, FIRST_ROWS):
        for j in range(i, 0, -1):
            first[j - 1], first[j] = minimum(first[j - 1], first[j]), maximum(first[j - 1], first[j])
    start, stop, median = signed(0), signed(FIRST_ROWS), first[FIRST_ROWS // 2]
    kept = start, stop
    for _ in range(MOST_FIRST_WILD):
        if median - first[start] > first[stop - 1] - median:
            suspect, start = first[start], start + 1
        else:
            suspect, stop = first[stop - 1], stop - 1
        centre, squares, _peak = _spread(first, start, stop)
        if squares > SMALLEST_SQUARE and (suspect - centre) * (suspect - centre) > THIN_GROWTH * squares:
            kept = start, stop
    return kept


@inline
def _spread(values: np.ndarray, start: int, stop: int) -> tuple[float, float, float]:
    """The mean, the sum of squares and the peak of a stretch of sorted values."""
    mean = squares = 0.0
    for i in range(start, stop):
        mean, squares = welford(mean, squares, values[i], 1 / (i - start + 1))
    reach = maximum(mean - values[start], values[stop - 1] - mean)
    return mean, squares, reach * reach


@outline
def screen_sparse(
    doubts: Records[Doubt], log: WildLog, feature: int, x: float, squares: float, count: float
) -> tuple[float, float]:
    """The same for a sparse feature's `count`-th value that is not 0, whose deviation is from 0."""
    if count > FIRST_ROWS and is_wild(x, squares, 0.0, count - 1):
        _note(log, feature, x, count)
        return _tamed(x, squares), squares
    if count <= FIRST_ROWS + DWARFED_RUN and x * x < DWARFED * squares:
        doubt = doubts[feature % DOUBTS]
        if doubt.feature != feature or doubt.count != count - 1:
            doubt.feature, doubt.length, doubt.squares = feature, 0.0, 0.0
        doubt.count, doubt.length, doubt.squares = count, doubt.length + 1, doubt.squares + x * x
        if doubt.length == DWARFED_RUN:
            _note(log, feature, math.sqrt(squares), count)
            return x, doubt.squares / DWARFED_RUN * (count - 1)
    return x, squares


@inline
def _note(log: WildLog, feature: int, value: float, count: float) -> None:
    if not 0 <= log.size < _LOGGED:
        return
    for i in range(log.size):
        if log.features[i] == feature and count <= log.counts[i] + QUIET_ROWS:
            log.counts[i] = count
            return
    log.features[log.size], log.values[log.size], log.counts[log.size] = feature, value, count
    log.size += 1
