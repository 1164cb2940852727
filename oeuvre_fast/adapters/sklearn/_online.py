"""Our learners as scikit-learn estimators."""

from typing import TYPE_CHECKING, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from oeuvre_fast._core.component import State, clone, settings_of
from oeuvre_fast._core.errors import DataError, DivergenceError
from oeuvre_fast._core.locking import Lock
from oeuvre_fast._inputs.columns import UserData
from oeuvre_fast._inputs.data import warn_if_misaligned
from oeuvre_fast._older import adapters as older
from oeuvre_fast.adapters._predictions import checked_scorecard, order_of
from oeuvre_fast.adapters.sklearn._tracked import check_names, sound, unchecked_names
from oeuvre_fast.estimators._base import Estimator
from oeuvre_fast.estimators._blended import BlendedOeuvre
from oeuvre_fast.evaluation import evaluate
from oeuvre_fast.learners._base import Learner, Wrapper
from oeuvre_fast.learners._ogd import OGD
from oeuvre_fast.learners._standardised import Standardised
from oeuvre_fast.losses import BINARY, MULTICLASS, REGRESSION, Objective
from oeuvre_fast.metrics._definitions import CLASSES, metric_named
from oeuvre_fast.metrics._scorecard import Scorecard

if TYPE_CHECKING:
    from sklearn.utils import Tags

_ROWS = {"accept_sparse": "csr", "dtype": [np.float64, np.float32]}


def _loss_of(learner: object) -> Objective | None:
    """scikit-learn checks no argument until `fit`, so what is given as the learner may be anything."""
    return learner.traits.loss if isinstance(learner, Learner) else None


def _has_task(learner: object, *tasks: str) -> bool:
    loss = _loss_of(learner)
    return loss is not None and loss.task in tasks


def _is_for_two_classes(card: object) -> bool:
    if not isinstance(card, Scorecard):
        return False
    return len(card.classes or ()) == 2 or any(metric_named(name).among(3).labels != CLASSES for name in card.metrics)


def _gives_probabilities(classifier: "OnlineClassifier") -> bool:
    learner = getattr(classifier, "learner_", classifier.learner)
    loss = _loss_of(learner)
    return learner is None or (loss is not None and loss.name in ("logistic", "softmax"))


def _settings(learner: object, prefix: str = "learner__") -> dict[str, object]:
    """A learner's settings under scikit-learn's names. A wrapper's own learner is `learner__learner`."""
    found: dict[str, object] = {}
    for name, value in settings_of(learner).items() if isinstance(learner, Learner) else ():
        found |= {prefix + name: value} | _settings(value, f"{prefix}{name}__")
    return found


def _changed(learner: Learner, path: str, value: object) -> Learner:
    name, _, rest = path.partition("__")
    settings = settings_of(learner)
    return clone(learner, **{name: _changed(settings[name], rest, value) if rest else value})


