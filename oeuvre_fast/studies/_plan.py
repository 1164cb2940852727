"""A study laid out for running: its cells, its scored steps, and the blocks of seeds that are the units of work."""

import itertools
import numbers
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from oeuvre_fast.estimators._base import Estimator
from oeuvre_fast.learners._base import Learner
from oeuvre_fast.studies._findings import has_anytime_interval
from oeuvre_fast.studies._names import Place, lasting
from oeuvre_fast.studies.streams._base import Stream

_BLOCK_VALUES = 1 << 25  # features read in a block, which makes it a fraction of a second for a linear model
_BLOCK_RECORDS = 1 << 18  # estimates recorded at a time, which bounds a block's memory
_LEAST_BLOCKS = 16  # so that a study of few seeds still spreads over workers


@dataclass(frozen=True)
class Entry:
    """A row of the summary: one estimator, or the candidates of one that is tuned."""

    name: str
    candidates: list[Estimator]
    tuned_arguments: tuple[str, ...]
    place: Place | None = None

    @property
    def tuned(self) -> bool:
        return bool(self.tuned_arguments)

    def setting(self, candidate: Estimator) -> str:
        """Like its repr, but with each tuned argument even where that has its default value."""
        chosen = ", ".join(f"{name}={getattr(candidate, name)!r}" for name in self.tuned_arguments)
        return lasting(f"{type(candidate).__name__}({chosen})" if chosen else repr(candidate))

    def is_at_edge(self, candidate: Estimator) -> bool:
        """Whether it has the least or the greatest of the numbers that were tried for some argument."""
        for name in self.tuned_arguments:
            values = [getattr(one, name) for one in self.candidates]
            tried = sorted({float(one) for one in values if isinstance(one, numbers.Real) and type(one) is not bool})
            if len(tried) > 1 and getattr(candidate, name) in (tried[0], tried[-1]):
                return True
        return False


@dataclass(frozen=True)
class Cell:
    """A stream and a learner, with the estimators that watch them. None of them is ever advanced."""

    stream_name: str
    stream: Stream
    learner_name: str
    learner: Learner
    entries: list[Entry]
    stream_place: Place | None = None
    learner_place: Place | None = None

    @property
    def name(self) -> str:
        return f"{self.learner_name} on {self.stream_name}"

    @property
    def estimators(self) -> list[Estimator]:
        return [estimator for entry in self.entries for estimator in entry.candidates]


@dataclass(frozen=True)
class Plan:
    cells: list[Cell]
    seeds: range
    steps: int
    every: int | None  # or else `log_points`
    level: float
    max_loss: float
    burn_in: int = 0
    log_points: int | None = None
    anytime: bool = False
    keep_runs: bool = False

    def scored_steps(self) -> np.ndarray:
        """Those at which estimates are compared with the truth."""
        if self.every:
            return self.every * np.arange(self.burn_in // self.every + 1, self.steps // self.every + 1)
        return np.unique(np.geomspace(self.steps, self.burn_in + 1, self.log_points or 1).round().astype(np.int64))

    def second_half(self) -> int:
        """The position of the first scored step that is over halfway to the last."""
        scored = self.scored_steps()
        return int(np.searchsorted(2 * scored, scored[-1], side="right"))

    def stops(self, cell: Cell) -> Sequence[int]:
        """The steps at which a run pauses for its true loss. The last is the run's end."""
        if self.anytime and any(map(has_anytime_interval, cell.estimators)):
            return range(self.burn_in + 1, self.steps + 1)
        return np.union1d(self.scored_steps(), self.steps)  # type: ignore[return-value]

    def stops_at_once(self, cell: Cell) -> int:
        """How many can be recorded at a time. A run with more is a block of its own, and goes in stages."""
        return max(1, _BLOCK_RECORDS // len(cell.estimators))

    def blocks(self, done: Sequence[int]) -> Iterator[tuple[int, range]]:
        """Each block's cell and seeds, when this many runs of each cell are done.

        The cells take turns, so that a fault in any of them shows at the start.
        """
        turns = itertools.zip_longest(*map(self._blocks_of, range(len(self.cells)), done))
        return filter(None, itertools.chain.from_iterable(turns))

    def _blocks_of(self, index: int, done: int) -> Iterator[tuple[int, range]]:
        cell = self.cells[index]
        stream, learner, stops = cell.stream._engine, cell.learner._engine, len(self.stops(cell))
        rows = self.steps * learner.traits.batch + stops * stream.probe_count
        by_time = _BLOCK_VALUES // (rows * (stream.width + len(cell.estimators)))
        size = max(1, min(by_time, self.stops_at_once(cell) // stops, len(self.seeds) // _LEAST_BLOCKS))
        for first in range(done, len(self.seeds), size):
            yield index, self.seeds[first : first + size]
