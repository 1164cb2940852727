"""Several files in order, each in the format that it shows, as one sequence of pieces; and a sample of the first."""

import json
import os
import re
import tempfile
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from typing import NamedTuple

from oeuvre_fast._inputs.arrow import line_ends
from oeuvre_fast.encoding._errors import ReadError, StoppedError, option
from oeuvre_fast.encoding._rows import Hints, Problem, RawBlock
from oeuvre_fast.encoding._sample import Sample, first_hints, sample_rows
from oeuvre_fast.io._arff import arff_pieces
from oeuvre_fast.io._binary import npy_pieces, parquet_pieces
from oeuvre_fast.io._delimited import delimited_pieces
from oeuvre_fast.io._jsonl import parse_jsonl
from oeuvre_fast.io._options import Options
from oeuvre_fast.io._pieces import Chunk, Piece, bad_row, chunks, place
from oeuvre_fast.io._source import ZIP_MAGIC, Source, sources_at

_MAGIC = {b"PAR1\x15": "parquet", b"\x93NUMPY": "npy"}
_FOREIGN = {
    b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"ARROW1": "an Arrow file",
    b"\x89HDF": "an HDF5 file",
    b"SQLite format": "an SQLite database",
    b"%PDF-": "a PDF",
    b"\x89PNG": "a picture",
    b"\x80\x04\x95": "a pickle",
    b"\x80\x05\x95": "a pickle",
}
_EXTENSIONS = {"jsonl": "jsonl", "ndjson": "jsonl", "parquet": "parquet", "npy": "npy", "arff": "arff"}
_EXTENSIONS |= {"csv": "csv", "tsv": "csv", "vw": "vw"}
_EXTENSIONS |= dict.fromkeys(["svm", "svmlight", "libsvm"], "svmlight")
_LINE = re.compile(rb"(?m)^[ \t]*(?!#|//|```)(\S.*)")
_SVMLIGHT = re.compile(rb"(?!\d+-\d)[^\s:;|]+([ \t]+(qid|\d+):[^\s:,;]+)+\s*(#.*)?")
_LONE_LABEL = re.compile(rb"[+-]?[\d.]+\s*(#.*)?")
_TELLING_LINE = re.compile(rb"(?m)^[ \t]*(?!#|//|```|%)\S")

# These tell Vowpal Wabbit's lines from those of a table that is cut by bars.
_NUMBER = rb"[+-]?(?:\d++\.?\d*+|\.\d++)(?:[eE][+-]?\d++)?"
_LABEL = rb"%s(?:(?:[:,]| +)%s){0,99}" % (_NUMBER, _NUMBER)  # may be several, or have costs or an importance
_WORD = rb"[^\s|,;]++"
_VALUED = rb"\s(?!\d\d?:\d\d(?![\d.]))[^\s|:]++:%s(?![^\s|])" % _NUMBER  # feature:value, but not a time of day
_SIGNS = [
    rb"(?:%s +)?(?:%s)? *\|.*?%s" % (_LABEL, _WORD, _VALUED),
    rb"(?:%s +)?\|%s +[^\s|]" % (_LABEL, _WORD),  # a namespace, then a feature
    rb"%s +%s *\|[^\s|]* +[^\s|]" % (_LABEL, _WORD),  # an importance or a tag, then a feature
    rb"%s +\| +[^\s|]+ +[^\s|][^|]*$" % _LABEL,  # one bare bar, then several features
]
_EXAMPLE = re.compile(b"|".join(_SIGNS))
_CELL = re.compile(rb"\|\s*(?:%s\s*(?:\||$)|$)" % _NUMBER)  # a lone number, or a bar that closes the row
_LABELLED = re.compile(rb"%s(?: +%s)? *\|" % (_LABEL, _WORD))

Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]

_SAMPLE_BYTES = 1 << 26
_SAMPLE_WAIT = 0.3  # seconds that a pipe is given, after its first row, to fill the sample


def _refuse_foreign(source: Source, head: bytes) -> None:
    if head.startswith(ZIP_MAGIC):
        raise source.error("a zip archive cannot be read from a pipe, or within another compressed file; unpack it")
    for magic, what in _FOREIGN.items():
        if head.startswith(magic):
            raise source.error(f"this is {what}; save the table as CSV, Parquet, JSON Lines or .npy")


def _apparent_format(source: Source, head: bytes) -> str | None:
    """The format that the first bytes or the extension give, if either does."""
    extension = re.sub(r"\.(gz|bz2|xz|zst|zstd)$", "", source.inner_path.lower()).rpartition(".")[2]
    return next((kind for magic, kind in _MAGIC.items() if head.startswith(magic)), _EXTENSIONS.get(extension))


def _text_format(source: Source, text: bytes, apparent: str | None) -> str:
    """The format of a file that starts with `text`."""
    first = _TELLING_LINE.search(text)
    if first and text[first.end() - 1 :].lower().startswith((b"@relation ", b"@relation\t")):
        return "arff"
    lines = [match[1] for match in islice(_LINE.finditer(text, 0, 1 << 20), 200)] or [b""]
    if _is_vowpal_wabbit(lines) or (apparent == "vw" and b"|" in lines[0]):
        raise source.error(
            "this is Vowpal Wabbit's format, which cannot be read; save the examples as svmlight, JSON Lines or CSV. "
            "If it is a table with bars between its cells, use " + option("delimiter", "|")
        )
    if apparent in ("csv", "svmlight", "arff"):
        return apparent
    if re.match(rb"\[\s*(\{|\[|$)", lines[0]):
        raise source.error("this is one JSON array, and JSON Lines has one object a line; `jq -c '.[]'` converts it")
    if apparent == "jsonl" or lines[0].startswith(b"{") or _is_json_list(lines[0]):
        return "jsonl"
    telling = [b" ".join(line[:1000].split()[:4]) for line in lines if not _LONE_LABEL.fullmatch(line)]
    return "svmlight" if 2 * sum(bool(_SVMLIGHT.fullmatch(line)) for line in telling) >= len(telling) > 0 else "csv"


