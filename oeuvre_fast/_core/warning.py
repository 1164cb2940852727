"""Warnings that point at the user's own line."""

import sys
import warnings

from oeuvre_fast._jit.compose import PACKAGE


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    frame, depth = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == PACKAGE:
        frame, depth = frame.f_back, depth + 1
    warnings.warn(message, category, stacklevel=depth)
