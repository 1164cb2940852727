"""Rows that run over several lines inside quotes, and stray quotes that only seem to make such rows."""

import re
from collections.abc import Callable

import numpy as np

from oeuvre_fast.encoding._arrow import line_ends, matches, split_lines
from oeuvre_fast.encoding._errors import option
from oeuvre_fast.io import _limits as limits
from oeuvre_fast.io._layout import Layout, is_value, split_cells
from oeuvre_fast.io._text import Chunk

NO_QUOTING = f"if the file has no quoting, use {option('quoting', False)}"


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
        opened = np.flatnonzero(matches(split_lines(text), self._open)).tolist() if b'"' in text else []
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
            elif row := self._row.match(text, start, limit):
                lines = row[0]
                roomy = lines.count(self._mark) >= self._marks_in_two_rows
                parts += [text[done:start], rewrite(lines, index) if roomy else on_one_line(lines)]
                done = start + len(lines)
            else:
                tried = reached.end() if (reached := self._unfinished.match(text, start, limit)) else start
                if not final and tried == len(text) < limit:
                    end = start
                    break
                unclosed.append(index)
        return b"".join([*parts, text[done:end]]), text[end:], unclosed


class StrayQuotes:
    """Keeps two stray quotes from making one cell of all the rows between them."""

    def __init__(self, layout: Layout, first_row: int):
        self._layout, self._first_row, self._width = layout, first_row, len(layout.names)
        mark = re.escape(layout.delimiter)
        self._cell = re.compile(f'(?:( *"(?:[^"]|"")*+" *?)|([^{mark}]*)){mark}')
        self._said: set[str] = set()

    def rewrite(self, chunk: Chunk, text: bytes, index: int) -> bytes:
        """The lines of `text` as one row or as several. Any doubt goes into the chunk's notes."""
        first = chunk.first + index
        if first < self._first_row:
            return on_one_line(text)
        lines, delimiter = text.decode().split("\n")[:-1], self._layout.delimiter
        rows = [self._cells(line) for line in lines]
        span = f"a quote runs over lines {first} to {first + len(lines) - 1}"
        filled = [row for row, line in zip(rows, lines, strict=True) if line.strip()]
        if self._are_rows(filled):
            self._say_once(chunk, first, span, "which are whole rows, so such quotes are read as plain text")
            return "".join(delimiter.join(row) + "\n" for row in rows).encode()
        if len(split_cells(" ".join(lines), delimiter, quoting=True)) != self._width:
            chunk.notes.append((first, f"{span}; {NO_QUOTING}"))
        elif sum(len(row) >= self._width for row in filled) > 1:
            self._say_once(chunk, first, span, f"which may be rows, but such lines are read as one; {NO_QUOTING}")
        return on_one_line(text)

    def _cells(self, line: str) -> list[str]:
        """The cells of a line taken alone, each with any stray quote escaped."""
        line = " ".join(line.split()) if self._layout.delimiter == " " else line
        return [
            quoted or ('"' + bare.replace('"', '""') + '"' if '"' in bare else bare)
            for quoted, bare in self._cell.findall(line + self._layout.delimiter)
        ]

    def _are_rows(self, rows: list[list[str]]) -> bool:
        """One row of several lines has its numbers once, so they fill at most half of the lines' places for them."""
        whole, numeric = [row for row in rows if len(row) == self._width], self._layout.numeric
        if not numeric:
            return len(whole) == len(rows) > 2
        values = sum(is_value(row[j].strip('" ')) for row in whole for j in numeric if j < self._width)
        return len(rows[0]) == len(rows[-1]) == self._width and 2 * values > len(rows) * len(numeric)

    def _say_once(self, chunk: Chunk, line: int, span: str, verdict: str) -> None:
        if verdict not in self._said:
            self._said.add(verdict)
            chunk.notes.append((line, f"{span}, {verdict}"))
