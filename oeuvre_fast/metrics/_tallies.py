"""Tallies: what one metric keeps of each segment, and the estimate of its loss that follows."""

import functools
from collections.abc import Callable
from typing import Annotated, ClassVar, NamedTuple

import numpy as np

from oeuvre_fast._core.limits import LARGEST
from oeuvre_fast._core.records import Record
from oeuvre_fast._inputs.columns import NOTHING
from oeuvre_fast._jit.cache import specialise
from oeuvre_fast._jit.pointers import call, part
from oeuvre_fast.estimators import _blend_kernel as blend
from oeuvre_fast.estimators import _huge as huge
from oeuvre_fast.estimators._engine import EstimatorEngine
from oeuvre_fast.estimators._intervals import more_above
from oeuvre_fast.estimators._keyed import Pages, address_in
from oeuvre_fast.kernels._feed import ESTIMATE, LEDGER_SIZE, STEPS, TILE, Outlet, Sink, Skips, make_sinks, outlet_to
from oeuvre_fast.metrics._linearised import Groups, Ranking, Ratio, to_label_ratio, to_ranking_losses, to_unexplained

WHOLE = 0  # the slot of all the rows together; each segment has one of those that follow

_WANDERING = 0.1  # this share of the variance that `Oeuvre` would have, by simulation
_INTEGERS, _TABLE = np.empty(0, np.int64), np.empty((2, 2))  # examples, for which kernels are compiled


def whole(rows: int) -> Groups:
    return Groups(np.array([WHOLE]), np.array([0, rows]))


def whole_and_segments(slots: np.ndarray) -> tuple[Groups, np.ndarray]:
    """The groups, and the row at each of their places: first all the rows in order, and then each segment's."""
    counts = np.bincount(slots)
    counts[WHOLE] = len(slots)
    used, order = np.flatnonzero(counts), np.arange(2 * len(slots))
    order[len(slots) :] = slots.astype(np.min_scalar_type(len(counts))).argsort(kind="stable")  # small ones by radix
    return Groups(used, np.append(0, np.cumsum(counts)[used])), order


class Blend(Record):
    """The arrays of a `BlendedOeuvre`, in one record."""

    state: blend.BlendState
    ledger: Annotated[np.ndarray, float, LEDGER_SIZE]
    skips: Skips


_STATE, _LEDGER, _SKIPS = (Blend.dtype.fields[name][1] for name in ("state", "ledger", "skips"))  # type: ignore[index]
_SIZE = Blend.dtype.itemsize
_ENGINE = EstimatorEngine(blend.update, blend.BlendState.new(), columns=blend.COLUMNS)


def _feed(
    sink: Sink,
    outlet: Outlet,
    tile: np.ndarray,
    pages: np.ndarray,
    groups: Groups,
    pairs: np.ndarray,
    weight: np.ndarray,
) -> None:
    """Point the sink at each group's blend in turn, so that weights are treated as for any estimator."""
    slots, starts = groups
    for k in range(len(slots)):
        record = address_in(pages, slots[k], _SIZE)
        sink.state, sink.ledger, sink.skips = record + _STATE, record + _LEDGER, record + _SKIPS
        for first in range(starts[k], starts[k + 1], TILE):
            n = 0
            for i in range(first, min(first + TILE, starts[k + 1])):
                tile[0, n], tile[1, n], tile[2, n] = pairs[0, i], pairs[1, i], weight[i] if len(weight) else 1.0
                n += pairs[0, i] == pairs[0, i]  # a row whose loss is NaN does not count
            weights = part(tile, 2 * TILE, n if len(weight) else 0)
            call(outlet.feed, (outlet.sinks, part(tile, 0, n), part(tile, TILE, n), weights))


@functools.cache
def _feeder() -> Callable[..., None]:
    return specialise(_feed, Sink.new()[0], Outlet(0, 0), _TABLE, _INTEGERS, whole(0), _TABLE, NOTHING)


class Belief(NamedTuple):
    """For each slot, of the metric as a loss. The estimate is NaN where there is none yet.

    Attributes:
        scarcity: For a loss from 0 to 1, one over the number of telling rows that the estimate rests on.
        unseen: For any other, what one more large loss would add to the estimate, if that is known.
        more_above: What the upper bound adds to the variance.
    """

    estimate: np.ndarray
    variance: np.ndarray
    scarcity: np.ndarray | None = None
    unseen: np.ndarray | float = 0.0
    more_above: np.ndarray | float = 0.0


