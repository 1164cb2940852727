"""Macro precision, recall and F1 as means, about each class's counts of the earlier rows.

A class's figure is its hits over its size, which counts the rows where it is true, those where it is predicted, or half
of each. With M the mean of the figures, a row gives M plus the change that it makes to M, times the number of rows.
While nothing is forgotten, the mean of those is exactly scikit-learn's value. `reference.macro_losses` is the same.
"""

import numpy as np

from oeuvre_fast._core.records import Record, Records
from oeuvre_fast._jit.compose import inline
from oeuvre_fast._jit.lanes import WIDTH, lane_numbers, lanes, load_whole, maximum, minimum, store_whole
from oeuvre_fast._jit.pointers import rarely, record_at
from oeuvre_fast.estimators._keyed import address_in
from oeuvre_fast.metrics._forgetting import Drift, PerLane, has_shifted, kept_share
from oeuvre_fast.metrics._linearised import Groups

# These were chosen on simulated streams.
FADING = 2  # a row's weight in the counts falls as this power of the stream's length
SILENCE = 8.0  # times its longest gap between hits, after which a class is taken to have no more
FIRST_HITS = 16.0  # that only show those gaps


class Macro(Record):
    if_true: float  # what a row adds to the size of its true class. Its predicted class gets the rest of 1
    seen: float  # how many classes have been true or predicted
    total: float  # of their figures
    mass: float  # of the rows since the last shift
    masses: PerLane  # the same by predicted class, or for recall by true class. Every eighth class shares a lane
    drift: Drift  # of their shares


class Counts(Record):
    """Of one class. All zeros is the starting state."""

    seen: float  # rows in which it was true or predicted
    figure: float
    # These four fade together.
    held: float  # how many rows are in its size
    hits: float
    size: float
    span: float  # the weight of all the rows among which those came
    last: float  # the `mass` at its last row
    last_hit: float
    longest_gap: float


_MACRO = Macro.new()


def new_summary(classes: int, if_true: float) -> np.ndarray:
    """A slot's starting record, in an array of one. `if_true` is 0 for precision, 1 for recall, and 0.5 for F1."""
    new = np.zeros(1, [("macro", Macro.dtype), ("classes", Counts.dtype, (classes,))])
    new["macro"]["if_true"] = if_true
    return new


@inline
def _forget(c: Counts, mass: float) -> None:
    """The figure stands until the class's next row."""
    c.held = c.hits = c.size = c.span = 0.0
    c.seen, c.last, c.last_hit = minimum(c.seen, 1.0), mass, mass


@inline
def _count(s: Macro, c: Counts, hit: float, size: float, w: float) -> float:
    """Add a row to a class. Return the change in its figure, times the weight of the rows that this rests on."""
    gap = s.mass - c.last_hit
    if hit:
        c.last_hit, c.longest_gap = s.mass, maximum(c.longest_gap, gap)
    elif rarely(gap > SILENCE * c.longest_gap and c.held * c.figure >= FIRST_HITS):
        _forget(c, s.mass)  # or one that is never predicted again would keep its precision for ever
    kept = kept_share((c.last / s.mass) ** FADING, c.held)
    c.held, c.span = kept * c.held + (size > 0), kept * c.span + (s.mass - c.last)
    c.hits, c.size = kept * c.hits + w * hit, kept * c.size + w * size
    figure = c.hits / c.size if c.size else 0.0
    change = figure - c.figure
    c.seen, c.last, c.figure, s.total = c.seen + 1, s.mass, figure, s.total + change
    return change * c.span


@inline
def _loss(s: Macro, true: Counts, predicted: Counts, is_hit: bool, w: float) -> float:
    mean, newcomers = s.total / maximum(s.seen, 1.0), (true.seen == 0) + (predicted.seen == 0 and not is_hit)
    s.mass, s.seen = s.mass + w, s.seen + newcomers
    if is_hit:
        change = _count(s, true, 1.0, 1.0, w)
    else:
        change = _count(s, true, 0.0, s.if_true, w) + _count(s, predicted, 0.0, 1 - s.if_true, w)
    return 1 - mean - (change - newcomers * mean * s.mass) / (s.seen * w)


@inline
def _have_shares_shifted(s: Macro, number: int, w: float) -> bool:
    is_own = abs(lane_numbers() - number % WIDTH) < 1
    masses = load_whole(s.masses, 0) + w * is_own
    store_whole(s.masses, 0, masses)
    return has_shifted(s.drift, is_own - masses * (1 / s.mass), w)


def to_macro_losses(
    pages: np.ndarray, new: Records[Counts], groups: Groups, pairs: np.ndarray, y: np.ndarray, weight: np.ndarray
) -> None:
    """Replace the predicted class numbers in `pairs`. Nothing checks that they, or those in `y`, are within range.

    `new` is only the "classes" of the starting record, so that the kernel compiles once for any number of them.
    """
    step = new.itemsize
    for k in range(len(groups.slots)):
        start = address_in(pages, groups.slots[k], _MACRO.itemsize + len(new) * step)
        s, first = record_at(start, _MACRO), start + _MACRO.itemsize
        for i in range(groups.starts[k], groups.starts[k + 1]):
            true, predicted, w = int(y[i]), int(pairs[0, i]), weight[i] if len(weight) else 1.0
            of_true, of_predicted = record_at(first + true * step, new), record_at(first + predicted * step, new)
            pairs[0, i] = pairs[1, i] = _loss(s, of_true, of_predicted, true == predicted, w)
            if _have_shares_shifted(s, true if s.if_true == 1 else predicted, w):
                s.mass = 0.0
                store_whole(s.masses, 0, lanes(0.0))
                for j in range(len(new)):
                    _forget(record_at(first + j * step, new), 0.0)
