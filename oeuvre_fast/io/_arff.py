"""ARFF, as Weka and MOA write it. Rows that are not plain CSV are written again as that, and Arrow parses them all."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

import numpy as np
import pyarrow as pa

from oeuvre_fast._inputs.arrow import count_lines, distinct, line_ends, select, texts
from oeuvre_fast.encoding._cells import fold, tidy
from oeuvre_fast.encoding._errors import quote
from oeuvre_fast.encoding._limits import rows_per_piece
from oeuvre_fast.encoding._rows import Hints, RawBlock, check_width, distinct_names
from oeuvre_fast.io._delimited import Splitter
from oeuvre_fast.io._pieces import Chunk, Piece
from oeuvre_fast.io._source import Source

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
# As in Weka, commas and white space both separate. An unclosed quote matches alone.
_TOKEN = re.compile(rf"""{_QUOTED}|%.*|[^\s,{{}}%'"][^\s,{{}}%]*|[{{}}'"]""")
_ESCAPE = re.compile(r"\\(u(?![dD][89a-fA-F])[0-9a-fA-F]{4}|.)")  # UTF-8 cannot hold a surrogate
_CONTROLS = {"n": "\n", "r": "\r", "t": "\t"}

# Java's letters for the parts of a date, as `strptime` has them.
_DATE_PARTS = {"yyyy": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "EEEE": "%A", "EEE": "%a", "SSS": "%f"}
_DATE_PARTS |= {"y": "%Y", "M": "%m", "d": "%d", "D": "%j", "H": "%H", "h": "%I", "m": "%M", "s": "%S", "a": "%p"}
_DATE_PARTS |= {"E": "%a", "Z": "%z", "X": "%z"}

_NOT_PLAIN = b'"', b"\\", b"%", b"{", b"}", b"\t", b",,", b"\n,", b"\n\n"
_PLAIN_ROWS = re.compile(rb"(?:(?:'[^'\n]*+'|[^ ',\n]*+)[,\n])*+")


@dataclass(frozen=True)
class Attribute:
    name: str
    kind: str | None = None  # "number" or "category". Strings and dates are typed by their look, as in CSV.
    values: dict[str, None] | None = None
    date_format: str | None = None
    zero: str = "?"  # the value where a sparse row gives none

    def read(self, text: str) -> str:
        """A nominal value or a date as a cell, or ValueError if it is not as declared."""
        if text in ("?", ""):
            return ""
        if self.date_format:
            try:
                return datetime.strptime(text, self.date_format).isoformat()
            except ValueError:
                raise ValueError(f"{quote(text)} is not a date in the format declared for {quote(self.name)}") from None
        if self.values is not None and text not in self.values:
            raise ValueError(f"{quote(text)} is not among the values declared for {quote(self.name)}")
        return text


def tokens(line: str) -> list[str]:
    """The words, braces and quoted texts before any comment. Quotes are left on, so that '{' is not a brace."""
    found = _TOKEN.findall(line)
    if "'" in found or '"' in found:
        raise ValueError("a quote is opened and not closed")
    return found[:-1] if found and found[-1].startswith("%") else found


def unquoted(token: str) -> str:
    return _ESCAPE.sub(_unescaped, token[1:-1]) if token[0] in "'\"" else token


def _unescaped(escape: re.Match[str]) -> str:
    code = escape[1]
    return chr(int(code[1:], 16)) if code[1:] else _CONTROLS.get(code, code)


def attribute(words: list[str]) -> Attribute:
    """What the tokens after `@attribute` declare."""
    if len(words) < 2:
        raise ValueError("an attribute needs a name and a type")
    name, kind, rest = tidy(unquoted(words[0])), words[1].lower(), [unquoted(word) for word in words[2:]]
    if kind in ("numeric", "real", "integer"):
        return Attribute(name, "number", zero="0")
    if kind == "{" and words[-1] == "}":
        return Attribute(name, "category", dict.fromkeys(rest[:-1]), zero=rest[0] if rest[1:] else "?")
    if kind == "string":
        return Attribute(name)
    if kind == "date":
        return Attribute(name, date_format=_date_format(" ".join(rest)))
    if kind == "relational":
        raise ValueError(f"{quote(name)} is a relational attribute, which cannot be read; give each row its own line")
    raise ValueError(
        f"the type of {quote(name)} is not numeric, string, date or a list of values in braces; "
        "a name with spaces needs quotes"
    )


