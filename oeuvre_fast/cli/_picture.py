"""The picture that `--plot` and `--report` draw."""

import contextlib
import io
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from oeuvre_fast._display.plots import Band, draw_level, fit_view, literal, new_figure, save
from oeuvre_fast._display.tables import printable
from oeuvre_fast.cli import _wording as wording
from oeuvre_fast.cli._errors import UsageError, require

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from oeuvre_fast.runs._periods import Periods
    from oeuvre_fast.runs._result import Result

_FORMATS = ".png", ".svg", ".pdf", ".jpg", ".jpeg"
_FIRST_LOG_STEP, _DPI = 50, 130
_WIDE = 4  # times the usual width of an interval

# The looks of a band: for the estimate to read, for baselines, and for the noisy OEUVRE.
_STRONG: dict = {"linewidth": 1.7, "zorder": 2.4, "shading": {"alpha": 0.28, "zorder": 2.1}}
_PLAIN: dict = {"linewidth": 1.1, "zorder": 2.5, "shading": {"alpha": 0.15}}
_FAINT: dict = {"linewidth": 0.8, "alpha": 0.6, "shading": {"alpha": 0.12}}


def check(path: Path) -> None:
    require("plot", "--plot")
    if path.suffix.lower() not in _FORMATS:
        raise UsageError(f"--plot takes a file name that ends in one of {', '.join(_FORMATS)}; got {str(path)!r}")


def draw(
    table: dict[str, np.ndarray],
    title: str,
    result: "Result",
    *,
    limit: float | None = None,
    log: bool = False,
) -> "Figure":
    """Draw each estimator in a table of steps, and its "truth" if it has one."""
    ax = new_figure(9, 4.8, for_file=True).subplots()
    if log:
        table = {name: column[table["step"] >= _FIRST_LOG_STEP] for name, column in table.items()}
        ax.set_xscale("log")
    names = [name for name, estimate in result["estimates"].items() if estimate.get("holds", True)]
    names.sort(key=lambda name: name != result.get("recommended"))
    bands = {name: Band.named(table, name) for name in names}
    for name, band in bands.items():
        look = _STRONG if name == names[0] else _FAINT if name == "oeuvre" else _PLAIN
        band.draw(ax, label=band.label(wording.estimator(name)[0], result["level"]), **look)
    if "truth" in table:
        ax.plot(table["step"], table["truth"], "k--", linewidth=1.2, zorder=3, label="True loss")
    _frame(ax, {name: band if log else band.settled() for name, band in bands.items()}, limit)
    if (constant := result.get("constant")) is not None and ax.get_ylim()[0] <= constant <= ax.get_ylim()[1]:
        draw_level(ax, constant, "Best constant")
    ax.set_ylabel(wording.metric(result["metric"]))
    _count_along(ax, "step")
    return _finish(ax.figure, title, [alert["step"] for alert in result.get("alerts", ())], limit)


def draw_metrics(
    table: dict[str, np.ndarray], title: str, result: "Result", limit: float | None, changes: list[int]
) -> "Figure":
    """Draw each metric in a table of steps. New versions start at the `changes`."""
    bands = {name: Band.named(table, name) for name in result["metrics"]}
    figure = _panels(bands, changes, result["level"])
    for ax, (name, band) in zip(figure.axes, bands.items(), strict=True):
        _frame(ax, {name: band.settled()}, limit if name == result["metric"] else None)
    _count_along(figure.axes[-1], "row")
    return _finish(figure, title, [alert["step"] for alert in result.get("alerts", ())], limit)


