"""CSV and its kin. Each row is put on one line, lines that are no rows are taken out, and Arrow parses the rest."""

import functools
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from oeuvre_fast._inputs.arrow import (
    CATEGORIES,
    floats,
    keep_lines,
    line_ends,
    matches,
    no_rows,
    one_batch,
    select,
    split_lines,
)
from oeuvre_fast.encoding import _limits as limits
from oeuvre_fast.encoding._cells import COMMON_GAPS, fold
from oeuvre_fast.encoding._errors import option, quote
from oeuvre_fast.encoding._rows import EmptyRows, Hints, RawBlock, distinct_names
from oeuvre_fast.io._dialect import (
    HEAD_BYTES,
    HEAD_LINES,
    Dialect,
    find_delimiter,
    find_dialect,
    is_padded,
    is_value,
    split_cells,
)
from oeuvre_fast.io._options import Options
from oeuvre_fast.io._pieces import Chunk, Piece
from oeuvre_fast.io._source import Source

_PREAMBLE = re.compile(rb"(?:#[ #].*\n|[#,; \t]*\n)*+")
_PADDING = re.compile(rb"(?m)(?<!;);++ *+$")
_WIDE = 32
_HEAD_WAIT = 0.15  # seconds that a pipe is given, after its first row, to show its dialect

_SPACE = " \t\n\x00\x1a\xa0\ufeff"
_NO_LINE = 0

NO_QUOTING = "if the file has no quoting, use " + option("quoting", False)


def delimited_pieces(
    source: Source, chunks: Iterator[Chunk], options: Options, earlier_names: list[str]
) -> Iterator[Piece | None]:
    """`earlier_names` lends the last file's header to a file that has none, and is updated for the next."""
    head, since, failure = Chunk(b"", options.skip_lines + 1, options.skip_lines), None, None
    try:
        for chunk in chunks:
            head += chunk
            start = _preamble(head.text)
            lines = head.text.count(b"\n", start)
            if lines >= HEAD_LINES or (lines >= 4 and len(head.text) - start >= HEAD_BYTES):
                break
            if source.live and since is None and chunk.text and _dialect(head, options, source).has_rows:
                since = source.waited
            if since is not None and source.waited - since >= _HEAD_WAIT:
                break
            yield None
    except ValueError as error:
        failure = error  # the rows before it come first
    if head.text:
        dialect = _dialect(head, options, source)
        if not dialect.names and head.last - head.first >= HEAD_LINES:
            raise source.error("no table starts near the top; use " + option("skip_lines", ...))
        if not dialect.header and len(earlier_names) == len(dialect.names) and any(earlier_names):
            dialect.names, dialect.header = list(earlier_names), True
        earlier_names[:] = dialect.names
        if len(dialect.names) > _WIDE:
            source.use_large_blocks()
        head.notes += [(head.first + index, note) for index, note in dialect.notes]
        yield from _Parser(dialect, head.first + dialect.start, source).pieces(head, chunks, failure is not None)
    if failure:
        raise failure


def _preamble(text: bytes) -> int:
    """The length of the blank lines and comments at the top, less the last few, which may hold the header."""
    match = _PREAMBLE.match(text, 0, HEAD_BYTES)
    return int(line_ends(match[0])[-10]) if match and match[0].count(b"\n") > 10 else 0


def _dialect(head: Chunk, options: Options, source: Source) -> Dialect:
    start = _preamble(head.text)
    ends = line_ends(head.text[start:])[:HEAD_LINES]
    text = head.text[start : start + ends[: max(4, int(np.searchsorted(ends, HEAD_BYTES)))][-1]]
    if text.count(b"\0") > len(text) // 8:
        raise source.error("this is not text in a known encoding; use " + option("encoding", ...))
    if padded := is_padded(_rough_lines(text, options), options):
        text = _PADDING.sub(b"", text)
    delimiter = find_delimiter(_rough_lines(text, options), options, source)
    if options.quoting:
        text = Quotes(delimiter).join(text, final=True)[0]
    lines = [""] * head.text.count(b"\n", 0, start) + text.decode().split("\n")[:-1]
    dialect = find_dialect(lines, delimiter, options, source)
    if padded:
        dialect.padded = True
        dialect.notes.append((dialect.start, "the lines end in ';', which is left out"))
    return dialect


