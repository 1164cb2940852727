"""`Runs`: rows put in the order of their segments, so that a kernel takes each segment's in one go."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from oeuvre_fast._jit.cache import specialise

WHOLE = 0  # the slot of all the rows together; each segment has one of those that follow


class Runs(NamedTuple):
    """Run k is from `starts[k]` to `starts[k + 1]`, and belongs to `slots[k]`."""

    slots: np.ndarray
    starts: np.ndarray


def whole(rows: int) -> Runs:
    return Runs(np.array([WHOLE]), np.array([0, rows]))


def whole_and_segments(slots: np.ndarray) -> tuple[Runs, np.ndarray]:
    """The runs, and the row at each of their places: first all the rows in order, and then each segment's."""
    counts = np.bincount(slots)
    counts[WHOLE] = len(slots)
    ends, used, order = np.cumsum(counts), np.flatnonzero(counts), np.arange(2 * len(slots))
    _sorter()(slots, ends - counts, order)
    return Runs(used, np.append(0, ends[used])), order


def _sort_by_counting(slots: np.ndarray, places: np.ndarray, order: np.ndarray) -> None:
    for row in range(len(slots)):
        order[places[slots[row]]] = row
        places[slots[row]] += 1


@functools.cache
def _sorter() -> Callable[..., None]:
    return specialise(_sort_by_counting, *np.empty((3, 1), np.int64))