class _Online(BaseEstimator):
    _column_names: list[object] | None = None
    scorecard: Scorecard | None

    def __init__(
        self,
        learner: Learner | None = None,
        *,
        estimator: Estimator | None = None,
        shuffle: bool = True,
        random_state: int | np.random.RandomState | None = None,
        scorecard: Scorecard | None = None,
    ) -> None:
        self.learner = learner
        self.estimator = estimator
        self.shuffle = shuffle
        self.random_state = random_state
        self.scorecard = scorecard

    @property
    def _lock(self) -> Lock:
        """It is made at its first use, since scikit-learn's constructors set only their arguments."""
        return self.__dict__.get("_lock") or self.__dict__.setdefault("_lock", Lock())

    def __setstate__(self, state: State) -> None:
        """scikit-learn has its own way to pickle an estimator, which this must keep."""
        super().__setstate__(older.with_later_attributes(state))

    def get_params(self, deep: bool = True) -> dict[str, object]:
        return super().get_params(deep) | (_settings(self.learner) if deep else {})

    def set_params(self, **params: object) -> Self:
        nested = {key: params.pop(key) for key in list(params) if key.startswith("learner__")}
        super().set_params(**params)
        for key in sorted(nested):
            if self.learner is None or key not in _settings(self.learner):
                raise ValueError(f"Invalid parameter {key!r}; the learner has {sorted(_settings(self.learner))}")
            self.learner = _changed(self.learner, key.removeprefix("learner__"), nested[key])
        return self

    def __sklearn_tags__(self) -> "Tags":
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "learner_")

    def fit(self, X: UserData, y: UserData) -> Self:
        """Start afresh, and make one pass. For sample weights, use `partial_fit`."""
        return self._learn(X, y, afresh=True)

    def _start(self, learner: Learner, *tasks: str) -> None:
        if not _has_task(learner, *tasks):
            raise ValueError(f"{type(self).__name__} needs a learner with a {' or '.join(tasks)} loss; got {learner!r}")
        # The learner takes class numbers, so the scorecard does too.
        self.scorecard_ = (card := checked_scorecard(self.scorecard)) and clone(card, classes=None)
        self.learner_ = clone(learner)
        self.estimator_ = BlendedOeuvre() if self.estimator is None else clone(self.estimator)
        self._recipes = {"learner": self.learner, "estimator": self.estimator, "scorecard": self.scorecard}

    def _check_recipes(self) -> None:
        """scikit-learn lets any setting be changed, but only a new start can apply these."""
        for name, used in self._recipes.items():
            if (given := getattr(self, name)) is not used and repr(given) != repr(used):
                raise ValueError(
                    f"the {name} was changed from {used!r} to {given!r} after training began, so partial_fit cannot "
                    "go on. Change it back, or start afresh with fit or a clone."
                )

    def _checked(self, X: UserData, y: UserData, classes: UserData, first: bool) -> tuple[UserData, np.ndarray]:
        """The rows and targets as the learner takes them. If they are the first, it makes the learner."""
        raise NotImplementedError

    def _learn(
        self, X: UserData, y: UserData, classes: UserData = None, sample_weight: UserData = None, afresh: bool = False
    ) -> Self:
        with self._lock:
            first = afresh or not self.__sklearn_is_fitted__()
            if first:
                self._column_names = unchecked_names(X)
            else:
                self._check_recipes()
                check_names(X, self._column_names)
            warn_if_misaligned(X, y, sample_weight)
            X, y = self._checked(X, y, classes, first)
            order = check_random_state(self.random_state).permutation(len(y)) if afresh and self.shuffle else None
            if order is not None:
                X, y = X[order], y[order]
            self.learner_._engine.order = order
            try:
                self.trace_ = evaluate(
                    self.learner_,
                    X,
                    y,
                    estimator=self.estimator_,
                    sample_weight=sample_weight,
                    scorecard=self.scorecard_,
                )
            except (DataError, DivergenceError) as error:
                if order is not None and error.row < len(order):
                    error.row = int(order[error.row])
                raise
            finally:
                self.learner_._engine.order = None
        return self

    def _rows(self, X: UserData) -> UserData:
        with self._lock:
            check_is_fitted(self)
            check_names(X, self._column_names)
            return validate_data(self, sound(X), reset=False, **_ROWS)


class OnlineRegressor(RegressorMixin, _Online):
    """A learner as a scikit-learn regressor. It makes one pass, and knows its own loss with no hold-out set.

    Args:
        learner: The recipe, which stays untrained. By default `Standardised(OGD())`. A search can reach its settings
            as `learner__learning_rate`.
        estimator: The recipe for the estimator; by default `BlendedOeuvre()`. An `EarlyStopping` rule ends the pass.
        shuffle: Whether `fit` takes the rows in a random order. `partial_fit` never does.
        random_state: The seed for that order.
        scorecard: The recipe for a `Scorecard`.

    Attributes:
        learner_: The trained learner.
        estimator_: The estimator, with `estimate` and `interval()`.
        scorecard_: The scorecard that is fed, or None.
        trace_: The trace of the last call.
    """

    def partial_fit(self, X: UserData, y: UserData, sample_weight: UserData = None) -> Self:
        """Continue the stream."""
        return self._learn(X, y, sample_weight=sample_weight)

    def predict(self, X: UserData) -> np.ndarray:
        X = self._rows(X)
        return self.learner_.predict(X)

    def _checked(self, X: UserData, y: UserData, classes: None, first: bool) -> tuple[UserData, np.ndarray]:
        X, y = validate_data(self, sound(X), y, reset=first, y_numeric=True, **_ROWS)
        if first:
            self._start(Standardised(OGD()) if self.learner is None else self.learner, REGRESSION)
        return X, y


