"""Figures of a study's results: lines over steps or a swept setting, and the summary. They need the `plot` extra."""

import math
import os
import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from oeuvre_fast._core.settings import number
from oeuvre_fast._display.plots import Band, literal, new_figure, save
from oeuvre_fast.studies._plan import TUNED
from oeuvre_fast.studies._report import EDGE_NOTE, HEADINGS, SHARES, choice
from oeuvre_fast.studies._tables import SweptColumn, TableRow, Value

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.figure import Figure

Path = str | os.PathLike[str] | None
Width = str | float | None
Rows = list[TableRow]

_LABELS = HEADINGS | {"true_loss": "true loss", "width": "interval width", "delay": "delay, in steps"}
_ON_LOG_SCALE = "rmse", "mae", "width", "anytime_width"
_Z = 1.96  # standard errors on each side of a normal 95% interval
_LOG_FLOOR = 0.1  # a band that would reach 0 on a log scale stops at this share of its mean
_NAME_LETTERS = 20  # in a line of an estimator's name, beside a narrow panel
_MOST_TICKS = 8  # swept values that are each given one

_WIDTHS = {"column": 3.25, "page": 6.75}  # inches, as in most papers of two columns
_PANEL_WIDTH, _LEAST_PANEL_WIDTH = 3.3, 2.0
_HANDLE = 0.6  # inches that a legend's entry takes besides its text
_LETTER, _LINE = 0.58 / 72, 1.5 / 72  # the inches that a letter and a line take, for each point of type

# Okabe and Ito's colours for colour-blind readers, less the yellow, which is faint on white.
_COLOURS = "#0072B2", "#D55E00", "#009E73", "#000000", "#CC79A7", "#E69F00", "#56B4E9"
_DASHES, _MARKERS = ("-", "--", "-.", ":"), "os^Dv"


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
    styles = {name: _style(i) for i, name in enumerate(_grouped(measured, "estimator"))}
    sheet, handles, is_alone = Sheet(list(panels), path, width), {}, len(panels) == 1
    for ax, cell in zip(sheet.panels, panels.values(), strict=True):
        is_log, chosen = _is_log(log_y, measure, cell), {}
        for name, unsorted in _grouped(_having(measure, cell), "estimator").items():
            series, places = axis.placed(unsorted)
            has_markers = (x != "step" and x in series[0]) or len(series) == 1
            look = styles[name] if has_markers else styles[name] | {"marker": ""}
            mean, low, high = _with_bounds(series, measure, is_log)
            is_shaded = bands and axis.is_continuous and len(series) > 1
            if bands and not is_shaded:
                ax.vlines(places, low, high, color=look["color"], linewidth=0.8)
            band = Band(places, mean, low, high) if is_shaded else Band(places, mean)
            line, label = band.draw(ax, None, linewidth=1.2, markersize=3.5, **look), _legend_name(series[0])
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
            mean, low, high = _with_bounds(period, measure, is_log)
            places = [names.index(_legend_name(row)) + 0.4 * i - 0.2 * (len(periods) - 1) for row in period]
            look = _style(i) | {"linestyle": ""}
            handles[key[0]] = ax.errorbar(mean, places, xerr=[mean - low, high - mean], markersize=3.5, **look)
            for place, row in zip(places, period, strict=True):
                if row["hindsight"]:
                    sheet.write_beside(ax, place, choice(row), look["color"])
        _explain_if_empty(sheet, ax, cell)
        ax.set_xscale("log" if is_log else "linear")
        ax.set_yticks(range(len(names)), map(literal, labels))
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


def _explain_if_empty(sheet: "Sheet", ax: "Axes", cell: Rows) -> None:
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


def _style(index: int) -> dict[str, str]:
    """Dashes and markers change too, so that lines can be told apart in grey."""
    cycles = {"color": _COLOURS, "linestyle": _DASHES, "marker": _MARKERS}
    return {name: cycle[index % len(cycle)] for name, cycle in cycles.items()}


