"""Run the fused loop on a table that lies in columns, through a tile of rows that stays in cache.

The loop is reached through its address, so a learner that has been compiled for arrays takes frames as it is.
"""

import functools

import numpy as np

from oeuvre_fast._inputs.rows import DenseRows, Samples
from oeuvre_fast._inputs.transposing import Columns, Transposer, fill_rows_kernel, tile_rows
from oeuvre_fast._jit.cache import specialise
from oeuvre_fast._jit.compose import Function
from oeuvre_fast._jit.lanes import padded
from oeuvre_fast._jit.pointers import call, part
from oeuvre_fast.kernels._feed import Outlet


def prepare_columns() -> None:
    """Compile now what `loop_by_columns` would."""
    fill_rows_kernel(), _kernel()


def loop_by_columns(loop: int, parts: int, samples: Samples, start: int, stop: int, outlet: Outlet) -> int:
    """As `fused_loop`, whose address for float64 rows is `loop`. Steps have one row, and `start` is at least 1."""
    columns = samples.rows
    assert isinstance(columns, Columns)
    tile = DenseRows(padded(tile_rows(columns.width) * columns.width).reshape(-1, columns.width))
    table = fill_rows_kernel().address, columns.transposer(), columns.start
    return _kernel()(loop, parts, *table, tile, samples.y, samples.weight, start, stop, outlet)


def _run(
    loop: int,
    parts: int,
    fill_rows: int,
    transposer: Transposer,
    offset: int,
    tile: DenseRows,
    y: np.ndarray,
    weight: np.ndarray,
    start: int,
    stop: int,
    outlet: Outlet,
) -> int:
    while start < stop:
        first = start - 1  # the loop begins by learning this row
        count = min(len(tile.values), stop - first)
        call(fill_rows, (transposer, offset + first, part(tile.values, 0, tile.values.size), count))
        samples = Samples(tile, part(y, first, count), part(weight, first, count if len(weight) else 0))
        start = first + call(loop, (parts, samples, start - first, count, outlet))
        if start < first + count:
            break
    return start


@functools.cache
def _kernel() -> Function:
    transposer, vector = Columns(np.empty((1, 1))).transposer(), np.empty(0)
    return specialise(_run, 0, 0, 0, transposer, 0, DenseRows(np.empty((2, 2))), vector, vector, 0, 0, Outlet(0, 0))
