"""Showing that work goes on: a live bar on a terminal, and a line now and then in a log."""

import contextlib
import math
import sys
import time
from collections.abc import Callable, Iterator

from oeuvre_fast._jit.cache import on_compile
from oeuvre_fast.cli import _terminal as terminal

Update = Callable[..., None]


def _tell_of_compile() -> None:
    terminal.say("Compiling for this machine, which takes some seconds. Later runs skip this.", style="dim")


@contextlib.contextmanager
def progress(text: str, *, log_seconds: float = 10.0, hidden: bool = False) -> Iterator[Update]:
    """Give `update(done, total, text=None)`, where `total` may be None, and tell of any compile meanwhile.

    Where standard error is not a terminal, news is printed at most once in `log_seconds`.
    """
    live = sys.stderr.isatty() and not terminal.console(sys.stderr).is_dumb_terminal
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
        console=terminal.console(sys.stderr),
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    task = bar.add_task(terminal.printable(first_text), total=None)

    def update(done: float, total: float | None, text: str | None = None) -> None:
        # A finished task would freeze its spinner and clock, and there may be another stage to come.
        bar.update(task, completed=min(done, 0.999 * total) if total else 0, total=total or None)
        if text:
            bar.update(task, description=terminal.printable(text))

    with bar:
        yield update


def _logger(first_text: str, seconds: float) -> Update:
    due, last = time.monotonic() + seconds, first_text

    def update(done: float, total: float | None, text: str | None = None) -> None:
        nonlocal due, last
        line = (text or first_text) + (f" ({done / total:.0%})" if total else "")
        if line != last and time.monotonic() >= due:
            terminal.say(line)
            due, last = time.monotonic() + seconds, line

    return update
