"""Totals: the plain metric of all the rows of each slot, as a loss, with its variance if the rows are independent.

They are sums, so the order of the rows does not matter, and shards add up.
"""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Annotated, Any, NamedTuple, Self

import numpy as np

from oeuvre_fast._core.limits import LARGEST
from oeuvre_fast._core.records import Record, Records
from oeuvre_fast._inputs.columns import NO_INTEGERS, NOTHING
from oeuvre_fast._jit.cache import specialise
from oeuvre_fast._jit.compose import inline
from oeuvre_fast._jit.lanes import WIDTH, clip, fma, lanes, load_whole, maximum, minimum, store_whole, where, with_lane
from oeuvre_fast._jit.pointers import floats_at, unsigned
from oeuvre_fast.estimators._keyed import Pages, address_in, record_in
from oeuvre_fast.metrics._histograms import Contents, Histograms, ordered_integers
from oeuvre_fast.metrics._linearised import Groups, whole


class Plain(NamedTuple):
    """For each slot. `rows` is the number of equal, telling rows that would weigh as much."""

    estimate: np.ndarray
    variance: np.ndarray
    rows: np.ndarray


class Shards(NamedTuple):
    """How several scorecards' slots become a new one's. Their `slots`, one card after another, go to the `targets`."""

    slots: Sequence[np.ndarray]
    targets: np.ndarray
    is_current: np.ndarray  # for each of those, whether its card saw the end of the stream

    def records(self, tables: Sequence[Pages]) -> np.ndarray:
        return np.concatenate([table.joined()[slots] for table, slots in zip(tables, self.slots, strict=True)])

    def sum(self, values: np.ndarray) -> np.ndarray:
        totals = np.zeros((self.targets.max() + 1, *values.shape[1:]), values.dtype)
        np.add.at(totals, self.targets, values)
        return totals

    def greatest(self, values: np.ndarray) -> np.ndarray:
        """For each target, the place of its greatest value."""
        order = np.lexsort((values, self.targets))
        return order[np.cumsum(np.bincount(self.targets)) - 1]

    def add(self, target: Pages, tables: Sequence[Pages]) -> None:
        """For records that are nothing but sums."""
        sums = self.sum(self.records(tables).view(np.float64).reshape(len(self.targets), -1))
        target.restore("the sums", sums.view(target.new.dtype).ravel())


class Totals(ABC):
    """Where a method takes a slot, None stands for them all. `table` is all that it keeps."""

    table: Any

    @abstractmethod
    def take(self, groups: Groups, terms: np.ndarray, y: np.ndarray, weight: np.ndarray) -> None: ...

    @abstractmethod
    def read(self, slot: int | None) -> Plain: ...

    @abstractmethod
    def join(self, parts: Sequence[Self], shards: Shards) -> None:
        """Give a new one, which has its slots already, the rows of these."""


# Metrics that follow from the means of z = (1, the row's term, its label, that squared). The label is taken about the
# first one, so that an offset costs no digits.

_ONE, _TERM, _LABEL, _SQUARE = range(4)


class Moments(Record):
    has_origin: bool
    origin: float
    low: float = np.inf  # of the terms, where the labels are not needed
    high: float = -np.inf
    sums: Annotated[np.ndarray, float, WIDTH]  # of w z
    products: Annotated[np.ndarray, float, 4 * WIDTH]  # of w w z z', a row at a time


@inline
def _term_and_weight(terms: np.ndarray, weight: np.ndarray, i: int) -> tuple[float, float]:
    """A row whose term is NaN does not count."""
    counts = 1.0 * (terms[i] == terms[i])
    return where(counts, clip(terms[i], LARGEST), 0.0), counts * (weight[i] if len(weight) else 1.0)


