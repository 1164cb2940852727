"""What differs between `estimate`, `run`, and `run` with several learners: the run that is made, and what is said."""

from abc import ABC, abstractmethod
from typing import Generic, TypeVar

import numpy as np

from oeuvre_fast._core.errors import DependenceWarning, WildValueWarning
from oeuvre_fast.cli import _wording as wording
from oeuvre_fast.cli._csv import Columns
from oeuvre_fast.cli._errors import UsageError
from oeuvre_fast.cli._flags import DEFAULT_LEARNER
from oeuvre_fast.cli._learners import TASKS, LearnerChoice
from oeuvre_fast.cli._predict import labelled, prediction_columns
from oeuvre_fast.cli._report import Result
from oeuvre_fast.io import Batch, LossBatch, LossReader, Reader
from oeuvre_fast.io._places import files_and_lines
from oeuvre_fast.learners._base import Learner
from oeuvre_fast.model._answers import Answers
from oeuvre_fast.model._history import Table
from oeuvre_fast.model._online import OnlineModel
from oeuvre_fast.model._runs import LearnerRun, LogRun, Run, SelectionRun, rows_per_step
from oeuvre_fast.model._tracker import LossTracker
from oeuvre_fast.selection._selection import Selection

B = TypeVar("B", Batch, LossBatch)

_DEPENDENCE = (
    "DependenceWarning: the rows look ordered or drifting, not independent. The blended estimate then follows the "
    "recent loss, its interval may be too narrow, and OEUVRE can be far off. If the order means nothing, shuffle the "
    "rows (oeuvre run --shuffle)"
)
_NO_PREVIOUS = (
    "there is no column 'previous', so OEUVRE and the blend are left out: they need each sample's loss under the model "
    "one update earlier too. Log that, name its column with --previous, or give --frozen if the model no longer learns"
)


class Mode(ABC, Generic[B]):
    run: Run[B]
    metric = "loss"
    has_previous = True
    shuffled = False
    last_batch: B | None = None

    @abstractmethod
    def settings(self) -> dict[str, object]:
        """What a resumed run must share with the saved one, by the name that a refusal gives it."""

    @abstractmethod
    def plan(self) -> list[tuple[str, str]]:
        """What is about to be done, as headings and text."""

    def explain(self, warning: Warning | str, batch: B) -> str:
        """A warning that the library gave over this batch, in the command's own terms."""
        return _DEPENDENCE if isinstance(warning, DependenceWarning) else str(warning)

    def trace_columns(self, steps: np.ndarray) -> Table:
        """More columns for the trace, at these steps."""
        return {}

    def keep_to_saved(self, settings: dict[str, object]) -> None:
        """Give up any default that the run with these `settings` did not have."""
        return

    def serve(self) -> None:
        """Keep what is predicted for each row from now on."""
        raise UsageError("--predictions needs one learner, that learns from one row at a time")

    def predictions(self, batch: B) -> Columns:
        """What was predicted for the rows of the last batch that were used."""
        raise NotImplementedError

    def model(self, first: str) -> OnlineModel:
        """The run so far as a model, whose estimate is that of the estimator called `first`."""
        raise NotImplementedError

    def warnings(self) -> list[str]:
        return []

    def result_so_far(self) -> Result:
        """This mode's part of every result."""
        return {}

    def summary(self) -> Result:
        """Its part of the last result alone."""
        return {}


class LogMode(Mode[LossBatch]):
    """`oeuvre estimate`."""

    def __init__(self, reader: LossReader, tracker: LossTracker, *, frozen: bool) -> None:
        self._reader, self._frozen = reader, frozen
        self.run = LogRun(tracker, frozen=frozen)
        self.has_previous = frozen or reader.previous is not None

    def settings(self) -> dict[str, object]:
        return {"--frozen": self._frozen}

    def plan(self) -> list[tuple[str, str]]:
        previous = "the same, as the model is frozen" if self._frozen else self._reader.previous or "none"
        return [("Current", self._reader.current), ("Previous", previous)]

    def warnings(self) -> list[str]:
        return [] if self.has_previous else [_NO_PREVIOUS]


