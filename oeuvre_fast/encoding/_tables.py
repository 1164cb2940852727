"""`Table`: a frame, an Arrow table, an array or a list of dicts, as blocks like those that a file is read into."""

import contextlib
import functools
import itertools
import re
from collections.abc import Collection, Iterable, Mapping

import numpy as np
import pyarrow as pa
from pyarrow import types

from oeuvre_fast._core.errors import DataError
from oeuvre_fast._inputs.arrow import as_column, doubles, is_number_type, one_array
from oeuvre_fast._inputs.columns import as_floats
from oeuvre_fast._inputs.containers import UserData, array_of_rows, is_a, is_arrow, sliceable
from oeuvre_fast._inputs.data import features_of
from oeuvre_fast._inputs.features import Features
from oeuvre_fast._inputs.values import flat_items, unescaped
from oeuvre_fast.encoding._blocks import Block, Hints, check_width, distinct_names, fold_name
from oeuvre_fast.encoding._cells import tidy
from oeuvre_fast.encoding._errors import ReadError
from oeuvre_fast.encoding._flatten import Flattener

_UNKNOWN_KEYS = 100  # in a block, that are read so that a warning can name them
_POLARS_NUMBER = re.compile("Boolean|(U?Int|Float)(8|16|32|64)")
_DENSE = 16  # rows that have at least one in so many of all the keys cost little more than their own size


