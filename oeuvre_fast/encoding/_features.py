"""The features that a table's columns become, in one of two layouts.

*Indexed* rows are the numbers, and then one entry for each gap and category. Slots come from one pool as categories
arrive, so the width grows. The *fixed* layout is for whatever needs one width throughout: each column has a run of
features, with as many slots as its first rows call for.
"""

from collections.abc import Collection
from dataclasses import asdict
from typing import Any, Literal

import numpy as np

from oeuvre_fast._core.component import State
from oeuvre_fast._core.records import misfit, restore_array
from oeuvre_fast._inputs import rows as formats
from oeuvre_fast._inputs.sparse import IndexedFeatures
from oeuvre_fast._inputs.transposing import Columns
from oeuvre_fast._jit.lanes import whole_lanes
from oeuvre_fast.encoding import _kernel as kernel
from oeuvre_fast.encoding import _limits as limits
from oeuvre_fast.encoding._encodings import PERIODS, Encoding, choose_encodings
from oeuvre_fast.encoding._errors import option, quote
from oeuvre_fast.encoding._fields import Column, Field
from oeuvre_fast.encoding._gaps import MEAN_OF, EarlyMean
from oeuvre_fast.encoding._kernel import NONE, Layout, Plan, Tally
from oeuvre_fast.encoding._options import ColumnOptions
from oeuvre_fast.encoding._rows import Rows
from oeuvre_fast.encoding._slots import ENTRY, hashed, table_of

_DENSE_SLOTS = 1_024  # with more than this in all, the fixed layout is sparse
_SPARSE_WIDTH = 1 << 22
_FEWEST_POOLED = 64

Notes = list[tuple[int, str]]


def _starts(counts: np.ndarray, is_indexed: bool) -> np.ndarray:
    """Where each column's values, flag and slots start, given how many it has: kind by kind, or column by column."""
    order: Literal["C", "F"] = "C" if is_indexed else "F"
    return np.cumsum(counts.ravel(order)).reshape(counts.shape, order=order) - counts


