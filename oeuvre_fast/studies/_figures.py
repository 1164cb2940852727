"""Figures of a study's results, with a panel for each stream and learner. They need the `plot` extra."""

import math
import os
import textwrap
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from oeuvre_fast.estimators._plotting import as_text
from oeuvre_fast.studies._tables import TableRow

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.figure import Figure

_LABELS = {"rmse": "RMSE", "mae": "MAE", "bias": "bias", "coverage": "coverage", "width": "interval width"}
_Z = 1.96  # standard errors on each side of a normal 95% interval

Rows = list[TableRow]
Path = str | os.PathLike[str] | None


def draw_over_time(table: pa.Table, measure: str, path: Path) -> "Figure":
    if measure not in _LABELS:
        raise ValueError(f"measure must be one of {', '.join(_LABELS)}; got {measure!r}")
    rows = table.to_pylist()
    colours = {name: f"C{i}" for i, name in enumerate(_grouped(rows, "estimator"))}
    figure, handles = _figure(rows, 2.7, 0.5 + 0.2 * len(colours) / 2, path), {}
    for ax, cell in _panels(figure, rows):
        for key, series in _grouped(cell, "estimator").items():
            steps, (mean, margin) = [row["step"] for row in series], _with_margin(series, measure)
            if np.isfinite(mean).any():
                tuned = series[0]["hindsight"]
                style = {"linestyle": "--", "linewidth": 0.8} if tuned else {"linewidth": 1.3, "zorder": 3}
                marker = "o" if len(steps) == 1 else None
                (handles[key[0]],) = ax.plot(steps, mean, color=colours[key], marker=marker, **style)
                if measure in ("rmse", "mae", "width") and np.nanmin(mean) > 0:
                    ax.set_yscale("log")
                    margin = np.minimum(margin, 0.9 * mean)
                ax.fill_between(steps, mean - margin, mean + margin, color=colours[key], alpha=0.2, linewidth=0)
        _plain_ticks(ax.yaxis)
    figure.supylabel(f"{_LABELS[measure]}, with 95% bands", fontsize="medium")
    for ax in figure.axes[-figure.axes[0].get_gridspec().ncols :]:
        ax.set_xlabel("step")
    if handles:
        columns = max(1, min(3, int(figure.get_figwidth() // 3.4)))
        labels = list(map(as_text, handles))
        figure.legend(handles.values(), labels, loc="outside lower center", ncols=columns, frameon=False)
    return _saved(figure, path)


def draw_summary(summary: pa.Table, second_half: pa.Table, path: Path) -> "Figure":
    rows, late = summary.to_pylist(), _grouped(second_half.to_pylist(), "stream", "learner")
    names = [name for (name,) in _grouped(rows, "estimator")]
    figure = _figure(rows, 0.9 + 0.22 * len(names), 0.7, path, margin=0.075 * max(map(len, names)))
    for ax, cell in _panels(figure, rows):
        periods = {"whole run": cell, "second half": late[cell[0]["stream"], cell[0]["learner"]]}
        for shift, (label, period) in zip((-0.15, 0.15), periods.items(), strict=True):
            mean, margin = _with_margin(period, "rmse")
            places = [names.index(row["estimator"]) + shift for row in period]
            ax.errorbar(mean, places, xerr=[np.minimum(margin, 0.9 * mean), margin], fmt="o", markersize=4, label=label)
        if all(row["rmse"] for period in periods.values() for row in period):
            ax.set_xscale("log")
        _plain_ticks(ax.xaxis)
        ax.set_yticks(range(len(names)), map(as_text, names))
        ax.set_ylim(len(names) - 0.5, -0.5)
        ax.tick_params(labelleft=ax.get_subplotspec().is_first_col())
    title = "RMSE against the true loss, with 95% error bars"
    legend = figure.axes[0].get_legend_handles_labels()
    figure.legend(*legend, title=title, loc="outside lower center", ncols=2, frameon=False)
    return _saved(figure, path)


def _grouped(rows: Rows, *columns: str) -> dict[tuple[str, ...], Rows]:
    groups: dict[tuple[str, ...], Rows] = {}
    for row in rows:
        groups.setdefault(tuple(row[column] for column in columns), []).append(row)
    return groups


def _with_margin(rows: Rows, measure: str) -> tuple[np.ndarray, np.ndarray]:
    mean, error = (np.array([row[name] for row in rows], dtype=float) for name in (measure, f"{measure}_se"))
    return mean, _Z * np.nan_to_num(error)


def _figure(rows: Rows, panel_height: float, legend_height: float, path: Path, margin: float = 0.5) -> "Figure":
    """A figure with a row of panels for each stream where that fits. One for a file is kept from pyplot's windows."""
    from matplotlib import figure, pyplot

    cells, learners = len(_grouped(rows, "stream", "learner")), len(_grouped(rows, "learner"))
    across = learners if 1 < learners <= 4 else 2 if cells == 4 else min(cells, 3)
    down = math.ceil(cells / across)
    size = max(7, margin + 3.3 * across), down * panel_height + legend_height + (down == 1)
    result = (pyplot.figure if path is None else figure.Figure)(figsize=size, layout="constrained")
    for i in range(cells):
        result.add_subplot(down, across, i + 1)
    return result


def _panels(figure: "Figure", rows: Rows) -> Iterator[tuple["Axes", Rows]]:
    for ax, (names, cell) in zip(figure.axes, _grouped(rows, "stream", "learner").items(), strict=True):
        ax.set_title("\n".join(as_text(textwrap.fill(name, 44)) for name in names), fontsize="small")
        ax.tick_params(which="both", labelsize="small")
        ax.grid(alpha=0.25)
        ax.spines[["top", "right"]].set_visible(False)
        if all(row["rmse"] is None for row in cell):
            ax.text(0.5, 0.5, "every run diverged", ha="center", transform=ax.transAxes)
        yield ax, cell


def _plain_ticks(axis: "Axis") -> None:
    """A log axis that spans few decades would have one label, or crowded ones."""
    from matplotlib import ticker

    if axis.get_scale() == "log":
        low, high = axis.get_data_interval()
        if high < 4 * low:
            axis.set_major_locator(ticker.MaxNLocator(4))
        elif high < 300 * low:
            axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if high < 25 * low else (1, 3)))
        axis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
        axis.set_minor_locator(ticker.NullLocator())


def _saved(figure: "Figure", path: Path) -> "Figure":
    if path is not None:
        figure.savefig(path, dpi=110)
    return figure
