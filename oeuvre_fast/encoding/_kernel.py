"""The one kernel from cells to rows. It learns the means and the slots from earlier rows only.

One hash table gives each category, of any column, its slot: the feature that it sets.
"""

import functools
import math
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

import numpy as np

from oeuvre_fast._core.records import Record, Records
from oeuvre_fast._inputs.rows import Rows, SparseRows
from oeuvre_fast._jit.cache import specialise
from oeuvre_fast._jit.compose import Function, inline
from oeuvre_fast._jit.lanes import maximum, minimum, where
from oeuvre_fast._jit.pointers import Bound, prefetch, rarely, signed, unbind, unsigned
from oeuvre_fast.encoding._hashing import GOLDEN, TEXT_CODES, mixed

MEAN_OF = 1_000  # values, at most
# A wild value lies this many times the range of the others beyond them: the first over their count, or the second.
_EARLY_RANGES, _WILD_RANGES = 1200.0, 10.0
_TAMED_RANGES = 1 / 16  # and what replaces it lies this far, so that a run of them is followed

NO_CATEGORY = -TEXT_CODES  # the code of a gap, which is a category like any other
ENTRY = np.dtype([("code", np.float64), ("column", np.int32), ("slot", np.int32)])  # a column of 0 is a free place

# Rows to predict change nothing. Nor does a trial, of one row: it is written as it would be learnt.
PREDICT, TRY, LEARN = range(3)
FIRST_GAP, FIRST_SHARED, FIRST_UNIQUE = range(3)  # the things that the user may be told of a column

MOST_UNIQUE = 50_000  # a column whose first so many values all differ takes no more slots, until one of them repeats
NONE = -1
TILE = 32  # rows, whose slots are looked up a column at a time
_CACHED = 1000  # categories of a column, whose entries will mostly be at hand


class EarlyMean(Record):
    """What stands in for a missing number: the mean of its column's earlier values.

    Before any value there is no mean, and 0 could be so far from the values to come that it would spoil their scaling.
    So a column that starts with a gap is `shifted`: measured from its first value, which 0 then stands for.

    A wild value is kept out of the mean, and gives up its place as the first, once three others show their range.
    """

    first: float
    total: float  # of the values less the first, so that a large offset costs no precision
    count: int
    shifted: bool
    extremes: Annotated[np.ndarray, float, 2, 2] = -1e200  # type: ignore[assignment]
    # Those are the two greatest values, and the two greatest of their negatives. A state must be finite.


class Filling(Record):
    """A value's feature is (value - origin) * gain."""

    origin: float
    gain: float
    gap: float  # the feature of a gap


@inline
def set_filling(filling: Filling, mean: EarlyMean) -> None:
    filling.origin, filling.gain = mean.first if mean.shifted else 0.0, 1.0 if mean.count or not mean.shifted else 0.0
    filling.gap = mean.total / max(mean.count, 1) + (mean.first - filling.origin)


@inline
def has_to_learn(mean: EarlyMean, is_there: bool) -> bool:
    """Whether a value, or a gap, would change it."""
    return mean.count < MEAN_OF if is_there else not (mean.count or mean.shifted)


@inline
def take_in(mean: EarlyMean, value: float) -> None:
    """Call this only if it `has_to_learn`."""
    if value != value:
        mean.shifted = True
        return
    if not mean.count:
        mean.first = value
    mean.total, mean.count, extremes = mean.total + (value - mean.first), mean.count + 1, mean.extremes
    for side in range(2):
        outward = value * (1 - 2 * side)
        extremes[side, 1] = maximum(extremes[side, 1], minimum(extremes[side, 0], outward))
        extremes[side, 0] = maximum(extremes[side, 0], outward)
    ranges = maximum(_EARLY_RANGES / mean.count, _WILD_RANGES)
    for side in range(2):
        wild, edge, other_edge, sign = extremes[side, 0], extremes[side, 1], extremes[1 - side, 0], 1 - 2 * side
        if edge + extremes[1 - side, 1] > 0 and wild - edge > ranges * (edge + other_edge):
            extremes[side, 0] = tamed = edge + _TAMED_RANGES * (edge + other_edge)
            centre = mean.first + (mean.total + sign * (tamed - wild)) / mean.count
            # A huge value has rounded the others out of the total.
            centre = sign * minimum(maximum(sign * centre, -other_edge), edge)
            mean.first = sign * edge if mean.first == sign * wild else mean.first
            mean.total = (centre - mean.first) * mean.count


