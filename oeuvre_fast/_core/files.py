"""Replacing a file in one step, and keeping other runs from writing it."""

import contextlib
import errno
import glob
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

_TAG_BYTES = 4

# A spreadsheet takes a cell that starts so for a formula, unless an apostrophe goes first. So one is doubled too.
FORMULA = r"^([=+\-@'])"


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A new file that takes the place of `path` once it is whole and on disk. A failure leaves `path` as it was."""
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        raise OSError(errno.EINVAL, "Not a regular file", os.fspath(path))
    partial = target.with_name(f".{target.name}.{os.urandom(_TAG_BYTES).hex()}.partial")
    try:
        with open(partial, "xb") as file:
            with contextlib.suppress(OSError):
                shutil.copymode(target, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, target)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from None
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()
    with contextlib.suppress(OSError):  # not every system can sync a folder
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


@contextlib.contextmanager
def locked(path: str | os.PathLike[str]) -> Iterator[None]:
    """Be the only writer of `path`, or raise `BlockingIOError`. The system frees the lock when a process dies."""
    import filelock

    target = Path(os.path.realpath(path))
    lock = filelock.FileLock(target.with_name(f".{target.name}.lock"))
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise BlockingIOError(errno.EAGAIN, "Another run is using it", os.fspath(path)) from None
    try:
        yield
    finally:
        with contextlib.suppress(OSError):  # while it is held, so that no other run is left holding a deleted file
            os.unlink(lock.lock_file)
        lock.release()


def remove_partials(path: str | os.PathLike[str]) -> None:
    """Delete what `replacing(path)` left behind in a process that was killed."""
    target = Path(os.path.realpath(path))
    for partial in target.parent.glob(f".{glob.escape(target.name)}.{'[0-9a-f]' * 2 * _TAG_BYTES}.partial"):
        partial.unlink(missing_ok=True)
