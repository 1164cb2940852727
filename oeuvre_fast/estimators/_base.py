"""`Estimator`: the interface that every estimator shares."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from oeuvre_fast._core.component import Component, copy_into, whole_number
from oeuvre_fast._core.errors import DataError
from oeuvre_fast._inputs.columns import NOTHING, Column, as_floats, describe
from oeuvre_fast.estimators._intervals import error_rate
from oeuvre_fast.estimators._recorder import Recorder
from oeuvre_fast.estimators._trace import Trace
from oeuvre_fast.kernels._feed import ESTIMATE, LARGEST, LEDGER_SIZE, STEPS

CHUNK = 1 << 17  # steps in one call of a kernel, which Ctrl-C must wait for


class Estimator(Component):
    """Turns pairs of losses into an estimate of the current model's expected loss."""

    _column_count = 1  # rows of `out` that the kernel writes
    _needs_previous = True
    _takes_weights = False  # if not, the loop folds the weights into the losses
    _halts = False  # whether the kernel may take fewer steps than it is given
    _buffer_size = 4096  # steps that `update` holds back until a read; 1 where something must happen at once

    def _start(self, kernel: Callable[..., int], state: np.dtype, memory: int = 0) -> Any:
        """Set up a new estimator, and return its zeroed state record. `kernels._feed` has the kernel's contract."""
        self._kernel = kernel
        self._state = np.zeros(1, state)
        self._memory = np.zeros(memory)
        self._ledger = np.zeros(LEDGER_SIZE)
        self._ledger[ESTIMATE:] = np.nan
        self._low, self._high = -LARGEST, LARGEST
        self._waiting = 0
        self._waiting_current: Any = ()  # the first `update` makes the buffers, and opens the quick range
        self._waiting_previous: Any = ()
        self._quick_low = self._quick_high = 0.0
        self._recorder: Recorder | None = None
        return self._state[0]

    def _before(self, steps: int) -> None:
        """Get ready for up to this many steps. It may replace `_memory`."""

    def _after(self) -> None:
        """Act on what the kernel has just found: warn, or call back."""

    def _has_halted(self) -> bool:
        """For an estimator that `_halts`: whether it will take no more steps."""
        return False

    def _check_weights(self) -> None:
        """Raise ValueError if sample weights make no sense with these settings."""

    def _half_width(self, columns: np.ndarray, alpha: float, anytime: bool) -> np.ndarray:
        raise NotImplementedError(f"{type(self).__name__} has no interval; Oeuvre and BlendedOeuvre have")

    def update(self, current: float, previous: Any = None, weight: float | None = None) -> None:
        """Take one step: the losses of the current and of the previous model on a sample that neither has seen."""
        # A kernel call costs more than this whole method, so steps wait in a buffer until it is full or read.
        # Chained comparisons, or a keyword-only `weight`, would each add a tenth to the time.
        try:
            low, high = self._quick_low, self._quick_high
            if weight is None and low < current and current < high and low < previous and previous < high:
                i = self._waiting
                self._waiting_current[i] = current
                self._waiting_previous[i] = previous
                self._waiting = i + 1
                return
        except Exception:  # a full buffer, or a value that is no number
            pass
        self._update_checked(current, previous, weight)

    def update_many(self, current: Any, previous: Any = None, *, every: int = 1, sample_weight: Any = None) -> Trace:
        """Take a step for each pair of losses, and return a trace of every `every`-th step and the last.

        Raises:
            ValueError: At a loss or weight that cannot be used. The steps before it are kept, and the error has
                `.row` and their `.trace`.
        """
        every = whole_number("every", every)
        recorder = Recorder([self], 0, every)
        try:
            a = Column("current", current)
            p = Column("previous", self._or_current(previous, current), a.length)
            w = None if sample_weight is None else Column("sample_weight", sample_weight, a.length)
            recorder.reserve(a.length)
            for start in range(0, a.length, CHUNK):
                stop = min(a.length, start + CHUNK)
                weights, error = (NOTHING, None) if w is None else w.checked(start, stop, low=0)
                stop = error.row if error else stop
                row = start + recorder.feed(a.floats(start, stop), p.floats(start, stop), weights)
                if recorder.halted:
                    break
                if row < stop:
                    column = p if self._low <= a.floats(row, row + 1)[0] <= self._high else a
                    error = column.error_at(row, self._low, self._high)
                if error:
                    raise error
        except DataError as error:
            error.trace = recorder.traces()[0]
            raise
        return recorder.traces()[0]

    @property
    def estimate(self) -> float:
        """The current model's expected loss, or NaN before any data."""
        self._flush()
        return float(self._ledger[ESTIMATE])

    @property
    def steps(self) -> int:
        """How many steps the estimator has taken."""
        self._flush()
        return int(self._ledger[STEPS])

    def interval(self, level: float = 0.95, *, anytime: bool = False) -> tuple[float, float]:
        """A confidence interval for the current loss, which is (-inf, inf) until the data can support one.

        Args:
            level: The chance that the interval holds the true loss.
            anytime: Whether that chance is for all steps at once, so that you may look as often as you like and
                act on what you see. Otherwise it is for one step, chosen in advance.

        Raises:
            NotImplementedError: If this estimator has no such interval.
        """
        self._flush()
        lower, upper = self._bounds(self._ledger[ESTIMATE : ESTIMATE + self._column_count, None], level, anytime)
        return (float(lower[0]), float(upper[0])) if self._ledger[STEPS] else (-math.inf, math.inf)

    def _bounds(self, columns: np.ndarray, level: float, anytime: bool) -> tuple[np.ndarray, np.ndarray]:
        half = self._half_width(columns, error_rate(level), anytime)
        return columns[0] - half, columns[0] + half

    def _or_current(self, previous: Any, current: Any) -> Any:
        if previous is None and self._needs_previous:
            raise TypeError(f"{type(self).__name__} needs the previous model's loss as well as the current one's")
        return current if previous is None else previous

    def _update_checked(self, current: Any, previous: Any, weight: Any) -> None:
        a = self._scalar("current", current, self._low, self._high)
        p = self._scalar("previous", self._or_current(previous, current), self._low, self._high)
        w = None if weight is None else self._scalar("weight", weight, 0, LARGEST)
        if w is not None or self._waiting == len(self._waiting_current):
            self._flush()
        if w is not None or self._buffer_size == 1:
            return self._feed(np.array([a]), np.array([p]), NOTHING if w is None else np.array([w]))
        if not self._waiting_current:
            self._waiting_current, self._waiting_previous = (row.data for row in np.empty((2, self._buffer_size)))
            # Within these, even a float32 can be compared without overflow.
            self._quick_low, self._quick_high = max(self._low, -1e38), min(self._high, 1e38)
        self._waiting_current[self._waiting], self._waiting_previous[self._waiting] = a, p
        self._waiting += 1

    def _scalar(self, name: str, cell: Any, low: float, high: float) -> float:
        value = float(cell) if isinstance(cell, float | int) else float(as_floats(np.array([cell, None], object))[0])
        if not low <= value <= high:
            raise DataError(f"{name} {describe(cell, low, high)}", self.steps, Recorder([self], 0, 1).traces()[0])
        return value

    def _flush(self) -> None:
        if count := self._waiting:
            self._waiting = 0
            self._feed(self._waiting_current.obj[:count], self._waiting_previous.obj[:count], NOTHING)

    def _feed(self, current: np.ndarray, previous: np.ndarray, weight: np.ndarray) -> None:
        if self._recorder is None:
            self._recorder = Recorder([self], 0, 0)
        self._recorder.feed(current, previous, weight)

    def _get_state(self) -> dict[str, Any]:
        self._flush()
        return {"state": self._state, "memory": self._memory, "ledger": self._ledger}

    def _set_state(self, state: dict[str, Any]) -> None:
        for name in "state", "memory", "ledger":
            copy_into(name, getattr(self, f"_{name}"), state[name])
