"""`Candidates`: trains a selection's learners on the same rows, a chunk at a time, and gathers their losses."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from oeuvre_fast._core.errors import DataError
from oeuvre_fast._core.records import Record
from oeuvre_fast._inputs.columns import NOTHING
from oeuvre_fast._inputs.data import Data
from oeuvre_fast._inputs.features import Features
from oeuvre_fast._inputs.rows import DenseRows, Rows, as_rows
from oeuvre_fast._jit.lanes import WIDTH
from oeuvre_fast.estimators._base import Estimator, Recorder
from oeuvre_fast.estimators._engine import EstimatorEngine
from oeuvre_fast.evaluation._training import Training
from oeuvre_fast.kernels._feed import EVERY_STEP
from oeuvre_fast.kernels._rows import LARGEST_SQUARED_NORM
from oeuvre_fast.learners._base import Learner
from oeuvre_fast.losses import BINARY, Objective
from oeuvre_fast.selection._ogd_grid import Grid
from oeuvre_fast.selection._ranking import Losses, make_losses

_LOSSES, _FEWEST_STEPS = 1 << 17, 4096  # in a chunk: few enough to stay in cache, and enough to hide each call's cost


class Failure(NamedTuple):
    steps: int  # of the chunk, that the candidate took
    error: Exception


class _NoState(Record):
    unused: float


def _pass_on_weights(
    s: _NoState, _: np.ndarray, current: np.ndarray, previous: np.ndarray, weight: np.ndarray, out: np.ndarray
) -> int:
    for i in range(len(current)):
        out[0, i] = weight[i]
    return len(current)


class _LossLog(Estimator):
    """It estimates nothing: its records are each step's two losses and its weight."""

    def __init__(self) -> None:
        self._start(EstimatorEngine(_pass_on_weights, _NoState.new(), takes=EVERY_STEP))


class _SharedFeatures(Features):
    """Converts each chunk once, however many candidates read it."""

    def __init__(self, features: Features) -> None:
        self._features, self.is_sparse, self.names = features, features.is_sparse, features.names
        self.length, self.width, self.numbers = features.length, features.width, features.numbers
        self._kept: dict[bool, tuple[tuple[int, int], tuple[Rows, DataError | None]]] = {}

    def chunk_end(self, start: int, sparse: bool, copied: bool = True) -> int:
        return self._features.chunk_end(start, sparse, copied=True)

    def view(self, start: int, stop: int, sparse: bool) -> tuple[Rows, DataError | None]:
        if sparse not in self._kept or self._kept[sparse][0] != (start, stop):
            self._kept[sparse] = (start, stop), self._features.rows(start, stop, sparse)
        return self._kept[sparse][1]

    def error_in(self, rows: Rows, first_row: int) -> DataError | None:
        return self._features.error_in(rows, first_row)


class Candidates:
    """One call's pass over some data, for the candidates whose positions are the keys of `learners`.

    Each is fed by the driver that `evaluate` uses, except those that the grid can train together.
    """

    def __init__(self, learners: dict[int, Learner], metrics: list[Objective], data: Data) -> None:
        self._data, self._recorder = data, Recorder([_LossLog()], every=1)
        data.features = _SharedFeatures(data.features)
        self.running = {k: Training(learner, metrics[k], data, self._recorder) for k, learner in learners.items()}
        self._batch = next(iter(self.running.values())).engine.traits.batch
        self._most_steps = min(data.length, max(_FEWEST_STEPS, _LOSSES // len(metrics)))
        self._losses = Losses(*make_losses(len(metrics), self._most_steps + 2), np.empty(self._most_steps + 2))
        self._grid = Grid(self.running if data.length else {})

    def next_chunk(self, start: int, most_steps: int) -> tuple[int, DataError | None]:
        """Where the chunk from `start` ends: after these steps at most, or at a row that a candidate cannot take."""
        features, error = self._data.features, None
        # One of each kind stands for all that accept the same rows.
        readers = {_reading(training): training for training in self.running.values()}.values()
        stop = start + min(most_steps, self._most_steps) * self._batch - next(iter(readers)).model.waiting
        stop = min(stop, *(features.chunk_end(start, training.model.shape.sparse) for training in readers))
        for training in readers:
            samples, found = training.peek(start, stop)
            rows = as_rows(samples.rows)
            if not _is_surely_in_range(rows):
                found = features.error_in(rows, start) or found
            if found:
                stop, error = found.row, found
        return stop, error

    def run(self, start: int, stop: int) -> tuple[Losses, int, dict[int, Failure]]:
        """Train on a chunk. Return the losses, the most steps that a candidate took, and those that failed."""
        failures, steps, weighted = {}, 0, self._data.weight is not None
        current, previous, weight = self._losses
        if self._grid.members:  # first, since it writes whole groups
            self._grid.run(start, stop, self._losses)
        if self._grid.members:  # any that it has let go take the chunk again below
            steps = stop - start
            weight[:steps] = self._data.weight.floats(start, stop) if self._data.weight else 1.0
        for k in sorted(self.running.keys() - self._grid.members.keys()):
            training, error = self.running[k], None
            weighted = weighted or (self._batch > 1 and len(training.model.held.weight) > 0)
            self._recorder.start((stop - start) // self._batch + 1)
            try:
                training.run_chunk(start, stop)
            except Exception as caught:  # the others must still reach the end of the chunk
                error = caught
            (log,) = self._recorder.traces()
            if error:
                failures[k] = Failure(len(log), error)
            place = k // WIDTH, slice(len(log)), k % WIDTH
            current[place], previous[place], weight[: len(log)] = log.current, log.previous, log.estimate
            steps = max(steps, len(log))
        return Losses(current, previous, weight if weighted else NOTHING), steps, failures

    def remove(self, candidate: int) -> None:
        if candidate in self._grid.members:
            self._grid.release(candidate)
        del self.running[candidate]

    def close(self) -> None:
        """Bring every learner up to date."""
        for k in list(self._grid.members):
            self._grid.release(k)


def _is_surely_in_range(rows: Rows) -> bool:
    """One product clears nearly every chunk, sooner than a search for a bad value would."""
    return isinstance(rows, DenseRows) and float(np.vdot(rows.values, rows.values)) <= LARGEST_SQUARED_NORM


def _reading(training: Training) -> Hashable:
    """Learners that agree in this accept the same rows."""
    return training.model.shape.sparse, training.engine.loss.task == BINARY, training.engine.classes
