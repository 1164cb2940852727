"""Checking a SciPy matrix of any format. SciPy's own routines trust its arrays, and would write out of bounds."""

import copy
from collections.abc import Sequence
from itertools import chain

import numpy as np

from oeuvre_fast._core.errors import DataError
from oeuvre_fast._inputs.columns import as_floats
from oeuvre_fast._inputs.containers import UserData
from oeuvre_fast._inputs.transposing import is_numeric


def checked_csr(X: UserData) -> UserData:
    """A two-dimensional sparse matrix as compressed rows, or `DataError` if it is damaged. X is left as it is."""
    if X.format in ("lil", "dok"):
        X = _lists_as_coo(X) if X.format == "lil" else _keys_as_coo(X)
    elif X.format == "coo":
        _check_coordinates(X.coords, X.data, X.shape)
    elif X.format == "dia":
        X = _checked_diagonals(X)
    else:
        _check_compressed(X)
    if not is_numeric(X.data.dtype):
        X = copy.copy(X)
        X.data = as_floats(X.data)
    return X.tocsr()


def check_lengths(X: UserData, lines: int) -> None:
    """What takes no pass over a compressed matrix of this many rows, or columns."""
    _require(_is_index(X.indptr) and _is_index(X.indices), "its indptr and indices must be vectors of integers")
    _require(_has_dimensions(X.data, 3 if X.format == "bsr" else 1), "its data has the wrong shape")
    _require(len(X.indptr) == lines + 1, f"its indptr has {len(X.indptr)} entries where {lines + 1} were expected")
    _require(len(X.indices) == len(X.data), f"it has {len(X.indices)} indices for {len(X.data)} values")
    _require(X.indptr[0] == 0 and X.indptr[-1] == len(X.data), f"its indptr must run from 0 to {len(X.data)}")


def _check_compressed(X: UserData) -> None:
    lines, size = X.shape[::-1] if X.format == "csc" else X.shape
    if X.format == "bsr":
        _require(_has_dimensions(X.data, 3), "its data has the wrong shape")
        height, width = X.data.shape[1:]
        _require(height and width and not (lines % height or size % width), "its blocks do not tile it")
        lines, size = lines // height, size // width
    check_lengths(X, lines)
    falls = X.indptr[1:] < X.indptr[:-1]
    if falls.any():
        raise _damaged(f"its indptr falls after entry {falls.argmax()}")
    _check_range("row index" if X.format == "csc" else "column index", X.indices, 0, size - 1)


def _check_coordinates(coords: Sequence[np.ndarray], values: np.ndarray, shape: tuple[int, int]) -> None:
    _require(len(coords) == 2 and all(map(_is_index, coords)), "its coordinates must be two vectors of integers")
    _require(_has_dimensions(values, 1), "its data has the wrong shape")
    for name, indices, size in zip(("row index", "column index"), coords, shape, strict=True):
        _require(len(indices) == len(values), f"it has {len(indices)} indices for {len(values)} values")
        _check_range(name, indices, 0, size - 1)


def _checked_diagonals(X: UserData) -> UserData:
    _require(_is_index(X.offsets), "its offsets must be a vector of integers")
    _require(_has_dimensions(X.data, 2) and len(X.data) == len(X.offsets), "it must have a diagonal for each offset")
    _require(len(np.unique(X.offsets)) == len(X.offsets), "two of its diagonals have one offset")
    _check_range("offset", X.offsets, -X.shape[0], X.shape[1])
    return type(X)((as_floats(X.data), X.offsets), shape=X.shape)  # which gives the offsets a type that holds them


def _lists_as_coo(X: UserData) -> UserData:
    _require(len(X.rows) == len(X.data) == X.shape[0], "it must have a list of indices and of values for each row")
    for row, (indices, values) in enumerate(zip(X.rows, X.data, strict=True)):
        if not (isinstance(indices, list) and isinstance(values, list) and len(indices) == len(values)):
            raise _damaged(f"its row {row} does not have an index for each value")
    rows = np.repeat(np.arange(X.shape[0]), list(map(len, X.rows)))
    return _coo(X, rows, list(chain(*X.rows)), list(chain(*X.data)))


def _keys_as_coo(X: UserData) -> UserData:
    _require(all(isinstance(key, tuple) and len(key) == 2 for key in X.keys()), "its keys must be pairs")  # noqa: SIM118
    return _coo(X, [row for row, _ in X.keys()], [column for _, column in X.keys()], list(X.values()))  # noqa: SIM118


def _coo(X: UserData, rows: UserData, columns: list[int], cells: list[float]) -> UserData:
    from scipy.sparse import coo_array

    coords = tuple(np.array(indices, None if cells else int) for indices in (rows, columns))
    values = as_floats(np.array(cells))
    _check_coordinates(coords, values, X.shape)
    return coo_array((values, coords), shape=X.shape)


def _check_range(name: str, indices: np.ndarray, low: int, high: int) -> None:
    if len(indices) and (indices.min() < low or indices.max() > high):
        at = np.argmax((indices < low) | (indices > high))
        raise _damaged(f"the {name} of its entry {at} is {indices[at]}, outside {low} to {high}")


def _has_dimensions(array: object, count: int) -> bool:
    return isinstance(array, np.ndarray) and array.ndim == count


def _is_index(array: np.ndarray) -> bool:
    return _has_dimensions(array, 1) and array.dtype.kind in "iu"


def _require(holds: object, fault: str) -> None:
    if not holds:
        raise _damaged(fault)


def _damaged(fault: str) -> DataError:
    return DataError(f"the sparse matrix is damaged, so no row was used: {fault}; build it again", 0)
