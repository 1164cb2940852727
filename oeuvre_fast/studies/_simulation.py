"""Running and scoring one block of seeds, in whichever thread or process."""

import functools
import os
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import CancelledError
from typing import NamedTuple

import numpy as np

from oeuvre_fast._core.component import clone
from oeuvre_fast._core.errors import DataError
from oeuvre_fast._core.limits import LARGEST
from oeuvre_fast._inputs.columns import NOTHING
from oeuvre_fast._inputs.rows import DenseRows, RowBounds, Samples, no_samples
from oeuvre_fast._jit.cache import specialise
from oeuvre_fast._jit.compose import choose, inline, is_number
from oeuvre_fast._jit.lanes import WIDTH, load, store
from oeuvre_fast._jit.pointers import Bound, call, copy_bytes, part, signed, unbind, unsigned
from oeuvre_fast._jit.rows import row_at
from oeuvre_fast.estimators._base import Estimator, Recorder
from oeuvre_fast.evaluation._training import bounds_for
from oeuvre_fast.kernels._anchors import AnchoredLoop
from oeuvre_fast.kernels._contracts import LearnerKernel, LossKernel, Score, predict
from oeuvre_fast.kernels._feed import Outlet, Sinks
from oeuvre_fast.kernels._loop import Parts, fused_loop, make_tile
from oeuvre_fast.kernels._scoring import finish_losses, keep_score, load_scores
from oeuvre_fast.learners._lagged import Anchors
from oeuvre_fast.monitoring._monitor import Monitor
from oeuvre_fast.studies._measures import FINDINGS, Errors, Outcome, findings_of, means_of, without_interval
from oeuvre_fast.studies._plan import Cell, Plan
from oeuvre_fast.studies._sampling import NO_TRUTH, Sampler, draw_rows
from oeuvre_fast.studies._scoring import spans

_VALUES_AT_ONCE = 1 << 15  # of the rows that are held to a guarantee's bounds

_preparing = threading.Lock()  # or each thread would compile the same kernels
if hasattr(os, "register_at_fork"):  # a child lacks any thread that holds it
    os.register_at_fork(after_in_child=lambda: globals().update(_preparing=threading.Lock()))


def run_block(plan: Plan, index: int, seeds: range, cancelled: np.ndarray | None = None) -> Outcome:
    """Run these seeds of one cell. Once `cancelled` is set, it soon raises `CancelledError`."""
    cell = plan.cells[index]
    simulation = Simulation(plan, cell, seeds, np.zeros(1) if cancelled is None else cancelled)
    scorers = [_Scorer(plan, estimator) for estimator in simulation.estimators]
    measured, stops, size, true_losses = plan.measured_steps(cell), plan.stops(cell), plan.stops_at_once(cell), []
    for first in range(0, len(stops), size):
        stage = np.array(stops[first : first + size], np.int64)
        truth, columns = simulation.advance(stage)
        if not len(truth):
            return Outcome(simulation.diverged(), [], NOTHING, NOTHING)
        is_measured = np.isin(stage, measured)
        true_losses.append(without_interval(_only(is_measured, truth)))
        for scorer, own_columns in zip(scorers, columns, strict=True):
            scorer.add(truth, own_columns, is_measured)

    findings = np.full((len(truth), len(scorers), len(FINDINGS)), np.nan)
    for i, scorer in enumerate(scorers):
        for name, values in (scorer.findings() | simulation.findings(i)).items():
            findings[:, i, FINDINGS.index(name)] = values
    errors = [_joined(stages) for stages in (*(scorer.stages for scorer in scorers), true_losses)]
    means, is_scored = means_of(errors, spans(measured)), np.isin(measured, plan.scored_steps())
    errors = [Errors(*(_only(is_scored, part) if part.size else part for part in one)) for one in errors]
    return Outcome(simulation.diverged(), errors, means, findings)


class _Scorer:
    """Compares one estimator with the true loss, stage by stage."""

    def __init__(self, plan: Plan, estimator: Estimator) -> None:
        self._estimator, self._level = estimator, plan.level
        self._anytime = "anytime_miss" in findings_of(estimator, plan.anytime)
        self._ever_wrong, self._last_width = np.zeros(1, bool), np.zeros(1)
        self.stages: list[Errors] = []

    def add(self, truth: np.ndarray, columns: np.ndarray, is_measured: np.ndarray) -> None:
        if self._anytime:
            covered, width = self._intervals(truth, columns, anytime=True)
            self._ever_wrong, self._last_width = self._ever_wrong | ~covered.all(axis=1), width[:, -1]
        truth, columns = _only(is_measured, truth), _only(is_measured, columns)
        if self._estimator.traits.has_interval:
            self.stages.append(Errors(columns[0] - truth, *self._intervals(truth, columns, anytime=False)))
        else:
            self.stages.append(without_interval(columns[0] - truth))

    def findings(self) -> dict[str, np.ndarray]:
        width = np.where(self._last_width < np.inf, self._last_width, np.nan)
        return {"anytime_miss": self._ever_wrong, "anytime_width": width} if self._anytime else {}

    def _intervals(self, truth: np.ndarray, columns: np.ndarray, anytime: bool) -> tuple[np.ndarray, np.ndarray]:
        """Whether each holds the truth, and its width."""
        with np.errstate(all="ignore"):  # a run may be far on its way to diverging
            ends = self._estimator._bounds(columns.reshape(len(columns), -1), self._level, anytime)
            lower, upper = (end.reshape(truth.shape) for end in ends)
            return (lower <= truth) & (truth <= upper), upper - lower


