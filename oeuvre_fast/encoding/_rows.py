"""A `RawBlock` of raw columns, which every file and frame is read into, and the `Rows` of numbers that it becomes.

A row's values depend on that row alone, so rows can be shuffled in this form.
"""

import functools
import math
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from oeuvre_fast._inputs.arrow import distinct, floats, integers_as_text, is_text
from oeuvre_fast._inputs.containers import UserData
from oeuvre_fast._inputs.values import EXACT_INTEGERS, Coded, as_cell, column_names, legacy_cell, spell, unescaped
from oeuvre_fast.encoding import _limits as limits
from oeuvre_fast.encoding._cells import (
    HASHED,
    LARGEST_CELL,
    Cells,
    days,
    fold,
    is_number,
    number,
    read_date,
    read_dates,
    tidy,
)
from oeuvre_fast.encoding._errors import Message, ReadError, listing, option, quote
from oeuvre_fast.encoding._fields import ColumnOptions, Field
from oeuvre_fast.encoding._hashing import UNREADABLE
from oeuvre_fast.encoding._keys import as_ids, as_keys, id_codes

fold_name = lru_cache(1 << 14)(fold)

_OF_IDS = "id", "cluster"  # the roles of keys that may have millions of values
_TOTALS = "total", "totals", "total:", "grand total", "subtotal", "sum"


class Origin(Protocol):
    """Where a table comes from: a file, or an argument."""

    name: str

    def error(self, cause: str) -> ReadError: ...


class Hints(NamedTuple):
    """What is known of the columns, so that a parser can go straight to numbers. Parsers may disregard it."""

    numeric: frozenset[str] = frozenset()
    decimal: str = "."
    categories: frozenset[str] = frozenset()  # these alone may come as a dictionary of strings
    names: frozenset[str] | None = None  # of the columns that are known, if any are
    is_legacy: bool = False


class EmptyRows(NamedTuple):
    """A run of rows with no value in them, from line `first`."""

    first: int
    rows: int


@dataclass
class RawBlock:
    """Rows as the file has them. The columns have distinct names, and hold float64 or text."""

    table: pa.RecordBatch
    lines: np.ndarray
    bad: dict[int, str] = field(default_factory=dict)  # why each line that is not in the table cannot be a row
    header: bool = True
    keyed: bool = False  # each row names its own columns, so any may be absent
    sparse: Any = None  # svmlight's features, as CSR; the table then holds only the label
    is_typed: bool = False  # its text is values, and not what someone typed, so no rule for spelling applies
    declared: Mapping[str, str] = field(default_factory=dict)  # "category" or "number", where the file itself says
    listed: Mapping[str, Sequence[str]] = field(default_factory=dict)  # every category, where it says that too
    target: str | None = None  # by the custom of its format
    empty_rows: Mapping[int, EmptyRows] = field(default_factory=dict)  # by the line that follows them


def unnamed(index: int) -> str:
    return f"column {index}"


def distinct_names(names: Sequence[str], source: Origin) -> list[str]:
    """Give a name to each column that has none, and tell repeated names apart by position."""
    check_width(len(names), source)
    seen: dict[str, None] = {}
    for index, name in enumerate(names):
        name = name or unnamed(index)
        while name in seen:
            name = f"{name} ({unnamed(index)})"
        seen[name] = None
    return list(seen)


def align(names: Sequence[str], known: Collection[str]) -> list[str]:
    """Respell `names` as they are in `known`, where they differ only by letter case or spaces."""
    if all(name in known for name in names):
        return list(names)
    present = set(names)
    free = {fold_name(name): name for name in known if name not in present}
    return [name if name in known else free.pop(fold_name(name), name) for name in names]


def check_width(columns: int, source: Origin, rows: int = 0) -> None:
    if columns * rows > limits.CELLS:
        cause = f"the rows have too few of their {columns:,} keys in common for a table"
        raise source.error(
            f"{cause} within the limit of {limits.CELLS:,} cells; use svmlight, or dicts and n_features="
        )
    if columns > limits.COLUMNS:
        raise source.error(f"there are more columns than the limit of {limits.COLUMNS:,}")


class Problem(NamedTuple):
    """Why a row cannot be used. An `expected` one is skipped and counted even without `skip_bad_rows`.

    One that `ends_run` shows that the rows before it were misread, so it cannot be skipped.
    """

    cause: str
    column: str | None = None
    remedy: str | None = None
    expected: bool = False
    ends_run: bool = False

    @property
    def message(self) -> Message:
        column = f"column {quote(self.column)}: " if self.column else ""
        return Message(column) + self.cause + ("; " + self.remedy if self.remedy else "")


