"""A study's summary for people, as plain text, Markdown or LaTeX."""

import itertools
import math
import re
from collections.abc import Iterator, Sequence

import pyarrow as pa

from oeuvre_fast._display.latex import PAGE_LETTERS, Bold, as_latex, column_widths
from oeuvre_fast._display.tables import TextTable, as_markdown, as_text
from oeuvre_fast.studies._measures import FINDINGS
from oeuvre_fast.studies._plan import TUNED
from oeuvre_fast.studies._tables import SLOPES, TableRow

HEADINGS = {
    "rmse": "RMSE",
    "second_half": "second half",
    "rmse_ratio": "RMSE ratio",
    "second_half_ratio": "second half's ratio",
    "mae": "MAE",
    "bias": "bias",
    "coverage": "coverage",
    "width": "width",
    "anytime_miss": "ever wrong",
    "anytime_width": "all-steps width",
    "breached": "breached",
    "false_alarm": "false alarm",
    "detected": "detected",
    "delay": "delay",
    "error_slope": "slope",
    "theory_slope": "in theory",
}
LABELS = HEADINGS | {  # where each stands alone
    "second_half": "RMSE in the second half",
    "second_half_ratio": "RMSE ratio in the second half",
    "true_loss": "true loss",
    "width": "interval width",
    "delay": "delay, in steps",
    "theory_slope": "slope in theory",
}
SHARES = "coverage", "anytime_miss", "false_alarm", "detected"
EDGE = "†"
EDGE_NOTE = f"{EDGE} At the edge of its grid."

_OF_LATE = {"second_half": "rmse", "second_half_ratio": "rmse_ratio"}  # and their columns in the second half's table
_USUAL = "rmse", "second_half", "bias", "coverage", "width", *FINDINGS
_FORMATS = {"width": ".3g", "anytime_width": ".3g", "rmse_ratio": ".2f", "breached": ",", "theory_slope": ".2f"}
_FORMATS |= dict.fromkeys(SHARES, ".1%")
_NOTES = {
    "rmse_ratio": "A ratio is to the best tuned estimator.",
    "error_slope": "Slope: of log RMSE against log step, from the run's second tenth to its second half.",
    "anytime_miss": "Ever wrong: the share of runs in which the {level} all-steps interval missed at any step.",
    "anytime_width": "All-steps width is at the last step.",
    "breached": "Breached: how many runs broke the stated stability bound.",
    "false_alarm": "A false alarm is an alert before the stream first changes.",
    "delay": "Delay is in steps, over the runs that detected the change and had no false alarm.",
}


