"""`Training`: the driver. It reads data in chunks, feeds them to the fused loop, and says why a row was refused."""

from collections.abc import Iterable

import numpy as np

from oeuvre_fast._core.errors import DataError, DivergenceError, WildValueWarning, warn
from oeuvre_fast._core.interrupts import Uninterrupted
from oeuvre_fast._core.limits import LARGEST
from oeuvre_fast._inputs.containers import UserData
from oeuvre_fast._inputs.data import Data
from oeuvre_fast._inputs.rows import RowBounds, Samples, SparseRows, as_rows, tightest
from oeuvre_fast.encoding._errors import Message
from oeuvre_fast.estimators._base import Estimator, Recorder, Trace
from oeuvre_fast.estimators._oeuvre import GuaranteedOeuvre
from oeuvre_fast.learners._base import Learner, LearnerEngine, Traits
from oeuvre_fast.learners._lagged import LaggedModel
from oeuvre_fast.learners._scalers import QUIET_ROWS, TARGET
from oeuvre_fast.losses import NO_TARGET, Objective
from oeuvre_fast.metrics._scorecard import Scorecard, ScoreFeed

_SERVED_SCORES = 1 << 19  # at a time, where there is one for each class
_CLOSE = 0.02  # a sparse feature's early wild value is known only roughly


def feed_for(scorecard: UserData, engine: LearnerEngine, by: UserData, rows: int) -> ScoreFeed | None:
    if scorecard is None and by is None:
        return None
    if not isinstance(scorecard, Scorecard):
        raise TypeError(f"scorecard must be a Scorecard, which by= needs too; got {scorecard!r}")
    return ScoreFeed(scorecard, engine, by, rows)


