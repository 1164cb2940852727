"""The terminal: results on standard output, messages and progress on standard error, and Ctrl-C.

No text is ever read as markup.
"""

import contextlib
import errno
import functools
import json
import math
import os
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import IO, TYPE_CHECKING, AnyStr

from oeuvre_fast._display.tables import printable
from oeuvre_fast._jit.cache import on_compile

if TYPE_CHECKING:
    from rich.console import Console, RenderableType

CLOSED = errno.EPIPE, errno.EINVAL, errno.EIO  # from writing to a closed pipe, one on Windows, and a closed terminal

_LABEL_STYLES = {"error": "bold red", "warning": "bold yellow", "alert": "bold red"}

Update = Callable[..., None]

_SHOW_CURSOR = b"\n\x1b[?25h"


@functools.lru_cache(maxsize=2)
def console(stream: IO[str]) -> "Console":
    """The Rich console of a stream."""
    from rich.console import Console

    if hasattr(stream, "reconfigure"):
        stream.reconfigure(errors="backslashreplace")
    return Console(file=stream, markup=False, emoji=False, highlight=False, width=None if stream.isatty() else 120)


def fits(renderable: "RenderableType") -> bool:
    """Whether standard output is wide enough to show it with nothing folded."""
    out = console(sys.stdout)
    return out.measure(renderable, options=out.options.update_width(1 << 16)).maximum <= out.width


def say(message: str, *, label: str = "", style: str = "") -> None:
    """A message on standard error. A run does not fail for want of somewhere to put its messages."""
    from rich.text import Text

    text = Text.assemble((f"{label}: " if label else "", _LABEL_STYLES.get(label, "")), (printable(message), style))
    if sys.stderr.isatty():
        tell(text)
    else:
        with contextlib.suppress(OSError):
            _send(f"{text.plain}\n", sys.stderr)  # one line however long, for the sake of grep


def tell(*renderables: "RenderableType") -> None:
    """Like `say`, for Rich's tables and text."""
    with contextlib.suppress(OSError):
        if sys.stderr.isatty():
            for renderable in renderables:
                console(sys.stderr).print(renderable)  # which keeps clear of a progress bar
        else:
            show(*renderables, stream=sys.stderr)


def write(line: str) -> bool:
    """Write a line to standard output at once. Return False if its reader has gone."""
    return _send(f"{line}\n", sys.stdout)


def write_bytes(lines: bytes) -> bool:
    """Like `write`, for whole lines of UTF-8, whatever the terminal's encoding is."""
    return _send(lines, sys.stdout.buffer)


def show(*renderables: "RenderableType", stream: IO[str] | None = None) -> bool:
    """Like `write`, for Rich's tables and text."""
    stream = stream or sys.stdout
    with console(stream).capture() as captured:
        for renderable in renderables:
            console(stream).print(renderable)
    return _send("".join(f"{line.rstrip()}\n" for line in captured.get().splitlines()), stream)


def _send(text: AnyStr, stream: IO[AnyStr]) -> bool:
    try:
        stream.write(text)
        stream.flush()
    except OSError as error:
        # Otherwise Python would try again at exit, and complain.
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())
        if error.errno in CLOSED:
            return False
        raise OSError(error.errno, error.strerror, "standard output") from None
    return True


def as_json(result: Mapping[str, object]) -> str:
    return json.dumps(_finite(result), allow_nan=False)


def _finite(value: object) -> object:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _tell_of_compile() -> None:
    say("Compiling for this machine, which takes some seconds. Later runs skip this.", style="dim")


@contextlib.contextmanager
def progress(text: str, *, log_seconds: float = 10.0, hidden: bool = False) -> Iterator[Update]:
    """Give `update(done, total, text=None)`, where `total` may be None, and tell of any compile meanwhile.

    Where standard error is not a terminal, news is printed at most once in `log_seconds`.
    """
    live = sys.stderr.isatty() and not console(sys.stderr).is_dumb_terminal
    log = _logger(text, math.inf if hidden else log_seconds)
    display = _bar(text) if live and not hidden else contextlib.nullcontext(log)
    with on_compile(_tell_of_compile), display as update:
        yield update


@contextlib.contextmanager
def _bar(first_text: str) -> Iterator[Update]:
    from rich import progress as bars

    bar = bars.Progress(
        bars.SpinnerColumn("line"),
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(bar_width=20),
        bars.TaskProgressColumn(),
        bars.TimeElapsedColumn(),
        console=console(sys.stderr),
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    task = bar.add_task(printable(first_text), total=None)

    def update(done: float, total: float | None, text: str | None = None) -> None:
        # A finished task would freeze its spinner and clock, and there may be another stage to come.
        bar.update(task, completed=min(done, 0.999 * total) if total else 0, total=total or None)
        if text:
            bar.update(task, description=printable(text))

    with bar:
        yield update


def _logger(first_text: str, seconds: float) -> Update:
    due, last = time.monotonic() + seconds, first_text

    def update(done: float, total: float | None, text: str | None = None) -> None:
        nonlocal due, last
        line = (text or first_text) + (f" ({done / total:.0%})" if total else "")
        if line != last and time.monotonic() >= due:
            say(line)
            due, last = time.monotonic() + seconds, line

    return update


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


@contextlib.contextmanager
def showing_warnings() -> Iterator[None]:
    """As the command's own."""
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: say(str(message), label="warning")
        yield
