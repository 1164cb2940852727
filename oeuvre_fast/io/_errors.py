"""The readers' errors."""

from oeuvre_fast.encoding._errors import ReadError


class BadRowError(ReadError):
    """One row cannot be used. Every row before it has been delivered, and `skip_bad_rows` would pass over it."""


class ResumeError(ReadError):
    """A saved state does not belong to this data or these options."""


class StoppedError(ReadError):
    """`stop` asked for the end before the reader had any row to give."""
