"""`Trainer`: a learner's connection to its estimators, and the one way to feed it rows."""

import operator
import weakref
from collections.abc import Iterable, Sequence
from typing import cast

import numpy as np

from oeuvre_fast._core.errors import DataError, DivergenceError
from oeuvre_fast._core.settings import whole_number
from oeuvre_fast._inputs.containers import UserData
from oeuvre_fast._inputs.data import Data
from oeuvre_fast.estimators._base import Estimator, Recorder, Trace
from oeuvre_fast.evaluation._training import Served, Training, bounds_for, runs_users_code, warn_of_wild_values
from oeuvre_fast.learners._base import Learner
from oeuvre_fast.learners._lagged import LaggedModel
from oeuvre_fast.learners._tray import Tray, rows_in_tray
from oeuvre_fast.losses import Objective
from oeuvre_fast.metrics._scorecard import ScoreFeed


class Trainer:
    """Connecting takes longer than a small batch, so a learner keeps the trainer of its last call. Get one from `of`.

    Its traces are in the order in which the estimators were given.
    """

    def __init__(self, learner: Learner, given: Sequence[Estimator], every: int, stop: Estimator | None) -> None:
        self._asked, self._learner = (given, every, stop), weakref.ref(learner)
        self._lock, self.engine = learner._lock, learner._engine
        self._recorder = Recorder(estimators := in_order(given, stop), whole_number("every", every))
        self._places = [list(map(id, estimators)).index(id(one)) for one in given]
        self._is_busy = self._has_run = False
        self._tray: tuple[tuple[object, ...], Tray | None] = (None,), None  # with what it was made for

    @classmethod
    def of(cls, learner: Learner, given: Sequence[Estimator], every: int, stop: Estimator | None = None) -> "Trainer":
        """One that is busy is in a monitor's callback, which has come back here."""
        self = learner._trainer
        if self is None or self._is_busy or self._asked != (given, every, stop):
            learner._trainer = self = cls(learner, given, every, stop)
        return self

    def take(
        self, parts: Iterable[Data], rows: int | None, metric: Objective, predictions: bool, card: ScoreFeed | None
    ) -> list[Trace]:
        """Learn data in several parts that have this many rows in all. If that is None, there is one part.

        Raises:
            DataError, DivergenceError: With the list of the traces so far.
        """
        learner, recorder, first_row = cast(Learner, self._learner()), self._recorder, 0
        served = Served(self.engine, predictions, card) if predictions or card else None
        with self._lock, recorder.locks:
            self._is_busy = True
            try:
                for data in parts:
                    if not first_row:
                        recorder.start((rows or data.length) // learner.traits.batch + 1, metric.range)
                    Training(learner, metric, data, recorder, first_row, served).run()
                    if recorder.halted:
                        break
                    first_row += data.length
            except (DataError, DivergenceError) as error:
                error.trace = self._traces(served)
                raise
            finally:
                self._is_busy, self._has_run = False, True
            return self._traces(served)

    def take_small(self, X: UserData, y: UserData, metric: Objective) -> list[Trace] | None:
        """`take`, in half the time, for two short arrays with nothing amiss. Otherwise it does nothing."""
        if not (self._has_run and type(X) is type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "biuf"):
            return None
        engine, recorder = self.engine, self._recorder
        with self._lock, recorder.locks:
            if not (model := engine.model) or len(y) > rows_in_tray(model.shape.width):
                return None
            made_for, tray = self._tray
            if not all(map(operator.is_, made_for, now := (model, metric, engine.classes))):
                self._tray = now, (tray := self._new_tray(model, metric))
            if not (tray and (count := tray.load(model.held, X, y))):
                return None
            recorder.start(count, metric.range).prepare(count, weighted=False)
            if not model.advance_by(tray, count):
                return None
            self._is_busy = True
            try:
                recorder.notify()
                if model.has_wild_values:
                    warn_of_wild_values(engine, [tray.samples(0, count + 1)], -1)
            finally:
                self._is_busy = False
            return self._traces(None)

    def _new_tray(self, model: LaggedModel, metric: Objective) -> Tray | None:
        """Only for plain steps: by built-in parts, and with no anchors, guarantee or stopping rule."""
        learner, recorder = cast(Learner, self._learner()), self._recorder
        is_users = runs_users_code(learner.traits, metric, recorder)
        is_plain = not any(one.traits.halts or one.traits.needs_anchors for one in recorder.estimators)
        if is_users or not is_plain or bounds_for(recorder.estimators, learner, metric):
            return None
        return model.new_tray(metric, self.engine.classes, recorder.outlet, (recorder.low, recorder.high))

    def _traces(self, served: Served | None) -> list[Trace]:
        traces = self._recorder.traces()
        for trace in traces if served and served.keeps else ():
            trace.prediction = served.recorded_in(trace)  # type: ignore[union-attr]
        return list(map(traces.__getitem__, self._places))


def in_order(given: Sequence[object], stop: object = None) -> list[Estimator]:
    """All the estimators, with any that halts first."""
    estimators = [one for one in given if isinstance(one, Estimator)]
    if wrong := [one for one in given if not isinstance(one, Estimator)]:
        raise TypeError(f"estimator must be one such as Oeuvre(), or a dict of them; got {wrong[0]!r}")
    if len(set(map(id, estimators))) < len(estimators):
        raise ValueError("one estimator is given under two names, and would take each step twice")
    if isinstance(stop, Estimator) and not any(one is stop for one in estimators):
        estimators.append(stop)
    halting = [one for one in estimators if one.traits.halts]
    if stop is not None and not any(one is stop for one in halting):
        raise TypeError(f"stop must be an EarlyStopping rule; got {stop!r}")
    if len(halting) > 1:
        raise ValueError("only one stopping rule can run in a pass")
    return halting + [one for one in estimators if not any(one is other for other in halting)]
