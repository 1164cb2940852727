"""The parts of a file that are yet to be parsed, and the place in the input that each row came from."""

import bisect
import codecs
import io
import json
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import partial
from itertools import chain
from typing import Any, Self

import numpy as np

from oeuvre_fast._inputs.arrow import count_lines, line_ends
from oeuvre_fast.encoding import _limits as limits
from oeuvre_fast.encoding._errors import BadRowError, Message, option, quote
from oeuvre_fast.encoding._rows import Hints, Problem, RawBlock
from oeuvre_fast.io._options import Options
from oeuvre_fast.io._source import Source

_CUT_OFF = "the last line has no line ending, so it may have been cut off"

# A place is a file's index and a line in it, packed in one integer that grows along the input.
_LINE_BITS = 40

Files = list[tuple[str, str]]  # each file's name, and whether it has "line"s or "row"s


@dataclass
class Piece:
    """Lines `first` to `last` of a file, not yet parsed: a resumed run passes over most pieces."""

    first: int
    last: int
    data: bytes
    parse: Callable[[Hints], RawBlock]
    notes: list[tuple[int, str]] = field(default_factory=list)  # warnings, by line
    text: bool = True
    repeats: Sequence[int] = ()  # if not text, the lines at each of which `data` counts once more in the checksum
    file: int = 0
    crc: int = 0  # of all the input before this piece
    unsettled: bool = False  # it ends the file, and may read otherwise once the file has grown

    def fingerprint(self, line: int) -> int:
        """A checksum of the input up to the end of `line`, however it was cut into pieces."""
        if not self.text:
            return zlib.crc32(self.data * bisect.bisect(self.repeats, line), self.crc)
        return zlib.crc32(
            self.data if line >= self.last else self.data[: line_ends(self.data)[line - self.first]], self.crc
        )


@dataclass
class Chunk:
    """Whole lines, numbered `first` to `last`. A chunk with no text says that the pipe is idle."""

    text: bytes
    first: int
    last: int
    notes: list[tuple[int, str]] = field(default_factory=list)
    is_cut_off: bool = False  # whether its last line had no line ending

    def __add__(self, other: "Chunk") -> "Chunk":
        return Chunk(
            self.text + other.text,
            self.first,
            other.last,
            self.notes + other.notes,
            self.is_cut_off or other.is_cut_off,
        )

    def split(self, offset: int) -> tuple["Chunk", "Chunk"]:
        if offset == len(self.text):
            return self, Chunk(b"", self.last + 1, self.last)
        line = self.last - self.text.count(b"\n", offset)
        above, below = [note for note in self.notes if note[0] <= line], [note for note in self.notes if note[0] > line]
        return Chunk(self.text[:offset], self.first, line, above), Chunk(
            self.text[offset:], line + 1, self.last, below, self.is_cut_off
        )

    def piece(self, parse: Callable[["Chunk", Hints], RawBlock], unsettled: bool = False) -> Piece | None:
        if not self.text:
            return None
        unsettled |= self.is_cut_off
        return Piece(self.first, self.last, self.text, partial(parse, self), self.notes, unsettled=unsettled)


