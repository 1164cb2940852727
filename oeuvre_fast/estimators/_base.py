"""`Estimator`: the interface that every estimator shares."""

from typing import ClassVar

import numpy as np

from oeuvre_fast._core.arguments import whole_number
from oeuvre_fast._core.component import Component, State
from oeuvre_fast._core.errors import DataError
from oeuvre_fast._core.limits import LARGEST, UNBOUNDED, Range
from oeuvre_fast._core.records import restore_array
from oeuvre_fast._inputs.columns import Column, UserData, as_float, describe
from oeuvre_fast._inputs.frames import warn_if_misaligned
from oeuvre_fast.estimators._engine import EstimatorEngine
from oeuvre_fast.estimators._inbox import Inbox
from oeuvre_fast.estimators._intervals import Margins, bounds, error_rate
from oeuvre_fast.estimators._recorder import Recorder
from oeuvre_fast.estimators._trace import Trace
from oeuvre_fast.kernels._feed import ESTIMATE, NEWER, OLDER, SNAPSHOTS, STEPS

_LARGEST_FLOAT32 = 1e38  # within this, even a float32 can be compared without overflow


class Estimator(Component):
    """Turns pairs of losses into an estimate of the current model's expected loss."""

    _buffer_size: ClassVar[int] = 4096  # steps that `update` holds back until a read; 0 where it must act at once

    def _start(self, engine: EstimatorEngine) -> None:
        """Every subclass's constructor calls this."""
        self._engine = engine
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

    def _has_halted(self) -> bool:
        """Whether it will take no more steps."""
        return False

    def _margins(self, columns: np.ndarray, alpha: float, anytime: bool) -> Margins:
        raise NotImplementedError(f"{type(self).__name__} has no interval; Oeuvre and BlendedOeuvre have")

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
    ) -> Trace:
        """Take a step for each pair of losses, and return a trace of every `every`-th step and the last.

        Raises:
            ValueError: At a loss or weight that cannot be used. The steps before it are kept, and the error has
                `.row` and their `.trace`.
        """
        recorder = Recorder([self], whole_number("every", every))
        with self._lock:
            try:
                a = Column("current", current)
                p = Column("previous", self._or_current(previous, current), a.length)
                w = None if sample_weight is None else Column("sample_weight", sample_weight, a.length)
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
        return bounds(columns[0], self._margins(columns, error_rate(level), anytime), known_range)

    def _or_current(self, previous: UserData, current: UserData) -> UserData:
        if previous is None and self._engine.needs_previous:
            raise TypeError(f"{type(self).__name__} needs the previous model's loss as well as the current one's")
        return current if previous is None else previous

    def _check_two_columns(self) -> None:
        """Raise ValueError if the current and the previous loss are not enough."""
        if self._engine.needs_anchors:
            raise ValueError(
                "anchored=True scores each sample on frozen copies of the model, so it cannot apply where there are "
                "only two columns of losses. Leave it out, or train through evaluate, OnlineModel or an adapter"
            )

    def _update_anchored(
        self, current: float, previous: float, weight: float | None, anchors: tuple[float, float, int]
    ) -> None:
        """Take one step on checked losses. `anchors` has the newer one's loss, the older's, and the newer's number."""
        with self._lock:
            inbox = self._inbox or self._open_inbox()
            inbox.anchors[NEWER], inbox.anchors[OLDER], inbox.anchors[SNAPSHOTS] = anchors
            self._feed_at_once(inbox, current, previous, weight)

    def _feed_at_once(self, inbox: Inbox, current: float, previous: float, weight: float | None) -> None:
        single, self._engine.known_range = inbox.single, self._engine.range_of_updates
        single[0], single[1], single[2] = current, previous, weight or 0.0
        inbox.feed(self._buffer_size, 1, weight is not None)
        self._after()

    def _update_checked(self, current: UserData, previous: UserData, weight: UserData) -> None:
        engine = self._engine
        if engine.needs_anchors:
            self._check_two_columns()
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

    def _open_inbox(self) -> Inbox:
        self._inbox = inbox = Inbox(self, self._buffer_size)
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
