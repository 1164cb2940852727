"""`LearnerEngine`: the working parts of a learner, which the rest of the library uses and users never see."""

import weakref
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from oeuvre_fast._core.arguments import whole_number
from oeuvre_fast._core.component import State
from oeuvre_fast._core.errors import DataError
from oeuvre_fast._inputs.classes import MOST_CLASSES, SAY_WHICH, Classes, Label, labels_among
from oeuvre_fast._inputs.columns import Column
from oeuvre_fast._inputs.features import Features
from oeuvre_fast.learners._lagged import Build, LaggedModel, Shape
from oeuvre_fast.losses import BINARY, MULTICLASS, Objective

_CHUNK = 1 << 17  # labels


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
        self.name, self.loss, self.metric = traits[:3]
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

    def settle_classes(self, y: Column | None) -> None:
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

    def begin(self, features: Features, y: Column | None) -> LaggedModel:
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
