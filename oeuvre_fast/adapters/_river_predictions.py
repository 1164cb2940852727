"""A River model's answer to one sample, as a scorecard takes it."""

from collections.abc import Hashable

from oeuvre_fast._core.errors import DataError
from oeuvre_fast._inputs.columns import UserData, as_float
from oeuvre_fast.adapters._predictions import Row, checked_rows, classes_of
from oeuvre_fast.metrics._outcomes import LARGEST_VALUE
from oeuvre_fast.metrics._scorecard import Scorecard

_ROUNDING = 1e-6


def quantity_row(card: Scorecard, y: UserData, answer: UserData) -> Row:
    """No answer counts as 0."""
    answer = 0.0 if answer is None else answer
    target, prediction = as_float(y), as_float(answer)
    if not (abs(target) <= LARGEST_VALUE and abs(prediction) <= LARGEST_VALUE):
        _check(card, y, answer)
    return Row(target, prediction)


def class_row(card: Scorecard, y: Hashable, answer: UserData) -> Row:
    """`answer` is a dict of probabilities, or a label. No answer counts as an even guess."""
    classes = classes_of(card, (False, True))
    if (label := _among(classes, y)) not in classes:
        cause = f"the label {y!r} is not among the scorecard's classes, {classes}"
        raise DataError(f"{cause}; name them all in Scorecard(classes=), of two the negative first", card.steps)
    given = answer if isinstance(answer, dict) else {} if answer is None else {answer: 1.0}
    if not sum(given.values()) > 0:
        given = dict.fromkeys(classes, 1 / len(classes))
    chances = dict.fromkeys(classes, 0.0)
    for key, chance in given.items():
        if (key := _among(classes, key)) in chances:
            chances[key] += float(chance)
    row = [1.0 if 1 < chance < 1 + _ROUNDING else chance for chance in chances.values()]
    if not (abs(sum(row) - 1) < _ROUNDING and min(row) >= 0):
        _check(card, label, row)
    return Row(label, row[1] if len(row) == 2 else row)


def _among(classes: list[Hashable], label: Hashable) -> Hashable:
    """A binary classifier answers False for the label -1, so either stands for the other."""
    return label if label in classes else False if label == -1 and 0 in classes else -1 if label is False else label


def _check(card: Scorecard, y: UserData, prediction: UserData) -> None:
    try:
        checked_rows(card, [y], [prediction])
    except DataError as error:
        raise DataError(error.cause, card.steps) from None
