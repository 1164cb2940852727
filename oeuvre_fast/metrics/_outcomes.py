"""`Outcomes`: labels and predictions as the metrics take them, and the checks on the way there."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from oeuvre_fast._core.errors import DataError
from oeuvre_fast._core.warning import warn
from oeuvre_fast._inputs.columns import NOTHING, Column, as_floats, describe
from oeuvre_fast._inputs.containers import UserData, array_of_rows, sliceable
from oeuvre_fast._inputs.labels import BinaryLabels, ClassLabels, Label, Labels, labels_among
from oeuvre_fast.metrics._definitions import CLASSES, DECISIONS, PROBABILITIES, QUANTITIES, RANKS, VALUES, Metric

LARGEST_VALUE = 1e40  # of a label or a prediction, so that its square is a loss that estimators take
_CHUNK_CELLS = 1 << 16  # few enough for the work on them to stay in the cache
_SAMPLE_ROWS = 1 << 14  # in which the classes are sought
_PLAINLY_POSITIVE = "yes", "y", "true", "t", "positive", "pos", "1"
_ROUNDING = 0.01  # by which each of a row's probabilities may have been rounded


class Outcomes(NamedTuple):
    """A model that is frozen has the same array for `previous` as for `current`. `weight` may be empty."""

    y: np.ndarray
    current: np.ndarray
    previous: np.ndarray
    weight: np.ndarray

    def at(self, rows: np.ndarray | slice) -> "Outcomes":
        current = self.current[rows]
        previous = current if self.previous is self.current else self.previous[rows]
        return Outcomes(self.y[rows], current, previous, self.weight[rows] if len(self.weight) else NOTHING)


def check_fit(metrics: Sequence[Metric], classes: int, predictions: str) -> None:
    """Refuse a metric that these kinds of label and prediction cannot give. There are no `classes` in regression."""
    offered = {VALUES: [VALUES], DECISIONS: [DECISIONS], RANKS: [DECISIONS, RANKS]}.get(predictions)
    for metric in metrics:
        if not classes and metric.labels != QUANTITIES:
            raise ValueError(f"the metric {metric.name} is for classes, and the target is a quantity")
        if classes > 2 and metric.labels != CLASSES:
            raise ValueError(f"the metric {metric.name} does not apply to {classes} classes")
        if offered and metric.predictions not in offered:
            needed = PROBABILITIES if metric.predictions == VALUES else metric.predictions
            raise ValueError(f"the metric {metric.name} needs {needed}, and the model gives only {predictions}")


class Predictions:
    """A column of predictions, or a table with a column for each class."""

    def __init__(self, name: str, data: UserData, length: int) -> None:
        self.name, (self._data, self._shape) = name, sliceable(name, data)
        self.width = self._shape[1] if len(self._shape) == 2 else 1
        self._column = Column(name, data, length) if self.width == 1 else None
        if self._shape[0] != length:
            raise DataError(f"{name} has {self._shape[0]} rows where {length} were expected, so none was used", 0)

    def raw(self, start: int, stop: int) -> np.ndarray:
        if self._column:
            return self._column.raw(start, stop)
        return array_of_rows(self.name, self._data, self._shape, start, stop)


class Coder:
    """Reads a user's labels and predictions. The first rows settle the classes, unless they are given."""

    def __init__(self, metrics: Sequence[Metric], classes: list[Label] | None) -> None:
        self._metrics = metrics
        self.has_classes = bool(classes) or any(metric.labels != QUANTITIES for metric in metrics)
        self.labels: Labels | None = ClassLabels(classes) if classes else None
        if classes:
            check_fit(metrics, len(classes), PROBABILITIES)

    @property
    def known(self) -> list[Label] | None:
        """The label of each class number. Of 0 and 1 or the like, one is None until it has come."""
        return self.labels.known if self.labels else None

    def restore(self, known: list[Label] | None) -> None:
        if known and None in known:
            self.labels = BinaryLabels(None, symmetric=False)
            self.labels.known = list(known)
        elif known:
            self.labels = ClassLabels(known)

    def chunks(
        self, y: Column, current: Predictions, previous: Predictions | None, weight: Column | None
    ) -> Iterator[Outcomes]:
        """The rows, up to one that cannot be used. That raises `DataError`."""
        size = max(_CHUNK_CELLS // current.width, 1)
        if self.has_classes and not self.labels and y.length:
            self.labels = self._first_labels(y, current)
        for start in range(0, y.length, size):
            stop = min(start + size, y.length)
            labels = self._labels(y, start, stop)
            now = self._predictions(current, start, stop)
            before = self._predictions(previous, start, stop) if previous else now
            weights = weight.checked(start, stop, low=0) if weight else (NOTHING, None)
            errors = [error for _, error in (labels, now, before, weights) if error]
            error, rows = (
                min(errors, key=lambda error: error.row, default=None),
                Outcomes(labels[0], now[0], before[0], weights[0]),
            )
            yield rows.at(slice(error.row - start)) if error else rows
            if error:
                raise error

    def _first_labels(self, y: Column, current: Predictions) -> Labels:
        are_labels = current.width == 1 and _are_labels(predicted := current.raw(0, _SAMPLE_ROWS))
        found = labels_among(y.raw(0, _SAMPLE_ROWS))
        found += [label for label in labels_among(predicted) if label not in found] if are_labels else []
        if current.width > 2:
            found = list(range(current.width)) if set(found) <= set(range(current.width)) else found
            if len(found) != current.width:
                raise DataError(
                    f"{current.name} has {current.width} columns and y has {len(found)} labels; "
                    "give classes=, in the order of the columns",
                    0,
                )
        elif not are_labels:
            found = found[:1] if found and found[0] in (0, -1) else found[:2]  # any other is a bad row
        return self._labels_for(found)

    def two_classes(self, known: list[Label], y: Column) -> list[Label] | None:
        """The negative and the positive label, given those that a learner knows; or None for 0 and 1 or the like."""
        found = list(dict.fromkeys([*known, *labels_among(y.raw(0, _SAMPLE_ROWS))]))[:2]
        self.labels = self.labels or self._labels_for(found)
        pair = self.labels.known if isinstance(self.labels, ClassLabels) else None
        if strange := [label for label in found if label not in (pair or (-1, 0, 1))]:
            raise ValueError(f"the label {strange[0]!r} is not one of the scorecard's classes, {self.known}")
        return pair

    def _labels_for(self, found: list[Label]) -> Labels:
        if any(set(found) <= pair for pair in ({0, 1}, {-1, 1})):
            return BinaryLabels(None, symmetric=False)
        if len(found) < 2:
            raise DataError(f"is the label {found[0]!r} the positive one? Give classes=[negative, positive]", 0)
        labels = ClassLabels(sorted(found, key=lambda label: (isinstance(label, str), label)))
        check_fit(self._metrics, len(found), PROBABILITIES)
        if len(found) == 2 and str(labels.known[1]).lower() not in _PLAINLY_POSITIVE:
            warn(f"took {labels.known[1]!r} for the positive label; if it is not, give classes=[negative, positive]")
        return labels

    def _labels(self, y: Column, start: int, stop: int) -> tuple[np.ndarray, DataError | None]:
        if not self.labels:
            return _within(y.name, y.raw(start, stop), start, -LARGEST_VALUE, LARGEST_VALUE)
        return self._class_numbers(y.raw(start, stop), start)

    def _class_numbers(self, cells: np.ndarray, start: int) -> tuple[np.ndarray, DataError | None]:
        assert self.labels
        codes, error = self.labels.encode(cells, start)
        return np.maximum(codes, 0, dtype=np.float64), error  # two classes may come as -1 and 1

    def _predictions(self, given: Predictions, start: int, stop: int) -> tuple[np.ndarray, DataError | None]:
        cells, classes = given.raw(start, stop), len(self.known or ())
        if given.width not in (1, classes):
            wanted = f"one for each of the {classes} classes" if classes else "one"
            raise DataError(f"{given.name} has {given.width} columns, and needs {wanted}", start)
        if not classes:
            return _within(given.name, cells, start, -LARGEST_VALUE, LARGEST_VALUE)
        if given.width == 1 and (classes > 2 or _are_labels(cells, positive=(self.known or [])[1])):
            check_fit(self._metrics, classes, DECISIONS)
            numbers, error = self._class_numbers(cells, start)
            error = error and DataError(f"in {given.name}, {error.cause}", error.row)
            return numbers if classes == 2 else 1.0 * (numbers[:, None] == np.arange(classes)), error
        chances, error = _within(given.name, cells, start, 0, 1)
        if given.width == 1:
            return chances, error
        if len(odd := np.flatnonzero(np.abs(chances.sum(axis=1) - 1) > _ROUNDING * classes)):
            cause = f"the probabilities in {given.name} add up to {chances[odd[0]].sum():.4g}, and not to 1"
            chances, error = chances[: odd[0]], DataError(cause, start + int(odd[0]))
        return np.ascontiguousarray(chances[:, 1]) if classes == 2 else chances, error


def _are_labels(cells: np.ndarray, positive: Label = None) -> bool:
    """Whether predictions are text, or whole numbers that cannot stand for probabilities of the `positive` label."""
    if cells.dtype.kind in "iub":
        return bool(cells.min() < 0 or cells.max() > 1) or (isinstance(positive, int | float) and positive != 1)
    return isinstance(cells[0], str | bytes)


def _within(name: str, cells: np.ndarray, start: int, low: float, high: float) -> tuple[np.ndarray, DataError | None]:
    """The rows up to the first that has anything but numbers in this range, and the error for that one."""
    values = as_floats(cells)
    if low <= values.min() and values.max() <= high:
        return values, None
    place = tuple(np.argwhere(~((values >= low) & (values <= high)))[0])
    fault = describe(cells[place])
    if np.isfinite(value := values[place]):
        fault = f"is {value:g}, " + (
            "and a probability is from 0 to 1" if high == 1 else f"beyond the limit of {high:g}"
        )
    return values[: place[0]], DataError(f"{name} {fault}", start + int(place[0]))
