"""`Outcomes`: labels and predictions as the metrics take them, and the checks on the way there."""

import math
import re
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from oeuvre_fast._core.component import State
from oeuvre_fast._core.errors import DataError, warn
from oeuvre_fast._inputs.classes import (
    PROBABILITY_WORDS,
    SAY_WHICH,
    Classes,
    Label,
    OrderCheck,
    labels_among,
    labels_named,
)
from oeuvre_fast._inputs.columns import NOTHING, UserColumn, as_float, as_floats, describe
from oeuvre_fast._inputs.containers import UserData, array_of_rows, is_a, sliceable
from oeuvre_fast._inputs.scores import DRAW, DRAW_METRICS, Purpose, are_grades, may_draw, on_log_scale, refutes
from oeuvre_fast.metrics._definitions import (
    CLASSES,
    DECISIONS,
    NO_LABELS,
    PROBABILITIES,
    QUANTITIES,
    RANKS,
    VALUES,
    Metric,
)

LARGEST_VALUE = 1e40  # of a label or a prediction, so that its square is a loss that estimators take
_CHUNK_CELLS = 1 << 16  # few enough for the work on them to stay in the cache
SAMPLE_ROWS = 1 << 14  # in which the classes are sought
_ROUNDING = 0.01  # by which each of a row's probabilities may have been rounded
_BEYOND = 1e-6  # by which a probability may pass 0 or 1, through rounding or `as_probability`
_LEAST_LOGIT, _MOST_LOGIT = -600.0, 34.6  # beyond these, floats no longer tell probabilities apart
_OF_SCORES = "; for scores such as logits or deciles, use a scorecard that has only auc or average_precision"


class Outcomes(NamedTuple):
    """A model that is frozen has the same array for `previous` as for `current`. `weight` may be empty.

    Of more than two classes, a prediction is a row of probabilities, or else a class number in an array of integers.
    """

    y: np.ndarray
    current: np.ndarray
    previous: np.ndarray
    weight: np.ndarray

    def at(self, rows: np.ndarray | slice) -> "Outcomes":
        current = self.current[rows]
        previous = current if self.previous is self.current else self.previous[rows]
        return Outcomes(self.y[rows], current, previous, self.weight[rows] if len(self.weight) else NOTHING)


def purpose_of(metrics: Collection[Metric]) -> Purpose:
    if not metrics:
        return Purpose()
    needs = {metric.predictions for metric in metrics}
    labels = {metric.labels for metric in metrics if metric.name != "calibration"}
    task = "multiclass" if labels - {QUANTITIES, NO_LABELS} else "regression" if labels else None
    return Purpose(
        "binary" if RANKS in needs else task,
        takes_scores=needs == {RANKS},
        takes_labels=needs == {DECISIONS},
        takes_draws=needs <= {PROBABILITIES, VALUES},
    )


def check_fit(metrics: Sequence[Metric], classes: int, predictions: str) -> None:
    """Refuse a metric that these kinds of label and prediction cannot give. There are no `classes` in regression.

    The `predictions` are `NO_LABELS` if they are the rows' own scores or losses.
    """
    offered = {VALUES: [VALUES], DECISIONS: [DECISIONS], RANKS: [DECISIONS, RANKS]}.get(predictions)
    for metric in metrics:
        if metric.labels == NO_LABELS and predictions != NO_LABELS:
            raise ValueError(f"the metric {metric.name} is for a column of values with no labels, and not for a model")
        if metric.labels != NO_LABELS and predictions == NO_LABELS:
            raise ValueError(f"the metric {metric.name} needs labels, so it does not go with mean_score or mean_loss")
        if not classes and metric.labels not in (QUANTITIES, NO_LABELS):
            raise ValueError(f"the metric {metric.name} is for classes, and the target is a quantity")
        if classes > 2 and metric.among(classes).labels != CLASSES:
            raise ValueError(f"the metric {metric.name} does not apply to {classes} classes")
        if offered and metric.predictions not in offered:
            needed = PROBABILITIES if metric.predictions == VALUES else metric.predictions
            raise ValueError(f"the metric {metric.name} needs {needed}, and the model gives only {predictions}")


