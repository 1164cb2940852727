"""What becomes of a row before a learner meets it: its gaps, its categories and its scale."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

MEAN_OF = 1_000  # a gap is filled with the mean of this many first values


def indexed_rows(numbers: np.ndarray, categories: Sequence[Sequence[Hashable]]) -> np.ndarray:
    """Each row's numbers, then a flag for each gap, then a 1 for each category, in order of arrival.

    NaN is a gap. No number may be wild, and the slots never run out.
    """
    gaps, filled = np.isnan(numbers), numbers.copy()
    for j, column in enumerate(numbers.T):
        values, counts = column[~gaps[:, j]], np.cumsum(~gaps[:, j])
        for i in np.flatnonzero(gaps[:, j]):
            filled[i, j] = values[: min(counts[i], MEAN_OF)].mean() if counts[i] else values[0]
        filled[:, j] -= values[0] if gaps[0, j] else 0  # a column that starts with a gap starts from its first value

    slots: dict[tuple[int, Hashable], int] = {}
    taken = [[slots.setdefault(cell, len(slots)) for cell in enumerate(row)] for row in categories]
    ones = np.zeros((len(numbers), len(slots)))
    np.put_along_axis(ones, np.array(taken), 1, axis=1)
    return np.hstack([filled, gaps, ones])


# A column's centre and spread, from all its values so far, with the wild ones set aside.

FIRST, GROUP = 16, 5  # values that are judged together, and the most of them that can be wild
REACH = 4  # deviations, which are always in the ordinary range
WILD, FAR = 3, 10  # times as far out as that range reaches
LEAST_CODE, WIDENING, REMEMBERED = 99, 1.5, 3

GROWTH = 4  # a sparse column's wild value adds this many times the sum of squares,
SCORE = 40  # and is this many times its scale
TAMED = 1 / 16  # of the sum of squares, which its replacement adds
DWARFED, RUN = 1e-4, 8  # so many of a sparse column's early squares in a row, under this share of the sum, reset it


def _moments(values: np.ndarray) -> tuple[float, float]:
    return values[0] + (values - values[0]).mean(), (values - values[0]).std()


class DenseColumn(NamedTuple):
    values: np.ndarray = np.zeros(0)  # with the mean in place of each wild one
    mean: float = 0.0  # as of the last refresh
    spread: float = 0.0
    low: float = -np.inf  # the ordinary range
    high: float = np.inf
    least_first: float = 0.0
    wild: tuple[float, ...] = ()
    repeats: int = 0
    was_wild: bool = False  # at the last refresh

    def is_ordinary(self, x: float) -> bool:
        return self.low <= x <= self.high

    def scaled(self, x: float, keeps_wild: bool = False) -> float:
        return (x - self.mean) / self.spread if self.spread and (keeps_wild or self._distance(x) <= WILD) else 0.0

    def with_value(self, x: float) -> "DenseColumn":
        return self._replace(values=np.append(self.values, x), was_wild=False)

    def refreshed(self, x: float, has_codes: bool = True) -> "DenseColumn":
        new = self.with_value(x)._judged_together() if len(self.values) == FIRST - 1 else self._judged(x, has_codes)
        mean, spread = _moments(new.values)
        new, count = new._replace(mean=mean, spread=spread), len(new.values)
        if count >= FIRST and new.high == np.inf:
            return new._replace(low=mean - spread * count**0.5, high=mean + spread * count**0.5)
        return new._replace(low=min(new.low, mean - REACH * spread), high=max(new.high, mean + REACH * spread))

    def _reach(self, x: float) -> float:
        return self.high - self.mean if x > self.mean else self.mean - self.low

    def _distance(self, x: float) -> float:
        return abs(x - self.mean) / self._reach(x)

    def _widened(self, *values: float) -> "DenseColumn":
        return self._replace(low=min(self.low, *values), high=max(self.high, *values))

    def _judged(self, x: float, has_codes: bool) -> "DenseColumn":
        if not self.spread:
            return self.with_value(x)._widened(x, 2 * self.mean - x)
        if self._distance(x) <= WILD:
            return self.with_value(x)._widened(x)
        is_known = x in self.wild[-REMEMBERED:]
        new = self.with_value(self.mean)._replace(
            wild=self.wild + (x,) * (not is_known), repeats=self.repeats + is_known, was_wild=True
        )
        is_tail = x > self.mean and self.least_first >= 0 and 2 * self.spread > self.mean
        is_rare_and_far = self._distance(x) > FAR and new.repeats < 3 + len(new.values) / 10
        if has_codes and is_known and (is_rare_and_far or (abs(x) >= LEAST_CODE and not is_tail)):
            return new
        return new._widened(self.mean + np.copysign(WIDENING * self._reach(x), x - self.mean))

    def _judged_together(self) -> "DenseColumn":
        values, new = self.values, self._replace(least_first=self.values.min())
        ranked = values[np.abs(values - np.sort(values)[FIRST // 2]).argsort()]
        for size in range(FIRST - GROUP, FIRST):
            mean, spread = _moments(ranked[:size])
            if 0 < WILD * REACH * spread < abs(ranked[size] - mean):
                # Values with the mean and the variance of the rest stand for them all.
                return new._replace(values=mean + spread * np.resize([1, -1], FIRST), was_wild=True)
        return new


class SparseColumn(NamedTuple):
    squares: np.ndarray = np.zeros(0)  # of the values that are not 0
    run: int = 0
    spread: float = 0.0

    def is_ordinary(self, x: float) -> bool:
        """Its scale is never held."""
        return False

    def scaled(self, x: float, keeps_wild: bool = True) -> float:
        return x / self.spread if self.spread else 0.0

    def refreshed(self, x: float) -> "SparseColumn":
        if not x:
            return self
        count, total = len(self.squares), self.squares.sum()
        is_wild = count >= FIRST and 0 < max(GROWTH, SCORE**2 / count) * total < x * x
        squares = np.append(self.squares, TAMED * total if is_wild else x * x)
        run = self.run + 1 if count < FIRST + RUN and x * x < DWARFED * total else 0
        if run == RUN:
            squares[:-1] = squares[-RUN:].mean()
        return SparseColumn(squares, run, np.sqrt(squares.mean()))
