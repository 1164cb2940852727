"""Where blocks run: on threads, or on a Dask cluster. Either way their outcomes come back in the plan's order."""

import contextlib
import os
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from oeuvre_fast._version import __version__
from oeuvre_fast.studies._block import Outcome, run_block
from oeuvre_fast.studies._plan import Plan

if TYPE_CHECKING:
    from distributed import Client

_AHEAD = 4  # blocks in hand for each thread: enough to keep it busy, and a bound on memory
_CONNECT_SECONDS = 10


class Future(Protocol):
    """A thread pool's, or Dask's."""

    def result(self) -> Outcome: ...


class Workers(NamedTuple):
    submit: Callable[[int, range], Future]
    threads: Callable[[], int]

    def outcomes(self, blocks: Iterable[tuple[int, range]]) -> Iterator[tuple[int, range, Outcome]]:
        waiting: deque[tuple[int, range, Future]] = deque()

        def oldest() -> tuple[int, range, Outcome]:
            index, seeds, future = waiting.popleft()
            return index, seeds, future.result()

        for index, seeds in blocks:
            waiting.append((index, seeds, self.submit(index, seeds)))
            while len(waiting) >= _AHEAD * max(1, self.threads()):
                yield oldest()
        while waiting:
            yield oldest()


@contextlib.contextmanager
def on_threads(plan: Plan, threads: int | None) -> Iterator[Workers]:
    count = threads or (len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()) or 1
    pool, cancelled = ThreadPoolExecutor(count, "oeuvre-study"), np.zeros(1)
    try:
        yield Workers(lambda index, seeds: pool.submit(run_block, plan, index, seeds, cancelled), lambda: count)
    finally:
        cancelled[0] = 1
        pool.shutdown(cancel_futures=True)


@contextlib.contextmanager
def on_dask(plan: Plan, scheduler: "str | Client") -> Iterator[Workers]:
    """Dask runs again whatever a dead worker had."""
    try:
        from distributed import Client
    except ImportError as error:
        raise ImportError("a scheduler needs Dask: install the dask extra, or pip install distributed") from error
    if not isinstance(scheduler, str | Client):
        raise TypeError(f"scheduler must be a Dask scheduler's address or a Client; got {scheduler!r}")
    with contextlib.ExitStack() as stack:
        client: Client = scheduler
        if isinstance(scheduler, str):
            try:
                client = stack.enter_context(Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False))
            except OSError as error:
                raise ConnectionError(f"no Dask scheduler answers at {scheduler}; start one: dask scheduler") from error
        if not client.nthreads():
            warnings.warn("the scheduler has no workers yet, so the study waits; start some: dask worker", stacklevel=4)
        # A task, unlike scattered data, can be had again if the only worker that holds it dies.
        shared = client.submit(_checked, plan, __version__, pure=False)

        def submit(index: int, seeds: range) -> Future:
            return client.submit(_run_remotely, shared, __version__, index, seeds, pure=False)

        try:
            yield Workers(submit, lambda: sum(client.nthreads().values()))
        finally:
            with contextlib.suppress(Exception):  # the scheduler may be what has failed
                shared.cancel()  # and with it every block


def _checked(plan: Plan, version: str) -> Plan:
    if version != __version__:
        raise ValueError(f"a worker has oeuvre-fast {__version__}, and this process has {version}; install the same")
    return plan


def _run_remotely(plan: Plan, version: str, index: int, seeds: range) -> Outcome:
    return run_block(_checked(plan, version), index, seeds)
