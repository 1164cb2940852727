"""Listing, copying and rolling back the arrays in a learner's kernel.

By convention, a field whose name starts with `scratch` holds nothing between steps, and a read-only array is a
setting. A kernel's `per_feature()` names the arrays that a sparse row changes only at its own features, and its
`undo(saved)` reverts any exception to that. A part with `needs_whole_copy` set turns this off for the whole kernel.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from oeuvre_fast.kernels._rows import SparseRows


def parts_of(kernel: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """The kernel and each part within it, with the path that leads there."""
    yield path, kernel
    for name, value in _fields(kernel):
        if isinstance(value, tuple):
            yield from parts_of(value, f"{path}{name}.")


def _fields(part: tuple[Any, ...]) -> Iterator[tuple[str, Any]]:
    fields = zip(getattr(part, "_fields", map(str, range(len(part)))), part, strict=True)
    return ((name, value) for name, value in fields if not name.startswith("scratch"))


def _own_arrays(part: Any) -> dict[str, np.ndarray]:
    return {k: v for k, v in _fields(part) if isinstance(v, np.ndarray) and v.flags.writeable}


def arrays_of(kernel: Any) -> dict[str, np.ndarray]:
    """Every array that holds state, by its path."""
    return {path + name: array for path, part in parts_of(kernel) for name, array in _own_arrays(part).items()}


def snapshot(kernel: Any, rows: Any) -> Callable[[], None]:
    """Return a function that undoes whatever the kernel learns from these rows. Sparse rows cost their non-zeros."""
    saved, parts = [], [part for _, part in parts_of(kernel)]
    lazy = isinstance(rows, SparseRows) and not any(getattr(part, "needs_whole_copy", False) for part in parts)
    for part in parts:
        sparse = part.per_feature() if lazy and hasattr(part, "per_feature") else ()
        copies = {}
        for name, array in _own_arrays(part).items():
            touched = name in sparse and len(array) > 4 * len(rows.indices)
            copies[name] = (rows.indices, array.take(rows.indices, axis=0)) if touched else (..., array.copy())
        saved.append((part, copies))

    def restore() -> None:
        for part, copies in saved:
            if hasattr(part, "undo"):
                part.undo({name: copy for name, (_, copy) in copies.items()})
            for name, (place, copy) in copies.items():
                dict(_fields(part))[name][place] = copy

    return restore
