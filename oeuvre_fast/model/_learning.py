"""`Learning`: a learner as it is trained on an encoder's rows, whether those come from files, tables or events."""

import contextlib
import math
from collections.abc import Generator, Hashable, Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from oeuvre_fast._core.component import State, clone, settings_of
from oeuvre_fast._core.errors import DataError, DivergenceError, warn
from oeuvre_fast._inputs.containers import UserData
from oeuvre_fast._inputs.data import Data
from oeuvre_fast.encoding._errors import Message, listing, option
from oeuvre_fast.estimators._base import Estimator
from oeuvre_fast.evaluation._trainer import Trainer
from oeuvre_fast.evaluation._training import feed_for
from oeuvre_fast.learners._averaged import Averaged
from oeuvre_fast.learners._base import Learner, Wrapper
from oeuvre_fast.learners._ftrl import FTRL
from oeuvre_fast.learners._hedge import Hedge
from oeuvre_fast.learners._ogd import OGD
from oeuvre_fast.learners._standardised import Standardised
from oeuvre_fast.losses import BINARY, MULTICLASS, REGRESSION
from oeuvre_fast.metrics._scorecard import Scorecard, is_symmetric, name_classes
from oeuvre_fast.model._history import History, Traces
from oeuvre_fast.model._serving import Answers

if TYPE_CHECKING:  # it loads Arrow
    from oeuvre_fast.encoding._encoder import Encoder

# A model is surely worse than a constant if, after so many steps, its loss is this many times as high, at this level.
_STEPS_TO_JUDGE, _WORSE, _SURELY = 200, 1.02, 0.999
_STEPS_FOR_IDS, _NO_BETTER = 1000, 0.99  # of the constant's loss

# Each task's losses, the default first.
LOSSES = {REGRESSION: ("squared", "absolute", "huber"), BINARY: ("logistic", "hinge"), MULTICLASS: ("softmax",)}


class Learning:
    """The first of its `estimators` is the one to read. Any `scorecard` is given each row's label and predictions.

    Attributes:
        classes: The labels, by the numbers that the learner's kernel has.
    """

    def __init__(
        self, encoder: "Encoder", learner: Learner, estimators: dict[str, Estimator], scorecard: Scorecard | None
    ) -> None:
        assert encoder.target
        self.encoder, self.target, self.learner, self.engine = encoder, encoder.target, learner, learner._engine
        self.estimators, self.scorecard, self.history = estimators, scorecard, History()
        self.constant = BestConstant.start(0 if learner.traits.task == REGRESSION else len(self.target.codes))
        self.answers, self._has_warned = Answers(learner.traits.loss, self.target.task), False
        self.classes: Sequence[Hashable] = ()
        if not encoder.takes_indices:
            self.engine.namer = encoder.column_of
        self.let_classes_turn(learner.traits.may_turn and (scorecard is None or is_symmetric(scorecard)))
        self.follow_classes()

    def let_classes_turn(self, may_turn: bool) -> None:
        """Say whether two classes can be learnt before it is known which is the positive one."""
        self.target.classes = replace(self.target.classes, may_turn=may_turn)

    def follow_classes(self) -> None:
        """Call this once the target may have met a new label."""
        self.classes = self.target.classes.completed
        self.engine.take_class_numbers(self.target.classes.is_turned)
        if self.scorecard and self.learner.traits.task != REGRESSION:
            name_classes(self.scorecard, self.target.classes)

    def learn(
        self,
        parts: Iterable[Data],
        rows: int,
        every: int = 1,
        predictions: bool = False,
        by: UserData = None,
        stop: Estimator | None = None,
    ) -> Traces:
        """As `evaluate` with a dict of estimators, on this many rows, which come in parts."""

        def counted() -> Generator[Data, None, None]:
            for data in parts:
                before = self.learner.rows_seen_
                try:
                    yield data
                finally:  # a part may end early, at a bad row, a stop or Ctrl-C
                    count = max(self.learner.rows_seen_ - before, 0)
                    assert data.y
                    self.count(data.y.floats(0, count), data.weight.floats(0, count) if data.weight else None)

        learner, card = self.learner, feed_for(self.scorecard, self.engine, by, rows)
        trainer = Trainer.of(learner, list(self.estimators.values()), every, stop)
        try:
            with contextlib.closing(counted()) as each:
                taken = trainer.take(each, rows, learner.traits.metric, predictions, card)
        except (DataError, DivergenceError) as error:
            error.trace = dict(zip(self.estimators, error.trace, strict=True))
            self.history.add_traces(error.trace)
            raise
        self.history.add_traces(traces := dict(zip(self.estimators, taken, strict=True)))
        return traces

    def count(self, y: np.ndarray, weight: np.ndarray | None) -> None:
        """Take in the targets of rows that have been learnt."""
        self.history.rows += len(y)
        self.constant.add(y, weight)

    @property
    def constant_loss(self) -> float | None:
        """The best constant prediction's, if that is known."""
        metric = self.learner.traits.metric
        return None if metric.function else self.constant.loss(metric.name)

    def check_constant(self) -> None:
        """Warn, once, if the model is surely worse than the best constant prediction."""
        metric, estimator = self.learner.traits.metric, next(iter(self.estimators.values()))
        if self._has_warned or estimator.steps < _STEPS_TO_JUDGE or metric.function:
            return
        constant = self.constant.most_loss(metric.name)
        if not constant or not estimator.estimate > constant * _WORSE:  # which spares finding the interval
            return
        lowest = estimator.interval(_SURELY)[0] if estimator.traits.has_interval else estimator.estimate / 2
        if lowest > constant * _WORSE:
            self._has_warned = True
            warn(
                f"the model is worse than a constant prediction: its loss is about {estimator.estimate:.4g}, and the "
                f"best constant's is at most {constant:.4g}. Its steps may be too large, or its features not scaled"
            )

    def advice_on_ids(self) -> Message | None:
        """What to do if columns of numbers look like IDs, and the model has learnt next to nothing from them."""
        (name, estimator), columns = next(iter(self.estimators.items())), self.encoder.like_ids
        if not columns or estimator.steps < _STEPS_FOR_IDS or not (constant := self.constant_loss):
            return None
        history = self.history.table()  # the constant's loss is over the whole run, so the model's must be too
        loss = np.average(history[name], weights=np.diff(history["step"], prepend=0))
        if not loss > _NO_BETTER * constant:
            return None
        cause = (
            f"the model is no better than a constant, and the whole numbers in {listing(columns, 3)} repeat like IDs"
        )
        return f"{cause}; if they are, give " + option("categorical", columns)

    def get_state(self) -> State:
        """All but the parts that it was made with."""
        return self.history.get_state() | {"targets": self.constant.sums}

    def set_state(self, state: State) -> None:
        features, model = self.encoder.features, self.engine.model
        # The slots of indexed rows may have grown ahead of the learner.
        widths = range(features.width + 1) if self.encoder.is_indexed else [features.width]
        if model and (model.shape.width not in widths or model.shape.numbers != features.numbers):
            raise ValueError("the saved state is damaged: its learner does not fit its columns")
        self.history.set_state(state)
        self.constant = BestConstant(np.array(state["targets"]))


