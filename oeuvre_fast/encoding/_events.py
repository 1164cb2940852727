"""One event at a time: from a dict, an array or a sparse row to its cells, and by the kernel to its row.

Reading an event changes nothing, and nor does writing its row, so that a bad one leaves no trace.
"""

import functools
import math
import operator
import struct
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from oeuvre_fast._core.records import quick_view
from oeuvre_fast._inputs.containers import UserData, is_a, is_sparse
from oeuvre_fast._inputs.features import checked_csr
from oeuvre_fast._inputs.rows import SparseRows
from oeuvre_fast._inputs.values import NESTED, as_cell, cells_of, flat_items, legacy_cell, unescaped
from oeuvre_fast._jit.cache import specialise
from oeuvre_fast._jit.pointers import Bound, boolean, call, part, unbind, unsigned
from oeuvre_fast.encoding import _kernel as kernel
from oeuvre_fast.encoding._cells import HASHED, LARGEST_CELL, fold, text_code
from oeuvre_fast.encoding._encoder import Encoder, TableEncoder
from oeuvre_fast.encoding._errors import Warn, listing, option, quote
from oeuvre_fast.encoding._fields import Field
from oeuvre_fast.encoding._hashing import NO_RULES, UNREADABLE, Rules, hasher
from oeuvre_fast.encoding._kernel import hashed
from oeuvre_fast.encoding._rows import BadCellError, Problem, align, unnamed

_REMEMBERED = 1 << 12  # values of a column, and keys, whose reading is kept
_TEXT_BYTES = 256  # of room for each key, on average
_NUMBER, _KEY, _OTHER = range(3)  # the kinds of cell, of which the first two can be read by a kernel
_END, _ODD, _NAN = "\0", "\1", math.nan  # what ends each key, and one that is not plain
_SPACE = ord(" ")
_UNSEEN = object()  # is in no dict
_TEXT, _FIXED = {str}, {int, float, type(None)}  # the second cannot be changed in place, as an array can

Entries: TypeAlias = tuple[list[int], list[float]]  # the features that a row sets, in order, and their values
_REMEMBERED_KEYS = 1 << 16
_FIRST_ROOM = 64  # entries
_WHOLE, _PLAIN = {int, np.int32, np.int64}, {int, float, np.float32, np.float64}


@functools.lru_cache(_REMEMBERED)  # every event may have the key
def _unused(key: str) -> str:
    remedy = option("numeric", key) + " or " + option("categorical", key)
    return f"{quote(key)} is not in the first rows, so it is not used; to use it, give " + remedy


def as_event(x: UserData) -> UserData:
    """A pandas row is its dict."""
    return x.to_dict() if is_a(x, "pandas", "Series") else x


class _Packed(NamedTuple):
    """An event's numbers, and the bytes of its keys. `order` has their columns, and then the others."""

    text: np.ndarray
    offsets: np.ndarray
    hasher: int  # the address of `hash_cells`
    rules: Rules
    numbers: int
    values: np.ndarray  # the numbers, and then the codes of the keys
    order: np.ndarray
    cells: np.ndarray


def _unpack(bound: Bound[_Packed], size: int) -> int:
    """Fill the cells, and return how many are UNREADABLE, which leaves them to Python."""
    k, ends, odd = unbind(bound), 0, 0
    keys = len(k.offsets) - 1
    for at in range(size):
        if not k.text[unsigned(at)]:
            k.text[unsigned(at)], ends = _SPACE, ends + 1  # which is trimmed
            k.offsets[unsigned(min(ends, keys))] = at + 1
    if keys:
        call(k.hasher, (k.offsets, k.text, k.rules, boolean(False), part(k.values, k.numbers, keys)))
    for n in range(len(k.order)):
        is_read = not abs(k.values[n]) > LARGEST_CELL if n < k.numbers else n < k.numbers + keys and ends == keys
        k.cells[unsigned(k.order[n])] = cell = k.values[n] if is_read else UNREADABLE
        odd += cell == UNREADABLE
    return odd