class Report:
    """A row for each estimator, or in LaTeX a column, for each stream and learner; and notes on them all."""

    def __init__(self, summary: pa.Table, second_half: pa.Table, level: float, columns: Sequence[str] | None) -> None:
        self._columns, self._level, self._is_usual = _checked_columns(columns, summary), level, columns is None
        self._is_by_span = "rmse_ratio_se" in summary.column_names  # as it is since format 3
        pairs = zip(summary.to_pylist(), second_half.to_pylist(), strict=True)
        self._rows = [row | {"late": late} for row, late in pairs]
        self._cells = {cell: list(rows) for cell, rows in itertools.groupby(self._rows, _cell_of)}

    def text(self) -> str:
        notes = self._notes(self._columns, "± is one standard error.")
        return "\n\n".join([*map(as_text, self._parts().values()), "\n".join(notes)])

    def markdown(self) -> str:
        parts, headings = self._parts(), ["estimator", *(HEADINGS[name] for name in self._columns)]
        rows = [[*cell, *row] for cell, part in parts.items() for row in part.rows or [[""] * len(headings)]]
        table = TextTable(["stream", "learner", "runs", *headings], rows)
        return as_markdown(table, self._notes(self._columns, "± is one standard error."))

    def latex(self) -> str:
        columns = [name for name in self._columns if not (self._is_usual and name in ("bias", "width"))]
        shared, labels = short_names([cell[:2] for cell in self._cells])
        parts, errors = self._blocks(columns, labels, is_brief=False), "± is one standard error."
        if sum(column_widths(parts)) > PAGE_LETTERS:
            parts = self._blocks(columns, labels, is_brief=True)
            errors = "In brackets is one standard error, in the last digits."
        counts = [runs for *_, runs in self._cells]
        usual = max(counts, key=counts.count)
        others = [f"For {label}: {runs}." for label, runs in zip(labels, counts, strict=True) if runs != usual]
        notes = self._notes(columns, f"The best of a row is bold. {errors}")
        return as_latex(parts, [f"{shared}{': ' * bool(shared)}{usual}.", *others, *notes, *self._settings(columns)])

    def _parts(self) -> dict[tuple[str, str, str], TextTable]:
        headings, parts = ["estimator", *(HEADINGS[name] for name in self._columns)], {}
        for (stream, learner, runs), cell in self._cells.items():
            rows = [[_estimator(row), *(_with_choice(row, name) for name in self._columns)] for row in cell]
            title = f"{learner} on {stream}: {runs}"
            parts[stream, learner, runs] = TextTable(headings, rows if cell[0]["runs"] else [], title)
        return parts

    def _blocks(self, columns: Sequence[str], labels: list[str], is_brief: bool) -> list[TextTable]:
        """One for each measure, with a row for each cell. A lone cell has one, with a row for each measure."""
        headings = ["", *dict.fromkeys(map(starred, self._rows))]

        def line(label: str, cell: list[TableRow], name: str) -> list[str]:
            texts = {starred(row): _measure(row, name, is_brief) for row in cell}
            faults = {starred(row): fault for row in cell if (fault := self._fault(row, name)) is not None}
            best = [one for one, fault in faults.items() if fault == min(faults.values()) and len(faults) > 1]
            return [label, *(Bold(texts[one]) if one in best else texts.get(one, "") for one in headings[1:])]

        cells = list(self._cells.values())
        if len(cells) == 1:
            return [TextTable(headings, [line(HEADINGS[name], cells[0], name) for name in columns])]
        swept = {re.sub(r"=[^,;]*", "", label) for label in labels}
        if len(swept) == 1 and "(" not in "".join(labels):  # the settings are named once, above their values
            headings[0], labels = swept.pop(), [re.sub(r"\w+=", "", label) for label in labels]
        named = list(zip(labels, cells, strict=True))
        return [TextTable(headings, [line(*one, name) for one in named], LABELS[name]) for name in columns]

    def _fault(self, row: TableRow, name: str) -> float | None:
        """How far the measure is from the ideal."""
        row, name = _source(row, name)
        if row[name] is None or name in SLOPES:
            return None
        return abs(row[name] - {"coverage": self._level, "detected": 1}.get(name, 0))

    def _settings(self, columns: Sequence[str]) -> Iterator[str]:
        """What each tuned estimator chose, for a table that has no room for that."""
        for name in dict.fromkeys(starred(row) for row in self._rows if row["hindsight"] and row["runs"]):
            rows = [row for row in self._rows if starred(row) == name and row["runs"]]
            late = f"; in the second half, {choices([row['late'] for row in rows])}" * bool(_OF_LATE.keys() & columns)
            varies = len({(row["setting"], row["late"]["setting"]) for row in rows}) > 1
            yield f"{name} chose{', row by row,' * varies} {choices(rows)}{late}."

    def _notes(self, columns: Sequence[str], first: str) -> list[str]:
        notes, percent = [first], f"{100 * self._level:g}%"
        if {"coverage", "width"} & set(columns):
            notes[0] += f" Coverage and width are of {percent} intervals."
        if self._is_by_span and {"rmse", "rmse_ratio"} & set(columns):
            notes.append("RMSE is over every step after any burn-in, so a run's first, large errors weigh most.")
        notes += [_NOTES[name].format(level=percent) for name in columns if name in _NOTES]
        if tuned := [row for row in self._rows if row["hindsight"]]:
            is_late = bool(_OF_LATE.keys() & columns)
            afresh = ", and afresh for the second half" * is_late
            notes.append(f"* Tuned with hindsight, on the true loss of these runs{afresh}.")
            if any(row.get("at_edge") or (is_late and row["late"].get("at_edge")) for row in tuned):
                notes.append(EDGE_NOTE)
        return notes


