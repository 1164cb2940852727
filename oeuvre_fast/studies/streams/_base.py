"""`Stream`: what every stream with a known true loss shares."""

from collections.abc import Callable
from typing import ClassVar, NamedTuple

import numpy as np

from oeuvre_fast._core.arguments import whole_number
from oeuvre_fast._core.component import Component
from oeuvre_fast._jit.cache import specialise
from oeuvre_fast.learners._engine import LearnerEngine
from oeuvre_fast.studies.streams._contracts import StreamKernel, begin, fill

MOST_SEEDS = 2**32


class StreamEngine(NamedTuple):
    """All that a study needs of a stream. `Stream` says what the two functions do."""

    width: int
    probe_count: int
    check: Callable[[LearnerEngine], None]
    build: Callable[[int, LearnerEngine], StreamKernel]
    why_no_truth: str  # for the error, should its kernel give `NO_TRUTH`


class Stream(Component):
    """A source of samples on which any model's expected loss can be worked out."""

    _width: int
    _probe_count: int
    _why_no_truth: ClassVar[str] = "its true loss is -inf"

    def sample(self, steps: int, *, seed: int = 0, batch_size: int = 1) -> tuple[np.ndarray, np.ndarray | None]:
        """X and y as a study's run with this seed, number of steps and batch size sees them. Experts have no y."""
        steps, batch = whole_number("steps", steps), whole_number("batch_size", batch_size)
        X, y = np.empty((steps * batch, self._width)), np.empty(steps * batch)
        args = self._build(steps, None), checked_seed(seed), 0, batch, X.reshape(-1), y
        specialise(draw_rows, *args)(*args)
        return X, self._decode(y)

    @property
    def _engine(self) -> StreamEngine:
        # If it were kept it would make a cycle, and a large table would wait for the garbage collector.
        return StreamEngine(self._width, self._probe_count, self._check, self._build, self._why_no_truth)

    def _check(self, learner: LearnerEngine) -> None:
        """Raise ValueError if this new learner does not suit the stream."""
        raise NotImplementedError

    def _build(self, steps: int, learner: LearnerEngine | None) -> StreamKernel:
        """The kernel for runs of this length, with targets as this new learner takes them."""
        raise NotImplementedError

    def _decode(self, y: np.ndarray) -> np.ndarray | None:
        """The user's targets, from those of a kernel that was built with no learner."""
        return y


def draw_rows(kernel: StreamKernel, seed: int, first: int, batch: int, X: np.ndarray, y: np.ndarray) -> None:
    """A run's rows from row `first` on, which must be 0 or else where the last call ended."""
    if not first:
        begin(kernel, seed)
    fill(kernel, first, batch, X, y)


def checked_seed(seed: int) -> int:
    if whole_number("a seed", seed, least=0) >= MOST_SEEDS:
        raise ValueError(f"a seed must be below 2**32; got {seed}")
    return int(seed)
