"""What is read from a `Scorecard`: one metric at a time, or a table of them all."""

import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from oeuvre_fast._display.tables import TextTable, as_html, with_interval
from oeuvre_fast.estimators._intervals import error_rate, normal_quantile
from oeuvre_fast.estimators._keyed import Key
from oeuvre_fast.metrics._board import Board
from oeuvre_fast.metrics._definitions import Metric, metric_named
from oeuvre_fast.metrics._linearised import WHOLE
from oeuvre_fast.metrics._tally import Belief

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

    _is_overall = False

    def __init__(self, card: Card, name: str, slot: int) -> None:
        self._card, self._name, self._slot = card, name, slot

    @property
    def _board(self) -> Board:
        return self._card._board

    @property
    def _metric(self) -> Metric:
        return self._board.metrics[self._name]

    def reading(self, level: float = 0.95) -> tuple[float, float, float]:
        """The estimate and its bounds at one step. All are NaN, with no warning, while the metric is not defined."""
        with (board := self._board).lock, np.errstate(all="ignore"):
            board.flush()
            z = normal_quantile(error_rate(level))
            (belief,) = board.tallies[self._name].beliefs(self._slot, [z], self._is_overall)
            value, lower, upper = value_and_bounds(self._metric, belief, z)
        return float(value[0]), float(lower[0]), float(upper[0])

    @property
    def overall(self) -> "Overall":
        """The plain metric of all the rows, whatever their order, with the same members."""
        return Overall(self._card, self._name, self._slot)

    @property
    def estimate(self) -> float:
        """The metric. While it is not defined it is NaN, with a warning."""
        if math.isnan(value := self.reading()[0]) and self._board.steps:
            self._board.warn_once(self._title, f"the {self._title} is not defined yet: {self.note}")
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
            return float(board.tallies[self._name].effect(self._slot)[0])

    @property
    def note(self) -> str:
        """Why the metric is not defined yet, or "" if it is."""
        return self._metric.lacks if math.isnan(self.reading()[0]) else ""

    def __reduce__(self) -> tuple[Any, ...]:
        """As the scorecard, and the look-up that gives it."""
        name, keys = self._name, [None, *self._board.keys.slots]
        return operator.getitem, (self._card, name if self._slot == WHOLE else (name, keys[self._slot]))

    def __repr__(self) -> str:
        value = f"not defined yet, as {self.note}" if self.note else with_interval(*self.reading())
        return f"<{self._title}: {value}>"

    @property
    def _title(self) -> str:
        return self._metric.title


class Overall(Gauge):
    """The plain metric, as scikit-learn would give it. The interval is for the stream that the rows were drawn from."""

    _is_overall = True

    @property
    def first_row(self) -> int:
        """The scorecard's row from which it counts. That is 1, unless a release that kept no totals saved the card."""
        return int(self._board.uncounted[WHOLE]) + 1

    @property
    def note(self) -> str:
        return _lack(self._board, self._metric, self._slot) if math.isnan(self.reading()[0]) else ""

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (Gauge(self._card, self._name, self._slot), "overall")

    @property
    def _title(self) -> str:
        return f"overall {super()._title}" + f" from row {self.first_row:,}" * (self.first_row > 1)


def _lack(board: Board, metric: Metric, slot: int) -> str:
    """Why a slot has no plain metric."""
    if board.uncounted[slot] and board.uncounted[slot] == board.rows[slot]:
        return f"it counts from row {board.uncounted[WHOLE] + 1:,}, as the release that saved the others kept no totals"
    return metric.lacks