def _rough_lines(text: bytes, options: Options) -> list[str]:
    """The separator is needed to find rows of several lines, but is found best once they are joined."""
    if options.quoting:
        text = re.sub(rb'(?<![^,;\t|\n])"[^"]*"', lambda cell: cell[0].replace(b"\n", b" "), text)
    return text.decode().split("\n")[:-1]


class Splitter:
    """Arrow's parser, for text that has a row on each line and no header."""

    def __init__(self, names: list[str], source: Source, **parsing: object):
        self._names, self._source, self._parsing = names, source, parsing
        self._conversion = functools.lru_cache(2)(self._conversion_for)

    def _conversion_for(self, hints: Hints) -> csv.ConvertOptions:
        kinds = dict.fromkeys(hints.numeric, pa.float64()) | dict.fromkeys(hints.categories, CATEGORIES)
        types = {name: kinds.get(fold(name), pa.string()) for name in self._names}
        return csv.ConvertOptions(
            column_types=types, null_values=COMMON_GAPS, decimal_point=hints.decimal, check_utf8=False
        )

    def attempt(self, text: bytes, hints: Hints, on_misfit: Callable[[Any], str] | None = None) -> pa.Table | None:
        """None if a column of numbers has something else, or if a line has too few or many cells and no `on_misfit`."""
        reading = csv.ReadOptions(column_names=self._names, use_threads=False, block_size=len(text) + 1)
        parsing = csv.ParseOptions(invalid_row_handler=on_misfit, **self._parsing)
        try:
            return csv.read_csv(pa.py_buffer(text), reading, parsing, self._conversion(hints))
        except pa.ArrowInvalid:
            return None

    def split(self, text: bytes, rows: int, hints: Hints) -> tuple[pa.RecordBatch, dict[int, int]]:
        """The rows that have a cell for each name, and how many cells each other row has, by its index."""
        misfits: dict[int, int] = {}
        if not rows:
            return no_rows(self._names), misfits

        def skip(row: Any) -> str:
            misfits[row.number - 1] = row.actual_columns
            return "skip"

        if (table := self.attempt(text, hints, skip)) is None:
            table = self.attempt(text, Hints(), skip)
        if table is None or table.num_rows + len(misfits) != rows:
            raise self._source.error("its rows cannot be told apart; " + NO_QUOTING)
        return one_batch(table) if len(table) else no_rows(self._names), misfits


