"""The one kernel from cells to rows. It learns the means and the slots from earlier rows only."""

import functools
import math
from collections.abc import Callable
from typing import Annotated, NamedTuple

import numpy as np

from oeuvre_fast._core.records import Record, Records
from oeuvre_fast._inputs.rows import Rows, SparseRows
from oeuvre_fast._jit.binding import Bound, unbind
from oeuvre_fast._jit.cache import specialise
from oeuvre_fast._jit.compose import Function, inline
from oeuvre_fast._jit.lanes import where
from oeuvre_fast._jit.pointers import prefetch, rarely, signed, unsigned
from oeuvre_fast.encoding._gaps import MEAN_OF, EarlyMean, filling, take_in
from oeuvre_fast.encoding._hashing import TEXT_CODES
from oeuvre_fast.encoding._slots import ENTRY, NO_CATEGORY, hashed, home, key_of, place_of

# Rows to predict change nothing. Nor does a trial, of one row: it is written as it would be learnt.
PREDICT, TRY, LEARN = range(3)
FIRST_GAP, FIRST_SHARED, FIRST_UNIQUE = range(3)  # the things that the user may be told of a column

MOST_UNIQUE = 50_000  # a column whose first so many values all differ takes no more slots, until one of them repeats
NONE = -1
_PENDING = -2  # less its column, this stands for a slot that is yet to be found
_CACHED = 1000  # categories of a column, whose entries will mostly be at hand
_TILE, _AHEAD = 32, 32  # rows that are written at a time, and whose entries are on their way from memory


class Plan(Record):
    """The features of a column."""

    value: int = NONE  # the feature of its number, which a sine and a cosine follow for each of its `cycles`
    cycles: int
    periods: Annotated[np.ndarray, float, 3]
    flag: int = NONE  # the feature that marks a gap
    slots: int  # how many it has to itself, from `first_slot`; NONE if it draws on the pool
    first_slot: int
    value_entry: int  # the places of those in a sparse row that has them all
    flag_entry: int
    slot_entry: int
    categories: int  # that have a slot
    is_shared: bool  # whether others have had to share. Until then, a category with no slot has never been learnt
    has_repeated: bool


class Tally(Record):
    categories: int  # in the table
    room: int  # the kernel stops at a row that might bring more than this
    per_row: int  # the most that a row can bring, or else 1
    first_slot: int  # of the pool, in which slots are given in order of arrival
    own_slots: int  # beyond which categories go to the shared ones, which follow
    shared_slots: int
    has_news: bool  # whether the last call's rows had anything to learn


class Layout(NamedTuple):
    plans: Records[Plan]
    means: Records[EarlyMean]
    table: np.ndarray
    tally: Records[Tally]
    firsts: np.ndarray  # for each column, the first row at which each thing happened, or NONE
    is_sparse: bool
    entries: int  # the most that a row can have
    numbers: int  # that lead an indexed row, or 0


class _Job(NamedTuple):
    layout: Layout
    cells: np.ndarray
    starts: np.ndarray  # these two are empty for dense rows
    indices: np.ndarray
    values: np.ndarray


class _Tile(NamedTuple):
    """Rows `first` to `stop`, which are written a column at a time. The first starts at `start` of the job's values."""

    first: int
    stop: int
    start: int


