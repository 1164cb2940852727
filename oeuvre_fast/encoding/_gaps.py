"""`GapFiller`: what stands in for a missing number."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from oeuvre_fast._core.records import quick_view

_MEAN_OF = 1_000  # a gap is filled with the mean of the column's values so far, up to this many
_NONE = -1e200  # an extreme that has yet to come; a state must be finite
_HEAD = 16  # rows
_WILD_RANGES = 300.0  # a wild value lies this many times the range of the others beyond them
_TAMED_RANGES = 1 / 16  # and what replaces it lies this far, so that a run of them is followed

Values = TypeVar("Values", float, np.ndarray)


def _is_wild(greatest: Values, second: Values, opposite_second: Values, opposite: Values) -> Values:
    """Of the greatest value. The opposites are the two greatest of the values' negatives."""
    return (second + opposite_second > 0) & (greatest - second > _WILD_RANGES * (second + opposite))  # type: ignore[return-value]


def _followed(extremes: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The extremes after these rows, and for each column whether one of them was ever wild."""
    sides = []
    for (greatest, second), signed in zip(extremes, (values, -values), strict=True):
        greatest = np.fmax.accumulate(np.vstack([greatest, signed]))
        sides.append((greatest, np.fmax.accumulate(np.vstack([second, np.minimum(greatest[:-1], signed)]))))
    high, low = sides
    is_wild = _is_wild(*high, *low[::-1]) | _is_wild(*low, *high[::-1])
    return np.array([[running[-1] for running in side] for side in sides]), is_wild.any(axis=0)


def _followed_quickly(extremes: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As `_followed`. In most columns the first rows show such a range that no later value can be wild."""
    extremes, has_wild = _followed(extremes, values[:_HEAD])
    rest, each = values[_HEAD:], np.arange(values.shape[1])
    ends = extremes.copy()
    for side, signed in enumerate((rest.T, -rest.T)):
        candidates = np.hstack([extremes[side].T, np.fmax(signed, _NONE)])
        for rank in 0, 1:
            at = each, candidates.argmax(axis=1)
            ends[side, rank], candidates[at] = candidates[at], _NONE
    whole, inner = ends[:, 0].sum(axis=0), extremes[:, 1].sum(axis=0)
    unsure = whole > _WILD_RANGES * inner
    has_wild[unsure] |= _followed(extremes[..., unsure], rest[:, unsure])[1]
    return ends, has_wild


class GapFiller:
    """Fills a gap with the mean of its column's earlier values.

    Before any value there is no mean, and 0 could be so far from the values to come that it would spoil their
    scaling. So a column that starts with a gap is `shifted`: measured from its first value, which 0 then stands for.
    Sparse rows are never centred by the learner, so there every column is shifted.

    A wild value is kept out of the mean, and gives up its place as the first, once three others show their range.
    """

    def __init__(self, columns: int, shift: bool):
        self.first = np.zeros(columns)
        self.total = np.zeros(columns)  # of the values less the first, so that a large offset costs no precision
        self.count = np.zeros(columns, np.int64)
        self.shifted = np.full(columns, shift)
        # The two greatest values, and the two greatest of their negatives.
        self.extremes = np.full((2, 2, columns), _NONE)
        self._extremes = quick_view(self.extremes)
        self._views = tuple(map(quick_view, (self.first, self.total, self.count, self.shifted)))
        self.unsettled = list(range(columns))  # those that may have fewer values than the mean takes

    @property
    def has_fixed_origins(self) -> bool:
        return bool(np.all(self.count >= np.where(self.shifted, _MEAN_OF, 1)))

    def fill(self, values: np.ndarray, gaps: np.ndarray | None) -> np.ndarray:
        if gaps is None and not self.shifted.any():
            self._learn(values[:_MEAN_OF], np.flatnonzero(self.count < _MEAN_OF))
            return values
        touched = np.flatnonzero(self.shifted if gaps is None else self.shifted | gaps.any(axis=0))
        self._learn(values[:_MEAN_OF], np.setdiff1d(np.flatnonzero(self.count < _MEAN_OF), touched))
        part = values[:, touched]
        means = np.tile(self.total[touched] / np.maximum(self.count[touched], 1), (len(values), 1))
        first, learning = self.first[touched], self.count[touched] < _MEAN_OF
        if learning.any():
            first = np.tile(first, (len(values), 1))
            means[:, learning], first[:, learning] = self._learn(values, touched[learning])
        shifted = self.shifted[touched]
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
        _, _, count, shifted = self._views
        has_settled = False
        for k in self.unsettled:
            value, seen = values[k], count[k]
            if seen >= _MEAN_OF:
                has_settled = True
            elif value != value:
                shifted[k] = shifted[k] or not seen
            else:
                self._add(k, value)
        if has_settled:
            self.unsettled = [k for k in self.unsettled if count[k] < _MEAN_OF]

    def _add(self, k: int, value: float) -> None:
        first, total, count, _ = self._views
        if not count[k]:
            first[k] = value
        total[k], count[k] = total[k] + (value - first[k]), count[k] + 1
        extremes = self._extremes
        if not -extremes[1, 1, k] <= value <= extremes[0, 1, k]:
            for side, signed in enumerate((value, -value)):
                extremes[side, 1, k] = max(extremes[side, 1, k], min(extremes[side, 0, k], signed))
                extremes[side, 0, k] = max(extremes[side, 0, k], signed)
            for side in 0, 1:
                if _is_wild(
                    extremes[side, 0, k], extremes[side, 1, k], extremes[1 - side, 1, k], extremes[1 - side, 0, k]
                ):
                    self._tame(k, side)

    def _tame(self, k: int, side: int) -> None:
        (wild, edge), other_edge, sign = self.extremes[side, :, k], self.extremes[1 - side, 0, k], 1 - 2 * side
        tamed = self.extremes[side, 0, k] = edge + _TAMED_RANGES * (edge + other_edge)
        mean = self.first[k] + (self.total[k] + sign * (tamed - wild)) / self.count[k]
        # A huge value has rounded the others out of the total.
        mean = sign * np.clip(sign * mean, -other_edge, edge)
        if self.first[k] == sign * wild:
            self.first[k] = sign * edge
        self.total[k] = (mean - self.first[k]) * self.count[k]

    def _learn(self, values: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Take in these rows. Return the mean (less the first value) and the first value, as each row finds them."""
        values = values[:, columns]
        if not len(columns):
            return values, values
        present = ~np.isnan(values)
        fresh = self.count[columns] == 0
        self.shifted[columns] |= fresh & ~present[0]
        firsts = np.nan_to_num(values[present.argmax(axis=0), np.arange(len(columns))])
        self.first[columns[fresh]] = firsts[fresh]
        counts = np.cumsum(np.vstack([self.count[columns], present]), axis=0)
        counted = present & (counts[1:] <= _MEAN_OF)
        with np.errstate(over="ignore", invalid="ignore"):
            terms = np.where(counted, values - self.first[columns], 0.0)
            totals = np.cumsum(np.vstack([self.total[columns], terms]), axis=0)  # in order, however rows are batched
        counts = np.minimum(counts, _MEAN_OF)
        means = totals[:-1] / np.maximum(counts[:-1], 1)
        firsts = np.tile(self.first[columns], (len(values), 1))

        taken = values if counted.all() else np.where(counted, values, np.nan)[counted.any(axis=1)]
        extremes, has_wild = _followed_quickly(self.extremes[..., columns], taken)
        tame = columns[~has_wild]
        self.total[tame], self.count[tame] = totals[-1, ~has_wild], counts[-1, ~has_wild]
        self.extremes[..., tame] = extremes[..., ~has_wild]
        for j in np.flatnonzero(has_wild).tolist():
            k = int(columns[j])
            for i in np.flatnonzero(counted[:, j]).tolist():
                self._add(k, values[i, j])
                means[i + 1 :, j], firsts[i + 1 :, j] = self.total[k] / self.count[k], self.first[k]
        return means, firsts

    def arrays(self) -> dict[str, np.ndarray]:
        """All that it has learnt."""
        return {name: getattr(self, name) for name in ("first", "total", "count", "shifted", "extremes")}
