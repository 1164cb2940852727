"""Rows as features of one fixed width. What is learnt here is learnt from earlier rows only."""

import math
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass
from typing import Any, TypeVar

import numpy as np

from oeuvre_fast._core.component import State
from oeuvre_fast._inputs.transposing import Columns
from oeuvre_fast.encoding._cells import TEXT_CODES, text_code
from oeuvre_fast.encoding._errors import option, quote
from oeuvre_fast.encoding._fields import Column, Field
from oeuvre_fast.encoding._gaps import GapFiller
from oeuvre_fast.encoding._one_hot import dense_rows, sparse_rows
from oeuvre_fast.encoding._options import ColumnOptions
from oeuvre_fast.encoding._rows import Rows
from oeuvre_fast.encoding._slots import NO_CATEGORY, Slots, hashed

_MOST_SLOTS = 256
_DENSE_SLOTS = 1_024  # with more than this in all, X is sparse
_SPARSE_WIDTH = 1 << 22
FEW_ROWS = 200
_FEWEST_SLOTS = 16
_SPARE_SLOTS = 512  # in all, for categories that are yet to come. Each adds about 4 ns to every event
_BOOLEANS = text_code("true"), text_code("false")
_PERIODS = {"year": 365.2425, "week": 7.0, "day": 1.0}

Days = TypeVar("Days", float, np.ndarray)
Notes = list[tuple[int, str]]


@dataclass
class Encoding:
    """The features of one column, in this order: its value, a sine and cosine a cycle, a gap flag, its slots."""

    name: str
    kind: str
    cycles: list[str]
    flag: bool
    slots: int
    seen: int  # categories in the sample

    @property
    def has_value(self) -> bool:
        return self.kind != "category"

    @property
    def width(self) -> int:
        return self.has_value + 2 * len(self.cycles) + self.flag + self.slots

    def describe(self) -> str:
        parts = {
            "number": ["a number"],
            "category": [f"{self.seen:,} categor{'y' if self.seen == 1 else 'ies'} in {self.slots:,} slots"],
            "date": ["a date, as a trend"],
            "time": ["a time of day"],
            "mixed": [f"empty at first, so a number or {self.slots} slots for categories"],
        }[self.kind]
        parts += [f"cycles of a {', '.join(self.cycles)}"] if self.cycles else []
        parts += ["gaps filled with the mean, and flagged"] if self.flag else []
        return "; ".join(parts)


def _choose(spec: Field, values: np.ndarray, complete: bool, options: ColumnOptions) -> Encoding:
    gaps = np.isnan(values)
    if spec.kind == "mixed":
        return Encoding(spec.name, spec.kind, [], True, options.category_slots or 8, 0)
    if spec.kind != "category":
        cycles = ["year", "week"] if spec.kind == "date" else []
        if spec.kind == "time" or (spec.kind == "date" and np.any(values[~gaps] % 1)):
            cycles.append("day")
        return Encoding(spec.name, spec.kind, cycles, bool(gaps.any()), 0, 0)
    values = np.where(gaps, NO_CATEGORY, values)
    counts = np.unique(values, return_counts=True)[1]
    # Categories seen once foretell others. So does a sample that is short, or sorted by this column.
    spare = 2 + len(counts) // 8 + 2 * int(np.sum(counts == 1))
    if len(values) < FEW_ROWS or np.count_nonzero(values[1:] != values[:-1]) < 2 * len(counts):
        spare = max(spare, _FEWEST_SLOTS)
    slots = options.category_slots or min(max(len(counts) + (0 if complete else spare), 1), _MOST_SLOTS)
    return Encoding(spec.name, spec.kind, [], False, slots, len(counts))


