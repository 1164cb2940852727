"""`Segments`: from the user's keys to slots."""

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from oeuvre_fast._inputs.columns import Column
from oeuvre_fast._inputs.containers import UserData, is_a, is_null
from oeuvre_fast.monitoring._alerts import Key

MISSING, OTHERS = "(missing)", "(others)"


class Coded(NamedTuple):
    """A column of keys in which each row has the index of one of a few, which is far quicker to look up."""

    keys: Sequence[UserData]
    indices: np.ndarray


def as_key(cell: UserData) -> Key:
    """Whole floats are whole numbers, since a table often holds identifiers as such. Anything else is its text."""
    cell = cell.item() if isinstance(cell, np.number | np.bool_) else cell
    if is_null(cell) or cell != cell:
        return MISSING
    return cell if isinstance(cell, int) else int(cell) if isinstance(cell, float) and cell.is_integer() else str(cell)


class Segments:
    """Slots start at 1, in the order of the keys' first rows. Beyond the `most`, keys share the segment `OTHERS`."""

    def __init__(self, most: int, keys: Sequence[Key] = ()) -> None:
        self._most = most
        self.slots: dict[Key, int] = {key: slot for slot, key in enumerate(keys, 1)}

    def slots_of(self, cells: Sequence[UserData] | Coded) -> np.ndarray:
        if isinstance(cells, Coded):
            slots = np.fromiter(map(self.slots.get, cells.keys, itertools.repeat(0)), np.int64, len(cells.keys))
            new, firsts = np.unique(cells.indices[slots[cells.indices] == 0], return_index=True)
            for index in new[np.argsort(firsts)].tolist():
                slots[index] = self._slot_of(cells.keys[index])
            return slots[cells.indices]
        keys: Sequence[UserData] = cells
        try:
            return np.fromiter(map(self.slots.__getitem__, keys), np.int64, len(keys))
        except (KeyError, TypeError):
            known = self.slots.get
            return np.array([(type(cell) in (str, int) and known(cell)) or self._slot_of(cell) for cell in keys])

    def _slot_of(self, cell: UserData) -> int:
        if (key := as_key(cell)) not in self.slots and len(self.slots) >= self._most:
            key = OTHERS
        return self.slots.setdefault(key, len(self.slots) + 1)

    @property
    def is_full(self) -> bool:
        return len(self.slots) > self._most


Keys: TypeAlias = Sequence[UserData] | Coded | None


def keys_of(by: UserData, length: int) -> Callable[[int, int], Keys]:
    """A function that gives the keys of some of the rows, from a user's column of them."""
    if by is None:
        return lambda start, stop: None
    if is_a(by, "pandas", "Series") and len(by) == length:
        indices, keys = by.factorize()
        by = Coded([*keys, None], indices)  # a gap has the index -1
    if isinstance(by, Coded):
        return lambda start, stop: Coded(by.keys, by.indices[start:stop])
    # A list is taken as it is: NumPy would round large numbers, or make text of them.
    column = Column("by", np.fromiter(by, object, len(by)) if isinstance(by, list | tuple) else by, length)
    return lambda start, stop: list(cells) if (cells := column.raw(start, stop)).dtype.kind == "M" else cells.tolist()
