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

    from oeuvre_fast.cli._report import Result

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
    names = sorted(result["estimates"], key=lambda name: name != result.get("recommended"))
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
    if margin := 0.1 * np.ptp(ends):
        ax.set_ylim(min(ends) - margin, max(ends) + margin)