def _add_terms(
    pages: np.ndarray, new: Records[Moments], groups: Groups, terms: np.ndarray, y: np.ndarray, weight: np.ndarray
) -> None:
    """`_add`, for a metric that does not need the labels."""
    for k in range(len(groups.slots)):
        s = record_in(pages, new, groups.slots[k])
        sums, p, low, high = s.sums, s.products, s.low, s.high
        mass, total, squares, mixed, square = sums[_ONE], sums[_TERM], p[_ONE], p[_TERM], p[WIDTH + _TERM]
        for i in range(unsigned(groups.starts[k]), unsigned(groups.starts[k + 1])):
            term, w = _term_and_weight(terms, weight, i)
            mass, total, low, high = mass + w, total + w * term, minimum(low, term), maximum(high, term)
            squares, mixed, square = fma(w, w, squares), fma(w, w * term, mixed), fma(w * term, w * term, square)
        sums[_ONE], sums[_TERM], s.low, s.high = mass, total, low, high
        p[_ONE], p[_TERM], p[WIDTH + _ONE], p[WIDTH + _TERM] = squares, mixed, mixed, square


def _add(
    pages: np.ndarray, new: Records[Moments], groups: Groups, terms: np.ndarray, y: np.ndarray, weight: np.ndarray
) -> None:
    for k in range(len(groups.slots)):
        s = record_in(pages, new, groups.slots[k])
        if not s.has_origin:
            s.has_origin, s.origin = True, y[groups.starts[k]]
        sums, origin, p = load_whole(s.sums, 0), s.origin, s.products
        p0, p1, p2, p3 = load_whole(p, 0), load_whole(p, WIDTH), load_whole(p, 2 * WIDTH), load_whole(p, 3 * WIDTH)
        for i in range(unsigned(groups.starts[k]), unsigned(groups.starts[k + 1])):
            (term, w), label = _term_and_weight(terms, weight, i), y[i] - origin
            z = w * with_lane(with_lane(with_lane(lanes(1.0), _TERM, term), _LABEL, label), _SQUARE, label * label)
            sums = sums + z
            p0, p1, p2, p3 = fma(w, z, p0), fma(w * term, z, p1), fma(w * label, z, p2), fma(w * label * label, z, p3)
        store_whole(s.sums, 0, sums)
        store_whole(p, 0, p0)
        store_whole(p, WIDTH, p1)
        store_whole(p, 2 * WIDTH, p2)
        store_whole(p, 3 * WIDTH, p3)


@functools.cache
def _adder(needs_labels: bool) -> Callable[..., None]:
    examples = NO_INTEGERS, Moments.new(), whole(0), NOTHING, NOTHING, NOTHING
    return specialise(_add if needs_labels else _add_terms, *examples)


