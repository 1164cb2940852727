"""What is read from a `Scorecard`: one metric at a time, or a table of them all."""

import math
import operator
from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np

from oeuvre_fast._display.tables import TextTable, as_html, with_interval
from oeuvre_fast.estimators._design_effect import read_effects
from oeuvre_fast.estimators._intervals import error_rate, normal
from oeuvre_fast.estimators._keyed import Key
from oeuvre_fast.metrics._board import Board
from oeuvre_fast.metrics._definitions import Metric
from oeuvre_fast.metrics._tallies import WHOLE, Belief, Means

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

    _board: Board


class Gauge:
    """One metric of a scorecard, for all the rows or for one segment. It follows the scorecard."""

    def __init__(self, card: Card, metric: Metric, slot: int) -> None:
        self._card, self._metric, self._slot = card, metric, slot

    @property
    def _board(self) -> Board:
        return self._card._board

    def reading(self, level: float = 0.95) -> tuple[float, float, float]:
        """The estimate and its bounds at one step. All are NaN, with no warning, while the metric is not defined."""
        with (board := self._board).lock, np.errstate(all="ignore"):
            board.flush()
            belief = board.tallies[self._metric.name].read(self._slot)
            value, lower, upper = value_and_bounds(self._metric, belief, level)
        return float(value[0]), float(lower[0]), float(upper[0])

    @property
    def estimate(self) -> float:
        """The metric of the current model. While it is not defined it is NaN, with a warning."""
        metric = self._metric
        if math.isnan(value := self.reading()[0]) and self._board.steps:
            self._board.warn_once(metric.name, f"the {metric.title} is not defined yet: {metric.lacks}")
        return value

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """An approximate confidence interval at this step, or (-inf, inf) while the metric is not defined."""
        value, lower, upper = self.reading(level)
        return (-math.inf, math.inf) if math.isnan(value) else (lower, upper)

    @property
    def design_effect(self) -> float:
        """How many rows are worth one independent row, for this metric."""
        with (board := self._board).lock:
            board.flush()
            return float(read_effects(board.tallies[self._metric.name].blends.at(self._slot)["state"]["runs"])[0])

    @property
    def note(self) -> str:
        """Why the metric is not defined yet, or "" if it is."""
        return self._metric.lacks if math.isnan(self.reading()[0]) else ""

    def __reduce__(self) -> tuple[Any, ...]:
        """As the scorecard, and the look-up that gives it."""
        name, keys = self._metric.name, [None, *self._board.keys.slots]
        return operator.getitem, (self._card, name if self._slot == WHOLE else (name, keys[self._slot]))

    def __repr__(self) -> str:
        value = f"not defined yet, as {self.note}" if self.note else with_interval(*self.reading())
        return f"<{self._metric.title}: {value}>"


def table_of(board: Board, metrics: Mapping[str, Metric], level: float) -> list[Score]:
    with board.lock:
        board.flush()
        keys, counts, first = [None, *board.keys.slots], board.rows.tolist(), next(iter(metrics))
        tests = max(1, len(board.keys.slots) * len(metrics))
        columns = {
            name: _column(one, board.tallies[one.name], board.rows, tests, level) for name, one in metrics.items()
        }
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
    metric: Metric, tally: Means, rows: np.ndarray, tests: int, level: float
) -> list[tuple[float, float, float, bool]]:
    """Each slot's value and bounds, and whether it is surely worse than the whole, allowing for so many tests."""
    with np.errstate(all="ignore"):
        belief = tally.read(None)
        value, lower, upper = value_and_bounds(metric, belief, level)
        variance = np.fmax(belief.variance, tally.variance_if_equal())
        _, lowest, highest = value_and_bounds(metric, belief._replace(variance=variance), 1 - error_rate(level) / tests)
    # A segment's best case, against the whole's worst.
    worst = np.fmax(metric.badness(lower[WHOLE]), metric.badness(upper[WHOLE]))
    if not tally.pools and (rows := rows[1:] * np.isfinite(value[1:])).any():
        # The whole also gets credit for telling the segments apart, so a segment must be worse than their mean too.
        worst = np.fmax(worst, np.average(np.fmin(metric.badness(value[1:]), 1), weights=rows))
    worse = metric.badness(np.clip(metric.perfect, lowest, highest)) > worst
    return list(zip(value.tolist(), lower.tolist(), upper.tolist(), worse.tolist(), strict=True))


def value_and_bounds(metric: Metric, belief: Belief, level: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """All three are NaN where the metric is not defined. A bound is infinite where the rows cannot yet give one."""
    z = normal(np.ones(1), error_rate(level))
    estimate, half = np.maximum(belief.estimate, 0), z * np.sqrt(belief.variance)
    # Each bound is the further of the normal one, which suits an estimate that lags, and one that suits few rows.
    reach = z * np.sqrt(belief.variance + np.maximum(belief.more_above, 0))
    low, high = np.maximum(estimate - half, 0), estimate + reach
    if belief.scarcity is None:
        high = _poisson_upper(estimate, reach, z * z * belief.unseen)
    else:
        other_low, other_high = _wilson(estimate, half, z * z * belief.scarcity)
        low, high = np.minimum(low, other_low).clip(min=0), np.maximum(high, other_high).clip(max=1)
    value, *ends = (metric.scale.of_loss(loss) for loss in (estimate, low, high))
    lower, upper = ends[::-1] if metric.scale.higher_is_better else ends
    return tuple(np.where(np.isfinite(value), x, np.nan) for x in (value, lower, upper))  # type: ignore[return-value]


def _wilson(estimate: np.ndarray, half: np.ndarray, padding: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Wilson's interval, which is wide on few rows even if they all agree."""
    centre, reach = estimate + padding / 2, np.hypot(half, padding / 2)
    return (centre - reach) / (1 + padding), (centre + reach) / (1 + padding)


def _poisson_upper(estimate: np.ndarray, half: np.ndarray, padding: np.ndarray) -> np.ndarray:
    """The score bound for a loss whose variance grows with its mean: rows that lack its rare values understate both."""
    lean = np.fmax(np.minimum(half * half / (2 * estimate), half), padding / 2)
    return estimate + lean + np.hypot(half, lean)


def html_of(table: list[Score], metrics: int) -> str:
    cells = []
    for row in table[: (1 + _SHOWN_SEGMENTS) * metrics]:
        value = row.note or with_interval(row.estimate, row.lower, row.upper)
        cells.append(("all" if row.segment is None else str(row.segment), f"{row.rows:,}", row.metric, value))
    return as_html(TextTable(("segment", "rows", "metric", "value"), cells, "Scorecard"))
