"""Sparse features: those of a SciPy matrix, and indexed rows."""

import copy
import functools
from itertools import chain

import numpy as np

from oeuvre_fast._core.errors import DataError
from oeuvre_fast._inputs.columns import as_floats, read_only
from oeuvre_fast._inputs.containers import UserData
from oeuvre_fast._inputs.features import COPIED_VALUES, Features
from oeuvre_fast._inputs.rows import Rows, SparseRows, dense_rows, sparse_rows
from oeuvre_fast._inputs.transposing import is_numeric
from oeuvre_fast._jit.cache import specialise
from oeuvre_fast._jit.compose import Function
from oeuvre_fast._jit.pointers import unsigned


class SparseFeatures(Features):
    is_sparse = True

    def __init__(self, X: UserData) -> None:
        super().__init__(X)
        # If their shapes fit, compressed rows are checked a chunk at a time, so that the rows before a fault are used.
        fits = (
            X.format == "csr"
            and X.indptr.shape == (self.length + 1,)
            and X.indices.dtype.kind == X.indptr.dtype.kind == "i"
        )
        if not (fits and X.indptr[0] == 0 and X.indices.shape == X.data.shape == (X.indptr[-1],)):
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
    try:
        X = _remade(X)
    except (ValueError, TypeError, IndexError, OverflowError) as error:
        raise _damaged(str(error)) from None
    if not is_numeric(X.data.dtype):
        X.data = as_floats(X.data)
    return X.tocsr()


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
