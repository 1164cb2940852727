"""`Field`: trains the candidates of a selection on the same rows, a chunk at a time, and gathers their losses."""

from typing import Any

import numpy as np

from oeuvre_fast._core.component import state_of
from oeuvre_fast._core.errors import DataError
from oeuvre_fast._inputs.columns import NOTHING
from oeuvre_fast._inputs.features import Features, Rows
from oeuvre_fast._jit.lanes import WIDTH
from oeuvre_fast.estimators._base import Estimator
from oeuvre_fast.estimators._recorder import Recorder
from oeuvre_fast.evaluation._training import Data, Training
from oeuvre_fast.kernels._feed import LARGEST
from oeuvre_fast.kernels._rows import DenseRows
from oeuvre_fast.learners._base import Learner
from oeuvre_fast.losses import Loss
from oeuvre_fast.selection._comparison import Losses
from oeuvre_fast.selection._ogd_grid import Grid
from oeuvre_fast.selection._standings import make_losses

_LOSSES, _FEWEST_STEPS = 1 << 17, 4096  # in a chunk: few enough to stay in cache, and enough to hide each call's cost

Failure = tuple[int, Exception]  # the steps of the chunk that a candidate took, and what stopped it


def _tap(s: Any, _: Any, current: np.ndarray, previous: np.ndarray, weight: np.ndarray, out: np.ndarray) -> int:
    for i in range(len(current)):
        out[0, i] = weight[i]
    return len(current)


class _Tap(Estimator):
    """Its records are each step's two losses and its weight."""

    _takes_weights = True

    def __init__(self) -> None:
        self._start(_tap, state_of("unused"))


class _SharedFeatures(Features):
    """Converts each chunk once, however many candidates read it."""

    def __init__(self, features: Features) -> None:
        vars(self).update(vars(features))
        self._kept: dict[bool, Any] = {}

    def rows(self, start: int, stop: int, sparse: bool) -> tuple[Rows, DataError | None]:
        if self._kept.get(sparse, [None])[0] != (start, stop):
            self._kept[sparse] = (start, stop), super().rows(start, stop, sparse)
        return self._kept[sparse][1]


class Field:
    """One call's pass over some data, for the candidates whose positions are the keys of `learners`."""

    def __init__(self, learners: dict[int, Learner], metrics: list[Loss], data: Data) -> None:
        self.learners, self._data, self._tap = learners, data, _Tap()
        data.features = _SharedFeatures(data.features)
        self._recorder = Recorder([self._tap], 0, 1)
        self._trainings = {k: Training(learner, metrics[k], data, self._recorder) for k, learner in learners.items()}
        for learner in learners.values() if data.length else ():
            learner._begin(data.features, data.y)
        self._batch = next(iter(learners.values()))._batch
        formats = {learner._sparse for learner in learners.values()}
        wanted = max(_FEWEST_STEPS, _LOSSES // len(metrics)) * self._batch
        self._rows = min(data.length, wanted, *map(data.features.chunk_rows, formats))
        steps = self._rows // self._batch + 2
        self._current, self._previous = make_losses(len(metrics), steps)
        self._weight = np.empty(steps)
        self._recorder.reserve(steps)
        self._grid = Grid(learners, metrics)

    def next_chunk(self, start: int, most_steps: int) -> tuple[int, DataError | None]:
        """Where the chunk from `start` ends: after these steps at most, or at a row that a candidate cannot take."""
        held = next(iter(self.learners.values()))._held
        unfinished = 0 if held is None else len(held.y) % self._batch
        stop, error = min(self._data.length, start + self._rows, start + most_steps * self._batch - unfinished), None
        for learner in {_reading(learner): learner for learner in self.learners.values()}.values():
            known = None if learner._labels is None else list(learner._labels.known)
            samples, found = self._data.read(learner, start, stop)
            if known is not None:
                learner._labels.known = known
            rows = samples.rows
            if not (isinstance(rows, DenseRows) and float(np.vdot(rows.values, rows.values)) <= LARGEST**2):
                found = self._data.features.error_in(rows, start) or found
            if found:
                stop, error = found.row, found
        return stop, error

    def run(self, start: int, stop: int) -> tuple[Losses, int, dict[int, Failure]]:
        """Train on a chunk. Return the losses, the most steps that a candidate took, and those that failed."""
        failures, steps, weighted = {}, 0, self._data.weight is not None
        losses = Losses(self._current, self._previous, self._weight)
        if self._grid.members:  # first, since it writes whole groups
            self._grid.run(lambda learner: self._data.read(learner, start, stop)[0], losses)
        if self._grid.members:
            steps = stop - start
            self._weight[:steps] = self._data.weight.floats(start, stop) if self._data.weight else 1.0
        for k in sorted(self.learners.keys() - self._grid.members.keys()):
            learner = self.learners[k]
            before, error = learner._steps, None
            weighted = weighted or (learner._batch > 1 and bool(learner._held and len(learner._held.weight)))
            self._recorder.sinks.table["recorded"] = 0
            try:
                self._trainings[k].run_chunk(start, stop)
            except Exception as caught:  # the others must still reach the end of the chunk
                error = caught
            taken = learner._steps - before
            if error:
                failures[k] = taken, error
            place = k // WIDTH, slice(taken), k % WIDTH
            self._current[place], self._previous[place], self._weight[:taken] = self._recorder._records[0][:, :taken]
            steps = max(steps, taken)
        return losses if weighted else losses._replace(weight=NOTHING), steps, failures

    def remove(self, candidate: int) -> None:
        if candidate in self._grid.members:
            self._grid.release(candidate)
        del self.learners[candidate]

    def close(self) -> None:
        """Bring every learner up to date."""
        for k in list(self._grid.members):
            self._grid.release(k)


def _reading(learner: Learner) -> Any:
    """Learners that agree in this accept the same rows."""
    labels = learner._labels
    return learner._sparse, labels and (type(labels), learner.classes is None, learner._symmetric, *labels.known)
