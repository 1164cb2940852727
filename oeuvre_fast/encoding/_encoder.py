"""`Encoder`: from a table's columns to a learner's X and y, whether they come from a file, a frame or a dict.

The features have one of two layouts. *Indexed* rows are the numbers, and then one entry for each gap and category.
Slots come from one pool as categories arrive, so the width grows. The *fixed* layout is for whatever needs one width
throughout: each column has a run of features, with as many slots as its first rows call for.
"""

from collections.abc import Callable, Collection, Iterable
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np

from oeuvre_fast._core.component import State
from oeuvre_fast._core.records import misfit
from oeuvre_fast._inputs import rows as formats
from oeuvre_fast._inputs.features import IndexedFeatures
from oeuvre_fast._inputs.transposing import Columns
from oeuvre_fast._jit.lanes import whole_lanes
from oeuvre_fast.encoding import _kernel as kernel
from oeuvre_fast.encoding import _limits as limits
from oeuvre_fast.encoding._errors import Message, option, quote
from oeuvre_fast.encoding._fields import Column, ColumnOptions, Field
from oeuvre_fast.encoding._kernel import ENTRY, NO_CATEGORY, NONE, Layout, NumberPlan, SlotPlan, Tally, hashed
from oeuvre_fast.encoding._rows import Converter, Rows, unnamed
from oeuvre_fast.encoding._target import Target

FEW_ROWS = 200
PERIODS = {"year": 365.2425, "week": 7.0, "day": 1.0}

# These are for the fixed layout.
_FEWEST_SLOTS, _MOST_SLOTS, _MIXED_SLOTS = 16, 256, 8
_SPARE_SLOTS = 512  # in all, for categories that are yet to come. Each adds about 4 ns to every event

_ID_ROWS = 2_000  # in which whole numbers are judged

_DENSE_SLOTS = 1_024  # with more than this in all, the fixed layout is sparse
_SPARSE_WIDTH = 1 << 22
_FEWEST_POOLED = 64

Notes = list[tuple[int, str]]


@dataclass
class Encoding:
    """The features of one column: its value, a sine and a cosine for each cycle, a flag for its gaps, and its slots."""

    name: str
    kind: str
    cycles: list[str]
    flag: bool
    slots: int  # or NONE, if it draws on the pool
    seen: int  # categories in the sample
    is_like_ids: bool = False  # it holds whole numbers that repeat as IDs do
    has_gaps: bool = True  # in the sample, if it has a flag

    @property
    def values(self) -> int:
        return (self.kind != "category") + 2 * len(self.cycles)

    def describe(self) -> str:
        seen = f"{self.seen:,} categor{'y' if self.seen == 1 else 'ies'}"
        is_pooled = self.slots == NONE
        parts = {
            "number": ["a number"],
            "category": [f"{seen} at first, with a slot for each" if is_pooled else f"{seen} in {self.slots:,} slots"],
            "date": ["a date, as a trend"],
            "time": ["a time of day"],
            "mixed": ["a number, or a category" if is_pooled else f"a number, or {self.slots} slots for categories"],
        }[self.kind]
        parts += [f"cycles of a {', '.join(self.cycles)}"] if self.cycles else []
        parts += ["gaps filled with the mean, and flagged"] if self.flag and self.has_gaps else []
        return "; ".join(parts)


