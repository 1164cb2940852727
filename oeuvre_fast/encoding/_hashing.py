"""The codes of categories, straight from their bytes. Stored models hold these codes, so the hash must never change.

The kernel settles any cell of plain ASCII. It leaves the others to `Cells`, which folds their text and hashes that.
"""

import functools
import math
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from oeuvre_fast._inputs.columns import read_only
from oeuvre_fast._jit.cache import specialise
from oeuvre_fast._jit.compose import Function, inline
from oeuvre_fast._jit.pointers import rarely, signed, unsigned, word_at

# A cell that cannot be read, among cells that were. Infinity is free for this because no row may hold it.
UNREADABLE = math.inf
# Categories are carried among numbers, as hashes so large that no number in a table is taken for one.
TEXT_CODES = 2.0**952
EXACT_INTEGERS = 2**53  # from here up, a float may stand for several integers

GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio, the usual factor of multiplicative hashing
_MIXER = np.uint64(0xBF58476D1CE4E5B9)
_ONES, _TOPS = np.uint64(0x0101010101010101), np.uint64(0x8080808080808080)  # the lowest and highest bit of each byte
_SPACE, _PLUS, _COMMA, _MINUS, _POINT, _ZERO, _NINE, _A, _Z, _E = b" +,-.09AZe"


class Gaps(NamedTuple):
    """The codes of the cells that stand for a missing value, and the most bytes that one can have."""

    codes: np.ndarray
    longest: int


_NO_GAPS, _NO_CELLS = Gaps(np.empty(0), 0), np.zeros(1, np.int32)


@inline
def mixed(key: np.uint64) -> np.uint64:
    """Every bit of the key bears on the high bits of the result."""
    return (key ^ (key >> np.uint64(32))) * GOLDEN


@inline
def _from(word: np.uint64, least: int) -> np.uint64:
    """The highest bit of each byte that is ASCII, and is `least` or above."""
    return ((word & ~_TOPS) + np.uint64(128 - least) * _ONES) & ~word & _TOPS


@inline
def _last_word(data: np.ndarray, start: int) -> np.uint64:
    word = np.uint64(0)
    for at in range(start, len(data)):
        word |= np.uint64(data[unsigned(at)]) << np.uint64(8 * (at - start))
    return word


@inline
def _scan(data: np.ndarray, start: int, stop: int) -> tuple[float, bool, bool]:
    """Eight bytes at a time: the code of the text in lower case, whether it is plain, and whether it is surely a word.

    Plain text is printable ASCII with no two spaces together, so lower case is all that folding does to it.
    """
    key, odd, letters, spaces = np.uint64(stop - start), np.uint64(0), np.uint64(0), np.uint64(0)
    for at in range(start, stop, 8):
        word = word_at(data, at) if at + 8 <= len(data) else _last_word(data, at)
        if stop - at < 8:
            kept = (np.uint64(1) << np.uint64(8 * (stop - at))) - np.uint64(1)
            word = (word & kept) | (np.uint64(_ZERO) * _ONES & ~kept)
        word |= (_from(word, _A) & ~_from(word, _Z + 1)) >> np.uint64(2)
        last, spaces = spaces >> np.uint64(56), ~_from(word, _SPACE + 1) & _TOPS
        odd |= (~_from(word, _SPACE) & _TOPS) | (spaces & (spaces << np.uint64(8) | last))
        letters |= _from(word, _NINE + 1) & ~(_from(word, _E) & ~_from(word, _E + 1))
        key = mixed(key * _MIXER ^ word)
    return TEXT_CODES * (1 + signed(mixed(key) >> np.uint64(12)) * 2.0**-52), odd == 0, letters != 0


@inline
def _numeral_code(data: np.ndarray, start: int, stop: int, code: float) -> float:
    """For text with no letter but e. A whole number, written as programs write it, is its own code."""
    first, value, digits, points, exponents = start + (data[unsigned(start)] == _MINUS), 0.0, 0, 0, 0
    for at in range(first, stop):
        byte = data[unsigned(at)]
        value, digits = 10 * value + (byte - _ZERO), digits + (_ZERO <= byte <= _NINE)
        points += byte in (_POINT, _COMMA)
        exponents += byte in (_PLUS, _MINUS) and data[unsigned(at - (at > start))] | 32 == _E
    if 0 < digits == stop - first and value < EXACT_INTEGERS and (digits == 1 or data[unsigned(first)] != _ZERO):
        return -value if first > start else value
    return UNREADABLE if points == 1 or exponents else code


@inline
def plain_code(data: np.ndarray, start: int, stop: int, gaps: Gaps) -> float:
    """A cell's code, NaN if that is among `gaps`, or UNREADABLE if the cell is not plain."""
    while start < stop and rarely(data[unsigned(start)] == _SPACE):
        start += 1
    while start < stop and rarely(data[unsigned(stop - 1)] == _SPACE):
        stop -= 1
    if start == stop:
        return math.nan
    code, is_plain, is_word = _scan(data, start, stop)
    if not (is_plain and is_word):
        code = _numeral_code(data, start, stop, code) if is_plain else UNREADABLE
    for k in range(len(gaps.codes) if stop - start <= gaps.longest else 0):
        code = math.nan if code == gaps.codes[unsigned(k)] else code
    return code


def _hash_cells(offsets: np.ndarray, data: np.ndarray, gaps: Gaps, are_folded: bool, out: np.ndarray) -> int:
    odd = 0
    for i in range(len(out)):
        start, stop, code = signed(offsets[i]), signed(offsets[i + 1]), UNREADABLE
        if 0 <= start <= stop <= len(data):
            code = _scan(data, start, stop)[0] if are_folded else plain_code(data, start, stop, gaps)
        out[i], odd = code, odd + (code == UNREADABLE)
    return odd


@functools.cache
def _hasher() -> Function:
    offsets, data = read_only(np.empty(0, np.int32)), read_only(np.empty(0, np.uint8))
    return specialise(_hash_cells, offsets, data, _NO_GAPS, False, np.empty(0))


def hash_column(array: pa.StringArray, gaps: Gaps, out: np.ndarray) -> int:
    """Write the `plain_code` of each cell, nulls aside, and return how many are not plain."""
    _, offsets, data = array.buffers()
    offsets = np.frombuffer(offsets, np.int32, len(array) + 1, 4 * array.offset) if len(array) else _NO_CELLS
    return _hasher()(offsets, np.frombuffer(data or b"", np.uint8), gaps, False, out)


def hash_text(folded: str) -> float:
    data, out = np.frombuffer(folded.encode(errors="backslashreplace"), np.uint8), np.empty(1)
    _hasher()(np.array([0, len(data)], np.int32), data, _NO_GAPS, True, out)
    return float(out[0])
