"""`Coded`: a column of keys, such as segments, that has few distinct values."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from oeuvre_fast._inputs.containers import UserData


@dataclass(frozen=True, eq=False)
class Coded:
    """Each row has the index of one of the `keys`, which is far quicker to look up.

    They may repeat, and None is a gap.
    """

    keys: Sequence[UserData]
    indices: np.ndarray
    are_text: bool = False  # whether they come from a file, which has no types

    @classmethod
    def joined(cls, parts: Sequence["Coded"]) -> "Coded":
        starts = itertools.accumulate((len(part.keys) for part in parts), initial=0)
        indices = np.concatenate([part.indices + start for part, start in zip(parts, starts, strict=False)])
        return cls([key for part in parts for key in part.keys], indices, parts[0].are_text)

    def __getitem__(self, rows: slice | np.ndarray) -> "Coded":
        keys, indices = self.keys, self.indices[rows]
        if len(keys) > len(indices):  # every key is looked up, so keep only those of these rows
            keys, indices = [keys[k] for k in indices.tolist()], np.arange(len(indices))
        return Coded(keys, indices, self.are_text)

    def are_empty(self) -> np.ndarray:
        return np.array([key is None for key in self.keys])[self.indices]
