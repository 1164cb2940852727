"""State for each of many keys, as a `KeyedMonitor` and a scorecard's segments keep it.

`Keys` gives each key a slot, and `Pages` holds a record for each slot.
"""

import contextlib
import itertools
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from oeuvre_fast._core.records import R, Records, misfit, restore_array
from oeuvre_fast._inputs.columns import UserColumn
from oeuvre_fast._inputs.containers import UserData, is_a
from oeuvre_fast._inputs.values import MISSING, Coded, as_key, cells_of, written_as
from oeuvre_fast._jit.compose import inline
from oeuvre_fast._jit.pointers import record_at

Key: TypeAlias = str | int
Cells: TypeAlias = Sequence[UserData] | Coded  # each row's key, as the user gave it

OTHERS = "(others)"
PAGE = 4096  # records. A saved `KeyedMonitor` holds the same pages, so another size needs a migration.


class KeyColumn(UserColumn):
    def __init__(self, name: str, data: UserData, length: int | None = None) -> None:
        if isinstance(data, Coded):
            self.name, self.data, self.length = name, data, len(data.indices)
        else:  # a list is taken as it is: NumPy would round large numbers, or make text of them
            data = np.fromiter(data, object, len(data)) if isinstance(data, list | tuple) else data
            super().__init__(name, data, length)

    def cells(self, start: int, stop: int) -> Cells:
        if isinstance(self.data, Coded):
            return self.data[start:stop]
        if type(self.data) is not np.ndarray and is_a(self.data, "pandas", "Series"):
            indices, keys = self.data.iloc[start:stop].factorize()
            return Coded([*keys.tolist(), None], indices)  # a gap has the index -1
        return cells_of(self.raw(start, stop))


def key_of(cell: UserData) -> Key:
    """Any value is a key, and every gap is the same one."""
    key = cell if type(cell) in (str, int) else as_key(cell)
    return MISSING if key is None else key


class Keys:
    """Slots are numbered from 0, in the order of the keys' first rows. Beyond the `most`, keys share that of `OTHERS`.

    If the keys `are_text` from a file, a value such as 7 or True is the same key as the text that was written for it.
    """

    def __init__(self, most: float = np.inf, keys: Sequence[Key] = (), are_text: bool = False) -> None:
        self._most, self.are_text = most, are_text
        self.slots: dict[Key, int] = {}
        self._by_value: dict[Key, int] = {}
        for key in keys:
            self._add(key)

    @property
    def is_full(self) -> bool:
        return len(self.slots) > self._most

    def find(self, key: Key) -> int | None:
        return self.slots.get(key, self._by_value.get(key))

    def slots_of(self, cells: Cells) -> np.ndarray:
        """Each row's slot. New keys are given theirs."""
        if isinstance(cells, Coded):
            self.are_text |= cells.are_text
            slots = np.fromiter(map(self.slots.get, cells.keys, itertools.repeat(-1)), np.int64, len(cells.keys))
            new, firsts = np.unique(cells.indices[slots[cells.indices] < 0], return_index=True)
            for index in new[np.argsort(firsts)].tolist():
                slots[index] = self._slot_of(cells.keys[index])
            return slots[cells.indices]
        keys: Sequence[UserData] = cells
        with contextlib.suppress(KeyError, TypeError):
            return np.fromiter(map(self.slots.__getitem__, keys), np.int64, len(keys))
        try:
            found = {cell: self._slot_of(cell) for cell in dict.fromkeys(keys)}
        except TypeError:  # a key such as a list
            return np.array(list(map(self._slot_of, keys)))
        return np.fromiter(map(found.__getitem__, keys), np.int64, len(keys))

    def _slot_of(self, cell: UserData) -> int:
        if (slot := self.find(key := key_of(cell))) is not None:
            return slot
        return self._add(key if len(self.slots) < self._most else OTHERS)

    def _add(self, key: Key) -> int:
        slot = self.slots.setdefault(key, len(self.slots))
        if self.are_text and isinstance(key, str) and (value := written_as(key)) != key:
            self._by_value.setdefault(value, slot)
        return slot


class Pages:
    """A record for each slot. One array would be copied as it grew, and need twice the memory or more.

    Attributes:
        new: The record that each slot starts with, in an array of one.
        addresses: Of the pages. With `new`, it is what a kernel gives `record_in`.
    """

    def __init__(self, new: np.ndarray) -> None:
        self.new, self.addresses, self._size = new, np.empty(0, np.int64), 0
        self._bytes: list[np.ndarray] = []  # as records, NumPy would copy them slowly, and not their padding
        self._pages: list[np.ndarray] = []

    def grow(self, size: int) -> None:
        if size <= (used := self._size):
            return
        new, pages = np.frombuffer(self.new.tobytes(), np.uint8), self._bytes
        if not pages or len(pages[0]) < min(size, PAGE):  # the first page grows, so a few slots take little memory
            first = np.empty((min(max(size, 2 * used), PAGE), len(new)), np.uint8)
            first[:used] = pages[0][:used] if used else 0
            pages[:] = [first]
        while len(pages) * PAGE < size:
            pages.append(np.empty((PAGE, len(new)), np.uint8))  # it takes memory only as it is written
        for start in range(used - used % PAGE, size, PAGE):
            pages[start // PAGE][max(used - start, 0) : size - start] = new
        self._pages = [np.frombuffer(page, self.new.dtype) for page in pages]
        self.addresses, self._size = np.array([page.ctypes.data for page in pages], np.int64), size

    @property
    def used(self) -> list[np.ndarray]:
        """The part of each page that is in use."""
        return [self._pages[start // PAGE][: self._size - start] for start in range(0, self._size, PAGE)]

    def joined(self) -> np.ndarray:
        """All the records in one array, which is a copy only if there are several pages."""
        whole = self._bytes[0] if len(self._bytes) == 1 else np.concatenate(self._bytes)
        return np.frombuffer(whole, self.new.dtype, self._size)

    def at(self, slot: int) -> np.ndarray:
        """Its record itself, in an array of one."""
        return self._pages[slot // PAGE][slot % PAGE :][:1]

    def field(self, path: str, slot: int | None = None) -> np.ndarray:
        """A field such as "state.steps", of this slot or else of them all. It is good until the next rows come."""
        parts = (self.used or [self.new[:0]]) if slot is None else [self.at(slot)]
        for name in path.split("."):
            parts = [part[name] for part in parts]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def restore(self, name: str, saved: Sequence[np.ndarray] | np.ndarray) -> None:
        """Take the records of all its slots, in pages or in one array."""
        if isinstance(saved, np.ndarray):
            saved = [saved[start : start + PAGE] for start in range(0, len(saved), PAGE)]
        if len(saved) != len(self.used):
            raise misfit(f"{name} has another shape")
        for page, records in zip(self.used, saved, strict=True):
            restore_array(name, page, records)


@inline
def address_in(addresses: np.ndarray, slot: int, size: int) -> int:
    """That of a slot's record, of this many bytes."""
    return addresses[slot // PAGE] + slot % PAGE * size


@inline
def record_in(addresses: np.ndarray, new: Records[R], slot: int) -> R:
    return record_at(address_in(addresses, slot, new.itemsize), new)
