"""A scikit-learn model's answers to a batch, as a scorecard takes them."""

import numpy as np
from sklearn.base import BaseEstimator, is_classifier, is_regressor
from sklearn.exceptions import NotFittedError

from oeuvre_fast._inputs.columns import UserData
from oeuvre_fast.adapters._predictions import check_metrics, classes_of, needs_more_than_labels
from oeuvre_fast.metrics._definitions import DECISIONS, PROBABILITIES, RANKS, VALUES
from oeuvre_fast.metrics._scorecard import Scorecard

_KINDS = {"predict_proba": PROBABILITIES, "decision_function": RANKS, "predict": DECISIONS}


class Answers(dict[str, np.ndarray]):
    """What each method of a model gives for X. It is asked once, for both the loss and the scorecard."""

    def __init__(self, model: BaseEstimator, X: UserData) -> None:
        self.model, self.X = model, X

    def __missing__(self, method: str) -> np.ndarray:
        return self.setdefault(method, getattr(self.model, method)(self.X))


def method_for(card: Scorecard, model: BaseEstimator, loss: object) -> str:
    """The method whose answers the scorecard is to have. If it will do, it is the one that the loss asks."""
    if not (hasattr(model, "__sklearn_tags__") and (is_classifier(model) or is_regressor(model))):
        raise ValueError(f"a scorecard needs a classifier or a regressor, which {type(model).__name__} is not")
    if is_regressor(model):
        check_metrics(card, VALUES)
        return "predict"
    wants_more = loss == "log_loss" or needs_more_than_labels(card)
    method = next((name for name in _KINDS if wants_more and hasattr(model, name)), "predict")
    check_metrics(card, _KINDS[method])
    return method


def check_classes(card: Scorecard, classes: np.ndarray) -> None:
    if set(known := classes_of(card, classes.tolist())) != set(classes.tolist()):
        raise ValueError(f"the scorecard has the classes {known} and the model {classes.tolist()}; they must agree")


def predictions(card: Scorecard, answers: Answers | None, method: str, rows: int, classes: UserData) -> np.ndarray:
    """Quantities if there are no `classes`, or else a column for each. No answer counts as 0, or as an even guess."""
    try:
        answer = None if answers is None else np.asarray(answers[method])
    except NotFittedError:
        answer = None
    if classes is None:
        return np.zeros(rows) if answer is None else answer
    chances = np.full((rows, len(classes)), np.nan) if answer is None else _chances(answer, method, classes)
    order = [classes.tolist().index(label) for label in classes_of(card, classes.tolist())]
    return np.where(np.isnan(chances), 1 / len(classes), chances)[:, order]


def _chances(answer: np.ndarray, method: str, classes: np.ndarray) -> np.ndarray:
    if method == "predict_proba":
        return answer
    if method == "predict":
        return 1.0 * (answer.reshape(-1, 1) == classes)
    if answer.ndim == 2:
        return np.eye(len(classes))[answer.argmax(axis=1)]
    # Only the order and the sign of the scores count. The logistic function would round large ones to a tie.
    return 0.5 + np.arctan(np.column_stack([-answer, answer])) / np.pi