def _encode_rows(bound: Bound[_Job], first: int, mode: int) -> int:
    """Write the rows from `first` on, and return the one reached, which is short of the end if the table must grow."""
    job = unbind(bound)
    k, tally = job.layout, job.layout.tally[0]
    tally.has_news = False
    while first < len(job.cells):
        fit = _TILE if mode == PREDICT else min(_TILE, (tally.room - tally.categories) // tally.per_row)
        if fit <= 0:
            break
        tile = _Tile(first, min(first + fit, len(job.cells)), job.starts[first] if k.is_sparse else first * k.entries)
        for j in range(len(k.plans)):
            if k.plans[j].value != NONE:
                _write_numbers(job, tile, j, mode)
            if k.plans[j].slots:
                _write_slots(job, tile, j, mode)
        if k.is_sparse:
            _close_up(job, tile, mode)
        first = tile.stop
    return first


@inline
def _put(job: _Job, row: int, entry: int, feature: int, value: float) -> None:
    """Set a feature of the row that starts at this place. A sparse row has it at one of its `entries`, for now."""
    if job.layout.is_sparse:
        job.indices[unsigned(row + entry)] = feature
    job.values[unsigned(row + (entry if job.layout.is_sparse else feature))] = value


@inline
def _write_numbers(job: _Job, tile: _Tile, j: int, mode: int) -> None:
    k, plan, mean = job.layout, job.layout.plans[j], job.layout.means[j]
    feature, entry, flag, flag_entry, cycles = plan.value, plan.value_entry, plan.flag, plan.flag_entry, plan.cycles
    is_learning, (fill, origin, gain) = mean.count < MEAN_OF and mode != PREDICT, filling(mean)
    for i in range(tile.first, tile.stop):
        row, cell = tile.start + (i - tile.first) * k.entries, job.cells[unsigned(i), unsigned(j)]
        is_there = cell < TEXT_CODES
        _put(job, row, entry, feature, where(is_there, (cell - origin) * gain, fill))
        for c in range(2 * cycles):
            period = plan.periods[unsigned(c >> 1)]
            angle = cell % period * (2 * math.pi / period)
            _put(job, row, entry + 1 + c, feature + 1 + c, where(is_there, math.cos(angle) if c & 1 else math.sin(angle), 0.0))
        if flag != NONE:
            _put(job, row, flag_entry, flag, where(is_there, 0.0, 1.0))
        elif rarely(not is_there):
            _mark(k, i, j, signed(FIRST_GAP))
        if rarely(is_learning) and mean.count < MEAN_OF and (is_there or not (mean.count or mean.shifted)):
            k.tally[0].has_news = True
            if mode == LEARN:
                take_in(mean, cell if is_there else math.nan)
                fill, origin, gain = filling(mean)


@inline
def _write_slots(job: _Job, tile: _Tile, j: int, mode: int) -> None:
    """The pool's slots go in order of rows, so what is new to it is left for `_close_up`, marked by its column."""
    k, plan, last = job.layout, job.layout.plans[j], len(job.cells) - 1
    entry, takes_all, is_pooled = plan.slot_entry, plan.value == NONE, plan.slots == NONE
    is_large = plan.categories > _CACHED
    for i in range(tile.first, tile.stop):
        row, cell = tile.start + (i - tile.first) * k.entries, job.cells[unsigned(i), unsigned(j)]
        if is_large:
            prefetch(k.table, home(k.table, key_of(job.cells[unsigned(min(i + _AHEAD, last)), unsigned(j)], j + 1)))
        slot = signed(NONE)
        if takes_all or cell >= TEXT_CODES:
            found = k.table[unsigned(place_of(k.table, _code_of(cell), j + 1))]
            slot = signed(found.slot) if found.column and plan.has_repeated else _PENDING - j
            if rarely(slot < 0 and not is_pooled):
                slot = _slot_of(job, i, j, signed(0), mode)
        if slot != NONE or k.is_sparse:
            _put(job, row, entry, slot, where(slot != NONE, 1.0, 0.0))


@inline
def _close_up(job: _Job, tile: _Tile, mode: int) -> None:
    """Drop the sparse rows' zeros, but for their leading numbers, and give out the pool's slots."""
    k, end, tried = job.layout, tile.start, signed(0)
    first_shared = k.tally[0].first_slot + k.tally[0].own_slots
    for i in range(tile.first, tile.stop):
        row, start = tile.start + (i - tile.first) * k.entries, end
        for n in range(k.entries):
            feature, value = signed(job.indices[unsigned(row + n)]), job.values[unsigned(row + n)]
            if rarely(feature <= _PENDING):
                feature = _slot_of(job, i, _PENDING - feature, tried, mode)
                tried += mode == TRY and k.tally[0].first_slot + k.tally[0].categories <= feature < first_shared
                for at in range(start, end if feature >= first_shared else start):  # a row's features must differ
                    feature = NONE if job.indices[unsigned(at)] == feature else feature
                value = where(feature != NONE, 1.0, 0.0)
            job.indices[unsigned(end)], job.values[unsigned(end)] = feature, value
            end += (value != 0) | (n < k.numbers)
        job.starts[i + 1] = end


@inline
def _code_of(cell: float) -> float:
    return cell + 0.0 if cell == cell else NO_CATEGORY  # the sum makes -0 into 0


@inline
def _slot_of(job: _Job, i: int, j: int, tried: int, mode: int) -> int:
    """A cell's slot, or NONE. In a trial, this many of the pool's slots count as taken by earlier cells."""
    k, plan, tally = job.layout, job.layout.plans[j], job.layout.tally[0]
    code, is_pooled, taken = _code_of(job.cells[i, j]), plan.slots == NONE, tally.categories + tried
    entry = k.table[unsigned(place_of(k.table, code, j + 1))]
    if entry.column:
        if mode != PREDICT and code != NO_CATEGORY and not plan.has_repeated:
            plan.has_repeated, tally.has_news = mode == LEARN, True
        return signed(entry.slot)
    if (mode == PREDICT and not plan.is_shared) or (plan.categories >= MOST_UNIQUE and not plan.has_repeated):
        return NONE
    if taken < tally.own_slots if is_pooled else plan.categories < plan.slots:
        slot, tally.has_news = tally.first_slot + taken if is_pooled else plan.first_slot + plan.categories, True
        if mode == LEARN:
            entry.code, entry.column, entry.slot = code, j + 1, slot
            plan.categories, tally.categories = plan.categories + 1, taken + 1
            if plan.categories == MOST_UNIQUE and not plan.has_repeated:
                _mark(k, i, j, signed(FIRST_UNIQUE))
        return slot
    if not plan.is_shared:
        plan.is_shared, tally.has_news = mode == LEARN, True
        if mode == LEARN:
            _mark(k, i, j, signed(FIRST_SHARED))
    if is_pooled:
        return tally.first_slot + tally.own_slots + signed(hashed(key_of(code, j + 1), tally.shared_slots))
    return plan.first_slot + signed(hashed(np.float64(code).view(np.uint64), plan.slots))


@inline
def _mark(k: Layout, i: int, j: int, what: int) -> None:
    if k.firsts[j, what] == NONE:
        k.firsts[j, what] = i


def bind(layout: Layout, cells: np.ndarray, rows: Rows) -> Callable[[int, int], int]:
    """`_encode_rows` for these arrays. Dense rows must have their slots at 0, and sparse ones room for every entry."""
    places = (rows.starts, rows.indices) if isinstance(rows, SparseRows) else _NO_PLACES
    return functools.partial(_kernel(), Bound(_Job(layout, cells, *places, rows.values.ravel())))


_NO_PLACES = np.empty(0, np.int64), np.empty(0, np.int32)


@functools.cache
def _kernel() -> Function:
    layout = Layout(Plan.new(), EarlyMean.new(), np.empty(0, ENTRY), Tally.new(), np.empty((1, 3), np.int64), False, 0, 0)
    in_any_order = np.empty((2, 4))[:, ::2]
    return specialise(_encode_rows, Bound(_Job(layout, in_any_order, *_NO_PLACES, np.empty(0))), 0, 0)
