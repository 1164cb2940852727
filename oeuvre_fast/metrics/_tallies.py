"""Tallies: what one metric keeps of each segment, and the estimates of its loss that follow."""

import functools
from collections.abc import Callable, Sequence
from typing import ClassVar, NamedTuple, Self

import numpy as np

from oeuvre_fast._core.component import State
from oeuvre_fast._core.records import Record
from oeuvre_fast._inputs.columns import NOTHING
from oeuvre_fast._jit.cache import specialise
from oeuvre_fast.estimators import _blend_kernel as blend
from oeuvre_fast.estimators import _huge as huge
from oeuvre_fast.estimators._intervals import more_above
from oeuvre_fast.estimators._keyed import Pages
from oeuvre_fast.kernels._feed import (
    ESTIMATE,
    STEPS,
    WEIGHT,
)
from oeuvre_fast.metrics import _blends as blends
from oeuvre_fast.metrics._clusters import Clustering, GroupSums, add_rows, with_runs
from oeuvre_fast.metrics._linearised import (
    WHOLE,
    Groups,
    Ranking,
    Ratio,
    to_label_ratio,
    to_ranking_losses,
    to_unexplained,
    whole,
)
from oeuvre_fast.metrics._totals import LabelRatioTotals, MeanTotals, RankingTotals, Shards, Totals, UnexplainedTotals

_WANDERING = 0.1  # this share of the variance that `Oeuvre` would have, by simulation
_INTEGERS, _TABLE = np.empty(0, np.int64), np.empty((2, 2))  # examples, for which kernels are compiled


class Grouped(NamedTuple):
    """Rows in the order of their slots. `weight` is empty, or above 0. `cluster` has their random groups, if any."""

    groups: Groups
    y: np.ndarray
    weight: np.ndarray
    cluster: np.ndarray | None

    @classmethod
    def whole(cls, y: np.ndarray, weight: np.ndarray, cluster: np.ndarray | None) -> Self:
        y, weight = (np.require(column, np.float64, ["C", "W"]) for column in (y, weight))
        return cls(whole(len(y)), y, weight, cluster)

    def by_segment(self, slots: np.ndarray) -> tuple["Grouped", np.ndarray]:
        """The same rows in these slots, and the row at each of their places."""
        counts = np.bincount(slots)
        order = slots.astype(np.min_scalar_type(len(counts))).argsort(kind="stable")  # small ones go by radix
        groups = Groups(used := np.flatnonzero(counts), np.append(0, np.cumsum(counts[used])))
        weight, cluster = self.weight[order] if len(self.weight) else NOTHING, self.cluster
        return Grouped(groups, self.y[order], weight, None if cluster is None else cluster[order]), order


class Belief(NamedTuple):
    """For each slot, of the metric as a loss. The estimate is NaN where there is none yet.

    Attributes:
        scarcity: For a loss whose range is 1, one over the number of telling rows that the estimate rests on.
        unseen: For any other, what one more large loss would add to the estimate, if that is known.
        more_above: What the upper bound adds to the variance.
        least: What the loss cannot be under.
    """

    estimate: np.ndarray
    variance: np.ndarray
    scarcity: np.ndarray | None = None
    unseen: np.ndarray | float = 0.0
    more_above: np.ndarray | float = 0.0
    least: float = 0.0

    def widened(self, effect: np.ndarray) -> "Belief":
        """For rows that are each worth so many times less. The effect may be infinite."""
        finite, scarcity = np.where(effect < np.inf, effect, 1), self.scarcity
        return self._replace(
            variance=np.where(effect < np.inf, self.variance * finite, np.inf),
            scarcity=None if scarcity is None else scarcity * finite,
            unseen=self.unseen * finite,
            more_above=self.more_above * finite,
        )


