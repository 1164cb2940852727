"""`Recorder`: connects estimators to the compiled loop, and gathers their traces."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from oeuvre_fast._core.limits import LARGEST, UNBOUNDED, Range
from oeuvre_fast._core.locking import Locks
from oeuvre_fast._inputs.columns import NOTHING, Column
from oeuvre_fast._jit.binding import address
from oeuvre_fast._jit.compose import is_built_in
from oeuvre_fast.estimators._trace import Trace
from oeuvre_fast.kernels._feed import CURRENT, STEPS, Sink, feed_kernel, make_sinks, outlet_to

if TYPE_CHECKING:
    from oeuvre_fast.estimators._base import Estimator

CHUNK = 1 << 17  # steps in one call of a kernel, which Ctrl-C must wait for

# The fields of a `Sink` that change from call to call. Python sets a word far sooner than a record's field.
_MEMORY, _MEMORY_SIZE, _RECORDS, _CAPACITY, _RECORDED = map(
    (Sink.dtype.names or ()).index, ["memory", "memory_size", "records", "capacity", "recorded"]
)


class _Connection:
    """One estimator, and its entry in the table of sinks."""

    def __init__(self, estimator: "Estimator", sink: np.ndarray, every: int) -> None:
        self.estimator, self.engine = estimator, estimator._engine
        engine = self.engine
        sink["kernel"], sink["state"], sink["ledger"] = engine.address, address(engine.state), address(engine.ledger)
        sink["skips"], sink["verdict"] = address(engine.skips), 0 if engine.verdict is None else address(engine.verdict)
        sink["columns"], sink["takes"], sink["every"] = engine.columns, engine.takes, every
        sink["is_anchored"] = engine.needs_anchors
        self.words = sink.view(np.int64).data
        self.last_step = engine.ledger[CURRENT : CURRENT + 2 + engine.columns]
        self.memory = self.records = NOTHING
        self.first = 0


class Recorder:
    """Records every `every`-th step, or none if that is 0. An estimator that halts must come first.

    For each call, hold its `locks` and `start` it. Put `prepare` before and `notify` after each use of `outlet`, and
    then take the `traces`.
    """

    def __init__(self, estimators: Sequence["Estimator"], every: int = 0, max_loss: float = LARGEST) -> None:
        self.estimators, self.every = estimators, every
        engines = [estimator._engine for estimator in estimators]
        self.low = max([-max_loss, *(engine.low for engine in engines)])
        self.high = min([max_loss, *(engine.high for engine in engines)])
        self.sinks = make_sinks(len(estimators), self.low, self.high, any(one.needs_anchors for one in engines))
        table = self.sinks.value.table
        self._connections = [_Connection(one, table[i : i + 1], every) for i, one in enumerate(estimators)]
        self.outlet = outlet_to(self.sinks)
        self.runs_users_code = not all(is_built_in(engine.kernel) for engine in engines)
        self.locks = Locks(estimators)

    def start(self, steps: int, known_range: Range = UNBOUNDED) -> "Recorder":
        """Make room to record this many more steps, of a loss that keeps to this range."""
        capacity = steps // self.every + 2
        for connection in self._connections:
            connection.first = connection.estimator.steps
            connection.engine.known_range = connection.engine.within_limits(known_range)
            connection.records = records = np.empty((len(connection.last_step), capacity))
            words = connection.words
            words[_RECORDS], words[_CAPACITY], words[_RECORDED] = address(records), capacity, 0
        return self

    def prepare(self, steps: int, weighted: bool) -> None:
        """Get ready for up to this many steps."""
        for connection in self._connections:
            connection.estimator._before(steps, weighted)
            if (memory := connection.engine.memory) is not connection.memory:
                connection.memory, words = memory, connection.words
                words[_MEMORY], words[_MEMORY_SIZE] = memory.ctypes.data, memory.size

    def notify(self) -> None:
        for estimator in self.estimators:
            estimator._after()

    @property
    def halted(self) -> bool:
        return bool(self._connections) and self._connections[0].engine.has_halted

    @contextlib.contextmanager
    def undoing(self) -> Iterator[None]:
        """A block that leaves the estimators as they were if it raises, which only users' code does."""
        arrays = [self.sinks.value.table, *(a for one in self._connections for a in one.engine.arrays().values())]
        copies = [array.copy() for array in arrays]
        try:
            yield
        except BaseException:
            for array, copy in zip(arrays, copies, strict=True):
                array[...] = copy
            raise

    def feed_quietly(self, current: np.ndarray, previous: np.ndarray, weight: np.ndarray) -> int:
        """Feed contiguous float64 columns of one length, and return how many steps were taken. Then `notify`."""
        self.prepare(len(current), len(weight) > 0)
        if not self.runs_users_code:
            return feed_kernel().run(self.sinks, current, previous, weight)
        with self.undoing():
            return feed_kernel().run(self.sinks, current, previous, weight)

    def feed(self, current: Column, previous: Column, weight: Column | None) -> None:
        """Feed a user's columns, until an estimator halts. At a value that cannot be used, raise `DataError`."""
        for estimator in self.estimators:
            estimator._check_two_columns()
        for start in range(0, current.length, CHUNK):
            stop = min(current.length, start + CHUNK)
            weights, error = (NOTHING, None) if weight is None else weight.checked(start, stop, low=0)
            stop = error.row if error else stop
            row = start + self.feed_quietly(current.floats(start, stop), previous.floats(start, stop), weights)
            self.notify()
            if self.halted:
                return
            if row < stop:
                column = previous if self.low <= current.floats(row, row + 1)[0] <= self.high else current
                error = column.error_at(row, self.low, self.high)
            if error:
                raise error

    def records(self) -> list[np.ndarray]:
        """Each estimator's room for records, whether written yet or not: current, previous, then its columns."""
        return [connection.records for connection in self._connections]

    def traces(self) -> list[Trace]:
        """What has been recorded since `start`, with the last step. The records are handed over."""
        traces, every = [], self.every
        for connection in self._connections:
            records, count, first = connection.records, connection.words[_RECORDED], connection.first
            if records is NOTHING:  # the call failed before it could start
                records, count, first = np.empty((len(connection.last_step), 0)), 0, connection.estimator.steps
            last = int(connection.engine.ledger[STEPS])
            if last > first and last % every:
                records[:, count] = connection.last_step
                count += 1
            traces.append(Trace(connection.estimator, records[:, :count], first, last, every))
            connection.records = NOTHING
        return traces
