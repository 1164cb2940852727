"""Moves between bytes, Arrow and NumPy. Arrow's own conversions import pandas, which slows every start."""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_DOUBLE = pa.float64()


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


def floats(array: pa.Array) -> np.ndarray:
    """A new float64 array, with NaN for null."""
    if array.type != _DOUBLE:
        array = array.cast(_DOUBLE, safe=False)
    if array.null_count or not len(array):
        return matrix(pa.RecordBatch.from_arrays([array], [""]))[:, 0]
    return np.frombuffer(array.buffers()[1], np.float64, len(array), 8 * array.offset).copy()


def matrix(table: pa.RecordBatch) -> np.ndarray:
    """Columns of float64 as a new C-contiguous array, with NaN for null."""
    if not table.num_rows or not table.num_columns:
        return np.empty((table.num_rows, table.num_columns))
    return np.array(table.to_tensor(null_to_nan=True, row_major=False), order="C")


def matches(array: pa.Array, pattern: str) -> np.ndarray:
    return floats(pc.match_substring_regex(array, pattern)) == 1


def select(array: pa.Array, keep: np.ndarray) -> pa.Array:
    bits = pa.py_buffer(np.packbits(keep, bitorder="little"))
    return array.filter(pa.Array.from_buffers(pa.bool_(), len(keep), [None, bits]))


def map_distinct(array: pa.Array, function: Callable[[str], float]) -> np.ndarray:
    """Apply `function` once to each distinct text. Null is the empty text."""
    encoded = array.dictionary_encode(null_encoding="encode")
    results = np.array([function(text or "") for text in encoded.dictionary.to_pylist()], np.float64)
    return results[floats(encoded.indices).astype(np.intp)]


def one_batch(table: pa.Table) -> pa.RecordBatch:
    batches = table.combine_chunks().to_batches()
    return batches[0]
