"""Driving the fused loop from Python: reading the data in chunks, and keeping the learner exact at any cut."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from oeuvre_fast._core.errors import DataError, DivergenceError
from oeuvre_fast._core.interrupts import uninterrupted
from oeuvre_fast._inputs import samples as runs
from oeuvre_fast._inputs.columns import NOTHING, Column
from oeuvre_fast._inputs.features import Features
from oeuvre_fast.estimators._recorder import Recorder, feed_address
from oeuvre_fast.evaluation._faults import blame_in_batch, take_until_raised
from oeuvre_fast.kernels._feed import LARGEST, Sinks
from oeuvre_fast.kernels._loop import Samples, fused_loop, make_tile
from oeuvre_fast.learners._base import Learner
from oeuvre_fast.learners._state import snapshot
from oeuvre_fast.losses import BINARY, NO_TARGET, Loss

_SMALL = 1 << 13  # values; copying this many costs less than a second call of the loop


class Data:
    """X, y and sample weights of one length."""

    def __init__(self, X: Any, y: Any, sample_weight: Any) -> None:
        self.features = Features(X)
        self.length = self.features.length
        self.y = None if y is None else Column("y", y, self.length)
        self.weight = None if sample_weight is None else Column("sample_weight", sample_weight, self.length)

    def spans(self, sparse: bool) -> Iterator[tuple[int, int]]:
        size = self.features.chunk_rows(sparse)
        return ((start, min(self.length, start + size)) for start in range(0, self.length, size))

    def read(self, learner: Learner, start: int, stop: int) -> tuple[Samples, DataError | None]:
        """These rows for this learner, up to the first that it cannot take, and the error for that one.

        Features that are not finite are left for the loop to find, which saves a pass over them.
        """
        rows, error = self.features.rows(start, stop, learner._sparse)
        if learner._batch > 1:  # the rows of an unfinished batch do not reach the loop in this call
            error = self.features.error_in(rows, start) or error
        weight, y = NOTHING, NOTHING
        if self.weight is not None:
            weight, found = self.weight.checked(start, error.row if error else stop, low=0)
            error = found or error
        end = error.row if error else stop
        if self.y is None:
            y, found = np.zeros(end - start), None
        elif learner._labels is None:
            y, found = self.y.checked(start, end)
        else:
            y, found = learner._labels.encode(self.y.raw(start, end), start)
        samples = runs.make_samples(rows, y, weight)
        return runs.cut(samples, 0, len(y)) if found or error else samples, found or error


class Training:
    """One learner's pass over some data, feeding a recorder's estimators."""

    _refused: Any  # the two losses at which the loop last stopped
    _aside = ""

    def __init__(self, learner: Learner, metric: Loss, data: Data, recorder: Recorder) -> None:
        if data.y is None and learner._loss.task != NO_TARGET:
            raise TypeError(f"y is missing: {type(learner).__name__} with the loss {learner._loss.name} needs targets")
        if data.y is not None and learner._loss.task == NO_TARGET:
            raise TypeError('y was given, so the rows are predictions and need a loss: Hedge(loss="squared"), say')
        self.learner, self.metric, self.data, self.recorder = learner, metric, data, recorder
        self._tile = make_tile(learner._batch)
        self._may_raise = learner._runs_users_code or metric._is_users or recorder.runs_users_code
        if metric._is_users and metric.task == BINARY:
            learner._labels.require_order()

    def run(self) -> None:
        """Take all the rows, unless an estimator halts or one is bad."""
        if self.data.length:
            self.learner._begin(self.data.features, self.data.y)
        for start, stop in self.data.spans(self.learner._sparse):
            if not self.run_chunk(start, stop):
                break

    def run_chunk(self, start: int, stop: int) -> bool:
        """Take these rows, and return whether to go on."""
        learner, recorder = self.learner, self.recorder
        known = None if learner._labels is None else list(learner._labels.known)
        error: Exception | None
        samples, error = self.data.read(learner, start, stop)
        if not learner._compiled:  # compile while Ctrl-C still works
            self._loop(samples, 0, 0, recorder.sinks)
        with uninterrupted():
            recorder.prepare(len(samples.y) // learner._batch + 1, len(samples.weight) > 0)
            taken, raised = (
                take_until_raised(learner, samples, self._take) if self._may_raise else (self._take(samples), None)
            )
            if taken < len(samples.y) and learner._batch > 1 and not (raised or recorder.halted):
                taken += self._take_within_batch(runs.cut(samples, taken, len(samples.y)))
            if taken < len(samples.y) and known is not None:
                learner._labels.known = known  # forget any label first met in the rows not taken
                self.data.read(learner, start, start + taken)
        if raised:
            raised.add_note(f"Raised at row {start + taken}. Learner and estimators have taken the rows before it.")
            error = raised
        elif taken < len(samples.y):
            error = None if recorder.halted else self._diagnose(runs.cut(samples, taken, taken + 1), start + taken)
        recorder.notify()
        if error and not recorder.halted:
            raise error
        return not recorder.halted

    def _take(self, samples: Samples) -> int:
        """Advance over the rows, and return how many were taken."""
        learner, count = self.learner, len(samples.y)
        held, batch = learner._held, learner._batch
        if not count:
            return 0
        if held is None:
            return self._advance(samples, 0, 0)
        # The loop wants the held rows just before the new ones. Copy only enough of those to get it started.
        head = count if samples.rows.values.size <= _SMALL else min(count, 2 * batch - len(held.y) % batch)
        joined = runs.join(held, runs.cut(samples, 0, head))
        taken = self._advance(joined, batch if learner._steps else 0, len(held.y)) - len(held.y)
        return taken if taken < head or head == count else self._advance(samples, head, head)

    def _take_within_batch(self, samples: Samples) -> int:
        """Of a batch that was refused, take the rows before the one at fault, and return how many."""
        sinks = self.recorder.sinks
        place, losses = blame_in_batch(self.learner, self.metric, samples, sinks.low, sinks.high)
        self._refused = self._refused if losses is None else losses
        self._aside = " in an earlier row that was waiting for its batch, and is now dropped" * (place < 0)
        return self._take(runs.cut(samples, 0, max(0, place)))

    def _advance(self, samples: Samples, start: int, least: int) -> int:
        """Run whole steps from row `start`, hold what is left, and return the row reached, or `least` if more."""
        learner, batch, count = self.learner, self.learner._batch, len(samples.y)
        stop = count - (count - start) % batch
        restore = snapshot(learner._kernel, samples.rows)
        try:
            with self.recorder.undoing(self._may_raise):
                reached = self._loop(samples, start, stop, self.recorder.sinks)
        except BaseException:  # a user's part has raised
            restore()
            raise
        if reached < stop:
            self._refused = self._tile.current[0], self._tile.previous[0]
            restore()
            self._loop(samples, start, reached, self.recorder.sinks._replace(table=self.recorder.sinks.table[:0]))
        end = count if reached == stop else max(reached, least)
        learner._steps += (reached - start) // batch
        learner._held = runs.join(runs.cut(samples, max(0, reached - batch), end)) if end else None
        learner._caught_up = None
        return end

    def _loop(self, samples: Samples, start: int, stop: int, sinks: Sinks) -> int:
        learner, metric = self.learner, self.metric._kernel
        args = learner._kernel, samples, start, stop, learner._loss._kernel, metric, self._tile, feed_address(), sinks
        return learner._call(fused_loop, samples.rows, *args, key=type(metric))

    def _diagnose(self, sample: Samples, row: int) -> Any:
        if error := self.data.features.error_in(sample.rows, row):
            return error
        low, high = self.recorder.sinks.low, self.recorder.sinks.high
        loss = next(float(loss) for loss in self._refused if not low <= loss <= high)
        if abs(loss) <= LARGEST:
            return DataError(f"the loss is {loss!r}{self._aside}, outside loss_range ({low:g}, {high:g})", row)
        cause = f"{type(self.learner).__name__} has diverged (its loss is {loss:.3g}{self._aside})"
        if self.metric._is_users:
            cause = f"either {self.metric.name} cannot score this row, or {cause}"
        return DivergenceError(f"{cause}; lower learning_rate, or scale the data with Standardised", row)