class MeanTotals(Totals):
    """The loss is the ratio of two sums, each a mix of the entries of z. Its variance is by the delta method."""

    table: Pages
    needs_labels = False

    def __init__(self) -> None:
        self.table = Pages(Moments.new())

    def take(self, groups: Groups, terms: np.ndarray, y: np.ndarray, weight: np.ndarray) -> None:
        _adder(self.needs_labels)(self.table.addresses, self.table.new, groups, terms, y, weight)

    def _mixes(self, origin: np.ndarray, mean: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """That of the top and that of the bottom. `mean` is the mean label, about the origin."""
        return _mix(0, 1, 0, 0), _mix(1, 0, 0, 0)

    def read(self, slot: int | None) -> Plain:
        sums, products = self.table.field("sums", slot)[:, :4], _matrices(self.table.field("products", slot))
        top, bottom = self._mixes(self.table.field("origin", slot), sums[:, _LABEL] / sums[:, _ONE])
        divisor, rows = _mixed(bottom, sums), sums[:, _ONE] ** 2 / products[:, _ONE, _ONE]
        estimate = np.where(divisor > 0, _mixed(top, sums) / divisor, np.nan)
        residual = top - estimate[:, None] * bottom
        spread = _mixed(residual, _mixed(residual[:, None], products)).clip(min=0)
        return Plain(estimate, np.where(rows > 1, spread / divisor**2 * rows / (rows - 1), np.inf), rows)

    def join(self, parts: Sequence[Self], shards: Shards) -> None:
        records = shards.records([part.table for part in parts])
        new = records[shards.greatest(records["sums"][:, _ONE])]
        move, shift = np.tile(np.eye(4), (len(records), 1, 1)), records["origin"] - new["origin"][shards.targets]
        move[:, _LABEL, _ONE], move[:, _SQUARE, _ONE], move[:, _SQUARE, _LABEL] = shift, shift * shift, 2 * shift
        new["sums"][:, :4] = shards.sum(_mixed(move, records["sums"][:, None, :4]))
        with np.errstate(all="ignore"):
            products = shards.sum(move @ _matrices(records["products"]) @ move.mT)
        new["products"] = np.pad(products, [(0, 0), (0, 0), (0, WIDTH - 4)]).reshape(len(new), -1)
        new["low"] = records["low"][shards.greatest(-records["low"])]
        new["high"] = records["high"][shards.greatest(records["high"])]
        self.table.restore("the totals", new)


def _mix(*factors: np.ndarray | float) -> np.ndarray:
    return np.column_stack(np.broadcast_arrays(*factors))


def _mixed(factors: np.ndarray, values: np.ndarray) -> np.ndarray:
    """A value that is not used may have overflowed."""
    return np.where(factors != 0, factors * values, 0).sum(axis=-1)


def _matrices(products: np.ndarray) -> np.ndarray:
    return products.reshape(-1, 4, WIDTH)[:, :, :4]


class UnexplainedTotals(MeanTotals):
    """1 - R²: the squared errors over the labels' squared distances from their mean."""

    needs_labels = True

    def _mixes(self, origin: np.ndarray, mean: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return _mix(0, 1, 0, 0), _mix(mean * mean, 0, -2 * mean, 1)


class LabelRatioTotals(MeanTotals):
    """The labels over the predictions."""

    needs_labels = True

    def _mixes(self, origin: np.ndarray, mean: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return _mix(origin, 0, 1, 0), _mix(0, 1, 0, 0)


# Metrics of the order of the scores.


def _dot(a: np.ndarray, b: np.ndarray) -> float:
    """`@` would wake the threads of BLAS, which then spin on every core."""
    return np.einsum("i,i", a, b)


class RankingTotals(Totals):
    """1 - AUC, with DeLong's variance."""

    table: Histograms
    needs_negatives = True

    def __init__(self) -> None:
        self.table = Histograms()

    def take(self, groups: Groups, terms: np.ndarray, y: np.ndarray, weight: np.ndarray) -> None:
        self.table.take(groups, ordered_integers(terms), y, weight)

    def read(self, slot: int | None) -> Plain:
        slots = range(len(self.table)) if slot is None else [slot]
        return Plain(*np.array([self._read_one(self.table[slot]) for slot in slots]).T)

    def _read_one(self, contents: Contents) -> tuple[float, float, float]:
        negatives, positives = weights = np.ascontiguousarray(contents.weights.T)
        masses = weights.sum(axis=1)
        if not masses[1] or (self.needs_negatives and not masses[0]):
            return np.nan, np.nan, np.nan
        value, influences = self._metric(negatives, positives, masses)
        parts = zip(contents.squares, masses, weights, influences, strict=True)
        variance = sum(square / mass * _dot(own, one * one) for square, mass, own, one in parts if mass)
        return 1 - value, variance, np.nanmin(masses * masses / contents.squares)

    def _metric(self, negatives: np.ndarray, positives: np.ndarray, masses: np.ndarray) -> tuple[float, list]:
        """Its value, and how far a unit of weight would move it, for either class in each cell."""
        below = (negatives.cumsum() - negatives / 2) / masses[0]
        above = 1 - (positives.cumsum() - positives / 2) / masses[1]
        value = _dot(positives, below) / masses[1]
        return value, [(above - value) / masses[0], (below - value) / masses[1]]

    def join(self, parts: Sequence[Self], shards: Shards) -> None:
        sources = [(part.table, slot) for part, slots in zip(parts, shards.slots, strict=True) for slot in slots]
        order = np.argsort(shards.targets, kind="stable")
        for target, places in enumerate(np.split(order, np.cumsum(np.bincount(shards.targets))[:-1])):
            self.table.fill(target, [table[slot] for table, slot in map(sources.__getitem__, places)])


class PrecisionTotals(RankingTotals):
    """1 - average precision."""

    needs_negatives = False

    def _metric(self, negatives: np.ndarray, positives: np.ndarray, masses: np.ndarray) -> tuple[float, list]:
        hits, flagged = (cells[::-1].cumsum()[::-1] for cells in (positives, negatives + positives))
        precision, shares = hits / flagged, positives / masses[1]
        value, pull = _dot(shares, precision), shares / flagged  # a row moves the precision at every lower score
        return value, [
            -(pull * precision).cumsum(),
            (precision - value) / masses[1] + (pull * (1 - precision)).cumsum(),
        ]


# Macro averages. For each class, the sums of the weights and of their squares, among its hits, the rows where it is
# true, and those where it is predicted.


def _count(
    pages: np.ndarray, classes: int, groups: Groups, predicted: np.ndarray, y: np.ndarray, weight: np.ndarray
) -> None:
    for k in range(len(groups.slots)):
        sums = floats_at(address_in(pages, groups.slots[k], 6 * classes * y.itemsize), 6 * classes)
        for i in range(groups.starts[k], groups.starts[k + 1]):
            true, said, w = 6 * int(y[i]), 6 * int(predicted[i]), weight[i] if len(weight) else 1.0
            for at, part in (true, w * (true == said)), (true + 2, w), (said + 4, w):
                sums[at] += part
                sums[at + 1] += part * part


@functools.cache
def _counter() -> Callable[..., None]:
    return specialise(_count, NO_INTEGERS, 0, whole(0), NOTHING, NOTHING, NOTHING)


class MacroTotals(Totals):
    """1 less the mean of hits over size, among the classes that have been true or predicted."""

    table: Pages

    def __init__(self, classes: int, if_true: float) -> None:
        self.table, self._classes = Pages(np.zeros(1, [("sums", float, (classes, 3, 2))])), classes
        self._shares = if_true, 1 - if_true

    def take(self, groups: Groups, terms: np.ndarray, y: np.ndarray, weight: np.ndarray) -> None:
        """This comes first, so it guards every kernel of a macro average."""
        if not (min(terms.min(), y.min()) >= 0 and max(terms.max(), y.max()) < self._classes):
            raise ValueError(f"a label or a prediction is none of the scorecard's {self._classes} classes")
        _counter()(self.table.addresses, self._classes, groups, terms, y, weight)

    def read(self, slot: int | None) -> Plain:
        (hits, true, said), (hits2, true2, said2) = self.table.field("sums", slot).transpose(3, 2, 0, 1)
        (a, b), classes = self._shares, (true + said > 0).sum(axis=1)
        per_size = np.where(a * true + b * said > 0, 1 / (a * true + b * said), 0)
        figures = hits * per_size
        # A mistake lowers two classes' F1 together. This bound on that is exact where it lowers them equally.
        spread = hits2 * (1 - figures) ** 2 + figures**2 * (a * (true2 - hits2) + b * (said2 - hits2))
        variance, scarcity = ((x * per_size**2).sum(axis=1) / classes**2 for x in (spread, a * true2 + b * said2))
        return Plain(1 - figures.sum(axis=1) / classes, variance, 1 / scarcity)

    def join(self, parts: Sequence[Self], shards: Shards) -> None:
        shards.add(self.table, [part.table for part in parts])
