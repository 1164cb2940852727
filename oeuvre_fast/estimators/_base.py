"""`Estimator`, the interface that every estimator shares; how losses reach its kernel; and the `Trace` that results."""

import contextlib
import copy
import functools
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np

from oeuvre_fast._core.component import Component, State
from oeuvre_fast._core.errors import DataError
from oeuvre_fast._core.limits import LARGEST, UNBOUNDED, Range
from oeuvre_fast._core.locking import Lock, Locks
from oeuvre_fast._core.records import quick_view, restore_array
from oeuvre_fast._core.settings import whole_number
from oeuvre_fast._display.plots import Band, plot_loss
from oeuvre_fast._display.tables import TextTable, as_html, with_interval
from oeuvre_fast._inputs.columns import NOTHING, UserColumn, UserData, as_float, describe
from oeuvre_fast._inputs.data import warn_if_misaligned
from oeuvre_fast._jit.cache import specialise
from oeuvre_fast._jit.compose import Function, is_built_in
from oeuvre_fast._jit.pointers import Bound, address, call, part, unbind
from oeuvre_fast.estimators._engine import EstimatorEngine
from oeuvre_fast.estimators._intervals import Margins, bounds, error_rate
from oeuvre_fast.kernels._feed import (
    CURRENT,
    ESTIMATE,
    NEWER,
    OLDER,
    SNAPSHOTS,
    STEPS,
    Outlet,
    Sink,
    feed_kernel,
    make_sinks,
    outlet_to,
)

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

_LARGEST_FLOAT32 = 1e38  # within this, even a float32 can be compared without overflow


class EstimatorTraits(NamedTuple):
    """What an estimator says of itself."""

    needs_previous: bool
    needs_anchors: bool
    has_interval: bool
    has_anytime_interval: bool
    halts: bool
    limits: Range = -LARGEST, LARGEST  # of the losses that it takes

    def require_two_columns(self) -> None:
        """Raise ValueError if the current and the previous loss are not enough."""
        if self.needs_anchors:
            raise ValueError(
                "anchored=True scores each sample on frozen copies of the model, so it cannot apply where there are "
                "only two columns of losses. Leave it out, or train through evaluate, OnlineModel or an adapter"
            )


