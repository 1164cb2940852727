"""`ScoreFeed`: from a learner's scores to a scorecard."""

import math
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from oeuvre_fast._inputs.columns import Column
from oeuvre_fast._inputs.containers import UserData
from oeuvre_fast._inputs.labels import ClassLabels, Label
from oeuvre_fast.learners._engine import LearnerEngine
from oeuvre_fast.losses import BINARY, MULTICLASS, NO_TARGET
from oeuvre_fast.metrics._definitions import PROBABILITIES, RANKS, VALUES
from oeuvre_fast.metrics._outcomes import Outcomes, check_fit
from oeuvre_fast.metrics._segments import Keys

if TYPE_CHECKING:
    from oeuvre_fast.metrics._scorecard import Scorecard

_LEAST_SCORE = -700.0  # whose odds against a float can hold


class ScoreFeed:
    """Labels come as the learner's kernel takes them: a quantity, -1 or 1, or a class number."""

    def __init__(self, card: "Scorecard", engine: LearnerEngine, keys: Callable[[int, int], Keys]) -> None:
        self._card, self._engine, self._keys, self._rows = card, engine, keys, 0
        self._task = engine.loss.task
        self._pair: list[Label] | None = None  # the scorecard's negative and positive label
        if self._task == NO_TARGET:
            raise ValueError(f"a scorecard needs labels and predictions, and {engine.name} with no loss has neither")
        if keys(0, 0) is not None and engine.traits.batch > 1:
            raise ValueError("by= does not go with a learner that takes mini-batches")

    def check(self, y: Column | None) -> None:
        """Call this before the learner takes a row of `y`. If that is None, its labels are class numbers."""
        engine, card = self._engine, self._card
        kind = PROBABILITIES if engine.loss.gives_probabilities else RANKS
        classes = len(engine.labels.known) if engine.labels else 0
        check_fit(list(card._metrics.values()), classes, kind if classes else VALUES)
        if y and engine.labels and classes == 2:
            known = [label for label in engine.labels.known if label is not None]
            if engine.labels.are_given and not card._coder.labels:
                card._coder.restore(known)
            self._pair = card._coder.two_classes(known, y)

    def take(self, scores: np.ndarray, y: np.ndarray, weight: np.ndarray) -> None:
        """`scores` has the current and the previous model's, each of rows by scores."""
        current, previous = map(self._predictions, scores)
        y = np.maximum(y, 0) if self._task == BINARY else y
        if self._pair and self._engine.labels and any(map(operator.eq, self._engine.labels.known, self._pair[::-1])):
            y, current, previous = 1 - y, 1 - current, 1 - previous  # the learner has the labels the other way round
        rows = Outcomes(y, current, previous, weight)
        start, self._rows = self._rows, self._rows + len(y)
        self._card._take_after_waiting(rows, self._keys(start, self._rows))

    def take_one(self, scores: np.ndarray, y: float, weight: float, key: UserData) -> None:
        """The same for one row, where two classes are 0 and 1."""
        if self._task == MULTICLASS:
            current, previous = self._predictions(scores)
        else:
            current, previous = scores.tolist()
            if self._task == BINARY:
                current, previous = _logistic(current), _logistic(previous)
        with self._card._lock:
            self._card._add(y, current, previous, weight, key)

    def notify(self) -> None:
        """Call this after `take` or `take_one`, once all else is up to date: it may call back."""
        self._card._notify()

    def _predictions(self, scores: np.ndarray) -> np.ndarray:
        if self._task == MULTICLASS:
            chances = ClassLabels.probabilities(scores)
            return chances[:, 1] if chances.shape[1] == 2 else chances
        return 1 / (1 + np.exp(-np.maximum(scores[:, 0], _LEAST_SCORE))) if self._task == BINARY else scores[:, 0]


def _logistic(score: float) -> float:
    return 1 / (1 + math.exp(-max(score, _LEAST_SCORE)))
