"""`OnlineModel`: an encoder, a learner and what follows its loss, in one object."""

import pickle
import sys
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from oeuvre_fast._core.component import Component, State, clone, rebuild, settings_of
from oeuvre_fast._core.errors import DataError, DivergenceError
from oeuvre_fast._core.limits import LARGEST
from oeuvre_fast._core.settings import whole_number
from oeuvre_fast._inputs.classes import checked_classes
from oeuvre_fast._inputs.columns import UserColumn, as_float, describe, warn_if_sorted
from oeuvre_fast._inputs.containers import UserData
from oeuvre_fast._inputs.data import Data, warn_if_misaligned
from oeuvre_fast.estimators._base import Estimator, Trace
from oeuvre_fast.estimators._blended import BlendedOeuvre
from oeuvre_fast.evaluation._trainer import in_order
from oeuvre_fast.learners._base import Learner, NotFittedError
from oeuvre_fast.losses import BINARY, MULTICLASS, NO_TARGET, REGRESSION
from oeuvre_fast.metrics._scorecard import Scorecard
from oeuvre_fast.model._display import plot_history, summary, summary_html
from oeuvre_fast.model._learning import Learning, learner_for
from oeuvre_fast.model._serving import Id, Waiting

if TYPE_CHECKING:  # these load Matplotlib and Arrow
    from matplotlib.axes import Axes

    from oeuvre_fast.encoding import _fields as fields
    from oeuvre_fast.encoding._encoder import Encoder
    from oeuvre_fast.model._stepping import Stepping

Names = Sequence[str | int]
COLUMN_SETTINGS = "categorical", "numeric", "ignore", "missing", "date_order", "category_slots", "n_features"
_ONE = 1.0  # the weight that needs no check


class ServedLoss(BlendedOeuvre):
    """The model's own estimator tells of any huge loss, and this one need not."""

    def _after(self) -> None:
        pass