class Table:
    """Its rows are numbered from 0.

    Attributes:
        names: Those of its columns. An array's are its columns' positions.
        has_names: Whether the user gave them.
        keyed: Whether each row names its own columns, as a dict does.
    """

    def __init__(self, name: str, data: UserData, without: str | None = None, is_legacy: bool = False) -> None:
        """It is `without` any column of that name."""
        self.name, self.has_names, self.keyed = name, True, False
        self._without, self._is_legacy = without, is_legacy
        self._numbers: Features | None = None
        self._rows: list[dict[str, UserData]] = []
        self._given: Iterable[UserData] = ()  # the columns as they came
        labels = self._split(data)
        self.names = distinct_names([tidy(str(label)) for label in labels], self)
        lengths = {self._numbers.length} if self._numbers else set(map(len, self._columns)) or {len(data)}
        if len(lengths) > 1:
            raise self.error("its columns differ in length")
        self.length = lengths.pop()

    @functools.cached_property
    def _columns(self) -> list[pa.Array | pa.ChunkedArray]:
        """A frame of numbers seldom needs these, and they would be most of a small batch's cost."""
        return [_arrow_column(values, self._is_legacy) for values in self._given]

    def error(self, cause: str) -> ReadError:
        return ReadError(f"{self.name}: " + cause)

    @property
    def is_numeric(self) -> bool:
        return self._numbers is not None

    def check_density(self) -> None:
        """Refuse to make a column of each key, if there are many and each row has few."""
        if len(self.names) * len(self._rows) > _DENSE * sum(map(len, self._rows)):
            check_width(len(self.names), self, self.length)

    def _is_kept(self, label: object) -> bool:
        return self._without is None or tidy(str(label)) != self._without

    def _split(self, data: UserData) -> Collection[object]:
        """Take in the rows or the columns, and return the columns' labels."""
        if isinstance(data, list | tuple) and data and isinstance(data[0], Mapping):
            return self._split_rows(data)
        if isinstance(data, np.ndarray) and data.dtype.names and data.ndim == 1:
            data = {name: data[name] for name in data.dtype.names}
        columns: Iterable[UserData]
        if isinstance(data, Mapping):
            labels, columns, are_numbers = list(data), data.values(), False
        elif is_a(data, "pandas", "DataFrame"):
            labels, columns = data.columns.tolist(), (series for _, series in data.items())
            are_numbers = all(kind.kind in ("b", "i", "u", "f") for kind in data.dtypes.tolist())
        elif is_a(data, "polars", "DataFrame"):
            labels, columns = data.columns, data.get_columns()
            are_numbers = all(_POLARS_NUMBER.fullmatch(str(kind)) for kind in set(data.dtypes))
        elif is_a(data, "pyarrow", "Table", "RecordBatch"):
            labels, columns = data.schema.names, data.columns
            are_numbers = all(is_number_type(kind) or types.is_boolean(kind) for kind in data.schema.types)
        else:
            return self._split_array(data)
        kept = list(map(self._is_kept, labels))
        self._given = itertools.compress(columns, kept)
        if are_numbers and labels and all(kept):
            self._numbers = features_of(data)
        return list(itertools.compress(labels, kept))

    def _split_rows(self, data: UserData) -> list[str]:
        if (row := next((i for i, one in enumerate(data) if not isinstance(one, Mapping)), None)) is not None:
            raise DataError(f"it is a {type(data[row]).__name__}, where row 0 is a dict, so no row was used", row)
        self._rows, self.keyed = [dict(flat_items(one)) for one in data], True
        keys = [key for key in {key: None for row in self._rows for key in row} if self._is_kept(unescaped(key))]
        self._positions = {key: j for j, key in enumerate(keys)}
        return keys

    def _split_array(self, data: UserData) -> range:
        array, shape = sliceable(self.name, data)
        features, self.has_names = features_of(data), False
        if getattr(array, "dtype", None) != np.dtype(object) and np.asarray(array[:1]).dtype.kind in "biuf":
            self._numbers = features
        else:
            self._given = array_of_rows(self.name, array, shape, 0, shape[0]).T
        return range(features.width)

    def numbers(self, start: int, stop: int) -> np.ndarray:
        """These rows of a table that `is_numeric`, with NaN for a gap. They may be the user's own array."""
        assert self._numbers
        return as_floats(self._numbers.rows(start, stop, sparse=False)[0].values)

    def block(self, start: int, stop: int, hints: Hints | None = None) -> Block:
        """These rows. With no `hints`, it has a column for every key that any row of the table has."""
        names, hints = self.names, (hints or Hints())._replace(is_legacy=self._is_legacy)
        if self.keyed:
            rows = self._rows[start:stop]
            keys = list(self._positions) if hints.names is None else self._worth_reading(rows, hints.names)
            names = [names[self._positions[key]] for key in keys]
            arrays = [as_column([row.get(key) for row in rows], self._is_legacy) for key in keys]
        elif self._numbers and not self._columns:
            arrays = list(map(doubles, self.numbers(start, stop).T))
        else:
            arrays = [one_array(column.slice(start, stop - start)) for column in self._columns]
        declared = {name: "category" for name, a in zip(names, arrays, strict=True) if types.is_dictionary(a.type)}
        flattener = Flattener(names, [array.type for array in arrays])
        flat = dict(flattener.columns(arrays, hints))
        if flattener.is_nested and self._without:
            flat.pop(self._without, None)
        table = pa.RecordBatch.from_arrays(list(flat.values()), list(flat))
        return Block(
            table, np.arange(start, stop), header=self.has_names, keyed=self.keyed, is_typed=True, declared=declared
        )

    def _worth_reading(self, rows: list[dict[str, UserData]], known: frozenset[str]) -> list[str]:
        """The keys that these rows have, in the table's order, less all but a few of those that are not known."""
        keys = sorted(filter(self._positions.__contains__, set().union(*rows)), key=self._positions.__getitem__)
        unknown = [key for key in keys if fold_name(unescaped(self.names[self._positions[key]])) not in known]
        unread = set(unknown[_UNKNOWN_KEYS:])
        return [key for key in keys if key not in unread]


def _arrow_column(values: UserData, is_legacy: bool) -> pa.Array | pa.ChunkedArray:
    if is_arrow(values):
        return values
    with contextlib.suppress(pa.ArrowException, OverflowError, TypeError, UnicodeError):  # Arrow may lack their type
        if is_a(values, "polars", "Series"):
            import polars as pl

            if values.dtype != pl.Object:  # which would come as addresses
                # Text is lent as Polars has it, and is converted a block at a time.
                return values.to_arrow(compat_level=pl.CompatLevel.newest() if values.dtype == pl.String else None)
        else:
            column = pa.array(values, from_pandas=True)
            # Arrow changes objects to fit the first, and would cut a moment to a date.
            are_objects = getattr(values, "dtype", np.dtype(object)) == np.dtype(object)
            if is_legacy or not (are_objects and types.is_temporal(column.type)):
                return column
    return as_column(values, is_legacy)
