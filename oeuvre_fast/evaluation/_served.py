"""`Served`: the scores that a model gave each row before it learnt it."""

import numpy as np

from oeuvre_fast.estimators._trace import Trace
from oeuvre_fast.learners._engine import LearnerEngine


class Served:
    """For one call. It holds the scores of every step, whether that is recorded or not."""

    def __init__(self, engine: LearnerEngine) -> None:
        self._engine = engine
        self._scores = np.empty((0, engine.traits.batch, engine.shape_for(0).classes or 1))

    def start(self, steps: int) -> None:
        """Make room for this many steps, once the learner has its model."""
        model = self._engine.model
        assert model
        self._scores = np.empty((steps, model.batch, model.shape.classes or 1))
        model.serve_into(self._scores)

    def stop(self) -> None:
        if self._engine.model:
            self._engine.model.serve_into(None)

    def recorded_in(self, trace: Trace) -> np.ndarray:
        """Steps by rows by classes, less whichever of the last two has one entry."""
        labels, scores = self._engine.labels, self._scores[trace.step - trace._span[0] - 1]
        scores = scores.squeeze(tuple(axis for axis in (1, 2) if scores.shape[axis] == 1))
        return -scores if labels and labels.sign < 0 else scores