class Estimator(Component):
    """Turns pairs of losses into an estimate of the current model's expected loss."""

    _buffer_size: ClassVar[int] = 4096  # steps that `update` holds back until a read; 0 where it must act at once
    _has_anytime_interval: ClassVar[bool] = False

    def _start(self, engine: EstimatorEngine) -> None:
        """Every subclass's constructor calls this."""
        self._engine, intervals = engine, (engine.columns > 1, self._has_anytime_interval)
        self.traits = EstimatorTraits(
            engine.needs_previous, engine.needs_anchors, *intervals, engine.verdict is not None
        )
        # The buffer's steps from `_fed` to `_written` wait for the kernel. Another thread may feed them so as to read
        # the estimate, so only `update` ever changes `_written`.
        self._fed = self._written = 0
        self._waiting_current: UserData = ()  # the first `update` makes these two memoryviews
        self._waiting_previous: UserData = ()
        self._quick_low = self._quick_high = 0.0  # and opens this range
        self._inbox: Inbox | None = None
        self._ledger = engine.ledger.data

    def _before(self, steps: int, weighted: bool) -> None:
        """Get ready for up to this many steps. It may replace the engine's memory, or refuse the weights."""
        if weighted:
            self._check_weights()

    def _after(self) -> None:
        """Act on what the kernel has just found: warn, or call back."""

    def _margins(self, columns: np.ndarray, alpha: float, anytime: bool) -> Margins:
        """For one whose kernel writes more than the estimate."""
        raise NotImplementedError

    def update(self, current: float, previous: UserData = None, weight: float | None = None) -> None:
        """Take one step: the losses of the current and of the previous model on a sample that neither has seen."""
        # A kernel call costs more than this whole method, so steps wait in a buffer until it is full or read.
        # Chained comparisons, or a keyword-only `weight`, would each add a tenth to the time.
        try:
            low, high = self._quick_low, self._quick_high
            if weight is None and low < current and current < high and low < previous and previous < high:
                i = self._written
                self._waiting_current[i] = current
                self._waiting_previous[i] = previous
                self._written = i + 1
                return
        except Exception:  # a full buffer, or a value that is no number
            pass
        self._lock.acquire()  # sooner than `with`
        try:
            self._update_checked(current, previous, weight)
        finally:
            self._lock.release()

    def update_many(
        self, current: UserData, previous: UserData = None, *, every: int = 1, sample_weight: UserData = None
    ) -> "Trace":
        """Take a step for each pair of losses, and return a trace of every `every`-th step and the last.

        Raises:
            ValueError: At a loss or weight that cannot be used. The steps before it are kept, and the error has
                `.row` and their `.trace`.
        """
        recorder = Recorder([self], whole_number("every", every))
        with self._lock:
            try:
                a = UserColumn("current", current)
                p = UserColumn("previous", self._or_current(previous, current), a.length)
                w = None if sample_weight is None else UserColumn("sample_weight", sample_weight, a.length)
                warn_if_misaligned(current, previous, sample_weight)
                recorder.start(a.length).feed(a, p, w)
            except DataError as error:
                error.trace = recorder.traces()[0]
                raise
            return recorder.traces()[0]

    @property
    def estimate(self) -> float:
        """The current model's expected loss, or NaN before any data."""
        if self._fed != self._written:
            self._flush()
        return self._ledger[ESTIMATE]

    @property
    def steps(self) -> int:
        """How many steps the estimator has taken."""
        if self._fed != self._written:
            self._flush()
        return int(self._ledger[STEPS])

    def interval(self, level: float = 0.95, *, anytime: bool = False) -> tuple[float, float]:
        """A confidence interval for the current loss, which is (-inf, inf) until the data can support one.

        It keeps to the loss's range where that is known: from `loss_range`, or from a learner's built-in metric.

        Args:
            level: The chance that the interval holds the true loss.
            anytime: Whether that chance is for all steps at once, so that you may look as often as you like and
                act on what you see. Otherwise it is for one step, chosen in advance.

        Raises:
            NotImplementedError: If this estimator has no such interval.
        """
        self._flush()
        engine = self._engine
        columns = engine.ledger[ESTIMATE : ESTIMATE + engine.columns, None].copy()  # another thread may be feeding
        lower, upper = self._bounds(columns, level, anytime, engine.known_range)
        return float(lower[0]), float(upper[0])

    def _bounds(
        self, columns: np.ndarray, level: float, anytime: bool, known_range: Range = UNBOUNDED
    ) -> tuple[np.ndarray, np.ndarray]:
        alpha, name = error_rate(level), type(self).__name__
        if not self.traits.has_interval:
            raise NotImplementedError(f"{name} has no interval; Oeuvre and BlendedOeuvre have")
        if anytime and not self.traits.has_anytime_interval:
            raise NotImplementedError(f"{name} has no interval for all steps at once; Oeuvre has")
        return bounds(columns[0], self._margins(columns, alpha, anytime), known_range)

    def _or_current(self, previous: UserData, current: UserData) -> UserData:
        if previous is None and self._engine.needs_previous:
            raise TypeError(f"{type(self).__name__} needs the previous model's loss as well as the current one's")
        return current if previous is None else previous

    def _update_anchored(
        self, current: float, previous: float, weight: float | None, anchors: tuple[float, float, int]
    ) -> None:
        """Take one step on checked losses. `anchors` has the newer one's loss, the older's, and the newer's number."""
        with self._lock:
            inbox = self._inbox or self._open_inbox()
            inbox.anchors[NEWER], inbox.anchors[OLDER], inbox.anchors[SNAPSHOTS] = anchors
            self._feed_at_once(inbox, current, previous, weight)

    def _feed_at_once(self, inbox: "Inbox", current: float, previous: float, weight: float | None) -> None:
        single, self._engine.known_range = inbox.single, self._engine.range_of_updates
        single[0], single[1], single[2] = current, previous, weight or 0.0
        inbox.feed(self._buffer_size, 1, weight is not None)
        self._after()

    def _update_checked(self, current: UserData, previous: UserData, weight: UserData) -> None:
        engine = self._engine
        if engine.needs_anchors:
            self.traits.require_two_columns()
        if previous is None:
            previous = self._or_current(previous, current) if engine.needs_previous else current
        if not (isinstance(current, float) and engine.low <= current <= engine.high):
            current = self._checked_loss("current", current)
        if not (isinstance(previous, float) and engine.low <= previous <= engine.high):
            previous = self._checked_loss("previous", previous)
        if weight is not None:
            weight = self._checked_weight("weight", weight)
        inbox = self._inbox or self._open_inbox()
        if weight is not None or not self._buffer_size:
            if self._fed != self._written:
                self._flush()
            return self._feed_at_once(inbox, current, previous, weight)
        if self._written == self._buffer_size:
            self._flush()
            self._fed = self._written = 0
        i = self._written
        inbox.current[i], inbox.previous[i], self._written = current, previous, i + 1

    def _open_inbox(self) -> "Inbox":
        self._inbox = inbox = Inbox(self, self._buffer_size, self._engine.needs_preparing)
        if self._buffer_size and not self._engine.needs_anchors:
            self._waiting_current, self._waiting_previous = inbox.current, inbox.previous
            self._quick_low = max(self._engine.low, -_LARGEST_FLOAT32)
            self._quick_high = min(self._engine.high, _LARGEST_FLOAT32)
        return inbox

    def _checked_loss(self, name: str, cell: object) -> float:
        return self._checked(name, cell, self._engine.low, self._engine.high)

    def _checked_weight(self, name: str, cell: object) -> float:
        self._check_weights()
        return self._checked(name, cell, 0, LARGEST)

    def _check_weights(self) -> None:
        """Raise ValueError if sample weights make no sense with these settings."""

    def _checked(self, name: str, cell: object, low: float, high: float) -> float:
        value = float(cell) if isinstance(cell, float) else as_float(cell)
        if not low <= value <= high:
            raise DataError(f"{name} {describe(cell, low, high)}", self.steps, Recorder([self], 1).traces()[0])
        return value

    def _flush(self) -> None:
        if self._fed == self._written:
            return
        self._lock.acquire()
        try:
            engine, start, stop = self._engine, self._fed, self._written
            engine.known_range = engine.range_of_updates
            try:
                self._inbox.feed(start, stop - start, False)  # type: ignore[union-attr]
            finally:
                self._fed = stop
            self._after()
        finally:
            self._lock.release()

    def _get_state(self) -> State:
        self._flush()
        return self._engine.arrays() | {"known_range": self._engine.known_range}

    def _set_state(self, state: State) -> None:
        engine = self._engine
        saved: State = {"skips": engine.skips, "known_range": UNBOUNDED} | state
        for name, array in engine.arrays().items():
            restore_array(name, array, saved[name])
        low, high = map(float, saved["known_range"])
        engine.known_range = low, high


