"""Scores that are no probabilities, and draws: the rules that logs in files and scorecards share."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from oeuvre_fast._inputs.classes import Label, OrderCheck

DRAW = 0.5
DRAW_METRICS = ["log_loss", "brier", "calibration"]

_MOST_NEVER_TRUE = 3  # predicted classes, beside two true ones


class Purpose(NamedTuple):
    """What the metrics that were asked for say of the labels and the predictions. The defaults are for none.

    Attributes:
        task: The one that they imply. "multiclass" allows two classes.
        takes_scores: Whether only the order of the predictions counts.
        takes_labels: Whether predicted labels are enough.
    """

    task: str | None = None
    takes_scores: bool = False
    takes_labels: bool = True
    takes_draws: bool | None = None


def may_draw(labels: Sequence[Label]) -> bool:
    """Whether these classes are 0 and 1, or may yet prove to be."""
    return len(labels) == 2 and set(labels) <= {0, 1, None}


def are_grades(predictions: np.ndarray, labels: Iterable[Label]) -> bool:
    """Whether whole numbers have too many values besides the two `labels` to be predicted labels, as deciles have."""
    return len(set(np.unique(predictions).tolist()).difference(labels)) > _MOST_NEVER_TRUE


def on_log_scale(scores: np.ndarray) -> np.ndarray:
    """In the same order, and as far apart whatever their unit. They must be within 1e40."""
    return np.arcsinh(scores * 1e260)


def refutes(check: OrderCheck, y: np.ndarray, predictions: np.ndarray, are_scores: bool) -> bool:
    """`check.refutes`, which must be kept from draws and from the long tails that scores may have."""
    is_decided = y != DRAW
    return check.refutes(y[is_decided], (on_log_scale(predictions) if are_scores else predictions)[is_decided])
