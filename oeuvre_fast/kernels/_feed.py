"""The estimator stage of the fused loop: check a tile of loss pairs, hand it to each estimator, and record.

An estimator's kernel is `update(state, memory, current, previous, weight, out) -> steps taken`. It gets at most
TILE steps, writes step i's results to `out[:, i]` with the estimate first, and is reached through its address, so
any mix of estimators runs without a new compile. Only the first may take fewer steps than it is given, which
halts the stream.
"""

from typing import Any, NamedTuple

import numpy as np

from oeuvre_fast._jit.access import load, store
from oeuvre_fast._jit.compose import inline
from oeuvre_fast._jit.lanes import WIDTH, lanes, padded, total
from oeuvre_fast._jit.pointers import call, floats_at, part, pointer, prefetch

TILE = 256  # rows at a time, so that each stage finds the last one's results in the first-level cache
MAX_COLUMNS = 8
LARGEST = 1e100  # of a loss or a row's norm; their squares must not overflow

# An estimator's ledger: its steps, their total weight, and then its last step as it would be recorded.
STEPS, WEIGHT, CURRENT, PREVIOUS, ESTIMATE = range(5)
LEDGER_SIZE = ESTIMATE + MAX_COLUMNS

# One estimator as the loop sees it. `records` has rows of `capacity` values: current, previous, then the columns.
_ADDRESSES = "kernel", "state", "memory", "ledger", "records"
_NUMBERS = "memory_size", "columns", "takes_weights", "every", "capacity", "recorded"
SINK = np.dtype([(name, np.int64) for name in _ADDRESSES + _NUMBERS], align=True)


class Sinks(NamedTuple):
    """The estimators that a stream feeds, the range that its losses must keep to, and room to work."""

    table: np.ndarray
    low: float
    high: float
    out: np.ndarray
    ones: np.ndarray
    tilted: np.ndarray


def make_sinks(count: int, low: float, high: float) -> Sinks:
    out = padded(MAX_COLUMNS * TILE).reshape(MAX_COLUMNS, TILE)
    return Sinks(np.zeros(count, SINK), float(low), float(high), out, np.ones(TILE), np.zeros(2))


def feed(sinks: Sinks, current: np.ndarray, previous: np.ndarray, weight: np.ndarray) -> int:
    """Feed loss pairs up to the first out of range, or to a halt, and return how many. `weight` may be empty."""
    first = 0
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
    inside, i = lanes(0.0), 0
    while i + WIDTH <= len(a):
        prefetch(a, i + TILE)
        prefetch(p, i + TILE)
        x, y = load(a, i), load(p, i)
        inside += (x >= low) * (x <= high) * ((y >= low) * (y <= high))
        i += WIDTH
    if total(inside) < i:
        i = 0
    while i < len(a) and low <= a[i] <= high and low <= p[i] <= high:
        i += 1
    return i


@inline
def _advance(sinks: Sinks, sink: Any, a: np.ndarray, p: np.ndarray, w: np.ndarray, weighted: bool) -> int:
    ledger, memory = floats_at(sink.ledger, LEDGER_SIZE), floats_at(sink.memory, sink.memory_size)
    tilt = weighted and not sink.takes_weights
    done = 0
    while done < len(a):
        size = 1 if tilt else len(a)
        current, previous, weight = part(a, done, size), part(p, done, size), part(w, done, size)
        if tilt:
            # Stretch each loss about the estimate by its relative weight. The expected pull is then zero exactly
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
def _record(sink: Any, ledger: np.ndarray, a: np.ndarray, p: np.ndarray, out: np.ndarray) -> None:
    every, size = sink.every, len(a)
    first = every - 1 - np.int64(ledger[STEPS]) % every if every else size
    count = (size - 1 - first) // every + 1 if first < size else 0
    for c in range(2 + sink.columns):
        source = a if c == 0 else p if c == 1 else part(out, (c - 2) * TILE, size)
        ledger[CURRENT + c] = source[size - 1]
        target = floats_at(sink.records + 8 * (c * sink.capacity + sink.recorded), count)
        if every == 1:
            for k in range(0, count, WIDTH):
                store(target, k, load(source, k))
        else:
            for k in range(count):
                target[np.uint64(k)] = source[np.uint64(first + k * every)]
    sink.recorded += count
    ledger[STEPS] += size