class BestConstant:
    """The loss of the best constant prediction, which shows whether a model has learnt anything.

    `sums` holds each class's weight, or else a quantity's weight, mean and sum of squared deviations.
    """

    def __init__(self, sums: np.ndarray) -> None:
        self.sums = sums
        self._has_classes = len(sums) > 1

    @classmethod
    def start(cls, classes: int) -> Self:
        """`classes` is their number, or 0 for a quantity."""
        return cls(np.zeros((classes, 1) if classes else (1, 3)))

    def add(self, y: np.ndarray, weight: np.ndarray | None) -> None:
        if self._has_classes:
            self.sums[:, 0] += np.bincount(y.astype(np.intp), weight, len(self.sums))
        elif (added := len(y) if weight is None else weight.sum()) > 0:
            mass, mean, squares = self.sums[0]
            own_mean = np.average(y, weights=weight)
            squares += added * np.average((y - own_mean) ** 2, weights=weight)
            gap, share = own_mean - mean, added / (mass + added)
            self.sums[0] = mass + added, mean + gap * share, squares + gap * gap * mass * share

    def most_loss(self, metric: str) -> float | None:
        """`loss`, or else a bound on it."""
        if metric in ("absolute", "huber") and (variance := self.loss("squared")) is not None:
            return math.sqrt(variance) if metric == "absolute" else variance / 2
        return self.loss(metric)

    def loss(self, metric: str) -> float | None:
        """None where it would take more than these sums to find."""
        if not (mass := self.sums[:, 0].sum()):
            return None
        if not self._has_classes:
            return float(self.sums[0, 2] / mass) if metric == "squared" else None
        shares = self.sums[self.sums > 0] / mass
        if metric in ("logistic", "softmax"):
            return float(shares @ np.log(1 / shares))
        return float(1 - shares.max()) * (2 if metric == "hinge" else 1)


def default_learner(loss: str, classes: int, is_indexed: bool) -> tuple[type[OGD | FTRL], dict[str, Any]]:
    """Its class and settings, for rows that are to be standardised. A rare category needs a step size of its own."""
    if is_indexed:
        return FTRL, {"learning_rate": "by_loss"}
    return OGD, {"learning_rate": "by_classes"} if loss == "softmax" and classes > 3 else {}


def learner_for(given: Learner | None, task: str, classes: int, is_indexed: bool, standardise: bool) -> Learner:
    """A new learner. `classes` is their number."""
    if given is None:
        kind, settings = default_learner(LOSSES[task][0], classes, is_indexed)
        given = kind(loss=LOSSES[task][0], **settings)
    learner = _with_class_numbers(given, classes)
    return Standardised(learner) if standardise and _needs_scaling(learner) else learner


def _needs_scaling(learner: Learner) -> bool:
    """A `Hedge`'s features are predictions, in the target's own units."""
    if isinstance(learner, Averaged):
        return _needs_scaling(learner.learner)
    return not isinstance(learner, Hedge | Standardised)


def _with_class_numbers(learner: Learner, classes: int) -> Learner:
    if isinstance(learner, Wrapper):
        return clone(learner, learner=_with_class_numbers(learner.learner, classes))
    needs_count = learner.classes is not None or learner.traits.task == MULTICLASS
    return clone(learner, classes=classes) if needs_count and "classes" in settings_of(learner) else clone(learner)
