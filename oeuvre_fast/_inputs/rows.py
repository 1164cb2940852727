"""Runs of rows as kernels read them, dense or sparse: with their targets and weights, and within their bounds."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np

from oeuvre_fast._core.component import State
from oeuvre_fast._core.errors import DataError
from oeuvre_fast._core.limits import UNBOUNDED, Range
from oeuvre_fast._inputs.columns import NOTHING, as_floats, read_only
from oeuvre_fast._inputs.transposing import Columns

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_FLOATS = np.dtype(np.float64), np.dtype(np.float32)

_ROUNDING = 1e-6  # rows that were scaled to a norm in float32 pass it by less than this share
_VALUES_AT_ONCE = 1 << 17  # of a frame, whose rows must be copied to be read


class DenseRows(NamedTuple):
    """`values` is rows by features, contiguous, and float64 or float32."""

    values: np.ndarray

    def cut(self, start: int, stop: int) -> "DenseRows":
        return DenseRows(self.values[start:stop])


class SparseRows(NamedTuple):
    """Compressed sparse rows. `starts` begins at 0, and a row's indices differ."""

    starts: np.ndarray
    indices: np.ndarray
    values: np.ndarray

    def cut(self, start: int, stop: int) -> "SparseRows":
        starts = self.starts[start : stop + 1]
        span = slice(starts[0], starts[-1])
        return SparseRows(starts - starts[0], self.indices[span], self.values[span])

    def matrix(self, width: int) -> "csr_array":
        from scipy.sparse import csr_array

        return csr_array((self.values, self.indices, self.starts), shape=(len(self.starts) - 1, width))


Rows: TypeAlias = DenseRows | SparseRows


def is_ready(values: np.ndarray) -> bool:
    """Whether a kernel can read these dense rows where they lie."""
    flags = values.flags
    return values.dtype in _FLOATS and flags.c_contiguous and flags.aligned


def dense_rows(values: np.ndarray) -> DenseRows:
    return DenseRows(values if is_ready(values) else as_floats(values))


def sparse_rows(starts: np.ndarray, indices: np.ndarray, values: np.ndarray) -> SparseRows:
    return SparseRows(
        np.require(starts, np.int64, ["C", "A"]), np.require(indices, np.int32, ["C", "A"]), as_floats(values)
    )


def as_rows(rows: Rows | Columns) -> Rows:
    return DenseRows(rows.to_rows()) if isinstance(rows, Columns) else rows


class Samples(NamedTuple):
    """Rows with their targets, and their weights unless `weight` is empty. No kernel takes rows that are `Columns`."""

    rows: Rows | Columns
    y: np.ndarray
    weight: np.ndarray = NOTHING

    def cut(self, start: int, stop: int) -> "Samples":
        rows, y, weight = self
        return Samples(rows.cut(start, stop), y[start:stop], weight[start:stop] if len(weight) else weight)


def join(first: Samples, second: Samples) -> Samples:
    """A copy of two runs of one format, end to end."""
    a, b = as_rows(first.rows), as_rows(second.rows)
    values, weight = np.concatenate((a.values, b.values)), NOTHING
    if isinstance(a, SparseRows) and isinstance(b, SparseRows):
        starts = np.concatenate((a.starts, b.starts[1:] + a.starts[-1]))
        rows: Rows = SparseRows(starts, np.concatenate((a.indices, b.indices)), values)
    else:
        rows = DenseRows(values)
    if len(first.weight) or len(second.weight):
        weight = np.concatenate([run.weight if len(run.weight) else np.ones(len(run.y)) for run in (first, second)])
    return Samples(rows, np.concatenate((first.y, second.y)), weight)


def copy_of(samples: Samples) -> Samples:
    return join(samples, samples.cut(0, 0))


def no_samples(width: int, sparse: bool, dtype: np.dtype | type = np.float32) -> Samples:
    """An empty run, which is read-only so as to serve as the example that a kernel is compiled for.

    By default dense rows are float32, which leaves the type of any rows that are joined to them as it is.
    """
    if sparse:
        rows: Rows = SparseRows(read_only(np.zeros(1, np.int64)), read_only(np.empty(0, np.int32)), read_only(NOTHING))
    else:
        rows = DenseRows(read_only(np.empty((0, width), dtype)))
    return Samples(rows, read_only(NOTHING), read_only(NOTHING))


def to_state(samples: Samples) -> State:
    return {**as_rows(samples.rows)._asdict(), "y": samples.y, "weight": samples.weight}


def from_state(saved: State, width: int) -> Samples:
    """Copy saved samples, having checked that a kernel can read them."""
    y, weight, values = np.array(saved["y"], float), np.array(saved["weight"], float), np.array(saved["values"])
    if "starts" in saved:
        rows: Rows = sparse_rows(np.array(saved["starts"]), np.array(saved["indices"]), values)
        starts, indices = saved["starts"], saved["indices"]
        sound = starts.shape == (y.size + 1,) and starts[0] == 0 and indices.shape == values.shape == (starts[-1],)
        sound = sound and all(0 <= size <= width for size in np.diff(starts))
        sound = sound and bool(((indices >= 0) & (indices < width)).all())
    else:
        rows, sound = dense_rows(values), values.shape == (y.size, width)
    if not sound or y.ndim != 1 or weight.shape not in ((0,), y.shape):
        raise ValueError("the saved state is damaged: its last rows do not fit the learner")
    return Samples(rows, y, weight)


class RowBounds(NamedTuple):
    """What a user promises of every row."""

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
                row, feature = place_of_value(rows, int(i))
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


def place_of_value(rows: Rows, i: int) -> tuple[int, int]:
    """The row and the feature of the i-th stored value."""
    if isinstance(rows, SparseRows):
        return int(np.searchsorted(rows.starts, i, side="right")) - 1, int(rows.indices[i])
    return divmod(i, rows.values.shape[1])
