"""`Periods`: from times to the names of the periods that they fall in. `Timeline`: the metrics in each."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from oeuvre_fast._inputs.values import Coded
from oeuvre_fast.estimators._keyed import OTHERS, Key
from oeuvre_fast.metrics._scorecard import Scorecard, with_segments

UNITS = {"minute": "m", "hour": "h", "day": "D", "week": "W", "month": "M", "year": "Y"}  # as NumPy calls them
MOST_PERIODS = 10_000

_MONDAY = np.timedelta64(4, "D")  # NumPy's weeks start on a Thursday
_LEAST_PERIODS = 4  # among the first rows, by default


@dataclass(frozen=True)
class Periods:
    """`length` is one of `UNITS`, for microseconds since 1970, or else a number in the times' own unit."""

    length: str | float

    @classmethod
    def within(cls, span: float) -> "Periods":
        """Round ones, of which a few fit in this span of plain numbers."""
        return cls(10.0 ** math.floor(math.log10(span / _LEAST_PERIODS)) if span else 1.0)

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
    """Its scorecard's segments are periods."""

    periods: Periods
    card: Scorecard
    latest: float = -math.inf
    is_in_order: bool = True

    def __post_init__(self) -> None:
        self.keep([key for key in self.card.segments if key != OTHERS])  # earlier releases put the latest ones there

    def latest_keys(self) -> list[str]:
        """In order of time. None of them has ever been dropped, as that takes so many later ones."""
        return sorted(map(str, self.card.segments), key=self.periods.start_of)[-MOST_PERIODS:]

    def keep(self, keys: Sequence[Key]) -> None:
        """Drop all other periods. The scorecard's own limit, which would keep the first, is put out of reach."""
        self.card = with_segments(self.card, keys, 3 * MOST_PERIODS)


def _distinct(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`np.unique` with its inverse, but quick on long runs of one value."""
    firsts = np.flatnonzero(np.append(True, values[1:] != values[:-1]))
    distinct, indices = np.unique(values[firsts], return_inverse=True)
    return distinct, np.repeat(indices, np.diff(firsts, append=len(values)))