def _checked_columns(columns: Sequence[str] | None, summary: pa.Table) -> Sequence[str]:
    known = [name for name in HEADINGS if name in (*_OF_LATE, *summary.column_names)]
    if columns is None:
        empty = [name for name in summary.column_names if summary[name].null_count == len(summary)]
        columns = [name for name in _USUAL if name in known and name not in empty]
    columns = [columns] if isinstance(columns, str) else columns
    if unknown := [name for name in columns if name not in known]:
        raise ValueError(f"columns must be among {', '.join(known)}; got {unknown[0]!r}")
    return columns


def _cell_of(row: TableRow) -> tuple[str, str, str]:
    runs = f"{row['runs']:,} run{'s' * (row['runs'] != 1)}"
    if row["diverged"]:
        runs += f", and {row['diverged']:,} that diverged, which are left out"
    return row["stream"], row["learner"], runs


def _estimator(row: TableRow) -> str:
    if not row["hindsight"]:
        return row["estimator"]
    name = row["estimator"].replace(TUNED, "")
    shown = row["setting"] if row["setting"].startswith(f"{name}(") else f"{name}: {row['setting']}"
    return f"{shown}*{EDGE * row.get('at_edge', False)}"


def starred(row: TableRow) -> str:
    """An estimator's name, with a star if it is tuned."""
    return row["estimator"].replace(TUNED, "") + "*" * row["hindsight"]


def short_names(cells: Sequence[tuple[str, ...]]) -> tuple[str, list[str]]:
    """What the names of these streams and learners all begin with, and for each pair the rest."""
    shared, rests = [], []
    for names in zip(*cells, strict=True):
        pieces = [re.split(r", (?=\w+=[^()]*(?:\(|$))", name) for name in names]  # before each swept value
        alike = [len(set(same_place)) == 1 for same_place in zip(*pieces, strict=False)]
        count = len(alike) if len(set(names)) == 1 else [*alike[:-1], False].index(False)  # no rest is left empty
        shared.append(", ".join(pieces[0][:count]))
        rests.append([", ".join(own[count:]) for own in pieces])
    return " on ".join(filter(None, shared[::-1])), ["; ".join(filter(None, pair)) for pair in zip(*rests, strict=True)]


def _source(row: TableRow, name: str) -> tuple[TableRow, str]:
    """The row and the column that hold it."""
    return (row["late"], _OF_LATE[name]) if name in _OF_LATE else (row, name)


def _with_choice(row: TableRow, name: str) -> str:
    differs = name == "second_half" and row["late"]["setting"] != row["setting"]
    return _measure(row, name) + f" ({choice(row['late'])})" * differs


def _measure(row: TableRow, name: str, is_brief: bool = False) -> str:
    row, name = _source(row, name)
    if row[name] is None:
        return ""
    if name in _FORMATS and not (name == "rmse_ratio" and row.get("rmse_ratio_se")):
        return format(row[name], _FORMATS[name])
    return re.sub(r" ± [0.]*(\d+)$", r"(\1)", plus_minus(row, name)) if is_brief else plus_minus(row, name)


def choices(series: list[TableRow]) -> str:
    """What a tuned estimator chose in each of these rows, as "size=50, 100", or once if it never changed."""
    chosen = [choice(row) for row in series]
    if len(set(chosen)) == 1:
        return chosen[0]
    if chosen[0].count("=") > 1:
        return "; ".join(chosen)
    return ", ".join([chosen[0], *(one.partition("=")[2] for one in chosen[1:])])


def choice(row: TableRow) -> str:
    """The arguments that a tuned estimator chose, marked if they are at the edge of its grid."""
    return row["setting"].partition("(")[2].removesuffix(")") + EDGE * row.get("at_edge", False)


def plus_minus(row: TableRow, measure: str) -> str:
    """A measure and its standard error, to three figures or as far as the error's first."""
    value, error = row[measure], row[f"{measure}_se"]
    if value is None:
        return "NaN"
    if not error or not 1e-5 < max(abs(value), error) < 1e6:
        return f"{value:.3g}" if error is None else f"{value:.3g} ± {error:.1g}"
    exponent = math.floor(math.log10(max(abs(value), error)))
    decimals = max(0, min(3 - exponent, max(1 - exponent, -math.floor(math.log10(error)))))
    return f"{value:.{decimals}f} ± {max(error, 10.0**-decimals):.{decimals}f}"
