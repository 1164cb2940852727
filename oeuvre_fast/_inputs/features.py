"""Turning the user's X (array, memory map, frame or sparse matrix) into rows for the kernels, a chunk at a time."""

import functools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from oeuvre_fast._core.errors import DataError
from oeuvre_fast._inputs.columns import as_floats, describe, rows_of, to_numpy
from oeuvre_fast._jit.cache import specialise
from oeuvre_fast.kernels._feed import LARGEST
from oeuvre_fast.kernels._rows import DenseRows, SparseRows

Rows = DenseRows | SparseRows

MAX_WIDTH = 2**31 - 1
_MOST_ROWS = 1 << 19
_VIEWED_VALUES, _COPIED_VALUES = 1 << 24, 1 << 19  # in a chunk: the first bounds Ctrl-C's wait, the second memory


class Features:
    """A table of features. Contiguous float arrays are read where they lie; all else is converted in chunks."""

    def __init__(self, X: Any) -> None:
        self.is_sparse = "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(X)
        if not hasattr(X, "shape"):
            X = _from_lists(X)
        if len(X.shape) != 2 or not 0 < X.shape[1] <= MAX_WIDTH:
            raise DataError(f"X must be a table of rows by one or more features, but its shape is {X.shape}", 0)
        self.data = X.tocsr() if self.is_sparse else X
        self.length, self.width = map(int, X.shape)
        names = list(X.columns) if hasattr(X, "to_numpy") and hasattr(X, "columns") else []
        self.names = names if names and all(isinstance(name, str) for name in names) else None

    def chunk_rows(self, sparse: bool) -> int:
        if sparse and self.is_sparse:
            return int(np.clip(2 * _COPIED_VALUES * self.length // max(1, len(self.data.data)), 1, _MOST_ROWS))
        viewed = not sparse and isinstance(self.data, np.ndarray) and _is_ready(self.data)
        return max(1, min(_MOST_ROWS, (_VIEWED_VALUES if viewed else _COPIED_VALUES) // self.width))

    def rows(self, start: int, stop: int, sparse: bool) -> tuple[Rows, DataError | None]:
        """These rows in the format asked for, up to any that a kernel could not safely read, and its error."""
        if self.is_sparse:
            rows, error = self._sparse_rows(start, stop)
            return rows if sparse else dense_rows(_matrix(rows, self.width).toarray()), error
        dense = dense_rows(self._dense_values(start, stop))
        if not sparse:
            return dense, None
        from scipy.sparse import csr_array

        matrix = csr_array(dense.values)
        return sparse_rows(matrix.indptr, matrix.indices, matrix.data), None

    def error_in(self, rows: Rows, first_row: int) -> DataError | None:
        """The error for the first of these rows with a value that is not finite or is too large, if any."""
        values = rows.values[rows.starts[0] : rows.starts[-1]] if isinstance(rows, SparseRows) else rows.values
        bad = ~(np.abs(values.astype(np.float64, copy=False)) <= LARGEST)
        if not bad.any():
            return None
        at = int(bad.argmax())
        if isinstance(rows, SparseRows):
            at += rows.starts[0]
            row, column, cell = int(np.searchsorted(rows.starts, at, "right")) - 1, rows.indices[at], rows.values[at]
        else:
            row, column = divmod(at, self.width)
            cell = (
                values[row, column]
                if self.is_sparse
                else getattr(self.data, "iloc", self.data)[first_row + row, column]
            )
        name = repr(self.names[column]) if self.names else column
        return DataError(f"feature {name} {describe(cell)}", first_row + row)

    def _dense_values(self, start: int, stop: int) -> np.ndarray:
        chunk = rows_of(self.data, start, stop)
        if hasattr(chunk, "iloc") and all(dtype.kind in "biuf" for dtype in chunk.dtypes):
            # Left to itself, pandas makes Python objects of a mix of booleans, nullable integers and floats.
            chunk = chunk.to_numpy(np.float64, na_value=np.nan)
        elif hasattr(chunk, "get_columns"):
            # Polars would turn dates into numbers, and numbers into text beside a text column.
            chunk = np.column_stack([as_floats(column.to_numpy()) for column in chunk.get_columns()])
        values = to_numpy(chunk)
        return np.require(values, requirements=["C", "A"]) if values.dtype == np.float32 else as_floats(values)

    def _sparse_rows(self, start: int, stop: int) -> tuple[SparseRows, DataError | None]:
        # SciPy checks none of this unless asked, and its flags go stale when the arrays are edited.
        X = self.data
        starts = X.indptr[start : stop + 1].astype(np.int64)
        size = min(len(X.indices), len(X.data))
        sound = (starts[:-1] >= 0) & (starts[:-1] <= starts[1:]) & (starts[1:] <= size)
        good, cause = int(np.argmin(np.append(sound, False))), "the sparse matrix's row pointers are damaged"
        starts = starts[: good + 1] if good else np.zeros(1, np.int64)
        indices, values = X.indices[starts[0] : starts[-1]], X.data[starts[0] : starts[-1]]
        starts -= starts[0]
        if len(indices) and (indices.min() < 0 or indices.max() >= self.width):
            at = int(np.argmax((indices < 0) | (indices >= self.width)))
            good = int(np.searchsorted(starts, at, "right")) - 1
            cause = f"feature index {indices[at]} lies outside the matrix's {self.width} columns"
            starts, indices, values = starts[: good + 1], indices[: starts[good]], values[: starts[good]]
        rows = sparse_rows(starts, indices, values)
        if not _order_check()(rows.starts, rows.indices):
            matrix = _matrix(rows, self.width).copy()
            matrix.sum_duplicates()
            rows = sparse_rows(matrix.indptr, matrix.indices, matrix.data)
        return rows, DataError(cause, start + good) if start + good < stop else None


def _from_lists(X: Any) -> np.ndarray:
    try:
        array = np.asarray(X)
    except ValueError:
        widths = [np.size(row) for row in X]
        row = next((i for i, width in enumerate(widths) if width != widths[0]), 0)
        raise DataError(f"it has {widths[row]} features where row 0 has {widths[0]}, so no row was used", row) from None
    return np.asarray(X, dtype=object) if array.dtype.kind in "US" else array


def _is_ready(values: np.ndarray) -> bool:
    return values.dtype in (np.float64, np.float32) and values.flags.c_contiguous and values.flags.aligned


def read_only(array: np.ndarray) -> np.ndarray:
    """A view that has the same Numba type whether or not the array is writable, so that it compiles once."""
    view = np.asarray(array).view()
    view.flags.writeable = False
    return view


def dense_rows(values: np.ndarray) -> DenseRows:
    return DenseRows(read_only(values if _is_ready(values) else as_floats(values)))


def sparse_rows(starts: np.ndarray, indices: np.ndarray, values: np.ndarray) -> SparseRows:
    arrays = np.require(starts, np.int64, ["C", "A"]), np.require(indices, np.int32, ["C", "A"]), as_floats(values)
    return SparseRows(*map(read_only, arrays))


def _matrix(rows: SparseRows, width: int) -> Any:
    from scipy.sparse import csr_array

    return csr_array((rows.values, rows.indices, rows.starts), shape=(len(rows.starts) - 1, width))


def _is_increasing(starts: np.ndarray, indices: np.ndarray) -> bool:
    faults = 0
    for i in range(len(starts) - 1):
        for k in range(np.uint64(starts[i] + 1), np.uint64(starts[i + 1])):
            faults += indices[k] <= indices[k - np.uint64(1)]
    return faults == 0


@functools.cache
def _order_check() -> Callable[..., bool]:
    return specialise(_is_increasing, read_only(np.empty(0, np.int64)), read_only(np.empty(0, np.int32)))
