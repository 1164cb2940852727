"""Drawing an estimate with its interval. Importing this module needs the `plot` extra."""

import numpy as np

try:
    from matplotlib.axes import Axes
except ImportError as error:
    raise ImportError("plots need Matplotlib: install the plot extra, or pip install matplotlib") from error

_MOST_POINTS = 4000


def as_text(text: str) -> str:
    """Keep Matplotlib from reading a user's text as maths, or from leaving it out of the legend."""
    escaped = text.replace("$", r"\$")
    return f" {escaped}" if escaped.startswith("_") else escaped


def new_axes(height: float = 4.5) -> Axes:
    from matplotlib import pyplot

    return pyplot.subplots(figsize=(8, height), layout="constrained")[1]


def plot_trace(table: dict[str, np.ndarray], ax: Axes | None, label: str, level: float = 0.95) -> Axes:
    """Draw columns step and estimate, with lower and upper if present, and widen the view to take them in."""
    ax = ax or new_axes()
    size = len(table["step"])
    kept = np.unique(np.linspace(0, size - 1, min(size, _MOST_POINTS)).astype(int))
    shown = {name: column[kept] for name, column in table.items()}
    earlier = ax.get_ylim() if ax.has_data() else None

    has_band = "lower" in shown
    name = as_text(f"{label}, {100 * level:g}% interval" if has_band else label)
    (line,) = ax.plot(shown["step"], shown["estimate"], linewidth=1.3, marker="o" if size == 1 else "", label=name)
    if has_band:
        ax.fill_between(shown["step"], shown["lower"], shown["upper"], color=line.get_color(), alpha=0.2, linewidth=0)
    _frame(shown, ax, earlier)
    ax.set(xlabel="step", ylabel="loss")
    ax.legend(frameon=False, loc="upper right")
    return ax


def plot_level(loss: float, ax: Axes, label: str) -> None:
    """Draw a loss to compare with, and widen the view to take it in."""
    low, high = ax.get_ylim()
    ax.axhline(loss, color="0.45", linewidth=0.9, linestyle="--", label=f"{label}, {loss:.4g}")
    low, high = min(low, loss), max(high, loss)
    ax.set_ylim(low - 0.04 * (high - low), high + 0.04 * (high - low))
    ax.legend(frameon=False, loc="best")


def _frame(table: dict[str, np.ndarray], ax: Axes, earlier: tuple[float, float] | None) -> None:
    # The first steps are far noisier than the rest, and would flatten it.
    steps = table["step"]
    later = steps - steps[:1] >= (steps[-1:] - steps[:1]) // 50
    values = np.concatenate([table[name][later] for name in ("estimate", "lower", "upper") if name in table])
    values = values[np.isfinite(values)]
    if len(values) and (margin := 0.08 * np.ptp(values)):
        low, high = values.min() - margin, values.max() + margin
        ax.set_ylim((low, high) if earlier is None else (min(low, earlier[0]), max(high, earlier[1])))
