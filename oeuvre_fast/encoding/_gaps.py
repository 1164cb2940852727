"""`GapFiller`: what stands in for a missing number."""

from collections.abc import Sequence

import numpy as np

_MEAN_OF = 1_000  # a gap is filled with the mean of the column's values so far, up to this many


class GapFiller:
    """Fills a gap with the mean of its column's earlier values.

    Before any value there is no mean, and 0 could be so far from the values to come that it would spoil their
    scaling. So a column that starts with a gap is `shifted`: measured from its first value, which 0 then stands for.
    Sparse rows are never centred by the learner, so there every column is shifted.
    """

    def __init__(self, columns: int, shift: bool):
        self.first = np.zeros(columns)
        self.total = np.zeros(columns)  # of the values less the first, so that a large offset costs no precision
        self.count = np.zeros(columns, np.int64)
        self.shifted = np.full(columns, shift)
        self._views = self.first.data, self.total.data, self.count.data, self.shifted.data  # quicker, for one cell
        self.unsettled = list(range(columns))  # those that may have fewer values than the mean takes

    def fill(self, values: np.ndarray, gaps: np.ndarray | None) -> np.ndarray:
        if gaps is None and not self.shifted.any():
            self._learn(values[:_MEAN_OF], np.flatnonzero(self.count < _MEAN_OF))
            return values
        touched = np.flatnonzero(self.shifted if gaps is None else self.shifted | gaps.any(axis=0))
        self._learn(values[:_MEAN_OF], np.setdiff1d(np.flatnonzero(self.count < _MEAN_OF), touched))
        part = values[:, touched]
        means = np.tile(self.total[touched] / np.maximum(self.count[touched], 1), (len(values), 1))
        learning = self.count[touched] < _MEAN_OF
        means[:, learning] = self._learn(values, touched[learning])
        first, shifted = self.first[touched], self.shifted[touched]
        with np.errstate(over="ignore", invalid="ignore"):
            part = np.where(np.isnan(part), means + first * ~shifted, part - first * shifted)
        values = values.copy()
        values[:, touched] = np.nan_to_num(part)
        return values

    def stand_ins(self, values: np.ndarray, gaps: np.ndarray | None) -> np.ndarray:
        """As `fill`, but nothing is learnt."""
        if gaps is None and not self.shifted.any():
            return values
        means = self.total / np.maximum(self.count, 1) + self.first * ~self.shifted
        return np.where(np.isnan(values), means, (values - self.first * self.shifted) * (self.count > 0))

    def stand_in(self, column: int, value: float) -> float:
        """What `fill` would make of one cell."""
        first, total, count, shifted = self._views
        if value == value:
            return value if not shifted[column] else value - first[column] if count[column] else 0.0
        return total[column] / max(count[column], 1) + (0.0 if shifted[column] else first[column])

    def learn_row(self, values: Sequence[float]) -> None:
        first, total, count, shifted = self._views
        has_settled = False
        for k in self.unsettled:
            value, seen = values[k], count[k]
            if seen >= _MEAN_OF:
                has_settled = True
            elif value != value:
                shifted[k] = shifted[k] or not seen
            else:
                if not seen:
                    first[k] = value
                total[k], count[k] = total[k] + (value - first[k]), seen + 1
        if has_settled:
            self.unsettled = [k for k in self.unsettled if count[k] < _MEAN_OF]

    def _learn(self, values: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Take in these rows, and return the mean (less the first value) before each."""
        values = values[:, columns]
        if not len(columns):
            return values
        present = ~np.isnan(values)
        fresh = self.count[columns] == 0
        self.shifted[columns] |= fresh & ~present[0]
        firsts = np.nan_to_num(values[present.argmax(axis=0), np.arange(len(columns))])
        self.first[columns[fresh]] = firsts[fresh]
        counts = np.cumsum(np.vstack([self.count[columns], present]), axis=0)
        with np.errstate(over="ignore", invalid="ignore"):
            terms = np.where(present & (counts[1:] <= _MEAN_OF), values - self.first[columns], 0.0)
            totals = np.cumsum(np.vstack([self.total[columns], terms]), axis=0)  # in order, however rows are batched
        counts = np.minimum(counts, _MEAN_OF)
        self.total[columns], self.count[columns] = totals[-1], counts[-1]
        return totals[:-1] / np.maximum(counts[:-1], 1)

    def arrays(self) -> dict[str, np.ndarray]:
        """All that it has learnt."""
        return {"first": self.first, "total": self.total, "count": self.count, "shifted": self.shifted}
