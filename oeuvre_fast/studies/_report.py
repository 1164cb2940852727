"""The summary as cells of text, which `_markup` lays out."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa

from oeuvre_fast.studies._findings import FINDINGS
from oeuvre_fast.studies._names import TUNED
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


class Section(NamedTuple):
    """Of one stream and learner."""

    stream: str
    learner: str
    runs: str
    lines: list[list[str]]  # an estimator, and then its measures

    @property
    def title(self) -> str:
        return f"{self.learner} on {self.stream}: {self.runs}"


class Report(NamedTuple):
    headings: list[str]
    sections: list[Section]
    notes: list[str]


def report_of(summary: pa.Table, second_half: pa.Table, level: float, columns: Sequence[str] | None) -> Report:
    known = [name for name in HEADINGS if name in ("second_half", *summary.column_names)]
    if columns is None:
        empty = [name for name in summary.column_names if summary[name].null_count == len(summary)]
        columns = [name for name in _USUAL if name in known and name not in empty]
    columns = [columns] if isinstance(columns, str) else columns
    if unknown := [name for name in columns if name not in known]:
        raise ValueError(f"columns must be among {', '.join(known)}; got {unknown[0]!r}")
    pairs = zip(summary.to_pylist(), second_half.to_pylist(), strict=True)
    cells = itertools.groupby(pairs, lambda pair: (pair[0]["stream"], pair[0]["learner"]))
    sections = [_section(*names, list(rows), columns) for names, rows in cells]

    notes, percent = ["± is one standard error."], f"{100 * level:g}%"
    if {"coverage", "width"} & set(columns):
        notes[0] += f" Coverage and width are of {percent} intervals."
    notes += [_NOTES[name].format(level=percent) for name in columns if name in _NOTES]
    if any(summary["hindsight"].to_pylist()):
        afresh = ", and afresh for the second half" * ("second_half" in columns)
        notes.append(f"* Tuned with hindsight, on the true loss of these runs{afresh}.")
        if any(EDGE in cell for section in sections for line in section.lines for cell in line):
            notes.append(EDGE_NOTE)
    return Report(["estimator", *(HEADINGS[name] for name in columns)], sections, notes)


def _section(stream: str, learner: str, pairs: list[tuple[TableRow, TableRow]], columns: Sequence[str]) -> Section:
    runs, diverged = pairs[0][0]["runs"], pairs[0][0]["diverged"]
    counts = f"{runs:,} run{'s' * (runs != 1)}"
    if diverged:
        counts += f", and {diverged:,} that diverged, which are left out"
    lines = [[_estimator(row), *(_measure(row, late, name) for name in columns)] for row, late in pairs if runs]
    return Section(stream, learner, counts, lines)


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
