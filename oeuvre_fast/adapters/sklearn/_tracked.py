"""`TrackedModel`: anything with `partial_fit`."""

import copy
import inspect
import math
from collections.abc import Callable
from contextlib import nullcontext, suppress
from typing import NamedTuple, Self, TypeAlias

import numpy as np
from scipy.sparse import issparse
from sklearn import config_context, get_config
from sklearn.base import BaseEstimator, is_classifier, is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.utils import _safe_indexing, get_tags
from sklearn.utils.metadata_routing import MetadataRequest, MetadataRouter, get_routing_for_object
from sklearn.utils.validation import check_consistent_length

from oeuvre_fast._core.errors import DataError
from oeuvre_fast._core.limits import LEAST_PROBABILITY, UNBOUNDED
from oeuvre_fast._core.settings import Setting, whole_number
from oeuvre_fast._inputs.columns import UserData, rows_of
from oeuvre_fast._inputs.containers import is_a
from oeuvre_fast._inputs.data import warn_if_misaligned
from oeuvre_fast._inputs.features import checked_csr
from oeuvre_fast.adapters._pairing import Pairing, Score, checked_weights, mean_loss
from oeuvre_fast.adapters._predictions import Rows, Scored, check_metrics, needs_more_than_labels, order_of
from oeuvre_fast.estimators._base import Estimator
from oeuvre_fast.losses import range_of
from oeuvre_fast.metrics._definitions import DECISIONS, PROBABILITIES, RANKS, VALUES
from oeuvre_fast.metrics._scorecard import Scorecard
from oeuvre_fast.stopping._early_stopping import EarlyStopping

LossFunction: TypeAlias = Callable[[BaseEstimator, UserData, UserData], np.ndarray | float]
Classes: TypeAlias = np.ndarray | list[np.ndarray]  # as in `classes_`, a list has those of each of several outputs

_KINDS = {"predict_proba": PROBABILITIES, "decision_function": RANKS, "predict": DECISIONS}


def sound(X: UserData) -> UserData:
    """scikit-learn would hand a damaged matrix to SciPy, which does not check it."""
    return checked_csr(X) if issparse(X) else X


def unchecked_names(X: UserData) -> list[object] | None:
    """scikit-learn checks a frame's column names only if they are text. These are the others."""
    if is_a(X, "pandas", "DataFrame") and not all(isinstance(name, str) for name in X.columns):
        return X.columns.tolist()
    return None


def check_names(X: UserData, known: list[object] | None) -> None:
    """Another number of columns is left for scikit-learn to refuse."""
    for new, old in zip(unchecked_names(X) or [], known, strict=False) if known else ():
        if new != old:
            remedy = "give the same columns in the same order, or pass X.to_numpy() if the positions are right"
            raise DataError(f"X has the column {new!r} where the model began with {old!r}; {remedy}", 0)


class Answers(dict[str, np.ndarray]):
    """What each method of a model gives for X. It is asked once, for both the loss and the scorecard."""

    def __init__(self, model: BaseEstimator, X: UserData) -> None:
        self.model, self.X = model, X

    def __missing__(self, method: str) -> np.ndarray:
        return self.setdefault(method, getattr(self.model, method)(self.X))


class _Batch(NamedTuple):
    X: UserData
    y: UserData
    weight: np.ndarray | None
    routed: bool = False  # whether it came with weights under metadata routing, which may be off when it is learnt

    def counted(self) -> "_Batch":
        """Without its rows of weight 0, for a model or a loss that is not told the weights."""
        if self.weight is None or self.weight.all():
            return self
        rows = np.flatnonzero(self.weight)
        X, y, weight = (None if data is None else _safe_indexing(data, rows) for data in self[:3])
        return _Batch(X, y, weight, self.routed)


def _checked_batch_size(size: int | None) -> int | None:
    return None if size is None else whole_number("batch_size", size)