class BadCellError(Exception):
    """One cell of an event cannot be used."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem.message.python)


@dataclass
class Rows:
    """NaN is a missing value. A category is its code, and a date is days since 1970."""

    places: np.ndarray
    features: Any  # an array with a column for each feature's field, or CSR
    roles: dict[str, Any]  # the columns that are not features: arrays, or `Coded` for keys
    gaps: bool  # whether `features` may hold NaN
    problems: dict[int, Problem] = field(default_factory=dict)  # by place; some are of lines that gave no row
    notes: list[tuple[int, str]] = field(default_factory=list)
    spellings: dict[float, str] = field(default_factory=dict)  # the text of labels, by code
    empty: dict[int, EmptyRows] = field(default_factory=dict)  # by the place of the line that follows them

    def __len__(self) -> int:
        return len(self.places)

    def take(self, index: slice | np.ndarray) -> "Rows":
        if isinstance(index, slice) and index.indices(len(self)) == (0, len(self), 1):
            return self
        roles = {role: values[index] for role, values in self.roles.items()}
        return replace(self, places=self.places[index], features=self.features[index], roles=roles)

    def good(self) -> "Rows":
        return self.take(~np.isin(self.places, list(self.problems))) if self.problems else self

    def refuse(self, mask: np.ndarray, problem: Problem) -> None:
        for at in self.places[mask].tolist():
            self.problems.setdefault(at, problem)


def concatenate(parts: list[Rows], order: Literal["C", "F"] = "F") -> Rows:
    features = [part.features for part in parts]
    if isinstance(features[0], np.ndarray):
        joined = np.concatenate(features, out=np.empty((sum(map(len, features)), features[0].shape[1]), order=order))
    else:
        from scipy.sparse import vstack

        joined = vstack(features, format="csr")
    roles = {}
    for role, first in parts[0].roles.items():
        columns = [part.roles[role] for part in parts]
        roles[role] = Coded.joined(columns) if isinstance(first, Coded) else np.concatenate(columns)
    return Rows(
        np.concatenate([part.places for part in parts]),
        joined,
        roles,
        any(part.gaps for part in parts),
        spellings={code: text for part in reversed(parts) for code, text in part.spellings.items()},
    )


class Converter:
    def __init__(
        self,
        fields: list[Field],
        sparse: bool,
        options: ColumnOptions,
        is_trained: bool = False,
        keys: dict[str, str] | None = None,
    ):
        """If its model `is_trained`, the first rows were that model's, and it is too late to use another column.

        `keys` names, by role, the columns whose text is also given: that of the "id" as it is, that of the "cluster" as
        codes, and any other as `Coded`. The column of a role such as "by 2" is crossed with that of "by".
        """
        self.fields, self.sparse, self._is_trained, self.keys = fields, sparse, is_trained, keys or {}
        self._first_rows = "the rows that the model learnt from" if is_trained else "the first rows"
        self.cells, self._is_legacy = Cells(options.missing, options.is_legacy), options.is_legacy
        self._as_cell = legacy_cell if options.is_legacy else as_cell
        self._names = [spec.key or spec.name for spec in fields]
        self._known = dict.fromkeys(self._names)
        self._feature_indices = [j for j, spec in enumerate(fields) if spec.used and spec.role == "feature"]
        self.features = [fields[j] for j in self._feature_indices]
        self._limits = np.array([_limit(spec) for spec in self.features])
        self._others = [(j, spec) for j, spec in enumerate(fields) if spec.role != "feature" or spec.kind == "empty"]
        self.key_indices: dict[str, list[int]] = {}
        for role, name in self.keys.items():
            self.key_indices.setdefault(role.split()[0], []).append([spec.name for spec in fields].index(name))

    @functools.cached_property
    def hints(self) -> Hints:
        def named(is_meant: Callable[[Field], bool]) -> frozenset[str]:
            """Folded names, which several columns may share."""
            others = {fold(spec.name) for spec in self.fields if not is_meant(spec)}
            return frozenset(fold(spec.name) for spec in self.fields) - others

        def is_direct(spec: Field) -> bool:
            """A key is parsed as text even if it is also used as a number, so that 007 stays apart from 7."""
            return spec.kind == "number" and (spec.decimal or ".") == decimal and spec.name not in self.keys.values()

        def is_few(spec: Field) -> bool:
            """What is `HASHED` takes less time from its bytes than a parser takes to find the distinct ones."""
            is_only_key = not spec.used and any(spec.name == self.keys[role] for role in self.keys.keys() - _OF_IDS)
            return is_only_key or spec.kind == "label" or (spec.kind == "category" and spec.match not in HASHED)

        marks = [spec.decimal for spec in self.fields if spec.kind == "number"]
        decimal = "," if 2 * marks.count(",") > len(marks) else "."
        known = frozenset(fold(unescaped(name)) for name in self._names)
        return Hints(named(is_direct), decimal, named(is_few), known, self._is_legacy)

    def convert(self, block: RawBlock, origin: int, source: Origin) -> Rows:
        """A row's place is its line, plus `origin`."""
        if self.sparse != (block.sparse is not None):
            raise source.error("svmlight files and tables cannot be read in one run")
        rows = Rows(origin + block.lines, block.sparse, {}, gaps=False)
        rows.problems = {origin + line: Problem(cause) for line, cause in block.bad.items()}
        table = block.table if block.table.schema.names == self._names else self._as_planned(block, rows, source)
        rows.empty = {origin + line: run for line, run in block.empty_rows.items()}
        if not self.sparse:
            rows.features = self._features(table.select(self._feature_indices), rows)
        for index, spec in self._others:
            array = table.column(index)
            if spec.role != "feature":
                rows.roles[spec.role] = self._values(spec, array)
                self._refuse_unreadable(rows, spec, rows.roles[spec.role], array)
                if spec.kind == "label" and is_text(array := integers_as_text(array)):
                    for text in filter(None, distinct(array)[0].to_pylist()):
                        spelt = text.strip(" ") if spec.match == "verbatim" else tidy(text)
                        rows.spellings.setdefault(self.cells.code(text, spec.decimal, spec.match), spelt)
            else:
                filled = ~np.isnan(self.cells.numbers(array, None))
                note = f"{quote(spec.name)} was empty in {self._first_rows} and is not used, but has values from here"
                rows.notes += [(at, note) for at in rows.places[filled][:1].tolist()]
        for role, indices in self.key_indices.items():
            columns = list(map(table.column, indices))
            rows.roles[role] = as_ids(*columns) if role in _OF_IDS else as_keys(columns)
        if "cluster" in rows.roles:
            rows.roles["cluster"] = id_codes(rows.roles["cluster"])
        return rows

    def convert_numbers(self, values: np.ndarray, first_row: int) -> Rows:
        """`convert`, for an array with a column for each feature's field. It is left as it is."""
        if self.cells.has_markers:
            values = self.cells.blank_out(values.copy())
        rows = Rows(np.arange(first_row, first_row + len(values)), values, {}, gaps=False)
        rows.gaps = not max(values.max(initial=0), -values.min(initial=0)) <= LARGEST_CELL  # NaN fails this too
        for row, j in np.argwhere(np.abs(values) > LARGEST_CELL)[:1].tolist() if rows.gaps else ():
            rows.problems[first_row + row] = _unreadable(self.features[j], str(values[row, j]))
        return rows

    def read_value(self, spec: Field, given: UserData) -> float:
        """What `convert` makes of one of Python's values. Raises `BadCellError`."""
        cell = self._as_cell(given)
        text = spell(cell) if cell == cell else ""
        if spec.kind in ("number", "mixed"):
            value = self.cells.number(cell, spec.decimal, words=spec.kind == "mixed")
        elif spec.kind in ("date", "time"):
            value = read_date(text, spec.order, self.cells)
        elif isinstance(cell, float) and abs(cell) < EXACT_INTEGERS and not self.cells.has_markers:
            value = cell
        else:
            value = self.cells.code(text, spec.decimal, spec.match)
        if abs(value) > _limit(spec):
            raise BadCellError(_unreadable(spec, tidy(text)))
        return value

    def _as_planned(self, block: RawBlock, rows: Rows, source: Origin) -> pa.RecordBatch:
        """The block's table with a column for each field, in order."""
        columns = dict(zip(align(block.table.schema.names, self._known), block.table.columns, strict=True))
        check_width(len(self.features), source, len(rows) if block.keyed else 0)
        spare = column_names([key for key in columns if key not in self._known])
        for spec, key in zip(self.fields, self._names, strict=True):
            # A dot in a name can be told from nesting only if both the sample and this block have keys.
            if key not in columns and spec.name in spare and not (spec.key and block.keyed):
                columns[key] = columns.pop(spare[spec.name])
        needed = (spec for spec in self.fields if spec.used or spec.name in self.keys.values())
        absent = [spec.name for spec in needed if (spec.key or spec.name) not in columns]
        if absent and not block.keyed and len(rows):
            raise source.error(f"it lacks columns that the first rows had: {listing(absent)}")
        for name in [name for name in columns if name not in self._known][:100]:
            filled = ~np.isnan(self.cells.codes(columns[name], None))
            note = f"{quote(name)} is not in {self._first_rows}, so it is not used"
            if any(spec.name == name for spec in self.fields):
                note = (
                    f"{quote(name)} is nested here but is one key in {self._first_rows}, so these values are not used"
                )
            elif block.keyed and self.features and not self._is_trained:
                note += "; to use it, give " + option("numeric", name) + " or " + option("categorical", name)
            rows.notes += [(at, note) for at in rows.places[filled][:1].tolist()]
        nothing = pa.nulls(len(rows), pa.float64())
        return pa.RecordBatch.from_arrays([columns.get(name, nothing) for name in self._names], self._names)

    def _features(self, table: pa.RecordBatch, rows: Rows) -> np.ndarray:
        if not self.features:
            return np.empty((len(rows), 0))
        features = np.empty((len(self.features), len(rows))).T  # column by column, as Arrow has them
        for spec, array, out in zip(self.features, table.columns, features.T, strict=True):
            if spec.kind == "number" and not is_text(array):
                self.cells.blank_out(floats(array, out))
            elif spec.kind == "category":
                self.cells.codes(array, spec.decimal, spec.match, out)
            else:
                out[:] = self._values(spec, array)
        peaks = np.maximum(features.max(axis=0, initial=0), -features.min(axis=0, initial=0))
        rows.gaps = not (peaks <= self._limits).all()  # NaN fails this too
        if rows.gaps:
            peaks = np.fmax(np.fmax.reduce(features), -np.fmin.reduce(features))
            for j in np.flatnonzero(peaks > self._limits):
                self._refuse_unreadable(rows, self.features[j], features[:, j], table.column(int(j)))
        if (first := self.features[0]).kind == "category":
            totals = [self.cells.code(word, None, first.match) for word in _TOTALS]
            note = "this row looks like a total, but is used like any other; delete it if it is one"
            rows.notes += [(at, note) for at in rows.places[np.isin(features[:, 0], totals)][:1].tolist()]
        return features

    def _values(self, spec: Field, array: pa.Array) -> np.ndarray:
        if spec.kind in ("number", "mixed"):
            return self.cells.numbers(array, spec.decimal, words=spec.kind == "mixed")
        if spec.kind in ("date", "time"):
            return read_dates(array, spec.order, self.cells)
        return self.cells.codes(array, spec.decimal, spec.match)

    def _refuse_unreadable(self, rows: Rows, spec: Field, values: np.ndarray, array: pa.Array) -> None:
        problems: dict[str, Problem] = {}  # the same bad cell tends to come again
        for index in np.flatnonzero(np.abs(values) > _limit(spec)).tolist():
            values[index] = UNREADABLE
            if (at := int(rows.places[index])) not in rows.problems:
                if (text := str(array[index].as_py())) not in problems:
                    problems[text] = _unreadable(spec, tidy(text))
                rows.problems[at] = problems[text]


