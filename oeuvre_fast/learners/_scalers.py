"""The scalers of dense and of sparse rows, and their log of wild values, such as 99999 for "unknown"."""

import math
from typing import Annotated, NamedTuple

import numpy as np

from oeuvre_fast._core.limits import LARGEST, SMALLEST_SQUARE
from oeuvre_fast._core.records import Record, Records
from oeuvre_fast._jit.compose import inline, outline
from oeuvre_fast._jit.lanes import (
    WIDTH,
    Lanes,
    Real,
    clip,
    first_true,
    fma,
    lane_numbers,
    lanes,
    load,
    load_whole,
    maximum,
    minimum,
    padded,
    sqrt,
    store_whole,
    where,
    with_lane,
)
from oeuvre_fast._jit.pointers import boolean, rarely, signed, unsigned
from oeuvre_fast._jit.rows import Row, entries, gather, leading, length, scatter
from oeuvre_fast.kernels._rows import entry, read_ahead

FIRST_ROWS = 16  # are too few to judge by as they come
TARGET = -1  # stands for the target, where a feature is named
_LOGGED, QUIET_ROWS = 10, 100


class WildLog(Record):
    """The stream's first wild values. One that follows soon after another in its column is not listed."""

    size: int
    told: int  # how many of them the user has been warned of
    features: Annotated[np.ndarray, int, _LOGGED]
    values: Annotated[np.ndarray, float, _LOGGED]
    counts: Annotated[np.ndarray, float, _LOGGED]  # of the column's values, at the latest of those that follow


@inline
def note(log: WildLog, feature: int, value: float, count: float) -> None:
    if not 0 <= log.size < _LOGGED:
        return
    for i in range(log.size):
        if log.features[i] == feature and count <= log.counts[i] + QUIET_ROWS:
            log.counts[i] = count
            return
    log.features[log.size], log.values[log.size], log.counts[log.size] = feature, value, count
    log.size += 1


# `DenseScaler`: z = (x - mean) / standard deviation, with both held between refreshes, and wild values as gaps.
#
# Each column has an ordinary range, which never shrinks. A value three times as far out is wild: it counts as the mean,
# in the scale and in the row. Wild values that differ are a real part of the column, so each widens the range. One that
# only repeats is a code, such as -999, and stays out however often it comes.

_REACH = 4.0  # the ordinary range is at least this many deviations to each side
_WIDENING, _HUGE = 1.5, 1e300
_MOST_FIRST_WILD = 5  # of the first rows, which are judged together at the last of them

# These are multiples of the range's reach on a value's side.
_WILD = 3.0
_FAR = 10.0  # a value that repeats so far out is a code, unless it makes up a tenth of the column
_STRANGE, _STRANGE_IN_A_TAIL = 50.0, 2000.0  # the user is told of a value beyond this

_LEAST_CODE = 99.0  # a wild value of this size that repeats is a code too, but not in the tail of a skewed column
_REMEMBERED = 3
_REPEATS_TO_TELL = 2


class Guard(Record):
    """What is kept of a column, so as to judge its values."""

    first: Annotated[np.ndarray, float, FIRST_ROWS]
    wild: Annotated[np.ndarray, float, _REMEMBERED]  # the latest that differed
    kinds: int  # how many have differed
    repeats: float


class DenseScaler(NamedTuple):
    """For a dense row, for the numbers at the start of an indexed row, or for the target."""

    clip: float
    first_feature: int  # by which the log names its first column
    means: np.ndarray
    factors: np.ndarray
    probes: np.ndarray  # the factors, but huge for a constant column, so that any change in one stands out
    sums: np.ndarray  # of the deviations since the last refresh
    squares: np.ndarray  # of all the deviations
    lows: np.ndarray  # the ordinary range, which takes in any value until the first rows have been judged
    highs: np.ndarray
    guards: Records[Guard]

    def scale(self, row: Row, out: np.ndarray) -> bool:
        numbers, is_ordinary = leading(row, len(self.guards)), boolean(True)
        for j in range(0, len(numbers), WIDTH):
            read_ahead(numbers, j)
            x = load(numbers, j)
            z = scale_if_near(self, j, x)
            if rarely(first_true(where(abs(z) <= nearness(self), 0.0, 1.0)) < WIDTH):
                mean, low, high = load_whole(self.means, j), load_whole(self.lows, j), load_whole(self.highs, j)
                z = clip((x - mean) * load_whole(self.factors, j), self.clip)
                if self.clip < np.inf:  # with no limit, the model is to stay linear
                    z = where(_is_wild(x, mean, low, high), 0.0, z)
                is_ordinary &= first_true(_excess(self, j, x)) == WIDTH
            store_whole(out, j, z)
        for j in range(len(numbers), length(row), WIDTH):
            store_whole(out, j, entries(row, j))
        return is_ordinary

    def add(self, row: Row) -> None:
        numbers = leading(row, len(self.guards))
        for j in range(0, len(numbers), WIDTH):
            add_lanes(self, j, load(numbers, j))

    def refresh(self, row: Row, count: float, log: WildLog) -> None:
        numbers = leading(row, len(self.guards))
        for j in range(0, len(numbers), WIDTH):
            refresh_lanes(self, j, load(numbers, j), count, log)