# Where `Estimator.update` leaves its steps, and the short way from there to the kernel.


class _Route(NamedTuple):
    outlet: Outlet
    table: np.ndarray  # rows of current losses, previous losses and weights


def _feed_from(bound: Bound[_Route], start: int, count: int, weighted: int) -> int:
    """It takes only numbers, which Numba unpacks in a fraction of the time that it needs for arrays."""
    outlet, values = unbind(bound)
    width = values.shape[1]
    current, previous = part(values, start, count), part(values, width + start, count)
    weight = part(values, 2 * width + start, count if weighted else 0)
    return call(outlet.feed, (outlet.sinks, current, previous, weight))


@functools.cache
def _feeder() -> Function:
    return specialise(_feed_from, Bound(_Route(Outlet(0, 0), np.empty((3, 2)))), 0, 0, 0)


class Inbox:
    """Room for `size` steps that wait, and for one more that does not, in `single`.

    Attributes:
        anchors: For an anchored estimator, where the anchors of the step in `single` go.
        feed: Gives the kernel some steps: from which, how many, and whether they have weights.
    """

    def __init__(self, estimator: Estimator, size: int, needs_preparing: bool) -> None:
        table, self._recorder = np.empty((3, size + 1)), Recorder([estimator])
        self.current, self.previous, self.single = map(quick_view, (table[0, :size], table[1, :size], table[:, size]))
        self.anchors = quick_view(self._recorder.sinks.value.anchors)
        self._run = functools.partial(_feeder(), Bound(_Route(self._recorder.outlet, table)))
        self.feed: Function = self._run
        if self._recorder.runs_users_code or needs_preparing:
            self.feed = self._feed_with_care
        else:
            self._recorder.prepare(1, weighted=False)

    def _feed_with_care(self, start: int, count: int, weighted: bool) -> None:
        self._recorder.prepare(count, weighted)
        with self._recorder.undoing():
            self._run(start, count, weighted)


