"""River classifiers, regressors and pipelines that estimate their own current loss."""

import copy
import functools
import inspect
import math
from collections.abc import Callable, Iterator
from typing import Any

from oeuvre_fast.adapters._pairing import LEAST_PROBABILITY, Pairing, empty_log_loss, needing
from oeuvre_fast.estimators.base import Estimator

with needing("river", "river"):
    from river import base

__all__ = ["TrackedClassifier", "TrackedRegressor"]

_PLAIN = frozenset({float, int, bool, str, type(None)})


def _is_plain(x: Any) -> bool:
    """Whether a shallow copy of these features is safe from later changes."""
    return type(x) is dict and _PLAIN.issuperset(map(type, x.values()))


def _own(x: Any) -> Any:
    if _is_plain(x) or (type(x) is dict and all(isinstance(cell, float | int | str) for cell in x.values())):
        return x.copy()
    return copy.deepcopy(x)


@functools.cache
def _parameters(cls: type, method: str) -> frozenset[str] | None:
    """The names that a method takes, or None if it takes any."""
    parameters = inspect.signature(getattr(cls, method)).parameters
    return None if any(p.kind == p.VAR_KEYWORD for p in parameters.values()) else frozenset(parameters)


def _accepts(model: Any, method: str, name: str) -> bool:
    names = _parameters(type(model), method)  # type: ignore[arg-type]
    return names is None or name in names


class _Tracked(Pairing, base.Wrapper):
    _kind: Any
    _losses: tuple[str, ...]

    def __init__(
        self,
        model: Any,
        *,
        estimator: Estimator | None = None,
        loss: str | Callable[[Any, Any], float] | None = None,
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
        self._asked: Any = None  # the features of the last prediction and its answer, while the model is unchanged

    def _scoring(self) -> tuple[str, Callable[[Any, Any], float]]:
        """The model's method that is scored, and the loss of its answer."""
        raise NotImplementedError

    @property
    def _wrapped_model(self) -> Any:
        return self.model

    def _unit_test_skips(self) -> set[str]:
        return self.model._unit_test_skips()

    def clone(self, new_params: dict[str, Any] | None = None, include_attributes: bool = False) -> Any:
        fresh = {} if include_attributes else {"estimator": self.estimator._fresh()}
        return super().clone(fresh | (new_params or {}), include_attributes)

    def learn_one(self, x: Any, y: Any, w: float | None = None, **kwargs: Any) -> None:
        """Take one step. The weight `w` goes to the estimator, and to the model if that takes weights."""
        if y is None or y != y:
            raise ValueError(f"row {self.estimator.steps}: the target is {y!r}")
        if w is not None:
            w = self._checked_weight(w)
            if _accepts(self.model, "learn_one", "w"):
                kwargs["w"] = w
        self._take((_own(x), y, kwargs), w)

    def _predict(self, method: str, x: Any, kwargs: dict[str, Any]) -> Any:
        answer = getattr(self.model, method)(x, **kwargs)
        # A test-then-train loop asks for the very prediction that the next step begins with.
        if method == self._method and not kwargs and not self.snapshot and _is_plain(x):
            self._asked = x.copy(), answer.copy() if isinstance(answer, dict) else answer
        return answer

    def _score(self, model: Any, sample: Any) -> Any:
        x, y, kwargs = sample
        if kwargs:
            kwargs = {k: v for k, v in kwargs.items() if k != "w" and _accepts(model, self._method, k)}
        if self._asked is not None and not kwargs and _is_plain(x) and self._asked[0] == x:
            return self._loss(y, self._asked[1])
        return self._loss(y, getattr(model, self._method)(x, **kwargs))

    def _learn(self, sample: Any) -> None:
        self._asked = None
        self.model.learn_one(sample[0], sample[1], **sample[2])


def _squared(y: Any, prediction: Any) -> float:
    error = float(y - (prediction or 0))
    return error * error


def _absolute(y: Any, prediction: Any) -> float:
    return abs(float(y - (prediction or 0)))


def _log_loss(y: Any, probabilities: dict[Any, float]) -> float:
    if not probabilities:
        return empty_log_loss(2)
    return -math.log(max(probabilities.get(y, 0.0), LEAST_PROBABILITY))


def _error_rate(y: Any, label: Any) -> float:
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

    def _scoring(self) -> tuple[str, Callable[[Any, Any], float]]:
        return "predict_one", self.loss if callable(self.loss) else _absolute if self.loss == "absolute" else _squared

    def predict_one(self, x: Any, **kwargs: Any) -> Any:
        return self._predict("predict_one", x, kwargs)

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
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

    def _scoring(self) -> tuple[str, Callable[[Any, Any], float]]:
        last = getattr(self.model, "_last_step", self.model)
        labels_only = type(last).predict_proba_one is base.Classifier.predict_proba_one
        if labels_only and self.loss == "log_loss":
            raise ValueError(f'{type(last).__name__} gives no probabilities; use loss="error_rate"')
        if labels_only or self.loss == "error_rate":
            return "predict_one", self.loss if callable(self.loss) else _error_rate
        return "predict_proba_one", self.loss if callable(self.loss) else _log_loss

    # River expects every label given so far to be known, and the model has not yet met the one held back.
    def predict_proba_one(self, x: Any, **kwargs: Any) -> dict[Any, float]:
        probabilities = self._predict("predict_proba_one", x, kwargs)
        if self._held is None or self._held[1] in probabilities:
            return probabilities
        return {**probabilities, self._held[1]: 0.0 if probabilities else 1.0}

    def predict_one(self, x: Any, **kwargs: Any) -> Any:
        label = self._predict("predict_one", x, kwargs)
        return self._held[1] if label is None and self._held is not None else label

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        from river import naive_bayes

        yield {"model": naive_bayes.GaussianNB()}