def _only(steps: np.ndarray, values: np.ndarray) -> np.ndarray:
    return values if steps.all() else values.compress(steps, axis=-1)


def _joined(stages: list[Errors]) -> Errors:
    return stages[0] if len(stages) == 1 else Errors(*map(np.hstack, zip(*stages, strict=True)))


class Simulation:
    """A run for each seed. What it gives leaves out the runs that have diverged."""

    def __init__(self, plan: Plan, cell: Cell, seeds: range, cancelled: np.ndarray) -> None:
        self._plan, self._cell, self._taken, count = plan, cell, 0, len(seeds)
        with _preparing:
            learner, self.estimators = clone(cell.learner), [clone(estimator) for estimator in cell.estimators]
            engine, traits = learner._engine, learner.traits
            self._stream = cell.stream._sampler(plan.steps, engine)  # it settles the classes, which the model needs
            probes, width = self._stream.source.probes.shape
            build = functools.partial(engine.build, engine.shape_for(width))
            model, batch = build(), traits.batch
            self._recorder = Recorder(self.estimators, 1, plan.max_loss)
            self._recorder.start(count * min(len(plan.stops(cell)), plan.stops_at_once(cell)))
            self._recorder.prepare(plan.steps, weighted=False)
            tile = make_tile(batch)
            self._parts = Bound(Parts(model, traits.loss.kernel, traits.metric.kernel, tile))
            self._anchors: Bound[AnchoredLoop] | None = None
            if self._recorder.outlet.anchors:
                anchors = Anchors(model, build, 0, batch)
                loop, self._anchors = anchors.loop(self._parts, no_samples(1, False, np.float64), checks_rows=False)
        if bounds := bounds_for(self.estimators, learner, traits.metric):
            _require_within(bounds, self._stream, seeds, plan.steps, cell.name)

        state = [*_arrays_in(model), *self._recorder.arrays()]
        state += _arrays_in(self._anchors.value.anchors) if self._anchors else ()
        self._resets = [(array, array.copy(order="K")) for array in state]  # the kernel has only their addresses
        sources = {i: found for i, one in enumerate(self.estimators) if (found := _evidence_in(one)) is not None}
        self._evidence = {i: np.zeros((count, source.size)) for i, source in sources.items()}
        self._runs = Runs(
            seeds=np.array(seeds, dtype=np.int64),
            resets=_addresses(self._resets),
            keeps=_addresses(zip(sources.values(), self._evidence.values(), strict=True)),
            cancelled=cancelled,
            probe_values=np.empty(probes),
            failed_at=np.zeros(count, np.int64),
            failed_losses=np.full((count, 3), np.nan),
            anchored_loop=loop.address if self._anchors else 0,
            anchors=int(self._anchors or 0),
        )
        capacity = batch + len(tile.current)
        self._rows = DenseRows(np.zeros((capacity, width))), np.zeros(capacity)

    def advance(self, stops: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
        """Go on to the last of these steps. Give the true loss, and each estimator's columns, by run and stop."""
        recorder, truth = self._recorder, np.zeros((len(self._runs.seeds), len(stops)))
        stage = Stage(self._taken, stops, truth)
        args = self._parts, self._stream, self._runs, stage, *self._rows, recorder.outlet, recorder.sinks.value
        with _preparing:
            run = specialise(run_seeds, *args)
        run(*args)
        if self._runs.cancelled[0]:
            raise CancelledError
        self._check_failures()
        self._taken, sound = int(stops[-1]), self._sound
        columns = [records[2:, : truth.size].reshape(-1, *truth.shape) for records in recorder.records()]
        return truth[sound], [one[:, sound] for one in columns]

    def findings(self, index: int) -> dict[str, np.ndarray]:
        """What the state of this estimator showed at the end of each run. NaN is none."""
        if index not in self._evidence:
            return {}
        evidence, steps = self._evidence[index][self._sound], self._plan.steps
        if not isinstance(self.estimators[index], Monitor):
            return {"breached": evidence[:, 0] != 0}
        (alerts, first_step), change = evidence.T, min(self._cell.stream._changes(steps), default=np.inf)
        first_alert = np.where(alerts > 0, first_step, np.inf)
        false_alarm = first_alert < change
        # After a false alarm the monitor may still be in that episode, so such a run says nothing of its delay.
        detected = np.where(false_alarm | (change > steps), np.nan, first_alert <= steps)
        with np.errstate(invalid="ignore"):
            delay = np.where(detected == 1, first_alert - change + 1, np.nan)
        return {"false_alarm": false_alarm, "detected": detected, "delay": delay}

    def diverged(self) -> np.ndarray:
        """Rows of seed and step."""
        return np.column_stack([self._runs.seeds, self._runs.failed_at])[self._runs.failed_at > 0]

    @property
    def _sound(self) -> np.ndarray | slice:
        return self._runs.failed_at == 0 if self._runs.failed_at.any() else slice(None)  # a slice copies nothing

    def _check_failures(self) -> None:
        """Raise if a run was given up for any cause but divergence."""
        runs, low, high = self._runs, self._recorder.low, self._recorder.high
        for run in np.flatnonzero(runs.failed_at):
            losses = runs.failed_losses[run]
            place = f"{self._cell.name}, seed {runs.seeds[run]}, step {runs.failed_at[run]}"
            if losses[TRUE_LOSS] == NO_TRUTH:
                raise ValueError(f"{place}: {self._cell.stream._why_no_truth}")
            for loss in losses:
                if abs(loss) <= min(self._plan.max_loss, LARGEST) and not low <= loss <= high:
                    raise ValueError(f"{place}: the loss is {loss:g}, outside loss_range ({low:g}, {high:g})")


def _evidence_in(estimator: Estimator) -> np.ndarray | None:
    """The part of its state that its findings need from the end of each run."""
    if isinstance(estimator, Monitor):
        return estimator._engine.memory[:2]  # its log begins with the number of alerts, and the step of the first
    return estimator._engine.state["first_breach"] if "breached" in findings_of(estimator, anytime=False) else None


def _require_within(bounds: RowBounds, stream: Sampler, seeds: Iterable[int], steps: int, place: str) -> None:
    """Raise `DataError` at the first row of these runs that is beyond the bounds. A step is one row.

    The rows are drawn once more for this, so that a study with no guarantee pays nothing in its loop.
    """
    width = stream.source.probes.shape[1]
    size = max(1, _VALUES_AT_ONCE // width)
    X, y = np.empty((size, width)), np.empty(size)
    draw = specialise(draw_rows, stream, 0, 0, 1, X.reshape(-1), y)
    for seed in seeds:
        for first in range(0, steps, size):
            count = min(size, steps - first)
            draw(stream, seed, first, 1, X[:count].reshape(-1), y[:count])
            if error := bounds.error_in(DenseRows(X), y[:count], first):
                raise DataError(f"{error.cause} ({place}, seed {seed})", error.row)


def _addresses(pairs: Iterable[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """Rows of the two arrays' addresses, and the bytes in the first."""
    return np.array([(a.ctypes.data, b.ctypes.data, a.nbytes) for a, b in pairs], np.int64).reshape(-1, 3)


def _arrays_in(kernel: object) -> Iterator[np.ndarray]:
    """All that a run can change. That takes in scratch arrays, which one that diverges may leave full of NaN."""
    if isinstance(kernel, tuple):
        for member in kernel:
            yield from _arrays_in(member)
    elif isinstance(kernel, np.ndarray) and kernel.flags.writeable:
        if not kernel.flags.forc:
            raise ValueError("a study resets a learner by copying its arrays, so each must be contiguous")
        yield kernel


# The kernel, which runs many seeds of a stream through the fused loop, and records the true loss.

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
def _true_loss(learner: LearnerKernel, metric: LossKernel, stream: Sampler, step: int, values: np.ndarray) -> float:
    source = stream.source
    call(stream.addresses.set_probes, (source, step))
    for i in range(len(values)):
        score = predict(learner, row_at(DenseRows(source.probes), i))
        values[i] = keep_score(metric, score, source.targets[i]) if len(source.targets) else _number(score)
    for k in range(0, len(source.targets), WIDTH):
        store(values, k, finish_losses(metric, load_scores(metric, values, k), load(source.targets, k)))
    call(stream.addresses.truth, (source, step, values))
    return source.run[0].true_loss


@inline
def _copy(target: np.ndarray, source: np.ndarray) -> None:
    for i in range(len(source)):
        target[unsigned(i)] = source[unsigned(i)]


def run_seeds(
    parts: Bound[Parts],
    stream: Sampler,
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
            call(stream.addresses.begin, (stream.source, runs.seeds[run]))

        step, point = stage.taken, signed(0)
        while point < len(stops):
            if runs.cancelled[0]:
                return
            for k in range(len(sinks.table)):  # a sink records multiples of `every`, and the first is the next stop
                sinks.table[k].every, sinks.table[k].recorded = stops[point], run * len(stops) + point
            held, fresh = min(step, 1) * batch, min(len(tile.current), (stops[point] - step) * batch)
            new_X, new_y = part(X, held * width, fresh * width), part(y, held, fresh)
            call(stream.addresses.fill, (stream.source, step * batch, batch, new_X, new_y))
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