def choose_encodings(
    fields: list[Field], sample: Rows, complete: bool, options: ColumnOptions, is_indexed: bool, is_short: bool = False
) -> list[Encoding]:
    """A sample that `is_short` cannot show what is to come. Features that stay 0 change no result, so it gets room."""
    gaps = np.isnan(sample.features).any(axis=0) if sample.gaps else np.zeros(len(fields), bool)
    like_ids = _like_ids(sample.features[:_ID_ROWS])
    slotted = sum(spec.kind in ("category", "mixed") for spec in fields)
    room = min(max(_SPARE_SLOTS // max(slotted, 1), _FEWEST_SLOTS), _MOST_SLOTS) if is_short else 0
    encodings = []
    for j, spec in enumerate(fields):
        values, has_gaps = sample.features[:, j], bool(gaps[j]) or spec.kind == "mixed"
        one = Encoding(spec.name, spec.kind, _cycles(spec.kind, values, is_short), False, 0, 0, has_gaps=has_gaps)
        one.flag = bool(one.values) and (has_gaps or is_short or is_indexed)
        one.is_like_ids = spec.kind == "number" and bool(like_ids[j]) and spec.name not in options.numeric
        if spec.kind == "category":
            one.seen, one.slots = _categories(values, complete)
        if spec.kind in ("category", "mixed"):
            one.slots = options.category_slots or (NONE if is_indexed else room or one.slots or _MIXED_SLOTS)
        encodings.append(one)
    return encodings


def _cycles(kind: str, values: np.ndarray, is_short: bool) -> list[str]:
    if kind == "date":
        return list(PERIODS) if is_short or np.any(values % 1 > 0) else ["year", "week"]
    return ["day"] if kind == "time" else []


def _categories(codes: np.ndarray, complete: bool) -> tuple[int, int]:
    """How many there are, and the slots that they call for."""
    codes = np.where(np.isnan(codes), NO_CATEGORY, codes)
    counts = np.unique(codes, return_counts=True)[1]
    # Categories seen once foretell others. So does a sample that is short, or sorted by this column.
    spare = 2 + len(counts) // 8 + 2 * int(np.sum(counts == 1))
    if len(codes) < FEW_ROWS or np.count_nonzero(codes[1:] != codes[:-1]) < 2 * len(counts):
        spare = max(spare, _FEWEST_SLOTS)
    return len(counts), min(max(len(counts) + (0 if complete else spare), 1), _MOST_SLOTS)


def _like_ids(cells: np.ndarray) -> np.ndarray:
    """Which columns have whole numbers that repeat, and are too many or too scattered to be a small count."""
    found = np.zeros(cells.shape[1], bool)
    if len(cells) >= FEW_ROWS:
        whole = np.flatnonzero(~np.any(np.floor(cells) < cells, axis=0))
        steps = np.diff(np.sort(cells[:, whole], axis=0), axis=0)
        kinds, span = np.sum(steps > 0, axis=0) + 1, np.nansum(steps, axis=0)
        found[whole] = (kinds >= 10) & (kinds < 0.9 * len(cells)) & (span > np.minimum(5 * kinds, 300))
    return found


class TableEncoder:
    """It has the kernel's arrays, and makes room in them.

    Attributes:
        numbers: How many features lead an indexed row, or None for the fixed layout.
        entries: The most that a row can have.
    """

    def __init__(self, encodings: list[Encoding], is_indexed: bool, most_slots: int = limits.POOLED_SLOTS) -> None:
        self.encodings = encodings
        values, flags, slots = np.array([(one.values, one.flag, one.slots) for one in encodings]).T
        # Features are numbered kind by kind, or else column by column.
        self._sizes = sizes = np.array([values, flags, slots.clip(0)])
        order: Literal["C", "F"] = "C" if is_indexed else "F"
        self._starts = starts = np.cumsum(sizes.ravel(order)).reshape(sizes.shape, order=order) - sizes
        self._fixed_width, self._is_pooled = int(sizes.sum()), NONE in slots
        self.numbers = int(values.sum()) if is_indexed else None
        self.sparse = is_indexed or bool(slots.sum() > _DENSE_SLOTS)
        self.entries = int(values.sum() + flags.sum() + np.count_nonzero(slots)) if self.sparse else self._fixed_width

        numbers = NumberPlan.many(len(at := np.flatnonzero(values)))
        numbers["column"], numbers["feature"], numbers["cycles"] = at, starts[0, at], values[at] // 2
        numbers["flag"] = np.where(flags, starts[1], NONE)[at]
        numbers["mean"]["shifted"] = self.sparse and not is_indexed  # no learner centres such rows
        for plan in numbers[numbers["cycles"] > 0]:
            cycles = encodings[plan["column"]].cycles
            numbers["periods"][at == plan["column"], : len(cycles)] = [PERIODS[cycle] for cycle in cycles]
        categories = SlotPlan.many(len(at := np.flatnonzero(slots)))
        categories["column"], categories["takes_numbers"] = at, values[at] == 0
        categories["slots"], categories["first_slot"] = slots[at], starts[2, at]

        tally, firsts = Tally.new(first_slot=self._fixed_width), np.full((len(encodings), 3), NONE)
        scratch = np.empty((kernel.TILE, len(categories)), np.int64)
        self.layout = Layout(numbers, categories, int(values.sum()), np.empty(0, ENTRY), tally, firsts, scratch)
        self._room = _FEWEST_POOLED  # for categories
        self._share_beyond(most_slots)

    @classmethod
    def fit(
        cls,
        fields: list[Field],
        sample: Rows,
        complete: bool,
        options: ColumnOptions,
        grows: bool,
        is_short: bool = False,
    ) -> "TableEncoder":
        """Rows are indexed if they have categories, and if what takes them `grows`."""
        is_indexed = grows and any(spec.kind == "category" for spec in fields)
        encoder = cls(choose_encodings(fields, sample, complete, options, is_indexed, is_short), is_indexed)
        # Only what has no limit of its own is left out for never repeating.
        plans, is_asked_for = encoder.layout.categories, np.array([spec.name in options.categorical for spec in fields])
        plans["has_repeated"] = (plans["slots"] != NONE) | is_asked_for[plans["column"]]
        return encoder

    def suit(self, classes: int) -> None:
        """Call this before any row is learnt. A slot takes a weight for each of several classes, so there are fewer."""
        self._share_beyond(limits.POOLED_SLOTS >> (whole_lanes(classes) - 1).bit_length() * (classes > 2))

    def _share_beyond(self, most_slots: int) -> None:
        self._most_slots, tally = most_slots, self.layout.tally
        tally["own_slots"], tally["shared_slots"] = most_slots - most_slots // 4, most_slots // 4
        self.make_room()

    def _lay_out_table(self, entries: np.ndarray) -> None:
        """With room for one more row at least."""
        tally, most = self.layout.tally[0], self._most_slots if self._is_pooled else np.inf
        while self._room < min(tally["categories"] + len(self.layout.categories), most):
            self._room *= 2
        tally["room"] = self._room if self._room < most else 1 << 62
        self.layout = self.layout._replace(table=kernel.table_of(entries, int(min(2 * self._room, most))))

    def make_room(self) -> None:
        """For one more row at least, as when the kernel has stopped short. That then needs binding again."""
        self._lay_out_table(self.layout.table)

    @property
    def width(self) -> int:
        return self._fixed_width + self._room * self._is_pooled

    @property
    def is_identity(self) -> bool:
        """Whether a row with no gap is its own features, and has nothing to teach."""
        means = self.layout.numbers["mean"]
        return self.width == len(means) and bool(np.all((means["count"] >= kernel.MEAN_OF) & ~means["shifted"]))

    def columns(self) -> list[Column]:
        plans, taken = self.layout.categories, self._taken()
        by_column = taken["slot"][np.argsort(taken["column"].astype(np.min_scalar_type(len(plans))), kind="stable")]
        pooled = dict(zip(plans["column"].tolist(), np.split(by_column, np.cumsum(plans["categories"])), strict=False))
        columns = []
        for j, (one, starts, sizes) in enumerate(zip(self.encodings, self._starts.T, self._sizes.T, strict=True)):
            features: Any = range(starts[0], starts[0] + sizes.sum())
            if self.numbers is not None:
                runs = [*map(np.arange, starts, starts + sizes), *([np.sort(pooled[j])] if one.slots == NONE else [])]
                features = np.concatenate(runs)
            is_plain = one.kind == "number" and not (one.flag and one.has_gaps)
            columns.append(Column(one.name, one.kind, one.describe(), features, is_plain))
        return columns

    def column_of(self, feature: int) -> str:
        """The name of the column that a feature is of. It must not be in the pool."""
        is_own = (self._starts <= feature) & (feature < self._starts + self._sizes)
        return self.encodings[int(is_own.any(axis=0).argmax())].name

    def room_for(self, count: int) -> formats.Rows:
        """Where the kernel is to write this many rows."""
        return (
            kernel.sparse_room(self.layout, count) if self.sparse else formats.DenseRows(np.zeros((count, self.width)))
        )

    def as_features(self, rows: formats.Rows) -> Any:
        """Rows that the kernel has written, as X."""
        if isinstance(rows, formats.DenseRows):
            return rows.values
        rows = rows.cut(0, len(rows.starts) - 1)
        if self.numbers is not None:
            return IndexedFeatures(rows, self.width, self.numbers)
        matrix = rows.matrix(self.width).sorted_indices()
        matrix.eliminate_zeros()
        return matrix

    def encode(self, rows: Rows, learning: bool = True) -> tuple[Any, Notes]:
        if not rows.gaps and self.is_identity:
            return rows.features if rows.features.flags.c_contiguous else Columns(rows.features.T).to_rows(), []
        out, done, mode = self.room_for(len(rows)), 0, kernel.LEARN if learning else kernel.PREDICT
        self.layout.firsts.fill(NONE)
        while (done := kernel.bind(self.layout, rows.features, out)(done, mode)) < len(rows):
            self.make_room()
        return self.as_features(out), [(int(rows.places[row]), note) for row, note in self.notes()]

    def notes(self, least: int = kernel.FIRST_GAP) -> Notes:
        """What the kernel has marked, from this kind of thing on, by row."""
        firsts = self.layout.firsts
        found = np.argwhere(firsts != NONE)
        return [(firsts[j, what], self._note(self.encodings[j], what)) for j, what in found if what >= least]

    def _note(self, encoding: Encoding, what: int) -> str:
        name = quote(encoding.name)
        if what == kernel.FIRST_GAP:
            return f"{name} has a gap; its gaps are filled with the mean of its first values"
        if what == kernel.FIRST_UNIQUE:
            return (
                f"{name} has had {kernel.MOST_UNIQUE:,} values and no repeat, so it is left out until one comes again"
            )
        if encoding.slots == NONE:
            return f"{self.layout.tally['own_slots'][0]:,} categories have slots of their own, and later ones share"
        note = f"{name} has more categories than its {encoding.slots:,} slots, so some share"
        return f"{note}; " + option("category_slots", ...) + " gives more"

    def _taken(self) -> np.ndarray:
        return self.layout.table[self.layout.table["column"] != 0]

    def state(self) -> State:
        plans, means, taken = self.layout.categories, self.layout.numbers["mean"], self._taken()
        return {
            "encodings": [asdict(encoding) for encoding in self.encodings],
            "indexed": self.numbers is not None,
            "most_slots": self._most_slots,
            "room": self._room,
            "slots": {name: taken[name].copy() for name in ENTRY.names or ()},
            "shared": plans["is_shared"].tolist(),
            "repeated": plans["has_repeated"].tolist(),
            "filler": {name: np.moveaxis(means[name], 0, -1).copy() for name in kernel.EarlyMean.dtype.names or ()},
        }

    @classmethod
    def restore(cls, state: State, warnings: Collection[str]) -> "TableEncoder":
        encodings = [Encoding(**encoding) for encoding in state["encodings"]]
        encoder = cls(encodings, state.get("indexed", False), state.get("most_slots", limits.POOLED_SLOTS))
        encoder.load(state, warnings)
        return encoder

    def load(self, state: State, warnings: Collection[str]) -> None:
        """Take back what was learnt, having checked that the kernel can use it."""
        state = state if "slots" in state else self._migrated(state, warnings)
        plans, tally = self.layout.categories, self.layout.tally[0]
        entries = np.zeros(len(state["slots"]["slot"]), ENTRY)
        for name, array in state["slots"].items():
            entries[name] = array
        for name, array in state["filler"].items():  # the oldest has no extremes
            self.layout.numbers["mean"][name] = np.moveaxis(array, -1, 0)
        plans["is_shared"], plans["has_repeated"] = state["shared"], state["repeated"]
        plans["categories"] = np.bincount(entries["column"] - 1, minlength=len(plans))
        tally["categories"], self._room = len(entries), state["room"]
        sizes = _FEWEST_POOLED, self._room, self._most_slots if self._is_pooled else 1 << 31
        if any(size & (size - 1) for size in sizes) or sorted(sizes) != list(sizes):
            raise misfit("its table of slots has no possible size")
        if self._is_pooled and len(entries) > tally["own_slots"]:
            raise misfit("it has more categories than slots")
        self._lay_out_table(entries)
        if not np.all((entries["slot"] >= (self.numbers or 0)) & (entries["slot"] < self.width)):
            raise misfit("a category's slot is not among its features")

    def _migrated(self, state: State, warnings: Collection[str]) -> State:
        """Up to format 4, each column listed its categories in the order of their slots."""
        plans = self.layout.categories
        slots: State = {"code": [], "column": [], "slot": []}
        for c, (codes, first) in enumerate(zip(state["categories"], plans["first_slot"], strict=True)):
            slots["code"] += list(codes)
            slots["column"] += [c + 1] * len(codes)
            slots["slot"] += range(first, first + len(codes))
        # The oldest does not say whether slots are shared, but its reader's warnings do, in that release's words.
        starts = (f"{quote(self.encodings[j].name)} has more categories than its " for j in plans["column"])
        shared = [any(warning.startswith(start) for warning in warnings) for start in starts]
        return {"shared": shared} | state | {"slots": slots, "room": _FEWEST_POOLED, "repeated": True}


class SparseEncoder:
    """svmlight's index i is feature i, whether indices start at 0 or 1. Any beyond the width are hashed into it."""

    sparse, numbers, entries = True, None, 8  # the last is a guess, which sizes a batch

    def __init__(self, width: int):
        self.width = width

    @classmethod
    def fit(cls, sample: Rows, complete: bool, options: ColumnOptions) -> "SparseEncoder":
        needed = int(sample.features.indices.max(initial=0)) + 1
        roomy = max(1 << (2 * needed - 1).bit_length(), 1 << 16)
        return cls(options.n_features or min(needed if complete else roomy, _SPARSE_WIDTH))

    def columns(self) -> list[Column]:
        return [Column("index:value", "sparse", f"sparse features, with room for {self.width:,}", range(self.width))]

    def suit(self, classes: int) -> None:
        """Its width is as it was given."""

    def column_of(self, feature: int) -> str:
        return "index:value"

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
        note = f"indices from {self.width:,} up share features with others; "
        return X, [(at, note + option("n_features", ...) + " gives more")]

    def state(self) -> State:
        return {"width": self.width}

    @classmethod
    def restore(cls, state: State, warnings: Collection[str]) -> "SparseEncoder":
        return cls(state["width"])


@dataclass
class Encoder:
    """How each column is read, the features that it becomes, and the classes. The first rows settle all three."""

    options: ColumnOptions
    fields: list[Field]
    features: TableEncoder | SparseEncoder
    target: Target | None = None  # a model that has only served predictions has none yet

    @cached_property
    def converter(self) -> Converter:
        """For rows that need have no target and no weight."""
        fields = [
            spec if spec.role == "feature" else replace(spec, kind="ignored", role="feature") for spec in self.fields
        ]
        return Converter(fields, self.takes_indices, self.options)

    @property
    def takes_indices(self) -> bool:
        """Whether rows come as indices and values, and not as columns."""
        return isinstance(self.features, SparseEncoder)

    @property
    def input_names(self) -> list[str]:
        """The columns that are neither the target nor the weight, in order."""
        return [spec.key or spec.name for spec in self.fields if spec.role == "feature"]

    @property
    def has_names(self) -> bool:
        return any(
            spec.name not in (unnamed(j), str(j)) for j, spec in enumerate(self.fields) if spec.role == "feature"
        )

    def columns(self, spell: Callable[[Message], str] = str) -> list[Column]:
        """What was made of each column, in the table's order."""
        features = {column.name: column for column in self.features.columns()}
        columns = []
        for spec in self.fields:
            if spec.role == "feature":
                columns.append(
                    features.pop(spec.name) if spec.used else Column(spec.name, "ignored", spell(spec.why_unused))
                )
            else:
                description = (
                    self.target.describe() if self.target and spec.role == "target" else "the weight of each row"
                )
                columns.append(Column(spec.name, spec.role, description))
        return columns + list(features.values())

    def column_of(self, feature: int) -> str:
        return self.features.column_of(feature)

    @property
    def is_indexed(self) -> bool:
        return self.features.numbers is not None

    @property
    def row_entries(self) -> int:
        """The most numbers that a row and its scores take, by which batches are sized."""
        return max(self.features.entries, len(self.target.codes) if self.target else 0)

    @property
    def like_ids(self) -> list[str]:
        """The columns that are read as numbers, and may well be IDs."""
        encodings = self.features.encodings if isinstance(self.features, TableEncoder) else []
        return [one.name for one in encodings if one.is_like_ids]

    def state(self) -> State:
        """A reader's state has these keys too, so `restore` takes that as well."""
        return {
            "options": asdict(self.options),
            "fields": [spec.state() for spec in self.fields],
            "sparse": self.takes_indices,
            "learnt": {"labels": self.target and self.target.state(), "encoder": self.features.state()},
        }

    @classmethod
    def restore(cls, state: State) -> Self:
        learnt, features = state["learnt"], SparseEncoder if state["sparse"] else TableEncoder
        warnings: Iterable[str] = (text for text, _ in state.get("warnings", ()))
        return cls(
            ColumnOptions.restore(state["options"]),
            [Field.restore(spec) for spec in state["fields"]],
            features.restore(learnt["encoder"], set(warnings)),
            learnt["labels"] and Target.restore(learnt["labels"]),
        )
