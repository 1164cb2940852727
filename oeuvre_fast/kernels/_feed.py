"""The estimator stage of the fused loop: check a tile of loss pairs, hand it to each estimator, and record."""

import functools
from typing import NamedTuple

import numpy as np

from oeuvre_fast._core.limits import LARGEST
from oeuvre_fast._core.records import Record, Records
from oeuvre_fast._inputs.columns import NOTHING
from oeuvre_fast._jit.cache import Compiled, compiled
from oeuvre_fast._jit.compose import inline
from oeuvre_fast._jit.lanes import WIDTH, lanes, load_whole, padded, total
from oeuvre_fast._jit.pointers import (
    Bound,
    call,
    copy_bytes,
    floats_at,
    part,
    pointer,
    prefetch,
    record_at,
    signed,
    unbind,
    unsigned,
)

# Sample weights, for estimators whose kernels know nothing of them.
#
# A step of weight 0 is counted, and never reaches a kernel. Any other step's losses are stretched about the estimate by
# its weight over the mean weight. The expected change is then zero exactly when the estimate is the weighted mean loss,
# and the estimator sees the extra noise for itself.

# What an estimator's kernel is given.
STRETCHED, WEIGHTED, EVERY_STEP = range(3)  # stretched losses; losses and weights; those of weight 0 too


class Skips(Record):
    """The steps of weight 0, and the range of the others."""

    steps: float
    latest: float  # how many have come since the last step that counted
    gaps: float  # how many runs of them have ended, and left an update unmeasured
    hide_no_update: bool  # whether a previous loss is always that of the model at the last step that counted
    frozen_steps: float  # that have counted, and have had two equal losses
    low: float  # of those losses
    high: float


@inline
def within_range(estimate: float, current: float, previous: float, skips: Skips, counted: float) -> float:
    """A heavy step can stretch an estimate past every loss, where no weighted mean of a frozen model's can be."""
    if current == previous:
        skips.low, skips.high = (
            (min(skips.low, current), max(skips.high, current)) if counted > 1 else (current, current)
        )
        skips.frozen_steps += 1
    return min(max(estimate, skips.low), skips.high) if skips.frozen_steps == counted else estimate


@inline
def stretched_about(estimate: float, stretch: float, loss: float) -> float:
    return estimate + stretch * (loss - estimate) if stretch != 1 else loss


@inline
def stretched(
    current: float, previous: float, stretch: float, estimate: float, skips: Skips, counted: float
) -> tuple[float, float]:
    """The losses of the `counted`-th step whose weight is above 0."""
    current, previous = stretched_about(estimate, stretch, current), stretched_about(estimate, stretch, previous)
    if skips.gaps:
        # A step of weight 0 leaves the update before it unmeasured, so the measured ones must stand for those too.
        # The first ratio is right for a model that such steps leave alone, and the second for one that they train.
        updates = min(counted / max(1.0, counted - skips.gaps), (counted + skips.steps) / counted)
        previous = current - updates * (current - previous)
    return current, previous


# The ledgers, the sinks, and the kernel that feeds them.

TILE = 256  # rows at a time, so that each stage finds the last one's results in the first-level cache
MAX_COLUMNS = 8

# Where each row starts in a tile of anchors: for each step, the two anchors' losses and the number of the newer one.
NEWER, OLDER, SNAPSHOTS, ANCHORS_SIZE = range(0, 4 * TILE, TILE)

# An estimator's ledger: its steps, their total weight, and then its last step as it would be recorded.
STEPS, WEIGHT, CURRENT, PREVIOUS, ESTIMATE = range(5)
LEDGER_SIZE = ESTIMATE + MAX_COLUMNS


class Sink(Record):
    """One estimator as the loop sees it. The first seven fields are addresses."""

    kernel: int
    state: int
    memory: int
    ledger: int
    skips: int
    verdict: int  # of a number that is 0 until the estimator halts; 0 if it never does
    records: int  # rows of `capacity` values: current, previous, then the estimator's columns
    memory_size: int
    columns: int
    takes: int  # STRETCHED, WEIGHTED or EVERY_STEP
    is_anchored: int  # if so, its kernel is given the tile of anchors in place of its memory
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
    one_step: np.ndarray  # its stretched losses, and how many steps of the stream it covers
    anchors: np.ndarray  # if an estimator takes them: a tile of anchors, and then room for one stretched step's
    skips: Records[Skips]  # only its type is used


class Outlet(NamedTuple):
    """Where a loop sends its losses: the addresses of `feed` and of some bound `Sinks`."""

    feed: int
    sinks: int
    anchors: int = 0  # if it is not 0, a tile of anchors must be at this address, and `feed` takes one tile at most


