"""What is read from a `Scorecard`: one metric at a time, or a table of them all."""

import math
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

import numpy as np

from oeuvre_fast._core.warning import warn
from oeuvre_fast._display.tables import TextTable, as_html, with_interval
from oeuvre_fast.estimators._design_effect import read_effects
from oeuvre_fast.estimators._intervals import error_rate
from oeuvre_fast.metrics._bounds import value_and_bounds
from oeuvre_fast.metrics._definitions import Metric
from oeuvre_fast.metrics._runs import WHOLE
from oeuvre_fast.metrics._tallies import Means
from oeuvre_fast.monitoring._alerts import Key

_SHOWN_SEGMENTS = 10  # in a notebook


class Score(NamedTuple):
    """A row of `Scorecard.table`.

    Attributes:
        segment: The key, or None for all the rows together.
        rows: How many the segment has had.
        worse: Whether the segment is surely worse than all the rows together, allowing for the number of segments.
        note: If the metric is not defined yet, so that its numbers are NaN, why not.
    """

    segment: Key | None
    metric: str
    rows: int
    estimate: float
    lower: float
    upper: float
    worse: bool
    note: str


class Card(Protocol):
    """A scorecard, as its readings know it."""

    _warned: set[str]

    @property
    def steps(self) -> int: ...
    def _reading(self, metric: Metric) -> AbstractContextManager[Means]: ...


class Gauge:
    """One metric of a scorecard, for all the rows or for one segment. It follows the scorecard."""

    def __init__(self, card: Card, metric: Metric, slot: int) -> None:
        self._card, self._metric, self._slot = card, metric, slot

    def _read(self, level: float = 0.95) -> list[float]:
        with self._card._reading(self._metric) as tally:
            belief = tally.read(slice(self._slot, self._slot + 1))
            return [float(x[0]) for x in value_and_bounds(self._metric, belief, level)]

    @property
    def estimate(self) -> float:
        """The metric of the current model. While it is not defined it is NaN, with a warning."""
        if math.isnan(value := self._read()[0]) and self._card.steps and self._metric.name not in self._card._warned:
            self._card._warned.add(self._metric.name)
            warn(f"the {self._metric.title} is not defined yet: {self._metric.lacks}")
        return value

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """An approximate confidence interval at this step, or (-inf, inf) while the metric is not defined."""
        value, lower, upper = self._read(level)
        return (-math.inf, math.inf) if math.isnan(value) else (lower, upper)

    @property
    def design_effect(self) -> float:
        """How many rows are worth one independent row, for this metric."""
        with self._card._reading(self._metric) as tally:
            return float(read_effects(tally.states["runs"][self._slot]))

    @property
    def note(self) -> str:
        """Why the metric is not defined yet, or "" if it is."""
        return self._metric.lacks if math.isnan(self._read()[0]) else ""

    def __repr__(self) -> str:
        value = f"not defined yet, as {self.note}" if self.note else with_interval(*self._read())
        return f"<{self._metric.title}: {value}>"


def table_of(
    card: Card, metrics: Mapping[str, Metric], keys: Sequence[Key | None], rows: np.ndarray, level: float
) -> list[Score]:
    """`keys` and `rows` are those of each slot."""
    columns = {name: _column(card, metric, rows, len(metrics), level) for name, metric in metrics.items()}
    first, counts = next(iter(metrics)), rows.tolist()
    values = np.array([value for value, *_ in columns[first][1:]])
    worst_first = 1 + np.argsort(-metrics[first].badness(values), kind="stable")
    table = []
    for slot in [WHOLE, *worst_first.tolist()]:
        for name, metric in metrics.items():
            reading = columns[name][slot]
            table.append(
                Score(keys[slot], name, counts[slot], *reading, metric.lacks if math.isnan(reading[0]) else "")
            )
    return table


def _column(
    card: Card, metric: Metric, rows: np.ndarray, metrics: int, level: float
) -> list[tuple[float, float, float, bool]]:
    """Each slot's value and bounds, and whether it is surely worse than the whole."""
    slots = len(rows)
    tests = max(1, (slots - 1) * metrics)
    with card._reading(metric) as tally:
        belief = tally.read(slice(slots))
        value, lower, upper = value_and_bounds(metric, belief, level)
        variance = np.fmax(belief.variance, tally.variance_if_equal(slots))
        _, lowest, highest = value_and_bounds(metric, belief._replace(variance=variance), 1 - error_rate(level) / tests)
    # A segment's best case, against the whole's worst.
    worst = np.fmax(metric.badness(lower[WHOLE]), metric.badness(upper[WHOLE]))
    if not tally.pools and (rows := rows[1:] * np.isfinite(value[1:])).any():
        # The whole also gets credit for telling the segments apart, so a segment must be worse than their mean too.
        worst = np.fmax(worst, np.average(np.fmin(metric.badness(value[1:]), 1), weights=rows))
    worse = metric.badness(np.clip(metric.perfect, lowest, highest)) > worst
    return list(zip(value.tolist(), lower.tolist(), upper.tolist(), worse.tolist(), strict=True))


def html_of(table: list[Score], metrics: int) -> str:
    cells = []
    for row in table[: (1 + _SHOWN_SEGMENTS) * metrics]:
        value = row.note or with_interval(row.estimate, row.lower, row.upper)
        cells.append(("all" if row.segment is None else str(row.segment), f"{row.rows:,}", row.metric, value))
    return as_html(TextTable(("segment", "rows", "metric", "value"), cells, "Scorecard"))