# Connecting estimators to the compiled loop, and gathering their traces.

CHUNK = 1 << 17  # steps in one call of a kernel, which Ctrl-C must wait for

# The fields of a `Sink` that change from call to call. Python sets a word far sooner than a record's field.
_MEMORY, _MEMORY_SIZE, _RECORDS, _CAPACITY, _RECORDED = map(
    (Sink.dtype.names or ()).index, ["memory", "memory_size", "records", "capacity", "recorded"]
)


class _Connection:
    """One estimator, and its entry in the table of sinks."""

    def __init__(self, estimator: Estimator, sink: np.ndarray, every: int) -> None:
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

    def __init__(self, estimators: Sequence[Estimator], every: int = 0, max_loss: float = LARGEST) -> None:
        self.estimators, self.every = estimators, every
        traits = [estimator.traits for estimator in estimators]
        self.low = max([-max_loss, *(one.limits[0] for one in traits)])
        self.high = min([max_loss, *(one.limits[1] for one in traits)])
        self.sinks = make_sinks(len(estimators), self.low, self.high, any(one.needs_anchors for one in traits))
        table = self.sinks.value.table
        self._connections = [_Connection(one, table[i : i + 1], every) for i, one in enumerate(estimators)]
        self.outlet = outlet_to(self.sinks)
        self.runs_users_code = not all(is_built_in(one.engine.kernel) for one in self._connections)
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

    def quickest(self) -> tuple[Lock | Locks, Callable[[], None], bool]:
        """For single steps: what stands for `locks` and for `notify`, and whether even such a step must be prepared.

        With one estimator, as is usual, its own lock and method spare two loops.
        """
        one, *others = self.estimators
        prepares = any(type(each)._before is not Estimator._before for each in self.estimators)
        return (self.locks, self.notify, prepares) if others else (one._lock, one._after, prepares)

    @property
    def halted(self) -> bool:
        return bool(self._connections) and self._connections[0].engine.has_halted

    @property
    def has_uneven_weights(self) -> bool:
        return any(one.engine.has_uneven_weights for one in self._connections)

    def arrays(self) -> list[np.ndarray]:
        """All of the estimators' that a step can change."""
        return [array for one in self._connections for array in one.engine.arrays().values()]

    @contextlib.contextmanager
    def undoing(self) -> Iterator[None]:
        """A block that leaves the estimators as they were if it raises, which only users' code does."""
        arrays = [self.sinks.value.table, *self.arrays()]
        copies = [array.copy() for array in arrays]
        try:
            yield
        except BaseException:
            for array, before in zip(arrays, copies, strict=True):
                array[...] = before
            raise

    def feed_quietly(self, current: np.ndarray, previous: np.ndarray, weight: np.ndarray) -> int:
        """Feed contiguous float64 columns of one length, and return how many steps were taken. Then `notify`."""
        self.prepare(len(current), len(weight) > 0)
        if not self.runs_users_code:
            return feed_kernel().run(self.sinks, current, previous, weight)
        with self.undoing():
            return feed_kernel().run(self.sinks, current, previous, weight)

    def feed(self, current: UserColumn, previous: UserColumn, weight: UserColumn | None) -> None:
        """Feed a user's columns, until an estimator halts. At a value that cannot be used, raise `DataError`."""
        for estimator in self.estimators:
            estimator.traits.require_two_columns()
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

    def traces(self) -> list["Trace"]:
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


