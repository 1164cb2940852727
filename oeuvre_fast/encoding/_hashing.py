"""The codes of categories, straight from their bytes. Stored models hold these codes, so the hash must never change.

The kernel settles any cell of plain ASCII. It leaves the others to `Cells`, which folds their text and hashes that.
"""

import functools
import math
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from oeuvre_fast._inputs.values import EXACT_INTEGERS
from oeuvre_fast._jit.cache import Compiled, compiled
from oeuvre_fast._jit.compose import inline
from oeuvre_fast._jit.pointers import rarely, signed, unsigned, word_at

# A cell that cannot be read, among cells that were. Infinity is free for this because no row may hold it.
UNREADABLE = math.inf
# Categories are carried among numbers, as hashes so large that no number in a table is taken for one.
TEXT_CODES = 2.0**952

GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio, the usual factor of multiplicative hashing
_MIXER = np.uint64(0xBF58476D1CE4E5B9)
_TEXT_BITS = np.float64(TEXT_CODES).view(np.uint64)
_SPACE, _PLUS, _COMMA, _MINUS, _POINT, _ZERO, _E = b" +,-.0e"

# Eight copies of a byte. Adding 128 - n to an ASCII byte sets its top bit if it is n or above.
_TOPS, _ZEROS, _ES, _FROM_ONE, _FROM_VISIBLE, _FROM_A, _PAST_Z = (
    np.uint64(0x0101010101010101 * byte) for byte in (128, _ZERO, _E, 127, 127 - _SPACE, 128 - ord("A"), 127 - ord("Z"))
)


class Rules(NamedTuple):
    """A cell of at most `longest` bytes that has one of the `codes` stands for its value, such as NaN for a gap."""

    codes: np.ndarray
    values: np.ndarray
    longest: int
    keeps_case: bool


NO_RULES = Rules(np.empty(0), np.empty(0), 0, False)


@inline
def mixed(key: np.uint64) -> np.uint64:
    """Every bit of the key bears on the high bits of the result."""
    return (key ^ (key >> np.uint64(32))) * GOLDEN


@inline
def _scan(data: np.ndarray, start: int, stop: int, keeps_case: bool) -> tuple[float, bool, bool, bool]:
    """Read a cell eight bytes at a time. `data` must have at least eight.

    Return the code of its text, and whether it is ASCII, has no space or control, and has a letter but e.
    """
    key, high, visible, letters = np.uint64(stop - start), np.uint64(0), _TOPS, np.uint64(0)
    while start < stop:
        within = min(start, len(data) - 8)
        kept = ~np.uint64(0) >> np.uint64(8 * max(8 - (stop - start), 0))
        word = (word_at(data, within) >> np.uint64(8 * (start - within)) & kept) | (_ZEROS & ~kept)
        high, ascii = high | word, word & ~_TOPS
        lower = word | ((ascii + _FROM_A) & ~(ascii + _PAST_Z) & ~word & _TOPS) >> np.uint64(2)
        visible &= word + _FROM_VISIBLE
        letters |= (lower << np.uint64(1)) & ((lower ^ _ES) + _FROM_ONE)
        key, start = mixed(key * _MIXER ^ (word if keeps_case else lower)), start + 8
    code = np.uint64(mixed(key) >> np.uint64(12) | _TEXT_BITS).view(np.float64)
    return float(code), not high & _TOPS, visible == _TOPS, bool(letters & _TOPS)


@inline
def _closer_look(data: np.ndarray, start: int, stop: int, code: float, is_word: bool) -> float:
    """For ASCII that has been trimmed. A whole number, written as programs write it, is its own code."""
    first, value, digits, last = start + (data[unsigned(start)] == _MINUS), 0.0, 0, 0
    points = exponents = folds = 0
    for at in range(first, stop):
        byte = signed(data[unsigned(at)])
        value, digits = 10 * value + (byte - _ZERO), digits + (_ZERO <= byte <= _ZERO + 9)
        points += (byte == _POINT) | (byte == _COMMA)
        exponents += ((byte == _PLUS) | (byte == _MINUS)) & (last | 32 == _E)
        folds, last = folds + ((byte < _SPACE) | (byte == last == _SPACE)), byte
    if 0 < digits == stop - first and value < EXACT_INTEGERS and (digits == 1 or data[unsigned(first)] != _ZERO):
        return -value if first > start else value
    return UNREADABLE if folds or (not is_word and (points == 1 or exponents)) else code


def hash_cells(offsets: np.ndarray, data: np.ndarray, rules: Rules, are_folded: bool, out: np.ndarray) -> int:
    """Write each cell's code, NaN for a gap, or UNREADABLE if it is not plain. Return how many are not."""
    odd = 0
    for i in range(len(out)):
        start, stop = max(signed(offsets[i]), 0), min(signed(offsets[i + 1]), len(data))
        while rarely(start < stop and data[unsigned(start)] == _SPACE):
            start += 1
        while rarely(start < stop and data[unsigned(stop - 1)] == _SPACE):
            stop -= 1
        code, is_ascii, is_visible, is_word = _scan(data, start, stop, rules.keeps_case)
        if rarely(not (is_ascii & is_visible & is_word)) and start < stop and not are_folded:
            code = _closer_look(data, start, stop, code, is_word) if is_ascii else UNREADABLE
            odd += code == UNREADABLE
        for k in range(len(rules.codes) if stop - start <= rules.longest else 0):
            code = rules.values[unsigned(k)] if code == rules.codes[unsigned(k)] else code
        out[i] = code
    return odd


@functools.cache
def hasher() -> Compiled:
    return compiled(hash_cells, np.empty(0, np.int32), np.empty(0, np.uint8), NO_RULES, False, np.empty(0))


def _hash(offsets: np.ndarray, data: bytes | pa.Buffer, rules: Rules, are_folded: bool, out: np.ndarray) -> int:
    enough = data if len(data) >= 8 else bytes(data).ljust(8)
    return hasher().run(offsets, np.frombuffer(enough, np.uint8), rules, are_folded, out)


def hash_column(array: pa.StringArray, rules: Rules, out: np.ndarray, are_folded: bool = False) -> int:
    """`hash_cells`. What it writes for a null means nothing."""
    _, offsets, data = array.buffers()
    if not len(array):
        return 0
    starts = np.frombuffer(offsets, np.int32, len(array) + 1, 4 * array.offset)
    return _hash(starts, data or b"", rules, are_folded, out)


def hash_text(folded: str, keeps_case: bool = False) -> float:
    data, out = folded.encode(errors="backslashreplace"), np.empty(1)
    _hash(np.array([0, len(data)], np.int32), data, NO_RULES._replace(keeps_case=keeps_case), True, out)
    return float(out[0])
