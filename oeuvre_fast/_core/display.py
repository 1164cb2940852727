"""Short tables in HTML, which notebooks show."""

import html
import math
from collections.abc import Sequence

_MOST_ROWS, _MOST_CHARACTERS = 12, 100


def html_table(title: str, rows: Sequence[Sequence[str]], header: Sequence[str] = ()) -> str:
    """The first rows, and a count of the others. All text is escaped, and long text is cut."""
    lines = [_row("th", header)] if header else []
    lines += [_row("td", row) for row in rows[:_MOST_ROWS]]
    if len(rows) > _MOST_ROWS:
        lines.append(f"<tr>{_cell('td', f'and {len(rows) - _MOST_ROWS:,} more', len(rows[0]))}</tr>")
    caption = f'<caption style="caption-side:top;text-align:left;font-weight:bold">{_escaped(title)}</caption>'
    # These classes keep Jupyter from reading a user's dollar signs as maths.
    return f'<table class="tex2jax_ignore mathjax_ignore">{caption}{"".join(lines)}</table>'


def shortened(text: str, most: int) -> str:
    """On one line, and without its middle if it is too long: names often differ only at the end."""
    text = text if text.isprintable() else repr(text)
    return text if len(text) <= most else f"{text[: most // 2]}…{text[most // 2 + 1 - most :]}"


def with_interval(value: float, lower: float | None = None, upper: float | None = None) -> str:
    """An estimate, and its 95% interval if it has one."""
    if lower is None or upper is None:
        return f"{value:.4g}"
    span = f"{lower:.4g} to {upper:.4g}" if math.isfinite(upper - lower) else "not known yet"
    return f"{value:.4g} (95% interval {span})"


def _row(tag: str, cells: Sequence[str]) -> str:
    return f"<tr>{''.join(_cell(tag, text) for text in cells)}</tr>"


def _cell(tag: str, text: str, columns: int = 1) -> str:
    span = f' colspan="{columns}"' if columns > 1 else ""
    return f'<{tag}{span} style="text-align:left">{_escaped(text)}</{tag}>'


def _escaped(text: str) -> str:
    return html.escape(shortened(text, _MOST_CHARACTERS))
