"""Rows as features of one fixed width. What is learnt here is learnt from earlier rows only."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from oeuvre_fast.encoding._cells import TEXT_CODES
from oeuvre_fast.io._columns import Column, Field
from oeuvre_fast.io._errors import option, quote
from oeuvre_fast.io._options import Options
from oeuvre_fast.io._rows import Rows

_MEAN_OF = 1_000  # a gap is filled with the mean of the column's values so far, up to this many
_MOST_SLOTS = 256
_DENSE_SLOTS = 1_024  # with more than this in all, X is sparse
_SPARSE_WIDTH = 1 << 22
_FEW_ROWS = 200
_PERIODS = {"year": 365.2425, "week": 7.0, "day": 1.0}
_NO_CATEGORY = -TEXT_CODES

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


def _choose(spec: Field, values: np.ndarray, complete: bool, options: Options) -> Encoding:
    gaps = np.isnan(values)
    if spec.kind == "mixed":
        return Encoding(spec.name, spec.kind, [], True, options.category_slots or 8, 0)
    if spec.kind != "category":
        cycles = ["year", "week"] if spec.kind == "date" else []
        if spec.kind == "time" or (spec.kind == "date" and np.any(values[~gaps] % 1)):
            cycles.append("day")
        return Encoding(spec.name, spec.kind, cycles, bool(gaps.any()), 0, 0)
    values = np.where(gaps, _NO_CATEGORY, values)
    counts = np.unique(values, return_counts=True)[1]
    # Categories seen once foretell others. So does a sample that is short, or sorted by this column.
    spare = 2 + len(counts) // 8 + 2 * int(np.sum(counts == 1))
    if len(values) < _FEW_ROWS or np.count_nonzero(values[1:] != values[:-1]) < 2 * len(counts):
        spare = max(spare, 16)
    slots = options.category_slots or min(max(len(counts) + (0 if complete else spare), 1), _MOST_SLOTS)
    return Encoding(spec.name, spec.kind, [], False, slots, len(counts))


class TableEncoder:
    def __init__(self, encodings: list[Encoding]):
        self._encodings = encodings
        self._starts = np.cumsum([0] + [encoding.width for encoding in encodings])
        self.width = int(self._starts[-1])
        self.sparse = sum(encoding.slots for encoding in encodings) > _DENSE_SLOTS
        self._valued = np.flatnonzero([encoding.has_value for encoding in encodings])
        self._mixed = np.flatnonzero([encodings[j].kind == "mixed" for j in self._valued])
        self._plain = self.width == len(self._valued)
        self._slots: dict[int, dict[float, int]] = {j: {} for j, encoding in enumerate(encodings) if encoding.slots}
        self._filler = _GapFiller(len(self._valued), shift=self.sparse)

    @classmethod
    def fit(cls, fields: list[Field], sample: Rows, complete: bool, options: Options) -> "TableEncoder":
        gaps = np.isnan(sample.features).any(axis=0) if sample.gaps else np.zeros(len(fields), bool)
        return cls(
            [
                Encoding(spec.name, spec.kind, [], bool(gaps[j]), 0, 0)
                if spec.kind == "number"
                else _choose(spec, sample.features[:, j], complete, options)
                for j, spec in enumerate(fields)
            ]
        )

    def columns(self) -> list[Column]:
        return [
            Column(encoding.name, encoding.kind, encoding.describe(), range(start, start + encoding.width))
            for encoding, start in zip(self._encodings, self._starts.tolist(), strict=False)
        ]

    def encode(self, rows: Rows) -> tuple[Any, Notes]:
        notes: Notes = []
        values = rows.features if len(self._valued) == len(self._encodings) else rows.features[:, self._valued]
        if len(self._mixed):
            values = values.copy()
            values[:, self._mixed] = np.where(values[:, self._mixed] >= TEXT_CODES, np.nan, values[:, self._mixed])
        gaps = np.isnan(values) if rows.gaps or len(self._mixed) else None
        filled = self._filler.fill(values, gaps)
        for k in np.flatnonzero(gaps.any(axis=0)).tolist() if gaps is not None else ():
            if not (encoding := self._encodings[self._valued[k]]).flag:
                note = f"{quote(encoding.name)} has a gap; its gaps are filled with the mean of its first values"
                notes.append((int(rows.places[np.isnan(values[:, k]).argmax()]), note))
        if self._plain:
            return np.ascontiguousarray(filled), notes

        parts, at = [filled], [self._starts[self._valued]]
        for k, j in enumerate(self._valued.tolist()):
            encoding, extra = self._encodings[j], []
            for cycle in encoding.cycles:
                angle = values[:, k] % _PERIODS[cycle] * (2 * np.pi / _PERIODS[cycle])
                extra += [np.nan_to_num(np.sin(angle)), np.nan_to_num(np.cos(angle))]
            if encoding.flag:
                extra.append(np.isnan(values[:, k]))
            if extra:
                parts.append(np.column_stack(extra))
                at.append(self._starts[j] + 1 + np.arange(len(extra)))
        hot = [self._hot(j, rows, notes) for j in self._slots]
        return self._assemble(np.hstack(parts), np.concatenate(at), hot), notes

    def _hot(self, j: int, rows: Rows, notes: Notes) -> np.ndarray:
        """Each row's feature for column j, or -1. Categories take slots as they come, and then share by hashing."""
        encoding, slots, codes = self._encodings[j], self._slots[j], rows.features[:, j]
        codes = np.where(np.isnan(codes), _NO_CATEGORY, codes + 0.0)
        counted = np.flatnonzero(codes >= TEXT_CODES) if encoding.has_value else np.arange(len(codes))
        distinct = np.unique(codes[counted])
        inverse = np.searchsorted(distinct, codes[counted])
        found = np.array([slots.get(code, -1) for code in distinct.tolist()], np.int64)
        if (found < 0).any():
            first = np.unique(inverse, return_index=True)[1]
            new = np.flatnonzero(found < 0)
            new = new[np.argsort(first[new])]
            room = encoding.slots - len(slots)
            for k in new[:room]:
                found[k] = slots[float(distinct[k])] = len(slots)
            if len(new) > room:
                found[new[room:]] = _scatter(distinct[new[room:]].view(np.uint64), encoding.slots)
                note = f"{quote(encoding.name)} has more categories than its {encoding.slots:,} slots, so some share"
                at = int(rows.places[counted[first[new[room]]]])
                notes.append((at, f"{note}; {option('category_slots', ...)} gives more"))
        hot = np.full(len(codes), -1)
        hot[counted] = self._starts[j + 1] - encoding.slots + found[inverse]
        return hot

    def _assemble(self, values: np.ndarray, at: np.ndarray, hot: list[np.ndarray]) -> Any:
        n = len(values)
        if self.sparse:
            from scipy.sparse import csr_array

            indices = np.column_stack([np.broadcast_to(at, values.shape), *hot])
            data = np.hstack([values, np.ones((n, len(hot)))])
            keep = (indices >= 0) & (data != 0)
            indptr = np.concatenate([[0], np.cumsum(keep.sum(axis=1))])
            return csr_array((data[keep], indices[keep], indptr), (n, self.width)).sorted_indices()
        X = np.zeros((n, self.width))
        X[:, at] = values
        for features in hot:
            counted = np.flatnonzero(features >= 0)
            X[counted, features[counted]] = 1.0
        return X

    def state(self) -> dict[str, Any]:
        return {
            "encodings": [asdict(encoding) for encoding in self._encodings],
            "categories": [np.array(list(slots), np.float64) for slots in self._slots.values()],
            "filler": {name: array.copy() for name, array in vars(self._filler).items()},
        }

    @classmethod
    def restore(cls, state: dict[str, Any]) -> "TableEncoder":
        encoder = cls([Encoding(**encoding) for encoding in state["encodings"]])
        for slots, codes in zip(encoder._slots.values(), state["categories"], strict=True):
            slots.update((float(code), slot) for slot, code in enumerate(codes))
        for name, array in vars(encoder._filler).items():
            array[:] = state["filler"][name]
        return encoder


