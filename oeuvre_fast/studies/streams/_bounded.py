"""Holding a stream's rows to the bounds of a guarantee."""

from collections.abc import Iterable

import numpy as np

from oeuvre_fast._core.errors import DataError
from oeuvre_fast._inputs.bounds import RowBounds
from oeuvre_fast._inputs.rows import DenseRows
from oeuvre_fast._jit.cache import specialise
from oeuvre_fast.studies.streams._base import draw_rows
from oeuvre_fast.studies.streams._contracts import StreamKernel

_VALUES_AT_ONCE = 1 << 15


def require_within(bounds: RowBounds, stream: StreamKernel, seeds: Iterable[int], steps: int, place: str) -> None:
    """Raise `DataError` at the first row of these runs that is beyond the bounds. A step is one row.

    The rows are drawn once more for this, so that a study with no guarantee pays nothing in its loop.
    """
    width = stream.probes.shape[1]
    size = max(1, _VALUES_AT_ONCE // width)
    X, y = np.empty((size, width)), np.empty(size)
    draw = specialise(draw_rows, stream, 0, 0, 1, X.reshape(-1), y)
    for seed in seeds:
        for first in range(0, steps, size):
            count = min(size, steps - first)
            draw(stream, seed, first, 1, X[:count].reshape(-1), y[:count])
            if error := bounds.error_in(DenseRows(X), y[:count], first):
                raise DataError(f"{error.cause} ({place}, seed {seed})", error.row)
