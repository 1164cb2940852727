"""A column's centre and spread, from all its values so far, with the wild ones tamed."""

from typing import NamedTuple

import numpy as np

FIRST, GROUP = 16, 5  # values that are judged together, and the most of them that can be wild
GROWTH, SCORE = 4, 40  # a wild value adds this many times the sum of squares, and is this many deviations out
PEAK, NOTABLE = 10, 1 / 8  # it is this many times as far out as any that added this share to the sum of squares
THIN, THIN_GROWTH = 0.6, 1e5  # if one value has this share of the sum of squares, a wild one must add this much
TAMED = 1 / 16  # of the sum of squares, which its replacement adds
DWARFED, RUN = 1e-4, 8  # so many of a sparse column's early squares in a row, under this share of the sum, reset it


def _tamed(x: float, centre: float, squares: float, peak: float, count: int) -> float:
    growth = THIN_GROWTH if peak > THIN * squares else max(GROWTH, SCORE**2 / count)
    is_wild = squares > 0 and (x - centre) ** 2 > max(growth * squares, PEAK**2 * peak)
    return centre + np.copysign(np.sqrt(TAMED * squares), x - centre) if is_wild else x


def _squares(values: np.ndarray) -> np.ndarray:
    shifted = values - values[0]
    return (shifted - shifted.mean()) ** 2


def _without_wild_group(values: np.ndarray) -> np.ndarray:
    ranked = values[np.abs(values - np.sort(values)[FIRST // 2]).argsort()]
    for size in range(FIRST - GROUP, FIRST):
        if 0 < THIN_GROWTH * _squares(ranked[:size]).sum() < (ranked[size] - ranked[:size].mean()) ** 2:
            return ranked[:size]
    return values


class DenseColumn(NamedTuple):
    values: np.ndarray = np.zeros(0)
    peak: float = 0.0
    has_tamed: bool = False  # at the last value

    def with_value(self, x: float) -> "DenseColumn":
        values, peak = np.append(self.values, x), self.peak
        if len(values) < FIRST:
            return DenseColumn(values)
        at = int(np.abs(values - values.mean()).argmax()) if len(values) == FIRST else -1
        suspect, others = values[at], np.delete(values, at)
        peak = _squares(others).max() if len(values) == FIRST else peak
        values[at] = _tamed(suspect, others.mean(), _squares(others).sum(), peak, len(others))
        if values[at] != suspect:
            return DenseColumn(values, peak, True)
        if len(values) == FIRST and len(rest := _without_wild_group(values)) < FIRST:
            # Values with the mean and the variance of the rest stand for all but the suspect.
            others = rest.mean() + rest.std() * (others - others.mean()) / others.std()
            tamed = _tamed(suspect, rest.mean(), _squares(others).sum(), 0.0, len(others))
            return DenseColumn(np.append(others, tamed), _squares(rest).max(), True)
        is_notable = _squares(values).sum() > (1 + NOTABLE) * _squares(others).sum()
        return DenseColumn(values, max(peak, is_notable * (suspect - others.mean()) ** 2))

    def scale(self) -> tuple[float, float]:
        return self.values.mean(), np.sqrt(_squares(self.values).mean())


class SparseColumn(NamedTuple):
    squares: np.ndarray = np.zeros(0)  # of the values that are not 0
    run: int = 0
    has_tamed: bool = False

    def with_value(self, x: float) -> "SparseColumn":
        if not x:
            return self
        count, total = len(self.squares), self.squares.sum()
        squares = np.append(self.squares, (_tamed(x, 0, total, 0, count) if count >= FIRST else x) ** 2)
        run = self.run + 1 if count < FIRST + RUN and x * x < DWARFED * total else 0
        if run == RUN:
            squares[:-1] = squares[-RUN:].mean()
        return SparseColumn(squares, run)

    def scale(self) -> tuple[float, float]:
        return 0.0, np.sqrt(self.squares.sum() / max(1, len(self.squares)))
