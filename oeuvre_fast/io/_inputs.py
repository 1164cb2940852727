"""Several files in order, each in whatever format it is in, as one sequence of pieces."""

import os
import tempfile
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import chain

from oeuvre_fast.encoding._arrow import line_ends
from oeuvre_fast.encoding._blocks import Block, Hints
from oeuvre_fast.encoding._errors import ReadError, StoppedError
from oeuvre_fast.io._arff import arff_pieces
from oeuvre_fast.io._delimited import delimited_pieces
from oeuvre_fast.io._folders import sources_at
from oeuvre_fast.io._formats import apparent_format, refuse_foreign, shows_format, text_format
from oeuvre_fast.io._jsonl import parse_jsonl
from oeuvre_fast.io._npy import npy_pieces
from oeuvre_fast.io._options import Options
from oeuvre_fast.io._parquet import parquet_pieces
from oeuvre_fast.io._pieces import Chunk, Piece, chunks
from oeuvre_fast.io._source import Source

Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


class Inputs:
    """`stop` and `progress` are called between pieces, and many times a second while a pipe is idle."""

    def __init__(
        self,
        paths: Paths,
        options: Options,
        stop: Callable[[], bool] | None,
        progress: Callable[[int, int | None], None] | None,
    ):
        self.paths = [os.fspath(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
        if not self.paths:
            raise ReadError("no file was given")
        self.sources = [source for path in self.paths for source in sources_at(path)]
        self.files = [(source.name, "line") for source in self.sources]
        self.live = any(source.live for source in self.sources)
        self.bytes_total = None if self.live else sum(source.size or 0 for source in self.sources)
        self.options, self.stop, self.progress = options, stop, progress
        self.empty: list[str] = []
        self._earlier_names: list[str] = []

    def again(self) -> "Inputs":
        return Inputs(self.paths, self.options, self.stop, self.progress)

    @property
    def bytes_done(self) -> int:
        return sum(source.position for source in self.sources)

    @property
    def waited(self) -> float:
        return sum(source.waited for source in self.sources)

    def check_stop(self) -> None:
        if self.stop and self.stop():
            raise StoppedError("stopped before the first row")

    def pieces(self) -> Generator[Piece | None, None, None]:
        """Yield every piece in order, and None whenever there is nothing yet."""
        crc = 0
        for index, source in enumerate(self.sources):
            empty = True
            with closing(source.blocks()) as blocks:
                for piece in self._pieces(source, blocks):
                    self.check_stop()
                    if self.progress:
                        self.progress(self.bytes_done, self.bytes_total)
                    if piece:
                        piece.file, piece.crc, empty = index, crc, False
                        crc = piece.fingerprint(piece.last)
                        self.files[index] = source.name, "line" if piece.text else "row"
                    yield piece
            self.empty += [source.name] if empty else []

    def _pieces(self, source: Source, blocks: Iterator[bytes]) -> Iterator[Piece | None]:
        head = b""
        for data in blocks:
            head += data
            if len(head) >= 16 or b"\n" in head[1:]:
                break
            yield None
        refuse_foreign(source, head)
        kind = self.options.format or apparent_format(source, head)
        if kind in ("parquet", "npy") and head:
            yield from _binary(source, chain([head], blocks), parquet_pieces if kind == "parquet" else npy_pieces)
        else:
            lines = _skip(chunks(source, head, blocks, self.options), self.options.skip_lines)
            yield from self._text(source, lines, kind)

    def _text(self, source: Source, lines: Iterator[Chunk], kind: str | None) -> Iterator[Piece | None]:
        if self.options.format in (None, "jsonl") and not self.options.delimiter:
            seen: list[Chunk] = []
            for chunk in lines:
                seen += [chunk] if chunk.text else []
                if shows_format(chunk.text) or sum(len(held.text) for held in seen) > 1 << 20:
                    break
                yield None
            kind = text_format(source, b"".join(chunk.text for chunk in seen), kind)
            lines = chain(seen, lines)
        parse: Callable[[Source, Chunk, Hints], Block]
        if kind == "svmlight":
            from oeuvre_fast.io._svmlight import parse_svmlight as parse

            source.use_large_blocks()
        elif kind == "jsonl":
            parse = parse_jsonl
        elif kind == "arff":
            yield from arff_pieces(source, lines)
            return
        else:
            yield from delimited_pieces(source, lines, self.options, self._earlier_names)
            return
        for chunk in lines:
            piece = Piece(chunk.first, chunk.last, chunk.text, partial(parse, source, chunk), chunk.notes)
            yield piece if chunk.text else None


def _skip(lines: Iterator[Chunk], count: int) -> Iterator[Chunk]:
    for chunk in lines:
        if chunk.last <= count:
            yield Chunk(b"", count + 1, count)
        elif chunk.first <= count:
            yield chunk.split(int(line_ends(chunk.text)[count - chunk.first]))[1]
        else:
            yield chunk


def _binary(
    source: Source, blocks: Iterator[bytes], read: Callable[[Source, str], Iterator[Piece]]
) -> Iterator[Piece | None]:
    if not source.live and not source.compressed:
        yield from read(source, source.path)
        return
    # These formats need seeking, so a pipe or a compressed file is copied to disk first.
    with tempfile.TemporaryDirectory(prefix="oeuvre-") as folder:
        path = os.path.join(folder, "table")
        try:
            with open(path, "wb") as copy:
                for data in blocks:
                    copy.write(data)
                    yield None
        except OSError as error:
            raise source.error(f"cannot make a temporary copy in {folder}: {error.strerror}") from None
        yield from read(source, path)
