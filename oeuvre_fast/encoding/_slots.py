"""`Slots`: which of a column's features each of its categories sets."""

import numpy as np

from oeuvre_fast.encoding._cells import TEXT_CODES

NO_CATEGORY = -TEXT_CODES  # the code of a gap, which is a category like any other

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio, the usual factor of multiplicative hashing
_MEMO_SHARE, _MOST_MEMO_BITS = 6, 14  # the memo has over 2**6 places for each slot, so that keys seldom meet


def hashed(keys: np.ndarray, size: int) -> np.ndarray:
    """A place below `size` for each uint64. A float's low bits are often all zero, so the high half is folded in."""
    mixed = (keys ^ (keys >> np.uint64(32))) * _GOLDEN
    return ((mixed >> np.uint64(32)) % np.uint64(size)).astype(np.int64)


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

    def find(self, codes: np.ndarray) -> tuple[np.ndarray, int | None]:
        """Each code's slot, or -1; and the first row, if any, whose category is newly found to have to share."""
        keys = codes.view(np.uint64)
        places = ((keys * _GOLDEN) >> self._shift).view(np.int64)
        slots, missed = self._memo_slots.take(places), self._memo_keys.take(places) != keys
        if not np.count_nonzero(missed):
            return slots, None
        rows = np.flatnonzero(missed)
        slots[rows], shared = self._assign(codes[rows])
        self._memo_keys[places[rows]] = keys[rows]
        kept = rows[self._memo_keys[places[rows]] == keys[rows]]  # of two keys with one place, only one is there
        self._memo_slots[places[kept]] = slots[kept]
        return slots, None if shared is None else int(rows[shared])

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
