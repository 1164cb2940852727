"""Tables whose columns have types, as blocks: a frame, an Arrow table, an array or a list of dicts, or Parquet's."""

import contextlib
import functools
import itertools
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from oeuvre_fast._core.errors import DataError
from oeuvre_fast._inputs.arrow import (
    CATEGORIES,
    as_column,
    doubles,
    floats,
    is_list,
    is_nested_type,
    is_number_type,
    list_lengths,
    one_array,
    stored,
    texts,
    unwrapped,
)
from oeuvre_fast._inputs.columns import as_floats
from oeuvre_fast._inputs.containers import (
    UserData,
    array_of_rows,
    is_a,
    is_arrow,
    is_of_pandas,
    sliceable,
    takeable,
    to_numpy,
)
from oeuvre_fast._inputs.data import features_of
from oeuvre_fast._inputs.features import Features
from oeuvre_fast._inputs.values import EXACT_INTEGERS, NESTING, TOO_DEEP, flat_items, unescaped
from oeuvre_fast.encoding import _limits as limits
from oeuvre_fast.encoding._cells import tidy
from oeuvre_fast.encoding._errors import ReadError
from oeuvre_fast.encoding._rows import Hints, RawBlock, check_width, distinct_names, fold_name

_UNKNOWN_KEYS = 100  # in a block, that are read so that a warning can name them
_POLARS_NUMBER = re.compile("Boolean|(U?Int|Float)(8|16|32|64)")
_DENSE = 16  # rows that have at least one in so many of all the keys cost little more than their own size

Path = tuple[str | int, ...]  # a column's name, then the fields and the positions that lead to a part of it

