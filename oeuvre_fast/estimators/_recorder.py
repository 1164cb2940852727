"""`Recorder`: connects estimators to the compiled loop for one call, and gathers their traces."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from oeuvre_fast._inputs.columns import NOTHING
from oeuvre_fast._jit.cache import address_of, specialise
from oeuvre_fast._jit.compose import is_built_in
from oeuvre_fast._jit.pointers import call
from oeuvre_fast.estimators._trace import Trace
from oeuvre_fast.kernels._feed import CURRENT, LARGEST, STEPS, Sinks, feed, make_sinks

_NO_UNDOING = contextlib.nullcontext()


@functools.cache
def feed_address() -> int:
    return address_of(feed, make_sinks(0, 0, 0), NOTHING, NOTHING, NOTHING)


@functools.cache
def kernel_address(kernel: Callable[..., int], state: np.dtype) -> int:
    return address_of(kernel, np.zeros(1, state)[0], NOTHING, NOTHING, NOTHING, NOTHING, np.empty((2, 2)))


def _call_feed(address: int, sinks: Sinks, current: np.ndarray, previous: np.ndarray, weight: np.ndarray) -> int:
    return call(address, (sinks, current, previous, weight))


@functools.cache
def _feeder() -> Callable[..., int]:
    return specialise(_call_feed, 0, make_sinks(0, 0, 0), NOTHING, NOTHING, NOTHING)


class Recorder:
    """Records every `every`-th step, or none if that is 0, of up to `steps` steps. One that halts must come first."""

    def __init__(self, estimators: Sequence[Any], steps: int, every: int) -> None:
        self.estimators, self.every = estimators, every
        self._first = [estimator.steps for estimator in estimators]
        low = max((estimator._low for estimator in estimators), default=-LARGEST)
        high = min((estimator._high for estimator in estimators), default=LARGEST)
        self.sinks = make_sinks(len(estimators), low, high)
        self._memories: list[Any] = [None] * len(estimators)
        for sink, estimator in zip(self.sinks.table, estimators, strict=True):
            sink["kernel"] = kernel_address(estimator._kernel, estimator._state.dtype)
            sink["state"], sink["ledger"] = estimator._state.ctypes.data, estimator._ledger.ctypes.data
            sink["columns"], sink["takes_weights"] = estimator._column_count, estimator._takes_weights
            sink["every"] = every
        self.runs_users_code = not all(is_built_in(estimator._kernel) for estimator in estimators)
        self.reserve(steps)

    def reserve(self, steps: int) -> None:
        """Make room for this many steps, before any is taken."""
        capacity = steps // self.every + 2 if self.every else 0
        self._records = [np.empty((2 + estimator._column_count, capacity)) for estimator in self.estimators]
        self.sinks.table["records"] = [records.ctypes.data for records in self._records]
        self.sinks.table["capacity"] = capacity

    def prepare(self, steps: int, weighted: bool) -> None:
        """Call this before a kernel feeds up to `steps` steps to `sinks`, and `notify` after it."""
        for i, estimator in enumerate(self.estimators):
            if weighted:
                estimator._check_weights()
            estimator._before(steps)
            if estimator._memory is not self._memories[i]:
                memory = self._memories[i] = estimator._memory
                sink = self.sinks.table[i]
                sink["memory"], sink["memory_size"] = memory.ctypes.data, memory.size

    @property
    def halted(self) -> bool:
        return bool(self.estimators) and self.estimators[0]._has_halted()

    def undoing(self, may_raise: bool) -> contextlib.AbstractContextManager[None]:
        """A block that leaves the estimators as they were if it raises, which only users' code does."""
        return self._undoing() if may_raise else _NO_UNDOING

    @contextlib.contextmanager
    def _undoing(self) -> Iterator[None]:
        arrays = [self.sinks.table, *(a for one in self.estimators for a in (one._state, one._memory, one._ledger))]
        copies = [array.copy() for array in arrays]
        try:
            yield
        except BaseException:
            for array, copy in zip(arrays, copies, strict=True):
                array[...] = copy
            raise

    def notify(self) -> None:
        for estimator in self.estimators:
            estimator._after()

    def feed(self, current: np.ndarray, previous: np.ndarray, weight: np.ndarray) -> int:
        """Feed contiguous float64 columns of one length, and return how many steps were taken."""
        self.prepare(len(current), len(weight) > 0)
        with self.undoing(self.runs_users_code):
            taken = _feeder()(feed_address(), self.sinks, current, previous, weight)
        self.notify()
        return taken

    def traces(self) -> list[Trace]:
        traces = []
        for i, estimator in enumerate(self.estimators):
            records, count = self._records[i], int(self.sinks.table[i]["recorded"])
            first, last = self._first[i], int(estimator._ledger[STEPS])
            if last > first and last % self.every:
                records[:, count] = estimator._ledger[CURRENT : CURRENT + len(records)]
                count += 1
            traces.append(Trace(estimator, records[:, :count], first, last, self.every))
        return traces