class OnlineClassifier(ClassifierMixin, _Online):
    """A learner as a scikit-learn classifier. The arguments and attributes are those of `OnlineRegressor`.

    The default learner is `Standardised(OGD(loss="logistic"))`, with "softmax" for more than two classes.
    """

    def __sklearn_tags__(self) -> "Tags":
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = not (_has_task(self.learner, BINARY) or _is_for_two_classes(self.scorecard))
        if isinstance(self.learner, Learner):  # a built-in one that is not symmetric has no negative weights
            traits = self.learner.traits
            tags.classifier_tags.poor_score = not (traits.symmetric or traits.is_users)
        return tags

    def partial_fit(self, X: UserData, y: UserData, classes: UserData = None, sample_weight: UserData = None) -> Self:
        """Continue the stream. Give `classes` in the first call, unless its y has them all."""
        return self._learn(X, y, classes, sample_weight)

    def decision_function(self, X: UserData) -> np.ndarray:
        X = self._rows(X)
        scores = self.learner_.decision_function(X)
        return scores[:, 1] - scores[:, 0] if scores.shape[1:] == (2,) else scores

    def predict(self, X: UserData) -> np.ndarray:
        scores = self.decision_function(X)
        return self.classes_[scores.argmax(axis=1) if scores.ndim == 2 else (scores > 0).astype(int)]

    @available_if(_gives_probabilities)
    def predict_proba(self, X: UserData) -> np.ndarray:
        X = self._rows(X)
        return self.learner_.predict_proba(X)

    def _checked(self, X: UserData, y: UserData, classes: UserData, first: bool) -> tuple[UserData, np.ndarray]:
        X, y = validate_data(self, sound(X), y, reset=first, **_ROWS)
        if first and classes is None:  # it would warn that a small batch of many classes looks like regression
            check_classification_targets(y)
        if first:
            self._start_with(np.unique(y if classes is None else classes))
        elif classes is not None and not np.array_equal(np.unique(classes), self.classes_):
            raise ValueError(f"classes={classes!r} is not the same as in the first call: {self.classes_!r}")
        if not (known := np.isin(y, self.classes_)).all():
            row = int(known.argmin())
            raise ValueError(f"row {row}: the label {y.tolist()[row]!r} is not among the classes, so no row was used")
        return X, self.classes_.searchsorted(np.asarray(y))

    def _start_with(self, classes: np.ndarray) -> None:
        if len(classes) < 2:
            raise ValueError("y has only one class; give them all to partial_fit as classes=")
        if len(classes) > 2 and not self.__sklearn_tags__().classifier_tags.multi_class:
            remedy = 'use loss="softmax"' if _has_task(self.learner, BINARY) else "use a scorecard that suits them"
            raise ValueError(f"Only binary classification is supported. For {len(classes)} classes {remedy}")
        card = checked_scorecard(self.scorecard)
        is_turned = card is not None and order_of(clone(card), classes.tolist()) == [1, 0]
        learner = self.learner
        if learner is None:
            learner = Standardised(OGD(loss="logistic" if len(classes) == 2 else "softmax"))
        if _has_task(learner, BINARY, MULTICLASS):
            path, inner = "classes", learner
            while isinstance(inner, Wrapper):
                path, inner = f"learner__{path}", inner.learner
            if "classes" in settings_of(inner):
                learner = _changed(learner, path, len(classes))
        self._start(learner, BINARY, MULTICLASS)
        if card and is_turned:  # scikit-learn's `classes_` must be sorted
            self.scorecard_ = clone(card, classes=[1, 0])
        self.classes_ = classes
