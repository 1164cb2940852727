"""`Scorecard`: the familiar metrics of the current model, each with an interval, in all and by segment."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from oeuvre_fast._core.component import Component, State, clone
from oeuvre_fast._core.errors import DataError
from oeuvre_fast._core.interrupts import Uninterrupted
from oeuvre_fast._core.limits import LARGEST
from oeuvre_fast._core.locking import Locks
from oeuvre_fast._core.settings import number, whole_number
from oeuvre_fast._inputs.classes import Classes, checked_classes, labels_among
from oeuvre_fast._inputs.columns import UserColumn, warn_if_sorted
from oeuvre_fast._inputs.containers import UserData
from oeuvre_fast._inputs.data import warn_if_misaligned
from oeuvre_fast._older import blends as older
from oeuvre_fast.estimators._keyed import Key, KeyColumn, key_of
from oeuvre_fast.learners._base import LearnerEngine, probabilities
from oeuvre_fast.losses import BINARY, MULTICLASS, NO_TARGET
from oeuvre_fast.metrics._board import Board
from oeuvre_fast.metrics._clusters import ClusterColumn, code_of
from oeuvre_fast.metrics._definitions import (
    CLASSES,
    PROBABILITIES,
    RANKS,
    VALUES,
    metric_named,
    metrics_named,
)
from oeuvre_fast.metrics._linearised import WHOLE
from oeuvre_fast.metrics._outcomes import SAMPLE_ROWS, Outcomes, Predictions, as_probability, check_fit, one_probability
from oeuvre_fast.metrics._readings import Gauge, Score, html_of, table_of
from oeuvre_fast.metrics._watching import MetricMonitor
from oeuvre_fast.monitoring._monitor import Alert


class _CountingItself(classmethod):
    """So that `a.merge([b])` does not leave out `a`."""

    def __get__(self, card: Any, cls: Any = None) -> Any:
        merge = super().__get__(card, cls)
        return merge if card is None else lambda cards: merge([card, *cards] if isinstance(cards, Iterable) else cards)


class Scorecard(Component):
    """Metrics of the current model from its labels and predictions, with intervals and with no window to choose.

    `card["auc"]` has `estimate`, `interval(level)`, `design_effect` and `note`, and so has its `overall`, which is the
    plain metric of all the rows. `card["auc", key]` is the same for a segment.

    Args:
        metrics: Some of log_loss, accuracy, error_rate, brier, auc, average_precision, precision, recall, f1,
            macro_precision, macro_recall, macro_f1, calibration, mse, rmse, mae and r2; or mean_score or mean_loss.
        threshold: A row is predicted to be positive if its probability is above this.
        classes: Every label: the negative one first or, of more than two, in the order of the predictions' columns.
        max_segments: Any keys beyond this many share the segment "(others)".

    Examples:
        >>> card = Scorecard(["accuracy", "auc"])
        >>> card.update_many([0, 1, 0, 1] * 500, [0.2, 0.9, 0.6, 0.7] * 500)
        >>> round(card["accuracy"].estimate, 2), card["auc"].estimate
        (0.75, 1.0)
    """

    _migrations = older.SCORECARD

    def __init__(
        self, metrics: Iterable[str], *, threshold: float = 0.5, classes: UserData = None, max_segments: int = 10_000
    ) -> None:
        named = metrics_named(metrics)
        self.metrics, self.threshold = tuple(named), number("threshold", threshold, most=1)
        self.classes, self.max_segments = checked_classes(classes), whole_number("max_segments", max_segments)
        self._board = Board(list(named.values()), self.threshold, self.classes, self.max_segments, self._lock)

    # Feeding

    def update(
        self,
        y: UserData,
        prediction: UserData = None,
        previous: UserData = None,
        by: UserData = None,
        weight: float | None = None,
        *,
        cluster: UserData = None,
    ) -> None:
        """Take one row. See `update_many`."""
        board, coder, w = self._board, self._board.coder, 1.0 if weight is None else weight
        prediction = self._or_values(y, prediction)
        with self._lock:
            label, current = coder.usual_label(y), coder.usual_prediction(prediction)
            before = current if previous is None else coder.usual_prediction(previous)
            if not (label is None or current is None or before is None) and isinstance(w, float) and 0 <= w <= LARGEST:
                board.add(label, current, before, w, by, np.nan if cluster is None else code_of(cluster))
                return board.notify()
            earlier, keys, weights, own = (None if cell is None else [cell] for cell in (previous, by, weight, cluster))
            self.update_many([y], [prediction], earlier, keys, sample_weight=weights, cluster=own)

    def update_many(
        self,
        y: UserData,
        prediction: UserData = None,
        previous: UserData = None,
        by: UserData = None,
        *,
        sample_weight: UserData = None,
        cluster: UserData = None,
    ) -> None:
        """Take rows in the order in which they came.

        Args:
            y: Each row's label or target. For mean_score or mean_loss, its value, and there is no prediction.
            prediction: What the model gave before it learnt the row: a quantity, the probability of the positive class,
                a column of probabilities for each class, a dict of them, or a label. Columns that are named for their
                classes, as `cat` or `p_cat` is, may be in any order.
            previous: The same from the model one update earlier. Leave it out if the model is frozen.
            by: Each row's segment.
            sample_weight: A weight for each row.
            cluster: Each row's user, or whatever else makes rows alike wherever they lie. The intervals allow for it.

        Raises:
            ValueError: At a row that cannot be used. The rows before it are kept, and the error has `.row`.
        """
        labels, prediction = UserColumn("y", y), self._or_values(y, prediction)
        current = Predictions("prediction", prediction, labels.length)
        before = None if previous is None else Predictions("previous", previous, labels.length)
        weight = None if sample_weight is None else UserColumn("sample_weight", sample_weight, labels.length)
        keys, start, board = None if by is None else KeyColumn("by", by, labels.length), 0, self._board
        clusters = None if cluster is None else ClusterColumn("cluster", cluster, labels.length)
        warn_if_misaligned(y, prediction, previous, by, sample_weight, cluster)
        with self._lock:
            is_first = not board.steps
            for rows in board.coder.chunks(labels, current, before, weight):
                span = start, (start := start + len(rows.y))
                with Uninterrupted():
                    board.take(rows, keys.cells(*span) if keys else None, clusters.codes(*span) if clusters else None)
                board.notify()
        if is_first and board.coder.has_labels:
            warn_if_sorted(labels)
            if not current.is_table:
                warn_if_sorted(UserColumn("prediction", prediction))

    def _or_values(self, y: UserData, prediction: UserData) -> UserData:
        if self._board.coder.has_labels:
            return prediction
        if prediction is not None:
            raise ValueError(f"{self.metrics[0]} takes one column of values, and no prediction")
        return y

    @_CountingItself  # type: ignore[arg-type]
    def merge(cls, cards: Iterable["Scorecard"]) -> "Scorecard":
        """A new scorecard from those of workers that each had a share of one stream. They are left as they are.

        Its `overall` readings are those of one pass over all their rows. Its current ones are the mean of theirs,
        by their rows, with a narrower interval. It has the first card's settings, and no monitors.
        """
        cards = list(cards) if isinstance(cards, Iterable) else []
        if not cards or not all(isinstance(card, Scorecard) for card in cards):
            raise ValueError("merge takes a list of one or more scorecards, as in Scorecard.merge([a, b])")
        if len(set(map(id, cards))) < len(cards):
            raise ValueError("the same scorecard is given twice, and its rows would count twice")
        first = cards[0]
        for card in cards:
            if card._board.tallies.keys() != first._board.tallies.keys():
                raise ValueError(f"the scorecards must have the same metrics; got {first.metrics} and {card.metrics}")
            if card.threshold != first.threshold:
                raise ValueError(f"the scorecards must have one threshold; got {first.threshold} and {card.threshold}")
        return joined(cards, [True] * len(cards))

    # Alerts

    def watch(
        self,
        metric: str,
        *,
        limit: float | None = None,
        alpha: float = 0.05,
        min_rise: float = 0.0,
        warmup: int = 0,
        callback: Callable[[Alert], object] | None = None,
    ) -> MetricMonitor:
        """A `Monitor` of this metric over all the rows from now on. It alerts when the metric is worse than `limit`.

        With no limit, it alerts when the metric has worsened from its best. `min_rise` is a share of the metric's
        distance from a perfect score. `calibration` can go wrong either way, so it needs a limit above or below 1.
        """
        monitor = MetricMonitor(metric, limit=limit, alpha=alpha, min_rise=min_rise, warmup=warmup, callback=callback)
        with self._lock:
            self._own(metric)
            self._board.watch(monitor)
        return monitor

    @property
    def monitors(self) -> list[MetricMonitor]:
        """Those that `watch` has made, which are saved with the scorecard."""
        return list(self._board.monitors)

    # Reading

    @property
    def steps(self) -> int:
        """How many rows it has had."""
        with self._lock:
            return self._board.steps

    @property
    def segments(self) -> list[Key]:
        """The keys, in the order of their first rows."""
        with self._lock:
            self._board.flush()
            return list(self._board.keys.slots)

    def __getitem__(self, which: str | tuple[str, UserData]) -> Gauge:
        """`card["auc"]` for all the rows, or `card["auc", key]` for a segment."""
        if not isinstance(which, tuple):
            return Gauge(self, self._own(which), WHOLE)
        with self._lock:
            self._board.flush()
            slot = self._board.keys.find(key_of(which[1]))
        if slot is None:
            raise KeyError(f"the scorecard has had no row of the segment {which[1]!r}")
        return Gauge(self, self._own(which[0]), 1 + slot)

    def _own(self, name: str) -> str:
        try:
            if (main := metric_named(name).name) in self._board.tallies:
                return main
        except ValueError:
            pass
        raise KeyError(f"this scorecard has the metrics {', '.join(self.metrics)}, and not {name!r}")

    def table(self, level: float = 0.95, *, overall: bool = False) -> list[Score]:
        """A row for each segment and metric, after those for all the rows. `pandas.DataFrame` takes it as it is.

        The segments come worst first by the first metric, and then those for which it is not defined. With
        `overall`, the numbers are the plain metrics of all the rows, and not the current ones.
        """
        return table_of(self._board, self.metrics, level, overall)

    def __repr__(self) -> str:
        if not self.steps:
            return super().__repr__()
        return f"<Scorecard after {self.steps:,} rows: {'; '.join(repr(self[name])[1:-1] for name in self.metrics)}>"

    def _repr_html_(self) -> str:
        return html_of(self.table(), len(self.metrics))

    # Saving

    def _get_state(self) -> State:
        return self._board.get_state()

    def _set_state(self, state: State) -> None:
        self._board.set_state(state)

    def _members(self) -> Sequence[Component]:
        return self._board.monitors


def is_symmetric(card: Scorecard) -> bool:
    """Whether its metrics are the same whichever of two classes is the positive one."""
    metrics = map(metric_named, card.metrics)
    return card.threshold == 0.5 and all(one.labels == CLASSES or one.name == "auc" for one in metrics)


def name_classes(card: Scorecard, classes: Classes) -> None:
    """For a card that is fed class numbers, so that it is merged only with those that number them alike."""
    with card._lock:
        card._board.coder.adopt(Classes(classes.labels))


def joined(
    cards: Sequence[Scorecard], is_current: Sequence[bool], keys: Sequence[Key] | None = None, **settings: object
) -> Scorecard:
    """`Scorecard.merge`, with any other `settings`. With `keys`, it has only those segments, but all the rows.

    A card that is not current counts in a current reading only if no other has rows for it.
    """
    new = clone(cards[0], **settings)
    with Locks(cards):
        for card in cards:
            card._board.flush()
        new._board.join([card._board for card in cards], is_current, keys)
    new._board.notify()
    return new


def periods_of(card: Scorecard, level: float) -> tuple[list[Score], set[Key]]:
    """The plain metrics of segments that are stretches of the stream, and those that have current ones in their place.

    Those have rows from a release that kept no totals.
    """
    board = card._board
    table = table_of(board, card.metrics, level, overall=True, periods=True)
    if older := {key for key, slot in board.keys.slots.items() if board.uncounted[1 + slot]}:
        table = [row for row in table if row.segment not in older] + [
            row for row in card.table(level) if row.segment in older
        ]
    return table, older


class ScoreFeed:
    """From a learner's scores to a scorecard.

    Labels come as the learner's kernel takes them: a quantity, -1 or 1, or a class number.
    """

    def __init__(self, card: Scorecard, engine: LearnerEngine, by: UserData = None, rows: int = 0) -> None:
        self._board, self._engine, self._task = card._board, engine, engine.traits.task
        self._keys, self._rows = None if by is None else KeyColumn("by", by, rows), 0
        self._is_turned = False  # whether the learner has two labels the other way round
        self._new_classes: Classes | None = None  # the learner's, which the scorecard takes with its first rows
        if self._task == NO_TARGET:
            raise ValueError(
                f"a scorecard needs labels and predictions, and {engine.traits.name} with no loss has neither"
            )
        if self._keys and engine.traits.batch > 1:
            raise ValueError("by= does not go with a learner that takes mini-batches")

    def check(self, y: UserColumn | None) -> None:
        """Call this before the learner takes a row of `y`. If that is None, its labels are class numbers."""
        engine, coder = self._engine, self._board.coder
        kind = PROBABILITIES if engine.traits.loss.gives_probabilities else RANKS
        own = engine.classes
        check_fit(coder.metrics, len(own.labels) if own else 0, kind if own else VALUES)
        if not (y and own):
            return
        if len(own.labels) > 2:  # their order changes no metric, but cards that are merged must agree on it
            self._new_classes = None if coder.classes else Classes(own.labels)
            return
        if None in own.labels:
            own = own.encode(np.fromiter(labels_among(y.raw(0, SAMPLE_ROWS)), object), 0)[1]
        seen = [label for label in own.labels if label is not None]
        classes = coder.classes or (Classes(are_usual=True) if len(seen) < 2 else None)
        if classes:
            numbers, classes, error = classes.encode(np.fromiter(seen, object), 0)
            if error:
                raise DataError(f"for the scorecard, {error.cause}", 0)
            self._is_turned = any(numbers != [own.labels.index(label) for label in seen])
        else:
            self._is_turned = own.is_turned
            self._new_classes = Classes(own.in_order, own.are_declared)

    def take(self, scores: np.ndarray, y: np.ndarray, weight: np.ndarray) -> None:
        """`scores` has the current and the previous model's, each of rows by scores."""
        y = np.maximum(y, 0) if self._task == BINARY else y
        if self._is_turned:
            y, scores = 1 - y, -scores
        current, previous = map(self._predictions, scores)
        rows = Outcomes(y, current, previous, weight)
        start, self._rows = self._rows, self._rows + len(y)
        with self._board.lock:
            self._board.take(rows, self._keys.cells(start, self._rows) if self._keys else None)
            if self._new_classes:
                self._board.coder.adopt(self._new_classes)

    def take_one(self, scores: np.ndarray, y: float, weight: float, key: UserData) -> None:
        """The same for one row, where two classes are 0 and 1."""
        if self._task == MULTICLASS:
            current, previous = self._predictions(scores)
        else:
            current, previous = scores.tolist()
            if self._task == BINARY:
                current, previous = one_probability(current), one_probability(previous)
        with self._board.lock:
            self._board.add(y, current, previous, weight, key)

    def notify(self) -> None:
        """Call this after `take` or `take_one`, once all else is up to date: it may call back."""
        if self._new_classes and self._rows:
            self._new_classes = None
            self._board.coder.tell_guess()
        self._board.notify()

    def _predictions(self, scores: np.ndarray) -> np.ndarray:
        if self._task == MULTICLASS:
            return as_probability(scores[:, 1] - scores[:, 0]) if scores.shape[1] == 2 else probabilities(scores)
        return as_probability(scores[:, 0]) if self._task == BINARY else scores[:, 0]