def as_probability(logits: np.ndarray) -> np.ndarray:
    """The logistic function. Where that would round to a tie, it goes on a hair past 0 or 1, so AUC keeps the order."""
    within = logits.clip(_LEAST_LOGIT, _MOST_LOGIT)
    chances = 1 / (1 + np.exp(-within))
    if (excess := logits - within).any():
        excess = excess.clip(-LARGEST_VALUE, LARGEST_VALUE)
        chances += np.copysign(np.log1p(np.abs(excess)), excess) * (_BEYOND / 100)
    return chances


def one_probability(logit: float) -> float:
    is_usual = _LEAST_LOGIT <= logit <= _MOST_LOGIT
    return 1 / (1 + math.exp(-logit)) if is_usual else float(as_probability(np.array([logit]))[0])


class Predictions:
    """A column of predictions, a table with a column for each class, or for each row a dict of probabilities.

    Attributes:
        headings: The names that the user gave its columns, or the dicts' keys.
    """

    def __init__(self, name: str, data: UserData, length: int) -> None:
        self.name, self.headings = name, _headings(data)
        self.is_numbered = not self.headings and is_a(data, "pandas", "DataFrame")
        first = next(iter(data), None) if isinstance(data, list | tuple) or is_a(data, "pandas", "Series") else None
        self.is_keyed = isinstance(first, Mapping) and all(isinstance(row, Mapping) for row in data)
        if self.is_keyed:
            self.headings = list({key: None for row in data for key in row})
            data = np.array([[row.get(key, 0.0) for key in self.headings] for row in data], object)
        self._data, self._shape = sliceable(name, data)
        self.width = self._shape[1] if len(self._shape) == 2 else 1
        self._column = UserColumn(name, data, length) if self.width == 1 and not self.is_keyed else None
        if self._shape[0] != length:
            raise DataError(f"{name} has {self._shape[0]} rows where {length} were expected, so none was used", 0)

    def raw(self, start: int, stop: int) -> np.ndarray:
        if self._column:
            return self._column.raw(start, stop)
        return array_of_rows(self.name, self._data, self._shape, start, stop)

    @property
    def is_table(self) -> bool:
        return self._column is None

    @property
    def heading(self) -> str:
        """That of a single column."""
        return self.headings[0] if self.headings and not self.is_table and isinstance(self.headings[0], str) else ""


def _headings(data: UserData) -> list[Label]:
    if is_a(data, "pandas", "Series") or is_a(data, "polars", "Series"):
        return [data.name]
    if is_a(data, "pyarrow", "Table", "RecordBatch"):
        return data.schema.names
    headings = list(getattr(data, "columns", ()))
    unnamed = range(len(headings)), map("column_{}".format, range(len(headings)))  # as pandas and Polars have them
    return [] if headings in map(list, unnamed) else headings


