"""`Table`: a frame, an Arrow table, an array or a list of dicts, as blocks like those that a file is read into."""

from collections.abc import Collection, Mapping

import numpy as np
import pyarrow as pa

from oeuvre_fast._core.errors import DataError
from oeuvre_fast._inputs.columns import as_floats
from oeuvre_fast._inputs.containers import UserData, array_of_rows, is_a, is_arrow, sliceable
from oeuvre_fast._inputs.data import features_of
from oeuvre_fast._inputs.features import Features
from oeuvre_fast.encoding._arrow import CATEGORIES
from oeuvre_fast.encoding._blocks import Block, distinct_names, fold_name
from oeuvre_fast.encoding._cells import tidy
from oeuvre_fast.encoding._errors import ReadError
from oeuvre_fast.encoding._flatten import flatten, is_nested, namer
from oeuvre_fast.encoding._values import as_column, flat_items


class Table:
    """Its rows are numbered from 0.

    Attributes:
        names: Those of its columns. An array's are its columns' positions.
        has_names: Whether the user gave them.
        keyed: Whether each row names its own columns, as a dict does.
    """

    def __init__(self, name: str, data: UserData) -> None:
        self.name, self.has_names, self.keyed = name, True, False
        self._numbers: Features | None = None
        labels, self._columns = self._split(data)
        self.names = distinct_names([tidy(str(label)) for label in labels], self)
        self.length = self._numbers.length if self._numbers else len(self._columns[0]) if self._columns else len(data)
        if any(len(column) != self.length for column in self._columns):
            raise self.error("its columns differ in length")

    def error(self, cause: str) -> ReadError:
        return ReadError(f"{self.name}: {cause}")

    @property
    def is_numeric(self) -> bool:
        return self._numbers is not None

    @property
    def is_typed(self) -> bool:
        """Whether it has numbers as numbers, so that its text is meant as text."""
        return any(
            pa.types.is_integer(one.type) or pa.types.is_floating(one.type)
            for one in self._columns
            if one.null_count < len(one)
        )

    def _split(self, data: UserData) -> tuple[Collection[object], list[pa.Array | pa.ChunkedArray]]:
        if isinstance(data, list | tuple) and data and isinstance(data[0], Mapping):
            return self._split_rows(data)
        if isinstance(data, Mapping):
            return list(data), list(map(arrow_column, data.values()))
        if is_a(data, "pandas", "DataFrame"):
            labels, columns = list(data.columns), [arrow_column(series) for _, series in data.items()]
        elif is_a(data, "polars", "DataFrame"):
            labels, columns = data.columns, list(map(arrow_column, data.get_columns()))
        elif is_a(data, "pyarrow", "Table", "RecordBatch"):
            labels, columns = data.schema.names, data.columns
        else:
            return self._split_array(data)
        if columns and all(pa.types.is_integer(one.type) or pa.types.is_floating(one.type) for one in columns):
            self._numbers = features_of(data)
        return labels, columns

    def _split_rows(self, data: UserData) -> tuple[list[str], list[pa.Array]]:
        if (row := next((i for i, one in enumerate(data) if not isinstance(one, Mapping)), None)) is not None:
            raise DataError(f"it is a {type(data[row]).__name__}, where row 0 is a dict, so no row was used", row)
        rows, self.keyed = [dict(flat_items(one)) for one in data], True
        keys = list({key: None for row in rows for key in row})
        return keys, [as_column([row.get(key) for row in rows]) for key in keys]

    def _split_array(self, data: UserData) -> tuple[Collection[object], list[pa.Array]]:
        array, shape = sliceable(self.name, data)
        if isinstance(array, np.ndarray) and array.dtype.names and array.ndim == 1:
            return array.dtype.names, [arrow_column(array[name]) for name in array.dtype.names]
        features, self.has_names = features_of(data), False
        if getattr(array, "dtype", None) != np.dtype(object) and np.asarray(array[:1]).dtype.kind in "biuf":
            self._numbers = features
            return range(features.width), []
        cells = array_of_rows(self.name, array, shape, 0, shape[0])
        return range(features.width), list(map(arrow_column, cells.T))

    def numbers(self, start: int, stop: int) -> np.ndarray:
        """These rows of a table that `is_numeric`, with NaN for a gap. They may be the user's own array."""
        assert self._numbers
        return as_floats(self._numbers.rows(start, stop, sparse=False)[0].values)

    def block(self, start: int, stop: int, categories: Collection[str] = ()) -> Block:
        """These rows. Columns among `categories`, by their folded names, may stay as dictionaries."""
        if self._columns:
            arrays = [_whole(column.slice(start, stop - start)) for column in self._columns]
        else:
            arrays = list(map(pa.array, self.numbers(start, stop).T)) if self._numbers else []
        declared = {
            name: "category" for name, a in zip(self.names, arrays, strict=True) if pa.types.is_dictionary(a.type)
        }
        nested = any(is_nested(array.type) for array in arrays)
        name_of = namer(zip(self.names, (array.type for array in arrays), strict=True)) if nested else None
        flat: dict[str, pa.Array] = {}
        for name, array in zip(self.names, arrays, strict=True):
            if name in declared and fold_name(name) in categories and _has_few_texts(array):
                flat[name] = array.cast(CATEGORIES)
            else:
                flat.update((name_of(path) if name_of else name, part) for path, part in flatten((name,), array))
        table = pa.RecordBatch.from_arrays(list(flat.values()), list(flat))
        return Block(table, np.arange(start, stop), header=self.has_names, keyed=self.keyed, declared=declared)


def arrow_column(values: UserData) -> pa.Array | pa.ChunkedArray:
    if is_arrow(values):
        return values
    if is_a(values, "polars", "Series"):
        import polars as pl

        # Text is lent as Polars has it, and is converted a block at a time.
        return values.to_arrow(compat_level=pl.CompatLevel.newest() if values.dtype == pl.String else None)
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError, UnicodeError):  # a mix of types, or one that Arrow lacks
        return as_column(values)


def _whole(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    if isinstance(column, pa.ChunkedArray):
        return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    return column


def _has_few_texts(array: pa.DictionaryArray) -> bool:
    return array.type.value_type in (pa.string(), pa.large_string()) and len(array.dictionary) < len(array)
