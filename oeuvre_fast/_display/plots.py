"""`Band`, an estimate with its interval, and what every figure shares. Only drawing needs the `plot` extra."""

import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from oeuvre_fast._core.files import replacing

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D

_MOST_POINTS = 4000
_MARGIN = 0.08  # of the view, above and below the values


class Band(NamedTuple):
    x: np.ndarray
    estimate: np.ndarray
    lower: np.ndarray | None = None
    upper: np.ndarray | None = None

    @classmethod
    def named(cls, table: Mapping[str, np.ndarray], name: str) -> "Band":
        """From a table of steps, such as a run's history."""
        return cls(table["step"], table[name], table.get(f"{name}_lower"), table.get(f"{name}_upper"))

    def at(self, points: np.ndarray) -> "Band":
        return Band._make(None if column is None else column[points] for column in self)

    def settled(self) -> "Band":
        """Without the first steps, which are far noisier than the rest, and would flatten it."""
        return self.at(self.x >= self.x[-1:] // 50)

    def label(self, name: str, level: float) -> str:
        return literal(name if self.lower is None else f"{name}, {100 * level:g}% interval")

    def draw(self, ax: "Axes", shading: Mapping[str, object] | None = None, **look: object) -> "Line2D":
        """`look` has Matplotlib's options for the line, and `shading` those for the interval."""
        (line,) = ax.plot(self.x, self.estimate, **{"marker": "o" if len(self.x) == 1 else "", **look})
        if self.lower is not None:
            shading = {"color": line.get_color(), "alpha": 0.2, "linewidth": 0, **(shading or {})}
            ax.fill_between(self.x, self.lower, self.upper, **shading)
        return line


def plot_loss(band: Band, ax: "Axes | None", name: str, level: float) -> "Axes":
    """Draw a loss over steps, beside whatever the axes have."""
    ax = ax or new_axes()
    size, earlier = len(band.x), ax.get_ylim() if ax.has_data() else ()
    band = band.at(np.unique(np.linspace(0, size - 1, min(size, _MOST_POINTS)).astype(int)))
    band.draw(ax, linewidth=1.3, label=band.label(name, level))
    fit_view(ax, band.settled()[1:], earlier)
    ax.set(xlabel="step", ylabel="loss")
    ax.legend(frameon=False, loc="upper right")
    return ax


def draw_level(ax: "Axes", value: float, label: str, colour: str = "0.45") -> None:
    """A value to compare with."""
    ax.axhline(value, color=colour, linewidth=0.9, linestyle="--", label=label)


def fit_view(ax: "Axes", columns: Iterable[np.ndarray | None], earlier: Iterable[float] = ()) -> None:
    """Show these values, and the ends of an earlier view."""
    values = np.concatenate([[], *(column[np.isfinite(column)] for column in columns if column is not None)])
    if len(values) and (margin := _MARGIN * np.ptp(values)):
        ends = [values.min() - margin, values.max() + margin, *earlier]
        ax.set_ylim(min(ends), max(ends))


def literal(text: str) -> str:
    """Keep Matplotlib from reading a user's text as maths, or from leaving it out of the legend."""
    escaped = text.replace("$", r"\$")
    return f" {escaped}" if escaped.startswith("_") else escaped


def new_figure(width: float, height: float, *, for_file: bool) -> "Figure":
    """The sizes are in inches. One for a file is kept from pyplot's windows."""
    try:
        from matplotlib.figure import Figure
    except ImportError as error:
        raise ImportError("plots need Matplotlib: install the plot extra, or pip install matplotlib") from error
    if for_file:
        return Figure(figsize=(width, height), layout="constrained")
    from matplotlib import pyplot

    return pyplot.figure(figsize=(width, height), layout="constrained")


def new_axes(height: float = 4.5) -> "Axes":
    return new_figure(8, height, for_file=False).subplots()


def save(figure: "Figure", path: str | os.PathLike[str], dpi: int) -> None:
    """In the format that the path ends in."""
    import matplotlib

    # Publishers refuse Type 3 fonts.
    with matplotlib.rc_context({"pdf.fonttype": 42, "ps.fonttype": 42}), replacing(path) as file:
        figure.savefig(file, format=os.path.splitext(path)[1][1:].lower() or None, dpi=dpi)
