"""Figures of a study's results: lines over steps or a swept setting, and the summary. They need the `plot` extra."""

import textwrap
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from oeuvre_fast.estimators._plotting import as_text
from oeuvre_fast.studies._axis import LineAxis
from oeuvre_fast.studies._names import TUNED, SweptColumn
from oeuvre_fast.studies._report import EDGE_NOTE, HEADINGS, SHARES, choice
from oeuvre_fast.studies._sheet import Path, Sheet, Width, style
from oeuvre_fast.studies._tables import TableRow

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_LABELS = HEADINGS | {"true_loss": "true loss", "width": "interval width", "delay": "delay, in steps"}
_ON_LOG_SCALE = "rmse", "mae", "width", "anytime_width"
_Z = 1.96  # standard errors on each side of a normal 95% interval
_LOG_FLOOR = 0.1  # a band that would reach 0 on a log scale stops at this share of its mean
_NAME_LETTERS = 20  # in a line of an estimator's name, beside a narrow panel

Rows = list[TableRow]


def draw_lines(
    table: pa.Table,
    sweeps: dict[str, SweptColumn],
    path: Path,
    measure: str,
    x: str,
    width: Width,
    log_x: bool | None,
    log_y: bool | None,
    bands: bool,
) -> "Figure":
    if x != "step" and x not in sweeps:
        raise ValueError(f"x must be step or a swept setting: {', '.join(['step', *sweeps])}; got {x!r}")
    _check_measure(measure, table)
    rows = table.to_pylist() if x == "step" else _along(sweeps[x], x, table.to_pylist())
    panels, axis, measured = _grouped(rows, "stream", "learner"), LineAxis(rows, x, log_x), _having(measure, rows)
    styles = {name: style(i) for i, name in enumerate(_grouped(measured, "estimator"))}
    sheet, handles, is_alone = Sheet(list(panels), path, width), {}, len(panels) == 1
    for ax, cell in zip(sheet.panels, panels.values(), strict=True):
        is_log, chosen = _is_log(log_y, measure, cell), {}
        for name, unsorted in _grouped(_having(measure, cell), "estimator").items():
            series, places = axis.placed(unsorted)
            has_markers = (x != "step" and x in series[0]) or len(series) == 1
            look = styles[name] if has_markers else styles[name] | {"marker": ""}
            mean, low, high = _with_band(series, measure, is_log)
            if bands and axis.is_continuous and len(series) > 1:
                ax.fill_between(places, low, high, color=look["color"], alpha=0.2, linewidth=0)
            elif bands:
                ax.vlines(places, low, high, color=look["color"], linewidth=0.8)
            (line,), label = ax.plot(places, mean, linewidth=1.2, markersize=3.5, **look), _legend_name(series[0])
            if series[0]["hindsight"] and is_alone:
                label += f": {_choices(series)}"
            elif series[0]["hindsight"]:
                chosen[line] = textwrap.fill(_choices(series), 2 * _NAME_LETTERS)
            handles[label] = line
        sheet.key(ax, chosen)
        _explain_if_empty(sheet, ax, cell)
        ax.set_yscale("log" if is_log else "linear")
        axis.apply(ax)
    sheet.label_axes(x, _LABELS[measure])
    return sheet.finish(handles, ["Bands are 95% intervals."] * bands + _notes(measured))


