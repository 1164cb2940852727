"""`Tray`: room for a small batch of dense rows, which one call of a kernel checks, learns and estimates.

On so few rows, nearly all the time of the general driver goes on Python. This kernel takes the whole batch or none of
it, so whatever is amiss is left for that driver to find.
"""

import functools
from typing import Any, NamedTuple

import numpy as np

from oeuvre_fast._core.limits import LARGEST, Range
from oeuvre_fast._inputs.classes import Classes
from oeuvre_fast._inputs.rows import DenseRows, Samples, no_samples
from oeuvre_fast._jit.cache import specialise
from oeuvre_fast._jit.pointers import Bound, call, part, signed, unbind
from oeuvre_fast.kernels._contracts import Tile
from oeuvre_fast.kernels._feed import TILE, Outlet, count_in_range
from oeuvre_fast.kernels._loop import Parts, compile_loop, fused_loop

SMALL = 1 << 13  # values; copying this many costs less than a second call of the loop
_EXACT = 2**53  # below this, whole numbers that differ are floats that differ


def rows_in_tray(width: int) -> int:
    return min(TILE, SMALL // width)


class _Loaded(NamedTuple):
    loop: int  # the address of `fused_loop`
    parts: int  # and of its first argument
    tile: Tile  # the one in those parts
    rows: DenseRows  # the held row, and then the new ones
    y: np.ndarray
    labels: np.ndarray  # by class number, if there are classes
    is_binary: bool  # if so, the learner takes its classes as -1 and 1
    outlet: Outlet
    low: float  # of the losses that the outlet takes
    high: float


def _take(bound: Bound[_Loaded], count: int) -> int:
    """Return the count. If it is 0, the estimators have taken nothing, and the learner must be rolled back."""
    k = unbind(bound)
    for i in range(1, count + 1):
        number = 0
        while number < len(k.labels) and k.labels[number] != k.y[i]:
            number += 1
        if number < len(k.labels):
            k.y[i] = 2 * number - 1 if k.is_binary else number
        elif len(k.labels) or not abs(k.y[i]) <= LARGEST:
            return 0
    no_weights, zero = part(k.y, 0, 0), signed(0)
    samples = Samples(k.rows, part(k.y, 0, count + 1), no_weights)
    call(k.loop, (k.parts, samples, signed(1), count + 1, Outlet(zero, zero, zero)))
    current, previous = part(k.tile.current, 0, count), part(k.tile.previous, 0, count)
    if count_in_range(current, previous, k.low, k.high) < count:
        return 0
    return call(k.outlet.feed, (k.outlet.sinks, current, previous, no_weights))


def has_numbers_for_labels(classes: Classes | None) -> bool:
    return all(isinstance(label, int | float) and abs(label) < _EXACT for label in (classes.labels if classes else ()))


class Tray:
    """For these parts, rows like those that are `held`, and an outlet that takes any losses within these `limits`.

    Attributes:
        take: Runs so many rows that have been loaded.
    """

    def __init__(
        self, parts: Parts, held: np.ndarray, classes: Classes | None, is_binary: bool, outlet: Outlet, limits: Range
    ) -> None:
        self._parts, self._dtype, self._width = Bound(parts), held.dtype, held.shape[1]
        self._most = rows_in_tray(self._width)
        self._rows, self._y = np.empty((1 + self._most, self._width), self._dtype), np.empty(1 + self._most)
        loop = compile_loop(fused_loop, self._parts, no_samples(1, False, self._dtype)).address
        targets = self._y, np.array(classes.labels if classes else (), np.float64), is_binary
        bound = Bound(_Loaded(loop, int(self._parts), parts.tile, DenseRows(self._rows), *targets, outlet, *limits))
        self.take = functools.partial(specialise(_take, bound, 0), bound)

    def load(self, held: Any, X: np.ndarray, y: np.ndarray) -> int:
        """Copy in the held row and these, and return how many these are; or 0, if they do not fit."""
        (last,), target, weight = held
        if X.shape != (count := len(y), self._width) or count > self._most or len(weight):
            return 0
        if not X.dtype is last.dtype is self._dtype:
            return 0
        self._rows[0], self._y[0] = last, target[0]
        self._rows[1 : count + 1], self._y[1 : count + 1] = X, y
        return count

    def samples(self, start: int, stop: int) -> Samples:
        """A copy of some of its rows, of which the first is the held one."""
        return Samples(DenseRows(self._rows[start:stop].copy()), self._y[start:stop].copy())