class TrackedModel(Pairing[BaseEstimator, _Batch]):
    """Trains a scikit-learn model with `partial_fit`, and estimates its current loss. A step is one batch.

    Args:
        model: The model. It is trained in place, one batch behind; `flush()` brings it up to date.
        estimator: A new `BlendedOeuvre` by default. A `Monitor` or an `EarlyStopping` rule serves too.
        loss: For a regressor "squared" (the default) or "absolute". For a classifier "log_loss" (the default, if it
            gives probabilities) or "error_rate". For any model, a function `loss(model, X, y)` that returns each
            row's loss or their mean.
        batch_size: Cut each call into batches of this many rows. By default a call is one batch.
        snapshot: Keep the model up to date, and score copies of it.
        scorecard: A `Scorecard`, which is given each row's target and predictions.
    """

    batch_size = Setting(_checked_batch_size)
    _saved = ("classes", "column_names")

    def __init__(
        self,
        model: BaseEstimator,
        *,
        estimator: Estimator | None = None,
        loss: str | LossFunction | None = None,
        batch_size: int | None = None,
        snapshot: bool = False,
        scorecard: Scorecard | None = None,
    ) -> None:
        if not hasattr(model, "partial_fit"):
            raise TypeError(f"model must have a partial_fit method; got {model!r}")
        named = [] if callable(loss) else _named_losses(model)
        if not callable(loss) and not (named and loss in (None, *named)):
            choices = "".join(f"{name!r} or " for name in named)
            raise ValueError(f"for {type(model).__name__}, loss must be {choices}a function loss(model, X, y)")
        super().__init__(model, snapshot, estimator, scorecard)
        self.loss: str | LossFunction = named[0] if loss is None else loss
        self.batch_size, self._known_range = batch_size, UNBOUNDED if callable(self.loss) else range_of(self.loss)
        self._classes: Classes | None = None
        self._column_names: list[object] | None = None
        if scorecard is not None:
            self._scorecard_method = _method_for(scorecard, model, self.loss)

    def partial_fit(
        self, X: UserData, y: UserData = None, *, classes: UserData = None, sample_weight: UserData = None
    ) -> Self:
        """Take a step for each batch, until a stopping rule stops. A classifier needs `classes` in the first call.

        With several outputs, `classes` is as the model takes it, and a row's loss is the mean over the outputs.
        """
        if y is None and not callable(self.loss):
            raise TypeError(f"y is missing: the loss {self.loss} needs targets")
        if y is None and self.scorecard is not None:
            raise TypeError("y is missing: the scorecard needs targets")
        check_consistent_length(X, y)
        warn_if_misaligned(X, y, sample_weight)
        X = sound(X)
        y, length = None if y is None else np.asarray(y), X.shape[0] if hasattr(X, "shape") else len(X)
        weight = checked_weights(sample_weight, length)
        with self._lock:
            check_names(X, self._column_names)
            classes = self._classes if classes is None else _sorted_classes(classes)
            if self.loss in ("log_loss", "error_rate") or (self.scorecard is not None and is_classifier(self.model)):
                self._check_labels(y, getattr(self.model, "classes_", classes))
            self._classes, self._column_names = classes, self._column_names or unchecked_names(X)
            routed = weight is not None and get_config()["enable_metadata_routing"]
            batch_size = self.batch_size or max(1, length)
            for start in range(0, length, batch_size):
                if isinstance(self.estimator, EarlyStopping) and self.estimator.stopped:
                    break
                rows, targets, weights = (_copied_rows(data, start, start + batch_size) for data in (X, y, weight))
                batch = _Batch(rows, targets, weights, routed)
                step_weight = None if batch.weight is None else self._checked_weight(batch.weight.mean())
                self._take(batch, step_weight, min(batch_size, length - start))
        return self

    def predict(self, X: UserData) -> np.ndarray:
        return self._ask("predict", X)

    def predict_proba(self, X: UserData) -> np.ndarray:
        return self._ask("predict_proba", X)

    def _ask(self, method: str, X: UserData) -> np.ndarray:
        with self._lock:
            check_names(X, self._column_names)
            try:
                return getattr(self.model, method)(X)
            except NotFittedError:
                if self._held is None:
                    raise
            return getattr(self._caught_up(), method)(X)  # a caller may predict after one batch, which is held back

    @property
    def _known_classes(self) -> Classes | None:
        return getattr(self.model, "classes_", self._classes)

    def _outputs(self, y: np.ndarray, classes: Classes | None) -> list[tuple[np.ndarray, np.ndarray]]:
        """The labels of each output, as a column, and its classes."""
        if classes is None:
            raise ValueError("classes must be given in the first call to partial_fit")
        if isinstance(classes, list) and np.ndim(classes[0]):
            each = classes
        elif y.shape[1:] == (len(classes),) and get_tags(self.model).classifier_tags.multi_label:
            each = [np.arange(2)] * len(classes)  # y has a column of 0 and 1 for each class
        else:
            each = [np.asarray(classes)]
        if (y.shape[1:] or (1,)) != (len(each),):
            wanted = "one label" if len(each) == 1 else f"{len(each)} labels"
            raise DataError(f"y must have {wanted} for each row, but its shape is {y.shape}", 0)
        return list(zip(y.T.reshape(len(each), len(y), 1), each, strict=True))

    def _check_labels(self, y: np.ndarray, classes: Classes | None) -> None:
        outputs = self._outputs(y, classes)
        if self.scorecard is not None:
            if len(outputs) > 1:
                raise ValueError("a scorecard takes one label for each row, so not a model of several outputs")
            order_of(self.scorecard, outputs[0][1].tolist())
        known = np.column_stack([(labels == among).any(axis=1) for labels, among in outputs])
        if not known.all():
            label, row = y.ravel().tolist()[known.argmin()], int(known.argmin()) // len(outputs)
            raise DataError(f"the label {label!r} is not among the classes, so no row was used", row)

    def _score(self, model: BaseEstimator, sample: _Batch) -> Score:
        answers, card = Answers(model, sample.X), self.scorecard
        try:
            with np.errstate(divide="ignore", invalid="ignore"):  # a loss of NaN is dealt with
                loss = self._mean_loss(answers, sample)
                return Scored.of(loss, self._rows(card, sample, answers)) if card and math.isfinite(loss) else loss
        except NotFittedError:
            return None
        except Exception as error:
            return error

    def _mean_loss(self, answers: Answers, sample: _Batch) -> float:
        X, y, weight, _ = sample.counted() if callable(self.loss) else sample
        losses = self.loss(answers.model, X, y) if callable(self.loss) else self._losses(answers, y)
        return mean_loss(np.asarray(losses, float), weight)

    def _losses(self, answers: Answers, y: np.ndarray) -> np.ndarray:
        if self.loss == "log_loss":
            tables: UserData = answers["predict_proba"]
            outputs = self._outputs(y, getattr(answers.model, "classes_", self._classes))
            if not isinstance(tables, list):  # it has the classes of one output, or the chance of 1 for each of several
                tables = [tables] if len(outputs) == 1 else [np.column_stack([1 - p, p]) for p in np.transpose(tables)]
            chances = [(p * (labels == among)).sum(axis=1) for p, (labels, among) in zip(tables, outputs, strict=True)]
            return -np.log(np.maximum(np.transpose(chances), LEAST_PROBABILITY))
        predicted = answers["predict"].reshape(y.shape)
        return predicted != y if self.loss == "error_rate" else self._of_errors(predicted - y)

    def _rows(self, card: Scorecard, sample: _Batch, answers: Answers | None) -> Rows:
        """Quantities, or else a column for each class."""
        answer, classes, method = None, self._known_classes, self._scorecard_method
        with suppress(NotFittedError):
            answer = None if answers is None else np.asarray(answers[method])
        if classes is None:
            return Rows.checked(card, sample.y, np.zeros(len(sample.y)) if answer is None else answer, sample.weight)
        classes = np.asarray(classes)
        chances = (
            np.full((len(sample.y), len(classes)), np.nan) if answer is None else _chances(answer, method, classes)
        )
        chances = np.where(np.isnan(chances), 1 / len(classes), chances)[:, order_of(card, classes.tolist())]
        return Rows.checked(card, sample.y, chances, sample.weight)

    def _loss_of_guess(self, sample: _Batch) -> float | None:
        if callable(self.loss):
            return None
        if self.loss in ("squared", "absolute"):
            return mean_loss(self._of_errors(sample.y.astype(float)), sample.weight)
        if self.loss == "error_rate":
            return 1.0
        outputs = self._outputs(sample.y, self._known_classes)
        return sum(math.log(max(2, len(classes))) for _, classes in outputs) / len(outputs)

    def _of_errors(self, errors: np.ndarray) -> np.ndarray:
        return np.square(errors) if self.loss == "squared" else np.abs(errors)

    def _learn(self, model: BaseEstimator, sample: _Batch) -> None:
        more: dict[str, object] = (
            {} if self._classes is None or hasattr(model, "classes_") else {"classes": self._classes}
        )
        with config_context(enable_metadata_routing=True) if sample.routed else nullcontext():
            if sample.weight is not None and _takes_weights(model, sample.routed):
                more["sample_weight"] = sample.weight
            else:
                sample = sample.counted()
            model.partial_fit(sample.X, sample.y, **more)


