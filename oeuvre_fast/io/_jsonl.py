"""JSON Lines: one object a line. Nested objects and lists become columns such as `user.age` and `pixels.0`."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json

from oeuvre_fast._inputs.arrow import as_column, floats, one_batch, texts
from oeuvre_fast._inputs.values import EXACT_INTEGERS, TOO_DEEP, as_cell, escaped, flat_items
from oeuvre_fast.encoding import _limits as limits
from oeuvre_fast.encoding._errors import quote
from oeuvre_fast.encoding._rows import Hints, RawBlock, align, check_width
from oeuvre_fast.io._pieces import Chunk
from oeuvre_fast.io._source import Source

Value = str | int | float | None


@Mapping.register
class _Object(list[tuple[str, Any]]):
    """Its pairs, since a dict would hide a key that is repeated."""

    items = list.__iter__


_DECODER = json.JSONDecoder(object_pairs_hook=_Object, strict=False)
_LONG_INTEGER = re.compile(rb":\s*-?[0-9]{16}")


def parse_jsonl(source: Source, chunk: Chunk, hints: Hints) -> RawBlock:
    lines = np.arange(chunk.first, chunk.last + 1)
    table = _with_arrow(chunk.text, len(lines))
    return _line_by_line(source, chunk) if table is None else RawBlock(table, lines, keyed=True)


def _with_arrow(text: bytes, rows: int) -> pa.RecordBatch | None:
    """Read flat objects whose keys and types are those of the first."""
    if b"[" in text or not text.count(b"{") == text.count(b"}\n") == rows:
        return None
    try:
        first = json.loads(text[: text.index(b"\n")])
        if not isinstance(first, dict) or len(first) * rows > limits.CELLS or len(first) > limits.COLUMNS:
            return None
        table = _read_like(first, text)
    except ValueError:
        return None
    if table.num_rows != rows or not table.num_columns:
        return None
    columns = [array.cast(pa.string()) if array.type == pa.bool_() else array for array in one_batch(table).columns]
    return pa.RecordBatch.from_arrays(columns, list(map(escaped, first)))


def _read_like(first: dict[str, Value], text: bytes) -> pa.Table:
    """Numbers are read as floats, but a column with long integers as integers."""
    types = {key: {str: pa.string(), bool: pa.bool_()}.get(type(value), pa.float64()) for key, value in first.items()}
    if long := [key for key, value in first.items() if _is_long(value)]:
        with suppress(pa.ArrowInvalid):  # most often they fit, which spares a second reading
            table = _read_as(types | dict.fromkeys(long, pa.int64()), text)
            if not _large_columns(table):
                return table
    table = _read_as(types, text)
    large = _large_columns(table)
    return _read_as(types | large, text) if large and _LONG_INTEGER.search(text) else table


def _large_columns(table: pa.Table) -> dict[str, pa.DataType]:
    """The columns of floats that may have been rounded, each with the type of integer that could hold it."""
    large = {}
    for key, column in zip(table.column_names, table.columns, strict=True):
        for values in map(floats, column.chunks) if column.type == pa.float64() else ():
            if (np.abs(values) >= EXACT_INTEGERS).any():
                large[key] = pa.int64() if (values < 0).any() else pa.uint64()
    return large


def _read_as(types: dict[str, pa.DataType], text: bytes) -> pa.Table:
    table = pyarrow.json.read_json(
        pa.py_buffer(text),
        pyarrow.json.ReadOptions(use_threads=False, block_size=len(text) + 1),
        pyarrow.json.ParseOptions(explicit_schema=pa.schema(types), unexpected_field_behavior="error"),
    )
    table.validate(full=True)
    return table


def _is_long(value: Value) -> bool:
    """Whether it is an integer that a float could round."""
    return isinstance(value, int) and abs(value) >= EXACT_INTEGERS


def _line_by_line(source: Source, chunk: Chunk) -> RawBlock:
    """Arrow refuses a whole block for one bad line, or for a key that has text in one row and a number in another."""
    rows, lines, bad = [], [], {}
    keys: dict[str, Any] = {}
    for number, line in enumerate(chunk.text.decode().split("\n"), chunk.first):
        if line := line.strip().lstrip("\ufeff\x1e"):
            try:
                row = _row(line)
            except ValueError as error:
                bad[number] = str(error)
                continue
            if not row.keys() <= keys.keys():
                row = dict(zip(align(list(row), keys), row.values(), strict=True))
                keys.update(row)
            rows.append(row)
            lines.append(number)
            check_width(len(keys), source, len(rows))
    columns = [as_column([row.get(key) for row in rows]) for key in keys] or [pa.nulls(len(rows), pa.string())]
    table = pa.RecordBatch.from_arrays(columns, texts(list(keys) or [""]).to_pylist())
    return RawBlock(table if keys else table.select([]), np.array(lines, np.int64), bad, keyed=True)


def _row(line: str) -> dict[str, Value]:
    try:
        value = _DECODER.decode(line)
    except RecursionError:
        raise ValueError(TOO_DEEP) from None
    except json.JSONDecodeError as error:
        cause = f"{error.msg.removesuffix(' at').lower()} at character {error.pos + 1}"
        raise ValueError(f"the line is not one JSON object ({cause}): {quote(line)}") from None
    if not isinstance(value, list):
        raise ValueError(f"the line is not a JSON object: {quote(line)}")
    if len(cells := list(islice(flat_items(value), limits.COLUMNS + 1))) > limits.COLUMNS:
        raise ValueError(f"there are more values than the limit of {limits.COLUMNS:,} columns")
    row = dict(cells)
    if len(row) < len(cells):
        for key, item in cells:
            if row[key] is not item and as_cell(row[key]) != as_cell(item):
                raise ValueError(f"the key {quote(key)} is given twice, with different values")
    return row
