"""`Slots`: which of a column's features each of its categories sets."""

import functools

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
    """

    def __init__(self, size: int, words_only: bool, codes: np.ndarray | tuple[()] = ()) -> None:
        self.size, self._words_only = size, words_only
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
        slots = np.full(len(codes), -1)
        slots[counted] = found[inverse]
        return slots, int(counted[first[new[room]]]) if len(new) > room else None
