"""`Standing`: how a candidate stands, and the table and the plot of them all."""

import math
import re
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from oeuvre_fast._display.plots import literal, new_axes
from oeuvre_fast._display.tables import TextTable, shortened

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_HEADINGS = "candidate", "status", "steps", "loss", "95% interval", "gap to leader", "95% interval"
_MOST_CANDIDATES, _MOST_CHARACTERS = 20, 44
_LINEAR_RANGE = 30  # gaps that differ by a larger factor go on a log scale
_COLOURS = {"leader": "C1", "running": "C0"}


class Standing(NamedTuple):
    """One row of `Selection.table`. For a candidate that is out, the figures are those of its last step.

    Attributes:
        position: The candidate's place among those given, from 0.
        name: Its key in a dict of candidates, or else its `repr`.
        status: "leader", "running", "dropped" (surely worse), "diverged", or "failed" (your own code raised).
        steps: The steps that it took in this selection.
        loss: Its current loss, between `lower` and `upper`. NaN if it diverged or failed.
        gap: How much higher that is than the leader's, between `gap_lower` and `gap_upper`.
    """

    position: int
    name: Hashable
    status: str
    steps: int
    loss: float
    lower: float
    upper: float
    gap: float
    gap_lower: float
    gap_upper: float


def table_of(standings: Sequence[Standing], title: str = "") -> TextTable:
    rows = []
    for row in standings:
        gap = ("", "") if row.status == "leader" else _cells(row.gap, row.gap_lower, row.gap_upper)
        rows.append([str(row.name), row.status, f"{row.steps:,}", *_cells(row.loss, row.lower, row.upper), *gap])
    return TextTable(_HEADINGS, rows, title)


def _cells(value: float, lower: float, upper: float) -> tuple[str, str]:
    return "" if math.isnan(value) else f"{value:.4g}", f"{lower:.4g} to {upper:.4g}" if math.isfinite(lower) else ""


def plot_gaps(table: Sequence[Standing], ax: "Axes | None", level: float) -> "Axes":
    """Draw the first candidates' gaps, whose intervals, unlike those of their losses, tell them apart."""
    shown, leader = table[:_MOST_CANDIDATES], table[0]
    ax = ax or new_axes(height=1.4 + 0.28 * len(shown))
    sizes = [size for row in shown if 0 < (size := max(abs(row.gap), row.gap_upper)) < math.inf]
    if sizes and max(sizes) > _LINEAR_RANGE * min(sizes):
        ax.set_xscale("symlog", linthresh=10 ** math.floor(math.log10(min(sizes))))
        ax.xaxis.get_major_locator().set_params(numticks=8)
    else:
        ax.locator_params("x", nbins=5)
    ax.axvline(0, color="0.8", linewidth=0.9)
    for place, row in enumerate(shown):
        colour = _COLOURS.get(row.status, "0.55")
        ax.plot([row.gap_lower, row.gap_upper], [place, place], color=colour)
        ax.plot(row.gap, place, "o", color=colour, markersize=5)
    ax.set_yticks(range(len(shown)), map(_label, shown))
    ax.set(ylim=(len(shown) - 0.5, -0.5), xlabel=f"loss above the leader's, {100 * level:g}% interval")
    among = f"\nThe first {len(shown)} of {len(table):,} candidates" if len(shown) < len(table) else ""
    ax.set_title(f"Leader's loss {leader.loss:.4g} at step {leader.steps:,}{among}", loc="left")
    return ax


def _label(row: Standing) -> str:
    rounded = re.sub(r"\d+\.\d{10,}", lambda number: f"{float(number[0]):.5g}", str(row.name))
    name = literal(shortened(rounded, _MOST_CHARACTERS))
    return name if row.status == "running" else f"{name} ({row.status})"
