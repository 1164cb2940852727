"""The errors and warnings of the library."""

import sys
import warnings
from typing import Any


class _AtRow(Exception):
    """An error at a row of the input, counted from 0. `trace` is the result up to that row."""

    def __init__(self, cause: str, row: int, trace: Any = None) -> None:
        super().__init__(cause, row, trace)
        self.cause, self.row, self.trace = cause, row, trace

    def __str__(self) -> str:
        return f"row {self.row}: {self.cause}"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.cause, self.row, self.trace)


class DataError(_AtRow, ValueError):
    """The input cannot be used. Learner and estimators are as they were after the row before `row`."""


class DivergenceError(_AtRow, ArithmeticError):
    """The learner's loss has blown up. Learner and estimators are as they were after the row before `row`."""


class DependenceWarning(UserWarning):
    """The rows are in an order that the estimate cannot allow for."""


class HugeLossWarning(UserWarning):
    """A loss was so far from the others that the estimate sets it aside, and the bound on its side allows for it."""


class WildValueWarning(UserWarning):
    """`Standardised` has kept a value out of its scale.

    Attributes:
        value: The value.
        row: Its row, from 0 in this call. It is negative or None if the row came in an earlier call.
        feature: Its place in the row, or None for the target.
    """

    def __init__(self, value: float, row: int | None, feature: int | None, name: object = None) -> None:
        super().__init__(value, row, feature, name)
        self.value, self.row, self.feature, self._name = value, row, feature, name

    def __str__(self) -> str:
        place = "a row of an earlier call" if self.row is None or self.row < 0 else f"row {self.row}"
        column = "the target" if self.feature is None else f"feature {self._name!r}"
        return f"{place}: {column} is {self.value:.6g}, far beyond its other values, so it is kept out of the scaling"


_PACKAGE = __name__.partition(".")[0]


def warn(message: str | Warning, category: type[Warning] = UserWarning) -> None:
    frame, depth = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == _PACKAGE:
        frame, depth = frame.f_back, depth + 1
    warnings.warn(message, category, stacklevel=depth)
