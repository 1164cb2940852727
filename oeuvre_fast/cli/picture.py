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


def check(path: Path) -> None:
    require("plot", "--plot")
    if path.suffix.lower() not in _FORMATS:
        raise UsageError(f"--plot takes a file name that ends in one of {', '.join(_FORMATS)}; got {str(path)!r}")


@contextmanager
def drawing(path: Path, table: dict[str, Any], title: str, metric: str, level: float) -> Iterator[Any]:
    """Draw each estimator in a table of steps, give the axes for anything more, and save them."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import EngFormatter

    from oeuvre_fast.plotting import as_text, plot_trace

    figure = Figure(figsize=(9, 4.8), dpi=130, layout="constrained")
    ax = figure.subplots()
    for rank, name in enumerate(name for name in table if name in wording.ESTIMATORS):
        columns = {"step": "step", "estimate": name, "lower": f"{name}_lower", "upper": f"{name}_upper"}
        own = {key: table[column] for key, column in columns.items() if column in table}
        plot_trace(own, ax, wording.ESTIMATORS[name][0], level)
        ax.lines[-1].set(linewidth=0.9 if rank else 1.8, zorder=2.2 if rank else 2.5)
        if "lower" in own:
            ax.collections[-1].set(alpha=0.13 if rank else 0.3, zorder=1 if rank else 2.1)
    yield ax
    ax.set_title(as_text(printable(title)), loc="left")
    ax.set_ylabel(wording.metric(metric))
    ax.margins(x=0)
    ax.xaxis.set_major_formatter(EngFormatter(sep=""))
    ax.spines[["top", "right"]].set_visible(False)
    ax.get_legend().remove()
    figure.legend(loc="outside lower center", ncols=4, frameon=False)
    with replacing(path) as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a name in a script that the font lacks
        figure.savefig(file, format=path.suffix[1:].lower())
