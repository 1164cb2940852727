""".npy files. Their rows are counted from 1, as lines are."""

import os
from collections.abc import Iterator
from functools import partial
from tokenize import TokenError

import numpy as np
import pyarrow as pa

from oeuvre_fast._inputs.arrow import doubles, texts
from oeuvre_fast.encoding._blocks import Block, Hints, check_width, distinct_names
from oeuvre_fast.encoding._cells import tidy
from oeuvre_fast.encoding._flatten import is_rounded
from oeuvre_fast.io._limits import rows_per_piece
from oeuvre_fast.io._pieces import Piece
from oeuvre_fast.io._source import Source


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


def _from_numpy(part: np.ndarray, names: list[str], first: int, hints: Hints) -> Block:
    columns = [part[name] for name in part.dtype.names] if part.dtype.names else part.reshape(len(part), -1).T
    arrays = [_as_numbers(column) if column.dtype.kind in "biuf" else _as_text(column) for column in columns]
    table = pa.RecordBatch.from_arrays(arrays, names)
    return Block(table, np.arange(first, first + len(part)), header=bool(part.dtype.names), is_typed=True)


def _as_numbers(column: np.ndarray) -> pa.Array:
    if column.dtype.kind in "iu" and column.itemsize == 8:
        column = np.ascontiguousarray(column, column.dtype.newbyteorder("="))
        if is_rounded(int(column.min()), int(column.max())):
            return pa.Array.from_buffers(pa.from_numpy_dtype(column.dtype), len(column), [None, pa.py_buffer(column)])
    return doubles(column)


def _as_text(column: np.ndarray) -> pa.Array:
    cells = np.char.decode(column, "utf-8", "backslashreplace") if column.dtype.kind == "S" else column.astype(str)
    return texts(cells.tolist())