def _date_format(java: str) -> str | None:
    """None for ISO dates and for times of day, which are read as they stand."""
    if java.startswith("yyyy-MM-dd") or not set(re.sub("'.*?'", "", java)) & set("yMd"):
        return None

    def translated(part: re.Match[str]) -> str:
        if not part[1]:
            return part[0].strip("'").replace("%", "%%")
        if directive := _DATE_PARTS.get(part[0]) or _DATE_PARTS.get(part[1]):
            return directive
        raise ValueError(f"{quote(part[0])} in a date's format cannot be read; declare the attribute as a string")

    return re.sub(r"([A-Za-z])\1*|'.*?'|%", translated, java)


def arff_pieces(source: Source, chunks: Iterator[Chunk]) -> Iterator[Piece | None]:
    attributes: list[Attribute] = []
    held: list[Chunk] = []  # the header is part of a piece, so that a resumed run notices a change in it
    parser = None
    for chunk in chunks:
        held += [chunk] if chunk.text else []
        if not parser and (data_line := _declare(source, chunk, attributes)):
            parser = _Parser(source, attributes, data_line + 1)
        if parser and held:
            for ready in held:
                yield from parser.pieces(ready)
            held = []
        else:
            yield None
    if held:
        raise source.error("the ARFF header does not end with a line that says @data")


def _declare(source: Source, chunk: Chunk, attributes: list[Attribute]) -> int | None:
    """Add the chunk's attributes, and return the number of the line that ends the header, if it is here."""
    for number, line in enumerate(chunk.text.decode().split("\n"), chunk.first):
        check_width(len(attributes), source)
        if line.lstrip().lower().startswith("@relation"):
            continue
        try:
            keyword, *words = tokens(line) or [""]
            if keyword.lower() == "@attribute":
                attributes.append(attribute(words))
            elif keyword.lower() == "@data" and attributes and not words:
                return number
            elif keyword:
                raise ValueError(f"an ARFF header has @relation, each @attribute and then @data, not {quote(line)}")
        except ValueError as error:
            raise source.error(str(error), number) from None
    return None


