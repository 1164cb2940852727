"""Parquet and .npy files. Their rows are counted from 1, as lines are."""

import os
import zlib
from collections.abc import Iterator
from contextlib import closing
from functools import lru_cache, partial
from itertools import repeat, takewhile
from tokenize import TokenError
from typing import TYPE_CHECKING, BinaryIO

import numpy as np
import pyarrow as pa

from oeuvre_fast.encoding._arrow import CATEGORIES, doubles
from oeuvre_fast.encoding._cells import tidy
from oeuvre_fast.io import _limits as limits
from oeuvre_fast.io._ahead import one_ahead
from oeuvre_fast.io._blocks import Block, Hints, Piece, check_width, distinct_names, fold_name
from oeuvre_fast.io._source import BLOCK_BYTES, Source

if TYPE_CHECKING:
    from pyarrow.parquet import FileMetaData

_CELLS = 1 << 18
_FEWEST_ROWS, _MOST_CELLS = 1 << 15, 1 << 21  # of a piece, so that the work done once for each column counts little
_SMALL_DICTIONARY = 1 << 14  # bytes
_DOUBLE = pa.float64()
_tidy_name = lru_cache(1 << 14)(tidy)


def _rows_per_piece(columns: int) -> int:
    return max(64, _CELLS // max(columns, 1))


def parquet_pieces(source: Source, path: str) -> Iterator[Piece]:
    import pyarrow.parquet as pq

    try:
        metadata, done = pq.read_metadata(path), 0
        check_width(metadata.num_columns, source)
        options = {"metadata": metadata, "read_dictionary": _few_valued(metadata), "buffer_size": 1 << 16}
        with open(path, "rb") as raw, pq.ParquetFile(path, pre_buffer=False, **options) as file:
            ragged = any(map(pa.types.is_nested, file.schema_arrow.types))  # a list may be longer in a later row
            # Saved runs count a group's checksum once for each `unit` of its rows, so that stays as it is.
            unit = _rows_per_piece(metadata.num_columns)
            size = unit if ragged else max(unit, min(_FEWEST_ROWS, _MOST_CELLS // max(metadata.num_columns, 1)))
            for group in range(metadata.num_row_groups):
                chunks = [metadata.row_group(group).column(j) for j in range(metadata.num_columns)]
                stored = _checksum(raw, sum(chunk.total_compressed_size for chunk in chunks) + 4 * (group == 0))
                stored, start = stored + repr(file.schema_arrow.names).encode(), done + 1
                batches = file.iter_batches(size, row_groups=[group], use_threads=False)
                with closing(one_ahead(partial(next, batches), repeat(None))) as read:
                    for batch in takewhile(lambda batch: batch is not None, read):
                        first, done = done + 1, done + batch.num_rows
                        _show_progress(source, done / max(metadata.num_rows, 1))
                        parse = partial(_from_arrow, source, batch, first, ragged)
                        repeats = range(first + (start - first) % unit, done + 1, unit)
                        yield Piece(first, done, stored, parse, text=False, repeats=repeats)
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise source.error(f"the Parquet file is truncated or damaged ({tidy(str(error))})") from None


def _few_valued(metadata: "FileMetaData") -> list[int]:
    """The columns of strings that are stored with a small dictionary, and are quickest read as one."""
    groups = [metadata.row_group(group) for group in range(metadata.num_row_groups)]

    def is_few_valued(j: int) -> bool:
        column = metadata.schema.column(j)
        if column.logical_type.type != "STRING" or column.path != column.name:
            return False
        chunks = (group.column(j) for group in groups)
        return all(
            c.has_dictionary_page and c.data_page_offset - c.dictionary_page_offset < _SMALL_DICTIONARY for c in chunks
        )

    return list(filter(is_few_valued, range(metadata.num_columns)))


def _checksum(file: BinaryIO, size: int) -> bytes:
    crc = 0
    while size > 0 and (data := file.read(min(size, BLOCK_BYTES))):
        crc, size = zlib.crc32(data, crc), size - len(data)
    return crc.to_bytes(4, "little")


def _show_progress(source: Source, share: float) -> None:
    if source.size is not None:
        source.position = int(source.size * share)


def _from_arrow(source: Source, batch: pa.RecordBatch, first: int, ragged: bool, hints: Hints) -> Block:
    flat: list[tuple[str, pa.Array]] = []
    for name, array in zip(map(_tidy_name, batch.schema.names), batch.columns, strict=True):
        is_ready = array.type == _DOUBLE or (
            array.type == CATEGORIES and fold_name(name) in hints.categories and len(array.dictionary) < len(array)
        )
        flat += [(name, array)] if is_ready else _flatten(source, name, array, 1)
    table = pa.RecordBatch.from_arrays([array for _, array in flat], distinct_names([n for n, _ in flat], source))
    return Block(table, np.arange(first, first + batch.num_rows), keyed=ragged)


def _flatten(source: Source, name: str, array: pa.Array, depth: int) -> Iterator[tuple[str, pa.Array]]:
    kind, types = array.type, pa.types
    if depth > limits.NESTING:
        raise source.error(f"the nesting is deeper than the limit of {limits.NESTING}")
    if types.is_dictionary(kind):
        yield from _flatten(source, name, array.dictionary_decode(), depth)
    elif types.is_struct(kind):
        for field, child in zip(kind, array.flatten(), strict=True):
            yield from _flatten(source, f"{name}.{field.name}", child, depth + 1)
    elif types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind):
        sizes = array.value_lengths().fill_null(0).to_numpy().astype(np.int64)
        check_width(int(sizes.max(initial=0)), source)
        starts, values = np.cumsum(sizes) - sizes, array.flatten()
        for j in range(sizes.max(initial=0)):
            yield from _flatten(source, f"{name}.{j}", values.take(pa.array(starts + j, mask=sizes <= j)), depth + 1)
    elif types.is_integer(kind) or types.is_floating(kind) or types.is_duration(kind):
        yield name, (array.cast(pa.int64()) if types.is_duration(kind) else array).cast(pa.float64(), safe=False)
    else:
        try:
            if types.is_timestamp(kind):
                array = array.cast(pa.timestamp("us"), safe=False)
            yield name, array.cast(pa.string())
        except pa.ArrowException:  # raw bytes, a map or the like: only whether two values are equal can matter
            yield name, pa.array([None if item is None else ascii(item) for item in array.to_pylist()], pa.string())


def npy_pieces(source: Source, path: str) -> Iterator[Piece]:
    array = _map(source, path)
    if array.ndim not in (1, 2) or (array.dtype.names and array.ndim == 2):
        raise source.error(f"a table has rows and columns, but this array has shape {array.shape}")
    kinds = [array.dtype[name] for name in array.dtype.names or ()] or [array.dtype]
    if any(kind.kind not in "biufUSM" for kind in kinds):
        raise source.error(f"arrays of type {array.dtype} cannot be read")
    width = len(kinds) if array.ndim == 1 else array.shape[1]
    check_width(width, source)
    names = distinct_names(array.dtype.names or [""] * width, source)
    rows, size = len(array) if width else 0, _rows_per_piece(width)
    for start in range(0, rows, size):
        part = np.array(_map(source, path)[start : start + size])  # a new map each time leaves no pages resident
        _show_progress(source, (start + len(part)) / rows)
        parse = partial(_from_numpy, part, names, start + 1)
        yield Piece(start + 1, start + len(part), part.tobytes(), parse, text=False, repeats=[start + 1])


def _map(source: Source, path: str) -> np.ndarray:
    try:
        return np.lib.format.open_memmap(os.fspath(path), mode="r")
    except (ValueError, OSError, EOFError, OverflowError, SyntaxError, TypeError, TokenError) as error:
        raise source.error(f"the .npy file is truncated, damaged or holds objects ({tidy(str(error))})") from None


def _from_numpy(part: np.ndarray, names: list[str], first: int, hints: Hints) -> Block:
    columns = [part[name] for name in part.dtype.names] if part.dtype.names else part.reshape(len(part), -1).T
    arrays = [doubles(column) if column.dtype.kind in "biuf" else _as_text(column) for column in columns]
    table = pa.RecordBatch.from_arrays(arrays, names)
    return Block(table, np.arange(first, first + len(part)), header=bool(part.dtype.names))


def _as_text(column: np.ndarray) -> pa.Array:
    texts = np.char.decode(column, "utf-8", "backslashreplace") if column.dtype.kind == "S" else column.astype(str)
    return pa.array(texts.tolist(), pa.string())
