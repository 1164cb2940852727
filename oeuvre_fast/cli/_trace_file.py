"""The file that `--trace` writes."""

import contextlib
import io
import os
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

from oeuvre_fast.cli._errors import CommandError
from oeuvre_fast.model._history import Table


class TraceFile:
    """A CSV file that only grows, so that a checkpoint can name a place in it.

    It holds only numbers, under names of our own, so nothing in it can be taken for a formula.
    """

    def __init__(self, path: Path, saved: dict[str, int] | None) -> None:
        self._path = path
        self._size, self._crc = (saved["size"], saved["crc"]) if saved else (0, 0)
        if self._size and not self._starts_as_saved():
            raise CommandError(f"cannot resume: {path} is not the saved run's trace, or has been changed since")
        with self._naming_errors():
            self._file = open(path, "ab" if self._size else "wb", buffering=0)  # noqa: SIM115
            if self._size:
                self._file.truncate(self._size)

    def write(self, table: Table) -> None:
        text = io.BytesIO()
        if not self._size:
            text.write(f"{','.join(table)}\n".encode())
        csv.write_csv(pa.table({name: _arrow(column) for name, column in table.items()}), text, _NO_HEADER)
        data = text.getbuffer()
        self._size, self._crc = self._size + len(data), zlib.crc32(data, self._crc)
        with self._naming_errors():
            while data:
                data = data[self._file.write(data) :]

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
            raise CommandError(f"cannot write the trace {self._path}: {error.strerror}") from None


_NO_HEADER = csv.WriteOptions(include_header=False)


def _arrow(column: np.ndarray) -> pa.Array:
    """`pa.array` would import pandas, which takes longer than most runs."""
    buffer = pa.py_buffer(np.ascontiguousarray(column))
    return pa.Array.from_buffers(pa.from_numpy_dtype(column.dtype), len(column), [None, buffer])