def draw_periods(periods: "Periods", title: str, result: "Result", limit: float | None, changes: list[str]) -> "Figure":
    """Draw each metric by period."""
    from matplotlib import dates

    # Each period has a point at its start and at its end, and then a break unless the next follows at once.
    edges = np.array([(periods.start_of(key), periods.end_of(key)) for key in result["periods"]])
    kept = np.ones((len(edges), 3), bool)
    kept[:, 2] = np.append(edges[1:, 0] != edges[:-1, 1], False)
    bands = {}
    for name in result["metrics"]:
        readings = [row[name] for row in result["periods"].values()]
        columns = np.array([(one["value"], one["lower"], one["upper"]) for one in readings]).T
        bands[name] = Band(edges[:, [0, 1, 1]], *(np.outer(column, [1, 1, np.nan]) for column in columns)).at(kept)
    figure = _panels(bands, list(map(periods.start_of, changes)), result["level"])
    for ax, band in zip(figure.axes, bands.values(), strict=True):  # a few rows' interval must not flatten the rest
        widths = np.subtract(band.upper, band.lower)  # type: ignore[arg-type]
        if np.isfinite(widths).any():
            usual = band.at(widths <= _WIDE * np.median(widths[np.isfinite(widths)]))
            fit_view(ax, [band.estimate, usual.lower, usual.upper])
    if isinstance(periods.length, str):
        axis = figure.axes[-1].xaxis
        axis.set_major_formatter(dates.ConciseDateFormatter(axis.get_major_locator()))
    alerts = [periods.start_of(alert["time"]) for alert in result.get("alerts", ())]
    zone = f" in {result['timezone']}" if "timezone" in result else ""
    return _finish(figure, f"{title}, by {periods}{zone}" if title else f"By {periods}{zone}", alerts, limit)


def _panels(bands: dict[str, Band], changes: list, level: float) -> "Figure":
    """One for each metric."""
    figure = new_figure(9, 1.8 + 1.4 * len(bands), for_file=True)
    figure.subplots(len(bands), sharex=True)
    for ax, (name, band) in zip(figure.axes, bands.items(), strict=True):
        band.draw(ax, label=band.label("Estimate", level), **_STRONG)
        if changes:
            ax.vlines(changes, 0, 1, "0.45", linewidth=0.9, label="New version", transform=ax.get_xaxis_transform())
        ax.set_ylabel(wording.metric(name))
    figure.align_ylabels()
    return figure


def _frame(ax: "Axes", bands: dict[str, Band], limit: float | None) -> None:
    """Fit the view to the lines and the first one's interval, letting the wildest swings run out of it."""

    def usual(column: np.ndarray | None) -> np.ndarray | None:
        finite = () if column is None else column[np.isfinite(column)]
        return np.percentile(finite, [3, 97]) if len(finite) else None

    lines = [usual(band.estimate) if name == "oeuvre" else band.estimate for name, band in bands.items()]
    first = next(iter(bands.values()))
    fit_view(ax, [*lines, usual(first.lower), usual(first.upper), None if limit is None else np.array([limit])])


def _count_along(ax: "Axes", what: str) -> None:
    from matplotlib.ticker import EngFormatter

    ax.set_xlabel(what)
    ax.xaxis.set_major_formatter(EngFormatter(sep=""))


def _finish(figure: "Figure", title: str, alerts: list, limit: float | None) -> "Figure":
    """Put the title, the alerts and the limit on its first panel."""
    first = figure.axes[0]
    if alerts:
        first.vlines(alerts, 0, 1, "tab:red", ":", label="Alert", transform=first.get_xaxis_transform())
    if limit is not None:
        draw_level(first, limit, "Limit", "tab:red")
    first.set_title(literal(printable(title)), loc="left")
    for ax in figure.axes:
        ax.margins(x=0)
        ax.spines[["top", "right"]].set_visible(False)
    legend = first.get_legend_handles_labels()
    figure.legend(*legend, loc="outside lower center", ncols=5, columnspacing=1.2, frameon=False)
    return figure


def write(figure: "Figure", path: Path) -> None:
    with _any_script():
        save(figure, path, _DPI)


def as_png(figure: "Figure") -> bytes:
    with _any_script():
        figure.savefig(file := io.BytesIO(), format="png", dpi=_DPI, metadata={"Software": None})
    return file.getvalue()


@contextlib.contextmanager
def _any_script() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a name in a script that the font lacks
        yield