def table_of(
    board: Board, names: Sequence[str], level: float, overall: bool = False, periods: bool = False
) -> list[Score]:
    """The segments may be `periods`, which share the runs of the whole stream."""
    with board.lock, np.errstate(all="ignore"):
        board.flush()
        mains = {name: metric_named(name).name for name in names}
        metrics = {name: board.metrics[main] for name, main in mains.items()}
        keys, counts, first = [None, *board.keys.slots], board.rows.tolist(), next(iter(metrics))
        z, sure = (
            normal_quantile(error_rate(level) / tests) for tests in (1, max(1, len(board.keys.slots) * len(metrics)))
        )
        columns = {}
        for name, metric in metrics.items():
            tally = board.tallies[mains[name]]
            usual, strict = tally.beliefs(None, [z, sure], overall, share_runs=periods)
            value, lower, upper = value_and_bounds(metric, usual, z)
            worse = _are_worse(metric, (value, lower, upper), value_and_bounds(metric, strict, sure), board.rows)
            columns[name] = list(zip(value.tolist(), lower.tolist(), upper.tolist(), worse.tolist(), strict=True))
        values = np.array([value for value, *_ in columns[first][1:]])
        table = []
        for slot in [WHOLE, *(1 + np.argsort(-metrics[first].badness(values), kind="stable")).tolist()]:
            for name, metric in metrics.items():
                reading, note = columns[name][slot], ""
                if math.isnan(reading[0]):
                    note = _lack(board, metric, slot) if overall else metric.lacks
                table.append(Score(keys[slot], name, counts[slot], *reading, note))
    return table


Columns: TypeAlias = tuple[np.ndarray, np.ndarray, np.ndarray]  # each slot's value, lower bound and upper bound


def _are_worse(metric: Metric, usual: Columns, strict: Columns, rows: np.ndarray) -> np.ndarray:
    """Whether a segment's best case, by the `strict` bounds, is worse than the whole's worst."""
    value, lower, upper = usual
    worst = np.fmax(metric.badness(lower[WHOLE]), metric.badness(upper[WHOLE]))
    if not metric.tally.pools and (rows := rows[1:] * np.isfinite(value[1:])).any():
        # The whole also gets credit for telling the segments apart, so a segment must be worse than their mean too.
        worst = np.fmax(worst, np.average(np.fmin(metric.badness(value[1:]), 1), weights=rows))
    return metric.badness(np.clip(metric.perfect, *strict[1:])) > worst


def value_and_bounds(metric: Metric, belief: Belief, z: float) -> Columns:
    """All three are NaN where the metric is not defined. A bound is infinite where the rows cannot yet give one."""
    least, half = belief.least, z * np.sqrt(belief.variance)
    estimate, reach = (
        np.maximum(belief.estimate, least),
        z * np.sqrt(belief.variance + np.maximum(belief.more_above, 0)),
    )
    low, high = np.maximum(estimate - half, least), estimate + reach
    # Each bound is the further of that normal one, which suits an estimate that lags, and one that suits few rows.
    if belief.scarcity is not None:
        other_low, other_high = least + np.array(_wilson(estimate - least, half, z * z * belief.scarcity))
        low, high = np.fmin(low, other_low).clip(min=least), np.fmax(high, other_high).clip(max=least + 1)
    elif not least:
        high = _poisson_upper(estimate, reach, z * z * belief.unseen)
    value, *ends = (metric.scale.of_loss(loss) + 0.0 for loss in (estimate, low, high))
    lower, upper = ends[::-1] if metric.scale.higher_is_better else ends
    return tuple(np.where(np.isfinite(value), x, np.nan) for x in (value, lower, upper))  # type: ignore[return-value]


def _wilson(estimate: np.ndarray, half: np.ndarray, padding: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Wilson's interval, which is wide on few rows even if they all agree."""
    centre, reach = estimate + padding / 2, np.hypot(half, padding / 2)
    return (centre - reach) / (1 + padding), (centre + reach) / (1 + padding)


def _poisson_upper(estimate: np.ndarray, half: np.ndarray, padding: np.ndarray | float) -> np.ndarray:
    """The score bound for a loss whose variance grows with its mean: rows that lack its rare values understate both."""
    lean = np.fmax(np.minimum(half * half / (2 * estimate), half), padding / 2)
    return estimate + lean + np.hypot(half, lean)


def html_of(table: list[Score], metrics: int) -> str:
    cells = []
    for row in table[: (1 + _SHOWN_SEGMENTS) * metrics]:
        value = row.note or with_interval(row.estimate, row.lower, row.upper)
        cells.append(("all" if row.segment is None else str(row.segment), f"{row.rows:,}", row.metric, value))
    return as_html(TextTable(("segment", "rows", "metric", "value"), cells, "Scorecard"))