class _Parser:
    def __init__(self, dialect: Dialect, first_row: int, source: Source):
        self._dialect = dialect
        self._first_row = first_row
        self._names = distinct_names(dialect.names, source)
        self._quotes, self._strays = Quotes(dialect.delimiter, len(dialect.names)), StrayQuotes(dialect, first_row)
        self._blanks = Blanks(dialect, first_row)
        self._empty_above: EmptyRows | None = None
        self._splitter = Splitter(self._names, source, delimiter=dialect.delimiter, quote_char=dialect.quoting and '"')
        # A header of numbers cannot be told from a row if it comes again.
        self._headings = {fold(line) for line in dialect.headings if any(map(str.isalpha, line))}
        mark = f"\\x{ord(dialect.delimiter):02x}"
        words = "[^\\n]*" if dialect.delimiter == " " else f'(?:"[^"\\n]*"|[^{mark}\\n]*)'
        self._title = re.compile(f'(?="?[^-+.0-9\\s"{mark}]){words}[{mark}\\s]*'.encode())
        self._quoted_cell = re.compile(f'(?<![^{mark}\\n]) *+("(?:[^"\\n]|"")*+")'.encode())

    def pieces(self, head: Chunk, chunks: Iterator[Chunk], failed: bool) -> Iterator[Piece | None]:
        piece, held = self._cut(head, final=False)
        yield piece
        for chunk in chunks:
            piece, held = self._cut(held + chunk, final=False) if chunk.text else (None, held)
            yield piece
        if not (failed and held.text.count(b'"') % 2):  # the line that could not be read may well close the quote
            yield self._cut(held, final=True)[0]

    def _cut(self, chunk: Chunk, final: bool) -> tuple[Piece | None, Chunk]:
        """Hold back what only later lines can explain: half a line, an open quote, or what may be a header's title."""
        if not final and chunk.is_cut_off:
            whole, half = chunk.split(chunk.text.rfind(b"\n", 0, -1) + 1)
            piece, held = self._cut(whole, final=False)
            return piece, held + half
        text, unfinished, unclosed = self._rows_on_single_lines(chunk, final)
        chunk.text, end = text + unfinished, len(text)
        if not final and self._headings and len(self._names) > 1:
            last = text.rfind(b"\n", 0, _end_of_content(text, self._dialect.delimiter)) + 1
            line = text[last : text.find(b"\n", last)]
            if self._is_title(line) and end - last < 1 << 12 and line.count(b'"') % 2 == 0:
                end = last
        chunk, held = chunk.split(end)
        if not chunk.text:
            return None, held
        parse = partial(self._parse, unclosed, self._empty_above)
        self._empty_above = self._blanks.at_end(chunk, self._empty_above)
        return chunk.piece(parse, unsettled=final), held

    def _rows_on_single_lines(self, chunk: Chunk, final: bool) -> tuple[bytes, bytes, list[int]]:
        text = _PADDING.sub(b"", chunk.text) if self._dialect.padded else chunk.text
        if not self._dialect.quoting:
            return text, b"", []
        return self._quotes.join(text, final, partial(self._strays.rewrite, chunk))

    def _is_title(self, line: bytes) -> bool:
        if not self._title.fullmatch(line):
            return False
        return self._dialect.delimiter != " " or len(line.split()) != len(self._names)

    def _parse(self, unclosed: list[int], empty_above: EmptyRows | None, chunk: Chunk, hints: Hints) -> RawBlock:
        text, lines = chunk.text, np.arange(chunk.first, chunk.last + 1)
        # The quick way needs a column of numbers, which a repeated header fails and an empty row leaves null.
        if chunk.first >= self._first_row and not unclosed and not empty_above and hints.numeric:
            whole = self._splitter.attempt(self._unpadded(text), hints)
            if whole and whole.num_rows == len(lines) and not _may_have_empty_rows(table := one_batch(whole)):
                return RawBlock(table, lines, header=self._dialect.header)
        blank = self._blanks.find(text)
        keep = self._row_lines(text, (lines >= self._first_row) & ~blank)
        bad: dict[int, str] = {}
        for index in unclosed:
            if index < len(keep) and keep[index]:
                bad[chunk.first + index], keep[index] = "a quote is opened and not closed; " + NO_QUOTING, False
        if not keep.all():
            text, lines = keep_lines(text, keep), lines[keep]
        table, misfits = self._splitter.split(unpadded := self._unpadded(text), len(lines), hints)
        if misfits:
            rows, given, width = unpadded.decode().split("\n"), split_lines(text), len(self._names)
            for index, count in misfits.items():
                if not (fitted := self._fitted(rows[index], count - width)):
                    cells, line = f"{count:,} cell{'s' * (count > 1)}", given[index].as_py()[:-1]
                    bad[int(lines[index])] = f"the line has {cells} where the table has {width:,}: {quote(line)}"
                rows[index] = fitted
            lines = lines[~np.isin(lines, list(bad))]
            if len(lines) > len(table):
                table, _ = self._splitter.split("\n".join(rows).encode(), len(lines), hints)
        empty_rows = self._blanks.empty_rows(chunk, blank, empty_above)
        return RawBlock(table, lines, bad, self._dialect.header, empty_rows=empty_rows)

    def _unpadded(self, text: bytes) -> bytes:
        """Arrow takes each space for a separator if one is, and a quote after a space for part of the cell."""
        if self._dialect.delimiter == " ":
            text = text.replace(b"\t", b" ")
            while b"  " in text:
                text = text.replace(b"  ", b" ")
            return text.replace(b"\n ", b"\n").replace(b" \n", b"\n").lstrip(b" ")
        is_padded = self._dialect.quoting and b'"' in text and _quote_after_space(text, self._dialect.delimiter)
        return self._quoted_cell.sub(rb"\1", text) if is_padded else text

    def _fitted(self, line: str, extra: int) -> str:
        """The line with a cell for each name, if only separators at its end are lacking or spare. Otherwise nothing."""
        dialect = self._dialect
        if extra < 0:
            return line + dialect.delimiter if extra == -1 and dialect.header and not dialect.names[-1] else ""
        row, *spare = line.rsplit(dialect.delimiter, extra)
        return row if all(cell.strip() in ("", '""') for cell in spare) else ""

    def _row_lines(self, text: bytes, keep: np.ndarray) -> np.ndarray:
        """Clear `keep` at the header and its title where they come again."""
        if not self._headings:
            return keep
        lines = split_lines(text)
        # A loose pattern, only to spare folding every line.
        starts = "|".join(re.sub(r"[^0-9a-z]+", ".*", line[:40].lower()) for line in self._dialect.headings)
        filled = np.flatnonzero(keep)
        for at in np.flatnonzero(matches(lines, f"(?i)^\\W*(?:{starts})")[filled]):
            if fold(lines[filled[at]].as_py()) in self._headings:
                keep[filled[at]] = False
                if at and len(self._names) > 1 and self._is_title(lines[filled[at - 1]].as_py().encode()):
                    keep[filled[at - 1]] = False
        return keep


