"""Bytes in any encoding and with any line ending, as chunks of whole UTF-8 lines."""

import codecs
import io
import json
from collections.abc import Iterator
from dataclasses import dataclass, field

from oeuvre_fast.encoding._arrow import count_lines
from oeuvre_fast.encoding._errors import option
from oeuvre_fast.io import _limits as limits
from oeuvre_fast.io._source import Source

CUT_OFF = "the last line has no line ending, so it may have been cut off"


@dataclass
class Chunk:
    """Whole lines, numbered `first` to `last`. A chunk with no text says that the pipe is idle."""

    text: bytes
    first: int
    last: int
    notes: list[tuple[int, str]] = field(default_factory=list)

    def __add__(self, other: "Chunk") -> "Chunk":
        return Chunk(self.text + other.text, self.first, other.last, self.notes + other.notes)

    def split(self, offset: int) -> tuple["Chunk", "Chunk"]:
        line = self.last - self.text.count(b"\n", offset)
        return (
            Chunk(self.text[:offset], self.first, line, [note for note in self.notes if note[0] <= line]),
            Chunk(self.text[offset:], line + 1, self.last, [note for note in self.notes if note[0] > line]),
        )


def chunks(source: Source, head: bytes, blocks: Iterator[bytes], encoding: str | None) -> Iterator[Chunk]:
    """Cut `head` and then `blocks` at line ends."""
    line, rest = 0, b""
    for data in _utf8(source, head, blocks, encoding):
        if len(rest) + (data.find(b"\n") + 1 or len(data)) > limits.LINE_BYTES:
            raise source.error(f"the line is longer than the limit of {limits.LINE_BYTES >> 20} MiB", line + 1)
        end = data.rfind(b"\n") + 1
        text, rest = (b"".join([rest, memoryview(data)[:end]]), data[end:]) if end else (b"", rest + data)
        first, line = line + 1, line + count_lines(text)
        yield Chunk(text, first, line)
    if rest.strip(b" \t\x1a"):  # DOS ends a file with Ctrl-Z
        yield Chunk(rest + b"\n", line + 1, line + 1, [(line + 1, CUT_OFF)])


def _utf8(source: Source, head: bytes, blocks: Iterator[bytes], encoding: str | None) -> Iterator[bytes]:
    # Bytes that are not UTF-8 stay as escapes such as \xe9, so text in any 8-bit encoding keeps its categories apart.
    name = encoding or json.detect_encoding(head)
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(name)("backslashreplace"), translate=True)
    try:
        yield decoder.decode(head).encode()
        for data in blocks:
            unchanged = name == "utf-8" and data.isascii() and b"\r" not in data and decoder.getstate() == (b"", 0)
            yield data if unchanged else decoder.decode(data).encode()
        yield decoder.decode(b"", final=True).encode()
    except UnicodeError as error:
        raise source.error(f"the text is not {name} ({error}); use {option('encoding', ...)}") from None