def _takes_weights(model: BaseEstimator, routed: bool) -> bool:
    if routed and isinstance(routing := get_routing_for_object(model), MetadataRouter):
        return _may_want_weights(routing, "partial_fit")
    return "sample_weight" in inspect.signature(model.partial_fit).parameters


def _may_want_weights(routing: MetadataRouter | MetadataRequest, method: str) -> bool:
    """Whether any model within takes weights and has not declined them. scikit-learn refuses an unclear request."""
    if isinstance(routing, MetadataRequest):
        return getattr(routing, method).requests.get("sample_weight", False) is not False
    calls = [(route.router, call) for _, route in routing for call in route.mapping]
    return any(_may_want_weights(inner, call.callee) for inner, call in calls if call.caller == method)


def _sorted_classes(classes: UserData) -> Classes:
    return [np.unique(each) for each in classes] if np.ndim(next(iter(classes), 0)) else np.unique(classes)


def _copied_rows(data: UserData, start: int, stop: int) -> UserData:
    """A copy, since the caller may use its buffer again before the batch is learnt."""
    return None if data is None else copy.deepcopy(rows_of(data, start, stop))


def _named_losses(model: BaseEstimator) -> list[str]:
    """Those that suit the model, with the default first."""
    if not hasattr(model, "__sklearn_tags__"):
        return []
    if is_classifier(model):
        return ["log_loss"] * hasattr(model, "predict_proba") + ["error_rate"]
    return ["squared", "absolute"] * is_regressor(model)


def _method_for(card: Scorecard, model: BaseEstimator, loss: object) -> str:
    """The method whose answers the scorecard is to have. If it will do, it is the one that the loss asks."""
    if not _named_losses(model):
        raise ValueError(f"a scorecard needs a classifier or a regressor, which {type(model).__name__} is not")
    if is_regressor(model):
        check_metrics(card, VALUES)
        return "predict"
    wants_more = loss == "log_loss" or needs_more_than_labels(card)
    method = next((name for name in _KINDS if wants_more and hasattr(model, name)), "predict")
    check_metrics(card, _KINDS[method])
    return method


def _chances(answer: np.ndarray, method: str, classes: np.ndarray) -> np.ndarray:
    if method == "predict_proba":
        return answer
    if method == "predict":
        return 1.0 * (answer.reshape(-1, 1) == classes)
    if answer.ndim == 2:
        return np.eye(len(classes))[answer.argmax(axis=1)]
    # Only the order and the sign of the scores count. The logistic function would round large ones to a tie.
    return 0.5 + np.arctan(np.column_stack([-answer, answer])) / np.pi
