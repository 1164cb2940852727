"""`Learner`: what every learner shares. A subclass gives `_build` and `stability`."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from oeuvre_fast._core.component import Component, State, clone
from oeuvre_fast._core.limits import Range
from oeuvre_fast._inputs.classes import checked_classes
from oeuvre_fast._inputs.columns import Column, UserData
from oeuvre_fast._inputs.data import features_of
from oeuvre_fast._inputs.features import Features
from oeuvre_fast._inputs.rows import RowBounds
from oeuvre_fast._older import states as older
from oeuvre_fast.estimators._stability import Stability
from oeuvre_fast.kernels._contracts import LearnerKernel, Linear
from oeuvre_fast.learners._engine import LearnerEngine, Traits
from oeuvre_fast.learners._guarantees import Guarantee, Premises
from oeuvre_fast.learners._lagged import LaggedModel, Shape
from oeuvre_fast.losses import BINARY, MULTICLASS, LossLike, as_loss, as_metric
from oeuvre_fast.losses._bounds import NoBoundError

Labels: TypeAlias = UserData  # every label, or how many there are


class NotFittedError(ValueError, AttributeError):
    pass


class Learner(Component):
    """A model that `evaluate` trains on a stream."""

    _migrations = older.LEARNER

    def __init__(self, *, loss: LossLike, metric: LossLike | None, classes: Labels = None, **abilities: Any) -> None:
        """`abilities` are fields of `Traits`."""
        self.loss: LossLike | None = loss
        self.metric, self.classes = metric, checked_classes(classes)
        objective = as_loss(loss, None if self.classes is None else BINARY if len(self.classes) == 2 else MULTICLASS)
        self._start(Traits(type(self).__name__, objective, as_metric(metric, objective), **abilities))

    def _start(self, traits: Traits) -> None:
        self.traits, self._engine = traits, LearnerEngine(traits, self.classes, self._build)
        self._trainer: Any = None  # that of the last call, which the next may use again

    def _build(self, shape: Shape) -> LearnerKernel:
        """A kernel that has learnt nothing."""
        raise NotImplementedError

    @property
    def stability(self) -> Callable[[int], float]:
        """The rate at which |current - previous| falls, for `Oeuvre(stability=...)`."""
        raise NotImplementedError(f"{type(self).__name__} does not state a stability rate")

    @property
    def steps(self) -> int:
        """How many steps the learner has taken."""
        return self._engine.model.steps if self._engine.model else 0

    @property
    def rows_seen_(self) -> int:
        """How many rows it has taken, with any that wait for their batch."""
        model = self._engine.model
        return model.steps * model.batch + model.waiting if model else 0

    @property
    def coef_(self) -> np.ndarray:
        """The weight of each feature; for several classes, a row of them for each class."""
        return self._linear().coefficients()[0][..., : self._model().shape.width] * self._engine.sign

    @property
    def intercept_(self) -> np.ndarray | float:
        intercept = self._linear().coefficients()[1] * self._engine.sign
        return intercept if np.ndim(intercept) else float(intercept)

    @property
    def classes_(self) -> np.ndarray:
        """The labels, in the order of `predict_proba`. Of two, a positive score means the second."""
        if self.traits.loss.task not in (BINARY, MULTICLASS):
            raise AttributeError(f"a learner with the loss {self.traits.loss.name} has no classes")
        self._model()
        assert self._engine.classes
        return self._engine.classes.array.copy()

    def predict(self, X: UserData) -> np.ndarray:
        """The predicted target, or class label, of each row. Predicting changes nothing."""
        scores = self.decision_function(X)
        if self._engine.classes is None:
            return scores
        return self.classes_[scores.argmax(axis=1) if scores.ndim == 2 else (scores > 0).astype(np.intp)]

    def predict_proba(self, X: UserData) -> np.ndarray:
        """The probability of each class in `classes_`, for each row."""
        loss = self.traits.loss
        if not loss.gives_probabilities:
            raise ValueError(f"the loss {loss.name} gives no probabilities; use predict or decision_function")
        return probabilities(self.decision_function(X))

    def decision_function(self, X: UserData) -> np.ndarray:
        """The raw score of each row: for the logistic loss, the log-odds; for softmax, one for each class."""
        self._model()
        with self._lock:
            model = self._engine.model_for(features := features_of(X))
        sparse, classes = model.shape.sparse, model.shape.classes
        out, start = np.empty((features.length, classes) if classes else features.length), 0
        while start < features.length:
            stop = features.chunk_end(start, sparse, copied=True)
            rows, error = features.rows(start, stop, sparse)
            if error := features.error_in(rows, start) or error:
                raise error
            with self._lock:
                model.score(rows, out[start:stop])
            start = stop
        return out * self._engine.sign

    def _guarantee(self, rows: RowBounds) -> Guarantee:
        """What holds on any rows within these bounds. `NoBoundError` says what is missing."""
        premises = Premises(self.traits.loss, self.traits.metric, rows, len(self.classes or ()))
        scores = self._score_range(premises)
        return premises.guarantee(scores, lambda: self._score_change(premises, scores))

    def _score_range(self, premises: Premises) -> Range:
        """The scores that it can ever give a row. With a score for each class, this bounds their norm."""
        raise NoBoundError("no bound on its scores is known; use OGD or OMD with a radius, RDA with l2, or Hedge")

    def _score_change(self, premises: Premises, scores: Range) -> tuple[float, Stability]:
        """A constant and a rate, whose product bounds the change that one update makes to any row's score."""
        raise NotImplementedError

    def _begin(self, features: Features, y: Column | None) -> LaggedModel:
        return self._engine.begin(features, y)

    def _model(self) -> LaggedModel:
        if self._engine.model is None:
            raise NotFittedError(f"this {type(self).__name__} has seen no data yet; pass it to evaluate first")
        return self._engine.model

    def _linear(self) -> Linear:
        with self._lock:
            return as_linear(self._model().caught_up())

    def _get_state(self) -> State:
        return self._engine.get_state()

    def _set_state(self, state: State) -> None:
        self._engine.set_state(state)


class Wrapper(Learner):
    """A learner built round another, which serves as its recipe and is itself left untrained."""

    def __init__(self, learner: Learner) -> None:
        name = type(self).__name__
        if not isinstance(learner, Learner):
            raise TypeError(f"{name} wraps a learner such as OGD(); got {learner!r}")
        if learner.rows_seen_:
            raise ValueError(f"{name} needs a learner that has not been trained yet")
        self.learner, self.loss, self.metric, self.classes = learner, learner.loss, learner.metric, learner.classes
        self._start(learner.traits._replace(name=name, averageable=False))

    def _build_inner(self, shape: Shape) -> LearnerKernel:
        return clone(self.learner)._build(shape)  # a user's `build` may change its object


def probabilities(scores: np.ndarray) -> np.ndarray:
    """A column for each class, from a score for each or from the log-odds of the second of two."""
    if scores.ndim == 1:
        return np.exp(-np.logaddexp(0, np.column_stack([scores, -scores])))
    odds = np.exp(scores - scores.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


def as_linear(kernel: LearnerKernel) -> Linear:
    if not isinstance(kernel, Linear):
        raise AttributeError("this learner is not a linear model, so it has no coefficients")
    return kernel
