"""The estimator stage of the fused loop: check a tile of loss pairs, hand it to each estimator, and record."""

import functools
from typing import NamedTuple

import numpy as np

from oeuvre_fast._core.limits import LARGEST
from oeuvre_fast._core.records import Record, Records
from oeuvre_fast._inputs.columns import NOTHING
from oeuvre_fast._jit.access import load_whole
from oeuvre_fast._jit.across import total
from oeuvre_fast._jit.binding import Bound, unbind
from oeuvre_fast._jit.cache import Compiled, compiled
from oeuvre_fast._jit.compose import inline
from oeuvre_fast._jit.lanes import WIDTH, lanes, padded
from oeuvre_fast._jit.pointers import call, copy_bytes, floats_at, part, pointer, prefetch, signed, unsigned

TILE = 256  # rows at a time, so that each stage finds the last one's results in the first-level cache
MAX_COLUMNS = 8

# An estimator's ledger: its steps, their total weight, and then its last step as it would be recorded.
STEPS, WEIGHT, CURRENT, PREVIOUS, ESTIMATE = range(5)
LEDGER_SIZE = ESTIMATE + MAX_COLUMNS


class Sink(Record):
    """One estimator as the loop sees it. The first five fields are addresses."""

    kernel: int
    state: int
    memory: int
    ledger: int
    records: int  # rows of `capacity` values: current, previous, then the estimator's columns
    memory_size: int
    columns: int
    takes_weights: int
    every: int
    capacity: int
    recorded: int


class Sinks(NamedTuple):
    """The estimators that a stream feeds, the range that its losses must keep to, and room to work."""

    table: Records[Sink]
    low: float
    high: float
    out: np.ndarray
    ones: np.ndarray
    tilted: np.ndarray


class Outlet(NamedTuple):
    """Where a loop sends its losses: the addresses of `feed` and of some bound `Sinks`."""

    feed: int
    sinks: int


def make_sinks(count: int, low: float, high: float) -> Bound[Sinks]:
    out = padded(MAX_COLUMNS * TILE).reshape(MAX_COLUMNS, TILE)
    return Bound(Sinks(np.zeros(count, Sink.dtype), float(low), float(high), out, np.ones(TILE), np.zeros(2)))  # type: ignore[arg-type]


_NO_SINKS = make_sinks(0, -LARGEST, LARGEST)


@functools.cache
def feed_kernel() -> Compiled:
    return compiled(feed, _NO_SINKS, NOTHING, NOTHING, NOTHING)


def outlet_to(sinks: Bound[Sinks] = _NO_SINKS) -> Outlet:
    """By default, one that drops the losses."""
    return Outlet(feed_kernel().address, int(sinks))


def feed(bound: Bound[Sinks], current: np.ndarray, previous: np.ndarray, weight: np.ndarray) -> int:
    """Feed loss pairs up to the first out of range, or to a halt, and return how many. `weight` may be empty."""
    sinks, first = unbind(bound), signed(0)
    while first < len(current):
        size = min(TILE, len(current) - first)
        a, p = part(current, first, size), part(previous, first, size)
        w = part(weight, first, size) if len(weight) else part(sinks.ones, 0, size)
        good = _count_in_range(a, p, sinks.low, sinks.high)
        for j in range(len(sinks.table)):
            if good:
                good = _advance(sinks, sinks.table[j], part(a, 0, good), p, w, len(weight) > 0)
        first += good
        if good < size:
            break
    return first


@inline
def _count_in_range(a: np.ndarray, p: np.ndarray, low: float, high: float) -> int:
    inside, i = lanes(0.0), signed(0)
    while i + WIDTH <= len(a):
        prefetch(a, i + TILE)
        prefetch(p, i + TILE)
        x, y = load_whole(a, i), load_whole(p, i)
        inside += (x >= low) * (x <= high) * ((y >= low) * (y <= high))
        i += WIDTH
    if total(inside) < i:
        i = 0
    while i < len(a) and low <= a[i] <= high and low <= p[i] <= high:
        i += 1
    return i


@inline
def _advance(sinks: Sinks, sink: Sink, a: np.ndarray, p: np.ndarray, w: np.ndarray, weighted: bool) -> int:
    ledger, memory = floats_at(sink.ledger, LEDGER_SIZE), floats_at(sink.memory, sink.memory_size)
    tilt = weighted and not sink.takes_weights
    done = 0
    while done < len(a):
        size = 1 if tilt else len(a)
        current, previous, weight = part(a, done, size), part(p, done, size), part(w, done, size)
        if tilt:
            # Stretch each loss about the estimate by its relative weight. The expected change is then zero exactly
            # when the estimate is the weighted mean loss, and the estimator sees the extra noise for itself.
            mass = ledger[WEIGHT] + w[done]
            stretch = w[done] * (ledger[STEPS] + 1) / mass if mass > 0 and ledger[STEPS] > 0 else 1.0
            centre = ledger[ESTIMATE] if stretch != 1 else 0.0
            sinks.tilted[0] = centre + stretch * (a[done] - centre)
            sinks.tilted[1] = centre + stretch * (p[done] - centre)
            current, previous = part(sinks.tilted, 0, size), part(sinks.tilted, 1, size)
        taken = call(sink.kernel, (pointer(sink.state), memory, current, previous, weight, sinks.out))
        if taken:
            _record(sink, ledger, part(a, done, taken), part(p, done, taken), sinks.out)
        if weighted:
            for i in range(taken):
                ledger[WEIGHT] += weight[i]
        else:
            ledger[WEIGHT] += taken
        done += taken
        if taken < size:
            break
    return done


@inline
def _record(sink: Sink, ledger: np.ndarray, a: np.ndarray, p: np.ndarray, out: np.ndarray) -> None:
    every, size = sink.every, len(a)
    first = every - 1 - signed(ledger[STEPS]) % every if every else size
    count = (size - 1 - first) // every + 1 if first < size else 0
    for c in range(2 + sink.columns):
        source = a if c == 0 else p if c == 1 else part(out, (c - 2) * TILE, size)
        ledger[CURRENT + c] = source[size - 1]
        target = sink.records + source.itemsize * (c * sink.capacity + sink.recorded)
        if every == 1:
            copy_bytes(target, source.ctypes.data, source.itemsize * count)
        else:
            for k in range(count):
                floats_at(target, count)[unsigned(k)] = source[unsigned(first + k * every)]
    sink.recorded += count
    ledger[STEPS] += size