class Sheet:
    """A figure with a panel for each stream and learner: a row of them for each stream, where that fits."""

    def __init__(
        self, cells: Sequence[tuple[str, ...]], path: Path, width: Width, labels: Sequence[str] = (), lines: int = 0
    ) -> None:
        """Each panel has these `labels` beside it. If `lines` is given, it is as tall as that many lines of type."""
        self._path, self.type_size = path, 9 if width is None else 8
        margin = 0.5 + sum(len(label) for label in labels) * _LETTER * self.type_size
        learners = len({learner for _, learner in cells})
        across = learners if 1 < learners <= 4 else 2 if len(cells) == 4 else min(len(cells), 3)
        inches = max(7, margin + _PANEL_WIDTH * across) if width is None else _inches(width)
        self._across = across = max(1, min(across, int((inches - margin) // _LEAST_PANEL_WIDTH)))
        panel = max(1.0, (inches - margin) / across)
        titles = [self._wrapped(cell, panel) for cell in cells]
        title_lines = 1 + max(title.count("\n") for title in titles)
        height = self._tall(title_lines + 2 + lines) + (0 if lines else min(3, 0.55 * panel))
        down = math.ceil(len(cells) / across)

        self.figure = new_figure(inches, down * height + self._tall(1), for_file=path is not None)
        self.panels: list[Axes] = [self.figure.add_subplot(down, across, i + 1) for i in range(len(cells))]
        for ax, title in zip(self.panels, titles, strict=True):
            ax.set_title(title, fontsize=self.type_size)
            ax.tick_params(which="both", labelsize=self.type_size - 1)
            ax.grid(alpha=0.25)
            ax.spines[["top", "right"]].set_visible(False)

    def label_axes(self, x: str, y: str = "") -> None:
        for ax in self.panels[-self._across :]:
            ax.set_xlabel(literal(x), fontsize=self.type_size)
        for ax in self.panels[:: self._across]:
            ax.set_ylabel(literal(y), fontsize=self.type_size)
        for ax in self.panels:
            _plain_ticks(ax.xaxis)
            _plain_ticks(ax.yaxis)

    def write_within(self, ax: "Axes", text: str) -> None:
        ax.text(0.5, 0.5, text, ha="center", transform=ax.transAxes, fontsize=self.type_size)

    def write_beside(self, ax: "Axes", y: float, text: str, colour: str) -> None:
        where = {"xy": (1.02, y), "xycoords": ax.get_yaxis_transform(), "va": "center"}
        ax.annotate(literal(text), color=colour, fontsize=self.type_size - 1, **where)

    def key(self, ax: "Axes", labels: dict["Artist", str]) -> None:
        """A small legend for what differs from panel to panel."""
        if labels:
            look = {"fontsize": self.type_size - 1, "borderpad": 0.3, "labelspacing": 0.2}
            ax.legend(labels, map(literal, labels.values()), loc="best", **look)

    def finish(self, handles: dict[str, "Artist"], notes: Sequence[str]) -> "Figure":
        """Make room for a legend and notes below the panels, and save the figure if it has a path."""
        inches, height = self.figure.get_size_inches()
        if handles:
            labels = [self._wrapped([name], inches - _HANDLE) for name in handles]
            longest = max(len(line) for label in labels for line in label.splitlines())
            rows = math.ceil(len(labels) / max(1, inches // (_HANDLE + longest * _LETTER * self.type_size)))
            title = self._wrapped([" ".join(note.replace(" ", "\N{NO-BREAK SPACE}") for note in notes)], inches)
            legend = self.figure.legend(
                handles.values(),
                labels,
                loc="outside lower center",
                ncols=math.ceil(len(labels) / rows),
                title=title or None,
                frameon=False,
                fontsize=self.type_size,
                title_fontsize=self.type_size - 1,
            )
            self.figure.set_figheight(height + legend.get_window_extent().height / self.figure.dpi)
        if self._path is not None:
            save(self.figure, self._path, dpi=110 if inches > _WIDTHS["page"] else 300)
        return self.figure

    def _wrapped(self, texts: Sequence[str], inches: float) -> str:
        letters = max(10, int(inches / (_LETTER * self.type_size)))
        return "\n".join(literal(textwrap.fill(text, letters)) for text in texts if text)

    def _tall(self, lines: int) -> float:
        return lines * _LINE * self.type_size


def _inches(width: str | float) -> float:
    if isinstance(width, str):
        if width not in _WIDTHS:
            raise ValueError(f'width must be "column", "page" or a number of inches; got {width!r}')
        return _WIDTHS[width]
    return number("width, in inches,", width, least=2, most=100)


def _plain_ticks(axis: "Axis") -> None:
    """A log axis that spans few decades would have one label, or crowded ones."""
    from matplotlib import ticker

    if axis.get_scale() == "log":
        low, high = axis.get_data_interval()
        if not isinstance(axis.get_major_locator(), ticker.FixedLocator):
            if high < 6 * low:
                axis.set_major_locator(ticker.MaxNLocator(5, steps=[1, 2, 5, 10], min_n_ticks=3))
            elif high < 300 * low:
                axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if high < 25 * low else (1, 3)))
        axis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
        axis.set_minor_locator(ticker.NullLocator())