def _values_of(keys: Sequence[Hashable]) -> Callable[[UserData], Sequence[UserData]]:
    """`itemgetter`, which on its own gives no tuple for fewer than two keys."""
    return operator.itemgetter(*keys) if len(keys) > 1 else lambda x: [x[key] for key in keys]


class TableEvents:
    """An event's cells are a number for each column that is used, as in `Rows`. `row` has the last that was written."""

    def __init__(self, encoder: Encoder, warn: Warn) -> None:
        assert isinstance(encoder.features, TableEncoder)
        self._features, self._converter, self.warn = encoder.features, encoder.converter, warn
        columns, self._inputs = encoder.converter.features, encoder.input_names
        self._match = next((spec.match for spec in columns if spec.match in HASHED), None)  # of the keys
        kinds = list(map(self._kind_of, columns))
        self._order = sorted(range(len(columns)), key=kinds.__getitem__)
        self._fields = [columns[j] for j in self._order]  # an event's values are taken in this order
        self._readers = list(map(self._reader_of, self._fields))
        used = {spec.key or spec.name: place for place, spec in enumerate(self._fields)}
        self._places: dict[str, int | None] = {spec.key or spec.name: None for spec in encoder.fields} | used
        self._place_of = functools.lru_cache(_REMEMBERED)(self._find)
        self._keys: list[Hashable] = [_UNSEEN] * len(columns)  # as the last flat dicts spelt them
        self._known: set[Hashable] = set()  # those, and the keys of columns that are not used
        self._size, self._values_of = -1, _values_of([])  # of the last flat dict with every column

        numbers, keys = kinds.count(_NUMBER), kinds.count(_KEY)
        self._numbers, self._texts = slice(numbers), slice(numbers, numbers + keys)
        self._cells, values = np.zeros((2, len(columns)))
        self._last: Sequence[UserData] = ()  # the values that the cells stand for, if that is sure
        text, offsets = np.zeros(_TEXT_BYTES * keys, np.uint8), np.zeros(keys + 1, np.int32)
        hashing = (hasher().address, self._converter.cells.rules(self._match)) if keys else (0, NO_RULES)
        packed = Bound(_Packed(text, offsets, *hashing, numbers, values, np.array(self._order), self._cells))
        self._pack = functools.partial(struct.Struct(f"{numbers}d").pack_into, values.data, 0)
        self._unpack, self._text = functools.partial(specialise(_unpack, packed, 0), packed), quick_view(text)
        self._is_array = numbers == len(self._inputs)  # whether an array of numbers is its own cells
        self._is_row = self._is_array and self._features.is_identity  # and its own row, if it has no gap

        self.row = self._features.room_for(1)
        self._values_out = quick_view(self.row.values.ravel())
        self._has_zeros = not self._features.sparse and self._features.width > self._features.layout.values
        self._tally = quick_view(self._features.layout.tally["has_news"])
        self._marks = self._features.layout.firsts
        self._bind()

    def _kind_of(self, spec: Field) -> int:
        if spec.kind in ("number", "mixed") and not self._converter.cells.has_markers:
            return _NUMBER
        return _KEY if spec.kind == "category" and spec.match == self._match else _OTHER

    def _bind(self) -> None:
        self._layout = self._features.layout
        self._encode = kernel.bind(self._layout, self._cells[None], self.row)

    def cells(self, x: UserData) -> list[float]:
        """Raises `BadCellError`."""
        self._read(x)
        return self._cells.tolist()

    def write(self, cells: Sequence[float], mode: int) -> None:
        """`mode` is `PREDICT` or `TRY`. The encoder may grow."""
        self._cells[:], self._last = cells, ()
        while self._layout is not self._features.layout or not self._write(mode):
            if self._layout is self._features.layout:
                self._features.make_room()
            self._bind()

    def stage(self, x: UserData, mode: int) -> bool:
        """`cells` and `write` for a usual event, or else False. A number that is not finite may be left in the row."""
        if self._is_row and type(x) is np.ndarray:
            try:
                self._values_out[:] = x  # which checks its type and its shape
            except (ValueError, NotImplementedError):
                if x.shape != self._cells.shape or x.dtype.kind not in "biuf":
                    return False
                self.row.values[0] = x
            self._tally[0] = False
            return True
        try:
            self._read(x)
        except (BadCellError, ValueError):
            return False
        return self._write(mode)

    def _write(self, mode: int) -> bool:
        if self._has_zeros:
            self.row.values.fill(0.0)
        return self._encode(0, mode) == 1

    def learn(self) -> Sequence[str]:
        """Take in the event that was last written, and return any notes."""
        if not self._tally[0]:
            return ()
        marks = self._marks.tobytes()
        self._encode(0, kernel.LEARN)
        self._is_row = self._is_array and self._features.is_identity
        return () if self._marks.tobytes() == marks else [note for _, note in self._features.notes(kernel.FIRST_SHARED)]

    def as_features(self) -> UserData:
        return self._features.as_features(self.row)

    def _read(self, x: UserData) -> None:
        if type(x) is dict:
            try:
                if len(x) == self._size:
                    return self._fill(self._values_of(x))
                if self._known.issuperset(x):
                    return self._fill([*map(x.get, self._keys)])
            except (KeyError, TypeError):  # other keys, or a nested value
                pass
        elif type(x) is np.ndarray and self._is_array and x.shape == self._cells.shape:
            return self._fill(cells_of(x))
        self._fill(self._values(as_event(x)))

    def _fill(self, values: Sequence[UserData]) -> None:
        if self._last and all(map(operator.is_, values, self._last)):
            return  # as when an event is learnt straight after it was predicted
        self._last, numbers, keys = (), values[self._numbers], values[self._texts]
        are_fixed = _FIXED.issuperset(map(type, numbers))
        try:
            if not are_fixed and np.timedelta64 in map(type, numbers):
                raise TypeError  # `struct` would take its count, in whatever unit
            self._pack(*[_NAN if value is None else value for value in numbers])
        except (struct.error, OverflowError, TypeError, ValueError):
            self._pack(*[value if type(value) is float else UNREADABLE for value in numbers])
        if not _TEXT.issuperset(map(type, keys)):
            keys = [k if type(k) is str else str(k) if type(k) is int else "" if k is None else _ODD for k in keys]
        text = (_END.join(keys) + _END).encode(errors="backslashreplace")
        size = len(text) if len(text) <= len(self._text) else 0
        self._text[:size] = text[:size]
        if self._unpack(size):
            cells = quick_view(self._cells)
            for j, read, value in zip(self._order, self._readers, values, strict=True):
                if cells[j] == UNREADABLE:
                    cells[j] = read(value)
        elif are_fixed:
            self._last = values

    def _values(self, x: UserData) -> list[UserData]:
        if not isinstance(x, Mapping):
            if np.ndim(x) != 1 or len(x) != len(self._inputs):
                shape = f"has the shape {np.shape(x)}" if np.ndim(x) else f"is a {type(x).__name__}"
                raise BadCellError(Problem(f"x {shape}; give a dict, or an array of {len(self._inputs):,} values"))
            given = dict(zip(self._inputs, cells_of(x) if isinstance(x, np.ndarray) else x, strict=True))
            return [given[spec.key or spec.name] for spec in self._fields]
        found: dict[int, UserData] = {}
        strange = []
        for key, value in flat_items(x):
            if (place := self._place_of(key)) is not None and place < 0:
                strange.append(key)
            elif place is not None and found.setdefault(place, value) is not value:
                raise BadCellError(Problem("it is given twice, under two spellings", self._fields[place].name))
        self._check_keys(strange, found)
        if not any(isinstance(value, NESTED) for value in x.values()):
            self._remember_keys(x, len(found) == len(self._fields))
        return [found.get(place) for place in range(len(self._fields))]

    def _remember_keys(self, x: Mapping[Hashable, UserData], is_whole: bool) -> None:
        for key, (name, _) in zip(x, flat_items(x), strict=True):
            if (place := self._place_of(name)) is None:
                self._known.add(key)
            elif place >= 0:
                self._known.discard(self._keys[place])
                self._known.add(key)
                self._keys[place] = key
        if is_whole:
            self._size, self._values_of = len(x), _values_of(self._keys)

    def _find(self, key: str) -> int | None:
        """A key's place among the cells. It is None for a column that is not used, and -1 for no column."""
        for name in key, unescaped(key), unnamed(int(key)) if key.isdecimal() else key:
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
            self.warn(_unused(key))

    def _reader_of(self, spec: Field) -> Callable[[UserData], float]:
        @functools.lru_cache(_REMEMBERED, typed=True)
        def read(value: UserData) -> float:
            if isinstance(value, tuple):
                raise TypeError
            return self._converter.read_value(spec, value)

        def read_number(value: UserData) -> float:
            is_plain = (type(value) is float or type(value) is int) and -LARGEST_CELL <= value <= LARGEST_CELL
            return value if is_plain else read(float(value) if isinstance(value, bool | np.bool_) else value)

        return read_number if spec.kind == "number" and not self._converter.cells.has_markers else read


