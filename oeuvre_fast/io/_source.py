"""The files at a path, and the bytes of each file or pipe, decompressed."""

import bz2
import glob
import gzip
import io
import lzma
import os
import queue
import re
import stat
import threading
import time
import zipfile
import zlib
from collections.abc import Callable, Generator, Iterator
from functools import partial
from typing import IO
from urllib.parse import unquote_to_bytes

import pyarrow as pa

from oeuvre_fast._core.ahead import check_not_forked
from oeuvre_fast.encoding._errors import ReadError, listing

BLOCK_BYTES = 1 << 20
_PATIENCE = 0.05  # seconds that a pipe is given to fill a block

Partition = dict[str, str | None]  # the values that a file has in every row, by the folders that it lies in

Read = Callable[[int], bytes]

DAMAGE = OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, pa.ArrowException
ZIP_MAGIC = b"PK\x03\x04", b"PK\x05\x06"  # the second is of an empty archive
_STEP = 1 << 14  # bytes
_NO_TABLE = re.compile(r"^__MACOSX/|(^|[/\\])(\.[^/\\]*)?$")

_NULL = "__HIVE_DEFAULT_PARTITION__"
# Only their logs say which of these folders' files count.
_TABLE_LOGS = {
    "_delta_log": "a Delta Lake table",
    ".hoodie*": "a Hudi table",
    "metadata/*.metadata.json*": "an Iceberg table",
    "_spark_metadata": "a Spark streaming sink",
}


def error_in(name: str, cause: str, line: int | None = None) -> ReadError:
    return ReadError(f"{name}{f', line {line}' if line else ''}: " + cause, name, line)


class Source:
    """A path, or "-" for standard input. Anything but a regular file is `live`: it can be read only once."""

    def __init__(self, path: str, partition: Partition | None = None):
        self.path = self.inner_path = path  # the second is within any zip archive
        self.partition = partition or {}
        self.name = "standard input" if path == "-" else path
        self.size: int | None = None
        self.position = 0  # in the bytes as stored
        self.waited = 0.0  # seconds spent waiting for a pipe
        self.compressed = False
        self.block_bytes = BLOCK_BYTES
        if path != "-":
            try:
                status = os.stat(path)
            except OSError as error:
                raise self.error(error.strerror or str(error)) from None
            self.size = status.st_size if stat.S_ISREG(status.st_mode) else None
        self.live = self.size is None

    def error(self, cause: str, line: int | None = None) -> ReadError:
        return error_in(self.name, cause, line)

    def use_large_blocks(self) -> None:
        """For wide rows, where the work done once a block for each column would otherwise count."""
        self.block_bytes = 4 * BLOCK_BYTES

    def show_progress(self, share: float) -> None:
        """For formats that are not read through `blocks`."""
        if self.size is not None:
            self.position = int(self.size * share)

    def _advance(self, size: int) -> None:
        self.position += size

    def blocks(self) -> Generator[bytes, None, None]:
        """Yield the bytes in order. An idle pipe yields b"" many times a second, so that nothing blocks on it."""
        return self._from_thread() if self.live else self._gathered()

    def _reads(self) -> Generator[bytes, None, None]:
        standard = self.path == "-"
        try:
            # Unbuffered: a thread blocked in a buffered read would abort the interpreter's exit.
            with open(0 if standard else self.path, "rb", buffering=0, closefd=not standard) as file:
                raw = _Peeked(file, self._advance)
                if any(map(raw.starts_with, ZIP_MAGIC)) and file.seekable():  # its list of files is at its end
                    member, size = unzipped(file, self.error)
                    self.inner_path, self.compressed = member.name, True
                    raw = _Peeked(member, lambda _: self.show_progress(member.tell() / max(size, 1)))
                magic = next((magic for magic in DECOMPRESSORS if raw.starts_with(magic)), None)
                self.compressed |= magic is not None
                read = DECOMPRESSORS[magic](raw) if magic else raw.read
                while data := read(self.block_bytes):
                    yield data
        except DAMAGE as error:
            if self.compressed:
                cause = f"the compressed data is truncated or damaged, or other bytes follow it ({error})"
                raise self.error(cause) from None
            raise self.error(getattr(error, "strerror", None) or str(error)) from None

    def _gathered(self) -> Generator[bytes, None, None]:
        parts: list[bytes] = []
        size = 0
        try:
            for data in self._reads():
                parts.append(data)
                size += len(data)
                if size >= self.block_bytes // 2:
                    yield b"".join(parts)
                    parts, size = [], 0
        except ReadError:
            yield b"".join(parts)  # what came before the damage is good
            raise
        yield b"".join(parts)

    def _from_thread(self) -> Generator[bytes, None, None]:
        arrivals: queue.SimpleQueue[bytes | Exception | None] = queue.SimpleQueue()
        room = threading.Semaphore(32)
        abandoned = threading.Event()

        def pump() -> None:
            try:
                for data in self._reads():
                    arrivals.put(data)
                    room.acquire()
                    if abandoned.is_set():
                        return
                arrivals.put(None)
            except Exception as error:
                arrivals.put(error)

        threading.Thread(target=pump, name="oeuvre-pipe", daemon=True).start()
        process = os.getpid()
        try:
            while True:
                check_not_forked(process)
                block, start = bytearray(), time.monotonic()
                item: bytes | Exception | None = b""
                while isinstance(item, bytes) and len(block) < self.block_bytes:
                    before = time.monotonic()
                    try:
                        item = arrivals.get(timeout=max(0.0, start + _PATIENCE - before))
                    except queue.Empty:
                        break
                    finally:
                        self.waited += min(time.monotonic() - before, _PATIENCE)
                    if isinstance(item, bytes):
                        block += item
                        room.release()
                    if time.monotonic() > start + _PATIENCE:
                        break
                yield bytes(block)
                if isinstance(item, Exception):
                    raise item
                if item is None:
                    return
        finally:
            abandoned.set()
            room.release()


