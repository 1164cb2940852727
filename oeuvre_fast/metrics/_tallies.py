"""The tally of each kind of metric, where it differs from that of a plain mean."""

import functools
from collections.abc import Callable, Sequence
from typing import ClassVar, Self

import numpy as np

from oeuvre_fast._core.records import Record
from oeuvre_fast._inputs.columns import NO_INTEGERS, NOTHING
from oeuvre_fast._jit.cache import specialise
from oeuvre_fast.estimators._keyed import Pages
from oeuvre_fast.metrics._blends import TABLE
from oeuvre_fast.metrics._linearised import (
    WHOLE,
    Ranking,
    Ratio,
    to_label_ratio,
    to_ranking_losses,
    to_unexplained,
    whole,
)
from oeuvre_fast.metrics._macro import new_summary, to_macro_losses
from oeuvre_fast.metrics._precision import Precision, to_precision_losses
from oeuvre_fast.metrics._tally import Belief, Grouped, Means
from oeuvre_fast.metrics._totals import (
    LabelRatioTotals,
    MacroTotals,
    PrecisionTotals,
    RankingTotals,
    Shards,
    Totals,
    UnexplainedTotals,
)

_WANDERING = 0.1  # this share of the variance that `Oeuvre` would have, by simulation
_BINNING = 0.0002  # the error that its bins leave in a current average precision
_RARE_BIAS = 0.15  # of the figure of a class with one row


class Proportions(Means):
    most = 1.0
    takes_previous = False  # a single update seldom changes a row's predicted label
    tells_of_huge_losses = False  # an outcome is 0 or 1, and only its weight can be huge

    def read(self, slot: int | None) -> Belief:
        return super().read(slot).as_share(self.blends.field("state.scarcity", slot))


class ClassLosses(Means):
    """A confident mistake costs about 1 or more, and a few rows may well have none."""

    def read(self, slot: int | None) -> Belief:
        return super().read(slot)._replace(unseen=1 / self.blends.field("state.steps", slot))

    def _plain(self, belief: Belief, rows: np.ndarray) -> Belief:
        return belief._replace(unseen=1 / rows)


class Values(Means):
    """Of a user's scores or losses, which may be any numbers. Those that are all from 0 to 1 are taken to stay so."""

    least, _least_of_shares = -np.inf, 0.0

    def read(self, slot: int | None) -> Belief:
        return self._plain(super().read(slot), 1 / self.blends.field("state.scarcity", slot))

    def _plain(self, belief: Belief, rows: np.ndarray) -> Belief:
        low, high = (self.tables["totals"].field(end, WHOLE)[0] for end in ("low", "high"))
        if not (low >= (least := self._least_of_shares) and high <= least + 1):
            return belief._replace(least=0.0 if low >= 0 else -np.inf)
        return belief.as_share(1 / rows, least)


class NegatedValues(Values):
    _least_of_shares = -1.0


class Linearised(Means):
    """For a metric that is no mean. `to_losses` makes it one, about summaries of the earlier rows."""

    summary: ClassVar[type[Record]]
    to_losses: ClassVar[Callable[..., None]]
    tells_of_huge_losses = False  # they are made up, so their sizes would mean nothing to the user

    def __init__(self, classes: int) -> None:
        super().__init__(classes)
        self.summaries = self.tables["summaries"] = Pages(self._new_summary(classes))

    def _new_summary(self, classes: int) -> np.ndarray:
        return self.summary.new()

    def _like(self) -> np.ndarray:
        """The records that the kernel is compiled for."""
        return self.summaries.new

    def _to_losses(self, rows: Grouped, pairs: np.ndarray) -> None:
        kernel = _kernel(type(self).to_losses, (like := self._like()).dtype)
        kernel(self.summaries.addresses, like, rows.groups, pairs, rows.y, rows.weight)

    def _join_summaries(self, parts: Sequence[Self], shards: Shards, masses: np.ndarray) -> None:
        """Those of the largest shard go on, as its blend does."""
        records = shards.records([part.summaries for part in parts])
        self.summaries.restore("the summaries", self._counted(records, shards, masses))

    def _counted(self, records: np.ndarray, shards: Shards, masses: np.ndarray) -> np.ndarray:
        return records[shards.greatest(masses)]