class OnlineModel(Component):
    """A model that takes data as it comes, and knows how good it is now.

    It reads numbers, categories, dates and gaps from frames, Arrow tables, arrays and dicts, matches columns by name,
    standardises, and chooses the loss, as `oeuvre run` does.

    Args:
        learner: An untrained learner, whose loss then sets the task. It is left so: the model trains `learner_`.
        task: "regression", "binary" or "multiclass". `learn_many` can tell it from the targets, but `learn_one` cannot.
        classes: Every label; of two, the negative first. Several classes need this if they come one event at a time.
        standardise: Whether to scale the features, and a regression target, as they come.
        estimator: A new `BlendedOeuvre` by default. It is fed in place. Of a dict of them, the first gives `estimate`.
        metrics: Names of metrics for `scorecard`, such as ["auc"]; or a `Scorecard`, which is fed in place.
        categorical: Columns to read as categories, whatever they look like.
        numeric: Columns to read as numbers, whatever they look like.
        ignore: Columns to leave out.
        missing: More spellings of a missing value, such as -200.
        date_order: "dmy", "mdy" or "ymd", for dates such as 01/02/03.
        category_slots: Limit each column of categories to this many features. By default they grow as categories come.
        n_features: Take sparse rows of this width. A dict's keys are then indices, or are hashed.
        max_waiting: How many events may wait for their labels. Beyond that, the oldest expires.

    Examples:
        >>> model = OnlineModel(task="binary")
        >>> for sky in ["sun", "rain"] * 50:
        ...     model.learn_one({"sky": sky, "wind": 3.5}, "out" if sky == "sun" else "in")
        >>> model.predict_one({"sky": "rain"})
        'in'
    """

    _supervised = True  # River asks for this

    def __init__(
        self,
        learner: Learner | None = None,
        *,
        task: str | None = None,
        classes: UserData = None,
        standardise: bool = True,
        estimator: Estimator | Mapping[str, Estimator] | None = None,
        metrics: Sequence[str] | Scorecard = (),
        categorical: Names = (),
        numeric: Names = (),
        ignore: Names = (),
        missing: Sequence[str | float] = (),
        date_order: str | None = None,
        category_slots: int | None = None,
        n_features: int | None = None,
        max_waiting: int = 100_000,
    ) -> None:
        from oeuvre_fast.model._intake import Intake

        self.learner, self.task, self.classes = _checked_learner(learner), task, checked_classes(classes)
        self.standardise, self.max_waiting = bool(standardise), whole_number("max_waiting", max_waiting)
        self.estimator = BlendedOeuvre() if estimator is None else estimator
        self.categorical, self.numeric, self.ignore, self.missing = map(
            _listed, (categorical, numeric, ignore, missing)
        )
        self.date_order, self.category_slots, self.n_features = date_order, category_slots, n_features

        self.metrics = metrics if isinstance(metrics, Scorecard) else _listed(metrics)
        self._card = card = metrics if isinstance(metrics, Scorecard) else Scorecard(metrics) if self.metrics else None
        self._named = dict(self.estimator) if isinstance(self.estimator, Mapping) else {"estimate": self.estimator}
        if not in_order(list(self._named.values())):
            raise ValueError("estimator is an empty dict")
        self._first, labels = next(iter(self._named.values())), self.classes or (learner.classes if learner else None)
        if card and card.classes and (labels := labels or card.classes) != card.classes:
            raise ValueError(f"the scorecard has the classes {card.classes}, and the model has {labels}")
        columns = {name: getattr(self, name) for name in COLUMN_SETTINGS}
        self._intake = Intake(_task_of(learner, task, labels), labels, columns, learner)
        self._learning: Learning | None = None  # from the first target on
        self._stepping: Stepping | None = None  # while events are coming
        self._waiting, self._served = Waiting(self.max_waiting), ServedLoss()

    def _begin(self, encoder: "Encoder", learner: Learner | None = None) -> Learning:
        """Train on the rows of this encoder, which has its target. A run over files feeds what this returns."""
        assert encoder.target
        learner = learner or learner_for(
            self.learner, encoder.target.task, len(encoder.target.codes), encoder.is_indexed, self.standardise
        )
        self._intake.use(encoder)
        self._learning, self._stepping = Learning(encoder, learner, self._named, self._card), None
        return self._learning

    def _forget(self, encoder: "Encoder | None") -> None:
        """A first call that failed at its first row must leave no plan behind. It began with this encoder."""
        if not (encoder and encoder.target) and not (self._learning and self._learning.learner.rows_seen_):
            self._intake.use(encoder)
            self._learning = self._stepping = None

    # Tables

    def learn_many(
        self,
        X: UserData,
        y: UserData,
        *,
        sample_weight: UserData = None,
        every: int = 1,
        predictions: bool = False,
        by: UserData = None,
    ) -> Trace:
        """Score and learn each row in turn, as `evaluate` does, and return the trace of `estimate`.

        Args:
            X: A pandas or Polars frame, an Arrow table, a list of dicts, an array or a sparse matrix.
            y: The targets or labels, or the name of their column in X.
            sample_weight: A weight for each row.
            every: Record every this many steps, and the last.
            predictions: Whether the trace is to have the scores that were served.
            by: Each row's segment for the scorecard, or the name of such a column in X.

        Raises:
            ValueError: At a row that cannot be used. The rows before it are kept, and the error has its `.row`.
        """
        from oeuvre_fast.model._intake import column_of, rows_in

        if by is not None:
            self._check_by()
        with self._lock:
            by = column_of(X, "by", by) if isinstance(by, str) else by
            before, (table, y, name) = self._intake.encoder, self._intake.split(X, y)
            column = UserColumn("y", y, rows_in(table))
            weights = None if sample_weight is None else UserColumn("sample_weight", sample_weight, column.length)
            warn_if_misaligned(X, y, sample_weight, by)
            if not column.length:
                return self._first.update_many([], [])
            self._settle()
            try:
                trace = self._learn_table(table, column, name, weights, every, predictions, by)
            except BaseException:
                self._forget(before)
                raise
            if self._trained.history.rows == column.length:
                warn_if_sorted(column)
            self._trained.check_constant()
            if advice := self._trained.advice_on_ids():
                self._intake.warn(advice)
            return trace

    def _learn_table(
        self, table: UserData, y: UserColumn, name: str | None, weights: UserColumn | None, *options: UserData
    ) -> Trace:
        """If it fails, it keeps only the classes that were known before, and those of the rows that it took."""
        intake, learning = self._intake, self._learning
        known = learning.target.classes if learning else None
        if not learning:
            intake.use(intake.encoder or intake.plan_features(table))
            learning = self._begin(intake.plan_targets(y, name))
        assert intake.targets
        weight, error = (None, None) if weights is None else weights.checked(0, y.length, low=0)
        targets, found = intake.targets.of_column(y, error.row if error else y.length)

        def parts() -> Iterator[Data]:
            for start, stop, X in intake.parts(table, len(targets), learning=True):
                yield Data(X, targets[start:stop], None if weight is None else weight[start:stop], is_encoded=True)
            if failure := found or error:
                raise failure

        target, first = learning.target, learning.history.rows
        learning.follow_classes()
        try:
            return next(iter(learning.learn(parts(), y.length, *options).values()))
        except BaseException as failure:
            target.keep_to(target.classes.only(targets[: learning.history.rows - first], known))
            learning.follow_classes()
            if isinstance(failure, DataError | DivergenceError) and failure.trace:
                failure.trace = next(iter(failure.trace.values()))
            raise

    def predict(self, X: UserData) -> np.ndarray:
        """Each row's predicted target, or label. Predicting changes nothing."""
        with self._lock:
            answers, classes = self._trained.answers, self._trained.target.classes
            return self._answered(X, lambda scores: answers.predictions(scores, classes))

    def predict_proba(self, X: UserData) -> np.ndarray:
        """The probability of each class in `classes_`, for each row."""
        with self._lock:
            return self._answered(X, self._trained.answers.probabilities)

    def _answered(self, X: UserData, answer: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """Each row's `answer` to its scores, which are found for only a part of the rows at a time."""
        from oeuvre_fast.model._intake import rows_in

        table, learner = self._intake.table(X), self.learner_
        parts = self._intake.parts(table, rows_in(table), learning=False)
        found = [answer(learner.decision_function(rows)) for *_, rows in parts]
        no_scores = np.empty((0, len(self._trained.classes)) if learner.traits.task == MULTICLASS else 0)
        return np.concatenate(found) if found else answer(no_scores)

    # Events. A usual one goes straight to the stepping. Its lock is taken without `with`, which is twice as slow.

    def learn_one(self, x: UserData, y: UserData, w: float = _ONE, by: UserData = None) -> None:
        """Score and learn one event: a dict, a 1-D array or a sparse row. A bad one leaves the model as it was."""
        weight = w if w is _ONE else self._checked_weight(w)
        if by is not None:
            self._check_by()
        self._lock.acquire()
        try:
            if not ((stepping := self._stepping) and stepping.learn_usual(x, y, weight, by)):
                before = self._intake.encoder
                self._learn_cells(self._cells(x), y, weight, by, before)
        finally:
            self._lock.release()

    def predict_one(self, x: UserData, id: Id | None = None) -> Hashable:
        """The predicted target, or label. With an `id`, the event waits for `label`."""
        self._lock.acquire()
        try:
            scores = (id is None and self._stepping and self._stepping.score_usual(x)) or self._serve(x, id)
            if learning := self._learning:
                return learning.answers.prediction(scores, learning.classes)
            return 0.0 if self._task == REGRESSION else next(iter(self.classes_), None)
        finally:
            self._lock.release()

    def predict_proba_one(self, x: UserData, id: Id | None = None) -> dict[Hashable, float]:
        """The probability of each label. With an `id`, the event waits for `label`."""
        self._lock.acquire()
        try:
            if (learning := self._learning) and id is not None:
                learning.answers.check_probabilities()  # before the event is made to wait
            scores = (id is None and self._stepping and self._stepping.score_usual(x)) or self._serve(x, id)
            if learning:
                return learning.answers.chances(scores, learning.classes)
            return {label: 1 / len(self.classes_) for label in self.classes_}
        finally:
            self._lock.release()

    def label(self, id: Id, y: UserData, w: float = 1.0, by: UserData = None) -> None:
        """Learn an event that was served with this `id`, and count the loss of what was served for it.

        Raises:
            ValueError: If the id is not waiting. If y or w cannot be used, the event goes on waiting.
        """
        with self._lock:
            if by is not None:
                self._check_by()
            (scores, cells), weight = self._waiting.find(id), self._checked_weight(w)

            def count(number: float) -> None:
                self._waiting.remove(id)
                loss = self._stepping.loss_of(scores, number)  # type: ignore[union-attr]
                self._served.update(loss, loss, weight)

            self._learn_cells(cells, y, weight, by, self._intake.encoder, count)

    def _refuse(self, error: BaseException, before: "Encoder | None") -> None:
        """For an event that has failed: `_forget`, and say at which step any cell was bad."""
        from oeuvre_fast.encoding._rows import BadCellError

        self._forget(before)
        if isinstance(error, BadCellError):
            raise DataError(str(error), self.steps) from None

    def _serve(self, x: UserData, id: Id | None) -> Sequence[float]:
        """The event's scores, which are good until the next call. A model that has learnt nothing has none."""
        if id is None and not self._learning:
            return ()
        id = None if id is None else self._waiting.checked(id)
        cells = self._cells(x)
        scores = self._step_with(cells, learns=False).score() if self._learning else ()
        if id is not None:
            self._waiting.add(id, scores, cells)
        return scores

    def _cells(self, x: UserData) -> list[float]:
        before = self._intake.encoder
        try:
            return self._intake.events(x).cells(x)
        except BaseException as error:
            self._refuse(error, before)
            raise

    def _learn_cells(
        self,
        cells: list[float],
        y: UserData,
        weight: float,
        by: UserData,
        before: "Encoder | None",
        then: Callable[[float], None] | None = None,
    ) -> None:
        """`then` is called with the learner's number for y once that is learnt, and before any warning or callback."""
        intake = self._intake
        try:
            learning = self._learning or self._begin(intake.plan_targets(intake.first_label(y), None))
            assert intake.targets
            number, is_new = intake.targets.of_one(y)
            if not (stepping := self._step_with(cells, learns=True)).learn(number, weight, by):
                return
        except BaseException as error:
            self._refuse(error, before)
            raise
        if is_new:
            intake.targets.keep(y, number)
            learning.follow_classes()
        notes = intake.events().learn()
        if then:
            then(number)
        stepping.notify()
        for note in notes:
            intake.warn(note)

    def _step_with(self, cells: list[float], learns: bool) -> "Stepping":
        """The stepping, with these cells as its row."""
        events = self._intake.write(cells, learns)
        if self._stepping is None or self._stepping.is_stale():
            from oeuvre_fast.model._stepping import stepping_for

            assert self._intake.targets
            self._settle()
            self._stepping = stepping_for(self._trained, events, self._intake.targets)
        return self._stepping

    def _settle(self) -> None:
        """Bring the history up to date with the events so far, before the model is used in another way."""
        if self._stepping:
            self._stepping.gather()
        self._stepping = None

    def _check_by(self) -> None:
        if not self._card:
            raise TypeError("by= is for the scorecard, so give OnlineModel metrics= too")

    def _checked_weight(self, w: object) -> float:
        if not 0 <= (weight := as_float(w)) <= LARGEST:
            raise DataError(f"w {describe(w, low=0)}", self.steps)
        return weight

    # What it knows

    @property
    def estimate(self) -> float:
        """The current model's expected loss, or NaN before any data."""
        return self._first.estimate

    def interval(self, level: float = 0.95, *, anytime: bool = False) -> tuple[float, float]:
        """A confidence interval for that loss."""
        return self._first.interval(level, anytime=anytime)

    @property
    def design_effect(self) -> float:
        """How many rows are worth one independent row. Only `BlendedOeuvre` and `Oeuvre` measure it."""
        return self._first.design_effect  # type: ignore[attr-defined]

    @property
    def steps(self) -> int:
        """How many steps it has taken."""
        return self._first.steps

    @property
    def scorecard(self) -> Scorecard | None:
        """The `metrics` of the current model, if any were asked for."""
        return self._card

    @property
    def served(self) -> Estimator:
        """The recent loss of the predictions that were served with an id, as they were made."""
        return self._served

    @property
    def waiting(self) -> int:
        """How many events wait for their labels."""
        return len(self._waiting)

    @property
    def expired(self) -> int:
        """How many events have been forgotten, to make room, before their labels came."""
        return self._waiting.expired

    @property
    def learner_(self) -> Learner:
        """The learner that is being trained. It takes the encoded features, and gives class numbers."""
        return self._trained.learner

    @property
    def classes_(self) -> list[Hashable]:
        """The labels, in the order of `predict_proba`; none for regression. None is a label that is yet to come."""
        if not self._learning:  # two classes are then False and True, as in River
            return list(self._intake.classes or [False, True] * (self._task == BINARY))
        classes = self._learning.target.classes
        return list(classes.completed[:: -1 if classes.is_turned else 1])

    @property
    def columns(self) -> list["fields.Column"]:
        """What was made of each column."""
        return self._intake.encoder.columns() if self._intake.encoder else []

    @property
    def _task(self) -> str | None:
        return self._learning.target.task if self._learning else self._intake.options.task

    @property
    def _trained(self) -> Learning:
        if not self._learning:
            raise NotFittedError("this OnlineModel has learnt nothing yet; call learn_many or learn_one first")
        return self._learning

    @property
    def _last_step(self) -> object:
        """River takes an object for a classifier, or a regressor, if this is one."""
        if "river" not in sys.modules:
            raise AttributeError("River is not in use")
        from river import linear_model

        return linear_model.LinearRegression() if self._task == REGRESSION else linear_model.LogisticRegression()

    @property
    def _raw_memory_usage(self) -> int:
        """For River's `show_memory`: the size of what it has learnt."""
        return len(pickle.dumps(self._get_state()))

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the loss so far, with its interval and the best constant's, on Matplotlib axes, and return them."""
        with self._lock:
            self._settle()
            return plot_history(self._trained, ax)

    def _repr_html_(self) -> str:
        with self._lock:
            self._settle()
            return summary_html(
                summary(self._task, self._learning, self._card, self._served, self._waiting), self.columns
            )

    def __repr__(self) -> str:
        if not self.steps or not self._learning:
            return "<OnlineModel that has learnt nothing>"
        loss = f"{self.learner_.traits.metric.name} loss is {self.estimate:.4g}"
        return f"<OnlineModel of {self.learner_!r}: after {self.steps:,} steps, its {loss}>"

    # Saving

    def __getstate__(self) -> State:
        saved = super().__getstate__()
        saved["settings"]["metrics"] = self._card or self.metrics
        return saved

    def _members(self) -> Sequence[Component]:
        return [*self._named.values(), *filter(None, [self._card])]

    def _get_state(self) -> State:
        if self._stepping:
            self._stepping.gather()
        encoder, learning = self._intake.encoder, self._learning
        state: State = {"encoder": encoder and encoder.state(), "warned": sorted(self._intake.warned)}
        if learning:
            learner = {"recipe": clone(learning.learner), "state": learning.learner.__getstate__()["state"]}
            state |= {"learner": learner, **learning.get_state()}
        return state | {"waiting": self._waiting.get_state(), "served": self._served.__getstate__()["state"]}

    def _set_state(self, state: State) -> None:
        self._intake.set_state(state)
        if encoder := self._intake.encoder if "learner" in state else None:
            recipe = state["learner"]["recipe"]
            learning = self._begin(encoder, rebuild(type(recipe), settings_of(recipe), state["learner"]["state"]))
            learning.set_state(state)
        self._waiting.set_state(state["waiting"])
        self._served = rebuild(ServedLoss, {}, state["served"])


def _checked_learner(learner: Learner | None) -> Learner | None:
    if learner is None:
        return None
    if not isinstance(learner, Learner):
        raise TypeError(f"learner must be one such as OGD(); got {learner!r}. Other libraries' models need an adapter")
    if learner.rows_seen_:
        raise ValueError("OnlineModel needs a learner that has not been trained yet")
    if learner.traits.task == NO_TARGET:
        raise ValueError('OnlineModel predicts a target, so its learner needs a loss: Hedge(loss="squared"), say')
    return learner


def _task_of(learner: Learner | None, task: str | None, classes: Sequence[Hashable] | None) -> str | None:
    """A given learner's loss settles the task, though a loss for quantities can take two classes as 0 and 1."""
    if classes and not task:
        task = BINARY if len(classes) == 2 else MULTICLASS
    if learner is None:
        return task
    loss = learner.traits.loss
    if task not in (None, loss.task) and (task, loss.task) not in ((BINARY, REGRESSION), (BINARY, MULTICLASS)):
        raise ValueError(f"the learner's loss {loss.name} is for the task {loss.task}, and not {task}")
    return task if loss.task == REGRESSION and task else loss.task


def _listed(names: UserData) -> tuple[UserData, ...]:
    return tuple(names) if np.iterable(names) and not isinstance(names, str) else (names,)