class Means:
    """A blend for each slot, for the current loss, and its totals. Where a method takes a slot, None is them all.

    Attributes:
        tables: All that it keeps, by the names under which a scorecard saves them.
    """

    records: ClassVar[dict[str, type[Record]]] = {"blends": blends.Blend}
    kind_of_totals: ClassVar[Callable[[], Totals]] = MeanTotals
    least: ClassVar[float] = 0.0  # the range of the true loss
    most: ClassVar[float] = np.inf
    takes_previous: ClassVar[bool] = True
    pools: ClassVar[bool] = True  # whether equal segments have the value of all the rows together
    tells_of_huge_losses: ClassVar[bool] = True

    def __init__(self) -> None:
        self.totals = type(self).kind_of_totals()
        self.tables = {name: Pages(record.new()) for name, record in self.records.items()}
        self.tables["totals"], self.blends, self._slots = self.totals.table, self.tables["blends"], 0

    def grow(self, slots: int) -> None:
        self._slots = slots
        for table in self.tables.values():
            table.grow(slots)

    def _clusters(self) -> Pages:
        """They take memory only once there are some."""
        if "clusters" not in self.tables:
            self.tables["clusters"] = Pages(GroupSums.new())
            self.grow(self._slots)
        return self.tables["clusters"]

    @functools.cached_property
    def _feeder(self) -> blends.Feeder:
        return blends.Feeder()

    def take(self, rows: Grouped, pairs: np.ndarray) -> None:
        """`pairs` has each row's term under the current and the previous model, and is left with its two losses.

        Those are NaN if the row does not count.
        """
        self.totals.take(rows.groups, pairs[0], rows.y, rows.weight)
        self._to_losses(rows, pairs)
        self._feeder.feed(self.blends.addresses, rows.groups, pairs, rows.weight)
        if rows.cluster is not None:
            add_rows(self._clusters(), rows.groups, pairs[0], rows.weight, rows.cluster)

    def _to_losses(self, rows: Grouped, pairs: np.ndarray) -> None:
        """The terms of a mean are its losses."""

    def get_state(self) -> State:
        return {name: table.joined() for name, table in self.tables.items()}

    def set_state(self, state: State) -> None:
        if "clusters" in state:
            self._clusters()
        for name, table in self.tables.items():
            if name != "totals" or name in state:  # earlier releases kept none
                table.restore(name, state[name])

    def join(self, parts: Sequence[Self], shards: Shards) -> None:
        """Give a new one, which has its slots already, the rows of these."""
        self.totals.join([part.totals for part in parts], shards)
        if any("clusters" in part.tables for part in parts):
            shards.add(self._clusters(), [part._clusters() for part in parts])
        with np.errstate(all="ignore"):
            masses = np.concatenate([part._masses()[slots] for part, slots in zip(parts, shards.slots, strict=True)])
            masses = np.nan_to_num(masses).clip(min=0)
            masses *= shards.is_current | (shards.sum(masses * shards.is_current) == 0)[shards.targets]
            records = shards.records([part.blends for part in parts])
            self.blends.restore("the blends", blends.pooled(records, masses, shards))
        self._join_summaries(parts, shards, masses)

    def _masses(self) -> np.ndarray:
        """By which the current losses of shards are averaged."""
        return self.blends.field("ledger")[:, WEIGHT]

    def _join_summaries(self, parts: Sequence[Self], shards: Shards, masses: np.ndarray) -> None:
        """A mean has none."""

    # Reading

    def effect(self, slot: int | None) -> np.ndarray:
        """How many rows are worth one independent row."""
        return self._effect(self._runs(slot), slot, None)

    def _runs(self, slot: int | None) -> np.ndarray:
        return np.maximum(1.0, self.blends.field("state.runs.effect", slot))

    def _effect(self, runs: np.ndarray, slot: int | None, z: float | None) -> np.ndarray:
        """With a normal quantile `z`, it also allows for how few the clusters are."""
        if not (table := self.tables.get("clusters")):
            return runs
        clusters = Clustering.of(table.joined() if slot is None else table.at(slot))
        return with_runs(clusters.effect, runs) * (clusters.widening(z) if z else 1)

    def beliefs(self, slot: int | None, zs: Sequence[float], overall: bool, share_runs: bool = False) -> list[Belief]:
        """Of the current loss or the `overall` one, for an interval of each of these numbers of standard errors.

        Any second is for judging segments. A small one may show far less noise than it has, so it is given at least
        that of all the rows. Slots `share_runs` if each is a stretch of the stream, and may be too short to show them.
        """
        runs = self._runs(slot)
        if overall:
            estimate, variance, rows = self.totals.read(slot)
            belief, allowed = self._plain(Belief(estimate, variance), rows), np.ones(1)
            runs = np.maximum(runs, np.fmin(self._runs(WHOLE), rows)) if share_runs else runs
        else:
            belief, allowed = self.read(slot), runs
        beliefs = [belief]
        if zs[1:]:
            if_equal = variance[WHOLE] * rows[WHOLE] / rows if overall else self._variance_if_equal()
            beliefs.append(belief._replace(variance=np.fmax(belief.variance, if_equal)))
        if not (overall or "clusters" in self.tables):
            return beliefs
        return [one.widened(self._effect(runs, slot, z) / allowed) for one, z in zip(beliefs, zs, strict=True)]

    def _plain(self, belief: Belief, rows: np.ndarray) -> Belief:
        if self.most == 1:  # Wilson's interval needs no variance from the rows
            bound = belief.estimate * (1 - belief.estimate) / rows
            return Belief(belief.estimate, np.where(belief.variance < np.inf, belief.variance, bound), 1 / rows)
        return belief

    def read(self, slot: int | None) -> Belief:
        ledgers = self.blends.field("ledger", slot)
        columns = np.where(ledgers[:, STEPS] > 0, ledgers.T[ESTIMATE:], np.nan)
        more = more_above(columns, blend.MORE_ABOVE)
        return Belief(columns[blend.ESTIMATE], columns[blend.VARIANCE], more_above=more)

    def _variance_if_equal(self) -> np.ndarray:
        s, information = self.blends.at(WHOLE)["state"][0], self._information()
        return s["last_b2"] * max(1, s["runs"]["inflation"]) / s["steps"] * information[WHOLE] / information

    def _information(self) -> np.ndarray:
        """What that variance is inversely proportional to."""
        return self.blends.field("state.steps")

    def warn_of_huge_losses(self) -> None:
        """Once, if any has been set aside."""
        if self.tells_of_huge_losses and (of_all_rows := self.blends.at(WHOLE)[0]["state"]["huge"])["found"] > 0:
            huge.warn_once(of_all_rows)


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

    def _plain(self, belief: Belief, rows: np.ndarray) -> Belief:
        return belief._replace(unseen=1 / rows)


