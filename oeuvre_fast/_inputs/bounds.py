"""`RowBounds`: what a user promises of every row, and the search for a row that breaks the promise."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from oeuvre_fast._core.errors import DataError
from oeuvre_fast._core.limits import UNBOUNDED, Range
from oeuvre_fast._inputs.rows import Rows, SparseRows, as_rows
from oeuvre_fast._inputs.transposing import Columns

_ROUNDING = 1e-6  # rows that were scaled to a norm in float32 pass it by less than this share
_VALUES_AT_ONCE = 1 << 17  # of a frame, whose rows must be copied to be read


class RowBounds(NamedTuple):
    row_norm: float = math.inf
    feature_range: Range = UNBOUNDED
    target_bound: float = math.inf

    @property
    def longest(self) -> float:
        """The greatest Euclidean norm that is let through."""
        return self.row_norm * (1 + _ROUNDING)

    @property
    def entries(self) -> Range:
        """The range of any one feature."""
        low, high = self.feature_range
        return max(low, -self.longest), min(high, self.longest)

    def error_in(self, rows: Rows | Columns, y: np.ndarray, first_row: int) -> DataError | None:
        """For the first of the rows with these targets that is beyond a bound. A NaN is left for others to find."""
        size = max(1, _VALUES_AT_ONCE // rows.width if isinstance(rows, Columns) else len(y))
        for start in range(0, len(y), size):
            targets = y[start : start + size]
            if found := self._first_beyond(as_rows(rows.cut(start, start + len(targets))), targets):
                row, cause = found
                return DataError(f"{cause}, on which the guarantee rests", first_row + start + row)
        return None

    def _first_beyond(self, rows: Rows, y: np.ndarray) -> tuple[int, str] | None:
        found = []
        if self.row_norm < math.inf:
            norms = np.sqrt(_squared_norms(rows))
            for row in np.flatnonzero(norms > self.longest)[:1]:
                found.append((int(row), f"its norm is {norms[row]:.7g}, beyond row_norm={self.row_norm:.7g}"))
        if self.feature_range != UNBOUNDED:
            values, (low, high) = rows.values.ravel(), np.array(self.feature_range)
            for i in np.flatnonzero((values < low) | (values > high))[:1]:
                row, feature = _place_of(rows, int(i))
                found.append((row, f"feature {feature} is {values[i]}, outside feature_range={self.feature_range}"))
        for row in np.flatnonzero(np.abs(y) > self.target_bound)[:1]:
            found.append((int(row), f"y is {y[row]}, beyond target_bound={self.target_bound}"))
        return min(found, default=None)


def tightest(several: Sequence[RowBounds]) -> RowBounds:
    norms, ranges, targets = zip(*several, strict=True)
    lows, highs = zip(*ranges, strict=True)
    return RowBounds(min(norms), (max(lows), min(highs)), min(targets))


def _squared_norms(rows: Rows) -> np.ndarray:
    if not isinstance(rows, SparseRows):
        return np.einsum("ij,ij->i", rows.values, rows.values, dtype=np.float64)
    lengths = np.diff(rows.starts)
    with np.errstate(over="ignore"):
        return np.bincount(np.repeat(np.arange(len(lengths)), lengths), np.square(rows.values), len(lengths))


def _place_of(rows: Rows, i: int) -> tuple[int, int]:
    """The row and the feature of the i-th stored value."""
    if isinstance(rows, SparseRows):
        return int(np.searchsorted(rows.starts, i, side="right")) - 1, int(rows.indices[i])
    return divmod(i, rows.values.shape[1])
