"""`Histograms`: the weight of each class at each score, for each slot, in bounded memory.

A score becomes an integer of the same order, and a cell is that integer less its last `shift` bits. Only blocks of
cells that have rows are kept, and the shift is the least that leaves few enough of them. That depends on the scores
alone, and not on their order, so the histograms of shards add up to that of one pass. Few distinct scores stay exact.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Annotated, NamedTuple

import numpy as np

from oeuvre_fast._core.component import State
from oeuvre_fast._core.records import Record, Records, misfit
from oeuvre_fast._inputs.columns import NO_INTEGERS, NOTHING
from oeuvre_fast._jit.cache import specialise
from oeuvre_fast._jit.compose import inline
from oeuvre_fast._jit.lanes import maximum, minimum
from oeuvre_fast._jit.pointers import floats_at, prefetch, rarely, record_at, unsigned
from oeuvre_fast.estimators._keyed import Pages, record_in
from oeuvre_fast.metrics._linearised import WHOLE, Groups, whole

_BITS = 3  # of a cell's place in its block
_CELLS = 1 << _BITS
_FLOATS = 2 * _CELLS  # in a block: each cell has a weight for either class
_MOST_BLOCKS, _FEWEST_BLOCKS = 4096, 256  # in a slot
_SHARED_BLOCKS = 1 << 18  # between those limits, the segments share these
_HALF, _ONE = np.array([0.5, 1.0]).view(np.int64).tolist()
_GOLDEN = 0x9E3779B97F4A7C15 - (1 << 64)  # for Fibonacci hashing
_AHEAD = 64  # rows, whose cells are fetched early


@inline
def _bits(value: float) -> int:
    return np.float64(abs(value)).view(np.int64)  # type: ignore[return-value]


def _order(scores: np.ndarray, out: np.ndarray) -> None:
    """A float's bits are in its order, and are finest near 0. These are also fine near 1, as probabilities need."""
    for i in range(len(scores)):
        x = scores[i]
        to_half = _bits(minimum(maximum(x, 0.0), 0.5)) - _bits(minimum(x, 0.0))
        to_one = _HALF - _bits(minimum(maximum(1 - x, 2.0**-54), 0.5))
        out[i] = to_half + to_one + (_bits(maximum(x, 1.0)) - _ONE)


@functools.cache
def _orderer() -> Callable[..., None]:
    return specialise(_order, NOTHING, NO_INTEGERS)


def ordered_integers(scores: np.ndarray) -> np.ndarray:
    _orderer()(scores, out := np.empty(len(scores), np.int64))
    return out


class Entry(Record):
    """Of a hash table, which is the index of the blocks."""

    key: int
    number: int  # of its block, from 1; or 0 if the entry is free


class Histogram(Record):
    index: int  # the addresses of its arrays
    blocks: int
    entries: int  # a power of two, and more than there is `room` for blocks
    room: int
    used: int
    is_indexed: bool  # if not, the entries are not yet where their keys hash to
    shift: int
    squares: Annotated[np.ndarray, float, 2]  # of each class's weights


_ENTRY, _LIKE = Entry.dtype.itemsize, Entry.new()


@inline
def _entry(s: Histogram, like: Records[Entry], j: int) -> Entry:
    return record_at(s.index + j * _ENTRY, like)


@inline
def _home(s: Histogram, key: int) -> int:
    return key * _GOLDEN >> 40 & (s.entries - 1)


@inline
def _start_of(s: Histogram, like: Records[Entry], key: int) -> int:
    """Where the weights of this key's block start. A new key takes the next block."""
    j = _home(s, key)
    entry = _entry(s, like, j)
    while entry.number and entry.key != key:
        j = (j + 1) & (s.entries - 1)
        entry = _entry(s, like, j)
    if rarely(not entry.number):
        entry.key, entry.number, s.used = key, s.used + 1, s.used + 1
    return (entry.number - 1) * _FLOATS


@inline
def _index(s: Histogram, like: Records[Entry], keys: np.ndarray, drop: int) -> int:
    """Start the index again with these keys, less so many bits, and return how many blocks that takes."""
    s.used = 0
    for j in range(s.entries):
        _entry(s, like, j).number = 0
    for key in keys:
        _start_of(s, like, key >> drop)
    return s.used