def hashed(keys: Any, size: int) -> Any:
    """A place below `size` for each uint64, or in a kernel for one."""
    return (mixed(keys) >> np.uint64(32)) % np.uint64(size)


inline(hashed)


@inline
def key_of(code: float, column: int) -> np.uint64:
    return np.float64(code).view(np.uint64) + np.uint64(column) * GOLDEN


@inline
def home(table: np.ndarray, key: np.uint64) -> int:
    """It rises with the hash, so a table is copied to a larger one in a single sweep."""
    return signed((mixed(key) >> np.uint64(32)) * np.uint64(len(table)) >> np.uint64(32))


@inline
def place_of(table: np.ndarray, code: float, column: int) -> int:
    """That of the category's entry, or else the free one where it belongs. The table's size is a power of two."""
    at = home(table, key_of(code, column))
    while True:
        entry = table[unsigned(at)]
        if entry.column == 0 or (entry.code == code and entry.column == column):
            return at
        at = (at + 1) & (len(table) - 1)


def _insert(table: np.ndarray, entries: np.ndarray) -> None:
    for entry in entries:
        if entry.column:
            new = table[unsigned(place_of(table, entry.code, signed(entry.column)))]
            new.code, new.column, new.slot = entry.code, entry.column, entry.slot


@functools.cache
def _inserter() -> Function:
    return specialise(_insert, np.empty(0, ENTRY), np.empty(0, ENTRY))


def table_of(entries: np.ndarray, size: int) -> np.ndarray:
    """A table with these entries, which must not fill it."""
    table = np.zeros(size, ENTRY)
    if entries["column"].any():
        _inserter()(table, entries)
    return table


class NumberPlan(Record):
    """The features of a column's numbers."""

    column: int
    feature: int  # a sine and a cosine follow it for each of the `cycles`
    flag: int  # the feature that marks a gap, or NONE
    cycles: int
    filling: Filling
    mean: EarlyMean
    periods: Annotated[np.ndarray, float, 3]


class SlotPlan(Record):
    """The features of a column's categories."""

    column: int
    takes_numbers: bool  # as categories. If not, it has a `NumberPlan` for them
    slots: int  # how many it has to itself, from `first_slot`; NONE if it draws on the pool
    first_slot: int
    categories: int  # that have a slot
    is_shared: bool  # whether others have had to share. Until then, a category with no slot has never been learnt
    has_repeated: bool


class Tally(Record):
    categories: int  # in the table
    room: int  # the kernel stops at a row that might bring more than this
    first_slot: int  # of the pool, in which slots are given in order of arrival
    own_slots: int  # beyond which categories go to the shared ones, which follow
    shared_slots: int
    has_news: bool  # whether the last call's rows had anything to learn


class Layout(NamedTuple):
    numbers: Records[NumberPlan]
    categories: Records[SlotPlan]
    values: int  # the features of the numbers and their cycles, which lead each row
    table: np.ndarray
    tally: Records[Tally]
    firsts: np.ndarray  # for each column, the first row at which each thing happened, or NONE
    scratch: np.ndarray  # a tile of slots


class _Job(NamedTuple):
    layout: Layout
    cells: np.ndarray
    rows: SparseRows  # for dense rows, room for one
    dense: np.ndarray


