"""Tables for LaTeX, which fit a page."""

import itertools
import re
import textwrap
from collections.abc import Sequence

from oeuvre_fast._display.tables import Cell, TextTable, printable

# What a plain article's page holds in footnote size.
PAGE_LETTERS, _PAGE_LINES = 80, 48
_LETTER, _GAP, _LONGEST_NAME = 0.52, 2, 24  # in ems; then in letters, between columns and in a line of a row's name
_TITLE_LINES = 2  # with its rule
_BREAK = re.compile(r" |(?<=\()(?!\))")  # where a name may wrap: at a space, or after a bracket that holds something
_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}  # a row's \\ would take these for its own arguments
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        "'": r"\textquotesingle{}",
        '"': r"\texttt{\char34}",
        "±": r"$\pm$",
        "†": r"$^\dagger$",
    }
)


class Bold(str):
    """A cell to set in bold."""


def as_latex(parts: Sequence[TextTable], notes: Sequence[str] = ()) -> str:
    """Tabulars for booktabs, of tables that share their headings. Each row is a name, and then numbers.

    There is one, unless it would be too wide or too tall for a page. Long names are wrapped.
    """
    headings, widths, groups = parts[0].headings, column_widths(parts), [[0]]
    for i in range(1, len(headings)):
        if len(groups[-1]) > 1 and sum(widths[k] for k in (*groups[-1], i)) > PAGE_LETTERS:
            groups.append([0])
        groups[-1].append(i)

    def line(row: Sequence[Cell], columns: list[int]) -> str:
        return " & ".join(_cell(row[i], widths[i] - _GAP) for i in columns) + r" \\"

    tabulars = []
    for columns, page in itertools.product(groups, _pages(parts, widths[0] - _GAP)):
        lines = [rf"\noindent\begin{{tabular}}{{@{{}}{'l' * len(columns)}@{{}}}}", r"\toprule", line(headings, columns)]
        for title, rows in page:
            lines.append(r"\midrule")
            if title:
                lines.append(rf"\multicolumn{{{len(columns)}}}{{@{{}}l}}{{\itshape {_escaped(title)}}} \\")
            lines += [line(row, columns) for row in rows]
        tabulars.append("\n".join([*lines, r"\bottomrule", r"\end{tabular}\par\smallskip"]))
    below = " ".join(map(_escaped, notes))
    return "\n".join([r"{\footnotesize\setlength{\tabcolsep}{4pt}", *tabulars, rf"\raggedright {below}\par}}", ""])


def _pages(parts: Sequence[TextTable], letters: int) -> list[list[tuple[str, list[Sequence[Cell]]]]]:
    """The titles and rows on each. A part is cut only if it is taller than a page. Names wrap at `letters`."""
    pages: list[list[tuple[str, list[Sequence[Cell]]]]] = []
    room = 0
    for part in parts:
        heights = [len(textwrap.wrap(_BREAK.sub(" ", str(row[0])), max(1, letters))) or 1 for row in part.rows]
        for i, (row, height) in enumerate(zip(part.rows, heights, strict=True)):
            is_full = room < (height if i else _TITLE_LINES + sum(heights))
            if is_full:
                pages.append([])
                room = _PAGE_LINES
            if is_full or not i:
                pages[-1].append((part.title, []))
                room -= _TITLE_LINES
            pages[-1][-1][1].append(row)
            room -= height
    return pages


def column_widths(parts: Sequence[TextTable]) -> list[int]:
    """The letters that each column takes. Headings and the rows' names may wrap, but numbers may not."""
    widths = []
    for i, heading in enumerate(parts[0].headings):
        cells = [str(row[i]) for part in parts for row in part.rows]
        words, longest = _BREAK.split(heading), max(map(len, cells), default=0)
        if i == 0:
            words, longest = words + _BREAK.split(" ".join(cells)), min(longest, _LONGEST_NAME)
        widths.append(max(longest, *map(len, words)) + _GAP)
    return widths


def _cell(cell: Cell, letters: int) -> str:
    text = re.sub(r"^-(?=\d)", "$-$", _escaped(cell))
    if len(cell) > letters:
        breakable = re.sub(r"\((?!\))", r"(\\hspace{0pt}", text)
        return rf"\parbox[t]{{{letters * _LETTER:.1f}em}}{{\raggedright {breakable}\strut}}"
    return rf"\textbf{{{text}}}" if isinstance(cell, Bold) else text


def _escaped(cell: Cell) -> str:
    escaped = printable(str(cell)).translate(_ESCAPES)
    escaped = re.sub(r"(?<=\w)\\textquotesingle\{\}(?=\w)", "'", escaped)  # within a word, it is an apostrophe
    return re.sub("-(?=-)", "-{}", escaped)  # two hyphens would make a dash