def dense_scaler(width: int, clip: float, first_feature: int = 0) -> DenseScaler:
    means, factors, sums, squares = (padded(width) for _ in range(4))
    lows, highs = padded(width, -np.inf), padded(width, np.inf)
    return DenseScaler(
        clip, first_feature, means, factors, padded(width, _HUGE), sums, squares, lows, highs, Guard.many(width)
    )


@inline
def scale_if_near(scaler: DenseScaler, j: int, x: Lanes) -> Lanes:
    """The scaled values of the columns from j on, where they come out within `nearness`. Those are ordinary."""
    return (x - load_whole(scaler.means, j)) * load_whole(scaler.probes, j)


@inline
def nearness(scaler: DenseScaler) -> float:
    return minimum(scaler.clip, 0.999 * _REACH)  # a little short, for rounding


@inline
def add_lanes(scaler: DenseScaler, j: int, x: Lanes) -> None:
    gap = x - load_whole(scaler.means, j)
    store_whole(scaler.sums, j, load_whole(scaler.sums, j) + gap)
    store_whole(scaler.squares, j, fma(gap, gap, load_whole(scaler.squares, j)))


@inline
def _excess(scaler: DenseScaler, j: int, x: Lanes) -> Lanes:
    """How far beyond the ordinary range. It is NaN for NaN."""
    return abs(x - minimum(maximum(x, load_whole(scaler.lows, j)), load_whole(scaler.highs, j)))


@inline
def _is_wild(x: Real, mean: Real, low: Real, high: Real) -> Real:
    return where(x > mean, x - mean > _WILD * (high - mean), mean - x > _WILD * (mean - low))  # type: ignore[return-value]


@outline
def refresh_lanes(scaler: DenseScaler, j: int, x: Lanes, count: float, log: WildLog) -> bool:
    """Take in the `count`-th values of the columns from j on, and renew their scales. Return whether one was wild."""
    gap, has_wild = x - load_whole(scaler.means, j), False
    if count <= FIRST_ROWS or first_true(_excess(scaler, j, x)) < WIDTH:
        for k in range(min(WIDTH, len(scaler.guards) - j)):
            if _sets_aside(scaler, j + k, x[k], count, log):
                gap, has_wild = where(lane_numbers() == k, 0.0, gap), True
    sums = load_whole(scaler.sums, j) + gap
    moved = sums / count
    mean = load_whole(scaler.means, j) + moved
    squares = maximum(fma(gap, gap, load_whole(scaler.squares, j)) - sums * moved, 0.0)
    spread = sqrt(squares / count)
    store_whole(scaler.means, j, mean)
    store_whole(scaler.factors, j, where(squares > SMALLEST_SQUARE, 1.0 / spread, 0.0))
    store_whole(scaler.probes, j, where(squares > SMALLEST_SQUARE, 1.0 / spread, _HUGE))
    store_whole(scaler.sums, j, lanes(0.0))
    store_whole(scaler.squares, j, squares)
    # The range starts at the root of the sum of squares, which no deviation so far can exceed. It never starts at the
    # first refresh, so that a model from an earlier release, which had none, predicts what it did.
    low, high = load_whole(scaler.lows, j), load_whole(scaler.highs, j)
    is_set, starts = high < LARGEST, where(count >= FIRST_ROWS, high <= LARGEST, 0.0)
    reach = where(is_set, _REACH * spread, sqrt(squares))
    store_whole(scaler.lows, j, where(is_set, minimum(low, mean - reach), where(starts, mean - reach, -LARGEST)))
    store_whole(scaler.highs, j, where(is_set, maximum(high, mean + reach), where(starts, mean + reach, LARGEST)))
    return has_wild


