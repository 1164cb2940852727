"""Runs that train an `OnlineModel` on a reader's batches: with one learner, or with several in a race."""

import copy
from collections.abc import Mapping

import numpy as np

from oeuvre_fast._core.component import State, clone
from oeuvre_fast._core.errors import DataError, DivergenceError, WildValueWarning
from oeuvre_fast._inputs.data import Data
from oeuvre_fast.encoding._encoder import Encoder
from oeuvre_fast.io import Batch, Column, Reader
from oeuvre_fast.learners._base import Learner
from oeuvre_fast.losses import REGRESSION
from oeuvre_fast.metrics._definitions import PROBABILITIES, RANKS, VALUES
from oeuvre_fast.metrics._scorecard import Scorecard
from oeuvre_fast.model._history import Table, Traces
from oeuvre_fast.model._learning import Learning
from oeuvre_fast.model._online import COLUMN_SETTINGS, OnlineModel
from oeuvre_fast.runs._choices import TASKS, EstimatorChoice, LearnerChoice, MetricChoice, UsageError
from oeuvre_fast.runs._losses import LossRun
from oeuvre_fast.runs._result import Result, by_segment, of_all_rows
from oeuvre_fast.runs._run import Failure
from oeuvre_fast.selection._selection import Selection


class TrainingRun(LossRun):
    """`oeuvre run`. The stopping rule is the run's and not the `model`'s, so that a saved model can learn on.

    Attributes:
        learners: Those that were chosen, untrained, by the text that names each.
    """

    reader: Reader

    def __init__(
        self,
        reader: Reader,
        choice: LearnerChoice,
        estimators: EstimatorChoice,
        metrics: MetricChoice,
        level: float,
        shuffle: bool | None,
        serves: bool,
    ) -> None:
        super().__init__(reader, estimators, True, level, shuffle)
        assert reader.roles.encoder
        self.encoder, self._choice, self._serves = reader.roles.encoder, choice, serves
        self.loss, self.why_loss = choice.loss_for(reader.task, reader.target)
        self.metric = choice.metric_for(self.loss) or self.loss
        self._classes = 0 if TASKS[self.loss] == REGRESSION else len(reader.classes)
        self.learners = choice.learners(self.loss, self._classes, self.encoder.is_indexed)
        self._last_batch: Batch | None = None
        first = next(iter(self.learners.values()))
        card = self._new_scorecard(metrics, first) if metrics.asked else None
        if serves and (len(self.learners) > 1 or first.traits.batch > 1):
            raise UsageError("--predictions needs one learner, that learns from one row at a time")
        self._train(clone(first), card)

    def _new_scorecard(self, metrics: MetricChoice, learner: Learner) -> Scorecard:
        if self.reader.column("by") and learner.traits.batch > 1:
            raise UsageError("--by does not go with a learner that takes mini-batches")
        if self.reader.classes and not self._classes and any(m.predictions != VALUES for m in metrics.asked.values()):
            raise UsageError(
                "ftl takes the classes as the numbers 0 and 1, so give --metrics for quantities, such as mse"
            )
        kind = PROBABILITIES if learner.traits.loss.gives_probabilities else RANKS
        return metrics.scorecard(self._classes, kind if self._classes else VALUES)

    def _train(self, learner: Learner, card: Scorecard | None) -> None:
        """Make the model that has this learner and the run's estimators."""
        self.model = OnlineModel(
            clone(learner) if len(self.learners) == 1 else None,
            task=self.reader.task,
            standardise=False,
            estimator={name: one for name, one in self.members.items() if one is not self.stop},
            metrics=card or (),
            **{name: getattr(self.encoder.options, name) for name in COLUMN_SETTINGS},
        )
        self.learning = self.model._begin(self.encoder, learner)
        self.learning.history = self.history
        if self._serves:
            self.learning.let_classes_turn(False)

    @property
    def scorecard(self) -> Scorecard | None:
        return self.model.scorecard

    @property
    def columns(self) -> list[Column]:
        return self.encoder.columns(lambda message: message.shell)

    def settings(self) -> dict[str, object]:
        card = self.scorecard
        metrics = {"--metrics": card and ",".join(card.metrics), "--threshold": card and card.threshold}
        return {"the learner": self.model.learner_} | metrics | super().settings()

    def keep_to(self, saved: State) -> None:
        """Earlier releases had one default learner for every table."""
        super().keep_to(saved)
        if not self._choice.specs and repr(saved["settings"]["the learner"]) != repr(self.model.learner_):
            self.learners = self._choice.learners(self.loss, self._classes, is_indexed=False, as_ever=True)
            self._train(clone(*self.learners.values()), self.scorecard)

    def _feed(self, batch: Batch, every: int) -> Traces:
        parts, every = [Data(batch.X, batch.y, batch.weight, is_encoded=True)], 1 if self._serves else every
        return self.learning.learn(parts, len(batch), every, self._serves, batch._by, self.stop)

    def take(self, batch: Batch, every: int | None = None) -> tuple[Table, Failure]:
        taken, self._last_batch = super().take(batch, every), batch
        return taken

    def _explain(self, warning: Warning | str, batch: Batch) -> str:
        if not isinstance(warning, WildValueWarning):
            return super()._explain(warning, batch)
        row, feature = warning.row, warning.feature
        name = self.reader.target if feature is None else self.encoder.column_of(feature)
        rows = self._last_batch if row is not None and row < 0 else batch
        place = rows.where(row) if rows and row is not None and row >= -len(rows) else "an earlier line"
        return f"{place}, column {name!r}: the value is far beyond the others, so it is kept out of the scaling"

    def _ordered_columns(self, batch: Batch) -> dict[str, np.ndarray]:
        return {self.reader.target: batch.y}

    def conclude(self) -> None:
        super().conclude()
        if advice := self.learning.advice_on_ids():
            self._warnings = [*self._warnings, advice.shell]

    def _figures(self) -> Result:
        result = super()._figures()
        return result | {"metrics": of_all_rows(self.scorecard, self.level)} if self.scorecard else result

    def summary(self) -> Result:
        result: Result = {
            "target": self.reader.target,
            "task": self.reader.task,
            "classes": self.reader.classes,
            "learner": next(iter(self.learners)),
            "loss": self.loss,
            "constant": self.learning.constant_loss,
            "columns": [{"name": c.name, "kind": c.kind, "description": c.description} for c in self.columns],
        }
        return result | {"segments": by_segment(self.scorecard, self.level)} if self.scorecard else result

    def get_state(self) -> State:
        state = super().get_state() | self.learning.get_state() | {"learner": self.model.learner_}
        return state | ({"scorecard": self.scorecard} if self.scorecard else {})

    def set_state(self, state: State) -> None:
        super().set_state(state)
        self._train(state["learner"], state.get("scorecard", self.scorecard))
        self.learning.set_state(state)


