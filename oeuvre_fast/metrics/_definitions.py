"""The metrics. Each is estimated as a loss, which falls as the model improves, and is then put on its own scale."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from oeuvre_fast._core.limits import LEAST_PROBABILITY
from oeuvre_fast._inputs.scores import DRAW
from oeuvre_fast.metrics._tallies import (
    ClassLosses,
    LabelRatios,
    MacroF1s,
    MacroPrecisions,
    MacroRecalls,
    NegatedValues,
    Precisions,
    Proportions,
    Rankings,
    Unexplained,
    Values,
)
from oeuvre_fast.metrics._tally import Means

# What a metric needs of the labels, and of the predictions.
QUANTITIES, CLASSES, TWO_CLASSES, NO_LABELS = "quantities", "classes", "two classes", "no labels"
VALUES, DECISIONS, RANKS, PROBABILITIES = "values", "predicted labels", "scores", "probabilities"

# A term takes the labels, the predictions and the threshold. With two classes, a label is 0 or 1, or 0.5 for a
# draw, and a prediction is the probability or the score of 1. With more, a label is a class number, and a prediction is
# one too or a row of probabilities. With no labels, the prediction is the row's own score or loss.
Term = Callable[[np.ndarray, np.ndarray, float], np.ndarray]


def _of_true_class(y: np.ndarray, p: np.ndarray) -> np.ndarray:
    return (1 - y) + (2 * y - 1) * p if p.ndim == 1 else p[np.arange(len(y)), y.astype(np.intp)]


def _log_loss(y: np.ndarray, p: np.ndarray, threshold: float) -> np.ndarray:
    def surprise(chance: np.ndarray) -> np.ndarray:
        return -np.log(chance.clip(LEAST_PROBABILITY, 1))

    losses = surprise(_of_true_class(y, p))
    if p.ndim == 1 and (is_draw := y == DRAW).any():
        losses[is_draw] = (surprise(p[is_draw]) + surprise(1 - p[is_draw])) / 2
    return losses


def _squared(y: np.ndarray, p: np.ndarray, threshold: float) -> np.ndarray:
    return (y - p) ** 2 if p.ndim == 1 else (p * p).sum(axis=1) - 2 * _of_true_class(y, p) + 1


def _absolute(y: np.ndarray, p: np.ndarray, threshold: float) -> np.ndarray:
    return np.abs(y - p)


def _prediction(y: np.ndarray, p: np.ndarray, threshold: float) -> np.ndarray:
    return p


def _negative(y: np.ndarray, p: np.ndarray, threshold: float) -> np.ndarray:
    return -p


def _predicted_class(y: np.ndarray, p: np.ndarray, threshold: float) -> np.ndarray:
    return p.argmax(axis=1) if p.ndim == 2 else p if p.dtype.kind == "i" else p > threshold


def _error(y: np.ndarray, p: np.ndarray, threshold: float) -> np.ndarray:
    return y != _predicted_class(y, p, threshold)


def _error_among(counts: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> Term:
    """`counts` takes whether each row is positive, and whether it is predicted to be."""

    def term(y: np.ndarray, p: np.ndarray, threshold: float) -> np.ndarray:
        is_positive, is_predicted = y > 0, p > threshold
        with np.errstate(invalid="ignore"):  # 0 / 0 is NaN, in a fraction of the time that `where` takes
            return (is_positive != is_predicted) * (counted := counts(is_positive, is_predicted)) / counted

    return term


class Scale(NamedTuple):
    """From a loss to a metric, and back."""

    of_loss: Callable[[np.ndarray], np.ndarray]
    to_loss: Callable[[np.ndarray], np.ndarray]
    higher_is_better: bool


_SAME = Scale(np.positive, np.positive, False)
_NEGATIVE = Scale(np.negative, np.negative, True)
_ROOT = Scale(np.sqrt, np.square, False)
_COMPLEMENT = Scale(lambda loss: 1 - loss, lambda value: 1 - value, True)
_INVERSE = Scale(np.reciprocal, np.reciprocal, True)
_F1 = Scale(lambda loss: 2 * (1 - loss) / (2 - loss), lambda value: 2 * (1 - value) / (2 - value), True)


class Metric(NamedTuple):
    """`lacks` says why it may have no value yet."""

    name: str
    title: str
    labels: str
    predictions: str
    term: Term
    tally: type[Means]
    scale: Scale = _SAME
    lacks: str = "it has had no row"

    def among(self, classes: int) -> "Metric":
        """Of more than two classes, precision, recall and F1 are macro averages."""
        return METRICS.get(f"macro_{self.name}", self) if classes > 2 else self

    @property
    def perfect(self) -> float:
        return 1.0 if self.scale is _INVERSE else float(self.scale.of_loss(np.array(self.tally.least)))

    def badness(self, value: np.ndarray) -> np.ndarray:
        """It grows with the distance from a perfect score. A ratio is as bad at a half as at two."""
        with np.errstate(divide="ignore"):
            return np.abs(np.log(value)) if self.scale is _INVERSE else self.scale.to_loss(value)


_PREDICTED, _POSITIVE = _error_among(lambda y, said: said), _error_among(lambda y, said: y)
_EITHER = _error_among(np.logical_or)  # the share of errors among these is one less the Jaccard index, which gives F1

# fmt: off
METRICS = {metric.name: metric for metric in [
    Metric("log_loss", "log loss", CLASSES, PROBABILITIES, _log_loss, ClassLosses),
    Metric("accuracy", "accuracy", CLASSES, DECISIONS, _error, Proportions, _COMPLEMENT),
    Metric("error_rate", "error rate", CLASSES, DECISIONS, _error, Proportions),
    Metric("brier", "Brier score", CLASSES, PROBABILITIES, _squared, ClassLosses),
    Metric("auc", "AUC", TWO_CLASSES, RANKS, _prediction, Rankings, _COMPLEMENT, "it needs rows of both classes"),
    Metric("average_precision", "average precision", TWO_CLASSES, RANKS, _prediction, Precisions, _COMPLEMENT,
           "it needs rows of both classes"),
    Metric("precision", "precision", TWO_CLASSES, DECISIONS, _PREDICTED, Proportions, _COMPLEMENT,
           "no row has been predicted to be positive"),
    Metric("recall", "recall", TWO_CLASSES, DECISIONS, _POSITIVE, Proportions, _COMPLEMENT, "no row has been positive"),
    Metric("f1", "F1", TWO_CLASSES, DECISIONS, _EITHER, Proportions, _F1,
           "no row has been positive, or predicted to be"),
    Metric("macro_precision", "macro precision", CLASSES, DECISIONS, _predicted_class, MacroPrecisions, _COMPLEMENT),
    Metric("macro_recall", "macro recall", CLASSES, DECISIONS, _predicted_class, MacroRecalls, _COMPLEMENT),
    Metric("macro_f1", "macro F1", CLASSES, DECISIONS, _predicted_class, MacroF1s, _COMPLEMENT),
    Metric("calibration", "calibration ratio", QUANTITIES, VALUES, _prediction, LabelRatios, _INVERSE,
           "it needs over 8 rows, with a mean label and a mean prediction above 0"),
    Metric("mse", "MSE", QUANTITIES, VALUES, _squared, Means),
    Metric("rmse", "RMSE", QUANTITIES, VALUES, _squared, Means, _ROOT),
    Metric("mae", "MAE", QUANTITIES, VALUES, _absolute, Means),
    Metric("r2", "R²", QUANTITIES, VALUES, _squared, Unexplained, _COMPLEMENT,
           "it needs over 8 rows, and labels that vary"),
    Metric("mean_score", "mean score", NO_LABELS, VALUES, _negative, NegatedValues, _NEGATIVE),
    Metric("mean_loss", "mean loss", NO_LABELS, VALUES, _prediction, Values),
]}
# fmt: on

_OTHER_NAMES = {"logistic": "log_loss", "softmax": "log_loss", "squared": "mse", "absolute": "mae", "roc_auc": "auc"}
_OTHER_NAMES |= {"brier_score": "brier", "calibration_ratio": "calibration", "ap": "average_precision"}
_OTHER_NAMES |= {f"{name}_macro": f"macro_{name}" for name in ("precision", "recall", "f1")}  # as in scikit-learn


def metric_named(name: str) -> Metric:
    key = str(name).strip().lower()
    if (key := _OTHER_NAMES.get(key, key)) not in METRICS:
        raise ValueError(f"there is no metric {name!r}; the metrics are {', '.join(METRICS)}")
    return METRICS[key]


def metrics_named(names: str | Iterable[str]) -> dict[str, Metric]:
    """By the names as they were given. A metric that is named twice is there once."""
    found: dict[str, str] = {}
    for name in [names] if isinstance(names, str) else names:
        found.setdefault(metric_named(name).name, name)
    if not found:
        raise ValueError(f"name at least one metric: {', '.join(METRICS)}")
    return {name: METRICS[key] for key, name in found.items()}
