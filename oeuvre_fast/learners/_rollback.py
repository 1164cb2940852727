"""Listing the arrays that hold a kernel's state, and going back to an earlier state."""

from collections.abc import Iterator, Sequence
from types import EllipsisType
from typing import NamedTuple

import numpy as np

from oeuvre_fast.kernels._contracts import LearnerKernel

_SPARSE_SHARE = 1 / 4  # of an array's features; if the rows may touch more, one copy of it all is quicker
_ENTRIES_PER_FIRST = 16


def _fields(part: object) -> Iterator[tuple[str, object]]:
    assert isinstance(part, tuple)
    fields = zip(getattr(part, "_fields", map(str, range(len(part)))), part, strict=True)
    return ((name, value) for name, value in fields if not name.startswith("scratch"))


def _parts(kernel: object, path: str = "") -> Iterator[tuple[str, object]]:
    """The kernel and each part within it, with the path that leads there."""
    yield path, kernel
    for name, value in _fields(kernel):
        if isinstance(value, tuple):
            yield from _parts(value, f"{path}{name}.")


def _own_arrays(part: object) -> dict[str, np.ndarray]:
    return {name: value for name, value in _fields(part) if isinstance(value, np.ndarray) and value.flags.writeable}


def arrays_of(kernel: LearnerKernel) -> dict[str, np.ndarray]:
    """Every array that holds state, by its path."""
    return {path + name: array for path, part in _parts(kernel) for name, array in _own_arrays(part).items()}


def copy_state(target: LearnerKernel, source: LearnerKernel) -> None:
    """The target may have more features, for which it keeps what it has."""
    arrays = arrays_of(target)
    for name, array in arrays_of(source).items():
        arrays[name][tuple(map(slice, array.shape))] = array


class _Lines(NamedTuple):
    """An array's entries for its first features, and for some others."""

    first: np.ndarray
    features: np.ndarray
    values: np.ndarray


Snapshot = list[bytes | _Lines]


class Rollback:
    """Saves a kernel's state before it learns some rows, and can put it back. Sparse rows cost their non-zeros."""

    def __init__(self, kernel: LearnerKernel) -> None:
        parts = [part for _, part in _parts(kernel)]
        # These ask for `NeedsWholeCopy`, `ChangesLocally` and `Undoes` by name, since isinstance on a Protocol is slow.
        whole = any(getattr(part, "needs_whole_copy", False) for part in parts)
        self._parts = [(part, _own_arrays(part)) for part in parts]
        self._arrays = [array for _, arrays in self._parts for array in arrays.values()]
        self._is_local = [
            not whole and hasattr(part, "per_feature") and name in part.per_feature()
            for part, arrays in self._parts
            for name in arrays
        ]

    def save(self) -> Snapshot:
        return list(map(np.ndarray.tobytes, self._arrays))

    def save_features(self, runs: Sequence[np.ndarray]) -> Snapshot:
        """For sparse rows, given the indices of each run of them."""
        # An encoder's first slots are its most frequent, and one copy of them all is quicker than one for each use.
        first = sum(map(len, runs)) // _ENTRIES_PER_FIRST
        features = np.concatenate([run.take(np.flatnonzero(run >= first)) for run in runs])
        return [
            _Lines(array[:first].copy(), features, array.take(features, axis=0))
            if is_local and first + len(features) / _SPARSE_SHARE < len(array)
            else array.tobytes()
            for array, is_local in zip(self._arrays, self._is_local, strict=True)
        ]

    def restore(self, snapshot: Snapshot) -> None:
        copies = iter(snapshot)
        for part, arrays in self._parts:
            saved = {name: _unpacked(array, next(copies)) for name, array in arrays.items()}
            if hasattr(part, "undo"):
                part.undo({name: values for name, (_, values) in saved.items()})
            for name, (place, values) in saved.items():
                arrays[name][place] = values


def _unpacked(array: np.ndarray, copy: bytes | _Lines) -> tuple[np.ndarray | EllipsisType, np.ndarray]:
    if isinstance(copy, _Lines):
        return np.concatenate([np.arange(len(copy.first)), copy.features]), np.concatenate([copy.first, copy.values])
    return ..., np.frombuffer(copy, array.dtype).reshape(array.shape)
