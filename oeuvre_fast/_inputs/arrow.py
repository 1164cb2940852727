"""Moves between Arrow and bytes, NumPy or Python's values. Arrow's own import pandas, which slows every start."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from oeuvre_fast._inputs.containers import UserData, decoded
from oeuvre_fast._inputs.values import EXACT_INTEGERS, as_cell, legacy_cell, spell

_DOUBLE, _STRING, _INDEX = pa.float64(), pa.string(), pa.int32()
_NATIVE = {kind: np.dtype(name) for kind, name in [(_DOUBLE, "f8"), (pa.int64(), "i8"), (_INDEX, "i4")]}
_LISTS = pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.ListViewType, pa.LargeListViewType
CATEGORIES = pa.dictionary(_INDEX, _STRING)


def count_lines(text: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == 10))


def line_ends(text: bytes) -> np.ndarray:
    """The offset just after each line."""
    return np.flatnonzero(np.frombuffer(text, np.uint8) == 10) + 1


def strings(data: bytes | np.ndarray, offsets: np.ndarray) -> pa.Array:
    buffers = [None, pa.py_buffer(offsets.astype(np.int32)), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.string(), len(offsets) - 1, buffers)


def texts(values: Sequence[str]) -> pa.Array:
    """Python and JSON can spell half of a surrogate pair, which UTF-8 cannot, so that is escaped."""
    encoded = [value.encode("utf-8", "backslashreplace") for value in values]
    return strings(b"".join(encoded), np.cumsum([0, *map(len, encoded)]))


def doubles(values: np.ndarray) -> pa.Array:
    return pa.Array.from_buffers(pa.float64(), len(values), [None, pa.py_buffer(np.ascontiguousarray(values, "f8"))])


def split_lines(text: bytes) -> pa.Array:
    """The lines of `text`, each with its line ending."""
    return strings(text, np.concatenate([[0], line_ends(text)]))


def keep_lines(text: bytes, keep: np.ndarray) -> bytes:
    return np.frombuffer(text, np.uint8)[np.repeat(keep, np.diff(line_ends(text), prepend=0))].tobytes()


def floats(array: pa.Array, out: np.ndarray | None = None) -> np.ndarray:
    """As float64, with NaN for null, in `out` or else in a new array."""
    if array.type not in _NATIVE:
        array = array.cast(_DOUBLE, safe=False)
    out, (validity, data) = np.empty(len(array)) if out is None else out, array.buffers()
    if len(array):
        kind = _NATIVE[array.type]
        out[:] = np.frombuffer(data, kind, len(array), kind.itemsize * array.offset)
    if array.null_count:
        skipped, bits = divmod(array.offset, 8)
        present = np.unpackbits(
            np.frombuffer(validity, np.uint8, offset=skipped), count=bits + len(array), bitorder="little"
        )
        out[np.flatnonzero(present[bits:] == 0)] = np.nan
    return out


def is_text(array: pa.Array) -> bool:
    """Whether it holds strings, plain or as a dictionary and indices into that."""
    return array.type == _STRING or isinstance(array, pa.DictionaryArray)


def integers_as_text(array: pa.Array) -> pa.Array:
    """A column comes as integers only if a float could round them. As text they keep every digit."""
    return array.cast(_STRING) if pa.types.is_integer(array.type) else array


def distinct(array: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """A text column's distinct strings, and each row's index among them. A null has the index after the last."""
    if not isinstance(array, pa.DictionaryArray):
        array = array.dictionary_encode()
    indices = array.indices
    if indices.type != _INDEX or indices.null_count or not len(indices):
        return array.dictionary, np.nan_to_num(floats(indices), nan=len(array.dictionary)).astype(np.int32)
    return array.dictionary, np.frombuffer(indices.buffers()[1], np.int32, len(indices), 4 * indices.offset)


def matches(array: pa.Array, pattern: str) -> np.ndarray:
    return floats(pc.match_substring_regex(array, pattern)) == 1


def select(array: pa.Array, keep: np.ndarray) -> pa.Array:
    bits = pa.py_buffer(np.packbits(keep, bitorder="little"))
    return array.filter(pa.Array.from_buffers(pa.bool_(), len(keep), [None, bits]))


def map_distinct(array: pa.Array, function: Callable[[str], float]) -> np.ndarray:
    """Apply `function` once to each distinct text. Null is the empty text."""
    texts, indices = distinct(array)
    results = [function(text or "") for text in [*texts.to_pylist(), *[None] * bool(array.null_count)]]
    return np.array(results, np.float64).take(indices)


def one_batch(table: pa.Table) -> pa.RecordBatch:
    return table.combine_chunks().to_batches()[0]


def no_rows(names: list[str]) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays([texts([])] * len(names), names)


def is_nested_type(kind: pa.DataType) -> bool:
    kind = stored(kind)
    return types.is_struct(kind) or is_list(kind)


def is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, _LISTS) and not types.is_map(kind)


def stored(kind: pa.DataType) -> pa.DataType:
    """The type inside a dictionary or an extension. An extension of bytes, such as a UUID, reads best as itself."""
    if types.is_dictionary(kind) or types.is_run_end_encoded(kind):
        return stored(kind.value_type)
    if isinstance(kind, pa.BaseExtensionType) and (
        is_nested_type(kind.storage_type) or is_number_type(kind.storage_type)
    ):
        return kind.storage_type
    return kind


def unwrapped(array: pa.Array) -> pa.Array:
    while array.type != stored(array.type):
        array = array.storage if isinstance(array, pa.ExtensionArray) else decoded(array)
    return array


def list_lengths(lists: pa.Array) -> np.ndarray:
    return np.nan_to_num(floats(lists.value_lengths())).astype(np.int64)


def is_number_type(kind: pa.DataType) -> bool:
    return types.is_integer(kind) or types.is_floating(kind)


def as_column(values: Iterable[UserData], is_legacy: bool = False) -> pa.Array:
    """Python's values as the cells of a file, so that they are read as the same table in a file would be."""
    cells = list(values)
    kinds = set(map(type, cells)) - {float, type(None)}
    if kinds and (kinds != {int} or any(abs(cell) >= EXACT_INTEGERS for cell in cells if type(cell) is int)):
        cells = list(map(legacy_cell if is_legacy else as_cell, cells))
        if any(isinstance(cell, str) for cell in cells):
            return texts([cell if isinstance(cell, str) else spell(cell) if cell == cell else "" for cell in cells])
    return doubles(np.array(cells, np.float64))


def one_array(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    if isinstance(column, pa.ChunkedArray):
        return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    return column