def _encode_rows(bound: Bound[_Job], first: int, mode: int) -> int:
    """Write the rows from `first` on, and return the one reached, which is short of the end if the table must grow."""
    job = unbind(bound)
    k, rows, tally = job.layout, job.rows, job.layout.tally[0]
    tally.has_news = False
    for plan in k.numbers:
        set_filling(plan.filling, plan.mean)
    for i in range(first, len(job.cells)):
        if rarely(tally.categories + len(k.categories) > tally.room) and mode != PREDICT:
            return i
        if (i - first) % TILE == 0:
            _look_up(k, job.cells, i, min(i + TILE, len(job.cells)))
        start = 0 if len(job.dense) else rows.starts[i]
        end = _write_numbers(job, i, start, mode)
        end = _write_slots(job, i, (i - first) % TILE, start, end, mode)
        if not len(job.dense):
            rows.starts[i + 1] = end
        for at in range(end if len(job.dense) else 0):
            job.dense[unsigned(i), unsigned(rows.indices[unsigned(at)])] = rows.values[unsigned(at)]
    return len(job.cells)


@inline
def _put(rows: SparseRows, at: int, feature: int, value: float) -> None:
    rows.indices[unsigned(at)], rows.values[unsigned(at)] = feature, value


@inline
def _write_numbers(job: _Job, i: int, at: int, mode: int) -> int:
    """Write row i's values from this place on, and after them the flags of its gaps. Return where those end."""
    k, end = job.layout, at + job.layout.values
    for plan in k.numbers:
        cell, filling = job.cells[unsigned(i), unsigned(plan.column)], plan.filling
        is_there = cell < TEXT_CODES
        _put(job.rows, at, plan.feature, where(is_there, (cell - filling.origin) * filling.gain, filling.gap))
        _put(job.rows, end, plan.flag, 1.0)
        at, end = at + 1, end + (not is_there)
        if rarely(plan.cycles > 0 or plan.flag == NONE or plan.mean.count < MEAN_OF):
            for c in range(2 * plan.cycles):
                period = plan.periods[unsigned(c >> 1)]
                angle = cell % period * (2 * math.pi / period)
                wave = math.cos(angle) if c & 1 else math.sin(angle)
                _put(job.rows, at, plan.feature + 1 + c, where(is_there, wave, 0.0))
                at += 1
            if plan.flag == NONE and not is_there:
                end -= 1
                _mark(k, i, plan.column, signed(FIRST_GAP))
            if mode != PREDICT and has_to_learn(plan.mean, is_there):
                k.tally[0].has_news = True
                if mode == LEARN:
                    take_in(plan.mean, where(is_there, cell, math.nan))
                    set_filling(filling, plan.mean)
    return end


@inline
def _look_up(k: Layout, cells: np.ndarray, first: int, stop: int) -> None:
    """Fast path: the slots that these rows' cells already have, or NONE. Look-ups in one column run side by side."""
    for c in range(len(k.categories)):
        plan = k.categories[c]
        j, is_trusted = unsigned(plan.column), plan.has_repeated and plan.takes_numbers
        for i in range(stop, min(stop + TILE, len(cells)) if plan.categories > _CACHED else stop):
            prefetch(k.table, home(k.table, key_of(cells[unsigned(i), j], c + 1)))
        for i in range(first, stop):
            entry = k.table[unsigned(place_of(k.table, _code_of(cells[unsigned(i), j]), c + 1))]
            k.scratch[unsigned(i - first), unsigned(c)] = entry.slot if entry.column and is_trusted else NONE


