"""The errors and warnings of the library."""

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
    """The samples look ordered, not independent, which biases the estimate."""