def draw_summary(
    summary: pa.Table, second_half: pa.Table, path: Path, measure: str, width: Width, log_x: bool | None
) -> "Figure":
    _check_measure(measure, summary)
    periods = {"whole run": summary.to_pylist()}
    if measure in second_half.column_names:
        periods["second half"] = second_half.to_pylist()
    rows = [row | {"period": name} for name, own in periods.items() for row in own]
    panels, measured = _grouped(rows, "stream", "learner"), _having(measure, rows)
    names = list(dict.fromkeys(map(_legend_name, measured or rows)))
    labels = [textwrap.fill(name, _NAME_LETTERS) if width else name for name in names]
    tuned = [choice(row) for row in measured if row["hindsight"]]
    beside = [max("\n".join(labels).splitlines(), key=len), max(tuned, key=len, default="")]
    tall = max(1 + bool(tuned), *(1 + label.count("\n") for label in labels))
    sheet, handles = Sheet(list(panels), path, width, beside, lines=tall * len(names) + 1), {}
    for ax, cell in zip(sheet.panels, panels.values(), strict=True):
        is_log = _is_log(log_x, measure, cell)
        for i, (key, period) in enumerate(_grouped(_having(measure, cell), "period").items()):
            mean, low, high = _with_band(period, measure, is_log)
            places = [names.index(_legend_name(row)) + 0.4 * i - 0.2 * (len(periods) - 1) for row in period]
            look = style(i) | {"linestyle": ""}
            handles[key[0]] = ax.errorbar(mean, places, xerr=[mean - low, high - mean], markersize=3.5, **look)
            for place, row in zip(places, period, strict=True):
                if row["hindsight"]:
                    sheet.write_beside(ax, place, choice(row), look["color"])
        _explain_if_empty(sheet, ax, cell)
        ax.set_xscale("log" if is_log else "linear")
        ax.set_yticks(range(len(names)), map(as_text, labels))
        ax.set_ylim(len(names) - 0.5, -0.5)
        ax.tick_params(labelleft=ax.get_subplotspec().is_first_col())
    sheet.label_axes(_LABELS[measure])
    return sheet.finish(handles, ["Bars are 95% intervals.", *_notes(measured)])


def _along(column: SweptColumn, x: str, rows: Rows) -> Rows:
    """The rows, renamed so that those which differ only in this column make one line.

    Other estimators stay, with no x, to compare with. Other streams and learners are left out.
    """
    role, members, along = column["role"], column["members"], []
    for row in rows:
        if member := members.get(row[role]):
            along.append(row | {role: member["series"], x: member["value"]})
        elif role == "estimator":
            along.append({name: value for name, value in row.items() if name != x})
    if not any(x in row for row in along):
        raise ValueError(f"nothing in these results is swept over {x}")
    return along


def _check_measure(measure: str, table: pa.Table) -> None:
    if measure not in (known := [name for name in _LABELS if name in table.column_names]):
        raise ValueError(f"measure must be one of {', '.join(known)}; got {measure!r}")


def _is_log(asked: bool | None, measure: str, rows: Rows) -> bool:
    values = [row[measure] for row in _having(measure, rows)]
    if asked and values and min(values) <= 0:
        raise ValueError(f"a log axis needs numbers above 0, and {measure} is as low as {min(values):.3g}")
    return bool(values) and min(values) > 0 and (measure in _ON_LOG_SCALE if asked is None else asked)


def _explain_if_empty(sheet: Sheet, ax: "Axes", cell: Rows) -> None:
    if not ax.lines:
        sheet.write_within(ax, "not measured" if _having("rmse", cell) else "every run diverged")


def _having(measure: str, rows: Rows) -> Rows:
    return [row for row in rows if row[measure] is not None]


def _grouped(rows: Rows, *columns: str) -> dict[tuple[str, ...], Rows]:
    groups: dict[tuple[str, ...], Rows] = {}
    for row in rows:
        groups.setdefault(tuple(row[column] for column in columns), []).append(row)
    return groups


def _with_band(rows: Rows, measure: str, is_log: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    mean, error = (np.array([row.get(name) for row in rows], dtype=float) for name in (measure, f"{measure}_se"))
    margin = _Z * np.nan_to_num(error)
    least = _LOG_FLOOR * mean if is_log else -np.inf if measure in ("bias", "true_loss") else 0
    return mean, np.maximum(mean - margin, least), np.minimum(mean + margin, 1 if measure in SHARES else np.inf)


def _legend_name(row: TableRow) -> str:
    return f"{row['estimator'].replace(TUNED, '')}*" if row["hindsight"] else row["estimator"]


def _choices(series: Rows) -> str:
    """What a tuned estimator chose at each point from left to right, as "size=50, 100", or once if it never changed."""
    chosen = [choice(row) for row in series]
    if len(set(chosen)) == 1:
        return chosen[0]
    if chosen[0].count("=") > 1:
        return "; ".join(chosen)
    return ", ".join([chosen[0], *(one.partition("=")[2] for one in chosen[1:])])


def _notes(rows: Rows) -> list[str]:
    tuned = [row for row in rows if row["hindsight"]]
    return ["* Tuned with hindsight."] * bool(tuned) + [EDGE_NOTE] * any(row.get("at_edge") for row in tuned)
