"""River classifiers, regressors and pipelines that estimate their own current loss."""

import copy
import functools
import inspect
import math
from collections.abc import Callable, Hashable, Iterator
from datetime import datetime
from typing import ClassVar, Self, TypeAlias, cast

import numpy as np

from oeuvre_fast._core.component import clone
from oeuvre_fast._inputs.columns import UserData
from oeuvre_fast.adapters._pairing import LEAST_PROBABILITY, Pairing, empty_log_loss, needing
from oeuvre_fast.estimators._base import Estimator

with needing("river", "river"):
    from river import base

__all__ = ["TrackedClassifier", "TrackedRegressor"]

Features: TypeAlias = UserData  # usually a dict, though a pipeline may start from text or anything else
Target: TypeAlias = UserData
Probabilities: TypeAlias = dict[Hashable, float]
Prediction: TypeAlias = float | Hashable | Probabilities | None  # which one depends on the method that is asked
LossFunction: TypeAlias = Callable[..., float]  # of the target and the prediction
Example: TypeAlias = tuple[Features, Target, dict[str, object]]  # with the keyword arguments of `learn_one`

_IMMUTABLE = frozenset({float, int, bool, str, type(None), np.float64, np.float32, np.int64, datetime})


def _copied(x: Features) -> Features:
    """A copy of the features that is safe from the caller's later changes."""
    return x.copy() if type(x) is dict and _IMMUTABLE.issuperset(map(type, x.values())) else copy.deepcopy(x)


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


class _Tracked(Pairing[base.Estimator, Example], base.Wrapper):
    _kind: ClassVar[type[base.Estimator]]
    _losses: ClassVar[tuple[str, ...]]

    def __init__(
        self,
        model: base.Estimator,
        *,
        estimator: Estimator | None = None,
        loss: str | LossFunction | None = None,
        snapshot: bool = False,
    ) -> None:
        if not isinstance(model, self._kind):
            raise TypeError(f"{type(self).__name__} wraps a River {self._kind.__name__.lower()}; got {model!r}")
        if not (loss is None or callable(loss) or loss in self._losses):
            raise ValueError(f"loss must be {' or '.join(map(repr, self._losses))} or a function; got {loss!r}")
        self.model, self.loss, self.snapshot = model, loss, bool(snapshot)
        self._start(estimator)
        self._held = self._last_model = None
        self._method, self._loss = self._scoring()
        # The last prediction's features, their copy and the answer, until the model changes.
        self._asked: tuple[Features, Features, Prediction] | None = None

    def _scoring(self) -> tuple[str, LossFunction]:
        """The model's method that is scored, and the loss of its answer."""
        raise NotImplementedError

    @property
    def _wrapped_model(self) -> base.Estimator:
        return self.model

    def _unit_test_skips(self) -> set[str]:
        return self.model._unit_test_skips()

    def clone(self, new_params: dict[str, object] | None = None, include_attributes: bool = False) -> Self:
        fresh = {} if include_attributes else {"estimator": clone(self.estimator)}
        return super().clone(fresh | (new_params or {}), include_attributes)

    def learn_one(self, x: Features, y: Target, w: float | None = None, **kwargs: object) -> None:
        """Take one step. The weight `w` goes to the estimator, and to the model if that takes weights."""
        if y is None or y != y:
            raise ValueError(f"row {self.estimator.steps}: the target is {y!r}")
        if w is not None:
            w = self._checked_weight(w)
            if _accepts(self.model, "learn_one", "w"):
                kwargs["w"] = w
        asked, self._asked = self._asked, None
        if asked is not None and x is asked[0] and not kwargs and _same(x, asked[1]):
            self._take((asked[1], y, kwargs), w, self._loss(y, asked[2]))
        else:
            self._take((_copied(x), y, kwargs), w)

    def _predict(self, method: str, x: Features, kwargs: dict[str, object]) -> Prediction:
        answer = getattr(self.model, method)(x, **kwargs)
        # A test-then-train loop asks for the very prediction that the next step begins with.
        if method == self._method and not kwargs and not self.snapshot:
            self._asked = x, _copied(x), answer.copy() if isinstance(answer, dict) else answer
        return answer

    def _score(self, model: base.Estimator, sample: Example) -> float:
        x, y, kwargs = sample
        if not kwargs:
            return self._loss(y, getattr(model, self._method)(x))
        kwargs = {k: v for k, v in kwargs.items() if k != "w" and _accepts(model, self._method, k)}
        return self._loss(y, getattr(model, self._method)(x, **kwargs))

    def _learn(self, sample: Example) -> None:
        self._asked = None
        x, y, kwargs = sample
        if kwargs:
            self.model.learn_one(x, y, **kwargs)
        else:
            self.model.learn_one(x, y)


