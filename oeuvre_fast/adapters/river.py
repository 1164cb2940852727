"""River classifiers, regressors and pipelines that estimate their own current loss."""

import copy
import functools
import inspect
import math
from collections.abc import Callable, Hashable, Iterator
from typing import ClassVar, Self, TypeAlias, cast

import numpy as np

from oeuvre_fast._core.component import State, clone
from oeuvre_fast._core.errors import DataError
from oeuvre_fast._core.limits import LEAST_PROBABILITY, UNBOUNDED
from oeuvre_fast._inputs.columns import UserData, as_float
from oeuvre_fast.adapters._pairing import IMMUTABLE, Pairing, Score, copied, needing
from oeuvre_fast.adapters._predictions import Row, Scored, check_metrics, classes_of, needs_more_than_labels
from oeuvre_fast.estimators._base import Estimator
from oeuvre_fast.losses import range_of
from oeuvre_fast.metrics._definitions import DECISIONS, PROBABILITIES, VALUES
from oeuvre_fast.metrics._scorecard import Scorecard

with needing("river", "river"):
    from river import base

__all__ = ["TrackedClassifier", "TrackedRegressor"]

Features: TypeAlias = UserData  # usually a dict, though a pipeline may start from text or anything else
Target: TypeAlias = UserData
Probabilities: TypeAlias = dict[Hashable, float]
Prediction: TypeAlias = float | Hashable | Probabilities | None  # which one depends on the method that is asked
LossFunction: TypeAlias = Callable[..., float | None]  # of the target and the prediction
Example: TypeAlias = tuple[Features, Target, dict[str, object]]  # with the keyword arguments of `learn_one`


def _same(x: Features, kept: Features) -> bool:
    try:
        return bool(x == kept)
    except (ValueError, RuntimeError):  # arrays and tensors refuse to be true or false
        return False


@functools.cache
def _parameters(cls: type, method: str) -> frozenset[str] | None:
    """The names that a method takes, or None if it takes any."""
    parameters = inspect.signature(getattr(cls, method)).parameters
    return None if any(p.kind == p.VAR_KEYWORD for p in parameters.values()) else frozenset(parameters)


def _accepts(model: base.Estimator, method: str, name: str) -> bool:
    names = _parameters(type(model), method)  # type: ignore[arg-type]
    return names is None or name in names


def _taken(model: base.Estimator, method: str, kwargs: dict[str, object]) -> dict[str, object]:
    """Those of the keyword arguments of `learn_one` that a method for predicting takes too."""
    return {name: value for name, value in kwargs.items() if name != "w" and _accepts(model, method, name)}


