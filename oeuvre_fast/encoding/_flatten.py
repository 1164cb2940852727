"""Arrow arrays of any type as flat columns of float64 or text. Integers that float64 would round stay as they are.

A struct gives a column for each field, and a list or a tensor one for each position.
"""

import contextlib
import re
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from oeuvre_fast._inputs.arrow import (
    CATEGORIES,
    as_column,
    doubles,
    floats,
    is_list,
    is_nested_type,
    is_number_type,
    list_lengths,
    stored,
    texts,
    unwrapped,
)
from oeuvre_fast._inputs.containers import is_of_pandas, takeable, to_numpy
from oeuvre_fast._inputs.values import EXACT_INTEGERS, NESTING, TOO_DEEP
from oeuvre_fast.encoding import _limits as limits
from oeuvre_fast.encoding._blocks import Hints, fold_name

Path = tuple[str | int, ...]  # a column's name, then the fields and the positions that lead to a part of it

_DOUBLE = pa.float64()
_LONG_INTEGERS = pa.int64(), pa.uint64()
_ANY_POSITION = -1
_PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}


def flatten(
    path: Path, array: pa.Array, whole: pa.Array | None = None, is_legacy: bool = False
) -> Iterator[tuple[Path, pa.Array]]:
    """Yield the columns in `array`, or raise ValueError if it is past a limit. Short lists are padded with nulls.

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
