"""Working one step ahead on a second thread. Arrow and the kernels release the GIL, so the two run side by side."""

from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

A = TypeVar("A")
B = TypeVar("B")


def one_ahead(function: Callable[[A], B], items: Iterator[A]) -> Generator[B, None, None]:
    """Like `map`, but the next result is worked out while the caller uses this one."""
    with ThreadPoolExecutor(1, "oeuvre-read") as pool:
        ahead: deque[Future[B]] = deque()
        failure = None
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
        yield from (future.result() for future in ahead)
        if failure:
            raise failure