class _Tracked(Pairing[base.Estimator, Example], base.Wrapper):
    _kind: ClassVar[type[base.Estimator]]
    _losses: ClassVar[tuple[str, ...]]
    _has_labels: ClassVar[bool]
    _asks_twice = False  # whether the loss takes a label, and the scorecard probabilities
    _saved = ("labels", "method", "asks_twice")

    __repr__ = base.Base.__repr__

    def __init__(
        self,
        model: base.Estimator,
        *,
        estimator: Estimator | None = None,
        loss: str | LossFunction | None = None,
        snapshot: bool = False,
        scorecard: Scorecard | None = None,
    ) -> None:
        if not isinstance(model, self._kind):
            raise TypeError(
                f"{type(self).__name__} wraps a River {self._kind.__name__.lower()} of one target; got {model!r}. "
                "For any other model, use oeuvre_fast.adapters.Tracked."
            )
        if not (loss is None or callable(loss) or loss in self._losses):
            raise ValueError(f"loss must be {' or '.join(map(repr, self._losses))} or a function; got {loss!r}")
        super().__init__(model, snapshot, estimator, scorecard)
        self.loss = loss
        self._labels: frozenset[Hashable] = frozenset()  # those that are known to suit the model
        self._choose_scoring()
        # The last prediction's features, their copy, the answer, and the sample that was held at the time.
        self._asked: tuple[Features, Features, Prediction, Example] | None = None

    def _choose_scoring(self) -> None:
        raise NotImplementedError

    def _score_by(self, method: str, named: LossFunction, predictions: str) -> None:
        """Ask this method of the model, which gives this kind of predictions. The user's own loss comes first."""
        check_metrics(self.scorecard, predictions)
        self._method, self._loss = method, self.loss if callable(self.loss) else named
        self._known_range = UNBOUNDED if callable(self.loss) else range_of(named.__name__.lstrip("_"))

    @property
    def _wrapped_model(self) -> base.Estimator:
        return self.model

    @property
    def _raw_memory_usage(self) -> int:
        """River's own count would follow a kernel into Numba, and on through the whole interpreter."""
        models = sum(model._raw_memory_usage for model in (self.model, self._last_model) if model is not None)
        return models + sum(array.nbytes for array in self.estimator._engine.arrays().values())

    def _unit_test_skips(self) -> set[str]:
        return self.model._unit_test_skips()

    def clone(self, new_params: dict[str, object] | None = None, include_attributes: bool = False) -> Self:
        if include_attributes and new_params:
            raise ValueError("a clone with new settings must start afresh; leave out include_attributes")
        if include_attributes:
            return copy.deepcopy(self)
        afresh = {"estimator": clone(self.estimator), "scorecard": self.scorecard and clone(self.scorecard)}
        return super().clone(afresh | (new_params or {}))

    def mutate(self, new_attrs: dict[str, object]) -> None:
        if new_attrs:
            raise AttributeError(f"a {type(self).__name__} cannot be mutated; call flush(), and mutate its model")

    def learn_one(self, x: Features, y: Target, w: float | None = None, **kwargs: object) -> None:
        """Take one step. The weight `w` goes to the estimator, and to the model if that takes weights.

        A sample of weight 0 is not learnt.
        """
        self._lock.acquire()  # `with` would add 2% to a linear model's step
        try:
            if type(y) not in IMMUTABLE or y is None or y != y:
                y = self._checked_target(y)
            if w is not None:
                w = self._checked_weight(w)
                if _accepts(self.model, "learn_one", "w"):
                    kwargs["w"] = w
            asked = self._asked
            if asked is not None and x is asked[0] and asked[-1] is self._held and not kwargs and _same(x, asked[1]):
                self._take((asked[1], y, kwargs), w)
            else:
                self._take((copied(x), y, kwargs), w)
        finally:
            self._lock.release()

    def _checked_target(self, y: Target) -> Target:
        """A copy of a target that is not a plain value."""
        if isinstance(y, Hashable):
            if y is None or not _same(y, y):
                raise self._refusal(f"the target is {y!r}")
            return y
        if self._has_labels or not callable(self.loss):
            raise self._refusal(
                f"the target is a {type(y).__name__}, not one value. For several targets, give a TrackedRegressor "
                "a function of the target and the prediction as loss=, or use oeuvre_fast.adapters.Tracked."
            )
        return copy.deepcopy(y)

    def _refusal(self, cause: str) -> DataError:
        return DataError(cause, self.estimator.steps)

    def _predict(self, method: str, x: Features, kwargs: dict[str, object]) -> Prediction:
        self._lock.acquire()
        try:
            held = self._held  # another takes its place whenever the model changes
            answer = getattr(self._given_model, method)(x, **kwargs)
        finally:
            self._lock.release()
        # A test-then-train loop asks for the very prediction that the next step begins with.
        if held is not None and method == self._method and not kwargs:
            self._asked = x, copied(x), answer.copy() if isinstance(answer, dict) else answer, held
        return answer

    def _score(self, model: base.Estimator, sample: Example) -> Score:
        x, y, kwargs = sample
        try:
            if (asked := self._asked) is not None and x is asked[1]:
                answer = asked[2]
            elif kwargs:
                answer = getattr(model, self._method)(x, **_taken(model, self._method, kwargs))
            else:
                answer = getattr(model, self._method)(x)
            if self._has_labels and y not in self._labels:
                self._check_label(y, answer)
            if self._given_scorecard is None:
                return self._loss(y, answer)
            if not math.isfinite(value := as_float(loss := self._loss(y, answer))):
                return loss
            if self._asks_twice:
                answer = model.predict_proba_one(x, **_taken(model, "predict_proba_one", kwargs))
            return Scored.of(value, self._rows(self._given_scorecard, sample, answer))
        except Exception as error:
            return error

    def _can_try(self, sample: Example) -> bool:
        """River's models learn from NaN without complaint."""
        values = sample[0].values() if isinstance(sample[0], dict) else ()
        return all(math.isfinite(value) for value in values if isinstance(value, float | np.floating))

    def _learn(self, model: base.Estimator, sample: Example) -> None:
        self._asked = None
        x, y, kwargs = sample
        if kwargs:
            model.learn_one(x, y, **kwargs)
        else:
            model.learn_one(x, y)


