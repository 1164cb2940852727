"""`Data`: X, y and sample weights of one length, checked and converted a chunk at a time."""

import sys
from collections.abc import Callable, Mapping, Sequence, Sized
from operator import methodcaller

import numpy as np

from oeuvre_fast._core.errors import DataError, warn
from oeuvre_fast._inputs.columns import NOTHING, UserColumn
from oeuvre_fast._inputs.containers import UserData, is_a, is_arrow, is_sparse, sliceable, to_numpy
from oeuvre_fast._inputs.features import Features, FrameFeatures, SparseFeatures
from oeuvre_fast._inputs.rows import Rows, Samples
from oeuvre_fast._inputs.transposing import Columns, is_numeric

Encode = Callable[[np.ndarray, int, bool], tuple[np.ndarray, DataError | None]]  # as a learner's engine has it

_FEW_ROWS = 32  # of a frame, which cost little to convert even if they prove to be objects


def features_of(X: UserData) -> Features:
    if type(X) is np.ndarray:
        return Features(X)
    if isinstance(X, Features):
        return X
    if is_a(X, "pandas", "DataFrame"):
        return _pandas_features(X)
    if is_a(X, "polars", "DataFrame"):
        columns = X.get_columns()
        nested = any(kind.is_nested() for kind in X.dtypes) and _nested(X.columns, columns)
        return nested or FrameFeatures(X, X.columns, columns, methodcaller("to_numpy"))
    if is_a(X, "pyarrow", "Table", "RecordBatch"):
        names, plain = X.schema.names, sys.modules["pyarrow"].DataType
        if all(type(kind) is plain for kind in X.schema.types):  # only a type with parameters has a class of its own
            return FrameFeatures(X, names, X.columns, methodcaller("to_numpy", zero_copy_only=False))
        return _nested(names, X.columns) or FrameFeatures(X, names, X.columns, to_numpy)
    if is_sparse(X):
        return SparseFeatures(X)
    is_column = is_arrow(X) or is_a(X, "pandas", "Series") or is_a(X, "polars", "Series")
    if is_column and (vectors := _nested([getattr(X, "name", None) or "X"], [X])):
        return vectors
    table, shape = sliceable("X", X)
    if isinstance(X, list | tuple) and len(shape) == 1:
        _refuse_odd_rows(X)
    return Features(table, shape)


def _nested(labels: Sequence[object], columns: Sequence[UserData]) -> Features | None:
    """The features, if any column has vectors or structs."""
    from oeuvre_fast._inputs.nested import NestedFeatures, is_nested  # Arrow is slow to import

    return NestedFeatures(labels, columns) if any(map(is_nested, columns)) else None


def _pandas_features(X: UserData) -> Features:
    """One array is far quicker to get than each column. A frame of one type often has it within."""
    head, labels = X if len(X) <= _FEW_ROWS else X.iloc[:1], X.columns.tolist()
    with np.errstate(invalid="ignore"):  # among integers, pandas makes a number of a category's gap
        first = head.to_numpy()
        if head is X and first.dtype == np.float64 and not np.isnan(first).any():  # only a column tells null from NaN
            return Features(first, labels=labels)
        if is_numeric(first.dtype) and np.may_share_memory(first, head.to_numpy()):
            return Features(X.to_numpy(), labels=labels)
    columns = [series.to_numpy() if _is_plain(series.dtype) else series for _, series in X.items()]
    nested = not all(type(column) is np.ndarray for column in columns) and _nested(labels, columns)
    return nested or FrameFeatures(X, labels, columns, _pandas_vector)


def _is_plain(dtype: object) -> bool:
    return isinstance(dtype, np.dtype) and is_numeric(dtype)


def _pandas_vector(part: UserData) -> np.ndarray:
    if type(part) is np.ndarray:
        return part
    # Left to itself, pandas makes Python objects of nullable booleans.
    return part.to_numpy(np.float64, na_value=np.nan) if part.dtype.kind in "biuf" else part.to_numpy()


def _refuse_odd_rows(X: Sequence[UserData]) -> None:
    """Say why a list makes no table, if one of its rows is the cause."""
    widths = [len(row) if isinstance(row, Sized) and np.iterable(row) else 1 for row in X]
    for row, width in enumerate(widths):
        if isinstance(X[row], Mapping):
            raise DataError("it is a dict; make a table of such rows with pyarrow.Table.from_pylist(X)", row)
        if width != widths[0]:
            raise DataError(f"it has {width} features where row 0 has {widths[0]}, so no row was used", row)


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


class Data:
    def __init__(self, X: UserData, y: UserData, sample_weight: UserData, is_encoded: bool = False) -> None:
        """If it `is_encoded`, any labels are class numbers that stand for the user's own."""
        self.is_encoded = is_encoded
        self.features = features_of(X)
        self.length = length = self.features.length
        self.y = None if y is None else UserColumn("y", y, length)
        self.weight = None if sample_weight is None else UserColumn("sample_weight", sample_weight, length)
        if type(X) is not np.ndarray or sample_weight is not None:
            warn_if_misaligned(X, y, sample_weight)

    def samples(
        self, rows: Rows | Columns, start: int, stop: int, encode: Encode | None
    ) -> tuple[Samples, DataError | None]:
        """These rows with their targets and weights, up to the first that has a bad one, and the error for that."""
        weight, error = (NOTHING, None) if self.weight is None else self.weight.checked(start, stop, low=0)
        end = error.row if error else stop
        if self.y is None:
            y, found = np.zeros(end - start), None
        elif encode is None:
            y, found = self.y.checked(start, end)
        else:
            y, found = encode(self.y.raw(start, end), start, self.is_encoded)
        samples, error = Samples(rows, y, weight), found or error
        return samples.cut(0, len(y)) if error else samples, error