def _end_of_content(text: bytes, delimiter: str) -> int:
    tail = text[-(1 << 12) :]
    return len(text) - len(tail) + len(tail.rstrip(b" \t\n" + delimiter.encode()))


def _quote_after_space(text: bytes, delimiter: str) -> bool:
    return b' "' in text and bool(re.search(b"(?m)(?:^|" + re.escape(delimiter.encode()) + b') +"', text))


def _may_have_empty_rows(table: pa.RecordBatch) -> bool:
    empty = np.ones(table.num_rows, bool)
    for column in map(table.column, range(table.num_columns)):
        if column.type == pa.float64():
            if not column.null_count:
                return False
            empty &= floats(pc.is_null(column)) == 1
    return bool(empty.any())


class Blanks:
    """Lines that hold no value. Those that stand for a row are reported, unless no row follows."""

    def __init__(self, dialect: Dialect, first_row: int):
        marks = dialect.delimiter + '"' * dialect.quoting
        self._first_row = first_row
        self._bytes = (marks + _SPACE).encode()
        self._blank = f"^{_any_of(marks + _SPACE)}*$"
        # With several columns, a line with no separator is only spacing.
        self._row = "\n" if len(dialect.names) == 1 else _any_of(dialect.delimiter.strip(" ") + '"')

    def find(self, text: bytes) -> np.ndarray:
        return matches(split_lines(text), self._blank)

    def empty_rows(self, chunk: Chunk, blank: np.ndarray, above: EmptyRows | None) -> dict[int, EmptyRows]:
        """Each run of empty rows, by the line that ends it. `above` is the one that the last chunk ended in."""
        return {line: run for line, run in self._runs(chunk, blank, above).items() if line != _NO_LINE}

    def at_end(self, chunk: Chunk, above: EmptyRows | None) -> EmptyRows | None:
        """The run of empty rows that the chunk ends in."""
        content = len(chunk.text.rstrip(self._bytes))
        _, tail = chunk.split(chunk.text.rfind(b"\n", 0, content) + 1)  # from the last line that has a value
        return self._runs(tail, self.find(tail.text), above).get(_NO_LINE)

    def _runs(self, chunk: Chunk, blank: np.ndarray, above: EmptyRows | None) -> dict[int, EmptyRows]:
        if not above and not blank.any():
            return {}
        lines = np.arange(chunk.first, chunk.last + 1)
        empty = lines[blank][matches(select(split_lines(chunk.text), blank), self._row)]
        empty = empty[empty >= self._first_row]
        ends = np.append(lines[~blank], _NO_LINE)
        found = np.unique(ends[np.searchsorted(ends[:-1], empty)], return_index=True, return_counts=True)
        runs = {int(end): EmptyRows(int(empty[first]), int(rows)) for end, first, rows in zip(*found, strict=True)}
        if above:
            end = int(ends[0])
            runs[end] = EmptyRows(above.first, above.rows + (runs[end].rows if end in runs else 0))
        return runs


def _any_of(characters: str) -> str:
    return "[" + "".join(f"\\x{{{ord(character):x}}}" for character in characters) + "]"


def on_one_line(row: bytes) -> bytes:
    """Blank lines take the place of the others, so that line numbers hold."""
    return row[:-1].replace(b"\n", b" ") + b"\n" * row.count(b"\n")


