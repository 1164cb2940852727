"""The kernel that runs many seeds of a stream through the fused loop, and records the true loss."""

from typing import NamedTuple

import numpy as np

from oeuvre_fast._core.limits import LARGEST
from oeuvre_fast._inputs.rows import DenseRows, Samples
from oeuvre_fast._jit.access import load, store
from oeuvre_fast._jit.binding import Bound, unbind
from oeuvre_fast._jit.compose import choose, inline, is_number
from oeuvre_fast._jit.lanes import WIDTH
from oeuvre_fast._jit.pointers import call, copy_bytes, part, signed, unsigned
from oeuvre_fast._jit.rows import row_at
from oeuvre_fast.kernels._contracts import LearnerKernel, LossKernel, Score, predict
from oeuvre_fast.kernels._feed import Outlet, Sinks
from oeuvre_fast.kernels._loop import Parts, fused_loop
from oeuvre_fast.kernels._scoring import finish_losses, keep_score, load_scores
from oeuvre_fast.studies.streams._contracts import StreamKernel, begin, fill, set_probes, truth

CURRENT_LOSS, PREVIOUS_LOSS, TRUE_LOSS = range(3)  # the columns of `failed_losses`
_ROUNDING = 1e-9  # a true loss is a mean, which rounding can put this far past the greatest loss

inline(fused_loop)


class Runs(NamedTuple):
    """A run for each seed, and room for what they give."""

    seeds: np.ndarray
    resets: np.ndarray  # rows of: the address of some state, that of its first value, and its size in bytes
    keeps: np.ndarray  # the same, but with the address of room for its last value in each run
    cancelled: np.ndarray  # another thread may set its one entry
    probe_values: np.ndarray  # the model's score or loss on each probe
    failed_at: np.ndarray  # the step at which each run was given up, or 0
    failed_losses: np.ndarray  # the losses at that step
    anchored_loop: int  # if an estimator takes anchors, the address of the loop that gives them
    anchors: int  # and of its first argument


class Stage(NamedTuple):
    """The steps that one call takes. Only a lone run can go on from an earlier stage."""

    taken: int  # steps before it
    stops: np.ndarray  # the steps at which to record
    truth: np.ndarray  # runs by stops


def _number(score: Score) -> Score:
    """The score, if it is one number."""


choose(_number)(lambda score: (lambda score: score) if is_number(score) else lambda score: np.nan)


@inline
def _true_loss(
    learner: LearnerKernel, metric: LossKernel, stream: StreamKernel, step: int, values: np.ndarray
) -> float:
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
        target[unsigned(i)] = source[unsigned(i)]


def run_seeds(
    parts: Bound[Parts],
    stream: StreamKernel,
    runs: Runs,
    stage: Stage,
    rows: DenseRows,
    targets: np.ndarray,
    outlet: Outlet,
    sinks: Sinks,
) -> None:
    """`rows` and `targets` have room for a step and a tile, and begin with the last step of any earlier stage."""
    learner, _, metric, tile = unbind(parts)
    X, y, batch, stops = rows.values, targets, tile.batch, stage.stops
    width, samples = X.shape[1], Samples(rows, y, part(y, 0, 0))
    for run in range(len(runs.seeds)):
        if not stage.taken:
            for k in range(len(runs.resets)):
                copy_bytes(runs.resets[k, 0], runs.resets[k, 1], runs.resets[k, 2])
            begin(stream, runs.seeds[run])

        step, point = stage.taken, signed(0)
        while point < len(stops):
            if runs.cancelled[0]:
                return
            for k in range(len(sinks.table)):  # a sink records multiples of `every`, and the first is the next stop
                sinks.table[k].every, sinks.table[k].recorded = stops[point], run * len(stops) + point
            held, fresh = min(step, 1) * batch, min(len(tile.current), (stops[point] - step) * batch)
            fill(stream, step * batch, batch, part(X, held * width, fresh * width), part(y, held, fresh))
            if runs.anchored_loop:
                reached = call(runs.anchored_loop, (runs.anchors, samples, held, held + fresh, outlet))
            else:
                reached = fused_loop(parts, samples, held, held + fresh, outlet)
            step += (reached - held) // batch
            if reached < held + fresh:
                runs.failed_at[run] = step + 1
                runs.failed_losses[run, CURRENT_LOSS] = tile.current[0]
                runs.failed_losses[run, PREVIOUS_LOSS] = tile.previous[0]
                break
            _copy(part(X, 0, batch * width), part(X, (reached - batch) * width, batch * width))
            _copy(part(y, 0, batch), part(y, reached - batch, batch))

            if step == stops[point]:
                # The learner is one step behind, so it is just the model whose loss the estimators have estimated.
                true_loss = stage.truth[run, point] = _true_loss(learner, metric, stream, step, runs.probe_values)
                point += 1
                if not -LARGEST <= true_loss <= sinks.high + _ROUNDING * abs(sinks.high):
                    runs.failed_at[run], runs.failed_losses[run, TRUE_LOSS] = step, true_loss
                    break

        for k in range(len(runs.keeps)):
            copy_bytes(runs.keeps[k, 1] + run * runs.keeps[k, 2], runs.keeps[k, 0], runs.keeps[k, 2])
