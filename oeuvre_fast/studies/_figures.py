"""Figures of a study's results: lines over steps or a swept setting, and the summary. They need the `plot` extra."""

import textwrap
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from oeuvre_fast._display.plots import Band, literal
from oeuvre_fast.studies._report import EDGE, EDGE_NOTE, LABELS, SHARES, choice, choices, short_names, starred
from oeuvre_fast.studies._sheet import Path, Sheet, Width
from oeuvre_fast.studies._tables import SweptColumn, TableRow, Value, key_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Rows = list[TableRow]

_ON_LOG_SCALE = "rmse", "rmse_ratio", "mae", "width", "anytime_width"
_SIGNED = "bias", "true_loss", "error_slope", "theory_slope"
_Z = 1.96  # standard errors on each side of a normal 95% interval
_LOG_FLOOR = 0.1  # a band that would reach 0 on a log scale stops at this share of its mean
_NAME_LETTERS = 20  # in a line of an estimator's name, beside a narrow panel
_MOST_REMARKS = 2  # above a panel
_MOST_TICKS = 8  # swept values that are each given one

# Okabe and Ito's colours for colour-blind readers, less the yellow, which is faint on white.
_COLOURS = "#0072B2", "#D55E00", "#009E73", "#000000", "#CC79A7", "#E69F00", "#56B4E9"
_DASHES, _MARKERS = ("-", "--", "-.", ":"), "os^DvPX"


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
    is_late: bool,
) -> "Figure":
    if x != "step" and x not in sweeps:
        raise ValueError(f"x must be step or a swept setting: {', '.join(['step', *sweeps])}; got {x!r}")
    _check_measure(measure, table)
    rows = table.to_pylist() if x == "step" else _along(sweeps[x], x, table.to_pylist())
    panels, axis, measured = _grouped(rows, "stream", "learner"), LineAxis(rows, x, log_x), _having(measure, rows)
    lines = [
        {starred(own[0]): axis.placed(own) for own in _grouped(_having(measure, cell), "estimator").values()}
        for cell in panels.values()
    ]
    styles = {name: _style(i) for i, name in enumerate(dict.fromkeys(map(starred, measured)))}

    # A tuned estimator's choice goes in the legend, or above each panel if it varies and there is room.
    chosen = [{name: choices(series) for name, (series, _) in own.items() if series[0]["hindsight"]} for own in lines]
    same = {name: text for name, text in chosen[0].items() if all(own.get(name) == text for own in chosen)}
    remarks = [[f"{name}: {text}" for name, text in own.items() if name not in same] for own in chosen]
    sheet, notes = Sheet.of_cells(list(panels), width, remarks=remarks), _notes(measured)
    if any(remarks) and (not sheet.fits or max(map(len, remarks)) > _MOST_REMARKS):
        sheet, notes = Sheet.of_cells(list(panels), width), _notes(measured, only=list(same.values()))

    handles = {}
    for ax, cell, own in zip(sheet.open(path), panels.values(), lines, strict=True):
        is_log = _is_log(log_y, measure, cell)
        for name, (series, places) in own.items():
            has_markers = (x != "step" and x in series[0]) or len(series) == 1
            look = styles[name] if has_markers else styles[name] | {"marker": ""}
            mean, low, high = _with_bounds(series, measure, is_log)
            is_shaded = bands and axis.is_continuous and len(series) > 1
            if bands and not is_shaded:
                ax.vlines(places, low, high, color=look["color"], linewidth=0.8)
            band = Band(places, mean, low, high) if is_shaded else Band(places, mean)
            label = f"{name}: {same[name]}" if name in same else name
            handles[label] = band.draw(ax, None, linewidth=1.2, markersize=3.5, **look)
        _explain_if_empty(sheet, ax, cell)
        ax.set_yscale("log" if is_log else "linear")
        axis.apply(ax)
    sheet.label_axes(x, LABELS[measure] + "\nin the second half" * is_late)
    return sheet.finish(handles, ["Bands are 95% intervals."] * bands + notes, path)


