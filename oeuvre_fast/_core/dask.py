"""Working on a Dask cluster, which runs again whatever a dead worker had."""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

from oeuvre_fast._core.errors import warn
from oeuvre_fast._version import __version__

if TYPE_CHECKING:
    from distributed import Client

_CONNECT_SECONDS = 10


@contextlib.contextmanager
def connected(scheduler: "str | Client") -> Iterator["Client"]:
    """A client that the user gave is left open."""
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
            warn("the scheduler has no workers yet, so the work waits; start some: dask worker")
        yield client


def check_worker(version: str) -> None:
    """Call this on a worker, with the version of the process that sent the task."""
    if version != __version__:
        raise ValueError(f"a worker has oeuvre-fast {__version__}, and this process has {version}; install the same")