def make_sinks(count: int, low: float, high: float, anchored: bool = False) -> Bound[Sinks]:
    out = padded(MAX_COLUMNS * TILE).reshape(MAX_COLUMNS, TILE)
    table, ones, anchors = Sink.many(count), np.ones(TILE), np.zeros(2 * ANCHORS_SIZE if anchored else 0)
    return Bound(Sinks(table, float(low), float(high), out, ones, np.zeros(3), anchors, Skips.new()))


_NO_SINKS = make_sinks(0, -LARGEST, LARGEST)


@functools.cache
def feed_kernel() -> Compiled:
    return compiled(feed, _NO_SINKS, NOTHING, NOTHING, NOTHING)


def outlet_to(sinks: Bound[Sinks] = _NO_SINKS) -> Outlet:
    """By default, one that drops the losses."""
    anchors = sinks.value.anchors
    return Outlet(feed_kernel().address, int(sinks), anchors.ctypes.data if len(anchors) else 0)


def feed(bound: Bound[Sinks], current: np.ndarray, previous: np.ndarray, weight: np.ndarray) -> int:
    """Feed loss pairs up to the first out of range, or to a halt, and return how many. `weight` may be empty."""
    sinks, first = unbind(bound), signed(0)
    while first < len(current):
        size = min(TILE, len(current) - first)
        a, p = part(current, first, size), part(previous, first, size)
        w = part(weight, first, size) if len(weight) else part(sinks.ones, 0, size)
        good = count_in_range(a, p, sinks.low, sinks.high)
        for j in range(len(sinks.table)):
            if good:
                good = _advance(sinks, sinks.table[j], part(a, 0, good), p, w, len(weight) > 0)
        first += good
        if good < size:
            break
    return first


@inline
def count_in_range(a: np.ndarray, p: np.ndarray, low: float, high: float) -> int:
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
    """Give one estimator these steps, in runs that it can take alike, and return how many it took."""
    ledger, memory = floats_at(sink.ledger, LEDGER_SIZE), floats_at(sink.memory, sink.memory_size)
    skips, done = record_at(sink.skips, sinks.skips), 0
    while done < len(a) and not (sink.verdict and floats_at(sink.verdict, 1)[0]):
        is_skipped, size = w[done] == 0 and sink.takes != EVERY_STEP, len(a) - done
        if is_skipped or (weighted and sink.takes == WEIGHTED):
            size = _run_length(part(w, done, size))
        current, previous, weight = part(a, done, size), part(p, done, size), part(w, done, size)
        if is_skipped:
            skips.steps, skips.latest = skips.steps + size, skips.latest + size
            for c in range(sink.columns):
                for i in range(size):
                    sinks.out[c, i] = ledger[ESTIMATE + c]
        else:
            if sink.is_anchored:
                memory = part(sinks.anchors, done, ANCHORS_SIZE)
            is_stretched = sink.takes == STRETCHED and (weighted or skips.steps > 0)
            if is_stretched:
                stretch = _stretch(sinks.one_step, ledger, skips, current[0], previous[0], weight[0])
                if sink.is_anchored:
                    plain, memory = memory, part(sinks.anchors, ANCHORS_SIZE, ANCHORS_SIZE)
                    memory[NEWER] = stretched_about(ledger[ESTIMATE], stretch, plain[NEWER])
                    memory[OLDER] = stretched_about(ledger[ESTIMATE], stretch, plain[OLDER])
                    memory[SNAPSHOTS] = plain[SNAPSHOTS]
                current, previous, weight = (
                    part(sinks.one_step, 0, 1),
                    part(sinks.one_step, 1, 1),
                    part(sinks.one_step, 2, 1),
                )
            size = call(sink.kernel, (pointer(sink.state), memory, current, previous, weight, sinks.out))
            if not size:
                break
            if is_stretched:
                sinks.out[0, 0] = within_range(
                    sinks.out[0, 0], a[done], p[done], skips, ledger[STEPS] + 1 - skips.steps
                )
        _record(sink, ledger, part(a, done, size), part(p, done, size), sinks.out)
        for i in range(done, done + size if weighted else done):
            ledger[WEIGHT] += w[i]
        ledger[WEIGHT] += 0 if weighted else size
        done += size
    return done


@inline
def _run_length(weights: np.ndarray) -> int:
    """How many of the first weights are all zero, or all above it."""
    size = 1
    while size < len(weights) and (weights[size] == 0) == (weights[0] == 0):
        size += 1
    return size


@inline
def _stretch(
    out: np.ndarray, ledger: np.ndarray, skips: Skips, current: float, previous: float, weight: float
) -> float:
    counted = ledger[STEPS] + 1 - skips.steps
    stretch = weight * counted / (ledger[WEIGHT] + weight) if counted > 1 else 1.0
    skips.gaps += skips.latest > 0 and counted > 1 and not skips.hide_no_update
    out[0], out[1] = stretched(current, previous, stretch, ledger[ESTIMATE], skips, counted)
    out[2], skips.latest = 1 + skips.latest, 0.0
    return stretch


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