class Quotes:
    """Finds the lines from a quote that one of them opens to the end of the row in which it closes."""

    def __init__(self, delimiter: str, width: int = 0):
        self._mark = delimiter.encode()
        self._marks_in_two_rows = 0 if delimiter == " " else 2 * (width - 1)
        mark = f"\\x{ord(delimiter):02x}"
        inside, bare = '(?:[^"]|"")*', f'[^"{mark}\\n ][^{mark}\\n]*'
        self._open = f'^(?: *(?:"{inside}"(?:[^"{mark}][^{mark}]*)?|{bare})?{mark})* *"{inside}$'
        inside = '(?:[^"]++|"")*+'
        cell = f'(?> *"{inside}"{"" if delimiter == " " else " *"}|(?! *")[^{mark}\\n]*)'
        self._row = re.compile(f"{cell}(?:{mark}{cell})*+\\n".encode())
        self._unfinished = re.compile(f'(?:{cell}{mark})*+ *"{inside}'.encode())

    def join(
        self, text: bytes, final: bool, rewrite: Callable[[bytes, int], bytes] = lambda row, index: on_one_line(row)
    ) -> tuple[bytes, bytes, list[int]]:
        """Return the whole rows, the start of a row that is yet to end, and the lines whose quote never closes.

        `rewrite` is given each row with separators enough for two, and the index of its first line.
        """
        spaced = text.replace(b"\t", b" ") if self._mark == b" " else text
        opened = np.flatnonzero(matches(split_lines(spaced), self._open)).tolist() if b'"' in text else []
        if not opened:
            return text, b"", []
        starts = [0, *line_ends(text).tolist()]
        parts, done, tried, end, unclosed = [], 0, 0, len(text), []
        for index in opened:
            start = starts[index]
            limit = start + limits.QUOTED_ROW_BYTES
            if start < done:
                continue
            if starts[index + 1] < tried:  # inside a row that failed; trying each such line would take quadratic time
                unclosed.append(index)
            elif row := self._row.match(spaced, start, limit):
                lines = text[start : row.end()]
                roomy = lines.count(self._mark) >= self._marks_in_two_rows
                parts += [text[done:start], rewrite(lines, index) if roomy else on_one_line(lines)]
                done = start + len(lines)
            else:
                tried = reached.end() if (reached := self._unfinished.match(spaced, start, limit)) else start
                if not final and tried == len(text) < limit:
                    end = start
                    break
                unclosed.append(index)
        return b"".join([*parts, text[done:end]]), text[end:], unclosed


class StrayQuotes:
    """Keeps two stray quotes from making one cell of all the rows between them."""

    def __init__(self, dialect: Dialect, first_row: int):
        self._dialect, self._first_row, self._width = dialect, first_row, len(dialect.names)
        mark = re.escape(dialect.delimiter)
        self._cell = re.compile(f'(?:( *"(?:[^"]|"")*+" *?)|([^{mark}]*)){mark}')
        self._said: set[str] = set()

    def rewrite(self, chunk: Chunk, text: bytes, index: int) -> bytes:
        """The lines of `text` as one row or as several. Any doubt goes into the chunk's notes."""
        first = chunk.first + index
        if first < self._first_row:
            return on_one_line(text)
        lines, delimiter = text.decode().split("\n")[:-1], self._dialect.delimiter
        rows = [self._cells(line) for line in lines]
        span = f"a quote runs over lines {first} to {first + len(lines) - 1}"
        filled = [row for row, line in zip(rows, lines, strict=True) if line.strip()]
        if self._are_rows(filled):
            self._say_once(chunk, first, span, "which are whole rows, so such quotes are read as plain text")
            return "".join(delimiter.join(row) + "\n" for row in rows).encode()
        if len(split_cells(" ".join(lines), delimiter, quoting=True)) != self._width:
            chunk.notes.append((first, f"{span}; " + NO_QUOTING))
        elif sum(len(row) >= self._width for row in filled) > 1:
            self._say_once(chunk, first, span, "which may be rows, but such lines are read as one; " + NO_QUOTING)
        return on_one_line(text)

    def _cells(self, line: str) -> list[str]:
        """The cells of a line taken alone, each with any stray quote escaped."""
        line = " ".join(line.split()) if self._dialect.delimiter == " " else line
        return [
            quoted or ('"' + bare.replace('"', '""') + '"' if '"' in bare else bare)
            for quoted, bare in self._cell.findall(line + self._dialect.delimiter)
        ]

    def _are_rows(self, rows: list[list[str]]) -> bool:
        """One row of several lines has its numbers once, so they fill at most half of the lines' places for them."""
        whole, numeric = [row for row in rows if len(row) == self._width], self._dialect.numeric
        if not numeric:
            return len(whole) == len(rows) > 2
        values = sum(is_value(row[j].strip('" ')) for row in whole for j in numeric if j < self._width)
        return len(rows[0]) == len(rows[-1]) == self._width and 2 * values > len(rows) * len(numeric)

    def _say_once(self, chunk: Chunk, line: int, span: str, verdict: str) -> None:
        if verdict not in self._said:
            self._said.add(verdict)
            chunk.notes.append((line, f"{span}, " + verdict))
