"""Tallies: what one metric keeps of each segment, and the estimate of its loss that follows."""

import functools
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
from oeuvre_fast.metrics import _ranking as ranking
from oeuvre_fast.metrics import _ratios as ratios
from oeuvre_fast.metrics._runs import WHOLE, Runs, whole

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


class Means:
    """A `BlendedOeuvre` for each slot. `tables` has an entry for each slot in each array, and starts as zeros."""

    records: ClassVar[dict[str, type[Record]]] = {"blends": Blends.entry}
    takes_previous: ClassVar[bool] = True
    pools: ClassVar[bool] = True  # whether equal segments have the value of all the rows together

    def __init__(self) -> None:
        self.tables: dict[str, Any] = {name: record.new() for name, record in self.records.items()}
        self._blends = Blends()

    def make_room(self, slots: int) -> None:
        for name, table in self.tables.items():
            if slots > len(table):
                self.tables[name] = np.zeros(max(slots, 2 * len(table)), table.dtype)
                self.tables[name][: len(table)] = table

    def take(self, runs: Runs, pairs: np.ndarray, y: np.ndarray, weight: np.ndarray) -> None:
        """`pairs` has each row's term under the current and the previous model, and is left with its two losses.

        Those are NaN if the row does not count. `weight` is empty, or above 0.
        """
        np.clip(pairs, -LARGEST, LARGEST, out=pairs)
        self._blends.feed(self.tables["blends"], *runs, pairs, weight)

    @property
    def states(self) -> np.ndarray:
        return self.tables["blends"]["state"]

    def read(self, slots: slice) -> Belief:
        estimate, variance, more_above = Blends.read(self.tables["blends"][slots])
        return Belief(estimate, variance, more_above=more_above)

    def variance_if_equal(self, slots: int) -> np.ndarray:
        """A small segment may show far less noise than it has. An equal one would have that of all the rows."""
        s, information = self.states[WHOLE], self._information(slice(slots))
        return s["last_b2"] * max(1, s["runs"]["inflation"]) / s["steps"] * information[WHOLE] / information

    def _information(self, slots: slice) -> np.ndarray:
        """What that variance is inversely proportional to."""
        return self.states["steps"][slots]

    def warn_of_huge_losses(self) -> None:
        """Once, if any has been set aside."""
        if (of_all_rows := self.states[WHOLE]["huge"])["found"] > 0:
            huge.warn_once(of_all_rows)

    def get_state(self, slots: int) -> State:
        return {name: table[:slots] for name, table in self.tables.items()}

    def set_state(self, state: State, slots: int) -> None:
        self.make_room(slots)
        for name, table in self.tables.items():
            restore_array(name, table[:slots], state[name])


class Proportions(Means):
    """A single update seldom changes a row's predicted label, so the previous model has little to add."""

    takes_previous = False

    def read(self, slots: slice) -> Belief:
        (estimate, variance, _, _, more_above), scarcity = super().read(slots), self.states["scarcity"][slots]
        estimate = estimate.clip(0, 1)
        variance = np.where(variance < np.inf, variance, scarcity * estimate * (1 - estimate))
        return Belief(estimate, variance, scarcity, more_above=more_above)

    def warn_of_huge_losses(self) -> None:
        """An outcome is 0 or 1, and only its weight can be huge."""


class ClassLosses(Means):
    """A confident mistake costs about 1 or more, and a few rows may well have none."""

    def read(self, slots: slice) -> Belief:
        return super().read(slots)._replace(unseen=1 / self.states["steps"][slots])


class Linearised(Means):
    """For a metric that is no mean. `to_losses` makes it one, about summaries of the earlier rows."""

    to_losses: ClassVar[Callable[[Records, Runs, np.ndarray, np.ndarray, np.ndarray], None]]

    def take(self, runs: Runs, pairs: np.ndarray, y: np.ndarray, weight: np.ndarray) -> None:
        summaries = self.tables["summaries"]
        _kernel(type(self).to_losses, summaries.dtype)(summaries, runs, pairs, y, weight)
        super().take(runs, pairs, y, weight)

    def warn_of_huge_losses(self) -> None:
        """These losses are made up, so their sizes would mean nothing to the user."""


class Rankings(Linearised):
    records, to_losses = Means.records | {"summaries": ranking.Ranking}, ranking.to_ranking_losses
    pools = False

    def read(self, slots: slice) -> Belief:
        (estimate, variance, *_), summaries = super().read(slots), self.tables["summaries"][slots]
        rarer = np.minimum(summaries["negatives"]["seen"], summaries["positives"]["seen"])
        # Where the blend has no variance yet, this is the most that an AUC from so many rows can have.
        estimate = estimate.clip(0, 1)
        return Belief(estimate, np.where(variance < np.inf, variance, estimate * (1 - estimate) / rarer), 2 / rarer)

    def _information(self, slots: slice) -> np.ndarray:
        summaries = self.tables["summaries"][slots]
        return 1 / (1 / summaries["negatives"]["seen"] + 1 / summaries["positives"]["seen"])


class Unexplained(Linearised):
    records, to_losses = Means.records | {"summaries": ratios.Ratio}, ratios.to_unexplained
    pools = False


class LabelRatios(Linearised):
    records, to_losses = Means.records | {"summaries": ratios.Ratio}, ratios.to_label_ratio

    def read(self, slots: slice) -> Belief:
        """Each update shifts the mean prediction, by more than it shifts a loss that is near its least."""
        belief, noise = super().read(slots), self.states["noise"][slots]
        return belief._replace(variance=belief.variance + _WANDERING * np.sqrt(noise["b2"] * noise["s2"]))

    def _information(self, slots: slice) -> np.ndarray:
        summaries = self.tables["summaries"][slots]
        return super()._information(slots) * summaries["bottom"] / summaries["mass"]


@functools.cache
def _kernel(function: Callable[..., None], state: np.dtype) -> Callable[..., None]:
    return specialise(function, np.zeros(1, state), whole(0), np.empty((2, 2)), NOTHING, NOTHING)
