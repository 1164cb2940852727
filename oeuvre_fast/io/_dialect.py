"""Find the separator, the header and the first row of a delimited file, from its first lines."""

import csv
import re
from collections import Counter
from dataclasses import dataclass

from oeuvre_fast.encoding._cells import days, fold, is_gap, is_number, number, tidy
from oeuvre_fast.encoding._errors import option, quote
from oeuvre_fast.encoding._fields import position
from oeuvre_fast.encoding._rows import check_width
from oeuvre_fast.io._options import Options
from oeuvre_fast.io._source import Source

HEAD_LINES = 200
HEAD_BYTES = 1 << 18
_DELIMITERS = "\t;|,"  # a comma is the likeliest to be inside a cell, so it loses ties
_OTHER_DELIMITER = re.compile("[\t|,]")
_LOOKED_AT = 32  # columns, from each end, that are enough to tell a header from a row

Row = tuple[int, list[str]]


@dataclass
class Dialect:
    delimiter: str
    names: list[str]  # empty where a column has no name
    header: bool
    start: int  # the number of lines before the first row, which may be an empty one
    headings: list[str]  # the header's lines, which may come again
    has_rows: bool
    notes: list[tuple[int, str]]
    numeric: list[int]  # columns in which the rows have numbers or dates
    quoting: bool
    padded: bool = False  # with semicolons, at the end of each line


def split_cells(line: str, delimiter: str, quoting: bool) -> list[str]:
    if delimiter == " ":
        line = line.replace("\t", " ").strip(" ")
    if '"' not in line or not quoting:
        return re.split(" +", line) if delimiter == " " else line.split(delimiter)
    try:
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    except csv.Error:  # a cell beyond the module's limit, which is global and so not ours to raise
        return [line]


def is_padded(lines: list[str], options: Options) -> bool:
    """Whether semicolons only end the lines, as a spreadsheet that took each line for one cell leaves them."""
    lines = [line.rstrip() for line in lines if line.strip("; ") and not line.startswith("#")]
    if options.delimiter == ";" or 2 * sum(line.endswith(";") for line in lines) < len(lines):
        return False
    lines = [line.rstrip(";") for line in lines]
    if any(";" in line and not _OTHER_DELIMITER.search(line) for line in lines):
        return False
    rows = [line for line in lines if ";" not in line and _OTHER_DELIMITER.search(line)]
    return 2 * len(rows) > len(lines) and not all(map(_is_comma_number, rows))


def find_delimiter(lines: list[str], options: Options, source: Source) -> str:
    if given := options.delimiter or ("\t" if options.format == "tsv" else None):
        return given
    if lines and (declared := re.fullmatch(r'"?sep=([\t -!#-~])"?', lines[0], re.IGNORECASE)):
        return declared[1]
    lines = [line for line in lines if line.strip()]
    lines = [line for line in lines if not line.startswith("#")] or lines
    if lines[1:] and not set(lines[0]) & set(_DELIMITERS) and all(map(_is_comma_number, lines[1:])):
        return ";"  # one column, with decimal commas
    wanted = _wanted(options)

    def score(delimiter: str) -> tuple[bool, float]:
        rows = [split_cells(line, delimiter, options.quoting) for line in lines if delimiter in line]
        widths = Counter(len(row) for row in rows if len(row) > 1)
        agree = max(widths.values(), default=0)
        named = any(len(row) > 1 and _holds(row, wanted) for row in rows[:20])
        return named, agree if named or 2 * agree > len(lines) else 0

    check_width(max((line.count(mark) for line in lines if '"' not in line for mark in _DELIMITERS), default=0), source)
    scores = {delimiter: score(delimiter) for delimiter in _DELIMITERS}
    best = max(scores, key=scores.__getitem__)
    if scores[best][1]:
        return best
    return " " if score(" ")[1] else ","


