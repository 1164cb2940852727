"""Learning one event at a time."""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from oeuvre_fast._core.interrupts import Uninterrupted
from oeuvre_fast._core.limits import LARGEST
from oeuvre_fast._core.records import quick_view
from oeuvre_fast._inputs.containers import UserData
from oeuvre_fast._inputs.data import Data, features_of
from oeuvre_fast._inputs.rows import SparseRows
from oeuvre_fast._jit.cache import specialise
from oeuvre_fast.encoding._cells import LARGEST_CELL
from oeuvre_fast.encoding._kernel import PREDICT, TRY
from oeuvre_fast.estimators._base import Recorder
from oeuvre_fast.evaluation._trainer import in_order
from oeuvre_fast.evaluation._training import bounds_for, feed_for, refusal, runs_users_code, warn_of_wild_values
from oeuvre_fast.kernels._reading import losses_of_scores
from oeuvre_fast.learners._lagged import LaggedModel
from oeuvre_fast.learners._stepper import NO_ROOM, REFUSED, TAKEN, UNSOUND
from oeuvre_fast.losses import BINARY
from oeuvre_fast.model._intake import Events, Targets
from oeuvre_fast.model._learning import Learning

_CELL_NORM, _ANY_NORM = LARGEST_CELL**2, LARGEST**2  # the squared norms that rows may have


def stepping_for(learning: Learning, events: Events, targets: Targets) -> "Stepping":
    """Call this once the events have a row."""
    traits, model = learning.learner.traits, learning.engine.begin(features_of(events.as_features()), None)
    recorder = Recorder(in_order(list(learning.estimators.values())), every=1)
    may_raise = runs_users_code(traits, traits.metric, recorder)
    if may_raise or traits.batch > 1 or model.shape.sparse != isinstance(events.row, SparseRows):
        return Stepping(learning, events, model, recorder)
    return QuickStepping(learning, events, model, recorder, targets)


class Stepping:
    """The plain way, by which each event is a table of one row. It serves mini-batches, and users' own code.

    `score` and `learn` take the row that the events have last written.
    """

    def __init__(self, learning: Learning, events: Events, model: LaggedModel, recorder: Recorder) -> None:
        self._learning, self._events, self._model, self._recorder = learning, events, model, recorder
        self._engine, self._metric = learning.engine, learning.learner.traits.metric
        self._signed = learning.learner.traits.task == BINARY  # kernels take two classes as -1 and 1

    def is_stale(self) -> bool:
        """Whether the learner has been trained in some other way since, or the rows have outgrown it."""
        return False

    def score(self) -> Sequence[float]:
        """The row's score, or one for each class. They are good until the next call."""
        return (
            (self._engine.sign * self._learning.learner.decision_function(self._events.as_features())).ravel().tolist()
        )

    def learn(self, y: float, weight: float, by: UserData) -> bool:
        """Return False if a stopping rule has stopped the run."""
        if self._recorder.halted:
            return False
        is_weighted = weight != 1 or self._recorder.has_uneven_weights
        data = Data(self._events.as_features(), [y], [weight] if is_weighted else None, is_encoded=True)
        self._learning.learn([data], 1, by=None if by is None else [by])
        return True

    def score_usual(self, x: UserData) -> Sequence[float] | None:
        """As `score`, for an event; or None if it must go the long way."""
        return None

    def learn_usual(self, x: UserData, y: UserData, weight: float, by: UserData) -> bool:
        """As `learn` and `notify`, for an event. Return False if it must go the long way."""
        return False

    def notify(self) -> None:
        """Call this after each event that is learnt, once all else is up to date: it may warn, or call back."""
        self._learning.check_constant()

    def gather(self) -> None:
        """Bring the history and the best constant up to date."""

    def loss_of(self, scores: Sequence[float], y: float) -> float:
        """By the learner's metric. No scores stand for those of a model that has learnt nothing."""
        table, target, out, find = self._scoring
        table[0], target[0] = scores or 0.0 if table.ndim > 1 else sum(scores), 2 * y - 1 if self._signed else y
        find()
        return float(out[0])

    @functools.cached_property
    def _scoring(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, Callable[[], None]]:
        classes = self._model.shape.classes
        arrays = np.zeros((1, classes) if classes else 1), np.zeros(1), np.zeros(1)
        metric = self._metric.kernel
        return *arrays, functools.partial(specialise(losses_of_scores, metric, *arrays), metric, *arrays)


