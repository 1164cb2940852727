"""Tables as CSV, with users' text kept as text, and the files that `--trace` and `--predictions` write."""

import contextlib
import csv
import io
import os
import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from oeuvre_fast._core.files import FORMULA
from oeuvre_fast._inputs.arrow import texts
from oeuvre_fast.cli._errors import CommandError
from oeuvre_fast.cli._terminal import CLOSED
from oeuvre_fast.encoding._cells import is_number


class Choices(NamedTuple):
    """A column of text, in which each row has the index of one of a few `names`."""

    names: Sequence[str]
    indices: np.ndarray


Columns = Mapping[str, np.ndarray | Choices]


def as_csv(columns: Columns, *, header: bool, filled: np.ndarray | None = None) -> bytes:
    """The cells of a row are left empty unless it is `filled`. A heading must not start with a user's text."""
    heading, body = io.StringIO(), io.BytesIO()
    if header:
        csv.writer(heading, lineterminator="\n").writerow(columns)
    names = [name for column in columns.values() if isinstance(column, Choices) for name in column.names]
    quoting = "needed" if re.search('[,"\r\n]', "".join(names)) else "none"  # Arrow quotes all text, or none
    table = pa.table({name: _arrow(column, filled) for name, column in columns.items()})
    arrow_csv.write_csv(table, body, arrow_csv.WriteOptions(include_header=False, quoting_style=quoting))
    rows = body.getvalue()
    if filled is not None and len(columns) == 1 and quoting == "none" and not filled.all():
        rows = re.sub(rb"(?m)^\n", b'""\n', rows)  # most readers would pass over an empty line
    return heading.getvalue().encode() + rows


def _arrow(column: np.ndarray | Choices, filled: np.ndarray | None) -> pa.Array:
    """`pa.array` would import pandas, which takes longer than most runs."""
    if isinstance(column, Choices):
        safe = [name if is_number(name) else re.sub(FORMULA, r"'\1", name) for name in column.names]
        return texts(safe).take(_arrow(column.indices, filled))
    mask = None if filled is None else pa.py_buffer(np.packbits(filled, bitorder="little"))
    buffers = [mask, pa.py_buffer(np.ascontiguousarray(column))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(column.dtype), len(column), buffers)


class GrowingFile:
    """A CSV file that only grows, so that a checkpoint can name a place in it. Messages call it `what`."""

    def __init__(self, path: Path, what: str, saved: dict[str, int] | None) -> None:
        self._path, self._what = path, what
        self._size, self._crc = (saved["size"], saved["crc"]) if saved else (0, 0)
        if self._size and not self._starts_as_saved():
            raise CommandError(f"cannot resume: {path} is not the saved run's {what}, or has been changed since")
        with self._naming_errors():
            self._file = open(path, "ab" if self._size else "wb", buffering=0)  # noqa: SIM115
            if self._size:
                self._file.truncate(self._size)

    def write(self, columns: Columns) -> bool:
        """Return False if it is a pipe whose reader has gone."""
        data = memoryview(as_csv(columns, header=not self._size))
        self._size, self._crc = self._size + len(data), zlib.crc32(data, self._crc)
        with self._naming_errors():
            try:
                while data:
                    data = data[self._file.write(data) :]
            except OSError as error:
                if error.errno not in CLOSED or self._path.is_file():
                    raise
        return not data

    def state(self) -> dict[str, int]:
        """The place reached, once all before it is on disk."""
        with self._naming_errors():
            os.fsync(self._file.fileno())
        return {"size": self._size, "crc": self._crc}

    def close(self) -> None:
        self._file.close()

    def _starts_as_saved(self) -> bool:
        left, crc = self._size, 0
        with contextlib.suppress(FileNotFoundError), open(self._path, "rb") as file:
            while data := file.read(min(left, 1 << 20)):
                left, crc = left - len(data), zlib.crc32(data, crc)
        return not left and crc == self._crc

    @contextlib.contextmanager
    def _naming_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise CommandError(f"cannot write the {self._what} {self._path}: {error.strerror}") from None
