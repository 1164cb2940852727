"""Tables for LaTeX, which fit a page."""

import itertools
import math
import re
from collections.abc import Sequence

from oeuvre_fast._display.tables import Cell, TextTable, printable

# What a plain article's page holds in footnote size.
PAGE_LETTERS, _PAGE_LINES = 84, 48
_LETTER, _GAP, _LONGEST_NAME = 0.52, 2, 24  # in ems; then in letters, between columns and in a line of a row's name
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

    pages: list[list[tuple[str, Sequence[Sequence[Cell]]]]] = [[]]
    room = _PAGE_LINES
    for part in parts:
        for first in range(0, max(1, len(part.rows)), _PAGE_LINES):
            rows = part.rows[first : first + _PAGE_LINES]
            tall = 2 + sum(math.ceil(len(row[0]) / widths[0]) or 1 for row in rows)
            if tall > room and pages[-1]:
                pages.append([])
                room = _PAGE_LINES
            pages[-1].append((part.title, rows))
            room -= tall

    tabulars = []
    for columns, page in itertools.product(groups, pages):
        lines = [rf"\noindent\begin{{tabular}}{{@{{}}{'l' * len(columns)}@{{}}}}", r"\toprule", line(headings, columns)]
        for title, rows in page:
            shown = _cell(title, PAGE_LETTERS - _GAP)
            lines += [r"\midrule", rf"\multicolumn{{{len(columns)}}}{{@{{}}l}}{{\itshape {shown}}} \\"][
                : 1 + bool(title)
            ]
            lines += [line(row, columns) for row in rows]
        tabulars.append("\n".join([*lines, r"\bottomrule", r"\end{tabular}\par\smallskip"]))
    below = " ".join(map(_escaped, notes))
    return "\n".join([r"{\footnotesize\setlength{\tabcolsep}{4pt}", *tabulars, rf"\noindent {below}\par}}", ""])


def column_widths(parts: Sequence[TextTable]) -> list[int]:
    """The letters that each column takes. Its heading and the rows' names may be broken after a space or a bracket."""
    widths = []
    for i, heading in enumerate(parts[0].headings):
        cells = [str(row[i]) for part in parts for row in part.rows]
        longest = max(map(len, cells), default=0)
        words = re.split(r" |(?<=\()(?!\))", " ".join([heading, *cells * (not i)]))
        widths.append(max(*map(len, words), longest if i else min(longest, _LONGEST_NAME)) + _GAP)
    return widths


def _cell(cell: Cell, letters: int) -> str:
    text = re.sub(r"^-(?=\d)", "$-$", _escaped(cell))
    if len(cell) > letters:
        breakable = re.sub(r"\((?!\))", r"(\\hspace{0pt}", text)
        return rf"\parbox[t]{{{letters * _LETTER:.1f}em}}{{\raggedright {breakable}\strut}}"
    return rf"\textbf{{{text}}}" if isinstance(cell, Bold) else text


def _escaped(cell: Cell) -> str:
    escaped = printable(str(cell)).translate(_ESCAPES)
    return re.sub("-(?=-)", "-{}", escaped)  # two hyphens would make a dash