class QuickStepping(Stepping):
    """By a `Stepper`. The history is brought up to date only when that has filled its log.

    Most of a usual event's time goes on calls of Python functions, so it makes as few as it can.
    """

    def __init__(
        self, learning: Learning, events: Events, model: LaggedModel, recorder: Recorder, targets: Targets
    ) -> None:
        super().__init__(learning, events, model, recorder)
        self._bounds = bounds_for(recorder.estimators, learning.learner, self._metric)
        self._card = feed_for(learning.scorecard, self._engine, None, 0)
        if self._card:
            self._card.check(None)
            self._learn_with_care = Uninterrupted()(self._learn_with_care)  # type: ignore[method-assign]
        self._stepper = model.start_stepping(self._metric.kernel, recorder.outlet, events.row)
        self._numbers, self._takes_numbers = targets.numbers, targets.takes_numbers
        self._lock, self._after, self._prepares = recorder.quickest()
        self._needs_care = bool(self._bounds or self._card or self._prepares)
        recorder.prepare(1, weighted=False)
        self._wild, self._told = quick_view(model.wild_log["size"]), quick_view(model.wild_log["told"])
        self._has_gathered = False
        recorder.start(self._stepper.open_log(), self._metric.range)

    def is_stale(self) -> bool:
        is_current = self._engine.model is self._model and self._model.stepper is self._stepper
        is_wide_enough = self._learning.encoder.features.width == self._model.shape.width
        return not (is_current and self._events.row is self._stepper.row and is_wide_enough)

    def score(self) -> Sequence[float]:
        self._stepper.score(_ANY_NORM)
        return self._stepper.scores

    def learn(self, y: float, weight: float, by: UserData) -> bool:
        return self._learn_with_care(_ANY_NORM, y, weight, by) == TAKEN

    def score_usual(self, x: UserData) -> Sequence[float] | None:
        stepper = self._stepper
        if self._model.stepper is not stepper or not self._events.stage(x, PREDICT):
            return None
        return None if stepper.score(_CELL_NORM) else stepper.scores

    def learn_usual(self, x: UserData, y: UserData, weight: float, by: UserData) -> bool:
        try:
            number = y if self._takes_numbers and isinstance(y, float) and abs(y) <= LARGEST_CELL else self._numbers[y]
        except (KeyError, TypeError):
            return False
        if self._model.stepper is not self._stepper or not self._events.stage(x, TRY):
            return False
        if self._needs_care or weight != 1.0:
            outcome = self._learn_with_care(_CELL_NORM, number, weight, by)
        else:
            self._lock.acquire()
            try:
                outcome = self._stepper.learn(_CELL_NORM, 2.0 * number - 1.0 if self._signed else number, 1.0)
            finally:
                self._lock.release()
            if outcome:  # nothing has changed, and the long way will deal with it
                return False
        if outcome == UNSOUND:
            return False
        notes = () if outcome else self._events.learn()
        self.notify()
        for note in notes:
            self._events.warn(note)
        return True

    def _learn_with_care(self, most_squared_norm: float, y: float, weight: float, by: UserData) -> int:
        """With any guarantee, weight, scorecard, full log, or estimator that must get ready for each step."""
        stepper = self._stepper
        if self._bounds and (error := self._bounds.error_in(stepper.row, np.array([y]), stepper.steps)):
            raise error
        step = most_squared_norm, 2.0 * y - 1.0 if self._signed else y, weight
        with self._lock:
            if self._prepares or weight != 1.0:
                self._recorder.prepare(1, weight != 1.0)
            if (outcome := stepper.learn(*step)) == NO_ROOM:
                self.gather()
                outcome, self._has_gathered = stepper.learn(*step), True
        if outcome == TAKEN and self._card:
            self._card.take_one(stepper.both_scores, y, weight, by)
        if outcome == REFUSED and not self._recorder.halted:
            raise refusal(self._engine.traits, self._metric, self._recorder, stepper.losses[:2], stepper.steps)
        return outcome

    def notify(self) -> None:
        self._after()
        if self._card:
            self._card.notify()
        if self._wild[0] != self._told[0]:
            warn_of_wild_values(self._engine, [], 0)
        if self._has_gathered:
            self._has_gathered = False
            self._learning.check_constant()

    def gather(self) -> None:
        y, weight = self._stepper.logged()
        if not len(y):
            return
        with Uninterrupted():  # or these rows might be counted twice
            self._learning.count(np.maximum(y, 0) if self._signed else y, weight)
            traces = {id(trace.estimator): trace for trace in self._recorder.traces()}
            self._learning.history.add_traces(
                {name: traces[id(one)] for name, one in self._learning.estimators.items()}
            )
            self._recorder.start(self._stepper.open_log(), self._metric.range)