class Values(Means):
    """Of a user's scores or losses, which may be any numbers. Those that are all from 0 to 1 are taken to stay so."""

    least = -np.inf

    def read(self, slot: int | None) -> Belief:
        return self._plain(super().read(slot), 1 / self.blends.field("state.scarcity", slot))

    def _plain(self, belief: Belief, rows: np.ndarray) -> Belief:
        low, high = (self.tables["totals"].field(end, WHOLE)[0] for end in ("low", "high"))
        if not (low >= (least := self._least_of_shares) and high <= least + 1):
            return belief._replace(least=0.0 if low >= 0 else -np.inf)
        share = (belief.estimate - least).clip(0, 1)
        variance = np.where(belief.variance < np.inf, belief.variance, share * (1 - share) / rows)
        return belief._replace(variance=variance, scarcity=1 / rows, least=least)

    _least_of_shares = 0.0


class NegatedValues(Values):
    _least_of_shares = -1.0


class Linearised(Means):
    """For a metric that is no mean. `to_losses` makes it one, about summaries of the earlier rows."""

    to_losses: ClassVar[Callable[..., None]]
    tells_of_huge_losses = False  # they are made up, so their sizes would mean nothing to the user

    def _to_losses(self, rows: Grouped, pairs: np.ndarray) -> None:
        summaries = self.tables["summaries"]
        kernel = _kernel(type(self).to_losses, summaries.new.dtype)
        kernel(summaries.addresses, summaries.new, rows.groups, pairs, rows.y, rows.weight)

    def _join_summaries(self, parts: Sequence[Self], shards: Shards, masses: np.ndarray) -> None:
        """Those of the largest shard go on, as its blend does."""
        records = shards.records([part.tables["summaries"] for part in parts])
        self.tables["summaries"].restore("the summaries", self._counted(records, shards, masses))

    def _counted(self, records: np.ndarray, shards: Shards, masses: np.ndarray) -> np.ndarray:
        return records[shards.greatest(masses)]


@functools.cache
def _kernel(function: Callable[..., None], summary: np.dtype) -> Callable[..., None]:
    return specialise(function, _INTEGERS, np.zeros(1, summary), whole(0), _TABLE, NOTHING, NOTHING)


class Rankings(Linearised):
    records, to_losses = Means.records | {"summaries": Ranking}, to_ranking_losses
    kind_of_totals, most, pools = RankingTotals, 1.0, False

    def read(self, slot: int | None) -> Belief:
        (estimate, variance, *_), rarer = super().read(slot), np.minimum(*self._seen(slot))
        # Where the blend has no variance yet, this is the most that an AUC from so many rows can have.
        estimate = estimate.clip(0, 1)
        return Belief(estimate, np.where(variance < np.inf, variance, estimate * (1 - estimate) / rarer), 2 / rarer)

    def _information(self) -> np.ndarray:
        negatives, positives = self._seen(None)
        return 1 / (1 / negatives + 1 / positives)

    def _plain(self, belief: Belief, rows: np.ndarray) -> Belief:
        return belief._replace(scarcity=1 / rows)

    def _counted(self, records: np.ndarray, shards: Shards, masses: np.ndarray) -> np.ndarray:
        """The other shards' scores count as seen and passed over."""
        new = super()._counted(records, shards, masses)
        for name in "negatives", "positives":
            others = (shards.sum(records[name]["seen"] * (masses > 0)) - new[name]["seen"]).clip(min=0)
            new[name]["seen"] += others
            new[name]["passed"] += others
        return new

    def _seen(self, slot: int | None) -> list[np.ndarray]:
        return [self.tables["summaries"].field(f"{name}.seen", slot) for name in ("negatives", "positives")]


class Ratios(Linearised):
    records = Means.records | {"summaries": Ratio}

    def _divisors(self) -> np.ndarray:
        return self.tables["summaries"].field("bottom") / self.tables["summaries"].field("mass")

    def _masses(self) -> np.ndarray:
        return super()._masses() * self._divisors()


class Unexplained(Ratios):
    to_losses, kind_of_totals, pools = to_unexplained, UnexplainedTotals, False


class LabelRatios(Ratios):
    to_losses, kind_of_totals = to_label_ratio, LabelRatioTotals

    def read(self, slot: int | None) -> Belief:
        """Each update shifts the mean prediction, by more than it shifts a loss that is near its least."""
        belief, (b2, s2) = super().read(slot), (self.blends.field(f"state.noise.{one}", slot) for one in ("b2", "s2"))
        return belief._replace(variance=belief.variance + _WANDERING * np.sqrt(b2 * s2))

    def _information(self) -> np.ndarray:
        return super()._information() * self._divisors()
