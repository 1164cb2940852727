"""One event at a time: from a dict or an array to its cells, and from those to a row's entries.

Reading an event changes nothing, so that a bad one leaves no trace. The tests hold the result equal to a table's.
"""

import functools
import math
import operator
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from oeuvre_fast._inputs.containers import UserData, is_a, is_sparse
from oeuvre_fast._inputs.sparse_formats import checked_csr
from oeuvre_fast.encoding._blocks import align, unnamed
from oeuvre_fast.encoding._cells import LARGEST_CELL, fold, text_code
from oeuvre_fast.encoding._encoder import Encoder
from oeuvre_fast.encoding._errors import listing, option, quote
from oeuvre_fast.encoding._features import SparseEncoder, TableEncoder
from oeuvre_fast.encoding._fields import Field
from oeuvre_fast.encoding._gaps import GapFiller
from oeuvre_fast.encoding._rows import BadCellError, Problem
from oeuvre_fast.encoding._shortcut import Shortcut, SparseShortcut, values_of
from oeuvre_fast.encoding._slots import hashed_code
from oeuvre_fast.encoding._values import NESTED, as_cell, flat_items

Entries: TypeAlias = tuple[list[int], list[float]]  # the features that a row sets, in order, and their values
_REMEMBERED = 1 << 12  # values of a column, and keys, whose reading is kept
_REMEMBERED_KEYS = 1 << 16  # of sparse events


def as_event(x: UserData) -> UserData:
    """A pandas row is its dict."""
    return x.to_dict() if is_a(x, "pandas", "Series") else x


class TableEvents:
    """An event's cells are a number for each column that is used, as in `Rows`."""

    def __init__(self, encoder: Encoder, warn: Callable[[str], None]) -> None:
        assert isinstance(encoder.features, TableEncoder)
        self._features, self._converter, self._warn = encoder.features, encoder.converter, warn
        self._fields, self._inputs = encoder.converter.features, encoder.input_names
        self._readers = list(map(self._reader_of, self._fields))
        used = {spec.key or spec.name: place for place, spec in enumerate(self._fields)}
        self._places: dict[str, int | None] = {spec.key or spec.name: None for spec in encoder.fields} | used
        self._place_of = functools.lru_cache(_REMEMBERED)(self._find)
        self._keys: list[Hashable] = []
        self._size, self._values_of = -1, values_of([])  # of the last flat dict with every column
        self.shortcut: Shortcut | None = None
        self.entries, self.learn, self.filler = self._features.entries, self._features.learn_row, self._features.filler

    @property
    def takes_rows(self) -> bool:
        """Whether an array with no gap is its own cells, and its own row."""
        return (
            self._features.is_identity
            and len(self._inputs) == len(self._fields)
            and not self._converter.cells.has_markers
        )

    def remember(self, x: UserData, cells: Sequence[float]) -> None:
        """Let the shortcut take the next dict that is like this one, if it can."""
        if type(x) is dict and len(x) == self._size and all(map(x.__contains__, self._keys)):
            if not self.shortcut and self._features.is_simple and not self._converter.cells.has_markers:
                self.shortcut = Shortcut(self._features, self._keys, self._size)
            if self.shortcut:
                self.shortcut.remember(x, cells)

    def cells(self, x: UserData) -> list[float]:
        """Raises `BadCellError`."""
        try:
            if type(x) is dict and len(x) == self._size:
                return [read(value) for read, value in zip(self._readers, self._values_of(x), strict=False)]
        except (KeyError, TypeError):  # other keys, or a nested value
            pass
        return [read(value) for read, value in zip(self._readers, self._values(as_event(x)), strict=True)]

    def _values(self, x: UserData) -> list[UserData]:
        if not isinstance(x, Mapping):
            if np.ndim(x) != 1 or len(x) != len(self._inputs):
                shape = f"has the shape {np.shape(x)}" if np.ndim(x) else f"is a {type(x).__name__}"
                raise BadCellError(Problem(f"x {shape}; give a dict, or an array of {len(self._inputs):,} values"))
            given = dict(zip(self._inputs, x.tolist() if isinstance(x, np.ndarray) else x, strict=True))
            return [given[spec.key or spec.name] for spec in self._fields]
        found: dict[int, UserData] = {}
        strange = []
        for key, value in flat_items(x):
            if (place := self._place_of(key)) is not None and place < 0:
                strange.append(key)
            elif place is not None and found.setdefault(place, value) is not value:
                raise BadCellError(Problem("it is given twice, under two spellings", self._fields[place].name))
        self._check_keys(strange, found)
        if len(found) == len(self._fields) and not any(isinstance(value, NESTED) for value in x.values()):
            keys = {self._place_of(name): key for key, (name, _) in zip(x, flat_items(x), strict=True)}
            ordered = [keys[place] for place in range(len(found))]
            if ordered != self._keys or len(x) != self._size:
                self._size, self._keys, self._values_of, self.shortcut = len(x), ordered, values_of(ordered), None
        return [found.get(place) for place in range(len(self._fields))]

    def _find(self, key: str) -> int | None:
        """A key's place among the cells. It is None for a column that is not used, and -1 for no column."""
        for name in key, key.replace("\\.", "."), unnamed(int(key)) if key.isdecimal() else key:
            if (known := align([name], self._places)[0]) in self._places:
                return self._places[known]
        return -1

    def _check_keys(self, strange: list[str], found: Mapping[int, UserData]) -> None:
        for key in strange:
            if (place := self._place_of(key.rpartition(".")[0] or key)) is not None and place >= 0:
                raise BadCellError(Problem("it holds several values, where it held one", self._fields[place].name))
        if strange and not found:
            columns = listing([spec.name for spec in self._fields])
            raise BadCellError(Problem(f"x has none of the model's columns, which are {columns}"))
        for key in strange:
            remedy = f"{option('numeric', key)} or {option('categorical', key)}"
            self._warn(f"{quote(key)} is not in the first rows, so it is not used; to use it, give {remedy}")

    def _reader_of(self, spec: Field) -> Callable[[UserData], float]:
        @functools.lru_cache(_REMEMBERED, typed=True)
        def read(value: UserData) -> float:
            if isinstance(value, tuple):
                raise TypeError
            return self._converter.read_cell(spec, as_cell(value))

        def read_number(value: UserData) -> float:
            is_plain = (type(value) is float or type(value) is int) and -LARGEST_CELL <= value <= LARGEST_CELL
            return value if is_plain else read(float(value) if isinstance(value, bool | np.bool_) else value)

        return read_number if spec.kind == "number" and not self._converter.cells.has_markers else read