class RaceRun(TrainingRun):
    """The estimators follow the candidate that would be served: whichever led before each step. The model has it."""

    def _train(self, learner: Learner | Selection, card: Scorecard | None) -> None:
        """The candidates take class numbers for labels, so the model must not turn them as it would its own."""
        first = next(iter(self.learners.values()))
        if self.reader.column("weight") and first.traits.batch > 1:
            raise UsageError("--weight does not go with several candidates that learn in mini-batches")
        self._refuse_anchors("with several candidates there is no one model to copy")
        super()._train(clone(first), None)
        self.learning.let_classes_turn(all(one.traits.may_turn for one in self.learners.values()))
        candidates = {name: clone(one) for name, one in self.learners.items()}
        self._race(learner if isinstance(learner, Selection) else Selection(candidates, drop=self._choice.drop))

    def _race(self, selection: Selection) -> None:
        self._selection, self.learning.learner = selection, selection.best

    def settings(self) -> dict[str, object]:
        return super().settings() | {"the learner": self._selection.learners, "--drop": self._selection.drop}

    def _feed(self, batch: Batch, every: int) -> Traces:
        selection, failure = self._selection, None
        earlier = copy.deepcopy(selection) if self.stop else None

        def first(rows: int) -> tuple[np.ndarray, np.ndarray | None]:
            return batch.y[:rows], None if batch.weight is None else batch.weight[:rows]

        try:
            selection.update_many(batch.X, batch.y, sample_weight=batch.weight)
        except (DataError, DivergenceError) as error:
            failure = error
        served, learner = selection.trace, selection.best.traits
        try:
            traces = self._estimate(served.current, served.previous, first(len(served))[1], every, learner.metric.range)
        except DataError as error:
            traces, failure = error.trace, error
        used = failure.row if failure else len(batch)
        if earlier and self.halted:  # the candidates ran on past the stop, so take them again only as far as it
            used, failure = self.steps * learner.batch - self.rows, None
            selection = earlier.update_many(batch.X[:used], batch.y[:used], sample_weight=first(used)[1])
        self._race(selection)
        self.learning.count(*first(used))
        if failure:
            failure.trace = traces
            raise failure
        return traces

    def _take(self, batch: Batch, every: int | None) -> tuple[Table, Failure]:
        steps, failure = super()._take(batch, every)
        return steps and self._with_leader(steps), failure

    def last_step(self) -> Table:
        return self._with_leader(super().last_step())

    def _with_leader(self, steps: Table) -> Table:
        return steps | {"leader": self._selection.leader_after(steps["step"])}

    def _standing_warnings(self) -> list[str]:
        lost = sorted((row for row in self._selection.table() if row.status == "diverged"), key=lambda row: row.steps)
        return [f"{row.name} diverged at step {row.steps + 1:,}, and is out of the race" for row in lost]

    def _figures(self) -> Result:
        standings = [row._asdict() for row in self._selection.table(self.level)]
        return super()._figures() | {"learner": str(self._selection.best_name), "candidates": standings}

    def summary(self) -> Result:
        return super().summary() | {"learner": str(self._selection.best_name)}

    def get_state(self) -> State:
        return super().get_state() | {"learner": self._selection}


def trained_in(saved: object) -> Learning | None:
    """What predicts, out of a saved model or a run's checkpoint. Nothing else says how to read a table."""
    if isinstance(saved, OnlineModel):
        return saved._trained
    if not isinstance(saved, Mapping) or saved.get("command") != "run":
        return None
    learner = saved["learner"].best if isinstance(saved["learner"], Selection) else saved["learner"]
    return Learning(Encoder.restore(saved["reader"]), learner, {}, None)