@functools.cache
def _kernel(function: Callable[..., None], summary: np.dtype) -> Callable[..., None]:
    return specialise(function, NO_INTEGERS, np.zeros(1, summary), whole(0), TABLE, NOTHING, NOTHING)


class Rankings(Linearised):
    summary, to_losses = Ranking, to_ranking_losses
    kind_of_totals, most, pools = RankingTotals, 1.0, False

    def read(self, slot: int | None) -> Belief:
        (estimate, variance, *_), rarer = super().read(slot), np.minimum(*self._seen(slot))
        return Belief(estimate, variance).as_share(1 / rarer)._replace(scarcity=2 / rarer)

    def _information(self) -> np.ndarray:
        negatives, positives = self._seen(None)
        return 1 / (1 / negatives + 1 / positives)

    def _counted(self, records: np.ndarray, shards: Shards, masses: np.ndarray) -> np.ndarray:
        """The other shards' scores count as seen and passed over."""
        new = super()._counted(records, shards, masses)
        for name in "negatives", "positives":
            others = (shards.sum(records[name]["seen"] * (masses > 0)) - new[name]["seen"]).clip(min=0)
            new[name]["seen"] += others
            new[name]["passed"] += others
        return new

    def _seen(self, slot: int | None) -> list[np.ndarray]:
        return [self.summaries.field(f"{name}.seen", slot) for name in ("negatives", "positives")]


class Precisions(Linearised):
    summary, to_losses = Precision, to_precision_losses
    kind_of_totals, most, pools = PrecisionTotals, 1.0, False

    def read(self, slot: int | None) -> Belief:
        belief = Belief(*super().read(slot)[:2]).as_share(1 / self.summaries.field("positives", slot))
        return belief._replace(variance=belief.variance + _BINNING**2)

    def _information(self) -> np.ndarray:
        return self.summaries.field("positives")

    def _counted(self, records: np.ndarray, shards: Shards, masses: np.ndarray) -> np.ndarray:
        new = super()._counted(records, shards, masses)
        new["positives"] = shards.sum(records["positives"])
        return new


class Macros(Linearised):
    """Each class's hits over its size. A row adds `if_true` to its true class's size, and the rest to the predicted."""

    if_true: ClassVar[float]
    to_losses, most, pools, takes_previous = to_macro_losses, 1.0, False, False

    def _new_totals(self, classes: int) -> Totals:
        return MacroTotals(classes, self.if_true)

    def _new_summary(self, classes: int) -> np.ndarray:
        return new_summary(classes, self.if_true)

    def _like(self) -> np.ndarray:
        return self.summaries.new["classes"][0]

    def read(self, slot: int | None) -> Belief:
        scarcity, bias = self._doubts(slot)
        belief = Belief(*super().read(slot)[:2]).as_share(scarcity)
        return belief._replace(variance=(np.sqrt(belief.variance) + bias) ** 2)

    def _information(self) -> np.ndarray:
        return 1 / self._doubts(None)[0]

    def _doubts(self, slot: int | None) -> tuple[np.ndarray, np.ndarray]:
        """The scarcity, and the bias from classes with a row or two, which a mean over many does not cure."""
        counts = self.summaries.field("classes", slot)
        rows = np.where(counts["held"] > 0, counts["held"], counts["seen"])
        per_row, classes = np.where(rows > 0, 1 / rows, 0), (rows > 0).sum(axis=1)
        return per_row.sum(axis=1) / classes**2, _RARE_BIAS * (per_row**2).sum(axis=1) / classes


class MacroPrecisions(Macros):
    if_true = 0.0


class MacroRecalls(Macros):
    if_true = 1.0


class MacroF1s(Macros):
    if_true = 0.5


class Ratios(Linearised):
    summary = Ratio

    def _divisors(self) -> np.ndarray:
        return self.summaries.field("bottom") / self.summaries.field("mass")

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