class SparseEvents:
    """An event's cells are its features' indices, and then their values. Keys that are not indices are hashed."""

    takes_rows, filler = False, GapFiller(0, shift=False)

    def __init__(self, encoder: Encoder, warn: Callable[[str], None]) -> None:
        assert isinstance(encoder.features, SparseEncoder)
        self._width = encoder.features.width
        self._feature_of = functools.lru_cache(_REMEMBERED_KEYS, typed=True)(self._find)
        self.shortcut = SparseShortcut(self._width, self._feature_of)

    def cells(self, x: UserData) -> list[float]:
        """Raises `BadCellError`."""
        indices, values = self._of_dict(x) if isinstance(x := as_event(x), Mapping) else self._of_row(x)
        if not math.hypot(*values) <= LARGEST_CELL:
            index, value = max(zip(indices, values, strict=True), key=lambda pair: (pair[1] != pair[1], abs(pair[1])))
            raise BadCellError(Problem(f"feature {index} is {value}, which is not a number within {LARGEST_CELL:g}"))
        return [*indices, *values]

    def entries(self, cells: Sequence[float], learning: bool) -> Entries:
        return list(map(int, cells[: len(cells) // 2])), list(cells[len(cells) // 2 :])

    def learn(self, cells: Sequence[float]) -> list[str]:
        return []

    def remember(self, x: UserData, cells: Sequence[float]) -> None:
        pass

    def _of_dict(self, x: Mapping[object, UserData]) -> Entries:
        row: dict[int, float] = {}
        for key, value in x.items():
            if type(value) is not float:
                if isinstance(value, NESTED):
                    raise BadCellError(Problem("it holds several values, and a sparse event is flat", str(key)))
                if isinstance(value := as_cell(value), str):
                    key, value = f"{key}={value}", 1.0
            if abs(value) > LARGEST_CELL:
                raise BadCellError(Problem(f"{value:g} is beyond the limit of {LARGEST_CELL:g}", str(key)))
            if value == value:
                feature = self._feature_of(key)
                row[feature] = row.get(feature, 0.0) + value
        indices = sorted(row)
        return indices, [row[index] for index in indices]

    def _find(self, key: object) -> int:
        if isinstance(key, int | np.integer) and 0 <= key < self._width:
            return int(key)
        return hashed_code(text_code(fold(str(key))), self._width)

    def _of_row(self, x: UserData) -> Entries:
        if getattr(x, "shape", None) != (1, self._width) and np.shape(x) not in ((self._width,), (1, self._width)):
            raise BadCellError(
                Problem(f"x has the shape {np.shape(x)}; give a dict, or a row of {self._width:,} values")
            )
        if not is_sparse(x):
            row = np.asarray(x, np.float64).ravel()
            return np.flatnonzero(row).tolist(), row[row != 0].tolist()
        if x.format != "csr" or not self._is_in_order(x):
            x = checked_csr(x.reshape(1, -1) if x.ndim == 1 and x.format != "csr" else x).copy()
            x.sum_duplicates()
        return x.indices.tolist(), x.data.tolist()

    def _is_in_order(self, x: UserData) -> bool:
        indices = x.indices.tolist()
        is_whole = x.indptr.tolist() == [0, len(indices)] and len(x.data) == len(indices)
        return is_whole and all(map(operator.lt, [-1, *indices], [*indices, self._width]))


Events: TypeAlias = TableEvents | SparseEvents
