"""Shortcuts: the usual dict, made into a row by functions that run in C.

Any other is read cell by cell, which gives the same row.
"""

import struct
from collections.abc import Callable, Hashable, Sequence
from operator import itemgetter, sub

import numpy as np

from oeuvre_fast._inputs.containers import UserData
from oeuvre_fast.encoding._features import TableEncoder

_REMEMBERED = 1 << 16  # categories of a column
_WHOLE, _PLAIN = {int, np.int32, np.int64}, {int, float, np.float32, np.float64}
_ODD = KeyError, TypeError, OverflowError, struct.error


def values_of(keys: Sequence[Hashable]) -> Callable[[UserData], tuple[UserData, ...]]:
    """`itemgetter`, which on its own gives no tuple for fewer than two keys."""
    return itemgetter(*keys) if len(keys) > 1 else lambda x: tuple([x[key] for key in keys])


class Shortcut:
    """For a dict with the same `size` and `keys` as the last, no gap, and only numbers and known categories."""

    def __init__(self, features: TableEncoder, keys: Sequence[Hashable], size: int) -> None:
        self._features, self._size = features, size
        self._at, origins = features.places_of_numbers()
        self._origins = origins if any(origins) else None
        self._coded = [j for j in range(len(keys)) if features.is_category(j)]
        self.numbers_of = values_of([key for j, key in enumerate(keys) if not features.is_category(j)])
        self._categories_of = values_of([keys[j] for j in self._coded])
        self._places: list[dict[Hashable, int]] = [{} for _ in self._coded]  # the feature that each category sets
        if not features.sparse:
            # Padding is written as zeros, so one call clears the row and puts its numbers in.
            gaps = [8 * (at - last - 1) for last, at in zip([-1, *self._at], [*self._at, features.width], strict=True)]
            self._pack = struct.Struct("d".join(f"{gap}x" for gap in gaps)).pack_into

    def remember(self, x: UserData, cells: Sequence[float]) -> None:
        """Note the features of this dict's categories, if they have been learnt."""
        for j, value, places in zip(self._coded, self._categories_of(x), self._places, strict=True):
            if len(places) < _REMEMBERED and (feature := self._features.feature_of(j, cells[j])) is not None:
                places[value] = feature

    def write(self, x: UserData, row: UserData) -> bool:
        """Write a dense row, if the dict is a usual one. A number that is not finite is left for the caller to find."""
        if len(x) != self._size:
            return False
        try:
            numbers = self.numbers_of(x)
            self._pack(row, 0, *(numbers if self._origins is None else map(sub, numbers, self._origins)))
            for feature in map(dict.__getitem__, self._places, self._categories_of(x)):
                row[feature] = 1.0
        except _ODD:
            return False
        return True

    def entries(self, x: UserData) -> tuple[Sequence[int], Sequence[float]] | None:
        """The same, for a sparse row."""
        try:
            numbers = map(sub, self.numbers_of(x), self._origins or [0.0] * len(self._at))
            pairs = [*zip(self._at, numbers, strict=True)]
            pairs += [(feature, 1.0) for feature in map(dict.__getitem__, self._places, self._categories_of(x))]
        except _ODD:
            return None
        indices, values = zip(*sorted(pairs), strict=True)
        return (indices, values) if len(x) == self._size else None


class SparseShortcut:
    """For a dict of plain numbers, whose keys all have features of their own."""

    def __init__(self, width: int, feature_of: Callable[[Hashable], int]) -> None:
        self._width, self._feature_of = width, feature_of

    def entries(self, x: UserData) -> tuple[Sequence[int], Sequence[float]] | None:
        if not x or not _PLAIN.issuperset(map(type, x.values())):
            return None
        if not (_WHOLE.issuperset(map(type, x)) and (indices := sorted(x))[0] >= 0 and indices[-1] < self._width):
            size, x = len(x), dict(zip(map(self._feature_of, x), x.values(), strict=False))
            if len(indices := sorted(x)) < size:
                return None
        return indices, [*map(x.__getitem__, indices)]
