"""The features of a frame that has columns of vectors or structs. Each value within them is a feature."""

from collections.abc import Iterator, Sequence
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from oeuvre_fast._core.errors import DataError
from oeuvre_fast._inputs.arrow import is_nested_type, list_lengths, one_array, select, unwrapped
from oeuvre_fast._inputs.columns import as_floats, describe
from oeuvre_fast._inputs.containers import UserData, is_a, is_arrow, is_null, is_of_pandas, rows_of, to_numpy
from oeuvre_fast._inputs.features import Features
from oeuvre_fast._inputs.rows import DenseRows

# What each cell of a column holds: a list for a vector, a dict for a struct, or None for one value.
Nesting: TypeAlias = list["Nesting"] | dict[str, "Nesting"] | None
Keys: TypeAlias = tuple[int | str, ...]  # the way from a cell to one of its values

_VECTOR = list, tuple, np.ndarray


class NestedFeatures(Features):
    """The first row sets the length of each vector. One that is null or of another length is read as NaN."""

    def __init__(self, labels: Sequence[object], columns: Sequence[UserData]) -> None:
        self._columns = [(str(k), column, _nesting(str(k), column)) for k, column in zip(labels, columns, strict=True)]
        self._places = [(j, keys) for j, (_, _, nesting) in enumerate(self._columns) for keys in _keys_in(nesting)]
        names = [_name(self._columns[j][0], keys) for j, keys in self._places]
        super().__init__(None, (len(columns[0]), len(names)), names)

    def _dense(self, start: int, stop: int) -> DenseRows:
        blocks = [_block(rows_of(column, start, stop), nesting) for _, column, nesting in self._columns]
        values = blocks[0] if len(blocks) == 1 else np.hstack(blocks)
        return DenseRows(values.reshape(stop - start, self.width))

    def _fault(self, row: int, feature: int) -> str:
        j, keys = self._places[feature]
        name, column, nesting = self._columns[j]
        part = _as_arrow(rows_of(column, row, row + 1))
        cell = part[0].as_py() if is_arrow(part) else to_numpy(part)[0]
        for key in keys:
            assert nesting is not None
            if not _fits(cell, nesting):
                return _misfit(name, cell, len(nesting))
            name, nesting, cell = _name(name, [key]), nesting[key], cell[key]  # type: ignore[index]
        return f"feature {name!r} {describe(cell)}"


def is_nested(column: UserData) -> bool:
    """Whether this is a pandas, Polars or Arrow column of vectors or structs."""
    if isinstance(column, np.ndarray):
        return False
    if is_a(column, "polars", "Series"):
        return column.dtype.is_nested()
    if (kind := column.type if is_arrow(column) else getattr(column.dtype, "pyarrow_dtype", None)) is not None:
        return is_nested_type(kind) and not is_of_pandas(kind)
    return column.dtype == object and len(column) > 0 and _is_vector(column.iloc[0])


def _is_vector(cell: UserData) -> bool:
    return isinstance(cell, _VECTOR) and getattr(cell, "ndim", 1) > 0


def _as_arrow(part: UserData) -> UserData:
    """Some rows of a nested column as one plain Arrow array, unless they are Python objects."""
    if is_a(part, "polars", "Series") and part.dtype.is_nested():
        part = part.to_arrow()
    elif hasattr(getattr(part, "dtype", None), "pyarrow_dtype"):
        part = part.array.__arrow_array__()
    return unwrapped(one_array(part)) if is_arrow(part) and is_nested(part) else part


def _nesting(name: str, column: UserData) -> Nesting:
    if not is_nested(first := _as_arrow(rows_of(column, 0, 1))):
        return None
    if not is_arrow(first):
        return _nesting_of_cell(name, first.iloc[0])
    if isinstance(first.type, pa.StructType):
        fields = zip(first.type.names, first.flatten(), strict=True)
        return {field: _nesting(_name(name, [field]), values) for field, values in fields}
    values = first.flatten()
    if not (size := getattr(first.type, "list_size", len(values) if len(first) else 1)):
        raise _no_first_vector(name)
    return [_nesting(_name(name, [0]), values)] * size


def _nesting_of_cell(name: str, cell: UserData) -> Nesting:
    if not _is_vector(cell):
        return None
    if not len(cell):
        raise _no_first_vector(name)
    return [_nesting_of_cell(_name(name, [0]), cell[0])] * len(cell)


def _no_first_vector(name: str) -> DataError:
    return DataError(f"column {name!r} is null or empty; fill it in, or drop the row", 0)


def _keys_in(nesting: Nesting) -> Iterator[Keys]:
    if nesting is None:
        yield ()
        return
    for key, inner in nesting.items() if isinstance(nesting, dict) else enumerate(nesting):
        yield from ((key, *rest) for rest in _keys_in(inner))


def _name(column: str, keys: Sequence[int | str]) -> str:
    return column + "".join(f".{key}" if isinstance(key, str) else f"[{key}]" for key in keys)


def _block(part: UserData, nesting: Nesting) -> np.ndarray:
    """Some rows of a column, as rows by features."""
    part = _as_arrow(part)
    if nesting is None:
        return as_floats(to_numpy(part)).reshape(len(part), 1)
    if isinstance(nesting, dict):
        blocks = map(_block, part.flatten(), nesting.values())
        return np.hstack([np.empty((len(part), 0)), *blocks])
    if is_arrow(part):
        fits = list_lengths(part) == len(nesting)
        values = (part if fits.all() else select(part, fits)).flatten()
    else:
        fits = np.array([_fits(cell, nesting) for cell in part], bool)
        values = _joined(to_numpy(part)[fits])
    inner = _block(values, nesting[0])
    block = inner.reshape(np.count_nonzero(fits), len(nesting) * inner.shape[1])
    if fits.all():
        return block
    padded = np.full((len(fits), block.shape[1]), np.nan)
    padded[fits] = block
    return padded


def _joined(vectors: np.ndarray) -> np.ndarray:
    """The values of Python's or NumPy's vectors, end to end."""
    if len(vectors) and all(type(v) is np.ndarray and v.ndim == 1 and v.dtype.kind in "biuf" for v in vectors):
        return np.concatenate(list(vectors))
    return np.fromiter((value for vector in vectors for value in vector), object)


def _fits(cell: UserData, nesting: Nesting) -> bool:
    return _is_vector(cell) and len(cell) == len(nesting) if isinstance(nesting, list) else cell is not None


def _misfit(name: str, cell: UserData, size: int) -> str:
    if _is_vector(cell):
        return f"column {name!r} has {len(cell)} values where {size} were expected; pad the vectors to one length"
    return f"column {name!r} {describe(cell) if is_null(cell) else f'is {cell!r}, which is not a vector'}"
