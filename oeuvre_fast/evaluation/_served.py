"""`Served`: the scores that a model gave each row before it learnt it, and those of the model before."""

from typing import Protocol

import numpy as np

from oeuvre_fast._inputs.columns import Column
from oeuvre_fast._inputs.containers import UserData
from oeuvre_fast._inputs.rows import Samples
from oeuvre_fast.estimators._base import Trace
from oeuvre_fast.learners._base import Learner
from oeuvre_fast.learners._engine import LearnerEngine
from oeuvre_fast.learners._lagged import LaggedModel


class Listener(Protocol):
    """A scorecard, as this layer knows it. See `metrics._scorecard.ScoreFeed`."""

    def check(self, y: Column | None) -> None: ...
    def take(self, scores: np.ndarray, y: np.ndarray, weight: np.ndarray) -> None: ...
    def take_one(self, scores: np.ndarray, y: float, weight: float, key: UserData) -> None: ...
    def notify(self) -> None: ...


def listener_for(scorecard: UserData, learner: Learner, by: UserData, rows: int) -> Listener | None:
    if scorecard is None and by is None:
        return None
    if not hasattr(scorecard, "_fed_by"):
        raise TypeError(f"scorecard must be a Scorecard, which by= needs too; got {scorecard!r}")
    return scorecard._fed_by(learner, by, rows)


class Served:
    """For one call. It passes the scores to any `listener` and, if it `keeps` them, holds them for the trace."""

    def __init__(self, engine: LearnerEngine, keeps: bool, listener: Listener | None) -> None:
        self._engine, self.keeps, self.listener = engine, keeps, listener
        self._kept: list[np.ndarray] = []

    def open(self, model: LaggedModel, samples: Samples) -> None:
        """Call this before the model takes a chunk of rows, and `close` after."""
        held, self._first = model.held, model.steps
        waiting = held.cut(len(held.y) - model.waiting, len(held.y))
        self._y, self._weight = np.concatenate([waiting.y, samples.y]), samples.weight
        if len(waiting.y) and len(waiting.weight) + len(samples.weight):
            self._weight = np.concatenate(
                [s.weight if len(s.weight) else np.ones(len(s.y)) for s in (waiting, samples)]
            )
        self._scores = np.empty((2, len(self._y) // model.batch + 1, model.batch, model.shape.classes or 1))
        model.serve_into(self._scores)

    def close(self, model: LaggedModel) -> None:
        model.serve_into(None)
        scores = self._scores[:, : model.steps - self._first]
        if self.keeps:
            self._kept.append(scores[0])
        if self.listener and (rows := scores.shape[1] * model.batch):
            self.listener.take(scores.reshape(2, rows, -1), self._y[:rows], self._weight[:rows])

    def recorded_in(self, trace: Trace) -> np.ndarray:
        """Steps by rows by classes, less whichever of the last two has one entry."""
        engine = self._engine
        every_step = self._kept or [np.empty((0, engine.traits.batch, engine.shape_for(0).classes or 1))]
        scores = np.concatenate(every_step)[trace.step - trace._span[0] - 1]
        scores = scores.squeeze(tuple(axis for axis in (1, 2) if scores.shape[axis] == 1))
        return -scores if engine.sign < 0 else scores
