"""`TextTable`, and its writers: for plain text, a terminal, HTML and Markdown."""

import html
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    from rich.table import Table
    from rich.text import Text

Cell: TypeAlias = "str | Text"  # the second is from `styled`, and only a terminal shows its style

_MOST_ROWS, _MOST_CHARACTERS = 12, 100  # in HTML, which is for a notebook
_MARKDOWN_SPECIALS = re.compile(r"[\\`*_\[\]<>|&$~]")


@dataclass(frozen=True)
class TextTable:
    """Rows of text, which each writer escapes. A Rich console prints it as it is."""

    headings: Sequence[str]  # HTML may do without
    rows: Sequence[Sequence[Cell]]
    title: str = ""
    right: Sequence[int] = ()  # the columns that a terminal or a page sets to the right

    def __rich__(self) -> "Table":
        from rich.table import Table

        table = Table(
            title=styled(self.title), title_justify="left", box=None, header_style="dim", padding=(0, 0, 0, 2)
        )
        for i, heading in enumerate(self.headings):
            table.add_column(styled(heading), justify="right" if i in self.right else "left", overflow="fold")
        for row in self.rows:
            table.add_row(*map(styled, row))
        return table


def as_text(table: TextTable) -> str:
    """Under a title, the rows are indented."""
    rows = [[printable(str(cell)) for cell in row] for row in (table.headings, *table.rows) if table.rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    return "\n  ".join([printable(table.title), *lines]) if table.title else "\n".join(lines)


def as_html(table: TextTable, most: int = _MOST_ROWS) -> str:
    """The first rows, and a count of the others. Long text is cut."""

    def cells(tag: str, row: Sequence[Cell]) -> list[str]:
        sides = ("right" if i in table.right else "left" for i in range(len(row)))
        return [_html(tag, cell, style=f"text-align:{side}") for cell, side in zip(row, sides, strict=True)]

    rows = [cells("th", table.headings)] if table.headings else []
    rows += [cells("td", row) for row in table.rows[:most]]
    if (more := len(table.rows) - most) > 0:
        rows.append([_html("td", f"and {more:,} more", f' colspan="{len(table.rows[0])}"')])
    caption = _html("caption", table.title, style="caption-side:top;text-align:left;font-weight:bold")
    body = "".join(f"<tr>{''.join(row)}</tr>" for row in rows)
    # These classes keep Jupyter from reading a user's dollar signs as maths.
    return f'<table class="tex2jax_ignore mathjax_ignore">{caption}{body}</table>'


def as_markdown(table: TextTable, notes: Sequence[str] = ()) -> str:
    """Markdown has no place for a title."""
    rows = table.headings, ["---"] * len(table.headings), *table.rows
    lines = "\n".join(f"| {' | '.join(map(_markdown, row))} |" for row in rows)
    return "\n\n".join([lines, *map(_markdown, notes)]) + "\n"


def _html(tag: str, cell: Cell, attributes: str = "", style: str = "text-align:left") -> str:
    return f'<{tag}{attributes} style="{style}">{html.escape(shortened(str(cell), _MOST_CHARACTERS))}</{tag}>'


def _markdown(cell: Cell) -> str:
    return _MARKDOWN_SPECIALS.sub(r"\\\g<0>", printable(str(cell)))


# What goes in a cell.


def styled(cell: Cell, style: str = "") -> "Text":
    """In one of Rich's styles, such as "bold green", over any that it has."""
    from rich.text import Text

    return Text.assemble(printable(cell) if isinstance(cell, str) else cell, style=style)


def printable(text: str) -> str:
    """Spell out control characters, which would break a line, and which a terminal would obey."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def shortened(text: str, most: int) -> str:
    """On one line, and without its middle if it is too long: names often differ only at the end."""
    text = printable(text)
    return text if len(text) <= most else f"{text[: most // 2]}…{text[most // 2 + 1 - most :]}"


def with_interval(value: float, lower: float | None = None, upper: float | None = None) -> str:
    """An estimate, and its 95% interval if it has one."""
    if lower is None or upper is None:
        return f"{value:.4g}"
    span = f"{lower:.4g} to {upper:.4g}" if math.isfinite(upper - lower) else "not known yet"
    return f"{value:.4g} (95% interval {span})"
