"""Rows in which each column of categories sets one feature to 1.

`values` has a row for each numeric feature, whose place is in `at`. `slots` has a row for each column of categories,
whose first feature is in `firsts`; a slot of -1 sets none.
"""

import functools
from typing import TYPE_CHECKING

import numpy as np

from oeuvre_fast._jit.cache import specialise
from oeuvre_fast._jit.compose import Function
from oeuvre_fast._jit.pointers import part, unsigned

if TYPE_CHECKING:
    from scipy.sparse import csr_array


def sparse_rows(values: np.ndarray, at: np.ndarray, slots: np.ndarray, firsts: np.ndarray, width: int) -> "csr_array":
    from scipy.sparse import csr_array

    indices = np.hstack([np.broadcast_to(at, values.T.shape), slots.T + firsts])
    data = np.hstack([values.T, slots.T >= 0])
    keep = data != 0
    indptr = np.concatenate([[0], np.cumsum(keep.sum(axis=1))])
    return csr_array((data[keep], indices[keep], indptr), (len(data), width)).sorted_indices()


def dense_rows(values: np.ndarray, at: np.ndarray, slots: np.ndarray, firsts: np.ndarray, width: int) -> np.ndarray:
    rows = np.empty((values.shape[1], width))
    _writer()(np.ascontiguousarray(values), at, slots, firsts, rows)
    return rows


def _write_rows(values: np.ndarray, at: np.ndarray, slots: np.ndarray, firsts: np.ndarray, rows: np.ndarray) -> None:
    """Each row is finished while it is in the cache, where NumPy would cross them all once for each column."""
    count, width = rows.shape
    for i in range(count):
        row = part(rows, i * width, width)
        for j in range(width):
            row[unsigned(j)] = 0.0
        for k in range(len(at)):
            row[unsigned(at[k])] = values[k, i]
        for k in range(len(firsts)):
            if 0 <= slots[k, i] < width - firsts[k]:
                row[unsigned(firsts[k] + slots[k, i])] = 1.0


@functools.cache
def _writer() -> Function:
    table, places = np.empty((1, 1)), np.empty(1, np.int64)
    return specialise(_write_rows, table, places, table.astype(np.int32), places, table)