class Means:
    """A blend for each slot. Where a method takes a slot, None stands for them all.

    Attributes:
        tables: All that it keeps, by the names under which a scorecard saves them.
    """

    records: ClassVar[dict[str, type[Record]]] = {"blends": Blend}
    takes_previous: ClassVar[bool] = True
    pools: ClassVar[bool] = True  # whether equal segments have the value of all the rows together
    tells_of_huge_losses: ClassVar[bool] = True
    least: ClassVar[float] = 0.0  # the range of the true loss
    most: ClassVar[float] = np.inf

    def __init__(self) -> None:
        self.tables = {name: Pages(record.new()) for name, record in self.records.items()}
        self.blends = self.tables["blends"]

    @functools.cached_property
    def _feed_blends(self) -> Callable[..., None]:
        """It is made only once there are rows, since that loads the kernels."""
        self._sinks = make_sinks(1, -LARGEST, LARGEST)  # the outlet has only their address
        sink = self._sinks.value.table[0]
        sink["kernel"], sink["columns"], sink["takes"] = _ENGINE.address, _ENGINE.columns, _ENGINE.takes
        return functools.partial(_feeder(), sink, outlet_to(self._sinks), np.empty((3, TILE)))

    def take(self, groups: Groups, pairs: np.ndarray, y: np.ndarray, weight: np.ndarray) -> None:
        """`pairs` has each row's term under the current and the previous model, and is left with its two losses.

        Those are NaN if the row does not count. `weight` is empty, or above 0.
        """
        np.clip(pairs, -LARGEST, LARGEST, out=pairs)
        self._feed_blends(self.blends.addresses, groups, pairs, weight)

    def read(self, slot: int | None) -> Belief:
        ledgers = self.blends.field("ledger", slot)
        columns = np.where(ledgers[:, STEPS] > 0, ledgers.T[ESTIMATE:], np.nan)
        more = more_above(columns, blend.MORE_ABOVE)
        return Belief(columns[blend.ESTIMATE], columns[blend.VARIANCE], more_above=more)

    def variance_if_equal(self) -> np.ndarray:
        """A small segment may show far less noise than it has. An equal one would have that of all the rows."""
        s, information = self.blends.at(WHOLE)["state"][0], self._information()
        return s["last_b2"] * max(1, s["runs"]["inflation"]) / s["steps"] * information[WHOLE] / information

    def _information(self) -> np.ndarray:
        """What that variance is inversely proportional to."""
        return self.blends.field("state.steps")

    def warn_of_huge_losses(self) -> None:
        """Once, if any has been set aside."""
        if self.tells_of_huge_losses and (of_all_rows := self.blends.at(WHOLE)[0]["state"]["huge"])["found"] > 0:
            huge.warn_once(of_all_rows)


class SignedMeans(Means):
    least = -np.inf


class Proportions(Means):
    most = 1.0
    takes_previous = False  # a single update seldom changes a row's predicted label
    tells_of_huge_losses = False  # an outcome is 0 or 1, and only its weight can be huge

    def read(self, slot: int | None) -> Belief:
        belief, scarcity = super().read(slot), self.blends.field("state.scarcity", slot)
        estimate = belief.estimate.clip(0, 1)
        variance = np.where(belief.variance < np.inf, belief.variance, scarcity * estimate * (1 - estimate))
        return Belief(estimate, variance, scarcity, more_above=belief.more_above)


class ClassLosses(Means):
    """A confident mistake costs about 1 or more, and a few rows may well have none."""

    def read(self, slot: int | None) -> Belief:
        return super().read(slot)._replace(unseen=1 / self.blends.field("state.steps", slot))


class Linearised(Means):
    """For a metric that is no mean. `to_losses` makes it one, about summaries of the earlier rows."""

    to_losses: ClassVar[Callable[..., None]]
    tells_of_huge_losses = False  # they are made up, so their sizes would mean nothing to the user

    def take(self, groups: Groups, pairs: np.ndarray, y: np.ndarray, weight: np.ndarray) -> None:
        summaries = self.tables["summaries"]
        kernel = _kernel(type(self).to_losses, summaries.new.dtype)
        kernel(summaries.addresses, summaries.new, groups, pairs, y, weight)
        super().take(groups, pairs, y, weight)


@functools.cache
def _kernel(function: Callable[..., None], summary: np.dtype) -> Callable[..., None]:
    return specialise(function, _INTEGERS, np.zeros(1, summary), whole(0), _TABLE, NOTHING, NOTHING)


class Rankings(Linearised):
    records, to_losses = Means.records | {"summaries": Ranking}, to_ranking_losses
    pools, most = False, 1.0

    def read(self, slot: int | None) -> Belief:
        (estimate, variance, *_), rarer = super().read(slot), np.minimum(*self._seen(slot))
        # Where the blend has no variance yet, this is the most that an AUC from so many rows can have.
        estimate = estimate.clip(0, 1)
        return Belief(estimate, np.where(variance < np.inf, variance, estimate * (1 - estimate) / rarer), 2 / rarer)

    def _information(self) -> np.ndarray:
        negatives, positives = self._seen(None)
        return 1 / (1 / negatives + 1 / positives)

    def _seen(self, slot: int | None) -> list[np.ndarray]:
        return [self.tables["summaries"].field(f"{name}.seen", slot) for name in ("negatives", "positives")]


class Unexplained(Linearised):
    records, to_losses = Means.records | {"summaries": Ratio}, to_unexplained
    pools = False


class LabelRatios(Linearised):
    records, to_losses = Means.records | {"summaries": Ratio}, to_label_ratio

    def read(self, slot: int | None) -> Belief:
        """Each update shifts the mean prediction, by more than it shifts a loss that is near its least."""
        belief, (b2, s2) = super().read(slot), (self.blends.field(f"state.noise.{one}", slot) for one in ("b2", "s2"))
        return belief._replace(variance=belief.variance + _WANDERING * np.sqrt(b2 * s2))

    def _information(self) -> np.ndarray:
        summaries = self.tables["summaries"]
        return super()._information() * summaries.field("bottom") / summaries.field("mass")