def _with_room(encodings: list[Encoding], sample: np.ndarray, options: ColumnOptions) -> list[Encoding]:
    """For a sample too short to show what is to come. Features that stay 0 change no result, and cost only time."""
    is_boolean = np.all(np.isin(sample, _BOOLEANS), axis=0).tolist()
    slotted = sum(bool(encoding.slots) for encoding in encodings)
    slots = options.category_slots or min(max(_SPARE_SLOTS // max(slotted, 1), _FEWEST_SLOTS), _MOST_SLOTS)
    for encoding, has_two in zip(encodings, is_boolean, strict=True):
        encoding.flag = encoding.has_value
        encoding.cycles = list(_PERIODS) if encoding.kind == "date" else encoding.cycles
        encoding.slots = encoding.slots and (encoding.slots if has_two else slots)
    return encodings


def _angle(days: Days, cycle: str) -> Days:
    return days % _PERIODS[cycle] * (2 * np.pi / _PERIODS[cycle])


def _gap_note(encoding: Encoding) -> str:
    return f"{quote(encoding.name)} has a gap; its gaps are filled with the mean of its first values"


def _sharing_note(encoding: Encoding) -> str:
    note = f"{quote(encoding.name)} has more categories than its {encoding.slots:,} slots, so some share"
    return f"{note}; {option('category_slots', ...)} gives more"


class TableEncoder:
    def __init__(self, encodings: list[Encoding], categories: Sequence[np.ndarray] = ()):
        self._encodings = encodings
        self._starts = np.cumsum([0] + [encoding.width for encoding in encodings], dtype=np.int64)
        self.width = int(self._starts[-1])
        self.sparse = sum(encoding.slots for encoding in encodings) > _DENSE_SLOTS
        self._valued = np.flatnonzero([encoding.has_value for encoding in encodings])
        self._mixed = np.flatnonzero([encodings[j].kind == "mixed" for j in self._valued])
        self._plain = self.width == len(self._valued)
        slotted = [j for j, encoding in enumerate(encodings) if encoding.slots]
        self._slots = {
            j: Slots(encodings[j].slots, encodings[j].has_value, codes)
            for j, codes in zip(slotted, categories or [np.empty(0)] * len(slotted), strict=True)
        }
        self._first_slots = np.array([self._starts[j + 1] - encodings[j].slots for j in slotted], np.int64)
        self.filler = GapFiller(len(self._valued), shift=self.sparse)

        valued = np.cumsum([encoding.has_value for encoding in encodings]).tolist()
        self._layout = [
            (
                int(self._starts[j]),
                valued[j] - 1 if one.has_value else -1,
                one,
                self._slots.get(j),
                one.width - one.slots,
            )
            for j, one in enumerate(encodings)
        ]

    @classmethod
    def fit(
        cls, fields: list[Field], sample: Rows, complete: bool, options: ColumnOptions, roomy: bool = False
    ) -> "TableEncoder":
        gaps = np.isnan(sample.features).any(axis=0) if sample.gaps else np.zeros(len(fields), bool)
        encodings = [
            Encoding(spec.name, spec.kind, [], bool(gaps[j]), 0, 0)
            if spec.kind == "number"
            else _choose(spec, sample.features[:, j], complete, options)
            for j, spec in enumerate(fields)
        ]
        return cls(_with_room(encodings, sample.features, options) if roomy else encodings)

    @property
    def is_simple(self) -> bool:
        """Whether it has only numbers and categories, and each number has an origin that will not change."""
        return all(one.kind in ("number", "category") for one in self._encodings) and self.filler.has_fixed_origins

    @property
    def is_identity(self) -> bool:
        """Whether a row with no gap is its own features, and will stay so."""
        return self._plain and self.is_simple and not self.filler.shifted.any()

    def is_category(self, column: int) -> bool:
        return self._encodings[column].kind == "category"

    def places_of_numbers(self) -> tuple[list[int], list[float]]:
        """The feature of each column that has a value, and the origin from which that is measured."""
        return self._starts[self._valued].tolist(), (self.filler.first * self.filler.shifted).tolist()

    def feature_of(self, column: int, code: float) -> int | None:
        """The feature that a category sets, if that can no longer change."""
        slot = self._slots[column].slot_of(code, learning=False)
        return None if slot < 0 else int(self._starts[column]) + slot

    def columns(self) -> list[Column]:
        return [
            Column(encoding.name, encoding.kind, encoding.describe(), range(start, start + encoding.width))
            for encoding, start in zip(self._encodings, self._starts.tolist(), strict=False)
        ]

    def encode(self, rows: Rows, learning: bool = True) -> tuple[Any, Notes]:
        notes: Notes = []
        values = rows.features if len(self._valued) == len(self._encodings) else rows.features[:, self._valued]
        if len(self._mixed):
            values = values.copy()
            values[:, self._mixed] = np.where(values[:, self._mixed] >= TEXT_CODES, np.nan, values[:, self._mixed])
        gaps = np.isnan(values) if rows.gaps or len(self._mixed) else None
        gaps = gaps if gaps is not None and gaps.any() else None
        filled = (self.filler.fill if learning else self.filler.stand_ins)(values, gaps)
        for k in np.flatnonzero(gaps.any(axis=0)).tolist() if gaps is not None else ():
            if not (encoding := self._encodings[self._valued[k]]).flag:
                notes.append((int(rows.places[np.isnan(values[:, k]).argmax()]), _gap_note(encoding)))
        if self._plain:
            return filled if filled.flags.c_contiguous else Columns(filled.T).to_rows(), notes

        parts, at = [filled.T], [self._starts[self._valued]]
        for k, j in enumerate(self._valued.tolist()):
            encoding, extra = self._encodings[j], []
            for cycle in encoding.cycles:
                angle = _angle(values[:, k], cycle)
                extra += [np.nan_to_num(np.sin(angle)), np.nan_to_num(np.cos(angle))]
            if encoding.flag:
                extra.append(np.isnan(values[:, k]))
            if extra:
                parts += extra
                at.append(self._starts[j] + 1 + np.arange(len(extra)))
        slots = np.empty((len(self._slots), len(rows)), np.int32)
        for j, out in zip(self._slots, slots, strict=True):
            if not learning:
                self._slots[j].look_up(rows.features[:, j], out)
            elif (shared := self._slots[j].find(rows.features[:, j], out)) is not None:
                notes.append((int(rows.places[shared]), _sharing_note(self._encodings[j])))
        assemble = sparse_rows if self.sparse else dense_rows
        return assemble(np.vstack(parts), np.concatenate(at), slots, self._first_slots, self.width), notes

    def entries(self, cells: Sequence[float], learning: bool) -> tuple[list[int], list[float]]:
        """`encode`, for one row: the features that it sets, and their values. Nothing is learnt until `learn_row`."""
        indices, values, stand_in = [], [], self.filler.stand_in
        for (start, k, encoding, slots, first_slot), cell in zip(self._layout, cells, strict=True):
            if k >= 0:
                value = cell if cell < TEXT_CODES else math.nan
                indices.append(start)
                values.append(stand_in(k, value))
                if value != value and encoding.flag:
                    indices.append(start + first_slot - 1)
                    values.append(1.0)
                elif value == value and encoding.cycles:
                    angles = [_angle(value, cycle) for cycle in encoding.cycles]
                    indices += range(start + 1, start + 1 + 2 * len(angles))
                    values += [wave(angle) for angle in angles for wave in (math.sin, math.cos)]
            if slots and (slot := slots.slot_of(cell, learning)) >= 0:
                indices.append(start + first_slot + slot)
                values.append(1.0)
        return indices, values

    def learn_row(self, cells: Sequence[float]) -> list[str]:
        """Return any notes."""
        if self.filler.unsettled:
            valued = (
                cells
                if self._plain
                else [cells[j] if cells[j] < TEXT_CODES else math.nan for j in self._valued.tolist()]
            )
            self.filler.learn_row(valued)
        return [_sharing_note(self._encodings[j]) for j, slots in self._slots.items() if slots.add(cells[j])]

    def state(self) -> State:
        return {
            "shared": [slots.are_shared for slots in self._slots.values()],
            "encodings": [asdict(encoding) for encoding in self._encodings],
            "categories": [slots.codes for slots in self._slots.values()],
            "filler": {name: array.copy() for name, array in self.filler.arrays().items()},
        }

    @classmethod
    def restore(cls, state: State, warnings: Collection[str]) -> "TableEncoder":
        encoder = cls([Encoding(**encoding) for encoding in state["encodings"]], list(state["categories"]))
        for name, array in encoder.filler.arrays().items():
            array[:] = state["filler"].get(name, array)  # an older state has no extremes
        for k, (j, slots) in enumerate(encoder._slots.items()):
            # An older state does not say whether slots are shared, but its reader's warnings do.
            slots.are_shared = (
                state["shared"][k] if "shared" in state else _sharing_note(encoder._encodings[j]) in warnings
            )
        return encoder


class SparseEncoder:
    """svmlight's index i is feature i, whether indices start at 0 or 1. Any beyond the width are hashed into it."""

    sparse = True

    def __init__(self, width: int):
        self.width = width

    @classmethod
    def fit(cls, fields: list[Field], sample: Rows, complete: bool, options: ColumnOptions) -> "SparseEncoder":
        needed = int(sample.features.indices.max(initial=0)) + 1
        roomy = max(1 << (2 * needed - 1).bit_length(), 1 << 16)
        return cls(options.n_features or min(needed if complete else roomy, _SPARSE_WIDTH))

    def columns(self) -> list[Column]:
        return [Column("index:value", "sparse", f"sparse features, with room for {self.width:,}", range(self.width))]

    def encode(self, rows: Rows, learning: bool = True) -> tuple[Any, Notes]:
        given = rows.features
        arrays = given.data, given.indices.astype(np.int32), given.indptr.astype(np.int32)
        if given.indices.max(initial=0) < self.width:
            return type(given)(arrays, (len(rows), self.width)), []
        beyond = np.flatnonzero(given.indices >= self.width)
        arrays[1][beyond] = hashed(given.indices[beyond].astype(np.uint64), self.width)
        X = type(given)(arrays, (len(rows), self.width), copy=True)
        X.sum_duplicates()
        at = int(rows.places[np.searchsorted(given.indptr, beyond[0], side="right") - 1])
        return X, [
            (at, f"indices from {self.width:,} up share features with others; {option('n_features', ...)} gives more")
        ]

    def state(self) -> State:
        return {"width": self.width}

    @classmethod
    def restore(cls, state: State, warnings: Collection[str]) -> "SparseEncoder":
        return cls(state["width"])
