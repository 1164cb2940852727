"""Sparse features: those of a SciPy matrix, and indexed rows."""

import functools

import numpy as np

from oeuvre_fast._core.errors import DataError
from oeuvre_fast._inputs.columns import read_only
from oeuvre_fast._inputs.containers import UserData
from oeuvre_fast._inputs.features import COPIED_VALUES, Features
from oeuvre_fast._inputs.rows import Rows, SparseRows, dense_rows, sparse_rows
from oeuvre_fast._inputs.sparse_formats import check_lengths, checked_csr
from oeuvre_fast._jit.cache import specialise
from oeuvre_fast._jit.compose import Function
from oeuvre_fast._jit.pointers import unsigned


class SparseFeatures(Features):
    is_sparse = True

    def __init__(self, X: UserData) -> None:
        super().__init__(X)
        if X.format == "csr":
            check_lengths(X, self.length)  # the rest is checked a chunk at a time, so the rows before a fault are used
        else:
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