@inline
def _sets_aside(scaler: DenseScaler, column: int, x: float, count: float, log: WildLog) -> bool:
    """Judge a column's `count`-th value, and widen its range as need be."""
    j = unsigned(column)
    guard, mean, low, high = scaler.guards[j], scaler.means[j], scaler.lows[j], scaler.highs[j]
    if count <= FIRST_ROWS:
        guard.first[unsigned(int(count) - 1)] = x
        return count == FIRST_ROWS and _drops_first_wild(scaler, column, log)
    if not scaler.factors[j]:  # it has been constant, so nothing is known of either side
        scaler.lows[j], scaler.highs[j] = minimum(low, mean - abs(x - mean)), maximum(high, mean + abs(x - mean))
        return False
    if not _is_wild(x, mean, low, high):
        scaler.lows[j], scaler.highs[j] = minimum(low, x), maximum(high, x)
        return False

    is_known = False
    for k in range(min(guard.kinds, _REMEMBERED)):
        is_known |= guard.wild[k] == x
    if is_known:
        guard.repeats += 1
    else:
        guard.wild[unsigned(guard.kinds % _REMEMBERED)], guard.kinds = x, guard.kinds + 1
    reach, spread = high - mean if x > mean else mean - low, 1 / scaler.factors[j]
    distance, is_tail = abs(x - mean) / reach, _is_in_a_tail(guard, x, mean, spread)
    is_code = is_known and scaler.first_feature != TARGET  # a target's huge values are what it is about
    is_code &= (abs(x) >= _LEAST_CODE and not is_tail) or (distance > _FAR and guard.repeats < 3 + count / 10)
    is_strange = _is_strange(x, mean, reach, is_tail or reach > 2 * _REACH * spread)
    if guard.repeats < _REPEATS_TO_TELL if is_strange else is_code and guard.repeats == _REPEATS_TO_TELL:
        note(log, scaler.first_feature + column, x, count)
    if not is_code and x > mean:
        scaler.highs[j] = mean + _WIDENING * reach
    elif not is_code:
        scaler.lows[j] = mean - _WIDENING * reach
    return True


@inline
def _is_strange(x: float, mean: float, reach: float, has_tail: bool) -> bool:
    """A value of the same size as the others is not, however far out: sorted rows begin with a narrow range."""
    return abs(x - mean) > maximum((_STRANGE_IN_A_TAIL if has_tail else _STRANGE) * reach, abs(mean))


@inline
def _is_in_a_tail(guard: Guard, x: float, mean: float, spread: float) -> bool:
    """Whether it is a high value of a skewed column, such as a count or an amount."""
    least = 0.0
    for value in guard.first:
        least = minimum(least, value)
    return x > mean and least == 0 and 2 * spread > mean


@inline
def _drops_first_wild(scaler: DenseScaler, column: int, log: WildLog) -> bool:
    """If some of the first values are wild beside the rest, start the column's sums again from the rest."""
    guard = scaler.guards[unsigned(column)]
    first = guard.first
    for i in range(1, FIRST_ROWS):
        for k in range(i, 0, -1):
            first[k - 1], first[k] = minimum(first[k - 1], first[k]), maximum(first[k - 1], first[k])
    start, stop, median, has_wild = signed(0), signed(FIRST_ROWS), first[FIRST_ROWS // 2], False
    furthest = first[0] if median - first[0] > first[-1] - median else first[-1]
    for _ in range(_MOST_FIRST_WILD):  # one may hide another, so the largest group that stands apart is dropped
        if median - first[start] > first[stop - 1] - median:
            suspect, start = first[start], start + 1
        else:
            suspect, stop = first[stop - 1], stop - 1
        total = squares = 0.0
        for i in range(start, stop):
            total, squares = total + (first[i] - median), squares + (first[i] - median) * (first[i] - median)
        mean, variance = median + total / (stop - start), (squares - total * total / (stop - start)) / (stop - start)
        if variance > SMALLEST_SQUARE and abs(suspect - mean) > _WILD * _REACH * sqrt(variance):
            scaler.means[column], scaler.squares[column], has_wild = mean, FIRST_ROWS * variance, True
    if has_wild:
        mean, spread = scaler.means[column], sqrt(scaler.squares[column] / FIRST_ROWS)
        if _is_strange(furthest, mean, _REACH * spread, _is_in_a_tail(guard, furthest, mean, spread)):
            note(log, scaler.first_feature + column, furthest, float(FIRST_ROWS))
    return has_wild


# `SparseScaler`: z = x / the root mean square of the feature's non-zeros, which keeps a row sparse.
#
# There is no room to keep a range for each feature, so a wild value is replaced by one that adds a sixteenth to the sum
# of squares. A lone one then does no harm, while a run of them is followed within some tens of rows.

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