class LearnerMode(Mode[Batch]):
    """`oeuvre run`."""

    run: LearnerRun | SelectionRun

    def __init__(self, reader: Reader, tracker: LossTracker, *, choice: LearnerChoice, shuffled: bool) -> None:
        self._reader, self._choice = reader, choice
        self._loss, self._why = choice.loss_for(reader)
        self.metric, self.shuffled = choice.metric or self._loss, shuffled
        classes = 0 if TASKS[self._loss] == "regression" else len(reader.classes)
        if not choice.flags.learner:
            choice.choose_default(self._loss, classes)
        self._make_run(tracker, choice.learners(reader, self._loss), classes)

    def _make_run(self, tracker: LossTracker, learners: dict[str, Learner], classes: int) -> None:
        (learner,) = learners.values()
        self.run = LearnerRun(tracker, learner, classes)

    def settings(self) -> dict[str, object]:
        return {"the learner": self.run.model}

    def keep_to_saved(self, settings: dict[str, object]) -> None:
        if not self._choice.flags.learner and repr(settings["the learner"]) != repr(self.run.model):
            self._choice.choose(DEFAULT_LEARNER)
            self.run.model = self._choice.learners(self._reader, self._loss)[DEFAULT_LEARNER]

    def plan(self) -> list[tuple[str, str]]:
        scored = f"; scored by {self.metric}" if self.metric != self._loss else ""
        model = ("Learner", self._choice.describe()), ("Loss", f"{self._loss}, {self._why}{scored}")
        return [*wording.columns(self._reader.columns), *model]

    def explain(self, warning: Warning | str, batch: Batch) -> str:
        if not isinstance(warning, WildValueWarning):
            return super().explain(warning, batch)
        row, feature, reader = warning.row, warning.feature, self._reader
        name = reader.target if feature is None else reader._encoder.column_of(feature)
        rows = self.last_batch if row is not None and row < 0 else batch
        place = rows.where(row) if rows and row is not None and row >= -len(rows) else "an earlier line"
        return f"{place}, column {name!r}: the value is far beyond the others, so it is kept out of the scaling"

    def serve(self) -> None:
        if not isinstance(self.run, LearnerRun) or rows_per_step(self.run.model) > 1:
            return super().serve()
        self.run.served = np.empty(0)

    def predictions(self, batch: Batch) -> Columns:
        assert isinstance(self.run, LearnerRun) and self.run.served is not None
        reader, used = self._reader, slice(len(self.run.served))
        columns = prediction_columns(Answers(self.run.model, reader.task), self.run.served, reader.classes)
        columns["label"] = labelled(batch.y[used], reader.classes) if reader.classes else batch.y[used]
        files, columns["line"] = files_and_lines(batch._places[used])
        if len(batch._files) > 1:
            columns["file"] = labelled(files, [name for name, _ in batch._files])
        return columns

    def model(self, first: str) -> OnlineModel:
        return OnlineModel._of_run(self._reader._encoder, self.run, first)

    def summary(self) -> Result:
        reader = self._reader
        columns = [
            {"name": c.name, "kind": c.kind, "description": wording.for_shell(c.description)} for c in reader.columns
        ]
        return {
            "target": reader.target,
            "task": reader.task,
            "classes": reader.classes,
            "learner": self._learner_name(),
            "loss": self._loss,
            "constant": self.run.constant.loss(self.metric),
            "columns": columns,
        }

    def _learner_name(self) -> str:
        return next(iter(self._choice.specs))


class SelectionMode(LearnerMode):
    """`oeuvre run` with several `--learner`."""

    run: SelectionRun

    def _make_run(self, tracker: LossTracker, learners: dict[str, Learner], classes: int) -> None:
        weighted = any(column.kind == "weight" for column in self._reader.columns)
        if weighted and rows_per_step(next(iter(learners.values()))) > 1:
            raise UsageError("--weight does not go with several candidates that learn in mini-batches")
        self.run = SelectionRun(tracker, Selection(learners, drop=self._choice.flags.drop), classes)

    def settings(self) -> dict[str, object]:
        return {"the learner": self.run.model.learners, "--drop": self.run.model.drop}

    def trace_columns(self, steps: np.ndarray) -> Table:
        return {"leader": self.run.model.leader_after(steps)}

    def warnings(self) -> list[str]:
        lost = sorted((row for row in self.run.model.table() if row.status == "diverged"), key=lambda row: row.steps)
        return [f"{row.name} diverged at step {row.steps + 1:,}, and is out of the race" for row in lost]

    def result_so_far(self) -> Result:
        standings = self.run.model.table(self.run.tracker.level)
        return {"learner": self._learner_name(), "candidates": [row._asdict() for row in standings]}

    def _learner_name(self) -> str:
        return str(self.run.model.best_name)
