"""Ending in good order at Ctrl-C, SIGTERM or a hang-up."""

import contextlib
import os
import signal
import sys
import threading
from collections.abc import Iterator

_SHOW_CURSOR = b"\n\x1b[?25h"


@contextlib.contextmanager
def held_signals() -> Iterator[list[int]]:
    """Give a list, to which the first signal is added for the caller to act on. A second ends the process."""
    caught: list[int] = []

    def handle(number: int, _: object) -> None:
        caught.append(number)
        # Supervisors often send SIGTERM to the process and again to its group, so only Ctrl-C counts as a second.
        if len(caught) > 1 and number == signal.SIGINT:
            if sys.stderr.isatty():
                os.write(sys.stderr.fileno(), _SHOW_CURSOR)
            os._exit(128 + number)

    numbers = [signal.SIGINT, signal.SIGTERM]
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
        numbers.append(signal.SIGHUP)
    in_main = threading.current_thread() is threading.main_thread()
    earlier = {number: signal.signal(number, handle) for number in numbers if in_main}
    try:
        yield caught
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