class _Peeked(io.RawIOBase):
    """A file whose first bytes can be looked at without seeking, and whose progress is counted."""

    def __init__(self, file: IO[bytes], count: Callable[[int], None]):
        self._file, self._count, self._head = file, count, b""

    def starts_with(self, magic: bytes) -> bool:
        while len(self._head) < len(magic) and magic.startswith(self._head) and (data := self._file.read(1 << 12)):
            self._head += data
        return self._head.startswith(magic)

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        data, self._head = self._head[:size], self._head[size:]
        data = data or self._file.read(size)
        while data is None:  # whoever made the pipe left it non-blocking
            time.sleep(_PATIENCE / 5)
            data = self._file.read(size)
        self._count(len(data))
        return data


class _Streams:
    """Streams end to end, with any zeros between them.

    `LZMAFile` and `BZ2File` will not do: they take a later stream that they cannot start for the end of the file.
    """

    def __init__(self, raw: io.RawIOBase, start: Callable[[], lzma.LZMADecompressor | bz2.BZ2Decompressor]):
        self._raw, self._start, self._stream = raw, start, start()

    def read(self, size: int) -> bytes:
        while True:
            stored = b""
            if self._stream.eof:
                stored = self._stream.unused_data
                while not (stored := stored.lstrip(b"\0")):
                    if not (stored := self._raw.read(_STEP)):
                        return b""
                self._stream = self._start()
            elif self._stream.needs_input and not (stored := self._raw.read(_STEP)):
                raise EOFError("it ends in the middle of a stream")
            if data := self._stream.decompress(stored, size):
                return data


def _gzip(raw: io.RawIOBase) -> Read:
    return gzip.GzipFile(fileobj=raw).read1


def _xz(raw: io.RawIOBase) -> Read:
    return _Streams(raw, partial(lzma.LZMADecompressor, lzma.FORMAT_XZ)).read


def _bz2(raw: io.RawIOBase) -> Read:
    return _Streams(raw, bz2.BZ2Decompressor).read


def _zstd(raw: io.RawIOBase) -> Read:
    stream = pa.CompressedInputStream(raw, "zstd")
    # Arrow waits for all the bytes asked for, and drops them if the input is damaged, so ask for few.
    return lambda size: stream.read(min(size, _STEP))