def _squared(y: float, prediction: float | None) -> float | None:
    if prediction is None:
        return None
    error = float(y - prediction)
    return error * error


def _absolute(y: float, prediction: float | None) -> float | None:
    return None if prediction is None else abs(float(y - prediction))


def _log_loss(y: Hashable, probabilities: Probabilities) -> float | None:
    if not probabilities:
        return None
    chance = probabilities.get(y, 0.0)
    if y == -1 and any(label is False for label in probabilities):  # a binary classifier's name for -1
        chance += probabilities[False]
    return -math.log(LEAST_PROBABILITY if chance < LEAST_PROBABILITY else chance)


def _error_rate(y: Hashable, label: Hashable) -> float | None:
    if label is None:
        return None
    return float(label != y and not (label is False and y == -1))


def _number(value: UserData) -> UserData:
    """A float if it is any kind of number, since a scorecard takes those soonest."""
    return value if math.isnan(number := as_float(value)) else number


def _among(classes: list[Hashable], label: Hashable) -> Hashable:
    """A binary classifier answers False for the label -1, so either stands for the other."""
    return label if label in classes else False if label == -1 and 0 in classes else -1 if label is False else label


def _is_true_or_false(answer: Prediction) -> bool:
    """Whether this is a binary classifier's answer. Those name the classes False and True, whatever the labels."""
    return list(map(type, answer)) == [bool, bool] if isinstance(answer, dict) else type(answer) is bool


class TrackedRegressor(_Tracked, base.Regressor):
    """Wraps a River regressor or pipeline, and estimates its current loss as it learns.

    Args:
        model: The model. It is trained in place, one sample behind; `flush()` brings it up to date.
        estimator: A new `BlendedOeuvre` by default. A `Monitor` or an `EarlyStopping` rule serves too.
        loss: "squared" (the default), "absolute", or a function of the target and the prediction.
        snapshot: Keep the model up to date, and score copies of it. That is slower, and is needed if predicting
            changes the model.
        scorecard: A `Scorecard`, which is given each sample's target and predictions.
    """

    _kind, _losses, _has_labels = base.Regressor, ("squared", "absolute"), False

    def _choose_scoring(self) -> None:
        self._score_by("predict_one", _absolute if self.loss == "absolute" else _squared, VALUES)

    def _rows(self, card: Scorecard, sample: Example, answer: Prediction) -> Row:
        return Row.checked(card, _number(sample[1]), 0.0 if answer is None else _number(answer))

    def _loss_of_guess(self, sample: Example) -> float | None:
        return None if callable(self.loss) else self._loss(sample[1], 0.0)

    def predict_one(self, x: Features, **kwargs: object) -> Prediction:
        return self._predict("predict_one", x, kwargs)

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, object]]:
        from river import dummy, stats

        yield {"model": dummy.StatisticRegressor(stats.Mean())}


