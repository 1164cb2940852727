"""Average precision as a mean, about a histogram of the earlier scores whose edges move to where they matter.

With p the precision at an edge, q the share of positives that stand for that edge, and S the share of all rows at or
above it, the histogram's average precision is A = sum(q p). A row with the label y gives

    A + y (the precision at its score - A) / (the share of positives) + sum(q (y - p) / S)

where the sum is over the edges at or below its score. Its expectation is the current average precision, but for an
error of second order in that of the histogram. A positive on an edge stands for that edge, so ties count as they do in
scikit-learn. Any other stands for the two beside it, by halves. `reference.precision_losses` is the same method.

Between edges the precision is taken to be straight, which leaves A about 0.0002 low for a good model.
"""

from typing import Annotated, TypeAlias

import numpy as np

from oeuvre_fast._core.records import Record, Records
from oeuvre_fast._jit.compose import inline
from oeuvre_fast._jit.lanes import WIDTH, Lanes, clip, lane_numbers, lanes, load_whole, maximum, store_whole, total
from oeuvre_fast._jit.pointers import rarely, signed
from oeuvre_fast.estimators._keyed import record_in
from oeuvre_fast.metrics._forgetting import Drift, PerLane, has_shifted, kept_share
from oeuvre_fast.metrics._linearised import Groups

# These were chosen on simulated streams.
BINS = 48  # in whole lanes
STALE = 1 + 1 / 16  # the tables are made again once the rows or the positives have grown by this factor
COARSE = 1.5  # a bin is split if it is this many times as coarse as the finest pair of bins
EVENNESS = 0.25  # the least movement that a bin is charged for its rows, so that none holds most of them
FADING = 7  # a row's weight in the histogram falls as this power of the stream's length

ON, ABOVE = range(2)  # where in its bin a score lies: on the edge, or between that and the next higher one
PerBin: TypeAlias = Annotated[np.ndarray, float, BINS]


class Histogram(Record):
    """The edges fall. The last is always -inf, as are those that are not in use."""

    rows: float
    positives: float
    held: float  # how many positives are left after fading
    squares: float  # of their weights
    edges: PerBin
    weights: Annotated[np.ndarray, float, BINS, 2, 2]  # by bin, by ON or ABOVE, and by label
    # The tables, from the histogram as it was after so many rows and positives.
    tabled_rows: float
    tabled_positives: float
    mass: float
    average: float
    per_share: float  # one over the share of positives
    precisions: PerBin
    effects: Annotated[np.ndarray, float, BINS, 2]  # sum(q (y - p) / S), by bin and label
    is_coarse: PerBin
    spare: int  # the edge that would be missed least
    mean_distances: PerLane


class Precision(Record):
    """All zeros is the starting state."""

    rows: float
    positives: float
    drift: Drift  # of the `_distances`
    histogram: Histogram


@inline
def _clear(h: Histogram) -> None:
    h.rows = h.positives = h.held = h.squares = h.tabled_rows = h.tabled_positives = 0.0
    h.average, h.spare = np.nan, 0
    for j in range(BINS):
        h.edges[j], h.is_coarse[j] = -np.inf, True
        for place in range(2):
            h.weights[j, place, 0] = h.weights[j, place, 1] = 0.0


@inline
def _bin_of(h: Histogram, score: float) -> int:
    higher = lanes(0.0)
    for j in range(0, BINS, WIDTH):
        higher += load_whole(h.edges, j) > score
    return signed(total(higher))


@inline
def _hits(h: Histogram, j: int) -> float:
    return h.weights[j, ON, 1] + h.weights[j, ABOVE, 1]


@inline
def _size(h: Histogram, j: int) -> float:
    return h.weights[j, ON, 0] + h.weights[j, ABOVE, 0] + _hits(h, j)


# Moving the edges.


@inline
def _coarseness(hits: float, size: float, found: float, reached: float, least: float) -> float:
    """A bin's positives, times how far the precision could move within it. One with none may yet get some.

    `found` and `reached` are the hits and the size of this bin and all those above it.
    """
    before = (found - hits + least) / (reached - size + 2 * least)  # the precision above it
    movement = hits * (1 - before) + (size - hits) * before + EVENNESS * size
    return (hits + least) * movement / (reached + least)


@inline
def _choose_edges(h: Histogram, least: float) -> None:
    finest, found, reached = np.inf, _hits(h, 0), _size(h, 0)
    for j in range(1, BINS):
        found, reached = found + _hits(h, j), reached + _size(h, j)
        joined = _coarseness(_hits(h, j - 1) + _hits(h, j), _size(h, j - 1) + _size(h, j), found, reached, least)
        if joined < finest:
            finest, h.spare = joined, j - 1
    found = reached = 0.0
    for j in range(BINS):
        found, reached = found + _hits(h, j), reached + _size(h, j)
        h.is_coarse[j] = _coarseness(_hits(h, j), _size(h, j), found, reached, least) >= COARSE * finest


