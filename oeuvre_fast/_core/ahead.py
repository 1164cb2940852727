"""Working on more than one thread. Arrow, NumPy and the kernels release the GIL, so they run side by side."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

A = TypeVar("A")
B = TypeVar("B")


def check_not_forked(process: int) -> None:
    """A forked child has none of the threads of the `process` that began to read, and shares its place in the file."""
    if os.getpid() != process:
        raise RuntimeError("this process was forked after the reader had begun, so it cannot go on. Open a new reader")


def one_ahead(function: Callable[[A], B], items: Iterator[A]) -> Generator[B, None, None]:
    """Like `map`, but the next result is worked out while the caller uses this one."""
    with ThreadPoolExecutor(1, "oeuvre-read") as pool:
        ahead: deque[Future[B]] = deque()
        failure, process = None, os.getpid()
        while True:
            try:
                ahead.append(pool.submit(function, next(items)))
            except StopIteration:
                break
            except ValueError as error:
                failure = error  # the rows before it come first
                break
            if len(ahead) > 1:
                yield ahead.popleft().result()
                check_not_forked(process)
        yield from (future.result() for future in ahead)
        if failure:
            raise failure


def cores() -> int:
    return (len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()) or 1


def side_by_side(function: Callable[[A], B], items: Sequence[A]) -> list[B]:
    """Like `map`. The threads last only for this call, so a fork cannot lose them."""
    if len(items) == 1 or cores() == 1:
        return list(map(function, items))
    with ThreadPoolExecutor(min(len(items), cores()), "oeuvre-work") as pool:
        return list(pool.map(function, items))
