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
from oeuvre_fast._jit.pointers import prefetch, rarely, signed, unsigned
from oeuvre_fast.encoding._gaps import MEAN_OF, EarlyMean, filled, take_in
from oeuvre_fast.encoding._hashing import TEXT_CODES
from oeuvre_fast.encoding._slots import ENTRY, NO_CATEGORY, hashed, home, key_of, place_of

# Rows to predict change nothing. Nor does a trial, of one row: it is written as it would be learnt.
PREDICT, TRY, LEARN = range(3)
FIRST_GAP, FIRST_SHARED, FIRST_UNIQUE = range(3)  # the things that the user may be told of a column

MOST_UNIQUE = 50_000  # a column whose first so many values all differ takes no more slots, until one of them repeats
NONE = -1
_AHEAD = 2  # rows, whose entries are on their way from memory


class Plan(Record):
    """The features of a column."""

    value: int = NONE  # the feature of its number, which a sine and a cosine follow for each of its `cycles`
    cycles: int
    periods: Annotated[np.ndarray, float, 3]
    flag: int = NONE  # the feature that marks a gap
    slots: int  # how many it has to itself, from `first_slot`; NONE if it draws on the pool
    first_slot: int
    categories: int  # that have a slot
    is_shared: bool  # whether others have had to share. Until then, a category with no slot has never been learnt
    has_repeated: bool


class Tally(Record):
    categories: int  # in the table
    room: int  # the kernel stops at a row that finds more than this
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
    leading: int  # the features that a row has at their own places: all of a dense one's, or an indexed one's numbers


class _Job(NamedTuple):
    layout: Layout
    cells: np.ndarray
    starts: np.ndarray  # these two are empty for dense rows
    indices: np.ndarray
    values: np.ndarray


def _encode_rows(bound: Bound[_Job], first: int, mode: int) -> int:
    """Write the rows from `first` on, and return the one reached, which is short of the end if the table must grow."""
    job = unbind(bound)
    k, cells, tally = job.layout, job.cells, job.layout.tally[0]
    tally.has_news = False
    for i in range(first, len(cells)):
        if rarely(tally.categories > tally.room) and mode != PREDICT:
            return i
        start, taken = job.starts[i] if k.is_sparse else i * k.leading, tally.categories
        end = start + k.leading
        for j in range(len(k.plans)):
            plan, cell = k.plans[j], cells[unsigned(i), unsigned(j)]
            if plan.value != NONE:
                end = _put_number(job, i, j, cell if cell < TEXT_CODES else math.nan, start, end, mode)
            if plan.slots and (plan.value == NONE or cell >= TEXT_CODES):
                later = cells[unsigned(min(i + _AHEAD, len(cells) - 1)), unsigned(j)]
                prefetch(k.table, home(k.table, key_of(later, j + 1)))
                code = cell + 0.0 if cell == cell else NO_CATEGORY  # the sum makes -0 into 0
                entry = k.table[unsigned(place_of(k.table, code, j + 1))]
                if rarely(not entry.column):
                    slot, taken = _new_slot(job, i, j, entry, code, (start, end), taken, mode)
                else:
                    slot = signed(entry.slot)
                    if rarely(not plan.has_repeated) and mode != PREDICT and cell == cell:
                        plan.has_repeated, tally.has_news = mode == LEARN, True
                if slot != NONE:
                    end = _put(job, slot, 1.0, start, end)
        if k.is_sparse:
            job.starts[i + 1] = end
    return len(cells)


@inline
def _put(job: _Job, feature: int, value: float, start: int, end: int) -> int:
    """Set a feature of the row whose entries lie from `start` to `end`, and return its new end."""
    is_added = feature >= job.layout.leading
    at = unsigned(end if is_added else start + feature)
    job.values[at] = value
    if job.layout.is_sparse:
        job.indices[at] = feature
    return end + (is_added and value != 0)


@inline
def _put_number(job: _Job, i: int, j: int, value: float, start: int, end: int, mode: int) -> int:
    plan, mean = job.layout.plans[j], job.layout.means[j]
    end = _put(job, plan.value, filled(mean, value), start, end)
    for c in range(plan.cycles):
        angle = value % plan.periods[c] * (2 * math.pi / plan.periods[c])
        end = _put(job, plan.value + 2 * c + 1, math.sin(angle) if value == value else 0.0, start, end)
        end = _put(job, plan.value + 2 * c + 2, math.cos(angle) if value == value else 0.0, start, end)
    if plan.flag != NONE:
        end = _put(job, plan.flag, 1.0 if value != value else 0.0, start, end)
    elif rarely(value != value):
        _mark(job.layout, i, j, FIRST_GAP)
    if rarely(mean.count < MEAN_OF) and mode != PREDICT and (value == value or not (mean.count or mean.shifted)):
        job.layout.tally[0].has_news = True
        if mode == LEARN:
            take_in(mean, value)
    return end


@inline
def _new_slot(
    job: _Job, i: int, j: int, entry: np.record, code: float, span: tuple[int, int], taken: int, mode: int
) -> tuple[int, int]:
    """The slot of a category that has no entry, or NONE; and the count of categories, if it is to get one."""
    k, plan, tally = job.layout, job.layout.plans[j], job.layout.tally[0]
    is_pooled = plan.slots == NONE
    if (mode == PREDICT and not plan.is_shared) or (
        is_pooled and plan.categories >= MOST_UNIQUE and not plan.has_repeated
    ):
        return NONE, taken
    if taken < tally.own_slots if is_pooled else plan.categories < plan.slots:
        slot, tally.has_news = tally.first_slot + taken if is_pooled else plan.first_slot + plan.categories, True
        if mode == LEARN:
            entry.code, entry.column, entry.slot = code, j + 1, slot
            plan.categories, tally.categories = plan.categories + 1, taken + 1
            if is_pooled and plan.categories == MOST_UNIQUE and not plan.has_repeated:
                _mark(k, i, j, FIRST_UNIQUE)
        return slot, taken + 1
    if not plan.is_shared:
        plan.is_shared, tally.has_news = mode == LEARN, True
        if mode == LEARN:
            _mark(k, i, j, FIRST_SHARED)
    if not is_pooled:
        return plan.first_slot + signed(hashed(np.float64(code).view(np.uint64), plan.slots)), taken
    slot = tally.first_slot + tally.own_slots + signed(hashed(key_of(code, j + 1), tally.shared_slots))
    for at in range(span[0] + k.leading, span[1]):  # a row's features must differ
        slot = NONE if job.indices[unsigned(at)] == slot else slot
    return slot, taken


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
    layout = Layout(Plan.new(), EarlyMean.new(), np.empty(0, ENTRY), Tally.new(), np.empty((1, 3), np.int64), False, 0)
    in_any_order = np.empty((2, 4))[:, ::2]
    return specialise(_encode_rows, Bound(_Job(layout, in_any_order, *_NO_PLACES, np.empty(0))), 0, 0)
