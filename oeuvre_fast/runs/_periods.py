"""`Periods`: from times to the names of the periods that they fall in. `Timeline`: the metrics in each."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from oeuvre_fast._core.errors import warn
from oeuvre_fast._inputs.values import Coded
from oeuvre_fast.estimators._keyed import OTHERS, Key
from oeuvre_fast.metrics._scorecard import Scorecard, joined, periods_of
from oeuvre_fast.runs._result import Reading, Readings, as_reading

UNITS = {"minute": "m", "hour": "h", "day": "D", "week": "W", "month": "M", "year": "Y"}  # as NumPy calls them
MOST_PERIODS = 10_000
_ROOM = 4 * MOST_PERIODS  # puts the scorecard's own limit, which would keep the first, out of reach
_LATENESS, _DAY = 3600e6, 86_400e6  # microseconds
_LONG_LOG = 10_000  # rows

_MONDAY = np.timedelta64(4, "D")  # NumPy's weeks start on a Thursday
_LEAST_PERIODS = 4  # among the first rows, by default


@dataclass(frozen=True)
class Periods:
    """`length` is one of `UNITS`, for microseconds since 1970, or else a number in the times' own unit.

    The other methods take `wall_times`, which are those of the `zone`.
    """

    length: str | float
    zone: str | None = None

    @classmethod
    def within(cls, span: float) -> "Periods":
        """Round ones, of which a few fit in this span of plain numbers."""
        return cls(10.0 ** math.floor(math.log10(span / _LEAST_PERIODS)) if span else 1.0)

    @property
    def is_dated(self) -> bool:
        return isinstance(self.length, str)

    def wall_times(self, times: np.ndarray) -> np.ndarray:
        if not self.zone:
            return times
        import pyarrow as pa
        import pyarrow.compute as pc

        moments = pa.array(times.astype(np.int64), pa.timestamp("us", self.zone))
        return pc.local_timestamp(moments).cast(pa.int64()).to_numpy().astype(np.float64)

    def keys(self, times: np.ndarray) -> Coded:
        """Each period is named by its start."""
        if not isinstance(self.length, str):
            numbers, indices = _distinct(np.floor(np.round(times / self.length, 9)))
            return Coded([self.moment(number * self.length + 0.0) for number in numbers.tolist()], indices)
        moments, unit = times.astype(np.int64).view("M8[us]"), UNITS[self.length]
        starts = (moments - _MONDAY).astype("M8[W]") + _MONDAY if unit == "W" else moments.astype(f"M8[{unit}]")
        starts, indices = _distinct(starts)
        return Coded([str(start).replace("T", " ") + ":00" * (unit == "h") for start in starts], indices)

    def moment(self, time: float) -> str:
        if not isinstance(self.length, str):
            return f"{time:.15g}"
        return str(np.datetime64(int(time), "us").astype("M8[s]")).replace("T", " ")

    def start_of(self, key: str) -> float | np.datetime64:
        return np.datetime64(key, "s") if isinstance(self.length, str) else float(key)

    def end_of(self, key: str) -> float | np.datetime64:
        if not isinstance(self.length, str):
            return float(self.moment(float(key) + self.length))
        unit, count = ("D", 7) if self.length == "week" else (UNITS[self.length], 1)
        return (np.datetime64(key).astype(f"M8[{unit}]") + count).astype("M8[s]")

    def __str__(self) -> str:
        return self.length if isinstance(self.length, str) else f"period of {self.length:g}"


@dataclass
class Timeline:
    """Its scorecard's segments are periods. `earliest` and `latest` are the times at its ends, as the log has them."""

    periods: Periods
    card: Scorecard
    earliest: float = math.inf
    latest: float = -math.inf
    is_in_order: bool = True
    has_hours: bool = False  # whether any time is not a midnight

    def __post_init__(self) -> None:
        self._keep([key for key in self.card.segments if key != OTHERS])  # earlier releases put the latest ones there

    def note_times(self, times: np.ndarray, rows_before: int) -> int | None:
        """Return the row that first shows the log to be out of order, if it is among these.

        A service writes its rows a little late, so that takes an hour, or else half of a long log's span.
        """
        reached = np.maximum.accumulate(np.maximum(times, self.latest))
        lag, first = reached - times, self.earliest if rows_before else times[0]
        self.earliest, self.latest = float(first), float(reached[-1])
        if self.periods.is_dated:
            self.has_hours = self.has_hours or bool(np.any(times % _DAY))
            is_long = rows_before + np.arange(len(times)) >= _LONG_LOG
            lag *= (lag > _LATENESS) | (is_long & (2 * lag > reached - first))
        if not (self.is_in_order and lag.any()):
            return None
        self.is_in_order = False
        return int(lag.nonzero()[0][0])

    def prune(self) -> None:
        """Call this after at most `MOST_PERIODS` new periods."""
        if (count := len(self.card.segments)) > MOST_PERIODS:
            warn(f"there are too many periods, so only the latest {MOST_PERIODS:,} are kept; give a longer --period")
        if count > 2 * MOST_PERIODS:  # seldom, since it copies them all
            self._keep(self._latest_keys())

    def has_ended_before(self, other: "Timeline") -> bool:
        """Whether its rows are an earlier stretch of the stream, and not another worker's share of the same one."""
        return bool(self.card.steps and other.card.steps) and 2 * self.latest < other.earliest + other.latest

    def join(self, other: "Timeline") -> None:
        if self.has_ended_before(other) or not self.card.steps:
            self.earliest = other.earliest
        self.latest, self.has_hours = max(self.latest, other.latest), self.has_hours or other.has_hours
        self.card = joined([self.card, other.card], [True, True], max_segments=_ROOM)
        self.prune()

    def readings(self, level: float) -> dict[str, Readings]:
        """Each period's plain metrics, in order of time."""
        found: dict[str, Readings] = {key: {} for key in self._latest_keys()}
        table, older = periods_of(self.card, level)
        for row in table[len(self.card.metrics) :]:
            if isinstance(row.segment, str) and row.segment in found:
                more: Reading = {"rows": row.rows, "at_end": True} if row.segment in older else {"rows": row.rows}
                found[row.segment][row.metric] = as_reading(row) | more
        return found

    def _latest_keys(self) -> list[str]:
        """In order of time. None of them has ever been dropped, as that takes so many later ones."""
        return sorted(map(str, self.card.segments), key=self.periods.start_of)[-MOST_PERIODS:]

    def _keep(self, keys: Sequence[Key]) -> None:
        self.card = joined([self.card], [True], keys, max_segments=_ROOM)


def _distinct(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`np.unique` with its inverse, but quick on long runs of one value."""
    firsts = np.flatnonzero(np.append(True, values[1:] != values[:-1]))
    distinct, indices = np.unique(values[firsts], return_inverse=True)
    return distinct, np.repeat(indices, np.diff(firsts, append=len(values)))
