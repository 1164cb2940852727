"""Warnings that point at the user's own line."""

import sys
import warnings

_PACKAGE = __name__.partition(".")[0]


def warn(message: str | Warning, category: type[Warning] = UserWarning) -> None:
    frame, depth = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == _PACKAGE:
        frame, depth = frame.f_back, depth + 1
    warnings.warn(message, category, stacklevel=depth)