def _limit(spec: Field) -> float:
    """The largest magnitude in a column's usable cells. Codes are huge, and a log's losses have their own limit."""
    is_learnt_from = spec.kind == "number" and spec.role in ("feature", "target", "weight")
    return LARGEST_CELL if is_learnt_from else sys.float_info.max


@functools.lru_cache  # a column may have a great many bad cells
def _as_text(column: str) -> Message:
    return ", read the column as text with " + option("categorical", column)


def _unreadable(spec: Field, text: str) -> Problem:
    remedy = "count it as missing with " + option("missing", text)
    if (size := abs(number(text, spec.decimal) or number(text) or 0)) > LARGEST_CELL:
        cause = (
            "the value is infinite" if math.isinf(size) else f"{quote(text)} is beyond the limit of {LARGEST_CELL:g}"
        )
        return Problem(cause, spec.name, remedy + _as_text(spec.name) if spec.role == "feature" else None)
    if spec.kind in ("date", "time"):
        if spec.order and any(days(text, other) is not None for other in ("dmy", "mdy", "ymd")):
            cause = "could be two dates" if spec.order == "either" else f"is not a date in the order {spec.order}"
            return Problem(f"{quote(text)} {cause}", spec.name, "set " + option("date_order", ...))
        return Problem(f"{quote(text)} is not a {spec.kind}", spec.name, remedy)
    if is_number(text):
        cause = f"does not have the column's decimal mark {spec.decimal!r}" if spec.decimal else "could be two numbers"
        return Problem(
            f"{quote(text)} {cause}", spec.name, "set " + option("decimal", ".") + " or " + option("decimal", ",")
        )
    is_typed = spec.role in ("feature", "target")
    return Problem(f"{quote(text)} is not a number", spec.name, remedy + _as_text(spec.name) if is_typed else None)
