"""`Columns`: a table that is stored column by column, and the kernel that turns a stretch of it into rows."""

import copy
import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from oeuvre_fast._jit.cache import Compiled, PointerTo, address_of, compiled
from oeuvre_fast._jit.compose import inline
from oeuvre_fast._jit.lanes import WIDTH, padded, transpose
from oeuvre_fast._jit.pointers import call, floats_at, part, pointer, signed, unsigned

_TILE_VALUES = 1 << 15  # a tile of rows stays in the second-level cache
_MOST_TILE_ROWS, _FEWEST_TILE_ROWS = 1024, 16
_FEW_VALUES = 1 << 17  # NumPy transposes this many in under a millisecond, so a small table compiles nothing

# The rows of a layout, which has an entry for each column.
_ADDRESS, _STRIDE, _ITEM_SIZE = range(3)  # of its first value; the others in bytes
_WIDEN = 3  # the address of the kernel that makes it contiguous float64, or 0 if it is that already


class Transposer(NamedTuple):
    """What `fill_rows` needs: where the columns lie, and room to work."""

    layout: np.ndarray
    sources: np.ndarray  # the addresses of the eight columns at hand
    widened: np.ndarray  # a tile of each of them, if it is not contiguous float64


def is_numeric(dtype: np.dtype) -> bool:
    """Whether the kernel can read a column of this type."""
    return dtype.isnative and (dtype.kind in "biu" or dtype.char in "fd")


def tile_rows(width: int) -> int:
    return min(_MOST_TILE_ROWS, max(_FEWEST_TILE_ROWS, _TILE_VALUES // width // WIDTH * WIDTH))


class Columns:
    """Some aligned vectors of `is_numeric` types and of one length, or the rows of one such matrix."""

    def __init__(self, columns: Sequence[np.ndarray] | np.ndarray) -> None:
        self._columns, self.width = columns, len(columns)
        self.start, self.stop = 0, len(columns[0])
        self._made: list[Transposer] = []  # one for all its cuts

    def transposer(self) -> Transposer:
        if not self._made:
            self._made.append(_transposer(self._columns))
        return self._made[0]

    def cut(self, start: int, stop: int) -> "Columns":
        if start == 0 and stop >= self.stop - self.start:
            return self
        cut = copy.copy(self)
        cut.start, cut.stop = self.start + start, min(self.stop, self.start + stop)
        return cut

    def to_rows(self) -> np.ndarray:
        """As a new contiguous float64 array."""
        columns, count = self._columns, self.stop - self.start
        if count * self.width > _FEW_VALUES:
            out = np.empty((count, self.width))
            fill_rows_kernel().run(self.transposer(), self.start, out.reshape(-1), count)
            return out
        if isinstance(columns, np.ndarray):
            return np.array(columns[:, self.start : self.stop].T, np.float64, order="C")
        return np.array([column[self.start : self.stop] for column in columns], np.float64).T.copy()


def _transposer(columns: Sequence[np.ndarray] | np.ndarray) -> Transposer:
    layout = np.empty((4, len(columns)), np.int64)
    if isinstance(columns, np.ndarray):
        layout.T[:] = _describe(columns[0])
        layout[_ADDRESS] += columns.strides[0] * np.arange(len(columns))
    else:
        layout.T[:] = [_describe(column) for column in columns]
    return Transposer(layout, np.empty(WIDTH, np.int64), padded(WIDTH * tile_rows(len(columns))).reshape(WIDTH, -1))


def _describe(column: np.ndarray) -> tuple[int, ...]:
    ready = column.dtype == np.float64 and column.strides[0] == column.itemsize
    return column.ctypes.data, column.strides[0], column.itemsize, 0 if ready else _widener(column.dtype)


def _widen(values: np.ndarray, stride: int, out: np.ndarray) -> int:
    """`values` is a pointer, and `stride` is in its own units."""
    if stride == 1:  # apart, so that it is done in vectors
        for i in range(len(out)):
            out[unsigned(i)] = values[i]
    else:
        for i in range(len(out)):
            out[unsigned(i)] = values[i * stride]
    return signed(0)


@functools.cache
def _widener(dtype: np.dtype) -> int:
    return address_of(_widen, PointerTo(dtype), 0, np.empty(0))


@inline
def _fill_group(t: Transposer, group: int, first: int, count: int, out: np.ndarray) -> None:
    """Write up to eight columns, from column `group`, of `count` rows. `out` starts at the first value to write."""
    layout, width = t.layout, t.layout.shape[1]
    columns = min(WIDTH, width - group)
    for k in range(columns):
        j = unsigned(group + k)
        t.sources[k] = layout[_ADDRESS, j] + first * layout[_STRIDE, j]
        if layout[_WIDEN, j]:
            widened = part(t.widened, k * t.widened.shape[1], count)
            call(layout[_WIDEN, j], (pointer(t.sources[k]), layout[_STRIDE, j] // layout[_ITEM_SIZE, j], widened))
            t.sources[k] = widened.ctypes.data
    whole = count - count % WIDTH if columns == WIDTH else 0
    for i in range(0, whole, WIDTH):
        transpose(t.sources, i, count, part(out, i * width, 0), width)
    for k in range(columns):
        column = floats_at(t.sources[k], count)
        for i in range(whole, count):
            out[unsigned(i * width + k)] = column[unsigned(i)]


def fill_rows(t: Transposer, first: int, out: np.ndarray, count: int) -> int:
    """Write `count` rows from row `first` on to `out`, which is flat."""
    width, tile = t.layout.shape[1], t.widened.shape[1]
    for done in range(0, count, tile):
        size = min(tile, count - done)
        for j in range(0, width, WIDTH):
            _fill_group(t, j, first + done, size, part(out, done * width + j, 0))
    return signed(0)


@functools.cache
def fill_rows_kernel() -> Compiled:
    return compiled(fill_rows, Columns(np.empty((1, 1))).transposer(), 0, np.empty(0), 0)
