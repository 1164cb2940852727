"""One-dimensional input (targets, weights, losses): as float64, a chunk at a time, and whether it has been sorted."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from oeuvre_fast._core.errors import DataError, DependenceWarning, warn
from oeuvre_fast._core.limits import LARGEST
from oeuvre_fast._inputs.containers import UserData, array_of_rows, is_a, is_null, is_sparse, sliceable
from oeuvre_fast._inputs.containers import rows_of as rows_of

NOTHING: np.ndarray = np.empty(0)
NO_INTEGERS: np.ndarray = np.empty(0, np.int64)

_FLOAT = np.dtype(np.float64)
_TIMES = np.datetime64, np.timedelta64
_NOT_NUMBERS = str, bytes, np.complexfloating, *_TIMES  # though `float` takes some of them

# With so many rows, and so many outside the longest run of one value, chance hardly ever puts them in order.
_FEWEST_ROWS, _FEWEST_OTHERS = 100, 5
_ROWS_PER_GROUP, _MOST_GROUPS = 5, 1000
_FIRST_LOOK = 256  # rows, which nearly always show that a column is not sorted


class UserColumn:
    """An array, a list, a pandas or Polars series, or a table with one column."""

    def __init__(self, name: str, data: UserData, length: int | None = None) -> None:
        if type(data) is np.ndarray and data.ndim:
            shape = data.shape
        elif is_sparse(data):
            raise DataError(f"{name} is a sparse matrix; make it dense with .toarray()", 0)
        else:
            data, shape = sliceable(name, data)
        if len(shape) != 1 and shape[1:] != (1,):
            raise DataError(f"{name} must have one value for each row, but its shape is {shape}", 0)
        if length is not None and shape[0] != length:
            raise DataError(f"{name} has {shape[0]} rows where {length} were expected, so none was used", 0)
        self.name, self.data, self.length = name, data if len(shape) == 1 else _only_column(data), shape[0]

    def raw(self, start: int, stop: int) -> np.ndarray:
        data = self.data
        if type(data) is np.ndarray:
            return data[start:stop]
        return array_of_rows(self.name, data, (self.length,), start, stop)

    def floats(self, start: int, stop: int) -> np.ndarray:
        """These rows, with NaN for whatever is not a number."""
        return as_floats(self.raw(start, stop))

    def checked(self, start: int, stop: int, low: float = -LARGEST) -> tuple[np.ndarray, DataError | None]:
        """These rows up to the first that is not a number from `low` up, and the error for that one."""
        values = as_floats(self.raw(start, stop))
        # argmin finds a NaN as min does, and on a short column takes a fraction of the time.
        if not len(values) or (values[values.argmin()] >= low and values[values.argmax()] <= LARGEST):
            return values, None
        bad = int(np.argmin((values >= low) & (values <= LARGEST)))
        return values[:bad], self.error_at(start + bad, low, LARGEST)

    def error_at(self, row: int, low: float, high: float) -> DataError:
        return DataError(f"{self.name} {describe(self.raw(row, row + 1)[0], low, high)}", row)


def _only_column(table: UserData) -> UserData:
    """A frame as a whole hides its column's gaps from NumPy."""
    if isinstance(table, np.ndarray):
        return table[:, 0]
    if is_a(table, "pandas", "DataFrame"):
        return table.iloc[:, 0]
    if is_a(table, "polars", "DataFrame"):
        return table.to_series()
    return table.column(0) if is_a(table, "pyarrow", "Table", "RecordBatch") else table


def read_only(array: np.ndarray) -> np.ndarray:
    view = array.view()
    view.flags.writeable = False
    return view


def as_floats(values: np.ndarray) -> np.ndarray:
    """Contiguous float64, with NaN for whatever is not a real number. Text and dates are not numbers."""
    if values.dtype is _FLOAT and values.flags.carray:
        return values
    if values.dtype.kind in "biuf":
        return np.require(values, np.float64, ["C", "A"])
    if values.dtype.kind != "O":
        return np.full(values.shape, np.nan)
    return np.array([as_float(cell) for cell in values.flat], dtype=np.float64).reshape(values.shape)


def as_float(cell: UserData) -> float:
    """NaN for whatever is not a real number."""
    try:
        return np.nan if cell is np.ma.masked or isinstance(cell, _NOT_NUMBERS) else float(cell)
    except (TypeError, ValueError, OverflowError):
        return np.nan


def describe(cell: object, low: float = -LARGEST, high: float = LARGEST) -> str:
    """Say what is wrong with a value that should be a number in this range."""
    if is_null(cell):
        return f"is {cell!r}, a null; fill it in, or drop the row"
    cell = cell.item() if isinstance(cell, np.generic) and not isinstance(cell, _TIMES) else cell
    value = as_float(cell)
    if np.isnan(value):
        return "is NaN" if isinstance(cell, float) else f"is {cell!r}, which is not a number"
    if np.isinf(value):
        return "is infinite"
    if abs(value) > LARGEST:
        return f"is {value:g}, beyond the limit of {LARGEST:g}"
    if high == LARGEST and low == 0:
        return f"is {value:g}, which is negative"
    return f"is {value!r}, outside loss_range ({low:g}, {high:g})"


class SortedWarning(DependenceWarning):
    """The rows are sorted by their label or their prediction, so the last ones are not the latest."""


@dataclass
class Sorting:
    """Of one column, so far. It is sorted if it only rises, only falls, or has each of a few values in one run."""

    rows: int = 0
    last: Any = None
    run: int = 0  # rows that have had that value
    longest_run: int = 0
    rises: bool = False
    falls: bool = False
    groups: list[Any] | None = field(default_factory=list)  # each run's value, until one comes again

    @property
    def may_be_sorted(self) -> bool:
        return self.groups is not None or not (self.rises and self.falls)

    @property
    def is_sorted(self) -> bool:
        is_grouped = self.groups is not None and self.rows >= _ROWS_PER_GROUP * len(self.groups)
        is_telling = self.rows >= max(_FEWEST_ROWS, self.longest_run + _FEWEST_OTHERS)
        return is_telling and (is_grouped or not (self.rises and self.falls))

    def add(self, column: UserColumn) -> "Sorting":
        start = 0
        while start < column.length and self.may_be_sorted:
            self._add(column.raw(start, start := min(column.length, 8 * start + _FIRST_LOOK)))
        return self

    def _add(self, values: np.ndarray) -> None:
        starts = np.flatnonzero(np.append(not self.rows or values[0] != self.last, values[1:] != values[:-1]))
        runs = np.diff(starts, prepend=-self.run, append=len(values))
        if values.dtype.kind in "biuf":
            steps = np.diff(values.astype(float), prepend=self.last if self.rows else values[0])
            self.rises, self.falls = self.rises or bool((steps > 0).any()), self.falls or bool((steps < 0).any())
        else:
            self.rises = self.falls = True
        if self.groups is not None:
            groups = self.groups + values[starts[: _MOST_GROUPS + 1]].tolist()
            self.groups = groups if len(set(groups)) == len(groups) <= _MOST_GROUPS else None
        self.rows, self.last = self.rows + len(values), values[-1:].tolist()[0]
        self.run, self.longest_run = int(runs[-1]), max(self.longest_run, int(runs.max()))


def warn_if_sorted(column: UserColumn) -> None:
    if column.length >= _FEWEST_ROWS and Sorting().add(column).is_sorted:
        cause = f"the rows are sorted by {column.name}, so the last ones are not the latest"
        warn(f"{cause}, and what is current for them is not so for the others. Shuffle the rows.", SortedWarning)
