"""A study laid out for running: its cells, and the blocks of seeds that are the units of work."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from oeuvre_fast.estimators._base import Estimator
from oeuvre_fast.learners._base import Learner
from oeuvre_fast.studies.streams._base import Stream

_BLOCK_VALUES = 1 << 25  # features read in a block, which makes it a fraction of a second for a linear model
_BLOCK_RECORDS = 1 << 18  # estimates recorded in a block, which bounds its memory
_LEAST_BLOCKS = 16  # so that a study of few seeds still spreads over workers


def lasting(text: str) -> str:
    """A repr without the addresses of functions and objects, which differ from one process to the next."""
    return re.sub(r" at 0x[0-9a-fA-F]+(?=>)", "", text)


@dataclass(frozen=True)
class Entry:
    """A row of the summary: one estimator, or the candidates of one that is tuned."""

    name: str
    candidates: list[Estimator]
    tuned_arguments: tuple[str, ...]

    @property
    def tuned(self) -> bool:
        return bool(self.tuned_arguments)

    def setting(self, candidate: Estimator) -> str:
        """Like its repr, but with each tuned argument even where that has its default value."""
        chosen = ", ".join(f"{name}={getattr(candidate, name)!r}" for name in self.tuned_arguments)
        return lasting(f"{type(candidate).__name__}({chosen})" if chosen else repr(candidate))


@dataclass(frozen=True)
class Cell:
    """A stream and a learner, with the estimators that watch them. None of them is ever advanced."""

    stream_name: str
    stream: Stream
    learner_name: str
    learner: Learner
    entries: list[Entry]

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
    every: int
    level: float
    max_loss: float

    @property
    def points(self) -> int:
        """How many steps of a run are compared with the truth."""
        return self.steps // self.every

    def blocks(self) -> Iterator[tuple[int, range]]:
        """Each block's cell and seeds, in the order in which results are added up.

        Only the settings decide this, so workers cannot change a number. The cells take turns, so that a fault in
        any of them shows at the start.
        """
        sizes = [self._block_size(cell) for cell in self.cells]
        for turn in range(-(-len(self.seeds) // min(sizes))):
            for index, size in enumerate(sizes):
                if seeds := self.seeds[turn * size : (turn + 1) * size]:
                    yield index, seeds

    def _block_size(self, cell: Cell) -> int:
        stream, learner = cell.stream._engine, cell.learner._engine
        rows = self.steps * learner.traits.batch + self.points * stream.probe_count
        by_time = _BLOCK_VALUES // (rows * (stream.width + len(cell.estimators)))
        by_memory = _BLOCK_RECORDS // (self.points * len(cell.estimators))
        return max(1, min(by_time, by_memory, len(self.seeds) // _LEAST_BLOCKS))
