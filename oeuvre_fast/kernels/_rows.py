"""Arithmetic on one row, dense or sparse."""

import numpy as np

from oeuvre_fast._core.limits import LARGEST
from oeuvre_fast._inputs.rows import Samples
from oeuvre_fast._jit.compose import Function, Kind, choose, inline
from oeuvre_fast._jit.lanes import WIDTH, fma, lanes, total
from oeuvre_fast._jit.pointers import prefetch, prefetch_far, unsigned
from oeuvre_fast._jit.rows import Row, SparseRow, entries, gather, is_sparse_kind, length, scatter

LARGEST_SQUARED_NORM = LARGEST * LARGEST

_AHEAD = 12288  # bytes of dense rows to have on their way from memory


@inline
def dot(vector: np.ndarray, row: Row) -> float:
    result = lanes(0.0)
    for k in range(0, length(row), WIDTH):
        result = fma(gather(vector, row, k), entries(row, k), result)
    return total(result)


@inline
def squared_norm(row: Row) -> float:
    result = lanes(0.0)
    for k in range(0, length(row), WIDTH):
        x = entries(row, k)
        result = fma(x, x, result)
    return total(result)


@inline
def add_row(vector: np.ndarray, row: Row, factor: float) -> None:
    """vector += factor * row"""
    for k in range(0, length(row), WIDTH):
        scatter(vector, row, k, fma(factor, entries(row, k), gather(vector, row, k)))


@inline
def is_sound(row: Row) -> bool:
    """Whether the row is finite, and not too large."""
    return squared_norm(row) <= LARGEST_SQUARED_NORM


@inline
def weight_at(samples: Samples, i: int) -> float:
    return samples.weight[unsigned(i)] if len(samples.weight) else 1.0


def entry(row: Row, i: int) -> tuple[int, float]:
    """The feature and the value of the i-th entry that a row stores."""
    return i, np.float64(row[unsigned(i)])


def _sparse_entry(row: SparseRow, i: int) -> tuple[np.int64, float]:
    return np.int64(row.indices[unsigned(i)]), np.float64(row.values[unsigned(i)])


choose(entry)(lambda row, i: _sparse_entry if is_sparse_kind(row) else entry)


@inline
def read_ahead(row: np.ndarray, k: int) -> None:
    """Call this at each lane of a dense row, so that the rows after it come from memory meanwhile."""
    prefetch_far(row, k + _AHEAD // row.itemsize)


def fetch_features(table: np.ndarray, row: Row) -> None:
    """Ask for the memory that a sparse row will need of a table with one line for each feature."""


@choose(fetch_features)
def _choose_fetch_features(table: Kind, row: Kind) -> Function:
    def each_feature(table: np.ndarray, row: SparseRow) -> None:
        line = table.strides[0] // table.itemsize
        for k in range(unsigned(length(row))):
            prefetch(table, row.indices[k] * line)

    return each_feature if is_sparse_kind(row) else lambda table, row: None
