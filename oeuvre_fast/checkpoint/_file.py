"""`save` and `load`: checkpoints that hold only data. docs/reference/python.md describes the format."""

import errno
import hashlib
import io
import json
import os
import re
from collections.abc import Iterable
from contextlib import nullcontext
from functools import partial
from typing import Any, BinaryIO, Literal, Protocol, TypeAlias, TypeGuard, cast

from oeuvre_fast._core.files import replacing
from oeuvre_fast._version import __version__
from oeuvre_fast.checkpoint._encoding import CheckpointError, Json, Packer, decode, decode_array

FORMAT_VERSION = 7

_FIRST_LINE = re.compile(rb"oeuvre-fast checkpoint (\d{1,9})\n")
_FIRST_LINE_ROOM = 64
_DIGEST_SIZE = hashlib.sha256().digest_size

Path: TypeAlias = str | os.PathLike[str]

_PIECE = 1 << 18  # bytes


class Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...


class Writable(Protocol):
    def write(self, data: bytes, /) -> int | None: ...


def save(obj: object, path: Path | Writable) -> None:
    """Write a checkpoint, from which `load` gives an object that continues with exactly the same numbers.

    A file that is named by its path is replaced in one step, so a crash or a full disk leaves the last one whole.

    Args:
        obj: A model, learner, estimator, scorecard, monitor, stopping rule or selection; or any of these together with
            numbers, text, dates and NumPy arrays, in dicts, lists and tuples.
        path: The file to write, or a binary file object, which is written from where it stands and left open.

    Raises:
        CheckpointError: If `obj` holds anything else, such as a function or class that was not given to `register`.
        OSError: If the file cannot be written.
    """
    encoder = Packer()
    try:
        content = encoder.encode(obj, "obj")
    except RecursionError:
        raise CheckpointError("cannot save an object that contains itself") from None
    header = {"written_by": __version__, "content": content}
    lines = f"oeuvre-fast checkpoint {FORMAT_VERSION}\n{json.dumps(header, separators=(',', ':'))}\n".encode()
    digest, buffers = hashlib.sha256(), [memoryview(lines), *encoder.buffers]
    for buffer in buffers:
        digest.update(buffer)
    buffers.append(memoryview(digest.digest()))
    if _is_path(path):
        with replacing(path) as file:
            file.writelines(buffers)
    else:
        _write_all(_binary_file(path, "write"), buffers)


def load(path: Path | Readable) -> Any:
    """Read what `save` wrote. Nothing is unpickled or imported.

    Args:
        path: The file to read, or a binary file object, which is read from where it stands to its end and left open.

    Raises:
        CheckpointError: If the file is not a checkpoint, is damaged, comes from a later release, or names a part
            that has not been given to `register`.
        OSError: If the file cannot be read.
    """
    data = bytearray()
    with open(path, "rb") if _is_path(path) else nullcontext(_binary_file(path, "read")) as file:
        _read_into(data, file, _FIRST_LINE_ROOM)
        if _FIRST_LINE.match(data):  # any other file may be huge, or endless
            _read_into(data, file)
    try:
        if not data:
            raise CheckpointError("it is empty" if _is_path(path) else "it is empty, or at its end: call seek(0) first")
        content = _content_of(data)
        del data  # before the objects are built, which copies their arrays once more
        return decode(content, [])
    except CheckpointError as error:
        raise CheckpointError(f"cannot load {_name_of(path)}: {error}") from None
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError, MemoryError) as error:
        cause = str(error) if isinstance(error, ValueError) else repr(error)
        raise CheckpointError(f"cannot load {_name_of(path)}: its contents cannot be used: {cause}") from error


def _content_of(data: bytearray) -> Json:
    """Check a checkpoint's bytes, and give its JSON with the arrays already decoded."""
    if not (first := _FIRST_LINE.match(data)):
        raise CheckpointError("it is not a checkpoint, or its start is damaged")
    if (version := int(first[1])) > FORMAT_VERSION:
        raise CheckpointError(f"it has format version {version}, which needs a later release of oeuvre-fast")
    body = memoryview(data)[:-_DIGEST_SIZE]
    if hashlib.sha256(body).digest() != data[-_DIGEST_SIZE:]:
        raise CheckpointError("it is damaged or cut short (the checksum does not match)")
    arrays_start = data.index(b"\n", first.end()) + 1
    hook = partial(decode_array, data=body[arrays_start:])
    return json.loads(data[first.end() : arrays_start], object_hook=hook)["content"]


# Reading and writing a path or a binary file object, of which only `read(size)` or `write(data)` is asked.


def _is_path(path: object) -> TypeGuard[Path]:
    # Some of fsspec's open files are path-like too.
    return isinstance(path, str | os.PathLike) and not hasattr(path, "close")


def _name_of(path: object) -> str:
    name = path if _is_path(path) else getattr(path, "name", None)
    return os.fspath(name) if _is_path(name) else f"the {type(path).__name__}"


def _read_into(data: bytearray, file: Readable, size: int | None = None) -> None:
    """Read until `data` has this size, or the file ends. A pipe may give less than it is asked for."""
    while piece := file.read(_PIECE if size is None else size - len(data)):
        data += piece
        if len(data) == size:
            break


def _write_all(file: Writable, buffers: Iterable[memoryview]) -> None:
    """An unbuffered file may take less than it is given. An object that gives no count has taken it all."""
    for rest in buffers:
        while rest:
            count = file.write(piece := bytes(rest[:_PIECE]))
            if count is None and isinstance(file, io.RawIOBase):
                raise BlockingIOError(errno.EAGAIN, "The checkpoint was cut short: give a file in blocking mode")
            rest = rest[len(piece) if count is None else count :]


def _binary_file(file: object, method: Literal["read", "write"]) -> BinaryIO:
    """The user's own file, which must be a binary one with this method."""
    if isinstance(file, bytes | bytearray | memoryview):
        raise TypeError("path cannot be bytes: give a file's name as text, or an io.BytesIO for a checkpoint in memory")
    if not hasattr(file, method):
        raise TypeError(f"path must be a file's name, or a binary file object with {method}(); got {file!r:.80}")
    if isinstance(file, io.TextIOBase) or getattr(file, "encoding", None):
        raise TypeError(f'{_name_of(file)} is in text mode: open it with "{method[0]}b", or use an io.BytesIO')
    return cast(BinaryIO, file)
