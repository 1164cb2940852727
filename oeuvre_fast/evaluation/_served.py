"""`Served`: the scores that a model gave each row before it learnt it, and those of the model before."""

import numpy as np

from oeuvre_fast._inputs.containers import UserData
from oeuvre_fast._inputs.rows import Samples
from oeuvre_fast.estimators._base import Trace
from oeuvre_fast.learners._engine import LearnerEngine
from oeuvre_fast.learners._lagged import LaggedModel
from oeuvre_fast.metrics._scorecard import Scorecard, ScoreFeed


def feed_for(scorecard: UserData, engine: LearnerEngine, by: UserData, rows: int) -> ScoreFeed | None:
    if scorecard is None and by is None:
        return None
    if not isinstance(scorecard, Scorecard):
        raise TypeError(f"scorecard must be a Scorecard, which by= needs too; got {scorecard!r}")
    return ScoreFeed(scorecard, engine, by, rows)


class Served:
    """For one call. It passes the scores to any `card` and, if it `keeps` them, holds them for the trace."""

    def __init__(self, engine: LearnerEngine, keeps: bool, card: ScoreFeed | None) -> None:
        self._engine, self.keeps, self.card = engine, keeps, card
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
        if self.card and (rows := scores.shape[1] * model.batch):
            self.card.take(scores.reshape(2, rows, -1), self._y[:rows], self._weight[:rows])

    def recorded_in(self, trace: Trace) -> np.ndarray:
        """Steps by rows by classes, less whichever of the last two has one entry."""
        engine = self._engine
        every_step = self._kept or [np.empty((0, engine.traits.batch, engine.shape_for(0).classes or 1))]
        scores = np.concatenate(every_step)[trace.step - trace._span[0] - 1]
        scores = scores.squeeze(tuple(axis for axis in (1, 2) if scores.shape[axis] == 1))
        return -scores if engine.sign < 0 else scores