_DOUBLE = pa.float64()
_LONG_INTEGERS = pa.int64(), pa.uint64()
_ANY_POSITION = -1
_PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}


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
            labels, columns = data.columns, data.iter_columns()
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

    def block(self, start: int, stop: int, hints: Hints | None = None) -> RawBlock:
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
        return RawBlock(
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
            dtype = getattr(values, "dtype", np.dtype(object))
            is_plain = isinstance(dtype, np.dtype) and dtype.kind in "biuf" and is_a(values, "pandas", "Series")
            column = pa.array(values.to_numpy() if is_plain else values, from_pandas=True)  # a series is slow to probe
            # Arrow changes objects to fit the first, and would cut a moment to a date.
            if is_legacy or not (types.is_temporal(column.type) and dtype == np.dtype(object)):
                return column
    return as_column(values, is_legacy)


def flatten(
    path: Path, array: pa.Array, whole: pa.Array | None = None, is_legacy: bool = False
) -> Iterator[tuple[Path, pa.Array]]:
    """Yield the columns in `array`, or raise ValueError if it is past a limit. Short lists are padded with nulls.

    A struct gives a column for each field, and a list or a tensor one for each position. Each holds float64 or text,
    but integers that float64 would round stay as they are.

    If `array` is a slice of `whole`, it gets the columns that the longest lists in `whole` need.
    """
    if len(path) > NESTING:
        raise ValueError(TOO_DEEP)
    if not is_legacy and is_of_pandas(array.type):
        is_coded = isinstance(array, pa.DictionaryArray)
        cells = as_column(to_numpy(array.dictionary if is_coded else array))
        yield path, cells.take(array.indices) if is_coded else cells
        return
    array, whole = unwrapped(array), None if whole is None else unwrapped(whole)
    if types.is_struct(array.type):
        wholes = [None] * array.type.num_fields if whole is None else whole.flatten()
        for field, child, whole_child in zip(array.type, array.flatten(), wholes, strict=True):
            yield from flatten((*path, field.name), child, whole_child, is_legacy)
    elif is_list(array.type):
        longest = _longest(array if whole is None else whole)
        if longest > limits.COLUMNS:
            raise ValueError(f"there are more columns than the limit of {limits.COLUMNS:,}")
        items = whole.flatten() if whole is not None and is_nested_type(whole.type.value_type) else None
        for position, column in enumerate(_by_position(array, longest)):
            if column.type == _DOUBLE:
                yield (*path, position), column
            else:
                yield from flatten((*path, position), column, items, is_legacy)
    else:
        yield path, _as_cells(array, is_legacy)


def flat_width(array: pa.Array) -> int:
    """The most columns that `flatten` can make of `array`, found without making them."""
    if not is_nested_type(array.type):
        return 1
    array = unwrapped(array)
    if types.is_struct(array.type):
        return sum(map(flat_width, array.flatten()))
    return _longest(array) * flat_width(array.flatten())


def is_rounded(lowest: int | None, highest: int | None) -> bool:
    """Whether float64 may round integers in this range, and so merge identifiers."""
    return max(-(lowest or 0), highest or 0) > 1 << 53


class Flattener:
    """Makes the flat columns of a table with these names and types, and names them as `user.age` and `pixels.0`.

    A name that an earlier field could also give is marked with its own field's number. That depends on the types
    alone, so a column has the same name in every batch, however long the lists there are.
    """

    def __init__(self, names: Sequence[str], kinds: Sequence[pa.DataType]) -> None:
        self._names, self.is_nested = names, any(map(is_nested_type, kinds))
        self._numbers: dict[Path, int] = {}
        self._owners: dict[str, int] = {}
        self._patterns: list[tuple[re.Pattern[str], int]] = []
        self._found: dict[Path, str] = {}
        leaves = (leaf for name, kind in zip(names, kinds, strict=True) for leaf in _leaves((name,), kind))
        for number, leaf in enumerate(leaves if self.is_nested else ()):
            self._numbers.setdefault(leaf, number)
            if _ANY_POSITION in leaf:
                steps = (re.escape(step) if isinstance(step, str) else "(0|[1-9][0-9]*)" for step in leaf)
                self._patterns.append((re.compile(r"\.".join(steps)), number))
            else:
                self._owners.setdefault(_dotted(leaf), number)

    def columns(
        self, arrays: Sequence[pa.Array], hints: Hints, whole: pa.RecordBatch | None = None
    ) -> Iterator[tuple[str, pa.Array]]:
        """The arrays may be slices of the columns of `whole`, as in `flatten`."""
        for j, (name, array) in enumerate(zip(self._names, arrays, strict=True)):
            flat: Iterable[tuple[Path, pa.Array]]
            if array.type == _DOUBLE:
                flat = [((name,), array)]
            elif fold_name(name) in hints.categories and _has_few_texts(array):
                flat = [((name,), array.cast(CATEGORIES))]
            else:
                flat = flatten((name,), array, None if whole is None else whole[j], hints.is_legacy)
            for path, column in flat:
                yield self._name(path) if self.is_nested else name, column

    def _name(self, path: Path) -> str:
        if path not in self._found:
            own = self._numbers[tuple(step if isinstance(step, str) else _ANY_POSITION for step in path)]
            rivals = [self._owners.get(plain := _dotted(path), own)]
            rivals += [number for pattern, number in self._patterns if pattern.fullmatch(plain)]
            self._found[path] = plain if min(rivals) == own else f"{plain} (column {own})"
        return self._found[path]


def _has_few_texts(array: pa.Array) -> bool:
    is_coded = isinstance(array, pa.DictionaryArray) and array.type.value_type in (pa.string(), pa.large_string())
    return is_coded and len(array.dictionary) < len(array)


def _dotted(path: Path) -> str:
    return ".".join(map(str, path))


def _leaves(path: Path, kind: pa.DataType) -> Iterator[Path]:
    if is_of_pandas(kind):
        yield path
    kind = stored(kind)
    if types.is_struct(kind):
        for field in kind:
            yield from _leaves((*path, field.name), field.type)
    elif is_list(kind):
        yield from _leaves((*path, _ANY_POSITION), kind.value_type)
    else:
        yield path


def _longest(lists: pa.Array) -> int:
    return lists.type.list_size if types.is_fixed_size_list(lists.type) else int(list_lengths(lists).max(initial=0))


def _by_position(lists: pa.Array, longest: int) -> Iterator[pa.Array]:
    """The first item of every list, then the second, and so on."""
    items, rows = lists.flatten(), len(lists)
    items = _as_numbers(items) if is_number_type(items.type) else takeable(items)
    if items.type == _DOUBLE and not items.null_count and len(items) == rows * longest > 0:
        yield from map(doubles, np.from_dlpack(items).reshape(rows, longest).T.copy())
        return
    lengths = list_lengths(lists)
    starts = np.cumsum(lengths) - lengths
    for position in range(longest):
        present = np.packbits(lengths > position, bitorder="little")
        yield items.take(pa.Array.from_buffers(pa.int64(), rows, [*map(pa.py_buffer, (present, starts + position))]))


def _as_numbers(array: pa.Array) -> pa.Array:
    if array.type in _LONG_INTEGERS and is_rounded(*pc.min_max(array).as_py().values()):
        return array
    return array.cast(_DOUBLE, safe=False)


def _may_be_uuids(array: pa.Array) -> bool:
    is_bytes = "binary" in str(array.type) and not types.is_nested(array.type)
    return isinstance(array.type, pa.UuidType) or (is_bytes and 16 in floats(pc.binary_length(takeable(array))))


def _as_cells(array: pa.Array, is_legacy: bool) -> pa.Array:
    """What `as_cell` makes of each value, by a quicker way where there is one."""
    kind = array.type
    if is_number_type(kind):
        return _as_numbers(array)
    if types.is_duration(kind):
        return doubles(floats(array.cast(pa.int64())) / (1 if is_legacy else _PER_SECOND[kind.unit]))
    if types.is_timestamp(kind) or (types.is_time(kind) and not is_legacy):
        array = array.cast(pa.timestamp("us") if types.is_timestamp(kind) else pa.time64("us"), safe=False)
    with contextlib.suppress(pa.ArrowException):  # raw bytes, a map or the like: only whether two are equal can matter
        if is_legacy or not (types.is_decimal(kind) or _may_be_uuids(array)):
            return array.cast(pa.string())
        if types.is_decimal(kind) and not (np.abs(values := floats(array.cast(pa.string()))) >= EXACT_INTEGERS).any():
            return doubles(values)
    values = array.to_pylist()
    return texts(["" if item is None else ascii(item) for item in values]) if is_legacy else as_column(values)