def _squared(y: float, prediction: float | None) -> float:
    error = float(y - (prediction or 0))
    return error * error


def _absolute(y: float, prediction: float | None) -> float:
    return abs(float(y - (prediction or 0)))


def _log_loss(y: Hashable, probabilities: Probabilities) -> float:
    if not probabilities:
        return empty_log_loss(2)
    chance = probabilities.get(y, 0.0)
    return -math.log(LEAST_PROBABILITY if chance < LEAST_PROBABILITY else chance)


def _error_rate(y: Hashable, label: Hashable) -> float:
    return float(label != y)


class TrackedRegressor(_Tracked, base.Regressor):
    """Wraps a River regressor or pipeline, and estimates its current loss as it learns.

    Args:
        model: The model. It is trained in place, one sample behind; `flush()` brings it up to date.
        estimator: A new `Oeuvre` by default. A `Monitor` or an `EarlyStopping` rule serves too.
        loss: "squared" (the default), "absolute", or a function of the target and the prediction.
        snapshot: Keep the model up to date, and score copies of it. That is slower, and is needed if predicting
            changes the model.
    """

    _kind, _losses = base.Regressor, ("squared", "absolute")

    def _scoring(self) -> tuple[str, LossFunction]:
        return "predict_one", self.loss if callable(self.loss) else _absolute if self.loss == "absolute" else _squared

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
        estimator: A new `Oeuvre` by default. A `Monitor` or an `EarlyStopping` rule serves too.
        loss: "log_loss", "error_rate", or a function of the label and the dict of probabilities. For a model that
            gives no probabilities, the default is "error_rate" and a function gets the predicted label.
        snapshot: Keep the model up to date, and score copies of it. That is slower, and is needed if predicting
            changes the model.
    """

    _kind, _losses = base.Classifier, ("log_loss", "error_rate")

    def _scoring(self) -> tuple[str, LossFunction]:
        last = getattr(self.model, "_last_step", self.model)
        labels_only = type(last).predict_proba_one is base.Classifier.predict_proba_one
        if labels_only and self.loss == "log_loss":
            raise ValueError(f'{type(last).__name__} gives no probabilities; use loss="error_rate"')
        if labels_only or self.loss == "error_rate":
            return "predict_one", self.loss if callable(self.loss) else _error_rate
        return "predict_proba_one", self.loss if callable(self.loss) else _log_loss

    # River expects every label given so far to be known, and the model has not yet met the one held back.
    def predict_proba_one(self, x: Features, **kwargs: object) -> Probabilities:
        probabilities = cast(Probabilities, self._predict("predict_proba_one", x, kwargs))
        if self._held is None or self._held[1] in probabilities:
            return probabilities
        return {**probabilities, self._held[1]: 0.0 if probabilities else 1.0}

    def predict_one(self, x: Features, **kwargs: object) -> Prediction:
        label = self._predict("predict_one", x, kwargs)
        return self._held[1] if label is None and self._held is not None else label

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, object]]:
        from river import naive_bayes

        yield {"model": naive_bayes.GaussianNB()}
