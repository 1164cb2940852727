"""Reading and writing a path or a binary file object, of which only `read(size)` or `write(data)` is asked."""

import errno
import io
import os
from collections.abc import Iterable
from typing import BinaryIO, Literal, Protocol, TypeAlias, TypeGuard, cast

Path: TypeAlias = str | os.PathLike[str]

_PIECE = 1 << 18  # bytes


class Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...


class Writable(Protocol):
    def write(self, data: bytes, /) -> int | None: ...


def is_path(path: object) -> TypeGuard[Path]:
    # Some of fsspec's open files are path-like too.
    return isinstance(path, str | os.PathLike) and not hasattr(path, "close")


def name_of(path: object) -> str:
    name = path if is_path(path) else getattr(path, "name", None)
    return os.fspath(name) if is_path(name) else f"the {type(path).__name__}"


def read_into(data: bytearray, file: Readable, size: int | None = None) -> None:
    """Read until `data` has this size, or the file ends. A pipe may give less than it is asked for."""
    while piece := file.read(_PIECE if size is None else size - len(data)):
        data += piece
        if len(data) == size:
            break


def write_all(file: Writable, buffers: Iterable[memoryview]) -> None:
    """An unbuffered file may take less than it is given. An object that gives no count has taken it all."""
    for rest in buffers:
        while rest:
            count = file.write(piece := bytes(rest[:_PIECE]))
            if count is None and isinstance(file, io.RawIOBase):
                raise BlockingIOError(errno.EAGAIN, "The checkpoint was cut short: give a file in blocking mode")
            rest = rest[len(piece) if count is None else count :]


def binary_file(file: object, method: Literal["read", "write"]) -> BinaryIO:
    """The user's own file, which must be a binary one with this method."""
    if isinstance(file, bytes | bytearray | memoryview):
        raise TypeError("path cannot be bytes: give a file's name as text, or an io.BytesIO for a checkpoint in memory")
    if not hasattr(file, method):
        raise TypeError(f"path must be a file's name, or a binary file object with {method}(); got {file!r:.80}")
    if isinstance(file, io.TextIOBase) or getattr(file, "encoding", None):
        raise TypeError(f'{name_of(file)} is in text mode: open it with "{method[0]}b", or use an io.BytesIO')
    return cast(BinaryIO, file)
