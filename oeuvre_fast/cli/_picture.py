"""The picture that `--plot` draws."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from oeuvre_fast._core.files import replacing
from oeuvre_fast.cli import _wording as wording
from oeuvre_fast.cli._errors import UsageError, require
from oeuvre_fast.cli._terminal import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from oeuvre_fast.cli._result import Result
    from oeuvre_fast.model._periods import Periods

_FORMATS = ".png", ".svg", ".pdf", ".jpg", ".jpeg"
_FIRST_LOG_STEP = 50

# The styles of a line and its band: for the estimate to read, for baselines, and for the noisy OEUVRE.
_STRONG = {"linewidth": 1.7, "zorder": 2.4}, {"alpha": 0.28, "zorder": 2.1}
_PLAIN = {"linewidth": 1.1, "zorder": 2.5}, {"alpha": 0.15}
_FAINT = {"linewidth": 0.8, "alpha": 0.6}, {"alpha": 0.12}


def check(path: Path) -> None:
    require("plot", "--plot")
    if path.suffix.lower() not in _FORMATS:
        raise UsageError(f"--plot takes a file name that ends in one of {', '.join(_FORMATS)}; got {str(path)!r}")


def draw(
    path: Path,
    table: dict[str, np.ndarray],
    title: str,
    result: "Result",
    *,
    limit: float | None = None,
    log: bool = False,
) -> None:
    """Draw each estimator in a table of steps, and its "truth" if it has one."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import EngFormatter

    from oeuvre_fast.estimators._plotting import as_text

    figure = Figure(figsize=(9, 4.8), dpi=130, layout="constrained")
    ax = figure.subplots()
    if log:
        table = {name: column[table["step"] >= _FIRST_LOG_STEP] for name, column in table.items()}
        ax.set_xscale("log")
    names = [name for name, estimate in result["estimates"].items() if estimate.get("holds", True)]
    names.sort(key=lambda name: name != result.get("recommended"))
    _draw_estimates(ax, table, names, result["level"])
    if "truth" in table:
        ax.plot(table["step"], table["truth"], "k--", linewidth=1.2, zorder=3, label="True loss")
    if alerts := [alert["step"] for alert in result.get("alerts", ())]:
        ax.vlines(alerts, 0, 1, "tab:red", ":", label="Alert", transform=ax.get_xaxis_transform())
    _frame(ax, table, names, limit, 0 if log else table["step"][-1] // 50)
    for label, value, colour in ("Best constant", result.get("constant"), "0.45"), ("Limit", limit, "tab:red"):
        if value is not None and ax.get_ylim()[0] <= value <= ax.get_ylim()[1]:
            ax.axhline(value, color=colour, linewidth=0.9, linestyle="--", label=label)

    ax.set_title(as_text(printable(title)), loc="left")
    ax.set_ylabel(wording.metric(result["metric"]))
    ax.margins(x=0)
    ax.xaxis.set_major_formatter(EngFormatter(sep=""))
    ax.spines[["top", "right"]].set_visible(False)
    ax.get_legend().remove()
    figure.legend(loc="outside lower center", ncols=5, columnspacing=1.2, frameon=False)
    _save(figure, path)


def draw_metrics(
    path: Path, table: dict[str, np.ndarray], title: str, result: "Result", limit: float | None, changes: list[int]
) -> None:
    """Draw each metric in a table of steps. New versions start at the `changes`."""
    from matplotlib.ticker import EngFormatter

    alerts = [alert["step"] for alert in result.get("alerts", ())]
    figure = _panels(table["step"], table, alerts, changes, title, result, limit)
    for ax, name in zip(figure.axes, result["metrics"], strict=True):
        _frame(ax, table, [name], limit if name == result["metric"] else None, table["step"][-1] // 50)
    figure.axes[-1].set_xlabel("row")
    figure.axes[-1].xaxis.set_major_formatter(EngFormatter(sep=""))
    _save(figure, path)


def draw_periods(
    path: Path, periods: "Periods", title: str, result: "Result", limit: float | None, changes: list[str]
) -> None:
    """Draw each metric by period. A period's value is that at its end, and spans the whole of it."""
    from matplotlib import dates

    keys, rows = list(result["periods"]), result["periods"].values()
    edges = np.array([(periods.start_of(key), periods.end_of(key)) for key in keys])
    table = {  # each period's start and end, and then a gap if the next period does not follow at once
        f"{name}{suffix}": np.array([[row[name][end], row[name][end], np.nan] for row in rows])  # type: ignore[literal-required]
        for name in result["metrics"]
        for end, suffix in [("value", ""), ("lower", "_lower"), ("upper", "_upper")]
    }
    kept = np.ones((len(keys), 3), bool)
    kept[:, 2] = np.append(edges[1:, 0] != edges[:-1, 1], False)
    alerts = [periods.start_of(alert["time"]) for alert in result.get("alerts", ())]
    table = {name: column[kept] for name, column in table.items()}
    figure = _panels(
        edges[:, [0, 1, 1]][kept],
        table,
        alerts,
        list(map(periods.start_of, changes)),
        f"{title}, by {periods}",
        result,
        limit,
    )
    if isinstance(periods.length, str):
        axis = figure.axes[-1].xaxis
        axis.set_major_formatter(dates.ConciseDateFormatter(axis.get_major_locator()))
    _save(figure, path)


def _panels(
    x: np.ndarray,
    table: dict[str, np.ndarray],
    alerts: list,
    changes: list,
    title: str,
    result: "Result",
    limit: float | None,
) -> "Figure":
    """One for each metric. The first has the alerts and the limit."""
    from matplotlib.figure import Figure

    from oeuvre_fast.estimators._plotting import as_text

    names = list(result["metrics"])
    figure = Figure(figsize=(9, 1.8 + 1.4 * len(names)), dpi=130, layout="constrained")
    axes = figure.subplots(len(names), sharex=True, squeeze=False)[:, 0]
    for ax, name in zip(axes, names, strict=True):
        band = wording.interval_heading(result["level"])
        ax.plot(x, table[name], label="Estimate", marker="o" * (len(x) == 1), **_STRONG[0])
        ax.fill_between(x, table[f"{name}_lower"], table[f"{name}_upper"], linewidth=0, label=band, **_STRONG[1])
        if changes:
            ax.vlines(changes, 0, 1, "0.45", linewidth=0.9, label="New version", transform=ax.get_xaxis_transform())
        ax.set_ylabel(wording.metric(name))
        ax.margins(x=0)
        ax.spines[["top", "right"]].set_visible(False)
    if alerts:
        axes[0].vlines(alerts, 0, 1, "tab:red", ":", label="Alert", transform=axes[0].get_xaxis_transform())
    if limit is not None:
        axes[0].axhline(limit, color="tab:red", linewidth=0.9, linestyle="--", label="Limit")
    axes[0].set_title(as_text(printable(title)), loc="left")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False)
    figure.align_ylabels()
    return figure


def _save(figure: "Figure", path: Path) -> None:
    with replacing(path) as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a name in a script that the font lacks
        figure.savefig(file, format=path.suffix[1:].lower())


def _draw_estimates(ax: "Axes", table: dict[str, np.ndarray], names: list[str], level: float) -> None:
    from oeuvre_fast.estimators._plotting import plot_trace

    for name in names:
        columns = {"step": "step", "estimate": name, "lower": f"{name}_lower", "upper": f"{name}_upper"}
        own = {key: table[column] for key, column in columns.items() if column in table}
        plot_trace(own, ax, wording.estimator(name)[0], level)
        line, band = _STRONG if name == names[0] else _FAINT if name == "oeuvre" else _PLAIN
        ax.lines[-1].set(**line)
        if "lower" in own:
            ax.collections[-1].set(**band)


def _frame(ax: "Axes", table: dict[str, np.ndarray], names: list[str], limit: float | None, start: int) -> None:
    """Fit the view to the lines from step `start` on, letting the first steps and the wildest swings run out of it."""
    later = {name: column[table["step"] >= start] for name, column in table.items()}
    ends = [] if limit is None else [limit]
    for name in *names, f"{names[0]}_lower", f"{names[0]}_upper":
        if name in later and len(values := later[name][np.isfinite(later[name])]):
            ends += np.percentile(values, [3, 97] if name == "oeuvre" or name not in names else [0, 100]).tolist()
    if ends and (margin := 0.1 * np.ptp(ends)):
        ax.set_ylim(min(ends) - margin, max(ends) + margin)
