"""`GapFiller`: what stands in for a missing number."""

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
