"""`Features`: the user's X, whatever holds it, as rows for the kernels, a chunk at a time."""

import bisect
import copy
import functools
from collections.abc import Callable, Sequence
from itertools import accumulate, chain

import numpy as np

from oeuvre_fast._core.errors import DataError
from oeuvre_fast._core.limits import LARGEST
from oeuvre_fast._inputs.columns import as_floats, describe, read_only
from oeuvre_fast._inputs.containers import UserData, array_of_rows, is_a, is_arrow, rows_of, to_numpy
from oeuvre_fast._inputs.rows import (
    DenseRows,
    Rows,
    SparseRows,
    as_rows,
    dense_rows,
    is_ready,
    place_of_value,
    sparse_rows,
)
from oeuvre_fast._inputs.transposing import Columns, is_numeric
from oeuvre_fast._jit.cache import specialise
from oeuvre_fast._jit.compose import Function
from oeuvre_fast._jit.pointers import unsigned

MAX_WIDTH = 2**31 - 1

# The size of a chunk. Ctrl-C must wait for one that is read where it lies, and one that is converted takes memory.
MOST_ROWS, VIEWED_VALUES, COPIED_VALUES = 1 << 19, 1 << 24, 1 << 19


class Features:
    """A table of features. This class takes any that NumPy can convert, and reads an array where it lies if it can."""

    is_sparse = False
    names: list[str] | None = None
    numbers: int | None = None  # that lead each row, if the rows are indexed

    def __init__(self, X: UserData, shape: tuple[int, ...] | None = None, labels: Sequence[object] = ()) -> None:
        shape = X.shape if shape is None else shape
        if len(shape) != 2 or not 0 < shape[1] <= MAX_WIDTH:
            raise DataError(f"X must be a table of rows by one or more features, but its shape is {shape}", 0)
        self.data, self.length, self.width, self._labels = X, int(shape[0]), int(shape[1]), labels
        if labels:
            self.names = list(map(str, labels))
        self._as_rows = type(X) is np.ndarray and is_ready(X)
        self._as_columns = not self._as_rows and type(X) is np.ndarray and _lies_in_columns(X)

    def chunk_end(self, start: int, sparse: bool, copied: bool = False) -> int:
        """Where the chunk from row `start` ends. Set `copied` if it is to be read by `rows`, and not by `view`."""
        viewed = not sparse and (self._as_rows or (self._as_columns and not copied))
        return self._end(start, (VIEWED_VALUES if viewed else COPIED_VALUES) // self.width)

    def view(self, start: int, stop: int, sparse: bool) -> tuple[Rows | Columns, DataError | None]:
        """These rows in the format asked for, up to any that a kernel could not safely read, and its error.

        Dense rows that lie in columns are left so.
        """
        dense = self._dense(start, stop)
        if not sparse:
            return dense, None
        from scipy.sparse import csr_array

        matrix = csr_array(as_rows(dense).values)
        return sparse_rows(matrix.indptr, matrix.indices, matrix.data), None

    def rows(self, start: int, stop: int, sparse: bool) -> tuple[Rows, DataError | None]:
        """Like `view`, but always as rows."""
        rows, error = self.view(start, stop, sparse)
        return as_rows(rows), error

    def error_in(self, rows: Rows, first_row: int) -> DataError | None:
        """The error for the first of these rows with a value that is not finite or is too large, if any."""
        bad = ~(np.abs(rows.values.astype(np.float64, copy=False)) <= LARGEST)
        if not bad.any():
            return None
        row, column = place_of_value(rows, at := int(bad.argmax()))
        row += first_row
        return DataError(
            f"feature {column} {describe(rows.values.flat[at])}" if self.is_sparse else self._fault(row, column), row
        )

    def _end(self, start: int, most_rows: int) -> int:
        return min(self.length, start + max(1, min(MOST_ROWS, most_rows)))

    def _dense(self, start: int, stop: int) -> DenseRows | Columns:
        if self._as_rows:
            return DenseRows(self.data[start:stop])
        if self._as_columns:
            return Columns(self.data[start:stop].T)
        values = self._array(start, stop)
        return DenseRows(
            np.require(values, requirements=["C", "A"]) if values.dtype == np.float32 else as_floats(values)
        )

    def _array(self, start: int, stop: int) -> np.ndarray:
        return array_of_rows("X", self.data, (self.length, self.width), start, stop)

    def _fault(self, row: int, feature: int) -> str:
        """What is wrong with a value."""
        return f"feature {self._labels[feature] if self._labels else feature!r} {describe(self._cell(row, feature))}"

    def _cell(self, row: int, column: int) -> object:
        """A value as the user gave it."""
        return self._array(row, row + 1)[0, column]


def _lies_in_columns(X: np.ndarray) -> bool:
    return is_numeric(X.dtype) and X.flags.aligned and X.strides[0] == X.itemsize < X.strides[1]


class FrameFeatures(Features):
    """A library may hold a column in several pieces. A chunk that lies within one piece of each is not copied."""

    def __init__(
        self,
        X: UserData,
        labels: Sequence[object],
        columns: Sequence[UserData],
        vector: Callable[[UserData], np.ndarray],
    ) -> None:
        """`vector` is the library's quickest way from some rows of a column to NumPy."""
        super().__init__(X, labels=labels)
        self._columns, self._vector = columns, vector
        self._latest: tuple[int, int, Columns | None] = 0, 0, None

    def chunk_end(self, start: int, sparse: bool, copied: bool = False) -> int:
        least = super().chunk_end(start, sparse)
        if sparse or copied or least == self.length:
            return least
        most_rows = min(VIEWED_VALUES // self.width, COPIED_VALUES // max(1, self._copied_columns))
        return max(least, min(self._piece_end(start), self._end(start, most_rows)))

    @functools.cached_property
    def _copied_columns(self) -> int:
        return sum(not _is_viewed(column) for column in self._columns)

    @functools.cached_property
    def _ends(self) -> list[int]:
        return sorted({end for column in self._columns for end in accumulate(_piece_lengths(column))})

    def _piece_end(self, row: int) -> int:
        """The first row after this one at which any column starts a new piece."""
        return self._ends[bisect.bisect(self._ends, row)]

    def _dense(self, start: int, stop: int) -> DenseRows | Columns:
        first, end, columns = self._latest
        if columns is None or not first <= start <= stop <= end:
            # Asking the library for each column is slow, so take the rest of the piece too, if that costs no copy.
            first, end = start, stop
            if stop < self.length and not self._copied_columns:
                end = max(stop, self._piece_end(start))
            columns = Columns([self._values(column, first, end) for column in self._columns])
            self._latest = first, end, columns
        return columns.cut(start - first, stop - first)

    def _values(self, column: UserData, start: int, stop: int) -> np.ndarray:
        """These rows of a column as a vector that the kernel can read, with NaN for whatever is not a number."""
        values = self._vector(column if stop - start == self.length else rows_of(column, start, stop))
        if values.shape != (stop - start,):
            raise DataError(f"{stop - start} rows of a column of X make an array of shape {values.shape}", start)
        return values if is_numeric(values.dtype) and values.flags.aligned else as_floats(values)

    def _cell(self, row: int, column: int) -> object:
        return to_numpy(rows_of(self._columns[column], row, row + 1))[0]


def _is_viewed(column: UserData) -> bool:
    """Whether NumPy sees a piece of this column without a copy."""
    if is_arrow(column):
        from pyarrow import types

        return (types.is_integer(column.type) or types.is_floating(column.type)) and not column.null_count
    if is_a(column, "polars", "Series"):
        return (column.dtype.is_integer() or column.dtype.is_float()) and not column.null_count()
    return isinstance(column, np.ndarray)


def _piece_lengths(column: UserData) -> Sequence[int]:
    if is_a(column, "polars", "Series"):
        return column.chunk_lengths()
    return [len(piece) for piece in (column.chunks if is_a(column, "pyarrow", "ChunkedArray") else [column])]


class SparseFeatures(Features):
    is_sparse = True

    def __init__(self, X: UserData) -> None:
        super().__init__(X)
        # If their shapes fit, compressed rows are checked a chunk at a time, so that the rows before a fault are used.
        if not _has_csr_shapes(X):
            self.data = checked_csr(X)

    def chunk_end(self, start: int, sparse: bool, copied: bool = False) -> int:
        if not sparse:
            return super().chunk_end(start, sparse)
        return self._end(start, 2 * COPIED_VALUES * self.length // max(1, len(self.data.data)))

    def view(self, start: int, stop: int, sparse: bool) -> tuple[Rows, DataError | None]:
        rows, error = self._checked(start, stop)
        return rows if sparse else dense_rows(rows.matrix(self.width).toarray()), error

    def _checked(self, start: int, stop: int) -> tuple[SparseRows, DataError | None]:
        # SciPy checks none of this unless asked, and its flags go stale when the arrays are edited.
        X = self.data
        starts = X.indptr[start : stop + 1].astype(np.int64)
        sound = (starts[:-1] >= 0) & (starts[:-1] <= starts[1:]) & (starts[1:] <= len(X.data))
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
            matrix = rows.matrix(self.width).copy()
            matrix.sum_duplicates()
            rows = sparse_rows(matrix.indptr, matrix.indices, matrix.data)
        return rows, DataError(cause, start + good) if start + good < stop else None


def _is_increasing(starts: np.ndarray, indices: np.ndarray) -> bool:
    faults = 0
    for i in range(len(starts) - 1):
        for k in range(unsigned(starts[i] + 1), unsigned(starts[i + 1])):
            faults += indices[k] <= indices[k - unsigned(1)]
    return faults == 0


@functools.cache
def _order_check() -> Function:
    return specialise(_is_increasing, read_only(np.empty(0, np.int64)), read_only(np.empty(0, np.int32)))


class IndexedFeatures(Features):
    """An encoder's rows. Each has the first `numbers` features in order, and then 1 for its gaps and its categories."""

    is_sparse = True

    def __init__(self, rows: SparseRows, width: int, numbers: int) -> None:
        self._rows, self.length, self.width, self.numbers = rows, len(rows.starts) - 1, width, numbers

    def __getitem__(self, rows: slice) -> "IndexedFeatures":
        assert self.numbers is not None
        return IndexedFeatures(self._rows.cut(*rows.indices(self.length)[:2]), self.width, self.numbers)

    def chunk_end(self, start: int, sparse: bool, copied: bool = False) -> int:
        return self.length

    def view(self, start: int, stop: int, sparse: bool) -> tuple[Rows, DataError | None]:
        return self._rows.cut(start, stop), None


def checked_csr(X: UserData) -> UserData:
    """A two-dimensional sparse matrix as compressed rows, or `DataError` if it is damaged. X is left as it is.

    SciPy checks the arrays of a matrix that it makes, but then trusts them, and would write out of bounds.
    """
    if _has_csr_shapes(X) and is_numeric(X.data.dtype) and len(X.data):  # in a quarter of the time that SciPy takes
        is_within = X.indices.min() >= 0 and X.indices.max() < X.shape[-1]
        if is_within and not (X.indptr[1:] < X.indptr[:-1]).any():
            return X
    try:
        X = _remade(X)
    except (ValueError, TypeError, IndexError, OverflowError) as error:
        raise _damaged(str(error)) from None
    if not is_numeric(X.data.dtype):
        X.data = as_floats(X.data)
    return X.tocsr()


def _has_csr_shapes(X: UserData) -> bool:
    if X.format != "csr" or X.indptr.shape != (X.shape[0] + 1,) or X.indptr[0] != 0:
        return False
    return X.indices.dtype.kind == X.indptr.dtype.kind == "i" and X.indices.shape == X.data.shape == (X.indptr[-1],)


def _remade(X: UserData) -> UserData:
    from scipy.sparse import coo_array

    if X.format in ("csr", "csc", "bsr"):
        X = copy.copy(X)
        if X.indptr[-1] != len(X.data) or np.any(X.indptr[1:] < X.indptr[:-1]):  # SciPy lets some of these pass
            raise ValueError(f"its indptr must rise from 0 to {len(X.data)}")
        if X.format == "bsr" and np.any(np.mod(X.shape, X.blocksize)):
            raise ValueError("its blocks do not tile it")
        _require_integers(X.indptr, X.indices)
        X.check_format()
        return X
    if X.format == "dia":
        if np.any((X.offsets < -X.shape[0]) | (X.offsets > X.shape[1])):
            raise ValueError("one of its diagonals lies outside it")
        return type(X)((as_floats(X.data), X.offsets), shape=X.shape)
    coords: tuple[np.ndarray, ...]
    if X.format == "lil":
        if list(map(len, X.rows)) != list(map(len, X.data)):
            raise ValueError("its rows must have an index for each value")
        rows = np.repeat(np.arange(X.shape[0]), list(map(len, X.rows)))
        values, coords = np.array([*chain(*X.data)]), (rows, np.array([*chain(*X.rows)]))
    elif X.format == "dok":
        values, coords = np.array([*X.values()]), tuple(np.array([*X.keys()]).reshape(len(X), 2).T)
    else:
        values, coords = X.data, X.coords
    _require_integers(*coords)
    return coo_array((as_floats(values), coords), shape=X.shape)


def _require_integers(*indices: np.ndarray) -> None:
    if any(len(array) and array.dtype.kind not in "iu" for array in indices):  # SciPy would round them
        raise ValueError("its indices must be integers")


def _damaged(fault: str) -> DataError:
    return DataError(f"the sparse matrix is damaged, so no row was used: {fault}; build it again", 0)