class TableEncoder:
    """It has the kernel's arrays, and makes room in them.

    Attributes:
        numbers: How many features lead an indexed row, or None for the fixed layout.
        entries: The most that a row can have.
    """

    def __init__(self, encodings: list[Encoding], is_indexed: bool, most_slots: int = limits.POOLED_SLOTS) -> None:
        self.encodings, plans = encodings, Plan.many(len(encodings))
        values = np.array([one.has_value + 2 * len(one.cycles) for one in encodings], np.int64)
        flags = np.array([one.flag for one in encodings], np.int64)
        plans["slots"] = slots = np.array([one.slots for one in encodings], np.int64)
        sizes = np.array([values, flags, slots.clip(0)])
        starts, places = (_starts(counts, is_indexed) for counts in (sizes, np.array([values, flags, slots != 0])))
        plans["value_entry"], plans["flag_entry"], plans["slot_entry"] = places
        plans["value"], plans["flag"] = np.where(sizes[:2], starts[:2], NONE)
        plans["first_slot"], plans["cycles"] = starts[2], values // 2
        for j in np.flatnonzero(plans["cycles"]):
            plans["periods"][j, : len(encodings[j].cycles)] = [PERIODS[cycle] for cycle in encodings[j].cycles]

        self._fixed_width, self._is_pooled = int(sizes.sum()), NONE in slots
        self.numbers = int(values.sum()) if is_indexed else None
        self.sparse = is_indexed or bool(slots.sum() > _DENSE_SLOTS)
        self.entries = int(values.sum() + flags.sum() + np.count_nonzero(slots)) if self.sparse else self._fixed_width
        means, per_row = EarlyMean.many(len(plans)), max(np.count_nonzero(slots), 1)
        means["shifted"] = self.sparse and not is_indexed  # no learner centres such rows
        firsts, tally = np.full((len(plans), 3), NONE), Tally.new(first_slot=self._fixed_width, per_row=per_row)
        self.layout = Layout(plans, means, np.empty(0, ENTRY), tally, firsts, self.sparse, self.entries, self.numbers or 0)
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
        plans = encoder.layout.plans
        plans["has_repeated"] = (plans["slots"] != NONE) | [spec.name in options.categorical for spec in fields]
        return encoder

    def suit(self, classes: int) -> None:
        """Call this before any row is learnt. A slot takes a weight for each of several classes, so there are fewer."""
        self._share_beyond(limits.POOLED_SLOTS >> (whole_lanes(classes) - 1).bit_length() * (classes > 2))

    def _share_beyond(self, most_slots: int) -> None:
        self._most_slots, tally = most_slots, self.layout.tally
        tally["own_slots"], tally["shared_slots"] = most_slots - most_slots // 4, most_slots // 4
        self._lay_out_table(self.layout.table)

    def _lay_out_table(self, entries: np.ndarray) -> None:
        """With room for one more row at least."""
        tally, most = self.layout.tally[0], self._most_slots if self._is_pooled else np.inf
        while self._room < min(tally["categories"] + tally["per_row"], most):
            self._room *= 2
        tally["room"] = self._room if self._room < most else 1 << 62
        self.layout = self.layout._replace(table=table_of(entries, int(min(2 * self._room, most))))

    def make_room(self) -> None:
        """Call this when the kernel has stopped short. It needs binding again."""
        self._lay_out_table(self.layout.table)

    @property
    def width(self) -> int:
        return self._fixed_width + self._room * self._is_pooled

    @property
    def is_identity(self) -> bool:
        """Whether a row with no gap is its own features, and has nothing to teach."""
        means = self.layout.means  # those of categories have no values
        return self.width == len(means) and bool(np.all((means["count"] >= MEAN_OF) & ~means["shifted"]))

    def columns(self) -> list[Column]:
        plans, taken = self.layout.plans, self._taken()
        taken = taken[np.argsort(taken["column"].astype(np.int16 if len(plans) < 1 << 15 else int), kind="stable")]
        pooled = np.split(taken["slot"], np.cumsum(plans["categories"]))
        columns = []
        for one, plan, slots in zip(self.encodings, plans, pooled, strict=False):
            start = int(plan["value"] if one.has_value else plan["first_slot"])
            features: Any = range(start, start + one.has_value + 2 * len(one.cycles) + one.flag + one.slots)
            if self.numbers is not None:
                own = slots if one.slots == NONE else plan["first_slot"] + np.arange(one.slots)
                values = np.arange(start, start + one.has_value + 2 * len(one.cycles))
                features = np.concatenate([values, np.repeat(plan["flag"], one.flag), np.sort(own)])
            columns.append(Column(one.name, one.kind, one.describe(), features))
        return columns

    def column_of(self, feature: int) -> str:
        """The name of the column that a feature is of. It must not be in the pool."""
        plans = self.layout.plans
        is_value = (
            (plans["value"] >= 0) & (plans["value"] <= feature) & (feature <= plans["value"] + 2 * plans["cycles"])
        )
        is_slot = (plans["first_slot"] <= feature) & (feature < plans["first_slot"] + plans["slots"])
        return self.encodings[int(np.argmax(is_value | is_slot | (plans["flag"] == feature)))].name

    def room_for(self, count: int) -> formats.Rows:
        """Where the kernel is to write this many rows."""
        if not self.sparse:
            return formats.DenseRows(np.zeros((count, self.width)))
        size = count * self.entries
        return formats.SparseRows(np.zeros(count + 1, np.int64), np.empty(size, np.int32), np.empty(size))

    def as_features(self, rows: formats.Rows) -> Any:
        """Rows that the kernel has written, as X."""
        if isinstance(rows, formats.DenseRows):
            return rows.values
        rows = rows.cut(0, len(rows.starts) - 1)
        return rows.matrix(self.width) if self.numbers is None else IndexedFeatures(rows, self.width, self.numbers)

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
        return f"{note}; {option('category_slots', ...)} gives more"

    def _taken(self) -> np.ndarray:
        return self.layout.table[self.layout.table["column"] != 0]

    def state(self) -> State:
        plans = self.layout.plans
        return {
            "encodings": [asdict(encoding) for encoding in self.encodings],
            "indexed": self.numbers is not None,
            "most_slots": self._most_slots,
            "room": self._room,
            "slots": self._taken(),
            "shared": plans["is_shared"].copy(),
            "repeated": plans["has_repeated"].copy(),
            "means": self.layout.means.copy(),
        }

    @classmethod
    def restore(cls, state: State, warnings: Collection[str]) -> "TableEncoder":
        encodings = [Encoding(**encoding) for encoding in state["encodings"]]
        encoder = cls(encodings, state.get("indexed", False), state.get("most_slots", limits.POOLED_SLOTS))
        if "slots" not in state:
            state = encoder._migrated(state, warnings)
        plans, means, _, tally, *_ = encoder.layout
        restore_array("means", means, state["means"])
        entries, room = np.array(state["slots"], ENTRY), state["room"]
        plans["is_shared"], plans["has_repeated"] = state["shared"], state["repeated"]
        plans["categories"] = np.bincount(entries["column"] - 1, minlength=len(plans))
        tally["categories"], encoder._room = len(entries), room
        is_sound = (
            room >= _FEWEST_POOLED and not room & (room - 1) and not encoder._most_slots & (encoder._most_slots - 1)
        )
        if not is_sound or (
            encoder._is_pooled and (len(entries) > tally["own_slots"][0] or room > encoder._most_slots)
        ):
            raise misfit("its table of slots has another size")
        encoder._lay_out_table(entries)
        if not np.all((entries["slot"] >= (encoder.numbers or 0)) & (entries["slot"] < encoder.width)):
            raise misfit("a category's slot is not among its features")
        return encoder

    def _migrated(self, state: State, warnings: Collection[str]) -> State:
        """Up to format 4, each column listed its categories in the order of their slots."""
        plans, means = self.layout.plans, self.layout.means.copy()
        for name, array in state["filler"].items():  # the oldest has no extremes
            means[name][plans["value"] != NONE] = np.moveaxis(array, -1, 0)
        entries, shared = [], np.zeros(len(plans), bool)
        for k, (j, codes) in enumerate(zip(np.flatnonzero(plans["slots"]), state["categories"], strict=True)):
            entries += [(code, j + 1, slot) for slot, code in enumerate(codes, plans["first_slot"][j])]
            # The oldest does not say whether slots are shared, but its reader's warnings do.
            note = self._note(self.encodings[j], kernel.FIRST_SHARED)
            shared[j] = state["shared"][k] if "shared" in state else note in warnings
        return {"means": means, "slots": entries, "room": _FEWEST_POOLED, "shared": shared, "repeated": True}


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
        return X, [
            (at, f"indices from {self.width:,} up share features with others; {option('n_features', ...)} gives more")
        ]

    def state(self) -> State:
        return {"width": self.width}

    @classmethod
    def restore(cls, state: State, warnings: Collection[str]) -> "SparseEncoder":
        return cls(state["width"])