class _GapFiller:
    """Fills a gap with the mean of its column's earlier values.

    Before any value there is no mean, and 0 could be so far from the values to come that it would spoil their
    scaling. So a column that starts with a gap is `shifted`: measured from its first value, which 0 then stands for.
    Sparse rows are never centred by the learner, so there every column is shifted.
    """

    def __init__(self, columns: int, shift: bool):
        self.first = np.zeros(columns)
        self.total = np.zeros(columns)  # of the values less the first, so that a large offset costs no precision
        self.count = np.zeros(columns, np.int64)
        self.shifted = np.full(columns, shift)

    def fill(self, values: np.ndarray, gaps: np.ndarray | None) -> np.ndarray:
        if gaps is None and not self.shifted.any():
            self._learn(values[:_MEAN_OF], np.flatnonzero(self.count < _MEAN_OF))
            return values
        touched = np.flatnonzero(self.shifted if gaps is None else self.shifted | gaps.any(axis=0))
        self._learn(values[:_MEAN_OF], np.setdiff1d(np.flatnonzero(self.count < _MEAN_OF), touched))
        part = values[:, touched]
        means = np.tile(self.total[touched] / np.maximum(self.count[touched], 1), (len(values), 1))
        learning = self.count[touched] < _MEAN_OF
        means[:, learning] = self._learn(values, touched[learning])
        first, shifted = self.first[touched], self.shifted[touched]
        with np.errstate(over="ignore", invalid="ignore"):
            part = np.where(np.isnan(part), means + first * ~shifted, part - first * shifted)
        values = values.copy()
        values[:, touched] = np.nan_to_num(part)
        return values

    def _learn(self, values: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Take in these rows, and return the mean (less the first value) before each."""
        values = values[:, columns]
        if not len(columns):
            return values
        present = ~np.isnan(values)
        fresh = self.count[columns] == 0
        self.shifted[columns] |= fresh & ~present[0]
        firsts = np.nan_to_num(values[present.argmax(axis=0), np.arange(len(columns))])
        self.first[columns[fresh]] = firsts[fresh]
        counts = np.cumsum(np.vstack([self.count[columns], present]), axis=0)
        with np.errstate(over="ignore", invalid="ignore"):
            terms = np.where(present & (counts[1:] <= _MEAN_OF), values - self.first[columns], 0.0)
            totals = np.cumsum(np.vstack([self.total[columns], terms]), axis=0)  # in order, however rows are batched
        counts = np.minimum(counts, _MEAN_OF)
        self.total[columns], self.count[columns] = totals[-1], counts[-1]
        return totals[:-1] / np.maximum(counts[:-1], 1)


class SparseEncoder:
    """svmlight's index i is feature i, whether indices start at 0 or 1. Any beyond the width are hashed into it."""

    sparse = True

    def __init__(self, width: int):
        self.width = width

    @classmethod
    def fit(cls, fields: list[Field], sample: Rows, complete: bool, options: Options) -> "SparseEncoder":
        needed = int(sample.features.indices.max(initial=0)) + 1
        roomy = max(1 << (2 * needed - 1).bit_length(), 1 << 16)
        return cls(options.n_features or min(needed if complete else roomy, _SPARSE_WIDTH))

    def columns(self) -> list[Column]:
        return [Column("index:value", "sparse", f"sparse features, with room for {self.width:,}", range(self.width))]

    def encode(self, rows: Rows) -> tuple[Any, Notes]:
        given = rows.features
        arrays = given.data, given.indices.astype(np.int32), given.indptr.astype(np.int32)
        if given.indices.max(initial=0) < self.width:
            return type(given)(arrays, (len(rows), self.width)), []
        beyond = np.flatnonzero(given.indices >= self.width)
        arrays[1][beyond] = _scatter(given.indices[beyond].astype(np.uint64), self.width)
        X = type(given)(arrays, (len(rows), self.width), copy=True)
        X.sum_duplicates()
        at = int(rows.places[np.searchsorted(given.indptr, beyond[0], side="right") - 1])
        return X, [
            (at, f"indices from {self.width:,} up share features with others; {option('n_features', ...)} gives more")
        ]

    def state(self) -> dict[str, Any]:
        return {"width": self.width}

    @classmethod
    def restore(cls, state: dict[str, Any]) -> "SparseEncoder":
        return cls(state["width"])


def _scatter(keys: np.ndarray, size: int) -> np.ndarray:
    """Multiplicative hashing. A float's low bits are often all zero, so the high half is folded in first."""
    mixed = (keys ^ (keys >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    return ((mixed >> np.uint64(32)) % np.uint64(size)).astype(np.int64)
