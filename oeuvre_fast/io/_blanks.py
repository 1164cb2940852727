"""Lines of a delimited file that hold no value. Those that stand for a row are reported, unless no row follows."""

import numpy as np

from oeuvre_fast.encoding._arrow import matches, select, split_lines
from oeuvre_fast.encoding._blocks import EmptyRows
from oeuvre_fast.io._layout import Layout
from oeuvre_fast.io._text import Chunk

_SPACE = " \t\n\x00\x1a\xa0\ufeff"
_NO_LINE = 0


class Blanks:
    def __init__(self, layout: Layout, first_row: int):
        marks = layout.delimiter + '"' * layout.quoting
        self._first_row = first_row
        self._bytes = (marks + _SPACE).encode()
        self._blank = f"^{_any_of(marks + _SPACE)}*$"
        # With several columns, a line with no separator is only spacing.
        self._row = "\n" if len(layout.names) == 1 else _any_of(layout.delimiter.strip(" ") + '"')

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