class TrackedClassifier(_Tracked, base.Classifier):
    """Wraps a River classifier or pipeline, and estimates its current loss as it learns.

    Args:
        model: The model. It is trained in place, one sample behind; `flush()` brings it up to date.
        estimator: A new `BlendedOeuvre` by default. A `Monitor` or an `EarlyStopping` rule serves too.
        loss: "log_loss", "error_rate", or a function of the label and the dict of probabilities. For a model that
            gives no probabilities, the default is "error_rate" and a function gets the predicted label.
        snapshot: Keep the model up to date, and score copies of it. That is slower, and is needed if predicting
            changes the model.
        scorecard: A `Scorecard`, which is given each sample's target and predictions.
    """

    _kind, _losses, _has_labels = base.Classifier, ("log_loss", "error_rate"), True

    def _choose_scoring(self) -> None:
        last = getattr(self.model, "_last_step", self.model)
        if type(last).predict_proba_one is base.Classifier.predict_proba_one:
            self._score_by_labels()
        elif self.loss == "error_rate":
            self._score_by("predict_one", _error_rate, PROBABILITIES)
            self._asks_twice = self.scorecard is not None and needs_more_than_labels(self.scorecard)
        else:
            self._score_by("predict_proba_one", _log_loss, PROBABILITIES)

    def _score_by_labels(self) -> None:
        if self.loss == "log_loss":
            raise self._refusal(f'{self.model} gives no probabilities; use loss="error_rate"')
        self._score_by("predict_one", _error_rate, DECISIONS)
        self._asks_twice = False

    def _set_state(self, state: State) -> None:
        if state["method"] != self._method:  # its first step showed that it gives only labels
            self._score_by_labels()
        super()._set_state(state)

    def _rows(self, card: Scorecard, sample: Example, answer: Prediction) -> Row:
        y, classes = sample[1], classes_of(card, (False, True))
        if (label := _among(classes, y)) not in classes:
            cause = f"the label {y!r} is not among the scorecard's classes, {classes}"
            raise DataError(f"{cause}; name them all in Scorecard(classes=), of two the negative first", card.steps)
        given = answer if isinstance(answer, dict) else {} if answer is None else {answer: 1.0}
        chances = {_among(classes, key): chance for key, chance in given.items() if chance}
        return Row.checked(card, label, chances if sum(chances.values()) > 0 else {})

    def _checked_score(self, name: str, score: Score, sample: Example) -> float | None:
        if isinstance(score, NotImplementedError) and (self._method == "predict_proba_one" or self._asks_twice):
            # A wrapper round a model that gives only labels. This is its first step, so it is both models.
            self._score_by_labels()
            score = self._score(copy.deepcopy(self.model), sample)
        return super()._checked_score(name, score, sample)

    def _check_label(self, y: Hashable, answer: Prediction) -> None:
        if answer is None or answer == {}:  # which does not yet show what kind of model this is
            return
        fits_binary = y in (-1, 0, 1) and not {-1, 0} <= {y, *self._labels}
        if _is_true_or_false(answer) and not fits_binary and not callable(self.loss):
            raise self._refusal(
                f"the label is {y!r}, but {self.model} answers only True or False. Give it labels of False and True, "
                "0 and 1, or -1 and 1; or wrap it in River's OneVsRestClassifier."
            )
        self._labels |= {y}

    def _loss_of_guess(self, sample: Example) -> float | None:
        return None if callable(self.loss) else 1.0 if self._loss is _error_rate else math.log(2)

    # River expects every label given so far to be known, and the model has not yet met the one held back.
    def predict_proba_one(self, x: Features, **kwargs: object) -> Probabilities:
        probabilities, held = cast(Probabilities, self._predict("predict_proba_one", x, kwargs)), self._held
        if held is None or held[1] in probabilities or _is_true_or_false(probabilities):
            return probabilities
        return {**probabilities, held[1]: 0.0 if probabilities else 1.0}

    def predict_one(self, x: Features, **kwargs: object) -> Prediction:
        label, held = self._predict("predict_one", x, kwargs), self._held
        return held[1] if label is None and held is not None else label

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, object]]:
        from river import naive_bayes

        yield {"model": naive_bayes.GaussianNB()}
