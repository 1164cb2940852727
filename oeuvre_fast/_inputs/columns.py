"""Turning one-dimensional input (targets, weights, losses) into float64, a chunk at a time."""

from typing import Any, TypeAlias

import numpy as np

from oeuvre_fast._core.errors import DataError
from oeuvre_fast._core.limits import LARGEST

# Whatever a user may pass as data: an array, a list, or another library's frame, series or matrix.
UserData: TypeAlias = Any

NOTHING: np.ndarray = np.empty(0)

_FLOAT = np.dtype(np.float64)


class Column:
    """An array, a list, a pandas or Polars series, or a table with one column."""

    def __init__(self, name: str, data: UserData, length: int | None = None) -> None:
        if isinstance(data, list | tuple):
            # NumPy would turn a mix of text and numbers, NaN included, into text.
            data = np.array(data, dtype=object if any(isinstance(cell, str) for cell in data) else None)
        elif not hasattr(data, "shape") and not hasattr(data, "to_numpy"):
            data = np.asarray(data)
        shape = data.shape if hasattr(data, "shape") else (len(data),)
        if len(shape) != 1 and tuple(shape[1:]) != (1,):
            raise DataError(f"{name} must have one value for each row, but its shape is {tuple(shape)}", 0)
        if length is not None and shape[0] != length:
            raise DataError(f"{name} has {shape[0]} rows where {length} were expected, so none was used", 0)
        self.name, self.data, self.length = name, data, shape[0]

    def raw(self, start: int, stop: int) -> np.ndarray:
        data = self.data
        values = data[start:stop] if type(data) is np.ndarray else to_numpy(rows_of(data, start, stop))
        return values if values.ndim == 1 else values.reshape(-1)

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


def rows_of(data: UserData, start: int, stop: int) -> UserData:
    return data.iloc[start:stop] if hasattr(data, "iloc") else data[start:stop]


def to_numpy(data: UserData) -> np.ndarray:
    if hasattr(data, "harden_mask"):  # a masked array; asking np.ma would import it
        return np.array(data.tolist(), dtype=object) if data.mask.any() else np.asarray(data)
    return np.asarray(data)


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
        return np.nan if cell is np.ma.masked or isinstance(cell, str | bytes | np.complexfloating) else float(cell)
    except (TypeError, ValueError, OverflowError):
        return np.nan


def describe(cell: object, low: float = -LARGEST, high: float = LARGEST) -> str:
    """Say what is wrong with a value that should be a number in this range."""
    cell = cell.item() if isinstance(cell, np.generic) else cell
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