def _is_json_list(line: bytes) -> bool:
    try:
        return line.startswith(b"[") and isinstance(json.loads(line), list)
    except (ValueError, RecursionError):
        return False


def _is_vowpal_wabbit(lines: list[bytes]) -> bool:
    """Whether the first line is no header, and most are examples: `label importance tag|namespace feature:value`."""
    return bool(_LABELLED.match(lines[0]) or _is_example(lines[0])) and 2 * sum(map(_is_example, lines)) > len(lines)


def _is_example(line: bytes) -> bool:
    return bool(_EXAMPLE.match(line, 0, 1000)) and not _CELL.search(line)


class Share(NamedTuple):
    """One of the files, for a worker to read. It may rely on the `names` in the first one's header."""

    file: int
    names: list[str]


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

    def narrow_to(self, share: "Share") -> None:
        self.sources, self.files, self._earlier_names = (
            [self.sources[share.file]],
            [self.files[share.file]],
            share.names,
        )

    def shares(self) -> list["Share"]:
        return [Share(file, self._earlier_names) for file in range(len(self.sources))]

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
        _refuse_foreign(source, head)
        kind = self.options.format or _apparent_format(source, head)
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
                if _TELLING_LINE.search(chunk.text) or sum(len(held.text) for held in seen) > 1 << 20:
                    break
                yield None
            kind = _text_format(source, b"".join(chunk.text for chunk in seen), kind)
            lines = chain(seen, lines)
        if kind == "svmlight":
            from oeuvre_fast.io._svmlight import parse_svmlight  # SciPy is slow to import

            source.use_large_blocks()
            yield from (chunk.piece(parse_svmlight) for chunk in lines)
        elif kind == "jsonl":
            yield from (chunk.piece(partial(parse_jsonl, source)) for chunk in lines)
        elif kind == "arff":
            yield from arff_pieces(source, lines)
        else:
            yield from delimited_pieces(source, lines, self.options, self._earlier_names)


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


class Head:
    """Takes from `pieces` until it has a sample. An error after the first row is kept as `failure`, for its turn."""

    def __init__(self, inputs: Inputs, pieces: Iterator[Piece | None]):
        self.blocks: list[tuple[Piece, RawBlock]] = []
        self.failure: ReadError | None = None
        self._inputs = inputs
        self._hints = Hints(is_legacy=inputs.options.is_legacy)
        self._wanted = sample_rows(1)
        self._complete = False
        try:
            self._read(pieces)
        except ReadError as error:
            self.failure = error

    def _read(self, pieces: Iterator[Piece | None]) -> None:
        rows, size, since = 0, 0, 0.0
        for piece in pieces:
            if piece:
                block = piece.parse(self._hints)
                if not rows:
                    self._begin(piece, block)
                    since = self._inputs.waited
                self.blocks.append((piece, block))
                rows, size = rows + len(block.lines), size + len(piece.data) + 100 * len(block.bad)
            late = rows and not self._inputs.options.shuffle and self._inputs.waited - since >= _SAMPLE_WAIT
            if rows > self._wanted or size > _SAMPLE_BYTES or late:
                return
        self._complete = True

    def _begin(self, piece: Piece, block: RawBlock) -> None:
        if block.bad and not self._inputs.options.skip_bad_rows:
            line = min(block.bad)
            if not len(block.lines) or line < block.lines[0]:  # more input could not help
                raise bad_row(self._inputs.files, place(piece.file, line), Problem(block.bad[line]), [])
        if len(block.lines):
            self._wanted = sample_rows(block.table.num_columns)
            self._hints = first_hints(block, self._hints)

    def sample(self) -> Sample:
        """Exactly the rows wanted, so that the plan does not depend on where the pieces end."""
        blocks, left = [], self._wanted
        for _, block in self.blocks:
            if left > 0 and len(block.lines):
                blocks.append(replace(block, table=block.table.slice(0, left), lines=block.lines[:left]))
                left -= len(block.lines)
        if not blocks:
            raise self.failure or self._no_rows()
        source = self._inputs.sources[next(piece.file for piece, block in self.blocks if len(block.lines))]
        return Sample(blocks, self._complete, source, self._inputs.options)

    def suits(self, hints: Hints) -> bool:
        """Whether whatever was parsed as a number here would be under the plan's `hints` too."""
        return not self._hints.numeric or (
            hints.decimal == self._hints.decimal and self._hints.numeric <= hints.numeric
        )

    def _no_rows(self) -> ReadError:
        for piece, block in self.blocks:
            if block.bad:
                line = min(block.bad)
                return self._inputs.sources[piece.file].error("no row can be read; " + block.bad[line], line)
        header = any(block.table.num_columns and block.header and block.sparse is None for _, block in self.blocks)
        return self._inputs.sources[0].error("there is a header but no rows" if header else "it is empty: no rows")
