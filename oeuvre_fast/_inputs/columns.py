"""Turning one-dimensional input (targets, weights, losses) into float64, a chunk at a time."""

from typing import Any

import numpy as np

from oeuvre_fast._core.errors import DataError
from oeuvre_fast.kernels._feed import LARGEST

NOTHING = np.empty(0)


class Column:
    """An array, a list, a pandas or Polars series, or a table with one column."""

    def __init__(self, name: str, data: Any, length: int | None = None) -> None:
        if isinstance(data, list | tuple):
            # NumPy would turn a mix of text and numbers, NaN included, into text.
            data = np.array(data, dtype=object if any(isinstance(cell, str) for cell in data) else None)
        elif not hasattr(data, "shape") and not hasattr(data, "to_numpy"):
            data = np.asarray(data)
        shape = tuple(data.shape) if hasattr(data, "shape") else (len(data),)
        if len(shape) != 1 and shape[1:] != (1,):
            raise DataError(f"{name} must have one value for each row, but its shape is {shape}", 0)
        if length is not None and shape[0] != length:
            raise DataError(f"{name} has {shape[0]} rows where {length} were expected, so none was used", 0)
        self.name, self.data, self.length = name, data, shape[0]

    def raw(self, start: int, stop: int) -> np.ndarray:
        return to_numpy(rows_of(self.data, start, stop)).reshape(-1)

    def floats(self, start: int, stop: int) -> np.ndarray:
        """These rows, with NaN for whatever is not a number."""
        return as_floats(self.raw(start, stop))

    def checked(self, start: int, stop: int, low: float = -LARGEST) -> tuple[np.ndarray, DataError | None]:
        """These rows up to the first that is not a number from `low` up, and the error for that one."""
        values = self.floats(start, stop)
        if not len(values) or (values.min() >= low and values.max() <= LARGEST):
            return values, None
        bad = int(np.argmin((values >= low) & (values <= LARGEST)))
        return values[:bad], self.error_at(start + bad, low, LARGEST)

    def error_at(self, row: int, low: float, high: float) -> DataError:
        return DataError(f"{self.name} {describe(self.raw(row, row + 1)[0], low, high)}", row)


def rows_of(data: Any, start: int, stop: int) -> Any:
    return getattr(data, "iloc", data)[start:stop]


def to_numpy(data: Any) -> np.ndarray:
    if isinstance(data, np.ma.MaskedArray):
        return np.array(data.tolist(), dtype=object) if data.mask.any() else np.asarray(data)
    return np.asarray(data)


def as_floats(values: np.ndarray) -> np.ndarray:
    """Contiguous float64, with NaN for whatever is not a real number. Text and dates are not numbers."""
    if values.dtype.kind in "biuf":
        return np.require(values, np.float64, ["C", "A"])
    if values.dtype.kind != "O":
        return np.full(values.shape, np.nan)
    return np.array([_as_float(cell) for cell in values.flat], dtype=np.float64).reshape(values.shape)


def _as_float(cell: Any) -> float:
    try:
        return np.nan if cell is np.ma.masked or isinstance(cell, str | bytes | np.complexfloating) else float(cell)
    except (TypeError, ValueError, OverflowError):
        return np.nan


def describe(cell: Any, low: float = -LARGEST, high: float = LARGEST) -> str:
    """Say what is wrong with a value that should be a number in this range."""
    cell = cell.item() if isinstance(cell, np.generic) else cell
    value = _as_float(cell)
    if np.isnan(value):
        return "is NaN" if isinstance(cell, float) else f"is {cell!r}, which is not a number"
    if np.isinf(value):
        return "is infinite"
    if abs(value) > LARGEST:
        return f"is {value:g}, beyond the limit of {LARGEST:g}"
    if high == LARGEST and low == 0:
        return f"is {value:g}, which is negative"
    return f"is {value!r}, outside loss_range ({low:g}, {high:g})"