class SparseEvents:
    """An event's cells are its features' indices, and then their values. Keys that are not indices are hashed."""

    def __init__(self, encoder: Encoder, warn: Warn) -> None:
        self._width, self.row, self.warn = encoder.features.width, _room_for(_FIRST_ROOM), warn
        self._feature_of = functools.lru_cache(_REMEMBERED_KEYS, typed=True)(self._find)
        self._as_cell = legacy_cell if encoder.options.is_legacy else _number_or_text
        self.target = next((spec.key for spec in encoder.fields if spec.role == "target"), None)  # is no feature

    def cells(self, x: UserData) -> list[float]:
        """Raises `BadCellError`."""
        indices, values = self._of_dict(x) if isinstance(x := as_event(x), Mapping) else self._of_row(x)
        if not math.hypot(*values) <= LARGEST_CELL:
            index, value = max(zip(indices, values, strict=True), key=lambda pair: (pair[1] != pair[1], abs(pair[1])))
            raise BadCellError(Problem(f"feature {index} is {value}, which is not a number within {LARGEST_CELL:g}"))
        return [*indices, *values]

    def write(self, cells: Sequence[float], mode: int) -> None:
        """`row` may be replaced by a longer one."""
        if (count := len(cells) // 2) > len(self.row.values):
            self.row = _room_for(2 * count)
        self._put(list(map(int, cells[:count])), cells[count:])

    def stage(self, x: UserData, mode: int) -> bool:
        """`cells` and `write` for a dict of plain numbers whose keys have features of their own, or else False."""
        if type(x) is not dict or not x or self.target in x or not _PLAIN.issuperset(map(type, x.values())):
            return False
        if not (_WHOLE.issuperset(map(type, x)) and (indices := sorted(x))[0] >= 0 and indices[-1] < self._width):
            size, x = len(x), dict(zip(map(self._feature_of, x), x.values(), strict=False))
            if len(indices := sorted(x)) < size:
                return False
        try:
            self._put(indices, [*map(x.__getitem__, indices)])
        except struct.error:  # there is no room, or a whole number is beyond any float
            return False
        return True

    def _put(self, indices: Sequence[int], values: Sequence[float]) -> None:
        starts, places, room = self.row
        struct.pack_into(f"{len(values)}d", room.data, 0, *values)  # in half the time that NumPy takes over a list
        struct.pack_into(f"{len(values)}i", places.data, 0, *indices)
        starts[1] = len(values)

    def learn(self) -> Sequence[str]:
        return ()

    def as_features(self) -> UserData:
        return self.row.cut(0, 1).matrix(self._width)

    def _of_dict(self, x: Mapping[object, UserData]) -> Entries:
        row: dict[int, float] = {}
        for key, value in x.items():
            if key == self.target:
                continue
            if type(value) is not float:
                if isinstance(value, NESTED):
                    raise BadCellError(Problem("it holds several values, and a sparse event is flat", str(key)))
                if isinstance(value := self._as_cell(value), str):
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
        return int(hashed(np.array([text_code(fold(str(key)))]).view(np.uint64), self._width)[0])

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


def _number_or_text(value: UserData) -> float | str:
    return float(value) if isinstance(value, bool | np.bool_) else as_cell(value)


def _room_for(entries: int) -> SparseRows:
    return SparseRows(np.zeros(2, np.int64), np.zeros(entries, np.int32), np.zeros(entries))
