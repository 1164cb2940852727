"""A study's summary for people, as plain text, Markdown or LaTeX."""

import itertools
import math
from collections.abc import Sequence

import pyarrow as pa

from oeuvre_fast._display.tables import TextTable, as_latex, as_markdown, as_text
from oeuvre_fast.studies._measures import FINDINGS
from oeuvre_fast.studies._plan import TUNED
from oeuvre_fast.studies._tables import TableRow

HEADINGS = {
    "rmse": "RMSE",
    "second_half": "second half",
    "rmse_ratio": "RMSE ratio",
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
}
SHARES = "coverage", "anytime_miss", "false_alarm", "detected"
EDGE = "†"
EDGE_NOTE = f"{EDGE} At the edge of its grid."

_USUAL = "rmse", "second_half", "bias", "coverage", "width", *FINDINGS
_FORMATS = {"width": ".3g", "anytime_width": ".3g", "rmse_ratio": ".2f", "breached": ","}
_FORMATS |= dict.fromkeys(SHARES, ".1%")
_NOTES = {
    "anytime_miss": "Ever wrong: the share of runs in which the {level} all-steps interval missed at any step.",
    "anytime_width": "All-steps width is at the last step.",
    "breached": "Breached: how many runs broke the stated stability bound.",
    "false_alarm": "A false alarm is an alert before the stream first changes.",
    "delay": "Delay is in steps, over the runs that detected the change and had no false alarm.",
}


class Report:
    """A table for each stream and learner, and notes on them all."""

    def __init__(self, summary: pa.Table, second_half: pa.Table, level: float, columns: Sequence[str] | None) -> None:
        columns = _checked_columns(columns, summary)
        self._headings = ["estimator", *(HEADINGS[name] for name in columns)]
        self._parts: dict[tuple[str, str, str], TextTable] = {}  # by stream, learner and runs
        pairs = zip(summary.to_pylist(), second_half.to_pylist(), strict=True)
        for (stream, learner, runs), cell in itertools.groupby(pairs, lambda pair: _cell_of(pair[0])):
            rows = [
                [_estimator(row), *(_measure(row, late, name) for name in columns)] for row, late in cell if row["runs"]
            ]
            self._parts[stream, learner, runs] = TextTable(self._headings, rows, f"{learner} on {stream}: {runs}")

        self._notes, percent = ["± is one standard error."], f"{100 * level:g}%"
        if {"coverage", "width"} & set(columns):
            self._notes[0] += f" Coverage and width are of {percent} intervals."
        self._notes += [_NOTES[name].format(level=percent) for name in columns if name in _NOTES]
        if any(summary["hindsight"].to_pylist()):
            afresh = ", and afresh for the second half" * ("second_half" in columns)
            self._notes.append(f"* Tuned with hindsight, on the true loss of these runs{afresh}.")
            if any(EDGE in cell for part in self._parts.values() for row in part.rows for cell in row):
                self._notes.append(EDGE_NOTE)

    def text(self) -> str:
        return "\n\n".join([*map(as_text, self._parts.values()), "\n".join(self._notes)])

    def markdown(self) -> str:
        blank = [[""] * len(self._headings)]
        rows = [[*cell, *row] for cell, part in self._parts.items() for row in part.rows or blank]
        return as_markdown(TextTable(["stream", "learner", "runs", *self._headings], rows), self._notes)

    def latex(self) -> str:
        return as_latex(list(self._parts.values()), self._notes)


def _checked_columns(columns: Sequence[str] | None, summary: pa.Table) -> Sequence[str]:
    known = [name for name in HEADINGS if name in ("second_half", *summary.column_names)]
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


def _measure(row: TableRow, late: TableRow, name: str) -> str:
    if name == "second_half":
        return plus_minus(late, "rmse") + f" ({choice(late)})" * (late["setting"] != row["setting"])
    if row[name] is None:
        return ""
    return format(row[name], _FORMATS[name]) if name in _FORMATS else plus_minus(row, name)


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
