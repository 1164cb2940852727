"""The hash table that gives each category, of any column, its slot: the feature that it sets."""

import functools
from typing import Any

import numpy as np

from oeuvre_fast._jit.cache import specialise
from oeuvre_fast._jit.compose import Function, inline
from oeuvre_fast._jit.pointers import signed, unsigned
from oeuvre_fast.encoding._hashing import GOLDEN, TEXT_CODES, mixed

NO_CATEGORY = -TEXT_CODES  # the code of a gap, which is a category like any other
ENTRY = np.dtype([("code", np.float64), ("column", np.int32), ("slot", np.int32)])  # a column of 0 is a free place


def hashed(keys: Any, size: int) -> Any:
    """A place below `size` for each uint64, or in a kernel for one."""
    return (mixed(keys) >> np.uint64(32)) % np.uint64(size)


inline(hashed)


@inline
def key_of(code: float, column: int) -> np.uint64:
    return np.float64(code).view(np.uint64) + np.uint64(column) * GOLDEN


@inline
def home(table: np.ndarray, key: np.uint64) -> int:
    """It rises with the hash, so a table is copied to a larger one in a single sweep."""
    return signed((mixed(key) >> np.uint64(32)) * np.uint64(len(table)) >> np.uint64(32))


@inline
def place_of(table: np.ndarray, code: float, column: int) -> int:
    """That of the category's entry, or else the free one where it belongs. The table's size is a power of two."""
    at = home(table, key_of(code, column))
    while True:
        entry = table[unsigned(at)]
        if entry.column == 0 or (entry.code == code and entry.column == column):
            return at
        at = (at + 1) & (len(table) - 1)


def _insert(table: np.ndarray, entries: np.ndarray) -> None:
    for entry in entries:
        if entry.column:
            new = table[unsigned(place_of(table, entry.code, signed(entry.column)))]
            new.code, new.column, new.slot = entry.code, entry.column, entry.slot


@functools.cache
def _inserter() -> Function:
    return specialise(_insert, np.empty(0, ENTRY), np.empty(0, ENTRY))


def table_of(entries: np.ndarray, size: int) -> np.ndarray:
    """A table with these entries, which must not fill it."""
    table = np.zeros(size, ENTRY)
    if entries["column"].any():
        _inserter()(table, entries)
    return table
