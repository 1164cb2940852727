"""`Means`: what one metric keeps of each segment, and the estimates of its loss that follow."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from oeuvre_fast._core.component import State
from oeuvre_fast._inputs.columns import NOTHING
from oeuvre_fast.estimators import _blend_kernel as blend
from oeuvre_fast.estimators import _huge as huge
from oeuvre_fast.estimators._intervals import more_above
from oeuvre_fast.estimators._keyed import Pages
from oeuvre_fast.kernels._feed import ESTIMATE, STEPS, WEIGHT
from oeuvre_fast.metrics import _blends as blends
from oeuvre_fast.metrics._clusters import Clustering, GroupSums, add_rows
from oeuvre_fast.metrics._linearised import WHOLE, Groups, whole
from oeuvre_fast.metrics._totals import MeanTotals, Shards, Totals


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

    def as_share(self, scarcity: np.ndarray, least: float = 0.0) -> "Belief":
        """For a loss whose range is 1. Where there is no variance yet, it takes the most that there can be."""
        share = (self.estimate - least).clip(0, 1)
        variance = np.where(self.variance < np.inf, self.variance, scarcity * share * (1 - share))
        return Belief(least + share, variance, scarcity, more_above=self.more_above, least=least)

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

    kind_of_totals: ClassVar[Callable[[], Totals]] = MeanTotals
    least: ClassVar[float] = 0.0  # the range of the true loss
    most: ClassVar[float] = np.inf
    takes_previous: ClassVar[bool] = True
    pools: ClassVar[bool] = True  # whether equal segments have the value of all the rows together
    tells_of_huge_losses: ClassVar[bool] = True

    def __init__(self, classes: int) -> None:
        self.totals, self.blends, self._slots = self._new_totals(classes), Pages(blends.Blend.new()), 0
        self.tables: dict[str, Any] = {"blends": self.blends, "totals": self.totals.table}

    def _new_totals(self, classes: int) -> Totals:
        return type(self).kind_of_totals()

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
            (blank := Pages(GroupSums.new())).grow(max(part._slots for part in parts))
            shards.add(self._clusters(), [part.tables.get("clusters", blank) for part in parts])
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
        return clusters.with_runs(runs, z)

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
        return belief.as_share(1 / rows) if self.most == 1 else belief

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
