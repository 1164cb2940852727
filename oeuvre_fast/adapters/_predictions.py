"""From a model's predictions to a scorecard. They are checked first, so that a bad sample changes nothing."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from oeuvre_fast._core.errors import DataError
from oeuvre_fast._inputs.classes import Classes, Label
from oeuvre_fast._inputs.columns import UserColumn, UserData
from oeuvre_fast.metrics._board import Board
from oeuvre_fast.metrics._definitions import DECISIONS, VALUES, metric_named
from oeuvre_fast.metrics._outcomes import Outcomes, Predictions, check_fit
from oeuvre_fast.metrics._scorecard import Scorecard


def _board_of(card: Scorecard) -> Board:
    """Never keep it: a scorecard that is being loaded may yet replace it."""
    return card._board


def _read(card: Scorecard, y: UserData, predictions: UserData) -> list[Outcomes]:
    """Raise whatever the scorecard would, since it would keep the rows before a bad one."""
    labels = UserColumn("the target", y)
    with (board := _board_of(card)).lock:
        return list(board.coder.chunks(labels, Predictions("the prediction", predictions, labels.length), None, None))


class Rows(NamedTuple):
    """A batch's labels and weights, and one model's predictions."""

    y: np.ndarray
    predictions: np.ndarray
    weights: np.ndarray | None

    @classmethod
    def checked(cls, card: Scorecard, y: np.ndarray, predictions: np.ndarray, weights: np.ndarray | None) -> Self:
        if weights is not None and not weights.all():  # a row of weight 0 may hold anything, so another stands in
            sound = np.where(weights > 0, np.arange(len(weights)), weights.argmax())
            y, predictions = y[sound], predictions[sound]
        _read(card, y, predictions)
        return cls(y, predictions, weights)

    def feed(self, card: Scorecard, previous: Self, weight: float | None) -> None:
        """The rows have their own weights, so that of the step is not used."""
        card.update_many(self.y, self.predictions, previous.predictions, sample_weight=self.weights)


class Row(NamedTuple):
    """The same for one sample, as `Outcomes` has it."""

    y: float
    prediction: UserData

    @classmethod
    def checked(cls, card: Scorecard, y: UserData, prediction: UserData) -> Self:
        coder = _board_of(card).coder
        if (label := coder.usual_label(y)) is not None and (usual := coder.usual_prediction(prediction)) is not None:
            return cls(label, usual)
        try:
            (rows,) = _read(card, [y], [prediction])
        except DataError as error:
            raise DataError(error.cause, card.steps) from None
        return cls(rows.y[0], rows.current[0])

    def feed(self, card: Scorecard, previous: Self, weight: float | None) -> None:
        with (board := _board_of(card)).lock:
            board.add(self.y, self.prediction, previous.prediction, 1.0 if weight is None else weight)
            board.notify()


class Scored(float):
    """A loss, with the predictions that gave it. With no scorecard, a loss is a plain float."""

    rows: UserData  # a `Row` or `Rows`

    @classmethod
    def of(cls, loss: float, rows: Row | Rows) -> Self:
        scored = cls(loss)
        scored.rows = rows
        return scored


def count_unscored(card: Scorecard, rows: int) -> None:
    """Count rows of weight 0, which have no predictions."""
    zeros = np.zeros(rows)
    with (board := _board_of(card)).lock:
        board.take(Outcomes(zeros, zeros, zeros, zeros))


def checked_scorecard(card: Scorecard | None) -> Scorecard | None:
    if card is not None and not isinstance(card, Scorecard):
        raise TypeError(f'scorecard must be a Scorecard, such as Scorecard(["auc"]); got {card!r}')
    return card


def check_metrics(card: Scorecard | None, predictions: str) -> None:
    """Refuse a metric that a model with this kind of prediction cannot give."""
    if card is None:
        return
    if predictions == VALUES and card.classes:
        raise ValueError("the scorecard has classes, and the model predicts a quantity: leave out classes=")
    classes = 0 if predictions == VALUES else len(card.classes or range(2))
    check_fit([metric_named(name) for name in card.metrics], classes, predictions)


def needs_more_than_labels(card: Scorecard) -> bool:
    return card.threshold != 0.5 or any(metric_named(name).predictions != DECISIONS for name in card.metrics)


def classes_of(card: Scorecard, default: Sequence[Label]) -> list[Label]:
    """The scorecard's classes, in its order. One that does not know them yet takes the model's, for good."""
    with (board := _board_of(card)).lock:
        if not (known := board.coder.known) or None in known:
            board.coder.adopt(Classes.among(default))
        return board.coder.known


def order_of(card: Scorecard, classes: list[Label]) -> list[int]:
    """The place of each of the scorecard's classes among the model's, which must be the same ones."""
    if set(known := classes_of(card, classes)) != set(classes):
        raise ValueError(f"the scorecard has the classes {known} and the model {classes}; they must agree")
    return list(map(classes.index, known))
