"""Holding Ctrl-C back while objects are half updated."""

# The `signal` module wraps this one, and turns each handler into an enum, which takes longer than a small batch.
from _signal import SIGINT, getsignal, signal
from collections.abc import Callable
from types import FrameType


class Uninterrupted:
    """A block after which any Ctrl-C is delivered.

    Python would raise it just as a kernel returns, before the books are brought up to date with it.
    """

    _handler: Callable[[int, FrameType | None], object] | None = None
    _caught: tuple[int, FrameType | None] | None = None

    def __enter__(self) -> None:
        try:
            if callable(getsignal(SIGINT)):
                self._handler = signal(SIGINT, self._catch)
        except ValueError:  # this is not the main thread, so no signal comes here
            pass

    def __exit__(self, *error: object) -> None:
        if self._handler:
            signal(SIGINT, self._handler)
            if self._caught:
                self._handler(*self._caught)

    def _catch(self, number: int, frame: FrameType | None) -> None:
        self._caught = number, frame