def draw_summary(
    summary: pa.Table, second_half: pa.Table, path: Path, measure: str, width: Width, log_x: bool | None
) -> "Figure":
    """A panel for each cell, with a row for each estimator. If that is over a page, a panel for each period."""
    _check_measure(measure, summary)
    periods = {"whole run": summary.to_pylist()}
    if measure in second_half.column_names:
        periods["second half"] = second_half.to_pylist()
    cells = list(_grouped(periods["whole run"], "stream", "learner"))
    shared, short = short_names(cells)
    cell_names = dict(zip(cells, short, strict=True))
    rows = [
        row | {"period": period, "name": starred(row), "cell": cell_names[key_of(row)[:2]]}
        for period, own in periods.items()
        for row in own
    ]
    panel: tuple[str, ...] = "stream", "learner"
    measured, across, series = _having(measure, rows), "name", "period"
    names = list(dict.fromkeys(row["name"] for row in measured or rows))
    labels = [textwrap.fill(name, _NAME_LETTERS) if width else name for name in names]
    tuned = [choice(row) for row in measured if row["hindsight"]]
    tall = max(1 + bool(tuned), *(1 + label.count("\n") for label in labels))
    sheet = Sheet.of_cells(
        cells, width, beside=["\n".join(labels), "\n".join(tuned)], lines=(tall * len(names) + 1,) * 2
    )
    notes = ["Bars are 95% intervals.", *_notes(measured)]
    if is_crowded := not sheet.fits and len(cells) > 1:
        labels = [textwrap.fill(name, 2 * _NAME_LETTERS) for name in short]
        tall = max(1 + label.count("\n") for label in labels)
        lines = len(cells) * 0.6 * tall, len(cells) * max(tall + 0.2, 0.3 * len(names))
        panel, across, series, names = ("period",), "cell", "name", short
        sheet = Sheet(shared, [[period] for period in periods], len(periods), width, ["\n".join(labels)], lines)
        notes = ["Bars are 95% intervals.", *_notes(measured, only=[])]

    kinds, handles = list(_grouped(measured, series)), {}
    for ax, own in zip(sheet.open(path), _grouped(rows, *panel).values(), strict=True):
        is_log = _is_log(log_x, measure, own)
        for key, points in _grouped(_having(measure, own), series).items():
            (mean, low, high), i = _with_bounds(points, measure, is_log), kinds.index(key)
            places = [names.index(row[across]) + 0.8 * ((i + 0.5) / len(kinds) - 0.5) for row in points]
            look = _style(i) | {"linestyle": "", "markersize": 3.5 - is_crowded, "elinewidth": 0.8}
            handles[key[0]] = ax.errorbar(mean, places, xerr=[mean - low, high - mean], **look)
            for place, row in zip(places, points, strict=True):
                if row["hindsight"] and not is_crowded:
                    sheet.write_beside(ax, place, choice(row), _style(i)["color"])
        _explain_if_empty(sheet, ax, own)
        ax.set_xscale("log" if is_log else "linear")
        sheet.name_rows(ax, labels)
    sheet.label_axes(LABELS[measure])
    return sheet.finish(handles, notes, path)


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
    if measure not in (known := [name for name in LABELS if name in table.column_names]):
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


def _with_bounds(rows: Rows, measure: str, is_log: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    mean, error = (np.array([row.get(name) for row in rows], dtype=float) for name in (measure, f"{measure}_se"))
    margin = _Z * np.nan_to_num(error)
    least = _LOG_FLOOR * mean if is_log else -np.inf if measure in _SIGNED else 0
    return mean, np.maximum(mean - margin, least), np.minimum(mean + margin, 1 if measure in SHARES else np.inf)


def _notes(rows: Rows, only: list[str] | None = None) -> list[str]:
    """On tuned estimators. If the figure has no room for all their choices, it shows `only` these."""
    if not (tuned := [choice(row) for row in rows if row["hindsight"]]):
        return []
    has_edge = any(EDGE in text for text in (tuned if only is None else only))
    return ["* Tuned with hindsight."] + [EDGE_NOTE] * has_edge + ["The tables name the settings."] * (only is not None)


class LineAxis:
    """Where steps or swept values lie. Unless all are numbers, they are evenly spaced in the order given."""

    def __init__(self, rows: Rows, column: str, is_log: bool | None) -> None:
        self.column = column
        values: list[Value] = list(dict.fromkeys(row[column] for row in rows if column in row))
        numbers = {value: value for value in values if isinstance(value, int | float) and type(value) is not bool}
        self.is_continuous = len(numbers) == len(values)
        self._places = numbers if self.is_continuous else {value: i for i, value in enumerate(values)}
        ordered = sorted(self._places.values())
        can_be_log = self.is_continuous and ordered[0] > 0
        if is_log and not can_be_log:
            raise ValueError(f"a log axis needs numbers above 0, and this one has {values}")
        if is_log is None and can_be_log and len(ordered) > 2:  # on whichever scale the gaps are more alike
            gaps, log_gaps = np.diff(ordered), np.diff(np.log(ordered))
            is_log = log_gaps.max() / log_gaps.min() < gaps.max() / gaps.min()
        self._is_log = is_log

    def placed(self, series: Rows) -> tuple[Rows, np.ndarray]:
        """Its rows from left to right, and their places. A row that lacks the column is a level line."""
        if self.column not in series[0]:
            return series * 2, np.array([min(self._places.values()), max(self._places.values())])
        series = sorted(series, key=lambda row: self._places[row[self.column]])
        return series, np.array([self._places[row[self.column]] for row in series])

    def apply(self, ax: "Axes") -> None:
        ax.set_xscale("log" if self._is_log else "linear")
        if not self.is_continuous:
            ax.set_xticks(list(self._places.values()), [literal(str(value)) for value in self._places])
        elif self.column != "step" and len(self._places) <= _MOST_TICKS:
            ax.set_xticks(list(self._places.values()))


def _style(index: int) -> dict[str, Any]:
    """No two share a colour and a dash, or a colour and a marker. Neighbours differ in all three, for print in grey."""
    turn, colour = divmod(index, len(_COLOURS))

    def nth(usual: int) -> int:
        return (turn + colour) % usual if turn < usual else turn

    dash, marker = nth(len(_DASHES)), nth(len(_MARKERS))
    return {
        "color": _COLOURS[colour],
        "linestyle": _DASHES[dash] if dash < len(_DASHES) else (0, (5, 1, *(1, 1) * (dash - 2))),
        "marker": _MARKERS[marker] if marker < len(_MARKERS) else (marker - 2, 1, 0),  # a star of that many points
    }
