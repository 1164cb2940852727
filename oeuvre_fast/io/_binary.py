"""Parquet and .npy files. Their rows are counted from 1, as lines are."""

import os
import zlib
from collections.abc import Iterator
from contextlib import closing, suppress
from functools import partial
from itertools import repeat, takewhile
from tokenize import TokenError
from typing import TYPE_CHECKING, BinaryIO

import numpy as np
import pyarrow as pa

from oeuvre_fast._core.ahead import one_ahead
from oeuvre_fast._inputs.arrow import doubles, texts
from oeuvre_fast.encoding._cells import tidy
from oeuvre_fast.encoding._limits import rows_per_piece
from oeuvre_fast.encoding._rows import Hints, RawBlock, check_width, distinct_names
from oeuvre_fast.encoding._tables import Flattener, flat_width, is_rounded
from oeuvre_fast.io._pieces import Piece
from oeuvre_fast.io._source import BLOCK_BYTES, Source

if TYPE_CHECKING:
    from pyarrow.parquet import FileMetaData

_FEWEST_ROWS, _MOST_CELLS = 1 << 15, 1 << 21  # of a piece, so that the work done once for each column counts little
_SMALL_DICTIONARY = 1 << 14  # bytes


def parquet_pieces(source: Source, path: str) -> Iterator[Piece]:
    import pyarrow.parquet as pq

    try:
        metadata, done = pq.read_metadata(path), 0
        check_width(metadata.num_columns, source)
        options = {"metadata": metadata, "read_dictionary": _few_valued(metadata), "buffer_size": 1 << 16}
        options |= {"page_checksum_verification": True, "coerce_int96_timestamp_unit": "us"}  # nanoseconds wrap round
        schema = metadata.schema.to_arrow_schema()
        if any((field.metadata or {}).get(b"ARROW:extension:name", b"").startswith(b"pandas.") for field in schema):
            with suppress(ImportError):  # it tells Arrow of periods and intervals, which are otherwise numbers
                import pandas.core.arrays.arrow.extension_types  # noqa: F401
        with open(path, "rb") as raw, pq.ParquetFile(path, pre_buffer=False, **options) as file:
            parser = _Parser(source, file.schema_arrow, schema)
            names = repr([*file.schema_arrow.names, *source.partition.items()]).encode()
            unit = rows_per_piece(metadata.num_columns)  # a group's checksum counts once for each `unit` of its rows
            for index in range(metadata.num_row_groups):
                group, start = metadata.row_group(index), done + 1
                chunks = [group.column(j) for j in range(metadata.num_columns)]
                stored = _checksum(raw, sum(chunk.total_compressed_size for chunk in chunks) + 4 * (index == 0)) + names
                size = _piece_rows(sum(chunk.num_values for chunk in chunks) // max(group.num_rows, 1))
                batches = file.iter_batches(size, row_groups=[index], use_threads=False)
                with closing(one_ahead(partial(next, batches), repeat(None))) as read:
                    for batch in takewhile(lambda batch: batch is not None, read):
                        for part in parser.cut(batch):
                            first, done = done + 1, done + part.num_rows
                            source.show_progress(done / max(metadata.num_rows, 1))
                            repeats = range(first + (start - first) % unit, done + 1, unit)
                            parse = partial(parser.parse, part, batch, first)
                            yield Piece(first, done, stored, parse, text=False, repeats=repeats)
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise source.error(f"the Parquet file is truncated or damaged ({tidy(str(error))})") from None


def _piece_rows(columns: int) -> int:
    return max(rows_per_piece(columns), min(_FEWEST_ROWS, _MOST_CELLS // max(columns, 1)))


class _Parser:
    def __init__(self, source: Source, schema: pa.Schema, as_written: pa.Schema):
        self._source = source
        self._declared = {tidy(field.name): "category" for field in as_written if pa.types.is_dictionary(field.type)}
        self._listed = {tidy(field.name): ("false", "true") for field in schema if field.type == pa.bool_()}
        self._flattener = Flattener([tidy(name) for name in schema.names], schema.types)
        self._widest = 0
        # Some writers keep the keys in the file too.
        self._keys = {tidy(key): value for key, value in source.partition.items() if key not in schema.names}

    def cut(self, batch: pa.RecordBatch) -> list[pa.RecordBatch]:
        """Slices that are of a piece's size when each list is padded to the longest so far."""
        if not self._flattener.is_nested:
            return [batch]
        self._widest = max(self._widest, sum(map(flat_width, batch.columns)))
        check_width(self._widest, self._source)
        size = _piece_rows(self._widest)
        return [batch] if len(batch) <= size else [batch.slice(at, size) for at in range(0, len(batch), size)]

    def parse(self, part: pa.RecordBatch, batch: pa.RecordBatch, first: int, hints: Hints) -> RawBlock:
        try:
            columns = list(self._flattener.columns(part.columns, hints, None if part is batch else batch))
        except ValueError as error:
            raise self._source.error(str(error)) from None
        columns += [(key, pa.repeat(texts([value or ""])[0], len(part))) for key, value in self._keys.items()]
        names = distinct_names([name for name, _ in columns], self._source)
        table = pa.RecordBatch.from_arrays([array for _, array in columns], names)
        lines, keyed = np.arange(first, first + len(part)), self._flattener.is_nested  # a later list may be longer
        return RawBlock(table, lines, keyed=keyed, is_typed=True, declared=self._declared, listed=self._listed)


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
    rows, size = len(array) if width else 0, rows_per_piece(width)
    for start in range(0, rows, size):
        part = np.array(_map(source, path)[start : start + size])  # a new map each time leaves no pages resident
        source.show_progress((start + len(part)) / rows)
        parse = partial(_from_numpy, part, names, start + 1)
        yield Piece(start + 1, start + len(part), part.tobytes(), parse, text=False, repeats=[start + 1])


def _map(source: Source, path: str) -> np.ndarray:
    try:
        return np.lib.format.open_memmap(os.fspath(path), mode="r")
    except (ValueError, OSError, EOFError, OverflowError, SyntaxError, TypeError, TokenError) as error:
        raise source.error(f"the .npy file is truncated, damaged or holds objects ({tidy(str(error))})") from None


def _from_numpy(part: np.ndarray, names: list[str], first: int, hints: Hints) -> RawBlock:
    columns = [part[name] for name in part.dtype.names] if part.dtype.names else part.reshape(len(part), -1).T
    arrays = [_as_numbers(column) if column.dtype.kind in "biuf" else _as_text(column) for column in columns]
    table = pa.RecordBatch.from_arrays(arrays, names)
    return RawBlock(table, np.arange(first, first + len(part)), header=bool(part.dtype.names), is_typed=True)


def _as_numbers(column: np.ndarray) -> pa.Array:
    if column.dtype.kind in "iu" and column.itemsize == 8:
        column = np.ascontiguousarray(column, column.dtype.newbyteorder("="))
        if is_rounded(int(column.min()), int(column.max())):
            return pa.Array.from_buffers(pa.from_numpy_dtype(column.dtype), len(column), [None, pa.py_buffer(column)])
    return doubles(column)


def _as_text(column: np.ndarray) -> pa.Array:
    cells = np.char.decode(column, "utf-8", "backslashreplace") if column.dtype.kind == "S" else column.astype(str)
    return texts(cells.tolist())