@inline
def _rebuild(s: Histogram, like: Records[Entry], limit: int, keys: np.ndarray, spare: np.ndarray) -> None:
    """Index the blocks again, less the fewest bits that leave no more of them than the limit."""
    count, drop = s.used, 0
    for j in range(s.entries):
        entry = _entry(s, like, j)
        if entry.number:
            keys[entry.number - 1] = entry.key
    if count > limit:
        step = 1 if s.shift else 32  # the first time, most of the bits go
        while step:
            if drop + step < 63 and _index(s, like, keys[:count], drop + step) > limit:
                drop += step
            else:
                step //= 2
        drop += 1
    _index(s, like, keys[:count], drop)
    weights, s.shift, s.is_indexed = floats_at(s.blocks, count * _FLOATS), s.shift + drop, True
    for i in range(len(weights)):
        spare[i], weights[i] = weights[i], 0.0
    for k in range(count):
        start = _start_of(s, like, keys[k] >> drop)
        for cell in range(_CELLS):
            at = start + 2 * ((keys[k] * _CELLS + cell) >> drop & (_CELLS - 1))
            weights[at] += spare[k * _FLOATS + 2 * cell]
            weights[at + 1] += spare[k * _FLOATS + 2 * cell + 1]


@inline
def _fetch(s: Histogram, like: Records[Entry], scores: np.ndarray) -> None:
    """A segment has few rows at a time, and is far from the cache. So ask for their entries, then their cells."""
    for score in scores:
        prefetch(floats_at(s.index, 0), 2 * _home(s, score >> s.shift >> _BITS))
    for score in scores:
        cell = score >> s.shift
        start = (_entry(s, like, _home(s, cell >> _BITS)).number - 1) * _FLOATS
        prefetch(floats_at(s.blocks, 0), start + 2 * (cell & (_CELLS - 1)))


def _count(
    pages: np.ndarray,
    new: Records[Histogram],
    like: Records[Entry],
    groups: Groups,
    limits: np.ndarray,
    scores: np.ndarray,
    y: np.ndarray,
    weight: np.ndarray,
    spare_keys: np.ndarray,
    spare: np.ndarray,
) -> None:
    """`scores` are `ordered_integers`. `limits` has the most blocks that each group's slot may be left with."""
    for k in range(len(groups.slots)):
        s, i, stop = record_in(pages, new, groups.slots[k]), groups.starts[k], groups.starts[k + 1]
        weights = floats_at(s.blocks, s.room * _FLOATS)
        _fetch(s, like, scores[i : min(i + _AHEAD, stop)])
        while i < stop or s.used > limits[k]:
            if rarely(s.used > limits[k] or not s.is_indexed):
                _rebuild(s, like, limits[k], spare_keys, spare)
                continue
            cell, label, w = scores[i] >> s.shift, int(y[i] > 0), weight[i] if len(weight) else 1.0
            weights[unsigned(_start_of(s, like, cell >> _BITS) + 2 * (cell & (_CELLS - 1)) + label)] += w
            s.squares[label] += w * w
            i += 1


@functools.cache
def _counter() -> Callable[..., None]:
    arrays = NO_INTEGERS, NO_INTEGERS, NOTHING, NOTHING, NO_INTEGERS, NOTHING
    return specialise(_count, NO_INTEGERS, Histogram.new(), _LIKE, whole(0), *arrays)


class Contents(NamedTuple):
    """A slot's cells that have rows, lowest score first. `weights` has the negatives' and the positives' in each."""

    cells: np.ndarray
    weights: np.ndarray
    shift: int
    squares: np.ndarray


