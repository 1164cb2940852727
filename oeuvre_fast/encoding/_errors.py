"""The errors for a table that cannot be read, and the wording that their messages share."""

import re
import shlex
from collections.abc import Callable, Sequence
from typing import Self

# How a saved message named an option while it was only text: --task binary (task='binary').
_REPR = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[\w.-]*"""
_OLD_OPTION = re.compile(rf"(--[a-z-]+(?: \S+| '.*?')??) \(([a-z_]+=(?:{_REPR}|\[.*?\]))\)")

Warn = Callable[[str], None]


class Message(str):
    """Text whose remedies are spelt as flags for the `shell`, and as arguments for `python`. It reads as both.

    Join it to other text with `+`, since an f-string would keep only that last spelling.
    """

    shell: str
    python: str

    def __new__(cls, text: str, shell: str | None = None, python: str | None = None) -> Self:
        """A spelling that is not given is that of `text`."""
        message = str.__new__(cls, text)
        own = (text.shell, text.python) if isinstance(text, Message) else (text, text)
        message.shell, message.python = shell or own[0], python or own[1]
        return message

    def __add__(self, other: str) -> "Message":
        shell, python = (other.shell, other.python) if isinstance(other, Message) else (other, other)
        return Message(str.__add__(self, other), self.shell + shell, self.python + python)

    def __radd__(self, other: str) -> "Message":
        return Message(str.__add__(other, self), other + self.shell, other + self.python)

    @property
    def spellings(self) -> list[str]:
        """As plain text, which is how it is saved."""
        return [str(self), self.shell, self.python]

    @classmethod
    def restore(cls, saved: list[str] | str) -> Self:
        if isinstance(saved, str):  # from an earlier release
            saved = [saved, _OLD_OPTION.sub(r"\1", saved), _OLD_OPTION.sub(r"\2", saved)]
        return cls(*saved)


class ReadError(ValueError):
    """The input cannot be read. `file`, `line` (from 1) and `column` say where, when that is known."""

    def __init__(self, message: str, file: str | None = None, line: int | None = None, column: str | None = None):
        super().__init__(str(message))
        self.message = Message(message)
        self.file = file
        self.line = line
        self.column = column


class BadRowError(ReadError):
    """One row cannot be used. Every row before it has been delivered, and `skip_bad_rows` would pass over it."""


class ResumeError(ReadError):
    """A saved state does not belong to this data or these options."""


class StoppedError(ReadError):
    """`stop` asked for the end before the reader had any row to give."""


def option(name: str, value: object = True) -> Message:
    """An option with this value, or with `...` for one that the user is to choose."""
    flag, keyword = "--" + name.replace("_", "-"), f"{name}={'' if value is ... else repr(value)}"
    if value is False:
        flag = "--no-" + flag[2:]
    elif value is not True and value is not ...:
        typed = ",".join(value) if isinstance(value, list) else str(value)
        if not typed.isprintable() or len(typed) > (300 if isinstance(value, list) else 60):
            return option(name, ...)
        flag += f" {shlex.quote(typed)}"
    return Message(f"{flag} ({keyword})", flag, keyword)


def quote(text: str) -> str:
    """Show a user's text briefly, with no control character left in it."""
    return repr(text if len(text) <= 50 else text[:47] + "...")


def listing(texts: Sequence[str], most: int = 12) -> str:
    more = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(map(quote, texts[:most])) + more