class Served:
    """For one call. It passes the scores to any `card` and, if it `keeps` them, holds them for the trace."""

    def __init__(self, engine: LearnerEngine, keeps: bool, card: ScoreFeed | None) -> None:
        self._engine, self.keeps, self.card = engine, keeps, card
        self._kept: list[np.ndarray] = []

    def open(self, model: LaggedModel, samples: Samples) -> None:
        """Call this before the model takes a chunk of rows, and `close` after."""
        held, self._first = model.held, model.steps
        waiting = held.cut(len(held.y) - model.waiting, len(held.y))
        self._y, self._weight = np.concatenate([waiting.y, samples.y]), samples.weight
        if len(waiting.y) and len(waiting.weight) + len(samples.weight):
            self._weight = np.concatenate(
                [s.weight if len(s.weight) else np.ones(len(s.y)) for s in (waiting, samples)]
            )
        self._scores = np.empty((2, len(self._y) // model.batch + 1, model.batch, model.shape.classes or 1))
        model.serve_into(self._scores)

    def close(self, model: LaggedModel) -> None:
        model.serve_into(None)
        scores = self._scores[:, : model.steps - self._first]
        if self.keeps:
            self._kept.append(scores[0])
        if self.card and (rows := scores.shape[1] * model.batch):
            self.card.take(scores.reshape(2, rows, -1), self._y[:rows], self._weight[:rows])

    def recorded_in(self, trace: Trace) -> np.ndarray:
        """Steps by rows by classes, less whichever of the last two has one entry."""
        engine = self._engine
        every_step = self._kept or [np.empty((0, engine.traits.batch, engine.shape_for(0).classes or 1))]
        scores = np.concatenate(every_step)[trace.step - trace.step[-1:] - 1]  # the last step is always recorded
        scores = scores.squeeze(tuple(axis for axis in (1, 2) if scores.shape[axis] == 1))
        return -scores if engine.sign < 0 else scores


class Training:
    """One learner's pass over some data, feeding a recorder's estimators. With no rows, it has no `model`."""

    model: LaggedModel
    _aside = ""

    def __init__(
        self,
        learner: Learner,
        metric: Objective,
        data: Data,
        recorder: Recorder,
        first_row: int = 0,
        served: Served | None = None,
    ) -> None:
        """`first_row` is the number by which errors and warnings are to name the data's first row."""
        self._data, self._recorder, self._first_row, self._served = data, recorder, first_row, served
        self.engine = engine = learner._engine
        self.metric = metric
        if (data.y is None) != (learner.traits.task == NO_TARGET):
            raise TypeError(
                f"y is missing: {learner.traits.name} with the loss {learner.traits.loss.name} needs targets"
                if data.y is None
                else 'y was given, so the rows are predictions and need a loss: Hedge(loss="squared"), say'
            )
        self._bounds = bounds_for(recorder.estimators, learner, metric)
        self._may_raise = runs_users_code(learner.traits, metric, recorder)
        if metric.function:
            engine.require_order()
        if data.length:
            self.model = engine.begin(data.features, data.y)
            if served and served.card:
                served.card.check(None if data.is_encoded else data.y)

    def run(self) -> None:
        """Take all the rows, unless an estimator halts or one is bad."""
        start, features = 0, self._data.features
        while start < features.length:
            stop = features.chunk_end(start, self.model.shape.sparse, copied=self.model.batch > 1)
            if self._served and (classes := self.model.shape.classes):
                stop = min(stop, start + _SERVED_SCORES // classes + 1)
            if not self.run_chunk(start, stop):
                break
            start = stop

    def read(self, start: int, stop: int) -> tuple[Samples, DataError | None]:
        """These rows for this learner, up to the first that it cannot take, and the error for that one.

        Features that are not finite are left for the loop to find, which saves a pass over them.
        """
        features = self._data.features
        rows, error = features.view(start, stop, self.model.shape.sparse)
        if self.model.batch > 1:  # the rows of an unfinished batch do not reach the loop in this call
            rows = as_rows(rows)
            error = features.error_in(rows, start) or error
        if self._bounds:
            end, y = error.row if error else stop, self._data.y
            error = self._bounds.error_in(rows, y.floats(start, end) if y else np.zeros(end - start), start) or error
        if error:
            rows, stop = rows.cut(0, error.row - start), error.row
        samples, found = self._data.samples(rows, start, stop, self.engine.encode if self.engine.classes else None)
        return samples, found or error

    def peek(self, start: int, stop: int) -> tuple[Samples, DataError | None]:
        """Like `read`, but the learner does not learn of any new label."""
        known = self.engine.classes
        try:
            return self.read(start, stop)
        finally:
            self.engine.classes = known

    def run_chunk(self, start: int, stop: int) -> bool:
        """Take these rows, and return whether to go on."""
        model, recorder, known = self.model, self._recorder, self.engine.classes
        error: Exception | None
        samples, error = self.read(start, stop)
        count, held, raised = len(samples.y), model.held, None
        model.prepare(samples.rows, self.metric.kernel, recorder.outlet.anchors != 0, self._may_raise)
        with Uninterrupted():  # only now, since Ctrl-C must be able to end a compile
            recorder.prepare(count // model.batch + 1, len(samples.weight) > 0)
            if self._served:
                self._served.open(model, samples)
            if self._may_raise:
                taken, raised = self._take_until_raised(samples)
            else:
                taken = model.advance(samples, recorder.outlet)
            if taken < count and model.batch > 1 and not (raised or recorder.halted):
                taken += self._take_within_batch(samples.cut(taken, count))
            if taken < count and known:
                self.engine.classes = known  # forget any label first met in the rows not taken
                self.read(start, start + taken)
            if self._served:
                self._served.close(model)
        if raised:
            row = self._first_row + start + taken
            raised.add_note(f"Raised at row {row}. Learner and estimators have taken the rows before it.")
            error = raised
        elif taken < count:
            error = None if recorder.halted else self._diagnose(samples.cut(taken, taken + 1), start + taken)
        recorder.notify()
        if self._served and self._served.card:
            self._served.card.notify()
        if model.has_wild_values:
            warn_of_wild_values(self.engine, [held, samples.cut(0, taken)], self._first_row + start - len(held.y))
        if recorder.halted:
            return False
        if isinstance(error, DataError | DivergenceError):
            error.row += self._first_row
        if error:
            raise error
        return True

    def _take_until_raised(self, samples: Samples) -> tuple[int, Exception | None]:
        """Take the rows in ever shorter runs, up to one at which a user's code raises. Return how many, and that."""
        taken, size = 0, len(samples.y)
        while taken < len(samples.y):
            run = samples.cut(taken, taken + size)
            try:
                with self._recorder.undoing():
                    more = self.model.advance(run, self._recorder.outlet)
            except Exception as error:
                if size == 1:
                    return taken, error
                size //= 2
                continue
            taken += more
            if more < len(run.y):
                break
        return taken, None

    def _take_within_batch(self, samples: Samples) -> int:
        """Of a batch that was refused, take the rows before the one at fault, and return how many.

        If the fault is only in rows that were waiting for the batch to fill, they are dropped, since no later row
        could get past them.
        """
        model, recorder, waiting = self.model, self._recorder, self.model.waiting
        losses = model.losses_in_step(samples, self.metric.kernel)
        bad = np.flatnonzero(~((losses >= recorder.low) & (losses <= recorder.high)).all(axis=0))
        if not len(bad):  # the scores are at fault, under a metric that hides it
            return 0
        if bad[-1] < waiting:
            model.drop_waiting(bad)
            model.refused = tuple(losses[:, bad[0]])
            self._aside = " in an earlier row that was waiting for its batch, and is now dropped"
            return 0
        first = int(bad[bad >= waiting][0])
        model.refused = tuple(losses[:, first])
        return model.advance(samples.cut(0, first - waiting), recorder.outlet)

    def _diagnose(self, sample: Samples, row: int) -> DataError | DivergenceError:
        if error := self._data.features.error_in(as_rows(sample.rows), row):
            return error
        return refusal(self.engine.traits, self.metric, self._recorder, self.model.refused, row, self._aside)


def refusal(
    learner: Traits, metric: Objective, recorder: Recorder, losses: Iterable[float], row: int, aside: str = ""
) -> DataError | DivergenceError:
    """Why the estimators would not take a step with these losses."""
    low, high = recorder.low, recorder.high
    loss = next(float(loss) for loss in losses if not low <= loss <= high)
    if abs(loss) <= LARGEST:
        return DataError(f"the loss is {loss!r}{aside}, outside loss_range ({low:g}, {high:g})", row)
    cause = f"{learner.name} has diverged (its loss is {loss:.3g}{aside})"
    if metric.function:
        cause = f"either {metric.name} cannot score this row, or {cause}"
    remedy = Message("lower learning_rate, or scale the data with Standardised", "lower learning_rate in --learner")
    return DivergenceError(f"{cause}; " + remedy, row)


def runs_users_code(learner: Traits, metric: Objective, recorder: Recorder) -> bool:
    """Whether any part of a step is a user's own. It may then raise, which only `Training` can undo."""
    return learner.runs_users_code or metric.function is not None or recorder.runs_users_code


def bounds_for(estimators: Iterable[Estimator], learner: Learner, metric: Objective) -> RowBounds | None:
    """The bounds that the rows must keep, if any. Call it before the learner feeds the estimators.

    Raises:
        ValueError: If a guarantee does not hold for this learner and metric.
    """
    bounds = [one._follow(learner, metric) for one in estimators if isinstance(one, GuaranteedOeuvre)]
    return tightest(bounds) if bounds else None


def warn_of_wild_values(engine: LearnerEngine, runs: list[Samples], first_row: int) -> None:
    """Warn of what is new in the scaler's log. It holds no rows, so each value is looked for in these latest runs."""
    assert engine.model is not None
    log = engine.model.wild_log[0]
    passed: dict[int, int] = {}  # by feature, the rows in which a value has been found already
    while (i := log["told"]) < log["size"]:
        log["told"] += 1
        feature, value, row = int(log["features"][i]), float(log["values"][i]), None
        # The first entry stands for a value that is in none of the runs.
        column = np.concatenate([[np.inf], *(_column(run, feature, engine.model.shape.width) for run in runs)])
        misses = np.abs(np.abs(column) - abs(value))
        misses[: passed.get(feature, 0)] = np.inf
        if misses[at := int(misses.argmin())] <= _CLOSE * abs(value):
            value, row, passed[feature] = float(column[at]), first_row + at - 1, at + QUIET_ROWS
        if row is not None and engine.order is not None:
            row = int(engine.order[row])
        place = None if feature == TARGET else feature
        name = None if place is None else engine.name_of(place)
        warn(WildValueWarning(value, row, place, name))


def _column(samples: Samples, feature: int, width: int) -> np.ndarray:
    if feature == TARGET:
        return samples.y
    rows = as_rows(samples.rows)
    return rows.matrix(width)[:, [feature]].toarray()[:, 0] if isinstance(rows, SparseRows) else rows.values[:, feature]