def find_dialect(lines: list[str], delimiter: str, options: Options, source: Source) -> Dialect:
    """`lines` are the file's first, less those that the user asked to skip."""
    rows = [(index, split_cells(line, delimiter, options.quoting)) for index, line in enumerate(lines)]
    rows = [(index, cells) for index, cells in rows if any(map(tidy, cells))]
    if rows and fold(lines[rows[0][0]]).strip('"').startswith("sep="):
        rows = rows[1:]
    if not rows:
        return Dialect(delimiter, [], False, len(lines), [], False, [], [], options.quoting)
    check_width(max(len(cells) for _, cells in rows), source)
    for _, cells in rows:
        if len(cells) > 1 and delimiter == " " and cells[0] == "#":  # as NumPy writes a header
            del cells[0]
    body = [cells for index, cells in rows if not lines[index].startswith("#")] or [rows[-1][1]]
    width = Counter(len(cells) for cells in reversed(body)).most_common(1)[0][0]
    full = [cells for cells in body if len(cells) == width]
    numeric = _numeric_columns(full[len(full) // 2 :])

    filled = max(sum(bool(cell.strip()) for cell in cells) for cells in full[-9:])

    at = _find_header(rows, width, filled, numeric, options)
    if at is None:
        names = [""] * width
        first = next(
            (k for k, (_, cells) in enumerate(rows) if not _is_title(cells, width, filled, numeric)), len(rows)
        )
        headings = []
    else:
        names = _fit_names(rows[at][1], [cells for _, cells in rows[at + 1 :]], width, lines[rows[-1][0]])
        first = at + 1
        while first < min(at + 3, len(rows) - 1) and _is_second_header(rows[first][1], width, numeric):
            first += 1
        headings = [lines[index] for index, _ in rows[at:first]]
    start = rows[first - 1][0] + 1 if at is not None else rows[first][0] if first < len(rows) else len(lines)
    passed = [index for k, (index, _) in enumerate(rows[:first]) if k != at]
    notes = []
    if passed:
        more = f" and {len(passed) - 1} more" if len(passed) > 1 else ""
        notes.append((passed[0], f"passed over {quote(lines[passed[0]])}{more}, as a title or a second header"))
    doubtful = not numeric or any(map(is_number, names))
    if at is not None and options.header is None and doubtful and not _holds(names, _wanted(options)):
        notes.append((rows[at][0], "took this line for the header; if it is a row, use " + option("header", False)))
    return Dialect(
        delimiter, names, at is not None, start, headings, first < len(rows), notes, numeric, options.quoting
    )


def _wanted(options: Options) -> set[str]:
    """Names that the header should hold, which is the surest way to find it."""
    return {fold(name) for name in options.headings if position(name) is None}


def _holds(cells: list[str], wanted: set[str]) -> bool:
    return bool(wanted) and not wanted.isdisjoint([fold(cells[0]).removeprefix("# "), *map(fold, cells)])


def _is_comma_number(line: str) -> bool:
    return " " not in line.strip() and number(line, ",") is not None


def is_value(cell: str) -> bool:
    return is_number(cell) or days(cell, "dmy") is not None or days(cell, "mdy") is not None


def _is_word(cell: str) -> bool:
    return not is_gap(cell) and not is_value(cell)


def _numeric_columns(rows: list[list[str]]) -> list[int]:
    rows = rows[-9:]
    width = len(rows[0])
    looked_at = [j for j in range(width) if min(j, width - 1 - j) < _LOOKED_AT]
    return [j for j in looked_at if sum(is_value(row[j]) for row in rows) > sum(_is_word(row[j]) for row in rows)]


def _is_title(cells: list[str], width: int, filled: int, numeric: list[int]) -> bool:
    is_comment = cells[0].startswith("#") and (len(cells) != width or 0 in numeric)
    return is_comment or _is_sparse_text(cells, filled)


def _is_sparse_text(cells: list[str], filled: int) -> bool:
    """A title, or a line such as "Exported,2024-01-31", above rows that have `filled` cells."""
    at = [j for j, cell in enumerate(cells) if cell.strip()]
    return (len(at) == 1 or at == [0, 1]) and 2 * len(at) <= filled and _is_word(cells[at[0]])


def _is_second_header(cells: list[str], width: int, numeric: list[int]) -> bool:
    """Such as a row of units: words where the rows have numbers, and no number at all."""
    if len(cells) != width:
        return False
    words = [cells[j] for j in numeric if _is_word(cells[j]) or cells[j] == "-"]
    others_blank = len(words) == sum(bool(cell.strip()) for cell in cells) and len(numeric) < width
    is_units = len(words) > 1 or any(others_blank or word[0] in "([" for word in words)
    return is_units and not any(map(is_value, cells))


def _find_header(rows: list[Row], width: int, filled: int, numeric: list[int], options: Options) -> int | None:
    if options.header is False:
        return None
    wanted = _wanted(options)
    for k in sorted(range(min(len(rows), 100)), key=lambda k: min(abs(len(rows[k][1]) - width), 2)):
        if _holds(rows[k][1], wanted):
            return k
    top = []  # lines as wide as the table, down to the first that is plainly a row
    for k, (_, cells) in enumerate(rows):
        if abs(len(cells) - width) > 1 or _is_sparse_text(cells, filled):
            continue
        top.append(k)
        if not numeric or any(is_value(cells[j]) for j in numeric if j < len(cells)):
            break
    if len(top) > 1:
        worded = [k for k in top[:-1] if any(_is_word(rows[k][1][j]) for j in numeric if j < len(rows[k][1]))]
        if worded:  # the fullest has the names; the others have groups or units
            return max(worded, key=lambda k: (len(rows[k][1]) == width, len(set(filter(None, rows[k][1])))))
    if not top:
        return 0 if options.header else None
    k, cells = top[0], [tidy(cell) for cell in rows[top[0]][1]]
    below = [other for _, other in rows[k + 1 :] if len(other) == len(cells)]
    counting = [cell for cell in cells if cell] == [str(j) for j in range(sum(map(bool, cells)))]
    if options.header or (counting and len(cells) > 2):  # pandas names columns 0, 1, 2...
        return k
    if numeric:
        words = sum(_is_word(cells[j]) for j in numeric if j < len(cells))
        mostly_words = 2 * words > len(numeric)
        return k if mostly_words or (words and cells[:2] == ["0", "1"] and len(set(cells)) == width) else None
    recurs = any(fold(cell) == fold(other[j]) for other in below for j, cell in enumerate(cells[:_LOOKED_AT]) if cell)
    return None if recurs or len(set(cells)) < len(cells) else k


def _fit_names(cells: list[str], below: list[list[str]], width: int, example: str) -> list[str]:
    names = [tidy(cell) for cell in cells]
    names[0] = names[0].removeprefix("# ")
    while len(names) > width and not names[-1]:
        names.pop()
    full = [row for row in below if len(row) == width]
    if len(names) == width - 1 and full:
        if not any(row[-1].strip() for row in full):
            return [*names, ""]
        # R leaves its row names out of the header. Anything less sure could be a stray separator, which shifts columns.
        firsts = [row[0].strip() for row in full]
        counting = len(full) > 3 and firsts == [str(k + 1) for k in range(len(full))]
        if counting or (example.startswith('"') and len(set(firsts)) == len(full) > 1):
            return ["", *names]
    return names
