"""`Slots`: which of a column's features each of its categories sets."""

import functools
import struct

import numpy as np

from oeuvre_fast._jit.cache import specialise
from oeuvre_fast._jit.compose import Function
from oeuvre_fast.encoding._cells import TEXT_CODES

NO_CATEGORY = -TEXT_CODES  # the code of a gap, which is a category like any other

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio, the usual factor of multiplicative hashing
_MEMO_SHARE, _MOST_MEMO_BITS = 6, 14  # the memo has over 2**6 places for each slot, so that keys seldom meet
_FORGOTTEN = -2  # stands for the slot of a code that is not in the memo


def hashed(keys: np.ndarray, size: int) -> np.ndarray:
    """A place below `size` for each uint64. A float's low bits are often all zero, so the high half is folded in."""
    mixed = (keys ^ (keys >> np.uint64(32))) * _GOLDEN
    return ((mixed >> np.uint64(32)) % np.uint64(size)).astype(np.int64)


def hashed_code(code: float, size: int) -> int:
    """`hashed`, for the bits of one code."""
    (key,) = struct.unpack("Q", struct.pack("d", code))
    return ((key ^ key >> 32) * int(_GOLDEN) % 2**64 >> 32) % size


def _recall(keys: np.ndarray, shift: np.uint64, memo_keys: np.ndarray, memo_slots: np.ndarray, out: np.ndarray) -> int:
    """Look each key up in the memo, and return how many are not there."""
    missed = 0
    for i in range(len(keys)):
        place = (keys[i] * _GOLDEN) >> shift
        found = memo_keys[place] == keys[i]
        out[i] = memo_slots[place] if found else _FORGOTTEN
        missed += not found
    return missed


@functools.cache
def _recaller() -> Function:
    keys, slots = np.empty(1, np.uint64), np.empty(1, np.int32)
    return specialise(_recall, keys, np.uint64(0), keys, slots, slots)


class Slots:
    """Categories take `size` slots as they come, and then share them by hashing.

    Args:
        words_only: Whether the column holds numbers too, which take no slot.
        codes: The categories that already have slots, in their order.
        are_shared: Whether others have had to share. Until then, a category that has no slot has never been learnt.
    """

    def __init__(
        self, size: int, words_only: bool, codes: np.ndarray | tuple[()] = (), are_shared: bool = False
    ) -> None:
        self.size, self._words_only, self.are_shared = size, words_only, are_shared
        self._slots = {float(code): slot for slot, code in enumerate(codes)}
        # Recent answers, at a hash of the code's bits. At first each place has a key that belongs elsewhere.
        bits = min(size.bit_length() + _MEMO_SHARE, _MOST_MEMO_BITS)
        self._shift = np.uint64(64 - bits)
        self._memo_keys = np.zeros(1 << bits, np.uint64)
        self._memo_keys[0] = 1
        self._memo_slots = np.zeros(1 << bits, np.int32)

    @property
    def codes(self) -> np.ndarray:
        return np.array(list(self._slots), np.float64)

    def find(self, codes: np.ndarray, out: np.ndarray) -> int | None:
        """Write each code's slot, or -1, to `out`. Return the first row, if any, newly found to have to share."""
        keys = np.ascontiguousarray(codes).view(np.uint64)
        if not _recaller()(keys, self._shift, self._memo_keys, self._memo_slots, out):
            return None
        rows = np.flatnonzero(out == _FORGOTTEN)
        out[rows], shared = self._assign(codes[rows])
        places = (keys[rows] * _GOLDEN) >> self._shift
        self._memo_keys[places] = keys[rows]
        kept = self._memo_keys[places] == keys[rows]  # of two keys with one place, only one is there
        self._memo_slots[places[kept]] = out[rows[kept]]
        return None if shared is None else int(rows[shared])

    def look_up(self, codes: np.ndarray, out: np.ndarray) -> None:
        """As `find`, but no category is given a slot."""
        keys = np.ascontiguousarray(codes).view(np.uint64)
        if _recaller()(keys, self._shift, self._memo_keys, self._memo_slots, out):
            rows = np.flatnonzero(out == _FORGOTTEN)
            distinct, inverse = np.unique(codes[rows], return_inverse=True)
            out[rows] = np.array([self.slot_of(code, learning=False) for code in distinct.tolist()])[inverse]

    def slot_of(self, code: float, learning: bool) -> int:
        """One code's slot, or -1. If `learning`, the slot that `add` would give it."""
        code = NO_CATEGORY if code != code else code + 0.0
        if (slot := self._slots.get(code)) is not None:
            return slot
        if (self._words_only and code < TEXT_CODES) or not (learning or self.are_shared):
            return -1
        return len(self._slots) if len(self._slots) < self.size else hashed_code(code, self.size)

    def add(self, code: float) -> bool:
        """Give a category a slot, if it has none. Return whether it is the first that has to share."""
        code = NO_CATEGORY if code != code else code + 0.0
        if code in self._slots or self.are_shared or (self._words_only and code < TEXT_CODES):
            return False
        self.are_shared = len(self._slots) == self.size
        if not self.are_shared:
            self._slots[code] = len(self._slots)
        return self.are_shared

    def _assign(self, codes: np.ndarray) -> tuple[np.ndarray, int | None]:
        codes = np.where(np.isnan(codes), NO_CATEGORY, codes + 0.0)  # the sum makes -0 into 0
        counted = np.flatnonzero(codes >= TEXT_CODES) if self._words_only else np.arange(len(codes))
        distinct, first, inverse = np.unique(codes[counted], return_index=True, return_inverse=True)
        found = np.array([self._slots.get(code, -1) for code in distinct.tolist()], np.int64)
        new = np.flatnonzero(found < 0)
        new, room = new[np.argsort(first[new])], self.size - len(self._slots)
        for k in new[:room]:
            found[k] = self._slots[float(distinct[k])] = len(self._slots)
        found[new[room:]] = hashed(distinct[new[room:]].view(np.uint64), self.size)
        self.are_shared |= len(new) > room
        slots = np.full(len(codes), -1)
        slots[counted] = found[inverse]
        return slots, int(counted[first[new[room]]]) if len(new) > room else None