class _Parser:
    def __init__(self, source: Source, attributes: list[Attribute], first_row: int):
        self._attributes, self._first_row = attributes, first_row
        self._names = distinct_names([spec.name for spec in attributes], source)
        self._declared = {name: spec.kind for name, spec in zip(self._names, attributes, strict=True) if spec.kind}
        self._listed = {
            name: list(spec.values) for name, spec in zip(self._names, attributes, strict=True) if spec.values
        }
        self._zeros = [_quoted(spec.zero) for spec in attributes]
        self._worded = {fold(name) for name in self._names if self._declared.get(name) != "number"}
        self._splitter = Splitter(self._names, source, quote_char="'", newlines_in_values=True)

    def pieces(self, chunk: Chunk) -> Iterator[Piece | None]:
        while chunk.text:
            end = len(chunk.text)
            if b"{" in chunk.text:  # a few bytes of sparse rows can stand for very many cells
                most = max(self._first_row - chunk.first, 0) + rows_per_piece(len(self._names))
                end = int(line_ends(chunk.text)[:most][-1])
            part, chunk = chunk.split(end)
            yield part.piece(self._parse)

    def _parse(self, chunk: Chunk, hints: Hints) -> RawBlock:
        text, lines = _rows_in(chunk, self._first_row)
        bad: dict[int, str] = {}
        # MOA ends each row with a comma.
        text, lines = (text.replace(b",\n", b"\n"), lines) if _is_plain(text) else self._as_plain(text, lines, bad)
        numeric = hints.numeric - self._worded if hints.decimal == "." else frozenset()
        table, misfits = self._splitter.split(text, len(lines), Hints(numeric))
        given = chunk.text.decode().split("\n") if misfits else []
        for line, count in zip(lines[list(misfits)].tolist(), misfits.values(), strict=True):
            cause = f"the line has {count:,} value{'s' * (count > 1)} where the header declares {len(self._names):,}"
            bad[line] = f"{cause}: {quote(given[line - chunk.first])}"
        lines = np.delete(lines, list(misfits))
        columns = [
            _as_declared(spec, column, lines, bad) for spec, column in zip(self._attributes, table.columns, strict=True)
        ]
        if bad:
            keep = ~np.isin(lines, list(bad))
            columns, lines = [select(column, keep) for column in columns], lines[keep]
        table = pa.RecordBatch.from_arrays(columns, self._names)
        return RawBlock(table, lines, bad, declared=self._declared, listed=self._listed, target=self._names[-1])

    def _as_plain(self, text: bytes, lines: np.ndarray, bad: dict[int, str]) -> tuple[bytes, np.ndarray]:
        rows = {}
        for number, line in zip(lines.tolist(), text.decode().split("\n"), strict=False):
            try:
                if words := tokens(line):
                    rows[number] = ",".join(self._cells(words)) + "\n"
            except ValueError as error:
                bad[number] = f"{error}: {quote(line)}"
        return "".join(rows.values()).encode(), np.array(list(rows), np.int64)

    def _cells(self, words: list[str]) -> list[str]:
        if "{" in words[1:]:
            raise ValueError("a weight in braces cannot be read, so make it an attribute")
        cells = [_quoted(unquoted(word)) if word[0] in "'\"" else word for word in words]
        if words[0] != "{":
            return cells
        indices, values, row = words[1:-1:2], cells[2:-1:2], list(self._zeros)
        if words[-1] != "}" or len(indices) != len(values) or not all(map(str.isdecimal, indices)):
            raise ValueError("the sparse row is not pairs of an index and a value, in braces")
        given = dict(zip(map(int, indices), values, strict=True))
        if len(given) < len(indices) or max(given, default=0) >= len(row):
            raise ValueError("an index in the sparse row is repeated, or is beyond the last attribute")
        for index, value in given.items():
            row[index] = value
        return row


def _quoted(value: str) -> str:
    return "'" + value.replace("'", "''") + "'"


def _is_plain(text: bytes) -> bool:
    if text[:1] in b",\n" or any(mark in text for mark in _NOT_PLAIN):
        return False
    return not (b"'" in text or b" " in text) or bool(_PLAIN_ROWS.fullmatch(text))


def _rows_in(chunk: Chunk, first_row: int) -> tuple[bytes, np.ndarray]:
    """The text and its line numbers, less the header and the blank lines at either end, which are usual."""
    header = max(min(first_row - 1, chunk.last) - chunk.first + 1, 0)
    data = chunk.text[line_ends(chunk.text)[header - 1] :] if header else chunk.text
    first = chunk.first + header + len(data) - len(data.lstrip(b"\n"))
    text = data.strip(b"\n") + b"\n"
    return text, np.arange(first, first + count_lines(text))


def _as_declared(spec: Attribute, column: pa.Array, lines: np.ndarray, bad: dict[int, str]) -> pa.Array:
    """Give dates in ISO form, and add to `bad` the lines whose value goes against the header."""
    if spec.values is None and not spec.date_format:
        return column
    coded = column.dictionary_encode()
    values, indices = distinct(coded)
    cells, causes = [], {}
    for index, text in enumerate(values.to_pylist()):
        try:
            cells.append(spec.read(text))
        except ValueError as error:
            cells.append("")
            causes[index] = str(error)
    for row in np.flatnonzero(np.isin(indices, list(causes))):
        bad.setdefault(int(lines[row]), causes[indices[row]])
    return texts(cells).take(coded.indices)
