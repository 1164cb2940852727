"""Results go to standard output, and messages to standard error. No text is ever read as markup."""

import contextlib
import errno
import functools
import json
import math
import os
import sys
from collections.abc import Mapping
from typing import IO, TYPE_CHECKING, AnyStr

from oeuvre_fast._display.tables import printable

if TYPE_CHECKING:
    from rich.console import Console, RenderableType

CLOSED = errno.EPIPE, errno.EINVAL, errno.EIO  # from writing to a closed pipe, one on Windows, and a closed terminal

_LABEL_STYLES = {"error": "bold red", "warning": "bold yellow", "alert": "bold red"}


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