_RECORDS_SHOWN = 5


class Trace:
    """What one call recorded: every `every`-th step of the estimator's stream, and the last.

    Attributes:
        step: The number of each recorded step, from 1 at the start of the stream.
        estimate: The estimate after that step.
        current: The loss of the current model on that step's sample.
        previous: The loss of the previous model on the same sample.
        prediction: If they were asked for, the scores that were served at that step, as from `decision_function`.
        estimator: The estimator itself. Pass it to the next call to continue the stream.
    """

    prediction: np.ndarray | None = None
    _known_range = UNBOUNDED  # for pickles that lack it

    def __init__(self, estimator: Estimator, records: np.ndarray, first: int, last: int, every: int) -> None:
        self.estimator = estimator
        self.current, self.previous, self.estimate = records[0], records[1], records[2]
        self._columns = records[2:]
        self._span = first, last, every
        self._known_range = estimator._engine.known_range

    @cached_property
    def step(self) -> np.ndarray:
        first, last, every = self._span
        return np.minimum((first // every + 1 + np.arange(len(self))) * every, last)

    def __len__(self) -> int:
        return len(self.estimate)

    def _at(self, records: np.ndarray) -> "Trace":
        """A trace of only some of its records."""
        part = copy.copy(self)
        part.step, part._columns = self.step[records], self._columns[:, records]
        part.current, part.previous, part.estimate = self.current[records], self.previous[records], part._columns[0]
        return part

    def interval(self, level: float = 0.95, *, anytime: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """The lower and upper bounds at each recorded step. See `Oeuvre.interval`."""
        return self.estimator._bounds(self._columns, level, anytime, self._known_range)

    def to_frame(self, level: float = 0.95, *, anytime: bool = False) -> "pd.DataFrame":
        """A pandas frame of step, current, previous and estimate, with lower and upper if there is an interval.

        Served scores are in prediction or, if a step has several, in prediction_0, prediction_1 and so on.
        """
        try:
            import pandas as pd
        except ImportError as error:
            raise ImportError("Trace.to_frame needs pandas: pip install pandas") from error
        table = self._table(level, anytime)
        if self.prediction is not None:
            for index in np.ndindex(self.prediction.shape[1:]):
                table["_".join(["prediction", *map(str, index)])] = self.prediction[:, *index]
        return pd.DataFrame(table)

    def plot(
        self, ax: "Axes | None" = None, *, level: float = 0.95, anytime: bool = False, label: str | None = None
    ) -> "Axes":
        """Draw the estimate and its interval on Matplotlib axes (new ones by default), and return them."""
        table = self._table(level, anytime)
        band = Band(self.step, self.estimate, table.get("lower"), table.get("upper"))
        return plot_loss(band, ax, label or type(self.estimator).__name__, level)

    def _table(self, level: float, anytime: bool) -> dict[str, np.ndarray]:
        table = {"step": self.step, "current": self.current, "previous": self.previous, "estimate": self.estimate}
        if anytime or self.estimator.traits.has_interval:
            table["lower"], table["upper"] = self.interval(level, anytime=anytime)
        return table

    def __repr__(self) -> str:
        ending = f", ending at step {self._span[1]:,} with {self.estimate[-1]:.6g}" if len(self) else ""
        return f"<Trace of {type(self.estimator).__name__}: {len(self):,} records{ending}>"

    def _repr_html_(self) -> str:
        records = np.unique(np.linspace(0, len(self) - 1, min(len(self), _RECORDS_SHOWN)).astype(int))
        table = self._at(records)._table(0.95, False)
        figures = [table[name].tolist() for name in ("step", "estimate", "lower", "upper") if name in table]
        rows = [(f"{step:,}", with_interval(*estimate)) for step, *estimate in zip(*figures, strict=True)]
        title = f"Trace of {type(self.estimator).__name__}: {len(self):,} records"
        return as_html(TextTable(("step", "estimate"), rows, title))
