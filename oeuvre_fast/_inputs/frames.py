"""The features of a pandas or Polars frame, or of an Arrow table. Columns of plain numbers are read where they lie."""

import bisect
import functools
from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from oeuvre_fast._inputs.columns import UserData, as_floats
from oeuvre_fast._inputs.features import COPIED_VALUES, VIEWED_VALUES, Features
from oeuvre_fast._inputs.rows import DenseRows
from oeuvre_fast._inputs.transposing import Columns, is_numeric


class FrameFeatures(Features, ABC):
    """A library may hold a column in several pieces. A chunk that lies within one piece of each is not copied."""

    def __init__(self, X: UserData, names: Sequence[object], columns: Sequence[UserData]) -> None:
        super().__init__(X, names)
        self._columns = columns
        self._latest: tuple[int, int, Columns | None] = 0, 0, None

    @abstractmethod
    def _is_viewed(self, column: UserData) -> bool:
        """Whether NumPy sees a piece of this column without a copy."""

    @abstractmethod
    def _piece_lengths(self, column: UserData) -> Sequence[int]: ...

    @abstractmethod
    def _values(self, column: UserData, start: int, stop: int) -> np.ndarray: ...

    def chunk_end(self, start: int, sparse: bool, copied: bool = False) -> int:
        least = super().chunk_end(start, sparse)
        if sparse or copied or least == self.length:
            return least
        most_rows = min(VIEWED_VALUES // self.width, COPIED_VALUES // max(1, self._copied_columns))
        return max(least, min(self._piece_end(start), self._end(start, most_rows)))

    @functools.cached_property
    def _copied_columns(self) -> int:
        return sum(not self._is_viewed(column) for column in self._columns)

    @functools.cached_property
    def _ends(self) -> list[int]:
        return sorted({end for column in self._columns for end in accumulate(self._piece_lengths(column))})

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
            columns = Columns([_numeric(self._values(column, first, end)) for column in self._columns])
            self._latest = first, end, columns
        return columns.cut(start - first, stop - first)


def _numeric(values: np.ndarray) -> np.ndarray:
    """A vector that the kernel can read, with NaN for whatever is not a number."""
    if values.ndim != 1:
        return np.full(len(values), np.nan)
    return values if is_numeric(values.dtype) and values.flags.aligned else as_floats(values)


class PandasFeatures(FrameFeatures):
    def __init__(self, X: UserData) -> None:
        columns = [series.to_numpy() if _is_plain(series.dtype) else series for _, series in X.items()]
        super().__init__(X, X.columns.tolist(), columns)

    def _is_viewed(self, column: UserData) -> bool:
        return isinstance(column, np.ndarray)

    def _piece_lengths(self, column: UserData) -> Sequence[int]:
        return [len(column)]

    def _values(self, column: UserData, start: int, stop: int) -> np.ndarray:
        if isinstance(column, np.ndarray):
            return column[start:stop]
        part = column.iloc[start:stop]
        # Left to itself, pandas makes Python objects of nullable booleans.
        return part.to_numpy(np.float64, na_value=np.nan) if part.dtype.kind in "biuf" else part.to_numpy()


def pandas_features(X: UserData) -> Features:
    """A frame of one type is often one array within, which is far quicker to get than each of its columns."""
    head = X.iloc[:1]
    first = head.to_numpy()
    if _is_plain(first.dtype) and np.may_share_memory(first, head.to_numpy()):
        return Features(X.to_numpy(), X.columns.tolist())
    return PandasFeatures(X)


def _is_plain(dtype: object) -> bool:
    return isinstance(dtype, np.dtype) and is_numeric(dtype)


class PolarsFeatures(FrameFeatures):
    def __init__(self, X: UserData) -> None:
        super().__init__(X, X.columns, X.get_columns())

    def _is_viewed(self, column: UserData) -> bool:
        return (column.dtype.is_integer() or column.dtype.is_float()) and not column.null_count()

    def _piece_lengths(self, column: UserData) -> Sequence[int]:
        return column.chunk_lengths()

    def _values(self, column: UserData, start: int, stop: int) -> np.ndarray:
        return column.slice(start, stop - start).to_numpy()


class ArrowFeatures(FrameFeatures):
    """A table or a record batch."""

    def __init__(self, X: UserData) -> None:
        super().__init__(X, X.column_names, X.columns)

    def _is_viewed(self, column: UserData) -> bool:
        from pyarrow import types

        return (types.is_integer(column.type) or types.is_floating(column.type)) and not column.null_count

    def _piece_lengths(self, column: UserData) -> Sequence[int]:
        return [len(piece) for piece in getattr(column, "chunks", [column])]

    def _values(self, column: UserData, start: int, stop: int) -> np.ndarray:
        return column.slice(start, stop - start).to_numpy(zero_copy_only=False)

    def _cell(self, row: int, column: int) -> object:
        return self._columns[column][row].as_py()
