"""The kernels of a study: run many seeds through the fused loop, and add up how far each estimator was out."""

from typing import Any, NamedTuple

import numpy as np

from oeuvre_fast._core.limits import LARGEST
from oeuvre_fast._inputs.rows import DenseRows, Samples
from oeuvre_fast._jit.access import load, store
from oeuvre_fast._jit.binding import Bound, unbind
from oeuvre_fast._jit.compose import choose, inline, is_number
from oeuvre_fast._jit.lanes import WIDTH
from oeuvre_fast._jit.pointers import copy_bytes, part, signed
from oeuvre_fast._jit.rows import row_at
from oeuvre_fast.kernels._contracts import predict
from oeuvre_fast.kernels._feed import Outlet, Sinks
from oeuvre_fast.kernels._loop import Parts, fused_loop
from oeuvre_fast.kernels._scoring import finish_losses, keep_score, load_scores
from oeuvre_fast.studies.streams._base import begin, fill, set_probes, truth

# What is added up. For each there is a count, a sum and a sum of squares: at each recorded step, and then of each
# run's mean over all those steps and over their second half.
ERROR, ABSOLUTE, SQUARED, COVERED, SPAN = range(5)
MEASURES = 5
WHOLE_RUN, SECOND_HALF = -2, -1

inline(fused_loop)


class Runs(NamedTuple):
    """A run for each seed, and room for what they give."""

    seeds: np.ndarray
    every: int
    resets: np.ndarray  # rows of: the address of some state, that of its first value, and its size in bytes
    cancelled: np.ndarray  # another thread may set its one entry
    values: np.ndarray  # for the probes
    truth: np.ndarray  # runs by recorded steps
    failed_at: np.ndarray  # the step at which each run was given up, or 0
    failed_losses: np.ndarray  # runs by three: the current, previous and true loss there


def _number(score: Any) -> Any:
    """The score, if it is one number."""


choose(_number)(lambda score: (lambda score: score) if is_number(score) else lambda score: np.nan)


@inline
def _true_loss(learner: Any, metric: Any, stream: Any, step: int, values: np.ndarray) -> float:
    set_probes(stream, step)
    for i in range(len(values)):
        score = predict(learner, row_at(DenseRows(stream.probes), i))
        values[i] = keep_score(metric, score, stream.targets[i]) if len(stream.targets) else _number(score)
    for k in range(0, len(stream.targets), WIDTH):
        store(values, k, finish_losses(metric, load_scores(metric, values, k), load(stream.targets, k)))
    return truth(stream, step, values)


@inline
def _copy(target: np.ndarray, source: np.ndarray) -> None:
    for i in range(len(source)):
        target[np.uint64(i)] = source[np.uint64(i)]


def run_seeds(
    parts: Bound[Parts], stream: Any, runs: Runs, rows: DenseRows, targets: np.ndarray, outlet: Outlet, sinks: Sinks
) -> None:
    """`rows` and `targets` have room for a step and a tile. Each sink records every `runs.every` steps."""
    learner, _, metric, tile = unbind(parts)
    X, y, batch, points = rows.values, targets, tile.batch, runs.truth.shape[1]
    width, samples = X.shape[1], Samples(rows, y, part(y, 0, 0))
    for run in range(len(runs.seeds)):
        for k in range(len(runs.resets)):
            copy_bytes(runs.resets[k, 0], runs.resets[k, 1], runs.resets[k, 2])
        for k in range(len(sinks.table)):
            sinks.table[k].recorded = run * points
        begin(stream, runs.seeds[run])

        step, held = signed(0), signed(0)
        while step < points * runs.every:
            if runs.cancelled[0]:
                return
            size = min(len(tile.current), (runs.every - step % runs.every) * batch)
            fill(stream, step * batch, batch, part(X, held * width, size * width), part(y, held, size))
            reached = fused_loop(parts, samples, held, held + size, outlet)
            step += (reached - held) // batch
            if reached < held + size:
                runs.failed_at[run] = step + 1
                runs.failed_losses[run, 0], runs.failed_losses[run, 1] = tile.current[0], tile.previous[0]
                break
            _copy(part(X, 0, batch * width), part(X, (reached - batch) * width, batch * width))
            _copy(part(y, 0, batch), part(y, reached - batch, batch))
            held = batch

            if step % runs.every == 0:
                # The learner is one step behind, so it is just the model whose loss the estimators have estimated.
                true_loss = _true_loss(learner, metric, stream, step, runs.values)
                runs.truth[run, step // runs.every - 1] = true_loss
                if not -LARGEST <= true_loss <= sinks.high + 1e-9 * abs(sinks.high):
                    runs.failed_at[run], runs.failed_losses[run, 2] = step, true_loss
                    break


@inline
def _add(sums: np.ndarray, measure: int, place: int, x: float) -> None:
    sums[place, measure, 0] += 1.0
    sums[place, measure, 1] += x
    sums[place, measure, 2] += x * x


def tally(sums: np.ndarray, truth: np.ndarray, estimate: np.ndarray, half: np.ndarray, failed_at: np.ndarray) -> None:
    """Add up one estimator's runs, but for those that failed. Only finite half-widths count; `half` may be empty."""
    points = truth.shape[1]
    for run in range(len(truth)):
        if failed_at[run]:
            continue
        count = errors = absolutes = squares = intervals = hits = widths = 0.0
        for point in range(points - 1, -1, -1):
            i = run * points + point
            error = estimate[i] - truth[run, point]
            _add(sums, ERROR, point, error)
            _add(sums, ABSOLUTE, point, abs(error))
            _add(sums, SQUARED, point, error * error)
            count, errors, absolutes, squares = count + 1, errors + error, absolutes + abs(error), squares + error**2
            if len(half) and half[i] < np.inf:
                hit = 1.0 if abs(error) <= half[i] else 0.0
                _add(sums, COVERED, point, hit)
                _add(sums, SPAN, point, 2 * half[i])
                intervals, hits, widths = intervals + 1, hits + hit, widths + 2 * half[i]
            for place in range(points, points + 2):
                if point == (0 if place == points else points // 2):
                    _add(sums, ERROR, place, errors / count)
                    _add(sums, ABSOLUTE, place, absolutes / count)
                    _add(sums, SQUARED, place, squares / count)
                    if intervals:
                        _add(sums, COVERED, place, hits / intervals)
                        _add(sums, SPAN, place, widths / intervals)
