"""Running one block of seeds, in whichever thread or process."""

import functools
import threading
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from oeuvre_fast._core.component import clone
from oeuvre_fast._core.limits import LARGEST
from oeuvre_fast._inputs.columns import NOTHING
from oeuvre_fast._inputs.rows import DenseRows
from oeuvre_fast._jit.binding import Bound
from oeuvre_fast._jit.cache import specialise
from oeuvre_fast.estimators._base import Estimator
from oeuvre_fast.estimators._intervals import error_rate
from oeuvre_fast.estimators._recorder import Recorder
from oeuvre_fast.evaluation._row_bounds import bounds_for
from oeuvre_fast.kernels._loop import Parts, make_tile
from oeuvre_fast.studies._plan import Cell, Plan
from oeuvre_fast.studies._runs import TRUE_LOSS, Runs, run_seeds
from oeuvre_fast.studies._tally import no_sums, tally
from oeuvre_fast.studies.streams._bounded import require_within
from oeuvre_fast.studies.streams._contracts import NO_TRUTH

_preparing = threading.Lock()  # or each thread would compile the same kernels


class Outcome(NamedTuple):
    """What some runs of one cell gave."""

    sums: np.ndarray  # what `tally` makes of each estimator, and last of the true loss
    diverged: np.ndarray  # rows of seed and step


def no_outcome(plan: Plan, cell: Cell) -> Outcome:
    return Outcome(no_sums(len(cell.estimators) + 1, plan.points), np.empty((0, 2), np.int64))


def run_block(plan: Plan, index: int, seeds: range, cancelled: np.ndarray | None = None) -> Outcome:
    """Run these seeds of one cell. Once `cancelled` is set, it soon returns, with nothing of use."""
    cell, count = plan.cells[index], len(seeds)
    with _preparing:
        learner, estimators = clone(cell.learner), [clone(estimator) for estimator in cell.estimators]
        stream, engine = cell.stream._engine, learner._engine
        stream_kernel = stream.build(plan.steps, engine)  # this settles the classes, which the model's shape needs
        model, batch = learner._build(engine.shape_for(stream.width)), engine.traits.batch
        recorder = Recorder(estimators, plan.every, plan.max_loss).start(count * plan.steps)
        recorder.prepare(plan.steps, weighted=False)

        state = [*_arrays_in(model), *(array for one in estimators for array in one._engine.arrays().values())]
        at_first = [array.copy(order="K") for array in state]
        runs = Runs(
            seeds=np.array(seeds, dtype=np.int64),
            every=plan.every,
            resets=np.array([(a.ctypes.data, b.ctypes.data, a.nbytes) for a, b in zip(state, at_first, strict=True)]),
            cancelled=np.zeros(1) if cancelled is None else cancelled,
            probe_values=np.empty(stream.probe_count),
            truth=np.zeros((count, plan.points)),
            failed_at=np.zeros(count, np.int64),
            failed_losses=np.full((count, 3), np.nan),
        )
        tile = make_tile(batch)
        capacity = batch + len(tile.current)
        rows, targets = DenseRows(np.zeros((capacity, stream.width))), np.zeros(capacity)
        parts = Bound(Parts(model, engine.loss.kernel, engine.metric.kernel, tile))
        args = parts, stream_kernel, runs, rows, targets, recorder.outlet, recorder.sinks.value
        run, add_up = specialise(run_seeds, *args), _tally()
    if bounds := bounds_for(estimators, learner, engine.metric):
        require_within(bounds, stream_kernel, seeds, plan.steps, cell.name)
    run(*args)

    _check_failures(plan, cell, runs, recorder, stream.why_no_truth)
    sums = no_outcome(plan, cell).sums
    for i, estimator in enumerate(estimators):
        columns = recorder.records()[i][2:, : runs.truth.size]
        add_up(sums[i], runs.truth, columns[0], _half_width(estimator, columns, plan.level), runs.failed_at)
    add_up(sums[-1], np.zeros_like(runs.truth), runs.truth.ravel(), NOTHING, runs.failed_at)
    return Outcome(sums, np.column_stack([runs.seeds, runs.failed_at])[runs.failed_at > 0])


def _arrays_in(kernel: object) -> Iterator[np.ndarray]:
    """All that a run can change. That takes in scratch arrays, which one that diverges may leave full of NaN."""
    if isinstance(kernel, tuple):
        for member in kernel:
            yield from _arrays_in(member)
    elif isinstance(kernel, np.ndarray) and kernel.flags.writeable:
        if not kernel.flags.forc:
            raise ValueError("a study resets a learner by copying its arrays, so each must be contiguous")
        yield kernel


@functools.cache
def _tally() -> Callable[..., None]:
    return specialise(tally, np.empty((2, 2, 2)), np.empty((2, 2)), NOTHING, NOTHING, np.empty(0, np.int64))


def _half_width(estimator: Estimator, columns: np.ndarray, level: float) -> np.ndarray:
    try:
        with np.errstate(all="ignore"):  # the records of a run that diverged are left unwritten
            half = estimator._half_width(columns, error_rate(level), False)
    except NotImplementedError:
        return NOTHING
    return np.array(np.broadcast_to(half, columns[0].shape), dtype=np.float64)


def _check_failures(plan: Plan, cell: Cell, runs: Runs, recorder: Recorder, why_no_truth: str) -> None:
    """Raise if a run was given up for any cause but divergence."""
    low, high = recorder.low, recorder.high
    for run in np.flatnonzero(runs.failed_at):
        losses = runs.failed_losses[run]
        place = f"{cell.name}, seed {runs.seeds[run]}, step {runs.failed_at[run]}"
        if losses[TRUE_LOSS] == NO_TRUTH:
            raise ValueError(f"{place}: {why_no_truth}")
        for loss in losses:
            if abs(loss) <= min(plan.max_loss, LARGEST) and not low <= loss <= high:
                raise ValueError(f"{place}: the loss is {loss:g}, outside loss_range ({low:g}, {high:g})")