class Coder:
    """Reads a user's labels and predictions. The first rows settle the classes, unless they are given.

    Attributes:
        has_labels: If not, the predictions are the rows' own scores or losses, and whatever `y` holds is taken for 0.
    """

    def __init__(self, metrics: Sequence[Metric], classes: list[Label] | None) -> None:
        self.metrics, self._purpose = metrics, purpose_of(metrics)
        self.has_labels = all(metric.labels != NO_LABELS for metric in metrics)
        if not self.has_labels:
            check_fit(metrics, 0, NO_LABELS)
        self.has_classes = bool(classes) or self._purpose.task in ("binary", "multiclass")
        self.classes = self._fitting(Classes.declared(classes)) if classes else None
        self._check: OrderCheck | None = None
        self._numbers: dict[Label, float] = {}  # of the classes, once rows have settled them
        are_chances = self.has_classes and not self._purpose.takes_scores
        self._floats = (0.0, 1.0) if are_chances else (-LARGEST_VALUE, LARGEST_VALUE)  # that need no more checks

    @property
    def known(self) -> list[Label]:
        """The label of each class number. Of 0 and 1 or the like, one is None until it has come."""
        return list(self.classes.labels) if self.classes else []

    def adopt(self, classes: Classes) -> None:
        """Take a model's classes, or saved ones, unless the user has given some."""
        if not (self.classes and self.classes.are_declared):
            self.classes, self._check, self._numbers = self._fitting(classes), None, {}

    def _fitting(self, classes: Classes) -> Classes:
        check_fit(self.metrics, len(classes.labels), PROBABILITIES)
        return classes

    def usual_label(self, y: UserData) -> float | None:
        """One label as `Outcomes` has it, or None if it needs `chunks`, which is far slower."""
        if not self.has_labels:
            return 0.0
        if not self.has_classes:
            return y if isinstance(y, float) and -LARGEST_VALUE <= y <= LARGEST_VALUE else None
        return self._numbers.get(y) if isinstance(y, Hashable) else None

    def usual_prediction(self, prediction: UserData) -> float | list[float] | None:
        """The same for one prediction."""
        numbers = self._numbers
        if isinstance(prediction, float):
            low, high = self._floats
            return prediction if low <= prediction <= high and len(numbers) <= 2 else None
        if type(prediction) is dict and len(numbers) > 1 and prediction.keys() <= numbers.keys():
            row = [as_float(prediction.get(label, 0.0)) for label in numbers]
            if abs(sum(row) - 1) < 1e-9 and min(row) >= 0:
                return row[1] if len(row) == 2 else row
        return None

    def chunks(
        self, y: UserColumn, current: Predictions, previous: Predictions | None, weight: UserColumn | None
    ) -> Iterator[Outcomes]:
        """The rows, up to one that cannot be used. That raises `DataError`, and leaves no label of its own behind."""
        size = max(_CHUNK_CELLS // max(current.width, 1), 1)
        for start in range(0, y.length, size):
            before = self.classes
            try:
                if self.has_classes and not before:
                    self._settle(y, current)
                rows, error = self._read(y, current, previous, weight, start, min(start + size, y.length))
            except BaseException:
                self.classes = before
                raise
            if error and self.classes:
                self.classes = self.classes.only(rows.y, before) if len(rows.y) else before
            if not before:
                self.tell_guess()
            yield rows
            if error:
                raise error
        if len(known := self.known) > len(self._numbers) and (self._check is None or self._check.is_settled):
            self._numbers = {label: float(k) for k, label in enumerate(known) if label is not None}

    def _read(
        self,
        y: UserColumn,
        current: Predictions,
        previous: Predictions | None,
        weight: UserColumn | None,
        start: int,
        stop: int,
    ) -> tuple[Outcomes, DataError | None]:
        labels = self._outcomes(y.name, y.raw(start, stop), start)
        now = self._predictions(current, start, stop)
        before = self._predictions(previous, start, stop) if previous else now
        weights = weight.checked(start, stop, low=0) if weight else (NOTHING, None)
        errors = [error for _, error in (labels, now, before, weights) if error]
        error = min(errors, key=lambda one: one.row, default=None)
        rows = Outcomes(labels[0], now[0], before[0], weights[0])
        rows = rows.at(slice(error.row - start)) if error else rows
        if self._check and len(rows.y) and refutes(self._check, rows.y, rows.current, self._purpose.takes_scores):
            other, taken = self.known[:: -1 if self.classes and self.classes.named_in(current.heading) == 0 else 1]
            cause = f"{current.name} was taken for the probability of {taken!r}, but is higher for {other!r}"
            raise DataError(f"{cause}; {SAY_WHICH}", start)
        return rows, error

    def _settle(self, y: UserColumn, current: Predictions) -> None:
        found = labels_among(y.raw(0, SAMPLE_ROWS))
        if current.width <= 2 and set(found[:3]) <= {0, DRAW, 1}:
            found = [label for label in found if label != DRAW]
        named = labels_named(current.headings, found) if current.is_table else None
        every = [] if current.is_table else self._with_predicted(y, current)
        are_labels = bool(every)
        if current.is_keyed:
            found = labels_among(np.fromiter([*found, *(named or current.headings)], object))
        elif named or are_labels:
            found = named or every
        elif current.width > 2:
            found = list(range(current.width)) if set(found) <= set(range(current.width)) else found
            if len(found) != current.width:
                cause = f"{current.name} has {current.width} columns and y has {len(found)} labels"
                raise DataError(f"{cause}; give classes=, in the order of the columns", 0)
        else:
            found = found[:1] if found and found[0] in (0, -1) else found[:2]  # any other is a bad row
        heading = "" if are_labels else current.heading
        # One word alone cannot show which class it is, unless the heading is such as `p_fraud`.
        first, *others = re.split(r"[\W_]+", heading.casefold())
        is_headed = bool(found) and isinstance(found[0], str) and first in PROBABILITY_WORDS and any(others)
        classes = Classes.among(found, heading) if len(found) > 1 or is_headed else Classes(are_usual=True)
        is_guess = (classes.is_in_doubt or (is_headed and len(found) < 2)) and not (
            named or are_labels or current.is_keyed
        )
        self.classes, self._check = self._fitting(classes), OrderCheck() if is_guess else None

    def _with_predicted(self, y: UserColumn, current: Predictions) -> list[Label]:
        """If the predictions are labels, all those of this call, whether true or predicted."""
        if self._purpose.takes_scores or np.any(np.nan_to_num(as_floats(current.raw(0, SAMPLE_ROWS))) % 1):
            return []
        true, cells = labels_among(y.raw(0, y.length)), current.raw(0, y.length)
        both = labels_among(np.fromiter([*true, *labels_among(cells)], object))
        are_several = self._purpose.takes_labels and len(both) == len(true) > 2 and set(true) != {0, DRAW, 1}
        return both if are_several or self._are_labels(cells, true) else []

    def _are_labels(self, cells: np.ndarray, labels: Sequence[Label], positive: Label = None) -> bool:
        """Whether predictions are text, or whole numbers that are no scores or probabilities of a `positive` one."""
        if cells.dtype.kind not in "iub":
            return isinstance(cells[0], str | bytes)
        if self._purpose.takes_scores:
            return False
        if cells.min() < 0 or cells.max() > 1:
            return len(labels) > 2 or not are_grades(cells, labels)
        return isinstance(positive, int | float) and positive != 1

    def tell_guess(self) -> None:
        """Call this once the first rows have settled the classes."""
        if self.classes and self.classes.is_by_alphabet:
            warn(f"took {self.classes.labels[1]!r} for the positive label; if it is not, {SAY_WHICH}")

    def _outcomes(self, name: str, cells: np.ndarray, start: int) -> tuple[np.ndarray, DataError | None]:
        """The true labels, among which there may be draws."""
        if not self.has_labels:
            return np.zeros(len(cells)), None
        may_have_draws = self.classes and cells.dtype.kind in "fO" and may_draw(self.classes.labels)
        if not (may_have_draws and (is_draw := as_floats(cells) == DRAW).any()):
            return self._labels(name, cells, start)
        if self._purpose.takes_draws:
            numbers, error = self._labels(name, np.where(is_draw, 0, cells), start)
            return np.where(is_draw[: len(numbers)], DRAW, numbers), error
        numbers, error = self._labels(name, cells[: is_draw.argmax()], start)
        cause = f"{name} is 0.5, a draw, which not all of these metrics can take; {', '.join(DRAW_METRICS)} can"
        return numbers, error or DataError(cause, start + len(numbers))

    def _labels(self, name: str, cells: np.ndarray, start: int) -> tuple[np.ndarray, DataError | None]:
        if not self.classes:
            return _within(name, cells, start, -LARGEST_VALUE, LARGEST_VALUE)
        numbers, self.classes, error = self.classes.encode(cells, start)
        return numbers.astype(np.float64, copy=False), error

    def _predictions(self, given: Predictions, start: int, stop: int) -> tuple[np.ndarray, DataError | None]:
        cells, classes = given.raw(start, stop), self.classes
        if classes is None:
            if given.is_table:
                raise DataError(f"{given.name} has {given.width} columns, and needs one", start)
            return _within(given.name, cells, start, -LARGEST_VALUE, LARGEST_VALUE)
        count = len(classes.labels)
        if not given.is_table and (count > 2 or self._are_labels(cells, classes.labels, classes.labels[1])):
            check_fit(self.metrics, count, DECISIONS)
            numbers, error = self._labels(given.name, cells, start)
            error = error and DataError(f"in {given.name}, {error.cause}", error.row)
            return numbers if count == 2 else numbers.astype(np.intp), error
        if not given.is_table:
            return self._of_positive(given.name, cells, start, classes.named_in(given.heading) == 0)
        chances, error = _within(given.name, cells, start, -_BEYOND, 1 + _BEYOND)
        chances = _by_class(given, chances, classes, start)
        if len(odd := np.flatnonzero(np.abs(chances.sum(axis=1) - 1) > _ROUNDING * count)):
            cause = f"the probabilities in {given.name} add up to {chances[odd[0]].sum():.4g}, and not to 1"
            chances, error = chances[: odd[0]], DataError(cause, start + int(odd[0]))
        return np.ascontiguousarray(chances[:, 1]) if count == 2 else chances, error

    def _of_positive(
        self, name: str, cells: np.ndarray, start: int, is_of_negative: bool
    ) -> tuple[np.ndarray, DataError | None]:
        """One column of probabilities or scores, as those of the positive class."""
        if not self._purpose.takes_scores:
            chances, error = _within(name, cells, start, -_BEYOND, 1 + _BEYOND, _OF_SCORES)
            return 1 - chances if is_of_negative else chances, error
        scores, error = _within(name, cells, start, -LARGEST_VALUE, LARGEST_VALUE)
        # Other calls may give the positive class's probability, so this is within a hair of 1 - p, but with no ties.
        return 1 - scores - 1e-10 * on_log_scale(scores) if is_of_negative else scores, error

    def get_state(self) -> State:
        heading = self.classes and self.classes.heading
        return {"heading": heading, "check": self._check and self._check.state(), "labels": self.known}

    def set_state(self, state: State) -> None:
        if labels := state["labels"]:
            are_usual = not any(isinstance(label, str) for label in labels)
            self.adopt(Classes(tuple(labels), are_usual=are_usual, heading=state.get("heading", "")))
            self._check = OrderCheck(state["check"]) if state.get("check") else None


def _by_class(given: Predictions, chances: np.ndarray, classes: Classes, start: int) -> np.ndarray:
    """The columns in the order of the classes. An empty dict, as from a model that has learnt nothing, is even odds."""
    labels, count = classes.completed, len(classes.labels)
    named = labels_named(given.headings, [label for label in labels if label is not None]) if given.headings else None
    if not given.is_keyed and given.width != count:
        raise DataError(f"{given.name} has {given.width} columns, and needs one for each of the {count} classes", start)
    if not (named or given.is_keyed):
        if given.is_numbered and labels != tuple(range(count)) and set(labels) == set(range(count)):
            cause = f"the columns of {given.name} are numbered from 0, and the classes are in another order"
            raise DataError(f"{cause}; head them as in p_0, or give an array in the order of the classes", start)
        return chances
    table = np.zeros((len(chances), count))
    for heading, label, column in zip(given.headings, named or given.headings, chances.T, strict=True):
        if label not in labels:
            cause = f"{given.name} has a probability for {heading!r}, which is none of the classes {list(labels[:10])}"
            raise DataError(f"{cause}; name them all with classes=", start)
        table[:, labels.index(label)] += column
    return np.where(table.any(axis=1, keepdims=True), table, 1 / count) if given.is_keyed else table


def _within(
    name: str, cells: np.ndarray, start: int, low: float, high: float, advice: str = ""
) -> tuple[np.ndarray, DataError | None]:
    """The rows up to the first that has anything but numbers in this range, and the error for that one."""
    values = as_floats(cells)
    if not values.size or (low <= values.min() and values.max() <= high):
        return values, None
    place = tuple(np.argwhere(~((values >= low) & (values <= high)))[0])
    fault = describe(cells[place])
    if np.isfinite(value := values[place]):
        fault = f"is {value:g}, " + (
            f"and a probability is from 0 to 1{advice}" if high < 2 else f"beyond the limit of {high:g}"
        )
    return values[: place[0]], DataError(f"{name} {fault}", start + int(place[0]))