def chunks(source: Source, head: bytes, blocks: Iterator[bytes], options: Options) -> Iterator[Chunk]:
    """Cut `head` and then `blocks` at line ends."""
    name = codecs.lookup(options.encoding or json.detect_encoding(head)).name
    decoder = codecs.getincrementaldecoder(name)("backslashreplace" if options.is_legacy else "strict")
    line, rest, ended = 0, b"", False
    try:
        for data in _utf8(chain([head], blocks), decoder, name == "utf-8"):
            if len(rest) + (data.find(b"\n") + 1 or len(data)) > limits.LINE_BYTES:
                raise source.error(f"the line is longer than the limit of {limits.LINE_BYTES >> 20} MiB", line + 1)
            end = data.rfind(b"\n") + 1
            text, rest = (b"".join([rest, memoryview(data)[:end]]), data[end:]) if end else (b"", rest + data)
            first, line = line + 1, line + count_lines(text)
            yield Chunk(text, first, line)
        ended = True
        rest += decoder.decode(b"", final=True).encode()
    except UnicodeError as error:
        what = f"the byte {error.object[error.start]:#04x}" if isinstance(error, UnicodeDecodeError) else "the text"
        advice = option("encoding", ... if name == "cp1252" else "cp1252")
        cause = f"{what} is not {name.removesuffix('-sig')}; name the file's encoding, as with " + advice
        if not (ended and options.skip_bad_rows):  # a file that is being written may end on half a character
            raise source.error(cause, line + 1) from None
        yield Chunk(
            b"\n", line + 1, line + 1, [(line + 1, _CUT_OFF), (line + 1, "the last line is left out: " + cause)], True
        )
    else:
        if rest.strip(b" \t\x1a"):  # DOS ends a file with Ctrl-Z
            yield Chunk(rest + b"\n", line + 1, line + 1, [(line + 1, _CUT_OFF)], True)


def _utf8(blocks: Iterator[bytes], decoder: codecs.IncrementalDecoder, keeps_ascii: bool) -> Iterator[bytes]:
    """All that comes before an error is given first."""
    endings = io.IncrementalNewlineDecoder(None, translate=True)
    for data in blocks:
        state = decoder.getstate()
        unchanged = keeps_ascii and state == endings.getstate() == (b"", 0) and data.isascii() and b"\r" not in data
        try:
            yield data if unchanged else endings.decode(decoder.decode(data)).encode()
        except UnicodeDecodeError as error:
            decoder.setstate(state)
            good = data[: error.start - len(error.object)]  # from the end, as the decoder may have held bytes back
            yield endings.decode(decoder.decode(good), final=True).encode()
            raise
    yield endings.decode("", final=True).encode()


def place(file: int, line: Any) -> Any:
    return (file << _LINE_BITS) + line


def file_and_line(place: int) -> tuple[int, int]:
    return divmod(int(place), 1 << _LINE_BITS)


def files_and_lines(places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.divmod(places, 1 << _LINE_BITS)


def where(files: Files, at: int) -> str:
    file, line = file_and_line(at)
    return f"{files[file][0]}, {files[file][1]} {line}"


def bad_row(files: Files, at: int, problem: Problem, notes: list[str]) -> BadRowError:
    column = f", column {quote(problem.column)}" if problem.column else ""
    message = f"{where(files, at)}{column}: " + problem.cause
    for note in notes:
        message += "; " + note
    if not problem.ends_run:
        remedy = _capitalised(problem.remedy) + ", or skip" if problem.remedy else "Skip"
        message += ". " + remedy + " such rows with " + option("skip_bad_rows") + "."
    file, line = file_and_line(at)
    return BadRowError(message, files[file][0], line, problem.column)


def _capitalised(text: str) -> Message:
    return Message(*(spelt[0].upper() + spelt[1:] for spelt in Message(text).spellings))


@dataclass(frozen=True, eq=False)
class Located:
    """Rows that know where they came from."""

    _places: np.ndarray = field(repr=False)
    _files: Files = field(repr=False)

    @classmethod
    def of(cls, places: np.ndarray, files: Files, values: Mapping[str, Any]) -> Self:
        """With those of the `values` that it has a field for."""
        return cls(places, files, *(values.get(one.name.lstrip("_")) for one in fields(cls)[2:]))

    def __len__(self) -> int:
        return len(self._places)

    def origin(self, row: int) -> tuple[str, int]:
        """The file and line (from 1) of this batch's `row` (from 0). Parquet and .npy count rows as lines."""
        file, line = file_and_line(self._places[row])
        return self._files[file][0], line

    def origins(self, rows: int) -> tuple[list[str], np.ndarray, np.ndarray]:
        """The names of all the files, and for each of its first rows, the number of its file and its line."""
        return [name for name, _ in self._files], *files_and_lines(self._places[:rows])

    def where(self, row: int) -> str:
        """`origin` in words, such as "a.csv, line 12"."""
        return where(self._files, self._places[row])
