"""`sweep`: update a vector by one row and score the next row before and after, in a single pass."""

from typing import Any

import numpy as np

from oeuvre_fast._jit.access import load, load_whole, store_whole
from oeuvre_fast._jit.compose import choose, inline
from oeuvre_fast._jit.lanes import WIDTH, fma, lanes, totals
from oeuvre_fast._jit.pointers import prefetch
from oeuvre_fast.kernels._rows import add_row, dot, is_sparse_type, squared_norm

_AHEAD = 12288  # bytes


def sweep(vector: np.ndarray, last: Any, multiple: float, row: Any, squares: Any) -> Any:
    """vector += multiple * last, where the vector is whole lanes.

    Return vector . row before and after, and the lanes `squares` with the row's squares added in.
    """
    before = dot(vector, row)
    add_row(vector, last, multiple)
    return before, dot(vector, row), squares + squared_norm(row)


@inline
def _sweep_lanes(vector: np.ndarray, k: int, last: Any, multiple: float, x: Any, sums: Any) -> Any:
    w = load_whole(vector, k)
    store_whole(vector, k, fma(multiple, last, w))
    return fma(w, x, sums[0]), fma(last, x, sums[1]), fma(x, x, sums[2])


def _sweep_dense(vector: np.ndarray, last: Any, multiple: float, row: Any, squares: Any) -> Any:
    # None of the sums waits for `multiple`, so the processor works on them while the last row's gradient finishes.
    sums, k = (lanes(0.0), lanes(0.0), squares), 0
    while k + WIDTH <= len(row):
        prefetch(row, k + _AHEAD // row.itemsize)
        sums = _sweep_lanes(vector, k, load_whole(last, k), multiple, load_whole(row, k), sums)
        k += WIDTH
    if k < len(row):
        prefetch(row, k + _AHEAD // row.itemsize)
        sums = _sweep_lanes(vector, k, load(last, k), multiple, load(row, k), sums)
    before, overlap = totals(sums[0], sums[1])
    return before, fma(multiple, overlap, before), sums[2]


choose(sweep)(lambda vector, last, multiple, row, squares: sweep if is_sparse_type(row) else _sweep_dense)