def unzipped(file: io.FileIO, refusal: Callable[[str], ReadError]) -> tuple[IO[bytes], int]:
    """The only file in an archive, and its size. Folders and hidden files, such as macOS adds, do not count."""
    try:
        archive = zipfile.ZipFile(file)
        names = [name for name in archive.namelist() if not _NO_TABLE.search(name)]
        if "[Content_Types].xml" in names:
            cause = "this is an Excel workbook, or another Office file; save the table as CSV"
        elif str(file.name).lower().endswith(".npz"):
            cause = "this is NumPy's .npz archive; save the table as one array, with numpy.save"
        elif len(names) != 1:
            held = f"{len(names):,} files ({listing(names, 3)}); unpack it, and name those to read"
            cause = f"this zip archive holds {held if names else 'no file'}"
        else:
            return archive.open(names[0]), archive.getinfo(names[0]).file_size
    except RuntimeError as error:  # a password, or a method that Python lacks
        cause = f"this zip archive cannot be opened ({error}); unpack it first"
    except (zipfile.BadZipFile, ValueError) as error:
        cause = f"this zip archive is truncated or damaged ({error})"
    raise refusal(cause)


# Each reads every stream of a file, or raises one of `DAMAGE`.
DECOMPRESSORS: dict[bytes, Callable[[io.RawIOBase], Read]] = {
    b"\x1f\x8b": _gzip,
    b"\xfd7zXZ\x00": _xz,
    b"\x28\xb5\x2f\xfd": _zstd,
    **{b"%c\x2a\x4d\x18" % first: _zstd for first in range(0x50, 0x60)},  # a skippable frame
    **{b"BZh%d%s" % (level, start): _bz2 for level in range(1, 10) for start in (b"1AY", b"\x17rE")},  # or empty
}


def sources_at(path: str) -> list[Source]:
    """The file or pipe at `path`, or the parts of the folder there, in order."""
    if path == "-" or not os.path.isdir(path):
        return [Source(path)]
    folder = os.path.realpath(path)
    while re.fullmatch(".+=.*|data", os.path.basename(folder)):  # a partition, or where Iceberg keeps them
        _check_committed(folder := os.path.dirname(folder))
    try:
        parts = list(_parts(path, {}))
    except OSError as error:
        raise error_in(error.filename or path, error.strerror or str(error)) from None
    if not parts:
        raise error_in(path, "this folder has no Parquet files")
    return parts


def _check_committed(folder: str) -> None:
    for pattern, what in _TABLE_LOGS.items():
        if glob.glob(pattern, root_dir=folder):
            cause = f"this is {what}, whose files may hold deleted or uncommitted rows; export it as plain Parquet"
            raise error_in(folder, cause)
    for mark in glob.glob("_temporary", root_dir=folder) + glob.glob("_started_*", root_dir=folder):
        end = "_SUCCESS" if mark == "_temporary" else mark.replace("started", "committed")  # Hadoop's, or Databricks'
        if not os.path.exists(os.path.join(folder, end)):
            raise error_in(folder, f"the job that writes here has not finished: there is {mark}, and no {end}")


def _parts(folder: str, partition: Partition) -> Iterator[Source]:
    _check_committed(folder)
    for name in sorted(os.listdir(folder), key=_order):
        path = os.path.join(folder, name)
        if name.startswith(".") or (name.startswith("_") and "=" not in name):  # such as _SUCCESS and checksums
            continue
        if os.path.isdir(path):
            yield from _parts(path, partition | _key(name))
        else:
            yield _checked(Source(path, partition))


def _order(name: str) -> tuple[bool, list[str | int], str]:
    """Digits count as a number, so that month=2 comes before month=10. A missing value comes last."""
    runs = re.split("([0-9]+)", _unescaped(name))
    return name.endswith(_NULL), [int(run) if k % 2 else run for k, run in enumerate(runs)], name


def _key(name: str) -> Partition:
    key, equals, value = name.partition("=")
    return {_unescaped(key): None if value == _NULL else _unescaped(value)} if equals else {}


def _unescaped(text: str) -> str:
    return unquote_to_bytes(os.fsencode(text)).decode(errors="backslashreplace")


def _checked(part: Source) -> Source:
    if not part.live:
        with open(part.path, "rb") as file:
            if file.read(4) in (b"PAR1", b""):
                return part
    raise part.error("a folder is read as Parquet, which this file is not; move it, or name the files to read")
