"""`LearnerEngine`: the working parts of a learner, which the rest of the library uses and users never see."""

from collections.abc import Callable
from typing import NamedTuple

from oeuvre_fast._core.arguments import whole_number
from oeuvre_fast._core.component import State
from oeuvre_fast._core.errors import DataError
from oeuvre_fast._inputs.columns import Column
from oeuvre_fast._inputs.features import Features
from oeuvre_fast._inputs.labels import BinaryLabels, ClassLabels, Label, Labels
from oeuvre_fast.estimators._recorder import Recorder
from oeuvre_fast.learners._lagged import Build, LaggedModel, Shape
from oeuvre_fast.losses import BINARY, MULTICLASS, Objective


class Traits(NamedTuple):
    """What a learner's kernel can do."""

    takes_sparse: bool = True  # if not, sparse rows are made dense first
    takes_classes: bool = False  # whether it can give a score for each of several classes
    averageable: bool = False  # whether it is `Averageable`, or is a network
    symmetric: bool = True  # whether swapping two labels only turns the sign of its scores
    grows: bool = False  # whether features can be added, as zeros at the end of its arrays, with no other effect
    batch: int = 1  # rows in a step
    is_users: bool = False


class LearnerEngine:
    """A learner's loss, metric and labels and, once it has seen rows, its model."""

    def __init__(
        self, name: str, loss: Objective, metric: Objective, classes: list[Label] | None, traits: Traits
    ) -> None:
        self.name, self.loss, self.metric, self.traits = name, loss, metric, traits
        self.labels: Labels | None = None
        if loss.task == BINARY:
            self.labels = BinaryLabels(classes, traits.symmetric and not (loss.function or metric.function))
        elif loss.task == MULTICLASS:
            if not traits.takes_classes:
                raise ValueError(
                    f"this {name} gives one score for a row, so it cannot use the loss {loss.name}; "
                    "for several classes, use OGD, FTRL or MLP"
                )
            self.labels = ClassLabels(classes)
        elif classes is not None:
            raise ValueError(f"classes is for classification, and the loss {loss.name} is not")
        self.model: LaggedModel | None = None
        self.recorder: tuple[object, Recorder] | None = None  # that of the last call, with what it was made for
        self.names: list[str] | None = None  # of the features, if they came with names
        self.namer: Callable[[int], str] | None = None  # from a feature to its column, if an encoder made it

    def name_of(self, feature: int) -> str | int:
        return self.namer(feature) if self.namer else self.names[feature] if self.names else feature

    @property
    def is_trained(self) -> bool:
        return self.model is not None and len(self.model.held.y) > 0

    @property
    def runs_users_code(self) -> bool:
        return self.traits.is_users or self.loss.function is not None

    def known_labels(self) -> list[Label] | None:
        return None if self.labels is None else list(self.labels.known)

    def set_labels(self, known: list[Label] | None) -> None:
        if self.labels is not None:
            self.labels.known = list(known or ())

    def shape_for(self, width: int, sparse: bool = False, numbers: int | None = None) -> Shape:
        classes = len(self.labels.known) if isinstance(self.labels, ClassLabels) else None
        return Shape(width, sparse and self.traits.takes_sparse, classes, numbers)

    def begin(self, build: Build, features: Features, y: Column | None) -> LaggedModel:
        """Take the width, row format and classes from the first data, and check later data against them."""
        if self.model is None or not len(self.model.held.y):
            if isinstance(self.labels, ClassLabels):
                self.labels.settle(y)
            shape = self.shape_for(features.width, features.is_sparse, features.numbers)
            self.names, self.model = features.names, self._new_model(build, shape)
        return self.model_for(build, features)

    def model_for(self, build: Build, features: Features) -> LaggedModel:
        """The model, once it is known to fit these rows. It grows with indexed ones."""
        assert self.model is not None
        if features.numbers != self.model.shape.numbers:
            raise DataError("this learner takes the rows of its OnlineModel, so give X to that model", 0)
        if features.numbers is not None and features.width > self.model.shape.width:
            self.model = self.model.widened(build, features.width)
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

    def _new_model(self, build: Build, shape: Shape) -> LaggedModel:
        return LaggedModel(build, shape, self.loss.kernel, self.traits.batch)

    def get_state(self) -> State:
        if self.model is None or not self.is_trained:
            return {}
        labels = self.known_labels()
        shape = {"width": self.model.shape.width, "numbers": self.model.shape.numbers}
        return shape | {"names": self.names, "labels": labels} | self.model.get_state()

    def set_state(self, build: Build, state: State) -> None:
        if not state:
            return
        self.set_labels(state["labels"])
        self.names = state["names"]
        numbers = None if state.get("numbers") is None else whole_number("numbers", state["numbers"], least=0)
        shape = self.shape_for(whole_number("width", state["width"]), "starts" in state["held"], numbers)
        self.model = self._new_model(build, shape)
        self.model.set_state(build, state)