class Histograms:
    def __init__(self) -> None:
        self._heads = Pages(Histogram.new())
        self._arrays: list[tuple[np.ndarray, np.ndarray]] = []  # each slot's index and blocks
        self._limit = _MOST_BLOCKS  # for a segment

    def __len__(self) -> int:
        return len(self._arrays)

    def grow(self, size: int) -> None:
        self._heads.grow(size)
        self._arrays += [(Entry.many(0), np.zeros((0, _FLOATS)))] * (size - len(self))
        limit = min(max(_SHARED_BLOCKS >> (len(self) - 1).bit_length(), _FEWEST_BLOCKS), _MOST_BLOCKS)
        if limit < self._limit:
            self._limit = limit
            if len(slots := np.flatnonzero(self._heads.field("used") > limit)):
                self.take(Groups(slots, np.zeros(len(slots) + 1, np.int64)), slots[:0], NOTHING, NOTHING)

    def take(self, groups: Groups, scores: np.ndarray, y: np.ndarray, weight: np.ndarray) -> None:
        """`scores` are `ordered_integers`."""
        limits = np.where(groups.slots == WHOLE, _MOST_BLOCKS, self._limit)
        used, room = (self._heads.field(name)[groups.slots] for name in ("used", "room"))
        needed = np.minimum(used + np.diff(groups.starts), limits + 1)
        for k in np.flatnonzero(needed > room).tolist():
            self._make_room(groups.slots[k], int(min(8 * needed[k], limits[k] + 1)))
        most = max(used.max(), needed.max())
        spare = np.empty(most, np.int64), np.empty(most * _FLOATS)
        _counter()(self._heads.addresses, self._heads.new, _LIKE, groups, limits, scores, y, weight, *spare)

    def _make_room(self, slot: int, room: int) -> None:
        (old_index, old_blocks), head = self._arrays[slot], self._heads.at(slot)
        index, blocks = self._arrays[slot] = Entry.many(1 << (3 * room // 2).bit_length()), np.zeros((room, _FLOATS))
        index[: len(old_index)], blocks[: len(old_blocks)] = old_index, old_blocks
        head["index"], head["blocks"] = index.ctypes.data, blocks.ctypes.data
        head["entries"], head["room"], head["is_indexed"] = len(index), room, False

    def __getitem__(self, slot: int) -> Contents:
        (index, blocks), head = self._arrays[slot], self._heads.at(slot)[0]
        taken = np.flatnonzero(index["number"])
        taken = taken[index["key"][taken].argsort()]
        weights = blocks.take(index["number"][taken] - 1, axis=0).reshape(-1, 2)
        filled = np.flatnonzero(weights[:, 0] + weights[:, 1])
        cells = index["key"][taken][filled >> _BITS] * _CELLS + (filled & (_CELLS - 1))
        return Contents(cells, weights.take(filled, axis=0), int(head["shift"]), head["squares"].copy())

    def fill(self, slot: int, parts: Sequence[Contents]) -> None:
        """Give an empty slot the rows of all these."""
        head = self._heads.at(slot)
        head["shift"] = max(part.shift for part in parts)
        scores = np.concatenate([part.cells << part.shift for part in parts])
        weights = np.concatenate([part.weights for part in parts])
        cells, labels = np.nonzero(weights)
        if len(cells):
            groups = Groups(np.array([slot]), np.array([0, len(cells)]))
            self.take(groups, scores[cells], labels.astype(float), weights[cells, labels])
        head["squares"] = sum(part.squares for part in parts)

    def joined(self) -> State:
        """As `Pages` has it, to be saved."""
        cells, weights, shifts, squares = zip(*map(self.__getitem__, range(len(self))), strict=True)
        sizes = {"sizes": np.array(list(map(len, cells))), "shifts": np.array(shifts), "squares": np.array(squares)}
        return sizes | {"cells": np.concatenate(cells), "weights": np.concatenate(weights)}

    def restore(self, name: str, saved: State) -> None:
        sizes, shifts = saved["sizes"], saved["shifts"]
        if (
            len(sizes) != len(self)
            or saved["weights"].shape != (sizes.sum(), 2)
            or not np.isin(shifts, range(64)).all()
        ):
            raise misfit(f"{name} has another shape")
        cells, weights = (np.split(saved[part], np.cumsum(sizes)[:-1]) for part in ("cells", "weights"))
        for slot, contents in enumerate(zip(cells, weights, shifts, saved["squares"], strict=True)):
            self.fill(slot, [Contents(*contents)])
