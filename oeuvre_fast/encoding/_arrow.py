"""Moves between bytes, Arrow and NumPy. Arrow's own conversions import pandas, which slows every start."""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_DOUBLE, _STRING, _INDEX = pa.float64(), pa.string(), pa.int32()
_NATIVE = {kind: np.dtype(name) for kind, name in [(_DOUBLE, "f8"), (pa.int64(), "i8"), (_INDEX, "i4")]}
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
    encoded = [value.encode() for value in values]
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
    batches = table.combine_chunks().to_batches()
    return batches[0]
