"""The error for a table that cannot be read, and the wording that its messages share."""

import re
import shlex
from collections.abc import Sequence

# What `option` writes: --task binary (task='binary').
_REPR = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[\w.-]*"""
_OPTION = re.compile(rf"(--[a-z-]+(?: \S+| '.*?')??) \(([a-z_]+=(?:{_REPR}|\[.*?\]))\)")


class ReadError(ValueError):
    """The input cannot be read. `file`, `line` (from 1) and `column` say where, when that is known."""

    def __init__(self, message: str, file: str | None = None, line: int | None = None, column: str | None = None):
        super().__init__(message)
        self.file = file
        self.line = line
        self.column = column


def option(name: str, value: object = True) -> str:
    """Spell an option for both kinds of user: the flag, then the keyword."""
    flag = "--" + name.replace("_", "-")
    if isinstance(value, bool):
        return f"{flag if value else '--no-' + flag[2:]} ({name}={value})"
    if value is ...:
        return f"{flag} ({name}=)"
    typed = ",".join(value) if isinstance(value, list) else str(value)
    if not typed.isprintable() or len(typed) > (300 if isinstance(value, list) else 60):
        return option(name, ...)
    return f"{flag} {shlex.quote(typed)} ({name}={value!r})"


def for_shell(message: str) -> str:
    """A message with flags, and no keyword arguments."""
    return _OPTION.sub(r"\1", message)


def for_python(message: str) -> str:
    return _OPTION.sub(r"\2", message)


def quote(text: str) -> str:
    """Show a user's text briefly, with no control character left in it."""
    return repr(text if len(text) <= 50 else text[:47] + "...")


def listing(texts: Sequence[str], most: int = 12) -> str:
    more = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(map(quote, texts[:most])) + more
