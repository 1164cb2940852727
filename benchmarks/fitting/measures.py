"""Running the library's own kernels with any constants, and measuring the result against the true loss."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from benchmarks.known_truth import Runs, snapshots_before
from oeuvre_fast._core.records import Records
from oeuvre_fast._jit.cache import specialise
from oeuvre_fast._jit.compose import inline
from oeuvre_fast._jit.pointers import copy_bytes, part, signed
from oeuvre_fast.estimators import _anchored_kernel as anchored
from oeuvre_fast.estimators import _blend_kernel as blend
from oeuvre_fast.estimators._anchored_kernel import AnchoredState
from oeuvre_fast.estimators._kalman import Tuning
from oeuvre_fast.kernels._feed import ANCHORS_SIZE, MAX_COLUMNS, NEWER, OLDER, SNAPSHOTS, TILE

MEASURES = "whole", "second half", "misses", "soft misses", "half-width", "bias"
WHOLE, SECOND_HALF, MISSES, SOFT_MISSES, HALF_WIDTH, BIAS = range(len(MEASURES))
BURN_IN = 50  # the first errors are large whatever the constants are
_EVERY, _Z = 20, 1.96
_SOFTNESS = 0.15  # of the half-width: a smooth count of misses has a gradient


class Stream(NamedTuple):
    """A case's runs, as runs by steps."""

    current: np.ndarray
    previous: np.ndarray
    newer: np.ndarray
    older: np.ndarray
    truth: np.ndarray  # at every 20th step
    cuts: np.ndarray  # the steps at which the anchors change, and the last
    judged_from: int  # the interval's first step to count


def stream_of(runs: Runs, judged_from: float) -> Stream:
    steps = runs.truth.shape[1]
    truth = runs.truth if np.isnan(runs.truth).any() else np.where(np.arange(1, steps + 1) % _EVERY, np.nan, runs.truth)
    cuts = np.append(np.flatnonzero(np.diff(snapshots_before(steps))) + 1, steps)
    columns = runs.current, runs.previous, runs.newer, runs.older, truth[:, _EVERY - 1 :: _EVERY]
    return Stream(*map(np.ascontiguousarray, columns), cuts, int(judged_from * steps))


@inline
def _measure_tile(stream: Stream, run: int, first: int, size: int, out: np.ndarray, sums: np.ndarray) -> None:
    """`sums` has each measure's sum, and then its count."""
    for step in range(first + (-first - 1) % _EVERY, first + size, _EVERY):
        truth, i = stream.truth[run, step // _EVERY], step - first
        if step < BURN_IN or not truth > 0:
            continue
        error, variance = out[blend.ESTIMATE, i] - truth, out[blend.VARIANCE, i]
        below, above = _Z * np.sqrt(variance), _Z * np.sqrt(variance + out[blend.MORE_ABOVE, i])
        reach = error / below if error > 0 else -error / above
        is_late, is_judged = 2 * step >= stream.cuts[-1], step >= stream.judged_from
        values = error**2, error**2, 1.0 * (reach > 1), 1 / (1 + np.exp((1 - reach) / _SOFTNESS))
        counts = True, is_late, is_judged, is_judged, is_late and variance < np.inf, True
        for measure, value in enumerate((*values, np.log((below + above) / (2 * truth)), error / truth)):
            if counts[measure]:
                sums[0, measure] += value
                sums[1, measure] += 1


def _run(
    s: AnchoredState,
    tunings: Records[Tuning],
    has_anchors: bool,
    stream: Stream,
    run: int,
    anchors: np.ndarray,
    out: np.ndarray,
    sums: np.ndarray,
) -> None:
    first, steps = signed(0), stream.cuts[-1]
    for number, cut in enumerate(stream.cuts):
        while first < cut:
            size, start = min(TILE, cut - first), run * steps + first
            current, previous = part(stream.current, start, size), part(stream.previous, start, size)
            if has_anchors:
                copy_bytes(anchors.ctypes.data + 8 * NEWER, stream.newer.ctypes.data + 8 * start, 8 * size)
                copy_bytes(anchors.ctypes.data + 8 * OLDER, stream.older.ctypes.data + 8 * start, 8 * size)
                anchors[SNAPSHOTS] = number
                size = anchored.update(s, tunings, anchors, current, previous, out)
            else:
                size = blend.update_with(s.blend, tunings, current, previous, out)
            _measure_tile(stream, run, first, size, out, sums)
            first += size


@functools.cache
def _kernel() -> Callable[..., None]:
    table = np.empty((2, 2))
    stream = Stream(table, table, table, table, table, np.empty(2, np.int64), 0)
    return specialise(_run, AnchoredState.new()[0], Tuning.many(2), True, stream, 0, np.empty(2), table, table)


def measure(tunings: np.ndarray, has_anchors: bool, streams: list[Stream], runs: np.ndarray) -> np.ndarray:
    """Each measure of one run of each stream. The errors are root mean squares, and the half-width is a logarithm."""
    kernel, states, sums = _kernel(), AnchoredState.many(len(streams)), np.zeros((len(streams), 2, len(MEASURES)))
    anchors, out = np.zeros(ANCHORS_SIZE), np.zeros((MAX_COLUMNS, TILE))
    for i, stream in enumerate(streams):
        kernel(states[i], tunings, has_anchors, stream, int(runs[i]) % len(stream.truth), anchors, out, sums[i])
    means = sums[:, 0] / np.maximum(sums[:, 1], 1)
    means[:, :MISSES] **= 0.5
    return means
