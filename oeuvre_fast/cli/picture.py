"""The picture that `--plot` draws."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from oeuvre_fast.cli import wording
from oeuvre_fast.cli.errors import UsageError, require
from oeuvre_fast.cli.terminal import printable
from oeuvre_fast.files import replacing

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


@contextmanager
def drawing(
    path: Path, table: dict[str, Any], title: str, metric: str, level: float, *, log: bool = False
) -> Iterator[Any]:
    """Draw each estimator in a table of steps, give the axes for anything more, and save them."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import EngFormatter

    from oeuvre_fast.plotting import as_text, plot_trace

    figure = Figure(figsize=(9, 4.8), dpi=130, layout="constrained")
    ax = figure.subplots()
    if log:
        table = {name: column[table["step"] >= _FIRST_LOG_STEP] for name, column in table.items()}
        ax.set_xscale("log")
    for rank, name in enumerate(name for name in table if name in wording.ESTIMATORS):
        columns = {"step": "step", "estimate": name, "lower": f"{name}_lower", "upper": f"{name}_upper"}
        own = {key: table[column] for key, column in columns.items() if column in table}
        plot_trace(own, ax, wording.ESTIMATORS[name][0], level)
        line, band = _FAINT if name == "oeuvre" else _PLAIN if rank else _STRONG
        ax.lines[-1].set(**line)
        if "lower" in own:
            ax.collections[-1].set(**band)
    yield ax
    ax.set_title(as_text(printable(title)), loc="left")
    ax.set_ylabel(wording.metric(metric))
    ax.margins(x=0)
    ax.xaxis.set_major_formatter(EngFormatter(sep=""))
    ax.spines[["top", "right"]].set_visible(False)
    ax.get_legend().remove()
    figure.legend(loc="outside lower center", ncols=5, columnspacing=1.2, frameon=False)
    with replacing(path) as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a name in a script that the font lacks
        figure.savefig(file, format=path.suffix[1:].lower())