@inline
def _move_spare_edge(h: Histogram, j: int, score: float) -> int:
    """Join the two bins at the spare edge, split bin j in halves at this score, and return the upper half."""
    weights, spare = h.weights, h.spare
    for label in range(2):
        weights[spare + 1, ABOVE, label] += weights[spare, ON, label] + weights[spare, ABOVE, label]
    j, step = (j - 1, 1) if j > spare else (j, -1)
    for k in range(spare, j, step):
        h.edges[k] = h.edges[k + step]
        for place in range(2):
            weights[k, place, 0], weights[k, place, 1] = weights[k + step, place, 0], weights[k + step, place, 1]
    h.edges[j] = score
    for label in range(2):
        weights[j + 1, ABOVE, label] /= 2
        weights[j, ON, label], weights[j, ABOVE, label] = 0.0, weights[j + 1, ABOVE, label]
    return j


# The tables, and the losses that are read from them.


@inline
def _distances(j: int) -> Lanes:
    """From a bin to eight others. Between them, they show a change of level or of spread."""
    return abs(lane_numbers() / WIDTH - j / BINS)


@inline
def _fade(h: Histogram) -> float:
    """Return the weight of the positives."""
    kept = kept_share((h.tabled_rows / h.rows) ** FADING, h.held)
    h.held, h.squares = kept * h.held, kept * kept * h.squares
    mass, positive, distances = 0.0, 0.0, lanes(0.0)
    for j in range(BINS):
        for place in range(2):
            for label in range(2):
                h.weights[j, place, label] *= kept
        mass, positive, distances = mass + _size(h, j), positive + _hits(h, j), distances + _size(h, j) * _distances(j)
    h.mass = mass
    store_whole(h.mean_distances, 0, distances / mass)
    return positive


@inline
def _make_tables(h: Histogram) -> None:
    positive = _fade(h)
    h.tabled_rows, h.tabled_positives = h.rows, h.positives
    _choose_edges(h, maximum(positive, h.mass / h.rows) / BINS)
    if not h.positives:
        return
    # A positive counts itself. That cancels most of the second-order error, and tames the loss where rows are few.
    itself = h.squares / positive
    average = hits = reached = 0.0
    for j in range(BINS):
        hits, reached = hits + _hits(h, j), reached + _size(h, j)
        upper = h.weights[j, ABOVE, 1] * (0.5 if j else 1.0)
        lower = h.weights[j + 1, ABOVE, 1] * 0.5 if j + 1 < BINS else 0.0
        share, precision = (h.weights[j, ON, 1] + upper + lower) / positive, hits / reached if reached else 0.0
        average, h.precisions[j] = average + share * precision, (hits + itself) / (reached + itself)
        pull = share * (h.mass + itself) / (reached + itself)
        h.effects[j, 0], h.effects[j, 1] = -pull * precision, pull * (1 - precision)
    h.average, h.per_share = average, (h.mass + itself) / (positive + itself)
    for j in range(BINS - 1, 0, -1):
        for label in range(2):
            h.effects[j - 1, label] += h.effects[j, label]


@inline
def _loss(h: Histogram, j: int, score: float, label: int, w: float) -> float:
    precision = (h.precisions[j] + h.precisions[max(0, j - (score != h.edges[j]))]) / 2
    change = h.effects[j, label] + label * (precision - h.average) * h.per_share
    return 1 - h.average - clip(change, 1 + h.mass / w)  # no row can move an average precision by more than 1


@inline
def _add(h: Histogram, j: int, score: float, label: int, w: float) -> None:
    splits = h.is_coarse[j] > 0 and score != h.edges[j]
    if rarely(splits):
        j = _move_spare_edge(h, j, score)
    h.weights[j, ON if score == h.edges[j] else ABOVE, label] += w
    h.rows, h.positives = h.rows + 1, h.positives + label
    h.held, h.squares = h.held + label, h.squares + label * w * w
    if rarely(splits or h.rows > STALE * h.tabled_rows or h.positives > STALE * h.tabled_positives):
        _make_tables(h)


def to_precision_losses(
    pages: np.ndarray, new: Records[Precision], groups: Groups, pairs: np.ndarray, y: np.ndarray, weight: np.ndarray
) -> None:
    """Replace the current and the previous scores in `pairs`. The losses are NaN until the histogram has a positive."""
    for k in range(len(groups.slots)):
        s = record_in(pages, new, groups.slots[k])
        h = s.histogram
        if not s.rows:
            _clear(h)
        for i in range(groups.starts[k], groups.starts[k + 1]):
            current, previous, label = pairs[0, i], pairs[1, i], signed(y[i] > 0)
            j, w = _bin_of(h, current), weight[i] if len(weight) else 1.0
            pairs[0, i] = pairs[1, i] = _loss(h, j, current, label, w)
            if previous != current:
                pairs[1, i] = _loss(h, _bin_of(h, previous), previous, label, w)
            s.rows, s.positives = s.rows + 1, s.positives + label
            if h.rows and has_shifted(s.drift, _distances(j) - load_whole(h.mean_distances, 0), w):
                _clear(h)
            else:
                _add(h, j, current, label, w)