@inline
def _write_slots(job: _Job, i: int, in_tile: int, start: int, end: int, mode: int) -> int:
    """Write row i's slots from `end` on, and return where they end."""
    k, tally, tried = job.layout, job.layout.tally[0], signed(0)
    for c in range(len(k.categories)):
        slot = signed(k.scratch[unsigned(in_tile), unsigned(c)])
        if rarely(slot == NONE):
            slot = _slot_of(k, job.cells[i, k.categories[c].column], i, c, tally.categories + tried, mode)
            is_shared = slot >= tally.first_slot + tally.own_slots
            tried += mode == TRY and slot >= tally.first_slot + tally.categories and not is_shared
            for at in range(start, end if is_shared else start):  # a row's features must differ
                slot = NONE if job.rows.indices[unsigned(at)] == slot else slot
            if slot == NONE:
                continue
        _put(job.rows, end, slot, 1.0)
        end += 1
    return end


@inline
def _code_of(cell: float) -> float:
    return cell + 0.0 if cell == cell else NO_CATEGORY  # the sum makes -0 into 0


@inline
def _slot_of(k: Layout, cell: float, i: int, c: int, taken: int, mode: int) -> int:
    """The slot of row i's cell for the c-th `SlotPlan`, or NONE. `taken` is how many of the pool's slots are."""
    plan, tally, code = k.categories[c], k.tally[0], _code_of(cell)
    if not plan.takes_numbers and code < TEXT_CODES:
        return NONE
    entry, is_pooled = k.table[unsigned(place_of(k.table, code, c + 1))], plan.slots == NONE
    if entry.column:
        if mode != PREDICT and code != NO_CATEGORY and not plan.has_repeated:
            plan.has_repeated, tally.has_news = mode == LEARN, True
        return signed(entry.slot)
    if (mode == PREDICT and not plan.is_shared) or (plan.categories >= MOST_UNIQUE and not plan.has_repeated):
        return NONE
    if taken < tally.own_slots if is_pooled else plan.categories < plan.slots:
        slot, tally.has_news = tally.first_slot + taken if is_pooled else plan.first_slot + plan.categories, True
        if mode == LEARN:
            entry.code, entry.column, entry.slot = code, c + 1, slot
            plan.categories, tally.categories = plan.categories + 1, taken + 1
            if plan.categories == MOST_UNIQUE and not plan.has_repeated:
                _mark(k, i, plan.column, signed(FIRST_UNIQUE))
        return slot
    if not plan.is_shared:
        plan.is_shared, tally.has_news = mode == LEARN, True
        if mode == LEARN:
            _mark(k, i, plan.column, signed(FIRST_SHARED))
    if is_pooled:
        return tally.first_slot + tally.own_slots + signed(hashed(key_of(code, plan.column), tally.shared_slots))
    return plan.first_slot + signed(hashed(np.float64(code).view(np.uint64), plan.slots))


@inline
def _mark(k: Layout, i: int, column: int, what: int) -> None:
    if k.firsts[column, what] == NONE:
        k.firsts[column, what] = i


def sparse_room(layout: Layout, count: int) -> SparseRows:
    """For this many rows with every entry that they can have."""
    size = count * (layout.values + len(layout.numbers) + len(layout.categories))
    return SparseRows(np.zeros(count + 1, np.int64), np.empty(size, np.int32), np.empty(size))


def bind(layout: Layout, cells: np.ndarray, rows: Rows) -> Callable[[int, int], int]:
    """`_encode_rows` for these arrays. Dense rows must be all 0, and sparse ones as from `sparse_room`."""
    out = (rows, np.empty((0, 1))) if isinstance(rows, SparseRows) else (sparse_room(layout, 1), rows.values)
    return functools.partial(row_writer(), Bound(_Job(layout, cells, *out)))


@functools.cache
def row_writer() -> Function:
    table, in_any_order = np.empty((1, 1), np.int64), np.empty((2, 4))[:, ::2]
    layout = Layout(NumberPlan.new(), SlotPlan.new(), 1, np.empty(0, ENTRY), Tally.new(), table, table)
    return specialise(_encode_rows, Bound(_Job(layout, in_any_order, sparse_room(layout, 1), np.empty((1, 1)))), 0, 0)
