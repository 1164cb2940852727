"""`Learner`, what it says of itself, and its working parts. A subclass gives `_build` and `stability`."""

import weakref
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from oeuvre_fast._core.component import Component, State, clone
from oeuvre_fast._core.errors import DataError
from oeuvre_fast._core.limits import Range
from oeuvre_fast._core.settings import Setting, whole_number
from oeuvre_fast._inputs.classes import MOST_CLASSES, SAY_WHICH, Classes, Label, checked_classes, labels_among
from oeuvre_fast._inputs.columns import UserColumn, UserData
from oeuvre_fast._inputs.data import features_of
from oeuvre_fast._inputs.features import Features
from oeuvre_fast._inputs.rows import RowBounds
from oeuvre_fast._older import states as older
from oeuvre_fast.estimators._rate_rule import Stability
from oeuvre_fast.kernels._contracts import LearnerKernel, Linear
from oeuvre_fast.learners._guarantees import Guarantee, Premises
from oeuvre_fast.learners._lagged import Build, LaggedModel, Shape
from oeuvre_fast.losses import BINARY, MULTICLASS, LossLike, NoBoundError, Objective, as_loss, as_metric

_CHUNK = 1 << 17  # labels

Labels: TypeAlias = UserData  # every label, or how many there are


class Traits(NamedTuple):
    """What a learner says of itself: how it is scored, and what its kernel can do."""

    name: str
    loss: Objective
    metric: Objective
    takes_sparse: bool = True  # if not, sparse rows are made dense first
    takes_classes: bool = False  # whether it can give a score for each of several classes
    averageable: bool = False  # whether it is `Averageable`, or is a network
    symmetric: bool = True  # whether swapping two labels only turns the sign of its scores
    grows: bool = False  # whether features can be added, as zeros at the end of its arrays, with no other effect
    batch: int = 1  # rows in a step
    is_users: bool = False

    @property
    def task(self) -> str:
        return self.loss.task

    @property
    def runs_users_code(self) -> bool:
        return self.is_users or self.loss.function is not None

    @property
    def may_turn(self) -> bool:
        """Whether it can learn two classes before it knows which is the positive one."""
        return self.task == BINARY and self.symmetric and not (self.loss.function or self.metric.function)


