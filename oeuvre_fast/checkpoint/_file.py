"""`save` and `load`: checkpoints that hold only data. docs/checkpoints.md describes the format."""

import hashlib
import json
import os
import re
from typing import Any

from oeuvre_fast._core.files import replacing
from oeuvre_fast._version import __version__
from oeuvre_fast.checkpoint._encoding import Decoder, Encoder
from oeuvre_fast.checkpoint._errors import CheckpointError

FORMAT_VERSION = 2

_FIRST_LINE = re.compile(rb"oeuvre-fast checkpoint (\d{1,9})\n")
_DIGEST_SIZE = hashlib.sha256().digest_size


def save(obj: object, path: str | os.PathLike[str]) -> None:
    """Write a checkpoint, from which `load` gives an object that continues with exactly the same numbers.

    The file is replaced in one step, so a crash or a full disk leaves the last checkpoint whole.

    Args:
        obj: A learner, estimator, monitor, stopping rule or selection; or any of these together with numbers,
            text and NumPy arrays, in dicts, lists and tuples.
        path: The file to write.

    Raises:
        CheckpointError: If `obj` holds anything else, such as a function or class that was not given to `register`.
        OSError: If the file cannot be written.
    """
    encoder = Encoder()
    try:
        content = encoder.encode(obj, "obj")
    except RecursionError:
        raise CheckpointError("cannot save an object that contains itself") from None
    header = {"written_by": __version__, "content": content}
    lines = f"oeuvre-fast checkpoint {FORMAT_VERSION}\n{json.dumps(header, separators=(',', ':'))}\n".encode()
    digest = hashlib.sha256()
    with replacing(path) as file:
        for piece in memoryview(lines), *encoder.buffers:
            digest.update(piece)
            file.write(piece)
        file.write(digest.digest())


def load(path: str | os.PathLike[str]) -> Any:
    """Read what `save` wrote. Nothing is unpickled or imported.

    Raises:
        CheckpointError: If the file is not a checkpoint, is damaged, comes from a later release, or names a part
            that has not been given to `register`.
        OSError: If the file cannot be read.
    """
    try:
        header, data = _read_checked(path)
        return Decoder(data).decode(json.loads(header)["content"])
    except CheckpointError as error:
        raise CheckpointError(f"cannot load {os.fspath(path)}: {error}") from None
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError, MemoryError) as error:
        cause = str(error) if isinstance(error, ValueError) else repr(error)
        raise CheckpointError(f"cannot load {os.fspath(path)}: its contents cannot be used: {cause}") from error


def _read_checked(path: str | os.PathLike[str]) -> tuple[bytes, memoryview]:
    """The JSON line and the arrays' bytes."""
    with open(path, "rb") as file:
        first = file.readline(64)
        if not (match := _FIRST_LINE.fullmatch(first)):
            raise CheckpointError("it is not a checkpoint, or its start is damaged" if first else "it is empty")
        if (version := int(match[1])) > FORMAT_VERSION:
            raise CheckpointError(f"it has format version {version}, which needs a later release of oeuvre-fast")
        header, rest = file.readline(), memoryview(file.read())
    digest = hashlib.sha256(first + header)
    digest.update(rest[:-_DIGEST_SIZE])
    if digest.digest() != rest[-_DIGEST_SIZE:]:
        raise CheckpointError("it is damaged or cut short (the checksum does not match)")
    return header, rest[:-_DIGEST_SIZE]
