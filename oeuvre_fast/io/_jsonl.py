"""JSON Lines: one object a line. Nested objects and lists become columns such as `user.age` and `pixels.0`."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json

from oeuvre_fast.encoding._arrow import doubles, one_batch, texts
from oeuvre_fast.io import _limits as limits
from oeuvre_fast.io._blocks import Block, Hints, align, check_width
from oeuvre_fast.io._errors import quote
from oeuvre_fast.io._source import Source
from oeuvre_fast.io._text import Chunk

Value = str | float | None

_TOO_DEEP = f"the nesting is deeper than the limit of {limits.NESTING}"
_DECODER = json.JSONDecoder(parse_int=float, strict=False)


def parse_jsonl(source: Source, chunk: Chunk, hints: Hints) -> Block:
    lines = np.arange(chunk.first, chunk.last + 1)
    table = _with_arrow(chunk.text, len(lines))
    return _line_by_line(source, chunk) if table is None else Block(table, lines, keyed=True)


def _with_arrow(text: bytes, rows: int) -> pa.RecordBatch | None:
    """Read flat objects whose keys and types are those of the first."""
    if b"[" in text or not text.count(b"{") == text.count(b"}\n") == rows:
        return None
    try:
        first = json.loads(text[: text.index(b"\n")])
        if not isinstance(first, dict) or len(first) * rows > limits.CELLS or len(first) > limits.COLUMNS:
            return None
        types = {str: pa.string(), bool: pa.bool_()}
        schema = pa.schema({key: types.get(type(value), pa.float64()) for key, value in first.items()})
        table = pyarrow.json.read_json(
            pa.py_buffer(text),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(text) + 1),
            pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="error"),
        )
        table.validate(full=True)
    except ValueError:
        return None
    if table.num_rows != rows or not table.num_columns:
        return None
    as_text = [(field.name, pa.string()) if field.type == pa.bool_() else field for field in schema]
    return one_batch(table).cast(pa.schema(as_text))


def _line_by_line(source: Source, chunk: Chunk) -> Block:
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
    columns = [_column([row.get(key) for row in rows]) for key in keys] or [pa.nulls(len(rows), pa.string())]
    table = pa.RecordBatch.from_arrays(columns, [_valid(key) for key in keys] or [""])
    return Block(table if keys else table.select([]), np.array(lines, np.int64), bad, keyed=True)


def _row(line: str) -> dict[str, Value]:
    try:
        value = _DECODER.decode(line)
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None
    except json.JSONDecodeError as error:
        cause = f"{error.msg.removesuffix(' at').lower()} at character {error.pos + 1}"
        raise ValueError(f"the line is not one JSON object ({cause}): {quote(line)}") from None
    if not isinstance(value, dict | list):
        raise ValueError(f"the line is not a JSON object: {quote(line)}")
    return dict(_flatten(value, "", 1))


def _flatten(value: dict[str, Any] | list[Any], prefix: str, depth: int) -> Iterator[tuple[str, Value]]:
    if depth > limits.NESTING or len(prefix) > 1 << 10:
        raise ValueError(_TOO_DEEP if depth > limits.NESTING else "a key with values nested in it is too long")
    if len(value) > limits.COLUMNS:
        raise ValueError(f"there are more values than the limit of {limits.COLUMNS:,} columns")
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        if isinstance(item, dict | list):
            yield from _flatten(item, f"{prefix}{key}.", depth + 1)
        else:
            yield f"{prefix}{key}", str(item).lower() if isinstance(item, bool) else item


def _column(values: list[Value]) -> pa.Array:
    if str not in set(map(type, values)):
        return doubles(np.array(values, np.float64))
    return texts(["" if value is None else _valid(str(value)) for value in values])


def _valid(text: str) -> str:
    """JSON can spell half of a surrogate pair, which UTF-8 cannot."""
    return text.encode(errors="backslashreplace").decode()