class LearnerEngine:
    """A learner's labels and, once it has seen rows, its model."""

    def __init__(self, traits: Traits, classes: list[Label] | None, build: Build) -> None:
        # Held weakly, or a large model would outlive its learner until the next collection of cycles.
        method = weakref.WeakMethod(build)
        self.build: Build = lambda shape: method()(shape)  # type: ignore[misc]
        self.traits, loss = traits, traits.loss
        self.classes = Classes.declared(classes) if classes else None  # the first rows give those of several
        if loss.task == BINARY:
            if classes and len(classes) != 2:
                raise ValueError(f'this loss takes two classes, not {len(classes)}; for more, use loss="softmax"')
            self.classes = self.classes or Classes(may_turn=traits.may_turn, are_usual=True)
        elif loss.task == MULTICLASS:
            if not traits.takes_classes:
                raise ValueError(
                    f"this {traits.name} gives one score for a row, so it cannot use the loss {loss.name}; "
                    "for several classes, use OGD, FTRL or MLP"
                )
        elif classes is not None:
            raise ValueError(f"classes is for classification, and the loss {loss.name} is not")
        self.model: LaggedModel | None = None
        self.names: list[str] | None = None  # of the features, if they came with names
        self.namer: Callable[[int], str] | None = None  # from a feature to its column, if an encoder made it
        self.order: np.ndarray | None = None  # if this call's rows were shuffled, where the user has each

    def name_of(self, feature: int) -> str | int:
        return self.namer(feature) if self.namer else self.names[feature] if self.names else feature

    @property
    def sign(self) -> int:
        """By which the kernel's scores are those of the positive class."""
        return -1 if self.classes and self.classes.is_turned else 1

    def take_class_numbers(self, is_turned: bool = False) -> None:
        """Another object has the labels. If class 0 proves to be its positive one, users are shown this as class 1."""
        if self.traits.task == BINARY and self.classes:
            self.classes = replace(self.classes, labels=(1.0, 0.0) if is_turned else (0.0, 1.0), is_turned=is_turned)

    def require_order(self) -> None:
        """From now on, it matters which of two labels is the positive one."""
        if self.classes and self.classes.may_turn:
            if not all(isinstance(label, int | float | None) for label in self.classes.labels):
                raise ValueError(f"your own metric must know which label is positive: {SAY_WHICH}")
            self.classes = replace(self.classes, may_turn=False)

    def settle_classes(self, y: UserColumn | None) -> None:
        """Find the classes, if there are several and they were not given. `encode` refuses cells that are none."""
        if self.traits.task != MULTICLASS or (self.classes and self.classes.are_declared):
            return
        if y is None:
            raise ValueError("the classes must be known in advance here: give classes=, as a count or the labels")
        found: list[Label] = []
        for start in range(0, y.length, _CHUNK):
            new = [one for one in labels_among(y.raw(start, start + _CHUNK)) if type(one) is not float or not one % 1]
            if len(found := labels_among(np.fromiter([*found, *new], object))) > MOST_CLASSES:
                raise DataError(f"y has over {MOST_CLASSES} distinct labels; if all are classes, give classes=", 0)
        if len(found) < 2:
            has = f"only the class {found[0]!r}" if found else "no whole numbers or strings to take as classes"
            raise DataError(f"the first call's y has {has}; give classes=, as a count or the labels", 0)
        self.classes = Classes.among(found)

    def encode(self, y: np.ndarray, first_row: int, is_encoded: bool = False) -> tuple[np.ndarray, DataError | None]:
        """Labels as the kernel takes them, up to one that does not fit, and its error. Two classes are -1 and 1."""
        assert self.classes
        numbers, self.classes, error = (y, self.classes, None) if is_encoded else self.classes.encode(y, first_row)
        return numbers * 2.0 - 1.0 if self.traits.task == BINARY else np.ascontiguousarray(numbers, np.float64), error

    def shape_for(self, width: int, sparse: bool = False, numbers: int | None = None) -> Shape:
        classes = (len(self.classes.labels) if self.classes else 0) if self.traits.task == MULTICLASS else None
        return Shape(width, sparse and self.traits.takes_sparse, classes, numbers)

    def begin(self, features: Features, y: UserColumn | None) -> LaggedModel:
        """Take the width, row format and classes from the first data, and check later data against them."""
        if self.model is None or not len(self.model.held.y):
            self.settle_classes(y)
            shape = self.shape_for(features.width, features.is_sparse, features.numbers)
            self.names, self.model = features.names, self.new_model(shape)
        return self.model_for(features)

    def model_for(self, features: Features) -> LaggedModel:
        """The model, once it is known to fit these rows. It grows with indexed ones."""
        assert self.model is not None
        if features.numbers != self.model.shape.numbers:
            raise DataError("this learner takes the rows of its OnlineModel, so give X to that model", 0)
        if features.numbers is not None and features.width > self.model.shape.width:
            self.model = self.model.widened(features.width)
        self._check_fit(features)
        return self.model

    def _check_fit(self, features: Features) -> None:
        assert self.model is not None
        if features.width != self.model.shape.width:
            raise DataError(f"X has {features.width} features, but the learner began with {self.model.shape.width}", 0)
        if features.names and self.names and features.names != self.names:
            numbered = list(map(str, range(features.width)))  # as pandas labels columns that have no names
            if numbered in (features.names, self.names) and set(features.names).isdisjoint(self.names):
                return
            new, old = next(pair for pair in zip(features.names, self.names, strict=True) if pair[0] != pair[1])
            raise DataError(f"X has the column {new!r} where the learner began with {old!r}", 0)

    def new_model(self, shape: Shape) -> LaggedModel:
        return LaggedModel(self.build, shape, self.traits.loss.kernel, self.traits.batch)

    def get_state(self) -> State:
        if self.model is None or not len(self.model.held.y):
            return {}
        labels = {"labels": self.classes and list(self.classes.labels), "is_turned": self.sign < 0}
        shape = {"width": self.model.shape.width, "numbers": self.model.shape.numbers}
        return shape | {"names": self.names} | labels | self.model.get_state()

    def set_state(self, state: State) -> None:
        if not state:
            return
        if state["labels"]:
            labels = tuple(state["labels"])
            # Up to format 6, the positive one of two strings was the one that sorts last.
            are_strings = self.traits.task == BINARY and all(isinstance(label, str | bytes) for label in labels)
            classes = self.classes or Classes()
            is_turned = state.get("is_turned", are_strings and not classes.are_declared and labels[1] < labels[0])
            self.classes = replace(classes, labels=labels, is_turned=is_turned)
        self.names = state["names"]
        numbers = None if state.get("numbers") is None else whole_number("numbers", state["numbers"], least=0)
        shape = self.shape_for(whole_number("width", state["width"]), "starts" in state["held"], numbers)
        self.model = self.new_model(shape)
        self.model.set_state(state)


class NotFittedError(ValueError, AttributeError):
    pass


class Learner(Component):
    """A model that `evaluate` trains on a stream."""

    _migrations = older.LEARNER
    traits = Setting[Traits]()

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
        """The score of a row of zeros; for several classes, one for each."""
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
