"""The features of a pandas or Polars frame, or of an Arrow table. Columns of plain numbers are read where they lie."""

import bisect
import functools
import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from oeuvre_fast._core.errors import DataError
from oeuvre_fast._core.warning import warn
from oeuvre_fast._inputs.columns import as_floats
from oeuvre_fast._inputs.containers import UserData, rows_of, to_numpy
from oeuvre_fast._inputs.features import COPIED_VALUES, VIEWED_VALUES, Features
from oeuvre_fast._inputs.nested import NestedFeatures, is_nested, is_nested_type
from oeuvre_fast._inputs.rows import DenseRows
from oeuvre_fast._inputs.transposing import Columns, is_numeric


def warn_if_misaligned(X: UserData, *columns: UserData) -> None:
    """Warn if any two of these are pandas objects of one length with different indexes. The rest are ignored."""
    if (pandas := sys.modules.get("pandas")) is None:
        return
    first, indexed = None, (pandas.Series, pandas.DataFrame)
    for data in X, *columns:
        if not isinstance(data, indexed):
            continue
        index = data.index
        if first is None:
            first = index
        elif len(index) == len(first) and not index.equals(first):
            return warn(
                "the pandas indexes of the inputs differ, and their rows are paired by position, not by index. "
                "Align them, as in y.loc[X.index], or pass y.to_numpy() if the positions are right."
            )


class FrameFeatures(Features, ABC):
    """A library may hold a column in several pieces. A chunk that lies within one piece of each is not copied."""

    def __init__(self, X: UserData, labels: Sequence[object], columns: Sequence[UserData]) -> None:
        super().__init__(X, labels=labels)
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
            columns = Columns([_numeric(self._values(column, first, end), first, end) for column in self._columns])
            self._latest = first, end, columns
        return columns.cut(start - first, stop - first)

    def _slice(self, column: UserData, start: int, stop: int) -> UserData:
        return column if stop - start == self.length else column.slice(start, stop - start)

    def _cell(self, row: int, column: int) -> object:
        return to_numpy(rows_of(self._columns[column], row, row + 1))[0]


def _numeric(values: np.ndarray, start: int, stop: int) -> np.ndarray:
    """These rows of a column as a vector that the kernel can read, with NaN for whatever is not a number."""
    if values.shape != (stop - start,):
        raise DataError(f"{stop - start} rows of a column of X make an array of shape {values.shape}", start)
    return values if is_numeric(values.dtype) and values.flags.aligned else as_floats(values)


class PandasFeatures(FrameFeatures):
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
    head, labels = X.iloc[:1], X.columns.tolist()
    first = head.to_numpy()
    if _is_plain(first.dtype) and np.may_share_memory(first, head.to_numpy()):
        return Features(X.to_numpy(), labels=labels)
    columns = [series.to_numpy() if _is_plain(series.dtype) else series for _, series in X.items()]
    if any(is_nested(column) for column in columns if type(column) is not np.ndarray):
        return NestedFeatures(labels, columns)
    return PandasFeatures(X, labels, columns)


def _is_plain(dtype: object) -> bool:
    return isinstance(dtype, np.dtype) and is_numeric(dtype)


class PolarsFeatures(FrameFeatures):
    def _is_viewed(self, column: UserData) -> bool:
        return (column.dtype.is_integer() or column.dtype.is_float()) and not column.null_count()

    def _piece_lengths(self, column: UserData) -> Sequence[int]:
        return column.chunk_lengths()

    def _values(self, column: UserData, start: int, stop: int) -> np.ndarray:
        return self._slice(column, start, stop).to_numpy()


def polars_features(X: UserData) -> Features:
    if any(dtype.is_nested() for dtype in X.dtypes):
        return NestedFeatures(X.columns, X.get_columns())
    return PolarsFeatures(X, X.columns, X.get_columns())


class ArrowFeatures(FrameFeatures):
    def _is_viewed(self, column: UserData) -> bool:
        from pyarrow import types

        return (types.is_integer(column.type) or types.is_floating(column.type)) and not column.null_count

    def _piece_lengths(self, column: UserData) -> Sequence[int]:
        return [len(piece) for piece in getattr(column, "chunks", [column])]

    def _values(self, column: UserData, start: int, stop: int) -> np.ndarray:
        return self._slice(column, start, stop).to_numpy(zero_copy_only=False)


class EncodedArrowFeatures(ArrowFeatures):
    """With columns, such as dictionaries, that must be decoded first."""

    def _values(self, column: UserData, start: int, stop: int) -> np.ndarray:
        return to_numpy(self._slice(column, start, stop))


def arrow_features(X: UserData) -> Features:
    """Of a table or a record batch."""
    from pyarrow import DataType

    schema = X.schema
    # Only a type that has parameters has a class of its own.
    others = [kind for kind in schema.types if type(kind) is not DataType]
    if any(map(is_nested_type, others)):
        return NestedFeatures(schema.names, X.columns)
    return (EncodedArrowFeatures if others else ArrowFeatures)(X, schema.names, X.columns)
