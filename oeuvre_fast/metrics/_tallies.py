"""Tallies: what one metric keeps of each segment, and the estimate of its loss that follows."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import numpy as np

from oeuvre_fast._core.component import State
from oeuvre_fast._core.limits import LARGEST
from oeuvre_fast._core.records import Record, Records, restore_array
from oeuvre_fast._inputs.columns import NOTHING
from oeuvre_fast._jit.cache import specialise
from oeuvre_fast.estimators import _huge as huge
from oeuvre_fast.estimators._blend_table import Blends
from oeuvre_fast.metrics import _proportion as proportion
from oeuvre_fast.metrics import _ranking as ranking
from oeuvre_fast.metrics import _ratios as ratios
from oeuvre_fast.metrics._runs import Runs, whole

_WANDERING = 0.1  # this share of the variance that `Oeuvre` would have, by simulation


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


class Tally(ABC):
    """`tables` has an entry for each slot in each of its arrays. All zeros is the starting state."""

    records: ClassVar[dict[str, type[Record]]]
    takes_previous: ClassVar[bool] = True

    def __init__(self) -> None:
        self.tables: dict[str, Any] = {name: record.new() for name, record in self.records.items()}

    def make_room(self, slots: int) -> None:
        for name, table in self.tables.items():
            if slots > len(table):
                self.tables[name] = np.zeros(max(slots, 2 * len(table)), table.dtype)
                self.tables[name][: len(table)] = table

    @abstractmethod
    def take(self, runs: Runs, pairs: np.ndarray, y: np.ndarray, weight: np.ndarray) -> None:
        """`pairs` has each row's term under the current and the previous model, and is left with its two losses.

        Those are NaN if the row does not count. `weight` is empty, or above 0.
        """

    @abstractmethod
    def read(self, slots: slice) -> Belief: ...

    def warn_of_huge_losses(self) -> None:  # noqa: B027
        """Once, if any has been set aside."""

    def get_state(self, slots: int) -> State:
        return {name: table[:slots] for name, table in self.tables.items()}

    def set_state(self, state: State, slots: int) -> None:
        self.make_room(slots)
        for name, table in self.tables.items():
            restore_array(name, table[:slots], state[name])


class Proportions(Tally):
    records, takes_previous = {"proportions": proportion.Proportion}, False

    def take(self, runs: Runs, pairs: np.ndarray, y: np.ndarray, weight: np.ndarray) -> None:
        states = self.tables["proportions"]
        _kernel(proportion.take_outcomes, states.dtype, 1)(states, runs, pairs[0], weight)

    def read(self, slots: slice) -> Belief:
        return Belief(*proportion.read(self.tables["proportions"][slots]))


class Means(Tally):
    """A `BlendedOeuvre` for each slot."""

    records: ClassVar[dict[str, type[Record]]] = {"blends": Blends.entry}

    def __init__(self) -> None:
        super().__init__()
        self._blends = Blends()

    def take(self, runs: Runs, pairs: np.ndarray, y: np.ndarray, weight: np.ndarray) -> None:
        np.clip(pairs, -LARGEST, LARGEST, out=pairs)
        self._blends.feed(self.tables["blends"], *runs, pairs, weight)

    def read(self, slots: slice) -> Belief:
        estimate, variance, more_above = Blends.read(self.tables["blends"][slots])
        return Belief(estimate, variance, more_above=more_above)

    def warn_of_huge_losses(self) -> None:
        if (of_all_rows := self.tables["blends"][0]["state"]["huge"])["found"] > 0:
            huge.warn_once(of_all_rows)


class ClassLosses(Means):
    """A confident mistake costs about 1 or more, and a few rows may well have none."""

    def read(self, slots: slice) -> Belief:
        return super().read(slots)._replace(unseen=1 / self.tables["blends"]["state"]["steps"][slots])


class Linearised(Means):
    """For a metric that is no mean. `to_losses` makes it one, about summaries of the earlier rows."""

    to_losses: ClassVar[Callable[[Records, Runs, np.ndarray, np.ndarray, np.ndarray], None]]

    def take(self, runs: Runs, pairs: np.ndarray, y: np.ndarray, weight: np.ndarray) -> None:
        summaries = self.tables["summaries"]
        _kernel(type(self).to_losses, summaries.dtype, 2)(summaries, runs, pairs, y, weight)
        super().take(runs, pairs, y, weight)

    def warn_of_huge_losses(self) -> None:
        """These losses are made up, so their sizes would mean nothing to the user."""


class Rankings(Linearised):
    records, to_losses = Means.records | {"summaries": ranking.Ranking}, ranking.to_ranking_losses

    def read(self, slots: slice) -> Belief:
        (estimate, variance, *_), summaries = super().read(slots), self.tables["summaries"][slots]
        rarer = np.minimum(summaries["negatives"]["seen"], summaries["positives"]["seen"])
        # Where the blend has no variance yet, this is the most that an AUC from so many rows can have.
        estimate = estimate.clip(0, 1)
        return Belief(estimate, np.where(variance < np.inf, variance, estimate * (1 - estimate) / rarer), 2 / rarer)


class Unexplained(Linearised):
    records, to_losses = Means.records | {"summaries": ratios.Ratio}, ratios.to_unexplained


class LabelRatios(Linearised):
    records, to_losses = Means.records | {"summaries": ratios.Ratio}, ratios.to_label_ratio

    def read(self, slots: slice) -> Belief:
        """Each update shifts the mean prediction, by more than it shifts a loss that is near its least."""
        belief, noise = super().read(slots), self.tables["blends"]["state"]["noise"][slots]
        return belief._replace(variance=belief.variance + _WANDERING * np.sqrt(noise["b2"] * noise["s2"]))


@functools.cache
def _kernel(function: Callable[..., None], state: np.dtype, dimensions: int) -> Callable[..., None]:
    """It takes one column of terms or, if they have two `dimensions`, pairs of them and the labels."""
    terms = [NOTHING] if dimensions == 1 else [np.empty((2, 2)), NOTHING]
    return specialise(function, np.zeros(1, state), whole(0), *terms, NOTHING)
